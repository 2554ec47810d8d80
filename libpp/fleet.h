/* Reports over a fleet: the options become a question, and the answer the selection's reader. */
#ifndef LIBPP_FLEET_H
#define LIBPP_FLEET_H

#include "libfleet/client.h"
#include "libpp/selection.h"

struct pp_fleet {
	/* A pointer, so that only commands with --fleet link the client. */
	int (*read)(struct pp_selection *selection, struct op_error *err);
	struct fleet_address address;
	struct fleet_client *client;
};

/* If the address has a URL, has @options read that fleet. Free it even after a failure. */
int pp_fleet_open(struct pp_fleet *fleet, struct pp_options *options, struct op_error *err);
void pp_fleet_free(struct pp_fleet *fleet);

#endif
