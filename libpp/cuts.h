/* How far a report's stacks can be trusted: which stop short of their root, where, and why. */
#ifndef LIBPP_CUTS_H
#define LIBPP_CUTS_H

#include "libop/log.h"
#include "libpp/selection.h"

/* What the frames of a stack show, from the outermost in. A zeroed one is the empty stack's. */
struct pp_stack_state {
	uint32_t image; /* string: of the outermost frame that was found, if it is cut */
	uint8_t reason; /* enum opdb_cut */
	bool is_cut, is_guessed;
};

struct pp_stack_state pp_state_after(const struct pp_selection *selection,
				     struct pp_stack_state callers, const struct opdb_frame *frame);

struct pp_cut {
	uint32_t event;	 /* index in the selection's events */
	uint32_t reason; /* enum opdb_cut */
	uint32_t image;	 /* string */
	uint32_t zero;	 /* in place of padding */

	struct pp_amount amount;
};

struct pp_stack_totals {
	struct pp_amount all, truncated, guessed;
	struct pp_amount bare; /* without any caller */
};

struct pp_cuts {
	const struct pp_selection *selection;
	struct pp_stack_totals *totals; /* by event */
	struct op_table places;		/* of struct pp_cut */
	bool shows_arcs;		/* so an event that has them does not lack callers */
};

/* A zeroed one can be freed. */
int pp_cuts_init(struct pp_cuts *cuts, const struct pp_selection *selection, struct op_error *err);
void pp_cuts_free(struct pp_cuts *cuts);

/* Returns 0 or -ENOMEM. */
int pp_cuts_add(struct pp_cuts *cuts, struct pp_stack_state callers,
		const struct opdb_count *count);

/* Puts the places in order, heaviest first. Nothing can be added afterwards. */
void pp_cuts_finish(struct pp_cuts *cuts);
void pp_cuts_warn(const struct pp_cuts *cuts, const struct op_log *log);

struct pp_cut_reason {
	const char *key; /* scripts rely on it */
	const char *cause, *remedy;
	const char *perf_remedy; /* if it differs for what perf recorded */
};

const struct pp_cut_reason *pp_cut_reason(uint32_t reason);
const char *pp_cut_remedy(const struct pp_selection *selection, const struct pp_cut *cut);

#endif
