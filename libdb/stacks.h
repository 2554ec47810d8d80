/* Trees of frames, and the payload of a stacks block: the frames that one sync added. */
#ifndef LIBDB_STACKS_H
#define LIBDB_STACKS_H

#include "libdb/catalog.h"
#include "libdb/data.h"

/* Gives the stack that has @frame innermost, or -ENOMEM. @frames is a set of struct opdb_frame. */
static inline int opdb_stack_push(struct op_table *frames, const struct opdb_frame *frame)
{
	const struct opdb_frame *kept = op_table_get(frames, frame);

	return kept ? (int)(kept - (const struct opdb_frame *)(void *)frames->entries) + 1
		    : -ENOMEM;
}

/* Writes the frames from index @first on. */
void opdb_stacks_encode(const struct op_table *frames, uint32_t first, struct op_buf *out);

/*
 * Adds a block's frames to @frames, and their ids there to @stacks. Stacks that were lost to
 * damage become @lost, by opdb_ids_skip(). Returns 0, -ENOMEM or -EBADMSG.
 */
int opdb_stacks_decode(struct op_table *frames, struct opdb_ids *stacks,
		       const struct opdb_ids *images, uint32_t lost, uint64_t *nr_skipped,
		       struct op_cursor *in);

#endif
