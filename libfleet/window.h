/* Making one window of the fleet out of a run of commits. */
#ifndef LIBFLEET_WINDOW_H
#define LIBFLEET_WINDOW_H

#include "libfleet/ids.h"
#include "libfleet/plan.h"

struct fleet_label {
	char *key;
	const char *value;
};

/* Whose windows these are. */
struct fleet_sender {
	const char *host;
	OP_VEC(struct fleet_label) labels; /* sorted by key */
};

struct fleet_window {
	const struct fleet_sender *sender;
	uint64_t session;
	struct fleet_run run;

	uint64_t samples; /* once it is put */
};

/*
 * Puts the window's counts and then its row in the outbox of @ids, which is sent as it fills.
 * Gives 1, or 0 if it is a summary that met damage: that must not stand in for sound windows.
 * Fails with ESTALE unless the reader's commits make up the run exactly.
 */
int fleet_window_put(struct fleet_window *window, struct opdb_reader *reader, struct fleet_ids *ids,
		     struct op_error *err);

#endif
