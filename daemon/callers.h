/* A sample's call stack, as places: the kernel's part from its chain, and the user's unwound. */
#ifndef DAEMON_CALLERS_H
#define DAEMON_CALLERS_H

#include "daemon/rules.h"
#include "daemon/tally.h"

struct opd_callers {
	struct opd_rules *rules;
	unsigned int machine; /* of the kernel that takes the samples, as ELF numbers them */
	size_t depth, max_depth;
	struct opd_place wanted;
	struct opd_caller at[OP_MAX_CALLGRAPH + 1]; /* innermost first; the last may be a marker */
};

/* What the callers are found from. */
struct opd_trace {
	const struct perf_event_attr *attr;
	const struct opd_sample *sample;
	const struct opd_space *space;
	bool is_in_exec; /* the registers may still be those of the program that has gone */
	bool is_in_kernel;
};

/*
 * False if a rule is not known yet: @callers->wanted says which, and the stack is cut short there.
 */
bool opd_callers_find(struct opd_callers *callers, const struct opd_trace *trace);

/* The kernel's callers alone, for a session that otherwise has no stacks. */
void opd_callers_find_in_kernel(struct opd_callers *callers, const struct opd_sample *sample);

#endif
