/* What a report wants of a fleet, and the SQL that asks for it. */
#ifndef LIBFLEET_QUESTION_H
#define LIBFLEET_QUESTION_H

#include <opscope/buf.h>
#include <opscope/vec.h>

/* An answer with more rows than this is refused. */
#define FLEET_MAX_ROWS 5000000

struct fleet_globs {
	char *const *at;
	size_t count;
};

struct fleet_id_list {
	uint64_t *at;
	size_t count, room;
};

/* How finely code is told apart. */
enum fleet_grain {
	FLEET_BY_IMAGE,
	FLEET_BY_SYMBOL,
	FLEET_BY_STACK,
};

/* The server adds up over whatever is not asked for. Everything is borrowed. */
struct fleet_question {
	uint64_t since, until;	   /* CLOCK_REALTIME */
	struct fleet_globs hosts;  /* any of them */
	struct fleet_globs labels; /* KEY=GLOB: for each key, any of its globs */

	/* These only make the answer smaller. It may hold more than they match. */
	struct fleet_globs apps, images, apps_or_images;
	bool (*wants_event)(void *arg, const char *name);
	void *arg;

	enum fleet_grain grain;
	bool by_cgroup, by_tgid, by_tid, by_cpu;
	bool by_host;
	const char *by_label; /* a key, in place of by_host */
};

/* What the first answer says about the second question. */
struct fleet_scope {
	uint64_t start, end;
	struct fleet_id_list events;	/* but for the net ones */
	OP_VEC(const char *) net_names; /* by name, as each run of a daemon gives them new ids */
	bool has_all_events;
};

/*
 * Sums up the windows that count. A set is a hash of the events that a window has. The rows of one
 * set are side by side, and each is
 *
 *	UInt64 set, UInt64 event, String cause, UInt64 count, UInt64 start, UInt64 end,
 *	String host, UInt64 group, String group's name, String CPU
 *
 * A row with a cause is a loss, else one with an event is its total, else it tells of a host,
 * and counts the microseconds that its windows cover.
 */
void fleet_sql_windows(struct op_buf *sql, const struct fleet_question *question);

/*
 * Sums up their counts. By image, the symbol is any one of that image.
 *
 *	UInt64 event, UInt64 group, String app, String thread, String cgroup, UInt32 tgid,
 *	UInt32 tid, UInt32 cpu, UInt64 symbol, UInt64 stack, UInt64 samples, UInt64 weight
 */
void fleet_sql_counts(struct op_buf *sql, const struct fleet_question *question,
		      const struct fleet_scope *scope);

/* Appends "(1, 2, 3)". @count is not 0. */
void fleet_sql_ids(struct op_buf *sql, const uint64_t *ids, size_t count);

#endif
