/*
 * Threads and processes, as of the record being handled.
 *
 * A struct opd_process is one program in one lifetime of a pid: fork and exec each make a new one,
 * whether or not the end of the last was seen. What the records do not tell comes from /proc.
 */
#ifndef DAEMON_TASKS_H
#define DAEMON_TASKS_H

#include "daemon/cgroups.h"
#include "daemon/jit.h"
#include "daemon/target.h"

#define OPD_THREAD_NAME_SIZE 16

struct opd_process {
	uint32_t refs, pid;
	uint32_t sites; /* of the refs, those that features hold for sites */
	struct opd_space *space;
	struct opd_image *app;
	struct opd_cgroup *cgroup; /* held; NULL if unknown. As of its last sample */
	uint64_t cgroup_time;	   /* when that was last known to be right, or 0 */
	struct opd_jit *jit;	   /* NULL unless it may be running generated code */
	uint64_t began;		   /* its fork, or the exec that ended a JIT; 0 if unknown */
	bool awaits_app;	   /* between an exec and the mapping of its program */
	bool is_in_exec;	   /* no sample has yet shown that its exec returned */
	bool is_app_sure;	   /* its own exec showed it */
	bool is_replaced;
	uint32_t era; /* see struct opd_tasks */
	uint64_t scanned;
	uint32_t live_maps; /* how many it had when the dead ones were last dropped */

	uint32_t parcel_serial, parcel_context; /* its context in the batch being filled */
	uint64_t parcel_cgroup;			/* the id of that context's cgroup */
};

/* A pointer to one lasts until the next call of an opd_tasks function. */
struct opd_thread {
	uint32_t tid;

	uint32_t era_tried; /* in which /proc was last asked about it */
	bool is_named, was_sampled;
	char name[OPD_THREAD_NAME_SIZE];
	struct opd_process *process;
	uint64_t ended; /* 0 while it lives; then the time of its exit or of its last sample */
};

struct opd_tasks {
	struct opd_images *images;
	struct op_table threads;
	struct opd_jits jits;
	struct opd_cgroups cgroups;
	bool samples_have_cgroups;
	bool wants_data_maps, sees_all_pids;
	/* Goes up when records are missed; a process of an earlier one is read again. */
	uint32_t era;
	uint32_t reap_above;
	uint64_t nr_unsampled; /* threads that ended without a sample */
};

void opd_tasks_init(struct opd_tasks *tasks, struct opd_images *images);
void opd_tasks_free(struct opd_tasks *tasks);
void opd_tasks_forget_all(struct opd_tasks *tasks);

/* These return 0 or -ENOMEM. */
int opd_tasks_fork(struct opd_tasks *tasks, const struct opd_task_record *record);
int opd_tasks_comm(struct opd_tasks *tasks, uint32_t pid, uint32_t tid, const char *name,
		   bool is_exec, uint64_t time);
int opd_tasks_mmap(struct opd_tasks *tasks, const struct opd_mmap *mmap, uint64_t time);
void opd_tasks_exit(struct opd_tasks *tasks, const struct opd_task_record *record);

/* The thread that a sample is of. NULL only for want of memory. */
struct opd_thread *opd_tasks_sampled(struct opd_tasks *tasks, uint32_t pid, uint32_t tid,
				     bool in_user, uint64_t time);
/* NULL unless we know of a process @pid. */
struct opd_thread *opd_tasks_first_thread(struct opd_tasks *tasks, uint32_t pid, uint64_t time);
/* The same, but it begins to follow a process that is new to us. NULL for want of memory. */
struct opd_thread *opd_tasks_meet(struct opd_tasks *tasks, uint32_t pid, uint64_t time);
const char *opd_thread_name(const struct opd_tasks *tasks, struct opd_thread *thread);

/* Brings the cgroup of a thread's process up to date. @id is a sample's, or 0 to ask /proc. */
void opd_tasks_find_cgroup(struct opd_tasks *tasks, const struct opd_thread *thread, uint64_t id,
			   uint64_t time);

/* As opd_space_find(), but now and then a miss makes it look in /proc. */
const struct opd_map *opd_tasks_find_map(struct opd_tasks *tasks, struct opd_thread *thread,
					 uint64_t address, uint64_t time);

/* Says that records were missed, so that what we know may be out of date. */
static inline void opd_tasks_doubt(struct opd_tasks *tasks)
{
	tasks->era++;
}

/* Reads processes now, in case they are gone by the time that their samples are handled. */
void opd_tasks_scan(struct opd_tasks *tasks, const struct opd_pids *pids);

/* Adds the living processes but @except. Returns 0 or -ENOMEM. */
int opd_tasks_list(const struct opd_tasks *tasks, pid_t except, struct opd_pids *pids);

/* Forgets the threads that ended a while before @now. */
void opd_tasks_reap(struct opd_tasks *tasks, uint64_t now);
/* Ends the threads that are gone, or whose ids belong to ones born after @boottime. */
void opd_tasks_drop_newer(struct opd_tasks *tasks, uint64_t boottime);
/* Finds the threads whose exit we missed. It costs a system call for each. */
void opd_tasks_check(struct opd_tasks *tasks);

static inline struct opd_process *opd_process_hold(struct opd_process *process)
{
	process->refs++;
	return process;
}

void opd_process_release(struct opd_process *process);

#endif
