/* The kernel's blocks and the ledger, with losses and floods that no test could ask of a kernel. */
#include <opscope/base.h>

#include "ext/mem/kmem.h"
#include "ext/mem/tables.h"
#include "tests/unit/unit.h"

#define KERNEL UINT64_C(0xffff888000000000)

/* In the order in which they are asked for. */
enum {
	KMALLOC,
	CACHE_ALLOC,
	KFREE,
};

enum {
	POOLS,
	TAGS,
};

static const struct mem_tables tables = { POOLS, TAGS, -1 };

static struct {
	int nr_sources;
	int64_t holds;
	uint64_t lost, now;
	uint64_t active, peak, allocations, frees, failures; /* of the pool */
	uint64_t tag_bytes, overflow_bytes, last_tag_time;
	struct mem_kmem *kmem;
} seen;

static const struct opd_tracepoint *find_tracepoint(struct opd_host *host, const char *name,
						    struct op_error *error)
{
	static const struct opd_raw_field fields[] = {
		{ .name = "call_site", .offset = 0, .size = 8 },
		{ .name = "ptr", .offset = 8, .size = 8 },
		{ .name = "bytes_alloc", .offset = 16, .size = 8 },
	};
	static const struct opd_tracepoint point = { .fields = fields, .nr_fields = 3 };

	(void)host, (void)error;
	return strstr(name, "_node") ? NULL : &point;
}

static int add_source(struct opd_host *host, const struct opd_source *source,
		      struct op_error *error)
{
	(void)host, (void)source, (void)error;
	return seen.nr_sources++;
}

static void emit_gauge(struct opd_host *host, int table, uint64_t time, const union opd_value *row)
{
	(void)host;
	if (table == POOLS) {
		seen.active = row[MEM_POOL_ACTIVE_BYTES].u;
		seen.peak = row[MEM_POOL_PEAK_BYTES].u;
		seen.allocations += row[MEM_POOL_ALLOCATIONS].u;
		seen.frees += row[MEM_POOL_FREES].u;
		seen.failures += row[MEM_POOL_FAILURES].u;
		return;
	}
	seen.last_tag_time = time;
	seen.tag_bytes += row[MEM_TAG_LIFETIME_BYTES].u;
	if (strcmp(row[MEM_TAG_TEXT].text, MEM_OVERFLOW) == 0)
		seen.overflow_bytes += row[MEM_TAG_LIFETIME_BYTES].u;
}

static void lose(struct opd_host *host, const char *cause, uint64_t records)
{
	(void)host, (void)cause;
	seen.lost += records;
}

static uint32_t keep_site(struct opd_host *host, uint32_t site)
{
	(void)host;
	seen.holds++;
	return site;
}

static uint32_t hold_stack(struct opd_host *host, const struct opd_stack *stack)
{
	return keep_site(host, (uint32_t)stack->addresses[0]);
}

static void release_site(struct opd_host *host, uint32_t site)
{
	(void)host, (void)site;
	seen.holds--;
}

static struct opd_host host = {
	.find_tracepoint = find_tracepoint,
	.add_source = add_source,
	.emit_gauge = emit_gauge,
	.lose = lose,
	.keep_site = keep_site,
	.hold_stack = hold_stack,
	.release_site = release_site,
};

static void start(void)
{
	assert_ok(mem_kmem_create(&seen.kmem, &host, &err));
	assert_ok(mem_kmem_attach(seen.kmem, &tables, OP_SEC, &err));
}

static void hit(int source, uint64_t site, uint64_t pointer, uint64_t size)
{
	const uint64_t raw[] = { site, pointer, size };
	const struct transient trans = {
		.source = source, .time = ++seen.now, .raw = raw, .raw_size = sizeof(raw)
	};

	mem_kmem_decode(seen.kmem, &trans);
}

static void finish(void)
{
	mem_kmem_tick(seen.kmem, ++seen.now);
	mem_kmem_free(seen.kmem);
	ck_assert_int_eq(seen.holds, 0);
}

START_TEST(frees_find_their_blocks)
{
	start();
	hit(KMALLOC, 1, KERNEL, 64);
	hit(CACHE_ALLOC, 2, KERNEL + 64, 192);
	hit(KFREE, 9, KERNEL, 0);
	hit(KFREE, 9, KERNEL + 4096, 0); /* from before the attach */
	hit(KFREE, 9, 0, 0);
	hit(KMALLOC, 1, 0, 1 << 20);
	hit(KMALLOC, 1, 16, 0);
	hit(KMALLOC, 1, KERNEL + 64, 32); /* so the block that was there has been freed */
	finish();
	ck_assert_uint_eq(seen.active, 32);
	ck_assert_uint_eq(seen.peak, 256);
	ck_assert_uint_eq(seen.allocations, 3);
	ck_assert_uint_eq(seen.frees, 3);
	ck_assert_uint_eq(seen.failures, 1);
	ck_assert_uint_eq(seen.lost, 0);
}
END_TEST

START_TEST(lost_frees_drop_the_blocks_that_they_may_have_freed)
{
	start();
	hit(KMALLOC, 1, KERNEL, 64);
	mem_kmem_gap(seen.kmem, KMALLOC, 50);
	hit(KMALLOC, 1, KERNEL + 64, 64);
	mem_kmem_tick(seen.kmem, seen.now);
	ck_assert_uint_eq(seen.active, 128);

	mem_kmem_gap(seen.kmem, KFREE, 100);
	hit(KMALLOC, 1, KERNEL + 128, 64);
	seen.now = 100;
	hit(KMALLOC, 1, KERNEL + 192, 8);
	finish();
	ck_assert_uint_eq(seen.active, 8);
	ck_assert_uint_eq(seen.lost, 3);
	ck_assert_uint_eq(seen.tag_bytes, 200);
}
END_TEST

START_TEST(a_change_is_not_dated_by_a_late_tick)
{
	start();
	hit(KMALLOC, 1, KERNEL, 64);
	seen.now = 30 * OP_SEC;
	finish();
	ck_assert_uint_eq(seen.tag_bytes, 64);
	ck_assert_uint_lt(seen.last_tag_time, OP_SEC);
}
END_TEST

START_TEST(floods_stop_at_the_ceilings)
{
	const uint64_t count = MEM_MAX_KERNEL_BLOCKS + 7;

	start();
	for (uint64_t i = 0; i < count; i++)
		hit(KMALLOC, i < MEM_MAX_TAGS + 5 ? i + 1 : 1, KERNEL + i * 8, 8);
	finish();
	ck_assert_uint_eq(seen.lost, 7);
	ck_assert_uint_eq(seen.tag_bytes, count * 8);
	ck_assert_uint_eq(seen.overflow_bytes, 40);
}
END_TEST

START_TEST(the_ledger_gives_known_tags_and_an_overflow_row_when_full)
{
	struct mem_ledger *ledger = mem_ledger_create(&host, &tables, OP_SEC);
	const uint32_t pool = mem_ledger_pool(ledger, "slab", 0, MEM_EXACT);
	const uint32_t first = mem_ledger_tag(ledger, pool, 0, "0");
	char name[16];

	for (int i = 0; i < MEM_MAX_TAGS + 3; i++) {
		snprintf(name, sizeof(name), "%d", i);
		mem_ledger_allocate(ledger, mem_ledger_tag(ledger, pool, 0, name),
				    (struct mem_amount){ 10, 1 }, 10);
	}
	ck_assert_uint_eq(mem_ledger_tag(ledger, pool, 0, "0"), first);
	mem_ledger_snapshot(ledger, 1);
	mem_ledger_free(ledger);
	ck_assert_uint_eq(seen.overflow_bytes, 30);
	ck_assert_uint_eq(seen.active, seen.tag_bytes);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, frees_find_their_blocks);
	tcase_add_test(tests, lost_frees_drop_the_blocks_that_they_may_have_freed);
	tcase_add_test(tests, a_change_is_not_dated_by_a_late_tick);
	tcase_add_test(tests, floods_stop_at_the_ceilings);
	tcase_add_test(tests, the_ledger_gives_known_tags_and_an_overflow_row_when_full);
}
