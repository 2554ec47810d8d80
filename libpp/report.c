#include "libpp/report.h"

#include "libpp/details.h"
#include "libpp/export.h"
#include "libpp/filter.h"
#include "libpp/lines.h"
#include "libpp/output.h"
#include "libpp/page.h"
#include "libpp/sessions.h"
#include "libpp/timeline.h"
#include "libpp/write_compare.h"

#define TEXT_TREE_THRESHOLD 0.5 /* percent */

/* A format writes either profiles or stacks. Only the shape that it takes is built. */
static const struct format {
	const char *name, *description;
	int (*profile)(const struct pp_writer *writer, struct pp_profile *profile);
	int (*stacks)(const struct pp_writer *writer, const struct pp_stacks *stacks);
	int (*view)(const struct pp_writer *writer, struct pp_view *view);
	int (*tree)(const struct pp_writer *writer, const struct pp_tree *tree);
	int (*comparison)(const struct pp_writer *writers, const struct pp_comparison *comparison);
	int (*page)(const struct pp_writer *writer, struct pp_selection *selection,
		    struct op_features *features);
	int (*export)(const struct pp_writer *writer, const struct pp_export *export);
	int (*trace)(const struct pp_writer *writer, struct pp_selection *selection);
	double tree_threshold; /* unless one is given */
	bool is_for_people, is_binary, needs_symbols;
	bool nests_inlines; /* its readers can fold them away, so they are always given */
	const struct opd_ext_format *foreign; /* a feature's, which reads for itself */
	const char *args;
} formats[] = {
	{ "text", "Tables for people", .profile = pp_text_profile, .view = pp_text_view,
	  .tree = pp_text_tree, .comparison = pp_text_comparison,
	  .tree_threshold = TEXT_TREE_THRESHOLD, .is_for_people = true },
	{ "json", "For programs", .profile = pp_json_profile, .view = pp_json_view,
	  .tree = pp_json_tree, .comparison = pp_json_comparison },
	{ "csv", "For spreadsheets", .profile = pp_csv_profile, .view = pp_csv_view,
	  .tree = pp_csv_tree, .comparison = pp_csv_comparison },
	{ "xml", "For readers of OProfile's XML", .profile = pp_xml_profile,
	  .needs_symbols = true },
	{ "html", "An interactive page, in one file", .page = pp_html_page,
	  .comparison = pp_html_comparison },
	{ "svg", "A flame graph", .page = pp_svg_page, .comparison = pp_svg_comparison },
	{ "pprof", "For go tool pprof, Pyroscope and Parca", .export = pp_pprof_export,
	  .is_binary = true, .nests_inlines = true },
	{ "speedscope", "For speedscope", .export = pp_speedscope_export },
	{ "callgrind", "For KCachegrind and callgrind_annotate", .export = pp_callgrind_export },
	{ "trace", "Spans and counters over time, for Perfetto", .trace = pp_trace_write },
	{ "folded", "Stacks for a flame graph", .stacks = pp_folded_stacks,
	  .comparison = pp_folded_comparison },
};

struct report {
	const struct pp_options *options;
	const struct format *format;
	struct pp_selection selection;
	struct op_table losses;
	struct pp_profile profile;
	struct pp_ratios ratios;
	struct pp_stacks stacks;
	struct pp_export export;
	struct pp_view view;
	struct pp_tree tree;
	struct pp_filter filter;
	struct pp_lines lines;
};

static void drop_report(struct report *report)
{
	pp_view_free(&report->view);
	pp_stacks_free(&report->stacks);
	pp_export_free(&report->export);
	pp_profile_free(&report->profile);
	op_vec_free(&report->ratios);
	pp_tree_free(&report->tree);
	pp_filter_free(&report->filter);
	pp_lines_free(&report->lines);
	op_table_free(&report->losses);
	pp_selection_free(&report->selection);
}

static int choose_foreign(struct format *chosen, const struct op_features *features,
			  const char *word, struct op_error *err)
{
	const char *end = strchrnul(word, ':');
	OP_AUTO_FREE char *name = strndup(word, (size_t)(end - word));
	OP_AUTO_FREE OP_VEC(const char *) names = { 0 };
	bool failed = !name;

	for (size_t i = 0; i < OP_COUNT_OF(formats); i++)
		failed |= op_vec_push(&names, formats[i].name) < 0;
	op_vec_each(feature, &features->loaded)
		op_vec_each(format, &(*feature)->formats) {
			failed |= op_vec_push(&names, format->name) < 0;
			if (name && !chosen->foreign && strcasecmp(name, format->name) == 0)
				*chosen = (struct format){ format->name, .foreign = format,
							   .is_binary = format->flags &
									OPD_FORMAT_BINARY,
							   .args = *end ? end + 1 : end };
		}
	if (failed || op_vec_push(&names, NULL) < 0)
		return op_nomem(err);
	if (pp_choose("--format", name, names.at, err) < 0)
		return op_failure(err->code);
	if (!chosen->foreign || (*chosen->args && !chosen->foreign->arguments))
		return op_fail(err, EINVAL, "format %s takes no arguments; leave out '%s'", name,
			       end);
	return 0;
}

/* Plug-ins are loaded only for a name that is not one of ours. */
static int choose_format(struct format *chosen, const char *word, struct op_features *features,
			 const struct op_log *log, struct op_error *err)
{
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++) {
		if (!word || strcasecmp(word, formats[i].name) == 0) {
			*chosen = formats[i];
			return 0;
		}
	}
	op_features_load_all(features, log);
	return choose_foreign(chosen, features, word, err);
}

static int list_formats(struct op_features *features, const char *path, FILE *out,
			const struct op_log *log, struct op_error *err)
{
	struct pp_output output;

	if (pp_output_open(&output, path, out, err) < 0)
		return op_failure(err->code);
	op_features_load_all(features, log);
	fputs("Formats:\n", output.stream);
	for (size_t i = 0; i < OP_COUNT_OF(formats); i++)
		pp_list_format(output.stream,
			       &(struct opd_ext_format){ .name = formats[i].name,
							 .description = formats[i].description });
	op_vec_each(feature, &features->loaded)
		op_vec_each(format, &(*feature)->formats)
			pp_list_format(output.stream, format);
	return pp_output_close(&output, 0, err);
}

static bool is_tree(const struct pp_options *options)
{
	return options->view && strcmp(options->view, PP_TREE_VIEW) == 0;
}

static bool is_filtered(const struct pp_options *options)
{
	return options->focus.count || options->ignore.count;
}

static bool asks_for_ratio(const struct pp_options *options)
{
	return options->ratios.count > pp_list_has(&options->ratios, PP_NO_RATIOS);
}

enum shape {
	IMAGES = 1 << 0,
	SYMBOLS = 1 << 1,
	STACKS = 1 << 2,
	TREE = 1 << 3,
	VIEW = 1 << 4,
	FOREIGN = 1 << 5,
	PAGE = 1 << 6,
	EXPORT = 1 << 7,
	TRACE = 1 << 8,
};

/* The first option given that means nothing in a report of that shape, or NULL. */
static const char *idle_option(const struct pp_options *options, enum shape shape)
{
	const unsigned int named = SYMBOLS | STACKS | TREE | EXPORT | PAGE,
			   listed = IMAGES | SYMBOLS | STACKS;
	const unsigned int sorted = listed | VIEW | (pp_compares(options) ? TREE : 0);
	const struct {
		const char *name;
		bool given;
		unsigned int shapes;
	} uses[] = {
		{ "--callgraph", options->callgraph, SYMBOLS | STACKS | PAGE | EXPORT | FOREIGN },
		{ "--details", options->details, SYMBOLS | VIEW },
		{ "--debug-info", options->debug_info, SYMBOLS | TREE | VIEW | EXPORT },
		{ "--inlines", options->inlines, named },
		{ "--show-address", options->show_address && !options->details, SYMBOLS | STACKS },
		{ "--accumulated", options->accumulated, SYMBOLS | STACKS },
		{ "--include-symbols", options->include_symbols.count, named | VIEW | TRACE },
		{ "--exclude-symbols", options->exclude_symbols.count, named | VIEW | TRACE },
		{ "--sort=vma", pp_sorts_by(options, PP_SORT_VMA), SYMBOLS | STACKS },
		{ "--sort=debug", pp_sorts_by(options, PP_SORT_DEBUG), SYMBOLS },
		{ "--sort", options->nr_sort_keys || options->sort_columns.count, sorted },
		{ "--reverse-sort", options->reverse, sorted },
		{ "--limit", options->limit, SYMBOLS | STACKS | VIEW },
		{ "--ratio", asks_for_ratio(options), IMAGES | SYMBOLS },
		{ "--group-by", options->nr_group_keys && !pp_is_timeline(options->view),
		  listed | TREE | PAGE | EXPORT },
		{ "--threshold", options->threshold > 0, listed | TREE },
	};

	for (size_t i = 0; i < OP_COUNT_OF(uses); i++)
		if (uses[i].given && !(uses[i].shapes & shape))
			return uses[i].name;
	return NULL;
}

static enum shape shape_of(const struct pp_options *options, const struct format *format)
{
	if (options->view)
		return is_tree(options) ? TREE : VIEW;
	if (format->foreign)
		return FOREIGN;
	if (format->trace)
		return TRACE;
	if (format->page)
		return PAGE;
	if (format->export)
		return EXPORT;
	if (format->stacks)
		return STACKS;
	return options->by_symbol ? SYMBOLS : IMAGES;
}

/* Whether the options ask for something that only symbols have, and so imply -l. */
static bool implies_symbols(const struct pp_options *options, const struct format *format)
{
	return shape_of(options, format) == IMAGES &&
	       (format->needs_symbols || idle_option(options, IMAGES));
}

static int check_options(const struct pp_options *options, const struct format *format,
			 struct op_error *err)
{
	const enum shape shape = shape_of(options, format);
	const char *idle = idle_option(options, shape);

	if (pp_compares(options) && pp_check_comparison(options, err) < 0)
		return op_failure(err->code);
	if (pp_compares(options) && !format->comparison)
		return op_fail(err, ENOTSUP,
			       "the %s format holds one profile; compare in text, json, csv, html, "
			       "svg or folded",
			       format->name);
	if (!pp_compares(options) && (options->changes || options->per))
		return op_fail(err, EINVAL, "%s applies to a comparison; add { OLD } { NEW }",
			       options->per ? "--per" : "--changes");
	if (options->view && !format->view)
		return op_fail(err, EINVAL, "a view has no %s format; use text, json or csv",
			       format->name);
	if (shape != TREE && (options->bottom_up || options->has_depth))
		return op_fail(err, EINVAL, "%s applies to the call tree; add --view=tree",
			       options->bottom_up ? "--bottom-up" : "--depth");
	if (options->no_source && format->page != pp_html_page)
		return op_fail(err, EINVAL, "--no-source applies to a page; add --format=html");
	if (pp_is_grouped(options) && (options->merge & PP_MERGE_LIB))
		return op_fail(err, EINVAL,
			       "--merge=lib would undo --group-by; merge only cpu, tid or tgid");
	if (format->profile == pp_xml_profile && asks_for_ratio(options))
		return op_fail(err, EINVAL, "XML has no place for --ratio; use text, json or csv");
	if ((options->callgraph || options->details) && asks_for_ratio(options))
		return op_fail(err, EINVAL, "--ratio does not apply to %s; use -l",
			       options->details ? "--details" : "--callgraph");
	if (!idle)
		return 0;
	if (shape & (STACKS | FOREIGN | PAGE | EXPORT | TRACE))
		return op_fail(err, EINVAL, "%s does not apply to the %s format; leave it out",
			       idle, format->name);
	return op_fail(err, EINVAL, "%s does not apply to %s; leave it out", idle,
		       shape == TREE ? "the call tree" : "a view");
}

/* Binaries are opened, and stacks judged, only for the reports that ask. */
static int refine_selection(struct report *report, const struct op_log *log, struct op_error *err)
{
	const struct pp_options *options = report->options;
	struct pp_selection *selection = &report->selection;
	const enum shape shape = shape_of(options, report->format);
	const bool is_view = shape & (VIEW | FOREIGN | TRACE);

	/* Stacks are of one event, and have a notice of their own. */
	if (shape & (STACKS | TREE))
		pp_hide_details(selection, NULL);
	else if (!is_view && report->format->is_for_people)
		pp_hide_details(selection, log);
	if (options->debug_info || options->inlines || pp_sorts_by(options, PP_SORT_DEBUG) ||
	    (is_view && options->details)) {
		if (pp_lines_init(&report->lines, selection, log, err) < 0)
			return op_failure(err->code);
		selection->lines = &report->lines;
	}
	if (!is_filtered(options))
		return 0;
	return is_view ? pp_filter_attach(&report->filter, selection, err)
		       : pp_filter_apply(&report->filter, selection, log, err);
}

static void tell_of_stacks(const struct pp_stacks *stacks, const struct op_log *log)
{
	const struct pp_selection *selection = stacks->selection;

	if (selection->events.count > 1)
		op_notice(log, "these are the stacks of %s; choose another event with event:NAME",
			  selection->events.at[stacks->event].name);
	pp_cuts_warn(&stacks->paths.cuts, log);
}

static int grow_tree(struct report *report, const struct op_log *log, struct op_error *err)
{
	const struct pp_options *options = report->options;
	const double threshold =
		options->has_threshold ? options->threshold : report->format->tree_threshold;

	if (pp_tree_build(&report->tree, &report->selection, threshold, err) < 0)
		return op_failure(err->code);
	tell_of_stacks(&report->tree.stacks, log);
	if (report->tree.pruned && !options->has_threshold)
		op_notice(log, "branches under %g%% are hidden; -t 0 shows them all", threshold);
	return 0;
}

static int run_view(struct report *report, struct op_features *features, const struct op_log *log,
		    struct op_error *err)
{
	const struct pp_view *view = &report->view;

	if (pp_view_build(&report->view, &report->selection, features, log, err) < 0)
		return op_failure(err->code);
	pp_filter_tell_misses(&report->filter, log);
	if (!view->nr_rows)
		op_notice(log, "view %s has no rows for this session and profile spec", view->name);
	if (view->nr_rows > pp_row_limit(report->options))
		op_notice(log, "showing the first %zu of %zu rows", report->options->limit,
			  view->nr_rows);
	return 0;
}

static int find_ratios(struct report *report, const struct op_log *log, struct op_error *err)
{
	struct pp_ratios *ratios = &report->ratios;

	if (pp_ratios_find(ratios, &report->profile, err) < 0)
		return op_failure(err->code);
	if (ratios->count && report->format->is_for_people && pp_may_be_parsed(report->options)) {
		op_notice(log, "a pipe or a file gets OProfile's columns; --ratio=%s adds %s%s",
			  PP_ALL_RATIOS, ratios->at[0].name, ratios->count > 1 ? " and more" : "");
		ratios->count = 0;
	}
	return 0;
}

static int aggregate(struct report *report, struct op_features *features, const struct op_log *log,
		     struct op_error *err)
{
	struct pp_selection *selection = &report->selection;

	if (refine_selection(report, log, err) < 0)
		return op_failure(err->code);
	switch (shape_of(report->options, report->format)) {
	case TREE:
		return grow_tree(report, log, err);
	case VIEW:
		return run_view(report, features, log, err);
	case PAGE:
	case FOREIGN:
	case TRACE:
		return 0;
	case EXPORT:
		return pp_export_build(&report->export, selection,
				       report->format->nests_inlines || report->options->inlines,
				       report->format->export == pp_callgrind_export, log, err);
	case STACKS:
		if (pp_stacks_build(&report->stacks, selection, true, err) < 0)
			return op_failure(err->code);
		tell_of_stacks(&report->stacks, log);
		return 0;
	default:
		if (pp_profile_build(&report->profile, selection, err) < 0)
			return op_failure(err->code);
		if (report->options->callgraph)
			pp_cuts_warn(&report->profile.paths.cuts, log);
		return find_ratios(report, log, err);
	}
}

static int write_foreign(struct report *report, FILE *out, const struct op_log *log,
			 struct op_error *err)
{
	const struct format *format = report->format;

	if (pp_view_export(&report->view, &report->selection, format->foreign, format->args, out,
			   err) < 0)
		return op_failure(err->code);
	pp_filter_tell_misses(&report->filter, log);
	op_vec_each(note, &report->view.notes)
		op_notice(log, "%s", *note);
	return 0;
}

static int write_trace(struct report *report, const struct pp_writer *writer)
{
	const int rc = report->format->trace(writer, &report->selection);

	pp_filter_tell_misses(&report->filter, writer->log);
	return rc;
}

static int write_out(struct report *report, struct op_features *features, FILE *out,
		     const struct op_log *log, struct op_error *err)
{
	struct pp_output output;
	int rc = pp_output_open(&output, report->options->output, out, err);

	if (rc < 0)
		return rc;

	const struct pp_writer writer = { output.stream, &report->losses, &report->ratios, log,
					  err };

	if (report->format->is_binary && isatty(fileno(output.stream)))
		rc = op_fail(err, EINVAL,
			     "the %s format is not for a terminal; name a file with -o",
			     report->format->name);
	else if (report->format->export)
		rc = report->format->export(&writer, &report->export);
	else if (is_tree(report->options))
		rc = report->format->tree(&writer, &report->tree);
	else if (report->options->view)
		rc = report->format->view(&writer, &report->view);
	else if (report->format->foreign)
		rc = write_foreign(report, output.stream, log, err);
	else if (report->format->trace)
		rc = write_trace(report, &writer);
	else if (report->format->page)
		rc = report->format->page(&writer, &report->selection, features);
	else if (report->format->stacks)
		rc = report->format->stacks(&writer, &report->stacks);
	else
		rc = report->format->profile(&writer, &report->profile);
	return pp_output_close(&output, rc, err);
}

static int select_data(struct report *report, const struct op_log *log, struct op_error *err)
{
	const struct pp_options *options = report->options;
	const struct format *format = report->format;
	struct pp_selection *selection = &report->selection;
	const bool reads_rows = (shape_of(options, format) & (VIEW | FOREIGN | TRACE) &&
				 !pp_is_timeline(options->view)) ||
				(format->page == pp_html_page && !pp_compares(options));
	const bool states_window =
		format->is_for_people ? !options->no_header : strcmp(format->name, "json") == 0;
	char text[PP_WINDOW_TEXT];

	if ((reads_rows ? pp_select_with_rows : pp_select)(selection, options, err) < 0)
		return op_failure(err->code);
	if (selection->nr_hosts && !states_window)
		op_notice(log, "this covers %zu host%s, %s", selection->nr_hosts,
			  selection->nr_hosts == 1 ? "" : "s",
			  pp_window_text(text, &selection->window));
	else if (pp_window_is_bounded(&selection->window) && !states_window)
		op_notice(log, "this covers %s", pp_window_text(text, &selection->window));
	pp_window_note_dropped(&selection->window, &selection->reader->reach, reads_rows, log);
	return 0;
}

/* Each side is a report of its own, as far as its selection. */
struct pair {
	struct pp_options options[PP_NR_SIDES];
	struct report reports[PP_NR_SIDES];
	struct op_log logs[PP_NR_SIDES];
	char names[PP_NR_SIDES][64];
	struct pp_comparison comparison;
};

static void drop_pair(struct pair *pair)
{
	pp_comparison_free(&pair->comparison);
	for (size_t side = 0; side < PP_NR_SIDES; side++) {
		drop_report(&pair->reports[side]);
		pp_spec_free(&pair->options[side].spec);
	}
}

static int open_side(struct pair *pair, enum pp_side side, const struct report *whole,
		     const struct op_log *log, struct op_error *err)
{
	struct report *report = &pair->reports[side];
	struct op_log *own = &pair->logs[side];

	snprintf(pair->names[side], sizeof(pair->names[side]), "%s: %s", log->program,
		 pp_side_name(side));
	*own = *log;
	own->program = pair->names[side];
	*report = (struct report){ .options = &pair->options[side], .format = whole->format };
	if (pp_side_options(&pair->options[side], whole->options, side, err) < 0 ||
	    select_data(report, own, err) < 0 ||
	    pp_losses_sum(&report->losses, &report->selection, err) < 0 ||
	    refine_selection(report, own, err) < 0)
		return op_fail_within(err, "the %s side", pp_side_name(side));
	return 0;
}

static enum pp_compared compared_of(const struct report *whole)
{
	switch (shape_of(whole->options, whole->format)) {
	case PAGE:
	case TREE:
		return PP_COMPARE_TREE;
	case STACKS:
		return PP_COMPARE_STACKS;
	case IMAGES:
		return PP_COMPARE_IMAGES;
	default:
		return whole->options->callgraph ? PP_COMPARE_CALLS : PP_COMPARE_SYMBOLS;
	}
}

static int build_comparison(struct pair *pair, const struct report *whole, const struct op_log *log,
			    struct op_error *err)
{
	const struct pp_options *options = whole->options;
	struct pp_comparison *comparison = &pair->comparison;
	struct pp_selection *const selections[] = { &pair->reports[PP_OLD].selection,
						    &pair->reports[PP_NEW].selection };
	const int rc = pp_compare(comparison, options, compared_of(whole),
				  whole->format->is_for_people, selections, err);

	for (size_t side = 0; side < PP_NR_SIDES; side++) {
		const struct pp_window *window = &selections[side]->window;
		char text[PP_WINDOW_TEXT];

		/* OProfile's preamble has no place for it. */
		if (whole->format->is_for_people && !options->no_header &&
		    pp_is_plain_diff(comparison) && pp_window_is_bounded(window))
			op_notice(&pair->logs[side], "this covers %s",
				  pp_window_text(text, window));
		pp_losses_warn(&pair->reports[side].losses, selections[side], &pair->logs[side]);
		if (rc == 0 && pp_compares_stacks(comparison))
			pp_cuts_warn(&comparison->sides[side].paths.cuts, &pair->logs[side]);
	}
	if (rc < 0)
		return rc;

	const bool is_plain = whole->format->is_for_people && pp_is_plain_diff(comparison);
	const double threshold = is_tree(options) && !options->has_threshold
					 ? whole->format->tree_threshold
					 : options->threshold;

	if (pp_comparison_order(comparison, is_plain ? PP_BY_SAMPLE : PP_BY_CHANGE, threshold,
				err) < 0)
		return op_failure(err->code);
	pp_tell_of_comparison(comparison, is_plain, log);
	if (comparison->pruned && !options->has_threshold)
		op_notice(log, "branches under %g%% are hidden; -t 0 shows them all", threshold);
	return 0;
}

static int write_comparison(struct pair *pair, const struct report *whole, FILE *out,
			    const struct op_log *log, struct op_error *err)
{
	struct pp_output output;

	if (open_side(pair, PP_OLD, whole, log, err) < 0 ||
	    open_side(pair, PP_NEW, whole, log, err) < 0 ||
	    build_comparison(pair, whole, log, err) < 0 ||
	    pp_output_open(&output, whole->options->output, out, err) < 0)
		return op_failure(err->code);

	const struct pp_writer writers[] = {
		{ output.stream, &pair->reports[PP_OLD].losses, &whole->ratios, log, err },
		{ output.stream, &pair->reports[PP_NEW].losses, &whole->ratios, log, err },
	};

	return pp_output_close(&output, whole->format->comparison(writers, &pair->comparison), err);
}

/*
 * The pair is on the heap: pages of a frame that are never touched end the kernel's copy of a
 * stack, and so would truncate every profile of us.
 */
static int compare_sides(const struct report *whole, FILE *out, const struct op_log *log,
			 struct op_error *err)
{
	OP_AUTO_FREE struct pair *pair = calloc(1, sizeof(*pair));

	if (!pair)
		return op_nomem(err);

	const int rc = write_comparison(pair, whole, out, log, err);

	drop_pair(pair);
	return rc;
}

/* It needs no session, but tells of the tables of one that is there. */
static int list_views(struct report *report, struct op_features *features, FILE *out,
		      const struct op_log *log, struct op_error *err)
{
	const bool has_session = pp_select(&report->selection, report->options, err) == 0;
	struct pp_output output;

	if (pp_output_open(&output, report->options->output, out, err) < 0)
		return op_failure(err->code);
	op_features_load_all(features, log);
	pp_list_views(output.stream, features, has_session ? report->selection.catalog : NULL);
	return pp_output_close(&output, 0, err);
}

int pp_report(const struct pp_options *given, struct op_features *features, FILE *out,
	      const struct op_log *log, struct op_error *err)
{
	struct pp_options settled = *given;
	const struct pp_options *options = &settled;
	OP_AUTO(drop_report) struct report report = { .options = options };
	struct format format = { 0 };

	if (options->format && strcmp(options->format, PP_HELP_VIEW) == 0)
		return list_formats(features, options->output, out, log, err);

	int rc = choose_format(&format, options->format, features, log, err);

	if (rc < 0)
		return rc;
	report.format = &format;
	settled.by_symbol |= implies_symbols(given, &format);
	if (options->view && strcmp(options->view, PP_HELP_VIEW) == 0)
		return list_views(&report, features, out, log, err);
	if (check_options(options, report.format, err) < 0)
		return op_failure(err->code);
	if (!options->fleet)
		pp_sessions_note_hidden(&options->spec, log);
	if (pp_compares(options))
		return compare_sides(&report, out, log, err);
	if (select_data(&report, log, err) < 0 ||
	    pp_losses_sum(&report.losses, &report.selection, err) < 0)
		return op_failure(err->code);
	op_vec_each(path, &report.selection.sessions)
		op_debug(log, OP_TOPIC_SFILE | OP_TOPIC_MISC, "reading %s", *path);

	/* Warnings come first, since a pipe into head ends us while writing. */
	rc = aggregate(&report, features, log, err);
	pp_losses_warn(&report.losses, &report.selection, log);
	return rc < 0 ? rc : write_out(&report, features, out, log, err);
}
