#include "daemon/collector.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/sysinfo.h>

#include "daemon/collector_state.h"
#include "libop/perf_open.h"

#define FIRST_WINDOW (250 * OP_MSEC)
#define EARLY_WINDOW_FRACTION 2
#define POLL_PERIOD (200 * OP_MSEC)
/* How often to look for threads whose exit was never reported. */
#define TASK_CHECK_PERIOD (60 * OP_SEC)
#define MANY_THREADS 100
#define SPARE_FDS 8

void opd_collector_drain(struct opd_collector *collector)
{
	if (collector->sampling.live)
		collector->pipeline.features.drained = opd_live_drain(collector->sampling.live);
	if (collector->successor)
		opd_live_drain(collector->successor->sampling.live);
}

static void keep_draining(void *collector)
{
	opd_collector_drain(collector);
}

void opd_collector_settle(struct opd_collector *collector)
{
	opd_collector_drain(collector);
	opd_unwinder_settle(&collector->pipeline.unwinder, keep_draining, collector);
}

void opd_collector_scan(struct opd_collector *collector)
{
	OP_AUTO_FREE struct opd_pids pids = { 0 };

	/* Any that there is no memory to list are read when they are first sampled. */
	if (collector->sampling.live && !collector->target.awaits_exec)
		opd_target_processes(&collector->target, &pids);
	opd_tasks_scan(&collector->pipeline.tasks, &pids);
}

static int list_children(void *arg, struct opd_pids *pids)
{
	const struct opd_collector *collector = arg, *before = collector->config.predecessor;

	if (before && before->target.pid == collector->target.pid)
		collector = before;
	return opd_tasks_list(&collector->pipeline.tasks, collector->target.pid, pids);
}

static void on_drained(void *arg)
{
	struct opd_collector *collector = arg;

	opd_detach_failed(collector);
	opd_syncer_watch_size(&collector->syncer);
	if (opd_images_take_haste(&collector->pipeline.images))
		opd_syncer_sync(&collector->syncer);
}

static void catch_up(struct opd_agents *agents)
{
	opd_collector_drain(op_container_of(agents, struct opd_collector, agents));
}

static void on_agents_drained(struct opd_agents *agents)
{
	on_drained(op_container_of(agents, struct opd_collector, agents));
}

/* An event that follows a process begins a whole period afresh in each new thread. */
static void tell_of_brief_threads(struct opd_collector *collector)
{
	const uint64_t missed = collector->pipeline.tasks.nr_unsampled;

	if (!collector->target.pid || !collector->sampling.events.count || missed < MANY_THREADS ||
	    missed < collector->pipeline.tally.totals.samples / 10 ||
	    collector->told_of_brief_threads)
		return;
	op_notice(collector->config.log,
		  "%" PRIu64 " threads ended before their first sample, so the profile understates "
		  "brief ones; sample more often, or use --cgroup or --system-wide",
		  missed);
	collector->told_of_brief_threads = true;
}

static void gather(struct opd_syncer *syncer)
{
	struct opd_collector *collector = op_container_of(syncer, struct opd_collector, syncer);
	struct opd_pipeline *pipeline = &collector->pipeline;

	if (syncer->requests) {
		opd_agents_drain(&collector->agents);
		opd_collector_settle(collector);
	}
	opd_collector_drain(collector);
	if (collector->sampling.live)
		opd_live_check_timers(collector->sampling.live);

	const uint64_t now = op_now();

	pipeline->tally.parcel.batch.is_paused = !collector->is_sampling;
	opd_features_sync(&pipeline->features);
	opd_detach_failed(collector);
	tell_of_brief_threads(collector);
	if (now - collector->tasks_checked > TASK_CHECK_PERIOD) {
		opd_tasks_check(&pipeline->tasks);
		collector->tasks_checked = now;
	}
	opd_tasks_reap(&pipeline->tasks, now);
	if (!syncer->has_parcel)
		opd_sampling_scale(&collector->sampling);
}

static void on_stored(struct opd_syncer *syncer)
{
	struct opd_collector *collector = op_container_of(syncer, struct opd_collector, syncer);

	opd_images_sweep(&collector->pipeline.images);
	if (collector->sampling.live)
		opd_unwinder_trim(&collector->pipeline.unwinder);
}

/*
 * Counts have no times of their own, so a short run would have no shape in time. Unless an interval
 * is given, each of operf's first windows is a fraction of the time so far. A plain profile does
 * without: the extra windows would double its size.
 */
static void plan_tick(struct opd_collector *collector)
{
	const struct op_settings *settings = collector->config.settings;
	const bool is_plain = !settings->callgraph && !settings->features.count;
	const unsigned int given_ms = settings->sync_interval_ms;
	const uint64_t usual = (given_ms ?: OP_DEFAULT_SYNC_MS) * OP_MSEC;
	const uint64_t early =
		OP_MAX(FIRST_WINDOW, (op_now() - collector->started) / EARLY_WINDOW_FRACTION);

	collector->has_early_windows =
		!given_ms && !collector->config.is_daemon && !is_plain && early < usual;
	opd_timer_set(&collector->tick, collector->has_early_windows ? early : usual, usual);
}

static void on_tick(struct opd_timer *timer)
{
	struct opd_collector *collector = op_container_of(timer, struct opd_collector, tick);

	if (collector->is_sampling && collector->sampling.live)
		opd_live_follow_cpus(collector->sampling.live);
	/* A sample that still waits for its stack would be counted in the next window. */
	opd_collector_drain(collector);
	opd_unwinder_hurry(&collector->pipeline.unwinder);
}

static void end_window(struct opd_unwinder *unwinder)
{
	struct opd_collector *collector =
		op_container_of(unwinder, struct opd_collector, pipeline.unwinder);

	/* A window that ends late must not leave the next one a sliver. */
	if (collector->has_early_windows)
		plan_tick(collector);
	opd_syncer_sync(&collector->syncer);
}

void opd_collector_plan_poll(struct opd_collector *collector)
{
	if (collector->sampling.live && opd_features_want_polls(&collector->pipeline.features))
		opd_timer_set(&collector->poll, POLL_PERIOD, 0);
}

static void on_poll(struct opd_timer *timer)
{
	struct opd_collector *collector = op_container_of(timer, struct opd_collector, poll);

	opd_collector_drain(collector);
	opd_features_poll(&collector->pipeline.features);
	on_drained(collector);
	opd_collector_plan_poll(collector);
}

static int open_live(struct opd_collector *collector, struct op_error *err)
{
	struct opd_features *features = &collector->pipeline.features;
	const struct op_settings *settings = collector->config.settings;
	const struct opd_live_config live = {
		.target = &collector->target,
		.loop = collector->loop,
		.log = collector->config.log,
		.sink = &collector->pipeline.sink,
		.ring_samples = settings->cpu_buffer_size,
		.drained = on_drained,
		.arg = collector,
	};

	if (opd_target_open(&collector->target, collector->config.settings, err) < 0)
		return op_failure(err->code);
	collector->target.awaits_exec = collector->config.from_exec;
	collector->target.list_children = list_children;
	collector->target.arg = collector;
	collector->pipeline.tally.nr_cpus = (uint32_t)get_nprocs();
	op_facts_read(&features->facts);
	features->is_daemon = collector->config.is_daemon;
	features->sampling = &collector->sampling;
	if (opd_tally_facts(&collector->pipeline.tally, &features->facts) < 0)
		return op_nomem(err);
	collector->agents = (struct opd_agents){ .features = features,
						 .catch_up = catch_up,
						 .drained = on_agents_drained };
	if (collector->config.predecessor)
		collector->agents.predecessor = &collector->config.predecessor->agents;
	if (opd_agents_open(&collector->agents, collector->config.dir->path, collector->loop, err) <
		    0 ||
	    opd_sampling_resolve(&collector->sampling, err) < 0 ||
	    opd_live_open(&collector->sampling.live, &live, err) < 0)
		return op_failure(err->code);
	return opd_sampling_open_events(&collector->sampling, err);
}

/* Events that took the last descriptors would leave none to store their samples with. */
static int open_sources(struct opd_collector *collector, struct op_error *err)
{
	int spare[SPARE_FDS], rc = 0;

	for (size_t i = 0; i < SPARE_FDS; i++)
		spare[i] = fcntl(collector->loop->fd, F_DUPFD_CLOEXEC, 0);
	if (!collector->config.offline)
		rc = open_live(collector, err);
	rc = rc ?: opd_attach_configured(collector, err);
	if (rc == 0 && collector->sampling.live && !collector->sampling.lacks_kernel)
		opd_live_track_kernel(collector->sampling.live);
	for (size_t i = 0; i < SPARE_FDS; i++)
		op_close(&spare[i]);
	if (rc == -EMFILE)
		return op_perf_cause(&(struct op_perf_request){ 0 }, EMFILE, err);
	return rc;
}

int opd_collector_open(struct opd_collector **collector, const struct opd_config *config,
		       struct opd_loop *loop, struct op_error *err)
{
	struct opd_collector *made = calloc(1, sizeof(*made));

	*collector = NULL;
	if (!made)
		return op_nomem(err);
	made->config = *config;
	made->loop = loop;
	made->target.cgroup_fd = made->target.proc_fd = made->tick.watch.fd = -1;
	made->poll.watch.fd = made->pace.timer.watch.fd = -1;
	made->tasks_checked = op_now();
	made->sampling.config = &made->config;
	made->sampling.target = &made->target;
	made->sampling.tally = made->syncer.tally = &made->pipeline.tally;
	made->syncer.gather = gather;
	made->syncer.stored = on_stored;
	/* Whatever else needs a descriptor goes first: it is the events that can explain a lack. */
	if (opd_pipeline_open(&made->pipeline, config->settings, !config->offline, loop,
			      config->log, err) < 0 ||
	    opd_syncer_open(&made->syncer, &made->config, loop, err) < 0 ||
	    opd_timer_open(&made->tick, loop, on_tick, err) < 0 || opd_pace_open(made, err) < 0 ||
	    opd_timer_open(&made->poll, loop, on_poll, err) < 0 || open_sources(made, err) < 0) {
		opd_collector_free(made);
		return op_failure(err->code);
	}
	made->pipeline.unwinder.hurried = end_window;
	*collector = made;
	return 0;
}

void opd_collector_free(struct opd_collector *collector)
{
	if (!collector)
		return;
	opd_timer_close(&collector->tick, collector->loop);
	opd_timer_close(&collector->poll, collector->loop);
	opd_timer_close(&collector->pace.timer, collector->loop);
	opd_agents_close(&collector->agents);
	opd_live_free(collector->sampling.live);
	opd_syncer_close(&collector->syncer);
	opd_pipeline_close(&collector->pipeline);
	opd_sampling_free(&collector->sampling);
	opd_target_close(&collector->target);
	free(collector);
}

/* The events of @relieved, if any, stop as soon as ours have begun. */
static int start(struct opd_collector *collector, struct opd_collector *relieved,
		 struct op_error *err)
{
	struct opd_live *live = collector->sampling.live;

	if (collector->is_sampling)
		return 0;
	if (opd_resume_features(collector, err) < 0) {
		opd_suspend_features(collector);
		return op_failure(err->code);
	}
	if (collector->stopped && collector->target.pid)
		opd_tasks_drop_newer(&collector->pipeline.tasks, collector->stopped);
	if (live) {
		opd_ksymbols_doubt(&collector->pipeline.images.ksymbols);
		opd_live_follow_cpus(live);
		opd_live_enable(live, NULL, true);
		if (relieved)
			opd_live_enable(relieved->sampling.live, NULL, false);
		collector->started = op_now();
		plan_tick(collector);
	}
	opd_collector_scan(collector);
	collector->target.awaits_exec = false;
	collector->is_sampling = collector->syncer.may_write = true;
	return 0;
}

int opd_collector_start(struct opd_collector *collector, struct op_error *err)
{
	return start(collector, NULL, err);
}

void opd_collector_stop(struct opd_collector *collector)
{
	if (!collector->is_sampling)
		return;
	opd_suspend_features(collector);
	if (collector->sampling.live)
		opd_live_enable(collector->sampling.live, NULL, false);
	opd_collector_settle(collector);
	collector->is_sampling = false;
	collector->stopped = op_clock(CLOCK_BOOTTIME);
}

int opd_collector_finish(struct opd_collector *collector, struct op_error *err)
{
	opd_collector_stop(collector);
	opd_timer_set(&collector->tick, 0, 0);
	opd_unwinder_call_off(&collector->pipeline.unwinder);
	return opd_syncer_finish(&collector->syncer, collector->successor ? keep_draining : NULL,
				 collector, err);
}

static int relieve(struct opd_collector *from, struct opd_collector *to, struct op_error *err)
{
	struct op_error ignored;

	opd_suspend_features(from);
	if (start(to, from, err) == 0)
		return 0;
	opd_resume_features(from, &ignored);
	return op_failure(err->code);
}

int opd_collector_hand_over(struct opd_collector *from, struct opd_collector *to,
			    struct op_error *err)
{
	const char *failure = opd_syncer_failure(&from->syncer);
	const bool was_sampling = from->is_sampling;
	struct op_error ignored;

	if (failure)
		return op_fail(err, EAGAIN, "samples are waiting to be stored: %s", failure);
	if (was_sampling && relieve(from, to, err) < 0)
		return op_failure(err->code);
	from->successor = to;

	const int rc = opd_collector_finish(from, err);

	from->successor = NULL;
	if (rc < 0 && was_sampling)
		relieve(to, from, &ignored);
	if (rc < 0)
		return rc;
	opd_totals_add(&to->pipeline.tally.totals, &from->pipeline.tally.totals);
	to->config.predecessor = NULL;
	opd_pace_restart(to);
	return 0;
}

void opd_collector_submit(struct opd_collector *collector, struct opd_request *request)
{
	opd_syncer_submit(&collector->syncer, request);
}

void opd_collector_totals(struct opd_collector *collector, struct opd_totals *totals)
{
	opd_collector_drain(collector);
	*totals = collector->pipeline.tally.totals;
	totals->sampling = collector->is_sampling;
	totals->has_kernel = !collector->sampling.lacks_kernel;
}

const char *opd_collector_store_failure(const struct opd_collector *collector)
{
	return opd_syncer_failure(&collector->syncer);
}

const struct op_event_spec *opd_collector_event(const struct opd_collector *collector, size_t index)
{
	const struct opd_sampling *sampling = &collector->sampling;

	return index < sampling->events.count ? &sampling->events.at[index].spec : NULL;
}

void opd_collector_print_features(const struct opd_collector *collector, FILE *out)
{
	opd_features_print(&collector->pipeline.features, out);
	opd_agents_print(&collector->agents, out);
}

int opd_collector_environment(const struct opd_collector *collector,
			      struct op_environment *environment, struct op_error *err)
{
	op_vec_each(feature, &collector->pipeline.features.loaded)
		if (op_environment_add(environment, (*feature)->code, (*feature)->args, err) < 0)
			return op_failure(err->code);
	return environment->lines.count
		       ? op_environment_direct(environment, collector->config.dir->path, err)
		       : 0;
}
