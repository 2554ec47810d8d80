/* The socket that agents connect to, and their first message. See <opscope/ring.h>. */
#ifndef DAEMON_AGENT_SOCKET_H
#define DAEMON_AGENT_SOCKET_H

#include <opscope/error.h>

#include "daemon/agent_ring.h"

/* Gives a non-blocking socket. */
int opd_agent_listen(const char *dir, struct op_error *err);

/* Gives 0 with @ring mapped, -EAGAIN if nothing has come yet, -ECONNRESET or -EBADMSG. */
int opd_agent_read_hello(int fd, struct opa_hello *hello, struct opd_agent_ring *ring);

void opd_agent_read_wakeup(int fd);

/* Closes a connection or the listener, without waiting on what a program has left in it. */
void opd_agent_close(int *fd);

#endif
