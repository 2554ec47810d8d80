/* From a stream's records to a session's counts and tables. */
#ifndef EXT_SPPROTO_IMPORT_H
#define EXT_SPPROTO_IMPORT_H

#include <opscope/ext.h>
#include <opscope/pool.h>

#include "ext/mem/tables.h"
#include "ext/sched/tables.h"
#include "stream.h"

#define SP_STACK_COUNTER 0
#define SP_PAST_LIMIT "past the limits of a stream"

/* What the files of one opimport share. */
struct sp_import {
	struct opd_host *host;
	size_t width;	    /* 0 unless it was given */
	uint64_t frequency; /* likewise */

	bool has_sched_tables, has_mem_tables;
	int sched_tables[SCHED_NR_TABLES], pool_table, tag_table;
};

int sp_import_file(void *state, const char *path, struct op_error *err);

/* Ticks as nanoseconds. The greatest lie far enough below OPD_NO_VALUE to be added to. */
static inline uint64_t sp_time(uint64_t ticks, uint64_t frequency)
{
	const __uint128_t time = (__uint128_t)ticks * OP_SEC / frequency;

	return (uint64_t)OP_MIN(time, UINT64_C(1) << 62);
}

/* One file's thread events. CPUs send theirs at different times, so they wait to be sorted. */
struct sp_timeline {
	OP_VEC(struct sp_moment) moments;
	struct op_pool names;
	uint64_t nr_refused;
};

int sp_timeline_add(struct sp_timeline *timeline, const struct sp_event *event);
/* Fills the sched tables. Profiling began at @start, and no event with a time is earlier. */
int sp_timeline_store(struct sp_timeline *timeline, struct sp_import *import, uint64_t frequency,
		      uint64_t start, struct op_error *err);
void sp_timeline_free(struct sp_timeline *timeline);

/* One file's snapshots, as the last one left them. */
struct sp_memory {
	struct sp_import *import;
	uint64_t run, time;
	struct sp_pool pools[SP_NR_POOLS];
	struct op_table tags;
};

/* The first snapshot is to be at @time. */
int sp_memory_open(struct sp_memory *memory, struct sp_import *import, uint64_t time,
		   struct op_error *err);
int sp_memory_add(struct sp_memory *memory, struct op_cursor pools);
void sp_memory_free(struct sp_memory *memory);

#endif
