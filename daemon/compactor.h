/*
 * The daemon's history: when to seal the journal and to compact. The store's thread calls these.
 * Each compaction has a thread of its own, so no sync waits for one.
 */
#ifndef DAEMON_COMPACTOR_H
#define DAEMON_COMPACTOR_H

#include <pthread.h>

#include "libdb/compact.h"
#include "libdb/writer.h"
#include "libop/log.h"

/* Set @log and the compaction's folder, and zero the rest. */
struct opd_compactor {
	const struct op_log *log;
	struct opdb_budget budget; /* zeroed if the session is to stay whole */
	uint64_t due;		   /* CLOCK_MONOTONIC */
	int last_failure;	   /* so that the log tells of it once */

	bool has_thread;
	pthread_t thread;
	struct opdb_compaction compaction; /* the thread's, while there is one */
	int result;
	struct op_error err;
};

void opd_compactor_set_budget(struct opd_compactor *compactor, const struct opdb_budget *budget);

/* Before and after committing a window that ends at @now. See opdb_writer_seal() for @can_wait. */
void opd_compactor_before_commit(struct opd_compactor *compactor, struct opdb_writer *writer,
				 uint64_t now, bool can_wait);
void opd_compactor_after_commit(struct opd_compactor *compactor, const struct opdb_writer *writer,
				uint64_t now);

/* Abandons the step at hand. The session can then be moved or removed. */
void opd_compactor_stop(struct opd_compactor *compactor);

#endif
