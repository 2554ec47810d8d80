/* What is counted: threads or CPUs, and when they have ended. */
#ifndef DAEMON_COUNT_TARGET_H
#define DAEMON_COUNT_TARGET_H

#include "daemon/loop.h"
#include "daemon/target.h"
#include "libop/cpuset.h"

enum opd_count_kind {
	OPD_COUNT_COMMAND,   /* a held process, from its exec, with all that it starts */
	OPD_COUNT_PROCESSES, /* with their threads, and all that those start */
	OPD_COUNT_THREADS,   /* alone */
	OPD_COUNT_CPUS,
};

struct opd_count_target {
	enum opd_count_kind kind;
	struct opd_pids ids; /* of the processes, threads or CPUs; each is there once */
};

/* Adds the threads or CPUs to open counters on, in order. Fails if one of the ids is none. */
int opd_count_subjects(const struct opd_count_target *target, struct opd_pids *subjects,
		       struct op_error *err);

/* Ends a loop's run once all of a target's processes or threads have ended. CPUs never do. */
struct opd_count_ends {
	struct opd_loop *loop;
	struct opd_count_end *at;
	size_t count, left;
	struct opd_timer poll;
};

int opd_count_ends_open(struct opd_count_ends *ends, const struct opd_count_target *target,
			struct opd_loop *loop, struct op_error *err);
/* Takes a zeroed one too. */
void opd_count_ends_close(struct opd_count_ends *ends);

#endif
