#include "daemon/loop.h"

#include <sys/timerfd.h>

int opd_loop_open(struct opd_loop *loop, struct op_error *err)
{
	*loop = (struct opd_loop){ .fd = epoll_create1(EPOLL_CLOEXEC) };
	return loop->fd < 0 ? op_fail_errno(err, "cannot create an event loop") : 0;
}

void opd_loop_close(struct opd_loop *loop)
{
	op_close(&loop->fd);
}

int opd_loop_run(struct opd_loop *loop, struct op_error *err)
{
	while (!loop->quit) {
		loop->nr_ready = epoll_wait(loop->fd, loop->ready, OP_COUNT_OF(loop->ready), -1);
		if (loop->nr_ready < 0 && errno != EINTR)
			return op_fail_errno(err, "cannot wait for events");
		for (int i = 0; i < loop->nr_ready; i++) {
			struct opd_watch *watch = loop->ready[i].data.ptr;

			if (watch)
				watch->ready(watch, loop->ready[i].events);
		}
		loop->nr_ready = 0;
	}
	loop->quit = false;
	return 0;
}

int opd_loop_watch(struct opd_loop *loop, struct opd_watch *watch, uint32_t events,
		   struct op_error *err)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	if (epoll_ctl(loop->fd, EPOLL_CTL_MOD, watch->fd, &event) == 0 ||
	    (errno == ENOENT && epoll_ctl(loop->fd, EPOLL_CTL_ADD, watch->fd, &event) == 0))
		return 0;
	return op_fail_errno(err, "cannot watch descriptor %d", watch->fd);
}

void opd_loop_unwatch(struct opd_loop *loop, struct opd_watch *watch)
{
	if (watch->fd >= 0)
		epoll_ctl(loop->fd, EPOLL_CTL_DEL, watch->fd, NULL);
	for (int i = 0; i < loop->nr_ready; i++)
		if (loop->ready[i].data.ptr == watch)
			loop->ready[i].data.ptr = NULL;
}

static void timer_ready(struct opd_watch *watch, uint32_t events)
{
	struct opd_timer *timer = op_container_of(watch, struct opd_timer, watch);
	uint64_t expiries;

	(void)events;
	/* There is nothing to read if an earlier callback has just set the timer again. */
	if (read(watch->fd, &expiries, sizeof(expiries)) > 0)
		timer->fire(timer);
}

int opd_timer_open(struct opd_timer *timer, struct opd_loop *loop,
		   void (*fire)(struct opd_timer *timer), struct op_error *err)
{
	*timer = (struct opd_timer){
		.watch = { timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
			   timer_ready },
		.fire = fire,
	};
	if (timer->watch.fd < 0)
		return op_fail_errno(err, "cannot create a timer");
	return opd_loop_watch(loop, &timer->watch, EPOLLIN, err);
}

static struct timespec to_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / OP_SEC), .tv_nsec = (long)(ns % OP_SEC) };
}

void opd_timer_set(struct opd_timer *timer, uint64_t delay, uint64_t interval)
{
	struct itimerspec when = { .it_value = to_timespec(delay),
				   .it_interval = to_timespec(interval) };

	timerfd_settime(timer->watch.fd, 0, &when, NULL);
}

void opd_timer_close(struct opd_timer *timer, struct opd_loop *loop)
{
	opd_loop_unwatch(loop, &timer->watch);
	op_close(&timer->watch.fd);
}
