/* The threads of a report, with their sums. An id that is used again is another thread. */
#ifndef EXT_SCHED_VIEW_ROSTER_H
#define EXT_SCHED_VIEW_ROSTER_H

#include <opscope/table.h>

#include "tables.h"
#include "view.h"

struct sched_member {
	uint64_t pid, tid, born;

	const char *name, *process; /* the latest */
	uint64_t last_seen;
	uint64_t sums[SCHED_NR_THREAD_FIELDS]; /* of the deltas, by field */
};

/* A zeroed one is empty. Members are in the order of their keys. */
struct sched_roster {
	struct op_table members;
};

int sched_roster_read(struct sched_roster *roster, struct opd_report *report,
		      enum sched_scope scope, struct op_error *err);
void sched_roster_free(struct sched_roster *roster);

/* The thread that had these ids at @time. If there is none, a member that is all 0 and "". */
const struct sched_member *sched_roster_find(const struct sched_roster *roster, uint64_t pid,
					     uint64_t tid, uint64_t time);

#endif
