/* What to do next to a session's history: which parts to merge, to rid of spans or to drop. */
#ifndef LIBDB_PLAN_H
#define LIBDB_PLAN_H

#include "libdb/budget.h"
#include "libdb/parts.h"

enum opdb_step_kind {
	OPDB_REST,
	OPDB_MERGE,
	OPDB_DROP_SPANS,
	OPDB_DROP,
};

struct opdb_step {
	enum opdb_step_kind kind;
	size_t first, count; /* the parts that it replaces */
	uint64_t grain;
};

struct opdb_survey {
	struct opdb_parts parts; /* measured, and none is superseded */
	uint64_t log_bytes;
	struct opdb_present present;
	uint64_t first_sync; /* parts before this could not be rewritten, and are not tried again */
};

/* Returns 0 or -ENOMEM. */
int opdb_plan(struct opdb_step *step, const struct opdb_survey *survey,
	      const struct opdb_budget *budget);

#endif
