#include "libfleet/push.h"

#include <inttypes.h>

#include "libfleet/wire.h"

#define MAX_LABELS 64
#define MAX_NAME 255
#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-/"
/* So often, all is checked again, in case the server was restored from a backup. */
#define MARKS_LAST (6 * FLEET_HOUR)
#define MAX_RESTARTS 8

/* How far the last push of a folder got. */
struct mark {
	uint64_t path;

	uint64_t session;
	uint64_t open_hour; /* its first sync: all before is sent and summed up */
	uint64_t next_sync;
};

void fleet_pusher_init(struct fleet_pusher *pusher, const struct op_log *log)
{
	*pusher = (struct fleet_pusher){ .log = log, .marks = OP_MAP(struct mark, session) };
	fleet_outbox_init(&pusher->outbox, NULL);
}

void fleet_pusher_free(struct fleet_pusher *pusher)
{
	op_vec_each(label, &pusher->sender.labels)
		free(label->key);
	op_vec_free(&pusher->sender.labels);
	fleet_outbox_drop(&pusher->outbox);
	fleet_client_free(pusher->outbox.client);
	op_pool_free(&pusher->paths);
	op_table_free(&pusher->marks);
}

static int by_key(const void *a, const void *b)
{
	return strcmp(((const struct fleet_label *)a)->key, ((const struct fleet_label *)b)->key);
}

int fleet_pusher_label(struct fleet_pusher *pusher, const char *text, struct op_error *err)
{
	const size_t size = strspn(text, KEY_CHARACTERS);
	OP_AUTO_FREE char *key = strdup(text);

	if (!size || text[size] != '=' || size > MAX_NAME || strlen(text + size + 1) > MAX_NAME)
		return op_fail(err, EINVAL,
			       "write a label as KEY=VALUE, each of up to %d bytes, and the key of "
			       "letters, digits and _.-/",
			       MAX_NAME);
	if (pusher->sender.labels.count == MAX_LABELS)
		return op_fail(err, EINVAL, "give at most %d labels", MAX_LABELS);
	if (!key || op_vec_reserve(&pusher->sender.labels, 1) < 0)
		return op_nomem(err);
	key[size] = '\0';
	op_vec_each(label, &pusher->sender.labels)
		if (strcmp(label->key, key) == 0)
			return op_fail(err, EINVAL, "label %s is given twice; keep one", key);

	struct fleet_label *label = &pusher->sender.labels.at[pusher->sender.labels.count++];

	label->value = key + size + 1;
	label->key = op_take(&key);
	op_vec_sort(&pusher->sender.labels, by_key);
	return 0;
}

int fleet_pusher_connect(struct fleet_pusher *pusher, const char *host,
			 const struct fleet_address *address, struct op_error *err)
{
	if (!host[0] || strlen(host) > MAX_NAME)
		return op_fail(err, EINVAL, "give --host a name of 1 to %d bytes", MAX_NAME);
	pusher->sender.host = host;
	return fleet_client_open(&pusher->outbox.client, address, err);
}

static void forget(struct fleet_pusher *pusher)
{
	fleet_outbox_drop(&pusher->outbox);
	op_table_clear(&pusher->marks);
	op_pool_clear(&pusher->paths);
	pusher->marked_at = op_now();
}

static void drop_reader(struct opdb_reader **reader)
{
	opdb_reader_free(*reader);
}

static int read_session(struct opdb_reader **reader, const char *dir, struct opdb_choice choice,
			struct op_error *err)
{
	if (opdb_reader_new(reader, err) < 0)
		return op_failure(err->code);
	(*reader)->choice = choice;
	if (opdb_reader_add(*reader, dir, err) == 0)
		return 0;
	/* It was there a moment ago. */
	return err->code == ENOENT ? op_fail(err, ENODATA, "%s was saved or reset", dir)
				   : op_failure(err->code);
}

static void tell_of_unsent(struct fleet_pusher *pusher, const struct opdb_reader *reader)
{
	op_vec_each(extent, &reader->extents) {
		if (extent->type != OPDB_BLOCK_ARCS || pusher->has_met_arcs)
			continue;
		pusher->has_met_arcs = true;
		op_notice(pusher->log,
			  "OProfile's call-graph arcs are not sent, since the fleet holds only "
			  "whole stacks; keep the session for 'opreport -c'");
	}
	op_vec_each(damage, &reader->damage)
		op_notice(pusher->log, "%s %s; what cannot be read is not sent", damage->path,
			  damage->problem);
}

/* Lists the commits from the mark on, and clears the mark if it is of another session. */
static int list_local(struct fleet_runs *local, const char *dir, struct mark *mark,
		      struct op_error *err)
{
	const struct opdb_choice choice = { .session = mark->session,
					    .first_sync = mark->open_hour,
					    .heads_only = true };
	OP_AUTO(drop_reader) struct opdb_reader *reader = NULL;

	if (read_session(&reader, dir, choice, err) < 0)
		return op_failure(err->code);
	op_vec_each(commit, &reader->commits) {
		const struct fleet_run run = { commit->origin.first_sync, commit->origin.last_sync,
					       .middle = opdb_wall_start(&commit->window) / 2 +
							 commit->window.wall_end / 2 };

		if (commit->origin.session != mark->session)
			*mark = (struct mark){ mark->path, .session = commit->origin.session };
		if (run.last < run.first || run.last >= INT64_MAX ||
		    (local->count && run.first <= local->at[local->count - 1].last))
			return op_fail(err, EBADMSG, "the syncs of %s are out of order", dir);
		if (op_vec_push(local, run) < 0)
			return op_nomem(err);
	}
	return 0;
}

static int list_held(struct fleet_plan *plan, const struct fleet_pusher *pusher, uint64_t session,
		     struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf sql = { 0 };
	OP_AUTO(op_buf_free) struct op_buf reply = { 0 };

	fleet_sql(&sql,
		  "SELECT first_sync, last_sync, intDiv(start_ns, 2) + intDiv(end_ns, 2), "
		  "toUInt8(length(label_keys) != %zu",
		  pusher->sender.labels.count);
	op_vec_each(label, &pusher->sender.labels) {
		const ptrdiff_t place = label - pusher->sender.labels.at + 1;

		fleet_sql(&sql, " OR label_keys[%td] != ", place);
		fleet_sql_text(&sql, label->key);
		fleet_sql(&sql, " OR label_values[%td] != ", place);
		fleet_sql_text(&sql, label->value);
	}
	fleet_sql(&sql, ") FROM windows WHERE host = ");
	fleet_sql_text(&sql, pusher->sender.host);
	fleet_sql(&sql, " AND session = %" PRIu64 " AND last_sync >= %" PRIu64 " FORMAT RowBinary",
		  session, plan->local.at[0].first);
	if (fleet_query(pusher->outbox.client, &sql, &reply, err) < 0)
		return op_failure(err->code);
	for (struct op_cursor in = op_cursor_over(reply.bytes, reply.size); in.left;) {
		struct fleet_run run = { 0 };

		run.first = fleet_get(&in, 8);
		run.last = fleet_get(&in, 8);
		run.middle = fleet_get(&in, 8);

		const uint64_t is_foreign = fleet_get(&in, 1);

		if (in.failed || is_foreign > 1 || run.last < run.first || run.last >= INT64_MAX)
			return op_fail(err, EPROTO,
				       "the server's answer is no list of windows; check that the "
				       "URL is of ClickHouse's HTTP interface");
		run.is_foreign = is_foreign;
		if (op_vec_push(&plan->held, run) < 0)
			return op_nomem(err);
	}
	return 0;
}

/* One push of one session. */
struct push {
	struct fleet_pusher *pusher;
	const char *dir;
	uint64_t session;
	uint64_t nr_windows, nr_samples;
};

/* Only the commits of these @runs are read, and the stacks and names of their epochs. */
static int put_runs(struct push *push, const struct fleet_run *runs, size_t count,
		    struct op_error *err)
{
	struct opdb_choice choice = { .session = push->session,
				      .first_sync = runs[0].first,
				      .end_sync = runs[count - 1].last + 1 };
	OP_AUTO(drop_reader) struct opdb_reader *reader = NULL;
	OP_AUTO(fleet_ids_free) struct fleet_ids ids = { 0 };

	for (size_t i = 0; i < count; i++)
		choice.first_sync = OP_MIN(choice.first_sync, runs[i].first);
	if (read_session(&reader, push->dir, choice, err) < 0 ||
	    opdb_reader_load_stacks(reader, err) < 0 || opdb_reader_load_names(reader, err) < 0)
		return op_failure(err->code);
	fleet_ids_init(&ids, reader, &push->pusher->outbox);
	for (size_t i = 0; i < count; i++) {
		struct fleet_window window = { &push->pusher->sender, push->session,
					       .run = runs[i] };

		if (fleet_window_put(&window, reader, &ids, err) < 0)
			return op_failure(err->code);
		push->nr_windows += !runs[i].is_summary;
		push->nr_samples += runs[i].is_summary ? 0 : window.samples;
	}
	tell_of_unsent(push->pusher, reader);
	return 0;
}

/* An hour at a time, so that memory does not grow with history. */
static int send_runs(struct push *push, const struct fleet_runs *runs, struct op_error *err)
{
	for (size_t first = 0, end; first < runs->count; first = end) {
		const uint64_t hour = fleet_period(&runs->at[first], FLEET_HOUR);

		for (end = first + 1; end < runs->count; end++)
			if (fleet_period(&runs->at[end], FLEET_HOUR) != hour)
				break;
		if (put_runs(push, &runs->at[first], end - first, err) < 0)
			return op_failure(err->code);
	}
	if (fleet_outbox_send(&push->pusher->outbox, err) < 0)
		return op_failure(err->code);
	push->pusher->nr_windows += push->nr_windows;
	push->pusher->nr_samples += push->nr_samples;
	return 0;
}

static void move_mark(struct mark *mark, const struct fleet_runs *local)
{
	const struct fleet_run *newest = &local->at[local->count - 1], *run = newest;

	while (run > local->at &&
	       fleet_period(run - 1, FLEET_HOUR) == fleet_period(newest, FLEET_HOUR))
		run--;
	mark->open_hour = run->first;
	mark->next_sync = newest->last + 1;
}

/* Whether the plan reaches back into what the mark takes for sent. */
static bool belies(const struct fleet_plan *plan, const struct mark *mark)
{
	op_vec_each(run, &plan->send)
		if (!run->is_summary && run->first < mark->next_sync)
			return true;
	return mark->open_hour && plan->stuck_until > mark->next_sync;
}

static int try_push(struct fleet_pusher *pusher, const char *dir, struct op_error *err)
{
	OP_AUTO(fleet_plan_free) struct fleet_plan plan = { 0 };
	const int path = op_pool_add(&pusher->paths, dir);
	struct mark *mark =
		path < 0 ? NULL : op_table_get(&pusher->marks, &(uint64_t){ (uint64_t)path });

	if (!mark)
		return op_nomem(err);
	if (list_local(&plan.local, dir, mark, err) < 0)
		return op_failure(err->code);
	if (!plan.local.count)
		return 0;
	if (list_held(&plan, pusher, mark->session, err) < 0)
		return op_failure(err->code);
	/* The last sync of an hour may be stored a little after it ends. */
	if (fleet_plan_make(&plan, op_clock(CLOCK_REALTIME) - FLEET_MINUTE) < 0)
		return op_nomem(err);
	if (belies(&plan, mark))
		return op_fail(err, ESTALE, "the server keeps losing what it was sent");
	if (plan.stuck_until > mark->next_sync)
		op_notice(
			pusher->log,
			"some windows of %s are left out: the server has a part of each, together "
			"with history that is gone from here",
			dir);

	struct push push = { pusher, dir, .session = mark->session };

	if (send_runs(&push, &plan.send, err) < 0)
		return op_failure(err->code);
	move_mark(mark, &plan.local);
	return 0;
}

int fleet_push(struct fleet_pusher *pusher, const char *dir, struct op_error *err)
{
	bool has_created = false;

	if (op_now() - pusher->marked_at > MARKS_LAST)
		forget(pusher);
	for (int restarts = 0; try_push(pusher, dir, err) < 0; restarts++) {
		forget(pusher);
		if (err->code == ENOENT && !has_created) {
			has_created = true;
			if (fleet_create_tables(pusher->outbox.client, err) < 0)
				return op_failure(err->code);
		} else if (err->code != ESTALE || restarts == MAX_RESTARTS) {
			return op_failure(err->code);
		}
	}
	return 0;
}
