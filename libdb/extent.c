/* Reading the blocks that commits point at. */
#include <fcntl.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "libdb/reader_state.h"
#include "libdb/stacks.h"
#include "libop/place.h"

#define MAX_OPEN_FILES 128
#define LARGE_BLOCK (1 << 20)

int opdb_open_session_file(int dir_fd, const char *name)
{
	struct op_error ignored;
	struct stat st;

	if (strchr(name, '/'))
		return -EBADMSG;

	OP_AUTO_FD int fd = op_open_input(dir_fd, name, &ignored);

	if (fd < 0)
		return fd == -EXDEV ? -ELOOP : fd;
	if (fstat(fd, &st) < 0)
		return op_failure(errno);
	return S_ISREG(st.st_mode) ? op_take_fd(&fd) : -EINVAL;
}

void opdb_reader_close_files(struct opdb_reader_state *state)
{
	op_table_each(struct opdb_open_file, file, &state->open_files)
		op_close(&file->fd);
	op_table_clear(&state->open_files);
}

static struct opdb_read_epoch *epoch_of(const struct opdb_reader *reader,
					const struct opdb_extent *extent)
{
	return &reader->state->epochs.at[reader->commits.at[extent->commit].epoch];
}

/* Gives a descriptor that stays the reader's, or a negative errno. */
static int file_of(struct opdb_reader *reader, uint32_t part, uint32_t name_id)
{
	struct opdb_reader_state *state = reader->state;
	const struct opdb_open_file key = { part, name_id, -1 };
	const int dir_fd = state->parts.at[part].dir_fd;
	const char *name = opdb_text(&reader->catalog, key.name);
	struct opdb_open_file *file = op_table_find(&state->open_files, &key);

	if (file)
		return file->fd;

	int fd = state->open_files.count < MAX_OPEN_FILES ? opdb_open_session_file(dir_fd, name)
							  : -EMFILE;

	if (fd == -EMFILE) {
		opdb_reader_close_files(state);
		fd = opdb_open_session_file(dir_fd, name);
	}
	file = op_table_get(&state->open_files, &key);
	if (!file) {
		op_close(&fd);
		return -ENOMEM;
	}
	return file->fd = fd;
}

static ssize_t read_extent(struct opdb_reader *reader, uint32_t part,
			   const struct opdb_extent *extent, void *bytes)
{
	const struct opdb_held *held = &reader->state->parts.at[part].held;

	if (held->is_pack)
		return opdb_held_read(held, bytes, extent->size, extent->offset);

	const int fd = file_of(reader, part, extent->file);

	return fd < 0 ? fd : op_read_at(fd, bytes, extent->size, extent->offset);
}

/* Room for a large block is made only if the file reaches as far. */
static int check_size(struct opdb_reader *reader, uint32_t part, const struct opdb_extent *extent)
{
	struct opdb_extent end = *extent;
	char byte;

	if (extent->size > OPDB_HEADER_SIZE + OPDB_MAX_PAYLOAD || extent->offset > INT64_MAX / 2)
		return -EBADMSG;
	if (extent->size < LARGE_BLOCK)
		return 0;
	end.offset += extent->size - 1;
	end.size = 1;

	const ssize_t size = read_extent(reader, part, &end, &byte);

	return size > 0 ? 0 : (int)size ?: -ENODATA;
}

static int read_block(struct opdb_reader *reader, const struct opdb_extent *extent,
		      const struct opdb_window *window, uint32_t part, struct op_cursor *payload)
{
	struct opdb_reader_state *state = reader->state;
	struct opdb_block block;
	int rc = check_size(reader, part, extent);

	if (rc < 0)
		return rc;
	op_buf_clear(&state->block);

	uint8_t *bytes = op_buf_extend(&state->block, extent->size);
	ssize_t size = bytes ? read_extent(reader, part, extent, bytes) : -ENOMEM;

	rc = size < 0 ? (int)size : opdb_block_unpack(&state->codec, bytes, (size_t)size, &block);
	if (rc < 0)
		return rc;
	/* A file put in place of another has sound blocks, but not these. */
	if (block.type != extent->type || block.size != extent->size ||
	    block.start != window->start || block.end != window->end)
		return -EBADMSG;
	*payload = block.payload;
	return 0;
}

static int read_payload(struct opdb_reader *reader, const struct opdb_extent *extent,
			struct op_cursor *payload)
{
	return read_block(reader, extent, &reader->commits.at[extent->commit].window,
			  epoch_of(reader, extent)->part, payload);
}

/* Turns any failure but want of memory into a note of damage. */
static int survive(struct opdb_reader *reader, uint32_t part, const struct opdb_extent *extent,
		   int rc, struct op_error *err)
{
	if (rc < 0 && rc != -ENOMEM)
		rc = opdb_reader_damaged(reader, part, opdb_text(&reader->catalog, extent->file),
					 -rc,
					 extent->type == OPDB_BLOCK_COUNTS ? extent->items : 0);
	return rc < 0 ? op_nomem(err) : 0;
}

static int make_lost_stack(struct opdb_reader *reader)
{
	int path = op_pool_add(&reader->catalog.strings, OPDB_TRUNCATED);
	const struct opdb_image marker = { .kind = OPDB_IMAGE_MARKER, .path = (uint32_t)path };
	int image = path < 0 ? path : opdb_catalog_add(&reader->catalog, OPDB_IMAGES, &marker);
	const struct opdb_frame frame = { .image = (uint32_t)image };
	int stack = image < 0 ? image : opdb_stack_push(&reader->frames, &frame);

	reader->state->lost_stack = (uint32_t)stack;
	return stack;
}

int opdb_reader_load_stacks(struct opdb_reader *reader, struct op_error *err)
{
	if (reader->state->has_stacks)
		return 0;
	if (make_lost_stack(reader) < 0)
		return op_nomem(err);
	op_vec_each(shared, &reader->state->shared) {
		const struct opdb_extent *extent = &shared->extent;
		struct opdb_read_epoch *epoch = &reader->state->epochs.at[shared->epoch];

		if (extent->type != OPDB_BLOCK_STACKS || !epoch->is_chosen)
			continue;

		struct op_cursor payload;
		int rc = read_block(reader, extent, &shared->window, epoch->part, &payload);

		if (rc == 0)
			rc = opdb_stacks_decode(&reader->frames, &epoch->stacks,
						&epoch->ids.parts[OPDB_IMAGES],
						reader->state->lost_stack,
						&reader->catalog.nr_skipped_ids, &payload);
		if (survive(reader, epoch->part, extent, rc, err) < 0)
			return -ENOMEM;
	}
	reader->state->has_stacks = true;
	return 0;
}

int opdb_reader_load_epoch(struct opdb_reader *reader, uint32_t epoch, struct op_error *err)
{
	struct opdb_reader_state *state = reader->state;

	op_vec_each(each, &state->epochs) {
		op_vec_free(&each->stacks);
		each->is_chosen = each == &state->epochs.at[epoch];
	}
	op_table_clear(&reader->frames);
	state->has_stacks = false;
	return opdb_reader_load_stacks(reader, err);
}

int opdb_reader_load_names(struct opdb_reader *reader, struct op_error *err)
{
	if (reader->state->has_names)
		return 0;
	op_vec_each(shared, &reader->state->shared) {
		const struct opdb_extent *extent = &shared->extent;
		struct opdb_read_epoch *epoch = &reader->state->epochs.at[shared->epoch];

		/* Names that came late may lie in a later epoch than their samples. */
		if (extent->type != OPDB_BLOCK_NAMES ||
		    !reader->state->parts.at[epoch->part].is_chosen)
			continue;

		const struct opdb_ids *images = &epoch->ids.parts[OPDB_IMAGES];
		struct op_cursor payload;
		int rc = read_block(reader, extent, &shared->window, epoch->part, &payload);

		if (rc == 0)
			rc = opdb_names_decode(&reader->state->names, images, &payload);
		if (survive(reader, epoch->part, extent, rc, err) < 0)
			return -ENOMEM;
	}
	opdb_names_sort(&reader->state->names);
	reader->state->has_names = true;
	return 0;
}

const struct opdb_name *opdb_reader_name(const struct opdb_reader *reader, uint32_t image,
					 uint64_t offset)
{
	return opdb_names_find(&reader->state->names, image, offset);
}

static int translate_counts(const struct opdb_reader *reader, const struct opdb_extent *extent)
{
	const struct opdb_read_epoch *epoch = epoch_of(reader, extent);
	const struct opdb_reader_state *state = reader->state;

	op_vec_each(count, &state->counts) {
		count->image = extent->image;
		count->event = extent->event;
		count->context = opdb_translate(&epoch->ids.parts[OPDB_CONTEXTS], count->context);
		if (count->context == OPDB_MISSING)
			return -EBADMSG;
		if (!state->has_stacks)
			count->callers = 0;
		else if (count->callers)
			count->callers = opdb_translate(&epoch->stacks, count->callers);
		if (count->callers == OPDB_MISSING)
			count->callers = state->lost_stack;
	}
	return 0;
}

ssize_t opdb_read_counts(struct opdb_reader *reader, const struct opdb_extent *extent,
			 const struct opdb_count **counts, struct op_error *err)
{
	struct opdb_counts *read = &reader->state->counts;
	struct op_cursor payload;

	if (reader->state->is_held) {
		*counts = extent->size ? read->at + extent->offset : NULL;
		return (ssize_t)extent->size;
	}

	int rc = read_payload(reader, extent, &payload);

	if (rc == 0)
		rc = opdb_counts_decode(read, &payload);
	/* The file is sound then: what it refers to went with a commit. */
	if (rc == 0 && translate_counts(reader, extent) < 0) {
		read->count = 0;
		if (opdb_reader_damaged(reader, epoch_of(reader, extent)->part, "", EBADMSG,
					extent->items) < 0)
			return op_nomem(err);
	}
	*counts = read->at;
	return rc < 0 ? survive(reader, epoch_of(reader, extent)->part, extent, rc, err)
		      : (ssize_t)read->count;
}

ssize_t opdb_read_rows(struct opdb_reader *reader, const struct opdb_extent *extent,
		       const uint64_t **cells, struct op_error *err)
{
	const struct opdb_table *table = opdb_table(&reader->catalog, extent->table);
	OP_AUTO(opdb_fields_free) struct opdb_fields fields = { 0 };
	const struct opdb_read_epoch *epoch = epoch_of(reader, extent);
	const struct opdb_cell_ids ids = { &epoch->ids, &epoch->stacks, reader->state->lost_stack };
	struct opdb_cells *read = &reader->state->cells;
	struct op_cursor payload;
	int rc = opdb_fields_parse(&fields, opdb_text(&reader->catalog, table->fields));

	if (rc == 0)
		rc = read_payload(reader, extent, &payload);
	if (rc == 0)
		rc = opdb_rows_decode(read, &fields, &ids, &payload);
	*cells = read->at;
	return rc < 0 ? survive(reader, epoch_of(reader, extent)->part, extent, rc, err)
		      : (ssize_t)(read->count / fields.count);
}
