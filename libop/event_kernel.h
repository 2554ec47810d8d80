/*
 * The events that the kernel itself names, under perf's names for them. They are compiled in, so
 * the common case reads no file.
 */
#ifndef LIBOP_EVENT_KERNEL_H
#define LIBOP_EVENT_KERNEL_H

#include "libop/event_entry.h"

struct op_kernel_event {
	const char *name;
	const char *alias; /* may be NULL */
	const char *unit;
	const char *description;
	uint32_t type;
	uint32_t config;
	bool kernel_only;
};

/* Ends with a NULL name. */
extern const struct op_kernel_event op_kernel_events[];

/* By name or alias, in any case. NULL if there is none. */
const struct op_kernel_event *op_kernel_event_find(const char *name);

struct op_event_entry op_kernel_event_entry(const struct op_kernel_event *known);

/* Sets @event's encodings: one, or for a hardware event on a hybrid CPU one for each PMU. */
void op_kernel_encode(struct op_event *event, uint32_t type, uint64_t config);

#endif
