/*
 * The events that the kernel itself names, under perf's names for them. They are compiled in, so
 * the common case reads no file.
 */
#ifndef LIBOP_EVENT_KERNEL_H
#define LIBOP_EVENT_KERNEL_H

#include "libop/event.h"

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

/* Fills in all of @event but its spec's count and flags. */
void op_kernel_event_encode(struct op_event *event, const struct op_kernel_event *known);

#endif
