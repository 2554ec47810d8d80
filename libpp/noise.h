/*
 * Whether sampling alone could explain a difference between two sides.
 * doc/compare.md has the test.
 */
#ifndef LIBPP_NOISE_H
#define LIBPP_NOISE_H

#include "libpp/selection.h"

/* The chance that a whole report marks anything where nothing has changed. */
#define PP_FALSE_ALARMS 0.01

struct pp_tally {
	struct pp_amount amount;
	double squares; /* the sum of its samples' squared weights */
};

static inline void pp_tally_add(struct pp_tally *sum, struct pp_tally more)
{
	pp_amount_add(&sum->amount, more.amount.samples, more.amount.weight);
	sum->squares += more.squares;
}

/* The store keeps no single weights, so the samples of one count are taken to weigh the same. */
struct pp_tally pp_tally_of(const struct opdb_count *count);

struct pp_chances {
	double share, weight; /* two-sided p-values; 1 if there are no samples to judge by */
};

/* @scale is what the old side's weights are multiplied by, to be set against the new. */
struct pp_chances pp_chances(const struct pp_tally part[PP_NR_SIDES],
			     const struct pp_tally whole[PP_NR_SIDES], double scale);

#endif
