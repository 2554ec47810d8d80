/*
 * A connection to ClickHouse's HTTP interface. libcurl is loaded by fleet_client_open(), so a
 * command that never calls it pays nothing.
 *
 * The password goes into one request header and nowhere else. Requests fail with
 *
 *	EAGAIN	the server is away or overloaded: the same request may work later
 *	EACCES	it refused the user or the password
 *	ENOENT	the database or a table does not exist
 *	EPROTO	anything else that waiting will not mend
 */
#ifndef LIBFLEET_CLIENT_H
#define LIBFLEET_CLIENT_H

#include <opscope/buf.h>
#include <opscope/error.h>

#define FLEET_MAX_REPLY (UINT64_C(1) << 30)

/* All but @url may be NULL, and then come from the variable named, if that is set. */
struct fleet_address {
	const char *url;
	const char *database;	 /* OPSCOPE_FLEET_DATABASE, or else "opscope" */
	const char *credentials; /* OPSCOPE_FLEET_CREDENTIALS: a file; see credentials.h */
	const char *ca_file;	 /* OPSCOPE_FLEET_CA_FILE */
};

struct fleet_client;

/* Sends nothing yet. A URL that it accepts holds no secret, and may be printed. */
int fleet_client_open(struct fleet_client **client, const struct fleet_address *address,
		      struct op_error *err);
void fleet_client_free(struct fleet_client *client);

/*
 * Runs one statement, in which tables need no database's name. @reply, unless it is NULL, is
 * cleared and gets the whole result: end a SELECT with FORMAT RowBinary and read it with wire.h.
 */
int fleet_query(struct fleet_client *client, const struct op_buf *sql, struct op_buf *reply,
		struct op_error *err);

/* Compresses and sends @rows, in RowBinary. @into is "TABLE (COLUMN, ...)". */
int fleet_insert(struct fleet_client *client, const char *into, const struct op_buf *rows,
		 struct op_error *err);

int fleet_create_database(struct fleet_client *client, struct op_error *err);

/* The size of all request bodies so far, as sent. */
uint64_t fleet_bytes_sent(const struct fleet_client *client);

#endif
