#include "libop/event_kernel.h"

#include <opscope/text.h>

/* The kernel's timers run no faster, whatever is asked, and weights would then be wrong. */
#define SHORTEST_TIMER_NS 10000

/* Newer than the oldest kernel headers that opscope builds with. */
#define SW_CGROUP_SWITCHES 11
#define PMU_TYPE_SHIFT 32

#define SOFTWARE(id) .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_##id
#define HARDWARE(id) .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_##id

#define CACHE_EVENT(name, description, cache, op, result)                                \
	{                                                                                \
		name, NULL, "events", description, PERF_TYPE_HW_CACHE,                   \
			PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##op << 8 | \
				PERF_COUNT_HW_CACHE_RESULT_##result << 16,               \
			false                                                            \
	}
#define CACHE_PAIR(prefix, one, many, place, cache, op)                                         \
	CACHE_EVENT(prefix "-" many, "All " many " at " place, cache, op, ACCESS),              \
		CACHE_EVENT(prefix "-" one "-misses", "Those " many " that miss " place, cache, \
			    op, MISS)
#define LOADS(prefix, place, cache) CACHE_PAIR(prefix, "load", "loads", place, cache, READ)
#define STORES(prefix, place, cache) CACHE_PAIR(prefix, "store", "stores", place, cache, WRITE)
#define PREFETCHES(prefix, place, cache) \
	CACHE_PAIR(prefix, "prefetch", "prefetches", place, cache, PREFETCH)
#define ALL_ACCESSES(prefix, place, cache) \
	LOADS(prefix, place, cache), STORES(prefix, place, cache), PREFETCHES(prefix, place, cache)

const struct op_kernel_event op_kernel_events[] = {
	{ "cpu-clock", NULL, "ns", "Time on a CPU, by a timer on each CPU", SOFTWARE(CPU_CLOCK) },
	{ "task-clock", NULL, "ns", "Time on a CPU, by each thread's own clock",
	  SOFTWARE(TASK_CLOCK) },
	{ "page-faults", "faults", "events", "Page faults of any kind", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, "events", "Page faults served from memory",
	  SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", NULL, "events", "Page faults that waited for storage",
	  SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "alignment-faults", NULL, "events", "Unaligned accesses that the kernel had to repair",
	  SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", NULL, "events", "Instructions that the kernel had to emulate",
	  SOFTWARE(EMULATION_FAULTS) },
	{ "context-switches", "cs", "events", "Times that a thread left its CPU",
	  SOFTWARE(CONTEXT_SWITCHES), .kernel_only = true },
	{ "cpu-migrations", "migrations", "events", "Times that a thread moved to another CPU",
	  SOFTWARE(CPU_MIGRATIONS), .kernel_only = true },
	{ "cgroup-switches", NULL, "events", "Context switches to a thread of another cgroup",
	  PERF_TYPE_SOFTWARE, SW_CGROUP_SWITCHES, .kernel_only = true },

	{ "cycles", "cpu-cycles", "cycles", "Cycles of a core that is not halted",
	  HARDWARE(CPU_CYCLES) },
	{ "ref-cycles", NULL, "cycles",
	  "Unhalted cycles at a fixed rate, whatever the core's speed", HARDWARE(REF_CPU_CYCLES) },
	{ "bus-cycles", NULL, "cycles", "Cycles of the bus clock", HARDWARE(BUS_CYCLES) },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", "cycles",
	  "Cycles in which fetch and decode delivered nothing", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "idle-cycles-backend", "cycles",
	  "Cycles in which execution could accept nothing", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "instructions", NULL, "events", "Instructions retired", HARDWARE(INSTRUCTIONS) },
	{ "branch-instructions", "branches", "events", "Branches retired",
	  HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, "events", "Branches that were predicted wrongly",
	  HARDWARE(BRANCH_MISSES) },
	{ "cache-references", NULL, "events", "Cache accesses, on most CPUs at the last level",
	  HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, "events", "Cache misses, on most CPUs at the last level",
	  HARDWARE(CACHE_MISSES) },

	ALL_ACCESSES("L1-dcache", "the level 1 data cache", L1D),
	LOADS("L1-icache", "the level 1 instruction cache", L1I),
	PREFETCHES("L1-icache", "the level 1 instruction cache", L1I),
	ALL_ACCESSES("LLC", "the last-level cache", LL),
	ALL_ACCESSES("dTLB", "the data TLB", DTLB),
	LOADS("iTLB", "the instruction TLB", ITLB),
	LOADS("branch", "the branch predictor", BPU),
	ALL_ACCESSES("node", "this NUMA node's memory", NODE),
	{ 0 },
};

const struct op_kernel_event *op_kernel_event_find(const char *name)
{
	for (const struct op_kernel_event *known = op_kernel_events; known->name; known++)
		if (strcasecmp(name, known->name) == 0 ||
		    (known->alias && strcasecmp(name, known->alias) == 0))
			return known;
	return NULL;
}

struct op_event_entry op_kernel_event_entry(const struct op_kernel_event *known)
{
	return (struct op_event_entry){
		.name = known->name,
		.description = known->description,
		.unit = known->unit,
		.code = known->config,
		.minimum = strcmp(known->unit, "ns") == 0 ? SHORTEST_TIMER_NS : 1,
		.alias = known->name,
		.origin = "",
	};
}

void op_kernel_encode(struct op_event *event, uint32_t type, uint64_t config)
{
	struct op_core_pmus cores = { 0 };

	if (type != PERF_TYPE_SOFTWARE)
		op_pmu_find_cores(&cores);
	event->nr_encodings = OP_MAX(cores.count, 1);
	for (size_t i = 0; i < event->nr_encodings; i++) {
		struct op_encoding *encoding = &event->encodings[i];

		*encoding = (struct op_encoding){ .attr = { .type = type, .config = config } };
		if (cores.count < 2)
			continue;
		op_copy_text(encoding->pmu, sizeof(encoding->pmu), cores.at[i].name);
		if (type == PERF_TYPE_RAW)
			encoding->attr.type = cores.at[i].type;
		else
			encoding->attr.config |= (uint64_t)cores.at[i].type << PMU_TYPE_SHIFT;
	}
}
