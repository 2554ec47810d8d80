/* The live source: events open on the target, and the waking and draining of their rings. */
#ifndef DAEMON_LIVE_H
#define DAEMON_LIVE_H

#include "daemon/loop.h"
#include "daemon/stream.h"
#include "daemon/target.h"
#include "libop/log.h"

/* All that this points to must outlast the source. */
struct opd_live_config {
	struct opd_target *target;
	struct opd_loop *loop;
	const struct op_log *log;
	struct opd_sink *sink;
	unsigned int ring_samples; /* that a ring should hold; 0 to let us choose */
	/* After each drain that the source began itself. It may add and remove streams. */
	void (*drained)(void *arg);
	void *arg;
};

struct opd_live;

/* Opens the stream that follows processes. Like all the others, it begins disabled. */
int opd_live_open(struct opd_live **live, const struct opd_live_config *config,
		  struct op_error *err);
void opd_live_free(struct opd_live *live);

/* Asks for PERF_RECORD_KSYMBOL, if we may watch the whole system. */
void opd_live_track_kernel(struct opd_live *live);

/* Opens a copy of @stream on the CPUs of @pmu, and updates its attributes to what was granted. */
int opd_live_add(struct opd_live *live, struct opd_stream *stream, const char *pmu,
		 struct op_error *err);

/* Leaves @pmu, which precise events borrow, to another stream; or says who will compete for it. */
int opd_live_give_up_precision(struct opd_live *live, const char *pmu, struct op_error *err);

/* These two act on the streams of @feature; with NULL, on those that belong to none. */
void opd_live_enable(struct opd_live *live, const struct opd_feature *feature, bool enable);
/* What the rings still hold is dropped. */
void opd_live_remove(struct opd_live *live, const struct opd_feature *feature);

/*
 * Has the ordinary events sample @slowdown times less often than was asked, with as much more
 * weight in each sample. Gives how many streams that applies to.
 */
int opd_live_slow_down(struct opd_live *live, unsigned int slowdown, struct op_error *err);

/* Gives the time up to which all records have now been handled. */
uint64_t opd_live_drain(struct opd_live *live);
/* After a drain: admits to the ticks that very fast timers have skipped. */
void opd_live_check_timers(struct opd_live *live);

struct opd_times {
	uint64_t enabled, running;
};

/* For how long an ordinary event has been wanted, and has had a counter. Zero if unknown. */
struct opd_times opd_live_times(const struct opd_live *live, uint32_t event);

/* Opens the streams on CPUs that have come up, and closes those that are dead. */
void opd_live_follow_cpus(struct opd_live *live);

#endif
