#include "libop/pmu.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/utsname.h>

#include <opscope/file.h>
#include <opscope/text.h>

#define DEVICES "/sys/bus/event_source/devices"
/* On AMD's CPUs the kernel hands ordinary precise events to this PMU. */
#define PRECISION_LENDER "ibs_op"

bool op_pmu_file(char *path, const char *pmu, const char *file)
{
	return pmu[0] && pmu[0] != '.' && !strchr(pmu, '/') &&
	       op_path(path, DEVICES "/%s/%s", pmu, file) == 0 && access(path, F_OK) == 0;
}

/* The first value of @key in /proc/cpuinfo, cut to fit. */
static bool read_cpu_info(const char *key, char *value, size_t size)
{
	OP_AUTO_FD int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	struct op_line_reader cpuinfo = { .fd = fd };

	for (char *line; (line = op_read_next_line(&cpuinfo));) {
		char *colon = strchr(line, ':');

		if (!colon)
			continue;
		*colon = '\0';
		if (strcmp(op_trim(line), key) == 0) {
			op_copy_text(value, size, op_trim(colon + 1));
			return true;
		}
	}
	return false;
}

const char *op_cpu_name(char name[OP_CPU_NAME_SIZE])
{
	struct utsname system = { 0 };

	if (!read_cpu_info("model name", name, OP_CPU_NAME_SIZE)) {
		uname(&system);
		op_copy_text(name, OP_CPU_NAME_SIZE, system.machine);
	}
	return name;
}

static bool is_virtual_machine(void)
{
	char flags[4096];

	return read_cpu_info("flags", flags, sizeof(flags)) && strstr(flags, " hypervisor");
}

const char *op_pmu_absence(void)
{
	if (access(DEVICES "/software", F_OK) < 0)
		return "sysfs is not mounted, or the kernel was built without CONFIG_PERF_EVENTS";
	if (is_virtual_machine())
		return "this is a virtual machine, and its host does not pass that hardware on";
	return "the CPU lacks it, firmware or a hypervisor hides it, or its driver is not loaded";
}

bool op_pmu_lends_precision(const char *pmu)
{
	return strcmp(pmu, PRECISION_LENDER) == 0;
}

const char *op_pmu_imprecision(void)
{
	char path[PATH_MAX];

	if (op_pmu_file(path, PRECISION_LENDER, "type"))
		return "AMD's precise samples come from IBS, which takes only cycles and "
		       "micro-ops, and may need the whole system, without :u or :k";
	return "this CPU cannot sample it precisely, or a hypervisor hides that";
}

int op_pmu_type(const char *pmu, uint32_t *type, struct op_error *err)
{
	char path[PATH_MAX];
	long long number;

	if (!op_pmu_file(path, pmu, "type"))
		return op_fail(err, ENOENT, "there is no PMU '%s' in " DEVICES ": %s", pmu,
			       op_pmu_absence());
	if (op_read_number(path, &number) < 0)
		return op_fail_errno(err, "cannot read %s", path);
	if (number < 0 || number > UINT32_MAX)
		return op_fail(err, EINVAL, "%s holds %lld, which is no PMU type", path, number);
	*type = (uint32_t)number;
	return 0;
}

int op_pmu_cpus(const char *pmu, struct op_cpuset *cpus, struct op_error *err)
{
	char path[PATH_MAX];

	/* The first lists one kind of core; the second, one CPU for each shared unit. */
	if (op_pmu_file(path, pmu, "cpus") || op_pmu_file(path, pmu, "cpumask"))
		return op_cpuset_read(cpus, path, err);
	op_cpuset_fill(cpus);
	return 0;
}

static int by_type(const void *a, const void *b)
{
	return OP_COMPARE(((const struct op_core_pmu *)a)->type,
			  ((const struct op_core_pmu *)b)->type);
}

void op_pmu_find_cores(struct op_core_pmus *cores)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, DEVICES);
	char path[PATH_MAX];
	struct op_error ignored;

	cores->count = 0;
	for (const char *name;
	     dir && cores->count < OP_MAX_CORE_PMUS && (name = op_next_name(dir));) {
		struct op_core_pmu *core = &cores->at[cores->count];

		if ((strcmp(name, "cpu") == 0 || op_pmu_file(path, name, "cpus")) &&
		    op_copy_text(core->name, sizeof(core->name), name) &&
		    op_pmu_type(name, &core->type, &ignored) == 0)
			cores->count++;
	}
	qsort(cores->at, cores->count, sizeof(cores->at[0]), by_type);
}
