/*
 * A view as text: columns as wide as their content, with numbers to the right and long names last.
 * A site's callers go under its row.
 *
 *	waits    total  thread  stack
 *	    2  1.50 s   worker  lock_queue
 *	    < drain < main
 */
#include <inttypes.h>
#include <math.h>

#include <opscope/text.h>

#include "libop/moment.h"
#include "libpp/preamble.h"
#include "libpp/terminal.h"
#include "libpp/writers.h"

#define GAP 2
#define LONG_NAME 40  /* a column with a longer one goes last, or is cut if another is there */
#define SHORT_NAME 12 /* a screen narrows no column further */
#define FOLD_INDENT 6
#define STACK_INDENT "    "
#define STACK_WIDTH 100

enum style {
	NAME,
	PATH,
	SITE,
	NUMBER, /* this and the rest go to the right */
	INSTANT,
	DURATION,
	SIZE,
	RATE,
};

struct column {
	const struct opd_field *field;
	size_t index;
	enum style style;
	size_t width;
	bool starts_line;
	double peak; /* of a real, which decides its decimals */
};

struct grid {
	FILE *out;
	struct op_error *err;
	struct pp_view *view;
	const struct pp_options *options;
	struct {
		struct column at[OPDB_MAX_FIELDS];
		size_t count;
	} columns;
	size_t nr_sites;
	size_t owed; /* spaces, written only if something follows them */
	char cell[2 * PP_MAX_DEMANGLED];
};

static enum style style_of(const struct pp_view *view, size_t index)
{
	const struct opd_field *field = &view->columns[index];

	if (field->type == OPD_SITE)
		return SITE;
	if (field->type == OPD_TEXT)
		return strcmp(field->unit, PP_UNIT_PATH) == 0 ? PATH : NAME;
	if (pp_is_instant(view, index))
		return INSTANT;
	if (strcmp(field->unit, "ns") == 0)
		return DURATION;
	if (strcmp(field->unit, "bytes") == 0)
		return SIZE;
	return strcmp(field->unit, "bytes/s") == 0 ? RATE : NUMBER;
}

static void format_real(char *text, size_t size, const struct column *column, double value)
{
	const int decimals = (column->peak < 1000) + (column->peak < 10) + (column->peak < 1);

	if (strcmp(column->field->unit, "%") == 0)
		snprintf(text, size, "%.1f", value);
	else if (fabs(value) >= 1e15 || (value != 0 && column->peak < 0.01))
		snprintf(text, size, "%.3g", value);
	else
		snprintf(text, size, "%.*f", decimals, value);
}

static const char *number_text(char text[PP_NUMBER_TEXT], const struct column *column,
			       union opd_value value)
{
	const enum opd_type type = column->field->type;
	const double whole = type == OPD_INT ? (double)value.i : (double)value.u;
	const double real = type == OPD_REAL ? value.real : whole;
	char size[OP_SIZE_TEXT];

	if (column->style == INSTANT)
		snprintf(text, PP_NUMBER_TEXT, "%" PRIu64 ".%09" PRIu64,
			 (uint64_t)(value.u / OP_SEC), (uint64_t)(value.u % OP_SEC));
	else if (column->style == DURATION)
		op_format_duration(text, real);
	else if (column->style != NUMBER && fabs(real) < 1e19)
		snprintf(text, PP_NUMBER_TEXT, "%s%s%s", real < 0 ? "-" : "",
			 op_format_size(size, (uint64_t)(fabs(real) + 0.5)),
			 column->style == RATE ? "/s" : "");
	else if (type == OPD_REAL)
		format_real(text, PP_NUMBER_TEXT, column, real);
	else
		pp_format_number(text, column->field, value);
	return text;
}

/* NULL after a failure. */
static const char *site_text(struct grid *grid, uint64_t site, uint64_t *caller)
{
	char offset[PP_NUMBER_TEXT] = "";
	struct pp_frame frame;

	if (pp_site_describe(&grid->view->sites, site, &frame, grid->err) < 0)
		return NULL;
	*caller = frame.shown.caller;
	if ((grid->options->details || frame.is_data) && frame.shown.symbol_offset)
		snprintf(offset, sizeof(offset), "+0x%" PRIx64, frame.shown.symbol_offset);
	snprintf(grid->cell, sizeof(grid->cell), "%s%s%s%s", frame.label, offset,
		 frame.shown.source ? " at " : "", frame.shown.source ?: "");
	return grid->cell;
}

static const char *title_text(struct grid *grid, const struct column *column)
{
	const char *name = column->field->name;
	const char *unit = column->style == INSTANT ? "s" : column->field->unit;

	if (column->style != INSTANT &&
	    (column->style != NUMBER || pp_is_address(column->field) || op_ends_with(name, unit)))
		return name;
	snprintf(grid->cell, sizeof(grid->cell), "%s (%s)", name, unit);
	return grid->cell;
}

/* The title if @values is NULL. Gives NULL after a failure. */
static const char *cell_text(struct grid *grid, const struct column *column,
			     const union opd_value *values)
{
	if (!values)
		return title_text(grid, column);

	const union opd_value value = values[column->index];
	uint64_t caller;

	if (!pp_has_value(column->field->type, value))
		return "-";
	if (column->style == SITE)
		return site_text(grid, value.u, &caller);
	if (column->style == PATH)
		return pp_shown_path(grid->options, value.text);
	return column->style == NAME ? value.text : number_text(grid->cell, column, value);
}

static int find_peaks(void *arg, const union opd_value *values)
{
	struct grid *grid = arg;

	op_vec_each(column, &grid->columns)
		if (column->field->type == OPD_REAL && isfinite(values[column->index].real))
			column->peak = OP_MAX(column->peak, fabs(values[column->index].real));
	return 0;
}

static int measure_row(void *arg, const union opd_value *values)
{
	struct grid *grid = arg;

	op_vec_each(column, &grid->columns) {
		const char *text = cell_text(grid, column, values);

		if (!text)
			return op_failure(grid->err->code);
		column->width = OP_MAX(column->width, pp_text_width(text));
	}
	return 0;
}

static int long_names_last(const void *a, const void *b)
{
	const struct column *x = a, *y = b;

	if (x->width > LONG_NAME || y->width > LONG_NAME)
		return OP_COMPARE(x->width, y->width) ?: OP_COMPARE(x->index, y->index);
	return OP_COMPARE(x->index, y->index);
}

/* A row that is too wide goes on below, where its cells still line up with their titles. */
static void fold_row(struct grid *grid)
{
	const size_t screen = grid->options->screen.columns;
	size_t used = 0;

	op_vec_each(column, &grid->columns) {
		if (column->style < NUMBER && !grid->options->long_names)
			column->width = OP_MIN(column->width, screen - FOLD_INDENT);
		column->starts_line = used && used + column->width > screen;
		used = (column->starts_line ? FOLD_INDENT : used) + column->width + GAP;
	}
}

/* Takes from the widest names until a row fits, if that can be done. */
static void fit_screen(struct grid *grid)
{
	const size_t screen = grid->options->screen.columns;
	size_t whole = 0, spare = 0;

	op_vec_each(column, &grid->columns) {
		whole += column->width + (whole ? GAP : 0);
		if (column->style < NUMBER && !grid->options->long_names)
			spare += column->width - OP_MIN(column->width, SHORT_NAME);
	}
	if (whole - spare > screen) {
		fold_row(grid);
		return;
	}
	for (; whole > screen; whole--) {
		struct column *widest = NULL;

		op_vec_each(column, &grid->columns)
			if (column->style < NUMBER && (!widest || column->width > widest->width))
				widest = column;
		if (widest)
			widest->width--;
	}
}

static int lay_out(struct grid *grid)
{
	struct pp_view *view = grid->view;

	grid->columns.count = view->nr_columns;
	for (size_t i = 0; i < view->nr_columns; i++) {
		grid->columns.at[i] =
			(struct column){ &view->columns[i], i, .style = style_of(view, i) };
		grid->nr_sites += view->columns[i].type == OPD_SITE;
	}
	if (pp_view_each(view, find_peaks, grid, grid->err) < 0 ||
	    pp_view_each(view, measure_row, grid, grid->err) < 0 ||
	    (!grid->options->no_header && measure_row(grid, NULL) < 0))
		return op_failure(grid->err->code);
	op_vec_sort(&grid->columns, long_names_last);
	for (size_t i = 0; !grid->options->long_names && i + 1 < view->nr_columns; i++)
		if (grid->columns.at[i].style < NUMBER)
			grid->columns.at[i].width =
				OP_MIN(grid->columns.at[i].width, (size_t)LONG_NAME);
	if (grid->options->screen.columns)
		fit_screen(grid);
	return 0;
}

static void put_cell(struct grid *grid, const struct column *column, const char *text)
{
	const size_t spare = column->width - OP_MIN(column->width, pp_text_width(text));
	const bool to_left = column->style < NUMBER;

	grid->owed += to_left ? 0 : spare;
	for (; *text && grid->owed; grid->owed--)
		putc_unlocked(' ', grid->out);
	if (to_left && column + 1 == grid->columns.at + grid->columns.count)
		pp_mark(grid->out, grid->options, PP_MARK_BODY);

	const size_t used = pp_put_cut(grid->out, text, column->width);

	grid->owed += GAP + (to_left ? column->width - used : 0);
}

static int put_callers(struct grid *grid, const struct column *column, uint64_t site)
{
	const size_t screen = grid->options->screen.columns;
	const size_t room = screen ? screen - strlen(STACK_INDENT " < ") : STACK_WIDTH;
	size_t used = 0;

	if (!site_text(grid, site, &site))
		return op_failure(grid->err->code);
	if (!site)
		return 0;
	fputs(STACK_INDENT, grid->out);
	if (grid->nr_sites > 1) {
		used = op_put_printable(grid->out, column->field->name);
		fputc(':', grid->out);
	}
	while (site) {
		const char *text = site_text(grid, site, &site);

		if (!text)
			return op_failure(grid->err->code);
		if (used && used + pp_text_width(text) > room) {
			fputs("\n" STACK_INDENT, grid->out);
			used = 0;
		}
		fputs(used ? " < " : "< ", grid->out);
		used += strlen(" < ") + op_put_printable(grid->out, text);
	}
	fputc('\n', grid->out);
	return 0;
}

static int put_row(void *arg, const union opd_value *values)
{
	struct grid *grid = arg;

	grid->owed = 0;
	op_vec_each(column, &grid->columns) {
		const char *text = cell_text(grid, column, values);

		if (!text)
			return op_failure(grid->err->code);
		if (column->starts_line) {
			fputc('\n', grid->out);
			grid->owed = FOLD_INDENT;
		}
		if (!values && (column->starts_line || column == grid->columns.at))
			pp_mark(grid->out, grid->options, PP_MARK_TITLE);
		put_cell(grid, column, text);
	}
	fputc('\n', grid->out);
	op_vec_each(column, &grid->columns)
		if (values && column->style == SITE &&
		    put_callers(grid, column, values[column->index].u) < 0)
			return op_failure(grid->err->code);
	return 0;
}

int pp_text_view(const struct pp_writer *writer, struct pp_view *view)
{
	struct grid grid = { writer->out, writer->err, view, .options = view->selection->options };

	if (grid.options->no_header)
		op_vec_each(note, &view->notes)
			op_notice(writer->log, "%s", *note);
	else
		pp_put_view_preamble(writer->out, view);
	if (!view->nr_rows)
		return 0;
	if (lay_out(&grid) < 0 || (!grid.options->no_header && put_row(&grid, NULL) < 0))
		return op_failure(writer->err->code);
	return pp_view_each(view, put_row, &grid, writer->err);
}
