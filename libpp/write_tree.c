/*
 * A call tree as text. Only a fork indents, so a long chain of calls stays on the screen.
 *
 *	total %   self %  samples  function
 *	 100.00     0.00      400  game
 *	 100.00     0.00      400  main
 *	  75.00    25.00      300  |- draw
 *	  50.00    50.00      200  |  sin  (libm.so.6)
 *	  25.00    25.00      100  `- think
 */
#include <inttypes.h>

#include <opscope/text.h>

#include "libpp/preamble.h"
#include "libpp/terminal.h"
#include "libpp/writers.h"

#define COUNT_WIDTH 8
#define STEP 3 /* characters of indentation for a fork */

static void put_name(FILE *out, const struct pp_tree *tree, const struct pp_branch *row)
{
	const struct pp_options *options = tree->stacks.selection->options;
	const char *image = (row->symbol ? pp_shown_path : pp_shown_app)(options, row->image);
	const struct pp_symbol *symbol = row->symbol;

	pp_put_last_name(out, options, symbol ? symbol->label : image);
	if (!symbol)
		return;
	if (symbol->inlined)
		fputs(PP_INLINED_MARK, out);
	if (row->guessed)
		fputs(" (guessed)", out);
	/* The label of code without a name already tells its image. */
	if (pp_symbol_name(symbol) &&
	    (row->parent == PP_NONE || strcmp(row->image, tree->rows.at[row->parent].image) != 0)) {
		fputs(image[0] == '[' ? "  " : "  (", out);
		op_put_printable(out, image);
		fputs(image[0] == '[' ? "" : ")", out);
	}
	if (symbol->source.file) {
		fputs("  ", out);
		op_put_printable(out, pp_shown_path(options, symbol->source.file));
		fprintf(out, ":%" PRIu32, symbol->source.line);
	}
}

static const struct pp_event *event_of(const struct pp_tree *tree)
{
	return &tree->stacks.selection->events.at[tree->stacks.event];
}

static int count_width(const struct pp_tree *tree)
{
	const int digits =
		snprintf(NULL, 0, "%" PRIu64, pp_shown_count(event_of(tree), tree->stacks.total));

	return OP_MAX(digits, COUNT_WIDTH);
}

static void put_amounts(FILE *out, const struct pp_tree *tree, const struct pp_branch *row)
{
	const uint64_t whole = tree->stacks.total.weight;
	const struct pp_options *options = tree->stacks.selection->options;
	const bool bottom_up = options->bottom_up;

	pp_mark_share(out, options, row->self.weight, whole);
	fprintf(out, "%7.2f %8.2f %*" PRIu64 "  ",
		pp_percent(bottom_up ? row->self.weight : row->total.weight, whole),
		pp_percent(bottom_up ? row->total.weight : row->self.weight, whole),
		count_width(tree),
		pp_shown_count(event_of(tree), bottom_up ? row->self : row->total));
	pp_mark(out, options, PP_MARK_PLAIN);
}

int pp_text_tree(const struct pp_writer *writer, const struct pp_tree *tree)
{
	const struct pp_selection *selection = tree->stacks.selection;
	const bool bottom_up = selection->options->bottom_up;
	/* By depth: how much of the margin leads the children of the last row there. */
	OP_AUTO_FREE size_t *widths = calloc(tree->rows.count + 1, sizeof(*widths));
	OP_AUTO_FREE char *margin = calloc(tree->rows.count + 1, STEP);
	FILE *out = writer->out;

	if (!widths || !margin)
		return op_nomem(writer->err);
	if (!selection->options->no_header) {
		pp_put_event_preamble(out, selection, tree->stacks.event);
		pp_mark(out, selection->options, PP_MARK_TITLE);
		fprintf(out, "%s %*s  function, then its %s\n",
			bottom_up ? " self %  total %" : "total %   self %", count_width(tree),
			pp_count_title(event_of(tree)), bottom_up ? "callers" : "callees");
	}
	op_vec_each(row, &tree->rows) {
		size_t width = row->depth ? widths[row->depth - 1] : 0;

		if (!row->depth && !row->is_first)
			fputc('\n', out);
		put_amounts(out, tree, row);
		fwrite(margin, 1, width, out);
		if (row->depth && !(row->is_first && row->is_last)) {
			fputs(row->is_last ? "`- " : "|- ", out);
			memset(margin + width, ' ', STEP);
			margin[width] = row->is_last ? ' ' : '|';
			width += STEP;
		}
		widths[row->depth] = width;
		put_name(out, tree, row);
		fputs(row->goes_deeper ? " ...\n" : "\n", out);
	}
	return 0;
}
