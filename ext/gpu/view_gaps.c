#include "view_gaps.h"

#include <opscope/table.h>
#include <opscope/vec.h>

#include "trail.h"
#include "view.h"

/* Sorted by pid and start. A process's gaps overlap if it has several devices or queues. */
struct entry {
	struct gpu_gap *gap;
	uint64_t reach; /* the last end among its process's entries up to here */
	uint64_t launcher_samples, busiest_samples;
};

struct cover {
	struct entry *entry;
	const char *name;

	uint64_t time, shortest;
};

struct thread {
	struct entry *entry;
	uint64_t tid;

	uint64_t samples;
};

struct function {
	struct entry *entry;
	uint64_t place;

	uint64_t site, samples, launcher_samples;
};

enum {
	START,
	END,
	PID,
	TID,
	SUBJECT
};

struct search {
	struct opd_report *report;
	struct op_error *err;
	OP_VEC(struct entry) entries;
	struct op_table covers, threads, functions;
	int (*meet)(struct search *search, struct entry *entry, const union opd_value *row);
};

static void search_free(struct search *search)
{
	op_vec_free(&search->entries);
	op_table_free(&search->covers);
	op_table_free(&search->threads);
	op_table_free(&search->functions);
}

static int by_start(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return OP_COMPARE(a->gap->pid, b->gap->pid) ?: OP_COMPARE(a->gap->start, b->gap->start);
}

static int index_gaps(struct search *search, struct gpu_gap *gaps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (gpu_gap_length(&gaps[i]) &&
		    op_vec_push(&search->entries,
				(struct entry){ .gap = &gaps[i], .reach = gaps[i].end }) < 0)
			return op_nomem(search->err);
	op_vec_sort(&search->entries, by_start);
	op_vec_each(entry, &search->entries)
		if (entry > search->entries.at && entry[-1].gap->pid == entry->gap->pid)
			entry->reach = OP_MAX(entry->reach, entry[-1].reach);
	return 0;
}

/* Has the row meet each gap of its process that it overlaps. */
static int visit_row(void *arg, const union opd_value *row)
{
	struct search *search = arg;
	size_t low = 0, high = search->entries.count;

	while (low < high) {
		const size_t middle = (low + high) / 2;
		const struct gpu_gap *gap = search->entries.at[middle].gap;

		if (gap->pid == row[PID].u ? gap->start < row[END].u : gap->pid < row[PID].u)
			low = middle + 1;
		else
			high = middle;
	}
	while (low--) {
		struct entry *entry = &search->entries.at[low];

		if (entry->gap->pid != row[PID].u || entry->reach <= row[START].u)
			break;
		if (entry->gap->end > row[START].u && search->meet(search, entry, row) < 0)
			return op_failure(search->err->code);
	}
	return 0;
}

static int read_table(struct search *search, const char *table, const char *subject)
{
	const char *const fields[] = { "start", "end", "pid", "tid", subject, NULL };

	return search->report->each_row(search->report, table, fields, visit_row, search,
					search->err);
}

static int meet_span(struct search *search, struct entry *entry, const union opd_value *row)
{
	const struct gpu_gap *gap = entry->gap;

	if (row[END].u <= row[START].u || (gap->tid && row[TID].u && row[TID].u != gap->tid))
		return 0;

	const uint64_t length = row[END].u - row[START].u;
	const uint64_t overlap = OP_MIN(row[END].u, gap->end) - OP_MAX(row[START].u, gap->start);
	struct cover *cover = op_table_get(
		&search->covers, &(struct cover){ .entry = entry, .name = row[SUBJECT].text });

	if (!cover)
		return op_nomem(search->err);
	/* Ranges of one name may nest. */
	cover->time = OP_MIN(gpu_sum(cover->time, overlap), gpu_gap_length(gap));
	cover->shortest = OP_MIN(cover->shortest ?: length, length);
	return 0;
}

/*
 * The innermost of those that cover most of the gap says most; failing that, the one that covers
 * more.
 */
static bool says_more(const struct gpu_cover *a, const struct gpu_cover *b,
		      const struct gpu_gap *gap)
{
	if (gpu_covers_most(a, gap) && gpu_covers_most(b, gap) && a->shortest != b->shortest)
		return a->shortest < b->shortest;
	return a->time != b->time ? a->time > b->time : strcmp(a->name, b->name) < 0;
}

static int find_covers(struct search *search, enum gpu_kind kind)
{
	op_table_clear(&search->covers);
	search->meet = meet_span;
	if (read_table(search, gpu_tables[kind].name, "name") < 0)
		return op_failure(search->err->code);
	op_table_each(struct cover, found, &search->covers) {
		const struct gpu_cover cover = { found->name, found->time, found->shortest };
		struct gpu_gap *gap = found->entry->gap;
		struct gpu_cover *best = kind == GPU_MARKER ? &gap->marker : &gap->call;

		/*
		 * The program wrote the runtime's call, and not those that it makes of the driver.
		 */
		if (kind == GPU_DRIVER_API ? !gpu_covers_most(best, gap) && cover.time > best->time
					   : !best->name || says_more(&cover, best, gap))
			*best = cover;
	}
	return 0;
}

static int meet_sample(struct search *search, struct entry *entry, const union opd_value *row)
{
	struct opd_frame frame = { .size = sizeof(frame) };

	if (search->report->describe(search->report, row[SUBJECT].u, &frame, search->err) < 0)
		return op_failure(search->err->code);

	const bool is_launcher = row[TID].u == entry->gap->tid;
	struct thread *thread = op_table_get(&search->threads,
					     &(struct thread){ .entry = entry, .tid = row[TID].u });
	struct function *function = op_table_get(
		&search->functions, &(struct function){ .entry = entry, .place = frame.place });

	if (!thread || !function)
		return op_nomem(search->err);
	thread->samples++;
	entry->busiest_samples = OP_MAX(entry->busiest_samples, thread->samples);
	entry->launcher_samples += is_launcher;
	function->site = row[SUBJECT].u;
	function->samples++;
	function->launcher_samples += is_launcher;
	return 0;
}

/* A launching thread that ran is the cause, whatever spun beside it. One that slept was waiting. */
static int find_functions(struct search *search)
{
	search->meet = meet_sample;
	if (read_table(search, GPU_TRAIL_TABLE, "site") < 0)
		return op_failure(search->err->code);
	op_table_each(struct function, function, &search->functions) {
		const struct entry *entry = function->entry;
		struct gpu_gap *gap = entry->gap;

		gap->is_of_process = 2 * entry->launcher_samples < entry->busiest_samples;

		const uint64_t samples =
			gap->is_of_process ? function->samples : function->launcher_samples;

		gap->samples += samples;
		if (samples > gap->leading_samples) {
			gap->leading_samples = samples;
			gap->site = function->site;
		}
	}
	return 0;
}

int gpu_gaps_explain(struct opd_report *report, struct gpu_gap *gaps, size_t count,
		     struct op_error *err)
{
	OP_AUTO(search_free)
	struct search search = {
		.report = report,
		.err = err,
		.covers = OP_MAP(struct cover, time),
		.threads = OP_MAP(struct thread, samples),
		.functions = OP_MAP(struct function, site),
	};

	if (index_gaps(&search, gaps, count) < 0)
		return op_failure(err->code);
	if (!search.entries.count)
		return 0;
	if (find_covers(&search, GPU_RUNTIME_API) < 0 || find_covers(&search, GPU_DRIVER_API) < 0 ||
	    find_covers(&search, GPU_MARKER) < 0 || find_functions(&search) < 0)
		return op_failure(err->code);
	if (!search.functions.count && report->has(report, GPU_TRAIL_TABLE))
		report->note(report,
			     "No sample of CPU time fell in these gaps: the process did not run, "
			     "or they are shorter than the sampling period.");
	else if (!search.functions.count)
		report->note(report, "An imported trace has no CPU samples, so only calls and "
				     "markers explain its gaps.");
	return 0;
}
