/* A view as text: columns as wide as their content, with numbers to the right. */
#include <opscope/text.h>

#include "libpp/writers.h"

#define GAP 2
#define MAX_WIDTH 60 /* a longer cell pushes the rest of its own row aside */
#define DIGITS 6

/* Near enough: a control character takes more room than this says. */
static size_t width_of(const char *text)
{
	size_t width = 0;

	for (; *text; text++)
		width += ((unsigned char)*text & 0xc0) != 0x80;
	return width;
}

#define CELL_SIZE 128

/* Row 0 has the titles, with the unit unless the name already ends in it. */
static const char *cell_text(char text[CELL_SIZE], const struct pp_view *view, size_t row,
			     size_t index)
{
	const struct opd_field *column = &view->columns[index];

	if (row) {
		const union opd_value value = pp_view_row(view, row - 1)[index];

		return column->type == OPD_TEXT
			       ? value.text
			       : pp_format_number(text, column->type, value, DIGITS);
	}
	if (op_ends_with(column->name, column->unit))
		return column->name;
	snprintf(text, CELL_SIZE, "%s (%s)", column->name, column->unit);
	return text;
}

static void put_row(FILE *out, const struct pp_view *view, size_t row, const size_t *widths)
{
	size_t owed = 0; /* spaces, written only if something follows them */
	char scratch[CELL_SIZE];

	for (size_t i = 0; i < view->nr_columns; i++) {
		const char *text = cell_text(scratch, view, row, i);
		const size_t width = width_of(text), spare = widths[i] - OP_MIN(widths[i], width);
		const bool to_left = view->columns[i].type == OPD_TEXT;

		owed += to_left ? 0 : spare;
		for (; *text && owed; owed--)
			fputc(' ', out);
		op_put_printable(out, text);
		owed += GAP + (to_left ? spare : 0);
	}
	fputc('\n', out);
}

int pp_text_view(const struct pp_writer *writer, const struct pp_view *view)
{
	const size_t first = view->selection->options->no_header || !view->nr_columns;
	size_t widths[OPDB_MAX_FIELDS] = { 0 };
	char scratch[CELL_SIZE];

	for (size_t row = first; row <= view->nr_rows; row++) {
		for (size_t i = 0; i < view->nr_columns; i++) {
			const size_t width = width_of(cell_text(scratch, view, row, i));

			widths[i] = OP_MAX(widths[i], OP_MIN(width, (size_t)MAX_WIDTH));
		}
	}
	for (size_t row = first; row <= view->nr_rows; row++)
		put_row(writer->out, view, row, widths);
	return 0;
}
