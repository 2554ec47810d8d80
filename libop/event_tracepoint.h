/* Tracepoints, by the ids that tracefs gives them. */
#ifndef LIBOP_EVENT_TRACEPOINT_H
#define LIBOP_EVENT_TRACEPOINT_H

#include <opscope/error.h>

#include "libop/event.h"

/* A descriptor of tracefs's root. Where it is not mounted, of a mount that nobody else sees. */
int op_tracefs_open(struct op_error *err);

/* Makes @event the tracepoint @system:@name. An unknown one fails with the nearest. */
int op_tracepoint_encode(struct op_event *event, const char *system, const char *name,
			 struct op_error *err);

#endif
