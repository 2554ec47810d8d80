/*
 * The tables of a fleet, whose columns are in schema.c.
 *
 *	windows		a run [first_sync, last_sync] of one session's syncs, from one host
 *	counts		window, event, context, symbol, stack -> samples, weight
 *	events, contexts, symbols, stacks
 *			what the ids in counts stand for
 *
 * 1. The id of an event, context, symbol or stack is a hash of its row, so every host gives it the
 *    same one. A row may be there several times: read with LIMIT 1 BY id.
 * 2. A window's id is drawn anew each time that it is sent, and its row is inserted after all that
 *    it refers to. So what a failed push leaves in counts belongs to no window.
 * 3. Two windows of one host and session are disjoint, or one holds all the syncs of the other.
 *    Only the outermost count. If racing pushes break this rule, the later window is left out until
 *    the next push covers both: no sync ever counts twice.
 * 4. A summary is an hour that the server has in finer windows too. It stands in for them when all
 *    of it is wanted, which is what makes long spans of time quick to add up.
 */
#ifndef LIBFLEET_SCHEMA_H
#define LIBFLEET_SCHEMA_H

#include "libfleet/client.h"

/* Set in the id of a summary, so that the counts of summaries lie together. */
#define FLEET_SUMMARY_BIT (UINT64_C(1) << 63)

enum fleet_table {
	FLEET_EVENTS,
	FLEET_CONTEXTS,
	FLEET_SYMBOLS,
	FLEET_STACKS,
	FLEET_COUNTS,
	FLEET_WINDOWS, /* this is the order in which to insert */
	FLEET_NR_TABLES
};

/* Makes the database and whichever tables it lacks. */
int fleet_create_tables(struct fleet_client *client, struct op_error *err);

/* @rows have every column, in the order of schema.c. */
int fleet_insert_rows(struct fleet_client *client, enum fleet_table table,
		      const struct op_buf *rows, struct op_error *err);

/*
 * Appends a SELECT of the ids of the windows that count, for "WHERE window_id IN (...)" on counts
 * and "WHERE id IN (...)" on windows. They are those that overlap the time from @since to @until,
 * in nanoseconds of CLOCK_REALTIME, and meet @condition: SQL over the columns of windows, or NULL.
 */
void fleet_sql_counted(struct op_buf *sql, uint64_t since, uint64_t until,
		       const struct op_buf *condition);

#endif
