#include "daemon/count_target.h"

#include <fcntl.h>

#include <opscope/file.h>

#include "daemon/signals.h"

/* Only since Linux 6.9 can a descriptor tell of one thread's end. */
#define THREAD_POLL_NS (50 * OP_MSEC)

struct opd_count_end {
	/* A process's pidfd or a thread's stat file; -1 once it has ended. */
	struct opd_watch watch;
	struct opd_count_ends *ends;
};

static int check_task(pid_t id, bool is_process, struct op_error *err)
{
	OP_AUTO_FREE char *status = NULL;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/status", id);
	if (op_read_file(AT_FDCWD, path, 1 << 20, &status, err) < 0) {
		if (err->code != ENOENT && err->code != ESRCH)
			return op_failure(err->code);
		return op_fail(err, ESRCH, "there is no %s %d; 'ps -eL' lists those that there are",
			       is_process ? "process" : "thread", id);
	}

	const char *line = strstr(status, "\nTgid:");
	long process = line ? strtol(line + strlen("\nTgid:"), NULL, 10) : id;

	if (is_process && process != id)
		return op_fail(err, EINVAL,
			       "%d is a thread of process %ld; give --thread-list=%d or "
			       "--process-list=%ld",
			       id, process, id, process);
	return 0;
}

static int check_cpus(const struct opd_pids *cpus, struct op_error *err)
{
	struct op_cpuset online;

	if (op_cpuset_online(&online, err) < 0)
		return op_failure(err->code);
	op_vec_each(cpu, cpus)
		if (!op_cpuset_has(&online, (unsigned int)*cpu))
			return op_fail(err, ENODEV,
				       "CPU %d is offline or absent; choose among those in "
				       "/sys/devices/system/cpu/online",
				       *cpu);
	return 0;
}

static int by_number(const void *a, const void *b)
{
	return OP_COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

int opd_count_subjects(const struct opd_count_target *target, struct opd_pids *subjects,
		       struct op_error *err)
{
	const bool are_processes = target->kind == OPD_COUNT_PROCESSES;
	const bool are_named_tasks = are_processes || target->kind == OPD_COUNT_THREADS;

	if (target->kind == OPD_COUNT_CPUS && check_cpus(&target->ids, err) < 0)
		return op_failure(err->code);
	op_vec_each(id, &target->ids) {
		if (are_named_tasks && check_task(*id, are_processes, err) < 0)
			return op_failure(err->code);

		int rc = are_processes ? opd_list_threads(*id, subjects)
				       : op_vec_push(subjects, *id);

		if (rc < 0)
			return op_fail(err, -rc, "cannot list what to count: %s", strerror(-rc));
	}
	op_vec_sort(subjects, by_number);
	return 0;
}

static void note_end(struct opd_count_end *end)
{
	op_close(&end->watch.fd);
	if (--end->ends->left == 0)
		end->ends->loop->quit = true;
}

static void on_process_end(struct opd_watch *watch, uint32_t events)
{
	struct opd_count_end *end = op_container_of(watch, struct opd_count_end, watch);

	(void)events;
	opd_loop_unwatch(end->ends->loop, watch);
	note_end(end);
}

/* The open file goes stale with its thread, whoever gets the number next. */
static bool thread_lives(int stat_fd)
{
	char stat[128] = "";
	const char *name_end =
		op_read_at(stat_fd, stat, sizeof(stat) - 1, 0) > 0 ? strrchr(stat, ')') : NULL;

	return name_end && name_end[1] && name_end[2] != 'Z' && name_end[2] != 'X';
}

static void on_poll(struct opd_timer *timer)
{
	struct opd_count_ends *ends = op_container_of(timer, struct opd_count_ends, poll);

	op_vec_each(end, ends)
		if (end->watch.fd >= 0 && !thread_lives(end->watch.fd))
			note_end(end);
}

static int watch_thread(struct opd_count_end *end, pid_t tid, struct op_error *err)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", tid, tid);
	end->watch.fd = open(path, O_RDONLY | O_CLOEXEC);
	return end->watch.fd < 0 ? op_fail_errno(err, "cannot watch thread %d", tid) : 0;
}

static int watch_process(struct opd_count_end *end, pid_t pid, struct op_error *err)
{
	end->watch = (struct opd_watch){ opd_open_process(pid, err), on_process_end };
	if (end->watch.fd < 0)
		return end->watch.fd;
	return opd_loop_watch(end->ends->loop, &end->watch, EPOLLIN, err);
}

int opd_count_ends_open(struct opd_count_ends *ends, const struct opd_count_target *target,
			struct opd_loop *loop, struct op_error *err)
{
	const bool are_threads = target->kind == OPD_COUNT_THREADS;

	*ends = (struct opd_count_ends){ .loop = loop, .poll.watch.fd = -1 };
	if (target->kind == OPD_COUNT_CPUS)
		return 0;
	ends->at = calloc(target->ids.count, sizeof(*ends->at));
	if (!ends->at)
		return op_nomem(err);
	op_vec_each(id, &target->ids) {
		struct opd_count_end *end = &ends->at[ends->count++];

		end->ends = ends;
		if ((are_threads ? watch_thread : watch_process)(end, *id, err) < 0)
			return op_failure(err->code);
		ends->left++;
	}
	if (!are_threads)
		return 0;
	if (opd_timer_open(&ends->poll, loop, on_poll, err) < 0)
		return op_failure(err->code);
	opd_timer_set(&ends->poll, THREAD_POLL_NS, THREAD_POLL_NS);
	return 0;
}

void opd_count_ends_close(struct opd_count_ends *ends)
{
	if (!ends->loop)
		return;
	opd_timer_close(&ends->poll, ends->loop);
	op_vec_each(end, ends) {
		opd_loop_unwatch(ends->loop, &end->watch);
		op_close(&end->watch.fd);
	}
	free(ends->at);
	*ends = (struct opd_count_ends){ 0 };
}
