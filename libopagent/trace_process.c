/* Living in somebody else's process: our threads, fork, and structs from other releases. */
#include "libopagent/trace_private.h"

#include <signal.h>
#include <sys/stat.h>

#define FORK_PATIENCE OP_SEC
#define ORPHAN_CHECK OP_SEC
#define MAX_STRUCT 4096

#define WORKER(name_, work_)                                                         \
	{                                                                            \
		.name = (name_), .work = (work_), .lock = PTHREAD_MUTEX_INITIALIZER, \
		.woken = PTHREAD_COND_INITIALIZER                                    \
	}

OPTRACE_THREAD_LOCAL struct trace_thread trace_self;
pthread_mutex_t trace_tables = PTHREAD_MUTEX_INITIALIZER;

/* They are two because detaching a tool waits for its buffers to be delivered. */
struct trace_worker trace_deliverer = WORKER("opscope-deliver", trace_deliver_buffers);
struct trace_worker trace_controller = WORKER("opscope-control", trace_control_work);

static OPTRACE_THREAD_LOCAL bool fork_has_control;

uint64_t optrace_now(void)
{
	return op_clock(CLOCK_MONOTONIC);
}

uint32_t optrace_thread(void)
{
	if (!trace_self.id)
		trace_self.id = (uint32_t)gettid();
	return trace_self.id;
}

struct timespec trace_timespec(uint64_t time)
{
	return (struct timespec){ (time_t)(time / OP_SEC), (long)(time % OP_SEC) };
}

enum optrace_status trace_adopt(void *ours, size_t size, const void *theirs, size_t least)
{
	const size_t given = theirs ? *(const size_t *)theirs : 0;

	if (!theirs || given < least || given > MAX_STRUCT || given % sizeof(size_t))
		return OPTRACE_INVALID_ARGUMENT;
	for (size_t i = size; i < given; i++)
		if (((const char *)theirs)[i])
			return OPTRACE_NOT_IMPLEMENTED;
	memset(ours, 0, size);
	memcpy(ours, theirs, OP_MIN(size, given));
	return OPTRACE_OK;
}

/*
 * A program whose main thread has called pthread_exit() ends with its last thread, and ours must
 * not keep it alive. That thread's link to the executable is then gone, though it is still counted
 * among the tasks. Nothing is opened, as that would take a descriptor from under the program.
 */
static bool are_we_orphans(void)
{
	const nlink_t ours =
		(nlink_t)LOAD(trace_deliverer.is_running) + LOAD(trace_controller.is_running);
	struct stat tasks;
	char letter;

	return readlink("/proc/self/exe", &letter, 1) < 0 && errno == ENOENT &&
	       stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 2 + 1 + ours;
}

static void sleep_until(struct trace_worker *worker, uint64_t time)
{
	const struct timespec until = trace_timespec(time);

	pthread_mutex_lock(&worker->lock);
	if (!worker->is_woken)
		pthread_cond_clockwait(&worker->woken, &worker->lock, CLOCK_MONOTONIC, &until);
	worker->is_woken = false;
	pthread_mutex_unlock(&worker->lock);
}

static void *run_worker(void *argument)
{
	struct trace_worker *worker = argument;

	pthread_setname_np(pthread_self(), worker->name);
	trace_self.is_deliverer = worker == &trace_deliverer;
	for (uint64_t next_check = 0;;) {
		const uint64_t due = worker->work(), now = optrace_now();

		if (now >= next_check) {
			next_check = now + ORPHAN_CHECK;
			if (are_we_orphans()) {
				if (!trace_self.is_deliverer)
					exit(0);
				trace_wake(&trace_controller);
			}
		}
		sleep_until(worker, OP_MIN(due, next_check));
	}
	return NULL;
}

/* The thread inherits a full mask, so that the program's signals go to the program's threads. */
static bool start_worker(struct trace_worker *worker)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	const bool is_started = pthread_create(&thread, NULL, run_worker, worker) == 0;

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (is_started)
		pthread_detach(thread);
	return is_started;
}

bool trace_wake(struct trace_worker *worker)
{
	pthread_mutex_lock(&worker->lock);

	const bool is_running = worker->is_running || start_worker(worker);

	STORE(worker->is_running, is_running);
	worker->is_woken = true;
	pthread_mutex_unlock(&worker->lock);
	pthread_cond_signal(&worker->woken);
	return is_running;
}

/* The child should not find a tool half attached, but that is not worth a deadlock. */
static void before_fork(void)
{
	fork_has_control = !trace_self.callbacks && trace_lock_control(FORK_PATIENCE);
	pthread_mutex_lock(&trace_tables);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&trace_tables);
	if (fork_has_control)
		trace_release_control();
}

static void in_child(void)
{
	trace_self.id = 0;
	trace_deliverer = (struct trace_worker)WORKER(trace_deliverer.name, trace_deliverer.work);
	trace_controller =
		(struct trace_worker)WORKER(trace_controller.name, trace_controller.work);
	trace_buffers_forked();
	trace_contexts_forked();
	trace_control_forked();
	after_fork();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, in_child);
}
