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
	RATIO_WIDTH = 8,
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

/* How much wider than usual a class's counts are. Weights are long. */
static int extra_width(const struct pp_profile *profile, size_t class, int usual)
{
	const struct pp_event *event = pp_class_event(profile, class);

	if (event->recorded)
		return 0;

	const int digits = snprintf(NULL, 0, "%" PRIu64, profile->classes.at[class].total.weight);

	return OP_MAX(digits - usual, 0);
}

/* ---- Ratios ---- */

#define QUOTIENT_SIZE 32

static const char *format_quotient(char text[QUOTIENT_SIZE], struct pp_quotient quotient)
{
	const double value = quotient.value;

	if (!quotient.is_known)
		return "-";
	if (quotient.is_rough)
		snprintf(text, QUOTIENT_SIZE, value >= 10 && value < 1e6 ? "~%.0f" : "~%.2g",
			 value);
	else
		snprintf(text, QUOTIENT_SIZE, value >= 99.95 && value < 1e6 ? "%.0f" : "%#.3g",
			 value);
	return text;
}

static int ratio_width(const struct pp_ratio *ratio)
{
	return OP_MAX((int)strlen(ratio->name), RATIO_WIDTH);
}

static void put_ratio_legend(const struct pp_writer *writer, const struct pp_profile *profile)
{
	const struct pp_event *events = profile->selection->events.at;
	char text[QUOTIENT_SIZE];
	FILE *out = writer->out;

	op_vec_each(ratio, writer->ratios) {
		fputs("Ratio ", out);
		op_put_printable(out, ratio->name);
		fprintf(out, " (%s) of ", ratio->description);
		op_put_printable(out, events[ratio->top].name);
		fputs(" to ", out);
		op_put_printable(out, events[ratio->bottom].name);
		fprintf(out, ", overall %s\n",
			format_quotient(text, pp_ratio_of(profile, ratio, NULL, NULL)));
	}
	fprintf(out,
		"Ratios from under %d samples of either event are marked ~, and from under %d left "
		"out\n",
		PP_SAMPLES_FOR_A_FIRM_RATIO, PP_SAMPLES_FOR_A_RATIO);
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

static void put_summary_axis(FILE *out, const struct pp_profile *profile, enum pp_axis axis)
{
	const bool several = profile->selection->events.count > 1;
	char title[PP_TITLE_SIZE];

	for (size_t i = 0; i < profile->classes.count; i++) {
		pp_class_title(title, profile, &profile->classes.at[i], axis);
		/* The name tells events apart, and the preamble has their counts. */
		if (several && axis == PP_AXIS_EVENT && strlen(title) > TITLE_WIDTH)
			op_copy_text(title, sizeof(title), pp_class_event(profile, i)->name);
		fprintf(out, "%*s", extra_width(profile, i, SAMPLES_WIDTH), "");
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
	for (size_t i = 0; i < profile->classes.count; i++) {
		const int extra = extra_width(profile, i, SAMPLES_WIDTH);

		fprintf(out, "%*s|      %%|", SAMPLES_WIDTH + extra,
			pp_count_title(pp_class_event(profile, i)));
		width += (size_t)(TITLE_WIDTH + extra + 1);
	}
	op_vec_each(ratio, writer->ratios) {
		fprintf(out, "%*s", ratio_width(ratio) - (int)strlen(ratio->name), "");
		op_put_printable(out, ratio->name);
		fputc('|', out);
		width += (size_t)ratio_width(ratio) + 1;
	}
	fputc('\n', out);
	put_repeated(out, indent, "-", width);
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
	char percent[PP_PERCENT_SIZE], quotient[QUOTIENT_SIZE];
	FILE *out = writer->out;

	if (app)
		fputc('\t', out);
	for (size_t class = 0; class < profile->classes.count; class ++) {
		const struct pp_amount amount = pp_row_amount(row, class);

		fprintf(out, "%*" PRIu64 " %s ",
			SAMPLES_WIDTH + extra_width(profile, class, SAMPLES_WIDTH),
			pp_shown_count(pp_class_event(profile, class), amount),
			pp_format_percent(percent, amount.weight, base_of(profile, app, class)));
	}
	op_vec_each(ratio, writer->ratios)
		fprintf(out, "%*s ", ratio_width(ratio),
			format_quotient(quotient, pp_ratio_of(profile, ratio, row, NULL)));
	op_put_printable(out, pp_shown_path(profile->options, row->image));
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

static int put_summary(const struct pp_writer *writer, const struct pp_profile *profile)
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
	const struct pp_ratios *ratios;
	bool names_events;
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

/* gprof2dot and op2calltree read these two, and know every line and title. */
static bool is_parsed(const struct pp_options *options)
{
	return options->callgraph || options->details;
}

/* A class's first column, which is widened to hold its weights and its event's name. */
static int count_width(const struct symbol_table *table, size_t class)
{
	const struct pp_profile *profile = table->profile;
	const int width = SAMPLES_WIDTH + extra_width(profile, class, SAMPLES_WIDTH - 2);
	const int name = (int)strnlen(pp_class_event(profile, class)->name, PP_TITLE_SIZE);

	return table->names_events ? OP_MAX(width, name + 2 - PERCENT_WIDTH) : width;
}

static void put_axis(const struct symbol_table *table, enum pp_axis axis)
{
	const struct pp_profile *profile = table->profile;
	const int rest =
		PERCENT_WIDTH +
		(profile->options->accumulated ? CUM_SAMPLES_WIDTH + CUM_PERCENT_WIDTH : 0);
	char title[PP_TITLE_SIZE];

	fprintf(table->out, "%*s", profile->options->show_address ? table->vma_digits + 1 : 0, "");
	for (size_t i = 0; i < profile->classes.count; i++) {
		const char *text = axis == PP_AXIS_EVENT ? pp_class_event(profile, i)->name : title;
		const int width = count_width(table, i) + rest;

		pp_class_title(title, profile, &profile->classes.at[i], axis);
		if (i + 1 < profile->classes.count)
			put_cell(table->out, text, (size_t)width);
		else
			op_put_printable(table->out, text);
	}
	fputc('\n', table->out);
}

static void put_symbol_titles(const struct symbol_table *table)
{
	const struct pp_profile *profile = table->profile;
	const struct pp_options *options = profile->options;
	const struct pp_axes axes = pp_profile_axes(profile);

	for (size_t i = 0; table->names_events && i < axes.count; i++)
		put_axis(table, axes.at[i]);
	if (options->show_address)
		put_cell(table->out, "vma", (size_t)table->vma_digits + 1);
	for (size_t class = 0; class < profile->classes.count; class ++) {
		const bool by_weight =
			!pp_class_event(profile, class)->recorded && !is_parsed(options);

		put_cell(table->out, by_weight ? "weight" : "samples",
			 (size_t)count_width(table, class));
		if (options->accumulated)
			put_cell(table->out, by_weight ? "cum. weight" : "cum. samples",
				 CUM_SAMPLES_WIDTH);
		put_cell(table->out, "%", PERCENT_WIDTH);
		if (options->accumulated)
			put_cell(table->out, "cum. %", CUM_PERCENT_WIDTH);
	}
	op_vec_each(ratio, table->ratios)
		put_cell(table->out, ratio->name, (size_t)ratio_width(ratio) + 2);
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
		const struct pp_event *event = pp_class_event(profile, i);
		struct tally *tally = &tallies[i];
		const char *last = pp_format_percent(percent, amount.weight, tally->base);

		pp_amount_add(&tally->running, amount.samples, amount.weight);
		put_count(out, pp_shown_count(event, amount), count_width(table, i));
		if (options->accumulated) {
			put_count(out, pp_shown_count(event, tally->running), CUM_SAMPLES_WIDTH);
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
	char source[SOURCE_SIZE], quotient[QUOTIENT_SIZE];

	if (tallies == table->parts)
		fputs(INDENT, table->out);
	put_figures(table, row, tallies, false);
	op_vec_each(ratio, table->ratios)
		put_cell(table->out,
			 format_quotient(quotient, pp_ratio_of(table->profile, ratio, row, NULL)),
			 (size_t)ratio_width(ratio) + 2);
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

static int put_symbols(const struct pp_writer *writer, struct pp_profile *profile)
{
	FILE *out = writer->out;
	struct op_error *err = writer->err;
	const struct pp_options *options = profile->options;
	const size_t nr_classes = profile->classes.count;
	OP_AUTO_FREE struct tally *tallies = calloc(2 * nr_classes, sizeof(*tallies));
	struct symbol_table table = { out, profile, .vma_digits = VMA_WIDTH - 1, .wholes = tallies,
				      .ratios = writer->ratios };

	if (!tallies)
		return op_nomem(err);
	table.parts = tallies + nr_classes;
	table.names_events =
		!options->no_header && !is_parsed(options) &&
		profile->classes.at[0].event != profile->classes.at[nr_classes - 1].event;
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
	if (!profile->options->no_header && writer->ratios->count)
		put_ratio_legend(writer, profile);
	if (profile->options->by_symbol)
		return put_symbols(writer, profile);
	return put_summary(writer, profile);
}
