/* A sample's call stack, as places. */
#ifndef DAEMON_CALLERS_H
#define DAEMON_CALLERS_H

#include "daemon/space.h"

struct opd_callers {
	struct opd_images *images;
	size_t depth, max_depth;
	struct opd_place at[OP_MAX_CALLGRAPH + 1]; /* innermost first; the last may be a marker */
};

/* Takes them from the chain that the kernel walked. It stops after @kernel_limit, if that is not 0.
 */
void opd_callers_from_chain(struct opd_callers *callers, const struct opd_sample *sample,
			    const struct opd_space *space, size_t kernel_limit);

#endif
