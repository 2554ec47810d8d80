/* The collector's watch on itself: its recent rates, and keeping to its CPU budget. */
#include "daemon/collector_state.h"
#include "daemon/usage.h"

#define RECENT (30 * OP_SEC)
#define SHORTEST_PERIOD_MS 100

static struct opd_reading take_reading(const struct opd_collector *collector)
{
	const struct opd_totals *totals = &collector->pipeline.tally.totals;

	return (struct opd_reading){ op_now(), opd_own_cpu_ns(collector->target.pid),
				     totals->samples, totals->spans, totals->lost };
}

/* A helper that is reaped in the middle of a reading is missing from it. */
static double per_second(uint64_t now, uint64_t before, uint64_t elapsed)
{
	return now > before ? (double)(now - before) * OP_SEC / (double)(elapsed ?: 1) : 0;
}

static double cpu_share(const struct opd_reading *now, const struct opd_reading *before)
{
	return per_second(now->cpu_ns, before->cpu_ns, now->time - before->time) / OP_SEC;
}

static void change_pace(struct opd_collector *collector, unsigned int slowdown, double share)
{
	struct opd_pace *pace = &collector->pace;
	struct op_error err;

	/* What is known of turns at a counter goes with the old events, so it is used first. */
	opd_syncer_sync(&collector->syncer);

	const int rc = opd_live_slow_down(collector->sampling.live, slowdown, &err);

	if (rc < 0 && !pace->was_refused)
		op_notice(collector->config.log, "cannot change the rate for --cpu-budget: %s",
			  err.text);
	pace->was_refused = rc < 0;
	if (rc <= 0)
		return;
	pace->slowdown = slowdown;
	op_log_detail(collector->config.log,
		      "using %.3g%% of a CPU on a budget of %g%%: sampling at 1/%u of the rate",
		      100 * share, collector->config.settings->cpu_budget / 1e4, slowdown);
}

static void keep_to_budget(struct opd_collector *collector, double share)
{
	struct opd_pace *pace = &collector->pace;
	const double load = share * 1e6 / collector->config.settings->cpu_budget;
	const unsigned int slowdown = opd_budget_judge(&pace->budget, pace->slowdown, load);

	if (slowdown != pace->slowdown)
		change_pace(collector, slowdown, share);
}

static void on_period(struct opd_timer *timer)
{
	struct opd_collector *collector = op_container_of(timer, struct opd_collector, pace.timer);
	struct opd_pace *pace = &collector->pace;

	opd_collector_drain(collector);

	const struct opd_reading now = take_reading(collector);

	if (now.time - pace->newer.time >= RECENT - OP_SEC) {
		pace->older = pace->newer;
		pace->newer = now;
	}
	if (collector->is_sampling && collector->config.settings->cpu_budget)
		keep_to_budget(collector, cpu_share(&now, &pace->last));
	pace->last = now;
}

void opd_pace_restart(struct opd_collector *collector)
{
	struct opd_pace *pace = &collector->pace;

	pace->older = pace->newer = pace->last = take_reading(collector);
}

/* A period is as long as a sync's, within limits, so that each pays for one. */
int opd_pace_open(struct opd_collector *collector, struct op_error *err)
{
	const struct op_settings *settings = collector->config.settings;
	const unsigned int sync_ms = settings->sync_interval_ms ?: OP_DEFAULT_SYNC_MS;
	const uint64_t period =
		settings->cpu_budget
			? OP_MIN(OP_MAX(sync_ms, SHORTEST_PERIOD_MS), OP_DEFAULT_SYNC_MS) * OP_MSEC
			: RECENT;

	collector->pace.slowdown = 1;
	opd_pace_restart(collector);
	if (opd_timer_open(&collector->pace.timer, collector->loop, on_period, err) < 0)
		return op_failure(err->code);
	if (!collector->config.offline)
		opd_timer_set(&collector->pace.timer, period, period);
	return 0;
}

void opd_collector_health(struct opd_collector *collector, struct opd_health *health)
{
	opd_collector_drain(collector);

	const struct opd_reading now = take_reading(collector), *then = &collector->pace.older;
	const uint64_t elapsed = now.time - then->time;

	*health = (struct opd_health){
		.sample_rate = per_second(now.samples, then->samples, elapsed),
		.span_rate = per_second(now.spans, then->spans, elapsed),
		.loss_rate = per_second(now.lost, then->lost, elapsed),
		.cpu_share = cpu_share(&now, then),
		.cpu_ns = now.cpu_ns,
		.resident_bytes = opd_own_resident_bytes(collector->target.pid),
		.slowdown = collector->pace.slowdown,
	};
}
