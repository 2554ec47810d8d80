/*
 * Call paths by name. The store's tree has a frame for each call site; this one has a node for each
 * path of functions, and a stored frame is named only once however many stacks share it.
 */
#ifndef LIBPP_PATHS_H
#define LIBPP_PATHS_H

#include "libpp/cuts.h"
#include "libpp/symbols.h"

/* A node is known by its index + 1, and 0 is the root. Parents come before their children. */
struct pp_node {
	uint32_t parent;
	uint32_t function; /* a symbol, or its label if the paths are by label */

	bool guessed; /* in some of the stacks that pass through it */
};

struct pp_paths {
	struct pp_symbols *symbols;
	bool by_label; /* functions of the same name are one, whatever their image */
	struct op_table nodes;
	struct pp_cuts cuts; /* of the counts that were added */

	struct pp_known_stack *known; /* by stored stack */
	OP_VEC(uint32_t) pending;     /* stored stacks on the way up to a known one */
};

/* Loads the session's stacks. Free it even after a failure; a zeroed one can be freed. */
int pp_paths_init(struct pp_paths *paths, struct pp_symbols *symbols, bool by_label,
		  struct op_error *err);
void pp_paths_free(struct pp_paths *paths);

/* Gives the node of a count's innermost function, or -ENOMEM. */
int pp_paths_add(struct pp_paths *paths, const struct opdb_count *count);

static inline const struct pp_node *pp_node(const struct pp_paths *paths, uint32_t node)
{
	return op_table_at(&paths->nodes, node - 1);
}

#endif
