#include "books.h"

#include <strings.h>

_Static_assert((int)MEM_NR_POOL_FIELDS <= (int)MEM_NR_TAG_FIELDS, "mem_figures holds either row");

struct walk {
	struct mem_books *books;
	const struct opd_table *table;
	bool takes_all; /* whatever the query says */
	int (*visit)(void *arg, const struct mem_row *row);
	void *arg;
};

/* Each file has its own copy of a table. */
static bool is_of_pools(const struct opd_table *table)
{
	return table->nr_fields == MEM_NR_POOL_FIELDS;
}

static bool is_wanted(const struct mem_books *books, const char *pool)
{
	return !*books->query.pool || strcasecmp(books->query.pool, pool) == 0;
}

static int take_values(void *arg, const union opd_value *values)
{
	const struct walk *walk = arg;
	const bool is_pool = is_of_pools(walk->table);
	struct mem_row row = {
		.key.run = values[is_pool ? MEM_POOL_RUN : MEM_TAG_RUN].u,
		.key.id = values[is_pool ? MEM_POOL_ID : MEM_TAG_ID].u,
		.key.site = values[is_pool ? MEM_POOL_SITE : MEM_TAG_SITE].u,
		.key.pool = values[is_pool ? MEM_POOL_NAME : MEM_TAG_POOL].text,
		.key.tag = is_pool ? "" : values[MEM_TAG_TEXT].text,
		.basis = values[is_pool ? MEM_POOL_BASIS : MEM_TAG_BASIS].text,
		.time = values[walk->table->nr_fields].u,
	};

	if (!walk->takes_all &&
	    (row.time > walk->books->to || !is_wanted(walk->books, row.key.pool)))
		return 0;
	for (size_t i = 1 + (is_pool ? MEM_POOL_BASIS : MEM_TAG_BASIS); i < walk->table->nr_fields;
	     i++)
		row.figures.of[i] = values[i].u;
	return walk->visit(walk->arg, &row);
}

static int walk_table(struct walk *walk)
{
	struct opd_report *report = walk->books->report;
	const struct opd_table *table = walk->table;
	const char *names[MEM_NR_TAG_FIELDS + 2] = { 0 };

	if (!report->has(report, table->name))
		return 0;
	for (size_t i = 0; i < table->nr_fields; i++)
		names[i] = table->fields[i].name;
	names[table->nr_fields] = "time";
	return report->expect(report, table, walk->books->err)
		       ?: report->each_level(report, table->name, names, take_values, walk,
					     walk->books->err);
}

int mem_books_each_row(struct mem_books *books, const struct opd_table *table,
		       int (*visit)(void *arg, const struct mem_row *row), void *arg)
{
	return walk_table(&(struct walk){ books, table, false, visit, arg });
}

/* ---- Runs and times ---- */

static int note_run(void *arg, const struct mem_row *row)
{
	struct mem_books *books = arg;
	const struct mem_run key = { .pool = row->key.pool, .run = row->key.run };
	const uint32_t known = books->runs.count;
	struct mem_run *run = op_table_get(&books->runs, &key);

	if (!run)
		return op_nomem(books->err);
	if (books->runs.count > known || row->time < run->first_time)
		run->first_time = row->time;
	/* What a polled pool holds at its first reading is no change. */
	if (strcmp(row->basis, MEM_POLLED) == 0)
		run->from = run->first_time;
	run->last_time = OP_MAX(run->last_time, row->time);
	books->start = OP_MIN(books->start, row->time);
	books->end = OP_MAX(books->end, row->time);
	return 0;
}

static double seconds(uint64_t ns)
{
	return (double)ns / OP_SEC;
}

static uint64_t find_time(const struct mem_books *books, struct mem_moment moment)
{
	const uint64_t offset = OP_MIN(moment.offset, books->end - books->start);

	return moment.is_from_end ? books->end - offset : books->start + offset;
}

static int find_times(struct mem_books *books)
{
	const struct mem_query *query = &books->query;
	const uint64_t length = books->end - books->start;

	books->from = find_time(books, query->from);
	books->to = find_time(books, query->to);
	if ((!query->from.is_from_end && query->from.offset > length) ||
	    (query->to.is_from_end && query->to.offset > length))
		return op_fail(books->err, ERANGE,
			       "the snapshots span only %.3f s; give times within that",
			       seconds(length));
	if (books->from > books->to)
		return op_fail(
			books->err, ERANGE, "from= is at %.3f s, after to= at %.3f s; swap them",
			seconds(books->from - books->start), seconds(books->to - books->start));
	return 0;
}

/* Runs are in the order of their arrival, which holds even across a reboot. */
static void rank_runs(struct mem_books *books)
{
	op_table_each(struct mem_run, run, &books->runs) {
		const uint64_t first_reading = run->from;
		bool is_first = true;

		run->was_last = run->is_last = true;
		op_table_each(struct mem_run, other, &books->runs) {
			if (other->run == run->run)
				run->last_time = OP_MAX(run->last_time, other->last_time);
			if (other->pool != run->pool)
				continue;
			is_first &= other >= run;
			run->was_last &= other <= run || other->first_time > books->from;
			run->is_last &= other <= run || other->first_time > books->to;
		}
		run->from = is_first ? OP_MAX(books->from, first_reading) : books->from;
	}
}

static int check_pool(const struct mem_books *books)
{
	op_table_each(struct mem_run, run, &books->runs)
		if (is_wanted(books, run->pool))
			return 0;
	return op_fail(books->err, ENOENT, "there is no pool '%s'; --view=memory-pools lists them",
		       books->query.pool);
}

int mem_books_open(struct mem_books *books, struct opd_report *report, struct op_error *err)
{
	const struct opd_table *tables[] = { &mem_pools_table, &mem_tags_table, &mem_stacks_table };

	*books = (struct mem_books){
		.report = report,
		.err = err,
		.runs = OP_MAP(struct mem_run, first_time),
		.start = UINT64_MAX,
	};
	if (mem_query_parse(&books->query, report->args, err) < 0)
		return op_failure(err->code);
	if (!report->has(report, mem_pools_table.name))
		return op_fail(err, ENODATA,
			       "the profile has no memory figures; record some with 'operf -x mem "
			       "COMMAND' or 'opcontrol --attach=mem:kernel'");
	for (size_t i = 0; i < OP_COUNT_OF(tables); i++)
		if (walk_table(&(struct walk){ books, tables[i], true, note_run, books }) < 0)
			return op_failure(err->code);
	if (!books->runs.count) {
		report->note(report, "No memory snapshots are in this selection.");
		books->start = 0;
		return 0;
	}
	if (check_pool(books) < 0 || find_times(books) < 0)
		return op_failure(err->code);
	rank_runs(books);
	return 0;
}

void mem_books_free(struct mem_books *books)
{
	op_table_free(&books->runs);
}

const struct mem_run *mem_books_run(const struct mem_books *books, const struct mem_key *key)
{
	return op_table_find(&books->runs, &(struct mem_run){ .pool = key->pool, .run = key->run });
}

void mem_books_note_times(const struct mem_books *books, const char *subject)
{
	struct opd_report *report = books->report;
	const double from = seconds(books->from - books->start);
	const double to = seconds(books->to - books->start),
		     end = seconds(books->end - books->start);

	if (books->query.is_delta)
		report->note(report, "%s from %.3f s to %.3f s, of %.3f s.", subject, from, to,
			     end);
	else if (books->to < books->end)
		report->note(report, "As of %.3f s, of %.3f s.", to, end);
}

/* ---- Series ---- */

struct reading {
	struct mem_books *books;
	const struct opd_table *table;
	struct op_table *series;
};

static void update(struct mem_figures *figures, const struct mem_row *row, uint64_t deltas)
{
	for (size_t i = 0; i < OP_COUNT_OF(figures->of); i++)
		figures->of[i] = row->figures.of[i] + (deltas >> i & 1 ? figures->of[i] : 0);
}

static int extend_series(void *arg, const struct mem_row *row)
{
	const struct reading *reading = arg;
	struct mem_series *series = op_table_get(reading->series, &row->key);
	const uint64_t *figures = row->figures.of;

	if (!series)
		return op_nomem(reading->books->err);
	if (!series->basis) {
		series->first_time = row->time;
		for (size_t i = 0; i < OP_COUNT_OF(series->before.of); i++)
			series->before.of[i] = figures[i] == OPD_NO_VALUE.u ? figures[i] : 0;
	}
	series->basis = row->basis;
	series->exit_time =
		figures[MEM_TAG_LEFT_BYTES] && !figures[MEM_TAG_ACTIVE_BYTES] ? row->time : 0;
	update(&series->after, row, reading->table->deltas);
	if (row->time <= mem_books_run(reading->books, &row->key)->from)
		series->before = series->after;
	return 0;
}

int mem_books_read(struct mem_books *books, const struct opd_table *table, struct op_table *series)
{
	*series = OP_MAP(struct mem_series, basis);
	return mem_books_each_row(books, table, extend_series,
				  &(struct reading){ books, table, series });
}

int mem_books_describe(const struct mem_books *books, uint64_t site, struct opd_frame *frame)
{
	*frame = (struct opd_frame){ .size = sizeof(*frame) };
	return books->report->describe(books->report, site, frame, books->err);
}
