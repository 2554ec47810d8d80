/* Events in the terms that PMUs publish in sysfs. */
#ifndef LIBOP_EVENT_SYSFS_H
#define LIBOP_EVENT_SYSFS_H

#include "libop/event.h"

/* Encodes an event whose name is PMU/TERM,.../. On a hybrid CPU, "cpu" is each kind of core. */
int op_sysfs_encode(struct op_event *event, struct op_error *err);

/* Encodes @event for each kind of core whose PMU publishes its name. Gives whether one does. */
int op_sysfs_encode_named(struct op_event *event, struct op_error *err);

#endif
