/*
 * A table is a folder with two files, in OProfile's grammar. In both, blank lines and those that
 * begin with '#' are skipped, and "include:TABLE" reads another table's file of the same name.
 *
 * unit_masks, which may be absent, has sets, each a line of tags and then its masks:
 *
 *	name:SET type:mandatory|exclusive|bitmask default:0xVV|NAME
 *		0xVV [extra:[MODIFIER,...] NAME] description
 *
 * events has a line for each event, its tags in any order:
 *
 *	name:NAME event:0xCODE um:SET[,SET] minimum:N unit:UNIT KIND : description
 *
 * KIND is one of counters:N[,N] (a raw event), ext:FEATURE and alias:KERNEL-EVENT. Words of the
 * grammar may be in any case, and any white space separates them.
 */
#include "libop/event_table.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/event_kernel.h"
#include "libop/install.h"

#define MAX_FILE_SIZE ((size_t)1 << 20)
#define MAX_FILES 32 /* of one table, with what it includes */
#define MAX_EVENTS 4096
#define MAX_MASKS 64 /* of one event */
#define NOT_IN_NAMES "/.:,+={}"
#define BLANKS " \t\v\f"

struct named_set {
	const char *name;
	struct op_mask_set masks;
};

struct parser {
	struct op_event_entries *entries;
	const char *root;
	const char *path; /* of the file being read */
	OP_VEC(struct named_set) sets;
	unsigned int nr_files;
	bool is_loop_named;
	struct op_error *err;
};

typedef int parse_line(struct parser *parser, char *line);

#define malformed(parser, ...) op_fail((parser)->err, EINVAL, __VA_ARGS__)

static void free_parser(struct parser *parser)
{
	op_vec_each(set, &parser->sets)
		op_vec_free(&set->masks.list);
	op_vec_free(&parser->sets);
}

/* Replaces *text, unless that is NULL, by a copy that outlasts the file. */
static int keep(struct parser *parser, const char **text)
{
	if (!*text)
		return 0;
	*text = op_entries_keep(parser->entries, *text);
	return *text ? 0 : op_nomem(parser->err);
}

/* Cuts the next word off *rest. "" at the end. */
static char *next_word(char **rest)
{
	char *word = *rest + strspn(*rest, BLANKS), *end = word + strcspn(word, BLANKS);

	*rest = end + (*end != '\0');
	*end = '\0';
	return word;
}

static bool has_tag(const char *text, const char *tag)
{
	return strncasecmp(text, tag, strlen(tag)) == 0;
}

static int parse_number(struct parser *parser, const char *text, int base, uint64_t highest,
			uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, base);
	if (!isxdigit((unsigned char)*text) || *end || errno || *value > highest)
		return malformed(parser,
				 base == 16 ? "'%s' is not a hexadecimal number up to 0x%llx"
					    : "'%s' is not a decimal number up to %llu",
				 text, (unsigned long long)highest);
	return 0;
}

/* Names become part of specs, lists and file names. */
static int check_name(struct parser *parser, const char *name, size_t size)
{
	size_t length = 0;

	while (isgraph((unsigned char)name[length]) && !strchr(NOT_IN_NAMES, name[length]))
		length++;
	if (!length || name[length] || length >= size)
		return malformed(
			parser,
			"'%.80s' is not a name of 1 to %zu ASCII characters, none of " NOT_IN_NAMES,
			name, size - 1);
	return 0;
}

/*
 * Cuts words TAG:VALUE off *rest, up to a lone colon, putting each value in the place that its tag
 * has in @tags, which ends with NULL.
 */
static int parse_tags(struct parser *parser, char **rest, const char *const *tags, char **values)
{
	for (char *word; *(word = next_word(rest)) && strcmp(word, ":") != 0;) {
		struct op_nearest nearest = { .word = word };
		char *colon = strchr(word, ':');
		size_t i = 0;

		if (!colon || !colon[1])
			return malformed(parser,
					 "'%.80s' is not TAG:VALUE; a description follows a lone "
					 "':', and a comment begins with '#'",
					 word);
		if (strchr(colon, '\xa0'))
			return malformed(parser, "'%.80s' holds a no-break space; use a plain one",
					 word);
		*colon = '\0';
		for (; tags[i] && strcasecmp(tags[i], word) != 0; i++)
			op_nearest_offer(&nearest, tags[i]);
		if (!tags[i] && nearest.best[0])
			return malformed(parser, "there is no tag '%s:'; did you mean '%s:'?", word,
					 nearest.best);
		if (!tags[i])
			return malformed(parser, "there is no tag '%.80s:'", word);
		if (values[i])
			return malformed(parser, "the tag '%s:' is given twice", word);
		values[i] = colon + 1;
	}
	return 0;
}

static int parse_set(struct parser *parser, char *line)
{
	static const char *const tags[] = { "name", "type", "default", NULL };
	char *values[OP_COUNT_OF(tags)] = { 0 };

	if (parse_tags(parser, &line, tags, values) < 0)
		return -EINVAL;
	if (!values[0] || !values[1] || !values[2])
		return malformed(parser, "a set of masks needs name:, type: and default:");

	struct named_set set = { values[0], .masks.fallback = values[2] };

	while (strcasecmp(op_mask_type_names[set.masks.type], values[1]) != 0)
		if (set.masks.type++ == OP_MASK_BITS)
			return malformed(parser,
					 "the type '%.80s' is not mandatory, exclusive or bitmask",
					 values[1]);
	if (keep(parser, &set.name) < 0 || keep(parser, &set.masks.fallback) < 0 ||
	    op_vec_push(&parser->sets, set) < 0)
		return op_nomem(parser->err);
	return 0;
}

static int parse_modifiers(struct parser *parser, char *list, uint64_t *bits)
{
	for (const char *word; (word = strsep(&list, ","));) {
		uint64_t cmask;

		if (strcasecmp(word, "edge") == 0)
			*bits |= OP_EXTRA_EDGE;
		else if (strcasecmp(word, "pebs") == 0)
			*bits |= OP_EXTRA_PEBS;
		else if (strcasecmp(word, "any") == 0)
			*bits |= OP_EXTRA_ANY;
		else if (strcasecmp(word, "inv") == 0)
			*bits |= OP_EXTRA_INV;
		else if (has_tag(word, "cmask=") &&
			 parse_number(parser, strchr(word, '=') + 1, 16, 0xff, &cmask) == 0)
			*bits |= cmask << OP_EXTRA_CMASK_SHIFT;
		else if (word[0])
			return malformed(parser, "'%.80s' is not edge, pebs, any, inv or cmask=HEX",
					 word);
	}
	return 0;
}

static int add_mask(struct parser *parser, struct op_mask_set *masks, struct op_unit_mask mask)
{
	if (masks->list.count == MAX_MASKS)
		return malformed(parser, "an event may have at most %d unit masks", MAX_MASKS);
	return op_vec_push(&masks->list, mask) < 0 ? op_nomem(parser->err) : 0;
}

static int parse_mask(struct parser *parser, char *line)
{
	struct op_unit_mask mask = { .name = "" };

	if (!parser->sets.count)
		return malformed(parser, "this mask has no line with name: above it");
	if (parse_number(parser, next_word(&line), 16, UINT32_MAX, &mask.value) < 0)
		return -EINVAL;
	line = op_trim(line);
	if (has_tag(line, "extra:")) {
		char *modifiers = strchr(next_word(&line), ':') + 1;

		mask.name = next_word(&line);
		if (parse_modifiers(parser, modifiers, &mask.extra_bits) < 0 ||
		    check_name(parser, mask.name, OP_EVENT_NAME_SIZE) < 0)
			return -EINVAL;
	}
	mask.description = op_trim(line);
	if (keep(parser, &mask.name) < 0 || keep(parser, &mask.description) < 0)
		return -ENOMEM;
	return add_mask(parser, &parser->sets.at[parser->sets.count - 1].masks, mask);
}

/* Editors turn tabs into spaces, so a mask is told by its number and not by its indent. */
static int parse_masks_line(struct parser *parser, char *line)
{
	return isdigit((unsigned char)*line) ? parse_mask(parser, line) : parse_set(parser, line);
}

static int join_set(struct parser *parser, struct op_mask_set *masks, const char *name)
{
	if (strcasecmp(name, "zero") == 0)
		return 0;
	op_vec_each(set, &parser->sets) {
		if (strcasecmp(set->name, name) != 0)
			continue;
		if (masks->fallback && masks->type != set->masks.type)
			return malformed(parser, "the sets that um: joins are not of one type");
		masks->type = set->masks.type;
		masks->fallback = masks->fallback ?: set->masks.fallback;
		op_vec_each(mask, &set->masks.list)
			if (add_mask(parser, masks, *mask) < 0)
				return -EINVAL;
		return 0;
	}
	return malformed(parser, "the file unit_masks beside it has no set '%.80s'", name);
}

static int join_sets(struct parser *parser, struct op_event_entry *entry, char *list)
{
	struct op_mask_choice choice;

	for (const char *name; (name = strsep(&list, ","));)
		if (join_set(parser, &entry->masks, name) < 0)
			return -EINVAL;
	if (op_mask_choose(&choice, entry, "", parser->err) < 0)
		return op_fail_within(parser->err, "the default of its masks is wrong");
	return 0;
}

static int parse_counters(struct parser *parser, char *list, uint32_t *counters)
{
	if (list && strcasecmp(list, "cpuid") == 0)
		return 0;
	for (const char *word; (word = strsep(&list, ","));) {
		uint64_t counter;

		if (parse_number(parser, word, 10, 31, &counter) < 0)
			return -EINVAL;
		*counters |= UINT32_C(1) << counter;
	}
	return 0;
}

enum tag {
	NAME,
	EVENT,
	COUNTERS,
	EXT,
	ALIAS,
	UM,
	MINIMUM,
	UNIT,
	FILTER, /* means nothing here: the kernel is asked what the CPU has */
	NR_TAGS
};

static int start_entry(struct parser *parser, struct op_event_entry *entry, char *const *values)
{
	*entry = (struct op_event_entry){ .unit = "events", .minimum = 1 };
	if (!!values[COUNTERS] + !!values[EXT] + !!values[ALIAS] != 1)
		return malformed(parser,
				 "an event needs exactly one of counters:, ext: and alias:");
	if (values[COUNTERS] && !values[EVENT])
		return malformed(parser, "an event with counters: needs event:");
	if (!values[ALIAS])
		return 0;

	const struct op_kernel_event *known = op_kernel_event_find(values[ALIAS]);

	if (!known)
		return malformed(parser, "alias:%.80s names no software or generic hardware event",
				 values[ALIAS]);
	*entry = op_kernel_event_entry(known);
	return 0;
}

static int read_values(struct parser *parser, struct op_event_entry *entry, char *const *values)
{
	uint64_t minimum = 0;

	entry->name = values[NAME];
	entry->ext = values[EXT];
	entry->unit = values[UNIT] ?: entry->unit;
	entry->origin = parser->path;
	if (check_name(parser, entry->name, OP_EVENT_NAME_SIZE) < 0 ||
	    check_name(parser, entry->unit, OP_EVENT_UNIT_SIZE) < 0 ||
	    (entry->ext && check_name(parser, entry->ext, OP_FEATURE_NAME_SIZE) < 0) ||
	    (values[EVENT] &&
	     parse_number(parser, values[EVENT], 16, UINT32_MAX, &entry->code) < 0) ||
	    (values[MINIMUM] &&
	     parse_number(parser, values[MINIMUM], 10, INT64_MAX, &minimum) < 0) ||
	    parse_counters(parser, values[COUNTERS], &entry->counters) < 0 ||
	    join_sets(parser, entry, values[UM]) < 0)
		return -EINVAL;
	entry->minimum = OP_MAX(entry->minimum, minimum);
	return keep(parser, &entry->name) ?: keep(parser, &entry->ext) ?: keep(parser, &entry->unit);
}

/* One name may stand for several events, if a spec's mask tells them apart. */
static bool have_other_masks(const struct op_event_entry *a, const struct op_event_entry *b)
{
	if (a->masks.list.count != b->masks.list.count)
		return true;
	for (size_t i = 0; i < a->masks.list.count; i++)
		if (a->masks.list.at[i].value != b->masks.list.at[i].value ||
		    strcmp(a->masks.list.at[i].name, b->masks.list.at[i].name) != 0)
			return true;
	return false;
}

/* Takes over the entry's masks if it keeps the entry. */
static int add_entry(struct parser *parser, struct op_event_entry *entry)
{
	op_vec_each(earlier, &parser->entries->list) {
		if (strcasecmp(earlier->name, entry->name) != 0)
			continue;
		if (earlier->origin != entry->origin)
			return 0;
		if (!have_other_masks(earlier, entry))
			return malformed(parser, "%s is in this file twice", entry->name);
	}
	if (parser->entries->list.count == MAX_EVENTS)
		return malformed(parser, "the tables may have at most %d events", MAX_EVENTS);
	if (op_vec_push(&parser->entries->list, *entry) < 0)
		return op_nomem(parser->err);
	entry->masks.list.at = NULL;
	return 0;
}

static int parse_event(struct parser *parser, char *line)
{
	static const char *const tags[NR_TAGS + 1] = {
		[NAME] = "name",       [EVENT] = "event", [COUNTERS] = "counters",
		[EXT] = "ext",	       [ALIAS] = "alias", [UM] = "um",
		[MINIMUM] = "minimum", [UNIT] = "unit",	  [FILTER] = "filter",
	};
	char *values[NR_TAGS] = { 0 };
	struct op_event_entry entry;

	if (parse_tags(parser, &line, tags, values) < 0)
		return -EINVAL;
	if (!values[NAME])
		return malformed(parser, "an event needs name:");
	if (start_entry(parser, &entry, values) < 0)
		return -EINVAL;
	entry.description = op_trim(line);

	int rc = read_values(parser, &entry, values) ?: keep(parser, &entry.description);

	rc = rc ?: add_entry(parser, &entry);
	op_vec_free(&entry.masks.list);
	return rc;
}

static bool has_table(const char *root, const char *table)
{
	char path[PATH_MAX];

	return root && op_path(path, "%s/%s/events", root, table) == 0 && access(path, F_OK) == 0;
}

static int parse_file(struct parser *parser, const char *table, const char *file, parse_line *parse)
{
	OP_AUTO_FREE char *text = NULL;
	char buffer[PATH_MAX];
	const char *path = buffer;

	if (op_path(buffer, "%s/%s/%s", parser->root, table, file) < 0)
		return op_fail_errno(parser->err, "cannot read the table %.80s", table);
	/* A table need not have masks, but a name that is no table's is a mistake. */
	if (parse == parse_masks_line && access(path, F_OK) < 0 && errno == ENOENT &&
	    (!parser->nr_files || has_table(parser->root, table)))
		return 0;
	if (++parser->nr_files > MAX_FILES)
		return op_fail(parser->err, ELOOP,
			       "a table may read at most %d files; does %s include itself?",
			       MAX_FILES, path);
	if (keep(parser, &path) < 0 ||
	    op_read_text_file(AT_FDCWD, path, MAX_FILE_SIZE, &text, parser->err) < 0)
		return op_failure(parser->err->code);

	struct op_lines lines = { .rest = text };

	for (char *line; (line = op_next_line(&lines));) {
		line = op_trim(line);
		if (!line[0] || line[0] == '#')
			continue;
		parser->path = path;

		int rc = has_tag(line, "include:")
				 ? parse_file(parser, op_trim(strchr(line, ':') + 1), file, parse)
				 : parse(parser, line);

		/* Naming every turn of a loop would crowd out the message. */
		if (rc < 0 && parser->is_loop_named)
			return rc;
		parser->is_loop_named = rc == -ELOOP;
		if (rc < 0)
			return op_fail_within(parser->err, "%s:%u", path, lines.number);
	}
	return 0;
}

int op_event_table_load(struct op_event_entries *entries, const char *root, const char *table,
			struct op_error *err)
{
	OP_AUTO(free_parser) struct parser parser = { entries, root, .err = err };

	return parse_file(&parser, table, "unit_masks", parse_masks_line)
		       ?: parse_file(&parser, table, "events", parse_event);
}

static int load_folder(struct op_event_entries *entries, const char *root, const char *folder,
		       struct op_error *err)
{
	OP_AUTO_FREE struct dirent **names = NULL;
	char path[PATH_MAX], table[PATH_MAX];
	int count = op_path(path, "%s/%s", root, folder) < 0
			    ? -1
			    : scandir(path, &names, NULL, alphasort);
	int rc = 0;

	if (count < 0)
		return errno == ENOENT ? 0 : op_fail_errno(err, "cannot read %s/%s", root, folder);
	for (int i = 0; i < count; i++) {
		if (rc == 0 && names[i]->d_name[0] != '.' &&
		    op_path(table, "%s/%s", folder, names[i]->d_name) == 0 &&
		    op_path(path, "%s/%s/.", root, table) == 0 && access(path, F_OK) == 0)
			rc = op_event_table_load(entries, root, table, err);
		free(names[i]);
	}
	return rc;
}

static int load_root(struct op_event_entries *entries, const char *root, struct op_error *err)
{
	return load_folder(entries, root, "common", err) ?: load_folder(entries, root, "ext", err);
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

const char *op_event_tables_own_root(void)
{
	const char *root = secure_getenv("OPROFILE_EVENTS_DIR");

	return root && root[0] ? root : NULL;
}

bool op_event_table_is_own(const char *table)
{
	return has_table(op_event_tables_own_root(), table);
}

int op_event_tables_list_own(struct op_pool *names)
{
	const char *root = op_event_tables_own_root();
	OP_AUTO_DIR DIR *archs = root ? op_open_dir(AT_FDCWD, root) : NULL;
	char table[PATH_MAX];

	for (const char *arch; archs && (arch = op_next_name(archs));) {
		if (strcmp(arch, "common") == 0 || strcmp(arch, "ext") == 0)
			continue;

		OP_AUTO_DIR DIR *cpus = op_open_dir(dirfd(archs), arch);

		for (const char *cpu; cpus && (cpu = op_next_name(cpus));)
			if (op_path(table, "%s/%s", arch, cpu) == 0 && has_table(root, table) &&
			    op_pool_add(names, table) < 0)
				return -ENOMEM;
	}
	return 0;
}

int op_event_tables_load(struct op_event_entries *entries, struct op_error *err)
{
	const char *own = op_event_tables_own_root();
	char installed[PATH_MAX];

	if (op_install_path(installed, OP_DIR_DATA, "events") < 0)
		return op_fail_errno(err, "cannot find the installed event tables");
	if (own && !is_same_file(own, installed)) {
		if (access(own, X_OK) < 0)
			return op_fail_errno(err, "cannot read %s, which OPROFILE_EVENTS_DIR names",
					     own);
		if (load_root(entries, own, err) < 0)
			return op_failure(err->code);
	}
	return load_root(entries, installed, err);
}

int op_event_table_find(struct op_event_entries *entries, const char *table, struct op_error *err)
{
	char installed[PATH_MAX];
	const char *roots[] = { op_event_tables_own_root(), installed };

	if (op_install_path(installed, OP_DIR_DATA, "events") < 0)
		return op_fail_errno(err, "cannot find the installed event tables");
	for (size_t i = 0; i < OP_COUNT_OF(roots); i++)
		if (has_table(roots[i], table))
			return op_event_table_load(entries, roots[i], table, err);
	return 0;
}
