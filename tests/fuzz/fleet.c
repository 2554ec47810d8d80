/*
 * A fleet's answers to a report. In the terms of buf.h, an input is the RowBinary of one answer
 * after another, each as a uint and that many bytes. This takes the place of libfleet's client.
 */
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

struct fleet_client {
	struct op_cursor answers;
};

static struct fleet_client server;

int fleet_client_open(struct fleet_client **client, const struct fleet_address *address,
		      struct op_error *err)
{
	(void)address, (void)err;
	*client = &server;
	return 0;
}

void fleet_client_free(struct fleet_client *client)
{
	(void)client;
}

int fleet_query(struct fleet_client *client, const struct op_buf *sql, struct op_buf *reply,
		struct op_error *err)
{
	const size_t size = op_get_uint(&client->answers);
	const char *rows = op_get_bytes(&client->answers, size);

	fuzz_assert(!sql->failed);
	if (!rows)
		return op_fail(err, EAGAIN, "the server is away");
	op_buf_clear(reply);
	op_put_bytes(reply, rows, size);
	return 0;
}

int fleet_insert(struct fleet_client *client, const char *into, const struct op_buf *rows,
		 struct op_error *err)
{
	(void)client, (void)into, (void)rows, (void)err;
	fuzz_fail(__FILE__, __LINE__, "a report only reads");
}

int fleet_create_database(struct fleet_client *client, struct op_error *err)
{
	(void)client, (void)err;
	fuzz_fail(__FILE__, __LINE__, "a report only reads");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pp_fleet fleet = { .address.url = "nowhere" };

	server.answers = op_cursor_over(data, size);
	fuzz_report(NULL, &fleet, fuzz_pick_report(FUZZ_COUNTS, data, size));
	pp_fleet_free(&fleet);
	return 0;
}
