/*
 * The control protocol. A collector listens on <session-dir>/control, a SOCK_SEQPACKET socket. A
 * client connects, sends one request and gets one reply, once the thing is done. Each is a single
 * packet, so neither side ever holds half a message. In the terms of buf.h:
 *
 *	request:  "OPCTL"  uint version  text verb  text argument
 *	reply:	  "OPCTL"  uint version  uint flags  uint errno  text error  text notices  text
 *output
 *
 * New verbs, flags and trailing fields do not change the version: a collector refuses a verb that
 * it does not know, and both sides ignore the rest.
 */
#ifndef LIBOP_CONTROL_H
#define LIBOP_CONTROL_H

#include <sys/types.h>

#include <opscope/base.h>
#include <opscope/error.h>

#include "libop/access.h"

#define OP_CONTROL_SOCKET "control"
#define OP_CONTROL_VERSION 1

/* A reply must fit the socket's default buffer, so that sending it never waits. */
#define OP_CONTROL_MAX_ARGUMENT 8192
#define OP_CONTROL_MAX_NOTICES (16 << 10)
#define OP_CONTROL_MAX_OUTPUT (128 << 10)

/* The argument of a "dump" that comes too often to be logged. */
#define OP_CONTROL_ROUTINE "routine"

struct op_control_request {
	char verb[32];
	char argument[OP_CONTROL_MAX_ARGUMENT + 1];
};

enum {
	OP_CONTROL_SAMPLING = 1 << 0,
	OP_CONTROL_DAEMON = 1 << 1,	/* the process ends with its collector, unlike operf */
	OP_CONTROL_MANAGED = 1 << 2,	/* opcontrol launched it, and so can launch it again */
	OP_CONTROL_CONFIGURED = 1 << 3, /* it has a configuration file */
};

struct op_control_reply {
	unsigned int flags;
	struct op_error error; /* its code is 0 on success */
	char *notices;	       /* lines for standard error */
	char *output;
	pid_t pid; /* from the kernel, not the packet; 0 if it is outside our pid namespace */
};

/* Gives a non-blocking socket, in place of any that a crash left. Hold the directory's lock. */
int op_control_listen(int dirfd, const char *dir, struct op_error *err);
/* Lets @group connect, or only us for OP_NO_GROUP. */
int op_control_share(int dirfd, const char *dir, gid_t group, struct op_error *err);

/* Fails with EAGAIN if nothing has come yet, and with ECONNRESET if nothing will. */
int op_control_read_request(int fd, struct op_control_request *request, struct op_error *err);

enum op_peer {
	OP_PEER_OWNER, /* our own user, or root */
	OP_PEER_MEMBER,
};

/* Gives an op_peer, or fails if the peer is neither. @group may be OP_NO_GROUP. */
int op_control_check_peer(int fd, gid_t group, struct op_error *err);

/* Never waits. Notices beyond the limit are cut; output beyond it makes the reply an error. */
int op_control_write_reply(int fd, const struct op_control_reply *reply);

/* Gives a socket, or fails with ESRCH if no collector is running in @dir. */
int op_control_connect(const char *dir, struct op_error *err);
int op_control_write_request(int fd, const char *verb, const char *argument, struct op_error *err);

/* Waits for the reply. Its error is also this function's. Free @reply in either case. */
int op_control_read_reply(int fd, struct op_control_reply *reply, struct op_error *err);

/* The three above in one. */
int op_control_call(const char *dir, const char *verb, const char *argument,
		    struct op_control_reply *reply, struct op_error *err);
void op_control_reply_free(struct op_control_reply *reply);

#endif
