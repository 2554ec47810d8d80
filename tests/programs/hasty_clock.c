/*
 * Preloaded, it puts the wall clock ahead by 20 minutes for each 20 ms since the monotonic clock
 * showed $HASTY_SINCE nanoseconds. A daemon then seals and compacts its history all the time.
 * $HASTY_STEP gives other nanoseconds for those 20 ms.
 */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define STEP_NS 20000000

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	const char *since = getenv("HASTY_SINCE"), *step = getenv("HASTY_STEP");
	const int rc = (int)syscall(SYS_clock_gettime, clock_id, tp);
	struct timespec now;

	if (rc == 0 && since && clock_id == CLOCK_REALTIME &&
	    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now) == 0)
		tp->tv_sec += (now.tv_sec * 1000000000 + now.tv_nsec - strtol(since, NULL, 10)) /
			      (step ? strtol(step, NULL, 10) : STEP_NS) * 1200;
	return rc;
}
