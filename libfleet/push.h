/*
 * Bringing the server up to date with a session. Nothing is kept on disk: each push asks the server
 * what it has, so a pusher may die at any moment.
 */
#ifndef LIBFLEET_PUSH_H
#define LIBFLEET_PUSH_H

#include "libfleet/window.h"
#include "libop/log.h"

struct fleet_pusher {
	struct fleet_sender sender;
	const struct op_log *log;
	struct fleet_outbox outbox;

	/* What spares later pushes from going through all of history again. */
	struct op_pool paths;
	struct op_table marks;
	uint64_t marked_at;

	uint64_t nr_windows, nr_samples; /* that the server took, summaries aside */
	bool has_met_arcs;
};

void fleet_pusher_init(struct fleet_pusher *pusher, const struct op_log *log);
/* It frees the client too. */
void fleet_pusher_free(struct fleet_pusher *pusher);

/* @text is KEY=VALUE. */
int fleet_pusher_label(struct fleet_pusher *pusher, const char *text, struct op_error *err);
/* @host is borrowed. */
int fleet_pusher_connect(struct fleet_pusher *pusher, const char *host,
			 const struct fleet_address *address, struct op_error *err);

/* @dir is one session. Makes the tables if they are missing. Errors are as in client.h. */
int fleet_push(struct fleet_pusher *pusher, const char *dir, struct op_error *err);

#endif
