/*
 * The text of an event: NAME[:COUNT[:MASK[:KERNEL[:USER]]]]. An empty field is one left out. Words
 * where COUNT would be are part of the name, as in sched:sched_switch. Perf's modifiers may stand
 * as a field of their own after any that is not empty, or straight after PMU/TERMS/.
 */
#include "libop/event.h"

#include <ctype.h>
#include <inttypes.h>

#include <opscope/text.h>

enum {
	NAME,
	COUNT,
	MASK,
	KERNEL,
	USER,
	NR_FIELDS
};

/* Cuts @suffix, in any case, off the end of @text. */
static bool cut_suffix(char *text, const char *suffix)
{
	size_t size = strlen(text), suffix_size = strlen(suffix);

	if (size < suffix_size || strcasecmp(text + size - suffix_size, suffix) != 0)
		return false;
	text[size - suffix_size] = '\0';
	return true;
}

static int parse_count(struct op_event_spec *spec, const char *field, struct op_error *err)
{
	char number[OP_EVENT_SPEC_SIZE];

	if (!field[0])
		return 0;
	op_copy_text(number, sizeof(number), field);
	spec->is_rate = cut_suffix(number, "hz");

	uint64_t scale = spec->is_rate && cut_suffix(number, "k") ? 1000 : 1;

	/* The kernel keeps a period's top bit for itself. */
	if (!op_parse_uint(op_trim(number), &spec->count) || !spec->count ||
	    spec->count > INT64_MAX / scale)
		return op_fail(err, EINVAL,
			       "the count '%s' is neither a whole number from 1 to 2^63-1, such as "
			       "100000, nor a rate, such as 99hz",
			       field);
	spec->count *= scale;
	return 0;
}

static int parse_flag(bool *flag, const char *field, const char *what, struct op_error *err)
{
	uint64_t value = 1;

	if (field[0] && (!op_parse_uint(field, &value) || value > 1))
		return op_fail(err, EINVAL, "%s must be 0 or 1, not '%s'", what, field);
	*flag = value;
	return 0;
}

static bool are_modifiers(const char *field)
{
	return field[0] && !field[strspn(field, "ukpP")];
}

/* A few tracepoints begin with a digit, as 9p:9p_client_req does. */
static bool is_word(const char *field)
{
	const char *bar = strchr(field, '_');

	return isalpha((unsigned char)field[0]) || (bar && isalpha((unsigned char)bar[1]));
}

struct fields {
	const char *at[NR_FIELDS];
	char name[OP_EVENT_SPEC_SIZE], modifiers[OP_EVENT_SPEC_SIZE];
};

/* All that is appended comes from one spec, so it fits. */
static void append(char text[OP_EVENT_SPEC_SIZE], const char *separator, const char *more)
{
	size_t size = strlen(text);

	snprintf(text + size, OP_EVENT_SPEC_SIZE - size, "%s%s", separator, more);
}

/* False if there are too many. */
static bool split(struct fields *fields, char *rest, bool has_count)
{
	char *previous = op_trim(strsep(&rest, ":")), *slash = strrchr(previous, '/');
	size_t next = has_count ? COUNT : MASK;

	if (slash && slash != strchr(previous, '/') && are_modifiers(slash + 1)) {
		append(fields->modifiers, "", slash + 1);
		slash[1] = '\0';
	}
	append(fields->name, "", previous);
	for (char *field; rest; previous = field) {
		field = op_trim(strsep(&rest, ":"));
		if (previous[0] && are_modifiers(field)) {
			append(fields->modifiers, "", field);
		} else if (next == COUNT && is_word(field)) {
			append(fields->name, ":", field);
		} else if (next == NR_FIELDS) {
			return false;
		} else {
			fields->at[next++] = field;
		}
	}
	return true;
}

/* P asks for the best precision there is, which is the default. */
static int apply_modifiers(struct op_event_spec *spec, const char *letters, struct op_error *err)
{
	if (strpbrk(letters, "uk")) {
		spec->kernel &= strchr(letters, 'k') != NULL;
		spec->user &= strchr(letters, 'u') != NULL;
	}
	for (; *letters; letters++)
		if (*letters == 'p' && ++spec->precise > OP_MOST_PRECISE)
			return op_fail(err, EINVAL, "the highest precision is :ppp");
	return 0;
}

static int parse_fields(struct op_event_spec *spec, char *text, bool has_count,
			struct op_error *err)
{
	struct fields parts = { .at = { parts.name, "", "", "", "" } };
	const char *const *fields = parts.at;
	const bool fits = split(&parts, text, has_count);

	if (!fits || !fields[NAME][0] || fields[NAME][0] == ':')
		return op_fail(err, EINVAL, "it has %s; write %s",
			       fits ? "no name" : "too many fields",
			       has_count ? "NAME[:COUNT[:MASK[:KERNEL[:USER]]]]"
					 : "NAME[:MASK[:KERNEL[:USER]]]");
	if (strpbrk(fields[NAME], "{}"))
		return op_fail(err, EINVAL, "events cannot be grouped; leave out the braces");
	if (!op_copy_text(spec->name, sizeof(spec->name), fields[NAME]) ||
	    !op_copy_text(spec->mask, sizeof(spec->mask), fields[MASK]))
		return op_fail(err, EINVAL, "a name or mask may have at most %d characters",
			       OP_EVENT_NAME_SIZE - 1);
	if (parse_count(spec, fields[COUNT], err) < 0 ||
	    parse_flag(&spec->kernel, fields[KERNEL], "KERNEL", err) < 0 ||
	    parse_flag(&spec->user, fields[USER], "USER", err) < 0 ||
	    apply_modifiers(spec, parts.modifiers, err) < 0)
		return op_failure(err->code);
	if (!has_count)
		spec->precise = 0; /* only samples have an address */
	if (!spec->kernel && !spec->user)
		return op_fail(err, EINVAL, "it would count nothing; set KERNEL or USER to 1");
	return 0;
}

static int parse(struct op_event_spec *spec, const char *text, bool has_count, struct op_error *err)
{
	char copy[OP_EVENT_SPEC_SIZE];

	*spec = (struct op_event_spec){ 0 };
	if (!op_copy_text(copy, sizeof(copy), text))
		return op_fail(err, EINVAL, "bad event '%.40s...': it has more than %d characters",
			       text, OP_EVENT_SPEC_SIZE - 1);
	if (parse_fields(spec, copy, has_count, err) < 0)
		return op_fail_within(err, "bad event '%s'", text);
	return 0;
}

int op_event_parse(struct op_event_spec *spec, const char *text, struct op_error *err)
{
	return parse(spec, text, true, err);
}

int op_event_parse_uncounted(struct op_event_spec *spec, const char *text, struct op_error *err)
{
	return parse(spec, text, false, err);
}

size_t op_event_list_span(const char *list)
{
	bool in_terms = false; /* of PMU/TERM,TERM/, which is one name */
	size_t size = 0;

	for (; list[size] && (in_terms || list[size] != ','); size++)
		in_terms ^= list[size] == '/';
	return size;
}

const char *op_event_format(char text[OP_EVENT_SPEC_SIZE], const struct op_event_spec *spec)
{
	char count[32] = "";

	if (spec->count)
		snprintf(count, sizeof(count), "%" PRIu64 "%s", spec->count,
			 spec->is_rate ? "hz" : "");
	if (!spec->kernel || !spec->user)
		snprintf(text, OP_EVENT_SPEC_SIZE, "%s:%s:%s:%d:%d", spec->name, count, spec->mask,
			 spec->kernel, spec->user);
	else
		snprintf(text, OP_EVENT_SPEC_SIZE, "%s%s%s%s%s", spec->name,
			 count[0] || spec->mask[0] ? ":" : "", count, spec->mask[0] ? ":" : "",
			 spec->mask);
	if (spec->precise)
		append(text, ":", &"ppp"[OP_MOST_PRECISE - spec->precise]);
	return text;
}
