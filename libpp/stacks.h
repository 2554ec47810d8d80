/*
 * One event's call stacks by name. The store's tree has a frame for each call site; this one has a
 * node for each path of labels, and a stored frame is named only once however many stacks share it.
 */
#ifndef LIBPP_STACKS_H
#define LIBPP_STACKS_H

#include "libpp/profile.h"

/* A node is known by its index + 1, and 0 is the root. Parents come before their children. */
struct pp_node {
	uint32_t parent;
	uint32_t label; /* in the symbols' labels */
};

struct pp_stack {
	uint32_t program; /* a label */
	uint32_t leaf;	  /* a node */

	struct pp_amount amount;
};

struct pp_stacks {
	struct pp_selection *selection;
	struct pp_symbols symbols;
	uint32_t event; /* index in the selection's events */
	struct op_table nodes, stacks;
	struct pp_amount total;
};

/* Takes the first selected event that has samples, and fails if none has. Free it either way. */
int pp_stacks_build(struct pp_stacks *stacks, struct pp_selection *selection, struct op_error *err);
void pp_stacks_free(struct pp_stacks *stacks);

static inline const struct pp_node *pp_node(const struct pp_stacks *stacks, uint32_t node)
{
	return op_table_at(&stacks->nodes, node - 1);
}

#endif
