/* One event's distinct call stacks, with threads and CPUs added up. */
#ifndef LIBPP_STACKS_H
#define LIBPP_STACKS_H

#include "libpp/paths.h"

struct pp_stack {
	uint32_t program; /* a label: its path, or as it is shown if the paths are by label */
	uint32_t leaf;	  /* a node */

	struct pp_amount amount;
};

struct pp_stacks {
	struct pp_selection *selection;
	struct pp_symbols symbols;
	struct pp_paths paths;
	uint32_t event; /* index in the selection's events */
	struct op_table stacks;
	struct pp_amount total;
};

/* Takes the first selected event that has samples, and fails if none has. Free it either way. */
int pp_stacks_build(struct pp_stacks *stacks, struct pp_selection *selection, bool by_label,
		    struct op_error *err);
void pp_stacks_free(struct pp_stacks *stacks);

#endif
