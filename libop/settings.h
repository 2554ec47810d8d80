/* What to profile, and how. opcontrol keeps these in <session-dir>/daemonrc. */
#ifndef LIBOP_SETTINGS_H
#define LIBOP_SETTINGS_H

#include <sys/types.h>

#include "libop/error.h"
#include "libop/vec.h"

/* Each string is allocated. */
struct op_strings {
	char **at;
	size_t count, room;
};

/* Zeroed settings are the defaults. */
struct op_settings {
	struct op_strings events;   /* one spec each; none means the default event */
	struct op_strings features; /* NAME[:ARGS] */
	struct op_strings images;   /* real paths to keep; none means all */
	char *ext_path;

	/* The target: a process, else a cgroup, else the whole system. */
	pid_t pid;
	char *cgroup;

	bool separate_thread, separate_cpu;
	unsigned int callgraph;	       /* the deepest stack to keep; 0 for no stacks */
	unsigned int cpu_buffer_size;  /* samples that a ring should hold; 0 to let us choose */
	unsigned int sync_interval_ms; /* 0 for OP_DEFAULT_SYNC_MS */
};

#define OP_DEFAULT_SYNC_MS 5000
#define OP_MAX_CALLGRAPH 4096

#endif
