/*
 * daemonrc: one setting a line, under OProfile's keys where it had them.
 *
 *	CALLGRAPH=16
 *	CHOSEN_EVENTS_0=cpu-clock:99hz:0:1:1	a list's items are numbered from 0
 *	NR_CHOSEN=1
 *	EXT_FEATURE_0="name:a # b"		in double quotes, \ escapes " and \
 *
 * That is what we write. People write more: keys in any case and with '-' for '_', "export" before
 * them, ':' or white space for '=', single quotes, comments after '#' or ';', any line ending. A
 * key's last line counts. Saving rewrites the lines of the keys that we know and copies the rest,
 * so comments and a later release's settings survive.
 *
 * The daemon's configuration file is the same, but is never written by us. So a key may also be an
 * option's name, which is repeated to make a list, and an unknown one is an error.
 */
#include "libop/settings.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/memory_stream.h"
#include "libop/place.h"

#define MAX_FILE_SIZE (1 << 20)
#define MAX_ITEMS 1024 /* of all numbered lists together */
#define BLANKS " \t"

/* What OProfile kept here, and has no meaning now. */
static const char *const obsolete_keys[] = {
	"SESSION_DIR",	   "SEPARATE_LIB",
	"SEPARATE_KERNEL", "KERNEL_RANGE",
	"BUF_SIZE",	   "BUF_WATERSHED",
	"NOTE_SIZE",	   "XENIMAGE",
	"XEN_RANGE",	   "S390_HW_SAMPLER_BUFSIZE",
};

struct line {
	unsigned int number;
	char key[64];		      /* in upper case */
	char *value;		      /* still quoted */
	const struct op_setting *row; /* NULL if the key is not ours */
	bool is_bare;		      /* only a comment, if anything, follows the key */
	bool is_count;		      /* it is the row's count_key */
	unsigned long index;	      /* of an item in a numbered list */
};

struct parser {
	struct op_settings *settings;
	const char *name;
	const struct op_log *log;
	bool is_config;
	OP_VEC(struct line) items; /* of numbered lists, which may come in any order */
};

static bool is_numbered(const struct op_setting *row)
{
	return op_ends_with(row->key, "_");
}

static bool is_key_of(const struct op_setting *row, struct line *line)
{
	if (!is_numbered(row))
		return strcmp(line->key, row->key) == 0;
	line->is_count = row->count_key && strcmp(line->key, row->count_key) == 0;
	if (line->is_count || !op_starts_with(line->key, row->key))
		return line->is_count;

	const char *digits = line->key + strlen(row->key);

	line->index = strtoul(digits, NULL, 10);
	return *digits && !digits[strspn(digits, "0123456789")];
}

/* Leaves @text as it is. False for an empty line, a comment or a [section]. */
static bool split_line(struct line *line, char *text)
{
	size_t size = 0;

	text += strspn(text, BLANKS);
	if (!*text || strchr("#;[", *text))
		return false;
	if (strncasecmp(text, "export", 6) == 0 && isblank((unsigned char)text[6]))
		text += 6 + strspn(text + 6, BLANKS);
	for (; isalnum((unsigned char)*text) || *text == '_' || *text == '-'; text++)
		if (size < sizeof(line->key) - 1)
			line->key[size++] = (char)(*text == '-' ? '_' : toupper(*text));
	text += strspn(text, BLANKS);
	line->is_bare = strchr("#;", *text);
	text += *text == '=' || *text == ':';
	line->value = text + strspn(text, BLANKS);
	for (const struct op_setting *row = op_setting_table; row->key && !line->row; row++)
		if (is_key_of(row, line))
			line->row = row;
	return true;
}

/* Where the comment after an unquoted value begins, or its end. @value follows its key. */
static char *find_comment(char *value)
{
	while (*value && !(strchr("#;", *value) && isblank((unsigned char)value[-1])))
		value++;
	return value;
}

/* Where a value ends and its comment may begin. NULL if a quote is not closed. */
static char *find_end(char *value)
{
	char quote = *value;

	if (quote != '"' && quote != '\'')
		return find_comment(value);
	for (value++; *value && *value != quote; value++)
		value += quote == '"' && value[0] == '\\' && value[1];
	return *value ? value + 1 : NULL;
}

static int unquote(char *value, struct op_error *err)
{
	char quote = *value, *end = find_end(value), *to = value;

	if (!end)
		return op_fail(err, EINVAL, "the closing %c is missing", quote);
	if (!strchr("#;", end[strspn(end, BLANKS)]))
		return op_fail(err, EINVAL, "there is text after the closing %c", quote);
	*end = '\0';
	if (quote != '"' && quote != '\'') {
		op_trim(value);
		return 0;
	}
	for (const char *from = value + 1; from < end - 1; from++) {
		from += quote == '"' && from[0] == '\\' && strchr("\"\\", from[1]);
		*to++ = *from;
	}
	*to = '\0';
	return 0;
}

static void note_unknown(const struct parser *parser, const struct line *line)
{
	struct op_nearest nearest = { .word = line->key };

	for (size_t i = 0; i < OP_COUNT_OF(obsolete_keys); i++)
		if (strcmp(line->key, obsolete_keys[i]) == 0)
			return;
	for (const struct op_setting *row = op_setting_table; row->key; row++) {
		char key[sizeof(line->key)];

		snprintf(key, sizeof(key), "%s%s", row->key, is_numbered(row) ? "0" : "");
		op_nearest_offer(&nearest, key);
	}
	if (nearest.best[0])
		op_notice(parser->log, "%s:%u: ignoring %s; did you mean %s?", parser->name,
			  line->number, line->key, nearest.best);
	else
		op_notice(parser->log, "%s:%u: ignoring this line, which is not a known KEY=VALUE",
			  parser->name, line->number);
}

static void key_of_option(char *key, size_t size, const char *option)
{
	op_copy_text(key, size, option ?: "");
	for (; *key; key++)
		*key = (char)(*key == '-' ? '_' : toupper(*key));
}

/* As an option, a key alone may switch something on, where an empty value would switch it off. */
static int read_value(const struct line *line, struct op_error *err)
{
	if (line->is_bare)
		return op_fail(err, EINVAL, "it has no value; write %s=VALUE", line->key);
	return unquote(line->value, err);
}

static int take_option(struct parser *parser, const struct line *line, struct op_error *err)
{
	struct op_nearest nearest = { .word = line->key };

	for (const struct op_setting *row = op_setting_table; row->key; row++) {
		char key[sizeof(line->key)];

		key_of_option(key, sizeof(key), row->option);
		if (*key && strcmp(key, line->key) == 0)
			return read_value(line, err)
				       ?: op_settings_set(parser->settings, row, line->value, err);
		op_nearest_offer(&nearest, key);
	}
	if (strcmp(line->key, "SESSION_DIR") == 0)
		return op_fail(err, EINVAL, "it cannot be set here; give oprofiled --session-dir");
	if (nearest.best[0])
		return op_fail(err, EINVAL, "there is no such setting; did you mean %s?",
			       nearest.best);
	return op_fail(err, EINVAL, "this is not a known KEY=VALUE; begin a comment with #");
}

static int keep_item(struct parser *parser, const struct line *line, struct op_error *err)
{
	op_vec_each(item, &parser->items) {
		if (item->row == line->row && item->is_count == line->is_count &&
		    item->index == line->index) {
			*item = *line;
			return 0;
		}
	}
	if (parser->items.count == MAX_ITEMS)
		return op_fail(err, E2BIG, "there can be at most %u", line->row->most);
	return op_vec_push(&parser->items, *line) < 0 ? op_nomem(err) : 0;
}

static int take_line(struct parser *parser, const struct line *line, struct op_error *err)
{
	int rc = read_value(line, err);

	if (rc < 0)
		return rc;
	if (is_numbered(line->row))
		return keep_item(parser, line, err);
	op_settings_clear(parser->settings, line->row);
	return op_settings_set(parser->settings, line->row, line->value, err);
}

static int fail_at(const struct parser *parser, const struct line *line, struct op_error *err)
{
	return op_fail_within(err, "%s:%u: %s", parser->name, line->number, line->key);
}

/* List by list: its count, then its items. */
static int by_place(const void *one, const void *other)
{
	const struct line *a = one, *b = other;

	return OP_COMPARE(a->row, b->row)     ?:
	       OP_COMPARE(b->is_count, a->is_count) ?: OP_COMPARE(a->index, b->index);
}

static int take_items(struct parser *parser, struct op_error *err)
{
	const struct op_setting *counted = NULL;
	uint64_t count = 0;

	op_vec_sort(&parser->items, by_place);
	op_vec_each(item, &parser->items) {
		int rc = 0;

		if (item->is_count) {
			counted = item->row;
			if (!op_parse_uint(item->value, &count))
				rc = op_fail(err, EINVAL, "'%s' is not a whole number",
					     item->value);
		} else if (item->row == counted && item->index >= count) {
			op_notice(parser->log, "%s:%u: ignoring %s; raise %s to use it",
				  parser->name, item->number, item->key, counted->count_key);
		} else {
			rc = op_settings_set(parser->settings, item->row, item->value, err);
		}
		if (rc < 0)
			return fail_at(parser, item, err);
	}
	return 0;
}

static int parse(struct parser parser, char *text, struct op_error *err)
{
	struct op_lines lines = { .rest = text };
	int rc = 0;

	for (char *next; rc == 0 && (next = op_next_line(&lines));) {
		struct line line = { .number = lines.number };

		if (!split_line(&line, next))
			continue;
		if (!line.row && !parser.is_config)
			note_unknown(&parser, &line);
		else if ((line.row ? take_line : take_option)(&parser, &line, err) < 0)
			rc = fail_at(&parser, &line, err);
	}
	rc = rc ?: take_items(&parser, err);
	op_vec_free(&parser.items);
	return rc;
}

int op_settings_parse(struct op_settings *settings, char *text, const char *name,
		      const struct op_log *log, struct op_error *err)
{
	return parse((struct parser){ .settings = settings, .name = name, .log = log }, text, err);
}

static void put_quoted(FILE *out, const char *value)
{
	if (!strpbrk(value, " \"'#;")) {
		fputs(value, out);
		return;
	}
	fputc('"', out);
	for (; *value; value++) {
		if (*value == '"' || *value == '\\')
			fputc('\\', out);
		fputc(*value, out);
	}
	fputc('"', out);
}

/* Writes all but the last newline. False if there was nothing to write, or no memory. */
static bool put_row(FILE *out, const struct op_settings *settings, const struct op_setting *row)
{
	const struct op_strings *list = op_setting_member(row, settings);
	OP_AUTO_FREE char *value = NULL;
	size_t size;

	if (is_numbered(row)) {
		for (size_t i = 0; i < list->count; i++) {
			fprintf(out, "%s%s%zu=", i ? "\n" : "", row->key, i);
			put_quoted(out, list->at[i]);
		}
		if (list->count && row->count_key)
			fprintf(out, "\n%s=%zu", row->count_key, list->count);
		return list->count;
	}

	FILE *text = op_open_memory(&value, &size);

	if (!text)
		return false;
	op_settings_put_value(text, settings, row);
	if (fclose(text) != 0)
		return false;
	fprintf(out, "%s=", row->key);
	put_quoted(out, value);
	return true;
}

/* Writes @row with the comment, if any, that followed @old_value. */
static int rewrite_row(FILE *out, const struct op_settings *settings, const struct op_setting *row,
		       char *old_value, struct op_error *err)
{
	const char *comment = old_value ? find_end(old_value) : NULL;

	if (!put_row(out, settings, row))
		return is_numbered(row) ? 0 : op_nomem(err);
	comment = comment ? comment + strspn(comment, BLANKS) : "";
	fprintf(out, "%s%s\n", *comment ? " " : "", comment);
	return 0;
}

/* At the start of the file, a line's own first bytes could be taken for a byte-order mark. */
static void copy_line(FILE *out, const char *text)
{
	fprintf(out, "%s%s\n", ftell(out) == 0 && !isascii(*text) ? "\xef\xbb\xbf" : "", text);
}

static int rewrite(FILE *out, const struct op_settings *settings, char *old, struct op_error *err)
{
	struct op_lines lines = { .rest = old };
	uint64_t written = 0;
	int rc = 0;

	for (char *next; rc == 0 && old && (next = op_next_line(&lines));) {
		struct line line = { 0 };

		if (!split_line(&line, next) || !line.row) {
			copy_line(out, next);
		} else if (!(written >> (line.row - op_setting_table) & 1)) {
			written |= UINT64_C(1) << (line.row - op_setting_table);
			rc = rewrite_row(out, settings, line.row, line.value, err);
		}
	}
	for (const struct op_setting *row = op_setting_table; rc == 0 && row->key; row++)
		if (!(written >> (row - op_setting_table) & 1) &&
		    !op_settings_is_default(settings, row))
			rc = rewrite_row(out, settings, row, NULL, err);
	return rc;
}

static int format_over(const struct op_settings *settings, char *old, char **text,
		       struct op_error *err)
{
	OP_AUTO_FREE char *result = NULL;
	size_t size;
	FILE *out = op_open_memory(&result, &size);

	if (!out)
		return op_nomem(err);

	int rc = rewrite(out, settings, old, err);

	if (fclose(out) != 0)
		return op_nomem(err);
	if (rc == 0 && size > MAX_FILE_SIZE)
		rc = op_fail(err, EFBIG, "the settings exceed the limit of %d bytes",
			     MAX_FILE_SIZE);
	if (rc == 0)
		*text = op_take(&result);
	return rc;
}

int op_settings_format(const struct op_settings *settings, char **text, struct op_error *err)
{
	return format_over(settings, NULL, text, err);
}

/* Leaves *text NULL if there is no file. */
static int read_saved(char *path, const char *dir, char **text, struct op_error *err)
{
	OP_AUTO_FD int folder = op_open_folder(dir, O_PATH, 0, err);

	if (folder == -EXDEV)
		return op_fail_within(err, "cannot use %s", dir);
	if (op_path(path, "%s/%s", dir, OP_SETTINGS_FILE) < 0)
		return op_fail_errno(err, "cannot use %s", dir);

	int rc = op_read_text_file(AT_FDCWD, path, MAX_FILE_SIZE, text, err);
	struct stat status;

	if (rc == -EACCES && lstat(path, &status) == 0 && status.st_uid != geteuid())
		return op_fail(
			err, EACCES,
			"cannot read %s, as another user saved it; run this as that user, or "
			"remove it",
			path);
	return rc == -ENOENT ? 0 : rc;
}

static bool is_trusted(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && (st.st_uid == geteuid() || st.st_uid == 0) &&
	       !(S_ISREG(st.st_mode) && (st.st_mode & S_IWOTH));
}

static int parse_saved(struct op_settings *settings, char *text, const char *dir, const char *path,
		       const struct op_log *log, struct op_error *err)
{
	int rc = op_settings_parse(settings, text, path, log, err);

	if (rc == 0 && settings->ext_path && !(is_trusted(dir) && is_trusted(path)))
		return op_fail(err, EPERM,
			       "%s names plug-ins to run, and another user can change it; run this "
			       "as its owner, or choose another --session-dir",
			       path);
	return rc;
}

int op_settings_load(struct op_settings *settings, const char *dir, const struct op_log *log,
		     struct op_error *err)
{
	OP_AUTO_FREE char *text = NULL;
	char path[PATH_MAX];
	int rc = read_saved(path, dir, &text, err);

	return rc < 0 || !text ? rc : parse_saved(settings, text, dir, path, log, err);
}

int op_settings_load_file(struct op_settings *settings, const char *path, const struct op_log *log,
			  struct op_error *err)
{
	OP_AUTO_FREE char *text = NULL;
	char dir[PATH_MAX];

	if (op_read_text_file(AT_FDCWD, path, MAX_FILE_SIZE, &text, err) < 0)
		return op_failure(err->code);
	op_copy_text(dir, sizeof(dir), path);
	return parse_saved(settings, text, dirname(dir), path, log, err);
}

static int take_session_dir(const struct line *line, char *dir, struct op_error *err)
{
	if (read_value(line, err) < 0)
		return op_failure(err->code);
	if ((*line->value && *line->value != '/') || !op_copy_text(dir, PATH_MAX, line->value))
		return op_fail(err, EINVAL,
			       "'%.80s' is not a full path; write one that begins with /",
			       line->value);
	return 0;
}

int op_settings_read_session_dir(const char *path, char *dir, struct op_error *err)
{
	OP_AUTO_FREE char *text = NULL;

	*dir = '\0';
	if (op_read_text_file(AT_FDCWD, path, MAX_FILE_SIZE, &text, err) < 0)
		return op_failure(err->code);

	struct op_lines lines = { .rest = text };

	for (char *next; (next = op_next_line(&lines));) {
		struct line line = { .number = lines.number };

		if (split_line(&line, next) && strcmp(line.key, "SESSION_DIR") == 0 &&
		    take_session_dir(&line, dir, err) < 0)
			return fail_at(&(struct parser){ .name = path }, &line, err);
	}
	return 0;
}

/* Whoever can change the file, or put another in its place, can have root load a plug-in. */
static int check_roots_alone(const char *path, struct op_error *err)
{
	char real[PATH_MAX];
	struct stat st;

	if (!realpath(path, real))
		return op_fail_errno(err, "cannot read %s", path);
	for (char *slash; (slash = strrchr(real, '/')); *slash = '\0')
		if (stat(real, &st) < 0 || st.st_uid != 0 ||
		    ((st.st_mode & 022) && !(S_ISDIR(st.st_mode) && (st.st_mode & S_ISVTX))))
			return op_fail(err, EPERM,
				       "%s names plug-ins to run, and not only root can change %s; "
				       "run chown root and chmod go-w on that",
				       path, real);
	return 0;
}

int op_settings_read_config(struct op_settings *settings, const char *path,
			    const struct op_log *log, struct op_error *err)
{
	const struct parser parser = { settings, path, log, true, { 0 } };
	OP_AUTO_FREE char *text = NULL;

	if (op_read_text_file(AT_FDCWD, path, MAX_FILE_SIZE, &text, err) < 0 ||
	    parse(parser, text, err) < 0)
		return op_failure(err->code);
	return settings->ext_path && geteuid() == 0 ? check_roots_alone(path, err) : 0;
}

int op_settings_save(const struct op_settings *settings, const char *dir, struct op_error *err)
{
	OP_AUTO_FREE char *old = NULL, *text = NULL;
	OP_AUTO_FD int fd = op_open_folder(dir, O_RDONLY, 0, err);
	char path[PATH_MAX];

	if (fd < 0)
		return op_fail_within(err, "cannot save the settings in %s", dir);

	int rc = read_saved(path, dir, &old, err) ?: format_over(settings, old, &text, err);

	if (!text)
		return rc;
	if (old && strcmp(old, text) == 0)
		return 0;
	if (op_replace_file(fd, OP_SETTINGS_FILE, text, strlen(text), err) < 0)
		return op_fail_within(err, "cannot save the settings in %s", dir);
	return 0;
}
