/*
 * A file is read twice. The first pass takes the thread events, among which the calibration may
 * come anywhere; the second takes the stacks and snapshots, whose times hang on it.
 */
#include "import.h"

#include <inttypes.h>

struct capture {
	struct sp_import *import;
	struct sp_event calibration; /* the first; its frequency is 0 without one */
	uint64_t first_ticks;	     /* the least but 0 */
	bool has_stacks, has_snapshots, has_other_clocks;
	struct sp_timeline timeline;
	struct sp_memory memory;
};

static void drop_capture(struct capture *capture)
{
	sp_timeline_free(&capture->timeline);
	sp_memory_free(&capture->memory);
}

static int note_stack(void *arg, uint32_t cpu, const uint64_t *addresses, size_t depth,
		      bool is_full)
{
	(void)cpu;
	(void)addresses;
	(void)depth;
	(void)is_full;
	((struct capture *)arg)->has_stacks = true;
	return 0;
}

static int note_snapshot(void *arg, struct op_cursor pools)
{
	(void)pools;
	((struct capture *)arg)->has_snapshots = true;
	return 0;
}

static int take_event(void *arg, const struct sp_event *event)
{
	struct capture *capture = arg;

	if (event->ticks && (!capture->first_ticks || event->ticks < capture->first_ticks))
		capture->first_ticks = event->ticks;
	if (event->type != SP_CALIBRATION)
		return sp_timeline_add(&capture->timeline, event);
	if (!capture->calibration.frequency)
		capture->calibration = *event;
	capture->has_other_clocks |= event->frequency != capture->calibration.frequency;
	return 0;
}

/* The producer cuts a stack without a flag, so one that fills its record counts as cut. */
static int take_stack(void *arg, uint32_t cpu, const uint64_t *addresses, size_t depth,
		      bool is_full)
{
	struct opd_host *host = ((struct capture *)arg)->import->host;
	const struct opd_stack stack = {
		.size = sizeof(stack),
		.pid = OPD_PLACED_FILES,
		.addresses = addresses,
		.depth = depth,
		.app = "[kernel]",
		.flags = OPD_STACK_FROM_PC | (is_full ? OPD_STACK_TRUNCATED : 0),
		.cpu = cpu,
	};
	const uint32_t site = host->hold_stack(host, &stack);

	host->count_site(host, site, SP_STACK_COUNTER, 1, 1);
	host->release_site(host, site);
	return 0;
}

static int take_snapshot(void *arg, struct op_cursor pools)
{
	return sp_memory_add(&((struct capture *)arg)->memory, pools);
}

/* Dates the session, and gives the ticks in a second. */
static uint64_t settle_clock(const struct capture *capture)
{
	const struct sp_event *calibration = &capture->calibration;
	const uint64_t frequency = capture->import->frequency ?: calibration->frequency;
	const uint64_t last_second = INT64_MAX / OP_SEC - SP_EPOCH;
	struct opd_host *host = capture->import->host;

	if (!frequency && capture->timeline.moments.count)
		host->log(host,
			  "the stream has no time calibration, so ticks count as nanoseconds; "
			  "give -x spproto:frequency=HZ");
	if (capture->has_other_clocks)
		host->log(host, "the stream's time calibrations differ; the first is used");
	if (calibration->frequency && calibration->seconds < last_second)
		host->pair_clocks(host, sp_time(calibration->ticks, frequency),
				  (SP_EPOCH + calibration->seconds) * OP_SEC +
					  calibration->nanoseconds);
	return frequency ?: OP_SEC;
}

static int store(struct capture *capture, FILE *file, size_t width, struct op_error *err)
{
	const struct sp_sink sink = { capture, .stack = take_stack, .snapshot = take_snapshot };
	struct sp_import *import = capture->import;
	const uint64_t frequency = settle_clock(capture);
	const uint64_t start = sp_time(capture->first_ticks, frequency);
	struct sp_outcome again;

	if (sp_timeline_store(&capture->timeline, import, frequency, start, err) < 0 ||
	    (capture->has_stacks &&
	     import->host->declare_event(import->host, SP_STACK_COUNTER, 0, err) < 0) ||
	    (capture->has_snapshots &&
	     sp_memory_open(&capture->memory, import, start ?: OP_SEC, err) < 0))
		return op_failure(err->code);
	if (!capture->has_stacks && !capture->has_snapshots)
		return 0;
	return sp_read(file, width, &sink, &again, err);
}

int sp_import_file(void *state, const char *path, struct op_error *err)
{
	OP_AUTO(drop_capture) struct capture capture = { .import = state };
	const struct sp_sink survey = { &capture, note_stack, take_event, note_snapshot };
	struct opd_host *host = capture.import->host;
	OP_AUTO_FILE FILE *file = fopen(path, "re");
	struct sp_outcome outcome;

	if (!file)
		return op_fail_errno(err, "cannot open it");

	const size_t width = capture.import->width ?: sp_find_width(file);

	if (sp_read(file, width, &survey, &outcome, err) < 0)
		return op_failure(err->code);
	if (!outcome.records && outcome.damage)
		return op_fail(err, EBADMSG,
			       "it is damaged at offset %" PRIu64 ", before any whole record: %s",
			       outcome.offset, outcome.damage);
	if (!outcome.records)
		return op_fail(err, ENODATA,
			       "it has no profiler data; run 'profile -e all' on the target");
	if (store(&capture, file, width, err) < 0)
		return op_failure(err->code);
	if (outcome.damage) {
		host->log(host, "%s is damaged at offset %" PRIu64 ": %s; what came before is kept",
			  path, outcome.offset, outcome.damage);
		host->lose(host, "damaged stream", 1);
	}
	return 0;
}
