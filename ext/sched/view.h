/* The feature's reports, and what they share. */
#ifndef EXT_SCHED_VIEW_H
#define EXT_SCHED_VIEW_H

#include <opscope/ext.h>

/* Ends with NULL. */
extern const struct opd_ext_view *const sched_views[];
extern const struct opd_ext_view sched_threads_view, sched_swaps_view, sched_blocking_view,
	sched_runqueue_view;

struct sched_detail {
	bool only_switches; /* so nothing is known of wake-ups, queues, yields or suspensions */
};

/* Tells the reader where the data came from. Fails, with the remedy, if there is none. */
int sched_view_begin(struct opd_report *report, struct sched_detail *detail, struct op_error *err);

/* Tells the reader that no @things were found. */
void sched_view_note_none(struct opd_report *report, const char *things);

/* Whether tgid:, tid: and cpu: choose among a table's rows. */
enum sched_scope {
	SCHED_SELECTED,
	SCHED_ALL
};

/* Visits a gauge's first @count fields, in their places, and then its time. */
int sched_each_gauge(struct opd_report *report, const struct opd_table *table,
		     enum sched_scope scope, size_t count,
		     int (*visit)(void *arg, const union opd_value *values), void *arg,
		     struct op_error *err);

/* Stops short of OPD_NO_VALUE, whatever a file claimed. */
static inline void sched_add(uint64_t *sum, uint64_t more)
{
	const uint64_t most = OPD_NO_VALUE.u - 1;

	*sum = more >= most - *sum ? most : *sum + more;
}

static inline union opd_value sched_cell_if(bool is_known, uint64_t value)
{
	return is_known ? (union opd_value){ .u = value } : OPD_NO_VALUE;
}

static inline union opd_value sched_mean(uint64_t total, uint64_t count)
{
	return count ? (union opd_value){ .u = total / count } : OPD_NO_VALUE;
}

#endif
