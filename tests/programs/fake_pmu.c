/*
 * Preloaded, this gives a machine counters: each hardware event becomes cpu-clock.
 *
 *   FAKE_PRECISE  the highest precise_ip that it takes (0)
 *   FAKE_IBS      if set, precise events may not be per thread or leave anything out, as on AMD
 *   FAKE_OLD_ARM  if set, a generic event may not name a PMU in its config
 *   FAKE_APPLE    if set, guests must be left out
 *   FAKE_TURNS    each event has a counter one part in so many of the time (1)
 *   FAKE_LOG      a file that gets "TYPE CONFIG PRECISE_IP EXCLUDE_KERNEL" for each event opened
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_FDS 4096

/* The kernel's ids of the faked events, which tell them from later users of a descriptor. */
static __u64 ids[MAX_FDS];

static long (*real_syscall)(long, ...);
static ssize_t (*real_read)(int, void *, size_t);

__attribute__((constructor)) static void find_real_functions(void)
{
	real_syscall = dlsym(RTLD_NEXT, "syscall");
	real_read = dlsym(RTLD_NEXT, "read");
}

static unsigned long setting(const char *name, unsigned long fallback)
{
	const char *text = getenv(name);

	return text ? strtoul(text, NULL, 10) : fallback;
}

static int refusal(const struct perf_event_attr *attr, pid_t pid)
{
	if (attr->precise_ip > setting("FAKE_PRECISE", 0))
		return EOPNOTSUPP;
	if (attr->precise_ip && getenv("FAKE_IBS") &&
	    (pid != -1 || attr->exclude_kernel || attr->exclude_user))
		return EINVAL;
	if (getenv("FAKE_OLD_ARM") && attr->type == PERF_TYPE_HARDWARE && attr->config >> 32)
		return ENOENT;
	return getenv("FAKE_APPLE") && !attr->exclude_guest ? EOPNOTSUPP : 0;
}

static void log_event(const struct perf_event_attr *attr)
{
	const char *path = getenv("FAKE_LOG");
	FILE *log = path ? fopen(path, "ae") : NULL;

	if (!log)
		return;
	fprintf(log, "%u %llu %d %d\n", attr->type, attr->config, (int)attr->precise_ip,
		(int)attr->exclude_kernel);
	fclose(log);
}

static long open_counter(const struct perf_event_attr *attr, const long *words)
{
	struct perf_event_attr clock = *attr;

	errno = refusal(attr, (pid_t)words[0]);
	if (errno)
		return -1;
	clock.type = PERF_TYPE_SOFTWARE;
	clock.config = PERF_COUNT_SW_CPU_CLOCK;
	clock.precise_ip = 0;
	if (!clock.freq)
		clock.sample_period *= setting("FAKE_TURNS", 1);

	long fd = real_syscall(SYS_perf_event_open, &clock, words[0], words[1], words[2], words[3]);

	if (fd >= 0 && fd < MAX_FDS) {
		ioctl((int)fd, PERF_EVENT_IOC_ID, &ids[fd]);
		log_event(attr);
	}
	return fd;
}

long syscall(long sysno, ...)
{
	long words[5];
	va_list list;

	va_start(list, sysno);

	const struct perf_event_attr *attr = va_arg(list, const void *);

	for (int i = 0; i < 5; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	if (!real_syscall)
		find_real_functions();
	if (sysno == SYS_perf_event_open && attr && attr->type != PERF_TYPE_SOFTWARE &&
	    attr->type != PERF_TYPE_TRACEPOINT)
		return open_counter(attr, words);
	return real_syscall(sysno, attr, words[0], words[1], words[2], words[3], words[4]);
}

ssize_t read(int fd, void *buf, size_t nbytes)
{
	if (!real_read)
		find_real_functions();

	ssize_t size = real_read(fd, buf, nbytes);
	__u64 *values = buf, id;

	if (size >= 3 * (ssize_t)sizeof(*values) && fd < MAX_FDS && ids[fd] &&
	    ioctl(fd, PERF_EVENT_IOC_ID, &id) == 0 && id == ids[fd]) {
		values[0] /= setting("FAKE_TURNS", 1);
		values[2] /= setting("FAKE_TURNS", 1);
	}
	return size;
}
