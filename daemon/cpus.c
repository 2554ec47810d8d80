#include "daemon/cpus.h"

#include <sys/stat.h>

/* The kernel makes this folder anew whenever the CPU comes up, after a suspend too. */
static uint64_t life_of(unsigned int cpu)
{
	char path[64];
	struct stat st;

	snprintf(path, sizeof(path), "/sys/devices/system/cpu/cpu%u/topology", cpu);
	return stat(path, &st) == 0 ? st.st_ino : 1;
}

int opd_cpus_update(struct opd_cpus *cpus, struct op_cpuset *ended, struct op_error *err)
{
	struct op_cpuset online;
	bool changed = false;

	*ended = (struct op_cpuset){ 0 };
	if (op_cpuset_online(&online, err) < 0)
		return op_failure(err->code);
	op_cpuset_each(cpu, &online)
		while (cpus->lives.count <= cpu)
			if (op_vec_push(&cpus->lives, 0) < 0)
				return op_nomem(err);
	for (unsigned int cpu = 0; cpu < cpus->lives.count; cpu++) {
		uint64_t life = op_cpuset_has(&online, cpu) ? life_of(cpu) : 0;

		if (life == cpus->lives.at[cpu])
			continue;
		if (cpus->lives.at[cpu])
			ended->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
		cpus->lives.at[cpu] = life;
		changed = true;
	}
	cpus->online = online;
	return changed;
}
