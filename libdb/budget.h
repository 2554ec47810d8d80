/* How much history a session may keep. */
#ifndef LIBDB_BUDGET_H
#define LIBDB_BUDGET_H

#include <opscope/base.h>

#define OPDB_MINUTE (60 * OP_SEC)
#define OPDB_HOUR (60 * OPDB_MINUTE)
#define OPDB_DAY (24 * OPDB_HOUR)

struct opdb_budget {
	uint64_t bytes;
	uint64_t age; /* in nanoseconds */
};

/* By CLOCK_REALTIME: the stretch of the syncs that are not sealed yet. It ends now. */
struct opdb_present {
	uint64_t from, now;
};

/* History goes a part at a time, so each is kept a small share of the budget. */
static inline uint64_t opdb_part_limit(const struct opdb_budget *budget)
{
	return OP_MIN(budget->bytes / 8, (uint64_t)32 << 20);
}

#endif
