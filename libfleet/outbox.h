/* Rows on their way to the server. */
#ifndef LIBFLEET_OUTBOX_H
#define LIBFLEET_OUTBOX_H

#include <opscope/table.h>

#include "libfleet/schema.h"

struct fleet_outbox {
	struct fleet_client *client;
	struct op_buf rows[FLEET_NR_TABLES];
	struct op_table known; /* ids whose rows are here, or were sent lately */
	uint64_t day;	       /* of the last window */
	unsigned int nr_days;
};

void fleet_outbox_init(struct fleet_outbox *outbox, struct fleet_client *client);

/* Frees its rows and forgets what was sent, as is needed after any failure. It stays usable. */
void fleet_outbox_drop(struct fleet_outbox *outbox);

/* If @id is new, begins its row in @table and gives the buffer to write the rest to. Else NULL. */
struct op_buf *fleet_outbox_define(struct fleet_outbox *outbox, enum fleet_table table,
				   uint64_t id);

/* Says that rows of this day follow. */
void fleet_outbox_note_day(struct fleet_outbox *outbox, uint64_t day);

/* Either may be called between any two rows, as long as a window's own row comes last. */
int fleet_outbox_send(struct fleet_outbox *outbox, struct op_error *err);
int fleet_outbox_send_if_full(struct fleet_outbox *outbox, struct op_error *err);

#endif
