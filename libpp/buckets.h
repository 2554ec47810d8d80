/* One event's samples, sorted into equal lengths of time. */
#ifndef LIBPP_BUCKETS_H
#define LIBPP_BUCKETS_H

#include "libpp/symbols.h"

#define PP_NR_LEADERS 3
#define PP_MAX_BUCKETS 100000

struct pp_bucket {
	uint64_t recorded; /* for how much of it the collector ran */
	struct pp_amount amount;
	struct pp_leader {
		const char *name; /* a symbol, or a group; NULL if there are fewer */
		double weight;
	} leaders[PP_NR_LEADERS];
};

struct pp_buckets {
	/* Set these, and zero the rest. A step of 0 is chosen to suit. */
	struct pp_symbols *symbols;
	uint32_t event;
	bool drops_idle;
	uint64_t step;

	uint64_t start;	  /* by CLOCK_REALTIME; a round local time */
	uint64_t longest; /* of the stored windows */
	struct pp_bucket *at;
	size_t count;
};

/* A stored window is shared among its buckets by time, and the totals stay exact. */
int pp_buckets_fill(struct pp_buckets *buckets, struct op_error *err);
void pp_buckets_free(struct pp_buckets *buckets);

#endif
