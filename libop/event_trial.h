/* Finding out whether an event would work here, without collecting anything. */
#ifndef LIBOP_EVENT_TRIAL_H
#define LIBOP_EVENT_TRIAL_H

#include <opscope/vec.h>

#include "libop/event.h"

/* The features' tracepoints that have opened. Closing one can take the kernel 80 ms. */
struct op_tried {
	OP_VEC(struct perf_event_attr) attrs;
};

/*
 * Whether this user could profile a program of their own with @event, in user space at least.
 * Fails with the bare cause. For a feature's event, the feature is started and ended again.
 * @tried may be NULL.
 */
int op_event_try(const struct op_event *event, struct op_features *features, struct op_tried *tried,
		 struct op_error *err);

/* A feature's @event as the feature sees it. It points into @event. */
struct opd_ext_request op_event_request(const struct op_event *event);

/* Runs @feature's ext_check, if it has one. Those of @events that are its own are its requests. */
int op_feature_check(const struct op_feature *feature, const char *args,
		     const struct op_event *events, size_t nr_events, struct op_error *err);

#endif
