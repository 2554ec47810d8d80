#include "daemon/notify.h"

#include <opscope/text.h>

static uint64_t number_in(const char *variable)
{
	uint64_t number;

	return op_parse_uint(getenv(variable) ?: "", &number) ? number : 0;
}

int opd_notifier_init(struct opd_notifier *notifier, struct op_error *err)
{
	const char *name = getenv("NOTIFY_SOCKET") ?: "";
	const uint64_t watched = number_in("WATCHDOG_PID");

	*notifier = (struct opd_notifier){ .address.sun_family = AF_UNIX };
	if (!*name)
		return 0;
	if (!strchr("/@", *name) ||
	    !op_copy_text(notifier->address.sun_path, sizeof(notifier->address.sun_path), name))
		return op_fail(err, EINVAL, "NOTIFY_SOCKET=%s names no Unix socket; unset it",
			       name);
	if (*name == '@')
		*notifier->address.sun_path = '\0';
	notifier->size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));
	if (!watched || watched == (uint64_t)getpid())
		notifier->watchdog = OP_MIN(number_in("WATCHDOG_USEC"), UINT64_MAX / 1000) * 1000;
	return 0;
}

void opd_notify(const struct opd_notifier *notifier, const char *fmt, ...)
{
	OP_AUTO_FD int fd = notifier->size ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
	char text[1024];
	va_list args;

	if (fd < 0)
		return;
	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	sendto(fd, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL,
	       (const struct sockaddr *)&notifier->address, notifier->size);
}
