#include "libdb/block.h"

#include <endian.h>
#include <zstd.h>
#include <zstd_errors.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC "opdb"
#define MAGIC_SIZE 4
#define ZSTD_LEVEL 3
#define SMALLEST_WORTH_PACKING 96
#define USUAL_RATIO 16
#define LEAST_ROOM ((size_t)1 << 20)

enum {
	CODEC_STORED,
	CODEC_ZSTD,
};

struct header {
	char magic[MAGIC_SIZE];
	uint8_t version, type, codec, zero;
	uint32_t stored_size, size;
	uint64_t start, end;
	uint64_t checksum;
};

_Static_assert(sizeof(struct header) == OPDB_HEADER_SIZE, "the header has no padding");

static uint64_t checksum(const struct header *header, const uint8_t *stored, size_t size)
{
	uint64_t seed = XXH3_64bits(header, offsetof(struct header, checksum));

	return XXH3_64bits_withSeed(stored, size, seed);
}

void opdb_codec_free(struct opdb_codec *codec)
{
	ZSTD_freeCCtx(codec->packer);
	ZSTD_freeDCtx(codec->unpacker);
	op_buf_free(&codec->scratch);
	*codec = (struct opdb_codec){ 0 };
}

/* Gives the packed size, or 0 if packing gains nothing. @to has room for the payload as it is. */
static size_t compress(struct opdb_codec *codec, uint8_t *to, const struct op_buf *payload)
{
	if (payload->size < SMALLEST_WORTH_PACKING)
		return 0;
	if (!codec->packer && !(codec->packer = ZSTD_createCCtx()))
		return 0;

	size_t size = ZSTD_compressCCtx(codec->packer, to, payload->size - 1, payload->bytes,
					payload->size, ZSTD_LEVEL);

	return ZSTD_isError(size) ? 0 : size;
}

int opdb_block_pack(struct opdb_codec *codec, enum opdb_block_type type,
		    const struct opdb_window *window, const struct op_buf *payload,
		    const struct op_buf **block)
{
	if (payload->size > OPDB_MAX_PAYLOAD)
		return -EFBIG;
	op_buf_clear(&codec->scratch);

	uint8_t *bytes = op_buf_extend(&codec->scratch, OPDB_HEADER_SIZE + payload->size);

	if (!bytes || payload->failed)
		return -ENOMEM;

	uint8_t *stored = bytes + OPDB_HEADER_SIZE;
	size_t packed_size = compress(codec, stored, payload);

	/* Damage to a commit that ended in a zero would pass for a crash. */
	if (type == OPDB_BLOCK_COMMIT && packed_size && !stored[packed_size - 1])
		packed_size = 0;

	size_t stored_size = packed_size ? packed_size : payload->size;
	struct header header = {
		.magic = { 'o', 'p', 'd', 'b' },
		.version = OPDB_VERSION,
		.type = (uint8_t)type,
		.codec = packed_size ? CODEC_ZSTD : CODEC_STORED,
		.stored_size = htole32((uint32_t)stored_size),
		.size = htole32((uint32_t)payload->size),
		.start = htole64(window->start),
		.end = htole64(window->end),
	};

	if (!packed_size && stored_size)
		memcpy(stored, payload->bytes, stored_size);
	header.checksum = htole64(checksum(&header, stored, stored_size));
	memcpy(bytes, &header, sizeof(header));
	codec->scratch.size = OPDB_HEADER_SIZE + stored_size;
	*block = &codec->scratch;
	return 0;
}

/* Beyond the usual ratio, @size is believed only so far as the payload has borne it out. */
static int decompress(struct opdb_codec *codec, struct op_cursor *payload, size_t size)
{
	if (!codec->unpacker && !(codec->unpacker = ZSTD_createDCtx()))
		return -ENOMEM;
	for (size_t room = OP_MAX(payload->left * USUAL_RATIO, LEAST_ROOM);; room *= USUAL_RATIO) {
		room = OP_MIN(room, size);
		op_buf_clear(&codec->scratch);

		uint8_t *to = op_buf_extend(&codec->scratch, room);

		if (!to)
			return -ENOMEM;

		const size_t got =
			ZSTD_decompressDCtx(codec->unpacker, to, room, payload->at, payload->left);

		if (got == size) {
			*payload = op_cursor_over(to, size);
			return 0;
		}
		if (room == size || ZSTD_getErrorCode(got) != ZSTD_error_dstSize_tooSmall)
			return -EBADMSG;
	}
}

int opdb_block_unpack(struct opdb_codec *codec, const uint8_t *bytes, size_t size,
		      struct opdb_block *block)
{
	struct header header;

	if (memcmp(bytes, MAGIC, OP_MIN(size, MAGIC_SIZE)) != 0)
		return -EBADMSG;
	if (size < sizeof(header))
		return -ENODATA;
	memcpy(&header, bytes, sizeof(header));

	const uint8_t *stored = bytes + sizeof(header);
	size_t stored_size = le32toh(header.stored_size), full_size = le32toh(header.size);

	if (stored_size > full_size || full_size > OPDB_MAX_PAYLOAD)
		return -EBADMSG;
	if (stored_size > size - sizeof(header))
		return -ENODATA;
	if (le64toh(header.checksum) != checksum(&header, stored, stored_size))
		return -EBADMSG;
	*block = (struct opdb_block){
		.version = header.version,
		.type = header.type,
		.size = sizeof(header) + stored_size,
		.start = le64toh(header.start),
		.end = le64toh(header.end),
		.payload = op_cursor_over(stored, stored_size),
	};
	if (header.version > OPDB_VERSION || header.codec > CODEC_ZSTD)
		return -ENOTSUP;
	return header.codec == CODEC_ZSTD ? decompress(codec, &block->payload, full_size) : 0;
}

bool opdb_block_is_missized(const uint8_t *bytes, size_t size)
{
	struct header header;

	if (size < sizeof(header))
		return false;
	memcpy(&header, bytes, sizeof(header));
	size -= sizeof(header);
	header.stored_size = htole32((uint32_t)size);
	return le64toh(header.checksum) == checksum(&header, bytes + sizeof(header), size);
}

size_t opdb_block_seek(const uint8_t *bytes, size_t size)
{
	const uint8_t *found = size ? memmem(bytes + 1, size - 1, MAGIC, MAGIC_SIZE) : NULL;

	return found ? (size_t)(found - bytes) : size;
}
