#include "libop/facts.h"

#include <fcntl.h>
#include <sys/utsname.h>

#include <opscope/file.h>
#include <opscope/text.h>

const char *const op_fact_keys[OP_NR_FACTS] = {
	[OP_FACT_BOOT] = "boot",     [OP_FACT_CPU] = "cpu",   [OP_FACT_MHZ] = "mhz",
	[OP_FACT_CPUID] = "cpuid",   [OP_FACT_ARCH] = "arch", [OP_FACT_HOST] = "host",
	[OP_FACT_KERNEL] = "kernel",
};

void op_facts_set(struct op_facts *facts, enum op_fact fact, const char *value)
{
	op_copy_text(facts->values[fact], sizeof(facts->values[fact]), value ?: "");
}

const char *op_facts_get(const struct op_facts *facts, const char *key)
{
	for (size_t i = 0; i < OP_NR_FACTS; i++)
		if (strcmp(key, op_fact_keys[i]) == 0 && *facts->values[i])
			return facts->values[i];
	return NULL;
}

/* Only the first CPU's lines are read: the kernel interrupts each CPU that it describes. */
static void read_cpu(struct op_facts *facts)
{
	static const char *const id_keys[] = { "vendor_id", "cpu family", "model", "stepping" };
	OP_AUTO_FD int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	struct op_line_reader cpuinfo = { .fd = fd };
	char id[OP_COUNT_OF(id_keys)][24] = { "" };

	for (char *line; (line = op_read_next_line(&cpuinfo)) && *line;) {
		char *value = line;
		const char *key = op_trim(strsep(&value, ":"));

		if (!value)
			continue;
		value = op_trim(value);
		if (strcmp(key, "model name") == 0)
			op_facts_set(facts, OP_FACT_CPU, value);
		else if (strcmp(key, "cpu MHz") == 0)
			op_facts_set(facts, OP_FACT_MHZ, value);
		for (size_t i = 0; i < OP_COUNT_OF(id_keys); i++)
			if (strcmp(key, id_keys[i]) == 0)
				op_copy_text(id[i], sizeof(id[i]), value);
	}
	if (*id[0])
		snprintf(facts->values[OP_FACT_CPUID], sizeof(facts->values[0]), "%s,%s,%s,%s",
			 id[0], id[1], id[2], id[3]);
}

void op_facts_read(struct op_facts *facts)
{
	struct utsname system;
	char boot[64];

	*facts = (struct op_facts){ 0 };
	if (op_read_line("/proc/sys/kernel/random/boot_id", boot, sizeof(boot)) == 0)
		op_facts_set(facts, OP_FACT_BOOT, boot);
	read_cpu(facts);
	uname(&system);
	op_facts_set(facts, OP_FACT_KERNEL, system.release);
	op_facts_set(facts, OP_FACT_ARCH, system.machine);
	op_facts_set(facts, OP_FACT_HOST, system.nodename);
}
