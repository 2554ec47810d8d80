/* Folded stacks, heaviest first: a line "program;outermost;...;leaf WEIGHT" for each. */
#include <inttypes.h>

#include <opscope/text.h>

#include "libop/memory_stream.h"
#include "libpp/writers.h"

void pp_safe_labels_free(struct pp_safe_labels *labels)
{
	free(labels->text);
	free(labels->starts);
}

int pp_safe_labels_make(struct pp_safe_labels *safe, const struct op_pool *labels)
{
	const uint32_t count = op_pool_count(labels);
	size_t size = 0;

	safe->starts = calloc((size_t)count + 1, sizeof(*safe->starts));

	FILE *memory = safe->starts ? op_open_memory(&safe->text, &size) : NULL;

	if (!memory)
		return -ENOMEM;
	for (uint32_t id = 0; id < count; id++) {
		op_put_printable(memory, id ? op_pool_text(labels, id) : OPDB_UNKNOWN);
		safe->starts[id + 1] = (size_t)ftell(memory);
	}
	if (fclose(memory) != 0)
		return -ENOMEM;
	for (char *at = safe->text; (at = strchr(at, ';'));)
		*at = ':';
	return 0;
}

void pp_put_safe_label(FILE *out, const struct pp_safe_labels *labels, uint32_t id)
{
	fwrite_unlocked(labels->text + labels->starts[id], 1,
			labels->starts[id + 1] - labels->starts[id], out);
}

/* @path has room for a label for each node. */
static void put_stack(FILE *out, const struct pp_stacks *stacks, const struct pp_stack *stack,
		      const struct pp_safe_labels *labels, uint32_t *path)
{
	size_t depth = 0;

	for (uint32_t node = stack->leaf; node; node = pp_node(&stacks->paths, node)->parent)
		path[depth++] = pp_node(&stacks->paths, node)->function;
	pp_put_safe_label(out, labels, stack->program);
	while (depth--) {
		putc_unlocked(';', out);
		pp_put_safe_label(out, labels, path[depth]);
	}
	fprintf(out, " %" PRIu64 "\n", stack->amount.weight);
}

static int heaviest_first(const void *a, const void *b)
{
	const struct pp_stack *x = a, *y = b;

	return OP_COMPARE(y->amount.weight, x->amount.weight) ?: OP_COMPARE(x->program, y->program)
		       ?: OP_COMPARE(x->leaf, y->leaf);
}

int pp_folded_stacks(const struct pp_writer *writer, const struct pp_stacks *stacks)
{
	const struct pp_options *options = stacks->selection->options;
	OP_AUTO_FREE uint32_t *path = calloc(stacks->paths.nodes.count, sizeof(*path));
	OP_AUTO(pp_safe_labels_free) struct pp_safe_labels labels = { 0 };
	OP_AUTO_FREE OP_VEC(struct pp_stack) shown = { 0 };

	if (!path || pp_safe_labels_make(&labels, &stacks->symbols.labels) < 0)
		return op_nomem(writer->err);
	op_table_each(struct pp_stack, stack, &stacks->stacks)
		if (pp_percent(stack->amount.weight, stacks->total.weight) >= options->threshold &&
		    op_vec_push(&shown, *stack) < 0)
			return op_nomem(writer->err);
	op_vec_sort(&shown, heaviest_first);
	for (size_t i = 0; i < OP_MIN(shown.count, pp_row_limit(options)); i++)
		put_stack(writer->out, stacks,
			  &shown.at[options->reverse ? shown.count - 1 - i : i], &labels, path);
	return 0;
}
