#include "daemon/live.h"

#include <inttypes.h>

#include <opscope/text.h>

#include "daemon/cgroups.h"
#include "daemon/cpus.h"
#include "daemon/merge.h"
#include "daemon/ring_size.h"
#include "libdb/catalog.h"
#include "libdb/data.h"

/* While processes keep coming, we look this often instead of waking for each. */
#define TRACKING_PAUSE (20 * OP_MSEC)

struct opd_live {
	struct opd_live_config config;
	struct opd_taps taps; /* the first follows processes */
	struct opd_cpus cpus;
	bool has_cgroup_ids;
	bool cpus_pending; /* a CPU could not be opened, and will be tried again */

	/* Each is an epoll set of rings, so that one system call serves any number of CPUs. */
	struct opd_watch samples, tracking;
	struct opd_timer pause;

	struct opd_merge merge;
};

static void take_wakeups(const struct opd_watch *set)
{
	struct epoll_event ready[64];

	while (epoll_wait(set->fd, ready, OP_COUNT_OF(ready), 0) == OP_COUNT_OF(ready))
		;
}

uint64_t opd_live_drain(struct opd_live *live)
{
	opd_merge_drain(&live->merge, &live->taps, live->config.sink);
	return live->merge.drained;
}

/* A few per cent are let pass: ticks since the drain, and those that threads left unfinished. */
static void check_timer(struct opd_port *port, uint64_t period, struct opd_sink *sink)
{
	const uint64_t due = opd_port_read(port).events / period;
	const uint64_t known = port->nr_samples + port->lost_known + port->ticks_missed;

	if (due <= known + due / 32 + 64)
		return;
	port->ticks_missed += due - known;
	sink->lose(sink, &port->tap->stream, OPDB_LOST_TICKS, due - known);
}

void opd_live_check_timers(struct opd_live *live)
{
	op_vec_each(tap, &live->taps) {
		const struct perf_event_attr *attr = &(*tap)->stream.attr;

		if (opd_hasty_period(attr) && opd_sees_every_tick(attr))
			op_vec_each(port, &(*tap)->ports)
				check_timer(*port, opd_hasty_period(attr), live->config.sink);
	}
}

/*
 * A thread's event on one CPU is enabled wherever the thread runs. So each CPU gives the whole of
 * that time, and an event that some CPUs lack cannot be told from one that is waiting its turn.
 */
struct opd_times opd_live_times(const struct opd_live *live, uint32_t event)
{
	const bool by_thread = live->config.target->pid != 0;
	struct opd_times sum = { 0 };
	unsigned int nr_ports = 0;

	op_vec_each(tap, &live->taps) {
		if ((*tap)->stream.event != event ||
		    !((*tap)->stream.attr.read_format & OPD_FORMAT_TIMES))
			continue;
		op_vec_each(port, &(*tap)->ports) {
			const struct opd_port_reading reading = opd_port_read(*port);

			if (!by_thread || !nr_ports)
				sum.enabled += reading.enabled;
			sum.running += reading.running;
			nr_ports++;
		}
	}
	/* The threads ran on while the later CPUs were read. */
	sum.running = OP_MIN(sum.running, sum.enabled);
	return by_thread && nr_ports < op_cpuset_count(&live->cpus.online) ? (struct opd_times){ 0 }
									   : sum;
}

static void on_samples(struct opd_watch *watch, uint32_t events)
{
	struct opd_live *live = op_container_of(watch, struct opd_live, samples);

	(void)events;
	take_wakeups(watch);
	opd_live_drain(live);
	live->config.drained(live->config.arg);
}

static void follow_tracking(struct opd_live *live)
{
	struct op_error ignored;

	take_wakeups(&live->tracking);
	if (opd_merge_drain(&live->merge, &live->taps, live->config.sink) ||
	    opd_loop_watch(live->config.loop, &live->tracking, EPOLLIN | EPOLLONESHOT, &ignored) <
		    0)
		opd_timer_set(&live->pause, TRACKING_PAUSE, 0);
	live->config.drained(live->config.arg);
}

static void on_tracking(struct opd_watch *watch, uint32_t events)
{
	(void)events;
	follow_tracking(op_container_of(watch, struct opd_live, tracking));
}

static void on_pause_over(struct opd_timer *timer)
{
	follow_tracking(op_container_of(timer, struct opd_live, pause));
}

/* Edge-triggered, because a ring whose first thread has ended stays readable for good. */
static int watch_rings(struct opd_live *live, const struct opd_tap *tap, struct op_error *err)
{
	int set = tap->stream.tracks_tasks ? live->tracking.fd : live->samples.fd;
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	op_vec_each(port, &tap->ports)
		if (epoll_ctl(set, EPOLL_CTL_ADD, (*port)->fds.at[0], &event) < 0 &&
		    errno != EEXIST)
			return op_fail_errno(err, "cannot watch the buffers of %s",
					     tap->stream.name);
	return 0;
}

static const struct opd_target *target_of(const struct opd_live *live, const struct opd_tap *tap)
{
	static const struct opd_target whole_system = { .proc_fd = -1, .cgroup_fd = -1 };

	return tap->stream.is_whole_machine ? &whole_system : live->config.target;
}

static int open_tap(struct opd_live *live, struct opd_tap *tap, const struct op_cpuset *cpus,
		    struct op_error *err)
{
	int rc = opd_tap_open(tap, target_of(live, tap), cpus, err);

	if (rc == 0 && opd_merge_prepare(&live->merge, &live->taps, err) < 0) {
		opd_tap_close(tap);
		return -ENOMEM;
	}
	return rc < 0 ? rc : watch_rings(live, tap, err);
}

static void tell_of_shrinking(const struct opd_live *live, const struct opd_tap *tap,
			      const struct op_error *refusal)
{
	char size[OP_SIZE_TEXT], copies[64] = "";

	if (tap->stream.attr.sample_stack_user)
		snprintf(copies, sizeof(copies), " and stack copies of %uk",
			 (tap->stream.attr.sample_stack_user + 8) >> 10);
	op_notice(live->config.log, "using buffers of %s%s, so samples may be lost: %s",
		  op_format_size(size, tap->ring_size), copies, refusal->text);
}

/* Opens the taps that are closed, with smaller rings if locked memory is short. */
static int open_to_fit(struct opd_live *live, struct op_error *err)
{
	const struct opd_tap *cramped = NULL;
	struct op_error refusal;

	for (size_t i = 0; i < live->taps.count; i++) {
		struct opd_tap *tap = live->taps.at[i];
		int rc = tap->ports.count ? 0 : open_tap(live, tap, &live->cpus.online, err);

		if (rc == 0)
			continue;
		if (rc != OPD_RINGS_TOO_LARGE ||
		    !(tap = opd_shrink_a_ring(&live->taps, live->config.ring_samples)))
			return rc;
		if (!cramped && tap->ring_size < tap->least_ring_size) {
			cramped = tap;
			refusal = *err;
		}
		opd_tap_close(tap);
		i = SIZE_MAX; /* from the first again */
	}
	if (cramped)
		tell_of_shrinking(live, cramped, &refusal);
	return 0;
}

static void remove_tap(struct opd_live *live, struct opd_tap **tap)
{
	uint64_t nr_samples = 0;

	op_vec_each(port, &(*tap)->ports)
		nr_samples += (*port)->nr_samples;
	op_debug(live->config.log, OP_TOPIC_MISC, "%s: %" PRIu64 " samples were read",
		 (*tap)->stream.name, nr_samples);
	opd_tap_close(*tap);
	free(*tap);
	op_vec_remove(&live->taps, tap);
}

int opd_live_add(struct opd_live *live, struct opd_stream *stream, const char *pmu,
		 struct op_error *err)
{
	const unsigned int samples = live->config.ring_samples;
	struct perf_event_attr *attr = &stream->attr;
	struct opd_tap *tap = NULL;

	stream->time_shift = live->merge.clock_offset;
	attr->size = sizeof(*attr);
	attr->sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	if (live->has_cgroup_ids && (attr->sample_type & PERF_SAMPLE_IP))
		attr->sample_type |= PERF_SAMPLE_CGROUP;
	attr->sample_id_all = attr->use_clockid = 1;
	attr->clockid = CLOCK_MONOTONIC;
	attr->read_format |= OPD_FORMAT_LOST;
	if (op_vec_reserve(&live->taps, 1) < 0 || !(tap = calloc(1, sizeof(*tap))))
		return op_nomem(err);
	*tap = (struct opd_tap){ .stream = *stream,
				 .ring_size = opd_ring_size(stream, samples),
				 .least_ring_size = opd_least_ring_size(stream, samples) };
	op_copy_text(tap->pmu, sizeof(tap->pmu), pmu);
	live->taps.at[live->taps.count++] = tap;

	int rc = open_to_fit(live, err);

	*attr = tap->stream.attr;
	if (rc < 0) {
		struct op_error ignored;

		remove_tap(live, &live->taps.at[live->taps.count - 1]);
		open_to_fit(live, &ignored); /* any that were closed to make room */
	}
	return rc;
}

/* A stream that is running stays as it is: its children's copies of it cannot be made again. */
int opd_live_give_up_precision(struct opd_live *live, const char *pmu, struct op_error *err)
{
	op_vec_each(each, &live->taps) {
		struct opd_stream *stream = &(*each)->stream;

		if (!stream->attr.precise_ip || stream->feature)
			continue;
		if (stream->needs_precision || (*each)->enabled) {
			op_notice(live->config.log,
				  "precise %s also uses %s, so each will miss about half of its "
				  "samples; %s",
				  stream->name, pmu,
				  stream->needs_precision
					  ? "drop its :p"
					  : "give the feature at the start instead");
			continue;
		}
		opd_tap_close(*each);
		stream->attr.precise_ip = 0;
		stream->spare_precision = 0;
	}
	return open_to_fit(live, err);
}

static int open_tracking(struct opd_live *live, struct op_error *err)
{
	struct opd_stream stream = {
		.name = "process records",
		.attr = { .type = PERF_TYPE_SOFTWARE,
			  .config = PERF_COUNT_SW_DUMMY,
			  .sample_period = 1,
			  .exclude_kernel = 1,
			  .exclude_hv = 1,
			  .task = 1,
			  .comm = 1,
			  .comm_exec = 1,
			  .mmap = 1,
			  .mmap2 = 1,
			  .cgroup = live->has_cgroup_ids },
		.event = OPDB_ALL,
		.tracks_tasks = true,
	};

	return opd_live_add(live, &stream, "", err);
}

/* A process runs BPF programs that others load, and it is often a kernel thread that frees them. */
void opd_live_track_kernel(struct opd_live *live)
{
	struct opd_stream stream = {
		.name = "kernel code records",
		.attr = { .type = PERF_TYPE_SOFTWARE,
			  .config = PERF_COUNT_SW_DUMMY,
			  .sample_period = 1,
			  .exclude_kernel = 1,
			  .exclude_hv = 1,
			  .ksymbol = 1 },
		.event = OPDB_ALL,
		.tracks_kernel = true,
		.is_whole_machine = true,
	};
	struct op_error err;

	if (opd_live_add(live, &stream, "", &err) < 0)
		op_debug(live->config.log, OP_TOPIC_MODULE, "BPF programs are not followed: %s",
			 err.text);
}

int opd_live_open(struct opd_live **live, const struct opd_live_config *config,
		  struct op_error *err)
{
	struct opd_live *made = *live = calloc(1, sizeof(*made));
	struct op_cpuset ended;

	if (!made)
		return op_nomem(err);
	made->config = *config;
	made->has_cgroup_ids = opd_cgroups_can_sample();
	made->pause.watch.fd = -1;
	made->samples = (struct opd_watch){ epoll_create1(EPOLL_CLOEXEC), on_samples };
	made->tracking = (struct opd_watch){ epoll_create1(EPOLL_CLOEXEC), on_tracking };
	opd_merge_init(&made->merge);
	if (made->samples.fd < 0 || made->tracking.fd < 0)
		return op_fail_errno(err, "cannot wait for samples");
	if (opd_loop_watch(config->loop, &made->samples, EPOLLIN, err) < 0 ||
	    opd_loop_watch(config->loop, &made->tracking, EPOLLIN | EPOLLONESHOT, err) < 0 ||
	    opd_timer_open(&made->pause, config->loop, on_pause_over, err) < 0 ||
	    opd_cpus_update(&made->cpus, &ended, err) < 0)
		return op_failure(err->code);
	return open_tracking(made, err);
}

void opd_live_free(struct opd_live *live)
{
	if (!live)
		return;
	while (live->taps.count)
		remove_tap(live, live->taps.at);
	op_vec_free(&live->taps);
	op_vec_free(&live->cpus.lives);
	opd_merge_free(&live->merge);
	opd_timer_close(&live->pause, live->config.loop);
	opd_loop_unwatch(live->config.loop, &live->samples);
	opd_loop_unwatch(live->config.loop, &live->tracking);
	op_close(&live->samples.fd);
	op_close(&live->tracking.fd);
	free(live);
}

void opd_live_enable(struct opd_live *live, const struct opd_feature *feature, bool enable)
{
	/* Tracking is the first to start and the last to stop. */
	for (size_t i = 0; i < live->taps.count; i++) {
		struct opd_tap *tap = live->taps.at[enable ? i : live->taps.count - 1 - i];

		if (tap->stream.feature != feature)
			continue;
		if (enable && target_of(live, tap)->awaits_exec)
			tap->enabled = true; /* the kernel will do it */
		else
			opd_tap_enable(tap, enable);
	}
}

void opd_live_remove(struct opd_live *live, const struct opd_feature *feature)
{
	for (size_t i = live->taps.count; i-- > 0;)
		if (live->taps.at[i]->stream.feature == feature)
			remove_tap(live, &live->taps.at[i]);
}

/* A tracepoint that gives its own weights is sampled every time, whatever its period. */
static bool can_slow_down(const struct opd_stream *stream)
{
	return !stream->feature && stream->event != OPDB_ALL &&
	       (stream->attr.freq || !(stream->attr.sample_type & PERF_SAMPLE_PERIOD));
}

/*
 * PERF_EVENT_IOC_PERIOD would not reach the copies that children have inherited, and a timer would
 * go on reporting its old period. A new event leaves no doubt about any sample's weight.
 */
static int reopen_slower(struct opd_live *live, size_t index, unsigned int slowdown,
			 struct op_error *err)
{
	struct opd_tap *tap = NULL, *old = live->taps.at[index];

	if (op_vec_reserve(&live->taps, 1) < 0 || !(tap = malloc(sizeof(*tap))))
		return op_nomem(err);
	*tap = (struct opd_tap){ .stream = old->stream,
				 .ring_size = old->ring_size,
				 .full_pace = old->full_pace ?: old->stream.attr.sample_period };
	op_copy_text(tap->pmu, sizeof(tap->pmu), old->pmu);
	tap->stream.spared = slowdown - 1;
	if (tap->stream.attr.freq)
		tap->stream.attr.sample_freq =
			OP_MAX((tap->full_pace + slowdown / 2) / slowdown, 1U);
	else
		tap->stream.attr.sample_period = tap->full_pace * slowdown;
	live->taps.at[live->taps.count++] = tap;

	const int rc = open_tap(live, tap, &live->cpus.online, err);

	if (rc == 0) {
		opd_tap_enable(tap, old->enabled);
		opd_tap_enable(old, false);
		opd_live_drain(live);
		live->taps.at[index] = tap;
		live->taps.at[live->taps.count - 1] = old;
	}
	remove_tap(live, &live->taps.at[live->taps.count - 1]);
	return rc;
}

int opd_live_slow_down(struct opd_live *live, unsigned int slowdown, struct op_error *err)
{
	int count = 0;

	opd_live_drain(live); /* to know of every child */
	for (size_t i = 0; i < live->taps.count; i++) {
		const struct opd_stream *stream = &live->taps.at[i]->stream;

		if (!can_slow_down(stream))
			continue;
		if (stream->spared != slowdown - 1 && reopen_slower(live, i, slowdown, err) < 0)
			return op_failure(err->code);
		count++;
	}
	return count;
}

void opd_live_follow_cpus(struct opd_live *live)
{
	const bool was_pending = live->cpus_pending;
	struct op_cpuset ended;
	struct op_error err;

	if (opd_cpus_update(&live->cpus, &ended, &err) <= 0 && !was_pending)
		return;
	opd_live_drain(live);
	live->cpus_pending = false;
	op_vec_each(tap, &live->taps) {
		/* A thread's events outlive the CPU's absence; those of the CPU itself do not. */
		if (!target_of(live, *tap)->pid)
			op_cpuset_each(cpu, &ended)
				opd_tap_close_cpu(*tap, cpu);
		if (open_tap(live, *tap, &live->cpus.online, &err) < 0)
			live->cpus_pending = true;
	}
	if (live->cpus_pending && !was_pending)
		op_notice(live->config.log, "a CPU that came up is not being sampled: %s",
			  err.text);
	else if (!live->cpus_pending)
		op_log_detail(live->config.log, "the CPUs changed; sampling the %u that are online",
			      op_cpuset_count(&live->cpus.online));
}
