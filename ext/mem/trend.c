#include "trend.h"

#include <opscope/base.h>

#define LAST (MEM_NR_SLICES - 1)
/* That many are growth, however much comes and goes on top. */
#define SURE_RISES 6
/* A cache that is filling up slows down: lately it must have kept this part of its pace. */
#define RECENT_SLICES 2
#define MIN_PACE 0.2

void mem_trend_begin(struct mem_trend *trend, uint64_t start, uint64_t end)
{
	*trend = (struct mem_trend){
		.start = start,
		.slice = end > start ? (end - start) / MEM_NR_SLICES : 0,
	};
}

static uint64_t start_of(const struct mem_trend *trend, size_t slice)
{
	return trend->start + slice * trend->slice;
}

/* A slice begins with the level that it finds. */
static void begin_slices_before(struct mem_trend *trend, uint64_t time)
{
	while (trend->nr_begun < MEM_NR_SLICES && start_of(trend, trend->nr_begun) < time) {
		trend->floors[trend->nr_begun] = trend->last;
		trend->ceilings[trend->nr_begun++] = trend->last.level;
	}
}

void mem_trend_add(struct mem_trend *trend, struct mem_point point)
{
	begin_slices_before(trend, point.time);
	trend->last = point;
	if (!trend->nr_begun)
		return;

	const size_t slice = trend->nr_begun - 1;

	if (point.level < trend->floors[slice].level)
		trend->floors[slice] = point;
	trend->ceilings[slice] = OP_MAX(trend->ceilings[slice], point.level);
}

/* When a floor was measured, unless that was long before its slice. */
static uint64_t time_of(const struct mem_trend *trend, size_t slice)
{
	const uint64_t time = trend->floors[slice].time, start = start_of(trend, slice);

	return time + trend->slice < start ? start : time;
}

double mem_trend_growth(struct mem_trend *trend, uint64_t final)
{
	const struct mem_point *floors = trend->floors;
	size_t first = LAST, nr_rises = 0;

	begin_slices_before(trend, UINT64_MAX);
	for (size_t i = LAST; i && floors[i - 1].level <= floors[i].level; i--) {
		if (floors[i - 1].level < floors[i].level) {
			first = i - 1;
			nr_rises++;
		}
	}
	if (nr_rises < MEM_MIN_RISES || final < floors[LAST].level ||
	    time_of(trend, LAST) <= time_of(trend, first))
		return 0;
	if (nr_rises < SURE_RISES && floors[LAST].level <= trend->ceilings[first])
		return 0;

	const double gain = (double)(floors[LAST].level - floors[first].level);
	const double recent = (double)(floors[LAST].level - floors[LAST - RECENT_SLICES].level);

	if (recent / RECENT_SLICES < MIN_PACE * gain / (double)(LAST - first))
		return 0;
	return gain * OP_SEC / (double)(time_of(trend, LAST) - time_of(trend, first));
}
