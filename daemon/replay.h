/* The second source: a perf.data file, sent down the pipeline that live records take. */
#ifndef DAEMON_REPLAY_H
#define DAEMON_REPLAY_H

#include "daemon/pipeline.h"
#include "daemon/syncer.h"

/* An input that opd_perf_recognise() has recognised. */
struct opd_recording {
	const char *name; /* for messages */
	int fd, dir;	  /* as for opd_perf_file_open() */
	const void *head;
};

/* Leaves the pipeline knowing no tasks and no binaries, ready for another machine's. */
int opd_replay(const struct opd_recording *recording, struct opd_collector *collector,
	       struct op_error *err);

#endif
