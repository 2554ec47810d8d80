/*
 * Whether the threads that used a cache line contended for it, and over what.
 *
 * Two threads are rivals if one wrote to the line during the time that the other used it, on
 * another CPU. Their sharing is true in the bytes that one writes and the other touches. It is
 * false if, besides or instead, one writes bytes that the other never touches, and that other
 * touches bytes that the first never writes: moving those apart would spare it the misses.
 */
#ifndef EXT_IBS_SHARING_JUDGE_H
#define EXT_IBS_SHARING_JUDGE_H

#include <opscope/vec.h>

#include "sharing_watch.h"

#define IBS_LINE_SIZE 64

enum ibs_verdict {
	IBS_UNCONTENDED = 0,
	IBS_FALSE_SHARING = 1,
	IBS_TRUE_SHARING = 2,
	IBS_BOTH_SHARINGS = 3,
};

struct ibs_period {
	uint64_t first, last;
};

/* One thread's reads, or writes, of some bytes of the line. */
struct ibs_use {
	uint32_t thread;
	uint32_t cpu;	/* IBS_ANY_CPU if there were several, or it is not known */
	uint64_t bytes; /* a bit for each */
	uint64_t samples;
	struct ibs_period period;
	bool writes;
};

/* Zero it, add one line's uses, ask, and empty @uses for the next line. */
struct ibs_judge {
	OP_VEC(struct ibs_use) uses;
	OP_VEC(struct ibs_user) users;
};

/* These two reorder the uses, and give -ENOMEM on failure. The first is the quicker. */
int ibs_judge_has_rivals(struct ibs_judge *judge);
/* An enum ibs_verdict. A kind of sharing with under a twentieth of the evidence is left out. */
int ibs_judge_verdict(struct ibs_judge *judge);
void ibs_judge_free(struct ibs_judge *judge);

/* @width is 0 if the CPU does not tell. What lies in the next line is left out. */
static inline uint64_t ibs_line_bytes(uint64_t offset, uint64_t width)
{
	const uint64_t run =
		width >= IBS_LINE_SIZE ? UINT64_MAX : (UINT64_C(1) << (width ?: 1)) - 1;

	return run << offset % IBS_LINE_SIZE;
}

static inline void ibs_period_widen(struct ibs_period *period, struct ibs_period more)
{
	period->first = OP_MIN(period->first, more.first);
	period->last = OP_MAX(period->last, more.last);
}

#define IBS_NEVER ((struct ibs_period){ .first = UINT64_MAX })

#endif
