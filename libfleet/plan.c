/*
 * Commits that the server lacks go in windows of up to a minute. When compaction has merged sent
 * syncs with unsent ones, the merged commit is sent whole and eclipses the windows within it. If a
 * window straddles its edge, the run is widened until neither side has anything that does.
 */
#include "libfleet/plan.h"

void fleet_plan_free(struct fleet_plan *plan)
{
	op_vec_free(&plan->local);
	op_vec_free(&plan->held);
	op_vec_free(&plan->send);
}

static int widest_first(const void *left, const void *right)
{
	const struct fleet_run *a = left, *b = right;

	return OP_COMPARE(a->first, b->first) ?: OP_COMPARE(b->last, a->last);
}

/* Leaves runs that are disjoint and in order, as those that follow need them. */
static void keep_outermost(struct fleet_runs *runs)
{
	size_t kept = 0;

	op_vec_sort(runs, widest_first);
	op_vec_each(run, runs) {
		struct fleet_run *outer = kept ? &runs->at[kept - 1] : NULL;

		if (!outer || run->first > outer->last) {
			runs->at[kept++] = *run;
		} else if (run->last > outer->last) {
			outer->last = run->last;
			outer->is_tangled = true;
		}
	}
	runs->count = kept;
}

/* The run that holds @sync, or NULL. */
static const struct fleet_run *find(const struct fleet_runs *runs, uint64_t sync)
{
	size_t low = 0, high = runs->count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (runs->at[middle].last < sync)
			low = middle + 1;
		else
			high = middle;
	}
	return low < runs->count && runs->at[low].first <= sync ? &runs->at[low] : NULL;
}

static bool covers(const struct fleet_runs *runs, const struct fleet_run *wanted)
{
	const struct fleet_run *run = find(runs, wanted->first);

	while (run && !run->is_tangled && run->last < wanted->last)
		run = find(runs, run->last + 1);
	return run && !run->is_tangled;
}

/* Takes in whichever of @runs straddle its edges. Tells whether any did. */
static bool widen(struct fleet_run *run, const struct fleet_runs *runs)
{
	const struct fleet_run *left = find(runs, run->first), *right = find(runs, run->last);
	const uint64_t size = run->last - run->first;

	if (left)
		run->first = left->first;
	if (right && right->last > run->last) {
		run->last = right->last;
		run->middle = right->middle;
	}
	return run->last - run->first > size;
}

static bool continues(const struct fleet_run *run, const struct fleet_run *next, uint64_t period)
{
	return next->first == run->last + 1 &&
	       fleet_period(run, period) == fleet_period(next, period);
}

static int add_window(struct fleet_runs *send, const struct fleet_run *run)
{
	struct fleet_run *last = send->count ? &send->at[send->count - 1] : NULL;

	if (!last || !continues(last, run, FLEET_MINUTE))
		return op_vec_push(send, *run);
	last->last = run->last;
	last->middle = run->middle;
	return 0;
}

static int plan_windows(struct fleet_plan *plan)
{
	uint64_t next = 0;

	op_vec_each(commit, &plan->local) {
		struct fleet_run run = *commit;

		if (commit->first < next || covers(&plan->held, commit))
			continue;
		while (widen(&run, &plan->held) && widen(&run, &plan->local))
			;
		next = run.last + 1;
		if (!covers(&plan->local, &run))
			plan->stuck_until = next;
		else if (add_window(&plan->send, &run) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool is_plain(const struct fleet_run *run)
{
	return !run->is_foreign && !run->is_tangled;
}

static int plan_summaries(struct fleet_plan *plan, uint64_t now)
{
	const struct fleet_runs *held = &plan->held;

	for (size_t first = 0, last; first < held->count; first = last + 1) {
		for (last = first; last + 1 < held->count; last++)
			if (!is_plain(&held->at[last]) || !is_plain(&held->at[last + 1]) ||
			    !continues(&held->at[last], &held->at[last + 1], FLEET_HOUR))
				break;

		struct fleet_run hour = { held->at[first].first, held->at[last].last,
					  held->at[last].middle, .is_summary = true };

		if (last > first && fleet_period(&hour, FLEET_HOUR) < now / FLEET_HOUR &&
		    !widen(&hour, &plan->local) && covers(&plan->local, &hour) &&
		    op_vec_push(&plan->send, hour) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int narrowest_first(const void *left, const void *right)
{
	const struct fleet_run *a = left, *b = right;

	return OP_COMPARE(a->last, b->last) ?: OP_COMPARE(b->first, a->first);
}

int fleet_plan_make(struct fleet_plan *plan, uint64_t now)
{
	keep_outermost(&plan->held);
	if (plan_windows(plan) < 0)
		return -ENOMEM;
	op_vec_each(run, &plan->send)
		if (op_vec_push(&plan->held, *run) < 0)
			return -ENOMEM;
	keep_outermost(&plan->held);
	if (plan_summaries(plan, now) < 0)
		return -ENOMEM;
	op_vec_sort(&plan->send, narrowest_first);
	return 0;
}
