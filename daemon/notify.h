/* Telling a service manager how we are: lines of KEY=VALUE, in datagrams to $NOTIFY_SOCKET. */
#ifndef DAEMON_NOTIFY_H
#define DAEMON_NOTIFY_H

#include <sys/socket.h>
#include <sys/un.h>

#include <opscope/base.h>
#include <opscope/error.h>

/* A zeroed one has nobody to tell. */
struct opd_notifier {
	struct sockaddr_un address;
	socklen_t size;
	uint64_t watchdog; /* ns of silence after which we are taken for hung, or 0 */
};

/* Reads the environment. */
int opd_notifier_init(struct opd_notifier *notifier, struct op_error *err);

/* Never waits. */
OP_PRINTF(2, 3) void opd_notify(const struct opd_notifier *notifier, const char *fmt, ...);

#endif
