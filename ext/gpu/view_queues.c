/* gpu-queues: a row for each device and queue, or with "gaps" for each of the longest idle gaps. */
#include <inttypes.h>

#include <opscope/text.h>

#include "trail.h"
#include "view.h"
#include "view_lanes.h"

#define DEFAULT_GAPS 10
#define MAX_GAPS 100000

static const struct opd_field lane_columns[] = {
	{ "scope", OPD_TEXT, NULL },	     { "pid", OPD_UINT, NULL },
	{ "device", OPD_UINT, NULL },	     { "queue", OPD_UINT, NULL },
	{ "kernels", OPD_UINT, NULL },	     { "copies", OPD_UINT, NULL },
	{ "busy_ns", OPD_UINT, "ns" },	     { "busy", OPD_REAL, "%" },
	{ "mean_delay_ns", OPD_REAL, "ns" }, { "max_delay_ns", OPD_UINT, "ns" },
	{ "evictions", OPD_UINT, NULL },     { "evicted_ns", OPD_UINT, "ns" },
	{ "max_idle_ns", OPD_UINT, "ns" },   { "function", OPD_TEXT, NULL },
	{ "during", OPD_TEXT, NULL },
};

static const struct opd_field gap_columns[] = {
	{ "idle_ns", OPD_UINT, "ns" },	{ "start", OPD_UINT, "timestamp" },
	{ "pid", OPD_UINT, NULL },	{ "device", OPD_UINT, NULL },
	{ "tid", OPD_UINT, NULL },	{ "samples", OPD_UINT, NULL },
	{ "threads", OPD_TEXT, NULL },	{ "function", OPD_TEXT, NULL },
	{ "share", OPD_REAL, "%" },	{ "call", OPD_TEXT, NULL },
	{ "in_call", OPD_REAL, "%" },	{ "marker", OPD_TEXT, NULL },
	{ "in_marker", OPD_REAL, "%" }, { "next", OPD_TEXT, NULL },
};

static int parse_arguments(struct gpu_lanes *lanes, const char *args, struct op_error *err)
{
	OP_AUTO_FREE char *copy = strdup(args);

	if (!copy)
		return op_nomem(err);
	for (char *rest = copy; rest && *rest;) {
		const char *word = strsep(&rest, ",");
		uint64_t count;

		if (strcmp(word, "kernels") == 0)
			lanes->leaves_out_copies = true;
		else if (strcmp(word, "gaps") == 0)
			lanes->most_gaps = DEFAULT_GAPS;
		else if (op_starts_with(word, "gaps=") &&
			 op_parse_uint(word + strlen("gaps="), &count) && count &&
			 count <= MAX_GAPS)
			lanes->most_gaps = (size_t)count;
		else
			return op_fail(err, EINVAL,
				       "'%.40s' is not an argument of it; there are 'kernels', "
				       "'gaps', and 'gaps=N' for 1 to %d",
				       word, MAX_GAPS);
	}
	return 0;
}

/* NULL after a failure. */
static const char *function_of(struct opd_report *report, const struct gpu_gap *gap,
			       struct op_error *err)
{
	struct opd_frame frame = { .size = sizeof(frame) };

	return report->describe(report, gap->site, &frame, err) < 0 ? NULL : frame.label ?: "";
}

static union opd_value share_of(const struct gpu_cover *cover, const struct gpu_gap *gap)
{
	return gpu_percent(cover->time, cover->name ? gpu_gap_length(gap) : 0);
}

static int add_gap_row(struct opd_report *report, const struct gpu_gap *gap, struct op_error *err)
{
	const char *function = function_of(report, gap, err);
	const char *threads = gap->is_of_process ? "all" : "launching";
	const union opd_value row[OP_COUNT_OF(gap_columns)] = {
		{ .u = gpu_gap_length(gap) },
		{ .u = gap->start },
		{ .u = gap->pid },
		{ .u = gap->device },
		{ .u = gap->tid ?: GPU_UNKNOWN },
		{ .u = report->has(report, GPU_TRAIL_TABLE) ? gap->samples : GPU_UNKNOWN },
		{ .text = gap->samples ? threads : "" },
		{ .text = function },
		gpu_percent(gap->leading_samples, gap->samples),
		{ .text = gap->call.name },
		share_of(&gap->call, gap),
		{ .text = gap->marker.name },
		share_of(&gap->marker, gap),
		{ .text = report->demangle(report, gap->next) },
	};

	return function ? report->add_row(report, row, err) : op_failure(err->code);
}

static int show_gaps(struct opd_report *report, struct gpu_lanes *lanes, struct op_error *err)
{
	if (report->set_columns(report, gap_columns, OP_COUNT_OF(gap_columns), err) < 0 ||
	    gpu_gaps_explain(report, lanes->gaps.at, lanes->gaps.count, err) < 0)
		return op_failure(err->code);
	op_vec_each(gap, &lanes->gaps)
		if (add_gap_row(report, gap, err) < 0)
			return op_failure(err->code);
	if (lanes->nr_gaps > lanes->gaps.count)
		report->note(report,
			     "These are the longest %zu of %" PRIu64 " gaps; gaps=N shows more.",
			     lanes->gaps.count, lanes->nr_gaps);
	else if (!lanes->nr_gaps && lanes->table.count)
		report->note(report, "No device was idle between its first work and its last.");
	return 0;
}

/* @elapsed is the device's time from its first work to its last, while it was traced. */
static int add_lane_row(struct opd_report *report, const struct gpu_lane *lane,
			const struct gpu_gap *gap, uint64_t elapsed, struct op_error *err)
{
	const char *function = function_of(report, gap, err);
	const struct gpu_cover *during =
		gpu_covers_most(&gap->call, gap) ? &gap->call : &gap->marker;
	const union opd_value row[OP_COUNT_OF(lane_columns)] = {
		{ .text = lane->is_queue ? "queue" : "device" },
		{ .u = lane->pid },
		{ .u = lane->device },
		{ .u = lane->queue },
		{ .u = lane->kernels },
		{ .u = lane->copies },
		{ .u = lane->busy.time },
		gpu_percent(lane->busy.time, elapsed),
		gpu_ratio((double)lane->total_delay, lane->nr_delays),
		{ .u = lane->nr_delays ? lane->max_delay : GPU_UNKNOWN },
		{ .u = lane->evictions },
		{ .u = lane->evicted.time },
		{ .u = gpu_gap_length(gap) },
		{ .text = function },
		{ .text = gpu_covers_most(during, gap) ? during->name : "" },
	};

	return function ? report->add_row(report, row, err) : op_failure(err->code);
}

/* A device comes just before its queues. */
static int by_place(const void *left, const void *right)
{
	const struct gpu_lane *a = left, *b = right;

	return OP_COMPARE(a->pid, b->pid) ?: OP_COMPARE(a->device, b->device) ?:
	       OP_COMPARE(a->is_queue, b->is_queue) ?: OP_COMPARE(a->queue, b->queue);
}

static int show_lanes(struct opd_report *report, struct gpu_lanes *lanes, struct op_error *err)
{
	const uint32_t count = lanes->table.count;
	OP_AUTO_FREE struct gpu_gap *gaps = calloc(count + (size_t)1, sizeof(*gaps));
	struct gpu_lane *all = (void *)lanes->table.entries;
	uint64_t elapsed = 0;

	if (!gaps)
		return op_nomem(err);
	if (count)
		qsort(all, count, sizeof(*all), by_place);
	for (uint32_t i = 0; i < count; i++)
		gaps[i] = all[i].longest;
	if (report->set_columns(report, lane_columns, OP_COUNT_OF(lane_columns), err) < 0 ||
	    gpu_gaps_explain(report, gaps, count, err) < 0)
		return op_failure(err->code);
	for (uint32_t i = 0; i < count; i++) {
		if (!all[i].is_queue)
			elapsed = gpu_sum(all[i].busy.time, all[i].idle);
		if (add_lane_row(report, &all[i], &gaps[i], elapsed, err) < 0)
			return op_failure(err->code);
	}
	if (lanes->nr_gaps)
		report->note(report, "'function' and 'during' are what the CPU did in the longest "
				     "idle gap; --view=gpu-queues:gaps says more.");
	return 0;
}

static int run(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(gpu_lanes_free) struct gpu_lanes lanes = { 0 };

	if (parse_arguments(&lanes, report->args, err) < 0 || gpu_view_require(report, err) < 0 ||
	    gpu_lanes_read(&lanes, report, err) < 0)
		return op_failure(err->code);
	if (!lanes.table.count)
		gpu_view_note_none(report,
				   lanes.leaves_out_copies ? "kernels" : "kernels or copies",
				   "kernel+copy");
	return lanes.most_gaps ? show_gaps(report, &lanes, err) : show_lanes(report, &lanes, err);
}

const struct opd_ext_view gpu_queues_view = {
	.size = sizeof(gpu_queues_view),
	.name = "gpu-queues",
	.description = "How busy each GPU and queue was, and what the CPU did in the idle gaps",
	.run = run,
	.arguments = "gaps[=N],kernels",
};
