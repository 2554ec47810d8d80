/*
 *	name: sched_waking
 *	ID: 372
 *	format:
 *		field:char comm[16];	offset:8;	size:16;	signed:0;
 *		...
 *	print fmt: "comm=%s ...
 *
 * Before Linux 2.6.32 there is no "signed". libtraceevent reads this too, but every command would
 * pay for loading it, and its bulk is an interpreter of print formats, which we never run.
 */
#include "libop/trace_format.h"

#include <ctype.h>
#include <limits.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/event_tracepoint.h"

#define MAX_FIELDS 1024

struct op_trace_format {
	struct opd_tracepoint point;
	OP_VEC(struct opd_raw_field) fields;
	bool is_swapped;
	const char *text;
	char strings[]; /* the name, the text, and a copy that is cut up */
};

static bool number_after(const char *text, const char *label, uint64_t *number)
{
	const char *at = strstr(text, label);

	if (!at)
		return false;
	at += strlen(label);
	at += strspn(at, " \t");
	*number = strtoull(at, NULL, 10);
	return isdigit((unsigned char)*at);
}

/* The name in "char comm[16]" or "__data_loc char[] path". */
static const char *declared_name(char *declaration)
{
	char *start = op_trim(declaration), *end = start + strlen(start);

	while (end > start && end[-1] == ']' && strrchr(start, '[')) {
		end = strrchr(start, '[');
		*end = '\0';
	}
	while (end > start && (isalnum((unsigned char)end[-1]) || end[-1] == '_'))
		end--;
	return end;
}

static int add_field(struct op_trace_format *format, char *text)
{
	char *numbers = strchr(text, ';');
	uint64_t offset, size, is_signed = 0;

	if (!numbers || !number_after(numbers, "offset:", &offset) || offset > UINT16_MAX ||
	    !number_after(numbers, "size:", &size) || size > UINT16_MAX ||
	    format->fields.count == MAX_FIELDS)
		return -EBADMSG;
	number_after(numbers, "signed:", &is_signed);
	*numbers = '\0';
	return op_vec_push(&format->fields,
			   (struct opd_raw_field){ declared_name(text), (uint16_t)offset,
						   (uint16_t)size, is_signed, format->is_swapped });
}

static int parse(struct op_trace_format *format, char *text)
{
	static const char label[] = "\nprint fmt: ";
	struct opd_tracepoint *point = &format->point;
	struct op_lines lines = { .rest = text };
	char *print = strstr(text, label);
	bool has_id = false;
	int rc = 0;

	point->print_format = print ? op_trim(print + strlen(label)) : "";
	if (print)
		*print = '\0';
	for (char *line; rc == 0 && (line = op_next_line(&lines));) {
		line = op_trim(line);
		if (op_starts_with(line, "ID:"))
			has_id = number_after(line, "ID:", &point->id);
		else if (op_starts_with(line, "field:"))
			rc = add_field(format, line + strlen("field:"));
	}
	point->fields = format->fields.at;
	point->nr_fields = format->fields.count;
	return rc ?: has_id ? 0 : -EBADMSG;
}

static void free_format(struct op_trace_format *format)
{
	op_vec_free(&format->fields);
	free(format);
}

static int add_format(struct op_trace_formats *formats, const char *name, const char *text,
		      bool is_swapped)
{
	struct op_trace_format *format =
		calloc(1, sizeof(*format) + strlen(name) + 1 + 2 * (strlen(text) + 1));

	if (!format)
		return -ENOMEM;

	char *original = stpcpy(format->strings, name) + 1, *copy = stpcpy(original, text) + 1;

	format->point.size = sizeof(format->point);
	format->point.name = format->strings;
	format->text = original;
	format->is_swapped = is_swapped;
	stpcpy(copy, text);

	const int rc = parse(format, copy) ?: op_vec_push(&formats->kept, format);

	if (rc < 0)
		free_format(format);
	return rc;
}

const struct opd_tracepoint *op_trace_format_parse(struct op_trace_formats *formats,
						   const char *name, const char *text,
						   bool is_swapped, struct op_error *err)
{
	op_vec_each(known, &formats->kept)
		if (strcmp((*known)->point.name, name) == 0 && strcmp((*known)->text, text) == 0 &&
		    (*known)->is_swapped == is_swapped)
			return &(*known)->point;

	const int rc = add_format(formats, name, text, is_swapped);

	if (rc == 0)
		return &formats->kept.at[formats->kept.count - 1]->point;
	if (rc == -ENOMEM)
		op_set_error(err, ENOMEM, "out of memory");
	else
		op_set_error(err, EBADMSG, "the format of tracepoint %s is damaged", name);
	return NULL;
}

static int read_text(const char *name, char **text, struct op_error *err)
{
	const char *colon = strchr(name, ':');
	char path[PATH_MAX];

	if (!colon || strchr(name, '/') ||
	    op_path(path, "events/%.*s/%s/format", (int)(colon - name), name, colon + 1) < 0)
		return op_fail(err, EINVAL, "'%s' names no tracepoint; write SYSTEM:NAME", name);

	OP_AUTO_FD int tracefs = op_tracefs_open(err);

	if (tracefs < 0)
		return tracefs;
	if (op_read_file(tracefs, path, OP_MAX_TRACE_FORMAT, text, err) >= 0)
		return 0;
	if (err->code == ENOENT)
		return op_fail(err, ENOENT, "this kernel has no tracepoint %s", name);
	if (err->code == EACCES)
		return op_fail(err, EACCES, "this user may not read tracefs; run as root");
	return op_fail_within(err, "tracepoint %s", name);
}

const struct opd_tracepoint *op_trace_format_read(struct op_trace_formats *formats,
						  const char *name, struct op_error *err)
{
	OP_AUTO_FREE char *text = NULL;

	if (read_text(name, &text, err) < 0 || !text)
		return NULL;
	return op_trace_format_parse(formats, name, text, false, err);
}

void op_trace_formats_free(struct op_trace_formats *formats)
{
	op_vec_each(format, &formats->kept)
		free_format(*format);
	op_vec_free(&formats->kept);
}
