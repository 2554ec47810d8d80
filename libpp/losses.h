/* What is missing from the selected commits, and what to do about it. */
#ifndef LIBPP_LOSSES_H
#define LIBPP_LOSSES_H

#include "libop/log.h"
#include "libpp/selection.h"

struct pp_loss {
	uint32_t event; /* index in the selection's events, or PP_NONE if it is of no one event */
	uint32_t cause; /* string */

	uint64_t count;
};

/* Fills a table of struct pp_loss. Free it even after a failure. */
int pp_losses_sum(struct op_table *losses, const struct pp_selection *selection,
		  struct op_error *err);

/* The samples of an event that were taken but never stored. */
uint64_t pp_lost_samples(const struct op_table *losses, const struct pp_selection *selection,
			 uint32_t event);

/* The share of the time in which an event had a counter: 100 unless it had to take turns. */
double pp_counted_percent(const struct op_table *losses, const struct pp_selection *selection,
			  uint32_t event);

/* A notice for each loss, and for each damaged file that has been met so far. */
void pp_losses_warn(const struct op_table *losses, const struct pp_selection *selection,
		    const struct op_log *log);

/* Repeats the OPDB_NOTICE facts. pp_losses_warn() does that too. */
void pp_tell_notices(const struct opdb_catalog *catalog, const struct op_log *log);

#endif
