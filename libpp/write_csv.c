/* RFC 4180: commas, CRLF, doubled quotes. Scripts rely on the titles: add columns at the end. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "libop/text.h"
#include "libpp/writers.h"

/* Whether a spreadsheet would take @text for a formula, a number, a date or a truth value. */
static bool needs_apostrophe(const char *text)
{
	text += strspn(text, " ");
	if (*text && strchr("=+-@'", *text))
		return true;
	if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
		return true;
	return strpbrk(text, "0123456789") && *text != 'e' && *text != 'E' &&
	       !text[strspn(text, "0123456789.,/:+-eE%$() ")];
}

/* Control characters become \xNN, so a record is always one line. */
static int put_text(FILE *out, const char *text)
{
	const bool quoted = strpbrk(text, ",;\" ");

	if (quoted)
		fputc('"', out);
	if (needs_apostrophe(text))
		fputc('\'', out);
	for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
		OP_AUTO_FREE char *before = strndup(text, (size_t)(quote - text));

		if (!before)
			return -ENOMEM;
		op_put_printable(out, before);
		fputs("\"\"", out);
	}
	op_put_printable(out, text);
	if (quoted)
		fputc('"', out);
	return 0;
}

static void put_id(FILE *out, uint32_t id)
{
	if (id != OPDB_ALL)
		fprintf(out, "%" PRIu32, id);
	fputc(',', out);
}

static int put_cell(FILE *out, const struct pp_profile *profile, const struct pp_row *row,
		    const struct pp_cell *cell)
{
	const struct pp_class *class = &profile->classes.at[cell->class];
	const struct pp_event *event = &profile->selection->events.at[class->event];
	const char *const names[] = { event->name, row->app, row->image,
				      row->symbol ? row->symbol->label : NULL };

	for (size_t i = 0; i < OP_COUNT_OF(names) && names[i]; i++) {
		if (put_text(out, names[i]) < 0)
			return -ENOMEM;
		fputc(',', out);
	}
	fprintf(out, "%" PRIu64 ",%" PRIu64 ",", cell->amount.samples, cell->amount.weight);
	if (put_text(out, event->unit) < 0)
		return -ENOMEM;
	fprintf(out, ",%.4f,", pp_percent(cell->amount.weight, class->total.weight));
	put_id(out, class->tgid);
	put_id(out, class->tid);
	put_id(out, class->cpu);
	if (class->tid != OPDB_ALL && put_text(out, pp_text(profile->selection, class->thread)) < 0)
		return -ENOMEM;
	fputs("\r\n", out);
	return 0;
}

int pp_csv_profile(const struct pp_writer *writer, struct pp_profile *profile)
{
	const struct pp_options *options = profile->options;

	if (!options->no_header)
		fprintf(writer->out,
			"event,app,image,%ssamples,weight,unit,percent,tgid,tid,cpu,thread\r\n",
			options->by_symbol ? "symbol," : "");
	op_vec_each(row, &profile->rows)
		for (size_t i = 0; row->peak >= options->threshold && i < row->nr_cells; i++)
			if (put_cell(writer->out, profile, row, &row->cells[i]) < 0)
				return op_nomem(writer->err);
	return 0;
}

/* The titles if @values is NULL. */
static int put_view_row(FILE *out, const struct pp_view *view, const union opd_value *values)
{
	char number[PP_NUMBER_TEXT];

	for (size_t i = 0; i < view->nr_columns; i++) {
		const struct opd_field *column = &view->columns[i];

		if (!values || column->type == OPD_TEXT) {
			if (put_text(out, values ? values[i].text : column->name) < 0)
				return -ENOMEM;
		} else if (column->type != OPD_REAL || isfinite(values[i].real)) {
			fputs(pp_format_number(number, column->type, values[i], DBL_DIG), out);
		}
		fputs(i + 1 < view->nr_columns ? "," : "\r\n", out);
	}
	return 0;
}

int pp_csv_view(const struct pp_writer *writer, const struct pp_view *view)
{
	if (!view->selection->options->no_header && put_view_row(writer->out, view, NULL) < 0)
		return op_nomem(writer->err);
	for (size_t row = 0; row < view->nr_rows; row++)
		if (put_view_row(writer->out, view, pp_view_row(view, row)) < 0)
			return op_nomem(writer->err);
	return 0;
}
