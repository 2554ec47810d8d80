/* The collector's one event loop. A callback may remove any watch, its own too. */
#ifndef DAEMON_LOOP_H
#define DAEMON_LOOP_H

#include <sys/epoll.h>

#include <opscope/base.h>
#include <opscope/error.h>

/* Embed one in the object that it serves, and get back with op_container_of(). */
struct opd_watch {
	int fd;
	void (*ready)(struct opd_watch *watch, uint32_t events);
};

struct opd_loop {
	int fd;
	bool quit; /* set it to end opd_loop_run() */
	struct epoll_event ready[64];
	int nr_ready;
};

int opd_loop_open(struct opd_loop *loop, struct op_error *err);
void opd_loop_close(struct opd_loop *loop);
int opd_loop_run(struct opd_loop *loop, struct op_error *err);

/* Adds @watch, or changes its @events. The descriptor stays the caller's. */
int opd_loop_watch(struct opd_loop *loop, struct opd_watch *watch, uint32_t events,
		   struct op_error *err);
void opd_loop_unwatch(struct opd_loop *loop, struct opd_watch *watch);

struct opd_timer {
	struct opd_watch watch; /* its fd is -1 while the timer is closed */
	void (*fire)(struct opd_timer *timer);
};

int opd_timer_open(struct opd_timer *timer, struct opd_loop *loop,
		   void (*fire)(struct opd_timer *timer), struct op_error *err);
/* Fires after @delay ns, then every @interval unless that is 0. A @delay of 0 disarms it. */
void opd_timer_set(struct opd_timer *timer, uint64_t delay, uint64_t interval);
void opd_timer_close(struct opd_timer *timer, struct opd_loop *loop);

#endif
