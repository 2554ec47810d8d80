#include "view.h"

#include <inttypes.h>

#include <opscope/base.h>

#include "tables.h"

#define MAX_LEVELS 8

const struct opd_ext_view *const sched_views[] = {
	&sched_threads_view, &sched_swaps_view, &sched_blocking_view, &sched_runqueue_view, NULL,
};

struct status {
	const char *levels[MAX_LEVELS];
	size_t nr_levels;
	uint64_t dropped;
};

int sched_each_gauge(struct opd_report *report, const struct opd_table *table,
		     enum sched_scope scope, size_t count,
		     int (*visit)(void *arg, const union opd_value *values), void *arg,
		     struct op_error *err)
{
	const char *names[OPD_MAX_FIELDS + 2] = { 0 };

	for (size_t i = 0; i < count; i++)
		names[i] = table->fields[i].name;
	names[count] = "time";
	if (scope == SCHED_ALL)
		return report->each_row_of_all(report, table->name, names, visit, arg, err);
	return report->each_row(report, table->name, names, visit, arg, err);
}

static int take_status(void *arg, const union opd_value *values)
{
	struct status *status = arg;
	size_t at = 0;

	while (at < status->nr_levels && status->levels[at] != values[SCHED_STATUS_LEVEL].text)
		at++;
	if (at == status->nr_levels && at < MAX_LEVELS)
		status->levels[status->nr_levels++] = values[SCHED_STATUS_LEVEL].text;
	sched_add(&status->dropped, values[SCHED_STATUS_DROPPED].u);
	return 0;
}

static const char *meaning_of(const char *level)
{
	if (strcmp(level, SCHED_LEVEL_TRACEPOINTS) == 0)
		return "wake-ups and queues were seen";
	if (strcmp(level, SCHED_LEVEL_SWITCHES) == 0)
		return "no wake-ups, so a wait lasts until its thread runs, and only long ones "
		       "have a queue. Record as root for more";
	return "imported, with what that source tells";
}

int sched_view_begin(struct opd_report *report, struct sched_detail *detail, struct op_error *err)
{
	struct status status = { 0 };

	if (!report->has(report, SCHED_THREAD_TABLE))
		return op_fail(
			err, ENODATA,
			"the profile has no scheduling data; record some with 'operf -x sched "
			"COMMAND' or 'opcontrol --attach=sched', or run opimport on the file of "
			"'perf sched record'");
	for (size_t i = 0; i < SCHED_NR_TABLES; i++)
		if (report->expect(report, &sched_tables[i], err) < 0)
			return op_failure(err->code);
	if (sched_each_gauge(report, &sched_tables[SCHED_STATUS], SCHED_ALL, SCHED_NR_STATUS_FIELDS,
			     take_status, &status, err) < 0)
		return op_failure(err->code);
	detail->only_switches =
		status.nr_levels == 1 && strcmp(status.levels[0], SCHED_LEVEL_SWITCHES) == 0;
	for (size_t i = 0; i < status.nr_levels; i++)
		report->note(report, "Level %s%s: %s.", status.levels[i],
			     status.nr_levels > 1 ? ", in part" : "", meaning_of(status.levels[i]));
	if (status.dropped)
		report->note(report,
			     "Records are missing, so %" PRIu64 " %s left out. "
			     "If they were lost, a larger --cpu-buffer-size would help.",
			     status.dropped,
			     status.dropped == 1 ? "wait or run is" : "waits and runs are");
	return 0;
}

void sched_view_note_none(struct opd_report *report, const char *things)
{
	report->note(report, "No %s are in this selection.", things);
}
