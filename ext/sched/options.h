/* The feature's arguments, and its help. */
#ifndef EXT_SCHED_OPTIONS_H
#define EXT_SCHED_OPTIONS_H

#include <opscope/ext.h>

enum sched_level {
	SCHED_BEST_LEVEL,
	SCHED_SWITCHES_ONLY,
	SCHED_NEEDS_TRACEPOINTS,
};

struct sched_options {
	enum sched_level level;
	bool keeps_swaps;
	bool wants_sites; /* the kernel function of every wait, even without --callgraph */
};

int sched_options_parse(struct sched_options *options, const char *args, struct op_error *err);
void sched_help(FILE *out);

#endif
