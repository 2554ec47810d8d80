/* The memory-pools view, and the same figures as notes above the memory view. */
#include <inttypes.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "totals.h"
#include "view.h"

#define MAX_NOTES 6

enum column {
	POOL,
	SIZE,
	FREE,
	ACTIVE_BYTES,
	PEAK_BYTES,
	PEAK_IS,
	ALLOCATIONS,
	FREES,
	FAILURES,
	APP,
	NR_COLUMNS
};

static const struct opd_field columns[NR_COLUMNS] = {
	[POOL] = { "pool", OPD_TEXT, NULL },
	[SIZE] = { "size", OPD_UINT, "bytes" },
	[FREE] = { "free", OPD_UINT, "bytes" },
	[ACTIVE_BYTES] = { "active_bytes", OPD_INT, "bytes" },
	[PEAK_BYTES] = { "peak_bytes", OPD_UINT, "bytes" },
	[PEAK_IS] = { "peak_is", OPD_TEXT, NULL },
	[ALLOCATIONS] = { "allocations", OPD_UINT, NULL },
	[FREES] = { "frees", OPD_UINT, NULL },
	[FAILURES] = { "failures", OPD_UINT, NULL },
	[APP] = { "app", OPD_TEXT, "path" },
};

static union opd_value calls(const struct mem_total *pool, enum mem_pool_field field)
{
	return strcmp(pool->basis, MEM_POLLED) == 0 ? OPD_NO_VALUE : mem_total_level(pool, field);
}

static void fill_row(const struct mem_books *books, const struct mem_total *pool,
		     union opd_value row[NR_COLUMNS])
{
	row[POOL].text = pool->pool;
	row[SIZE] = mem_total_figure(books, pool, MEM_POOL_SIZE);
	row[FREE] = mem_total_figure(books, pool, MEM_POOL_FREE);
	if (row[SIZE].u != OPD_NO_VALUE.u || row[FREE].u != OPD_NO_VALUE.u) {
		row[SIZE].u = pool->after.of[MEM_POOL_SIZE];
		row[FREE].u = pool->after.of[MEM_POOL_FREE];
	}
	row[ACTIVE_BYTES] = mem_total_level(pool, MEM_POOL_ACTIVE_BYTES);
	row[PEAK_BYTES] = mem_total_figure(books, pool, MEM_POOL_PEAK_BYTES);
	row[PEAK_IS].text = mem_total_peak_is(pool);
	row[ALLOCATIONS] = calls(pool, MEM_POOL_ALLOCATIONS);
	row[FREES] = calls(pool, MEM_POOL_FREES);
	row[FAILURES] = calls(pool, MEM_POOL_FAILURES);
	row[APP].text = pool->app;
}

static int compare_pools(const void *first, const void *second)
{
	const struct mem_total *a = first, *b = second;
	const uint64_t x = mem_or_zero(a->after.of[MEM_POOL_PEAK_BYTES]);
	const uint64_t y = mem_or_zero(b->after.of[MEM_POOL_PEAK_BYTES]);

	return OP_COMPARE(y, x) ?: strcmp(a->pool, b->pool) ?: strcmp(a->app, b->app);
}

static int read_pools(struct mem_books *books, struct op_table *pools)
{
	if (mem_totals_of_pools(books, pools) < 0)
		return op_failure(books->err->code);
	if (pools->count)
		qsort(pools->entries, pools->count, pools->entry_size, compare_pools);
	return 0;
}

static void note_pool(struct mem_books *books, const struct mem_total *pool)
{
	static const char *const words[NR_COLUMNS] = {
		[SIZE] = "in all",
		[FREE] = "free",
		[PEAK_BYTES] = "at its peak",
		[ALLOCATIONS] = "allocations",
		[FREES] = "frees",
		[FAILURES] = "failures",
	};
	union opd_value row[NR_COLUMNS];
	char line[NR_COLUMNS * 48] = "", size[OP_SIZE_TEXT];
	size_t used = 0;

	fill_row(books, pool, row);
	for (enum column i = 0; i < NR_COLUMNS; i++) {
		if (!words[i] || row[i].u == OPD_NO_VALUE.u)
			continue;
		if (columns[i].unit)
			used += (size_t)snprintf(line + used, sizeof(line) - used, ", %s %s",
						 op_format_size(size, row[i].u), words[i]);
		else
			used += (size_t)snprintf(line + used, sizeof(line) - used,
						 ", %" PRIu64 " %s", row[i].u, words[i]);
	}
	books->report->note(books->report, "Pool %s%s%s (%s)%s.", pool->pool,
			    *pool->app ? " of " : "", op_basename(pool->app), pool->basis, line);
}

int mem_note_pools(struct mem_books *books)
{
	OP_AUTO(op_table_free) struct op_table pools = { 0 };

	if (read_pools(books, &pools) < 0)
		return op_failure(books->err->code);
	for (uint32_t i = 0; i < OP_MIN(pools.count, MAX_NOTES); i++)
		note_pool(books, op_table_at(&pools, i));
	if (pools.count > MAX_NOTES)
		books->report->note(books->report, "--view=memory-pools lists all %u pools.",
				    pools.count);
	return 0;
}

static int show_pools(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(mem_books_free) struct mem_books books = { 0 };
	OP_AUTO(op_table_free) struct op_table pools = { 0 };
	union opd_value row[NR_COLUMNS];

	if (mem_books_open(&books, report, err) < 0 || read_pools(&books, &pools) < 0 ||
	    report->set_columns(report, columns, NR_COLUMNS, err) < 0)
		return op_failure(err->code);
	if (books.query.min_count)
		return op_fail(err, EINVAL, "a pool has no count of blocks; give min=SIZE");
	mem_books_note_times(&books, "Changes");
	op_table_each(struct mem_total, pool, &pools) {
		fill_row(&books, pool, row);
		if (mem_level_reaches(row[ACTIVE_BYTES], books.query.min_bytes) &&
		    report->add_row(report, row, err) < 0)
			return op_failure(err->code);
	}
	return 0;
}

const struct opd_ext_view mem_pools_view = {
	.size = sizeof(mem_pools_view),
	.name = "memory-pools",
	.description = "Memory pools: their size, and their calls",
	.run = show_pools,
	.arguments = "from=TIME,to=TIME,min=SIZE,pool=NAME",
};
