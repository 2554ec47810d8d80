#include "libdb/journal.h"

enum {
	EXTENT_TYPE,
	EXTENT_FILE,
	EXTENT_SUBJECT,
	EXTENT_EVENT,
	EXTENT_OFFSET,
	EXTENT_SIZE,
	EXTENT_ITEMS,
	EXTENT_WIDTH
};

enum {
	LOSS_EVENT,
	LOSS_CAUSE,
	LOSS_COUNT,
	LOSS_WIDTH
};

void opdb_head_encode(const struct opdb_commit_head *head, struct op_buf *out)
{
	op_put_uint(out, head->epoch);
	op_put_uint(out, head->sequence);
	op_put_uint(out, head->wall_end);
}

void opdb_head_decode(struct opdb_commit_head *head, struct op_cursor *in)
{
	head->epoch = op_get_uint(in);
	head->sequence = op_get_uint(in);
	head->wall_end = op_get_uint(in);
}

void opdb_origin_encode(const struct opdb_origin *origin, struct op_buf *out)
{
	op_put_uint(out, origin->first_sync);
	op_put_uint(out, origin->last_sync - origin->first_sync);
	op_put_uint(out, origin->idle);
	op_put_uint(out, origin->dropped_spans);
	/* Last, as it is never 0: damage to a commit that ended in zeros would pass for a crash. */
	op_put_uint(out, origin->session);
}

void opdb_origin_decode(struct opdb_origin *origin, struct op_cursor *in)
{
	if (!in->left)
		return;
	origin->first_sync = op_get_uint(in);
	origin->last_sync = origin->first_sync + op_get_uint(in);
	origin->idle = op_get_uint(in);
	origin->dropped_spans = op_get_uint(in);
	origin->session = op_get_uint(in);
}

void opdb_extents_encode(const struct opdb_extents *extents, struct op_buf *out)
{
	op_put_uint(out, extents->count);
	op_put_uint(out, EXTENT_WIDTH);
	op_vec_each(extent, extents) {
		op_put_uint(out, extent->type);
		op_put_uint(out, extent->file);
		op_put_uint(out, extent->type == OPDB_BLOCK_ROWS ? extent->table : extent->image);
		op_put_uint(out, extent->event);
		op_put_uint(out, extent->offset);
		op_put_uint(out, extent->size);
		op_put_uint(out, extent->items);
	}
}

void opdb_losses_encode(const struct opdb_losses *losses, struct op_buf *out)
{
	op_put_uint(out, losses->count);
	op_put_uint(out, LOSS_WIDTH);
	op_vec_each(loss, losses) {
		op_put_uint(out, loss->event == OPDB_ALL ? 0 : loss->event + 1);
		op_put_uint(out, loss->cause);
		op_put_uint(out, loss->count);
	}
}

/* False if it refers to something that is missing. */
static bool translate_extent(struct opdb_extent *extent, const uint64_t *values,
			     const struct opdb_translation *ids)
{
	*extent = (struct opdb_extent){
		.type = (enum opdb_block_type)values[EXTENT_TYPE],
		.file = opdb_translate(&ids->strings, values[EXTENT_FILE]),
		.offset = values[EXTENT_OFFSET],
		.size = values[EXTENT_SIZE],
		.items = values[EXTENT_ITEMS],
	};
	if (opdb_has_counts(extent->type)) {
		extent->image = opdb_translate(&ids->parts[OPDB_IMAGES], values[EXTENT_SUBJECT]);
		extent->event = opdb_translate(&ids->parts[OPDB_EVENTS], values[EXTENT_EVENT]);
	} else if (extent->type == OPDB_BLOCK_ROWS) {
		extent->table = opdb_translate(&ids->parts[OPDB_TABLES], values[EXTENT_SUBJECT]);
	}
	return extent->file != OPDB_MISSING && extent->image != OPDB_MISSING &&
	       extent->event != OPDB_MISSING && extent->table != OPDB_MISSING;
}

int opdb_extents_decode(struct opdb_extents *extents, const struct opdb_translation *ids,
			uint64_t *orphans, struct op_cursor *in)
{
	uint64_t count = op_get_uint(in), width = op_get_uint(in);

	for (; count && width && !in->failed; count--) {
		uint64_t values[EXTENT_WIDTH] = { 0 };
		struct opdb_extent extent;

		op_get_record(in, width, values, EXTENT_WIDTH);
		if (values[EXTENT_TYPE] < OPDB_BLOCK_COUNTS ||
		    values[EXTENT_TYPE] == OPDB_BLOCK_INDEX ||
		    values[EXTENT_TYPE] > OPDB_BLOCK_ARCS)
			continue;
		if (!translate_extent(&extent, values, ids))
			*orphans += extent.type == OPDB_BLOCK_COUNTS ? extent.items : 0;
		else if (op_vec_push(extents, extent) < 0)
			return -ENOMEM;
	}
	return in->failed ? -EBADMSG : 0;
}

int opdb_losses_decode(struct opdb_losses *losses, const struct opdb_translation *ids,
		       struct op_cursor *in)
{
	uint64_t count = op_get_uint(in), width = op_get_uint(in);

	for (; count && width && !in->failed; count--) {
		uint64_t values[LOSS_WIDTH] = { 0 };

		op_get_record(in, width, values, LOSS_WIDTH);

		uint32_t event = opdb_translate(&ids->parts[OPDB_EVENTS], values[LOSS_EVENT] - 1);
		const struct opdb_loss loss = {
			.event = event == OPDB_MISSING ? OPDB_ALL : event,
			.cause = opdb_translate(&ids->strings, values[LOSS_CAUSE]),
			.count = values[LOSS_COUNT],
		};

		if (loss.cause != OPDB_MISSING && op_vec_push(losses, loss) < 0)
			return -ENOMEM;
	}
	return in->failed ? -EBADMSG : 0;
}
