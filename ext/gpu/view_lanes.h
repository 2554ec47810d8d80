/* How busy each device and queue was, and when it was not. */
#ifndef EXT_GPU_VIEW_LANES_H
#define EXT_GPU_VIEW_LANES_H

#include <opscope/table.h>
#include <opscope/vec.h>

#include "view_gaps.h"

/* The time that spans cover between them. They must come in order of their starts. */
struct gpu_union {
	uint64_t time, until;
};

/* A queue, or a whole device. Each process numbers devices in its own way, so has its own lanes. */
struct gpu_lane {
	uint64_t pid, device;
	uint64_t is_queue, queue;

	uint64_t kernels, copies, evictions;
	uint64_t nr_delays, total_delay, max_delay;
	struct gpu_union busy, evicted;
	uint64_t idle; /* in its gaps */
	struct gpu_gap longest;
	bool has_begun; /* it has had work since its process was last detached */
};

struct gpu_lanes {
	/* What is wanted. */
	bool leaves_out_copies;
	size_t most_gaps;

	struct op_table table;
	OP_VEC(struct gpu_gap) gaps; /* the longest of whole devices, in that order */
	uint64_t nr_gaps;	     /* of whole devices, in all */
};

/* Set what is wanted and zero the rest. Free it even after a failure. */
int gpu_lanes_read(struct gpu_lanes *lanes, struct opd_report *report, struct op_error *err);
void gpu_lanes_free(struct gpu_lanes *lanes);

#endif
