/* Following CPUs as they come and go. */
#ifndef DAEMON_CPUS_H
#define DAEMON_CPUS_H

#include <opscope/vec.h>

#include "libop/cpuset.h"

/* A zeroed one has seen no CPU yet. */
struct opd_cpus {
	struct op_cpuset online;
	OP_VEC(uint64_t) lives; /* by CPU: changes each time that it comes up; 0 while it is down */
};

/*
 * Looks again, and gives whether anything changed. @ended gets the CPUs that have been down since
 * the last look, even if they are back: their events are dead.
 */
int opd_cpus_update(struct opd_cpus *cpus, struct op_cpuset *ended, struct op_error *err);

#endif
