/*
 * The listening end of the control socket. It never waits for a client, and sends each one the
 * notices that are logged while its request is under way.
 */
#ifndef DAEMON_SERVER_H
#define DAEMON_SERVER_H

#include "daemon/collector.h"
#include "libop/control.h"

#define OPD_MAX_CALLS 64

/* One client's request, from its arrival until it is answered. */
struct opd_call {
	struct op_control_request request;
	bool is_members; /* the client is of the group, and neither our user nor root */
	FILE *output;
	struct opd_request action; /* for the handler, should it need the collector to act */
	struct opd_server *server;
};

struct opd_server {
	/* Answers now or later, exactly once. */
	void (*handle)(struct opd_call *call);
	unsigned int flags; /* for replies; the owner keeps them true */
	gid_t group;	    /* whose members are served too; none until the owner sets it */

	struct opd_loop *loop;
	struct op_log *log;
	int dirfd;
	struct opd_watch listener;
	struct opd_client *clients[OPD_MAX_CALLS]; /* the oldest first */
	size_t nr_clients;
	bool has_backlog; /* clients are waiting for room */
};

/* Set @server->handle and zero the rest first. Close it even after a failure. */
int opd_server_open(struct opd_server *server, const struct opdb_session_dir *dir,
		    struct opd_loop *loop, struct op_log *log, struct op_error *err);

/* Ends @call. @err is NULL on success. */
void opd_server_answer(struct opd_call *call, const struct op_error *err);

/* Removes the socket and drops the clients that have not yet asked for anything. */
void opd_server_stop_listening(struct opd_server *server);

/* Gives every call that is still open the same answer. The collector must hold none of them. */
void opd_server_close(struct opd_server *server, const struct op_error *err);

#endif
