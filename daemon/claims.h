/* Giving a recording's events to the features that claim them. */
#ifndef DAEMON_CLAIMS_H
#define DAEMON_CLAIMS_H

#include "daemon/features.h"
#include "daemon/perf_header.h"

struct opd_collector;

/* Starts the features that claim @event, and makes the event a source of each. */
int opd_offer_event(struct opd_collector *collector, const struct opd_perf_header *header,
		    struct opd_perf_event *event, struct op_error *err);

/* The feature @code of an offline collector, which is attached if it was not. */
int opd_feature_for_import(struct opd_collector *collector, const struct op_feature *code,
			   struct opd_feature **feature, struct op_error *err);

#endif
