/*
 * An id is the XXH3-64 of the rest of its row, seeded with its table's number. That of a stack is
 * the hash of its innermost caller's symbol and flag, seeded with the id of the stack above that.
 */
#include "libfleet/ids.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "libfleet/wire.h"

struct met {
	uint32_t table, index;
	uint64_t offset;

	uint64_t id;
};

struct fleet_frame {
	uint64_t stack, symbol; /* 0 until it is met */
};

void fleet_ids_init(struct fleet_ids *ids, const struct opdb_reader *reader,
		    struct fleet_outbox *outbox)
{
	*ids = (struct fleet_ids){
		.reader = reader,
		.outbox = outbox,
		.met = OP_MAP(struct met, id),
		.frames = calloc((size_t)reader->frames.count + 1, sizeof(*ids->frames)),
	};
	ids->failed = !ids->frames;
}

void fleet_ids_free(struct fleet_ids *ids)
{
	op_table_free(&ids->met);
	free(ids->frames);
	op_vec_free(&ids->path);
	op_buf_free(&ids->row);
}

static void put_string(struct fleet_ids *ids, uint32_t string)
{
	op_put_text(&ids->row, opdb_text(&ids->reader->catalog, string));
}

static void put_event(struct fleet_ids *ids, const struct met *met)
{
	const struct opdb_event *event = opdb_event(&ids->reader->catalog, met->index);

	put_string(ids, event->name);
	put_string(ids, event->mask);
	put_string(ids, event->unit);
	put_string(ids, event->description);
	put_string(ids, event->feature);
	fleet_put(&ids->row, event->flags, 4);
	fleet_put(&ids->row, event->period, 8);
}

static void put_context(struct fleet_ids *ids, const struct met *met)
{
	const struct opdb_context *context = opdb_context(&ids->reader->catalog, met->index);

	put_string(ids, context->app);
	put_string(ids, context->thread);
	put_string(ids, context->cgroup);
	fleet_put(&ids->row, context->tgid, 4);
	fleet_put(&ids->row, context->tid, 4);
	fleet_put(&ids->row, context->cpu, 4);
}

static void put_symbol(struct fleet_ids *ids, const struct met *met)
{
	const struct opdb_image *image = opdb_image(&ids->reader->catalog, met->index);
	const struct opdb_name bare = {
		.kind = OPDB_NAME_GAP, .start = met->offset, .address = met->offset, .text = ""
	};
	const struct opdb_name *name =
		opdb_reader_name(ids->reader, met->index, met->offset) ?: &bare;

	put_string(ids, image->path);
	fleet_put(&ids->row, image->kind, 1);
	put_string(ids, image->build_id);
	put_string(ids, image->digest);
	fleet_put(&ids->row, image->size, 8);
	op_put_text(&ids->row, name->text);
	fleet_put(&ids->row, name->kind, 1);
	fleet_put(&ids->row, name->start, 8);
	fleet_put(&ids->row, name->size, 8);
	fleet_put(&ids->row, name->address, 8);
}

static uint64_t hash_row(struct fleet_ids *ids, uint64_t seed)
{
	ids->failed |= ids->row.failed;
	return ids->failed ? 1 : XXH3_64bits_withSeed(ids->row.bytes, ids->row.size, seed) ?: 1;
}

static uint64_t find(struct fleet_ids *ids, struct met key,
		     void (*put)(struct fleet_ids *ids, const struct met *met))
{
	struct met *met = op_table_get(&ids->met, &key);

	ids->failed |= !met;
	if (!met || met->id)
		return met ? met->id : 1;
	op_buf_clear(&ids->row);
	put(ids, met);
	met->id = hash_row(ids, key.table);

	struct op_buf *rows = fleet_outbox_define(ids->outbox, key.table, met->id);

	if (rows)
		op_put_bytes(rows, ids->row.bytes, ids->row.size);
	return met->id;
}

uint64_t fleet_event_id(struct fleet_ids *ids, uint32_t event)
{
	return find(ids, (struct met){ .table = FLEET_EVENTS, .index = event }, put_event);
}

uint64_t fleet_context_id(struct fleet_ids *ids, uint32_t context)
{
	return find(ids, (struct met){ .table = FLEET_CONTEXTS, .index = context }, put_context);
}

uint64_t fleet_symbol_id(struct fleet_ids *ids, uint32_t image, uint64_t offset)
{
	const struct opdb_name *name = opdb_reader_name(ids->reader, image, offset);
	struct met key = { FLEET_SYMBOLS, image, .offset = name ? name->start : offset };

	/* These offsets mean nothing, and would make a row for each. */
	if (!name && opdb_image(&ids->reader->catalog, image)->kind == OPDB_IMAGE_NONE)
		key.offset = UINT64_MAX;
	return find(ids, key, put_symbol);
}

static bool is_guessed(const struct fleet_ids *ids, uint32_t stack)
{
	return opdb_frame(ids->reader, stack)->flags & OPDB_FRAME_GUESSED;
}

/* Lists the frames of @stack from the innermost out: all, or until one that was met before. */
static void trace(struct fleet_ids *ids, uint32_t stack, bool all)
{
	ids->path.count = 0;
	for (; stack && (all || !ids->frames[stack].stack);
	     stack = opdb_frame(ids->reader, stack)->parent)
		ids->failed |= op_vec_push(&ids->path, stack) < 0;
}

static void hash_frames(struct fleet_ids *ids, uint32_t stack)
{
	trace(ids, stack, false);
	for (size_t i = ids->path.count; i--;) {
		const struct opdb_frame *frame = opdb_frame(ids->reader, ids->path.at[i]);
		struct fleet_frame *known = &ids->frames[ids->path.at[i]];

		known->symbol = fleet_symbol_id(ids, frame->image, frame->offset);
		op_buf_clear(&ids->row);
		fleet_put(&ids->row, known->symbol, 8);
		fleet_put(&ids->row, is_guessed(ids, ids->path.at[i]), 1);
		known->stack = hash_row(ids, ids->frames[frame->parent].stack);
	}
}

uint64_t fleet_stack_id(struct fleet_ids *ids, uint32_t stack)
{
	if (!stack || ids->failed)
		return 0;
	hash_frames(ids, stack);

	const uint64_t id = ids->frames[stack].stack;
	struct op_buf *rows = fleet_outbox_define(ids->outbox, FLEET_STACKS, id);

	if (!rows)
		return id;
	trace(ids, stack, true);
	op_put_uint(rows, ids->path.count);
	for (size_t i = ids->path.count; i--;)
		fleet_put(rows, ids->frames[ids->path.at[i]].symbol, 8);
	op_put_uint(rows, ids->path.count);
	for (size_t i = ids->path.count; i--;)
		fleet_put(rows, is_guessed(ids, ids->path.at[i]), 1);
	return id;
}
