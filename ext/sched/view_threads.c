/* threads: where each thread's time went, and why it left the CPU. */
#include "view.h"
#include "view_roster.h"

static const struct opd_field columns[] = {
	{ "pid", OPD_UINT, NULL },	   { "tid", OPD_UINT, NULL },
	{ "process", OPD_TEXT, NULL },	   { "name", OPD_TEXT, NULL },
	{ "running_ns", OPD_UINT, "ns" },  { "runnable_ns", OPD_UINT, "ns" },
	{ "blocked_ns", OPD_UINT, "ns" },  { "unknown_ns", OPD_UINT, "ns" },
	{ "preemptions", OPD_UINT, NULL }, { "blocks", OPD_UINT, NULL },
	{ "yields", OPD_UINT, NULL },	   { "suspensions", OPD_UINT, NULL },
	{ "exits", OPD_UINT, NULL },	   { "migrations", OPD_UINT, NULL },
	{ "born", OPD_UINT, "timestamp" },
};

static int busiest_first(const void *left, const void *right)
{
	const struct sched_member *a = left, *b = right;
	const int order = OP_COMPARE(b->sums[SCHED_THREAD_RUNNING], a->sums[SCHED_THREAD_RUNNING])
				  ?: OP_COMPARE(a->pid, b->pid);

	return order ?: OP_COMPARE(a->tid, b->tid) ?: OP_COMPARE(a->born, b->born);
}

static int add_row(struct opd_report *report, const struct sched_member *thread,
		   const struct sched_detail *detail, struct op_error *err)
{
	const uint64_t *swaps = &thread->sums[SCHED_THREAD_SWAPS];
	const union opd_value row[OP_COUNT_OF(columns)] = {
		{ .u = thread->pid },
		{ .u = thread->tid },
		{ .text = thread->process },
		{ .text = thread->name },
		{ .u = thread->sums[SCHED_THREAD_RUNNING] },
		{ .u = thread->sums[SCHED_THREAD_RUNNABLE] },
		{ .u = thread->sums[SCHED_THREAD_BLOCKED] },
		{ .u = thread->sums[SCHED_THREAD_UNKNOWN] },
		{ .u = swaps[SCHED_PREEMPTED] },
		{ .u = swaps[SCHED_BLOCKED] },
		sched_cell_if(!detail->only_switches, swaps[SCHED_YIELDED]),
		sched_cell_if(!detail->only_switches, swaps[SCHED_SUSPENDED]),
		{ .u = swaps[SCHED_EXITED] },
		{ .u = thread->sums[SCHED_THREAD_MIGRATIONS] },
		sched_cell_if(thread->born, thread->born),
	};

	return report->add_row(report, row, err);
}

static int run(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(sched_roster_free) struct sched_roster roster = { 0 };
	const struct op_table *threads = &roster.members;
	struct sched_detail detail;

	if (sched_view_begin(report, &detail, err) < 0 ||
	    sched_roster_read(&roster, report, SCHED_SELECTED, err) < 0 ||
	    report->set_columns(report, columns, OP_COUNT_OF(columns), err) < 0)
		return op_failure(err->code);
	if (threads->count)
		qsort(threads->entries, threads->count, threads->entry_size, busiest_first);
	else
		sched_view_note_none(report, "threads");
	op_table_each(struct sched_member, thread, threads)
		if (add_row(report, thread, &detail, err) < 0)
			return op_failure(err->code);
	return 0;
}

const struct opd_ext_view sched_threads_view = {
	.size = sizeof(sched_threads_view),
	.name = "threads",
	.description = "Each thread's running, runnable and blocked time, and its swaps by reason",
	.run = run,
};
