/* Sets of CPUs, as sysfs writes them: "0-3,8". */
#ifndef LIBOP_CPUSET_H
#define LIBOP_CPUSET_H

#include <opscope/base.h>
#include <opscope/error.h>

#define OP_MAX_CPUS 8192

struct op_cpuset {
	uint64_t words[OP_MAX_CPUS / 64];
};

static inline bool op_cpuset_has(const struct op_cpuset *set, unsigned int cpu)
{
	return cpu < OP_MAX_CPUS && (set->words[cpu / 64] >> (cpu % 64) & 1);
}

int op_cpuset_parse(struct op_cpuset *set, const char *list, struct op_error *err);
int op_cpuset_read(struct op_cpuset *set, const char *path, struct op_error *err);
int op_cpuset_online(struct op_cpuset *set, struct op_error *err);
void op_cpuset_fill(struct op_cpuset *set);
unsigned int op_cpuset_count(const struct op_cpuset *set);

/* The first member that is at least @cpu, or OP_MAX_CPUS. */
unsigned int op_cpuset_next(const struct op_cpuset *set, unsigned int cpu);

#define op_cpuset_each(cpu, set)                                              \
	for (unsigned int(cpu) = op_cpuset_next(set, 0); (cpu) < OP_MAX_CPUS; \
	     (cpu) = op_cpuset_next(set, (cpu) + 1))

#endif
