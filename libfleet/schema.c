#include "libfleet/schema.h"

#include <inttypes.h>

#include "libfleet/wire.h"

#define MAX_COLUMNS 20
#define BY_HASH "ReplacingMergeTree ORDER BY id SETTINGS index_granularity = 1024"
#define BY_DAY "MergeTree PARTITION BY (day, summary) "

/* Kinds, flags and OPDB_ALL are libdb's. Later releases may only add columns. */
/* clang-format off */
static const struct table {
	const char *name, *engine;
	const char *columns[MAX_COLUMNS];
} tables[FLEET_NR_TABLES] = {
	[FLEET_EVENTS] = { "events", BY_HASH, {
		"id UInt64",
		"name String", "mask String", "unit String", "description String", "feature String",
		"flags UInt32", "period UInt64",
	} },
	[FLEET_CONTEXTS] = { "contexts", BY_HASH, {
		"id UInt64",
		"app String", "thread String", "cgroup String",
		"tgid UInt32", "tid UInt32", "cpu UInt32",
	} },
	[FLEET_SYMBOLS] = { "symbols", BY_HASH, {
		"id UInt64",
		"image String", "image_kind UInt8", "build_id String", "digest String",
		"image_size UInt64",
		"name String",	/* as the binary spells it; empty if it has none */
		"kind UInt8",
		"start UInt64",	/* an offset in the image; for "[truncated]", the reason */
		"size UInt64",	/* 0 if the session has no range for this offset */
		"address UInt64",
	} },
	[FLEET_STACKS] = { "stacks", BY_HASH, {
		"id UInt64",
		"callers Array(UInt64)", /* symbols, outermost first, without the sampled one */
		"guessed Array(UInt8)",	 /* for each of them */
	} },
	[FLEET_COUNTS] = { "counts",
		BY_DAY "ORDER BY (window_id, event, context, symbol) "
		"SETTINGS index_granularity = 2048", {
		"day Date", "summary UInt8", "window_id UInt64",
		"event UInt64", "context UInt64", "symbol UInt64",
		"stack UInt64", /* 0 if it has no callers */
		"samples UInt64", "weight UInt64",
	} },
	[FLEET_WINDOWS] = { "windows",
		BY_DAY "ORDER BY (host, session, last_sync) SETTINGS index_granularity = 1024", {
		"day Date", /* of end_ns, in UTC */
		"summary UInt8", "id UInt64",
		"host String", "session UInt64", "first_sync UInt64", "last_sync UInt64",
		"start_ns UInt64", "end_ns UInt64", /* CLOCK_REALTIME */
		"label_keys Array(String)", "label_values Array(String)",
		"fact_keys Array(String)", "fact_values Array(String)",
		"event_ids Array(UInt64)", "event_samples Array(UInt64)",
		"loss_events Array(UInt64)", /* 0 for a loss of no one event */
		"loss_causes Array(String)", "loss_counts Array(UInt64)",
	} },
};
/* clang-format on */

static void put_columns(struct op_buf *sql, const struct table *table, bool with_types)
{
	fleet_sql(sql, "%s (", table->name);
	for (const char *const *column = table->columns; *column; column++)
		fleet_sql(sql, "%s%.*s", column == table->columns ? "" : ", ",
			  (int)strcspn(*column, with_types ? "" : " "), *column);
	fleet_sql(sql, ")");
}

int fleet_create_tables(struct fleet_client *client, struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf sql = { 0 };
	int rc = fleet_create_database(client, err);

	for (size_t i = 0; rc == 0 && i < FLEET_NR_TABLES; i++) {
		op_buf_clear(&sql);
		fleet_sql(&sql, "CREATE TABLE IF NOT EXISTS ");
		put_columns(&sql, &tables[i], true);
		fleet_sql(&sql, " ENGINE = %s", tables[i].engine);
		rc = fleet_query(client, &sql, NULL, err);
	}
	return rc;
}

int fleet_insert_rows(struct fleet_client *client, enum fleet_table table,
		      const struct op_buf *rows, struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf into = { 0 };

	put_columns(&into, &tables[table], false);
	op_put_bytes(&into, "", 1);
	return into.failed ? op_nomem(err)
			   : fleet_insert(client, (const char *)into.bytes, rows, err);
}

/*
 * Each window is a pair of brackets on its session's line of syncs. They are sorted by place, the
 * widest first, and a window counts if its opening bracket takes the depth to 1. Releases as old as
 * Debian's have no window functions, hence the arrays.
 */
void fleet_sql_counted(struct op_buf *sql, uint64_t since, uint64_t until,
		       const struct op_buf *condition)
{
	fleet_sql(sql,
		  "SELECT arrayJoin(arrayFilter((one, step, depth) -> step = 1 AND depth = 1, "
		  "ids, steps, arrayCumSum(steps))) FROM ("
		  "SELECT arraySort((x, key) -> key, any_ids, any_keys) AS ids, "
		  "arraySort((x, key) -> key, any_steps, any_keys) AS steps FROM ("
		  "SELECT groupArray(id) AS any_ids, groupArray(bracket) AS any_steps, "
		  "groupArray(place) AS any_keys FROM ("
		  "SELECT host, session, id, bracket, "
		  "(if(bracket = 1, first_sync * 2, last_sync * 2 + 1), bitNot(last_sync), id) "
		  "AS place FROM windows ARRAY JOIN [1, -1] AS bracket "
		  "WHERE day >= toDate(%" PRIu64 ") AND if(summary, "
		  "start_ns >= %" PRIu64 " AND end_ns <= %" PRIu64 ", "
		  "end_ns > %" PRIu64 " AND start_ns < %" PRIu64 ")",
		  OP_MIN(since / (86400 * OP_SEC), UINT16_MAX - 1), since, until, since, until);
	if (condition && (condition->size || condition->failed)) {
		sql->failed |= condition->failed;
		fleet_sql(sql, " AND (");
		op_put_bytes(sql, condition->bytes, condition->size);
		fleet_sql(sql, ")");
	}
	fleet_sql(sql, ") GROUP BY host, session))");
}
