/* What a build without libcurl has in place of client.c. No client can be opened. */
#include "libfleet/client.h"

static int refuse(struct op_error *err)
{
	return op_fail(err, ENOSYS,
		       "opscope was built without libcurl (package libcurl4-openssl-dev)");
}

int fleet_client_open(struct fleet_client **client, const struct fleet_address *address,
		      struct op_error *err)
{
	(void)client, (void)address;
	return refuse(err);
}

void fleet_client_free(struct fleet_client *client)
{
	(void)client;
}

int fleet_query(struct fleet_client *client, const struct op_buf *sql, struct op_buf *reply,
		struct op_error *err)
{
	(void)client, (void)sql, (void)reply;
	return refuse(err);
}

int fleet_insert(struct fleet_client *client, const char *into, const struct op_buf *rows,
		 struct op_error *err)
{
	(void)client, (void)into, (void)rows;
	return refuse(err);
}

int fleet_create_database(struct fleet_client *client, struct op_error *err)
{
	(void)client;
	return refuse(err);
}

uint64_t fleet_bytes_sent(const struct fleet_client *client)
{
	(void)client;
	return 0;
}
