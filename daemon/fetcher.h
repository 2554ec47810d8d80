/* Fetching unwind rules from opscope-inspect, on a thread, since opening a file can block. */
#ifndef DAEMON_FETCHER_H
#define DAEMON_FETCHER_H

#include "daemon/namer_file.h"
#include "daemon/rules.h"
#include "daemon/worker.h"

/* All that one round asks about one image. */
struct opd_fetch {
	struct opd_image *image; /* pinned */
	struct opd_mapped_file file;
	size_t first, count; /* in offsets */
	size_t reply_start, reply_size;
};

struct opd_fetcher {
	struct opd_rules *rules;
	void (*fetched)(struct opd_fetcher *fetcher); /* on the loop, once the rules have them */

	OP_VEC(struct opd_place) wanted; /* for the next round */

	/* The round. */
	struct opd_worker worker;
	struct op_log log;
	struct opd_file_namer namer;
	OP_VEC(struct opd_fetch) fetches;
	OP_VEC(uint64_t) offsets;
	struct op_buf replies;
};

/* Set the first two members, and zero the rest. Close it even after a failure. */
int opd_fetcher_open(struct opd_fetcher *fetcher, struct opd_loop *loop, const struct op_log *log,
		     struct op_error *err);
void opd_fetcher_close(struct opd_fetcher *fetcher);

/* Asks for all that is wanted, and empties that list. The worker must be idle. 0 or -ENOMEM. */
int opd_fetcher_start(struct opd_fetcher *fetcher);

#endif
