/*
 * A program that does risky work for the daemon, answering each message with one of its own.
 *
 * Its standard input is the socket. It gets a session of its own, so no terminal signals, and
 * almost none of our environment; daemon/jail.h is the other half. The kernel kills it when the
 * thread that started it ends, so finding it dead says nothing about the request.
 *
 * A client that may block uses opd_child_call(). One on the event loop watches the socket, and
 * calls opd_message_send() and opd_message_receive() itself.
 */
#ifndef DAEMON_CHILD_H
#define DAEMON_CHILD_H

#include <sys/types.h>

#include <opscope/error.h>
#include <opscope/vec.h>

#include "daemon/message.h"

/* A zeroed one is not running. */
struct opd_child {
	pid_t pid;
	int socket;	     /* non-blocking; valid while there is a pid */
	OP_VEC(pid_t) dying; /* killed, but not yet reaped */
	const char *const
		*variables; /* beginnings of more that it gets, ending with NULL; or NULL */
};

int opd_child_start(struct opd_child *child, const char *program, struct op_error *err);

/* Kills it, without waiting: it may be stuck in the kernel, on a file system that a user runs. */
void opd_child_stop(struct opd_child *child);

/* Stops it and waits a short while for its end. */
void opd_child_free(struct opd_child *child);

/*
 * Sends @request and waits for @reply. Gives 0, -ETIMEDOUT, or a failure as daemon/message.h lists
 * them; after a failure the child is stopped.
 */
int opd_child_call(struct opd_child *child, struct opd_message *request, struct opd_message *reply,
		   unsigned int timeout_ms);

#endif
