/* How much a collector has taken and lost, for its status. The session keeps its own account. */
#ifndef DAEMON_TOTALS_H
#define DAEMON_TOTALS_H

#include <opscope/base.h>

#define OPD_MAX_CAUSES 32

struct opd_cause {
	char name[48];
	uint64_t count;
};

struct opd_totals {
	bool sampling;
	bool has_kernel;  /* false if kernel samples had to be given up */
	uint64_t samples; /* each once, however many events a feature derives from it */
	uint64_t spans;
	uint64_t lost;	    /* samples and records, for any cause but a filter */
	uint64_t throttles; /* times that the kernel paused an event */
	uint64_t unmapped;  /* of the samples, those without an image */
	struct opd_cause causes[OPD_MAX_CAUSES]; /* of all that is missing, for any reason */
	size_t nr_causes;
};

void opd_totals_lose(struct opd_totals *totals, const char *cause, uint64_t count);
void opd_totals_add(struct opd_totals *totals, const struct opd_totals *more);

#endif
