#include "daemon/impatience.h"

#include <pthread.h>

#define NUDGE SIGURG /* which is ignored by default, so a stray one does no harm */
#define NUDGE_EVERY OP_MSEC

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

static void on_nudge(int number)
{
	(void)number;
}

struct opd_impatience opd_impatience_begin(void)
{
	const struct itimerspec every = { .it_interval.tv_nsec = NUDGE_EVERY,
					  .it_value.tv_nsec = NUDGE_EVERY };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = NUDGE };
	struct opd_impatience impatience = { 0 };
	sigset_t nudge;

	event.sigev_notify_thread_id = gettid();
	impatience.has_timer = timer_create(CLOCK_MONOTONIC, &event, &impatience.timer) == 0;
	if (!impatience.has_timer)
		return impatience;
	sigemptyset(&nudge);
	sigaddset(&nudge, NUDGE);
	sigaction(NUDGE, &(struct sigaction){ .sa_handler = on_nudge }, &impatience.action);
	pthread_sigmask(SIG_UNBLOCK, &nudge, &impatience.mask);
	timer_settime(impatience.timer, 0, &every, NULL);
	return impatience;
}

void opd_impatience_end(struct opd_impatience *impatience)
{
	if (!impatience->has_timer)
		return;
	timer_delete(impatience->timer);
	pthread_sigmask(SIG_SETMASK, &impatience->mask, NULL);
	sigaction(NUDGE, &impatience->action, NULL);
}
