/*
 * A timeline of bounded size, for the page.
 *
 * A row is one depth of one track. If there are too many slices, time is cut into steps of a power
 * of two, and neighbours on a row are joined if they are shorter than a step and start in the same.
 * The step is the finest that keeps to the limit. The longest of each lane are never joined.
 */
#ifndef LIBPP_LANES_SUMMARY_H
#define LIBPP_LANES_SUMMARY_H

#include "libpp/lanes.h"

#define PP_MOST_SPANS 100000
#define PP_MOST_LANES 500
#define PP_MOST_ROWS 32	   /* of a lane */
#define PP_LONGEST_KEPT 10 /* of each kind of slice in a lane */
#define PP_MOST_COUNTERS 100
#define PP_MOST_LEVELS 2000 /* of a counter */

struct pp_drawn_span {
	uint64_t start, end, count, busy;
	uint32_t name, detail; /* in the lanes' names */
	enum pp_slice_kind kind;

	/* Where a link to it comes from, if from_row is not PP_NONE. */
	uint32_t from_row, from_index;
	uint64_t from_time;
};

struct pp_span_row {
	uint32_t track, depth;

	uint32_t lane;
	bool is_shown;
	size_t first; /* how many spans the rows shown before it have */
	OP_VEC(struct pp_drawn_span) spans;

	/* The rest is the state of a sweep. */
	uint64_t nr_slices, last_start;
	unsigned int last_bits;
	struct {
		uint64_t time, longest;
		uint32_t name;
	} kinds[PP_NR_SLICE_KINDS]; /* within its last span */
};

struct pp_level {
	uint64_t time;
	double value;
};

struct pp_levels {
	bool is_shown;
	uint64_t total, seen;
	double peak;
	OP_VEC(struct pp_level) kept;
};

struct pp_lanes_summary {
	struct op_table rows;
	OP_VEC(uint32_t) order;		   /* of the rows that are shown */
	OP_VEC(struct pp_levels) counters; /* by id */

	uint64_t nr_slices; /* of the rows that are shown */
	size_t nr_spans;    /* what those came to */
	uint64_t nr_buried; /* slices of rows past the limit */
	size_t nr_lanes_omitted, nr_counters_omitted;
	bool has_joined_spans, has_joined_levels;
};

/* Free @summary even after a failure. */
int pp_lanes_summarise(struct pp_lanes_summary *summary, struct pp_lanes *lanes,
		       struct op_error *err);
void pp_lanes_summary_free(struct pp_lanes_summary *summary);

static inline struct pp_span_row *pp_span_row_at(const struct pp_lanes_summary *summary,
						 uint32_t id)
{
	return op_table_at(&summary->rows, id);
}

#endif
