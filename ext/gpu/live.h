/* Records from running programs. */
#ifndef EXT_GPU_LIVE_H
#define EXT_GPU_LIVE_H

#include <opscope/ext.h>

#include "record.h"

struct gpu_live {
	uint64_t nr_traced, nr_passed_over; /* processes, since it was last attached */
	struct gpu_record blank;	    /* copying it is quicker than clearing one */
};

extern const struct opd_ext_agent_handlers gpu_agent_handlers;

int gpu_live_attach(void *state, struct op_error *err);
void gpu_live_detach(void *state);
void gpu_print_stats(void *state, FILE *out);

#endif
