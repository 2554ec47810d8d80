/* The arcs of a call graph, summed from whole stacks. */
#ifndef LIBPP_CALLGRAPH_H
#define LIBPP_CALLGRAPH_H

#include "libpp/paths.h"

/* Stacks are summed apart for each application and class. */
struct pp_sampled_stack {
	uint32_t app, class;
	uint32_t leaf; /* a node */
	uint32_t zero; /* in place of padding */

	struct pp_amount amount;
};

struct pp_arc {
	uint32_t app, class;
	uint32_t caller; /* a symbol, or PP_NONE for the callee's total */
	uint32_t callee;

	struct pp_amount amount;
	uint32_t last_stack;
};

/* Fills @arcs from a table of struct pp_sampled_stack. Gives 0 or -ENOMEM; free it either way. */
int pp_sum_arcs(struct op_table *arcs, const struct pp_paths *paths, const struct op_table *stacks);

/* A call from one symbol to another, which is all that OProfile kept of a stack. */
struct pp_pair {
	uint32_t caller, callee;

	bool is_ruled_out;
};

/*
 * Sets @may_recur, which has @nr_symbols flags, for each symbol that may have called itself through
 * another. @pairs is a table of struct pp_pair. Gives 0 or -ENOMEM.
 */
int pp_find_recursion(bool *may_recur, size_t nr_symbols, struct op_table *pairs);

#endif
