#include "libdb/writer.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "libdb/appender.h"
#include "libdb/encoder.h"
#include "libdb/reader_state.h"

/* An idle collector leaves the disk alone for this long, and then says that it is still there. */
#define MAX_SILENCE (10 * OPDB_MINUTE)
/* A journal that began just before the hour runs on to the next. */
#define SHORTEST_JOURNAL (5 * OPDB_MINUTE)

struct opdb_writer {
	struct opdb_encoder encoder;
	struct opdb_appender appender;
	struct stat journal;  /* as it should be; zeroed if there is none */
	bool may_have_debris; /* the last commit failed while the journal was being written */

	/* What the journal would be if it were sealed. Its session is 0 until it has been read. */
	struct opdb_history_part unsealed;
	uint64_t next_sync;
	/* Of the batches since the last commit; zeroed if there are none. */
	struct opdb_window idle;
};

static int put_block(struct opdb_encoder *encoder, const char *file, const struct op_buf *block,
		     struct opdb_extent *extent, struct op_error *err)
{
	struct opdb_writer *writer = op_container_of(encoder, struct opdb_writer, encoder);
	struct opdb_appender *appender = &writer->appender;
	struct op_pool *strings = &encoder->epoch.catalog.strings;
	char name[NAME_MAX + 1];

	writer->unsealed.bytes += block->size;
	if (extent->type == OPDB_BLOCK_COMMIT) {
		if (opdb_appender_flush(appender, err) < 0 ||
		    opdb_append(appender, OPDB_JOURNAL, block, &extent->offset, err) < 0)
			return op_failure(err->code);
		return opdb_appender_flush(appender, err);
	}

	const int id =
		op_pool_add(strings, opdb_data_file_name(name, file, writer->unsealed.first_sync));

	if (id < 0)
		return op_nomem(err);
	extent->file = (uint32_t)id;
	return opdb_append(appender, op_pool_text(strings, extent->file), block, &extent->offset,
			   err);
}

int opdb_writer_new(struct opdb_writer **writer, const struct opdb_session_dir *dir,
		    struct op_error *err)
{
	*writer = calloc(1, sizeof(**writer));
	if (!*writer)
		return op_nomem(err);
	(*writer)->appender = (struct opdb_appender){ .dir = dir, .fd = -1 };
	(*writer)->encoder.put = put_block;
	opdb_epoch_init(&(*writer)->encoder.epoch);
	return 0;
}

void opdb_writer_free(struct opdb_writer *writer)
{
	if (!writer)
		return;
	opdb_encoder_free(&writer->encoder);
	free(writer);
}

void opdb_writer_end_epoch(struct opdb_writer *writer)
{
	opdb_encoder_end_epoch(&writer->encoder);
	writer->unsealed.session = 0;
	writer->idle = (struct opdb_window){ 0 };
}

static struct stat look_at_journal(const struct opdb_writer *writer)
{
	struct stat st;

	if (fstatat(writer->appender.dir->samples_fd, OPDB_CURRENT "/" OPDB_JOURNAL, &st,
		    AT_SYMLINK_NOFOLLOW) < 0)
		return (struct stat){ 0 };
	return st;
}

/*
 * If somebody has removed or changed the journal, the epoch's catalog went with it. And what a
 * failed commit may have left there must go before its batch is stored again.
 */
static int check_journal(struct opdb_writer *writer, struct op_error *err)
{
	const struct stat now = look_at_journal(writer), *then = &writer->journal;

	if (writer->may_have_debris && now.st_size > then->st_size &&
	    (now.st_ino == then->st_ino || !then->st_ino))
		return opdb_appender_cut(&writer->appender, OPDB_JOURNAL, (uint64_t)then->st_size,
					 err);
	if (now.st_ino != then->st_ino || now.st_size != then->st_size)
		opdb_writer_end_epoch(writer);
	writer->journal = now;
	return 0;
}

static int read_unsealed(struct opdb_writer *writer, int dir_fd, struct opdb_reader *reader)
{
	OP_AUTO_FREE struct opdb_parts parts = { 0 };
	struct opdb_history_part *unsealed = &writer->unsealed;
	uint64_t logs;
	int rc = opdb_parts_list_steadily(&parts, dir_fd);

	if (rc < 0)
		return rc;
	reader->choice.since = UINT64_MAX;
	rc = opdb_reader_add_part(reader, dir_fd, OPDB_CURRENT, NULL);
	/* The append that follows says what is wrong with a journal that is no file. */
	if (rc < 0 && rc != -ENOENT && rc != -EINVAL)
		return rc;
	opdb_parts_measure(&parts, dir_fd, &unsealed->bytes, &logs);
	unsealed->session = parts.count ? parts.at[0].session : reader->state->session_id;
	unsealed->first_sync = opdb_parts_end(&parts);
	unsealed->from = reader->reach.oldest;
	unsealed->to = reader->reach.newest;
	writer->next_sync = OP_MAX(reader->state->next_sync, unsealed->first_sync);
	return 0;
}

/* Finds where history has got to, or begins it. */
static int resume(struct opdb_writer *writer, struct op_error *err)
{
	const struct opdb_session_dir *dir = writer->appender.dir;
	OP_AUTO_FD int fd = opdb_dir_open_current(dir);
	struct opdb_history_part *unsealed = &writer->unsealed;
	struct opdb_reader *reader;

	*unsealed = (struct opdb_history_part){ .kind = OPDB_SEALED };
	writer->next_sync = 0;
	if (opdb_reader_new(&reader, err) < 0)
		return -ENOMEM;

	const int rc = fd < 0 ? fd : read_unsealed(writer, fd, reader);

	opdb_reader_free(reader);
	if (rc < 0 && rc != -ENOENT)
		return op_fail(err, -rc, "cannot write %s/samples/%s/: %s", dir->path, OPDB_CURRENT,
			       strerror(-rc));
	if (unsealed->session)
		return 0;
	if (getrandom(&unsealed->session, sizeof(unsealed->session), 0) < 0)
		return op_fail_errno(err, "cannot make up an id for the session");
	/* It ends each commit, and no one flipped bit may leave a zero there. */
	unsealed->session = unsealed->session >> 3 | UINT64_C(3) << 61;
	return 0;
}

static int prepare(struct opdb_writer *writer, struct op_error *err)
{
	if (check_journal(writer, err) < 0)
		return op_failure(err->code);
	return writer->unsealed.session ? 0 : resume(writer, err);
}

static bool is_empty(const struct opdb_writer *writer)
{
	return writer->next_sync == writer->unsealed.first_sync;
}

static void note_commit(struct opdb_writer *writer, const struct opdb_window *window)
{
	struct opdb_history_part *unsealed = &writer->unsealed;
	const uint64_t from = opdb_wall_start(window);

	unsealed->from = is_empty(writer) ? from : OP_MIN(unsealed->from, from);
	unsealed->to = is_empty(writer) ? window->wall_end : OP_MAX(unsealed->to, window->wall_end);
	writer->next_sync++;
	writer->idle = (struct opdb_window){ 0 };
}

static int commit(struct opdb_writer *writer, struct opdb_batch *batch,
		  const struct opdb_name_source *names, bool wanted, struct op_error *err)
{
	const struct opdb_window *window = &batch->window;

	if (prepare(writer, err) < 0)
		return op_failure(err->code);
	if (opdb_epoch_is_spent(&writer->encoder.epoch, window->end))
		opdb_encoder_end_epoch(&writer->encoder);
	/* A run that was killed may have made files and not flushed their names. */
	writer->appender.made_file |= !writer->encoder.epoch.head.sequence;

	const bool was_idle = writer->idle.end && writer->idle.end == window->start;
	const uint64_t idle = was_idle ? window->start - writer->idle.start : 0;
	const uint64_t bytes = writer->unsealed.bytes;
	const struct opdb_origin origin = { .session = writer->unsealed.session,
					    .first_sync = writer->next_sync,
					    .last_sync = writer->next_sync,
					    .idle = idle };
	const int rc =
		opdb_encode(&writer->encoder, batch, names, &origin,
			    wanted || idle >= MAX_SILENCE || (idle && batch->is_paused), err);

	writer->may_have_debris = rc < 0 && opdb_appender_touched(&writer->appender, OPDB_JOURNAL);
	if (rc < 0) {
		opdb_appender_undo(&writer->appender);
		opdb_encoder_end_epoch(&writer->encoder);
		writer->unsealed.bytes = bytes;
		return rc;
	}
	opdb_appender_keep(&writer->appender);
	writer->journal = look_at_journal(writer);
	if (rc > 0)
		note_commit(writer, window);
	else if (!batch->is_paused)
		writer->idle =
			(struct opdb_window){ window->start - idle, window->end, window->wall_end };
	return 0;
}

int opdb_writer_commit(struct opdb_writer *writer, struct opdb_batch *batch,
		       const struct opdb_name_source *names, struct op_error *err)
{
	return commit(writer, batch, names, false, err);
}

int opdb_writer_commit_idle(struct opdb_writer *writer, struct op_error *err)
{
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;

	opdb_batch_init(&batch);
	batch.window = writer->idle;
	batch.window.start = batch.window.end;
	return writer->idle.end ? commit(writer, &batch, NULL, true, err) : 0;
}

bool opdb_writer_has_history(const struct opdb_writer *writer)
{
	return writer->unsealed.session && writer->next_sync;
}

static bool is_due(const struct opdb_history_part *unsealed, const struct opdb_budget *budget,
		   uint64_t now, bool can_wait)
{
	const uint64_t distance = now > unsealed->from ? now - unsealed->from : unsealed->to - now;
	/* From a little into it, so that a journal which began on the hour belongs to that hour. */
	const uint64_t hour = (unsealed->from + SHORTEST_JOURNAL) / OPDB_HOUR;

	if (unsealed->bytes >= opdb_part_limit(budget) || distance >= budget->age / 4)
		return true;
	if (can_wait && now / OPDB_HOUR == hour + 1 && now % OPDB_HOUR < 2 * SHORTEST_JOURNAL)
		return false;
	return now / OPDB_HOUR > hour || (now < unsealed->from && distance >= SHORTEST_JOURNAL);
}

/*
 * The rename needs no flush of its own: either name will do until the next commit, which has one.
 */
int opdb_writer_seal(struct opdb_writer *writer, const struct opdb_budget *budget, uint64_t now,
		     bool can_wait, struct op_error *err)
{
	const struct opdb_session_dir *dir = writer->appender.dir;
	struct opdb_history_part *unsealed = &writer->unsealed;
	char name[NAME_MAX + 1];

	if (prepare(writer, err) < 0)
		return op_failure(err->code);
	if (is_empty(writer) || !is_due(unsealed, budget, now, can_wait))
		return 0;

	OP_AUTO_FD int fd = opdb_dir_open_current(dir);

	unsealed->last_sync = writer->next_sync - 1;
	if (fd < 0 || renameat(fd, OPDB_JOURNAL, fd, opdb_part_name(name, unsealed)) < 0)
		return op_fail_errno(err, "cannot rename %s/samples/%s/%s", dir->path, OPDB_CURRENT,
				     OPDB_JOURNAL);
	opdb_encoder_end_epoch(&writer->encoder);
	writer->journal = (struct stat){ 0 };
	writer->may_have_debris = false;
	unsealed->first_sync = writer->next_sync;
	unsealed->bytes = 0;
	return 1;
}

struct opdb_present opdb_writer_present(const struct opdb_writer *writer, uint64_t now)
{
	/* A journal that could not be sealed may hold a clock step, which is no time recorded. */
	const uint64_t from = is_empty(writer) ? now : OP_MIN(writer->unsealed.from, now);

	return (struct opdb_present){ now - from > 2 * OPDB_HOUR ? now : from, now };
}
