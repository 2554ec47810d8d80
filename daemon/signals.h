/* Signals and the ends of processes, as events on the loop. */
#ifndef DAEMON_SIGNALS_H
#define DAEMON_SIGNALS_H

#include <signal.h>
#include <sys/signalfd.h>

#include "daemon/loop.h"

struct opd_signals {
	struct opd_watch watch; /* its fd is -1 while closed */
	void (*receive)(struct opd_signals *signals, const struct signalfd_siginfo *info);
};

/* Makes a broken pipe or a file size limit an error, not a death. */
void opd_ignore_write_signals(void);

/* Blocks @numbers, which end with 0, for good. Call it before any thread is started. */
int opd_signals_open(struct opd_signals *signals, struct opd_loop *loop, const int *numbers,
		     void (*receive)(struct opd_signals *signals,
				     const struct signalfd_siginfo *info),
		     struct op_error *err);
void opd_signals_close(struct opd_signals *signals, struct opd_loop *loop);

/* Gives a descriptor that is readable once all of the process's threads have ended. */
int opd_open_process(pid_t pid, struct op_error *err);

#endif
