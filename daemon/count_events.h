/* The events to count: those that were asked for, within what this machine and user allow. */
#ifndef DAEMON_COUNT_EVENTS_H
#define DAEMON_COUNT_EVENTS_H

#include "libop/event.h"

/* A zeroed one is empty. */
struct opd_count_events {
	/* A spec stays as asked; the encodings are what counts. */
	struct op_event at[OP_MAX_EVENTS];
	size_t count;
	bool lacks_cycles; /* software events stand in for the default */
	bool lacks_kernel; /* an event that asked for the kernel has to do without */
	struct op_error kernel_refusal;
};

/* Adds a comma list of NAME[:MASK[:KERNEL[:USER]]]. */
int opd_count_events_add(struct opd_count_events *events, const char *list,
			 struct op_features *features, struct op_error *err);

/* Adds the default if there are none, and leaves the kernel out if it is forbidden. */
int opd_count_events_settle(struct opd_count_events *events, bool of_cpus, struct op_error *err);

/* Gives notice of what settling changed. */
void opd_count_events_tell(const struct opd_count_events *events, const struct op_log *log);

/* Writes the shortest NAME[:MASK[:KERNEL:USER]] that means @spec. Returns @text. */
const char *opd_count_label(char text[OP_EVENT_SPEC_SIZE], const struct op_event_spec *spec);

#endif
