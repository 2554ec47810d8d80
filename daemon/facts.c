#include "daemon/facts.h"

#include <sys/utsname.h>

#include "libop/file.h"
#include "libop/text.h"

/* Only the first CPU's lines are read: the kernel interrupts each CPU that it describes. */
static int declare_cpu(struct opd_tally *tally)
{
	OP_AUTO_FILE FILE *cpuinfo = fopen("/proc/cpuinfo", "re");
	OP_AUTO_FREE char *line = NULL;
	size_t room = 0;
	int rc = 0;

	while (rc >= 0 && cpuinfo && getline(&line, &room, cpuinfo) > 1) {
		char *value = line;
		const char *key = op_trim(strsep(&value, ":"));

		if (value && strcmp(key, "model name") == 0)
			rc = opd_tally_fact(tally, "cpu", op_trim(value));
		else if (value && strcmp(key, "cpu MHz") == 0)
			rc = opd_tally_fact(tally, "mhz", op_trim(value));
	}
	return rc;
}

int opd_declare_facts(struct opd_tally *tally)
{
	struct utsname system;
	char boot[64];

	uname(&system);
	/* Monotonic times can be compared only within one boot. */
	if (op_read_line("/proc/sys/kernel/random/boot_id", boot, sizeof(boot)) == 0 &&
	    opd_tally_fact(tally, "boot", boot) < 0)
		return -ENOMEM;
	if (declare_cpu(tally) < 0 || opd_tally_fact(tally, "kernel", system.release) < 0 ||
	    opd_tally_fact(tally, "arch", system.machine) < 0 ||
	    opd_tally_fact(tally, "host", system.nodename) < 0)
		return -ENOMEM;
	return 0;
}
