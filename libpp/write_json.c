/*
 * One JSON object, with a row to a line. Scripts rely on its keys: add some, but change none.
 * doc/reports.md lists them.
 */
#include <inttypes.h>

#include <opscope/text.h>

#include "libop/moment.h"
#include "libpp/filter.h"
#include "libpp/groups.h"
#include "libpp/writers.h"

/* A byte that is not UTF-8 becomes the four characters \xNN, as in text reports. */
void pp_json_string(FILE *out, const char *text)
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
	pp_json_string(out, text);
}

static void put_text(FILE *out, const char *key, const char *text)
{
	fprintf(out, ", \"%s\": ", key);
	pp_json_string(out, text);
}

static void put_number(FILE *out, const char *key, uint64_t number)
{
	fprintf(out, ", \"%s\": %" PRIu64, key, number);
}

static void put_flag(FILE *out, const char *key, bool flag)
{
	fprintf(out, ", \"%s\": %s", key, flag ? "true" : "false");
}

/* As text, since many readers round numbers above 2^53. */
static void put_vma(FILE *out, uint64_t address)
{
	fprintf(out, ", \"vma\": \"0x%" PRIx64 "\"", address);
}

static void put_amount(FILE *out, const char *prefix, struct pp_amount amount)
{
	fprintf(out, ", \"%ssamples\": %" PRIu64 ", \"%sweight\": %" PRIu64, prefix, amount.samples,
		prefix, amount.weight);
}

static void put_share(FILE *out, const char *prefix, struct pp_amount part, struct pp_amount whole)
{
	put_amount(out, prefix, part);
	fprintf(out, ", \"%spercent\": %.4f", prefix, pp_percent(part.weight, whole.weight));
}

static void open_event(FILE *out, size_t index, const struct pp_selection *selection, size_t event)
{
	open_item(out, index, "event", selection->events.at[event].name);
	put_number(out, "event_index", event);
}

static void put_filter(FILE *out, const struct pp_selection *selection)
{
	fputs(",\n \"filter\": [", out);
	for (size_t event = 0; event < selection->events.count; event++) {
		const struct pp_share *share = &selection->filter->shares[event];

		open_event(out, event, selection, event);
		put_amount(out, "", share->offered);
		put_share(out, "kept_", share->kept, share->offered);
		fputc('}', out);
	}
	fputc(']', out);
}

static void put_cuts(FILE *out, const struct pp_cuts *cuts)
{
	const struct pp_selection *selection = cuts->selection;
	size_t index = 0;

	fputs(",\n \"stacks\": [", out);
	for (size_t event = 0; event < selection->events.count; event++) {
		const struct pp_stack_totals *totals = &cuts->totals[event];

		if (!pp_amount_any(totals->all))
			continue;
		open_event(out, index++, selection, event);
		put_amount(out, "", totals->all);
		put_share(out, "truncated_", totals->truncated, totals->all);
		put_share(out, "guessed_", totals->guessed, totals->all);
		put_share(out, "stackless_", totals->bare, totals->all);
		fputc('}', out);
	}
	fputs("],\n \"truncated\": [", out);
	index = 0;
	op_table_each(struct pp_cut, cut, &cuts->places) {
		open_event(out, index++, selection, cut->event);
		put_text(out, "reason", pp_cut_reason(cut->reason)->key);
		put_text(out, "image", pp_text(selection, cut->image));
		put_share(out, "", cut->amount, cuts->totals[cut->event].all);
		put_text(out, "remedy", pp_cut_remedy(selection, cut));
		fputc('}', out);
	}
	fputc(']', out);
}

static void put_scope(FILE *out, const struct pp_selection *selection)
{
	const struct pp_options *options = selection->options;
	const struct pp_window *window = &selection->window;
	char text[OP_MOMENT_TEXT];

	fputs(",\n \"window\": {\"start\": ", out);
	pp_json_string(out, window->end ? op_format_iso_moment(text, window->start) : NULL);
	put_text(out, "end", window->end ? op_format_iso_moment(text, window->end) : NULL);
	put_number(out, "recorded_ns", window->recorded);
	put_text(out, "since", window->since ? op_format_iso_moment(text, window->since) : NULL);
	put_text(out, "until", window->until ? op_format_iso_moment(text, window->until) : NULL);
	fputc('}', out);
	if (selection->nr_hosts)
		put_number(out, "hosts", selection->nr_hosts);
	if (!pp_is_grouped(options))
		return;
	for (size_t i = 0; i < options->nr_group_keys; i++) {
		fputs(i ? ", " : ",\n \"group_by\": [", out);
		pp_json_string(out, pp_group_key_name(options->group_keys[i]));
	}
	fputc(']', out);
}

static void put_troubles(const struct pp_writer *writer, const struct pp_selection *selection)
{
	FILE *out = writer->out;
	size_t index = 0;

	put_scope(out, selection);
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
	if (selection->filter && selection->filter->shares)
		put_filter(out, selection);
}

static void describe_event(const struct pp_writer *writer, const struct pp_selection *selection,
			   uint32_t index, struct pp_amount total)
{
	const struct pp_event *event = &selection->events.at[index];
	FILE *out = writer->out;

	put_text(out, "unit", event->unit);
	put_amount(out, "", total);
	put_number(out, "lost", pp_lost_samples(writer->losses, selection, index));
	put_text(out, "count", event->counts.text);
	put_text(out, "mask", event->mask);
	put_flag(out, "kernel", event->flags & OPDB_EVENT_KERNEL);
	put_flag(out, "user", event->flags & OPDB_EVENT_USER);
	put_text(out, "description", event->description);
	put_flag(out, "detail", event->is_detail);
	put_flag(out, "mean", event->has_mean);
	fprintf(out, ", \"counted_percent\": %.4f",
		pp_counted_percent(writer->losses, selection, index));
	fputc('}', out);
}

static void put_event(const struct pp_writer *writer, const struct pp_selection *selection,
		      uint32_t index, struct pp_amount total)
{
	open_item(writer->out, index, "name", selection->events.at[index].name);
	describe_event(writer, selection, index, total);
}

void pp_json_side(const struct pp_writer *writer, const struct pp_selection *selection,
		  uint32_t event, struct pp_amount total, const struct pp_cuts *cuts)
{
	fputs(", \"event\":", writer->out);
	open_item(writer->out, 0, "name", selection->events.at[event].name);
	describe_event(writer, selection, event, total);
	put_troubles(writer, selection);
	if (cuts)
		put_cuts(writer->out, cuts);
}

static void put_line(FILE *out, struct pp_source source)
{
	put_text(out, "file", source.file);
	if (source.file)
		put_number(out, "line", source.line);
	else
		put_text(out, "line", NULL);
}

static void put_source(FILE *out, const struct pp_options *options, struct pp_source source)
{
	if (options->debug_info)
		put_line(out, source);
}

static void put_symbol(FILE *out, const struct pp_options *options, const struct pp_symbol *symbol)
{
	put_text(out, "symbol", pp_symbol_name(symbol));
	put_text(out, "label", symbol->label);
	if (!symbol->inlined)
		put_number(out, "offset", symbol->offset);
	if (symbol->range)
		put_vma(out, symbol->address);
	if (options->inlines)
		put_flag(out, "inlined", symbol->inlined);
	put_source(out, options, symbol->source);
}

static void put_parts(FILE *out, const char *key, const struct pp_profile *profile,
		      struct pp_span parts, size_t class)
{
	const struct pp_options *options = profile->options;
	size_t index = 0;

	fprintf(out, ", \"%s\": [", key);
	op_vec_each(part, &parts) {
		const struct pp_amount amount = pp_row_amount(part, class);

		if (!pp_amount_any(amount) ||
		    (part->cells->relation != PP_ADDRESS && part->peak < options->threshold))
			continue;
		fputs(index++ ? ", {" : "{", out);
		if (part->cells->relation == PP_ADDRESS) {
			fprintf(out, "\"offset\": %" PRIu64, part->cells->offset);
			put_vma(out, part->address);
			put_source(out, options, part->source);
		} else {
			fputs("\"image\": ", out);
			pp_json_string(out, part->image);
			put_symbol(out, options, part->symbol);
		}
		put_amount(out, "", amount);
		fputc('}', out);
	}
	fputc(']', out);
}

static void put_quotient(FILE *out, struct pp_quotient quotient)
{
	if (quotient.is_known)
		fprintf(out, "\"value\": %.6g", quotient.value);
	else
		fputs("\"value\": null", out);
	put_number(out, "samples", quotient.samples);
	put_flag(out, "rough", quotient.is_rough);
	fputc('}', out);
}

static void put_ratios(const struct pp_writer *writer, const struct pp_profile *profile)
{
	const struct pp_event *events = profile->selection->events.at;
	FILE *out = writer->out;

	fputs(",\n \"ratios\": [", out);
	op_vec_each(ratio, writer->ratios) {
		open_item(out, (size_t)(ratio - writer->ratios->at), "name", ratio->name);
		put_text(out, "description", ratio->description);
		put_text(out, "numerator", events[ratio->top].name);
		put_number(out, "numerator_index", ratio->top);
		put_text(out, "denominator", events[ratio->bottom].name);
		put_number(out, "denominator_index", ratio->bottom);
		put_number(out, "scale", ratio->scale);
		fputs(", ", out);
		put_quotient(out, pp_ratio_of(profile, ratio, NULL, NULL));
	}
	fputc(']', out);
}

static void put_row_ratios(const struct pp_writer *writer, const struct pp_profile *profile,
			   const struct pp_row *row, const struct pp_class *class)
{
	op_vec_each(ratio, writer->ratios) {
		fputs(ratio == writer->ratios->at ? ", \"ratios\": {" : ", ", writer->out);
		pp_json_string(writer->out, ratio->name);
		fputs(": {", writer->out);
		put_quotient(writer->out, pp_ratio_of(profile, ratio, row, class));
	}
	fputc('}', writer->out);
}

static void put_cell(const struct pp_writer *writer, const struct pp_profile *profile,
		     const struct pp_row *row, const struct pp_cell *cell, size_t index)
{
	FILE *out = writer->out;
	const struct pp_selection *selection = profile->selection;
	const struct pp_class *class = &profile->classes.at[cell->class];

	open_item(out, index, "event", selection->events.at[class->event].name);
	put_text(out, pp_is_grouped(profile->options) ? "group" : "app", row->app);
	put_text(out, "image", row->image);
	if (row->symbol)
		put_symbol(out, profile->options, row->symbol);
	if (class->tgid != OPDB_ALL)
		put_number(out, "tgid", class->tgid);
	if (class->tid != OPDB_ALL) {
		put_number(out, "tid", class->tid);
		put_text(out, "thread", pp_text(selection, class->thread));
	}
	if (class->cpu != OPDB_ALL)
		put_number(out, "cpu", class->cpu);
	put_amount(out, "", cell->amount);
	put_number(out, "event_index", class->event);
	if (writer->ratios->count)
		put_row_ratios(writer, profile, row, class);
	if (profile->options->details)
		put_parts(out, "details", profile, pp_row_parts(profile, row, PP_ADDRESS),
			  cell->class);
	if (profile->options->callgraph) {
		if (pp_row_has_total(profile, row, cell->class))
			put_amount(out, "total_",
				   pp_row_amount(pp_row_parts(profile, row, PP_TOTAL).at,
						 cell->class));
		put_parts(out, "callers", profile, pp_row_parts(profile, row, PP_CALLER),
			  cell->class);
		put_parts(out, "callees", profile, pp_row_parts(profile, row, PP_CALLEE),
			  cell->class);
	}
	fputc('}', out);
}

int pp_json_profile(const struct pp_writer *writer, struct pp_profile *profile)
{
	FILE *out = writer->out;
	size_t index = 0;

	fprintf(out, "{\"version\": %d,\n \"events\": [", PP_JSON_VERSION);
	for (uint32_t event = 0; event < profile->selection->events.count; event++)
		put_event(writer, profile->selection, event, pp_event_total(profile, event));
	fputc(']', out);
	put_troubles(writer, profile->selection);
	if (writer->ratios->count)
		put_ratios(writer, profile);
	if (profile->options->callgraph)
		put_cuts(out, &profile->paths.cuts);
	fputs(",\n \"rows\": [", out);
	pp_profile_limit(profile);
	op_vec_each(row, &profile->rows)
		for (size_t i = 0; row->peak >= profile->options->threshold && i < row->nr_cells;
		     i++)
			put_cell(writer, profile, row, &row->cells[i], index++);
	fputs("]}\n", out);
	return 0;
}

static void put_branch(FILE *out, const struct pp_tree *tree, const struct pp_branch *row)
{
	const struct pp_options *options = tree->stacks.selection->options;
	const size_t id = (size_t)(row - tree->rows.at);

	open_item(out, id, "kind", row->symbol ? "function" : "program");
	put_number(out, "id", id);
	if (row->parent == PP_NONE)
		put_text(out, "parent", NULL);
	else
		put_number(out, "parent", row->parent);
	put_number(out, "depth", row->depth);
	put_text(out, "image", row->image);
	if (row->symbol) {
		put_symbol(out, options, row->symbol);
	} else {
		put_text(out, "symbol", NULL);
		put_text(out, "label", pp_shown_app(options, row->image));
	}
	put_amount(out, "self_", row->self);
	put_amount(out, "total_", row->total);
	put_flag(out, "guessed", row->guessed);
	fputc('}', out);
}

int pp_json_tree(const struct pp_writer *writer, const struct pp_tree *tree)
{
	const struct pp_stacks *stacks = &tree->stacks;
	const struct pp_selection *selection = stacks->selection;
	FILE *out = writer->out;

	fprintf(out, "{\"version\": %d", PP_JSON_VERSION);
	put_text(out, "view", PP_TREE_VIEW);
	put_text(out, "direction", selection->options->bottom_up ? "bottom-up" : "top-down");
	put_text(out, "event", selection->events.at[stacks->event].name);
	put_number(out, "event_index", stacks->event);
	fputs(",\n \"events\": [", out);
	for (uint32_t event = 0; event < selection->events.count; event++)
		put_event(writer, selection, event, stacks->paths.cuts.totals[event].all);
	fputc(']', out);
	put_troubles(writer, selection);
	put_cuts(out, &stacks->paths.cuts);
	fputs(",\n \"rows\": [", out);
	op_vec_each(row, &tree->rows)
		put_branch(out, tree, row);
	fputs("]}\n", out);
	return 0;
}

struct view_writer {
	const struct pp_writer *writer;
	struct pp_view *view;
	size_t nr_rows;
};

/* Innermost first. */
static int put_site(const struct pp_writer *writer, struct pp_view *view, uint64_t site)
{
	FILE *out = writer->out;
	struct pp_frame frame;

	fputc('[', out);
	for (; site; site = frame.shown.caller) {
		if (pp_site_describe(&view->sites, site, &frame, writer->err) < 0)
			return op_failure(writer->err->code);
		fputs("{\"app\": ", out);
		pp_json_string(out, frame.shown.app);
		put_text(out, "image", frame.shown.image);
		put_text(out, "symbol", frame.shown.symbol);
		put_text(out, "label", frame.label);
		put_vma(out, frame.shown.address);
		put_number(out, "symbol_offset", frame.shown.symbol_offset);
		if (pp_grain(view->selection->options) != OPD_BY_SYMBOL)
			put_line(out, frame.source);
		fputs(frame.shown.caller ? "}, " : "}", out);
	}
	fputc(']', out);
	return 0;
}

static void put_value(FILE *out, const struct opd_field *column, union opd_value value)
{
	char number[PP_NUMBER_TEXT];

	if (!pp_has_value(column->type, value))
		fputs("null", out);
	else if (column->type == OPD_TEXT)
		pp_json_string(out, value.text);
	else if (pp_is_address(column))
		pp_json_string(out, pp_format_number(number, column, value));
	else
		fputs(pp_format_number(number, column, value), out);
}

static int put_view_row(void *arg, const union opd_value *values)
{
	struct view_writer *rows = arg;
	struct pp_view *view = rows->view;
	FILE *out = rows->writer->out;

	fputs(rows->nr_rows++ ? "," : "", out);
	for (size_t i = 0; i < view->nr_columns; i++) {
		fputs(i ? ", " : "\n  {", out);
		pp_json_string(out, view->columns[i].name);
		fputs(": ", out);
		if (view->columns[i].type != OPD_SITE)
			put_value(out, &view->columns[i], values[i]);
		else if (put_site(rows->writer, view, values[i].u) < 0)
			return op_failure(rows->writer->err->code);
	}
	fputc('}', out);
	return 0;
}

int pp_json_view(const struct pp_writer *writer, struct pp_view *view)
{
	static const char *const types[] = {
		[OPD_UINT] = "uint", [OPD_INT] = "int",	  [OPD_TEXT] = "text",
		[OPD_REAL] = "real", [OPD_SITE] = "site",
	};
	FILE *out = writer->out;

	fprintf(out, "{\"version\": %d", PP_JSON_VERSION);
	put_text(out, "view", view->name);
	put_text(out, "description", view->description);
	fputs(",\n \"columns\": [", out);
	for (size_t i = 0; i < view->nr_columns; i++) {
		open_item(out, i, "name", view->columns[i].name);
		put_text(out, "type", types[view->columns[i].type]);
		put_text(out, "unit", view->columns[i].unit);
		fputc('}', out);
	}
	fputs("],\n \"notes\": [", out);
	op_vec_each(note, &view->notes) {
		fputs(note == view->notes.at ? "" : ", ", out);
		pp_json_string(out, *note);
	}
	fputc(']', out);
	put_troubles(writer, view->selection);
	put_number(out, "total_rows", view->nr_rows);
	fputs(",\n \"rows\": [", out);
	if (pp_view_each(view, put_view_row, &(struct view_writer){ writer, view, 0 },
			 writer->err) < 0)
		return op_failure(writer->err->code);
	fputs("]}\n", out);
	return 0;
}
