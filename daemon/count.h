/* Counting events without sampling them: one counter for each event on each thread or CPU. */
#ifndef DAEMON_COUNT_H
#define DAEMON_COUNT_H

#include "daemon/count_events.h"
#include "daemon/count_scale.h"
#include "daemon/count_target.h"

struct opd_counter {
	int fd;
	size_t cell; /* a hybrid CPU has several counters for one */
	struct opd_reading last;
};

/* A zeroed one is closed. */
struct opd_counts {
	const struct opd_count_events *events;
	enum opd_count_kind kind;
	struct opd_pids subjects; /* threads or CPUs */
	OP_VEC(struct opd_counter) counters;
	struct opd_reading *cells; /* by subject, then event: between the last two reads */
};

/* Nothing is counted yet. @events must outlive @counts. Close it after a failure too. */
int opd_counts_open(struct opd_counts *counts, const struct opd_count_events *events,
		    const struct opd_count_target *target, const struct op_log *log,
		    struct op_error *err);
void opd_counts_close(struct opd_counts *counts);

/* A command's counters wait for its exec. */
int opd_counts_start(struct opd_counts *counts, struct op_error *err);

/* Takes what was counted since the last read, or the start. */
int opd_counts_read(struct opd_counts *counts, struct op_error *err);

/* Of the last read. @subject and @event are indexes. */
#define OPD_ALL_SUBJECTS SIZE_MAX
struct opd_total opd_counts_total(const struct opd_counts *counts, size_t subject, size_t event);

#endif
