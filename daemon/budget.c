#include "daemon/budget.h"

/* Doubling the rate at most doubles the cost, which then still has some room. */
#define ROOM_TO_DOUBLE 0.4

unsigned int opd_budget_judge(struct opd_budget *budget, unsigned int slowdown, double load)
{
	const double least = OP_MIN(load, budget->last_load);
	const double most = OP_MAX(load, budget->last_load);
	unsigned int next = slowdown;

	if (budget->has_last && least > 1)
		next = OP_MIN(slowdown * (least > 2 ? 4 : 2), OPD_MAX_SLOWDOWN);
	else if (budget->has_last && most < ROOM_TO_DOUBLE && slowdown > 1)
		next = slowdown / 2;
	*budget = (struct opd_budget){ .last_load = load, .has_last = next == slowdown };
	return next;
}
