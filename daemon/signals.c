#include "daemon/signals.h"

#include <pthread.h>
#include <sys/syscall.h>

void opd_ignore_write_signals(void)
{
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

static void signals_ready(struct opd_watch *watch, uint32_t events)
{
	struct opd_signals *signals = op_container_of(watch, struct opd_signals, watch);
	struct signalfd_siginfo info;

	(void)events;
	if (read(watch->fd, &info, sizeof(info)) == sizeof(info))
		signals->receive(signals, &info);
}

int opd_signals_open(struct opd_signals *signals, struct opd_loop *loop, const int *numbers,
		     void (*receive)(struct opd_signals *signals,
				     const struct signalfd_siginfo *info),
		     struct op_error *err)
{
	sigset_t set;

	sigemptyset(&set);
	for (; *numbers; numbers++)
		sigaddset(&set, *numbers);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	*signals = (struct opd_signals){
		.watch = { signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), signals_ready },
		.receive = receive,
	};
	if (signals->watch.fd < 0)
		return op_fail_errno(err, "cannot watch for signals");
	return opd_loop_watch(loop, &signals->watch, EPOLLIN, err);
}

void opd_signals_close(struct opd_signals *signals, struct opd_loop *loop)
{
	opd_loop_unwatch(loop, &signals->watch);
	op_close(&signals->watch.fd);
}

int opd_open_process(pid_t pid, struct op_error *err)
{
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);

	return fd < 0 ? op_fail_errno(err, "cannot watch process %d (pidfd_open)", pid) : fd;
}
