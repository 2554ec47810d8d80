/* Turning a batch into blocks and the commit that points at them, for a journal or a pack. */
#ifndef LIBDB_ENCODER_H
#define LIBDB_ENCODER_H

#include "libdb/epoch.h"

/* Set @put, initialise @epoch and zero the rest. */
struct opdb_encoder {
	/*
	 * Stores a block, and sets the extent's offset and file.
	 * @file is what a journal calls it.
	 */
	int (*put)(struct opdb_encoder *encoder, const char *file, const struct op_buf *block,
		   struct opdb_extent *extent, struct op_error *err);
	struct opdb_epoch epoch;
	struct opdb_codec codec;
	struct op_buf payload;

	/* Of the commit being written. */
	const struct opdb_window *window;
	struct opdb_extents extents;
};

void opdb_encoder_free(struct opdb_encoder *encoder);
void opdb_encoder_end_epoch(struct opdb_encoder *encoder);

/*
 * Gives 1 if it put a commit, or 0 if that would have said nothing and was not @wanted anyway.
 * After a failure the epoch must be ended.
 */
int opdb_encode(struct opdb_encoder *encoder, struct opdb_batch *batch,
		const struct opdb_name_source *names, const struct opdb_origin *origin, bool wanted,
		struct op_error *err);

#endif
