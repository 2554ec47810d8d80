#include "libpp/report.h"

#include "libpp/output.h"
#include "libpp/sessions.h"
#include "libpp/writers.h"

/* A format writes either profiles or stacks. Only the shape that it takes is built. */
static const struct format {
	const char *name;
	int (*profile)(const struct pp_writer *writer, struct pp_profile *profile);
	int (*stacks)(const struct pp_writer *writer, const struct pp_stacks *stacks);
	int (*view)(const struct pp_writer *writer, const struct pp_view *view);
} formats[] = {
	{ "text", .profile = pp_text_profile, .view = pp_text_view },
	{ "json", .profile = pp_json_profile, .view = pp_json_view },
	{ "csv", .profile = pp_csv_profile, .view = pp_csv_view },
	{ "folded", .stacks = pp_folded_stacks },
};

struct report {
	const struct pp_options *options;
	const struct format *format;
	struct pp_selection selection;
	struct op_table losses;
	struct pp_profile profile;
	struct pp_stacks stacks;
	struct pp_view view;
};

static void drop_report(struct report *report)
{
	pp_view_free(&report->view);
	pp_stacks_free(&report->stacks);
	pp_profile_free(&report->profile);
	op_table_free(&report->losses);
	pp_selection_free(&report->selection);
}

static int choose_format(const char *name, struct op_error *err)
{
	const char *names[OP_COUNT_OF(formats) + 1] = { 0 };

	for (size_t i = 0; i < OP_COUNT_OF(formats); i++)
		names[i] = formats[i].name;
	return name ? pp_choose("--format", name, names, err) : 0;
}

/* The first option given that means nothing without symbols, or NULL. */
static const char *symbol_option(const struct pp_options *options)
{
	if (options->show_address)
		return "--show-address";
	if (options->accumulated)
		return "--accumulated";
	if (options->include_symbols.count)
		return "--include-symbols";
	if (options->exclude_symbols.count)
		return "--exclude-symbols";
	return pp_sorts_by(options, PP_SORT_VMA) ? "--sort=vma" : NULL;
}

/* Likewise for a view, which chooses and orders its own rows. */
static const char *row_option(const struct pp_options *options)
{
	if (options->nr_sort_keys)
		return "--sort";
	if (options->reverse)
		return "--reverse-sort";
	return options->threshold > 0 ? "--threshold" : symbol_option(options);
}

static int check_options(const struct pp_options *options, const struct format *format,
			 struct op_error *err)
{
	if (options->view && !format->view)
		return op_fail(err, EINVAL, "a view has no %s format; use text, json or csv",
			       format->name);
	if (options->view && row_option(options))
		return op_fail(err, EINVAL, "%s does not apply to a view; leave it out",
			       row_option(options));
	if (!options->by_symbol && !format->stacks && symbol_option(options))
		return op_fail(err, EINVAL, "%s applies to symbols; add -l",
			       symbol_option(options));
	return 0;
}

static int aggregate(struct report *report, struct op_features *features, const struct op_log *log,
		     struct op_error *err)
{
	struct pp_selection *selection = &report->selection;

	if (report->options->view) {
		if (pp_view_build(&report->view, selection, features, log, err) < 0)
			return op_failure(err->code);
		if (!report->view.nr_rows)
			op_notice(log, "view %s has no rows for this session and profile spec",
				  report->view.name);
		return 0;
	}
	if (!report->format->stacks)
		return pp_profile_build(&report->profile, selection, err);
	if (pp_stacks_build(&report->stacks, selection, err) < 0)
		return op_failure(err->code);
	if (selection->events.count > 1)
		op_notice(log, "these are the stacks of %s; choose another event with event:NAME",
			  selection->events.at[report->stacks.event].name);
	return 0;
}

static int write_out(struct report *report, FILE *out, const struct op_log *log,
		     struct op_error *err)
{
	struct pp_output output;
	int rc = pp_output_open(&output, report->options->output, out, err);

	if (rc < 0)
		return rc;

	const struct pp_writer writer = { output.stream, &report->losses, log, err };

	if (report->options->view)
		rc = report->format->view(&writer, &report->view);
	else if (report->format->stacks)
		rc = report->format->stacks(&writer, &report->stacks);
	else
		rc = report->format->profile(&writer, &report->profile);
	return pp_output_close(&output, rc, err);
}

int pp_report(const struct pp_options *options, struct op_features *features, FILE *out,
	      const struct op_log *log, struct op_error *err)
{
	OP_AUTO(drop_report) struct report report = { .options = options };
	int rc = choose_format(options->format, err);

	if (rc < 0)
		return rc;
	report.format = &formats[rc];
	if (check_options(options, report.format, err) < 0)
		return op_failure(err->code);
	pp_sessions_note_hidden(&options->spec, log);
	if (pp_select(&report.selection, options, err) < 0 ||
	    pp_losses_sum(&report.losses, &report.selection, err) < 0)
		return op_failure(err->code);
	op_vec_each(path, &report.selection.sessions)
		op_debug(log, OP_TOPIC_SFILE | OP_TOPIC_MISC, "reading %s", *path);

	/* Warnings come first, since a pipe into head ends us while writing. */
	rc = aggregate(&report, features, log, err);
	pp_losses_warn(&report.losses, &report.selection, log);
	return rc < 0 ? rc : write_out(&report, out, log, err);
}
