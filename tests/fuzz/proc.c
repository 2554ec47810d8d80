/*
 * A text of the kernel's, read as each of these: a process's maps, slabinfo, vmallocinfo, allocinfo
 * and a tracepoint's format. The first four have fixed paths, so their readers are included whole.
 */
#include "daemon/proc.c"  /* NOLINT(bugprone-suspicious-include) */
#include "ext/mem/proc.c" /* NOLINT(bugprone-suspicious-include) */
#include "ext/sched/sources.h"
#include "libop/trace_format.h"
#include "tests/fuzz/fuzz.h"

static void read_as_maps(const uint8_t *data, size_t size)
{
	OP_AUTO_FREE char *text = fuzz_text(data, size);
	struct opd_mmap mmap;

	if (parse_map(text, &mmap))
		fuzz_assert(mmap.path + strlen(mmap.path) <= text + size);
}

static void read_as_pool(const uint8_t *data, size_t size,
			 bool (*take)(struct mem_pool_reading *pool, const struct words *words))
{
	OP_AUTO(mem_reading_free) struct mem_reading reading = { 0 };
	OP_AUTO_FREE char *text = fuzz_text(data, size);
	struct words words;

	for (struct op_lines lines = { .rest = text }; next_words(&lines, &words);)
		take(reading.pools, &words);
}

static void read_as_format(const uint8_t *data, size_t size)
{
	OP_AUTO(op_trace_formats_free) struct op_trace_formats formats = { 0 };
	OP_AUTO_FREE char *text = fuzz_text(data, size);
	const struct transient trans = { .raw = data, .raw_size = (uint32_t)size };
	struct op_error err;
	const struct opd_tracepoint *point =
		op_trace_format_parse(&formats, "some:point", text, size % 2, &err);

	if (!point)
		return;
	sched_parse_states(point->print_format);
	for (size_t i = 0; i < point->nr_fields; i++)
		opd_raw_number(&trans, &point->fields[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_as_maps(data, size);
	read_as_pool(data, size, take_cache);
	read_as_pool(data, size, take_area);
	read_as_pool(data, size, take_alloc_tag);
	read_as_format(data, size);
	return 0;
}
