/* Which part of the running kernel an address is in. */
#ifndef DAEMON_KERNEL_H
#define DAEMON_KERNEL_H

#include <opscope/vec.h>

#include "libop/log.h"

struct opd_module {
	uint64_t start, end;
	char name[64]; /* in brackets */
};

/* A zeroed one knows nothing: every address is the kernel's own, at an offset from 0. */
struct opd_kernel {
	uint64_t stext, etext; /* 0 where the kernel withholds addresses; etext may be 0 anyway */
	OP_VEC(struct opd_module) modules; /* by address */
	uint64_t modules_version;	   /* goes up when they change */

	/* The scheduler's code, as offsets from stext. Both are 0 if that is not known. */
	uint64_t scheduler_start, scheduler_end;
	bool has_sought_scheduler;

	const char *root; /* the folder that holds proc/ and sys/; NULL for the real ones */
	bool warned;
};

/* Reads the layout, cheaply, or reads it again. Says so, once, if addresses are withheld. */
void opd_kernel_read(struct opd_kernel *kernel, const struct op_log *log);
void opd_kernel_free(struct opd_kernel *kernel);

/* Reads the modules alone. True if they are not what they were. */
bool opd_kernel_read_modules(struct opd_kernel *kernel);

/* Sets the scheduler's bounds. The first call reads nearly all of kallsyms. */
void opd_kernel_find_scheduler(struct opd_kernel *kernel);

/* Opens a file such as "proc/kallsyms". NULL with errno on failure. */
FILE *opd_kernel_open(const struct opd_kernel *kernel, const char *name);

/* The address of one of the first symbols in kallsyms, such as _stext, or 0. */
uint64_t opd_kernel_early_symbol(const struct opd_kernel *kernel, const char *name);

/* Says, the first time, why the kernel hides its addresses and what would show them. */
void opd_kernel_warn(struct opd_kernel *kernel, const struct op_log *log);

/* NULL for an address that is in no known module. */
const struct opd_module *opd_kernel_module(const struct opd_kernel *kernel, uint64_t address);

#endif
