/*
 * PMUs and refusals. A refusal is the kernel's own wherever a test can provoke one. Machine-wide
 * state is mocked by mounting over it in a namespace that ends with the test.
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <opscope/file.h>

#include "libop/event.h"
#include "libop/perf_open.h"
#include "tests/unit/unit.h"

#define DEVICES "/sys/bus/event_source/devices"
#define NOBODY 65534

static struct op_event event;
static struct op_perf_request request = {
	.name = "cpu-clock",
	.attr = { .type = PERF_TYPE_SOFTWARE,
		  .sample_period = 1000000,
		  .disabled = true,
		  .exclude_kernel = true },
	.cpu = -1,
};

static void cover(const char *folder)
{
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		skip_test("needs a private mount namespace");
	ck_assert(mount("mock", folder, "tmpfs", 0, "mode=755") == 0);
}

static void put(const char *folder, const char *name, const char *text)
{
	char path[PATH_MAX];

	assert_ok(op_make_dirs(folder, 0755, &err));
	ck_assert(op_path(path, "%s/%s", folder, name) == 0);

	OP_AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);

	ck_assert(fd >= 0 && op_write_all(fd, text, strlen(text)) == 0);
}

static void mock_pmus(void)
{
	cover(DEVICES);
	put(DEVICES "/software", "type", "1\n");
}

static void become_ordinary(void)
{
	if (geteuid() == 0)
		ck_assert(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
	/* LeakSanitizer attaches to the process at its end. */
	ck_assert(prctl(PR_SET_DUMPABLE, 1) == 0);
}

static void need_paranoid(long long lowest)
{
	long long level = op_kernel_setting("perf_event_paranoid", 2);

	if (level < lowest || level > 2)
		skip_test("needs another kernel.perf_event_paranoid");
}

static int try_open(void)
{
	OP_AUTO_FD int fd = op_perf_open(&request);

	return fd < 0 ? op_perf_explain(&request, -fd, &err) : 0;
}

static int resolve(const char *text)
{
	struct op_event_spec spec;

	return op_event_parse(&spec, text, &err) ?: op_event_resolve(&event, &spec, NULL, &err);
}

START_TEST(one_kind_of_core_has_one_encoding)
{
	struct op_cpuset cpus;

	mock_pmus();
	put(DEVICES "/armv8_pmuv3_0", "type", "8\n");
	put(DEVICES "/armv8_pmuv3_0", "cpus", "0-3\n");
	put(DEVICES "/uncore", "type", "9\n");
	put(DEVICES "/uncore", "cpumask", "0,2\n");
	assert_ok(resolve("instructions"));
	ck_assert_uint_eq(event.nr_encodings, 1);
	ck_assert_str_eq(event.encodings[0].pmu, "");
	ck_assert_uint_eq(event.encodings[0].attr.config, PERF_COUNT_HW_INSTRUCTIONS);

	assert_ok(op_pmu_cpus("uncore", &cpus, &err));
	ck_assert_uint_eq(cpus.words[0], 0x5);
	assert_ok(op_pmu_cpus("software", &cpus, &err));
	ck_assert_uint_eq(op_cpuset_count(&cpus), OP_MAX_CPUS);
}
END_TEST

static void mock_terms(void)
{
	mock_pmus();
	put(DEVICES "/cpu_core", "type", "4\n");
	put(DEVICES "/cpu_core", "cpus", "0-3\n");
	put(DEVICES "/cpu_core/format", "event", "config:0-7,32-35\n");
	put(DEVICES "/cpu_core/format", "umask", "config:8-15\n");
	put(DEVICES "/cpu_core/format", "inv", "config:23\n");
	put(DEVICES "/cpu_core/format", "ldlat", "config1:0-15\n");
	put(DEVICES "/cpu_core/format", "odd", "config:60-64\n");
	put(DEVICES "/cpu_core/events", "slow-loads", "event=0xcd,umask=0x1,ldlat=?\n");
	put(DEVICES "/cpu_core/events", "l1d_refill", "event=0x3\n");
	put(DEVICES "/cpu_atom", "type", "10\n");
	put(DEVICES "/cpu_atom", "cpus", "4-7\n");
	put(DEVICES "/cpu_atom/format", "event", "config:0-7\n");
	put(DEVICES "/cpu_atom/events", "l1d_refill", "event=0x4\n");
}

/* With the type and configs of the last encoding. */
static const struct {
	const char *text;
	size_t nr_encodings;
	uint64_t type, config, config1;
} term_events[] = {
	{ "cpu_core/event=0x1c0,umask=2,inv/", 1, 4, 0x1008002c0, 0 },
	{ "cpu_core/slow-loads,ldlat=30/upp", 1, 4, 0x01cd, 30 },
	{ "cpu_core/l1d_refill,event=4/:1000", 1, 4, 0x04, 0 },
	{ "cpu_atom/config=0x1a8,config1=7,period=9/", 1, 10, 0x1a8, 7 },
	{ "cpu_atom/instructions/", 1, PERF_TYPE_HARDWARE, 0xa00000001, 0 },
	{ "cpu/event=0x3c/", 2, 10, 0x3c, 0 },
	{ "cpu/event=0x3c,inv/", 1, 4, 0x80003c, 0 },
	{ "L1D_REFILL", 2, 10, 0x04, 0 },
	{ "r1a8", 2, 10, 0x1a8, 0 },
};

START_TEST(terms_go_where_sysfs_says)
{
	const struct perf_event_attr *attr =
		&event.encodings[term_events[_i].nr_encodings - 1].attr;

	mock_terms();
	assert_ok(resolve(term_events[_i].text));
	ck_assert_uint_eq(event.nr_encodings, term_events[_i].nr_encodings);
	ck_assert_uint_eq(attr->type, term_events[_i].type);
	ck_assert_uint_eq(attr->config, term_events[_i].config);
	ck_assert_uint_eq(attr->config1, term_events[_i].config1);
}
END_TEST

START_TEST(wrong_terms_are_refused)
{
	mock_terms();
	assert_fails(resolve("gpu/event=1/"), "no PMU 'gpu'");
	assert_fails(resolve("cpu_core/umsk=1/"), "did you mean 'umask'");
	assert_fails(resolve("cpu_core/slow-load/"), "did you mean 'slow-loads'");
	assert_fails(resolve("cpu_core/umask=0x100/"), "at most 8 bits");
	assert_fails(resolve("cpu_core/umask=x/"), "a number for 'umask'");
	assert_fails(resolve("cpu_core/slow-loads/"), "a number for 'ldlat'");
	assert_fails(resolve("cpu_core/odd/"), "does not put 'odd'");
	assert_fails(resolve("cpu_core/inv/:1:2"), "no unit masks");
}
END_TEST

START_TEST(a_hybrid_cpu_has_an_encoding_for_each_pmu)
{
	struct op_cpuset cpus;

	mock_pmus();
	put(DEVICES "/cpu_atom", "type", "10\n");
	put(DEVICES "/cpu_atom", "cpus", "4-5,7\n");
	put(DEVICES "/cpu_core", "type", "4\n");
	put(DEVICES "/cpu_core", "cpus", "0-3\n");
	assert_ok(resolve("instructions:::0:1"));
	ck_assert_uint_eq(event.nr_encodings, 2);
	ck_assert_str_eq(event.encodings[0].pmu, "cpu_core");
	ck_assert_uint_eq(event.encodings[0].attr.config, 0x400000001);
	ck_assert_str_eq(event.encodings[1].pmu, "cpu_atom");
	ck_assert_uint_eq(event.encodings[1].attr.config, 0xa00000001);
	ck_assert(event.encodings[1].attr.exclude_kernel);
	assert_ok(op_pmu_cpus("cpu_atom", &cpus, &err));
	ck_assert_uint_eq(cpus.words[0], 0xb0);

	assert_ok(resolve("page-faults"));
	ck_assert_uint_eq(event.nr_encodings, 1);
}
END_TEST

START_TEST(missing_hardware_is_explained)
{
	uint32_t type;

	mock_pmus();
	assert_ok(op_pmu_type("software", &type, &err));
	ck_assert_uint_eq(type, PERF_TYPE_SOFTWARE);
	assert_fails(op_pmu_type("absent", &type, &err), "no PMU 'absent'");
	ck_assert_int_eq(err.code, ENOENT);
	assert_fails(op_pmu_type("../devices/software", &type, &err), "no PMU");

	request.attr.type = PERF_TYPE_HARDWARE;
	assert_fails(op_perf_explain(&request, ENOENT, &err), "no hardware counters");
	put(DEVICES "/cpu", "type", "4\n");
	assert_fails(op_perf_explain(&request, ENOENT, &err), "this CPU does not count it");
}
END_TEST

START_TEST(the_default_follows_the_kernel)
{
	char notice[256] = "";
	struct op_log log = { .reply = fmemopen(notice, sizeof(notice), "w") };

	request.attr.type = PERF_TYPE_HARDWARE;

	bool has_cycles = try_open() == 0;

	assert_ok(op_event_default(&event, &log, &err));
	fclose(log.reply);
	ck_assert_str_eq(event.spec.name, has_cycles ? "cycles" : "cpu-clock");
	ck_assert(has_cycles == !strstr(notice, "falling back to cpu-clock"));
	ck_assert(event.spec.count == 0 && event.spec.kernel && event.spec.user);

	assert_ok(resolve("default:50hz"));
	ck_assert_str_eq(event.spec.name, has_cycles ? "cycles" : "cpu-clock");
	ck_assert_uint_eq(event.spec.count, 50);
}
END_TEST

START_TEST(paranoia_names_the_smallest_fix)
{
	need_paranoid(2);
	become_ordinary();
	assert_ok(try_open());
	request.attr.exclude_kernel = false;
	assert_fails(try_open(), "perf_event_paranoid is 2");
	assert_fails(try_open(), "the kernel needs 'sysctl kernel.perf_event_paranoid=1'");
	request.attr.exclude_kernel = true;
	request.pid = -1;
	request.cpu = sched_getcpu();
	assert_fails(try_open(), "system needs 'sysctl kernel.perf_event_paranoid=0', CAP_PERFMON");
}
END_TEST

START_TEST(the_distributions_higher_levels_are_known)
{
	cover("/proc/sys/kernel");
	put("/proc/sys/kernel", "perf_event_paranoid", "4\n");
	become_ordinary();
	assert_fails(op_perf_explain(&request, EACCES, &err), "is 4, which forbids all");
	assert_fails(op_perf_explain(&request, EACCES, &err), "perf_event_paranoid=2'");
}
END_TEST

START_TEST(paranoia_is_not_blamed_wrongly)
{
	need_paranoid(-1);
	assert_fails(op_perf_explain(&request, EACCES, &err), "security module");
}
END_TEST

START_TEST(another_users_process_is_explained)
{
	if (geteuid() != 0)
		skip_test("needs root");
	need_paranoid(-1);
	request.pid = getppid(); /* the test runner, which stays root */
	become_ordinary();
	assert_fails(try_open(), "belongs to user 0, and user 65534 has no ptrace access");
}
END_TEST

START_TEST(seccomp_is_explained)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (_i ? ENOSYS : EPERM)),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { OP_COUNT_OF(filter), filter };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
		skip_test("needs seccomp filters");
	assert_fails(try_open(), "seccomp filter");
	assert_fails(op_event_default(&event, &(struct op_log){ 0 }, &err), "seccomp filter");
}
END_TEST

START_TEST(few_descriptors_are_explained)
{
	struct rlimit usual;

	ck_assert(getrlimit(RLIMIT_NOFILE, &usual) == 0);
	ck_assert(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }) == 0);

	int rc = try_open();

	ck_assert(setrlimit(RLIMIT_NOFILE, &usual) == 0);
	assert_fails(rc, "RLIMIT_NOFILE is 0");
	assert_fails(rc, "ulimit -n");
}
END_TEST

START_TEST(little_locked_memory_is_explained)
{
	long long allowed = op_kernel_setting("perf_event_mlock_kb", 0) * 1024;
	size_t page = (size_t)getpagesize(), size = page;
	char words[64];

	need_paranoid(0);
	while (size <= (size_t)(allowed * sysconf(_SC_NPROCESSORS_ONLN)))
		size *= 2;
	size += page;
	ck_assert(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 4096, 4096 }) == 0);
	become_ordinary();

	OP_AUTO_FD int fd = op_perf_open(&request);

	ck_assert(fd >= 0);
	ck_assert(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED);

	int rc = op_perf_explain_mmap(size, errno, &err);

	snprintf(words, sizeof(words), "perf_event_mlock_kb=%zu'", size / 1024);
	assert_fails(rc, "RLIMIT_MEMLOCK adds 4 KiB");
	assert_fails(rc, words);
}
END_TEST

START_TEST(too_high_a_rate_is_explained)
{
	request.attr.freq = true;
	request.attr.sample_freq = UINT32_MAX;
	assert_fails(try_open(), "kernel.perf_event_max_sample_rate is");
	assert_fails(try_open(), "perf_event_max_sample_rate=4294967295'");
}
END_TEST

START_TEST(too_deep_a_stack_is_explained)
{
	request.attr.sample_type = PERF_SAMPLE_CALLCHAIN;
	request.attr.exclude_callchain_kernel = true;
	request.attr.sample_max_stack = UINT16_MAX;
	assert_fails(try_open(), "'sysctl kernel.perf_event_max_stack=65535'");
}
END_TEST

START_TEST(what_does_not_exist_is_explained)
{
	request.pid = INT_MAX;
	assert_fails(try_open(), "cannot open event cpu-clock: there is no process 2147483647");
	request.pid = 0;
	request.attr.config = 1000;
	assert_fails(try_open(), "does not have this event");
	assert_fails(op_perf_explain(&request, E2BIG, &err), "too old");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, terms_go_where_sysfs_says, 0, OP_COUNT_OF(term_events));
	tcase_add_test(tests, wrong_terms_are_refused);
	tcase_add_test(tests, one_kind_of_core_has_one_encoding);
	tcase_add_test(tests, a_hybrid_cpu_has_an_encoding_for_each_pmu);
	tcase_add_test(tests, missing_hardware_is_explained);
	tcase_add_test(tests, the_default_follows_the_kernel);
	tcase_add_test(tests, paranoia_names_the_smallest_fix);
	tcase_add_test(tests, the_distributions_higher_levels_are_known);
	tcase_add_test(tests, paranoia_is_not_blamed_wrongly);
	tcase_add_test(tests, another_users_process_is_explained);
	tcase_add_loop_test(tests, seccomp_is_explained, 0, 2);
	tcase_add_test(tests, few_descriptors_are_explained);
	tcase_add_test(tests, little_locked_memory_is_explained);
	tcase_add_test(tests, too_high_a_rate_is_explained);
	tcase_add_test(tests, too_deep_a_stack_is_explained);
	tcase_add_test(tests, what_does_not_exist_is_explained);
}
