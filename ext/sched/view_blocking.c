/*
 * blocking: waits by queue, then by thread and stack. No row is a subtotal of others, so rows can
 * be added up; a queue's rows are together, and the queue that cost most comes first.
 */
#include <opscope/pool.h>

#include "view.h"
#include "view_queues.h"
#include "view_roster.h"

#define NO_QUEUE "[unknown]"

enum grouping {
	BY_STACK,
	BY_QUEUE,
	BY_WAKER,
};

/* The keys of a stored row, and what is known of them. */
struct source {
	uint64_t pid, tid, address, queue, site;
	const char *kind;
	const struct sched_member *thread;

	uint32_t line; /* its id, plus 1 */
	uint64_t last_seen, open;
};

struct queue {
	uint64_t pid, address;
	const char *kind, *name;

	uint64_t total;
};

/* A row of the view, unless that is by waker. */
struct line {
	uint64_t queue, stack; /* ids */
	uint64_t pid, tid;
	const struct sched_member *thread;

	uint64_t site, waits, total, open, nr_wakers;
	const struct waker *chief;
};

struct waker {
	uint64_t line, tid;
	const char *name;

	uint64_t wakeups, total;
};

/* Stacks that the report's grain does not tell apart share their last link. */
struct link {
	uint64_t inner, place;
};

struct row {
	const struct queue *queue;
	const struct line *line;
	const struct waker *waker;
	uint64_t waits, total;
};

struct blocking {
	struct opd_report *report;
	struct op_error *err;
	enum grouping grouping;
	struct sched_roster roster;
	struct op_table sources, queues, lines, wakers, links;
	struct op_pool names;
	OP_VEC(struct row) rows;
};

/* Each grouping leaves out the columns that mean nothing in it. */
#define IN(grouping) (1U << (grouping))
#define IN_ALL (IN(BY_STACK) | IN(BY_QUEUE) | IN(BY_WAKER))

static const struct {
	struct opd_field field;
	unsigned int groupings;
} columns[] = {
	{ { "queue", OPD_TEXT, NULL }, IN_ALL },
	{ { "kind", OPD_TEXT, NULL }, IN_ALL },
	{ { "address", OPD_UINT, "address" }, IN(BY_QUEUE) },
	{ { "waits", OPD_UINT, NULL }, IN_ALL },
	{ { "total_ns", OPD_UINT, "ns" }, IN_ALL },
	{ { "mean_ns", OPD_UINT, "ns" }, IN_ALL },
	{ { "open", OPD_UINT, NULL }, IN_ALL & ~IN(BY_WAKER) },
	{ { "pid", OPD_UINT, NULL }, IN_ALL },
	{ { "tid", OPD_UINT, NULL }, IN_ALL & ~IN(BY_QUEUE) },
	{ { "thread", OPD_TEXT, NULL }, IN_ALL & ~IN(BY_QUEUE) },
	{ { "wakers", OPD_UINT, NULL }, IN_ALL & ~IN(BY_WAKER) },
	{ { "waker", OPD_TEXT, NULL }, IN_ALL },
	{ { "waker_tid", OPD_UINT, NULL }, IN_ALL },
	{ { "stack", OPD_SITE, NULL }, IN_ALL & ~IN(BY_QUEUE) },
};

static void free_blocking(struct blocking *blocking)
{
	sched_roster_free(&blocking->roster);
	op_table_free(&blocking->sources);
	op_table_free(&blocking->queues);
	op_table_free(&blocking->lines);
	op_table_free(&blocking->wakers);
	op_table_free(&blocking->links);
	op_pool_free(&blocking->names);
	op_vec_free(&blocking->rows);
}

static int identify_stack(struct blocking *blocking, uint64_t site, uint64_t *id)
{
	struct opd_frame frame = { .size = sizeof(frame), .caller = site };

	for (*id = 0; frame.caller;) {
		if (blocking->report->describe(blocking->report, frame.caller, &frame,
					       blocking->err) < 0)
			return op_failure(blocking->err->code);

		const struct link *link =
			op_table_get(&blocking->links, &(struct link){ *id, frame.place });

		if (!link)
			return op_nomem(blocking->err);
		*id = op_table_id(&blocking->links, link) + UINT64_C(1);
	}
	return 0;
}

static int identify_queue(struct blocking *blocking, const struct source *source, uint64_t *id)
{
	const bool is_futex = strcmp(source->kind, sched_queue_names[SCHED_QUEUE_FUTEX]) == 0;
	char name[SCHED_QUEUE_NAME_SIZE];

	if (sched_name_queue(name, blocking->report, source->kind, source->address, source->queue,
			     blocking->err) < 0)
		return op_failure(blocking->err->code);

	const int text = op_pool_add(&blocking->names, *name ? name : NO_QUEUE);

	if (text < 0)
		return op_nomem(blocking->err);

	const struct queue key = { is_futex ? source->pid : 0, source->address, source->kind,
				   .name = op_pool_text(&blocking->names, (uint32_t)text) };
	const struct queue *queue = op_table_get(&blocking->queues, &key);

	if (!queue)
		return op_nomem(blocking->err);
	*id = op_table_id(&blocking->queues, queue);
	return 0;
}

static int give_line(struct blocking *blocking, struct source *source)
{
	struct line key = { 0 };

	if (identify_queue(blocking, source, &key.queue) < 0)
		return op_failure(blocking->err->code);
	if (blocking->grouping != BY_QUEUE) {
		key.pid = source->pid;
		key.tid = source->tid;
		key.thread = source->thread;
		if (identify_stack(blocking, source->site, &key.stack) < 0)
			return op_failure(blocking->err->code);
	}

	struct line *line = op_table_get(&blocking->lines, &key);

	if (!line)
		return op_nomem(blocking->err);
	line->site = line->site ?: source->site;
	source->line = op_table_id(&blocking->lines, line) + 1;
	return 0;
}

/* NULL after a failure. */
static struct source *find_source(struct blocking *blocking, const union opd_value *values,
				  uint64_t time)
{
	const uint64_t pid = values[SCHED_WAIT_PID].u, tid = values[SCHED_WAIT_TID].u;
	const struct source key = {
		.pid = pid,
		.tid = tid,
		.address = values[SCHED_WAIT_ADDRESS].u,
		.queue = values[SCHED_WAIT_QUEUE].u,
		.site = values[SCHED_WAIT_SITE].u,
		.kind = values[SCHED_WAIT_KIND].text,
		.thread = sched_roster_find(&blocking->roster, pid, tid, time),
	};
	struct source *source = op_table_get(&blocking->sources, &key);

	if (!source)
		op_set_error(blocking->err, ENOMEM, "out of memory");
	return source && (source->line || give_line(blocking, source) == 0) ? source : NULL;
}

static struct line *line_of(const struct blocking *blocking, const struct source *source)
{
	return op_table_at(&blocking->lines, source->line - 1);
}

static struct queue *queue_of(const struct blocking *blocking, const struct line *line)
{
	return op_table_at(&blocking->queues, (uint32_t)line->queue);
}

static int take_wait(void *arg, const union opd_value *values)
{
	struct blocking *blocking = arg;
	const uint64_t time = values[SCHED_NR_WAIT_FIELDS].u;
	struct source *source = find_source(blocking, values, time);

	if (!source)
		return op_failure(blocking->err->code);

	struct line *line = line_of(blocking, source);

	sched_add(&line->waits, values[SCHED_WAIT_WAITS].u);
	sched_add(&line->total, values[SCHED_WAIT_BLOCKED].u);
	sched_add(&queue_of(blocking, line)->total, values[SCHED_WAIT_BLOCKED].u);
	if (time >= source->last_seen) {
		source->last_seen = time;
		source->open = values[SCHED_WAIT_OPEN].u;
	}
	return 0;
}

static int take_waker(void *arg, const union opd_value *values)
{
	struct blocking *blocking = arg;
	const struct source *source =
		find_source(blocking, values, values[SCHED_NR_WAKER_FIELDS].u);

	if (!source)
		return op_failure(blocking->err->code);

	const struct waker key = { source->line - 1, values[SCHED_WAKER_TID].u,
				   .name = values[SCHED_WAKER_NAME].text };
	struct waker *waker = op_table_get(&blocking->wakers, &key);

	if (!waker)
		return op_nomem(blocking->err);
	sched_add(&waker->wakeups, values[SCHED_WAKER_WAKEUPS].u);
	sched_add(&waker->total, values[SCHED_WAKER_BLOCKED].u);
	return 0;
}

/* A wait that was open when recording stopped is over if its thread has been seen since. */
static void count_open(const struct blocking *blocking)
{
	op_table_each(struct source, source, &blocking->sources)
		if (source->last_seen >= source->thread->last_seen)
			sched_add(&line_of(blocking, source)->open, source->open);
}

static int list_rows(struct blocking *blocking)
{
	const bool by_waker = blocking->grouping == BY_WAKER;

	op_table_each(struct waker, waker, &blocking->wakers) {
		struct line *line = op_table_at(&blocking->lines, (uint32_t)waker->line);
		const struct row row = { queue_of(blocking, line), line, waker, waker->wakeups,
					 waker->total };

		line->nr_wakers++;
		if (!line->chief || waker->total > line->chief->total)
			line->chief = waker;
		if (by_waker && op_vec_push(&blocking->rows, row) < 0)
			return op_nomem(blocking->err);
	}
	op_table_each(struct line, line, &blocking->lines) {
		const struct row row = { queue_of(blocking, line), line, line->chief, line->waits,
					 line->total };

		if (!by_waker && (line->waits || line->total) &&
		    op_vec_push(&blocking->rows, row) < 0)
			return op_nomem(blocking->err);
	}
	return 0;
}

static int longest_first(const void *left, const void *right)
{
	const struct row *a = left, *b = right;
	const int by_queue =
		OP_COMPARE(b->queue->total, a->queue->total) ?: OP_COMPARE(a->queue, b->queue);
	const int by_time = by_queue ?: OP_COMPARE(b->total, a->total);

	return by_time ?: OP_COMPARE(a->line, b->line) ?: OP_COMPARE(a->waker, b->waker);
}

static int set_columns(const struct blocking *blocking)
{
	struct opd_field shown[OP_COUNT_OF(columns)];
	size_t count = 0;

	for (size_t i = 0; i < OP_COUNT_OF(columns); i++)
		if (columns[i].groupings & IN(blocking->grouping))
			shown[count++] = columns[i].field;
	return blocking->report->set_columns(blocking->report, shown, count, blocking->err);
}

static int add_row(const struct blocking *blocking, const struct row *row)
{
	const struct line *line = row->line;
	const uint64_t pid = line->pid ?: row->queue->pid;
	const uint64_t waker_tid = row->waker ? row->waker->tid : 0;
	union opd_value cells[OP_COUNT_OF(columns)] = {
		{ .text = row->queue->name },
		{ .text = row->queue->kind },
		sched_cell_if(row->queue->address, row->queue->address),
		{ .u = row->waits },
		{ .u = row->total },
		sched_mean(row->total, row->waits),
		{ .u = line->open },
		sched_cell_if(pid, pid),
		sched_cell_if(line->tid, line->tid),
		{ .text = line->thread ? line->thread->name : "" },
		{ .u = line->nr_wakers },
		{ .text = row->waker ? row->waker->name : "" },
		sched_cell_if(waker_tid, waker_tid),
		{ .u = line->site },
	};
	size_t count = 0;

	for (size_t i = 0; i < OP_COUNT_OF(columns); i++)
		if (columns[i].groupings & IN(blocking->grouping))
			cells[count++] = cells[i];
	return blocking->report->add_row(blocking->report, cells, blocking->err);
}

static void explain(const struct blocking *blocking)
{
	struct opd_report *report = blocking->report;
	bool has_open = false;

	op_table_each(struct line, line, &blocking->lines)
		has_open |= line->open != 0;
	if (!blocking->rows.count)
		sched_view_note_none(report, blocking->grouping == BY_WAKER ? "wake-ups" : "waits");
	else if (blocking->grouping == BY_WAKER)
		report->note(report, "These are the waits that have ended, at their whole length.");
	else if (has_open)
		report->note(report, "'open' waits had not ended; they count up to the last sync.");
}

static int run(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(free_blocking)
	struct blocking blocking = {
		.report = report,
		.err = err,
		.sources = OP_MAP(struct source, line),
		.queues = OP_MAP(struct queue, total),
		.lines = OP_MAP(struct line, site),
		.wakers = OP_MAP(struct waker, wakeups),
		.links = OP_SET(struct link),
	};
	struct sched_detail detail;

	if (strcmp(report->args, "queues") == 0)
		blocking.grouping = BY_QUEUE;
	else if (strcmp(report->args, "wakers") == 0)
		blocking.grouping = BY_WAKER;
	else if (*report->args)
		return op_fail(err, EINVAL,
			       "'%.40s' is not an argument of it; give 'queues' or 'wakers'",
			       report->args);
	if (sched_view_begin(report, &detail, err) < 0 ||
	    sched_roster_read(&blocking.roster, report, SCHED_SELECTED, err) < 0 ||
	    sched_each_gauge(report, &sched_tables[SCHED_WAITS], SCHED_SELECTED,
			     SCHED_NR_WAIT_FIELDS, take_wait, &blocking, err) < 0 ||
	    sched_each_gauge(report, &sched_tables[SCHED_WAKERS], SCHED_SELECTED,
			     SCHED_NR_WAKER_FIELDS, take_waker, &blocking, err) < 0 ||
	    list_rows(&blocking) < 0 || set_columns(&blocking) < 0)
		return op_failure(err->code);
	count_open(&blocking);
	op_vec_sort(&blocking.rows, longest_first);
	op_vec_each(row, &blocking.rows)
		if (add_row(&blocking, row) < 0)
			return op_failure(err->code);
	explain(&blocking);
	return 0;
}

const struct opd_ext_view sched_blocking_view = {
	.size = sizeof(sched_blocking_view),
	.name = "blocking",
	.description = "What threads waited on, where, and who woke them",
	.run = run,
	.arguments = "queues|wakers",
	.headline = "Longest wait",
	.headline_value = "total_ns",
	.headline_subject = "stack",
	.headline_context = "queue",
	.headline_stand_in = "thread",
	.headline_count = "waits",
};
