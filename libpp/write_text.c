/*
 * Image summaries, symbol tables and call graphs in OProfile's layout, which scripts parse to the
 *byte.
 *
 *	cpu-clock:1000000|
 *	  samples|      %|
 *	------------------
 *	      580 100.000 demo
 *
 *	samples  %        image name               symbol name
 *	369      63.6207  libmix.so                mix_step
 */
#include <inttypes.h>
#include <limits.h>

#include "libop/text.h"
#include "libpp/preamble.h"
#include "libpp/writers.h"

#define MANY_CLASSES 16
#define INDENT "  "

enum {
	TITLE_WIDTH = 17,
	VMA_WIDTH = 9,
	SAMPLES_WIDTH = 9,
	CUM_SAMPLES_WIDTH = 14,
	PERCENT_WIDTH = 9,
	CUM_PERCENT_WIDTH = 11,
	SOURCE_WIDTH = 28,
	NAME_WIDTH = 25,
	RULE_WIDTH = 79,
};

const char *pp_format_percent(char text[PP_PERCENT_SIZE], uint64_t part, uint64_t whole)
{
	const double percent = pp_percent(part, whole);

	if (percent == 0)
		return "      0";
	if (percent >= 99.99995)
		return "100.000";
	snprintf(text, PP_PERCENT_SIZE, percent <= 0.001 ? "%7.1e" : "%7.4f", percent);
	return text;
}

/* ---- The image summary ---- */

static void put_title(FILE *out, char *title)
{
	/* Columns are counted in bytes, and a cut must not split a character. */
	for (char *at = title; *at; at++)
		if ((unsigned char)*at < ' ' || (unsigned char)*at > '~')
			*at = '?';
	if (strlen(title) > TITLE_WIDTH)
		fprintf(out, "%.*s...|", TITLE_WIDTH - 3, title);
	else
		fprintf(out, "%*s|", TITLE_WIDTH, title);
}

static void put_repeated(FILE *out, const char *indent, const char *text, size_t times)
{
	fputs(indent, out);
	while (times--)
		fputs(text, out);
	fputc('\n', out);
}

static void put_summary_titles(FILE *out, const struct pp_profile *profile, const char *indent)
{
	const struct pp_axes axes = pp_profile_axes(profile);
	char title[PP_TITLE_SIZE];

	if (profile->options->no_header)
		return;
	for (size_t i = 0; i < axes.count; i++) {
		fputs(indent, out);
		op_vec_each(class, &profile->classes) {
			pp_class_title(title, profile, class, axes.at[i]);
			put_title(out, title);
		}
		fputc('\n', out);
	}
	put_repeated(out, indent, "  samples|      %|", profile->classes.count);
	put_repeated(out, indent, "------------------", profile->classes.count);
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

static void put_summary_row(FILE *out, const struct pp_profile *profile, const struct pp_row *row,
			    const struct pp_row *app)
{
	char percent[PP_PERCENT_SIZE];

	if (app)
		fputc('\t', out);
	for (size_t class = 0; class < profile->classes.count; class ++) {
		const struct pp_amount amount = pp_row_amount(row, class);

		fprintf(out, "%9" PRIu64 " %s ", amount.samples,
			pp_format_percent(percent, amount.weight, base_of(profile, app, class)));
	}
	op_put_printable(out, pp_shown_path(profile->options, row->image));
	fputc('\n', out);
}

/* Each application's rows as a list, in their order. Links are indices + 1. */
struct chains {
	uint32_t *first; /* by the application's string */
	uint32_t *next;	 /* by row */
};

static void put_nested(FILE *out, const struct pp_profile *profile, const struct chains *chains,
		       const struct pp_row *app)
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
			put_summary_titles(out, profile, "\t");
		titled = true;
		put_summary_row(out, profile, row, app);
	}
}

static int put_summary(FILE *out, const struct pp_profile *profile, struct op_error *err)
{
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
	put_summary_titles(out, profile, "");
	op_vec_each(app, &apps) {
		if (!is_shown(profile, app, NULL))
			continue;
		put_summary_row(out, profile, app, NULL);
		put_nested(out, profile, &chains, app);
	}
	return 0;
}

/* ---- The symbol table ---- */

/* What a list's percentages are of, and how far it has come. */
struct tally {
	uint64_t base;
	struct pp_amount running;
};

struct symbol_table {
	FILE *out;
	const struct pp_profile *profile;
	bool with_image, with_app;
	int vma_digits;
	struct tally *wholes, *parts; /* by class */
};

static void put_cell(FILE *out, const char *text, size_t width)
{
	size_t written = op_put_printable(out, text);

	do
		fputc(' ', out);
	while (++written < width);
}

static void put_count(FILE *out, uint64_t count, int width)
{
	fprintf(out, "%-*" PRIu64 " ", width - 1, count);
}

static void put_names(const struct symbol_table *table, const char *image, const char *app,
		      const char *symbol)
{
	if (table->with_image)
		put_cell(table->out, image, NAME_WIDTH);
	if (table->with_app)
		put_cell(table->out, app, NAME_WIDTH);
	op_put_printable(table->out, symbol);
}

static void put_symbol_titles(const struct symbol_table *table)
{
	const struct pp_options *options = table->profile->options;

	if (options->show_address)
		put_cell(table->out, "vma", (size_t)table->vma_digits + 1);
	for (size_t class = 0; class < table->profile->classes.count; class ++) {
		put_cell(table->out, "samples", SAMPLES_WIDTH);
		if (options->accumulated)
			put_cell(table->out, "cum. samples", CUM_SAMPLES_WIDTH);
		put_cell(table->out, "%", PERCENT_WIDTH);
		if (options->accumulated)
			put_cell(table->out, "cum. %", CUM_PERCENT_WIDTH);
	}
	if (options->debug_info)
		put_cell(table->out, "linenr info", SOURCE_WIDTH);
	put_names(table, "image name", "app name", "symbol name");
	fputc('\n', table->out);
}

/* Pads all cells but the last of a row that @ends here. */
static void put_figures(const struct symbol_table *table, const struct pp_row *row,
			struct tally *tallies, bool ends)
{
	const struct pp_profile *profile = table->profile;
	const struct pp_options *options = profile->options;
	char percent[PP_PERCENT_SIZE];
	FILE *out = table->out;

	if (options->show_address)
		fprintf(out, "%0*" PRIx64 " ", table->vma_digits, row->address);
	for (size_t i = 0; i < profile->classes.count; i++) {
		const struct pp_amount amount = pp_row_amount(row, i);
		struct tally *tally = &tallies[i];
		const char *last = pp_format_percent(percent, amount.weight, tally->base);

		pp_amount_add(&tally->running, amount.samples, amount.weight);
		put_count(out, amount.samples, SAMPLES_WIDTH);
		if (options->accumulated) {
			put_count(out, tally->running.samples, CUM_SAMPLES_WIDTH);
			put_cell(out, last, PERCENT_WIDTH);
			last = pp_format_percent(percent, tally->running.weight, tally->base);
		}
		if (ends && i + 1 == profile->classes.count)
			fputs(last, out);
		else
			put_cell(out, last,
				 options->accumulated ? CUM_PERCENT_WIDTH : PERCENT_WIDTH);
	}
}

#define SOURCE_SIZE (PATH_MAX + sizeof(":4294967295"))

static const char *format_source(char text[SOURCE_SIZE], const struct pp_options *options,
				 struct pp_source source)
{
	if (!source.file)
		return "(no location information)";
	snprintf(text, SOURCE_SIZE, "%.*s:%" PRIu32, PATH_MAX, pp_shown_path(options, source.file),
		 source.line);
	return text;
}

static void put_symbol_row(const struct symbol_table *table, const struct pp_row *row,
			   struct tally *tallies, const char *end)
{
	const struct pp_options *options = table->profile->options;
	char source[SOURCE_SIZE];

	if (tallies == table->parts)
		fputs(INDENT, table->out);
	put_figures(table, row, tallies, false);
	if (options->debug_info)
		put_cell(table->out, format_source(source, options, row->source), SOURCE_WIDTH);
	put_names(table, pp_shown_path(options, row->image), pp_shown_path(options, row->app),
		  row->symbol->label);
	if (row->symbol->inlined)
		fputs(PP_INLINED_MARK, table->out);
	fputs(end, table->out);
}

/* Starts an indented list of @parts, and of @self if there is one. */
static void start_list(const struct symbol_table *table, struct pp_span parts,
		       const struct pp_row *self)
{
	const struct pp_profile *profile = table->profile;

	for (size_t i = 0; i < profile->classes.count; i++) {
		uint64_t sum = self ? pp_row_amount(self, i).weight : 0;

		op_vec_each(part, &parts)
			sum += pp_row_amount(part, i).weight;
		table->parts[i] = (struct tally){
			.base = profile->options->global_percent ? table->wholes[i].base : sum,
		};
	}
}

static void put_addresses(const struct symbol_table *table, const struct pp_row *row)
{
	const struct pp_options *options = table->profile->options;
	const struct pp_span addresses = pp_row_parts(table->profile, row, PP_ADDRESS);
	char source[SOURCE_SIZE];

	start_list(table, addresses, NULL);
	op_vec_each(address, &addresses) {
		fputs(INDENT, table->out);
		put_figures(table, address, table->parts, !options->debug_info);
		if (options->debug_info)
			op_put_printable(table->out,
					 format_source(source, options, address->source));
		fputc('\n', table->out);
	}
}

static void put_rule(FILE *out)
{
	put_repeated(out, "", "-", RULE_WIDTH);
}

/* The heaviest caller and callee lie next to the symbol. */
static void put_block(const struct symbol_table *table, const struct pp_row *row)
{
	const struct pp_span callers = pp_row_parts(table->profile, row, PP_CALLER);
	const struct pp_span callees = pp_row_parts(table->profile, row, PP_CALLEE);
	const double threshold = table->profile->options->threshold;

	start_list(table, callers, NULL);
	for (size_t i = callers.count; i--;)
		if (callers.at[i].peak >= threshold)
			put_symbol_row(table, &callers.at[i], table->parts, "\n");
	put_symbol_row(table, row, table->wholes, "\n");
	start_list(table, callees, row);
	op_vec_each(callee, &callees)
		if (callee->peak >= threshold)
			put_symbol_row(table, callee, table->parts, "\n");
	put_symbol_row(table, row, table->parts, " [self]\n");
	put_rule(table->out);
}

static void fit_columns(struct symbol_table *table, const struct pp_rows *rows)
{
	op_vec_each(row, rows) {
		table->with_image |= row->image != row->app;
		table->with_app |= row->app != table->profile->rows.at[0].app;
		if (row->address > UINT32_MAX)
			table->vma_digits = 16;
	}
}

/* Whoever asks for addresses, or for what lies at them, wants each of them. */
static bool may_gather(const struct pp_options *options)
{
	return !options->show_address && !options->callgraph && !options->details &&
	       !options->debug_info && !pp_sorts_by(options, PP_SORT_VMA) &&
	       !options->include_symbols.count;
}

static int put_symbols(FILE *out, struct pp_profile *profile, struct op_error *err)
{
	const struct pp_options *options = profile->options;
	const size_t nr_classes = profile->classes.count;
	OP_AUTO_FREE struct tally *tallies = calloc(2 * nr_classes, sizeof(*tallies));
	struct symbol_table table = { out, profile, .vma_digits = VMA_WIDTH - 1,
				      .wholes = tallies };

	if (!tallies)
		return op_nomem(err);
	table.parts = tallies + nr_classes;
	for (size_t i = 0; i < nr_classes; i++)
		tallies[i].base = profile->classes.at[i].total.weight;
	if (may_gather(options) && pp_profile_gather_unnamed(profile, err) < 0)
		return op_failure(err->code);
	fit_columns(&table, &profile->rows);
	fit_columns(&table, &profile->parts);
	if (!options->no_header)
		put_symbol_titles(&table);
	if (options->callgraph)
		put_rule(out);
	op_vec_each(row, &profile->rows) {
		if (row->peak < options->threshold)
			continue;
		if (options->callgraph)
			put_block(&table, row);
		else
			put_symbol_row(&table, row, table.wholes, "\n");
		if (options->details)
			put_addresses(&table, row);
	}
	return 0;
}

int pp_text_profile(const struct pp_writer *writer, struct pp_profile *profile)
{
	if (profile->classes.count > MANY_CLASSES)
		op_notice(writer->log,
			  "the report has %zu columns; for fewer use --merge=tgid,cpu, or event:, "
			  "tid: or cpu:",
			  profile->classes.count);
	if (!profile->options->no_header)
		pp_put_preamble(writer->out, profile);
	if (profile->options->by_symbol)
		return put_symbols(writer->out, profile, writer->err);
	return put_summary(writer->out, profile, writer->err);
}
