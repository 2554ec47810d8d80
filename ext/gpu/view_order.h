/* Puts any number of spans in order of their starts, at about 6 bytes of memory for each. */
#ifndef EXT_GPU_VIEW_ORDER_H
#define EXT_GPU_VIEW_ORDER_H

#include <opscope/buf.h>
#include <opscope/vec.h>

struct gpu_span {
	uint64_t start, end;
	uint32_t tag; /* the caller's; small ones take less room */
};

/* A zeroed one is empty. */
struct gpu_order {
	OP_VEC(struct gpu_span) unsorted;
	OP_VEC(struct gpu_run) runs;
};

/* These two give 0 or -ENOMEM. A span must not end before it starts. */
int gpu_order_add(struct gpu_order *order, struct gpu_span span);
/* Stops at, and gives, the first failure of @visit. It uses the spans up. */
int gpu_order_each(struct gpu_order *order, int (*visit)(void *arg, const struct gpu_span *span),
		   void *arg);

void gpu_order_free(struct gpu_order *order);

#endif
