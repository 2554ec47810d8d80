/*
 * From what the kernel says of its counters to a count. When events outnumber counters they run by
 * turns, and what an event saw in its turns is scaled up to the time for which it was wanted.
 */
#ifndef DAEMON_COUNT_SCALE_H
#define DAEMON_COUNT_SCALE_H

#include <opscope/base.h>

/* As read() gives it, with both times asked for. */
struct opd_reading {
	uint64_t value, enabled, running;
};

/* What happened since @last, which then becomes @now. */
struct opd_reading opd_reading_advance(struct opd_reading *last, struct opd_reading now);

/*
 * Adds the reading of one kind of core to those of the others, for the same thread. Each is enabled
 * all the time but runs only while the thread is on its kind, which is no reason to scale.
 */
void opd_reading_join(struct opd_reading *whole, struct opd_reading part);

/* One event's, over any number of threads or CPUs. A zeroed one is empty. */
struct opd_total {
	uint64_t scaled; /* the sum of the parts that ran, each scaled by its own times */
	uint64_t enabled, running;
	uint64_t unseen; /* the time enabled of the parts that never ran */
};

void opd_total_add(struct opd_total *total, struct opd_reading part);

/* False if it was wanted and never ran. A thread that slept throughout has a true count of 0. */
bool opd_total_is_known(const struct opd_total *total);

/* Parts that never ran are taken to be like the rest. Stops at UINT64_MAX. */
uint64_t opd_total_count(const struct opd_total *total);

/* The share of the time that was counted, in hundredths of a percent. */
#define OPD_ALL_THE_TIME 10000U
unsigned int opd_total_share(const struct opd_total *total);

#endif
