/*
 * The stage that gives samples their stacks. One whose rules are all known passes straight through,
 * unwound in place in the ring. Any other is copied and parked while its rules are fetched, so the
 * rings never wait for a binary to be read.
 */
#ifndef DAEMON_UNWINDER_H
#define DAEMON_UNWINDER_H

#include "daemon/callers.h"
#include "daemon/fetcher.h"
#include "daemon/stream.h"

/* A sample that lacks only its callers. */
struct opd_passage {
	const struct opd_stream *stream;
	struct opd_trace trace;
	struct transient *trans;
	size_t ext_size; /* of trans->ext */
	struct opd_hit *hit;
};

struct opd_unwinder {
	void (*deliver)(struct opd_unwinder *unwinder, const struct opd_passage *passage);
	void (*hurried)(struct opd_unwinder *unwinder); /* see opd_unwinder_hurry() */

	struct opd_rules rules;
	struct opd_loop *loop; /* NULL if no rules are to be read */
	struct opd_timer delay;
	bool is_round_planned;
	struct opd_fetcher fetcher;
	OP_VEC(struct opd_parked *) parked; /* oldest first */
	size_t parked_bytes, most_parked_bytes;
	uint64_t nr_ever_parked, nr_since_look;
	uint64_t awaited; /* samples numbered below this are being hurried; 0 if none are */
	struct opd_callers callers;
};

/* Set @deliver, and zero the rest. Close it even after a failure; what is parked is dropped. */
int opd_unwinder_open(struct opd_unwinder *unwinder, struct opd_images *images, unsigned int depth,
		      struct opd_loop *loop, struct op_error *err);
void opd_unwinder_close(struct opd_unwinder *unwinder);

/* Delivers the sample now, or a copy of it later. */
void opd_unwinder_submit(struct opd_unwinder *unwinder, const struct opd_passage *passage);

/*
 * Delivers all that is parked now, cut short if its rules take too long. It waits, and calls
 * @meanwhile every few milliseconds.
 */
void opd_unwinder_settle(struct opd_unwinder *unwinder, void (*meanwhile)(void *arg), void *arg);

/*
 * Fetches the rules for all that is parked now without the usual delay, and then calls @hurried,
 * after a second at the latest. It does not wait, and does nothing while a hurry is under way.
 */
void opd_unwinder_hurry(struct opd_unwinder *unwinder);

/* Ends a hurry without calling @hurried. */
static inline void opd_unwinder_call_off(struct opd_unwinder *unwinder)
{
	unwinder->awaited = 0;
}

/* Returns to the system the memory that a backlog took, once it has cleared. */
void opd_unwinder_trim(struct opd_unwinder *unwinder);

/* Delivers all that is parked, however long that takes. */
void opd_unwinder_finish(struct opd_unwinder *unwinder);

#endif
