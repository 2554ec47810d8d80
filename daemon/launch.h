/* Running a command under the profiler, so that it cannot tell. */
#ifndef DAEMON_LAUNCH_H
#define DAEMON_LAUNCH_H

#include <limits.h>

#include "daemon/signals.h"

struct opd_command {
	const char *name;
	pid_t pid; /* 0 before the fork, and once it has been waited for */
	int gate;  /* while it is held */
};

/*
 * Forks a child that waits to become @argv. Call it before changing signals, limits or descriptors:
 * the command gets them as they are now.
 */
int opd_command_hold(struct opd_command *command, const char *const *argv, struct op_error *err);

/* Gives one that is held the variable "NAME=value". */
int opd_command_set(struct opd_command *command, const char *line, struct op_error *err);

/* The file that it will run, as far as that can be told. It may be put in @path. */
const char *opd_command_file(const struct opd_command *command, char path[PATH_MAX]);

/* Lets it go, and returns when it has become the command, or with the reason why it could not. */
int opd_command_release(struct opd_command *command, struct op_error *err);

/* Passes a signal on, unless the command has had it too. With no command, true if it ends us. */
bool opd_command_take_signal(const struct opd_command *command,
			     const struct signalfd_siginfo *info);

/* Gives its wait status. One that is still held ends without having run. */
int opd_command_wait(struct opd_command *command);

/* The exit status that passes on a wait status. For a death by signal, we die of the same. */
int opd_exit_like(int wait_status);

/* Fills any of descriptors 0 to 2 that is closed, so that no notice can land in a data file. */
void opd_reserve_standard_fds(void);

#endif
