/* Reading many rings as one, in time order. */
#ifndef DAEMON_MERGE_H
#define DAEMON_MERGE_H

#include "daemon/tap.h"

struct opd_merge_entry {
	uint64_t time; /* of the port's oldest record */
	struct opd_port *port;
};

struct opd_merge {
	OP_VEC(struct opd_merge_entry) heap;
	uint64_t clock_offset;
	uint64_t drained; /* by op_now(): all records from before it have been sent */
	struct opd_record_copy copy;
};

/* @merge is zeroed. */
void opd_merge_init(struct opd_merge *merge);
void opd_merge_free(struct opd_merge *merge);

/* Makes room for the ports that @taps have now, so that draining cannot fail. */
int opd_merge_prepare(struct opd_merge *merge, const struct opd_taps *taps, struct op_error *err);

/* Sends @sink every record from before this call. Gives whether any was about tasks. */
bool opd_merge_drain(struct opd_merge *merge, const struct opd_taps *taps, struct opd_sink *sink);

#endif
