#include "libdb/excerpt.h"

#include <fcntl.h>

#include "libdb/pack.h"
#include "libdb/reader_state.h"
#include "libop/access.h"

struct excerpt {
	struct opdb_reader *reader;
	struct opdb_merger merger;
	struct opdb_pack pack;
	struct opdb_history_part part;
	size_t next_extent;
	uint64_t damaged; /* samples that are accounted for */
};

const char *opdb_session_of(const struct opdb_reader *reader, uint32_t commit)
{
	const struct opdb_reader_state *state = reader->state;
	const uint32_t epoch = reader->commits.at[commit].epoch;

	return state->parts.at[state->epochs.at[epoch].part].dir;
}

static uint64_t damaged_samples(const struct opdb_reader *reader)
{
	uint64_t samples = 0;

	op_vec_each(damage, &reader->damage)
		samples += damage->samples;
	return samples;
}

static int copy_commit(struct excerpt *excerpt, uint32_t id, struct op_error *err)
{
	const struct opdb_reader *reader = excerpt->reader;
	struct opdb_merger *merger = &excerpt->merger;
	struct opdb_merge_input input = { .commit = &reader->commits.at[id] };

	for (; excerpt->next_extent < reader->extents.count; excerpt->next_extent++) {
		const struct opdb_extent *extent = &reader->extents.at[excerpt->next_extent];

		if (extent->commit > id)
			break;
		if (extent->commit == id && !input.nr_extents++)
			input.extents = extent;
	}
	opdb_merger_clear(merger);
	if (opdb_merger_add(merger, &input, false, err) < 0)
		return op_failure(err->code);

	/* The copy is sound, so only a loss can tell of what could not be read. */
	const uint64_t lost = damaged_samples(reader) - excerpt->damaged;

	excerpt->damaged += lost;
	if (lost && opdb_batch_lose(&merger->batch, OPDB_ALL, OPDB_LOST_DAMAGED, lost) < 0)
		return op_nomem(err);
	excerpt->part.from = OP_MIN(excerpt->part.from, opdb_wall_start(&input.commit->window));
	excerpt->part.to = OP_MAX(excerpt->part.to, input.commit->window.wall_end);
	excerpt->part.last_sync = OP_MAX(excerpt->part.last_sync, input.commit->origin.last_sync);
	if (excerpt->pack.fd < 0)
		return 0;
	return opdb_pack_add(&excerpt->pack, &merger->batch, &merger->origin, err);
}

static int create_empty(int dir_fd, const char *name, struct op_error *err)
{
	OP_AUTO_FD int fd = op_create_at(dir_fd, name, O_WRONLY | O_EXCL | O_CLOEXEC);

	return fd < 0 ? op_fail_errno(err, "cannot create %s", name) : 0;
}

static int publish(struct excerpt *excerpt, int dir_fd, struct op_error *err)
{
	struct opdb_history_part *part = &excerpt->part;
	const uint64_t dropped_until = excerpt->reader->reach.dropped_until;
	const struct opdb_history_part gone = { .kind = OPDB_DROPPED,
						.session = part->session,
						.last_sync = part->first_sync - 1,
						.from = dropped_until,
						.to = dropped_until };
	char name[NAME_MAX + 1];

	part->kind = excerpt->merger.has_spans ? OPDB_SPAN_PACK : OPDB_PACK;
	if (opdb_pack_publish(&excerpt->pack, part, err) < 0 ||
	    create_empty(dir_fd, OPDB_JOURNAL, err) < 0)
		return op_failure(err->code);
	if (dropped_until && part->first_sync)
		return create_empty(dir_fd, opdb_part_name(name, &gone), err);
	return 0;
}

int opdb_excerpt(struct opdb_reader *reader, uint32_t first, uint32_t end,
		 const struct opdb_sieve *sieve, int dir_fd, struct op_error *err)
{
	const struct opdb_origin *origin = &reader->commits.at[first].origin;
	struct excerpt excerpt = {
		.reader = reader,
		.pack.fd = -1,
		.part = { .session = origin->session,
			  .first_sync = origin->first_sync,
			  .from = UINT64_MAX },
		.damaged = first ? damaged_samples(reader) : 0,
	};
	int rc = dir_fd < 0 ? 0 : opdb_pack_open(&excerpt.pack, dir_fd, err);

	opdb_merger_init(&excerpt.merger);
	excerpt.merger.sieve = sieve;
	opdb_merger_read_from(&excerpt.merger, reader);
	for (uint32_t id = first; rc == 0 && id < end; id++)
		rc = copy_commit(&excerpt, id, err);
	if (dir_fd >= 0) {
		rc = rc ?: publish(&excerpt, dir_fd, err);
		opdb_pack_close(&excerpt.pack);
	}
	opdb_merger_free(&excerpt.merger);
	return rc;
}
