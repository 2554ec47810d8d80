#include "daemon/tasks.h"

#include <limits.h>
#include <signal.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "daemon/proc.h"

/* A thread goes on running in the kernel after its exit record. */
#define AFTERLIFE (250 * OP_MSEC)
#define RESCAN_PAUSE OP_SEC
#define CGROUP_PAUSE OP_SEC
#define FEWEST_TO_REAP 1024
#define FEWEST_TO_PRUNE 1024

/* What the kernel gives as the pid of a task that has been waited for. */
#define NO_PID UINT32_MAX

struct scan {
	struct opd_tasks *tasks;
	struct opd_process *process;
};

void opd_tasks_init(struct opd_tasks *tasks, struct opd_images *images)
{
	*tasks = (struct opd_tasks){
		.images = images,
		.jits.images = images,
		.threads = OP_MAP(struct opd_thread, era_tried),
		.sees_all_pids = !images->is_live || opd_proc_sees_all_pids(),
		.era = 1,
		.reap_above = FEWEST_TO_REAP,
	};
	opd_cgroups_init(&tasks->cgroups, images->is_live);
}

void opd_process_release(struct opd_process *process)
{
	if (!process || --process->refs)
		return;
	opd_jit_detach(process);
	opd_space_release(process->space);
	opd_image_release(process->app);
	opd_cgroup_release(process->cgroup);
	free(process);
}

void opd_tasks_forget_all(struct opd_tasks *tasks)
{
	op_table_each(struct opd_thread, thread, &tasks->threads)
		opd_process_release(thread->process);
	op_table_clear(&tasks->threads);
	opd_cgroups_free(&tasks->cgroups);
}

void opd_tasks_free(struct opd_tasks *tasks)
{
	opd_tasks_forget_all(tasks);
	op_table_free(&tasks->threads);
	opd_jits_free(&tasks->jits);
}

static void set_app(struct opd_process *process, struct opd_image *app)
{
	if (!app)
		return;
	opd_image_hold(app);
	opd_image_release(process->app);
	process->app = app;
	process->awaits_app = false;
	process->parcel_serial = 0;
}

static bool knows_app(const struct opd_tasks *tasks, const struct opd_process *process)
{
	return process->app != tasks->images->fixed[OPD_IMAGE_UNKNOWN];
}

/* Begins a new lifetime of @tid, in @process. */
static struct opd_thread *begin_thread(struct opd_tasks *tasks, uint32_t tid,
				       struct opd_process *process)
{
	struct opd_thread *thread = op_table_get(&tasks->threads, &tid);

	if (!thread)
		return NULL;
	opd_process_hold(process);
	if (thread->process && thread->process != process && thread->process->pid == tid) {
		thread->process->is_replaced = true;
		opd_jit_replaced(thread->process);
	}
	opd_process_release(thread->process);
	*thread = (struct opd_thread){ .tid = tid, .process = process };
	return thread;
}

/* Gives the first thread of a process about which nothing is known yet. */
static struct opd_thread *begin_process(struct opd_tasks *tasks, uint32_t pid)
{
	const bool is_idle = !pid && tasks->sees_all_pids;
	struct opd_process *process = malloc(sizeof(*process));

	if (!process)
		return NULL;
	*process = (struct opd_process){
		.refs = 1,
		.pid = pid,
		.app = opd_image_hold(
			tasks->images->fixed[is_idle ? OPD_IMAGE_IDLE : OPD_IMAGE_UNKNOWN]),
	};

	struct opd_thread *thread = begin_thread(tasks, pid, process);

	opd_process_release(process);
	return thread;
}

/*
 * A recording does not say which program an older process runs, and one from before Linux 3.16 not
 * even which a new one does. The file that the process is named after is the likeliest.
 */
static bool seems_app(const struct opd_tasks *tasks, const struct opd_process *process,
		      const struct opd_image *image)
{
	const struct opd_thread *first = op_table_find(&tasks->threads, &process->pid);
	const char *name = op_basename(image->path);

	if (tasks->images->is_live || process->is_app_sure || strstr(name, ".so"))
		return false;
	return !knows_app(tasks, process) ||
	       (first && *first->name && op_starts_with(name, first->name));
}

static int add_map(struct opd_tasks *tasks, struct opd_process *process,
		   const struct opd_mmap *mmap, uint64_t time)
{
	struct opd_map map = { mmap->start, mmap->end, mmap->offset,
			       opd_images_mapped(tasks->images, mmap, time), mmap->executable };

	if (!map.image)
		return -ENOMEM;
	if (opd_image_kind(map.image) == OPDB_IMAGE_ANON)
		map.offset = map.start;
	else if (*mmap->path != '/')
		map.offset = 0;
	opd_jit_mapped(&tasks->jits, process, mmap, map.image, time);
	/* The kernel maps a program before its interpreter. */
	if (opd_image_kind(map.image) == OPDB_IMAGE_FILE &&
	    (process->awaits_app || seems_app(tasks, process, map.image))) {
		process->is_app_sure = process->awaits_app;
		set_app(process, map.image);
	}
	if (process->space && process->space->count >= OPD_MAX_MAPS) {
		opd_space_release(op_take(&process->space));
		process->scanned = 0;
	}
	return opd_space_map(&process->space, &map);
}

static void add_scanned_map(void *arg, const struct opd_mmap *mmap)
{
	const struct scan *scan = arg;

	if (mmap->executable || scan->tasks->wants_data_maps)
		add_map(scan->tasks, scan->process, mmap, 0);
}

static bool can_scan(const struct opd_tasks *tasks, const struct opd_thread *thread)
{
	return tasks->images->is_live && thread->tid && thread->tid != NO_PID && !thread->ended;
}

/*
 * /proc shows the present, and we are handling the recent past. So it is laid over what we know
 * rather than put in its place, and the records that follow set it right again.
 */
static void scan_maps(struct opd_tasks *tasks, const struct opd_thread *thread, uint64_t time)
{
	struct scan scan = { tasks, thread->process };

	thread->process->scanned = time;
	opd_proc_maps(thread->process->pid, thread->tid, add_scanned_map, &scan);
}

/* A thread that has ended shows nothing, but another of the same process may. */
static void bring_up_to_date(struct opd_tasks *tasks, struct opd_thread *thread, uint64_t time)
{
	struct opd_process *process = thread->process;
	char path[PATH_MAX];

	if (process->era == tasks->era || thread->era_tried == tasks->era)
		return;
	thread->era_tried = tasks->era;
	if (!can_scan(tasks, thread))
		return;
	if (opd_proc_program(thread->tid, path))
		set_app(process, opd_images_label(tasks->images, path));
	else if (opd_proc_is_kernel_thread(thread->tid))
		set_app(process, tasks->images->fixed[OPD_IMAGE_KERNEL]);
	else
		return;
	scan_maps(tasks, thread, time);
	process->era = tasks->era;
}

static struct opd_thread *find_thread(const struct opd_tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct opd_thread *thread = op_table_find(&tasks->threads, &tid);

	return thread && thread->process->pid == pid && !thread->process->is_replaced ? thread
										      : NULL;
}

/* A process is found through its first thread, whose entry stays as long as any other's. */
static struct opd_thread *adopt_thread(struct opd_tasks *tasks, uint32_t pid, uint32_t tid)
{
	struct opd_thread *first = find_thread(tasks, pid, pid) ?: begin_process(tasks, pid);

	return first && tid != pid ? begin_thread(tasks, tid, first->process) : first;
}

static struct opd_thread *get_thread(struct opd_tasks *tasks, uint32_t pid, uint32_t tid,
				     uint64_t time)
{
	struct opd_thread *thread = find_thread(tasks, pid, tid) ?: adopt_thread(tasks, pid, tid);

	if (thread)
		bring_up_to_date(tasks, thread, time);
	return thread;
}

struct opd_thread *opd_tasks_sampled(struct opd_tasks *tasks, uint32_t pid, uint32_t tid,
				     bool in_user, uint64_t time)
{
	struct opd_thread *thread = get_thread(tasks, pid, tid, time);

	if (thread)
		thread->was_sampled = true;
	/* In a recording, what has a name but maps nothing is one of the kernel's threads. */
	if (thread && !tasks->images->is_live && !in_user && thread->is_named &&
	    !thread->process->space && !thread->process->awaits_app &&
	    !knows_app(tasks, thread->process))
		set_app(thread->process, tasks->images->fixed[OPD_IMAGE_KERNEL]);
	if (!thread || !thread->ended || time <= thread->ended)
		return thread;
	if (!in_user) {
		thread->ended = time;
		return thread;
	}
	/* No thread returns from its exit. This is another, whose fork we did not see. */
	thread = tid == pid ? begin_process(tasks, pid) : adopt_thread(tasks, pid, tid);
	return thread ? get_thread(tasks, pid, tid, time) : NULL;
}

struct opd_thread *opd_tasks_first_thread(struct opd_tasks *tasks, uint32_t pid, uint64_t time)
{
	struct opd_thread *thread = find_thread(tasks, pid, pid);

	if (thread)
		bring_up_to_date(tasks, thread, time);
	return thread;
}

struct opd_thread *opd_tasks_meet(struct opd_tasks *tasks, uint32_t pid, uint64_t time)
{
	return get_thread(tasks, pid, pid, time);
}

const char *opd_thread_name(const struct opd_tasks *tasks, struct opd_thread *thread)
{
	if (!thread->is_named && can_scan(tasks, thread))
		opd_proc_name(thread->tid, thread->name, sizeof(thread->name));
	thread->is_named = true;
	return thread->name;
}

const struct opd_map *opd_tasks_find_map(struct opd_tasks *tasks, struct opd_thread *thread,
					 uint64_t address, uint64_t time)
{
	const struct opd_process *process = thread->process;
	const struct opd_map *map = opd_space_find(process->space, address);

	/* mremap moves code without a record, and a process can map while outside our cgroup. */
	if (map || !can_scan(tasks, thread) ||
	    (process->scanned && time < process->scanned + RESCAN_PAUSE))
		return map;
	scan_maps(tasks, thread, time);
	return opd_space_find(process->space, address);
}

static void set_cgroup(struct opd_process *process, struct opd_cgroup *cgroup)
{
	if (cgroup == process->cgroup)
		return;
	opd_cgroup_release(process->cgroup);
	process->cgroup = opd_cgroup_hold(cgroup);
}

void opd_tasks_find_cgroup(struct opd_tasks *tasks, const struct opd_thread *thread, uint64_t id,
			   uint64_t time)
{
	struct opd_process *process = thread->process;

	if (!process->pid)
		return;
	if (id) {
		tasks->samples_have_cgroups = true;
		process->cgroup_time = time;
		if (!process->cgroup || process->cgroup->id != id)
			set_cgroup(process,
				   opd_cgroups_by_id(&tasks->cgroups, id, thread->tid, time));
	} else if ((!process->cgroup_time || time > process->cgroup_time + CGROUP_PAUSE) &&
		   can_scan(tasks, thread)) {
		/* One that is gone stays where it was born. */
		process->cgroup_time = time ?: 1;
		set_cgroup(process, opd_cgroups_of_thread(&tasks->cgroups, thread->tid, time)
					    ?: process->cgroup);
	}
}

/* Gives the first thread of a copy of @parent. */
static struct opd_thread *fork_process(struct opd_tasks *tasks, uint32_t pid,
				       struct opd_process *parent, uint64_t time)
{
	opd_process_hold(parent);

	struct opd_thread *thread = begin_process(tasks, pid);

	if (thread && knows_app(tasks, parent)) {
		set_app(thread->process, parent->app);
		thread->process->space = opd_space_hold(parent->space);
		thread->process->era = parent->era;
		thread->process->live_maps = parent->live_maps;
	}
	if (thread) {
		thread->process->began = time;
		set_cgroup(thread->process, parent->cgroup);
		opd_jit_forked(thread->process, parent, time);
	}
	opd_process_release(parent);
	return thread;
}

int opd_tasks_fork(struct opd_tasks *tasks, const struct opd_task_record *record)
{
	/* perf writes such records for tasks that were already running. Nothing was born. */
	if ((record->header.misc & PERF_RECORD_MISC_FORK_EXEC) || !record->time)
		return get_thread(tasks, record->pid, record->tid, record->time) ? 0 : -ENOMEM;
	if (tasks->threads.count > tasks->reap_above)
		opd_tasks_reap(tasks, record->time);

	struct opd_thread *thread =
		get_thread(tasks, record->parent_pid, record->parent_tid, record->time);

	if (!thread)
		return -ENOMEM;

	if (!thread->process->cgroup || !tasks->samples_have_cgroups)
		opd_tasks_find_cgroup(tasks, thread, 0, record->time);

	const struct opd_thread parent = *thread;

	thread = record->tid == record->pid
			 ? fork_process(tasks, record->pid, parent.process, record->time)
			 : adopt_thread(tasks, record->pid, record->tid);
	if (!thread)
		return -ENOMEM;
	thread->is_named = parent.is_named;
	memcpy(thread->name, parent.name, sizeof(thread->name));
	return 0;
}

int opd_tasks_comm(struct opd_tasks *tasks, uint32_t pid, uint32_t tid, const char *name,
		   bool is_exec, uint64_t time)
{
	const struct opd_thread *old = is_exec ? find_thread(tasks, pid, pid) : NULL;
	const uint64_t began = !old ? 0 : old->process->jit ? time : old->process->began;
	struct opd_cgroup *cgroup = old ? opd_cgroup_hold(old->process->cgroup) : NULL;
	struct opd_thread *thread =
		is_exec ? begin_process(tasks, pid) : get_thread(tasks, pid, tid, time);

	if (thread && is_exec)
		set_cgroup(thread->process, cgroup);
	opd_cgroup_release(cgroup);
	if (!thread)
		return -ENOMEM;
	if (is_exec) {
		thread->process->awaits_app = thread->process->is_in_exec = true;
		thread->process->began = began;
		thread->process->era = tasks->era;
	}
	thread->is_named = true;
	op_copy_text(thread->name, sizeof(thread->name), name);
	return 0;
}

/* The kernel never tells of an munmap, so only /proc can say which maps are dead. */
static void prune_maps(struct opd_tasks *tasks, const struct opd_thread *thread, uint64_t time)
{
	struct opd_process *process = thread->process;
	struct opd_space *old = op_take(&process->space);

	scan_maps(tasks, thread, time);
	if (process->space)
		opd_space_release(old);
	else
		process->space = old;
	process->live_maps = process->space->count;
}

int opd_tasks_mmap(struct opd_tasks *tasks, const struct opd_mmap *mmap, uint64_t time)
{
	const struct opd_thread *thread = get_thread(tasks, mmap->pid, mmap->tid, time);

	if (!thread)
		return -ENOMEM;

	const struct opd_process *process = thread->process;

	if (process->space && process->space->count > 2 * process->live_maps + FEWEST_TO_PRUNE &&
	    can_scan(tasks, thread))
		prune_maps(tasks, thread, time);
	return add_map(tasks, thread->process, mmap, time);
}

void opd_tasks_exit(struct opd_tasks *tasks, const struct opd_task_record *record)
{
	struct opd_thread *thread = op_table_find(&tasks->threads, &record->tid);

	if (!thread)
		return;
	thread->ended = record->time ?: 1;
	opd_jit_exited(thread->process, thread->tid, thread->ended);
	tasks->nr_unsampled += !thread->was_sampled;
}

static void scan_process(struct opd_tasks *tasks, uint32_t pid)
{
	const struct opd_thread *thread = get_thread(tasks, pid, pid, 0);
	OP_AUTO_FREE struct opd_pids tids = { 0 };

	if (!thread || thread->process->era == tasks->era)
		return;
	opd_list_threads((pid_t)pid, &tids);
	if (tids.count > 1)
		get_thread(tasks, pid, (uint32_t)tids.at[1], 0);
}

void opd_tasks_scan(struct opd_tasks *tasks, const struct opd_pids *pids)
{
	opd_tasks_doubt(tasks);
	op_vec_each(pid, pids)
		scan_process(tasks, (uint32_t)*pid);
}

/* Whether more than its first thread keeps it. A site can long outlast it, and does not count. */
static bool is_in_use(const struct opd_process *process)
{
	return process->refs - process->sites > 1;
}

int opd_tasks_list(const struct opd_tasks *tasks, pid_t except, struct opd_pids *pids)
{
	op_table_each(const struct opd_thread, thread, &tasks->threads) {
		const bool is_alive = !thread->ended || is_in_use(thread->process);
		const pid_t pid = (pid_t)thread->tid;

		if (thread->tid == thread->process->pid && pid > 0 && pid != except && is_alive &&
		    op_vec_push(pids, pid) < 0)
			return -ENOMEM;
	}
	return 0;
}

static void reap_threads(struct opd_tasks *tasks, uint64_t now, bool first_threads)
{
	for (uint32_t i = tasks->threads.count; i-- > 0;) {
		struct opd_thread *thread = op_table_at(&tasks->threads, i);
		const bool is_first = thread->tid == thread->process->pid;

		if (!thread->ended || thread->ended + AFTERLIFE > now ||
		    is_first != first_threads || (is_first && is_in_use(thread->process)))
			continue;
		opd_process_release(thread->process);
		op_table_remove(&tasks->threads, thread);
	}
}

void opd_tasks_reap(struct opd_tasks *tasks, uint64_t now)
{
	reap_threads(tasks, now, false);
	reap_threads(tasks, now, true);
	opd_cgroups_sweep(&tasks->cgroups, now);
	tasks->reap_above = tasks->threads.count + tasks->threads.count / 2 + FEWEST_TO_REAP;
}

/* The clock is read after the look: the thread's last samples may still be in the rings. */
void opd_tasks_check(struct opd_tasks *tasks)
{
	op_table_each(struct opd_thread, thread, &tasks->threads)
		if (can_scan(tasks, thread) && kill((pid_t)thread->tid, 0) < 0 && errno == ESRCH)
			thread->ended = op_now();
}

void opd_tasks_drop_newer(struct opd_tasks *tasks, uint64_t boottime)
{
	const uint64_t now = op_now();

	op_table_each(struct opd_thread, thread, &tasks->threads)
		if (can_scan(tasks, thread) && opd_proc_birth(thread->tid) > boottime)
			thread->ended = now;
	opd_tasks_reap(tasks, now + AFTERLIFE);
}
