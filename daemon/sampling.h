/* From the events that the user and the features ask for to streams that this kernel will give. */
#ifndef DAEMON_SAMPLING_H
#define DAEMON_SAMPLING_H

#include "daemon/collector_config.h"
#include "daemon/features.h"
#include "daemon/multiplex.h"

/* Set the first four members, and zero the rest. */
struct opd_sampling {
	const struct opd_config *config;
	const struct opd_target *target;
	struct opd_tally *tally;
	struct opd_live *live;

	OP_VEC(struct op_event) events;	       /* the ordinary ones; streams point at their names */
	OP_VEC(struct op_event) derived;       /* those that features give */
	struct opd_turns turns[OP_MAX_EVENTS]; /* by the tally's id, which is the place in events */
	bool lacks_kernel;
};

/* Looks up the settings' events, or chooses the default. */
int opd_sampling_resolve(struct opd_sampling *sampling, struct op_error *err);
void opd_sampling_free(struct opd_sampling *sampling);

int opd_sampling_open_events(struct opd_sampling *sampling, struct op_error *err);
/* After a failure, those that did open are still to be removed. */
int opd_sampling_open_sources(struct opd_sampling *sampling, struct opd_feature *feature,
			      struct op_error *err);
/* Opens it, and closes it again. */
int opd_sampling_try_source(struct opd_sampling *sampling, const struct opd_feature_source *source,
			    struct op_error *err);

/* Just before the tally is taken: see daemon/multiplex.h. */
void opd_sampling_scale(struct opd_sampling *sampling);

#endif
