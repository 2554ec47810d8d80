/*
 * The CSV files of rocprofv3 and rocprof, as they were written or as a spreadsheet saved them.
 *
 * The header is the first line that, split at one of the separators, has titles that we know. A
 * cell may be in double quotes, and then holds separators, line ends and doubled quotes.
 */
#include <ctype.h>
#include <inttypes.h>

#include <opscope/buf.h>
#include <opscope/text.h>

#include "import_input.h"
#include "import_reader.h"

#define SEPARATORS ",;\t|"
#define MAX_ROW (1 << 20)
#define MAX_LINES_ABOVE_HEADER 100
#define MAX_HEADER_OFFSET (64 << 10)
#define SPREADSHEET_DIGITS 15
#define SPREADSHEET_LIMIT UINT64_C(1000000000000000) /* the first number with more */
#define SUSPECT_GRAIN 1000			     /* no clock that is traced ticks so slowly */
#define ABSENT SIZE_MAX

struct header {
	size_t columns[IMPORT_NO_FIELD]; /* the index of each field, or ABSENT */
	size_t width;			 /* up to the last title */
	const char *domain;		 /* if no column gives it */
	struct import_file verdict;
};

struct csv {
	struct import_input input;
	struct op_buf line, text; /* as read; as cells, each with a NUL */
	OP_VEC(size_t) cells;	  /* where each starts in @text */
	bool in_quotes;
	char separator, decimal_mark;
	uint64_t line_number;
	struct header header;

	uint64_t grain; /* the largest power of ten that divides every timestamp */
	uint64_t latest;
	bool has_exponents;
};

static void close_csv(struct csv *csv)
{
	import_input_close(&csv->input);
	op_buf_free(&csv->line);
	op_buf_free(&csv->text);
	op_vec_free(&csv->cells);
}

static bool read_line(struct csv *csv)
{
	struct import_input *input = &csv->input;

	if (import_input_peek(input) == EOF)
		return false;
	op_buf_clear(&csv->line);
	csv->line_number++;
	while (csv->line.size <= MAX_ROW && import_input_peek(input) != EOF) {
		const char *start = input->at, *at = start;

		while (at < input->end && *at != '\n' && *at != '\r')
			at++;
		op_put_bytes(&csv->line, start, (size_t)(at - start));
		input->at = at;
		if (at == input->end)
			continue;
		if (import_input_next(input) == '\r' && import_input_peek(input) == '\n')
			import_input_next(input);
		break;
	}
	return true;
}

static const char *skip_padding(const struct csv *csv, const char *at, const char *end)
{
	while (at < end && (*at == ' ' || *at == '\t') && *at != csv->separator)
		at++;
	return at;
}

/* Copies up to the closing quote. One that does not end the cell is taken as text. */
static const char *copy_quoted(struct csv *csv, const char *at, const char *end, char **to)
{
	while (at < end) {
		const char byte = *at++;

		if (byte == '"' && at < end && *at == '"') {
			at++;
		} else if (byte == '"') {
			const char *next = skip_padding(csv, at, end);

			if (next == end || *next == csv->separator) {
				csv->in_quotes = false;
				return next;
			}
		}
		*(*to)++ = byte;
	}
	return at;
}

static const char *copy_cell(struct csv *csv, const char *at, const char *end, char **to)
{
	const char *start = *to;

	at = skip_padding(csv, at, end);
	at += end - at > 1 && at[0] == '=' && at[1] == '"'; /* how Excel is told to keep digits */
	if (at < end && *at == '"') {
		csv->in_quotes = true;
		return copy_quoted(csv, at + 1, end, to);
	}
	while (at < end && *at != csv->separator)
		*(*to)++ = *at++;
	while (*to > start && isblank((unsigned char)(*to)[-1]))
		--*to;
	return at;
}

/* Adds the line's cells to the row. If the line before ended in quotes, its last cell goes on. */
static int split_line(struct csv *csv)
{
	const char *at = (const char *)csv->line.bytes ?: "", *end = at + csv->line.size;

	if (!csv->in_quotes)
		csv->text.size = csv->cells.count = 0;

	char *to = op_buf_extend(&csv->text, csv->line.size + 1), *text = (char *)csv->text.bytes;

	if (!to || csv->line.failed)
		return -ENOMEM;
	do {
		if (csv->in_quotes) {
			to[-1] = '\n';
			at = copy_quoted(csv, at, end, &to);
		} else {
			if (op_vec_push(&csv->cells, (size_t)(to - text)) < 0)
				return -ENOMEM;
			at = copy_cell(csv, at, end, &to);
		}
		*to++ = '\0';
	} while (at++ < end);
	csv->text.size = (size_t)(to - text);
	return 0;
}

static char *cell_at(const struct csv *csv, size_t index)
{
	return (char *)csv->text.bytes + csv->cells.at[index];
}

static size_t count_filled(const struct csv *csv)
{
	size_t count = csv->cells.count;

	while (count && !*cell_at(csv, count - 1))
		count--;
	return count;
}

static bool has_title(const struct csv *csv, const char *plain)
{
	for (size_t i = 0; i < csv->cells.count; i++)
		if (import_title_is(cell_at(csv, i), plain))
			return true;
	return false;
}

static const char *describe_companion(const struct csv *csv, bool has_times)
{
	if (has_title(csv, "calls") && has_title(csv, "totaldurationns"))
		return "only totals";
	if (has_title(csv, "nodeid") && has_title(csv, "agenttype"))
		return "only a list of devices";
	if (has_title(csv, "countername") && has_title(csv, "countervalue"))
		return "counter values";
	if (!has_times && has_title(csv, "kernelname") && has_title(csv, "gpuid"))
		return "no times (rocprof needs --timestamp on or --stats for those)";
	return NULL;
}

/* Makes the row the header, if it is one. */
static bool take_header(struct csv *csv)
{
	struct header header = { .width = count_filled(csv) };
	size_t *columns = header.columns;

	for (size_t field = 0; field < IMPORT_NO_FIELD; field++)
		columns[field] = ABSENT;
	for (size_t i = header.width; i--;) {
		const enum import_field field = import_find_field(cell_at(csv, i));

		if (field != IMPORT_NO_FIELD)
			columns[field] = i;
	}
	if (has_title(csv, "kernelname") || has_title(csv, "devid") || has_title(csv, "gpuid"))
		header.domain = "KERNEL_DISPATCH";
	else if (has_title(csv, "direction"))
		header.domain = "MEMORY_COPY";

	const bool has_times = columns[IMPORT_START] != ABSENT && columns[IMPORT_END] != ABSENT;

	if ((header.verdict.what = describe_companion(csv, has_times)))
		header.verdict.form = IMPORT_COMPANION;
	else if ((has_times || columns[IMPORT_CORRELATION] != ABSENT) &&
		 (header.domain || columns[IMPORT_DOMAIN] != ABSENT))
		header.verdict.form =
			has_title(csv, "function") ? IMPORT_CALLS_CSV : IMPORT_WORK_CSV;
	else
		return false;
	csv->header = header;
	return true;
}

static int open_csv(struct csv *csv, const char *path, struct op_error *err)
{
	size_t offset = 0;

	if (import_input_open(&csv->input, path, err) < 0)
		return op_failure(err->code);
	while (csv->line_number <= MAX_LINES_ABOVE_HEADER && read_line(csv) &&
	       (offset += csv->line.size) <= MAX_HEADER_OFFSET) {
		for (const char *separator = SEPARATORS; *separator; separator++) {
			csv->separator = *separator;
			if (split_line(csv) < 0)
				return op_nomem(err);
			csv->in_quotes = false;
			if (take_header(csv))
				return 0;
		}
	}
	return op_fail(err, EINVAL, "it has no header");
}

void import_sniff_csv(struct import_file *file)
{
	OP_AUTO(close_csv) struct csv csv = { 0 };
	struct op_error err;

	if (open_csv(&csv, file->path, &err) < 0)
		return;
	file->form = csv.header.verdict.form;
	file->what = csv.header.verdict.what;
	file->instead = "the run's *_trace.csv files, its database or its folder";
}

static void watch_rounding(struct csv *csv, const char *cell, uint64_t time)
{
	while (time % csv->grain)
		csv->grain /= 10;
	csv->latest = OP_MAX(csv->latest, time);
	csv->has_exponents |= !!strpbrk(cell, "eE");
}

static void report_rounding(const struct csv *csv, struct gpu_import *import)
{
	int digits = 0;

	for (uint64_t rest = csv->latest / csv->grain; rest; rest /= 10)
		digits++;
	if (csv->grain > 1 && digits &&
	    (csv->has_exponents || csv->grain >= SUSPECT_GRAIN ||
	     (csv->latest >= SPREADSHEET_LIMIT && digits <= SPREADSHEET_DIGITS)))
		import_notice(import,
			      "its timestamps have been rounded to %d digits, as a spreadsheet "
			      "does, so each duration may be off by %" PRIu64
			      " ns; import the original file for exact times",
			      digits, csv->grain);
}

static bool take_number(struct csv *csv, enum import_field field, char *cell, uint64_t *number)
{
	/* "Agent 4", or with --agent-index=type-relative "GPU 2". */
	if (field == IMPORT_DEVICE || field == IMPORT_SOURCE)
		while (isalpha((unsigned char)*cell) || *cell == ' ')
			cell++;
	if (!*(cell = op_trim(cell)))
		return true;
	if (!import_parse_number(cell, &csv->decimal_mark, number))
		return false;
	if (field == IMPORT_START || field == IMPORT_END)
		watch_rounding(csv, cell, *number);
	return true;
}

static int take_row(struct csv *csv, struct gpu_import *import, uint64_t line, struct op_error *err)
{
	const struct header *header = &csv->header;
	const size_t filled = count_filled(csv);
	struct import_row row;

	if (!filled || (filled == 1 && strchr("#\x1a", *cell_at(csv, 0))))
		return 0;
	if (csv->in_quotes || csv->cells.count < header->width || filled > header->width) {
		if (csv->in_quotes)
			import_bad_row(import, "line", line, "the file ends inside its quotes");
		else if (!take_header(csv))
			import_bad_row(import, "line", line, "it has %zu cells, and the header %zu",
				       csv->cells.count, header->width);
		return 0;
	}
	import_row_init(&row);
	row.domain = header->domain;
	for (enum import_field field = 0; field < IMPORT_NO_FIELD; field++) {
		if (header->columns[field] == ABSENT)
			continue;

		char *cell = cell_at(csv, header->columns[field]);

		if (field >= IMPORT_NR_NUMBERS) {
			import_row_set_text(&row, field,
					    field == IMPORT_NAME ? cell : op_trim(cell));
		} else if (!take_number(csv, field, cell, &row.numbers[field])) {
			/* Files that were joined have several headers. */
			if (!take_header(csv))
				import_bad_row(import, "line", line,
					       "'%.40s' in column %zu is no whole number", cell,
					       header->columns[field] + 1);
			return 0;
		}
	}
	return import_add_row(import, &row, "line", line, err);
}

static int check_header(const struct header *header, struct op_error *err)
{
	const size_t *columns = header->columns;
	const char *missing = NULL;

	if (columns[IMPORT_START] == ABSENT)
		missing = "Start_Timestamp";
	else if (columns[IMPORT_END] == ABSENT)
		missing = "End_Timestamp";
	else if (columns[IMPORT_NAME] == ABSENT && columns[IMPORT_OPERATION] == ABSENT)
		missing = "Kernel_Name, Function, Direction or Operation";
	return missing ? op_fail(err, EINVAL,
				 "it has no column %s; give the file with all its columns", missing)
		       : 0;
}

int import_read_csv(struct gpu_import *import, const char *path, struct op_error *err)
{
	OP_AUTO(close_csv) struct csv csv = { .grain = OP_SEC * OP_SEC };
	int rc = open_csv(&csv, path, err) ?: check_header(&csv.header, err);

	while (rc == 0 && read_line(&csv)) {
		const uint64_t line = csv.line_number;

		do {
			if (split_line(&csv) < 0)
				return op_nomem(err);
			if (csv.line.size > MAX_ROW || csv.text.size > MAX_ROW)
				return op_fail(err, EFBIG,
					       "the row at line %" PRIu64
					       " is over 1 MiB long; look for a missing quote",
					       line);
		} while (csv.in_quotes && read_line(&csv));
		rc = import_input_check(&csv.input, err) ?: take_row(&csv, import, line, err);
	}
	rc = rc ?: import_input_check(&csv.input, err);
	if (rc == 0 && csv.input.is_damaged)
		import_notice(import,
			      "it is cut short or damaged at line %" PRIu64
			      "; what came before is imported",
			      csv.line_number);
	if (rc == 0)
		report_rounding(&csv, import);
	return rc;
}
