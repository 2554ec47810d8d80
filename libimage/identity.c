/*
 * The digest is stored in sessions, so this recipe is a format: the 128-bit XXH3 of the whole
 * file if it is no larger than the budget, and otherwise of a budget's worth of 16 KiB pieces at
 * even distances, from its first byte to its last.
 */
#include <inttypes.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "libimage/elf.h"

#define PIECE_SIZE 16384
/* Beside a build-id the digest is only a guard. Without one it is all that there is. */
#define GUARD_BUDGET (UINT64_C(1) << 20)
#define CONTENT_BUDGET (UINT64_C(64) << 20)

static uint64_t piece_offset(uint64_t size, uint64_t budget, uint64_t piece)
{
	uint64_t last = budget / PIECE_SIZE - 1;

	if (size <= budget)
		return piece * PIECE_SIZE;
	return piece == last ? size - PIECE_SIZE : (size - PIECE_SIZE) / last * piece;
}

int opimg_identify(const struct opimg *image, struct opimg_identity *identity, struct op_error *err)
{
	uint64_t budget = image->build_id[0] ? GUARD_BUDGET : CONTENT_BUDGET;
	uint8_t bytes[PIECE_SIZE];
	XXH3_state_t state;

	XXH3_128bits_reset(&state);
	for (uint64_t piece = 0; piece * PIECE_SIZE < OP_MIN(image->size, budget); piece++) {
		uint64_t offset = piece_offset(image->size, budget, piece);
		size_t size = OP_MIN(sizeof(bytes), image->size - offset);

		if (opimg_read(image, bytes, size, offset) != size)
			return op_fail(err, EIO, "it has shrunk or cannot be read");
		XXH3_128bits_update(&state, bytes, size);
	}

	XXH128_hash_t hash = XXH3_128bits_digest(&state);

	snprintf(identity->digest, sizeof(identity->digest), "%016" PRIx64 "%016" PRIx64,
		 hash.high64, hash.low64);
	memcpy(identity->build_id, image->build_id, sizeof(identity->build_id));
	identity->size = image->size;
	return 0;
}
