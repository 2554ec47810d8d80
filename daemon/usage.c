#include "daemon/usage.h"

#include <sys/resource.h>

#include <opscope/file.h>

#include "daemon/target.h"
#include "libop/moment.h"

static uint64_t sum_over_family(uint64_t (*measure)(pid_t pid), pid_t command)
{
	OP_AUTO_FREE struct opd_pids threads = { 0 };
	uint64_t sum = measure(getpid());
	char path[64], children[2048];

	opd_list_threads(getpid(), &threads);
	op_vec_each(thread, &threads) {
		snprintf(path, sizeof(path), "/proc/self/task/%d/children", *thread);
		if (op_read_line(path, children, sizeof(children)) < 0)
			continue;

		char *at = children;

		for (pid_t child; (child = (pid_t)strtol(at, &at, 10)) > 0;)
			sum += child == command ? 0 : measure(child);
	}
	return sum;
}

static uint64_t cpu_of(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
		return 0;
	return op_ns_of(time);
}

static uint64_t to_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * OP_SEC + (uint64_t)time.tv_usec * 1000;
}

uint64_t opd_own_cpu_ns(pid_t command)
{
	struct rusage reaped = { 0 };

	getrusage(RUSAGE_CHILDREN, &reaped);
	return to_ns(reaped.ru_utime) + to_ns(reaped.ru_stime) + sum_over_family(cpu_of, command);
}

static uint64_t resident_of(pid_t pid)
{
	char path[64], line[128];

	snprintf(path, sizeof(path), "/proc/%d/statm", pid);
	if (op_read_line(path, line, sizeof(line)) < 0)
		return 0;

	const uint64_t pages = strtoull(line + strcspn(line, " "), NULL, 10);

	return pages * (uint64_t)getpagesize();
}

uint64_t opd_own_resident_bytes(pid_t command)
{
	return sum_over_family(resident_of, command);
}
