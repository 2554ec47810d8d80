/*
 * Has a collector store its samples, and reads them, on a thread of its own so that no key waits.
 */
#ifndef UTILS_TOP_SOURCE_H
#define UTILS_TOP_SOURCE_H

#include "daemon/worker.h"
#include "utils/top/snapshot.h"

struct top_source {
	const char *dir;
	uint64_t window;
	bool reads_alone;	  /* the session is read even if no collector answers */
	struct opd_worker worker; /* set its done() before opening */
	int cancel_fd;

	/* What the last job found. They are the thread's while it is busy. */
	bool is_running, is_sampling;
	bool has_snapshot;
	struct top_snapshot snapshot;
	struct op_error err; /* its code is 0 unless storing or reading failed */
	uint64_t cpu_ns;
};

/* Close it even after a failure. opd_worker_start() begins a job. */
int top_source_open(struct top_source *source, struct opd_loop *loop, struct op_error *err);
/* Does not wait for a collector that hangs. */
void top_source_close(struct top_source *source);

#endif
