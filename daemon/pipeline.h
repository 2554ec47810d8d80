/*
 * The way of a record, whatever its source:
 *
 *	decode -> thread and mapping -> call stack -> features -> tally
 */
#ifndef DAEMON_PIPELINE_H
#define DAEMON_PIPELINE_H

#include "daemon/features.h"
#include "daemon/unwinder.h"

/* It points into itself, so it must not move. */
struct opd_pipeline {
	struct opd_sink sink;
	const struct op_settings *settings;
	const struct op_log *log;

	struct opd_images images;
	struct opd_tasks tasks;
	struct opd_tally tally;
	struct opd_features features;
	struct opd_unwinder unwinder;
	uint64_t last_times[1024]; /* of a recording's records, by CPU */
};

/* @pipeline is zeroed. Close it even after a failure. Without a @loop no rules are read. */
int opd_pipeline_open(struct opd_pipeline *pipeline, const struct op_settings *settings,
		      bool is_live, struct opd_loop *loop, const struct op_log *log,
		      struct op_error *err);
void opd_pipeline_close(struct opd_pipeline *pipeline);

#endif
