#include "libdb/writer.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "libdb/appender.h"
#include "libdb/epoch.h"
#include "libdb/reader_state.h"
#include <opscope/file.h>

/* Two of these and their trimmings fit in a file name. */
#define LABEL_SIZE 96

struct opdb_writer {
	struct opdb_appender appender;
	struct opdb_epoch epoch;
	struct opdb_codec codec;
	struct op_buf payload;
	struct stat journal;	   /* as it should be; zeroed if there is none */
	bool may_have_debris;	   /* the last commit failed while the journal was being written */
	struct opdb_origin origin; /* of the next commit; its session is 0 until that is known */

	/* Of the commit being written. */
	const struct opdb_window *window;
	struct opdb_extents extents;
};

int opdb_writer_new(struct opdb_writer **writer, const struct opdb_session_dir *dir,
		    struct op_error *err)
{
	*writer = calloc(1, sizeof(**writer));
	if (!*writer)
		return op_nomem(err);
	(*writer)->appender = (struct opdb_appender){ .dir = dir, .fd = -1 };
	opdb_epoch_init(&(*writer)->epoch);
	return 0;
}

void opdb_writer_free(struct opdb_writer *writer)
{
	if (!writer)
		return;
	opdb_epoch_free(&writer->epoch);
	opdb_codec_free(&writer->codec);
	op_buf_free(&writer->payload);
	op_vec_free(&writer->extents);
	free(writer);
}

void opdb_writer_end_epoch(struct opdb_writer *writer)
{
	opdb_epoch_free(&writer->epoch);
	opdb_epoch_init(&writer->epoch);
}

/* A piece of a file name that needs no quoting in a shell: "[kernel]" gives "kernel". */
static const char *make_label(char label[LABEL_SIZE], const char *text)
{
	size_t size = 0;

	for (text += strspn(text, "[.-"); *text && *text != ']' && size < LABEL_SIZE - 1; text++) {
		bool is_plain = isascii(*text) && (isalnum(*text) || strchr("+-.", *text));

		label[size++] = (char)(is_plain ? *text : '_');
	}
	label[size] = '\0';
	return size ? label : "_";
}

/* Names are for people: extents say where each block is, so files that collide do no harm. */
static void name_counts_file(char name[NAME_MAX + 1], const struct opdb_catalog *catalog,
			     const struct opdb_count *count)
{
	const struct opdb_image *image = opdb_image(catalog, count->image);
	const char *event = opdb_text(catalog, opdb_event(catalog, count->event)->name);
	const char *build_id = opdb_text(catalog, image->build_id);
	const char *content = *build_id ? build_id : opdb_text(catalog, image->digest);
	char image_label[LABEL_SIZE], event_label[LABEL_SIZE], tag[16] = "";

	if (image->kind != OPDB_IMAGE_ANON && *content)
		snprintf(tag, sizeof(tag), "-%08x",
			 (uint32_t)XXH3_64bits_withSeed(content, strlen(content), image->size));
	snprintf(name, NAME_MAX + 1, "%s%s.%s.counts",
		 make_label(image_label, op_basename(opdb_text(catalog, image->path))), tag,
		 make_label(event_label, event));
}

/* Appends the payload to a file as a block, and empties it. */
static int append_block(struct opdb_writer *writer, const char *file, struct opdb_extent *extent,
			struct op_error *err)
{
	const struct op_buf *block;
	int rc = opdb_block_pack(&writer->codec, extent->type, writer->window, &writer->payload,
				 &block);

	op_buf_clear(&writer->payload);
	if (rc < 0)
		return op_fail(err, -rc, "cannot pack a block of %s: %s", file, strerror(-rc));
	extent->size = block->size;
	return opdb_append(&writer->appender, file, block, &extent->offset, err);
}

static int append_extent(struct opdb_writer *writer, const char *file, struct opdb_extent extent,
			 struct op_error *err)
{
	struct op_pool *strings = &writer->epoch.catalog.strings;
	int id = op_pool_add(strings, file);

	if (id < 0)
		return op_nomem(err);
	extent.file = (uint32_t)id;

	int rc = append_block(writer, op_pool_text(strings, extent.file), &extent, err);

	if (rc == 0 && op_vec_push(&writer->extents, extent) < 0)
		return op_nomem(err);
	return rc;
}

static int write_counts(struct opdb_writer *writer, const struct opdb_counts *counts,
			struct op_error *err)
{
	int rc = 0;

	for (size_t first = 0, end = 0; rc == 0 && first < counts->count; first = end) {
		struct opdb_extent extent = {
			.type = OPDB_BLOCK_COUNTS,
			.image = counts->at[first].image,
			.event = counts->at[first].event,
		};
		char file[NAME_MAX + 1];

		while (end < counts->count && counts->at[end].image == extent.image &&
		       counts->at[end].event == extent.event)
			extent.items += counts->at[end++].samples;
		name_counts_file(file, &writer->epoch.catalog, &counts->at[first]);
		opdb_counts_encode(&counts->at[first], end - first, &writer->payload);
		rc = append_extent(writer, file, extent, err);
	}
	return rc;
}

static int write_stacks(struct opdb_writer *writer, uint32_t first, struct op_error *err)
{
	const struct op_table *frames = &writer->epoch.frames;
	struct opdb_extent extent = { .type = OPDB_BLOCK_STACKS, .items = frames->count - first };

	if (!extent.items)
		return 0;
	opdb_stacks_encode(frames, first, &writer->payload);
	return append_extent(writer, OPDB_STACKS_FILE, extent, err);
}

static int write_names(struct opdb_writer *writer, const struct opdb_names *names,
		       struct op_error *err)
{
	struct opdb_extent extent = { .type = OPDB_BLOCK_NAMES, .items = names->count };

	if (!extent.items)
		return 0;
	opdb_names_encode(names, &writer->payload);
	return append_extent(writer, OPDB_NAMES_FILE, extent, err);
}

static int write_rows(struct opdb_writer *writer, const struct opdb_rows *rows, uint32_t table_id,
		      const struct opdb_addition *addition, struct op_error *err)
{
	const struct opdb_catalog *catalog = &writer->epoch.catalog;
	const struct opdb_table *table = opdb_table(catalog, table_id);
	OP_AUTO(opdb_fields_free) struct opdb_fields fields = { 0 };
	const struct opdb_cell_ids ids = { &addition->ids, &addition->stacks, 0 };
	struct opdb_extent extent = { .type = OPDB_BLOCK_ROWS, .table = table_id };
	char file[NAME_MAX + 1], label[LABEL_SIZE];
	int rc = opdb_fields_parse(&fields, opdb_text(catalog, table->fields));

	snprintf(file, sizeof(file), "%s.%s", make_label(label, opdb_text(catalog, table->name)),
		 table->kind == OPD_SPANS ? "spans" : "gauges");
	if (rc < 0)
		return op_fail(err, -rc, "cannot describe the rows of %s: %s", file, strerror(-rc));
	extent.items = rows->count;
	opdb_rows_encode(rows, &fields, &ids, &writer->payload);
	return append_extent(writer, file, extent, err);
}

static int write_commit(struct opdb_writer *writer, const struct opdb_losses *losses,
			struct op_error *err)
{
	struct opdb_epoch *epoch = &writer->epoch;
	struct opdb_extent extent = { .type = OPDB_BLOCK_COMMIT };
	const struct opdb_mark before = epoch->stored;

	epoch->head.wall_end = writer->window->wall_end;
	opdb_head_encode(&epoch->head, &writer->payload);
	opdb_catalog_encode(&epoch->catalog, &epoch->stored, &writer->payload);
	opdb_extents_encode(&writer->extents, &writer->payload);
	opdb_losses_encode(losses, &writer->payload);
	opdb_origin_encode(&writer->origin, &writer->payload);
	if (!writer->extents.count && !losses->count &&
	    memcmp(&before, &epoch->stored, sizeof(before)) == 0)
		return 0; /* an idle collector leaves the disk alone */
	epoch->head.sequence++;
	if (opdb_appender_flush(&writer->appender, err) < 0 ||
	    append_block(writer, OPDB_JOURNAL, &extent, err) < 0)
		return op_failure(err->code);
	return opdb_appender_flush(&writer->appender, err);
}

static int write_batch(struct opdb_writer *writer, struct opdb_batch *batch,
		       const struct opdb_name_source *names, struct op_error *err)
{
	OP_AUTO(opdb_addition_free) struct opdb_addition addition = { 0 };

	if (opdb_epoch_add(&writer->epoch, batch, names, &addition) < 0)
		return op_nomem(err);
	if (write_stacks(writer, addition.first_frame, err) < 0 ||
	    write_names(writer, &addition.names, err) < 0 ||
	    write_counts(writer, &addition.counts, err) < 0)
		return op_failure(err->code);
	for (size_t i = 0; i < batch->rows.count; i++)
		if (batch->rows.at[i].count &&
		    write_rows(writer, &batch->rows.at[i], addition.ids.parts[OPDB_TABLES].at[i],
			       &addition, err) < 0)
			return op_failure(err->code);
	return write_commit(writer, &addition.losses, err);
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
	if (now.st_ino != then->st_ino || now.st_size != then->st_size) {
		opdb_writer_end_epoch(writer);
		writer->origin.session = 0;
	}
	writer->journal = now;
	return 0;
}

static int find_origin(struct opdb_writer *writer, struct op_error *err)
{
	OP_AUTO_FD int fd =
		openat(writer->appender.dir->samples_fd, OPDB_CURRENT, O_RDONLY | O_CLOEXEC);
	struct opdb_origin *origin = &writer->origin;
	struct opdb_reader *reader;

	if (opdb_reader_new(&reader, err) < 0)
		return -ENOMEM;
	opdb_reader_add_at(reader, fd, OPDB_CURRENT, err);
	origin->session = reader->state->session_id;
	origin->first_sync = origin->last_sync = reader->state->next_sync;
	opdb_reader_free(reader);
	if (!origin->session && getrandom(&origin->session, sizeof(origin->session), 0) < 0)
		return op_fail_errno(err, "cannot make up an id for the session");
	return 0;
}

int opdb_writer_commit(struct opdb_writer *writer, struct opdb_batch *batch,
		       const struct opdb_name_source *names, struct op_error *err)
{
	struct opdb_epoch *epoch = &writer->epoch;

	if (check_journal(writer, err) < 0 ||
	    (!writer->origin.session && find_origin(writer, err) < 0))
		return op_failure(err->code);
	if (opdb_epoch_is_spent(epoch, batch->window.end))
		opdb_writer_end_epoch(writer);
	if (!epoch->head.sequence) {
		/* A run that was killed may have made files and not flushed their names. */
		writer->appender.made_file = true;
		epoch->began = batch->window.end;
		/* It need only differ from its neighbours'. */
		epoch->head.epoch = (uint32_t)op_clock(CLOCK_REALTIME);
	}
	writer->window = &batch->window;
	writer->extents.count = 0;
	op_buf_clear(&writer->payload);

	int rc = write_batch(writer, batch, names, err);

	writer->may_have_debris = rc < 0 && opdb_appender_touched(&writer->appender, OPDB_JOURNAL);
	if (rc == 0) {
		if (opdb_appender_touched(&writer->appender, OPDB_JOURNAL))
			writer->origin.first_sync = ++writer->origin.last_sync;
		opdb_appender_keep(&writer->appender);
		writer->journal = look_at_journal(writer);
		return 0;
	}
	opdb_appender_undo(&writer->appender);
	opdb_writer_end_epoch(writer);
	return rc;
}
