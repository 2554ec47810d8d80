/*
 * swaps: each time that a thread left a CPU, in time order.
 *
 * Rows are stored nearly in order. One reading finds how late a row can be, and later ones keep
 * only that much time in a heap, so memory does not grow with their number.
 */
#include <opscope/text.h>
#include <opscope/vec.h>

#include "view.h"
#include "view_queues.h"
#include "view_roster.h"

enum {
	START,
	END,
	PID,
	TID,
	CPU,
	REASON,
	KIND,
	ADDRESS,
	QUEUE,
	SLEPT,
	DELAY,
	WAKER,
	WAKER_TID,
	NR_FIELDS
};

static const char *const fields[NR_FIELDS + 1] = {
	"start",   "end",   "pid",   "tid",   "cpu",   "reason",    "kind",
	"address", "queue", "slept", "delay", "waker", "waker_tid",
};

static const struct opd_field columns[] = {
	{ "time", OPD_UINT, "timestamp" }, { "cpu", OPD_UINT, NULL },
	{ "pid", OPD_UINT, NULL },	   { "tid", OPD_UINT, NULL },
	{ "process", OPD_TEXT, NULL },	   { "thread", OPD_TEXT, NULL },
	{ "slept_ns", OPD_UINT, "ns" },	   { "waker", OPD_TEXT, NULL },
	{ "waker_tid", OPD_UINT, NULL },   { "delay_ns", OPD_UINT, "ns" },
	{ "run_ns", OPD_UINT, "ns" },	   { "reason", OPD_TEXT, NULL },
	{ "queue", OPD_TEXT, NULL },
};

struct swap {
	union opd_value at[NR_FIELDS];
};

struct swaps {
	struct opd_report *report;
	struct op_error *err;
	struct sched_roster roster;

	const char *reason; /* NULL for all */
	uint64_t least_slept, least_delay, least_run;

	size_t count;
	uint64_t latest, lateness;
	OP_VEC(struct swap) heap;
};

static void free_swaps(void *arg)
{
	struct swaps *swaps = arg;

	sched_roster_free(&swaps->roster);
	op_vec_free(&swaps->heap);
	free(swaps);
}

static bool parse_least(const char *word, const char *label, uint64_t *ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	char *unit;

	if (!op_starts_with(word, label))
		return false;
	word += strlen(label);

	double length = strtod(word, &unit);

	for (size_t i = 0; unit > word && i < OP_COUNT_OF(units); i++) {
		if (strcmp(unit, units[i]) == 0 && length >= 0 && length < 1e18) {
			*ns = (uint64_t)(length + 0.5);
			return true;
		}
		length *= 1000;
	}
	return false;
}

static bool parse_reason(const char *word, const char **reason)
{
	for (size_t i = 0; i < SCHED_NR_REASONS; i++) {
		if (strcmp(word, sched_reason_names[i]) == 0) {
			*reason = sched_reason_names[i];
			return true;
		}
	}
	return false;
}

static int parse_arguments(struct swaps *swaps, struct op_error *err)
{
	OP_AUTO_FREE char *copy = strdup(swaps->report->args);

	if (!copy)
		return op_nomem(err);
	for (char *rest = copy; rest && *rest;) {
		const char *word = strsep(&rest, ",");

		if (!parse_least(word, "slept=", &swaps->least_slept) &&
		    !parse_least(word, "delay=", &swaps->least_delay) &&
		    !parse_least(word, "run=", &swaps->least_run) &&
		    (swaps->reason || !parse_reason(word, &swaps->reason)))
			return op_fail(
				err, EINVAL,
				"'%.40s' is not an argument of it; there are slept=, delay= and "
				"run= with a time such as 5ms, and one of preempted, blocked, "
				"yielded, suspended and exited",
				word);
	}
	return 0;
}

static uint64_t run_time(const union opd_value *values)
{
	return values[END].u - OP_MIN(values[START].u, values[END].u);
}

static bool is_wanted(const struct swaps *swaps, const union opd_value *values)
{
	return values[SLEPT].u >= swaps->least_slept && values[DELAY].u >= swaps->least_delay &&
	       run_time(values) >= swaps->least_run &&
	       (!swaps->reason || strcmp(values[REASON].text, swaps->reason) == 0);
}

static int survey_swap(void *arg, const union opd_value *values)
{
	struct swaps *swaps = arg;

	if (!is_wanted(swaps, values))
		return 0;
	swaps->count++;
	swaps->latest = OP_MAX(swaps->latest, values[END].u);
	swaps->lateness = OP_MAX(swaps->lateness, swaps->latest - values[END].u);
	return 0;
}

static int add_row(const struct swaps *swaps, const union opd_value *values)
{
	const struct sched_member *thread =
		sched_roster_find(&swaps->roster, values[PID].u, values[TID].u, values[END].u);
	char queue[SCHED_QUEUE_NAME_SIZE];
	const union opd_value row[OP_COUNT_OF(columns)] = {
		values[END],
		sched_cell_if(values[CPU].u != UINT32_MAX, values[CPU].u),
		values[PID],
		values[TID],
		{ .text = thread->process },
		{ .text = thread->name },
		sched_cell_if(values[SLEPT].u, values[SLEPT].u),
		values[WAKER],
		sched_cell_if(values[WAKER_TID].u, values[WAKER_TID].u),
		sched_cell_if(values[DELAY].u, values[DELAY].u),
		sched_cell_if(run_time(values), run_time(values)),
		values[REASON],
		{ .text = queue },
	};

	return sched_name_queue(queue, swaps->report, values[KIND].text, values[ADDRESS].u,
				values[QUEUE].u, swaps->err)
		       ?: swaps->report->add_row(swaps->report, row, swaps->err);
}

static bool is_before(const struct swap *a, const struct swap *b)
{
	return (OP_COMPARE(a->at[END].u, b->at[END].u) ?: OP_COMPARE(a->at[CPU].u, b->at[CPU].u)) <
	       0;
}

static int push(struct swaps *swaps, const union opd_value *values)
{
	struct swap swap;

	if (op_vec_reserve(&swaps->heap, 1) < 0)
		return op_nomem(swaps->err);
	memcpy(swap.at, values, sizeof(swap.at));

	struct swap *heap = swaps->heap.at;
	size_t at = swaps->heap.count++;

	for (; at && is_before(&swap, &heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = swap;
	return 0;
}

static int send_earliest(struct swaps *swaps)
{
	struct swap *heap = swaps->heap.at;
	const int rc = add_row(swaps, heap->at);
	const size_t count = --swaps->heap.count;
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
		if (!is_before(&heap[child], &heap[count]))
			break;
		heap[at] = heap[child];
	}
	heap[at] = heap[count];
	return rc;
}

static int order_swap(void *arg, const union opd_value *values)
{
	struct swaps *swaps = arg;

	if (!is_wanted(swaps, values))
		return 0;
	swaps->latest = OP_MAX(swaps->latest, values[END].u);

	int rc = push(swaps, values);

	while (!rc && swaps->heap.count &&
	       swaps->latest - swaps->heap.at->at[END].u > swaps->lateness)
		rc = send_earliest(swaps);
	return rc;
}

static int produce(void *arg, struct op_error *err)
{
	struct swaps *swaps = arg;

	swaps->err = err;
	swaps->latest = swaps->heap.count = 0;

	int rc = swaps->report->each_row(swaps->report, SCHED_SWAP_TABLE, fields, order_swap, swaps,
					 err);

	while (!rc && swaps->heap.count)
		rc = send_earliest(swaps);
	return rc;
}

static int survey(struct swaps *swaps, struct op_error *err)
{
	struct opd_report *report = swaps->report;
	struct sched_detail detail;

	if (parse_arguments(swaps, err) < 0 || sched_view_begin(report, &detail, err) < 0 ||
	    sched_roster_read(&swaps->roster, report, SCHED_ALL, err) < 0 ||
	    report->each_row(report, SCHED_SWAP_TABLE, fields, survey_swap, swaps, err) < 0)
		return op_failure(err->code);
	if (!swaps->count)
		sched_view_note_none(report, *report->args ? "such swaps" : "swaps");
	if (!swaps->count && !*report->args)
		report->note(report, "'sched:summary' keeps none; plain 'sched' keeps each.");
	return report->set_columns(report, columns, OP_COUNT_OF(columns), err);
}

static int run(struct opd_report *report, struct op_error *err)
{
	struct swaps *swaps = calloc(1, sizeof(*swaps));

	if (!swaps)
		return op_nomem(err);
	swaps->report = report;
	if (survey(swaps, err) < 0) {
		free_swaps(swaps);
		return op_failure(err->code);
	}
	return report->stream_rows(report, swaps->count, produce, free_swaps, swaps, err);
}

const struct opd_ext_view sched_swaps_view = {
	.size = sizeof(sched_swaps_view),
	.name = "swaps",
	.description = "Each time that a thread left a CPU, in time order",
	.run = run,
	.arguments = "REASON,slept=TIME,delay=TIME,run=TIME",
};
