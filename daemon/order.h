/*
 * Putting a recording's records in time order. perf writes each CPU's buffer in turn and then marks
 * the end of a round; whatever is older than all of the round before that can have nothing before
 * it.
 */
#ifndef DAEMON_ORDER_H
#define DAEMON_ORDER_H

#include "daemon/perf_header.h"
#include "daemon/perf_input.h"

struct opd_ordered {
	uint64_t time;
	struct opd_perf_record record;
	struct opd_perf_event *event;
};

/* Set @deliver, and zero the rest. */
struct opd_order {
	void (*deliver)(struct opd_order *order, const struct opd_ordered *item);

	OP_VEC(struct opd_ordered) queue, spare; /* the spare has room to sort the queue into */
	bool is_shuffled;
	uint64_t newest, newest_of_last_round;
};

/* Takes over the record's chunk. Returns 0 or -ENOMEM. */
int opd_order_add(struct opd_order *order, struct opd_ordered item);
void opd_order_end_round(struct opd_order *order);
/* For a recording without rounds, or with vast ones: delivers the older half of what waits. */
void opd_order_relieve(struct opd_order *order);
void opd_order_flush(struct opd_order *order);
/* What still waits is dropped. */
void opd_order_free(struct opd_order *order);

#endif
