#include "libpp/noise.h"

#include <math.h>

struct pp_tally pp_tally_of(const struct opdb_count *count)
{
	const double weight = (double)count->weight;

	return (struct pp_tally){ { count->samples, count->weight },
				  count->samples ? weight * weight / (double)count->samples : 0 };
}

/* Equal samples of this weight would add up to as much, and vary as much. */
static double grain_of(const struct pp_tally *tally)
{
	return tally->amount.weight ? tally->squares / (double)tally->amount.weight : 0;
}

static double deviance(double seen, double expected)
{
	return seen > 0 && expected > 0 ? 2 * seen * log(seen / expected) : 0;
}

/*
 * The G-test of whether @seen is in proportion to @exposure, with Yates's correction. If @bounded,
 * the exposure is the samples that it was drawn from.
 */
static double g_test(const double seen[PP_NR_SIDES], const double exposure[PP_NR_SIDES],
		     bool bounded)
{
	const double rate = (seen[PP_OLD] + seen[PP_NEW]) / (exposure[PP_OLD] + exposure[PP_NEW]);
	double g = 0;

	for (size_t side = 0; side < PP_NR_SIDES; side++) {
		const double expected = rate * exposure[side], excess = seen[side] - expected;
		const double corrected = seen[side] - copysign(fmin(fabs(excess), 0.5), excess);

		g += deviance(corrected, expected);
		if (bounded)
			g += deviance(exposure[side] - corrected, exposure[side] - expected);
	}
	return erfc(sqrt(fmax(g, 0) / 2));
}

struct pp_chances pp_chances(const struct pp_tally part[PP_NR_SIDES],
			     const struct pp_tally whole[PP_NR_SIDES], double scale)
{
	double seen[PP_NR_SIDES], all[PP_NR_SIDES], time[PP_NR_SIDES], coarseness = 1;

	/* A few samples say little about their weights, so both sides get the worst in sight. */
	for (size_t side = 0; side < PP_NR_SIDES; side++) {
		if (grain_of(&whole[side]) <= 0)
			return (struct pp_chances){ 1, 1 };
		coarseness = fmax(coarseness, grain_of(&part[side]) / grain_of(&whole[side]));
	}
	for (size_t side = 0; side < PP_NR_SIDES; side++) {
		const double grain = coarseness * grain_of(&whole[side]);

		seen[side] = (double)part[side].amount.weight / grain;
		all[side] = (double)whole[side].amount.weight / grain;
		time[side] = (side == PP_NEW ? scale : 1) / grain;
	}
	return (struct pp_chances){ g_test(seen, all, true), g_test(seen, time, false) };
}
