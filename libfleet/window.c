#include "libfleet/window.h"

#include <sys/random.h>

#include "libfleet/wire.h"
#include "libop/facts.h"

/* Past this many, sums are written out and begun again. The server adds them up anyway. */
#define MAX_SUMS 131072

struct sum {
	uint64_t event, context, symbol, stack;

	uint64_t samples, weight;
};

struct event_total {
	uint64_t event;

	uint64_t samples;
};

struct builder {
	struct fleet_window *window;
	struct opdb_reader *reader;
	struct fleet_ids *ids;
	size_t first_commit, end_commit;
	uint64_t id, start, end;
	struct op_table sums, events, losses;
};

static void free_builder(struct builder *builder)
{
	op_table_free(&builder->sums);
	op_table_free(&builder->events);
	op_table_free(&builder->losses);
}

static bool find_commits(struct builder *builder)
{
	const struct opdb_reader *reader = builder->reader;
	const struct fleet_window *window = builder->window;
	uint64_t next = window->run.first;

	for (size_t i = 0; i < reader->commits.count && next <= window->run.last; i++) {
		const struct opdb_commit *commit = &reader->commits.at[i];

		if (commit->origin.session != window->session || commit->origin.first_sync != next)
			continue;
		if (next == window->run.first)
			builder->first_commit = i;
		else if (i != builder->end_commit)
			return false;
		builder->end_commit = i + 1;
		builder->start = OP_MIN(builder->start, opdb_wall_start(&commit->window));
		builder->end = OP_MAX(builder->end, commit->window.wall_end);
		next = commit->origin.last_sync + 1;
	}
	return next == window->run.last + 1;
}

static uint64_t day_of(const struct builder *builder)
{
	return OP_MIN(builder->end / (24 * FLEET_HOUR), UINT16_MAX);
}

/* The columns that counts and windows both begin with. */
static void put_head(const struct builder *builder, struct op_buf *row)
{
	fleet_put(row, day_of(builder), 2);
	fleet_put(row, builder->window->run.is_summary, 1);
	fleet_put(row, builder->id, 8);
}

static int put_sums(struct builder *builder, struct op_error *err)
{
	struct op_buf *rows = &builder->ids->outbox->rows[FLEET_COUNTS];

	op_table_each(struct sum, sum, &builder->sums) {
		struct event_total *total = op_table_get(&builder->events, &sum->event);

		if (!total)
			return op_nomem(err);
		total->samples += sum->samples;
		builder->window->samples += sum->samples;
		put_head(builder, rows);
		fleet_put(rows, sum->event, 8);
		fleet_put(rows, sum->context, 8);
		fleet_put(rows, sum->symbol, 8);
		fleet_put(rows, sum->stack, 8);
		fleet_put(rows, sum->samples, 8);
		fleet_put(rows, sum->weight, 8);
	}
	op_table_clear(&builder->sums);
	return 0;
}

static int add_count(struct builder *builder, const struct opdb_count *count, struct op_error *err)
{
	struct fleet_ids *ids = builder->ids;
	const struct sum key = {
		.event = fleet_event_id(ids, count->event),
		.context = fleet_context_id(ids, count->context),
		.symbol = fleet_symbol_id(ids, count->image, count->offset),
		.stack = fleet_stack_id(ids, count->callers),
	};
	struct sum *sum = op_table_get(&builder->sums, &key);

	if (!sum || ids->failed)
		return op_nomem(err);
	sum->samples += count->samples;
	sum->weight += count->weight;
	if (builder->sums.count >= MAX_SUMS && put_sums(builder, err) < 0)
		return op_failure(err->code);
	return fleet_outbox_send_if_full(ids->outbox, err);
}

static int add_counts(struct builder *builder, struct op_error *err)
{
	op_vec_each(extent, &builder->reader->extents) {
		const struct opdb_count *counts;

		if (extent->type != OPDB_BLOCK_COUNTS || extent->commit < builder->first_commit ||
		    extent->commit >= builder->end_commit)
			continue;

		const ssize_t count = opdb_read_counts(builder->reader, extent, &counts, err);

		if (count < 0)
			return (int)count;
		for (ssize_t i = 0; i < count; i++)
			if (add_count(builder, &counts[i], err) < 0)
				return op_failure(err->code);
	}
	return 0;
}

static int add_losses(struct builder *builder)
{
	const struct opdb_reader *reader = builder->reader;

	for (size_t at = builder->first_commit; at < builder->end_commit; at++) {
		const struct opdb_commit *commit = &reader->commits.at[at];

		for (size_t i = 0; i < commit->nr_losses; i++) {
			const struct opdb_loss *loss = &reader->losses.at[commit->first_loss + i];
			struct opdb_loss *sum = op_table_get(&builder->losses, loss);

			if (!sum)
				return -ENOMEM;
			sum->count += loss->count;
		}
	}
	return 0;
}

static void put_labels(const struct fleet_sender *sender, struct op_buf *row)
{
	op_put_uint(row, sender->labels.count);
	op_vec_each(label, &sender->labels)
		op_put_text(row, label->key);
	op_put_uint(row, sender->labels.count);
	op_vec_each(label, &sender->labels)
		op_put_text(row, label->value);
}

static void put_facts(const struct opdb_catalog *catalog, struct op_buf *row)
{
	const char *keys[OP_NR_FACTS];
	size_t count = 0;

	for (size_t i = 0; i < OP_NR_FACTS; i++)
		if (i != OP_FACT_BOOT && opdb_fact(catalog, op_fact_keys[i]))
			keys[count++] = op_fact_keys[i];
	op_put_uint(row, count);
	for (size_t i = 0; i < count; i++)
		op_put_text(row, keys[i]);
	op_put_uint(row, count);
	for (size_t i = 0; i < count; i++)
		op_put_text(row, opdb_fact(catalog, keys[i]));
}

static void put_events(const struct op_table *events, struct op_buf *row)
{
	op_put_uint(row, events->count);
	op_table_each(struct event_total, total, events)
		fleet_put(row, total->event, 8);
	op_put_uint(row, events->count);
	op_table_each(struct event_total, total, events)
		fleet_put(row, total->samples, 8);
}

static void put_losses(const struct op_table *losses, struct fleet_ids *ids, struct op_buf *row)
{
	op_put_uint(row, losses->count);
	op_table_each(struct opdb_loss, loss, losses)
		fleet_put(row, loss->event == OPDB_ALL ? 0 : fleet_event_id(ids, loss->event), 8);
	op_put_uint(row, losses->count);
	op_table_each(struct opdb_loss, loss, losses)
		op_put_text(row, opdb_text(&ids->reader->catalog, loss->cause));
	op_put_uint(row, losses->count);
	op_table_each(struct opdb_loss, loss, losses)
		fleet_put(row, loss->count, 8);
}

static void put_row(const struct builder *builder, struct op_buf *row)
{
	const struct fleet_window *window = builder->window;

	put_head(builder, row);
	op_put_text(row, window->sender->host);
	fleet_put(row, window->session, 8);
	fleet_put(row, window->run.first, 8);
	fleet_put(row, window->run.last, 8);
	fleet_put(row, builder->start, 8);
	fleet_put(row, builder->end, 8);
	put_labels(window->sender, row);
	put_facts(&builder->reader->catalog, row);
	put_events(&builder->events, row);
	put_losses(&builder->losses, builder->ids, row);
}

/* What is sent is never sent again, so a fault that may pass must stop it. */
static int check_faults(const struct opdb_reader *reader, struct op_error *err)
{
	op_vec_each(damage, &reader->damage)
		if (damage->code != EBADMSG && damage->code != ENODATA && damage->code != ENOENT)
			return op_fail(err, EAGAIN, "%s %s", damage->path, damage->problem);
	return 0;
}

static bool has_damaged_data(const struct opdb_reader *reader)
{
	op_vec_each(damage, &reader->damage)
		if (damage->samples || !strstr(strrchr(damage->path, '/'), OPDB_JOURNAL))
			return true;
	return false;
}

int fleet_window_put(struct fleet_window *window, struct opdb_reader *reader, struct fleet_ids *ids,
		     struct op_error *err)
{
	OP_AUTO(free_builder)
	struct builder builder = {
		.window = window,
		.reader = reader,
		.ids = ids,
		.start = UINT64_MAX,
		.sums = OP_MAP(struct sum, samples),
		.events = OP_MAP(struct event_total, samples),
		.losses = OP_MAP(struct opdb_loss, count),
	};

	if (!find_commits(&builder))
		return op_fail(err, ESTALE, "the session changed while it was being read");
	if (getrandom(&builder.id, sizeof(builder.id), 0) < 0)
		return op_fail_errno(err, "cannot draw an id for a window");
	builder.id = builder.id >> 1 | (window->run.is_summary ? FLEET_SUMMARY_BIT : 0);
	fleet_outbox_note_day(ids->outbox, day_of(&builder));
	if (add_counts(&builder, err) < 0 || check_faults(reader, err) < 0)
		return op_failure(err->code);
	if (window->run.is_summary && has_damaged_data(reader))
		return 0;
	if (put_sums(&builder, err) < 0 || add_losses(&builder) < 0)
		return op_nomem(err);
	put_row(&builder, &ids->outbox->rows[FLEET_WINDOWS]);
	if (ids->failed)
		return op_nomem(err);
	return fleet_outbox_send_if_full(ids->outbox, err) ?: 1;
}
