/* A stream: the records of one event. Every source hands its records on with one of these. */
#ifndef DAEMON_STREAM_H
#define DAEMON_STREAM_H

#include "daemon/record.h"

struct opd_feature;

struct opd_stream {
	const char *name;
	struct perf_event_attr attr;
	uint32_t event;	   /* what its samples and losses count under, or OPDB_ALL */
	bool tracks_tasks; /* its fork, exit and comm records are the ones to follow */

	struct opd_feature *feature; /* NULL for an ordinary event */
	int source;		     /* the feature's number for it */
};

/* Where a source sends what it reads, in time order. */
struct opd_sink {
	/* @cpu stands unless the record names its own. */
	void (*record)(struct opd_sink *sink, const struct opd_stream *stream,
		       const struct perf_event_header *record, uint32_t cpu);
};

#endif
