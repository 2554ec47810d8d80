/*
 * What an event's name tells. perf, libpfm4 and OProfile spell one event in many ways:
 *
 *	cycles:pp	cycles/period=9/u	cpu_core/cycles:ppp/
 *skl::CPU_CLK_UNHALTED:THREAD_P
 */
#ifndef LIBPP_EVENT_NAMES_H
#define LIBPP_EVENT_NAMES_H

#include "libpp/list.h"

/* The events that ratios are derived from. */
enum pp_kind {
	PP_OTHER_EVENT,
	PP_CYCLES,
	PP_INSTRUCTIONS,
	PP_BRANCHES,
	PP_BRANCH_MISSES,
	PP_CACHE_REFERENCES,
	PP_CACHE_MISSES,
	PP_L1D_LOADS,
	PP_L1D_MISSES,
	PP_L1I_LOADS,
	PP_L1I_MISSES,
	PP_LLC_LOADS,
	PP_LLC_MISSES,
	PP_DTLB_LOADS,
	PP_DTLB_MISSES,
	PP_ITLB_LOADS,
	PP_ITLB_MISSES,
	PP_FRONTEND_STALLS,
	PP_BACKEND_STALLS,
	PP_NR_KINDS
};

struct pp_event_name {
	char core[64];	    /* its PMU, or "" if that is the CPU's only one */
	char base[128];	    /* without PMU, masks, terms and modifiers */
	uint32_t modifiers; /* a bit for each letter */
	bool is_narrowed;   /* a mask or term may change what it counts */
	enum pp_kind kind;
};

struct pp_event_name pp_parse_event_name(const char *name, const char *mask);

/* Whether both count on one kind of core, with the same filters on host, guest and idle. */
bool pp_same_scope(const struct pp_event_name *a, const struct pp_event_name *b);

/* Whether @word is @name with less detail, or another spelling of it. */
bool pp_event_is_like(const char *word, const char *name);

/* As pp_list_split(), but the commas of "pmu/term,term/" stay within their word. */
int pp_split_events(struct pp_list *list, const char *text, struct op_error *err);

#endif
