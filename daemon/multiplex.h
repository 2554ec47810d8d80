/*
 * When events outnumber counters the kernel runs them by turns, and each misses what happens out of
 * its turn. Every sync's weights are scaled up by the time enabled over the time running.
 */
#ifndef DAEMON_MULTIPLEX_H
#define DAEMON_MULTIPLEX_H

#include "daemon/live.h"
#include "daemon/tally.h"

/* One event's. A zeroed one has seen nothing. */
struct opd_turns {
	struct opd_times scaled; /* what earlier syncs have accounted for */
	bool was_told;
};

static inline bool opd_needs_counter(const struct perf_event_attr *attr)
{
	return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT &&
	       attr->type != PERF_TYPE_BREAKPOINT;
}

/* Just before the tally is taken. @now is what the kernel says of @event so far. */
void opd_scale_to_turns(struct opd_turns *turns, struct opd_times now, struct opd_tally *tally,
			uint32_t event, const struct op_log *log);

#endif
