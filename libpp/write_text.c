/*
 * Symbol tables and call graphs in OProfile's layout, which scripts parse to the byte.
 *
 *	samples  %        image name               symbol name
 *	369      63.6207  libmix.so                mix_step
 */
#include <inttypes.h>
#include <limits.h>

#include <opscope/text.h>

#include "libpp/preamble.h"
#include "libpp/terminal.h"
#include "libpp/writers.h"

#define MANY_CLASSES 16
#define INDENT "  "

enum {
	VMA_WIDTH = 9,
	SAMPLES_WIDTH = 9,
	CUM_SAMPLES_WIDTH = 14,
	PERCENT_WIDTH = 9,
	CUM_PERCENT_WIDTH = 11,
	SOURCE_WIDTH = 28,
	NAME_WIDTH = 25,
	RULE_WIDTH = 79,
};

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

void pp_put_cell(FILE *out, const char *text, size_t width)
{
	size_t written = pp_text_width(text);

	op_put_printable(out, text);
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
	const struct pp_options *options = table->profile->options;

	if (table->with_image)
		pp_put_name_cell(table->out, options, image, NAME_WIDTH);
	if (table->with_app)
		pp_put_name_cell(table->out, options, app, NAME_WIDTH);
	pp_put_last_name(table->out, options, symbol);
}

/* gprof2dot and op2calltree read these two, and know every line and title. */
static bool is_parsed(const struct pp_options *options)
{
	return options->callgraph || options->details;
}

static int mean_width(const struct pp_profile *profile, size_t class)
{
	return pp_class_event(profile, class)->has_mean && !is_parsed(profile->options)
		       ? PP_MEAN_WIDTH + 2
		       : 0;
}

/* A class's first column, which is widened to hold its weights and its event's name. */
static int count_width(const struct symbol_table *table, size_t class)
{
	const struct pp_profile *profile = table->profile;
	const int width = SAMPLES_WIDTH + pp_extra_width(profile, class, SAMPLES_WIDTH - 2);
	const int name = (int)strnlen(pp_class_event(profile, class)->name, PP_TITLE_SIZE);

	return table->names_events
		       ? OP_MAX(width, name + 2 - PERCENT_WIDTH - mean_width(profile, class))
		       : width;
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
		const int width = count_width(table, i) + rest + mean_width(profile, i);

		pp_class_title(title, profile, &profile->classes.at[i], axis);
		if (i + 1 < profile->classes.count)
			pp_put_cell(table->out, text, (size_t)width);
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
	pp_mark(table->out, options, PP_MARK_TITLE);
	if (options->show_address)
		pp_put_cell(table->out, "vma", (size_t)table->vma_digits + 1);
	for (size_t class = 0; class < profile->classes.count; class ++) {
		const struct pp_event *event = pp_class_event(profile, class);
		const bool by_weight = pp_shows_weight(event) && !is_parsed(options);

		pp_put_cell(table->out, by_weight ? pp_count_title(event) : "samples",
			    (size_t)count_width(table, class));
		if (options->accumulated)
			pp_put_cell(table->out, by_weight ? "cum. weight" : "cum. samples",
				    CUM_SAMPLES_WIDTH);
		pp_put_cell(table->out, "%", PERCENT_WIDTH);
		if (options->accumulated)
			pp_put_cell(table->out, "cum. %", CUM_PERCENT_WIDTH);
		if (mean_width(profile, class))
			pp_put_cell(table->out, "mean", (size_t)mean_width(profile, class));
	}
	op_vec_each(ratio, table->ratios)
		pp_put_cell(table->out, ratio->name, (size_t)pp_ratio_width(ratio) + 2);
	if (options->debug_info)
		pp_put_name_cell(table->out, options, "linenr info", SOURCE_WIDTH);
	put_names(table, "image name",
		  pp_is_grouped(table->profile->options) ? "group" : "app name", "symbol name");
	fputc('\n', table->out);
}

/* Pads all cells but the last of a row that @ends here. */
static void put_figures(const struct symbol_table *table, const struct pp_row *row,
			struct tally *tallies, bool ends)
{
	const struct pp_profile *profile = table->profile;
	const struct pp_options *options = profile->options;
	char percent[PP_PERCENT_SIZE], mean[PP_QUOTIENT_SIZE];
	FILE *out = table->out;

	if (options->show_address)
		fprintf(out, "%0*" PRIx64 " ", table->vma_digits, row->address);
	for (size_t i = 0; i < profile->classes.count; i++) {
		const struct pp_amount amount = pp_row_amount(row, i);
		const struct pp_event *event = pp_class_event(profile, i);
		struct tally *tally = &tallies[i];
		const char *last = pp_format_percent(percent, amount.weight, tally->base);

		pp_amount_add(&tally->running, amount.samples, amount.weight);
		if (tallies == table->wholes)
			pp_mark_share(out, options, amount.weight, tally->base);
		put_count(out, pp_shown_count(event, amount), count_width(table, i));
		if (options->accumulated) {
			put_count(out, pp_shown_count(event, tally->running), CUM_SAMPLES_WIDTH);
			pp_put_cell(out, last, PERCENT_WIDTH);
			last = pp_format_percent(percent, tally->running.weight, tally->base);
		}
		if (ends && i + 1 == profile->classes.count)
			fputs(last, out);
		else
			pp_put_cell(out, last,
				    options->accumulated ? CUM_PERCENT_WIDTH : PERCENT_WIDTH);
		pp_mark(out, options, PP_MARK_PLAIN);
		if (mean_width(profile, i))
			pp_put_cell(out, pp_format_mean(mean, amount),
				    (size_t)mean_width(profile, i));
	}
}

const char *pp_format_source(char text[PP_SOURCE_SIZE], const struct pp_options *options,
			     struct pp_source source)
{
	if (!source.file)
		return "(no location information)";
	snprintf(text, PP_SOURCE_SIZE, "%.*s:%" PRIu32, PATH_MAX,
		 pp_shown_path(options, source.file), source.line);
	return text;
}

static void put_symbol_row(const struct symbol_table *table, const struct pp_row *row,
			   struct tally *tallies, const char *end)
{
	const struct pp_options *options = table->profile->options;
	char source[PP_SOURCE_SIZE], quotient[PP_QUOTIENT_SIZE];

	if (tallies == table->parts)
		fputs(INDENT, table->out);
	put_figures(table, row, tallies, false);
	op_vec_each(ratio, table->ratios)
		pp_put_cell(
			table->out,
			pp_format_quotient(quotient, pp_ratio_of(table->profile, ratio, row, NULL)),
			(size_t)pp_ratio_width(ratio) + 2);
	if (options->debug_info)
		pp_put_name_cell(table->out, options,
				 pp_format_source(source, options, row->source), SOURCE_WIDTH);
	put_names(table, pp_shown_path(options, row->image), pp_shown_app(options, row->app),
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
	char source[PP_SOURCE_SIZE];

	start_list(table, addresses, NULL);
	op_vec_each(address, &addresses) {
		fputs(options->callgraph ? INDENT INDENT : INDENT, table->out);
		put_figures(table, address, table->parts, !options->debug_info);
		if (options->debug_info)
			op_put_printable(table->out,
					 pp_format_source(source, options, address->source));
		fputc('\n', table->out);
	}
}

static void put_rule(FILE *out)
{
	pp_put_repeated(out, "", "-", RULE_WIDTH);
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
}

static void fit_columns(struct symbol_table *table, const struct pp_rows *rows)
{
	op_vec_each(row, rows) {
		table->with_image |= row->image != row->app;
		table->with_app |= row->app != table->profile->rows.at[0].app ||
				   pp_is_grouped(table->profile->options);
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

/* OProfile has no such line. Weights and means are not in its layout anyway. */
static bool names_events(const struct pp_profile *profile)
{
	const struct pp_options *options = profile->options;
	const size_t nr_classes = profile->classes.count;
	bool is_ours = !pp_may_be_parsed(options);

	for (size_t i = 0; i < nr_classes; i++)
		is_ours |= pp_shows_weight(pp_class_event(profile, i)) || mean_width(profile, i);
	return is_ours && !options->no_header && !is_parsed(options) &&
	       profile->classes.at[0].event != profile->classes.at[nr_classes - 1].event;
}

static int put_symbols(const struct pp_writer *writer, struct pp_profile *profile)
{
	FILE *out = writer->out;
	struct op_error *err = writer->err;
	const struct pp_options *options = profile->options;
	const size_t nr_classes = profile->classes.count;
	OP_AUTO_FREE struct tally *tallies = calloc(2 * nr_classes + 1, sizeof(*tallies));
	struct symbol_table table = { out, profile, .vma_digits = VMA_WIDTH - 1, .wholes = tallies,
				      .ratios = writer->ratios };

	if (!tallies)
		return op_nomem(err);
	table.parts = tallies + nr_classes;
	table.names_events = names_events(profile);
	for (size_t i = 0; i < nr_classes; i++)
		tallies[i].base = profile->classes.at[i].total.weight;
	if (may_gather(options) && pp_profile_gather_unnamed(profile, err) < 0)
		return op_failure(err->code);
	fit_columns(&table, &profile->rows);
	fit_columns(&table, &profile->parts);
	pp_profile_limit(profile);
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
		if (options->callgraph)
			put_rule(out);
	}
	return 0;
}

static void put_mean_legend(FILE *out, const struct pp_event *event)
{
	fputs("Mean of ", out);
	op_put_printable(out, event->name);
	fputs(" is in ", out);
	op_put_printable(out, event->unit);
	fputs(" a sample, and its percentages are of their sum\n", out);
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
	for (size_t i = 0; !profile->options->no_header && i < profile->classes.count; i++)
		if (mean_width(profile, i) &&
		    (!i || pp_class_event(profile, i) != pp_class_event(profile, i - 1)))
			put_mean_legend(writer->out, pp_class_event(profile, i));
	if (!profile->options->no_header && writer->ratios->count)
		pp_put_ratio_legend(writer, profile);
	if (profile->options->by_symbol)
		return put_symbols(writer, profile);
	return pp_text_summary(writer, profile);
}
