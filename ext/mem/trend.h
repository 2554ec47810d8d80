/*
 * Whether a level keeps growing. Its time is cut into slices, and each is judged by its floor: the
 * least that was held in it. Memory that comes and goes does not move the floor.
 */
#ifndef EXT_MEM_TREND_H
#define EXT_MEM_TREND_H

#include <stddef.h>
#include <stdint.h>

#define MEM_NR_SLICES 8
#define MEM_MIN_RISES 3 /* fewer are steps */

struct mem_point {
	uint64_t time, level;
};

struct mem_trend {
	uint64_t start, slice;
	size_t nr_begun;
	struct mem_point last;
	struct mem_point floors[MEM_NR_SLICES];
	uint64_t ceilings[MEM_NR_SLICES];
};

void mem_trend_begin(struct mem_trend *trend, uint64_t start, uint64_t end);
/* In order of time. A point up to the start gives the level there. */
void mem_trend_add(struct mem_trend *trend, struct mem_point point);
/* Growth a second, or 0 if it is not growing. @final is the level that it ended at. */
double mem_trend_growth(struct mem_trend *trend, uint64_t final);

#endif
