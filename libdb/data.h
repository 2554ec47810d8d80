/* What a session holds besides its catalog. Ids are those of whichever catalog is at hand. */
#ifndef LIBDB_DATA_H
#define LIBDB_DATA_H

#include <stdbool.h>
#include <stdint.h>

/* The time that a sync covers. */
struct opdb_window {
	uint64_t start, end; /* CLOCK_MONOTONIC */
	uint64_t wall_end;   /* CLOCK_REALTIME at the end, so the two clocks can be paired */
};

static inline uint64_t opdb_wall_start(const struct opdb_window *window)
{
	const uint64_t length = window->end > window->start ? window->end - window->start : 0;

	return window->wall_end > length ? window->wall_end - length : 0;
}

/*
 * One call in a stack. Frames form a tree, and a stack is the id of its innermost frame: 0 for no
 * stack, else the frame's index + 1. A parent always has a lower id than its children.
 */
struct opdb_frame {
	uint32_t parent;
	uint32_t image;
	uint64_t offset; /* within the call instruction: the return address less one */
	uint64_t flags;
};

enum {
	/*
	 * It was found by the frame pointer of a callee that has no unwind rules, and may keep
	 * none.
	 */
	OPDB_FRAME_GUESSED = 1,
};

/* Why a stack stops short of its root. It is the offset of the "[truncated]" frame. */
enum opdb_cut {
	OPDB_CUT_UNKNOWN,      /* the stacks file is damaged */
	OPDB_CUT_COPY,	       /* the stack is deeper than the part that was copied */
	OPDB_CUT_SIGNAL_STACK, /* a handler ran on another stack than the code it interrupted */
	OPDB_CUT_NO_RULES,     /* neither unwind rules nor a frame pointer lead anywhere */
	OPDB_CUT_CHAIN,	       /* the chain of frame pointers, which was all that we had, broke */
	OPDB_CUT_DEPTH,	  /* it has more frames than were asked for, or than the kernel walks */
	OPDB_CUT_BACKLOG, /* unwind rules were not read in time */
};

/*
 * The offset of a variable, which only the site of a row can have: this bit and, in a file, the
 * distance from where the mapping of its code would have file offset 0; in the kernel, from _stext.
 * No code has such an offset, so the names of the two never meet.
 */
#define OPDB_DATA (UINT64_C(1) << 61)
#define OPDB_DATA_REACH (UINT64_C(1) << 32)

static inline bool opdb_is_data(uint64_t offset)
{
	return offset - OPDB_DATA < OPDB_DATA_REACH;
}

struct opdb_count {
	uint32_t image, event;
	uint32_t context;
	uint32_t callers; /* a stack */
	uint64_t offset;

	uint64_t samples, weight;
};

enum opdb_name_kind {
	OPDB_NAME_SYMBOL,   /* a function with a name, as the binary spells it */
	OPDB_NAME_FUNCTION, /* a function without one, whose bounds are known */
	OPDB_NAME_GAP,	    /* code about which nothing is known but its address */
};

/* A range of offsets in an image. */
struct opdb_name {
	uint32_t image;
	uint32_t kind;
	uint64_t start, size;
	uint64_t address; /* of start, as linked */
	const char *text; /* "" unless it is a symbol */
};

/* Why samples are missing or in doubt. Features add causes of their own. */
#define OPDB_LOST_OVERFLOW "buffer overflow" /* samples that the kernel had no room for */
#define OPDB_LOST_TRACKING "process records" /* likewise fork, exec, mmap and exit records */
#define OPDB_LOST_THROTTLED "throttled"	     /* times that the kernel paused the event */
#define OPDB_LOST_TICKS "missed ticks"	     /* samples that a timer was too slow to take */
#define OPDB_LOST_MULTIPLEXED "multiplexed"  /* samples missed, and made up in weight */
#define OPDB_LOST_BUDGET "cpu budget"	     /* samples not taken, and made up in weight */
#define OPDB_LOST_MEMORY "out of memory"     /* samples dropped by the collector */
#define OPDB_LOST_SHORTAGE "memory shortage" /* syncs in which an allocation failed */
#define OPDB_LOST_WRITE "write failed"	     /* samples of syncs that could not be stored */
#define OPDB_LOST_AGENT "agent overflow"     /* records that an agent had no room for */
#define OPDB_LOST_UNFINISHED "unfinished"    /* records that an agent was still writing */
#define OPDB_LOST_REFUSED "agents refused"   /* processes whose agents were not taken on */
#define OPDB_LOST_MALFORMED "malformed"	     /* records that could not be decoded */
#define OPDB_LOST_UNKNOWN "unknown type"     /* records of a recording, from a newer perf */
#define OPDB_LOST_CUT "cut off"		     /* recordings that could not be read to their end */
#define OPDB_LOST_UNMAPPED "no mapping"	     /* samples kept, but under "[unknown]" */
#define OPDB_LOST_DAMAGED "damaged"	     /* samples that could not be read for merging */
#define OPDB_LOST_FILTERED "filtered"	     /* samples left out on request */
#define OPDB_LOST_UNREADABLE "unreadable"    /* OProfile's files that were left out */
#define OPDB_LOST_BY_OPROFILE "OProfile's "  /* and the name of one of its counters */

struct opdb_loss {
	uint32_t event; /* or OPDB_ALL */
	uint32_t cause; /* string */

	uint64_t count;
};

#endif
