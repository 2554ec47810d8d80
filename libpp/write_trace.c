/*
 * Chrome's trace event JSON, with an event to a line: names, then slices ("X"), flows ("s" and "f")
 * and counters ("C"). Times are microseconds since the first of them.
 *
 * The format knows only processes and threads, so every track is a thread. The first track of a
 * real thread has its tid, and the others have ids that Linux never gives.
 */
#include <inttypes.h>
#include <math.h>

#include "libpp/lanes.h"
#include "libpp/writers.h"

#define MADE_UP_IDS 1000000000U
#define COUNTERS_PID MADE_UP_IDS
#define NO_PID (MADE_UP_IDS + 1) /* viewers take 0 for the idle task */

struct trace {
	struct pp_lanes lanes;
	FILE *out;
	uint32_t *tids; /* by track */
	uint64_t nr_events, nr_flows;
	size_t nr_details;
};

static void drop_trace(struct trace *trace)
{
	pp_lanes_free(&trace->lanes);
	free(trace->tids);
}

static const struct pp_lane *lane_of(const struct trace *trace, uint32_t track)
{
	return pp_lane_at(&trace->lanes, pp_track_at(&trace->lanes, track)->lane);
}

static void open_event(struct trace *trace, char phase, const char *name, uint32_t pid)
{
	fprintf(trace->out,
		"%s\n{\"ph\":\"%c\",\"pid\":%" PRIu32 ",\"name\":", trace->nr_events++ ? "," : "",
		phase, pid ?: NO_PID);
	pp_json_string(trace->out, name);
}

static void open_on_track(struct trace *trace, char phase, const char *name, uint32_t track)
{
	open_event(trace, phase, name, lane_of(trace, track)->pid);
	fprintf(trace->out, ",\"tid\":%" PRIu32, trace->tids[track]);
}

static void put_time(FILE *out, const char *key, uint64_t ns)
{
	fprintf(out, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, ns / 1000, ns % 1000);
}

/*
 * Viewers add a slice's start and length as doubles, and drop it if the sum passes its parent's end
 * or the next slice's start. So where three decimals would miss the end, the length has more.
 */
static void put_length(FILE *out, uint64_t start, uint64_t end)
{
	const double from = (double)start / 1000, to = (double)end / 1000, length = to - from;

	if (from + (double)(end - start) / 1000 == to)
		put_time(out, "dur", end - start);
	else
		fprintf(out, ",\"dur\":%.17g", from + length > to ? nextafter(length, 0) : length);
}

static void close_with_name(FILE *out, const char *name)
{
	fputs(",\"args\":{\"name\":", out);
	pp_json_string(out, name);
	fputs("}}", out);
}

static void name_process(struct trace *trace, uint32_t pid, const char *name)
{
	open_event(trace, 'M', "process_name", pid);
	close_with_name(trace->out, *name ? name : "process");
}

static void name_track(struct trace *trace, uint32_t track, uint32_t rank)
{
	const struct pp_lane *lane = lane_of(trace, track);
	const uint32_t index = pp_track_at(&trace->lanes, track)->index;
	const char *title = pp_lanes_text(&trace->lanes, lane->title);
	const char *thread = pp_thread_name(&trace->lanes, lane->pid, lane->tid);
	char name[1024], tid[16] = "", more[16] = "";

	if (trace->tids[track] != lane->tid)
		snprintf(tid, sizeof(tid), " %" PRIu32, lane->tid);
	if (index)
		snprintf(more, sizeof(more), " #%" PRIu32, index + 1);
	if (lane->kind == PP_LANE_QUEUE)
		snprintf(name, sizeof(name), "%s%s", title, more);
	else
		snprintf(name, sizeof(name), "%s%s%s%s%s", *thread ? thread : "thread", tid,
			 *title ? ": " : "", title, more);
	open_on_track(trace, 'M', "thread_name", track);
	close_with_name(trace->out, name);
	open_on_track(trace, 'M', "thread_sort_index", track);
	fprintf(trace->out, ",\"args\":{\"sort_index\":%" PRIu32 "}}", rank);
}

static int name_tracks(struct trace *trace)
{
	struct pp_lanes *lanes = &trace->lanes;
	const uint32_t count = lanes->tracks.count;
	OP_AUTO_FREE uint32_t *order = calloc(count + 1, sizeof(uint32_t));
	const struct pp_lane *last = NULL;

	trace->tids = calloc(count + 1, sizeof(uint32_t));
	if (!order || !trace->tids)
		return -ENOMEM;
	for (uint32_t i = 0; i < count; i++)
		order[i] = i;
	qsort_r(order, count, sizeof(uint32_t), pp_compare_tracks, lanes);
	for (uint32_t i = 0; i < count; i++) {
		const struct pp_lane *lane = lane_of(trace, order[i]);
		const bool opens_process = !last || last->pid != lane->pid;
		const bool is_real = lane->tid && lane->tid < MADE_UP_IDS &&
				     (opens_process || last->tid != lane->tid);

		if (opens_process)
			name_process(trace, lane->pid, pp_process_name(lanes, lane->pid));
		trace->tids[order[i]] = is_real ? lane->tid : NO_PID + 1 + i;
		name_track(trace, order[i], i);
		last = lane;
	}
	if (lanes->counters.count)
		name_process(trace, COUNTERS_PID, "Counters");
	return 0;
}

static void put_detail(void *arg, const struct opd_field *field, const char *text, bool is_number)
{
	struct trace *trace = arg;

	fputs(trace->nr_details++ ? "," : ",\"args\":{", trace->out);
	pp_json_string(trace->out, field->name);
	fputc(':', trace->out);
	if (is_number)
		fputs(text, trace->out);
	else
		pp_json_string(trace->out, text);
}

static int put_slice(void *arg, const struct pp_slice *slice)
{
	/* Colours that Chrome's own viewer has for the states. */
	static const char *const colours[] = {
		[PP_SLICE_PLAIN] = "",
		[PP_SLICE_RUNNING] = ",\"cname\":\"thread_state_running\"",
		[PP_SLICE_RUNNABLE] = ",\"cname\":\"thread_state_runnable\"",
		[PP_SLICE_BLOCKED] = ",\"cname\":\"thread_state_sleeping\"",
	};
	struct trace *trace = arg;

	open_on_track(trace, 'X', pp_lanes_text(&trace->lanes, slice->name), slice->track);
	fputs(",\"cat\":", trace->out);
	pp_json_string(trace->out, slice->source->feature);
	put_time(trace->out, "ts", slice->start - trace->lanes.start);
	put_length(trace->out, slice->start - trace->lanes.start, slice->end - trace->lanes.start);
	fputs(colours[slice->kind], trace->out);
	trace->nr_details = 0;
	if (slice->kind == PP_SLICE_PLAIN)
		put_detail(trace, &(struct opd_field){ .name = "@table" }, slice->source->name,
			   false);

	const int rc = pp_slice_details(&trace->lanes, slice, put_detail, trace);

	fputs(trace->nr_details ? "}}" : "}", trace->out);
	return rc;
}

/* DevTools binds a flow only to slices of its own category. */
static void put_flow_end(struct trace *trace, char phase, const struct pp_link *link)
{
	const struct pp_link_end *end = phase == 's' ? &link->from : &link->to;

	open_on_track(trace, phase, link->is_wakeup ? "wake-up" : "launch", end->track);
	put_time(trace->out, "ts", end->time - trace->lanes.start);
	fputs(",\"cat\":", trace->out);
	pp_json_string(trace->out, link->source->feature);
	fprintf(trace->out, ",\"id\":%" PRIu64 "%s}", trace->nr_flows,
		phase == 'f' ? ",\"bp\":\"e\"" : "");
}

static int put_link(void *arg, const struct pp_link *link)
{
	struct trace *trace = arg;

	trace->nr_flows++;
	put_flow_end(trace, 's', link);
	put_flow_end(trace, 'f', link);
	return 0;
}

static int put_level(void *arg, uint32_t id, uint64_t time, double value)
{
	struct trace *trace = arg;
	const struct pp_counter *counter = op_table_at(&trace->lanes.counters, id);

	open_event(trace, 'C', pp_lanes_text(&trace->lanes, counter->name), COUNTERS_PID);
	put_time(trace->out, "ts", time - trace->lanes.start);
	fputs(",\"args\":{", trace->out);
	pp_json_string(trace->out,
		       counter->unit ? pp_lanes_text(&trace->lanes, counter->unit) : "value");
	fprintf(trace->out, ":%.17g}}", value);
	return 0;
}

static int refuse_empty(const struct pp_selection *selection, struct op_error *err)
{
	op_vec_each(extent, &selection->reader->extents)
		if (extent->type == OPDB_BLOCK_ROWS &&
		    opdb_table(selection->catalog, extent->table)->kind == OPD_SPANS)
			return op_fail(err, ENOENT,
				       "no span matches the profile spec and the time asked for; "
				       "widen them, or see 'opreport --view=help' for the tables");
	return op_fail(err, ENOENT,
		       "a trace needs spans or counters, and the session has none; record with a "
		       "feature that stores them (see 'oprofiled --list-ext-opt'), or use "
		       "--format=speedscope");
}

int pp_trace_write(const struct pp_writer *writer, struct pp_selection *selection)
{
	static const struct pp_lanes_visitor visitor = { put_slice, put_link, put_level };
	OP_AUTO(drop_trace) struct trace trace = { .out = writer->out };
	struct pp_lanes *lanes = &trace.lanes;

	if (pp_lanes_read(lanes, selection, writer->err) < 0)
		return op_failure(writer->err->code);
	if (pp_lanes_are_empty(lanes))
		return refuse_empty(selection, writer->err);
	if (lanes->nr_crowded)
		op_notice(writer->log,
			  "%" PRIu64 " spans are left out, where over %d overlap on a lane",
			  lanes->nr_crowded, PP_MAX_TRACKS);
	fputs("{\"traceEvents\":[", trace.out);
	if (name_tracks(&trace) < 0)
		return op_nomem(writer->err);
	if (pp_lanes_sweep(lanes, &visitor, &trace, writer->err) < 0)
		return op_failure(writer->err->code);
	fprintf(trace.out,
		"\n],\"displayTimeUnit\":\"ns\",\"otherData\":{\"origin_ns\":\"%" PRIu64 "\"}}\n",
		lanes->start);
	return 0;
}
