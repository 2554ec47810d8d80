/*
 * The fan-out of one sample into a dozen events. To spare the store a lookup for each, a site that
 * is hit again gets plain counters, which its binary hands over at the next sync.
 */
#ifndef EXT_IBS_TALLY_H
#define EXT_IBS_TALLY_H

#include <opscope/vec.h>

#include "events.h"

/* The events that one unit's samples are tested for. Start with zeros. */
struct ibs_selection {
	unsigned int count;
	uint8_t counters[IBS_MAX_UNIT_EVENTS];
	uint8_t measures[IBS_MAX_UNIT_EVENTS];
	/* For each value of each byte of a sample's flags, a bit for the events that it allows. */
	uint64_t allowed[sizeof(uint64_t)][UINT8_MAX + 1];
};

void ibs_select(struct ibs_selection *selection, unsigned int counter);

/* A sample, as far as events are concerned. */
struct ibs_hit {
	uint32_t site; /* with a hold that the tally takes over */
	uint64_t flags;
	uint64_t measures[IBS_NR_MEASURES];
};

struct ibs_site {
	bool is_held;
	struct ibs_sum *sums; /* by counter, or NULL */
};

/* A hit waits for the next, while its sums are fetched into the cache. */
struct ibs_pending {
	const struct ibs_selection *selection;
	uint64_t events; /* a bit for each in the selection */
	struct ibs_sum *sums;
	struct ibs_hit hit;
};

/* Set the host, and zero the rest. */
struct ibs_tally {
	struct opd_host *host;
	OP_VEC(struct ibs_site) sites; /* by number */
	size_t nr_summed;
	struct ibs_pending pending;
};

/* What is kept for a binary: its sites that have been hit since the last sync. */
struct ibs_binary {
	OP_VEC(uint32_t) sites;
};

/* Returns 0 or -ENOMEM. The site stays held until a sync; @selection must last until a flush. */
int ibs_tally_add(struct ibs_tally *tally, struct ibs_binary *binary,
		  const struct ibs_selection *selection, const struct ibs_hit *hit);
void ibs_tally_flush(struct ibs_tally *tally);
void ibs_tally_sync(struct ibs_tally *tally, struct ibs_binary *binary);
void ibs_tally_free(struct ibs_tally *tally);

#endif
