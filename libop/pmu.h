/* The kernel's PMUs, as /sys/bus/event_source/devices describes them. */
#ifndef LIBOP_PMU_H
#define LIBOP_PMU_H

#include "libop/cpuset.h"

#define OP_PMU_NAME_SIZE 64

/* Puts the path of one of @pmu's files into @path, of PATH_MAX bytes. False if there is none. */
bool op_pmu_file(char *path, const char *pmu, const char *file);

/* Its perf_event_attr.type. Fails with ENOENT, and the likely reason, if there is no such PMU. */
int op_pmu_type(const char *pmu, uint32_t *type, struct op_error *err);

/* The CPUs to open its events on: all, unless it says otherwise or @pmu is "". */
int op_pmu_cpus(const char *pmu, struct op_cpuset *cpus, struct op_error *err);

/* More kinds of core than any CPU has. */
#define OP_MAX_CORE_PMUS 4

/* The PMUs that count what cores do: none without counters, several on a hybrid CPU. */
struct op_core_pmus {
	struct op_core_pmu {
		char name[OP_PMU_NAME_SIZE];
		uint32_t type;
	} at[OP_MAX_CORE_PMUS];
	size_t count;
};

/* In the order of their types. */
void op_pmu_find_cores(struct op_core_pmus *cores);

/*
 * Whether the kernel takes precise samples of cycles from @pmu, which serves one event at a time.
 */
bool op_pmu_lends_precision(const char *pmu);

/* Why the kernel would refuse any precision, as a clause. */
const char *op_pmu_imprecision(void);

/* Why the kernel would lack a hardware PMU, as a clause. */
const char *op_pmu_absence(void);

/* The CPU's name for people. Returns @name. */
#define OP_CPU_NAME_SIZE 128
const char *op_cpu_name(char name[OP_CPU_NAME_SIZE]);

#endif
