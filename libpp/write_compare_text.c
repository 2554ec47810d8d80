/*
 * A comparison as text. A plain one has OProfile's layout, which lacks "weight %" and "real".
 *
 *	samples  %        diff %    weight %  real  symbol name
 *	603      63.3403  +69.7782  +71.0000  SW    leaf
 *	1        ---      ---       ---             getpagesize
 */
#include <inttypes.h>
#include <limits.h>
#include <math.h>

#include <opscope/text.h>

#include "libpp/preamble.h"
#include "libpp/terminal.h"
#include "libpp/write_compare.h"

#define STEP 3		/* characters of indentation for a fork */
#define LIKE_LENGTH 1.5 /* runs that differ by more get a hint */
#define CHANGE_SIZE 32
#define SUMMARY_SIZE 256

enum {
	SAMPLES_WIDTH = 9,
	CUM_SAMPLES_WIDTH = 14,
	PERCENT_WIDTH = 9,
	CUM_PERCENT_WIDTH = 11,
	CHANGE_WIDTH = 10,
	MARK_WIDTH = 6,
	SOURCE_WIDTH = 28,
	NAME_WIDTH = 25,
	RULE_WIDTH = 79,
};

struct table {
	FILE *out;
	const struct pp_comparison *comparison;
	const struct pp_options *options;
	bool is_plain, with_image, with_app;
	int vma_digits;
	struct pp_amount *running; /* by class */
};

static const char *format_change(char text[CHANGE_SIZE], const struct pp_difference *row,
				 double change)
{
	if (!pp_is_on(row, PP_NEW) && pp_is_on(row, PP_OLD))
		return "---";
	if (!pp_is_on(row, PP_NEW) || change == 0)
		return "      0";
	if (!isfinite(change))
		return "+++";
	if (fabs(change) <= 0.001 || fabs(change) >= 99999.5)
		snprintf(text, CHANGE_SIZE, "%+7.1e", change);
	else if (fabs(change) < 99.99995)
		snprintf(text, CHANGE_SIZE, "%+7.4f", change);
	else
		snprintf(text, CHANGE_SIZE, "%+#.6g", change);
	return text;
}

static const char *mark_of(const struct pp_difference *row)
{
	if (row->share_differs)
		return row->weight_differs ? "SW" : "S";
	return row->weight_differs ? "W" : "";
}

static void put_count(const struct table *table, const struct pp_compared_class *class, size_t side,
		      struct pp_amount amount, int width)
{
	const struct pp_selection *selection = table->comparison->sides[side].selection;

	fprintf(table->out, "%-*" PRIu64 " ", width - 1,
		pp_shown_count(&selection->events.at[class->events[side]], amount));
}

static size_t nr_classes(const struct pp_comparison *comparison)
{
	return comparison->classes.count ?: 1;
}

/* A comparison without classes is shown as one. */
static struct pp_compared_class class_at(const struct pp_comparison *comparison, size_t i)
{
	const struct pp_tally *totals = comparison->total.tallies;

	if (comparison->classes.count)
		return comparison->classes.at[i];
	return (struct pp_compared_class){
		{ comparison->sides[PP_OLD].event, comparison->sides[PP_NEW].event },
		OPDB_ALL,
		{ totals[PP_OLD].amount, totals[PP_NEW].amount },
	};
}

/* It has no marks, since classes are not judged. */
static struct pp_difference part_in(const struct pp_comparison *comparison,
				    const struct pp_difference *row, uint32_t class)
{
	const struct pp_compared_cell key = { op_table_id(&comparison->differences, row),
					      .class = class };
	const struct pp_compared_cell *cell = op_table_find(&comparison->cells, &key);
	struct pp_difference part = { .parent = row->parent };

	for (size_t side = 0; cell && side < PP_NR_SIDES; side++)
		part.tallies[side].amount = cell->amounts[side];
	return part;
}

/* Only a change that exceeds noise is coloured. */
static void put_change(const struct table *table, const struct pp_difference *row, double change,
		       bool is_real)
{
	char text[CHANGE_SIZE];

	if (is_real)
		pp_mark(table->out, table->options, change < 0 ? PP_MARK_BETTER : PP_MARK_HOT);
	pp_put_cell(table->out, format_change(text, row, change), CHANGE_WIDTH);
	pp_mark(table->out, table->options, PP_MARK_PLAIN);
}

static void put_figures(struct table *table, const struct pp_difference *row, size_t index)
{
	const struct pp_comparison *comparison = table->comparison;
	const bool is_gone = pp_is_on(row, PP_OLD) && !pp_is_on(row, PP_NEW);
	const size_t side = is_gone ? PP_OLD : PP_NEW;
	const struct pp_amount now = row->tallies[PP_NEW].amount;
	const struct pp_compared_class class = class_at(comparison, index);
	const uint64_t whole = class.totals[PP_NEW].weight;
	const double old_share =
		pp_percent(row->tallies[PP_OLD].amount.weight, class.totals[PP_OLD].weight);
	struct pp_amount *running = &table->running[index];
	char text[CHANGE_SIZE];
	FILE *out = table->out;

	if (row->parent == PP_NONE)
		pp_amount_add(running, now.samples, now.weight);
	put_count(table, &class, side, row->tallies[side].amount, SAMPLES_WIDTH);
	if (table->options->accumulated)
		put_count(table, &class, PP_NEW, *running, CUM_SAMPLES_WIDTH);
	pp_put_cell(out, is_gone ? "---" : pp_format_percent(text, now.weight, whole),
		    PERCENT_WIDTH);
	if (table->options->accumulated)
		pp_put_cell(out, pp_format_percent(text, running->weight, whole),
			    CUM_PERCENT_WIDTH);
	put_change(table, row, pp_change(old_share, pp_percent(now.weight, whole)),
		   row->share_differs);
	if (table->is_plain)
		return;
	put_change(table, row, pp_weight_change(comparison, row), row->weight_differs);
	pp_put_cell(out, mark_of(row), MARK_WIDTH);
}

static void put_place_and_figures(struct table *table, const struct pp_difference *row)
{
	const struct pp_symbol *symbol = pp_code_symbol(table->comparison, row->code);
	char source[PP_SOURCE_SIZE];

	if (table->options->show_address)
		fprintf(table->out, "%0*" PRIx64 " ", table->vma_digits,
			symbol ? symbol->address : 0);
	if (!table->comparison->classes.count)
		put_figures(table, row, 0);
	for (uint32_t i = 0; i < table->comparison->classes.count; i++) {
		const struct pp_difference part = part_in(table->comparison, row, i);

		put_figures(table, &part, i);
	}
	if (table->options->debug_info)
		pp_put_name_cell(
			table->out, table->options,
			pp_format_source(source, table->options,
					 symbol ? symbol->source : (struct pp_source){ 0 }),
			SOURCE_WIDTH);
}

static void put_label(const struct table *table, uint32_t id)
{
	const struct pp_comparison *comparison = table->comparison;
	const struct pp_code *code = &comparison->codes.at[id];
	const struct pp_symbol *symbol = pp_code_symbol(comparison, id);
	const char *label = pp_code_label(comparison, id), *old = code->names[PP_OLD];

	pp_put_last_name(table->out, table->options, label);
	if (symbol && symbol->inlined)
		fputs(PP_INLINED_MARK, table->out);
	if (table->is_plain || !old)
		return;
	if (pp_code_is_image(comparison, id) && !code->is_group)
		old = pp_shown_path(table->options, old);
	if (strcmp(old, label) != 0) {
		fputs(" (was ", table->out);
		op_put_printable(table->out, old);
		fputc(')', table->out);
	}
	if (code->is_guess)
		fputs(" (paired by guess)", table->out);
}

static void put_row(struct table *table, const struct pp_difference *row, const char *end)
{
	const struct pp_comparison *comparison = table->comparison;

	put_place_and_figures(table, row);
	if (table->with_image)
		pp_put_name_cell(table->out, table->options,
				 pp_code_label(comparison, comparison->codes.at[row->code].image),
				 NAME_WIDTH);
	if (table->with_app)
		pp_put_name_cell(table->out, table->options, pp_code_label(comparison, row->app),
				 NAME_WIDTH);
	put_label(table, row->code);
	fputs(end, table->out);
}

static void put_relatives(struct table *table, size_t first, enum pp_relation relation)
{
	const struct pp_comparison *comparison = table->comparison;

	for (size_t i = first; i < comparison->rows.count; i++) {
		const struct pp_difference *row = pp_difference(comparison, comparison->rows.at[i]);

		if (row->parent == PP_NONE)
			break;
		if (row->relation != relation)
			continue;
		fputs("  ", table->out);
		put_row(table, row, relation == PP_TOTAL ? " [total]\n" : "\n");
	}
}

static void put_list(struct table *table)
{
	const struct pp_comparison *comparison = table->comparison;
	const bool has_blocks = comparison->shape == PP_COMPARE_CALLS;

	if (has_blocks)
		pp_put_repeated(table->out, "", "-", RULE_WIDTH);
	for (size_t i = 0; i < comparison->rows.count; i++) {
		const struct pp_difference *row = pp_difference(comparison, comparison->rows.at[i]);

		if (row->parent != PP_NONE)
			continue;
		put_relatives(table, i + 1, PP_CALLER);
		put_row(table, row, "\n");
		put_relatives(table, i + 1, PP_CALLEE);
		put_relatives(table, i + 1, PP_TOTAL);
		if (has_blocks)
			pp_put_repeated(table->out, "", "-", RULE_WIDTH);
	}
}

/* The image is named where it changes. */
static void put_branch_name(const struct table *table, const struct pp_difference *row)
{
	const struct pp_comparison *comparison = table->comparison;
	const struct pp_code *codes = comparison->codes.at;
	const struct pp_symbol *symbol = pp_code_symbol(comparison, row->code);
	const uint32_t image = codes[row->code].image;
	const char *name = pp_code_label(comparison, image);

	put_label(table, row->code);
	if (image != row->code && (!symbol || symbol->raw) &&
	    (row->parent == PP_NONE ||
	     codes[pp_difference(comparison, row->parent)->code].image != image)) {
		fputs(name[0] == '[' ? "  " : "  (", table->out);
		op_put_printable(table->out, name);
		fputs(name[0] == '[' ? "" : ")", table->out);
	}
	fputc('\n', table->out);
}

static int put_tree(struct table *table)
{
	const struct pp_comparison *comparison = table->comparison;
	/* By depth: how much of the margin leads the children of the last row there. */
	OP_AUTO_FREE size_t *widths = calloc(comparison->rows.count + 1, sizeof(*widths));
	OP_AUTO_FREE char *margin = calloc(comparison->rows.count + 1, STEP);

	if (!widths || !margin)
		return -ENOMEM;
	op_vec_each(id, &comparison->rows) {
		const struct pp_difference *row = pp_difference(comparison, *id);
		size_t width = row->depth ? widths[row->depth - 1] : 0;

		if (!row->depth && !row->is_first)
			fputc('\n', table->out);
		put_place_and_figures(table, row);
		fwrite(margin, 1, width, table->out);
		if (row->depth && !(row->is_first && row->is_last)) {
			fputs(row->is_last ? "`- " : "|- ", table->out);
			memset(margin + width, ' ', STEP);
			margin[width] = row->is_last ? ' ' : '|';
			width += STEP;
		}
		widths[row->depth] = width;
		put_branch_name(table, row);
	}
	return 0;
}

static const char *last_title(const struct pp_comparison *comparison)
{
	if (comparison->shape == PP_COMPARE_TREE)
		return comparison->options->bottom_up ? "function, then its callers"
						      : "function, then its callees";
	return comparison->shape == PP_COMPARE_IMAGES ? "image name" : "symbol name";
}

static void put_class_titles(const struct table *table, size_t index)
{
	const struct pp_selection *new = table->comparison->sides[PP_NEW].selection;
	const uint32_t event = class_at(table->comparison, index).events[PP_NEW];
	const struct {
		bool is_shown;
		const char *title;
		size_t width;
	} columns[] = {
		{ true, pp_count_title(&new->events.at[event]), SAMPLES_WIDTH },
		{ table->options->accumulated, "cum. samples", CUM_SAMPLES_WIDTH },
		{ true, "%", PERCENT_WIDTH },
		{ table->options->accumulated, "cum. %", CUM_PERCENT_WIDTH },
		{ true, "diff %", CHANGE_WIDTH },
		{ !table->is_plain, "weight %", CHANGE_WIDTH },
		{ !table->is_plain, "real", MARK_WIDTH },
	};

	for (size_t i = 0; i < OP_COUNT_OF(columns); i++)
		if (columns[i].is_shown)
			pp_put_cell(table->out, columns[i].title, columns[i].width);
}

static void put_titles(const struct table *table)
{
	const struct pp_options *options = table->options;

	pp_mark(table->out, options, PP_MARK_TITLE);
	if (options->show_address)
		pp_put_cell(table->out, "vma", (size_t)table->vma_digits + 1);
	for (size_t i = 0; i < nr_classes(table->comparison); i++)
		put_class_titles(table, i);
	if (options->debug_info)
		pp_put_name_cell(table->out, options, "linenr info", SOURCE_WIDTH);
	if (table->with_image)
		pp_put_name_cell(table->out, options, "image name", NAME_WIDTH);
	if (table->with_app)
		pp_put_name_cell(table->out, options, pp_is_grouped(options) ? "group" : "app name",
				 NAME_WIDTH);
	fprintf(table->out, "%s\n", last_title(table->comparison));
}

static const char *summarize(char text[SUMMARY_SIZE], const struct pp_comparison *comparison)
{
	const double change = pp_weight_change(comparison, &comparison->total);

	snprintf(text, SUMMARY_SIZE, "%s %+.1f%%, %s sampling noise; %zu of %zu rows exceed it",
		 comparison->per_second ? "weight per second" : "total weight", change,
		 comparison->total.weight_differs ? "beyond" : "within", comparison->nr_marked,
		 comparison->nr_judged);
	return text;
}

/* Every event has the same CPUs, so those are listed once. */
static void put_classes(FILE *out, const struct pp_comparison *comparison)
{
	const struct pp_compared_side *new = &comparison->sides[PP_NEW];

	op_vec_each(class, &comparison->classes)
		if (class > comparison->classes.at &&
		    class->events[PP_NEW] != class[-1].events[PP_NEW])
			pp_put_event(out, new->selection,
				     &new->selection->events.at[class->events[PP_NEW]]);
	op_vec_each(class, &comparison->classes)
		if (class->events[PP_NEW] == new->event &&class->cpu != OPDB_ALL)
			fprintf(out, "Samples on CPU %" PRIu32 "\n", class->cpu);
}

static void put_preamble(const struct table *table)
{
	const struct pp_comparison *comparison = table->comparison;
	const struct pp_compared_side *sides = comparison->sides;
	char text[SUMMARY_SIZE], span[PP_WINDOW_TEXT];

	pp_put_counted(table->out, sides[PP_NEW].selection, sides[PP_NEW].event);
	put_classes(table->out, comparison);
	if (table->is_plain)
		return;
	for (size_t side = 0; side < PP_NR_SIDES; side++) {
		const struct pp_window *window = &sides[side].selection->window;
		const size_t hosts = sides[side].selection->nr_hosts;

		fprintf(table->out, "%s: %" PRIu64 " samples in %.2f s",
			side == PP_OLD ? "Old" : "New",
			comparison->total.tallies[side].amount.samples, sides[side].seconds);
		if (hosts)
			fprintf(table->out, " of %zu host%s", hosts, hosts == 1 ? "" : "s");
		if (pp_window_is_bounded(window) || hosts)
			fprintf(table->out, ", %s", pp_window_text(span, window));
		fputc('\n', table->out);
	}
	fprintf(table->out, "Change: %s, in share (S) or in weight (W)\n",
		summarize(text, comparison));
}

int pp_text_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison)
{
	OP_AUTO_FREE struct pp_amount *running = calloc(nr_classes(comparison), sizeof(*running));
	struct table table = { writers->out,	    comparison,
			       comparison->options, pp_is_plain_diff(comparison),
			       .vma_digits = 8,	    .running = running };

	if (!running)
		return op_nomem(writers->err);
	op_table_each(struct pp_difference, row, &comparison->differences) {
		const struct pp_symbol *symbol = pp_code_symbol(comparison, row->code);

		table.with_app |= row->app != pp_difference(comparison, 0)->app;
		table.with_image |= comparison->shape != PP_COMPARE_IMAGES && row->app != PP_NONE &&
				    comparison->codes.at[row->code].image != row->app;
		if (symbol && symbol->address > UINT32_MAX)
			table.vma_digits = 16;
	}
	if (!table.options->no_header) {
		put_preamble(&table);
		put_titles(&table);
	}
	if (comparison->shape == PP_COMPARE_TREE)
		return put_tree(&table) < 0 ? op_nomem(writers->err) : 0;
	put_list(&table);
	return 0;
}

static void tell_of_events(const struct pp_comparison *comparison, const struct op_log *log)
{
	const struct pp_event *old = pp_compared_event(comparison, PP_OLD);
	const struct pp_event *new = pp_compared_event(comparison, PP_NEW);

	if (class_at(comparison, nr_classes(comparison) - 1).events[PP_NEW] !=
	    comparison->sides[PP_NEW].event)
		op_notice(log, "rows are sorted and judged by %s", new->name);
	else if (comparison->sides[PP_OLD].selection->events.count > 1 ||
		 comparison->sides[PP_NEW].selection->events.count > 1)
		op_notice(log, "this compares %s; choose another event with event:NAME", new->name);
	if (old->flags != new->flags)
		op_notice(log, "the sides differ in whether they count kernel and user code; "
			       "record both alike, or leave the kernel out with image-exclude:");
	if (!old->recorded || !new->recorded)
		op_notice(log,
			  "%s has no samples of its own to judge noise by, so nothing is marked",
			  new->name);
}

void pp_tell_of_comparison(const struct pp_comparison *comparison, bool sums_up,
			   const struct op_log *log)
{
	const double old = comparison->sides[PP_OLD].seconds;
	const double new = comparison->sides[PP_NEW].seconds;
	char text[SUMMARY_SIZE];

	tell_of_events(comparison, log);
	if (!comparison->per_second && !comparison->options->per &&
	    fmax(old, new) > LIKE_LENGTH * fmin(old, new))
		op_notice(log,
			  "the sides last %.2f s and %.2f s; unless they are runs of the same job, "
			  "add --per=second",
			  old, new);
	if (comparison->shape == PP_COMPARE_STACKS && comparison->scale != 1)
		op_notice(log, "old weights are multiplied by %.4g, for the new side's length",
			  comparison->scale);
	if (sums_up)
		op_notice(log, "%s; --changes marks them", summarize(text, comparison));
}
