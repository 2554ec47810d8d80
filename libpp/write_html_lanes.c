/* The page's lanes, spans, links and counters. */
#include <inttypes.h>

#include "libpp/lanes_summary.h"
#include "libpp/write_html.h"

struct timeline {
	FILE *out;
	uint64_t origin;
	struct pp_lanes lanes;
	struct pp_lanes_summary summary;
	struct op_pool texts; /* those of the lanes' names that some span has */
};

static void drop_timeline(struct timeline *timeline)
{
	pp_lanes_summary_free(&timeline->summary);
	pp_lanes_free(&timeline->lanes);
	op_pool_free(&timeline->texts);
}

static void put_time(const struct timeline *timeline, size_t index, uint64_t time)
{
	if (time >= timeline->origin)
		pp_html_item(timeline->out, index, time - timeline->origin);
	else
		fprintf(timeline->out, "%s-%" PRIu64, index ? "," : "", timeline->origin - time);
}

static void open_lane(const struct timeline *timeline, const struct pp_lane *lane)
{
	static const char *const kinds[] = {
		[PP_LANE_STATES] = "states",
		[PP_LANE_SPANS] = "spans",
		[PP_LANE_QUEUE] = "queue",
	};
	const struct pp_lanes *lanes = &timeline->lanes;
	FILE *out = timeline->out;

	fprintf(out, "{\"kind\":\"%s\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32, kinds[lane->kind],
		lane->pid, lane->tid);
	pp_html_text(out, "process", pp_process_name(lanes, lane->pid));
	pp_html_text(out, "thread", lane->tid ? pp_thread_name(lanes, lane->pid, lane->tid) : "");
	pp_html_text(out, "title", pp_lanes_text(lanes, lane->title));
}

static void put_lanes(const struct timeline *timeline)
{
	const struct pp_lanes_summary *summary = &timeline->summary;
	FILE *out = timeline->out;
	uint32_t lane = PP_NONE;

	fputs(",\n\"lanes\":[", out);
	op_vec_each(id, &summary->order) {
		const struct pp_span_row *row = pp_span_row_at(summary, *id);

		if (row->lane != lane) {
			fputs(lane == PP_NONE ? "" : "]},\n", out);
			lane = row->lane;
			open_lane(timeline, pp_lane_at(&timeline->lanes, lane));
			fprintf(out, ",\"rows\":[%zu", row->first);
		}
		pp_html_item(out, 1, row->first + row->spans.count);
	}
	fputs(lane == PP_NONE ? "]" : "]}]", out);
}

/* Those from FROM on are of links, and have a cell only for the spans that one leads to. */
enum column {
	START,
	LENGTH,
	NAME,
	STATE,
	COUNT,
	BUSY,
	DETAIL,
	FROM,
	TO,
	TIME,
	NR_COLUMNS
};

static int put_text_id(struct timeline *timeline, size_t index, uint32_t name)
{
	const int id = op_pool_add(&timeline->texts, pp_lanes_text(&timeline->lanes, name));

	pp_html_item(timeline->out, index, (uint64_t)id);
	return id;
}

static int put_cell(struct timeline *timeline, enum column column, size_t index,
		    const struct pp_span_row *row, const struct pp_drawn_span *span)
{
	const uint64_t numbers[NR_COLUMNS] = {
		[LENGTH] = span->end - span->start,
		[STATE] = span->kind,
		[COUNT] = span->count,
		[BUSY] = span->busy,
		[FROM] = column == FROM
				 ? pp_span_row_at(&timeline->summary, span->from_row)->first +
					   span->from_index
				 : 0,
		[TO] = row->first + (size_t)(span - row->spans.at),
	};

	if (column == NAME || column == DETAIL)
		return put_text_id(timeline, index, column == NAME ? span->name : span->detail);
	if (column == START || column == TIME)
		put_time(timeline, index, column == START ? span->start : span->from_time);
	else
		pp_html_item(timeline->out, index, numbers[column]);
	return 0;
}

static int put_spans_and_links(struct timeline *timeline)
{
	static const char *const leads[NR_COLUMNS] = {
		[START] = ",\n\"spans\":{\"start\":[",
		[LENGTH] = "],\n\"length\":[",
		[NAME] = "],\n\"name\":[",
		[STATE] = "],\n\"state\":[",
		[COUNT] = "],\n\"count\":[",
		[BUSY] = "],\n\"busy\":[",
		[DETAIL] = "],\n\"detail\":[",
		[FROM] = "]},\n\"links\":{\"from\":[",
		[TO] = "],\n\"to\":[",
		[TIME] = "],\n\"time\":[",
	};

	for (enum column column = START; column < NR_COLUMNS; column++) {
		size_t index = 0;

		fputs(leads[column], timeline->out);
		op_vec_each(id, &timeline->summary.order) {
			const struct pp_span_row *row = pp_span_row_at(&timeline->summary, *id);

			op_vec_each(span, &row->spans)
				if ((column < FROM || span->from_row != PP_NONE) &&
				    put_cell(timeline, column, index++, row, span) < 0)
					return -ENOMEM;
		}
	}
	fputs("]},\n\"texts\":[\"\"", timeline->out);
	for (uint32_t id = 1; id < op_pool_count(&timeline->texts); id++) {
		fputc(',', timeline->out);
		pp_json_string(timeline->out, op_pool_text(&timeline->texts, id));
	}
	fputc(']', timeline->out);
	return 0;
}

static void put_counters(const struct timeline *timeline)
{
	const struct pp_lanes *lanes = &timeline->lanes;
	FILE *out = timeline->out;

	fputs(",\n\"counters\":[", out);
	for (uint32_t id = 0, count = 0; id < timeline->summary.counters.count; id++) {
		const struct pp_counter *counter = op_table_at(&lanes->counters, id);
		const struct pp_levels *levels = &timeline->summary.counters.at[id];

		if (!levels->is_shown)
			continue;
		fputs(count++ ? ",\n{\"time\":[" : "{\"time\":[", out);
		for (size_t i = 0; i < levels->kept.count; i++)
			put_time(timeline, i, levels->kept.at[i].time);
		fputs("],\"value\":[", out);
		for (size_t i = 0; i < levels->kept.count; i++)
			fprintf(out, "%s%.17g", i ? "," : "", levels->kept.at[i].value);
		fputc(']', out);
		pp_html_text(out, "name", pp_lanes_text(lanes, counter->name));
		pp_html_text(out, "unit", pp_lanes_text(lanes, counter->unit));
		fputc('}', out);
	}
	fputc(']', out);
}

static void tell_of_limits(const struct timeline *timeline, const struct op_log *log)
{
	const struct pp_lanes_summary *summary = &timeline->summary;
	const uint64_t buried = summary->nr_buried + timeline->lanes.nr_crowded;

	if (summary->has_joined_spans)
		op_notice(log,
			  "the timeline joins %" PRIu64 " spans into %zu, but never the %d longest "
			  "of a lane; for all, choose a part with --since and --until, or use "
			  "--format=trace",
			  summary->nr_slices, summary->nr_spans, PP_LONGEST_KEPT);
	if (summary->nr_lanes_omitted)
		op_notice(log,
			  "the timeline has the %d busiest of %zu lanes; choose others with tgid: "
			  "or tid:, or use --format=trace",
			  PP_MOST_LANES, PP_MOST_LANES + summary->nr_lanes_omitted);
	if (buried)
		op_notice(log,
			  "the timeline leaves out %" PRIu64 " spans, where a lane would have over "
			  "%d rows; --format=trace has room for more",
			  buried, PP_MOST_ROWS);
	if (summary->nr_counters_omitted)
		op_notice(log,
			  "the timeline has the %d highest of %zu counters; --format=trace has all",
			  PP_MOST_COUNTERS, PP_MOST_COUNTERS + summary->nr_counters_omitted);
	if (summary->has_joined_levels)
		op_notice(log,
			  "counters are summarised in %d steps, each at its highest; for finer "
			  "ones, choose a part with --since and --until",
			  PP_MOST_LEVELS);
}

static int put_timeline(struct timeline *timeline)
{
	const struct pp_lanes_summary *summary = &timeline->summary;
	FILE *out = timeline->out;

	fputs("{\"start\":", out);
	put_time(timeline, 0, timeline->lanes.start);
	fputs(",\"end\":", out);
	put_time(timeline, 0, timeline->lanes.end);
	fprintf(out, ",\"total\":%" PRIu64 ",\"summarised\":%s,\"omitted\":%zu",
		timeline->lanes.nr_slices + timeline->lanes.nr_crowded,
		summary->has_joined_spans || summary->has_joined_levels ? "true" : "false",
		summary->nr_lanes_omitted);
	put_lanes(timeline);
	if (put_spans_and_links(timeline) < 0)
		return -ENOMEM;
	put_counters(timeline);
	fputc('}', out);
	return 0;
}

int pp_html_lanes(struct pp_html *html)
{
	const struct pp_page *page = html->page;
	OP_AUTO(drop_timeline)
	struct timeline timeline = { .out = html->out, .origin = page->origin };
	const bool has_rows = !page->comparison && !page->selection->options->fleet;

	if (has_rows && pp_lanes_read(&timeline.lanes, page->selection, html->err) < 0)
		return op_failure(html->err->code);
	fputs(",\n\"lanes\":", html->out);
	if (pp_lanes_are_empty(&timeline.lanes)) {
		fputs("null", html->out);
		return 0;
	}
	if (pp_lanes_summarise(&timeline.summary, &timeline.lanes, html->err) < 0)
		return op_failure(html->err->code);
	tell_of_limits(&timeline, &html->notices);
	return put_timeline(&timeline) < 0 ? op_nomem(html->err) : 0;
}
