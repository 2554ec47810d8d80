#include "libpp/view.h"

#include <stdarg.h>

#include <opscope/text.h>

#include "libpp/groups.h"
#include "libpp/levels.h"
#include "libpp/tables.h"
#include "libpp/timeline.h"

#define TABLE_PREFIX "table:"

/* The host's side of struct opd_report. */
struct pp_view_host {
	struct opd_report report;
	struct pp_view *view;
	struct pp_selection *selection;
	struct pp_demangler demangler;
	bool reading;
	bool met_code, met_plain_rows; /* what it has read: with stacks, and without */
	bool lost_note;

	int (*visit)(void *arg, const struct opd_report_count *count);
	void *arg;
	struct op_error *err;
};

static struct pp_view_host *host_of(struct opd_report *report)
{
	return op_container_of(report, struct pp_view_host, report);
}

static int show_count(void *arg, const struct opdb_count *count)
{
	struct pp_view_host *host = arg;
	const struct pp_selection *selection = host->selection;
	const struct opdb_catalog *catalog = selection->catalog;
	struct pp_sites *sites = &host->view->sites;
	const int id = pp_symbols_find(&sites->symbols, count->image, count->offset);
	const uint64_t site = pp_site_of_count(sites, count);

	if (id < 0 || !site)
		return op_nomem(host->err);

	const struct pp_symbol *symbol = pp_symbol(&sites->symbols, (uint32_t)id);

	if (!symbol->wanted)
		return 0;

	const struct opd_report_count shown = {
		.size = sizeof(shown),
		.event = pp_text(selection, opdb_event(catalog, count->event)->name),
		.app = pp_text(selection, opdb_context(catalog, count->context)->app),
		.image = pp_text(selection, opdb_image(catalog, count->image)->path),
		.symbol = pp_symbol_name(symbol),
		.offset = count->offset,
		.samples = count->samples,
		.weight = count->weight,
		.site = site,
		.cpu = opdb_context(catalog, count->context)->cpu,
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
	struct pp_view_host *host = host_of(report);
	struct pp_selection *selection = host->selection;
	int rc = 0;

	if (host->reading)
		return refuse_nesting(err);
	if (pp_sites_load(&host->view->sites, err) < 0)
		return op_failure(err->code);
	host->visit = visit;
	host->arg = arg;
	host->err = err;
	host->reading = host->met_code = true;
	for (uint32_t i = 0; !rc && i < selection->events.count; i++)
		if (!event || strcmp(event, selection->events.at[i].name) == 0)
			rc = pp_each_count(selection, i, show_count, host, err);
	host->reading = false;
	return rc;
}

static int read_table(struct opd_report *report, __typeof__(pp_each_row) *walk, const char *table,
		      const char *const *fields,
		      int (*visit)(void *arg, const union opd_value *values), void *arg,
		      struct op_error *err)
{
	struct pp_view_host *host = host_of(report);

	if (host->reading)
		return refuse_nesting(err);

	const struct opdb_table *found = pp_find_table(host->selection, table);

	if (found && op_vec_push(&host->view->tables_read, found) < 0)
		return op_nomem(err);
	if (found && pp_table_has_sites(host->selection, found))
		host->met_code = true;
	else if (found)
		host->met_plain_rows = true;
	host->reading = true;

	int rc = walk(&host->view->sites, table, fields, visit, arg, err);

	host->reading = false;
	return rc;
}

static int each_row(struct opd_report *report, const char *table, const char *const *fields,
		    int (*visit)(void *arg, const union opd_value *values), void *arg,
		    struct op_error *err)
{
	return read_table(report, pp_each_row, table, fields, visit, arg, err);
}

static int each_row_of_all(struct opd_report *report, const char *table, const char *const *fields,
			   int (*visit)(void *arg, const union opd_value *values), void *arg,
			   struct op_error *err)
{
	return read_table(report, pp_each_row_of_all, table, fields, visit, arg, err);
}

static int expect(struct opd_report *report, const struct opd_table *table, struct op_error *err)
{
	const struct pp_selection *selection = host_of(report)->selection;
	const struct opdb_table *stored = pp_find_table(selection, table->name);
	OP_AUTO(opdb_fields_free) struct opdb_fields fields = { 0 };

	if (stored && pp_table_fields(selection, stored, &fields, err) < 0)
		return op_failure(err->code);
	for (const struct opd_field *field = table->fields;
	     field < table->fields + table->nr_fields; field++) {
		const int place = opdb_fields_find(&fields, field->name, strlen(field->name));

		if (place >= 0 && fields.at[place].type != field->type)
			return op_fail(err, EBADMSG,
				       "field '%s' of table '%s' has another type than the feature "
				       "gives it; --view=" TABLE_PREFIX
				       "%s lists the rows as they are",
				       field->name, table->name, table->name);
	}
	return 0;
}

static int each_level(struct opd_report *report, const char *table, const char *const *fields,
		      int (*visit)(void *arg, const union opd_value *values), void *arg,
		      struct op_error *err)
{
	struct pp_view_host *host = host_of(report);

	if (host->reading)
		return refuse_nesting(err);
	host->reading = true;

	const int rc = pp_each_opening_level(&host->view->sites, table, fields, visit, arg, err);

	host->reading = false;
	return rc ?: each_row(report, table, fields, visit, arg, err);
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
		if (!column->name[0] || column->type < OPD_UINT || column->type > OPD_SITE)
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
	const bool is_kept = !view->producer.visit;

	for (size_t i = 0; i < view->nr_columns; i++) {
		row[i] = values[i];
		if (view->columns[i].type == OPD_TEXT && !row[i].text)
			row[i].text = "";
		if (view->columns[i].type == OPD_TEXT && is_kept && !keep_text(view, &row[i].text))
			return op_nomem(err);
		if (view->columns[i].type == OPD_SITE &&
		    pp_site_check(&view->sites, row[i].u, err) < 0)
			return op_failure(err->code);
	}
	if (!is_kept)
		return view->producer.visit(view->producer.visit_arg, row);
	view->cells.count += view->nr_columns;
	view->nr_rows++;
	return 0;
}

static bool keeps_order(const struct pp_view *view)
{
	return !view->selection->options->sort_columns.count && !view->selection->options->reverse;
}

static int stream_rows(struct opd_report *report, size_t nr_rows,
		       int (*produce)(void *arg, struct op_error *err), void (*release)(void *arg),
		       void *arg, struct op_error *err)
{
	struct pp_view *view = host_of(report)->view;

	if (view->producer.produce || view->nr_rows || !view->nr_columns) {
		release(arg);
		return op_fail(
			err, EINVAL,
			"stream_rows must be called once, after set_columns and before any row");
	}
	view->producer = (struct pp_producer){ produce, release, .arg = arg };
	if (!keeps_order(view))
		return produce(arg, err);
	view->is_streamed = true;
	view->nr_rows = nr_rows;
	return 0;
}

static int describe(struct opd_report *report, uint64_t site, struct opd_frame *frame,
		    struct op_error *err)
{
	struct pp_frame found;

	if (frame->size < offsetof(struct opd_frame, place) + sizeof(frame->place))
		return op_fail(err, EINVAL, "describe needs a frame whose size is set");
	if (pp_site_describe(&host_of(report)->view->sites, site, &found, err) < 0)
		return op_failure(err->code);
	found.shown.label = found.label;
	found.shown.size = OP_MIN(frame->size, sizeof(found.shown));
	memcpy(frame, &found.shown, found.shown.size);
	return 0;
}

static bool has(struct opd_report *report, const char *name)
{
	const struct pp_selection *selection = host_of(report)->selection;

	op_table_each(struct opdb_event, event, &selection->catalog->parts[OPDB_EVENTS])
		if (strcmp(pp_text(selection, event->name), name) == 0)
			return pp_allows_event(selection, name);
	return pp_find_table(selection, name);
}

OP_PRINTF(2, 3) static void note(struct opd_report *report, const char *fmt, ...)
{
	struct pp_view_host *host = host_of(report);
	OP_AUTO_FREE char *text = NULL;
	struct op_error unseen;
	va_list args;

	va_start(args, fmt);
	if (vasprintf(&text, fmt, args) < 0)
		text = NULL;
	va_end(args);
	host->lost_note |= !text || pp_list_add(&host->view->notes, text, &unseen) < 0;
}

static const char *demangle(struct opd_report *report, const char *text)
{
	struct pp_view_host *host = host_of(report);
	const enum pp_demangling mode = host->selection->options->demangling;
	const char *plain = text ? pp_demangle(&host->demangler, mode, text) : NULL;

	return plain != text && keep_text(host->view, &plain) ? plain : text;
}

/* The clocks are paired anew at each sync. The selected one that ended nearest to @time decides. */
uint64_t pp_wall_time(const struct pp_selection *selection, uint64_t time)
{
	uint64_t nearest = UINT64_MAX, wall = 0;

	for (size_t i = 0; i < selection->reader->commits.count; i++) {
		const struct opdb_window *window = &selection->reader->commits.at[i].window;
		const uint64_t distance = OP_MAX(window->end, time) - OP_MIN(window->end, time);

		if (selection->commits[i] && distance < nearest) {
			nearest = distance;
			wall = window->wall_end - window->end + time;
		}
	}
	return wall;
}

static uint64_t wall_time(struct opd_report *report, uint64_t time)
{
	return pp_wall_time(host_of(report)->selection, time);
}

static int take_row(void *arg, const union opd_value *values)
{
	struct pp_view_host *host = arg;

	if (!host->view->is_streamed)
		return add_row(&host->report, values, host->err);
	host->view->nr_rows++;
	return 0;
}

/* Even rows that are not kept are read now, so that damage is known before any is written. */
static int list_table(struct pp_view_host *host, const struct opdb_table *table,
		      struct op_error *err)
{
	OP_AUTO(opdb_fields_free) struct opdb_fields fields = { 0 };
	struct pp_view *view = host->view;

	view->description = pp_text(host->selection, table->description);
	view->table = table;
	view->is_streamed = keeps_order(view);
	host->err = err;
	if (pp_table_fields(host->selection, table, &fields, err) < 0 ||
	    set_columns(&host->report, fields.at, fields.count, err) < 0)
		return op_failure(err->code);
	return each_row(&host->report, pp_text(host->selection, table->name), NULL, take_row, host,
			err);
}

static int run_feature_view(struct pp_view_host *host, const struct opd_ext_view *found,
			    struct op_error *err)
{
	host->view->description = found->description;
	op_set_error(err, EINVAL, "it failed without saying why");
	if (found->run(&host->report, err) < 0)
		return op_fail_within(err, "view %s", found->name);
	return host->lost_note ? op_nomem(err) : 0;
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

static int run(struct pp_view_host *host, struct op_features *features, const struct op_log *log,
	       struct op_error *err)
{
	const struct pp_selection *selection = host->selection;
	const char *word = selection->options->view;
	const bool only_table = op_starts_with(word, TABLE_PREFIX);
	const char *start = only_table ? word + strlen(TABLE_PREFIX) : word;
	const char *end = strchrnul(start, ':');
	const int id = op_pool_add_n(&host->view->texts, start, (size_t)(end - start));

	if (id < 0)
		return op_nomem(err);
	if (!only_table && !pp_is_timeline(word))
		op_features_load_all(features, log);

	const char *name = op_pool_text(&host->view->texts, (uint32_t)id);
	const struct opd_ext_view *found = only_table ? NULL : find_feature_view(features, name);
	const struct opdb_table *table = pp_find_table(selection, name);

	host->view->name = name;
	host->report.args = *end ? end + 1 : end;
	if (pp_is_timeline(word))
		return pp_timeline_run(host->view, &host->report, err)
			       ?: host->lost_note ? op_nomem(err)
						  : 0;
	if (!found && !table)
		return pp_no_such_view(features, selection->catalog, name, err);
	if (*host->report.args && !(found && found->arguments))
		return op_fail(err, EINVAL, "view %s takes no arguments; leave out '%s'", name,
			       end);
	return found ? run_feature_view(host, found, err) : list_table(host, table, err);
}

/* An option that could not act must not seem to have. */
static int check_filters(const struct pp_view_host *host, struct op_error *err)
{
	const struct pp_options *options = host->selection->options;

	if (host->met_code || !host->met_plain_rows)
		return 0;
	if (host->selection->filter)
		return op_fail(err, EINVAL,
			       "the rows of view %s have no stacks; leave out --focus and --ignore",
			       host->view->name);
	if (pp_spec_has_owners(&options->spec))
		return op_fail(err, EINVAL,
			       "the rows of view %s have no cgroups; choose with tgid:, or record "
			       "with --cgroup",
			       host->view->name);
	if (options->include_symbols.count || options->exclude_symbols.count)
		return op_fail(err, EINVAL,
			       "the rows of view %s have no symbols; leave out --include-symbols "
			       "and --exclude-symbols",
			       host->view->name);
	return 0;
}

static int open_host(struct pp_view *view, struct pp_selection *selection, struct op_error *err)
{
	struct pp_view_host *host = malloc(sizeof(*host));

	*view = (struct pp_view){ .selection = selection,
				  .sites.selection = selection,
				  .host = host };
	if (!host)
		return op_nomem(err);
	*host = (struct pp_view_host){
		.report = { .size = sizeof(host->report),
			    .each_count = each_count,
			    .each_row = each_row,
			    .set_columns = set_columns,
			    .add_row = add_row,
			    .grain = pp_grain(selection->options),
			    .describe = describe,
			    .has = has,
			    .note = note,
			    .demangle = demangle,
			    .stream_rows = stream_rows,
			    .wall_time = wall_time,
			    .each_level = each_level,
			    .each_row_of_all = each_row_of_all,
			    .expect = expect },
		.view = view,
		.selection = selection,
	};
	return 0;
}

int pp_view_build(struct pp_view *view, struct pp_selection *selection,
		  struct op_features *features, const struct op_log *log, struct op_error *err)
{
	if (open_host(view, selection, err) < 0)
		return op_failure(err->code);
	if (run(view->host, features, log, err) < 0 || check_filters(view->host, err) < 0)
		return op_failure(err->code);
	return pp_view_sort(view, err);
}

int pp_view_export(struct pp_view *view, struct pp_selection *selection,
		   const struct opd_ext_format *format, const char *args, FILE *out,
		   struct op_error *err)
{
	if (open_host(view, selection, err) < 0)
		return op_failure(err->code);
	view->name = format->name;
	view->host->report.args = args;
	op_set_error(err, EINVAL, "it failed without saying why");
	if (format->write(&view->host->report, out, err) < 0)
		return op_fail_within(err, "format %s", format->name);
	return view->host->lost_note ? op_nomem(err) : 0;
}

void pp_view_free(struct pp_view *view)
{
	if (view->producer.release)
		view->producer.release(view->producer.arg);
	if (view->host)
		pp_demangler_free(&view->host->demangler);
	free(view->host);
	pp_sites_free(&view->sites);
	pp_list_free(&view->notes);
	op_vec_free(&view->tables_read);
	op_vec_free(&view->cells);
	free(view->order);
	op_pool_free(&view->texts);
}
