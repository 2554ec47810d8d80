/*
 * One JSON object, with a row to a line. Scripts rely on its keys: add some, but change none.
 * doc/reports.md lists them.
 */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "libop/text.h"
#include "libpp/writers.h"

#define JSON_VERSION 1

/* A byte that is not UTF-8 becomes the four characters \xNN, as in text reports. */
static void put_string(FILE *out, const char *text)
{
	if (!text) {
		fputs("null", out);
		return;
	}
	putc_unlocked('"', out);
	for (size_t length; *text; text += length ?: 1) {
		const unsigned char byte = (unsigned char)*text;

		length = op_utf8_length(text);
		if (!length)
			fprintf(out, "\\\\x%02x", byte);
		else if (byte < ' ' || byte == 0x7f)
			fprintf(out, "\\u%04x", byte);
		else if (byte == 0xc2 && (unsigned char)text[1] < 0xa0)
			fprintf(out, "\\u%04x", (unsigned char)text[1]);
		else if (byte == '"' || byte == '\\')
			fprintf(out, "\\%c", byte);
		else if (length == 1)
			putc_unlocked(byte, out);
		else
			fwrite(text, 1, length, out);
	}
	putc_unlocked('"', out);
}

/* Opens the @index'th object of a list with its first member. */
static void open_item(FILE *out, size_t index, const char *key, const char *text)
{
	fprintf(out, "%s\n  {\"%s\": ", index ? "," : "", key);
	put_string(out, text);
}

static void put_text(FILE *out, const char *key, const char *text)
{
	fprintf(out, ", \"%s\": ", key);
	put_string(out, text);
}

static void put_number(FILE *out, const char *key, uint64_t number)
{
	fprintf(out, ", \"%s\": %" PRIu64, key, number);
}

static void put_troubles(const struct pp_writer *writer, const struct pp_selection *selection)
{
	FILE *out = writer->out;
	size_t index = 0;

	fputs(",\n \"losses\": [", out);
	op_table_each(struct pp_loss, loss, writer->losses) {
		open_item(out, index++, "event",
			  loss->event == PP_NONE ? NULL : selection->events.at[loss->event].name);
		put_text(out, "cause", pp_text(selection, loss->cause));
		put_number(out, "count", loss->count);
		fputc('}', out);
	}
	fputs("],\n \"damage\": [", out);
	index = 0;
	op_vec_each(damage, &selection->reader->damage) {
		open_item(out, index++, "path", damage->path);
		put_text(out, "problem", damage->problem);
		put_number(out, "samples", damage->samples);
		fputc('}', out);
	}
	fputc(']', out);
}

static void put_event(const struct pp_writer *writer, const struct pp_profile *profile,
		      uint32_t index)
{
	const struct pp_event *event = &profile->selection->events.at[index];
	const struct pp_amount total = pp_event_total(profile, index);
	FILE *out = writer->out;

	open_item(out, index, "name", event->name);
	put_text(out, "unit", event->unit);
	put_number(out, "samples", total.samples);
	put_number(out, "weight", total.weight);
	put_number(out, "lost", pp_lost_samples(writer->losses, profile->selection, index));
	put_text(out, "count", event->counts.text);
	put_text(out, "mask", event->mask);
	fprintf(out, ", \"kernel\": %s, \"user\": %s",
		event->flags & OPDB_EVENT_KERNEL ? "true" : "false",
		event->flags & OPDB_EVENT_USER ? "true" : "false");
	put_text(out, "description", event->description);
	fputc('}', out);
}

static void put_symbol(FILE *out, const struct pp_symbol *symbol)
{
	put_text(out, "symbol", pp_symbol_name(symbol));
	put_text(out, "label", symbol->label);
	put_number(out, "offset", symbol->offset);
	/* As text, since many readers round numbers above 2^53. */
	if (symbol->range)
		fprintf(out, ", \"vma\": \"0x%" PRIx64 "\"", symbol->range->address);
}

static void put_cell(FILE *out, const struct pp_profile *profile, const struct pp_row *row,
		     const struct pp_cell *cell, size_t index)
{
	const struct pp_selection *selection = profile->selection;
	const struct pp_class *class = &profile->classes.at[cell->class];

	open_item(out, index, "event", selection->events.at[class->event].name);
	put_text(out, "app", row->app);
	put_text(out, "image", row->image);
	if (row->symbol)
		put_symbol(out, row->symbol);
	if (class->tgid != OPDB_ALL)
		put_number(out, "tgid", class->tgid);
	if (class->tid != OPDB_ALL) {
		put_number(out, "tid", class->tid);
		put_text(out, "thread", pp_text(selection, class->thread));
	}
	if (class->cpu != OPDB_ALL)
		put_number(out, "cpu", class->cpu);
	put_number(out, "samples", cell->amount.samples);
	put_number(out, "weight", cell->amount.weight);
	put_number(out, "event_index", class->event);
	fputc('}', out);
}

int pp_json_profile(const struct pp_writer *writer, struct pp_profile *profile)
{
	FILE *out = writer->out;
	size_t index = 0;

	fprintf(out, "{\"version\": %d,\n \"events\": [", JSON_VERSION);
	for (uint32_t event = 0; event < profile->selection->events.count; event++)
		put_event(writer, profile, event);
	fputc(']', out);
	put_troubles(writer, profile->selection);
	fputs(",\n \"rows\": [", out);
	op_vec_each(row, &profile->rows)
		for (size_t i = 0; row->peak >= profile->options->threshold && i < row->nr_cells;
		     i++)
			put_cell(out, profile, row, &row->cells[i], index++);
	fputs("]}\n", out);
	return 0;
}

static void put_view_row(FILE *out, const struct pp_view *view, const union opd_value *values)
{
	char number[PP_NUMBER_TEXT];

	for (size_t i = 0; i < view->nr_columns; i++) {
		const enum opd_type type = view->columns[i].type;

		fputs(i ? ", " : "\n  {", out);
		put_string(out, view->columns[i].name);
		fputs(": ", out);
		if (type == OPD_TEXT)
			put_string(out, values[i].text);
		else if (type == OPD_REAL && !isfinite(values[i].real))
			fputs("null", out);
		else
			fputs(pp_format_number(number, type, values[i], DBL_DIG), out);
	}
	fputc('}', out);
}

int pp_json_view(const struct pp_writer *writer, const struct pp_view *view)
{
	static const char *const types[] = {
		[OPD_UINT] = "uint", [OPD_INT] = "int", [OPD_TEXT] = "text", [OPD_REAL] = "real"
	};
	FILE *out = writer->out;

	fprintf(out, "{\"version\": %d", JSON_VERSION);
	put_text(out, "view", view->name);
	put_text(out, "description", view->description);
	fputs(",\n \"columns\": [", out);
	for (size_t i = 0; i < view->nr_columns; i++) {
		open_item(out, i, "name", view->columns[i].name);
		put_text(out, "type", types[view->columns[i].type]);
		put_text(out, "unit", view->columns[i].unit);
		fputc('}', out);
	}
	fputc(']', out);
	put_troubles(writer, view->selection);
	fputs(",\n \"rows\": [", out);
	for (size_t row = 0; row < view->nr_rows; row++) {
		fputs(row ? "," : "", out);
		put_view_row(out, view, pp_view_row(view, row));
	}
	fputs("]}\n", out);
	return 0;
}
