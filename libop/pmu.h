/* The kernel's PMUs, as /sys/bus/event_source/devices describes them. */
#ifndef LIBOP_PMU_H
#define LIBOP_PMU_H

#include "libop/cpuset.h"

#define OP_PMU_NAME_SIZE 64

/* Its perf_event_attr.type. Fails with ENOENT, and the likely reason, if there is no such PMU. */
int op_pmu_type(const char *pmu, uint32_t *type, struct op_error *err);

/* The CPUs to open its events on: all, unless it says otherwise or @pmu is "". */
int op_pmu_cpus(const char *pmu, struct op_cpuset *cpus, struct op_error *err);

#endif
