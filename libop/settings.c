/* The table of settings, and the values of each kind. */
#include "libop/settings.h"

#include <ctype.h>
#include <limits.h>

#include <opscope/text.h>

#include "libop/amount.h"
#include "libop/event.h"

#define MAX_FEATURES 64
#define MAX_IMAGES 1024
#define MAX_PID (1U << 22)
#define MAX_RING_SAMPLES (1U << 24)
#define PER_CENT 10000U /* millionths */
#define DAY_MS (24U * 3600 * 1000)

#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)
#define ROW(member, of_kind, its_key) \
	.offset = offsetof(struct op_settings, member), .kind = OP_SETTING_##of_kind, .key = its_key

static size_t span_to_comma(const char *list)
{
	return strcspn(list, ",");
}

const struct op_setting op_setting_table[] = {
	{ ROW(events, LIST, "CHOSEN_EVENTS_"), .count_key = "NR_CHOSEN", .option = "event",
	  .argument = "SPEC", .help = "sample NAME[:COUNT[:MASK[:KERNEL[:USER]]]]; repeatable",
	  .most = OP_MAX_EVENTS, .span = op_event_list_span, .none = "default" },
	{ ROW(separate_thread, FLAG, "SEPARATE_THREAD"), .option = "separate-thread",
	  .argument = "0|1", .help = "keep each thread's samples apart", .implied = "1" },
	{ ROW(separate_cpu, FLAG, "SEPARATE_CPU"), .option = "separate-cpu", .argument = "0|1",
	  .help = "keep each CPU's samples apart", .implied = "1" },
	{ ROW(images, LIST, "IMAGE_FILTER"), .option = "image", .argument = "LIST",
	  .help = "keep samples in these binaries only, or in 'all'", .most = MAX_IMAGES,
	  .span = span_to_comma, .none = "all" },
	{ ROW(callgraph, NUMBER, "CALLGRAPH"), .option = "callgraph", .argument = "DEPTH",
	  .help = "record call stacks", .implied = TEXT_OF(OP_MAX_CALLGRAPH),
	  .most = OP_MAX_CALLGRAPH },
	{ ROW(unwind, CHOICE, "UNWIND"), .option = "unwind", .argument = "dwarf|fp",
	  .help = "find stacks by unwind rules (the default), or by frame pointers alone",
	  .label = "Unwinding", .choices = (const char *const[]){ "dwarf", "fp", NULL } },
	{ ROW(stack_size, SIZE, "STACK_SIZE"), .option = "stack-size", .argument = "BYTES",
	  .help = "copy this much of the stack to unwind it (default and most: 64k)",
	  .label = "Stack size", .least = 64, .most = 64U << 10 },
	{ ROW(cpu_buffer_size, NUMBER, "CPU_BUF_SIZE"), .option = "cpu-buffer-size",
	  .argument = "N", .help = "make room for N samples in each CPU's buffer",
	  .label = "CPU buffer size", .most = MAX_RING_SAMPLES },
	{ ROW(sync_interval_ms, DURATION, "SYNC_INTERVAL"), .option = "sync-interval",
	  .argument = "TIME", .help = "store samples this often (default 5s)",
	  .label = "Sync interval", .least = 10, .most = DAY_MS },
	{ ROW(cpu_budget, PERCENT, "CPU_BUDGET"), .option = "cpu-budget", .argument = "PERCENT",
	  .help = "sample less often while the collector uses more than this of one CPU",
	  .label = "CPU budget", .least = 10, .most = 10000 * PER_CENT },
	{ ROW(group, TEXT, "GROUP"), .option = "group", .argument = "GROUP",
	  .help = "let this group read the samples and control the collector", .label = "Group" },
	{ ROW(max_size_kb, SPACE, "MAX_SIZE"), .option = "max-size", .argument = "SIZE",
	  .help = "have the daemon keep this much history (default 1G)", .label = "Max size",
	  .is_daemons = true },
	{ ROW(max_age_s, AGE, "MAX_AGE"), .option = "max-age", .argument = "TIME",
	  .help = "have the daemon keep history this long (default 30d)", .label = "Max age",
	  .is_daemons = true },
	{ ROW(pid, NUMBER, "PID"), .option = "pid", .argument = "PID",
	  .help = "profile a process, its threads and its future children", .most = MAX_PID },
	{ ROW(pid_started, TEXT, "PID_STARTED") },
	{ ROW(cgroup, TEXT, "CGROUP"), .option = "cgroup", .argument = "PATH",
	  .help = "profile the processes of a control group" },
	{ ROW(features, LIST, "EXT_FEATURE_"), .option = "ext-feature", .argument = "NAME[:ARGS]",
	  .help = "run an extended feature; repeatable", .most = MAX_FEATURES, .none = "none" },
	{ ROW(ext_path, TEXT, "EXT_PATH"), .option = "ext-path", .argument = "PATHS",
	  .help = "look for plug-ins in these folders too", .label = "Plug-in path" },
	{ ROW(vmlinux, TEXT, "VMLINUX") },
	{ 0 },
};

_Static_assert(OP_COUNT_OF(op_setting_table) <= 64, "op_settings.given has a bit for each row");
_Static_assert(sizeof(pid_t) == sizeof(unsigned int), "a pid is set as a number");

const struct op_setting *op_setting_at(size_t offset)
{
	const struct op_setting *row = op_setting_table;

	while (row->key && row->offset != offset)
		row++;
	return row;
}

static uint64_t bit_of(const struct op_setting *row)
{
	return UINT64_C(1) << (row - op_setting_table);
}

bool op_settings_given(const struct op_settings *settings, const struct op_setting *row)
{
	return settings->given & bit_of(row);
}

static int set_flag(bool *flag, const char *value, struct op_error *err)
{
	static const char *const words[] = { "0", "1", "no", "yes", "off", "on", "false", "true" };

	for (size_t i = 0; i < OP_COUNT_OF(words); i++) {
		if (!*value || strcasecmp(value, words[i]) == 0) {
			*flag = i % 2;
			return 0;
		}
	}
	return op_fail(err, EINVAL, "'%s' is neither 0 nor 1", value);
}

static int set_number(unsigned int *number, const struct op_setting *row, const char *value,
		      struct op_error *err)
{
	const char *digits = value;
	uint64_t parsed = 0;

	/* Nobody means octal here. */
	while (digits[0] == '0' && isdigit((unsigned char)digits[1]))
		digits++;
	if (*value && (!op_parse_uint(digits, &parsed) || parsed > row->most))
		return op_fail(err, EINVAL, "'%s' is not a whole number from 0 to %u", value,
			       row->most);
	*number = (unsigned int)parsed;
	return 0;
}

static int set_size(unsigned int *bytes, const struct op_setting *row, const char *value,
		    struct op_error *err)
{
	static const char *const units[] = { "", "b", "k", "kb", "kib" };
	char *unit;
	const unsigned long amount = strtoul(value, &unit, 10);

	unit += strspn(unit, " ");
	for (size_t i = 0; i < OP_COUNT_OF(units) && amount <= row->most; i++) {
		const unsigned long size = *units[i] == 'k' ? amount << 10 : amount;

		if (strcasecmp(unit, units[i]) != 0 ||
		    (*value && !isdigit((unsigned char)*value)) || (size && size < row->least) ||
		    size > row->most)
			continue;
		*bytes = (unsigned int)size;
		return 0;
	}
	return op_fail(err, EINVAL, "'%s' is not a size from %u to %uk, such as 8192 or 16k", value,
		       row->least, row->most >> 10);
}

static int set_choice(unsigned int *choice, const struct op_setting *row, const char *value,
		      struct op_error *err)
{
	for (unsigned int i = 0; row->choices[i]; i++) {
		if (!*value || strcasecmp(value, row->choices[i]) == 0) {
			*choice = i;
			return 0;
		}
	}
	return op_fail(err, EINVAL, "'%s' is not one of %s", value, row->argument);
}

/* In milliseconds, or negative. */
static double parse_duration(const char *text)
{
	static const struct {
		const char *name;
		double ms;
	} units[] = { { "", 1e3 },  { "ms", 1 },    { "s", 1e3 },  { "sec", 1e3 },
		      { "m", 6e4 }, { "min", 6e4 }, { "h", 3.6e6 } };
	char *end;
	double amount = strtod(text, &end);

	if (end != text + strspn(text, "0123456789.") || (*text && end == text))
		return -1;
	for (size_t i = 0; i < OP_COUNT_OF(units); i++)
		if (strcasecmp(end + strspn(end, " "), units[i].name) == 0)
			return amount * units[i].ms;
	return -1;
}

static int set_duration(unsigned int *ms, const struct op_setting *row, const char *value,
			struct op_error *err)
{
	double parsed = parse_duration(value);

	if (parsed != 0 && (parsed < row->least || parsed > row->most))
		return op_fail(err, EINVAL,
			       "'%s' is not a time from %ums to %uh, such as 250ms, 1.5s or 2m",
			       value, row->least, row->most / 3600000);
	*ms = (unsigned int)(parsed + 0.0005);
	return 0;
}

static int set_percent(unsigned int *millionths, const struct op_setting *row, const char *value,
		       struct op_error *err)
{
	char *end;
	const double parsed = strtod(value, &end) * PER_CENT + 0.5;
	const char *unit = end + strspn(end, " ");

	if (end != value + strspn(value, "0123456789.") || (*value && end == value) ||
	    (*unit && strcmp(unit, "%") != 0) ||
	    (parsed > 0.5 && (parsed < row->least || parsed >= row->most + 1)))
		return op_fail(err, EINVAL,
			       "'%s' is not a percentage from %g to %u, such as 0.5%% or 2%%",
			       value, (double)row->least / PER_CENT, row->most / PER_CENT);
	*millionths = (unsigned int)parsed;
	return 0;
}

static int set_text(char **text, const char *value, struct op_error *err)
{
	char *copy = *value ? strdup(value) : NULL;

	if (*value && !copy)
		return op_nomem(err);
	free(*text);
	*text = copy;
	return 0;
}

static int add_items(struct op_strings *list, const struct op_setting *row, const char *value,
		     struct op_error *err)
{
	while (*(value += strspn(value, row->span ? ", " : " "))) {
		size_t size = row->span ? row->span(value) : strlen(value);
		OP_AUTO_FREE char *item = strndup(value, size);

		if (!item || op_vec_reserve(list, 1) < 0)
			return op_nomem(err);
		if (list->count == row->most)
			return op_fail(err, E2BIG, "there can be at most %u", row->most);
		op_trim(item);
		list->at[list->count++] = op_take(&item);
		value += size;
	}
	return 0;
}

int op_settings_set(struct op_settings *settings, const struct op_setting *row, const char *value,
		    struct op_error *err)
{
	void *member = op_setting_member(row, settings);

	for (const char *at = value; *at; at++)
		if (iscntrl((unsigned char)*at))
			return op_fail(err, EINVAL, "'%s' holds a control character", value);
	settings->given |= bit_of(row);
	switch (row->kind) {
	case OP_SETTING_FLAG:
		return set_flag(member, value, err);
	case OP_SETTING_NUMBER:
		return set_number(member, row, value, err);
	case OP_SETTING_SIZE:
		return set_size(member, row, value, err);
	case OP_SETTING_CHOICE:
		return set_choice(member, row, value, err);
	case OP_SETTING_DURATION:
		return set_duration(member, row, value, err);
	case OP_SETTING_PERCENT:
		return set_percent(member, row, value, err);
	case OP_SETTING_SPACE:
		return op_amount_parse(member, &op_space, value, err);
	case OP_SETTING_AGE:
		return op_amount_parse(member, &op_age, value, err);
	case OP_SETTING_TEXT:
		return set_text(member, value, err);
	default:
		return add_items(member, row, value, err);
	}
}

void op_settings_put_value(FILE *out, const struct op_settings *settings,
			   const struct op_setting *row)
{
	const void *member = op_setting_member(row, settings);
	const unsigned int *number = member;
	const struct op_strings *list = member;

	switch (row->kind) {
	case OP_SETTING_FLAG:
		fprintf(out, "%d", *(const bool *)member);
		break;
	case OP_SETTING_NUMBER:
	case OP_SETTING_SIZE:
		fprintf(out, "%u", *number);
		break;
	case OP_SETTING_CHOICE:
		fputs(row->choices[*number], out);
		break;
	case OP_SETTING_DURATION:
		if (*number % 1000)
			fprintf(out, "%ums", *number);
		else
			fprintf(out, "%us", *number / 1000);
		break;
	case OP_SETTING_PERCENT:
		fprintf(out, "%.9g%%", (double)*number / PER_CENT);
		break;
	case OP_SETTING_SPACE:
		op_amount_put(out, &op_space, *number);
		break;
	case OP_SETTING_AGE:
		op_amount_put(out, &op_age, *number);
		break;
	case OP_SETTING_TEXT:
		fputs(*(char *const *)member ?: "", out);
		break;
	case OP_SETTING_LIST:
		for (size_t i = 0; i < list->count; i++)
			fprintf(out, "%s%s", i ? "," : "", list->at[i]);
		break;
	}
}

static size_t size_of(const struct op_setting *row)
{
	static const size_t sizes[] = {
		[OP_SETTING_FLAG] = sizeof(bool),
		[OP_SETTING_NUMBER] = sizeof(unsigned int),
		[OP_SETTING_SIZE] = sizeof(unsigned int),
		[OP_SETTING_CHOICE] = sizeof(unsigned int),
		[OP_SETTING_DURATION] = sizeof(unsigned int),
		[OP_SETTING_PERCENT] = sizeof(unsigned int),
		[OP_SETTING_SPACE] = sizeof(unsigned int),
		[OP_SETTING_AGE] = sizeof(unsigned int),
		[OP_SETTING_TEXT] = sizeof(char *),
		[OP_SETTING_LIST] = sizeof(struct op_strings),
	};

	return sizes[row->kind];
}

static bool same_lists(const struct op_strings *a, const struct op_strings *b)
{
	size_t i = 0;

	while (i < a->count && i < b->count && strcmp(a->at[i], b->at[i]) == 0)
		i++;
	return i == a->count && i == b->count;
}

static bool same(const struct op_setting *row, const struct op_settings *one,
		 const struct op_settings *other)
{
	const void *a = op_setting_member(row, one), *b = op_setting_member(row, other);

	if (row->kind == OP_SETTING_TEXT)
		return strcmp(*(char *const *)a ?: "", *(char *const *)b ?: "") == 0;
	if (row->kind == OP_SETTING_LIST)
		return same_lists(a, b);
	return memcmp(a, b, size_of(row)) == 0;
}

bool op_settings_is_default(const struct op_settings *settings, const struct op_setting *row)
{
	return same(row, settings, &(struct op_settings){ 0 });
}

const struct op_setting *op_settings_differ(const struct op_settings *a,
					    const struct op_settings *b)
{
	for (const struct op_setting *row = op_setting_table; row->key; row++)
		if (row != OP_SETTING(vmlinux) && !same(row, a, b))
			return row;
	return NULL;
}

void op_settings_clear(struct op_settings *settings, const struct op_setting *row)
{
	void *member = op_setting_member(row, settings);

	if (row->kind == OP_SETTING_TEXT)
		free(*(char **)member);
	if (row->kind == OP_SETTING_LIST) {
		struct op_strings *list = member;

		op_vec_each(item, list)
			free(*item);
		op_vec_free(list);
	}
	memset(member, 0, size_of(row));
}

void op_settings_merge(struct op_settings *settings, struct op_settings *changes)
{
	uint64_t target = bit_of(OP_SETTING(pid)) | bit_of(OP_SETTING(pid_started)) |
			  bit_of(OP_SETTING(cgroup));
	uint64_t moving = changes->given | (changes->given & target ? target : 0);

	for (const struct op_setting *row = op_setting_table; row->key; row++) {
		if (!(moving & bit_of(row)))
			continue;
		op_settings_clear(settings, row);
		memcpy(op_setting_member(row, settings), op_setting_member(row, changes),
		       size_of(row));
		memset(op_setting_member(row, changes), 0, size_of(row));
	}
	settings->given |= moving;
}

static int copy_row(struct op_settings *to, const struct op_settings *from,
		    const struct op_setting *row, struct op_error *err)
{
	const void *member = op_setting_member(row, from);
	const struct op_strings *list = member;
	int rc = 0;

	if (row->kind == OP_SETTING_TEXT)
		return op_settings_set(to, row, *(char *const *)member ?: "", err);
	if (row->kind != OP_SETTING_LIST) {
		memcpy(op_setting_member(row, to), member, size_of(row));
		return 0;
	}
	op_vec_each(item, list)
		rc = rc ?: op_settings_set(to, row, *item, err);
	return rc;
}

int op_settings_overlay(struct op_settings *settings, const struct op_settings *changes,
			struct op_error *err)
{
	OP_AUTO(op_settings_free) struct op_settings copy = { 0 };

	for (const struct op_setting *row = op_setting_table; row->key; row++)
		if (copy_row(&copy, changes, row, err) < 0)
			return op_failure(err->code);
	copy.given = changes->given;
	op_settings_merge(settings, &copy);
	return 0;
}

void op_settings_free(struct op_settings *settings)
{
	for (const struct op_setting *row = op_setting_table; row->key; row++)
		op_settings_clear(settings, row);
	settings->given = 0;
}
