/* --focus and --ignore: choosing samples by what is anywhere on their stacks. */
#ifndef LIBPP_FILTER_H
#define LIBPP_FILTER_H

#include "libop/log.h"
#include "libpp/symbols.h"

struct pp_share {
	struct pp_amount offered, kept;
};

struct pp_filter {
	struct pp_selection *selection;
	struct pp_share *shares; /* by event */

	struct pp_symbols symbols;
	OP_VEC(struct pp_pattern) patterns;
	OP_VEC(uint8_t) symbol_marks; /* which kinds of pattern match a symbol */
	uint8_t *stack_marks;	      /* and any frame of a stored stack */
	OP_VEC(uint32_t) pending;
	bool saw_callers;
	bool left_nothing; /* of the samples that it was offered */
};

/*
 * Narrows @selection, for as long as @filter lasts, and says what share is left. Fails if that is
 * nothing. Free it either way; a zeroed one can be freed.
 */
int pp_filter_apply(struct pp_filter *filter, struct pp_selection *selection,
		    const struct op_log *log, struct op_error *err);
void pp_filter_free(struct pp_filter *filter);

/* For a view, which may read rows too: narrows without a look at the counts, or any shares. */
int pp_filter_attach(struct pp_filter *filter, struct pp_selection *selection,
		     struct op_error *err);
/* A notice for each pattern that has matched nothing so far. */
void pp_filter_tell_misses(const struct pp_filter *filter, const struct op_log *log);

#endif
