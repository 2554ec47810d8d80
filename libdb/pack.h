/*
 * Writing a pack: one file that holds a run of commits and all that they need.
 *
 *	the blocks of counts, stacks, names and rows
 *	the commits, as in a journal; their extents name no file
 *	an index block, whose payload is the offset of the first commit in 8 bytes
 *
 * It is written under a hidden name, flushed, and only then given its own.
 */
#ifndef LIBDB_PACK_H
#define LIBDB_PACK_H

#include "libdb/encoder.h"
#include "libdb/parts.h"

#define OPDB_INDEX_SIZE (OPDB_HEADER_SIZE + sizeof(uint64_t))
#define OPDB_UNFINISHED_PACK ".packing"

struct opdb_pack {
	struct opdb_encoder encoder;
	int dir_fd, fd;
	uint64_t size;
	struct op_buf unwritten, commits;
};

/* Close it even after a failure. That removes it, unless it was published. */
int opdb_pack_open(struct opdb_pack *pack, int dir_fd, struct op_error *err);
void opdb_pack_close(struct opdb_pack *pack);

int opdb_pack_add(struct opdb_pack *pack, struct opdb_batch *batch,
		  const struct opdb_origin *origin, struct op_error *err);
int opdb_pack_publish(struct opdb_pack *pack, const struct opdb_history_part *part,
		      struct op_error *err);

/* Gives @bytes, which are empty, those of a pack of one batch. */
int opdb_pack_in_memory(struct op_buf *bytes, struct opdb_batch *batch, struct op_error *err);

#endif
