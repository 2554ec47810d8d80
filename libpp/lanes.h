/*
 * Span and gauge tables as a timeline, by the roles that the tables give themselves.
 *
 * A lane is a thread's or a queue's. It has as many tracks as it takes for the slices of each track
 * to nest. A link leads from one slice to another, and a counter is a level over time.
 *
 * Times are nanoseconds since 1970, so they hold across reboots and imports. Slices are cut to the
 * window. Names are ids in the pool. Memory grows with lanes and names, and not with rows.
 */
#ifndef LIBPP_LANES_H
#define LIBPP_LANES_H

#include "libpp/demangle.h"
#include "libpp/sites.h"
#include "libpp/spool.h"

#define PP_MAX_TRACKS 256 /* of one lane */

/* In the order in which a thread's lanes are shown. */
enum pp_lane_kind {
	PP_LANE_STATES,
	PP_LANE_SPANS,
	PP_LANE_QUEUE,
};

struct pp_lane {
	uint32_t pid, tid; /* a queue's tid is 0 */
	uint32_t kind, title;
};

struct pp_track {
	uint32_t lane, index;
};

enum pp_slice_kind {
	PP_SLICE_PLAIN,
	PP_SLICE_RUNNING,
	PP_SLICE_RUNNABLE,
	PP_SLICE_BLOCKED,
	PP_NR_SLICE_KINDS
};

/* A table that has something to show. */
struct pp_lane_source {
	const char *name, *feature;
	bool is_spans;
	struct opdb_fields fields;
	int places[OPDB_NR_ROLE_KINDS]; /* of the field that a role names, or -1 */
	int pid, tid, site;		/* likewise */
	char default_name[96];		/* a pattern */
};

struct pp_slice {
	uint64_t start, end;
	uint32_t track, depth, name;
	enum pp_slice_kind kind;
	const struct pp_lane_source *source;
	const union opd_value *row; /* NULL unless it has details */
};

/* Each end lies in the innermost slice that its track has at that time. */
struct pp_link {
	bool is_wakeup; /* else a launch */
	struct pp_link_end {
		uint64_t time;
		uint32_t track, depth;
	} from, to;
	const struct pp_lane_source *source; /* of the slice that it leads to */
};

struct pp_counter {
	uint32_t name, unit;
};

struct pp_lanes {
	struct pp_sites sites;
	struct op_pool names;
	struct op_table lanes, counters; /* of struct pp_lane, and of struct pp_counter */
	struct op_table tracks;		 /* of struct pp_track */
	uint64_t start, end;		 /* of all that there is to show, if anything */
	uint64_t nr_slices;
	uint64_t nr_crowded; /* slices for which their lane had no track left */

	OP_VEC(struct pp_lane_source) sources;
	uint64_t *shifts; /* by commit: from its clock to ours */
	struct op_table threads, patterns;
	struct pp_demangler demangler;
	struct pp_spool spool;
};

/* @selection must come from pp_select_with_rows(). Free @lanes even after a failure. */
int pp_lanes_read(struct pp_lanes *lanes, struct pp_selection *selection, struct op_error *err);
void pp_lanes_free(struct pp_lanes *lanes);

/*
 * The slices of a track come by start, the outer first, and a link after both of its slices. Each
 * of these gives 0 or -ENOMEM, and may be NULL.
 */
struct pp_lanes_visitor {
	int (*slice)(void *arg, const struct pp_slice *slice);
	int (*link)(void *arg, const struct pp_link *link);
	int (*level)(void *arg, uint32_t counter, uint64_t time, double value);
};

/* Every sweep gives the same, under the same ids. */
int pp_lanes_sweep(struct pp_lanes *lanes, const struct pp_lanes_visitor *visitor, void *arg,
		   struct op_error *err);

static inline const struct pp_lane *pp_lane_at(const struct pp_lanes *lanes, uint32_t id)
{
	return op_table_at(&lanes->lanes, id);
}

static inline const struct pp_track *pp_track_at(const struct pp_lanes *lanes, uint32_t id)
{
	return op_table_at(&lanes->tracks, id);
}

static inline const char *pp_lanes_text(const struct pp_lanes *lanes, uint32_t name)
{
	return op_pool_text(&lanes->names, name);
}

static inline bool pp_lanes_are_empty(const struct pp_lanes *lanes)
{
	return !lanes->nr_slices && !lanes->counters.count;
}

/* These give "" if nothing is known. */
const char *pp_process_name(const struct pp_lanes *lanes, uint32_t pid);
const char *pp_thread_name(const struct pp_lanes *lanes, uint32_t pid, uint32_t tid);

/* By process, in which queues come before threads. For qsort_r() over ids of tracks. */
int pp_compare_tracks(const void *left, const void *right, void *lanes);

/* Visits the fields of a slice that have a value, and say more than its name and place do. */
int pp_slice_details(struct pp_lanes *lanes, const struct pp_slice *slice,
		     void (*visit)(void *arg, const struct opd_field *field, const char *text,
				   bool is_number),
		     void *arg);

#endif
