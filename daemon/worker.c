#include "daemon/worker.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

static void *run(void *arg)
{
	struct opd_worker *worker = arg;

	while (TEMP_FAILURE_RETRY(sem_wait(&worker->started)) == 0 && !worker->quit) {
		worker->work(worker);
		eventfd_write(worker->watch.fd, 1);
		sem_post(&worker->finished);
	}
	return NULL;
}

static void join_job(struct opd_worker *worker)
{
	eventfd_t ignored;

	TEMP_FAILURE_RETRY(sem_wait(&worker->finished));
	eventfd_read(worker->watch.fd, &ignored);
	worker->is_busy = false;
}

bool opd_worker_poll(const struct opd_worker *worker, int ms)
{
	return poll(&(struct pollfd){ .fd = worker->watch.fd, .events = POLLIN }, 1, ms) > 0;
}

void opd_worker_wait(struct opd_worker *worker)
{
	join_job(worker);
	worker->done(worker);
}

static void on_finished(struct opd_watch *watch, uint32_t events)
{
	struct opd_worker *worker = op_container_of(watch, struct opd_worker, watch);

	(void)events;
	if (worker->is_busy)
		opd_worker_wait(worker);
}

/* Signals are the loop's business. */
static int start_thread(struct opd_worker *worker)
{
	sigset_t all, old;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);

	int code = pthread_create(&worker->thread, NULL, run, worker);

	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return code;
}

int opd_worker_open(struct opd_worker *worker, struct opd_loop *loop, struct op_error *err)
{
	OP_AUTO_FD int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (fd < 0)
		return op_fail_errno(err, "cannot start a thread");
	worker->watch = (struct opd_watch){ fd, on_finished };
	sem_init(&worker->started, 0, 0);
	sem_init(&worker->finished, 0, 0);
	if (opd_loop_watch(loop, &worker->watch, EPOLLIN, err) < 0)
		return op_failure(err->code);

	const int code = start_thread(worker);

	if (code)
		return op_fail(err, code,
			       "cannot start a thread: %s; raise the limit on processes or memory",
			       strerror(code));
	op_take_fd(&fd);
	worker->loop = loop;
	return 0;
}

void opd_worker_close(struct opd_worker *worker)
{
	if (!worker->loop)
		return;
	if (worker->is_busy)
		join_job(worker);
	worker->quit = true;
	sem_post(&worker->started);
	pthread_join(worker->thread, NULL);
	opd_loop_unwatch(op_take(&worker->loop), &worker->watch);
	op_close(&worker->watch.fd);
}

void opd_worker_start(struct opd_worker *worker)
{
	worker->is_busy = true;
	sem_post(&worker->started);
}
