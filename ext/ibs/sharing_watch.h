/*
 * The first of two stages in finding contended cache lines: a sieve of fixed size that every data
 * address passes through, and that lets on only the lines that change hands.
 *
 * A line has a place in one set of four. Each access adds to its score, and each access to a line
 * without a place takes from the score of one of the four, replacing it at zero. A line that gets
 * more than one access in IBS_WATCHED_LINES therefore stays, however many cold ones stream past.
 *
 * Lines, threads and CPUs are known by a few bits only. A clash lets through a line that the next
 * stage, which has them in full, throws out.
 */
#ifndef EXT_IBS_SHARING_WATCH_H
#define EXT_IBS_SHARING_WATCH_H

#include <opscope/base.h>

#define IBS_WATCHED_LINES 65536
#define IBS_ANY_CPU UINT32_MAX

struct ibs_watched {
	uint32_t tag;	 /* 0 in a free place; those come last in their set */
	uint16_t thread; /* the last to touch it */
	uint8_t cpu;
	uint8_t score : 4;
	uint8_t turns : 2;   /* how often it has changed hands around a write */
	uint8_t written : 1; /* since it last changed hands */
};

struct ibs_watch {
	struct ibs_watched lines[IBS_WATCHED_LINES];
	uint64_t clock;
	uint64_t evicted; /* lines that had been let on */
};

/* Whether the line that @key stands for is worth a closer look. @cpu may be IBS_ANY_CPU. */
bool ibs_watch_access(struct ibs_watch *watch, uint64_t key, uint32_t thread, uint32_t cpu,
		      bool writes);

#endif
