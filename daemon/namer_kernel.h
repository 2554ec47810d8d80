/* The part of the namer that knows the running kernel, its modules and its generated code. */
#ifndef DAEMON_NAMER_KERNEL_H
#define DAEMON_NAMER_KERNEL_H

#include "daemon/kallsyms_cache.h"
#include "daemon/kernel.h"
#include "daemon/namer.h"
#include "daemon/namer_question.h"

/* A module that has been unloaded, and may still have samples that want names. */
struct opd_gone_module {
	struct opd_module module;
	struct opd_ksyms symbols;
};

/* Set the log and zero the rest. */
struct opd_kernel_namer {
	const struct op_log *log;
	struct opd_kernel layout; /* its modules are those that @loaded was read with */

	FILE *list; /* while it is partly read */
	struct opd_ksyms core;
	bool core_is_whole;
	struct opd_boot boot; /* its stext is 0 until there is one to keep @core under */
	size_t nr_remembered;

	struct opd_ksyms loaded; /* modules, BPF programs and trampolines */
	bool has_bpf;
	bool is_fresh; /* it was read during this lookup */

	OP_VEC(struct opd_gone_module) gone; /* oldest first */
};

void opd_kernel_namer_free(struct opd_kernel_namer *namer);

void opd_kernel_identify(struct opd_kernel_namer *namer, const struct opd_binary *binary,
			 struct opd_identity *identity);
int opd_kernel_lookup(struct opd_kernel_namer *namer, const struct opd_binary *binary,
		      struct opd_question *question, struct op_error *err);

#endif
