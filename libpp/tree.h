/*
 * A call tree, as the rows to show. Top-down, the roots are programs and children are callees.
 * Bottom-up, the roots are sampled functions and children are callers, out to the program; every
 * row then holds its root's own and total amounts that came along that path.
 */
#ifndef LIBPP_TREE_H
#define LIBPP_TREE_H

#include "libpp/stacks.h"

#define PP_TREE_VIEW "tree"

struct pp_branch {
	uint32_t parent;		/* index of a row, or PP_NONE */
	uint32_t depth;			/* 0 for a root */
	const struct pp_symbol *symbol; /* NULL for a program */
	const char *image;		/* the symbol's, or the program's path */
	struct pp_amount self, total;
	bool guessed;
	bool is_first, is_last; /* of the siblings that are shown */
	bool goes_deeper;	/* than the limit on depth */
};

struct pp_tree {
	struct pp_stacks stacks;
	OP_VEC(struct pp_branch) rows; /* each before its children, and heaviest first */
	bool pruned;		       /* the threshold hid something */
};

/* Branches under @threshold percent are left out. Free it even after a failure. */
int pp_tree_build(struct pp_tree *tree, struct pp_selection *selection, double threshold,
		  struct op_error *err);
void pp_tree_free(struct pp_tree *tree);

#endif
