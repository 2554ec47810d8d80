/*
 * Counts are added up by their ids first, which are numbers. Only the far fewer sums are joined to
 * what the ids stand for, and added up again.
 */
#include "libfleet/question.h"

#include <inttypes.h>

#include "libdb/catalog.h"
#include "libfleet/glob.h"
#include "libfleet/schema.h"
#include "libfleet/wire.h"

#define DAY (86400 * OP_SEC)
#define JOIN_PLACES                                                                                \
	" ANY LEFT JOIN (SELECT id AS symbol, cityHash64(image) AS place FROM symbols) AS places " \
	"USING symbol"
#define NOT_SEPARATED "toUInt32(4294967295)"

void fleet_sql_ids(struct op_buf *sql, const uint64_t *ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fleet_sql(sql, "%s%" PRIu64, i ? "," : "(", ids[i]);
	fleet_sql(sql, ")");
}

static void put_any(struct op_buf *sql, const char *column, const struct fleet_globs *globs,
		    void (*put)(struct op_buf *sql, const char *column, const char *glob))
{
	for (size_t i = 0; i < globs->count; i++) {
		fleet_sql(sql, i ? " OR " : "(");
		put(sql, column, globs->at[i]);
	}
	fleet_sql(sql, globs->count ? ")" : "1");
}

static bool has_key_of(const char *label, const char *other)
{
	return strncmp(label, other, strcspn(other, "=") + 1) == 0;
}

static void put_key(struct op_buf *sql, const struct fleet_globs *labels, size_t first)
{
	const char *label = labels->at[first];
	const size_t size = strcspn(label, "=");

	for (size_t i = 0; i < first; i++)
		if (has_key_of(labels->at[i], label))
			return;
	fleet_sql(sql, " AND arrayExists((k, v) -> k = ");
	fleet_sql_bytes(sql, label, size);
	for (size_t i = first; i < labels->count; i++) {
		if (!has_key_of(labels->at[i], label))
			continue;
		fleet_sql(sql, i == first ? " AND (" : " OR ");
		fleet_sql_glob(sql, "v", labels->at[i] + size + 1);
	}
	fleet_sql(sql, "), label_keys, label_values)");
}

static void put_counted(struct op_buf *sql, const struct fleet_question *question)
{
	OP_AUTO(op_buf_free) struct op_buf condition = { 0 };

	put_any(&condition, "host", &question->hosts, fleet_sql_glob);
	for (size_t i = 0; i < question->labels.count; i++)
		put_key(&condition, &question->labels, i);
	fleet_sql(sql, " IN (");
	fleet_sql_counted(sql, question->since, question->until, &condition);
	fleet_sql(sql, ")");
}

static bool is_grouped(const struct fleet_question *question)
{
	return question->by_host || question->by_label;
}

static void put_group_name(struct op_buf *sql, const struct fleet_question *question)
{
	if (!question->by_label) {
		fleet_sql(sql, question->by_host ? "host" : "materialize('')");
		return;
	}
	fleet_sql(sql, "label_values[indexOf(label_keys, ");
	fleet_sql_text(sql, question->by_label);
	fleet_sql(sql, ")]");
}

static void put_end(struct op_buf *sql)
{
	fleet_sql(sql, " LIMIT %d FORMAT RowBinary", FLEET_MAX_ROWS + 1);
}

void fleet_sql_windows(struct op_buf *sql, const struct fleet_question *question)
{
	fleet_sql(sql,
		  "SELECT event_set, event, cause, sum(amount), min(start_ns), max(end_ns), "
		  "if(event = 0 AND cause = '', host, '') AS who, cityHash64(group_name), "
		  "if(event = 0 AND cause = '', name, '') AS group_name, any(cpu) FROM ("
		  "SELECT arraySum(event_ids) AS event_set, host, start_ns, end_ns, "
		  "fact_values[indexOf(fact_keys, 'cpu')] AS cpu, "
		  "arrayConcat([toUInt64(0)], event_ids, loss_events) AS all_events, "
		  "arrayConcat([''], arrayMap(x -> '', event_ids), loss_causes) AS causes, "
		  "arrayConcat([toUInt64(intDiv(greatest(end_ns, start_ns) - start_ns, 1000))], "
		  "event_samples, loss_counts) AS amounts, concat('', ");
	put_group_name(sql, question);
	fleet_sql(sql, ") AS name FROM windows WHERE id");
	put_counted(sql, question);
	fleet_sql(sql, " LIMIT 1 BY id) "
		       "ARRAY JOIN all_events AS event, causes AS cause, amounts AS amount "
		       "GROUP BY event_set, event, cause, who, group_name "
		       "ORDER BY event_set, event, cause, who, group_name");
	put_end(sql);
}

static void put_paths(struct op_buf *sql, bool of_apps, const struct fleet_globs *globs)
{
	fleet_sql(sql, of_apps ? "context IN (SELECT id FROM contexts WHERE "
			       : "symbol IN (SELECT id FROM symbols WHERE ");
	put_any(sql, of_apps ? "app" : "image", globs, fleet_sql_path_glob);
	fleet_sql(sql, ")");
}

static void put_net_events(struct op_buf *sql, const char *columns, const struct fleet_scope *scope)
{
	fleet_sql(sql, "(SELECT %s FROM events WHERE bitAnd(flags, %d) != 0 AND name IN ", columns,
		  OPDB_EVENT_NET);
	op_vec_each(name, &scope->net_names) {
		fleet_sql(sql, name == scope->net_names.at ? "(" : ", ");
		fleet_sql_text(sql, *name);
	}
	fleet_sql(sql, "))");
}

/* The ids of the net events that a session has since begun again, with a higher period. */
static void put_earlier_levels(struct op_buf *sql, const struct fleet_question *question,
			       const struct fleet_scope *scope)
{
	fleet_sql(sql, "(SELECT one FROM (SELECT groupArray(level) AS levels, "
		       "groupArray(period) AS periods, max(period) AS highest FROM ("
		       "SELECT DISTINCT host, session, arrayJoin(event_ids) AS level "
		       "FROM windows WHERE id");
	put_counted(sql, question);
	fleet_sql(sql, ") AS recorded ALL INNER JOIN ");
	put_net_events(sql, "DISTINCT id AS level, name, period", scope);
	fleet_sql(sql,
		  " AS net USING level GROUP BY host, session, name) "
		  "ARRAY JOIN levels AS one, periods AS its WHERE its != 0 AND its < highest)");
}

static void put_events(struct op_buf *sql, const struct fleet_scope *scope)
{
	fleet_sql(sql, " AND (0");
	if (scope->events.count) {
		fleet_sql(sql, " OR event IN ");
		fleet_sql_ids(sql, scope->events.at, scope->events.count);
	}
	if (scope->net_names.count) {
		fleet_sql(sql, " OR event IN ");
		put_net_events(sql, "id", scope);
	}
	fleet_sql(sql, ")");
}

static void put_filters(struct op_buf *sql, const struct fleet_question *question,
			const struct fleet_scope *scope)
{
	fleet_sql(sql, " WHERE day BETWEEN toDate(%" PRIu64 ") AND toDate(%" PRIu64 ")",
		  OP_MIN(scope->start / DAY, UINT16_MAX - 1),
		  OP_MIN(scope->end / DAY, UINT16_MAX - 1));
	if (!scope->has_all_events)
		put_events(sql, scope);
	if (scope->net_names.count) {
		fleet_sql(sql, " AND event NOT IN ");
		put_earlier_levels(sql, question, scope);
	}
	fleet_sql(sql, " AND window_id");
	put_counted(sql, question);
	if (question->apps.count) {
		fleet_sql(sql, " AND ");
		put_paths(sql, true, &question->apps);
	}
	if (question->images.count) {
		fleet_sql(sql, " AND ");
		put_paths(sql, false, &question->images);
	}
	if (question->apps_or_images.count) {
		fleet_sql(sql, " AND (");
		put_paths(sql, true, &question->apps_or_images);
		fleet_sql(sql, " OR ");
		put_paths(sql, false, &question->apps_or_images);
		fleet_sql(sql, ")");
	}
}

/* A sum for each host and symbol would be as many rows as there are counts. */
static bool needs_places_first(const struct fleet_question *question)
{
	return is_grouped(question) && question->grain == FLEET_BY_IMAGE;
}

/*
 * Grouping by one number takes a third of the time of grouping by several. Ids are hashes, so their
 * weighted sums collide no more often than they do themselves.
 */
static void put_grouping(struct op_buf *sql, const struct fleet_question *question,
			 const struct fleet_scope *scope)
{
	fleet_sql(sql, " GROUP BY event + context * 3 + %s * 5%s%s",
		  needs_places_first(question) ? "place" : "symbol",
		  is_grouped(question) ? " + grp * 7" : "",
		  question->grain == FLEET_BY_STACK ? " + stack * 11" : "");
	if (!scope->net_names.count)
		return;
	/* As on one machine, a net event counts for each stack whose sum is positive. */
	fleet_sql(sql, " + (stack * 2 + symbol * 4) * (event IN ");
	put_net_events(sql, "id", scope);
	fleet_sql(sql, ") HAVING toInt64(w) > 0 OR e NOT IN ");
	put_net_events(sql, "id", scope);
}

static void put_sums_by_id(struct op_buf *sql, const struct fleet_question *question,
			   const struct fleet_scope *scope)
{
	const bool by_stack = question->grain == FLEET_BY_STACK;

	fleet_sql(sql,
		  "(SELECT e AS event, c AS context, f AS symbol%s%s, s, w FROM ("
		  "SELECT any(event) AS e, any(context) AS c, any(symbol) AS f%s%s, "
		  "sum(samples) AS s, sum(weight) AS w FROM ",
		  is_grouped(question) ? ", g AS grp" : "", by_stack ? ", k AS stack" : "",
		  is_grouped(question) ? ", any(grp) AS g" : "",
		  by_stack ? ", any(stack) AS k" : "");
	if (needs_places_first(question)) {
		fleet_sql(sql, "(SELECT window_id, event, context, symbol, stack, samples, weight, "
			       "place FROM counts" JOIN_PLACES);
		put_filters(sql, question, scope);
		fleet_sql(sql, ") AS chosen");
	} else {
		fleet_sql(sql, "counts");
	}
	if (is_grouped(question)) {
		fleet_sql(sql, " ANY LEFT JOIN (SELECT id AS window_id, cityHash64(");
		put_group_name(sql, question);
		fleet_sql(sql, ") AS grp FROM windows WHERE id");
		put_counted(sql, question);
		fleet_sql(sql, ") AS named USING window_id");
	}
	if (!needs_places_first(question))
		put_filters(sql, question, scope);
	put_grouping(sql, question, scope);
	fleet_sql(sql, ")) AS sums");
}

static void put_sums_by_image(struct op_buf *sql, const struct fleet_question *question,
			      const struct fleet_scope *scope)
{
	fleet_sql(sql, "(SELECT event, context, symbol%s, s, w, place FROM ",
		  is_grouped(question) ? ", grp" : "");
	put_sums_by_id(sql, question, scope);
	fleet_sql(sql, JOIN_PLACES ") AS placed");
}

void fleet_sql_counts(struct op_buf *sql, const struct fleet_question *question,
		      const struct fleet_scope *scope)
{
	const bool by_image = question->grain == FLEET_BY_IMAGE;
	const bool by_stack = question->grain == FLEET_BY_STACK;

	fleet_sql(sql, "SELECT event, %s, app, %s, %s, %s, %s, %s, %s, %s, sum(s), sum(w) FROM ",
		  is_grouped(question) ? "grp" : "toUInt64(0)",
		  question->by_tid ? "any(thread)" : "''", question->by_cgroup ? "cgroup" : "''",
		  question->by_tgid ? "tgid" : NOT_SEPARATED,
		  question->by_tid ? "tid" : NOT_SEPARATED,
		  question->by_cpu ? "cpu" : NOT_SEPARATED, by_image ? "min(symbol)" : "symbol",
		  by_stack ? "stack" : "toUInt64(0)");
	(by_image ? put_sums_by_image : put_sums_by_id)(sql, question, scope);
	fleet_sql(sql,
		  " ANY LEFT JOIN (SELECT id AS context, app, thread, cgroup, tgid, tid, cpu "
		  "FROM contexts) AS known USING context GROUP BY event, app, %s%s%s%s%s%s%s",
		  by_image ? "place" : "symbol", by_stack ? ", stack" : "",
		  is_grouped(question) ? ", grp" : "", question->by_cgroup ? ", cgroup" : "",
		  question->by_tgid ? ", tgid" : "", question->by_tid ? ", tid" : "",
		  question->by_cpu ? ", cpu" : "");
	put_end(sql);
}
