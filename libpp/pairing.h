/*
 * Which name of one side is which of the other. Names are tried in ever looser forms, and a pair is
 * always one of each side, so two that a side tells apart stay apart.
 */
#ifndef LIBPP_PAIRING_H
#define LIBPP_PAIRING_H

#include "libpp/selection.h"

struct pp_candidate {
	const char *name; /* a path, or a function's raw name */
	uint32_t side;
	uint32_t group; /* it pairs only within this */
	uint64_t offset, weight;
	uint32_t partner; /* an index, or PP_NONE */
	bool is_sole_app;
	bool is_exact; /* it is no file, so a number in it is no version */
	bool is_guess; /* others had as good a claim */
};

struct pp_candidates {
	struct pp_candidate *at;
	size_t count, room;
};

/* These set partner and is_guess. They give 0 or -ENOMEM. */
int pp_pair_paths(struct pp_candidates *candidates);
int pp_pair_functions(struct pp_candidates *candidates);

#endif
