/* The leaks view: stacks whose live bytes keep growing, and stacks that held some at exit. */
#include "trend.h"
#include "view.h"

struct leak {
	const char *pool, *tag;
	uint64_t site;

	double growth;
	bool is_live; /* it grows in a process that has not ended */
	uint64_t live_bytes, left_bytes, count;
};

struct search {
	struct mem_books books;
	struct op_table leaks;
	struct op_table stacked_pools;
	struct op_table series;
	struct mem_trend *trends; /* of each series */
	uint64_t last_change;
	size_t nr_changes; /* snapshots with a row, after the beginning of the judged time */
};

static const struct opd_field columns[] = {
	{ "verdict", OPD_TEXT, NULL },	     { "bytes", OPD_UINT, "bytes" },
	{ "count", OPD_UINT, NULL },	     { "growth", OPD_REAL, "bytes/s" },
	{ "live_bytes", OPD_UINT, "bytes" }, { "left_bytes", OPD_UINT, "bytes" },
	{ "pool", OPD_TEXT, NULL },	     { "app", OPD_TEXT, "path" },
	{ "tag", OPD_TEXT, NULL },	     { "stack", OPD_SITE, NULL },
};

static void end_table(struct search *search)
{
	op_table_free(&search->series);
	free(op_take(&search->trends));
}

static void free_search(struct search *search)
{
	end_table(search);
	op_table_free(&search->leaks);
	op_table_free(&search->stacked_pools);
	mem_books_free(&search->books);
}

/* Each is judged over its own time: from its first block to its program's exit, at the most. */
static void begin_trend(struct search *search, const struct mem_series *series)
{
	const struct mem_books *books = &search->books;
	const uint64_t end = OP_MIN(books->to, mem_books_run(books, &series->key)->last_time);

	mem_trend_begin(&search->trends[op_table_id(&search->series, series)],
			OP_MAX(books->from, series->first_time), series->exit_time ?: end);
}

static int follow_row(void *arg, const struct mem_row *row)
{
	struct search *search = arg;
	const struct mem_series *series = op_table_find(&search->series, &row->key);
	const struct mem_point point = { row->time, row->figures.of[MEM_TAG_ACTIVE_BYTES] };

	if (row->time > OP_MAX(search->last_change, search->books.from)) {
		search->last_change = row->time;
		search->nr_changes++;
	}
	if (series && row->time != series->exit_time)
		mem_trend_add(&search->trends[op_table_id(&search->series, series)], point);
	return 0;
}

static uint64_t left_since(const struct mem_books *books, const struct mem_series *series,
			   enum mem_tag_field field)
{
	return series->after.of[field] - (books->query.is_delta ? series->before.of[field] : 0);
}

static int judge(struct search *search, const struct mem_series *series)
{
	const struct mem_books *books = &search->books;
	const struct leak key = { series->key.pool, series->key.tag, .site = series->key.site };
	const bool is_current = mem_books_run(books, &series->key)->is_last;
	const uint64_t live = is_current ? series->after.of[MEM_TAG_ACTIVE_BYTES] : 0;
	const uint64_t left = left_since(books, series, MEM_TAG_LEFT_BYTES);
	struct mem_trend *trend = &search->trends[op_table_id(&search->series, series)];
	const double growth = mem_trend_growth(trend, series->exit_time ? left : live);

	if (!left && growth <= 0)
		return 0;

	struct leak *leak = op_table_get(&search->leaks, &key);

	if (!leak)
		return op_nomem(books->err);
	leak->growth += growth;
	leak->is_live |= growth > 0 && !series->exit_time;
	leak->live_bytes += live;
	leak->left_bytes += left;
	leak->count += left_since(books, series, MEM_TAG_LEFT_COUNT) +
		       (is_current ? mem_or_zero(series->after.of[MEM_TAG_ACTIVE_COUNT]) : 0);
	return 0;
}

/* What overflowed was booked on no stack. */
static bool repeats_stacks(const struct search *search, const struct mem_series *tag)
{
	return op_table_find(&search->stacked_pools, &tag->key.pool) &&
	       strcmp(tag->key.tag, MEM_OVERFLOW) != 0;
}

static int search_table(struct search *search, const struct opd_table *table)
{
	struct op_error *err = search->books.err;
	const bool has_stacks = table == &mem_stacks_table;

	end_table(search);
	if (mem_books_read(&search->books, table, &search->series) < 0)
		return op_failure(err->code);
	search->trends = calloc(search->series.count + 1, sizeof(*search->trends));
	if (!search->trends)
		return op_nomem(err);
	op_table_each(struct mem_series, series, &search->series)
		begin_trend(search, series);
	if (mem_books_each_row(&search->books, table, follow_row, search) < 0)
		return op_failure(err->code);
	op_table_each(struct mem_series, series, &search->series) {
		if (has_stacks && !op_table_get(&search->stacked_pools, &series->key.pool))
			return op_nomem(err);
		if ((has_stacks || !repeats_stacks(search, series)) && judge(search, series) < 0)
			return op_failure(err->code);
	}
	return 0;
}

static uint64_t bytes_of(const struct leak *leak)
{
	return leak->live_bytes + leak->left_bytes;
}

static int compare_leaks(const void *first, const void *second)
{
	const struct leak *a = first, *b = second;

	return OP_COMPARE(b->growth, a->growth)
		       ?: OP_COMPARE(bytes_of(b), bytes_of(a)) ?: OP_COMPARE(a->site, b->site);
}

static const char *verdict_of(const struct leak *leak)
{
	if (leak->is_live)
		return "growing";
	return leak->growth > 0 ? "grew until exit" : "left at exit";
}

static int add_leak(const struct mem_books *books, const struct leak *leak)
{
	struct opd_frame frame;
	char name[MEM_TAG_NAME_SIZE];

	if (bytes_of(leak) < books->query.min_bytes || leak->count < books->query.min_count)
		return 0;
	if (mem_books_describe(books, leak->site, &frame) < 0)
		return op_failure(books->err->code);

	const union opd_value row[OP_COUNT_OF(columns)] = {
		{ .text = verdict_of(leak) },
		{ .u = bytes_of(leak) },
		{ .u = leak->count ?: OPD_NO_VALUE.u },
		leak->growth > 0 ? (union opd_value){ .real = leak->growth } : OPD_NO_VALUE,
		{ .u = leak->live_bytes },
		{ .u = leak->left_bytes },
		{ .text = leak->pool },
		{ .text = frame.app },
		{ .text = mem_tag_name(name, books->report, leak->tag, &frame) },
		{ .u = leak->site },
	};

	return books->report->add_row(books->report, row, books->err);
}

/* That nothing grows is said only if growth could have been seen. */
static void note_silences(const struct search *search)
{
	struct opd_report *report = search->books.report;
	const bool can_judge = search->nr_changes >= MEM_MIN_RISES;

	if (!search->leaks.count)
		report->note(report, "Nothing %swas left at an exit.",
			     can_judge ? "keeps growing, and nothing " : "");
	if (!can_judge)
		report->note(
			report,
			"Memory changed in %zu snapshot%s of this time, and growth shows only "
			"over %d or more. Judge a longer time, or record with a shorter every=.",
			search->nr_changes, search->nr_changes == 1 ? "" : "s", MEM_MIN_RISES);
}

static int show_leaks(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(free_search)
	struct search search = {
		.leaks = OP_MAP(struct leak, growth),
		.stacked_pools = OP_SET(const char *),
	};

	if (mem_books_open(&search.books, report, err) < 0 ||
	    search_table(&search, &mem_stacks_table) < 0 ||
	    search_table(&search, &mem_tags_table) < 0 ||
	    report->set_columns(report, columns, OP_COUNT_OF(columns), err) < 0)
		return op_failure(err->code);
	mem_books_note_times(&search.books, "Judged");
	note_silences(&search);
	if (!search.leaks.count)
		return 0;
	qsort(search.leaks.entries, search.leaks.count, sizeof(struct leak), compare_leaks);
	op_table_each(struct leak, leak, &search.leaks)
		if (add_leak(&search.books, leak) < 0)
			return op_failure(err->code);
	return 0;
}

const struct opd_ext_view mem_leaks_view = {
	.size = sizeof(mem_leaks_view),
	.name = "leaks",
	.description = "Stacks whose live bytes keep growing, or remain at exit",
	.run = show_leaks,
	.arguments = MEM_ARGUMENTS,
};
