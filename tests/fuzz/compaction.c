/*
 * The files of a session, as fuzz_write_session() takes them, are compacted at some age. With room
 * for all, every sample that could be read before can be read afterwards.
 */
#include <opscope/file.h>

#include "libdb/block.h"
#include "libdb/compact.h"
#include "libdb/reader.h"
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

static uint64_t count_samples(const char *folder, uint64_t *newest)
{
	struct opdb_reader *reader;
	struct op_error err;
	char path[PATH_MAX];
	uint64_t samples = 0;

	op_path(path, "%s/samples/" OPDB_CURRENT, folder);
	fuzz_assert(opdb_reader_new(&reader, &err) == 0);
	opdb_reader_add(reader, path, &err);
	op_vec_each(extent, &reader->extents) {
		const struct opdb_count *counts;

		if (!opdb_has_counts(extent->type))
			continue;
		for (ssize_t i = opdb_read_counts(reader, extent, &counts, &err); i > 0; i--)
			samples += counts[i - 1].samples;
	}
	*newest = reader->reach.newest;
	opdb_reader_free(reader);
	return samples;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint64_t ages[] = { OPDB_HOUR, 3 * OPDB_HOUR, 2 * OPDB_DAY, 9 * OPDB_DAY };
	const struct opdb_budget ample = { UINT32_MAX, UINT64_MAX }, tight = { size, OPDB_DAY };
	const bool is_tight = size && data[0] / OP_COUNT_OF(ages) % 2;
	const uint64_t age = ages[size ? data[0] % OP_COUNT_OF(ages) : 0];
	const char *folder = fuzz_empty_folder();
	struct opdb_session_dir dir;
	struct op_error err = { 0 };
	uint64_t newest;

	fuzz_write_session(data, size);

	const uint64_t before = count_samples(folder, &newest);
	const uint64_t then = OP_MIN(newest, INT64_MAX);
	struct opdb_compaction compaction = { .dir = &dir,
					      .budget = is_tight ? tight : ample,
					      .present = { then, then + age } };

	fuzz_assert(opdb_dir_open(&dir, folder, &err) == 0 && opdb_dir_lock(&dir, &err) == 0);
	fuzz_assert(opdb_compact(&compaction, &err) == 0 || err.text[0]);
	opdb_dir_close(&dir);

	const uint64_t after = count_samples(folder, &newest);

	fuzz_assert(is_tight || after == before);
	return 0;
}
