/* The files of a session, in the form that fuzz_write_files() takes. Checksums are made right. */
#include <endian.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "libdb/block.h"
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

#define STORED_SIZE_AT 8
#define CHECKSUM_AT 32

static void mend_checksums(uint8_t *bytes, size_t size)
{
	for (size_t step; size >= OPDB_HEADER_SIZE; bytes += step, size -= step) {
		uint32_t stored;

		memcpy(&stored, bytes + STORED_SIZE_AT, sizeof(stored));
		step = OPDB_HEADER_SIZE + (size_t)le32toh(stored);
		if (step > size)
			return;

		const uint64_t seed = XXH3_64bits(bytes, CHECKSUM_AT);
		const uint64_t sum = htole64(
			XXH3_64bits_withSeed(bytes + OPDB_HEADER_SIZE, le32toh(stored), seed));

		memcpy(bytes + CHECKSUM_AT, &sum, sizeof(sum));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *folder = fuzz_empty_folder();

	fuzz_write_files(FUZZ_SESSION, data, size, mend_checksums);
	fuzz_report(folder, size);
	return 0;
}
