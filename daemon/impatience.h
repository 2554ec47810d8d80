/*
 * Cuts short the waits of the calling thread.
 *
 * A client can pass any descriptor over a Unix socket. Whoever lets go of it last, be it by closing
 * it, by reading past it or by closing the connection, runs its release; and that of a socket with
 * SO_LINGER sleeps for as long as the client likes. Only a signal ends that sleep.
 */
#ifndef DAEMON_IMPATIENCE_H
#define DAEMON_IMPATIENCE_H

#include <signal.h>
#include <time.h>

#include <opscope/base.h>

struct opd_impatience {
	bool has_timer;
	timer_t timer;
	struct sigaction action; /* to go back to */
	sigset_t mask;
};

/* Until the end, any call may fail with EINTR. For one thread at a time. */
struct opd_impatience opd_impatience_begin(void);
void opd_impatience_end(struct opd_impatience *impatience);

#define OPD_IMPATIENT               \
	OP_AUTO(opd_impatience_end) \
	__attribute__((unused)) struct opd_impatience impatience = opd_impatience_begin()

#endif
