#include "utils/top/source.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "libop/control.h"

/* The demangler's timer must interrupt the thread that demangles. */
static void mask_timer_signal(int how)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGVTALRM);
	pthread_sigmask(how, &set, NULL);
}

static int ask_for_samples(struct top_source *source, struct op_error *err)
{
	OP_AUTO(op_control_reply_free) struct op_control_reply reply = { 0 };
	OP_AUTO_FD int fd = op_control_connect(source->dir, err);
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { source->cancel_fd, POLLIN, 0 } };

	if (fd < 0 || op_control_write_request(fd, "dump", OP_CONTROL_ROUTINE, err) < 0)
		return op_failure(err->code);
	if (TEMP_FAILURE_RETRY(poll(fds, OP_COUNT_OF(fds), -1)) < 0)
		return op_fail_errno(err, "cannot wait for the collector");
	if (fds[1].revents)
		return op_fail(err, ECANCELED, "the collector has not answered");

	const int rc = op_control_read_reply(fd, &reply, err);

	source->is_sampling = rc < 0 || (reply.flags & OP_CONTROL_SAMPLING);
	return rc;
}

static void work(struct opd_worker *worker)
{
	struct top_source *source = op_container_of(worker, struct top_source, worker);
	const uint64_t start = op_clock(CLOCK_THREAD_CPUTIME_ID);
	struct op_error err;
	const int rc = ask_for_samples(source, &err);

	mask_timer_signal(SIG_UNBLOCK);
	top_snapshot_free(&source->snapshot);
	source->has_snapshot = false;
	source->is_running = rc != -ESRCH && rc != -ECONNRESET;
	source->err.code = 0;
	if (rc < 0 && source->is_running)
		source->err = err;
	if (rc != -ECANCELED && (source->is_running || source->reads_alone)) {
		source->has_snapshot = top_snapshot_take(&source->snapshot, source->dir,
							 source->window, &err) == 0;
		if (!source->has_snapshot)
			source->err = err;
	}
	source->cpu_ns = op_clock(CLOCK_THREAD_CPUTIME_ID) - start;
}

int top_source_open(struct top_source *source, struct opd_loop *loop, struct op_error *err)
{
	source->worker.work = work;
	source->cancel_fd = eventfd(0, EFD_CLOEXEC);
	if (source->cancel_fd < 0)
		return op_fail_errno(err, "cannot make an eventfd");
	mask_timer_signal(SIG_BLOCK);
	return opd_worker_open(&source->worker, loop, err);
}

void top_source_close(struct top_source *source)
{
	if (source->cancel_fd < 0)
		return;
	eventfd_write(source->cancel_fd, 1);
	opd_worker_close(&source->worker);
	top_snapshot_free(&source->snapshot);
	op_close(&source->cancel_fd);
}
