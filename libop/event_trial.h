/* Finding out whether an event would work here, without collecting anything. */
#ifndef LIBOP_EVENT_TRIAL_H
#define LIBOP_EVENT_TRIAL_H

#include "libop/event.h"

/*
 * Whether this user could profile a program of their own with @event, in user space at least.
 * Fails with the bare cause. For a feature's event, the feature is started and ended again.
 */
int op_event_try(const struct op_event *event, struct op_features *features, struct op_error *err);

#endif
