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

struct reading {
	uint64_t samples, newest;
	size_t nr_missing_files;
};

static struct reading read_session(const char *folder)
{
	struct opdb_reader *reader;
	struct op_error err;
	char path[PATH_MAX];
	struct reading reading = { 0 };

	op_path(path, "%s/samples/" OPDB_CURRENT, folder);
	fuzz_assert(opdb_reader_new(&reader, &err) == 0);
	opdb_reader_add(reader, path, &err);
	op_vec_each(extent, &reader->extents) {
		const struct opdb_count *counts;

		if (!opdb_has_counts(extent->type))
			continue;
		for (ssize_t i = opdb_read_counts(reader, extent, &counts, &err); i > 0; i--)
			reading.samples += counts[i - 1].samples;
	}
	op_vec_each(damage, &reader->damage)
		reading.nr_missing_files += damage->code == ENOENT;
	reading.newest = reader->reach.newest;
	opdb_reader_free(reader);
	return reading;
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

	fuzz_write_session(data, size);

	const struct reading before = read_session(folder);
	const uint64_t then = OP_MIN(before.newest, INT64_MAX);
	struct opdb_compaction compaction = { .dir = &dir,
					      .budget = is_tight ? tight : ample,
					      .present = { then, then + age } };

	fuzz_assert(opdb_dir_open(&dir, folder, &err) == 0 && opdb_dir_lock(&dir, &err) == 0);
	fuzz_assert(opdb_compact(&compaction, &err) == 0 || err.text[0]);
	opdb_dir_close(&dir);

	const struct reading after = read_session(folder);

	/* A journal that points into another's files loses them with it, and says so. */
	fuzz_assert(is_tight || after.samples == before.samples ||
		    after.nr_missing_files > before.nr_missing_files);
	return 0;
}
