#include "libdb/reader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "libdb/reader_state.h"

/* Searching past damage checks a block at each magic. This bounds the work that can be forced. */
#define MAX_FALSE_STARTS 4096

/* One pass over one journal. */
struct scan {
	struct opdb_reader *reader;
	uint32_t session;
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
	op_vec_each(session, &state->sessions) {
		free(session->path);
		op_close(&session->fd);
	}
	op_vec_free(&state->sessions);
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

int opdb_reader_damaged(struct opdb_reader *reader, uint32_t session, const char *name, int code,
			uint64_t samples)
{
	OP_AUTO_FREE char *path = NULL;

	if (asprintf(&path, "%s/%s", reader->state->sessions.at[session].path, name) < 0) {
		path = NULL;
		return -ENOMEM;
	}
	op_vec_each(damage, &reader->damage) {
		if (strcmp(damage->path, path) == 0) {
			damage->samples += samples;
			return 0;
		}
	}
	return op_vec_push(&reader->damage,
			   (struct opdb_damage){ op_take(&path), describe_problem(code), samples });
}

static int journal_damaged(const struct scan *scan, int code, uint64_t samples)
{
	return opdb_reader_damaged(scan->reader, scan->session, OPDB_JOURNAL, code, samples);
}

/* Begins an epoch if @head does, and notices commits that are missing before it. */
static int follow_epoch(struct scan *scan, const struct opdb_commit_head *head)
{
	bool continues = scan->in_epoch && head->epoch == scan->last.epoch &&
			 head->sequence > scan->last.sequence;
	uint64_t expected = continues ? scan->last.sequence + 1 : 0;

	if (!continues && op_vec_push(&scan->reader->state->epochs,
				      (struct opdb_read_epoch){ .session = scan->session }) < 0)
		return -ENOMEM;
	scan->in_epoch = true;
	scan->last = *head;
	return head->sequence == expected ? 0 : journal_damaged(scan, EBADMSG, 0);
}

static bool is_chosen(const struct opdb_choice *choice, const struct opdb_origin *origin,
		      uint64_t from, uint64_t to)
{
	if (origin->session == choice->session && origin->last_sync < choice->first_sync)
		return false;
	return (to > choice->since || from >= choice->since) &&
	       (!choice->until || from < choice->until);
}

static void extend_reach(struct opdb_reach *reach, uint64_t from, uint64_t to)
{
	reach->oldest = reach->newest ? OP_MIN(reach->oldest, from) : from;
	reach->newest = OP_MAX(reach->newest, to);
}

/* Sorts out the commit's extents, which are those from @first on. */
static int keep_commit(struct opdb_reader *reader, struct opdb_commit *commit, size_t first)
{
	struct opdb_reader_state *state = reader->state;
	const uint64_t from = opdb_wall_start(&commit->window), to = commit->window.wall_end;
	const bool chosen = is_chosen(&reader->choice, &commit->origin, from, to);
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
		} else if (chosen) {
			reader->extents.at[reader->extents.count++] = block.extent;
		}
	}

	const bool is_late = reader->choice.end_sync &&
			     commit->origin.session == reader->choice.session &&
			     commit->origin.first_sync >= reader->choice.end_sync;

	if (!chosen || is_late || reader->choice.heads_only) {
		reader->extents.count = first;
		reader->losses.count = commit->first_loss;
	}
	if (!chosen || is_late)
		return 0;
	state->epochs.at[commit->epoch].is_chosen = true;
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
		.origin = { reader->state->session_id, reader->state->next_sync,
			    reader->state->next_sync },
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

int opdb_reader_add(struct opdb_reader *reader, const char *dir, struct op_error *err)
{
	OP_AUTO_FD int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? fail_to_read(dir, errno, err) : opdb_reader_add_at(reader, fd, dir, err);
}

int opdb_reader_add_at(struct opdb_reader *reader, int at, const char *dir, struct op_error *err)
{
	struct opdb_reader_state *state = reader->state;
	OP_AUTO_FD int dir_fd = fcntl(at, F_DUPFD_CLOEXEC, 0);
	struct stat st;

	if (dir_fd < 0)
		return fail_to_read(dir, errno, err);

	struct opdb_read_session session = { .fd = dir_fd };
	OP_AUTO_FD int fd = opdb_reader_open_file(&session, OPDB_JOURNAL);

	if (fd < 0 || fstat(fd, &st) < 0)
		return fail_to_read(dir, fd < 0 ? -fd : errno, err);

	OP_AUTO_FREE uint8_t *bytes = malloc((size_t)st.st_size + 1);
	ssize_t size = bytes ? op_read_at(fd, bytes, (size_t)st.st_size, 0) : -ENOMEM;

	if (size < 0)
		return fail_to_read(dir, (int)-size, err);
	if (op_vec_reserve(&state->sessions, 1) < 0 || !(session.path = strdup(dir)))
		return op_nomem(err);

	struct scan scan = { .reader = reader, .session = (uint32_t)state->sessions.count };

	state->sessions.at[state->sessions.count++] = session;
	op_take_fd(&dir_fd);
	state->session_id = state->next_sync = 0;
	return read_journal(&scan, bytes, (size_t)size) < 0 ? op_nomem(err) : 0;
}
