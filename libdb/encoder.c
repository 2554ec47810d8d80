#include "libdb/encoder.h"

#include <ctype.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <opscope/file.h>

/* Two of these and their trimmings fit in a file name. */
#define LABEL_SIZE 96

void opdb_encoder_free(struct opdb_encoder *encoder)
{
	opdb_epoch_free(&encoder->epoch);
	opdb_codec_free(&encoder->codec);
	op_buf_free(&encoder->payload);
	op_vec_free(&encoder->extents);
}

void opdb_encoder_end_epoch(struct opdb_encoder *encoder)
{
	opdb_epoch_free(&encoder->epoch);
	opdb_epoch_init(&encoder->epoch);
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

/* Puts the payload as a block, and empties it. */
static int put_block(struct opdb_encoder *encoder, const char *file, struct opdb_extent *extent,
		     struct op_error *err)
{
	const struct op_buf *block;
	int rc = opdb_block_pack(&encoder->codec, extent->type, encoder->window, &encoder->payload,
				 &block);

	op_buf_clear(&encoder->payload);
	if (rc < 0)
		return op_fail(err, -rc, "cannot pack a block of %s: %s", file, strerror(-rc));
	extent->size = block->size;
	return encoder->put(encoder, file, block, extent, err);
}

static int append_extent(struct opdb_encoder *encoder, const char *file, struct opdb_extent extent,
			 struct op_error *err)
{
	int rc = put_block(encoder, file, &extent, err);

	if (rc == 0 && op_vec_push(&encoder->extents, extent) < 0)
		return op_nomem(err);
	return rc;
}

static int write_counts(struct opdb_encoder *encoder, const struct opdb_counts *counts,
			struct op_error *err)
{
	int rc = 0;

	for (size_t first = 0, end = 0; rc == 0 && first < counts->count; first = end) {
		const struct opdb_event *event =
			opdb_event(&encoder->epoch.catalog, counts->at[first].event);
		struct opdb_extent extent = {
			.type = event->flags & OPDB_EVENT_ARCS ? OPDB_BLOCK_ARCS
							       : OPDB_BLOCK_COUNTS,
			.image = counts->at[first].image,
			.event = counts->at[first].event,
		};
		char file[NAME_MAX + 1];

		while (end < counts->count && counts->at[end].image == extent.image &&
		       counts->at[end].event == extent.event)
			extent.items += counts->at[end++].samples;
		name_counts_file(file, &encoder->epoch.catalog, &counts->at[first]);
		opdb_counts_encode(&counts->at[first], end - first, &encoder->payload);
		rc = append_extent(encoder, file, extent, err);
	}
	return rc;
}

static int write_stacks(struct opdb_encoder *encoder, uint32_t first, struct op_error *err)
{
	const struct op_table *frames = &encoder->epoch.frames;
	struct opdb_extent extent = { .type = OPDB_BLOCK_STACKS, .items = frames->count - first };

	if (!extent.items)
		return 0;
	opdb_stacks_encode(frames, first, &encoder->payload);
	return append_extent(encoder, OPDB_STACKS_FILE, extent, err);
}

static int write_names(struct opdb_encoder *encoder, const struct opdb_names *names,
		       struct op_error *err)
{
	struct opdb_extent extent = { .type = OPDB_BLOCK_NAMES, .items = names->count };

	if (!extent.items)
		return 0;
	opdb_names_encode(names, &encoder->payload);
	return append_extent(encoder, OPDB_NAMES_FILE, extent, err);
}

static int write_rows(struct opdb_encoder *encoder, const struct opdb_rows *rows, uint32_t table_id,
		      const struct opdb_addition *addition, struct op_error *err)
{
	const struct opdb_catalog *catalog = &encoder->epoch.catalog;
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
	opdb_rows_encode(rows, &fields, &ids, &encoder->payload);
	return append_extent(encoder, file, extent, err);
}

static int write_commit(struct opdb_encoder *encoder, const struct opdb_losses *losses,
			const struct opdb_origin *origin, bool wanted, struct op_error *err)
{
	struct opdb_epoch *epoch = &encoder->epoch;
	struct opdb_extent extent = { .type = OPDB_BLOCK_COMMIT };
	const struct opdb_mark before = epoch->stored;

	epoch->head.wall_end = encoder->window->wall_end;
	opdb_head_encode(&epoch->head, &encoder->payload);
	opdb_catalog_encode(&epoch->catalog, &epoch->stored, &encoder->payload);
	opdb_extents_encode(&encoder->extents, &encoder->payload);
	opdb_losses_encode(losses, &encoder->payload);
	opdb_origin_encode(origin, &encoder->payload);
	if (!wanted && !encoder->extents.count && !losses->count &&
	    memcmp(&before, &epoch->stored, sizeof(before)) == 0)
		return 0;
	epoch->head.sequence++;
	return put_block(encoder, OPDB_JOURNAL, &extent, err) ?: 1;
}

int opdb_encode(struct opdb_encoder *encoder, struct opdb_batch *batch,
		const struct opdb_name_source *names, const struct opdb_origin *origin, bool wanted,
		struct op_error *err)
{
	OP_AUTO(opdb_addition_free) struct opdb_addition addition = { 0 };
	struct opdb_epoch *epoch = &encoder->epoch;

	if (!epoch->head.sequence) {
		epoch->began = batch->window.end;
		/* It need only differ from its neighbours'. */
		epoch->head.epoch = (uint32_t)op_clock(CLOCK_REALTIME);
	}
	encoder->window = &batch->window;
	encoder->extents.count = 0;
	op_buf_clear(&encoder->payload);
	if (opdb_epoch_add(epoch, batch, names, &addition) < 0)
		return op_nomem(err);
	if (write_stacks(encoder, addition.first_frame, err) < 0 ||
	    write_names(encoder, &addition.names, err) < 0 ||
	    write_counts(encoder, &addition.counts, err) < 0)
		return op_failure(err->code);
	for (size_t i = 0; i < batch->rows.count; i++)
		if (batch->rows.at[i].count &&
		    write_rows(encoder, &batch->rows.at[i], addition.ids.parts[OPDB_TABLES].at[i],
			       &addition, err) < 0)
			return op_failure(err->code);
	return write_commit(encoder, &addition.losses, origin, wanted, err);
}
