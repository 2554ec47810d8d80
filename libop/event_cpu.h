/* CPUs by OProfile's names. Another CPU's events can be listed and checked but not opened. */
#ifndef LIBOP_EVENT_CPU_H
#define LIBOP_EVENT_CPU_H

#include "libop/event_entry.h"

struct op_cpu_type {
	const char *name;
	struct op_event_entries entries; /* the model's own events */
};

/*
 * @name is a table's folder, OProfile's name for a CPU or libpfm4's. An unknown one fails with
 * ENOENT. It must come before any other use of libpfm4. Free @cpu after a failure too.
 */
int op_cpu_type_load(struct op_cpu_type *cpu, const char *name, struct op_error *err);
void op_cpu_type_free(struct op_cpu_type *cpu);

/* Adds this machine's table ARCH/CPU, if $OPROFILE_EVENTS_DIR has one. */
int op_cpu_load_own_table(struct op_event_entries *entries, struct op_error *err);

/* Prints the names that op_cpu_type_load() takes, one a line. */
int op_cpu_types_print(FILE *out, struct op_error *err);

#endif
