/* What is being profiled: a process, a cgroup or the whole system. */
#ifndef DAEMON_TARGET_H
#define DAEMON_TARGET_H

#include "libop/settings.h"

struct opd_pids {
	pid_t *at;
	size_t count, room;
};

struct opd_target {
	pid_t pid;     /* 0 unless it is a process */
	int proc_fd;   /* that process's folder, which goes stale with it whoever gets its pid */
	int cgroup_fd; /* -1 unless it is a cgroup */
	bool awaits_exec;

	/* Optional. Adds the children that the process has had while we watched. */
	int (*list_children)(void *arg, struct opd_pids *pids);
	void *arg;
};

int opd_target_open(struct opd_target *target, const struct op_settings *settings,
		    struct op_error *err);
void opd_target_close(struct opd_target *target);

/* These add to the list, and return 0 or a negative errno. */
int opd_list_threads(pid_t pid, struct opd_pids *tids);
int opd_target_processes(const struct opd_target *target, struct opd_pids *pids);
/* What to give perf_event_open as its pid, for one event each: threads, a descriptor or -1. */
int opd_target_subjects(const struct opd_target *target, struct opd_pids *subjects);

#endif
