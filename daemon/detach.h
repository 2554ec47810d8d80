/* Becoming a daemon in two steps, so that whoever launched us sees our errors and our status. */
#ifndef DAEMON_DETACH_H
#define DAEMON_DETACH_H

#include <opscope/base.h>
#include <opscope/error.h>

/*
 * Forks, before anything is open. The child leaves the session, drops what descriptors it
 * inherited above 2, and returns with *launcher open. The parent returns with *launcher at -1 once
 * the child is ready or has ended, and gives the status to exit with.
 */
int opd_detach_begin(int *launcher, struct op_error *err);

/* Lets go of the working directory, standard input and output, @terminal and the launcher. */
void opd_detach_finish(int *launcher, FILE *terminal);

#endif
