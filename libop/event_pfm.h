/* The events of this CPU model, as libpfm4 knows them. Starting that library is not free. */
#ifndef LIBOP_EVENT_PFM_H
#define LIBOP_EVENT_PFM_H

#include "libop/event_entry.h"

/* Adds the events of each kind of core. None if libpfm4 is absent or lacks the CPU. */
int op_pfm_load(struct op_event_entries *entries, struct op_error *err);

/* The same for the PMU named @model, which this machine need not have. */
int op_pfm_load_model(struct op_event_entries *entries, const char *model, struct op_error *err);

/* Adds the name of every core PMU that libpfm4 has, or of those in this machine. */
int op_pfm_list_models(struct op_pool *names, bool only_present);

/* Adds an encoding to @event, unless it has one for that kind of core. */
int op_pfm_encode(struct op_event *event, const struct op_event_entry *entry,
		  const struct op_mask_choice *choice, struct op_error *err);

#endif
