#include "daemon/live.h"

#include <opscope/text.h>

#include "daemon/cgroups.h"
#include "daemon/cpus.h"
#include "daemon/merge.h"
#include "libdb/catalog.h"
#include "libdb/data.h"

#define TRACKING_RING ((size_t)128 << 10)
#define KERNEL_CODE_RING ((size_t)32 << 10)
#define PLAIN_RING ((size_t)256 << 10)
#define BUSY_RING ((size_t)2 << 20)
#define BUSY_FACTOR 4
#define LARGEST_RING ((size_t)1 << 30)
#define DEFAULT_RING_SAMPLES 1024
#define FEWEST_COPIES 30
#define MOST_COPIES 250
#define SHORTEST_COPY (8U << 10)
#define GUESSED_RATE 1000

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

static size_t usual_sample_size(const struct perf_event_attr *attr)
{
	size_t words = 1 + (size_t)__builtin_popcountll(attr->sample_type);

	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		words += 32;
	if (attr->sample_type & PERF_SAMPLE_RAW)
		words += 8;
	if (attr->sample_type & PERF_SAMPLE_STACK_USER)
		words += attr->sample_stack_user / sizeof(uint64_t);
	return words * sizeof(uint64_t);
}

/* Stack copies are large, so a ring of them holds only about a sixteenth of a second. */
static size_t default_samples(const struct perf_event_attr *attr)
{
	uint64_t rate = attr->freq ? attr->sample_freq : GUESSED_RATE;

	if (!(attr->sample_type & PERF_SAMPLE_STACK_USER))
		return DEFAULT_RING_SAMPLES;
	if (!attr->freq && opd_is_clock(attr) && attr->sample_period)
		rate = OP_SEC / attr->sample_period;
	return OP_MIN(OP_MAX(rate / 17, FEWEST_COPIES / 2), MOST_COPIES);
}

static size_t usual_ring_size(const struct opd_live *live, const struct opd_stream *stream)
{
	const unsigned int samples = live->config.ring_samples;
	size_t wanted =
		usual_sample_size(&stream->attr) * (samples ?: default_samples(&stream->attr));
	size_t size = (size_t)getpagesize();

	if (stream->tracks_tasks)
		wanted = OP_MAX(samples ? wanted : 0, TRACKING_RING);
	else if (stream->tracks_kernel)
		wanted = KERNEL_CODE_RING;
	else if (!samples)
		wanted = OP_MAX(wanted, PLAIN_RING);
	while (size < OP_MIN(wanted, LARGEST_RING))
		size *= 2;
	return size;
}

static size_t choose_ring_size(const struct opd_live *live, const struct opd_stream *stream)
{
	const size_t usual = usual_ring_size(live, stream);

	return stream->is_busy && !live->config.ring_samples
		       ? OP_MAX(usual * BUSY_FACTOR, BUSY_RING)
		       : usual;
}

/* Below this the user is told. The default for stack copies has room to spare. */
static size_t least_ring_size(const struct opd_live *live, const struct opd_stream *stream)
{
	const size_t usual = usual_ring_size(live, stream), copy = stream->attr.sample_stack_user;

	if (live->config.ring_samples || !copy)
		return usual;
	return OP_MIN(usual, OP_MAX(usual / 2, FEWEST_COPIES * copy));
}

/* Room that a stream only wished for is the first to go, and then that of the largest ring. */
static size_t urge_to_shrink(const struct opd_live *live, const struct opd_tap *tap)
{
	const bool has_spare =
		tap->stream.is_busy && tap->ring_size > usual_ring_size(live, &tap->stream);

	return tap->ring_size + (has_spare ? LARGEST_RING : 0);
}

/* Halves a ring that is not yet in use. NULL if none can be any smaller. */
static struct opd_tap *shrink_a_ring(struct opd_live *live)
{
	struct opd_tap *largest = NULL;

	op_vec_each(tap, &live->taps)
		if (!(*tap)->enabled &&
		    (!largest || urge_to_shrink(live, *tap) >= urge_to_shrink(live, largest)))
			largest = *tap;
	if (!largest || largest->ring_size <= (size_t)getpagesize())
		return NULL;
	largest->ring_size /= 2;

	/* A stack that is cut short is better than a sample that is lost. */
	__u32 *copy = &largest->stream.attr.sample_stack_user;

	if (largest->stream.may_shorten_copies && *copy > SHORTEST_COPY &&
	    largest->ring_size / *copy < FEWEST_COPIES)
		*copy = (*copy + 8) / 2 & ~7U;
	return largest;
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
		if (rc != OPD_RINGS_TOO_LARGE || !(tap = shrink_a_ring(live)))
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
	opd_tap_close(*tap);
	free(*tap);
	op_vec_remove(&live->taps, tap);
}

int opd_live_add(struct opd_live *live, struct opd_stream *stream, const char *pmu,
		 struct op_error *err)
{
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
				 .ring_size = choose_ring_size(live, stream),
				 .least_ring_size = least_ring_size(live, stream) };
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
	op_vec_free(&live->merge.heap);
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
