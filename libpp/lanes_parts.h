/* What the files behind lanes.h share. */
#ifndef LIBPP_LANES_PARTS_H
#define LIBPP_LANES_PARTS_H

#include "libpp/lanes.h"

/* The fields that every span begins with. A gauge begins with its time. */
enum {
	PP_SPAN_START,
	PP_SPAN_END,
	PP_SPAN_PID,
	PP_SPAN_TID,
	PP_SPAN_CORRELATION,
	PP_SPAN_OWN_FIELDS
};

/* A process has the tid OPDB_ALL. */
struct pp_thread {
	uint32_t pid, tid;

	uint32_t name;
	bool is_chosen;	     /* a process with a row whose site is selected */
	uint64_t waiting_at; /* the last time at which it was known to be blocked */
};

/* What a pattern came to, for some values of its fields. */
#define PP_PATTERN_CELLS 8
struct pp_filled {
	uint64_t pattern, cells[PP_PATTERN_CELLS];

	uint32_t name;
};

/* The name that @pattern gives @row, which is 0 if none of its choices fits; or -ENOMEM. */
int pp_fill_pattern(struct pp_lanes *lanes, const struct pp_lane_source *source,
		    const char *pattern, const union opd_value *row);

static inline bool pp_has_role(const struct pp_lane_source *source, enum opd_role_kind kind)
{
	return source->fields.role_texts[kind];
}

static inline bool pp_has_states(const struct pp_lane_source *source)
{
	return source->is_spans &&
	       (pp_has_role(source, OPD_ROLE_READY) || pp_has_role(source, OPD_ROLE_SLEPT));
}

/* 0 if the table lacks the role, or the row a value. */
static inline uint64_t pp_role_value(const struct pp_lane_source *source, enum opd_role_kind kind,
				     const union opd_value *row)
{
	const int place = source->places[kind];

	return place < 0 || row[place].u == OPD_NO_VALUE.u ? 0 : row[place].u;
}

/* The time that is @length before @time, or else the beginning of time. */
static inline uint64_t pp_before(uint64_t time, uint64_t length)
{
	return time - OP_MIN(time, length);
}

#endif
