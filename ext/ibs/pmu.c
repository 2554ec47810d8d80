/* The kernel's two IBS PMUs: what sysfs says that they can do, and the events that we ask for. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/perf_event.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "options.h"

#define DEVICES "/sys/bus/event_source/devices"

/* The counters have no bits below this, and the kernel drops them without a word. */
#define COUNT_STEP 16

static const char *const pmus[IBS_NR_UNITS] = { [IBS_FETCH] = "ibs_fetch", [IBS_OP] = "ibs_op" };

static bool has_file(const char *pmu, const char *file)
{
	char path[PATH_MAX];

	return op_path(path, DEVICES "/%s/%s", pmu, file) == 0 && access(path, F_OK) == 0;
}

static bool has_cpu_flag(const char *flag)
{
	OP_AUTO_FD int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	struct op_line_reader cpuinfo = { .fd = fd };

	for (char *line; (line = op_read_next_line(&cpuinfo)) && *line;) {
		if (!op_starts_with(line, "flags"))
			continue;
		for (char *rest = line; rest;)
			if (strcmp(strsep(&rest, " \n"), flag) == 0)
				return true;
		break;
	}
	return false;
}

static const char *reason_for_absence(const struct ibs_cpu *cpu, const char *cpuid)
{
	if (cpu->generation == IBS_UNKNOWN_CPU && !op_starts_with(cpuid, "AuthenticAMD,"))
		return "its CPU is not AMD's";
	if (cpu->generation == IBS_UNKNOWN_CPU)
		return "IBS came with AMD's family 10h, and family 11h lacks it";
	if (!has_file("software", "type"))
		return "sysfs is not mounted, or the kernel was built without CONFIG_PERF_EVENTS";
	if (has_cpu_flag("hypervisor"))
		return "it is a virtual machine, and its host does not pass IBS on";
	if (!has_cpu_flag("ibs"))
		return "the firmware has turned it off; look for IBS in the BIOS setup";
	return "the CPU has it, but the kernel lacks the driver or the firmware gave it no "
	       "interrupt; see 'dmesg | grep IBS'";
}

/* An older kernel shows less than the CPU has, so only the oldest of these says what it lacks. */
static uint32_t read_caps(uint32_t usual)
{
	const char *pmu = pmus[IBS_OP];

	return (usual & ~(uint32_t)IBS_CAP_COUNT_OPS) |
	       (has_file(pmu, "format/cnt_ctl") ? IBS_CAP_COUNT_OPS : 0) |
	       (has_file(pmu, "caps/zen4_ibs_extensions") ? IBS_CAP_ZEN4 : 0) |
	       (has_file(pmu, "caps/ldlat") ? IBS_CAP_LOAD_LATENCY : 0) |
	       (has_file(pmu, "caps/dtlb_pgsize") ? IBS_CAP_DTLB_PAGE_SIZE : 0);
}

/* @format is as "config:19" or "config1:0-11". False if it is not, or has no room for @value. */
static bool place_bits(struct perf_event_attr *attr, char *format, uint64_t value)
{
	const char *field = strsep(&format, ":"), *from = strsep(&format, "-");
	__u64 *config = strcmp(field, "config") == 0	? &attr->config
			: strcmp(field, "config1") == 0 ? &attr->config1
			: strcmp(field, "config2") == 0 ? &attr->config2
							: NULL;
	uint64_t first, last;

	if (!config || !from || !op_parse_uint(from, &first) ||
	    !op_parse_uint(format ?: from, &last) || first > last || last > 63 ||
	    value >> (last - first) > 1)
		return false;
	*config |= value << first;
	return true;
}

struct term {
	const char *file;
	uint64_t value;
	const char *what, *needs;
};

static int set_term(struct perf_event_attr *attr, const char *pmu, const struct term *term,
		    struct op_error *err)
{
	char path[PATH_MAX], format[64];

	if (op_path(path, DEVICES "/%s/format/%s", pmu, term->file) < 0 ||
	    op_read_line(path, format, sizeof(format)) < 0)
		return op_fail(err, ENOTSUP, "%s cannot %s here; that needs %s", pmu, term->what,
			       term->needs);
	if (!place_bits(attr, format, term->value))
		return op_fail(err, ENOTSUP, "%s names no bits that can hold %" PRIu64, path,
			       term->value);
	return 0;
}

/* The kernel refuses every exclude_ bit but these two, and these without swfilt. */
static int encode(struct perf_event_attr *attr, const struct ibs_unit_options *unit,
		  enum ibs_unit kind, struct op_error *err)
{
	const bool is_op = kind == IBS_OP;
	const struct term terms[] = {
		{ "rand_en", unit->randomise, "randomise", "the mask norandom" },
		{ "cnt_ctl", unit->mask & IBS_MASK_COUNT_OPS, "count ops",
		  "a later CPU; use the mask cycles" },
		{ "l3missonly", unit->l3_miss_only, "keep only L3 misses", "Zen 4 and Linux 5.19" },
		{ is_op ? "ldlat" : "fetchlat", unit->min_latency, "filter by latency",
		  is_op ? "Zen 5 and Linux 6.15" : "Zen 6 and Linux 7.1" },
		{ "swfilt", unit->kernel != unit->user, "leave out the kernel or user space",
		  "Linux 6.14" },
	};

	*attr = (struct perf_event_attr){ .size = sizeof(*attr),
					  .sample_period = unit->count,
					  .sample_type = PERF_SAMPLE_RAW,
					  .freq = unit->is_rate,
					  .exclude_kernel = !unit->kernel,
					  .exclude_user = !unit->user };
	for (size_t i = 0; i < OP_COUNT_OF(terms); i++)
		if (terms[i].value && set_term(attr, pmus[kind], &terms[i], err) < 0)
			return op_failure(err->code);
	return 0;
}

/* A recording has no sysfs to ask, but these bits are the kernel's ABI. */
struct ibs_unit_options ibs_options_of_attr(const struct perf_event_attr *attr, enum ibs_unit kind)
{
	enum {
		OP_L3_MISS_ONLY = 16,
		OP_COUNT_OPS = 19,
		FETCH_L3_MISS_ONLY = 59
	};
	enum {
		OP_LATENCY_BITS = 0xfff,
		FETCH_LATENCY_BITS = 0x7ff
	};
	const bool is_op = kind == IBS_OP;

	return (struct ibs_unit_options){
		.is_rate = attr->freq,
		.count = attr->sample_period,
		.mask = is_op && attr->config & IBS_BIT(OP_COUNT_OPS) ? IBS_MASK_COUNT_OPS : 0,
		.kernel = !attr->exclude_kernel,
		.user = !attr->exclude_user,
		.l3_miss_only =
			attr->config & IBS_BIT(is_op ? OP_L3_MISS_ONLY : FETCH_L3_MISS_ONLY),
		.min_latency = (unsigned int)attr->config1 &
			       (is_op ? OP_LATENCY_BITS : FETCH_LATENCY_BITS),
	};
}

static bool is_denial(int rc)
{
	return rc == -EACCES || rc == -EPERM;
}

/* Says what the host cannot know about a refusal. */
static int explain(struct opd_host *host, const char *pmu, struct op_error *err)
{
	const char *release = host->fact(host, "kernel");

	if (is_denial(-err->code) && !has_file(pmu, "format/swfilt"))
		return op_fail_within(err, "before Linux 6.14, IBS always samples the kernel too");
	if (err->code == EINVAL && release && strverscmp(release, "6.2") < 0)
		return op_fail(err, EINVAL,
			       "Linux %s cannot follow a process with IBS, which came in 6.2; use "
			       "--system-wide or --cgroup",
			       release);
	return op_failure(err->code);
}

/* Gives the source's number. Leaves the kernel out of @unit if this user may not see it. */
static int add_source(struct opd_host *host, struct ibs_unit_options *unit, enum ibs_unit kind,
		      struct op_error *err)
{
	struct perf_event_attr attr;
	const struct opd_source source = {
		.size = sizeof(source),
		.name = pmus[kind],
		.attr = &attr,
		.pmu = pmus[kind],
		.flags = OPD_SOURCE_EXACT | (kind == IBS_OP ? OPD_SOURCE_DATA_MAPS : 0),
	};

	if (encode(&attr, unit, kind, err) < 0)
		return op_failure(err->code);

	int rc = host->try_source(host, &source, err);

	if (is_denial(rc) && unit->kernel && unit->user && has_file(source.pmu, "format/swfilt")) {
		const struct op_error denial = *err;

		unit->kernel = false;
		rc = encode(&attr, unit, kind, err) ?: host->try_source(host, &source, err);
		if (rc == 0)
			host->log(host, "kernel samples are left out: %s", denial.text);
	}
	return rc < 0 ? explain(host, source.pmu, err) : host->add_source(host, &source, err);
}

static int open_unit(struct opd_host *host, struct ibs_unit_options *unit, enum ibs_unit kind,
		     const struct ibs_cpu *cpu, struct op_error *err)
{
	const uint64_t spare = unit->is_rate ? 0 : unit->count % COUNT_STEP;

	if (!unit->insists_on_ops && !(cpu->caps & IBS_CAP_COUNT_OPS))
		unit->mask &= ~(unsigned int)IBS_MASK_COUNT_OPS;
	if ((unit->mask & IBS_MASK_BRANCH_LOG) && !ibs_cpu_has(cpu, IBS_HAS_BRANCH_TARGET))
		return op_fail(err, ENOTSUP,
			       "%s records no branch targets; leave out branchlog (mask 4)",
			       cpu->name);
	unit->count -= spare;

	const int source = add_source(host, unit, kind, err);

	if (source >= 0 && spare)
		host->log(host, "%s counts in steps of %d, so its count is %" PRIu64, pmus[kind],
			  COUNT_STEP, unit->count);
	if (source >= 0 && ibs_is_filtered(unit))
		host->log(host,
			  "%s discards what its filter does not match, so samples times the count "
			  "is no total",
			  pmus[kind]);
	return source;
}

int ibs_open_sources(struct ibs_options *options, struct ibs_cpu *cpu, struct opd_host *host,
		     int sources[IBS_NR_UNITS], struct op_error *err)
{
	if (!has_file(pmus[IBS_FETCH], "type") && !has_file(pmus[IBS_OP], "type"))
		return op_fail(
			err, ENODEV,
			"this machine has no IBS: %s; opimport reads recordings from one that "
			"has",
			reason_for_absence(cpu, host->fact(host, "cpuid") ?: ""));
	ibs_cpu_set_caps(cpu, read_caps(cpu->caps));
	for (enum ibs_unit kind = 0; kind < IBS_NR_UNITS; kind++) {
		if (!options->units[kind].is_on)
			continue;
		sources[kind] = open_unit(host, &options->units[kind], kind, cpu, err);
		if (sources[kind] < 0)
			return sources[kind];
	}
	return 0;
}
