#include "libop/perf_open.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/pmu.h"

#ifndef CAP_PERFMON
#define CAP_PERFMON 38
#endif

long long op_kernel_setting(const char *name, long long fallback)
{
	char path[PATH_MAX];
	long long value;

	if (op_path(path, "/proc/sys/kernel/%s", name) < 0 || op_read_number(path, &value) < 0)
		return fallback;
	return value;
}

static int open_event(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
	long fd = syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? op_failure(errno) : (int)fd;
}

static bool is_generic(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

/* Turns a generic event on one kind of ARM core into that PMU's own number for it. */
static bool use_own_number(struct perf_event_attr *attr)
{
	static const char *const files[] = {
		[PERF_COUNT_HW_CPU_CYCLES] = "events/cpu_cycles",
		[PERF_COUNT_HW_INSTRUCTIONS] = "events/inst_retired",
		[PERF_COUNT_HW_CACHE_REFERENCES] = "events/l1d_cache",
		[PERF_COUNT_HW_CACHE_MISSES] = "events/l1d_cache_refill",
		[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = "events/br_retired",
		[PERF_COUNT_HW_BRANCH_MISSES] = "events/br_mis_pred",
		[PERF_COUNT_HW_BUS_CYCLES] = "events/bus_cycles",
		[PERF_COUNT_HW_STALLED_CYCLES_FRONTEND] = "events/stall_frontend",
		[PERF_COUNT_HW_STALLED_CYCLES_BACKEND] = "events/stall_backend",
	};
	const uint32_t type = (uint32_t)(attr->config >> 32), event = (uint32_t)attr->config;
	char path[PATH_MAX], terms[64];
	struct op_core_pmus cores;
	uint64_t number;

	if (attr->type != PERF_TYPE_HARDWARE || event >= OP_COUNT_OF(files))
		return false;
	op_pmu_find_cores(&cores);
	for (size_t i = 0; i < cores.count; i++) {
		if (cores.at[i].type == type && op_pmu_file(path, cores.at[i].name, files[event]) &&
		    op_read_line(path, terms, sizeof(terms)) == 0 &&
		    op_starts_with(terms, "event=") &&
		    op_parse_uint(terms + strlen("event="), &number)) {
			attr->type = type;
			attr->config = number;
			return true;
		}
	}
	return false;
}

/* @attr is a copy, as the kernel writes its own size over that of one that it finds too big. */
static int open_on_pmu(const struct op_perf_request *request, struct perf_event_attr attr)
{
	attr.size = sizeof(attr);

	int fd = open_event(&attr, request->pid, request->cpu, request->flags);

	if ((fd != -ENOENT && fd != -EINVAL) || !is_generic(&attr) || !(attr.config >> 32))
		return fd;
	/* Older ARM kernels take no PMU type in config. They go by the CPU, if there is one. */
	if (request->cpu >= 0)
		attr.config &= UINT32_MAX;
	else if (!use_own_number(&attr))
		return fd;

	int retried = open_event(&attr, request->pid, request->cpu, request->flags);

	return retried >= 0 ? retried : fd;
}

int op_perf_open(struct op_perf_request *request)
{
	struct perf_event_attr attr = request->attr;
	const int fd = open_on_pmu(request, attr);

	if (fd != -EOPNOTSUPP || attr.exclude_guest)
		return fd;
	/* Apple's PMUs count only if guests are left out. */
	attr.exclude_guest = 1;

	const int retried = open_on_pmu(request, attr);

	return retried >= 0 ? retried : fd;
}

static bool in_user_namespace(void)
{
	char map[128];

	return op_read_line("/proc/self/uid_map", map, sizeof(map)) == 0 &&
	       !op_ends_with(map, " 4294967295");
}

/* Whether perf_event_paranoid does not apply. Capabilities in a user namespace do not count. */
static bool is_privileged(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (syscall(SYS_capget, &header, sets) < 0 || in_user_namespace())
		return false;
	return (sets[CAP_TO_INDEX(CAP_PERFMON)].effective & CAP_TO_MASK(CAP_PERFMON)) ||
	       (sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN));
}

/* A filter answers before the kernel can notice that there is no attr. */
static bool is_filtered(void)
{
	int answer = prctl(PR_GET_SECCOMP) > 0 ? open_event(NULL, 0, -1, 0) : -EFAULT;

	return answer == -EPERM || answer == -ENOSYS;
}

static int blame_seccomp(int code, struct op_error *err)
{
	return op_fail(
		err, code,
		"a seccomp filter blocks perf_event_open, as containers do by default; start "
		"the container with --cap-add=PERFMON, or allow the call in the filter");
}

static bool is_cgroup(const struct op_perf_request *request)
{
	return request->flags & PERF_FLAG_PID_CGROUP;
}

/* The highest perf_event_paranoid that lets anyone make @request, and what needs that. */
static int level_needed(const struct op_perf_request *request, const char **what)
{
	const struct perf_event_attr *attr = &request->attr;
	bool per_cpu = request->pid == -1 || is_cgroup(request);
	const struct {
		bool applies;
		int level;
		const char *what;
	} rules[] = {
		{ attr->type == PERF_TYPE_TRACEPOINT && (attr->sample_type & PERF_SAMPLE_RAW), -1,
		  "reading a tracepoint's fields" },
		{ is_cgroup(request), 0, "profiling a cgroup" },
		{ per_cpu, 0, "profiling the whole system" },
		{ !attr->exclude_kernel, 1, "sampling the kernel" },
		{ (attr->sample_type & PERF_SAMPLE_CALLCHAIN) && !attr->exclude_callchain_kernel, 1,
		  "taking kernel call chains" },
		{ (attr->sample_type & PERF_SAMPLE_PHYS_ADDR) != 0, 1,
		  "sampling physical addresses" },
		{ true, 2, "profiling your own programs" },
	};
	size_t i = 0;

	while (!rules[i].applies)
		i++;
	*what = rules[i].what;
	return rules[i].level;
}

static const char *level_allows(long long level)
{
	if (level > 2)
		return "forbids all profiling without privileges";
	if (level == 2)
		return "allows only the user-space part of your own processes";
	return level == 1 ? "allows only your own processes" : "keeps tracepoint data private";
}

/* The kernel guards this link with the same ptrace check as perf_event_open. */
static bool may_inspect(pid_t pid)
{
	char path[PATH_MAX], target;

	return op_path(path, "/proc/%d/exe", pid) < 0 || readlink(path, &target, 1) >= 0 ||
	       (errno != EACCES && errno != EPERM);
}

static int blame_owner(pid_t pid, int code, struct op_error *err)
{
	char path[PATH_MAX];
	struct stat st;

	if (op_path(path, "/proc/%d", pid) == 0 && stat(path, &st) == 0 && st.st_uid != getuid())
		return op_fail(err, code,
			       "process %d belongs to user %u, and user %u has no ptrace access to "
			       "it; run as its owner, as root or with CAP_PERFMON",
			       pid, st.st_uid, getuid());
	return op_fail(err, code,
		       "process %d allows no ptrace access, being set-id, privileged or not "
		       "dumpable; run as root or with CAP_PERFMON",
		       pid);
}

static int blame_permission(const struct op_perf_request *request, int code, struct op_error *err)
{
	long long paranoid = op_kernel_setting("perf_event_paranoid", 2);
	bool privileged = is_privileged();
	const char *what;
	int needed = level_needed(request, &what);

	if (is_filtered())
		return blame_seccomp(code, err);
	if (!privileged && request->pid > 0 && !is_cgroup(request) && !may_inspect(request->pid))
		return blame_owner(request->pid, code, err);
	if (!privileged && paranoid > needed)
		return op_fail(err, code,
			       "kernel.perf_event_paranoid is %lld, which %s; %s needs 'sysctl "
			       "kernel.perf_event_paranoid=%d', CAP_PERFMON or root%s",
			       paranoid, level_allows(paranoid), what, needed,
			       in_user_namespace() ? ", outside this user namespace" : "");
	return op_fail(err, code,
		       "kernel.perf_event_paranoid (%lld) is not the obstacle, so %s a security "
		       "module (SELinux, AppArmor, lockdown) refuses; see the kernel's audit log",
		       paranoid, privileged ? "it seems that" : "either this PMU needs root or");
}

static int blame_age(int code, const char *lack, struct op_error *err)
{
	struct utsname system = { 0 };

	uname(&system);
	return op_fail(err, code, "Linux %s %s; opscope needs 5.4 or later, and some events more",
		       system.release, lack);
}

static int blame_hardware(const struct op_perf_request *request, int code, struct op_error *err)
{
	const struct perf_event_attr *attr = &request->attr;
	bool needs_counter = is_generic(attr) || attr->type == PERF_TYPE_RAW;
	struct op_core_pmus cores;

	op_pmu_find_cores(&cores);
	if (needs_counter && !cores.count)
		return op_fail(err, code, "there are no hardware counters (%s); use cpu-clock",
			       op_pmu_absence());
	if (code == ENODEV && request->cpu >= 0)
		return op_fail(err, code, "CPU %d is offline, or lacks this event", request->cpu);
	if (attr->type == PERF_TYPE_SOFTWARE)
		return blame_age(code, "does not have this event", err);
	if (code == EOPNOTSUPP)
		return op_fail(err, code,
			       "its PMU cannot take samples, or not of this kind; use cpu-clock");
	return op_fail(err, code, "this CPU does not count it; 'ophelp' lists what it does count");
}

static int blame_settings(const struct op_perf_request *request, struct op_error *err)
{
	const struct perf_event_attr *attr = &request->attr;
	long long limit = op_kernel_setting("perf_event_max_sample_rate", LLONG_MAX);

	if (attr->freq && attr->sample_freq > (uint64_t)limit)
		return op_fail(err, EINVAL,
			       "kernel.perf_event_max_sample_rate is %lld; ask for %lldhz or less, "
			       "or run 'sysctl kernel.perf_event_max_sample_rate=%llu'",
			       limit, limit, attr->sample_freq);
	if (attr->type == PERF_TYPE_HW_CACHE)
		return blame_hardware(request, EINVAL, err);
	if (attr->type == PERF_TYPE_SOFTWARE)
		return blame_age(EINVAL, "rejects these settings and may be too old", err);
	if (attr->type >= PERF_TYPE_MAX)
		return op_fail(err, EINVAL,
			       "its PMU rejects these settings, or only counts and cannot take "
			       "samples; try the event with its defaults, or another");
	return op_fail(err, EINVAL,
		       "its PMU rejects this count, unit mask or choice of kernel and user space, "
		       "or the kernel is too old for it; try the event with its defaults");
}

static int blame_depth(const struct perf_event_attr *attr, struct op_error *err)
{
	long long limit = op_kernel_setting("perf_event_max_stack", PERF_MAX_STACK_DEPTH);

	return op_fail(err, EOVERFLOW,
		       "kernel.perf_event_max_stack is %lld; ask for at most that many frames, or "
		       "run 'sysctl kernel.perf_event_max_stack=%u'",
		       limit, attr->sample_max_stack);
}

static int blame_descriptors(struct op_error *err)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return op_fail(err, EMFILE,
		       "RLIMIT_NOFILE is %ju, and each event takes a descriptor for each CPU and "
		       "thread; raise it with 'ulimit -n'%s, or use fewer events",
		       (uintmax_t)limit.rlim_cur,
		       limit.rlim_cur < limit.rlim_max ? "" : " as root");
}

/* The highest precise_ip below the one asked for that the kernel takes, or -1. */
static int find_precision(struct op_perf_request request)
{
	request.attr.disabled = true;
	while (request.attr.precise_ip) {
		request.attr.precise_ip--;

		OP_AUTO_FD int fd = op_perf_open(&request);

		if (fd >= 0)
			return request.attr.precise_ip;
	}
	return -1;
}

static int blame_precision(int best, int code, struct op_error *err)
{
	if (best)
		return op_fail(err, code,
			       "this CPU samples it no more precisely than :%.*s; ask for that, or "
			       "for :P, the best there is",
			       best, "ppp");
	return op_fail(err, code, "%s; ask for :P, the best there is", op_pmu_imprecision());
}

int op_perf_cause(const struct op_perf_request *request, int code, struct op_error *err)
{
	code = abs(code);

	const int best = code == EINVAL || code == EOPNOTSUPP ? find_precision(*request) : -1;

	if (best >= 0)
		return blame_precision(best, code, err);
	if (is_cgroup(request) && (code == EBADF || code == ENOENT) &&
	    request->attr.type == PERF_TYPE_SOFTWARE)
		return op_fail(err, code,
			       "the cgroup is gone, or its hierarchy lacks the perf_event "
			       "controller; give a folder of the one that has it");
	switch (code) {
	case EACCES:
	case EPERM:
		return blame_permission(request, code, err);
	case ENOENT:
	case ENODEV:
	case ENXIO:
	case EOPNOTSUPP:
		return blame_hardware(request, code, err);
	case EINVAL:
		return blame_settings(request, err);
	case EOVERFLOW:
		return blame_depth(&request->attr, err);
	case EMFILE:
		return blame_descriptors(err);
	case ENFILE:
		return op_fail(err, code, "the system is out of files; raise sysctl fs.file-max");
	case ESRCH:
		return op_fail(err, code, "there is no process %d; it may have exited",
			       request->pid);
	case EBUSY:
		return op_fail(err, code, "another profiler has the PMU to itself; stop it first");
	case E2BIG:
		return blame_age(code, "is too old for these settings", err);
	case ENOSYS:
		return is_filtered() ? blame_seccomp(code, err)
				     : op_fail(err, code,
					       "this kernel or sandbox has no perf_event_open; use "
					       "a kernel built with CONFIG_PERF_EVENTS");
	default:
		return op_fail(err, code, "%s", strerror(code));
	}
}

int op_perf_explain(const struct op_perf_request *request, int code, struct op_error *err)
{
	op_perf_cause(request, code, err);
	return op_fail_within(err, "cannot open event %s", request->name);
}

int op_perf_explain_mmap(size_t bytes, int code, struct op_error *err)
{
	long long allowed = op_kernel_setting("perf_event_mlock_kb", 0);
	long long wanted = (long long)((bytes + 1023) / 1024);
	struct rlimit limit = { 0 };

	code = abs(code);
	if (code != EPERM && code != EAGAIN)
		return op_fail(err, code,
			       "cannot map a sample buffer of %lld KiB for each CPU: %s; ask for "
			       "smaller buffers",
			       wanted, strerror(code));
	getrlimit(RLIMIT_MEMLOCK, &limit);
	/* If the buffer would have fitted, others of this user's have used the allowance up. */
	return op_fail(err, code,
		       "cannot lock a sample buffer of %lld KiB for each CPU: "
		       "kernel.perf_event_mlock_kb is %lld, shared by all of this user's buffers, "
		       "and RLIMIT_MEMLOCK adds %ju KiB; raise 'ulimit -l', or run 'sysctl "
		       "kernel.perf_event_mlock_kb=%lld'",
		       wanted, allowed, (uintmax_t)limit.rlim_cur / 1024,
		       wanted > allowed ? wanted : allowed + wanted);
}
