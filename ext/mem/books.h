/* The stored snapshots, as the views read them: what each row stood at, at two times. */
#ifndef EXT_MEM_BOOKS_H
#define EXT_MEM_BOOKS_H

#include <opscope/table.h>

#include "query.h"
#include "tables.h"

/* The figures of a row of any of the three tables, by field. Deltas are added up. */
struct mem_figures {
	uint64_t of[MEM_NR_TAG_FIELDS];
};

/* Texts are the report's, so their addresses tell them apart. */
struct mem_key {
	uint64_t run, id, site;
	const char *pool, *tag;
};

struct mem_row {
	struct mem_key key;
	const char *basis;
	uint64_t time;
	struct mem_figures figures;
};

/* All the rows with one key, up to the later time. */
struct mem_series {
	struct mem_key key;
	const char *basis;
	uint64_t first_time;
	uint64_t exit_time; /* of its last row, if its last process ended there; else 0 */
	struct mem_figures before, after;
};

struct mem_run {
	const char *pool;
	uint64_t run;
	uint64_t first_time, last_time;
	uint64_t from;		/* the earlier time, for this run */
	bool was_last, is_last; /* no later run of the pool had begun, at each of the two times */
};

struct mem_books {
	struct opd_report *report;
	struct op_error *err;
	struct mem_query query;
	struct op_table runs;
	uint64_t start, end; /* of the snapshots */
	uint64_t from, to;
};

/* Parses the view's arguments and finds its two times. Free @books even after a failure. */
int mem_books_open(struct mem_books *books, struct opd_report *report, struct op_error *err);
void mem_books_free(struct mem_books *books);

/* Visits the rows of the wanted pools, up to the later time. A missing table has none. */
int mem_books_each_row(struct mem_books *books, const struct opd_table *table,
		       int (*visit)(void *arg, const struct mem_row *row), void *arg);
/* Makes *@series a table of struct mem_series, which the caller frees even after a failure. */
int mem_books_read(struct mem_books *books, const struct opd_table *table, struct op_table *series);
const struct mem_run *mem_books_run(const struct mem_books *books, const struct mem_key *key);

/* The innermost frame of @site. */
int mem_books_describe(const struct mem_books *books, uint64_t site, struct opd_frame *frame);
/* Says which times are shown, if not just the end. */
void mem_books_note_times(const struct mem_books *books, const char *subject);

static inline uint64_t mem_or_zero(uint64_t figure)
{
	return figure == OPD_NO_VALUE.u ? 0 : figure;
}

#endif
