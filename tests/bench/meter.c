/*
 * Usage: meter FILE COMMAND... Runs the command, then writes to FILE the microseconds of CPU that
 * it, its children and the meter used. The benchmark subtracts them to get a profiler's own. The
 * microseconds that the command took come second, and its peak resident kB third.
 */
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

extern char **environ;

static long long used(int who)
{
	struct rusage usage;

	getrusage(who, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000LL +
	       usage.ru_utime.tv_usec + usage.ru_stime.tv_usec;
}

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000LL + time.tv_nsec / 1000;
}

int main(int argc, char **argv)
{
	FILE *out = argc > 2 ? fopen(argv[1], "we") : NULL;
	const long long start = now();
	struct rusage usage;
	int status;
	pid_t pid;

	if (!out || posix_spawnp(&pid, argv[2], NULL, NULL, argv + 2, environ) != 0 ||
	    wait4(pid, &status, 0, &usage) < 0) {
		fputs("meter: cannot run the workload\n", stderr);
		return 2;
	}
	fprintf(out, "%lld %lld %ld\n", used(RUSAGE_SELF) + used(RUSAGE_CHILDREN), now() - start,
		usage.ru_maxrss);
	return fclose(out) != 0 || status != 0;
}
