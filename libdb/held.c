/* The extent of held counts names no file. Its offset and size are in counts, not bytes. */
#include "libdb/held.h"

#include "libdb/reader_state.h"

int opdb_hold_commit(struct opdb_reader *reader, uint64_t start, uint64_t end)
{
	struct opdb_commit commit = { .window = { start, end, end } };

	if (reader->commits.count) {
		const struct opdb_commit *last = &reader->commits.at[reader->commits.count - 1];

		commit.first_loss = last->first_loss + last->nr_losses;
	}
	commit.nr_losses = reader->losses.count - commit.first_loss;
	reader->state->is_held = true;
	return op_vec_push(&reader->commits, commit);
}

int opdb_hold_total(struct opdb_reader *reader, uint32_t event, uint64_t samples)
{
	const struct opdb_extent total = {
		.type = OPDB_BLOCK_COUNTS,
		.commit = (uint32_t)reader->commits.count - 1,
		.event = event,
		.items = samples,
	};

	return op_vec_push(&reader->extents, total);
}

int opdb_hold_count(struct opdb_reader *reader, const struct opdb_count *count)
{
	struct opdb_counts *held = &reader->state->counts;
	struct opdb_extent *last = &reader->extents.at[reader->extents.count - 1];
	const struct opdb_extent next = {
		.type = OPDB_BLOCK_COUNTS,
		.commit = last->commit,
		.image = count->image,
		.event = count->event,
		.offset = held->count,
		.size = 1,
	};

	if (op_vec_push(held, *count) < 0)
		return -ENOMEM;
	if (!last->size || last->image != next.image || last->event != next.event)
		return op_vec_push(&reader->extents, next);
	last->size++;
	return 0;
}

int opdb_hold_name(struct opdb_reader *reader, const struct opdb_name *name)
{
	return opdb_names_add(&reader->state->names, name);
}
