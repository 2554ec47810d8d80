/*
 * The CPU budget: how many times less often than asked to sample. It takes two periods in a row to
 * change that, so the start, or one sync that names a large binary, changes nothing.
 */
#ifndef DAEMON_BUDGET_H
#define DAEMON_BUDGET_H

#include <opscope/base.h>

#define OPD_MAX_SLOWDOWN 64U

/* Begin with a zeroed one. */
struct opd_budget {
	double last_load;
	bool has_last;
};

/* @load is the last period's spending over its allowance. Gives the slowdown for the next. */
unsigned int opd_budget_judge(struct opd_budget *budget, unsigned int slowdown, double load);

#endif
