/*
 * The summary of applications and images in OProfile's layout, which scripts parse to the byte.
 *
 *	cpu-clock:1000000|
 *	  samples|      %|
 *	------------------
 *	      580 100.000 demo
 */
#include <inttypes.h>

#include <opscope/text.h>

#include "libpp/preamble.h"
#include "libpp/terminal.h"
#include "libpp/writers.h"

#define SAMPLES_WIDTH 9

static void put_title(FILE *out, char *title)
{
	/* Columns are counted in bytes, and a cut must not split a character. */
	for (char *at = title; *at; at++)
		if ((unsigned char)*at < ' ' || (unsigned char)*at > '~')
			*at = '?';
	if (strlen(title) > PP_TITLE_WIDTH)
		fprintf(out, "%.*s...|", PP_TITLE_WIDTH - 3, title);
	else
		fprintf(out, "%*s|", PP_TITLE_WIDTH, title);
}

static int mean_width(const struct pp_profile *profile, size_t class)
{
	return pp_class_event(profile, class)->has_mean ? PP_MEAN_WIDTH + 1 : 0;
}

static void put_summary_axis(FILE *out, const struct pp_profile *profile, enum pp_axis axis)
{
	char title[PP_TITLE_SIZE];

	for (size_t i = 0; i < profile->classes.count; i++) {
		pp_class_title(title, profile, &profile->classes.at[i], axis);
		fprintf(out, "%*s",
			pp_extra_width(profile, i, SAMPLES_WIDTH) + mean_width(profile, i), "");
		put_title(out, title);
	}
	fputc('\n', out);
}

static void put_summary_titles(const struct pp_writer *writer, const struct pp_profile *profile,
			       const char *indent)
{
	const struct pp_axes axes = pp_profile_axes(profile);
	FILE *out = writer->out;
	size_t width = 0;

	if (profile->options->no_header)
		return;
	for (size_t i = 0; i < axes.count; i++) {
		fputs(indent, out);
		put_summary_axis(out, profile, axes.at[i]);
	}
	fputs(indent, out);
	pp_mark(out, profile->options, PP_MARK_TITLE);
	for (size_t i = 0; i < profile->classes.count; i++) {
		const int extra = pp_extra_width(profile, i, SAMPLES_WIDTH);

		fprintf(out, "%*s|      %%|", SAMPLES_WIDTH + extra,
			pp_count_title(pp_class_event(profile, i)));
		if (mean_width(profile, i))
			fprintf(out, "%*s|", PP_MEAN_WIDTH, "mean");
		width += (size_t)(PP_TITLE_WIDTH + extra + 1 + mean_width(profile, i));
	}
	op_vec_each(ratio, writer->ratios) {
		fprintf(out, "%*s", pp_ratio_width(ratio) - (int)strlen(ratio->name), "");
		op_put_printable(out, ratio->name);
		fputc('|', out);
		width += (size_t)pp_ratio_width(ratio) + 1;
	}
	fputc('\n', out);
	pp_put_repeated(out, indent, "-", width);
}

/* What a percentage is of: the application @app, or the whole class if that is NULL. */
static uint64_t base_of(const struct pp_profile *profile, const struct pp_row *app, size_t class)
{
	if (!app || profile->options->global_percent)
		return profile->classes.at[class].total.weight;
	return pp_row_amount(app, class).weight;
}

static bool is_shown(const struct pp_profile *profile, const struct pp_row *row,
		     const struct pp_row *app)
{
	for (const struct pp_cell *cell = row->cells; cell < row->cells + row->nr_cells; cell++)
		if (pp_percent(cell->amount.weight, base_of(profile, app, cell->class)) >=
		    profile->options->threshold)
			return true;
	return false;
}

static void put_summary_row(const struct pp_writer *writer, const struct pp_profile *profile,
			    const struct pp_row *row, const struct pp_row *app)
{
	char percent[PP_PERCENT_SIZE], quotient[PP_QUOTIENT_SIZE];
	FILE *out = writer->out;

	if (app)
		fputc('\t', out);
	for (size_t class = 0; class < profile->classes.count; class ++) {
		const struct pp_amount amount = pp_row_amount(row, class);

		pp_mark_share(out, profile->options, amount.weight, base_of(profile, NULL, class));
		fprintf(out, "%*" PRIu64 " %s ",
			SAMPLES_WIDTH + pp_extra_width(profile, class, SAMPLES_WIDTH),
			pp_shown_count(pp_class_event(profile, class), amount),
			pp_format_percent(percent, amount.weight, base_of(profile, app, class)));
		pp_mark(out, profile->options, PP_MARK_PLAIN);
		if (mean_width(profile, class))
			fprintf(out, "%*s ", PP_MEAN_WIDTH, pp_format_mean(quotient, amount));
	}
	op_vec_each(ratio, writer->ratios)
		fprintf(out, "%*s ", pp_ratio_width(ratio),
			pp_format_quotient(quotient, pp_ratio_of(profile, ratio, row, NULL)));
	pp_put_last_name(out, profile->options,
			 (app ? pp_shown_path : pp_shown_app)(profile->options, row->image));
	fputc('\n', out);
}

/* Each application's rows as a list, in their order. Links are indices + 1. */
struct chains {
	uint32_t *first; /* by the application's string */
	uint32_t *next;	 /* by row */
};

static void put_nested(const struct pp_writer *writer, const struct pp_profile *profile,
		       const struct chains *chains, const struct pp_row *app)
{
	const uint32_t first = chains->first[app->cells->app];
	bool titled = false;

	if (!chains->next[first - 1] && profile->rows.at[first - 1].image == app->app)
		return;
	for (uint32_t link = first; link; link = chains->next[link - 1]) {
		const struct pp_row *row = &profile->rows.at[link - 1];

		if (!is_shown(profile, row, app))
			continue;
		if (!titled)
			put_summary_titles(writer, profile, "\t");
		titled = true;
		put_summary_row(writer, profile, row, app);
	}
}

int pp_text_summary(const struct pp_writer *writer, const struct pp_profile *profile)
{
	struct op_error *err = writer->err;
	const uint32_t nr_strings = op_pool_count(&profile->selection->catalog->strings);
	OP_AUTO_FREE uint32_t *links = calloc(nr_strings + profile->rows.count, sizeof(*links));
	OP_AUTO(pp_rows_free) struct pp_rows apps = { 0 };

	if (!links || pp_profile_apps(profile, &apps, err) < 0)
		return op_nomem(err);

	const struct chains chains = { links, links + nr_strings };

	for (uint32_t link = (uint32_t)profile->rows.count; link; link--) {
		uint32_t *first = &chains.first[profile->rows.at[link - 1].cells->app];

		chains.next[link - 1] = *first;
		*first = link;
	}
	put_summary_titles(writer, profile, "");
	op_vec_each(app, &apps) {
		if (!is_shown(profile, app, NULL))
			continue;
		put_summary_row(writer, profile, app, NULL);
		put_nested(writer, profile, &chains, app);
	}
	return 0;
}
