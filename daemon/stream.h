/* A stream: the records of one event. Every source hands its records on with one of these. */
#ifndef DAEMON_STREAM_H
#define DAEMON_STREAM_H

#include "daemon/record.h"

/* At this rate or less, waking up costs more than the samples do. */
#define OPD_SLOW_HZ 20

struct opd_feature;

struct opd_stream {
	const char *name;
	struct perf_event_attr attr;
	uint64_t time_shift;	 /* from its records' clock to ours */
	uint32_t event;		 /* what its samples and losses count under, or OPDB_ALL */
	bool tracks_tasks;	 /* its fork, exit and comm records are the ones to follow */
	bool may_shorten_copies; /* of the stack, if locked memory is short */
	uint8_t spare_precision; /* levels of attr.precise_ip that it can do without */
	bool needs_precision;	 /* the user asked for some */
	bool is_exact;		 /* it is not to be opened without the kernel instead */
	bool tracks_kernel;	 /* it tells of all code that the kernel generates */
	bool is_whole_machine;	 /* whatever the target is */
	bool is_busy;		 /* it would like larger rings */
	bool is_twin;		 /* its records also come, and are followed, in another stream */
	unsigned int spared;	 /* samples that the CPU budget leaves untaken for each one */
	const char *filter;	 /* of a tracepoint, or NULL */

	/* Optional, for its source: sets a decoded sample's period and shares. */
	void (*weigh)(const struct opd_stream *stream, struct opd_sample *sample);
	void *owner;

	struct opd_feature *feature; /* NULL for an ordinary event */
	int source;		     /* the feature's number for it */
};

/* Where a source sends what it reads, in time order. */
struct opd_sink {
	/* @cpu stands unless the record names its own. */
	void (*record)(struct opd_sink *sink, const struct opd_stream *stream,
		       const struct perf_event_header *record, uint32_t cpu);
	/* For a loss that no record tells of. */
	void (*lose)(struct opd_sink *sink, const struct opd_stream *stream, const char *cause,
		     uint64_t count);
	/* As soon as the last record before a loss has been sent. The loss is counted later. */
	void (*gap)(struct opd_sink *sink, const struct opd_stream *stream, uint32_t cpu,
		    uint64_t start, uint64_t end);
};

static inline bool opd_is_clock(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
						    attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

/*
 * The period of a timer so fast that taking a sample may last until the next is due; else 0. The
 * kernel skips such ticks without a word.
 */
static inline uint64_t opd_hasty_period(const struct perf_event_attr *attr)
{
	if (!opd_is_clock(attr) || !attr->sample_period)
		return 0;

	const uint64_t period = attr->freq ? OP_SEC / attr->sample_freq : attr->sample_period;

	return period < OP_MSEC / 10 ? period : 0;
}

static inline bool opd_sees_every_tick(const struct perf_event_attr *attr)
{
	return !attr->exclude_kernel && !attr->exclude_user && !attr->exclude_idle;
}

#endif
