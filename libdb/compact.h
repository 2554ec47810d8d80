/*
 * Keeping the current session within a budget. Only sealed parts are touched, so it can run on a
 * thread of its own beside the writer. Each step takes effect with one rename or one new name.
 */
#ifndef LIBDB_COMPACT_H
#define LIBDB_COMPACT_H

#include <stdatomic.h>

#include "libdb/budget.h"
#include "libdb/session.h"

struct opdb_compaction {
	const struct opdb_session_dir *dir; /* locked */
	struct opdb_budget budget;
	struct opdb_present present;
	atomic_bool should_stop; /* another thread may set it, and it then soon returns 0 */

	/* What it has done. */
	unsigned int nr_packs;
	uint64_t dropped_spans, dropped_bytes;
};

/* Does all that is due. A step that fails changes nothing, and does not keep back the others. */
int opdb_compact(struct opdb_compaction *compaction, struct op_error *err);

#endif
