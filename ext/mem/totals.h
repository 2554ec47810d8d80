/* Series added up into what a reader calls one pool or one tag. */
#ifndef EXT_MEM_TOTALS_H
#define EXT_MEM_TOTALS_H

#include "books.h"

struct mem_total {
	const char *pool, *tag, *app;
	uint64_t place, run;

	struct opd_frame frame;
	const char *basis; /* the least exact of its parts' */
	bool is_bound;	   /* its peaks are sums of peaks that may not have come together */
	struct mem_figures before, after;
};

/* Makes *@totals a table of struct mem_total, which the caller frees even after a failure. */
int mem_totals_of_pools(struct mem_books *books, struct op_table *totals);
int mem_totals_of_tags(struct mem_books *books, struct op_table *totals);

/* How far to trust its peaks: "exact", "about", "at least" or "at most". */
const char *mem_total_peak_is(const struct mem_total *total);
/* Active levels are shown as changes in a delta, and must reach a threshold either way. */
union opd_value mem_total_level(const struct mem_total *total, size_t field);
bool mem_level_reaches(union opd_value level, uint64_t threshold);
/* The later figure. In a delta, only if it has changed. */
union opd_value mem_total_figure(const struct mem_books *books, const struct mem_total *total,
				 size_t field);

#endif
