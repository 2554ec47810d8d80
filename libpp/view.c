#include "libpp/view.h"

#include <inttypes.h>

#include <opscope/text.h>

#include "libpp/symbols.h"
#include "libpp/tables.h"
#include "libpp/tree.h"

#define MORE_VIEWS "; a plug-in's own need it installed or on --ext-path"

#define TABLE_PREFIX "table:"

/* The host's side of struct opd_report. */
struct host {
	struct opd_report report;
	struct pp_view *view;
	struct pp_selection *selection;
	struct pp_symbols symbols; /* loaded for the first each_count */
	bool reading;

	int (*visit)(void *arg, const struct opd_report_count *count);
	void *arg;
	struct op_error *err;
};

static struct host *host_of(struct opd_report *report)
{
	return op_container_of(report, struct host, report);
}

static int show_count(void *arg, const struct opdb_count *count)
{
	struct host *host = arg;
	const struct pp_selection *selection = host->selection;
	const struct opdb_catalog *catalog = selection->catalog;
	int symbol = pp_symbols_find(&host->symbols, count->image, count->offset);

	if (symbol < 0)
		return op_nomem(host->err);

	const struct opd_report_count shown = {
		.size = sizeof(shown),
		.event = pp_text(selection, opdb_event(catalog, count->event)->name),
		.app = pp_text(selection, opdb_context(catalog, count->context)->app),
		.image = pp_text(selection, opdb_image(catalog, count->image)->path),
		.symbol = pp_symbol_name(pp_symbol(&host->symbols, (uint32_t)symbol)),
		.offset = count->offset,
		.samples = count->samples,
		.weight = count->weight,
	};

	return host->visit(host->arg, &shown);
}

/* The reader has one buffer, which a second walk would pull from under the first. */
static int refuse_nesting(struct op_error *err)
{
	return op_fail(err, EBUSY, "each_count and each_row cannot be called from a visitor");
}

static int each_count(struct opd_report *report, const char *event,
		      int (*visit)(void *arg, const struct opd_report_count *count), void *arg,
		      struct op_error *err)
{
	struct host *host = host_of(report);
	struct pp_selection *selection = host->selection;
	int rc = 0;

	if (host->reading)
		return refuse_nesting(err);
	if (!host->symbols.selection && pp_symbols_init(&host->symbols, selection, err) < 0)
		return op_failure(err->code);
	host->visit = visit;
	host->arg = arg;
	host->err = err;
	host->reading = true;
	for (uint32_t i = 0; !rc && i < selection->events.count; i++)
		if (!event || strcmp(event, selection->events.at[i].name) == 0)
			rc = pp_each_count(selection, i, show_count, host, err);
	host->reading = false;
	return rc;
}

static int each_row(struct opd_report *report, const char *table, const char *const *fields,
		    int (*visit)(void *arg, const union opd_value *values), void *arg,
		    struct op_error *err)
{
	struct host *host = host_of(report);

	if (host->reading)
		return refuse_nesting(err);
	if (host->selection->filter)
		return op_fail(
			err, EINVAL,
			"the rows of table %s have no stacks; leave out --focus and --ignore",
			table);
	host->reading = true;

	int rc = pp_each_row(host->selection, table, fields, visit, arg, err);

	host->reading = false;
	return rc;
}

/* Points *text at the view's own copy. */
static bool keep_text(struct pp_view *view, const char **text)
{
	int id = op_pool_add(&view->texts, *text ?: "");

	*text = id < 0 ? "" : op_pool_text(&view->texts, (uint32_t)id);
	return id >= 0;
}

static int set_columns(struct opd_report *report, const struct opd_field *columns,
		       size_t nr_columns, struct op_error *err)
{
	struct pp_view *view = host_of(report)->view;

	if (view->nr_columns || !nr_columns || nr_columns > OPDB_MAX_FIELDS)
		return op_fail(err, EINVAL, "set_columns must be called once, with 1 to %d columns",
			       OPDB_MAX_FIELDS);
	for (size_t i = 0; i < nr_columns; i++) {
		struct opd_field *column = &view->columns[i];

		*column = columns[i];
		if (!keep_text(view, &column->name) || !keep_text(view, &column->unit))
			return op_nomem(err);
		if (!column->name[0] || column->type < OPD_UINT || column->type > OPD_REAL)
			return op_fail(err, EINVAL, "column %zu has no name or no type", i + 1);
		for (size_t j = 0; j < i; j++)
			if (view->columns[j].name == column->name)
				return op_fail(err, EINVAL, "two columns are called '%s'",
					       column->name);
	}
	view->nr_columns = nr_columns;
	return 0;
}

static int add_row(struct opd_report *report, const union opd_value *values, struct op_error *err)
{
	struct pp_view *view = host_of(report)->view;

	if (!view->nr_columns)
		return op_fail(err, EINVAL, "add_row was called before set_columns");
	if (op_vec_reserve(&view->cells, view->nr_columns) < 0)
		return op_nomem(err);

	union opd_value *row = view->cells.at + view->cells.count;

	for (size_t i = 0; i < view->nr_columns; i++) {
		row[i] = values[i];
		if (view->columns[i].type == OPD_TEXT && !keep_text(view, &row[i].text))
			return op_nomem(err);
	}
	view->cells.count += view->nr_columns;
	view->nr_rows++;
	return 0;
}

static int copy_row(void *arg, const union opd_value *values)
{
	struct host *host = arg;

	return add_row(&host->report, values, host->err);
}

static int list_table(struct host *host, const struct opdb_table *table, struct op_error *err)
{
	OP_AUTO(opdb_fields_free) struct opdb_fields fields = { 0 };
	const char *names[OPDB_MAX_FIELDS + 1] = { 0 };

	host->view->description = pp_text(host->selection, table->description);
	host->err = err;
	if (pp_table_fields(host->selection, table, &fields, err) < 0 ||
	    set_columns(&host->report, fields.at, fields.count, err) < 0)
		return op_failure(err->code);
	for (size_t i = 0; i < fields.count; i++)
		names[i] = fields.at[i].name;
	return each_row(&host->report, pp_text(host->selection, table->name), names, copy_row, host,
			err);
}

static int run_feature_view(struct host *host, const struct opd_ext_view *found,
			    struct op_error *err)
{
	host->view->description = found->description;
	op_set_error(err, EINVAL, "it failed without saying why");
	if (found->run(&host->report, err) < 0)
		return op_fail_within(err, "view %s", found->name);
	return 0;
}

static const struct opd_ext_view *find_feature_view(const struct op_features *features,
						    const char *name)
{
	op_vec_each(feature, &features->loaded)
		op_vec_each(view, &(*feature)->views)
			if (strcmp(view->name, name) == 0)
				return view;
	return NULL;
}

static int no_such_view(const struct pp_selection *selection, const struct op_features *features,
			const char *name, struct op_error *err)
{
	struct op_nearest nearest = { .word = name };
	struct pp_mention views = { 0 };

	op_table_each(struct opdb_table, table, &selection->catalog->parts[OPDB_TABLES]) {
		pp_mention(&views, pp_text(selection, table->name));
		op_nearest_offer(&nearest, pp_text(selection, table->name));
	}
	op_vec_each(feature, &features->loaded) {
		op_vec_each(view, &(*feature)->views) {
			pp_mention(&views, view->name);
			op_nearest_offer(&nearest, view->name);
		}
	}
	pp_mention(&views, PP_TREE_VIEW);
	op_nearest_offer(&nearest, PP_TREE_VIEW);
	if (nearest.best[0])
		return op_fail(
			err, ENOENT,
			"there is no view '%s'; did you mean '%s'? The views are %s" MORE_VIEWS,
			name, nearest.best, views.text);
	return op_fail(err, ENOENT, "there is no view '%s'; the views are %s" MORE_VIEWS, name,
		       views.text);
}

int pp_view_build(struct pp_view *view, struct pp_selection *selection,
		  struct op_features *features, const struct op_log *log, struct op_error *err)
{
	struct host host = {
		.report = { .size = sizeof(host.report),
			    .each_count = each_count,
			    .each_row = each_row,
			    .set_columns = set_columns,
			    .add_row = add_row },
		.view = view,
		.selection = selection,
	};
	const char *name = selection->options->view;
	const struct opd_ext_view *found = NULL;

	*view = (struct pp_view){ .selection = selection, .name = name };
	if (op_starts_with(name, TABLE_PREFIX)) {
		name += strlen(TABLE_PREFIX);
	} else {
		op_features_load_all(features, log);
		found = find_feature_view(features, name);
	}

	const struct opdb_table *table = pp_find_table(selection, name);

	if (!found && !table)
		return no_such_view(selection, features, name, err);

	int rc = found ? run_feature_view(&host, found, err) : list_table(&host, table, err);

	pp_symbols_free(&host.symbols);
	return rc;
}

void pp_view_free(struct pp_view *view)
{
	op_vec_free(&view->cells);
	op_pool_free(&view->texts);
}

const char *pp_format_number(char text[PP_NUMBER_TEXT], enum opd_type type, union opd_value value,
			     int digits)
{
	if (type == OPD_REAL)
		snprintf(text, PP_NUMBER_TEXT, "%.*g", digits, value.real);
	else if (type == OPD_INT)
		snprintf(text, PP_NUMBER_TEXT, "%" PRId64, value.i);
	else
		snprintf(text, PP_NUMBER_TEXT, "%" PRIu64, value.u);
	return text;
}
