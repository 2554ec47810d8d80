#include "libdb/reader.h"

#include <endian.h>
#include <fcntl.h>

#include <opscope/file.h>

#include "libdb/pack.h"
#include "libdb/reader_state.h"

/* Searching past damage checks a block at each magic. This bounds the work that can be forced. */
#define MAX_FALSE_STARTS 4096

/* One pass over the commits of one part. */
struct scan {
	struct opdb_reader *reader;
	uint32_t part;
	bool in_epoch;
	struct opdb_commit_head last;
	unsigned int false_starts;
};

int opdb_reader_new(struct opdb_reader **reader, struct op_error *err)
{
	OP_AUTO_FREE struct opdb_reader *made = calloc(1, sizeof(*made));

	if (!made || !(made->state = calloc(1, sizeof(*made->state))))
		return op_nomem(err);
	opdb_catalog_init(&made->catalog);
	made->frames = OP_SET(struct opdb_frame);
	made->state->open_files = OP_MAP(struct opdb_open_file, fd);
	*reader = op_take(&made);
	return 0;
}

static void free_state(struct opdb_reader_state *state)
{
	op_vec_each(part, &state->parts) {
		opdb_let_go(&part->held);
		free(part->dir);
		op_close(&part->dir_fd);
	}
	op_vec_free(&state->parts);
	op_vec_each(epoch, &state->epochs) {
		opdb_translation_free(&epoch->ids);
		op_vec_free(&epoch->stacks);
	}
	op_vec_free(&state->epochs);
	op_vec_free(&state->shared);
	opdb_reader_close_files(state);
	op_table_free(&state->open_files);
	opdb_names_free(&state->names);
	opdb_codec_free(&state->codec);
	op_buf_free(&state->block);
	op_vec_free(&state->counts);
	op_vec_free(&state->cells);
	free(state);
}

void opdb_reader_free(struct opdb_reader *reader)
{
	if (!reader)
		return;
	free_state(reader->state);
	opdb_catalog_free(&reader->catalog);
	op_vec_free(&reader->commits);
	op_vec_free(&reader->extents);
	op_vec_free(&reader->losses);
	op_vec_each(damage, &reader->damage)
		free(damage->path);
	op_vec_free(&reader->damage);
	op_table_free(&reader->frames);
	free(reader);
}

static const char *describe_problem(int code)
{
	switch (code) {
	case ENOENT:
		return "is missing";
	case ENODATA:
		return "is cut short";
	case EBADMSG:
		return "is damaged";
	case ENOTSUP:
		return "needs a newer opscope";
	case EACCES:
		return "may not be read by this user";
	default:
		return "cannot be read";
	}
}

int opdb_reader_damaged(struct opdb_reader *reader, uint32_t part, const char *name, int code,
			uint64_t samples)
{
	const struct opdb_read_part *in = &reader->state->parts.at[part];
	OP_AUTO_FREE char *path = NULL;

	if (asprintf(&path, "%s/%s", in->dir, *name ? name : in->held.name) < 0) {
		path = NULL;
		return -ENOMEM;
	}
	op_vec_each(damage, &reader->damage) {
		if (strcmp(damage->path, path) == 0) {
			damage->samples += samples;
			/* A fault that may pass must not hide behind one that will not. */
			if (code != EBADMSG && code != ENODATA)
				damage->code = code;
			return 0;
		}
	}
	return op_vec_push(
		&reader->damage,
		(struct opdb_damage){ op_take(&path), describe_problem(code), code, samples });
}

static int journal_damaged(const struct scan *scan, int code, uint64_t samples)
{
	return opdb_reader_damaged(scan->reader, scan->part, "", code, samples);
}

/* Begins an epoch if @head does, and notices commits that are missing before it. */
static int follow_epoch(struct scan *scan, const struct opdb_commit_head *head)
{
	bool continues = scan->in_epoch && head->epoch == scan->last.epoch &&
			 head->sequence > scan->last.sequence;
	uint64_t expected = continues ? scan->last.sequence + 1 : 0;

	if (!continues && op_vec_push(&scan->reader->state->epochs,
				      (struct opdb_read_epoch){ .part = scan->part }) < 0)
		return -ENOMEM;
	scan->in_epoch = true;
	scan->last = *head;
	return head->sequence == expected ? 0 : journal_damaged(scan, EBADMSG, 0);
}

static void extend_reach(struct opdb_reach *reach, uint64_t from, uint64_t to)
{
	reach->oldest = reach->newest ? OP_MIN(reach->oldest, from) : from;
	reach->newest = OP_MAX(reach->newest, to);
}

/* Of a commit that is not chosen. A level stands until it changes, and a span is stored late. */
static bool bears_on_choice(const struct opdb_reader *reader, const struct opdb_shared *block)
{
	const bool is_before = block->window.wall_end <= reader->choice.since;

	return reader->choice.with_rows && block->extent.type == OPDB_BLOCK_ROWS &&
	       opdb_table(&reader->catalog, block->extent.table)->kind ==
		       (is_before ? OPD_GAUGES : OPD_SPANS);
}

static bool was_idle_in(const struct opdb_choice *choice, const struct opdb_commit *commit)
{
	const uint64_t to = opdb_wall_start(&commit->window);
	const struct opdb_history_part idle = { .from = to - OP_MIN(to, commit->origin.idle),
						.to = to };

	return choice->with_idle && commit->origin.idle && opdb_is_chosen(choice, &idle);
}

/* Sorts out the commit's extents, which are those from @first on. */
static int keep_commit(struct opdb_reader *reader, struct opdb_commit *commit, size_t first)
{
	struct opdb_reader_state *state = reader->state;
	const uint64_t from = opdb_wall_start(&commit->window), to = commit->window.wall_end;
	const struct opdb_history_part stretch = { .session = commit->origin.session,
						   .first_sync = commit->origin.first_sync,
						   .last_sync = commit->origin.last_sync,
						   .from = from,
						   .to = to };
	const bool chosen = opdb_is_chosen(&reader->choice, &stretch);
	const size_t end = reader->extents.count;

	extend_reach(&reader->reach, from, to);
	state->session_id = commit->origin.session;
	state->next_sync = commit->origin.last_sync + 1;
	reader->extents.count = first;
	for (size_t i = first; i < end; i++) {
		struct opdb_shared block = { reader->extents.at[i], commit->window, commit->epoch };

		block.extent.commit = (uint32_t)reader->commits.count;
		if (block.extent.type == OPDB_BLOCK_STACKS ||
		    block.extent.type == OPDB_BLOCK_NAMES) {
			if (op_vec_push(&state->shared, block) < 0)
				return -ENOMEM;
		} else if (chosen || bears_on_choice(reader, &block)) {
			reader->extents.at[reader->extents.count++] = block.extent;
		}
	}
	if (reader->choice.heads_only)
		reader->extents.count = first;
	if (!chosen || reader->choice.heads_only)
		reader->losses.count = commit->first_loss;
	if (chosen || reader->extents.count > first) {
		state->epochs.at[commit->epoch].is_chosen = true;
		state->parts.at[state->epochs.at[commit->epoch].part].is_chosen = true;
	} else if (!was_idle_in(&reader->choice, commit)) {
		return 0;
	}
	commit->nr_losses = reader->losses.count - commit->first_loss;
	return op_vec_push(&reader->commits, *commit);
}

static int read_commit(struct scan *scan, struct opdb_block *block)
{
	struct opdb_reader *reader = scan->reader;
	struct op_cursor *in = &block->payload;
	const size_t first_extent = reader->extents.count;
	struct opdb_commit_head head;
	uint64_t orphans = 0;

	opdb_head_decode(&head, in);
	if (follow_epoch(scan, &head) < 0)
		return -ENOMEM;

	struct opdb_commit commit = {
		.window = { block->start, block->end, head.wall_end },
		.origin = { .session = reader->state->session_id,
			    .first_sync = reader->state->next_sync,
			    .last_sync = reader->state->next_sync },
		.epoch = (uint32_t)reader->state->epochs.count - 1,
		.first_loss = reader->losses.count,
	};
	struct opdb_translation *ids = &reader->state->epochs.at[commit.epoch].ids;
	int rc = opdb_catalog_decode(&reader->catalog, ids, in);

	if (rc == 0)
		rc = opdb_extents_decode(&reader->extents, ids, &orphans, in);
	if (rc == 0)
		rc = opdb_losses_decode(&reader->losses, ids, in);
	if (rc < 0) {
		reader->extents.count = first_extent;
		reader->losses.count = commit.first_loss;
		return rc == -ENOMEM ? rc : journal_damaged(scan, -rc, 0);
	}
	opdb_origin_decode(&commit.origin, in);
	if (keep_commit(reader, &commit, first_extent) < 0)
		return -ENOMEM;
	return orphans ? journal_damaged(scan, EBADMSG, orphans) : 0;
}

/* Whether @bytes are what a crash leaves of a commit: its beginning, or zeros, or both. */
static bool is_torn(struct opdb_codec *codec, const uint8_t *bytes, size_t size)
{
	struct opdb_block block;

	if (opdb_block_is_missized(bytes, size))
		return false;
	while (size && !bytes[size - 1])
		size--;
	return !size || opdb_block_unpack(codec, bytes, size, &block) == -ENODATA;
}

/* Gives the size of the stretch at @bytes that holds no block. */
static size_t measure_debris(struct scan *scan, const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; scan->false_starts < MAX_FALSE_STARTS; scan->false_starts++) {
		struct opdb_block block;

		at += opdb_block_seek(bytes + at, size - at);
		if (at == size)
			break;

		int rc = opdb_block_unpack(&scan->reader->state->codec, bytes + at, size - at,
					   &block);

		if (rc != -EBADMSG && rc != -ENODATA)
			return at;
	}
	return size;
}

static int read_journal(struct scan *scan, const uint8_t *bytes, size_t size)
{
	struct opdb_codec *codec = &scan->reader->state->codec;

	for (size_t at = 0; at < size;) {
		struct opdb_block block;
		int rc = opdb_block_unpack(codec, bytes + at, size - at, &block);

		if (rc == -EBADMSG || rc == -ENODATA) {
			block.size = measure_debris(scan, bytes + at, size - at);
			rc = is_torn(codec, bytes + at, block.size)
				     ? 0
				     : journal_damaged(scan, EBADMSG, 0);
		} else if (rc == -ENOTSUP) {
			rc = journal_damaged(scan, ENOTSUP, 0);
		} else if (rc == 0 && block.type == OPDB_BLOCK_COMMIT) {
			rc = read_commit(scan, &block);
		}
		if (rc < 0)
			return rc;
		at += block.size;
	}
	return 0;
}

static int fail_to_read(const char *dir, int code, struct op_error *err)
{
	if (code == ENOENT || code == ENOTDIR)
		return op_fail(err, ENOENT, "%s holds no samples", dir);
	return op_fail(err, code, "cannot read the samples in %s: %s%s", dir, strerror(code),
		       code == EACCES ? "; a session is private to the user who recorded it" : "");
}

/* If the index is damaged, the commits are looked for from the start. */
static uint64_t find_commits(struct opdb_reader *reader, const struct opdb_held *pack)
{
	uint8_t bytes[OPDB_INDEX_SIZE];
	struct opdb_block index;
	uint64_t offset;

	if (pack->size < sizeof(bytes) ||
	    opdb_held_read(pack, bytes, sizeof(bytes), pack->size - sizeof(bytes)) !=
		    sizeof(bytes) ||
	    opdb_block_unpack(&reader->state->codec, bytes, sizeof(bytes), &index) < 0 ||
	    index.type != OPDB_BLOCK_INDEX || index.payload.left != sizeof(offset))
		return UINT64_MAX;
	memcpy(&offset, index.payload.at, sizeof(offset));
	return le64toh(offset);
}

static int read_commits(struct scan *scan, const struct opdb_held *held)
{
	uint64_t start = held->is_pack ? find_commits(scan->reader, held) : 0;

	if (start > held->size) {
		start = 0;
		if (journal_damaged(scan, EBADMSG, 0) < 0)
			return -ENOMEM;
	}

	OP_AUTO_FREE uint8_t *bytes = malloc(held->size - start + 1);
	const ssize_t size =
		bytes ? opdb_held_read(held, bytes, held->size - start, start) : -ENOMEM;

	return size < 0 ? (int)size : read_journal(scan, bytes, (size_t)size);
}

int opdb_reader_add_held(struct opdb_reader *reader, int dir_fd, const char *dir,
			 struct opdb_held *held)
{
	struct opdb_reader_state *state = reader->state;
	struct scan scan = { .reader = reader, .part = (uint32_t)state->parts.count };

	if (op_vec_push(&state->parts, (struct opdb_read_part){ .held = *held, .dir_fd = -1 }) < 0)
		return -ENOMEM;
	held->fd = -1;
	held->map = NULL;

	struct opdb_read_part *part = &state->parts.at[scan.part];

	part->dir = strdup(dir);
	if (!part->dir)
		return -ENOMEM;
	if (!held->is_pack && (part->dir_fd = fcntl(dir_fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return op_failure(errno);
	return held->error ?: read_commits(&scan, &part->held);
}

int opdb_reader_add_part(struct opdb_reader *reader, int dir_fd, const char *dir,
			 const struct opdb_history_part *part)
{
	OP_AUTO(opdb_let_go) struct opdb_held held;

	opdb_hold(&held, dir_fd, part);
	return opdb_reader_add_held(reader, dir_fd, dir, &held);
}

static void note_unread_parts(struct opdb_reader *reader, const struct opdb_parts *parts)
{
	op_vec_each(part, parts) {
		if (part->is_superseded)
			continue;
		if (part->kind == OPDB_DROPPED)
			reader->reach.dropped_until = OP_MAX(reader->reach.dropped_until, part->to);
		else if (!opdb_is_chosen(&reader->choice, part))
			extend_reach(&reader->reach, part->from, part->to);
	}
}

int opdb_reader_add(struct opdb_reader *reader, const char *dir, struct op_error *err)
{
	OP_AUTO_FD int dir_fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0)
		return fail_to_read(dir, errno, err);

	OP_AUTO(opdb_snapshot_free) struct opdb_snapshot snapshot = { 0 };
	struct opdb_reader_state *state = reader->state;
	int rc = opdb_snapshot_take(&snapshot, dir_fd, &reader->choice);

	state->session_id = state->next_sync = 0;
	for (size_t i = 0; rc == 0 && i < snapshot.held.count; i++) {
		struct opdb_held *held = &snapshot.held.at[i];

		rc = opdb_reader_add_held(reader, dir_fd, dir, held);
		if (rc < 0 && rc != -ENOMEM && snapshot.parts.count)
			rc = opdb_reader_damaged(reader, (uint32_t)state->parts.count - 1, "", -rc,
						 0);
	}
	if (rc < 0)
		return rc == -ENOMEM ? op_nomem(err) : fail_to_read(dir, -rc, err);
	note_unread_parts(reader, &snapshot.parts);
	return 0;
}
