/*
 * Callers and callees. A sample counts once in the total of each function on its stack and once in
 * each arc, however often recursion repeats them, so neither can exceed the whole.
 */
#include "libpp/callgraph.h"

#define MAX_PASSES 256 /* each rules out two more levels of calls */

struct walker {
	const struct pp_paths *paths;
	struct op_table *arcs;
	const struct pp_sampled_stack *stack;
	uint32_t serial;
};

static int add_arc(const struct walker *walker, uint32_t caller, uint32_t callee)
{
	const struct pp_sampled_stack *stack = walker->stack;
	const struct pp_arc key = { stack->app, stack->class, caller, callee, .last_stack = 0 };
	struct pp_arc *arc = op_table_get(walker->arcs, &key);

	if (!arc)
		return -ENOMEM;
	if (arc->last_stack != walker->serial)
		pp_amount_add(&arc->amount, stack->amount.samples, stack->amount.weight);
	arc->last_stack = walker->serial;
	return 0;
}

static int walk(const struct walker *walker)
{
	for (uint32_t at = walker->stack->leaf; at; at = pp_node(walker->paths, at)->parent) {
		const struct pp_node *node = pp_node(walker->paths, at);

		if (add_arc(walker, PP_NONE, node->function) < 0 ||
		    (node->parent && add_arc(walker, pp_node(walker->paths, node->parent)->function,
					     node->function) < 0))
			return -ENOMEM;
	}
	return 0;
}

int pp_sum_arcs(struct op_table *arcs, const struct pp_paths *paths, const struct op_table *stacks)
{
	struct walker walker = { .paths = paths, .arcs = arcs };

	*arcs = OP_MAP(struct pp_arc, amount);
	op_table_each(struct pp_sampled_stack, stack, stacks) {
		walker.stack = stack;
		walker.serial++;
		if (walk(&walker) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* A call is in no cycle if nothing calls its caller, or its callee calls nothing. */
int pp_find_recursion(bool *may_recur, size_t nr_symbols, struct op_table *pairs)
{
	OP_AUTO_FREE bool *is_called = calloc(nr_symbols + 1, sizeof(bool));
	bool *calls = may_recur, goes_on = true;

	if (!is_called)
		return -ENOMEM;
	for (int pass = 0; goes_on && pass < MAX_PASSES; pass++) {
		memset(calls, 0, nr_symbols);
		memset(is_called, 0, nr_symbols);
		op_table_each(struct pp_pair, pair, pairs)
			if (!pair->is_ruled_out)
				calls[pair->caller] = is_called[pair->callee] = true;
		goes_on = false;
		op_table_each(struct pp_pair, pair, pairs)
			if (!pair->is_ruled_out &&
			    !(is_called[pair->caller] && calls[pair->callee]))
				goes_on = pair->is_ruled_out = true;
	}
	return 0;
}
