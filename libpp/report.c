#include "libpp/report.h"

#include "libpp/details.h"
#include "libpp/filter.h"
#include "libpp/lines.h"
#include "libpp/output.h"
#include "libpp/page.h"
#include "libpp/sessions.h"
#include "libpp/shape.h"
#include "libpp/timeline.h"
#include "libpp/write_compare.h"

struct report {
	const struct pp_options *options;
	const struct pp_format *format;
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

static bool is_filtered(const struct pp_options *options)
{
	return options->focus.count || options->ignore.count;
}

/* Binaries are opened, and stacks judged, only for the reports that ask. */
static int refine_selection(struct report *report, const struct op_log *log, struct op_error *err)
{
	const struct pp_options *options = report->options;
	struct pp_selection *selection = &report->selection;
	const enum pp_shape shape = pp_shape_of(options, report->format);
	const bool is_view = shape & (PP_AS_VIEW | PP_AS_FOREIGN | PP_AS_TRACE);

	/* Stacks are of one event, and have a notice of their own. */
	if (shape & (PP_AS_STACKS | PP_AS_TREE))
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
	switch (pp_shape_of(report->options, report->format)) {
	case PP_AS_TREE:
		return grow_tree(report, log, err);
	case PP_AS_VIEW:
		return run_view(report, features, log, err);
	case PP_AS_PAGE:
	case PP_AS_FOREIGN:
	case PP_AS_TRACE:
		return 0;
	case PP_AS_EXPORT:
		return pp_export_build(&report->export, selection,
				       report->format->nests_inlines || report->options->inlines,
				       report->format->export == pp_callgrind_export, log, err);
	case PP_AS_STACKS:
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

static int write_foreign(struct report *report, const struct pp_writer *writer)
{
	const struct pp_format *format = report->format;

	if (pp_view_export(&report->view, &report->selection, format->foreign, format->args,
			   writer->out, writer->err) < 0)
		return op_failure(writer->err->code);
	pp_filter_tell_misses(&report->filter, writer->log);
	op_vec_each(note, &report->view.notes)
		op_notice(writer->log, "%s", *note);
	return 0;
}

static int write_trace(struct report *report, const struct pp_writer *writer)
{
	const int rc = report->format->trace(writer, &report->selection);

	pp_filter_tell_misses(&report->filter, writer->log);
	return rc;
}

static int write_shape(struct report *report, struct op_features *features,
		       const struct pp_writer *writer)
{
	const struct pp_format *format = report->format;

	switch (pp_shape_of(report->options, format)) {
	case PP_AS_TREE:
		return format->tree(writer, &report->tree);
	case PP_AS_VIEW:
		return format->view(writer, &report->view);
	case PP_AS_PAGE:
		return format->page(writer, &report->selection, features);
	case PP_AS_FOREIGN:
		return write_foreign(report, writer);
	case PP_AS_TRACE:
		return write_trace(report, writer);
	case PP_AS_EXPORT:
		return format->export(writer, &report->export);
	case PP_AS_STACKS:
		return format->stacks(writer, &report->stacks);
	default:
		return format->profile(writer, &report->profile);
	}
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
	else
		rc = write_shape(report, features, &writer);
	return pp_output_close(&output, rc, err);
}

static int select_data(struct report *report, const struct op_log *log, struct op_error *err)
{
	const struct pp_options *options = report->options;
	const struct pp_format *format = report->format;
	struct pp_selection *selection = &report->selection;
	const bool reads_rows =
		(pp_shape_of(options, format) & (PP_AS_VIEW | PP_AS_FOREIGN | PP_AS_TRACE) &&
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

/* A pattern that matches on one side is not misspelt. */
static int open_sides(struct pair *pair, const struct report *whole, const struct op_log *log,
		      struct op_error *err)
{
	const struct pp_filter *old = &pair->reports[PP_OLD].filter,
			       *new = &pair->reports[PP_NEW].filter;

	if (open_side(pair, PP_OLD, whole, log, err) < 0 && !old->left_nothing)
		return op_failure(err->code);
	if (open_side(pair, PP_NEW, whole, log, err) < 0 &&
	    (!new->left_nothing || old->left_nothing))
		return op_failure(err->code);
	if (old->left_nothing || new->left_nothing)
		return pp_refuse_lone_side(old->left_nothing ? PP_NEW : PP_OLD, err);
	return 0;
}

static enum pp_compared compared_of(const struct report *whole)
{
	switch (pp_shape_of(whole->options, whole->format)) {
	case PP_AS_PAGE:
	case PP_AS_TREE:
		return PP_COMPARE_TREE;
	case PP_AS_STACKS:
		return PP_COMPARE_STACKS;
	case PP_AS_IMAGES:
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
	const double threshold = pp_is_tree(options) && !options->has_threshold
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

	if (open_sides(pair, whole, log, err) < 0 || build_comparison(pair, whole, log, err) < 0 ||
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
	struct pp_format format = { 0 };

	if (options->format && strcmp(options->format, PP_HELP_VIEW) == 0)
		return pp_list_formats(features, options->output, out, log, err);

	int rc = pp_choose_format(&format, options->format, features, log, err);

	if (rc < 0)
		return rc;
	report.format = &format;
	settled.by_symbol |= pp_implies_symbols(given, &format);
	if (options->view && strcmp(options->view, PP_HELP_VIEW) == 0)
		return list_views(&report, features, out, log, err);
	if (pp_check_options(options, report.format, err) < 0)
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
