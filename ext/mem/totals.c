/*
 * Series of one run stood side by side, so their levels and peaks add up. Runs came one after
 * another, so the highest peak stands, and only the last run's levels. Deltas always add up.
 */
#include "totals.h"

#define BIT(field) (UINT64_C(1) << (field))

/* Sets of a table's fields. */
struct shape {
	const struct opd_table *table;
	uint64_t levels, peaks, extremes;
};

static const struct shape pool_shape = {
	.table = &mem_pools_table,
	.levels = BIT(MEM_POOL_SIZE) | BIT(MEM_POOL_FREE) | BIT(MEM_POOL_ACTIVE_BYTES),
	.peaks = BIT(MEM_POOL_PEAK_BYTES),
};

static const struct shape tag_shape = {
	.table = &mem_tags_table,
	.levels = BIT(MEM_TAG_ACTIVE_BYTES) | BIT(MEM_TAG_ACTIVE_COUNT),
	.peaks = BIT(MEM_TAG_PEAK_BYTES) | BIT(MEM_TAG_PEAK_COUNT),
	.extremes = BIT(MEM_TAG_LARGEST),
};

static void combine(struct mem_figures *sum, const struct mem_figures *more, uint64_t highest)
{
	for (size_t i = 0; i < OP_COUNT_OF(sum->of); i++) {
		const uint64_t a = mem_or_zero(sum->of[i]), b = more->of[i];

		if (b != OPD_NO_VALUE.u)
			sum->of[i] = highest & BIT(i) ? OP_MAX(a, b) : a + b;
	}
}

static void clear(struct mem_figures *figures, uint64_t fields)
{
	for (size_t i = 0; i < OP_COUNT_OF(figures->of); i++)
		if (fields & BIT(i) && figures->of[i] != OPD_NO_VALUE.u)
			figures->of[i] = 0;
}

static int add(struct op_table *totals, const struct mem_total *part, uint64_t highest,
	       struct op_error *err)
{
	struct mem_total *total = op_table_get(totals, part);

	if (!total)
		return op_nomem(err);
	if (!total->basis) {
		*total = *part;
		return 0;
	}
	combine(&total->before, &part->before, highest);
	combine(&total->after, &part->after, highest);
	if (strcmp(total->basis, MEM_EXACT) == 0)
		total->basis = part->basis;
	total->is_bound |= part->is_bound;
	return 0;
}

static int add_series(struct mem_books *books, const struct shape *shape,
		      const struct mem_series *series, struct op_table *by_run)
{
	const struct mem_run *run = mem_books_run(books, &series->key);
	struct mem_total part = {
		.pool = series->key.pool,
		.tag = series->key.tag,
		.run = series->key.run,
		.basis = series->basis,
		.before = series->before,
		.after = series->after,
	};

	if (mem_books_describe(books, series->key.site, &part.frame) < 0)
		return op_failure(books->err->code);
	part.app = part.frame.app;
	part.place = series->key.site && shape == &tag_shape ? part.frame.place + 1 : 0;
	part.is_bound = op_table_find(by_run, &part);
	if (!books->query.is_delta)
		part.before = (struct mem_figures){ 0 };
	clear(&part.before, run->was_last ? 0 : shape->levels);
	clear(&part.after, run->is_last ? 0 : shape->levels);
	return add(by_run, &part, shape->extremes, books->err);
}

static int add_up(struct mem_books *books, const struct shape *shape, struct op_table *totals)
{
	OP_AUTO(op_table_free) struct op_table all = { 0 };
	OP_AUTO(op_table_free) struct op_table by_run = OP_MAP(struct mem_total, frame);

	*totals = OP_MAP(struct mem_total, run);
	if (mem_books_read(books, shape->table, &all) < 0)
		return op_failure(books->err->code);
	op_table_each(struct mem_series, series, &all)
		if (add_series(books, shape, series, &by_run) < 0)
			return op_failure(books->err->code);
	op_table_each(struct mem_total, part, &by_run)
		if (add(totals, part, shape->extremes | shape->peaks, books->err) < 0)
			return op_failure(books->err->code);
	return 0;
}

int mem_totals_of_pools(struct mem_books *books, struct op_table *totals)
{
	return add_up(books, &pool_shape, totals);
}

int mem_totals_of_tags(struct mem_books *books, struct op_table *totals)
{
	return add_up(books, &tag_shape, totals);
}

const char *mem_total_peak_is(const struct mem_total *total)
{
	if (strcmp(total->basis, MEM_POLLED) == 0)
		return "at least";
	if (total->is_bound)
		return "at most";
	return strcmp(total->basis, MEM_EXACT) == 0 ? "exact" : "about";
}

union opd_value mem_total_level(const struct mem_total *total, size_t field)
{
	const uint64_t after = total->after.of[field];

	if (after == OPD_NO_VALUE.u)
		return OPD_NO_VALUE;
	return (union opd_value){ .u = after - mem_or_zero(total->before.of[field]) };
}

bool mem_level_reaches(union opd_value level, uint64_t threshold)
{
	return (level.i < 0 ? -level.u : mem_or_zero(level.u)) >= threshold;
}

union opd_value mem_total_figure(const struct mem_books *books, const struct mem_total *total,
				 size_t field)
{
	if (books->query.is_delta && total->before.of[field] == total->after.of[field])
		return OPD_NO_VALUE;
	return (union opd_value){ .u = total->after.of[field] };
}
