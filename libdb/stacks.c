/*
 *	uint	the first frame's stack id
 *	uint	number of frames
 *	uint	own id less the parent's	a column of each
 *	uint	image
 *	uint	offset
 *	uint	flags				may be left out
 */
#include "libdb/stacks.h"

#define NR_COLUMNS 3

void opdb_stacks_encode(const struct op_table *frames, uint32_t first, struct op_buf *out)
{
	const struct opdb_frame *all = op_table_at(frames, 0);

	op_put_uint(out, first + 1);
	op_put_uint(out, frames->count - first);
	for (uint32_t i = first; i < frames->count; i++)
		op_put_uint(out, i + 1 - all[i].parent);
	for (uint32_t i = first; i < frames->count; i++)
		op_put_uint(out, all[i].image);
	for (uint32_t i = first; i < frames->count; i++)
		op_put_uint(out, all[i].offset);
	for (uint32_t i = first; i < frames->count; i++)
		op_put_uint(out, all[i].flags);
}

/* Gives a cursor at the start of a column, and moves @in past it. */
static struct op_cursor take_column(struct op_cursor *in, size_t count)
{
	struct op_cursor column = *in;

	op_get_record(in, count, NULL, 0);
	return column;
}

int opdb_stacks_decode(struct op_table *frames, struct opdb_ids *stacks,
		       const struct opdb_ids *images, uint32_t lost, uint64_t *nr_skipped,
		       struct op_cursor *in)
{
	uint64_t first = op_get_uint(in);
	size_t count = op_get_below(in, in->left / NR_COLUMNS + 1);
	struct op_cursor parent_column = take_column(in, count);
	struct op_cursor image_column = take_column(in, count);
	struct op_cursor offset_column = take_column(in, count);

	if (in->failed)
		return -EBADMSG;
	if (!stacks->count && op_vec_push(stacks, 0) < 0)
		return -ENOMEM;

	int rc = opdb_ids_skip(stacks, first, lost, nr_skipped);

	for (; rc == 0 && count; count--) {
		uint64_t distance = op_get_uint(&parent_column);

		if (!distance || distance > stacks->count)
			return -EBADMSG;

		const struct opdb_frame frame = {
			.parent = stacks->at[stacks->count - distance],
			.image = opdb_translate(images, op_get_uint(&image_column)),
			.offset = op_get_uint(&offset_column),
			.flags = in->left ? op_get_uint(in) : 0,
		};
		int stack =
			frame.image == OPDB_MISSING ? (int)lost : opdb_stack_push(frames, &frame);

		rc = stack < 0 ? stack : op_vec_push(stacks, (uint32_t)stack);
	}
	return rc;
}
