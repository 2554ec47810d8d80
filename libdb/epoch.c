#include "libdb/epoch.h"

#define MAX_AGE (3600 * OP_SEC)
#define MAX_FRAMES (256U << 10)
#define MAX_NAMES (128U << 10)
#define MAX_IMAGES 4096U
#define MAX_TEXT ((size_t)8 << 20)
#define MAX_ENTRIES (32U << 10) /* strings, and contexts */

/* Sampled code that has no name yet. */
struct place {
	uint32_t image, batch_image;
	uint64_t offset;
};

struct places {
	struct place *at;
	size_t count, room;
};

void opdb_epoch_init(struct opdb_epoch *epoch)
{
	*epoch = (struct opdb_epoch){ .frames = OP_SET(struct opdb_frame) };
	opdb_catalog_init(&epoch->catalog);
}

void opdb_epoch_free(struct opdb_epoch *epoch)
{
	opdb_catalog_free(&epoch->catalog);
	op_table_free(&epoch->frames);
	opdb_names_free(&epoch->named);
}

bool opdb_epoch_is_spent(const struct opdb_epoch *epoch, uint64_t now)
{
	return now - epoch->began > MAX_AGE || epoch->frames.count > MAX_FRAMES ||
	       epoch->named.count > MAX_NAMES || epoch->catalog.strings.bytes > MAX_TEXT ||
	       op_pool_count(&epoch->catalog.strings) > MAX_ENTRIES ||
	       opdb_count_of(&epoch->catalog, OPDB_IMAGES) > MAX_IMAGES ||
	       opdb_count_of(&epoch->catalog, OPDB_CONTEXTS) > MAX_ENTRIES;
}

void opdb_addition_free(struct opdb_addition *addition)
{
	opdb_translation_free(&addition->ids);
	op_vec_free(&addition->stacks);
	op_vec_free(&addition->counts);
	opdb_names_free(&addition->names);
	op_vec_free(&addition->losses);
}

/* Takes the batch's names from index @first on, but for those that the epoch has. */
static int add_names(struct opdb_epoch *epoch, const struct opdb_batch *batch, size_t first,
		     struct opdb_addition *addition)
{
	const size_t before = addition->names.count;

	for (size_t i = first; i < batch->names.count; i++) {
		struct opdb_name name = batch->names.at[i];

		name.image = addition->ids.parts[OPDB_IMAGES].at[name.image];

		const struct opdb_name *known =
			opdb_names_find(&epoch->named, name.image, name.start);

		if (known && known->kind == name.kind && known->start == name.start &&
		    known->size == name.size)
			continue;
		if (opdb_names_add(&addition->names, &name) < 0)
			return -ENOMEM;
	}
	for (size_t i = before; i < addition->names.count; i++) {
		struct opdb_name range = addition->names.at[i];

		range.text = "";
		if (op_vec_push(&epoch->named, range) < 0)
			return -ENOMEM;
	}
	if (addition->names.count > before)
		opdb_names_sort(&epoch->named);
	return 0;
}

static int note_place(const struct opdb_epoch *epoch, struct places *unnamed, struct place place)
{
	if (opdb_names_find(&epoch->named, place.image, place.offset))
		return 0;
	return op_vec_push(unnamed, place);
}

static int add_frames(struct opdb_epoch *epoch, const struct opdb_batch *batch,
		      struct opdb_addition *addition, struct places *unnamed)
{
	addition->first_frame = epoch->frames.count;
	if (op_vec_push(&addition->stacks, 0) < 0)
		return -ENOMEM;
	op_table_each(const struct opdb_frame, theirs, &batch->frames) {
		const struct opdb_frame ours = {
			.parent = addition->stacks.at[theirs->parent],
			.image = addition->ids.parts[OPDB_IMAGES].at[theirs->image],
			.offset = theirs->offset,
			.flags = theirs->flags,
		};
		const struct place place = { ours.image, theirs->image, ours.offset };
		int stack = opdb_stack_push(&epoch->frames, &ours);

		if (stack < 0 || op_vec_push(&addition->stacks, (uint32_t)stack) < 0 ||
		    note_place(epoch, unnamed, place) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_counts(const struct opdb_epoch *epoch, const struct opdb_batch *batch,
		      struct opdb_addition *addition, struct places *unnamed)
{
	const struct opdb_ids *parts = addition->ids.parts;

	op_table_each(const struct opdb_count, theirs, &batch->counts) {
		struct opdb_count ours = *theirs;

		ours.image = parts[OPDB_IMAGES].at[theirs->image];
		ours.event = parts[OPDB_EVENTS].at[theirs->event];
		ours.context = parts[OPDB_CONTEXTS].at[theirs->context];
		ours.callers = addition->stacks.at[theirs->callers];

		const struct place place = { ours.image, theirs->image, ours.offset };

		if (op_vec_push(&addition->counts, ours) < 0 ||
		    note_place(epoch, unnamed, place) < 0)
			return -ENOMEM;
	}
	opdb_counts_sort(&addition->counts);
	return 0;
}

static int add_losses(const struct opdb_batch *batch, struct opdb_addition *addition)
{
	op_table_each(const struct opdb_loss, theirs, &batch->losses) {
		struct opdb_loss ours = *theirs;

		if (ours.event != OPDB_ALL)
			ours.event = addition->ids.parts[OPDB_EVENTS].at[ours.event];
		ours.cause = addition->ids.strings.at[ours.cause];
		if (op_vec_push(&addition->losses, ours) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return a->image != b->image ? OP_COMPARE(a->image, b->image)
				    : OP_COMPARE(a->offset, b->offset);
}

static int ask_for_names(struct opdb_batch *batch, const struct opdb_name_source *source,
			 struct places *unnamed)
{
	OP_AUTO_FREE uint64_t *offsets = calloc(unnamed->count + 1, sizeof(*offsets));
	size_t count = 0;

	if (!offsets)
		return -ENOMEM;
	op_vec_sort(unnamed, compare_places);
	op_vec_each(place, unnamed) {
		if (!count || offsets[count - 1] != place->offset)
			offsets[count++] = place->offset;
		if (place + 1 < unnamed->at + unnamed->count && place[1].image == place->image)
			continue;
		source->find(source->arg, batch, place->batch_image, offsets, count);
		count = 0;
	}
	return 0;
}

int opdb_epoch_add(struct opdb_epoch *epoch, struct opdb_batch *batch,
		   const struct opdb_name_source *source, struct opdb_addition *addition)
{
	OP_AUTO_FREE struct places unnamed = { 0 };
	const size_t nr_given = batch->names.count;

	if (opdb_catalog_import(&epoch->catalog, &batch->catalog, &addition->ids) < 0 ||
	    add_names(epoch, batch, 0, addition) < 0 ||
	    add_frames(epoch, batch, addition, &unnamed) < 0 ||
	    add_counts(epoch, batch, addition, &unnamed) < 0 || add_losses(batch, addition) < 0 ||
	    (source && ask_for_names(batch, source, &unnamed) < 0) ||
	    add_names(epoch, batch, nr_given, addition) < 0)
		return -ENOMEM;
	opdb_names_sort(&addition->names);
	return 0;
}
