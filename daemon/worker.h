/* A thread that does one slow job at a time, so that the loop never waits for it. */
#ifndef DAEMON_WORKER_H
#define DAEMON_WORKER_H

#include <pthread.h>
#include <semaphore.h>

#include "daemon/loop.h"

/* Between opd_worker_start() and @done, what the job uses is the thread's alone. */
struct opd_worker {
	void (*work)(struct opd_worker *worker); /* on the thread */
	void (*done)(struct opd_worker *worker); /* on the loop */
	bool is_busy;

	struct opd_loop *loop; /* NULL until it is open */
	struct opd_watch watch;
	pthread_t thread;
	sem_t started, finished;
	bool quit;
};

/* Set @work and @done first, and zero the rest. */
int opd_worker_open(struct opd_worker *worker, struct opd_loop *loop, struct op_error *err);
/* Waits for the job, without calling @done. */
void opd_worker_close(struct opd_worker *worker);

void opd_worker_start(struct opd_worker *worker);
/* Whether the job is finished, after waiting at most @ms for that. */
bool opd_worker_poll(const struct opd_worker *worker, int ms);
/* Waits for the job, and calls @done. */
void opd_worker_wait(struct opd_worker *worker);

#endif
