#include "libfleet/outbox.h"

#include "libfleet/wire.h"

#define FULL_BYTES (4 << 20)
#define MAX_KNOWN 700000
/* A day is two partitions, and the server refuses an insert into more than a hundred. */
#define MAX_DAYS 16

void fleet_outbox_init(struct fleet_outbox *outbox, struct fleet_client *client)
{
	*outbox = (struct fleet_outbox){ .client = client, .known = OP_SET(uint64_t) };
}

void fleet_outbox_drop(struct fleet_outbox *outbox)
{
	for (size_t i = 0; i < FLEET_NR_TABLES; i++)
		op_buf_free(&outbox->rows[i]);
	op_table_free(&outbox->known);
	fleet_outbox_init(outbox, outbox->client);
}

struct op_buf *fleet_outbox_define(struct fleet_outbox *outbox, enum fleet_table table, uint64_t id)
{
	if (op_table_find(&outbox->known, &id))
		return NULL;
	if (outbox->known.count >= MAX_KNOWN)
		op_table_clear(&outbox->known);
	/* If there is no memory to remember it, it is merely sent again. */
	op_table_get(&outbox->known, &id);
	fleet_put(&outbox->rows[table], id, 8);
	return &outbox->rows[table];
}

void fleet_outbox_note_day(struct fleet_outbox *outbox, uint64_t day)
{
	outbox->nr_days += day != outbox->day;
	outbox->day = day;
}

int fleet_outbox_send(struct fleet_outbox *outbox, struct op_error *err)
{
	for (enum fleet_table table = 0; table < FLEET_NR_TABLES; table++) {
		struct op_buf *rows = &outbox->rows[table];

		if ((rows->size || rows->failed) &&
		    fleet_insert_rows(outbox->client, table, rows, err) < 0)
			return op_failure(err->code);
		op_buf_clear(rows);
	}
	outbox->nr_days = 0;
	return 0;
}

int fleet_outbox_send_if_full(struct fleet_outbox *outbox, struct op_error *err)
{
	size_t size = 0;

	for (size_t i = 0; i < FLEET_NR_TABLES; i++)
		size += outbox->rows[i].size;
	return size < FULL_BYTES && outbox->nr_days < MAX_DAYS ? 0 : fleet_outbox_send(outbox, err);
}
