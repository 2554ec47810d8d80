/*
 * What it takes to explain an idle GPU: when traced processes ran which code, which counts know
 * only to the sync, and when they stopped being traced. Both are tables of spans without length:
 *
 *	gpu-cpu-trail  site	a CPU sample, without its callers
 *	gpu-detaches		the process runs on, and its work is no longer seen
 *
 * Only a live session has them.
 */
#ifndef EXT_GPU_TRAIL_H
#define EXT_GPU_TRAIL_H

#include <opscope/ext.h>
#include <opscope/table.h>

#define GPU_TRAIL_TABLE "gpu-cpu-trail"
#define GPU_DETACH_TABLE "gpu-detaches"

struct gpu_trail {
	struct opd_host *host;
	int samples, detaches; /* tables */
	struct op_table processes, threads;
};

int gpu_trail_init(struct gpu_trail *trail, struct opd_host *host, struct op_error *err);
/* Also takes one that is zeroed. */
void gpu_trail_free(struct gpu_trail *trail);

/* From an agent's start to its stop. Without memory, the process has no trail. */
void gpu_trail_begin(struct gpu_trail *trail, uint32_t pid);
void gpu_trail_end(struct gpu_trail *trail, uint32_t pid, bool has_ended);

/* Their state is a struct gpu. */
extern const struct opd_ext_trans_handlers gpu_trail_handlers;

#endif
