#include "libpp/timeline.h"

#include <opscope/text.h>

#include "libop/moment.h"
#include "libpp/buckets.h"

#define BAR "####################"
#define NAME_ROOM 48

struct timeline {
	struct opd_report *report;
	const struct pp_event *event;
	struct pp_buckets buckets;
	bool is_time; /* the event's weight is time on a CPU */
	double peak;  /* of the rates */
};

bool pp_is_timeline(const char *word)
{
	return word &&
	       (strcmp(word, PP_TIMELINE_VIEW) == 0 || op_starts_with(word, PP_TIMELINE_VIEW ":"));
}

static int parse_step(const char *text, uint64_t *step, struct op_error *err)
{
	if (*text && (!op_parse_length(text, step) || *step < OP_SEC))
		return op_fail(err, EINVAL,
			       "the timeline's step is 1s or more, such as 5m or 1h, not '%s'",
			       text);
	return 0;
}

/* The first that has samples in the window, or else the first. */
static uint32_t choose_event(const struct pp_selection *selection)
{
	for (uint32_t i = 0; i < selection->events.count; i++)
		if (selection->events.at[i].recorded && !selection->events.at[i].is_detail)
			return i;
	return 0;
}

/* Weight for each second recorded. */
static double rate_of(const struct pp_bucket *bucket)
{
	return bucket->recorded
		       ? (double)(int64_t)bucket->amount.weight * OP_SEC / (double)bucket->recorded
		       : 0;
}

static bool is_busy(const struct pp_bucket *bucket)
{
	return pp_amount_any(bucket->amount);
}

static bool is_gap(const struct pp_bucket *bucket)
{
	return !bucket->recorded && !is_busy(bucket);
}

static union opd_value real_if(bool is_known, double value)
{
	return (union opd_value){ .real = is_known ? value : __builtin_nan("") };
}

static union opd_value count_in(const struct pp_bucket *bucket, uint64_t value)
{
	return is_gap(bucket) ? OPD_NO_VALUE : (union opd_value){ .u = value };
}

/* Of a net event, whose changes cancel, there are no shares. */
static union opd_value percent_of(const struct timeline *timeline, const struct pp_bucket *bucket,
				  const struct pp_leader *leader)
{
	if (!leader->name || !bucket->amount.weight || timeline->event->is_net)
		return real_if(false, 0);
	return real_if(true, OP_MIN(100 * leader->weight / (double)bucket->amount.weight, 100));
}

static const char *bar_of(const struct timeline *timeline, const struct pp_bucket *bucket)
{
	const double rate = rate_of(bucket);

	if (!is_busy(bucket))
		return is_gap(bucket) ? "(not recorded)" : "(idle)";
	if (rate <= 0)
		return "";

	const size_t width = (size_t)(rate / timeline->peak * (double)strlen(BAR) + 0.5);

	return width ? &BAR[strlen(BAR) - width] : ".";
}

static void list_leaders(char *text, size_t size, const struct timeline *timeline,
			 const struct pp_bucket *bucket)
{
	size_t used = 0;

	*text = '\0';
	for (size_t i = 0; i < PP_NR_LEADERS && bucket->leaders[i].name && is_busy(bucket); i++) {
		const char *name = bucket->leaders[i].name;
		const union opd_value percent = percent_of(timeline, bucket, &bucket->leaders[i]);
		int kept = 0;

		while (name[kept] && kept < NAME_ROOM)
			kept += (int)op_utf8_length(name + kept) ?: 1;
		used += (size_t)snprintf(text + used, size - used, "%s%.*s%s", i ? ", " : "", kept,
					 name, name[kept] ? "..." : "");
		if (pp_has_value(OPD_REAL, percent))
			used += (size_t)snprintf(text + used, size - used, " %.0f%%", percent.real);
	}
}

static int write_for_people(const struct timeline *timeline, struct op_error *err)
{
	const struct pp_buckets *buckets = &timeline->buckets;
	struct opd_report *report = timeline->report;
	char unit[64], time[OP_MOMENT_TEXT], leaders[PP_NR_LEADERS * 2 * NAME_ROOM];

	snprintf(unit, sizeof(unit), "%.60s/s", timeline->event->unit);

	const struct opd_field columns[] = {
		{ "time", OPD_TEXT, NULL },
		{ "samples", OPD_UINT, NULL },
		{ timeline->is_time ? "cpus" : "rate", OPD_REAL, timeline->is_time ? NULL : unit },
		{ "load", OPD_TEXT, NULL },
		{ "leading", OPD_TEXT, NULL },
	};
	int rc = report->set_columns(report, columns, OP_COUNT_OF(columns), err);

	for (size_t i = 0; rc == 0 && i < buckets->count; i++) {
		const struct pp_bucket *bucket = &buckets->at[i];
		const union opd_value row[] = {
			{ .text = op_format_moment(time, buckets->start + i * buckets->step) },
			count_in(bucket, bucket->amount.samples),
			real_if(bucket->recorded,
				rate_of(bucket) / (timeline->is_time ? (double)OP_SEC : 1)),
			{ .text = bar_of(timeline, bucket) },
			{ .text = leaders },
		};

		list_leaders(leaders, sizeof(leaders), timeline, bucket);
		rc = report->add_row(report, row, err);
	}
	return rc;
}

static int write_for_programs(const struct timeline *timeline, struct op_error *err)
{
	const struct pp_buckets *buckets = &timeline->buckets;
	struct opd_report *report = timeline->report;
	const struct opd_field columns[] = {
		{ "time", OPD_TEXT, NULL },	   { "length_ns", OPD_UINT, "ns" },
		{ "recorded_ns", OPD_UINT, "ns" }, { "event", OPD_TEXT, NULL },
		{ "samples", OPD_UINT, NULL },	   { "weight", OPD_INT, timeline->event->unit },
		{ "rate", OPD_REAL, "/s" },	   { "cpus", OPD_REAL, NULL },
		{ "top1", OPD_TEXT, NULL },	   { "top1_percent", OPD_REAL, "%" },
		{ "top2", OPD_TEXT, NULL },	   { "top2_percent", OPD_REAL, "%" },
		{ "top3", OPD_TEXT, NULL },	   { "top3_percent", OPD_REAL, "%" },
	};
	int rc = report->set_columns(report, columns, OP_COUNT_OF(columns), err);
	char time[OP_MOMENT_TEXT];

	for (size_t i = 0; rc == 0 && i < buckets->count; i++) {
		const struct pp_bucket *bucket = &buckets->at[i];
		union opd_value row[OP_COUNT_OF(columns)] = {
			{ .text = op_format_iso_moment(time, buckets->start + i * buckets->step) },
			{ .u = buckets->step },
			{ .u = bucket->recorded },
			{ .text = timeline->event->name },
			count_in(bucket, bucket->amount.samples),
			count_in(bucket, bucket->amount.weight),
			real_if(bucket->recorded, rate_of(bucket)),
			real_if(bucket->recorded && timeline->is_time, rate_of(bucket) / OP_SEC),
		};
		union opd_value *cell = row + OP_COUNT_OF(columns) - (size_t)2 * PP_NR_LEADERS;

		for (size_t place = 0; place < PP_NR_LEADERS; place++) {
			(cell++)->text = bucket->leaders[place].name;
			*cell++ = percent_of(timeline, bucket, &bucket->leaders[place]);
		}
		rc = report->add_row(report, row, err);
	}
	return rc;
}

static void explain(const struct timeline *timeline, const struct pp_selection *selection)
{
	const struct pp_buckets *buckets = &timeline->buckets;
	struct opd_report *report = timeline->report;
	char length[OP_MOMENT_TEXT];

	report->note(report, "%s in steps of %s%s.%s", timeline->event->name,
		     op_format_length(length, buckets->step),
		     timeline->is_time ? ", without idle CPUs" : "",
		     selection->events.count > 1 ? " Choose another event with event:NAME." : "");
	if (buckets->longest / 2 >= buckets->step)
		report->note(report,
			     "Stored windows of up to %s are spread evenly over their steps.",
			     op_format_length(length, buckets->longest));
}

static void drop_timeline(struct timeline *timeline)
{
	pp_buckets_free(&timeline->buckets);
}

static bool has_any(const struct pp_buckets *buckets)
{
	op_vec_each(bucket, buckets)
		if (is_busy(bucket))
			return true;
	return false;
}

int pp_timeline_run(struct pp_view *view, struct opd_report *report, struct op_error *err)
{
	const struct pp_selection *selection = view->selection;
	const char *format = selection->options->format;
	OP_AUTO(drop_timeline) struct timeline timeline = { .report = report };
	struct pp_buckets *buckets = &timeline.buckets;

	view->description = PP_TIMELINE_DESCRIPTION;
	if (parse_step(report->args, &buckets->step, err) < 0)
		return op_failure(err->code);
	if (!selection->events.count)
		return pp_nothing_matches(selection, err);
	buckets->symbols = &view->sites.symbols;
	buckets->event = choose_event(selection);
	timeline.event = &selection->events.at[buckets->event];
	timeline.is_time = buckets->drops_idle =
		strcmp(timeline.event->unit, "ns") == 0 && strstr(timeline.event->name, "clock");
	if (pp_sites_load(&view->sites, err) < 0 || pp_buckets_fill(buckets, err) < 0)
		return op_failure(err->code);
	if (!has_any(buckets) && pp_check_terms(selection, err) < 0)
		return op_failure(err->code);
	op_vec_each(bucket, buckets)
		timeline.peak = OP_MAX(timeline.peak, rate_of(bucket));
	if (buckets->count)
		explain(&timeline, selection);
	if (!format || strcasecmp(format, "text") == 0)
		return write_for_people(&timeline, err);
	return write_for_programs(&timeline, err);
}
