/* ibs-sharing: the cache lines that threads contend for, and who does what to them. */
#include <inttypes.h>

#include "sharing.h"
#include "view.h"

/* A line with false sharing goes first if it has one part in this of the whole cost. */
#define WORTH_FIXING 100
#define DATA_TEXT 512

static const struct opd_field access_columns[] = {
	{ "line", OPD_UINT, NULL },    { "sharing", OPD_TEXT, NULL }, { "share", OPD_REAL, "%" },
	{ "offset", OPD_UINT, NULL },  { "width", OPD_UINT, NULL },   { "readers", OPD_UINT, NULL },
	{ "writers", OPD_UINT, NULL }, { "samples", OPD_UINT, NULL }, { "hitm", OPD_UINT, NULL },
	{ "mean", OPD_UINT, NULL },    { "data", OPD_TEXT, NULL },
};

static const struct opd_field line_columns[] = {
	{ "line", OPD_UINT, NULL },	    { "sharing", OPD_TEXT, NULL },
	{ "share", OPD_REAL, "%" },	    { "readers", OPD_UINT, NULL },
	{ "writers", OPD_UINT, NULL },	    { "samples", OPD_UINT, NULL },
	{ "misses", OPD_UINT, NULL },	    { "hitm", OPD_UINT, NULL },
	{ "mean", OPD_UINT, NULL },	    { "pid", OPD_UINT, NULL },
	{ "address", OPD_UINT, "address" }, { "data", OPD_TEXT, NULL },
};

/* Not "false" and "true", which a spreadsheet would take for truth values. */
static const char *const verdict_names[] = {
	[IBS_FALSE_SHARING] = "falsely",
	[IBS_TRUE_SHARING] = "truly",
	[IBS_BOTH_SHARINGS] = "both",
};

/* The stored rows that differ only in time. They sort by their keys, in this order. */
struct touch {
	uint64_t pid, line, offset, width, place, thread, reads, writes;

	struct ibs_period period;
	uint64_t code, data;
	uint64_t samples, misses, cycles, hitm;
};

#define NR_KEYS (offsetof(struct touch, period) / sizeof(uint64_t))
#define LINE_KEYS (offsetof(struct touch, offset) / sizeof(uint64_t))
#define ACCESS_KEYS (offsetof(struct touch, thread) / sizeof(uint64_t))

/* Touches that follow each other, and their sums. */
struct run {
	const struct touch *start, *end;
	uint64_t samples, load_misses, store_misses, cycles, hitm;
	uint64_t cost;
};

struct line {
	struct run run;
	enum ibs_verdict verdict;
	bool goes_first;
};

struct survey {
	struct opd_report *report;
	struct op_error *err;
	struct op_table touches, threads;
	OP_VEC(struct line) lines;
	struct ibs_judge judge;
	uint64_t totals[IBS_SIEVE_FIELDS];
	uint64_t store_miss_cost, total_cost;
	bool tells_hitm;
};

static void free_survey(struct survey *survey)
{
	op_table_free(&survey->touches);
	op_table_free(&survey->threads);
	op_vec_free(&survey->lines);
	ibs_judge_free(&survey->judge);
}

static int add_totals(void *arg, const union opd_value *row)
{
	struct survey *survey = arg;

	for (size_t i = 0; i < IBS_SIEVE_FIELDS; i++)
		survey->totals[i] += row[i].u;
	return 0;
}

static int add_touch(void *arg, const union opd_value *row)
{
	struct survey *survey = arg;
	struct opd_frame code = { .size = sizeof(code) };
	const uint64_t time = row[IBS_TOUCH_FIELDS].u;

	if (survey->report->describe(survey->report, row[IBS_TOUCH_CODE].u, &code, survey->err) < 0)
		return op_failure(survey->err->code);

	const struct touch key = {
		.pid = row[IBS_TOUCH_LINE_PID].u,
		.line = row[IBS_TOUCH_LINE].u,
		.offset = row[IBS_TOUCH_OFFSET].u,
		.width = row[IBS_TOUCH_WIDTH].u,
		.place = code.place,
		.thread = row[IBS_TOUCH_TID].u,
		.reads = row[IBS_TOUCH_READS].u,
		.writes = row[IBS_TOUCH_WRITES].u,
	};
	struct touch *touch = op_table_get(&survey->touches, &key);

	if (!touch)
		return op_nomem(survey->err);
	if (!touch->samples)
		touch->period = IBS_NEVER;
	ibs_period_widen(&touch->period,
			 (struct ibs_period){ time - row[IBS_TOUCH_DURATION].u, time });
	survey->tells_hitm |= row[IBS_TOUCH_TELLS_HITM].u != 0;
	touch->code = row[IBS_TOUCH_CODE].u;
	touch->data = touch->data ?: row[IBS_TOUCH_DATA].u;
	touch->samples += row[IBS_TOUCH_SAMPLES].u;
	touch->misses += row[IBS_TOUCH_MISSES].u;
	touch->cycles += row[IBS_TOUCH_CYCLES].u;
	touch->hitm += row[IBS_TOUCH_HITM].u;
	return 0;
}

static int compare_keys(const void *left, const void *right, size_t nr_keys)
{
	const uint64_t *a = left, *b = right;

	for (size_t i = 0; i < nr_keys; i++)
		if (a[i] != b[i])
			return OP_COMPARE(a[i], b[i]);
	return 0;
}

static int by_keys(const void *left, const void *right)
{
	return compare_keys(left, right, NR_KEYS);
}

/* The touches from @start on that agree with it in their first @nr_keys. */
static struct run run_at(const struct survey *survey, const struct touch *start,
			 const struct touch *limit, size_t nr_keys)
{
	struct run run = { .start = start, .end = start };

	for (; run.end < limit && compare_keys(start, run.end, nr_keys) == 0; run.end++) {
		run.samples += run.end->samples;
		*(run.end->reads ? &run.load_misses : &run.store_misses) += run.end->misses;
		run.cycles += run.end->cycles;
		run.hitm += run.end->hitm;
	}
	run.cost = run.cycles + run.store_misses * survey->store_miss_cost;
	return run;
}

static int judge_line(struct ibs_judge *judge, const struct run *line)
{
	judge->uses.count = 0;
	for (const struct touch *touch = line->start; touch < line->end; touch++) {
		const struct ibs_use use = {
			.thread = (uint32_t)touch->thread,
			.cpu = IBS_ANY_CPU,
			.bytes = ibs_line_bytes(touch->offset, touch->width),
			.samples = touch->samples,
			.period = touch->period,
			.writes = touch->writes,
		};

		if (op_vec_push(&judge->uses, use) < 0)
			return -ENOMEM;
	}
	return ibs_judge_verdict(judge);
}

static int by_rank(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	return OP_COMPARE(b->goes_first, a->goes_first) ?: OP_COMPARE(b->run.cost, a->run.cost) ?:
	       OP_COMPARE(b->run.samples, a->run.samples) ?: by_keys(a->run.start, b->run.start);
}

static int rank_lines(struct survey *survey)
{
	if (!survey->touches.count)
		return 0;

	struct touch *touches = op_table_at(&survey->touches, 0);
	const struct touch *limit = touches + survey->touches.count;
	const struct run all = run_at(survey, touches, limit, 0);

	/* The hardware does not time a store, but it waits for the line as a load does. */
	survey->store_miss_cost = all.cycles / (all.load_misses ?: 1) ?: 1;
	qsort(touches, survey->touches.count, sizeof(*touches), by_keys);
	for (const struct touch *next = touches; next < limit;) {
		const struct run run = run_at(survey, next, limit, LINE_KEYS);
		const int verdict = judge_line(&survey->judge, &run);
		const struct line line = { .run = run, .verdict = (enum ibs_verdict)verdict };

		if (verdict < 0 || (verdict && op_vec_push(&survey->lines, line) < 0))
			return op_nomem(survey->err);
		survey->total_cost += verdict ? run.cost : 0;
		next = run.end;
	}
	op_vec_each(line, &survey->lines)
		line->goes_first = line->verdict & IBS_FALSE_SHARING &&
				   line->run.cost * WORTH_FIXING >= survey->total_cost;
	op_vec_sort(&survey->lines, by_rank);
	return 0;
}

/* What both tables say of a run. */
struct cells {
	union opd_value readers, writers, hitm, mean;
	char data[DATA_TEXT];
};

static int count_threads(struct survey *survey, const struct run *run, bool writers,
			 union opd_value *count)
{
	op_table_clear(&survey->threads);
	for (const struct touch *touch = run->start; touch < run->end; touch++)
		if ((writers ? touch->writes : touch->reads) &&
		    !op_table_get(&survey->threads, &touch->thread))
			return op_nomem(survey->err);
	count->u = survey->threads.count;
	return 0;
}

/* The first variable that was touched, or else the address. */
static int name_data(const struct survey *survey, const struct run *run, char text[DATA_TEXT])
{
	struct opd_frame data = { .size = sizeof(data) };

	for (const struct touch *touch = run->start; !data.symbol && touch < run->end; touch++)
		if (touch->data &&
		    survey->report->describe(survey->report, touch->data, &data, survey->err) < 0)
			return op_failure(survey->err->code);
	if (!data.symbol)
		snprintf(text, DATA_TEXT, "0x%" PRIx64, run->start->line + run->start->offset);
	else if (data.symbol_offset)
		snprintf(text, DATA_TEXT, "%.480s+0x%" PRIx64, data.symbol, data.symbol_offset);
	else
		snprintf(text, DATA_TEXT, "%.480s", data.symbol);
	return 0;
}

static int fill_cells(struct survey *survey, const struct run *run, struct cells *cells)
{
	cells->hitm = survey->tells_hitm ? (union opd_value){ .u = run->hitm } : OPD_NO_VALUE;
	cells->mean = ibs_mean(run->cycles, run->load_misses);
	if (count_threads(survey, run, false, &cells->readers) < 0 ||
	    count_threads(survey, run, true, &cells->writers) < 0)
		return op_failure(survey->err->code);
	return name_data(survey, run, cells->data);
}

static int add_access(struct survey *survey, const struct line *line, const struct run *run)
{
	struct opd_frame code = { .size = sizeof(code) };
	struct cells cells;

	if (fill_cells(survey, run, &cells) < 0 ||
	    survey->report->describe(survey->report, run->start->code, &code, survey->err) < 0)
		return op_failure(survey->err->code);

	const union opd_value row[OP_COUNT_OF(access_columns)] = {
		{ .i = line - survey->lines.at + 1 },
		{ .text = verdict_names[line->verdict] },
		ibs_percent(run->cost, survey->total_cost),
		{ .u = run->start->offset },
		{ .u = run->start->width ?: OPD_NO_VALUE.u },
		cells.readers,
		cells.writers,
		{ .u = run->samples },
		cells.hitm,
		cells.mean,
		{ .text = cells.data },
	};

	return ibs_view_row(survey->report, row, OP_COUNT_OF(row), &code, survey->err);
}

static int add_accesses(struct survey *survey, const struct line *line)
{
	for (const struct touch *next = line->run.start; next < line->run.end;) {
		const struct run run = run_at(survey, next, line->run.end, ACCESS_KEYS);

		if (add_access(survey, line, &run) < 0)
			return op_failure(survey->err->code);
		next = run.end;
	}
	return 0;
}

static int add_line(struct survey *survey, const struct line *line)
{
	const struct run *run = &line->run;
	struct cells cells;

	if (fill_cells(survey, run, &cells) < 0)
		return op_failure(survey->err->code);

	const union opd_value row[OP_COUNT_OF(line_columns)] = {
		{ .i = line - survey->lines.at + 1 },
		{ .text = verdict_names[line->verdict] },
		ibs_percent(run->cost, survey->total_cost),
		cells.readers,
		cells.writers,
		{ .u = run->samples },
		{ .u = run->load_misses + run->store_misses },
		cells.hitm,
		cells.mean,
		{ .u = run->start->pid ?: OPD_NO_VALUE.u },
		{ .u = run->start->line },
		{ .text = cells.data },
	};

	return survey->report->add_row(survey->report, row, survey->err);
}

static void admit_limits(const struct survey *survey)
{
	struct opd_report *report = survey->report;
	const uint64_t *totals = survey->totals;

	/* A profile spec that names threads or CPUs selects no totals. */
	if (!survey->lines.count && !totals[IBS_SIEVE_ACCESSES])
		report->note(report, "No contended line among the samples selected.");
	else if (!survey->lines.count)
		report->note(report, "No contended line among %" PRIu64 " sampled accesses.",
			     totals[IBS_SIEVE_ACCESSES]);
	if (survey->lines.count && !survey->tells_hitm)
		report->note(report, "This CPU does not report HitM; the verdicts and ranks do not "
				     "depend on it.");
	if (survey->lines.count && !survey->lines.at[0].run.start->width)
		report->note(report, "This CPU does not report widths; each access counts as one "
				     "byte.");
	if (totals[IBS_SIEVE_ACCESSES] && !totals[IBS_SIEVE_PHYSICAL])
		report->note(report, "No physical addresses, so no sharing between processes is "
				     "seen; record as root for that.");
	if (totals[IBS_SIEVE_EVICTED_LINES] || totals[IBS_SIEVE_EVICTED_SAMPLES])
		report->note(report,
			     "Too cold to keep: %" PRIu64
			     " samples of lines that changed hands; %" PRIu64
			     " such lines were evicted.",
			     totals[IBS_SIEVE_EVICTED_SAMPLES], totals[IBS_SIEVE_EVICTED_LINES]);
}

static int show_sharing(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(free_survey)
	struct survey survey = {
		.report = report,
		.err = err,
		.touches = OP_MAP(struct touch, period),
		.threads = OP_SET(uint64_t),
	};
	const int by_line = ibs_view_wants(report, ibs_sharing_view.arguments, err);

	if (by_line < 0 ||
	    ibs_view_require(report, IBS_OP, &(const char *){ IBS_TOUCH_TABLE }, 1, err) < 0 ||
	    ibs_view_each_row(report, IBS_SIEVE_TABLE, ibs_sieve_fields, IBS_SIEVE_FIELDS,
			      add_totals, &survey, err) < 0 ||
	    ibs_view_each_row(report, IBS_TOUCH_TABLE, ibs_touch_fields, IBS_TOUCH_FIELDS,
			      add_touch, &survey, err) < 0 ||
	    rank_lines(&survey) < 0)
		return op_failure(err->code);
	if ((by_line ? report->set_columns(report, line_columns, OP_COUNT_OF(line_columns), err)
		     : ibs_view_columns(report, access_columns, OP_COUNT_OF(access_columns), err)) <
	    0)
		return op_failure(err->code);
	op_vec_each(line, &survey.lines)
		if ((by_line ? add_line : add_accesses)(&survey, line) < 0)
			return op_failure(err->code);
	admit_limits(&survey);
	return 0;
}

const struct opd_ext_view ibs_sharing_view = {
	.size = sizeof(ibs_sharing_view),
	.name = "ibs-sharing",
	.description =
		"Cache lines that threads contend for, false sharing first; latencies in cycles",
	.run = show_sharing,
	.arguments = "lines",
};
