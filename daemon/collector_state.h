/*
 * What the parts of the collector share. collector.c runs it, attach.c switches its features,
 * pace.c watches its cost and import.c gives it files.
 */
#ifndef DAEMON_COLLECTOR_STATE_H
#define DAEMON_COLLECTOR_STATE_H

#include "daemon/agents.h"
#include "daemon/budget.h"
#include "daemon/collector.h"
#include "daemon/pipeline.h"
#include "daemon/sampling.h"
#include "daemon/syncer.h"

struct opd_reading {
	uint64_t time, cpu_ns, samples, spans, lost;
};

struct opd_pace {
	struct opd_timer timer;
	struct opd_reading older, newer; /* recent rates are since the older */
	struct opd_reading last;
	struct opd_budget budget;
	unsigned int slowdown;
	bool was_refused;
};

struct opd_collector {
	struct opd_config config;
	struct opd_loop *loop;
	bool is_sampling, has_early_windows, told_of_brief_threads;
	uint64_t started; /* when sampling last did */
	uint64_t stopped; /* when sampling last was, by CLOCK_BOOTTIME */

	struct opd_target target;
	struct opd_sampling sampling; /* its live source is NULL when offline */
	struct opd_pipeline pipeline;
	struct opd_agents agents;
	struct opd_syncer syncer;

	struct opd_timer tick, poll;
	uint64_t tasks_checked;
	struct opd_pace pace;
	struct opd_collector *successor; /* while we finish, its buffers are ours to drain */
};

void opd_collector_drain(struct opd_collector *collector);
/* Drains, and waits for the samples whose stacks need new rules. */
void opd_collector_settle(struct opd_collector *collector);
/* Reads the target's processes, which may have changed while we were not looking. */
void opd_collector_scan(struct opd_collector *collector);

/* Arms the timer of the features' poll handlers, if any has one. */
void opd_collector_plan_poll(struct opd_collector *collector);

int opd_pace_open(struct opd_collector *collector, struct op_error *err);
/* Measures the recent rates from now. */
void opd_pace_restart(struct opd_collector *collector);

/* Attaches the features that the settings name, or whose events they name. */
int opd_attach_configured(struct opd_collector *collector, struct op_error *err);
/* Turn the attached features on and off, with sampling. */
int opd_resume_features(struct opd_collector *collector, struct op_error *err);
void opd_suspend_features(struct opd_collector *collector);
/* Not while records are being handled. */
void opd_detach_failed(struct opd_collector *collector);

#endif
