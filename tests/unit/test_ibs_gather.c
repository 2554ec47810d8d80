/* The gatherer under floods larger than a recording in a test could hold. */
#include <malloc.h>

#include "ext/ibs/gather.h"
#include "ext/ibs/latency.h"
#include "ext/ibs/sharing.h"
#include "tests/unit/unit.h"

#define HOT UINT64_C(0x601040)
#define HEAP UINT64_C(0x7f0000000000)

static struct {
	const char *tables[3];
	int nr_tables;
	int64_t holds;
	uint64_t hot_samples, other_rows, loads, evicted;
	uint64_t now;
	struct ibs_gather *gather;
} seen;

static int declare_table(struct opd_host *host, const struct opd_table *table,
			 struct op_error *error)
{
	(void)host, (void)error;
	seen.tables[seen.nr_tables] = table->name;
	return seen.nr_tables++;
}

static void emit_gauge(struct opd_host *host, int table, uint64_t time, const union opd_value *row)
{
	(void)host, (void)time;
	if (strcmp(seen.tables[table], IBS_LOAD_TABLE) == 0)
		seen.loads += row[IBS_LOAD_SAMPLES].u;
	else if (strcmp(seen.tables[table], IBS_SIEVE_TABLE) == 0)
		seen.evicted += row[IBS_SIEVE_EVICTED_SAMPLES].u;
	else if (row[IBS_TOUCH_LINE].u == HOT)
		seen.hot_samples += row[IBS_TOUCH_SAMPLES].u;
	else
		seen.other_rows++;
}

static uint32_t keep_site(struct opd_host *host, uint32_t site)
{
	(void)host;
	seen.holds++;
	return site;
}

static uint32_t hold_site(struct opd_host *host, const struct transient *trans, unsigned int flags)
{
	(void)flags;
	return keep_site(host, (uint32_t)trans->pc);
}

static uint32_t hold_data_site(struct opd_host *host, uint32_t pid, uint64_t address)
{
	(void)address;
	return keep_site(host, pid);
}

static void release_site(struct opd_host *host, uint32_t site)
{
	(void)host, (void)site;
	seen.holds--;
}

static struct opd_host host = {
	.declare_table = declare_table,
	.emit_gauge = emit_gauge,
	.keep_site = keep_site,
	.hold_site = hold_site,
	.hold_data_site = hold_data_site,
	.release_site = release_site,
};

static void update(uint32_t thread, uint64_t address, uint32_t site)
{
	static const struct ibs_cpu cpu;
	const struct transient trans = {
		.pid = 1, .tid = 1 + thread, .cpu = thread, .time = ++seen.now, .pc = site
	};
	const struct ibs_op op = {
		.flags = IBS_MEMORY | IBS_LOAD | IBS_STORE | IBS_L1_MISS,
		.address = address,
		.level = IBS_LEVEL_DRAM,
		.miss_latency = 300,
		.width = 8,
	};

	if (ibs_gather_op(seen.gather, &cpu, &trans, site, &op, &err) < 0)
		ck_abort_msg("%s", err.text);
}

/* Every 16th cold line changes hands too. One in 5000 is followed by the hot line. */
static void flood(uint64_t from, uint64_t to)
{
	for (uint64_t line = from; line < to; line++) {
		const uint32_t site = (uint32_t)(line / 16 % 70000 + 1), side = line / 5000 % 2;

		for (uint32_t turn = 0; turn < (line % 16 ? 1 : 3); turn++)
			update(turn % 2, HEAP + line * IBS_LINE_SIZE, site);
		if (line % 5000 == 0)
			update(side, HOT + UINT64_C(8) * side, 1);
	}
}

static size_t memory_in_use(void)
{
	const struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}

START_TEST(a_hot_line_survives_millions_of_cold_ones_in_level_memory)
{
	const uint64_t lines = 3000000;
	const size_t at_first = memory_in_use();

	assert_ok(ibs_gather_new(&seen.gather, &host, &err));
	flood(0, lines / 2);

	const size_t halfway = memory_in_use();

	flood(lines / 2, lines);
	ck_assert_uint_le(memory_in_use(), halfway + 65536);
	ck_assert_uint_le(halfway - at_first, 9 << 20);
	assert_ok(ibs_gather_tick(seen.gather, seen.now, &err));
	ibs_gather_free(seen.gather);

	ck_assert_uint_ge(seen.hot_samples, lines / 5000 * 98 / 100);
	ck_assert_uint_eq(seen.other_rows, 0);
	/* One sample of each line that changed hands, if it got a place in time. */
	ck_assert_uint_gt(seen.evicted, lines / 16 / 2);
	ck_assert_uint_le(seen.evicted, lines / 16);
	ck_assert_uint_eq(seen.loads, seen.now);
	ck_assert_int_eq(seen.holds, 0);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_hot_line_survives_millions_of_cold_ones_in_level_memory);
}
