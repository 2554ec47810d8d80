/*
 * The digest is stored in sessions, so this recipe is a format: the 128-bit XXH3 of the whole
 * file if it is no larger than all the pieces together, and otherwise of pieces at even distances,
 * from its first byte to its last. Pieces are few because each may cost a disk a seek.
 */
#include <inttypes.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "libimage/elf.h"

struct recipe {
	uint64_t nr_pieces, piece_size;
};

/* Beside a build-id the digest is only a guard. Without one it is all that there is. */
static const struct recipe as_guard = { 64, 16 << 10 }, as_identity = { 256, 128 << 10 };

static bool hash_range(XXH3_state_t *state, const struct opimg *image, uint64_t offset,
		       uint64_t size)
{
	uint8_t bytes[64 << 10];

	for (uint64_t done = 0, step; done < size; done += step) {
		step = OP_MIN(sizeof(bytes), size - done);
		if (opimg_read(image, bytes, step, offset + done) != step)
			return false;
		XXH3_128bits_update(state, bytes, step);
	}
	return true;
}

static bool hash_content(XXH3_state_t *state, const struct opimg *image, struct recipe recipe)
{
	if (image->size <= recipe.nr_pieces * recipe.piece_size)
		return hash_range(state, image, 0, image->size);

	uint64_t last = image->size - recipe.piece_size, distance = last / (recipe.nr_pieces - 1);

	for (uint64_t i = 0; i < recipe.nr_pieces - 1; i++)
		if (!hash_range(state, image, i * distance, recipe.piece_size))
			return false;
	return hash_range(state, image, last, recipe.piece_size);
}

int opimg_identify(const struct opimg *image, struct opimg_identity *identity, struct op_error *err)
{
	XXH3_state_t state;

	XXH3_128bits_reset(&state);
	if (!hash_content(&state, image, image->build_id[0] ? as_guard : as_identity))
		return op_fail(err, EIO, "it has shrunk or cannot be read");

	XXH128_hash_t hash = XXH3_128bits_digest(&state);

	snprintf(identity->digest, sizeof(identity->digest), "%016" PRIx64 "%016" PRIx64,
		 hash.high64, hash.low64);
	memcpy(identity->build_id, image->build_id, sizeof(identity->build_id));
	identity->size = image->size;
	return 0;
}
