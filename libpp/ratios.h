/* One event's weight divided by another's: instructions per cycle, miss rates and the like. */
#ifndef LIBPP_RATIOS_H
#define LIBPP_RATIOS_H

#include "libpp/profile.h"

/* A count of n samples is uncertain by 1/sqrt(n): about a third, and a tenth. */
#define PP_SAMPLES_FOR_A_RATIO 10
#define PP_SAMPLES_FOR_A_FIRM_RATIO 100

#define PP_NO_RATIOS "none" /* in the options: derive none unasked */
#define PP_ALL_RATIOS "all" /* derive them even where a script may be reading */

struct pp_ratio {
	char name[256];
	const char *description;
	uint32_t top, bottom; /* indices in the selection's events */
	unsigned int scale;
};

struct pp_ratios {
	struct pp_ratio *at;
	size_t count, room;
};

/* Those that the options ask for, and then those that the events allow. Free with op_vec_free(). */
int pp_ratios_find(struct pp_ratios *ratios, const struct pp_profile *profile,
		   struct op_error *err);

struct pp_quotient {
	double value;
	uint64_t samples; /* behind the event that has fewer */
	bool is_known, is_rough;
};

/* Of @row, or of all rows if NULL; in the thread and CPU of @within, or in all if NULL. */
struct pp_quotient pp_ratio_of(const struct pp_profile *profile, const struct pp_ratio *ratio,
			       const struct pp_row *row, const struct pp_class *within);

#endif
