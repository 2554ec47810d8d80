/* RFC 4180: commas, CRLF, doubled quotes. Scripts rely on the titles: add columns at the end. */
#include <inttypes.h>

#include <opscope/text.h>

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

int pp_csv_field(FILE *out, const char *text)
{
	fputc(',', out);
	return put_text(out, text ?: "");
}

void pp_csv_code_titles(FILE *out, const struct pp_options *options)
{
	fprintf(out, "%s%s", options->inlines ? ",inlined" : "",
		options->debug_info ? ",file,line" : "");
}

static int put_code(FILE *out, const struct pp_options *options, bool inlined,
		    struct pp_source source)
{
	if (options->inlines)
		fprintf(out, ",%d", inlined);
	if (!options->debug_info)
		return 0;
	if (pp_csv_field(out, source.file) < 0)
		return -ENOMEM;
	fputc(',', out);
	if (source.file)
		fprintf(out, "%" PRIu32, source.line);
	return 0;
}

int pp_csv_code(FILE *out, const struct pp_options *options, const struct pp_symbol *symbol)
{
	return put_code(out, options, symbol && symbol->inlined,
			symbol ? symbol->source : (struct pp_source){ 0 });
}

static int put_relation(FILE *out, const struct pp_row *part)
{
	const bool is_arc = part->cells->relation >= PP_CALLER;

	fprintf(out, ",%s", pp_relation_names[part->cells->relation]);
	return pp_csv_field(out, is_arc ? part->image : NULL)
		       ?: pp_csv_field(out, is_arc ? part->symbol->label : NULL);
}

/* The columns that every profile has. */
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
	return 0;
}

static int put_ratio_titles(FILE *out, const struct pp_ratios *ratios)
{
	op_vec_each(ratio, ratios) {
		char title[sizeof(ratio->name) + sizeof("_samples")];

		snprintf(title, sizeof(title), "%s_samples", ratio->name);
		if (pp_csv_field(out, ratio->name) < 0 || pp_csv_field(out, title) < 0)
			return -ENOMEM;
	}
	return 0;
}

static void put_ratios(const struct pp_writer *writer, const struct pp_profile *profile,
		       const struct pp_row *row, const struct pp_cell *cell)
{
	op_vec_each(ratio, writer->ratios) {
		const struct pp_quotient quotient =
			pp_ratio_of(profile, ratio, row, &profile->classes.at[cell->class]);

		fputc(',', writer->out);
		if (quotient.is_known)
			fprintf(writer->out, "%.6g", quotient.value);
		fprintf(writer->out, ",%" PRIu64, quotient.samples);
	}
}

/* A record for each class of @part, which is @row itself or one of its parts. */
static int put_part(const struct pp_writer *writer, const struct pp_profile *profile,
		    const struct pp_row *row, const struct pp_row *part)
{
	const struct pp_options *options = profile->options;
	const bool is_address = part->cells->relation == PP_ADDRESS;
	FILE *out = writer->out;

	for (size_t i = 0; i < part->nr_cells; i++) {
		if (part->cells->relation == PP_TOTAL &&
		    !pp_row_has_total(profile, row, part->cells[i].class))
			continue;
		if (put_cell(out, profile, row, &part->cells[i]) < 0 ||
		    put_code(out, options, row->symbol && row->symbol->inlined,
			     is_address ? part->source : row->source) < 0 ||
		    (options->callgraph && put_relation(out, part) < 0))
			return -ENOMEM;
		if (is_address)
			fprintf(out, ",%" PRIu64 ",0x%" PRIx64, part->cells->offset, part->address);
		else if (options->details)
			fputs(",,", out);
		put_ratios(writer, profile, part, &part->cells[i]);
		fputs("\r\n", out);
	}
	return 0;
}

/* Addresses stand in place of their symbol, so that the columns still add up. */
static int put_row(const struct pp_writer *writer, const struct pp_profile *profile,
		   const struct pp_row *row)
{
	const struct pp_options *options = profile->options;

	if (!options->details && put_part(writer, profile, row, row) < 0)
		return -ENOMEM;
	for (enum pp_relation relation = PP_ADDRESS; relation <= PP_CALLEE; relation++) {
		const struct pp_span parts = pp_row_parts(profile, row, relation);

		op_vec_each(part, &parts)
			if ((relation == PP_ADDRESS || part->peak >= options->threshold) &&
			    put_part(writer, profile, row, part) < 0)
				return -ENOMEM;
	}
	return 0;
}

int pp_csv_profile(const struct pp_writer *writer, struct pp_profile *profile)
{
	const struct pp_options *options = profile->options;
	FILE *out = writer->out;

	if (!options->no_header) {
		fprintf(out, "event,%s,image,%ssamples,weight,unit,percent,tgid,tid,cpu,thread",
			pp_is_grouped(profile->options) ? "group" : "app",
			options->by_symbol ? "symbol," : "");
		pp_csv_code_titles(out, options);
		fprintf(out, "%s%s", options->callgraph ? ",relation,other_image,other_symbol" : "",
			options->details ? ",offset,vma" : "");
		if (put_ratio_titles(out, writer->ratios) < 0)
			return op_nomem(writer->err);
		fputs("\r\n", out);
	}
	pp_profile_limit(profile);
	op_vec_each(row, &profile->rows)
		if (row->peak >= options->threshold && put_row(writer, profile, row) < 0)
			return op_nomem(writer->err);
	return 0;
}

static void add_share(FILE *out, struct pp_amount part, struct pp_amount whole)
{
	fprintf(out, ",%" PRIu64 ",%" PRIu64 ",%.4f", part.samples, part.weight,
		pp_percent(part.weight, whole.weight));
}

static int put_branch(FILE *out, const struct pp_tree *tree, const struct pp_branch *row)
{
	const struct pp_selection *selection = tree->stacks.selection;
	const struct pp_event *event = &selection->events.at[tree->stacks.event];
	const struct pp_symbol *symbol = row->symbol;

	fprintf(out, "%td,", row - tree->rows.at);
	put_id(out, row->parent);
	fprintf(out, "%" PRIu32, row->depth);
	if (pp_csv_field(out, event->name) < 0 || pp_csv_field(out, row->image) < 0 ||
	    pp_csv_field(out, symbol ? symbol->label : NULL) < 0)
		return -ENOMEM;
	add_share(out, row->self, tree->stacks.total);
	add_share(out, row->total, tree->stacks.total);
	if (pp_csv_field(out, event->unit) < 0)
		return -ENOMEM;
	fprintf(out, ",%d", row->guessed);
	if (put_code(out, selection->options, symbol && symbol->inlined,
		     symbol ? symbol->source : (struct pp_source){ 0 }) < 0)
		return -ENOMEM;
	fputs("\r\n", out);
	return 0;
}

int pp_csv_tree(const struct pp_writer *writer, const struct pp_tree *tree)
{
	const struct pp_options *options = tree->stacks.selection->options;

	if (!options->no_header) {
		fputs("id,parent,depth,event,image,symbol,self_samples,self_weight,self_percent,"
		      "total_samples,total_weight,total_percent,unit,guessed",
		      writer->out);
		pp_csv_code_titles(writer->out, options);
		fputs("\r\n", writer->out);
	}
	op_vec_each(row, &tree->rows)
		if (put_branch(writer->out, tree, row) < 0)
			return op_nomem(writer->err);
	return 0;
}

struct view_writer {
	const struct pp_writer *writer;
	struct pp_view *view;
	OP_VEC(const char *) labels; /* of the site being written, innermost first */
	struct op_buf folded;
};

static void drop_view_writer(struct view_writer *rows)
{
	op_vec_free(&rows->labels);
	op_buf_free(&rows->folded);
}

/* "outermost;...;innermost", as in folded stacks. */
static int put_site(struct view_writer *rows, uint64_t site)
{
	struct op_error *err = rows->writer->err;
	struct pp_frame frame;

	op_buf_clear(&rows->folded);
	for (; site; site = frame.shown.caller) {
		if (pp_site_describe(&rows->view->sites, site, &frame, err) < 0)
			return op_failure(err->code);
		if (op_vec_push(&rows->labels, frame.label) < 0)
			return op_nomem(err);
	}
	while (rows->labels.count) {
		for (const char *at = rows->labels.at[--rows->labels.count]; *at; at++)
			op_put_bytes(&rows->folded, *at == ';' ? ":" : at, 1);
		op_put_bytes(&rows->folded, rows->labels.count ? ";" : "", 1);
	}
	if (rows->folded.failed || put_text(rows->writer->out, (char *)rows->folded.bytes) < 0)
		return op_nomem(err);
	return 0;
}

static int put_value(struct view_writer *rows, const struct opd_field *column,
		     union opd_value value)
{
	char number[PP_NUMBER_TEXT];

	if (!pp_has_value(column->type, value))
		return 0;
	if (column->type == OPD_SITE)
		return put_site(rows, value.u);
	if (column->type == OPD_TEXT)
		return put_text(rows->writer->out, value.text) < 0 ? op_nomem(rows->writer->err)
								   : 0;
	fputs(pp_format_number(number, column, value), rows->writer->out);
	return 0;
}

static int put_view_row(void *arg, const union opd_value *values)
{
	struct view_writer *rows = arg;
	const struct pp_view *view = rows->view;

	for (size_t i = 0; i < view->nr_columns; i++) {
		if (put_value(rows, &view->columns[i], values[i]) < 0)
			return op_failure(rows->writer->err->code);
		fputs(i + 1 < view->nr_columns ? "," : "\r\n", rows->writer->out);
	}
	return 0;
}

int pp_csv_view(const struct pp_writer *writer, struct pp_view *view)
{
	OP_AUTO(drop_view_writer) struct view_writer rows = { .writer = writer, .view = view };

	op_vec_each(note, &view->notes)
		op_notice(writer->log, "%s", *note);
	for (size_t i = 0; !view->selection->options->no_header && i < view->nr_columns; i++) {
		if (put_text(writer->out, view->columns[i].name) < 0)
			return op_nomem(writer->err);
		fputs(i + 1 < view->nr_columns ? "," : "\r\n", writer->out);
	}
	return pp_view_each(view, put_view_row, &rows, writer->err);
}
