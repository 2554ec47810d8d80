/*
 * Preloaded, this gives a machine AMD's IBS, to go with a mock sysfs. It refuses what Linux
 * refuses. What it accepts becomes cpu-clock, whose samples are copied to a second ring with
 * made-up registers in them. Cycles become cpu-clock too.
 *
 *   FAKE_LINUX  the kernel whose rules hold: 602 for 6.2
 *   FAKE_CAPS   the CPU's capability word
 *   FAKE_LOG    a file that gets a line of JSON for each event opened
 *   FAKE_PC     if set, every sample is of this address, wherever its interrupt came
 *
 * Every fetch completes after 7 cycles. Every op is a load, and every other one misses for 300.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#define BIT(n) (1ULL << (n))
#define MAX_FDS 4096
#define MAX_RINGS 2048
#define RECORD_WORDS 8192
#define LARGEST_COPY 8192 /* so that a record has room for the registers */
#define PAGE 4096
#define IP_REGISTER 8

enum {
	FETCH_TYPE = 1010,
	OP_TYPE = 1011
};

static struct event {
	__u64 id; /* the kernel's, which tells it from later users of the descriptor */
	struct perf_event_attr attr;
} events[MAX_FDS];

static struct ring {
	struct perf_event_mmap_page *real, *shown;
	size_t size;
	struct perf_event_attr attr;
	unsigned long nr_samples;
} rings[MAX_RINGS];

static union {
	struct perf_event_header header;
	__u64 words[RECORD_WORDS + 16];
} record;

static size_t nr_rings;
static pid_t owner; /* the thread that reads the rings */

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static unsigned long setting(const char *name)
{
	const char *text = getenv(name);

	return text ? strtoul(text, NULL, 0) : 0;
}

static bool has_cap(int bit)
{
	return setting("FAKE_CAPS") & BIT(bit);
}

static __u64 allowed_config(bool is_op)
{
	if (is_op)
		return (has_cap(4) ? BIT(19) : 0) | (has_cap(11) ? BIT(16) : 0);
	return BIT(57) | (has_cap(11) ? BIT(59) : 0);
}

static bool is_refused(const struct perf_event_attr *attr, pid_t pid)
{
	const unsigned long linux_version = setting("FAKE_LINUX");
	const bool is_op = attr->type == OP_TYPE;
	const bool filters = linux_version >= 614 && (attr->config2 & 1);
	const __u64 latency = is_op && has_cap(12) ? attr->config1 & 0xfff : 0;

	if ((attr->config & ~allowed_config(is_op)) || !attr->sample_period)
		return true;
	if (attr->exclude_host || attr->exclude_guest || attr->exclude_idle)
		return true;
	if (!filters && (attr->exclude_user || attr->exclude_kernel || attr->exclude_hv))
		return true;
	if (linux_version < 600 && (attr->read_format & BIT(4))) /* PERF_FORMAT_LOST */
		return true;
	if (linux_version < 602 && pid != -1)
		return true;
	if (linux_version >= 615 && !attr->freq && attr->sample_period < (is_op ? 144 : 16))
		return true;
	return linux_version >= 615 && latency && (latency < 128 || latency > 2048);
}

static int refusal(struct perf_event_attr attr, pid_t pid)
{
	if (attr.type == PERF_TYPE_HARDWARE && !attr.precise_ip)
		return 0;
	if (attr.type == PERF_TYPE_HARDWARE && attr.precise_ip <= 2)
		attr.type = OP_TYPE;
	if (attr.type == PERF_TYPE_HARDWARE || (attr.sample_type & PERF_SAMPLE_BRANCH_STACK))
		return EOPNOTSUPP;
	return is_refused(&attr, pid) ? EINVAL : 0;
}

static void log_event(const struct perf_event_attr *attr)
{
	const char *path = getenv("FAKE_LOG");
	FILE *log = path ? fopen(path, "ae") : NULL;

	if (!log)
		return;
	fprintf(log,
		"{\"type\": %u, \"config\": %llu, \"config1\": %llu, \"config2\": %llu, "
		"\"period\": %llu, \"freq\": %d, \"kernel\": %d, \"user\": %d, \"precise\": %d}\n",
		attr->type, attr->config, attr->config1, attr->config2, attr->sample_period,
		(int)attr->freq, !attr->exclude_kernel, !attr->exclude_user, (int)attr->precise_ip);
	fclose(log);
}

/* The real kernel goes first, since it checks privileges before it asks a PMU. */
static long open_event(const struct perf_event_attr *attr, const long *words)
{
	struct perf_event_attr clock = *attr;

	clock.type = PERF_TYPE_SOFTWARE;
	clock.config = PERF_COUNT_SW_CPU_CLOCK;
	clock.config1 = clock.config2 = clock.precise_ip = 0;
	if (clock.sample_stack_user > LARGEST_COPY)
		clock.sample_stack_user = LARGEST_COPY;

	const int fd = (int)REAL(syscall)(SYS_perf_event_open, &clock, words[0], words[1], words[2],
					  words[3]);
	const int code = fd >= MAX_FDS ? EMFILE : refusal(*attr, (pid_t)words[0]);

	if (fd < 0)
		return -1;
	if (code) {
		close(fd);
		errno = code;
		return -1;
	}
	log_event(attr);
	events[fd].attr = *attr;
	if (attr->type != PERF_TYPE_HARDWARE)
		ioctl(fd, PERF_EVENT_IOC_ID, &events[fd].id);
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
	if (sysno == SYS_perf_event_open && attr &&
	    (attr->type == FETCH_TYPE || attr->type == OP_TYPE ||
	     (attr->type == PERF_TYPE_HARDWARE && attr->config == PERF_COUNT_HW_CPU_CYCLES)))
		return open_event(attr, words);
	return REAL(syscall)(sysno, attr, words[0], words[1], words[2], words[3], words[4]);
}

int uname(struct utsname *name)
{
	const int rc = REAL(uname)(name);

	snprintf(name->release, sizeof(name->release), "%lu.%lu.0", setting("FAKE_LINUX") / 100,
		 setting("FAKE_LINUX") % 100);
	return rc;
}

/* Gives the number of registers. */
static size_t make_registers(struct ring *ring, __u64 pc, __u64 *regs)
{
	const bool misses = ring->nr_samples++ % 2;

	regs[1] = pc;
	if (ring->attr.type == FETCH_TYPE) {
		regs[0] = 7ULL << 32 | BIT(48) | BIT(49) | BIT(50) | BIT(52);
		return 3 + has_cap(9);
	}
	regs[0] = BIT(17) | BIT(18) | ring->attr.config;
	regs[2] = 20 << 16 | 5;
	regs[4] = BIT(0) | BIT(17) | BIT(18) | (misses ? BIT(7) | 300ULL << 32 : 0);
	regs[5] = regs[6] = 0x1000;
	return 7 + has_cap(5) + has_cap(10);
}

/* Puts a payload in place of the empty one of a timer's sample. */
static void rewrite_sample(struct ring *ring)
{
	const __u64 type = ring->attr.sample_type;
	const __u64 before_chain = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
				   PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
				   PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
	__u64 *raw = record.words + 1 + __builtin_popcountll(type & before_chain), regs[9] = { 0 };

	if (type & PERF_SAMPLE_CALLCHAIN)
		raw += 1 + *raw;
	if (setting("FAKE_PC")) {
		record.words[1] = setting("FAKE_PC");
		record.header.misc = PERF_RECORD_MISC_USER;
		if ((type & PERF_SAMPLE_REGS_USER) && raw[1])
			raw[2 + __builtin_popcountll(ring->attr.sample_regs_user &
						     (BIT(IP_REGISTER) - 1))] = record.words[1];
	}

	const size_t size = make_registers(ring, record.words[1], regs) * sizeof(*regs);

	memmove((char *)raw + size, raw,
		record.header.size - (size_t)(raw - record.words) * sizeof(*raw));
	*raw = (__u64)setting("FAKE_CAPS") << 32 | (sizeof(__u32) + size);
	memcpy(raw + 1, regs, size);
	record.header.size = (__u16)(record.header.size + size);
	record.header.misc |= PERF_RECORD_MISC_EXACT_IP;
}

static __u64 *word_at(const struct ring *ring, void *page, __u64 place)
{
	return (__u64 *)((char *)page + PAGE + place % ring->size);
}

static void copy_records(struct ring *ring)
{
	struct perf_event_mmap_page *real = ring->real, *shown = ring->shown;
	const __u64 head = __atomic_load_n(&real->data_head, __ATOMIC_ACQUIRE);

	while (real->data_tail < head) {
		record.words[0] = *word_at(ring, real, real->data_tail);

		const size_t size = record.header.size;

		for (size_t i = 1; i < size / 8; i++)
			record.words[i] = *word_at(ring, real, real->data_tail + 8 * i);
		if (record.header.type == PERF_RECORD_SAMPLE)
			rewrite_sample(ring);
		if (shown->data_head - shown->data_tail + record.header.size > ring->size)
			return;
		for (size_t i = 0; i < record.header.size / 8U; i++)
			*word_at(ring, shown, shown->data_head + 8 * i) = record.words[i];
		__atomic_fetch_add(&shown->data_head, record.header.size, __ATOMIC_RELEASE);
		__atomic_fetch_add(&real->data_tail, size, __ATOMIC_RELEASE);
	}
}

/* A collector asks the time before it looks at its rings. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	const int rc = (int)REAL(syscall)(SYS_clock_gettime, clock_id, tp);

	if (owner != gettid())
		return rc;
	for (size_t i = 0; i < nr_rings; i++)
		copy_records(&rings[i]);
	return rc;
}

static void *map(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the system call gives it. */
	return (void *)REAL(syscall)(SYS_mmap, addr, len, (long)prot, (long)flags, (long)fd,
				     offset);
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	void *real = map(addr, len, prot, flags, fd, offset);
	__u64 id;

	if (real == MAP_FAILED || fd < 0 || fd >= MAX_FDS || !events[fd].id ||
	    ioctl(fd, PERF_EVENT_IOC_ID, &id) < 0 || id != events[fd].id || nr_rings == MAX_RINGS)
		return real;
	owner = gettid();
	rings[nr_rings] = (struct ring){
		.real = real,
		.shown = map(NULL, len, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		.size = len - PAGE,
		.attr = events[fd].attr,
	};
	return rings[nr_rings++].shown;
}

void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
{
	return mmap(addr, len, prot, flags, fd, offset);
}

int munmap(void *addr, size_t len)
{
	for (size_t i = 0; owner == gettid() && i < nr_rings; i++) {
		if (rings[i].shown != addr)
			continue;
		REAL(syscall)(SYS_munmap, rings[i].real, len);
		rings[i] = rings[--nr_rings];
	}
	return (int)REAL(syscall)(SYS_munmap, addr, len);
}
