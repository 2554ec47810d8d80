/* Which windows to send, given what a session holds and what the server has of it. */
#ifndef LIBFLEET_PLAN_H
#define LIBFLEET_PLAN_H

#include <opscope/vec.h>

#define FLEET_MINUTE (60 * OP_SEC)
#define FLEET_HOUR (3600 * OP_SEC)

/* Syncs of one session, from @first to @last. */
struct fleet_run {
	uint64_t first, last;
	/* CLOCK_REALTIME. Compaction groups by it too, so its runs hold ours whole. */
	uint64_t middle;
	bool is_foreign; /* the server has it under other labels than ours */
	bool is_tangled; /* it stands for windows that overlap without nesting */
	bool is_summary;
};

struct fleet_runs {
	struct fleet_run *at;
	size_t count, room;
};

struct fleet_plan {
	struct fleet_runs local; /* the session's commits, in order */
	struct fleet_runs held;	 /* the server's windows, in any order; planning changes them */

	struct fleet_runs send; /* each is of whole commits, and a summary follows its parts */
	uint64_t stuck_until;	/* the sync after the last that cannot be sent without counting
				   another twice */
};

/* Hours that ended before @now get summaries. Gives 0 or -ENOMEM. */
int fleet_plan_make(struct fleet_plan *plan, uint64_t now);
void fleet_plan_free(struct fleet_plan *plan);

/* The minute or hour that a run belongs to. */
static inline uint64_t fleet_period(const struct fleet_run *run, uint64_t length)
{
	return run->middle / length;
}

#endif
