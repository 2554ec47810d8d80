/* The page's views: each that has rows, and then each table that no view has read. */
#include <inttypes.h>
#include <math.h>

#include "libpp/tables.h"
#include "libpp/write_html.h"

#define MAX_ROWS 1000
#define MAX_FRAMES 32 /* of a site */

struct runner {
	struct pp_html *html;
	bool *is_read; /* by table */

	/* Of the view in hand. */
	struct pp_view view;
	size_t nr_rows;
	size_t subject, stand_in, context, value, count; /* the headline's columns, or SIZE_MAX */
	struct pp_finding finding;
	bool is_named; /* the finding says what it is about, or where */
	double sum, most;
};

static int function_at(struct pp_page *page, uint64_t site, uint32_t *function)
{
	const struct opdb_frame *frame = opdb_frame(page->selection->reader, opdb_site_stack(site));
	const int symbol = pp_symbols_find(&page->symbols, frame->image, frame->offset);

	*function = symbol < 0 ? PP_NONE : pp_page_find(page, (uint32_t)symbol);
	return OP_MIN(symbol, 0);
}

static int put_site(struct runner *runner, uint64_t site)
{
	struct pp_html *html = runner->html;
	struct pp_frame frame = { .shown.caller = site };
	uint32_t function;

	fputs("{\"stack\":[", html->out);
	for (size_t depth = 0; frame.shown.caller && depth < MAX_FRAMES; depth++) {
		if (pp_site_describe(&runner->view.sites, frame.shown.caller, &frame, html->err) <
		    0)
			return op_failure(html->err->code);
		fputs(depth ? "," : "", html->out);
		pp_json_string(html->out, frame.label);
	}
	fputs(frame.shown.caller ? ",\"...\"]" : "]", html->out);
	if (function_at(html->page, site, &function) < 0)
		return op_nomem(html->err);
	pp_html_id(html->out, "fn", function);
	fputc('}', html->out);
	return 0;
}

static int put_cell(struct runner *runner, size_t index, union opd_value value)
{
	const struct opd_field *column = &runner->view.columns[index];
	const struct pp_page *page = runner->html->page;
	FILE *out = runner->html->out;
	char text[PP_NUMBER_TEXT];

	if (!pp_has_value(column->type, value))
		fputs("null", out);
	else if (column->type == OPD_SITE)
		return put_site(runner, value.u);
	else if (column->type == OPD_TEXT)
		pp_json_string(out, value.text);
	else if (pp_is_instant(&runner->view, index))
		fprintf(out, "%" PRId64,
			(int64_t)(pp_wall_time(page->selection, value.u) - page->origin));
	else if (pp_is_address(column))
		pp_json_string(out, pp_format_number(text, column, value));
	else
		fputs(pp_format_number(text, column, value), out);
	return 0;
}

struct name {
	const char *text;
	bool is_own; /* it is of a stack that has the program's own code */
};

/* A stack is best known by the program's own code or, if that has no names, by what it called. */
static int name_site(struct runner *runner, uint64_t site, struct name *name)
{
	struct pp_frame frame = { .shown.caller = site };
	const char *called = NULL;

	while (frame.shown.caller) {
		if (pp_site_describe(&runner->view.sites, frame.shown.caller, &frame,
				     runner->html->err) < 0)
			return op_failure(runner->html->err->code);

		const bool is_own = strcmp(frame.shown.image, frame.shown.app) == 0 &&
				    strcmp(frame.shown.app, OPDB_UNKNOWN) != 0;

		if (is_own && frame.shown.symbol) {
			*name = (struct name){ frame.label, true };
			break;
		}
		if (is_own && !name->is_own)
			*name = (struct name){ called ?: frame.label, true };
		else if (!*name->text)
			name->text = frame.label;
		if (frame.shown.symbol)
			called = frame.label;
	}
	return 0;
}

static int name_cell(struct runner *runner, const union opd_value *values, size_t index,
		     struct name *name)
{
	const struct opd_field *column = index == SIZE_MAX ? NULL : &runner->view.columns[index];

	*name = (struct name){ .text = "" };
	if (column && column->type == OPD_SITE && name_site(runner, values[index].u, name) < 0)
		return op_failure(runner->html->err->code);
	if (column && column->type == OPD_TEXT)
		name->text = values[index].text;
	if (column && strcmp(column->unit, PP_UNIT_PATH) == 0)
		name->text = pp_shown_path(runner->view.selection->options, name->text);
	if (strcmp(name->text, OPDB_UNKNOWN) == 0)
		name->text = "";
	return 0;
}

static int word_finding(struct runner *runner, const union opd_value *values, const char *subject)
{
	const struct opd_field *columns = runner->view.columns;
	struct name context, stand_in;
	char text[256];

	if (name_cell(runner, values, runner->context, &context) < 0 ||
	    name_cell(runner, values, runner->stand_in, &stand_in) < 0)
		return op_failure(runner->html->err->code);
	if (!*subject && *stand_in.text) {
		snprintf(text, sizeof(text), "%s %s", columns[runner->stand_in].name,
			 stand_in.text);
		subject = text;
	}
	runner->is_named = *subject || *context.text;
	if (pp_html_word(runner->html, &runner->finding, *subject ? subject : OPDB_UNKNOWN,
			 context.text, columns[runner->value].unit) < 0)
		return op_nomem(runner->html->err);
	return 0;
}

static double measure(const struct opd_field *column, union opd_value value)
{
	if (column->type == OPD_TEXT || column->type == OPD_SITE ||
	    !pp_has_value(column->type, value))
		return 0;
	if (column->type == OPD_REAL)
		return value.real;
	return column->type == OPD_INT ? (double)value.i : (double)value.u;
}

/* Stacks with the program's own code go first, or a library's idle threads would always win. */
static int weigh_row(struct runner *runner, const union opd_value *values)
{
	const struct opd_field *column = &runner->view.columns[runner->value];
	const double value = measure(column, values[runner->value]);
	struct pp_finding *finding = &runner->finding;
	struct name subject;

	if (value <= 0)
		return 0;
	runner->sum += value;
	runner->most = OP_MAX(runner->most, value);
	if (name_cell(runner, values, runner->subject, &subject) < 0)
		return op_failure(runner->html->err->code);
	if (subject.is_own == finding->is_own ? value <= finding->value : finding->is_own)
		return 0;
	finding->value = value;
	if (runner->count != SIZE_MAX)
		finding->count =
			measure(&runner->view.columns[runner->count], values[runner->count]);
	finding->is_own = subject.is_own;
	finding->row = runner->nr_rows < MAX_ROWS ? (uint32_t)runner->nr_rows : PP_NONE;
	return word_finding(runner, values, subject.text);
}

static int take_row(void *arg, const union opd_value *values)
{
	struct runner *runner = arg;
	FILE *out = runner->html->out;

	if (runner->value != SIZE_MAX && weigh_row(runner, values) < 0)
		return op_failure(runner->html->err->code);
	if (runner->nr_rows++ >= MAX_ROWS)
		return 0;
	fputs(runner->nr_rows > 1 ? ",\n[" : "[", out);
	for (size_t i = 0; i < runner->view.nr_columns; i++) {
		fputs(i ? "," : "", out);
		if (put_cell(runner, i, values[i]) < 0)
			return op_failure(runner->html->err->code);
	}
	fputc(']', out);
	return 0;
}

static void put_columns(FILE *out, const struct pp_view *view)
{
	fputs(",\"columns\":[", out);
	for (size_t i = 0; i < view->nr_columns; i++) {
		const struct opd_field *column = &view->columns[i];
		const char *type = column->type == OPD_TEXT ? "text" : "number";

		fprintf(out, "%s{\"type\":\"%s\"", i ? "," : "",
			column->type == OPD_SITE ? "site" : type);
		pp_html_text(out, "name", column->name);
		pp_html_text(out, "unit",
			     pp_is_instant(view, i) ? PP_UNIT_TIMESTAMP : column->unit);
		fputc('}', out);
	}
	fputc(']', out);
}

static int put_view(struct runner *runner, const char *name, const char *feature)
{
	struct pp_html *html = runner->html;
	struct pp_view *view = &runner->view;
	FILE *out = html->out;

	fprintf(out, "%s{\"total\":%zu", html->nr_views++ ? ",\n" : "", view->nr_rows);
	pp_html_text(out, "name", name);
	pp_html_text(out, "feature", feature);
	pp_html_text(out, "description", view->description ?: "");
	fputs(",\"notes\":[", out);
	op_vec_each(note, &view->notes) {
		fputs(note == view->notes.at ? "" : ",", out);
		pp_json_string(out, *note);
	}
	fputc(']', out);
	put_columns(out, view);
	pp_html_id(out, "subject",
		   runner->subject == SIZE_MAX ? PP_NONE : (uint32_t)runner->subject);
	fputs(",\"rows\":[", out);
	if (pp_view_each(view, take_row, runner, html->err) < 0)
		return op_failure(html->err->code);
	fputs("]}", out);
	return 0;
}

static size_t find_column(const struct pp_view *view, const char *name)
{
	for (size_t i = 0; name && i < view->nr_columns; i++)
		if (strcmp(view->columns[i].name, name) == 0)
			return i;
	return SIZE_MAX;
}

static void seek_headline(struct runner *runner, const struct opd_ext_view *source)
{
	runner->subject = find_column(&runner->view, source->headline_subject);
	runner->stand_in = find_column(&runner->view, source->headline_stand_in);
	runner->count = find_column(&runner->view, source->headline_count);
	runner->context = find_column(&runner->view, source->headline_context);
	runner->value =
		source->headline ? find_column(&runner->view, source->headline_value) : SIZE_MAX;
	runner->sum = runner->most = 0;
	runner->nr_rows = 0;
	runner->finding = (struct pp_finding){ .title = source->headline,
					       .counted = source->headline_count,
					       .view = (uint32_t)runner->html->nr_views,
					       .event = PP_NONE,
					       .function = PP_NONE };
}

static int keep_headline(struct runner *runner)
{
	struct pp_finding *finding = &runner->finding;

	if (finding->value <= 0 || !runner->is_named)
		return 0;
	finding->is_outdone = finding->value < runner->most;
	finding->share = strcmp(runner->view.columns[runner->value].unit, "%") == 0
				 ? NAN
				 : 100 * (finding->value / runner->sum);
	return op_vec_push(&runner->html->findings, *finding) < 0 ? op_nomem(runner->html->err) : 0;
}

/* Most views are of features that were not in use, which is no news. */
static int run(struct runner *runner, const struct opd_ext_view *source, const char *feature)
{
	struct pp_html *html = runner->html;
	struct pp_selection *selection = html->page->selection;
	const struct op_table *tables = &selection->catalog->parts[OPDB_TABLES];
	const int rc = pp_view_build(&runner->view, selection, html->features,
				     &(struct op_log){ 0 }, html->err);

	op_vec_each(table, &runner->view.tables_read)
		runner->is_read[op_table_id(tables, *table)] = true;
	if (rc < 0 && html->err->code == ENOMEM)
		return rc;
	if (rc < 0 && html->err->code != ENODATA && runner->view.tables_read.count)
		op_notice(&html->notices, "a view is left out: %s", html->err->text);
	if (rc < 0 || !runner->view.nr_rows)
		return 0;
	seek_headline(runner, source);
	return put_view(runner, source->name, feature) ?: keep_headline(runner);
}

static int add_view(struct runner *runner, const struct opd_ext_view *source, const char *feature)
{
	struct pp_selection *selection = runner->html->page->selection;
	const struct pp_options *given = selection->options;
	struct pp_options options = *given;

	options.view = source->name;
	options.limit = source->headline ? 0 : MAX_ROWS;
	selection->options = &options;

	const int rc = run(runner, source, feature);

	pp_view_free(&runner->view);
	selection->options = given;
	return rc;
}

static int add_table(struct runner *runner, const struct opdb_table *table)
{
	const struct pp_selection *selection = runner->html->page->selection;
	const char *name = pp_text(selection, table->name);
	char word[512];

	if (runner->is_read[op_table_id(&selection->catalog->parts[OPDB_TABLES], table)] ||
	    pp_find_table(selection, name) != table)
		return 0;
	snprintf(word, sizeof(word), "table:%s", name);
	return add_view(runner, &(struct opd_ext_view){ .name = word }, "");
}

static int add_views(struct pp_html *html)
{
	const struct op_table *tables = &html->page->selection->catalog->parts[OPDB_TABLES];
	OP_AUTO_FREE bool *is_read = calloc((size_t)tables->count + 1, sizeof(bool));
	struct runner runner = { .html = html, .is_read = is_read };

	if (!is_read)
		return op_nomem(html->err);
	op_features_load_all(html->features, html->writers->log);
	op_vec_each(feature, &html->features->loaded)
		op_vec_each(view, &(*feature)->views)
			if (add_view(&runner, view, (*feature)->name) < 0)
				return op_failure(html->err->code);
	op_table_each(struct opdb_table, table, tables)
		if (add_table(&runner, table) < 0)
			return op_failure(html->err->code);
	return 0;
}

/* Nothing pairs the rows of two sides, and a fleet keeps none. */
int pp_html_views(struct pp_html *html)
{
	const struct pp_page *page = html->page;

	fputs(",\n\"views\":[", html->out);
	if (!page->comparison && !page->selection->options->fleet && add_views(html) < 0)
		return op_failure(html->err->code);
	fputc(']', html->out);
	return 0;
}
