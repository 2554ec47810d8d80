/*
 * Blocks. Every file of a session is a run of them, and only ever grows at its end.
 *
 *	offset	size
 *	0	4	magic, "opdb"
 *	4	1	format version
 *	5	1	type
 *	6	1	codec: 0 stored, 1 zstd
 *	7	1	zero
 *	8	4	size of the payload as stored
 *	12	4	size of the payload unpacked
 *	16	8	start of the sync's window, CLOCK_MONOTONIC
 *	24	8	its end
 *	32	8	XXH3-64 of the stored payload, seeded with the XXH3-64 of bytes 0 to 31
 *	40		the payload
 *
 * Numbers are little-endian. A reader skips a type that it does not know, and ignores what follows
 * the fields that it knows in a payload. The version changes only when that is not enough.
 * doc/format.md describes the payloads and the order of writes.
 */
#ifndef LIBDB_BLOCK_H
#define LIBDB_BLOCK_H

#include <opscope/buf.h>

#include "libdb/data.h"

#define OPDB_VERSION 1
#define OPDB_HEADER_SIZE 40
#define OPDB_MAX_PAYLOAD ((size_t)256 << 20)

enum opdb_block_type {
	OPDB_BLOCK_COMMIT = 1,
	OPDB_BLOCK_COUNTS = 2,
	OPDB_BLOCK_STACKS = 3,
	OPDB_BLOCK_NAMES = 4,
	OPDB_BLOCK_ROWS = 5,
	OPDB_BLOCK_INDEX = 6,
	OPDB_BLOCK_ARCS = 7,
};

/* Arcs have the payload of counts, under a type that keeps them out of every sum of samples. */
static inline bool opdb_has_counts(uint64_t type)
{
	return type == OPDB_BLOCK_COUNTS || type == OPDB_BLOCK_ARCS;
}

/* Compression state and scratch space, kept from block to block. A zeroed one is ready. */
struct opdb_codec {
	struct ZSTD_CCtx_s *packer;
	struct ZSTD_DCtx_s *unpacker;
	struct op_buf scratch;
};

void opdb_codec_free(struct opdb_codec *codec);

/* *block lasts until the codec's next use. Returns 0, -ENOMEM or -EFBIG. */
int opdb_block_pack(struct opdb_codec *codec, enum opdb_block_type type,
		    const struct opdb_window *window, const struct op_buf *payload,
		    const struct op_buf **block);

struct opdb_block {
	unsigned int version, type;
	size_t size; /* in the file, with its header */
	uint64_t start, end;
	struct op_cursor payload; /* lasts until the codec's next use */
};

/*
 * Checks and unpacks the block at the start of @bytes. Returns 0, or
 *	-ENODATA	if it runs past the end of @bytes
 *	-EBADMSG	if it is no block, or not as it was written
 *	-ENOTSUP	if it is intact but of a newer version
 *	-ENOMEM
 */
int opdb_block_unpack(struct opdb_codec *codec, const uint8_t *bytes, size_t size,
		      struct opdb_block *block);

/* Whether @bytes are one whole block whose header has the wrong size. */
bool opdb_block_is_missized(const uint8_t *bytes, size_t size);

/* The offset of the next magic after the first byte of @bytes, or @size. */
size_t opdb_block_seek(const uint8_t *bytes, size_t size);

#endif
