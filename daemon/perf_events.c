#include "daemon/perf_events.h"

#include <elf.h>

#include <opscope/text.h>

#include "libimage/machine.h"
#include "libop/event.h"

/* As perf spells them, by config. */
static const char *const hardware_names[] = {
	"cycles",
	"instructions",
	"cache-references",
	"cache-misses",
	"branches",
	"branch-misses",
	"bus-cycles",
	"stalled-cycles-frontend",
	"stalled-cycles-backend",
	"ref-cycles",
};

static const char *const software_names[] = {
	"cpu-clock",	    "task-clock",   "page-faults",  "context-switches",
	"cpu-migrations",   "minor-faults", "major-faults", "alignment-faults",
	"emulation-faults", "dummy",	    "bpf-output",   "cgroup-switches",
};

const char *opd_perf_pmu_name(const struct opd_perf_header *header, uint64_t type)
{
	op_vec_each(pmu, &header->pmus)
		if (pmu->type == type)
			return pmu->name;
	return NULL;
}

static void make_name(char name[OP_EVENT_NAME_SIZE], const struct opd_perf_header *header,
		      const struct perf_event_attr *attr)
{
	const char *pmu = opd_perf_pmu_name(header, attr->type);
	const uint32_t config = (uint32_t)attr->config;

	if (attr->type == PERF_TYPE_HARDWARE && config < OP_COUNT_OF(hardware_names))
		op_copy_text(name, OP_EVENT_NAME_SIZE, hardware_names[config]);
	else if (attr->type == PERF_TYPE_SOFTWARE && attr->config < OP_COUNT_OF(software_names))
		op_copy_text(name, OP_EVENT_NAME_SIZE, software_names[config]);
	else if (attr->type == PERF_TYPE_RAW)
		snprintf(name, OP_EVENT_NAME_SIZE, "r%llx", attr->config);
	else if (pmu)
		snprintf(name, OP_EVENT_NAME_SIZE, "%s/config=%#llx/", pmu, attr->config);
	else
		snprintf(name, OP_EVENT_NAME_SIZE, "type-%u/config=%#llx/", attr->type,
			 attr->config);
}

static const char *unit_of(const struct perf_event_attr *attr)
{
	const uint32_t config = (uint32_t)attr->config;

	if (opd_is_clock(attr))
		return "ns";
	if (attr->type == PERF_TYPE_HARDWARE && config < OP_COUNT_OF(hardware_names) &&
	    strstr(hardware_names[config], "cycles"))
		return "cycles";
	return "events";
}

int opd_perf_declare(struct opd_perf_header *header, struct opd_perf_event *event,
		     struct opd_tally *tally)
{
	struct opd_stream *stream = &event->stream;
	const struct perf_event_attr *attr = &stream->attr;
	char name[OP_EVENT_NAME_SIZE];

	if (event->is_declared)
		return 0;
	if (!stream->name) {
		make_name(name, header, attr);

		int text = op_pool_add(&header->texts, name);

		if (text < 0)
			return text;
		stream->name = op_pool_text(&header->texts, (uint32_t)text);
	}

	const struct opd_event_description description = {
		.name = stream->name,
		.unit = unit_of(attr),
		.description = OPDB_IMPORTED,
		.flags = (attr->freq ? OPDB_EVENT_RATE : 0U) |
			 (attr->exclude_kernel ? 0U : OPDB_EVENT_KERNEL) |
			 (attr->exclude_user ? 0U : OPDB_EVENT_USER),
		.period = attr->sample_period,
	};
	int id = opd_tally_event(tally, &description);

	stream->event = (uint32_t)id;
	event->is_declared = id >= 0;
	return id < 0 ? id : 0;
}

/* Others may only carry records about tasks, or a trace; they are listed if they have a sample. */
static bool is_for_sampling(const struct perf_event_attr *attr)
{
	return attr->type < PERF_TYPE_MAX &&
	       (attr->type != PERF_TYPE_SOFTWARE || attr->config != PERF_COUNT_SW_DUMMY);
}

void opd_perf_facts(const struct opd_perf_header *header, struct op_facts *facts)
{
	*facts = (struct op_facts){ 0 };
	op_facts_set(facts, OP_FACT_HOST, header->host);
	op_facts_set(facts, OP_FACT_KERNEL, header->release);
	op_facts_set(facts, OP_FACT_ARCH, header->arch);
	op_facts_set(facts, OP_FACT_CPU, header->cpu);
	op_facts_set(facts, OP_FACT_CPUID, header->cpuid);
}

int opd_perf_declare_all(struct opd_perf_header *header, struct opd_tally *tally)
{
	op_vec_each(event, &header->events)
		if (is_for_sampling(&(*event)->stream.attr) &&
		    opd_perf_declare(header, *event, tally) < 0)
			return -ENOMEM;
	return 0;
}

unsigned int opd_perf_machine(const struct opd_perf_header *header)
{
	const char *arch = header->arch;

	if (header->is_swapped)
		return EM_NONE;
	if (!arch)
		return opimg_native_machine();
	if (strcmp(arch, "x86_64") == 0)
		return EM_X86_64;
	if (strcmp(arch, "aarch64") == 0 || strcmp(arch, "arm64") == 0)
		return EM_AARCH64;
	return arch[0] == 'i' && op_ends_with(arch, "86") ? EM_386 : EM_NONE;
}
