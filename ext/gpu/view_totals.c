/*
 * The views that add spans up by name: gpu-kernels, -api, -copies, -markers and -memory.
 *
 * Each is a recipe: the tables to read, and the fields that tell one row of the view from another.
 * One pass does it, in memory that grows with the rows shown and not with the spans read.
 */
#include <inttypes.h>

#include <opscope/table.h>
#include <opscope/vec.h>

#include "view.h"

#define MAX_KEYS 16
#define MAX_PARTS 2

struct key {
	struct opd_field column;
	const char *field; /* NULL if it has the column's name */
	const char *word;  /* the argument that asks for it; NULL if it is always there */
};

struct part {
	enum gpu_kind kind;
	const char *label;
};

struct recipe {
	const char *things, *kinds; /* for gpu_view_note_none() */
	const char *name_field;
	bool has_symbols, has_bytes;
	struct part parts[MAX_PARTS];
	const char *part_column;       /* if there are several parts */
	struct key keys[MAX_KEYS + 1]; /* those with one word stand together */
};

struct group {
	uint64_t part;
	const char *name;
	union opd_value keys[MAX_KEYS];

	uint64_t calls, total, min, max;
	double mean, squares;		  /* of the distances from the mean, by Welford's method */
	uint64_t sized_calls, sized_time; /* of the spans whose size is known */
	uint64_t bytes, largest;
};

/* A stack is numbered frame by frame, from the innermost. */
struct stack_step {
	uint64_t inner, place;

	uint64_t site; /* the first one met whose stack ends here */
};

struct alias {
	uint64_t site;

	uint64_t same; /* the site that stands for all that a report would show alike */
};

/* What each_row is asked for. The keys that the table has follow, and then its bytes. */
enum {
	START,
	END,
	NAME,
	FIRST_KEY
};

struct totals {
	struct opd_report *report;
	struct op_error *err;
	const struct recipe *recipe;
	const struct key *keys[MAX_KEYS];
	size_t nr_keys;
	struct op_table groups, steps, aliases;
	uint64_t part_times[MAX_PARTS];

	/* About the table being read. */
	size_t part, places[MAX_KEYS], bytes_place; /* a place is 0 if it lacks the field */
};

static void totals_free(struct totals *totals)
{
	op_table_free(&totals->groups);
	op_table_free(&totals->steps);
	op_table_free(&totals->aliases);
}

static bool is_word(const char *word, const char *text, size_t size)
{
	return word && strlen(word) == size && memcmp(word, text, size) == 0;
}

static int choose_keys(struct totals *totals, const char *arguments)
{
	const struct key *keys = totals->recipe->keys;
	bool is_asked[MAX_KEYS + 1] = { false };

	for (const char *at = totals->report->args; *at; at += *at == ',') {
		const size_t size = strcspn(at, ",");
		bool is_known = false;

		for (size_t i = 0; keys[i].column.name; i++)
			if (is_word(keys[i].word, at, size))
				is_known = is_asked[i] = true;
		if (!is_known)
			return op_fail(totals->err, EINVAL,
				       "it cannot go by '%.*s'; choose from %s", (int)size, at,
				       arguments);
		at += size;
	}
	for (size_t i = 0; keys[i].column.name; i++)
		if (is_asked[i] || !keys[i].word)
			totals->keys[totals->nr_keys++] = &keys[i];
	return 0;
}

/* Threads, and calls from different lines of a function, have sites of their own. */
static int merge_site(struct totals *totals, uint64_t *site)
{
	struct opd_frame frame = { .size = sizeof(frame), .caller = *site };
	struct alias *alias = op_table_get(&totals->aliases, site);
	struct stack_step key = { 0 }, *step = NULL;

	if (!alias)
		return op_nomem(totals->err);
	while (!alias->same && frame.caller) {
		if (totals->report->describe(totals->report, frame.caller, &frame, totals->err) < 0)
			return op_failure(totals->err->code);
		key.place = frame.place;
		step = op_table_get(&totals->steps, &key);
		if (!step)
			return op_nomem(totals->err);
		key.inner = op_table_id(&totals->steps, step) + UINT64_C(1);
	}
	if (step)
		alias->same = step->site = step->site ?: *site;
	*site = alias->same;
	return 0;
}

static void add_to_group(struct group *group, uint64_t time, uint64_t bytes)
{
	const double distance = (double)time - group->mean;

	group->min = group->calls++ ? OP_MIN(group->min, time) : time;
	group->max = OP_MAX(group->max, time);
	group->total = gpu_sum(group->total, time);
	group->mean += distance / (double)group->calls;
	group->squares += distance * ((double)time - group->mean);
	if (bytes == GPU_UNKNOWN)
		return;
	group->sized_calls++;
	group->sized_time = gpu_sum(group->sized_time, time);
	group->bytes = gpu_sum(group->bytes, bytes);
	group->largest = OP_MAX(group->largest, bytes);
}

static int add_span(void *arg, const union opd_value *values)
{
	struct totals *totals = arg;
	const uint64_t time = values[END].u - OP_MIN(values[START].u, values[END].u);
	struct group key; /* the table reads no more of it than is set here */

	key.part = totals->part;
	key.name = values[NAME].text;
	for (size_t i = 0; i < totals->nr_keys; i++) {
		const enum opd_type type = totals->keys[i]->column.type;

		if (totals->places[i])
			key.keys[i] = values[totals->places[i]];
		else
			key.keys[i].u = type == OPD_UINT ? GPU_UNKNOWN : 0;
		if (type == OPD_SITE && merge_site(totals, &key.keys[i].u) < 0)
			return op_failure(totals->err->code);
	}

	struct group *group = op_table_get(&totals->groups, &key);

	if (!group)
		return op_nomem(totals->err);
	add_to_group(group, time,
		     totals->bytes_place ? values[totals->bytes_place].u : GPU_UNKNOWN);
	totals->part_times[totals->part] = gpu_sum(totals->part_times[totals->part], time);
	return 0;
}

static bool has_field(const struct opd_table *table, const char *name)
{
	for (size_t i = 0; i < table->nr_fields; i++)
		if (strcmp(table->fields[i].name, name) == 0)
			return true;
	return strcmp(name, "pid") == 0 || strcmp(name, "tid") == 0;
}

static int read_part(struct totals *totals, size_t part)
{
	const struct recipe *recipe = totals->recipe;
	const struct opd_table *table = &gpu_tables[recipe->parts[part].kind];
	const char *fields[FIRST_KEY + MAX_KEYS + 2] = { "start", "end", recipe->name_field };
	size_t count = FIRST_KEY;

	totals->part = part;
	for (size_t i = 0; i < totals->nr_keys; i++) {
		const char *field = totals->keys[i]->field ?: totals->keys[i]->column.name;

		totals->places[i] = has_field(table, field) ? count : 0;
		if (totals->places[i])
			fields[count++] = field;
	}
	totals->bytes_place = recipe->has_bytes ? count : 0;
	fields[count] = recipe->has_bytes ? "bytes" : NULL;
	return totals->report->each_row(totals->report, table->name, fields, add_span, totals,
					totals->err);
}

/* By Newton's method, from above: the collector links this file, and needs no libm otherwise. */
static double square_root(double value)
{
	double root = OP_MAX(value, 1.0), last;

	if (value <= 0)
		return 0;
	do {
		last = root;
		root = (root + value / root) / 2;
	} while (root < last);
	return last;
}

struct row {
	struct opd_field columns[OPD_MAX_FIELDS];
	union opd_value cells[OPD_MAX_FIELDS];
	size_t count;
};

static void put(struct row *row, struct opd_field column, union opd_value cell)
{
	row->columns[row->count] = column;
	row->cells[row->count++] = cell;
}

static void put_uint(struct row *row, const char *name, const char *unit, uint64_t value)
{
	put(row, (struct opd_field){ name, OPD_UINT, unit }, (union opd_value){ .u = value });
}

static void put_real(struct row *row, const char *name, const char *unit, union opd_value cell)
{
	put(row, (struct opd_field){ name, OPD_REAL, unit }, cell);
}

static void put_text(struct row *row, const char *name, const char *text)
{
	put(row, (struct opd_field){ name, OPD_TEXT, NULL }, (union opd_value){ .text = text });
}

static void make_row(const struct totals *totals, const struct group *group, struct row *row)
{
	const struct recipe *recipe = totals->recipe;
	struct opd_report *report = totals->report;
	const double variance = group->calls > 1 ? group->squares / (double)(group->calls - 1) : 0;

	row->count = 0;
	put_uint(row, "calls", NULL, group->calls);
	put_uint(row, "total_ns", "ns", group->total);
	put_real(row, "share", "%", gpu_percent(group->total, totals->part_times[group->part]));
	put_real(row, "mean_ns", "ns", gpu_ratio((double)group->total, group->calls));
	put_real(row, "stddev_ns", "ns", (union opd_value){ .real = square_root(variance) });
	put_uint(row, "min_ns", "ns", group->min);
	put_uint(row, "max_ns", "ns", group->max);
	if (recipe->has_bytes) {
		put_uint(row, "bytes", "bytes", group->sized_calls ? group->bytes : GPU_UNKNOWN);
		put_uint(row, "largest", "bytes",
			 group->sized_calls ? group->largest : GPU_UNKNOWN);
		/* Scratch memory is set aside, not moved. */
		put_real(row, "bandwidth", "bytes/s",
			 gpu_ratio((double)group->bytes * (double)OP_SEC,
				   recipe->parts[group->part].kind == GPU_SCRATCH
					   ? 0
					   : group->sized_time));
	}
	if (recipe->part_column)
		put_text(row, recipe->part_column, recipe->parts[group->part].label);
	put_text(row, "name",
		 recipe->has_symbols ? report->demangle(report, group->name) : group->name);
	for (size_t i = 0; i < totals->nr_keys; i++)
		put(row, totals->keys[i]->column, group->keys[i]);
}

static int by_total(const void *left, const void *right, void *arg)
{
	const struct totals *totals = arg;
	const struct group *a = left, *b = right;
	int order = OP_COMPARE(b->total, a->total) ?: OP_COMPARE(b->calls, a->calls) ?:
		    OP_COMPARE(a->part, b->part) ?: strcmp(a->name, b->name);

	for (size_t i = 0; !order && i < totals->nr_keys; i++)
		order = totals->keys[i]->column.type == OPD_TEXT
				? strcmp(a->keys[i].text ?: "", b->keys[i].text ?: "")
				: OP_COMPARE(a->keys[i].u, b->keys[i].u);
	return order;
}

static int show(struct totals *totals)
{
	struct opd_report *report = totals->report;
	const struct recipe *recipe = totals->recipe;
	uint64_t calls = 0, sized_calls = 0;
	struct row row;

	make_row(totals, &(struct group){ .name = "" }, &row);
	if (report->set_columns(report, row.columns, row.count, totals->err) < 0)
		return op_failure(totals->err->code);
	if (!totals->groups.count) {
		gpu_view_note_none(report, recipe->things, recipe->kinds);
		return 0;
	}
	qsort_r(totals->groups.entries, totals->groups.count, sizeof(struct group), by_total,
		totals);
	op_table_each(struct group, group, &totals->groups) {
		calls += group->calls;
		sized_calls += group->sized_calls;
		make_row(totals, group, &row);
		if (report->add_row(report, row.cells, totals->err) < 0)
			return op_failure(totals->err->code);
	}
	if (recipe->has_bytes && sized_calls < calls)
		report->note(report,
			     "The trace gives no size for %" PRIu64 " of %" PRIu64
			     " records; bytes and bandwidth leave those out.",
			     calls - sized_calls, calls);
	return 0;
}

static int run(struct opd_report *report, const struct opd_ext_view *view,
	       const struct recipe *recipe, struct op_error *err)
{
	OP_AUTO(totals_free)
	struct totals totals = {
		.report = report,
		.err = err,
		.recipe = recipe,
		.groups = OP_MAP(struct group, calls),
		.steps = OP_MAP(struct stack_step, site),
		.aliases = OP_MAP(struct alias, same),
	};

	if (choose_keys(&totals, view->arguments) < 0 || gpu_view_require(report, err) < 0)
		return op_failure(err->code);
	totals.groups.key_size =
		(uint32_t)(offsetof(struct group, keys) + totals.nr_keys * sizeof(union opd_value));
	for (size_t part = 0; part < (recipe->part_column ? MAX_PARTS : 1); part++)
		if (read_part(&totals, part) < 0)
			return op_failure(err->code);
	return show(&totals);
}

#define BY(argument, name)                                             \
	{                                                              \
		.column = { name, OPD_UINT, NULL }, .word = (argument) \
	}
#define BY_CALLER BY("process", "pid"), BY("thread", "tid")
#define BY_STACK                                                                        \
	{                                                                               \
		.column = { "stack", OPD_SITE, NULL }, .field = "site", .word = "stack" \
	}

static int run_kernels(struct opd_report *report, struct op_error *err)
{
	static const struct recipe recipe = {
		.things = "kernels",
		.kinds = "kernel",
		.name_field = "name",
		.has_symbols = true,
		.parts = { { .kind = GPU_KERNEL } },
		.keys = { BY_CALLER, BY("device", "device"), BY("queue", "queue"),
			  BY("grid", "grid_x"), BY("grid", "grid_y"), BY("grid", "grid_z"),
			  BY("grid", "workgroup_x"), BY("grid", "workgroup_y"),
			  BY("grid", "workgroup_z"), BY_STACK },
	};

	return run(report, &gpu_kernels_view, &recipe, err);
}

static int run_api(struct opd_report *report, struct op_error *err)
{
	static const struct recipe recipe = {
		.things = "API calls",
		.kinds = "runtime+driver",
		.name_field = "name",
		.parts = { { GPU_RUNTIME_API, "runtime" }, { GPU_DRIVER_API, "driver" } },
		.part_column = "layer",
		.keys = { BY_CALLER },
	};

	return run(report, &gpu_api_view, &recipe, err);
}

static int run_copies(struct opd_report *report, struct op_error *err)
{
	static const struct recipe recipe = {
		.things = "copies",
		.kinds = "copy",
		.name_field = "operation",
		.has_bytes = true,
		.parts = { { .kind = GPU_COPY } },
		.keys = { BY_CALLER, BY("device", "source"), BY("device", "device"),
			  BY("queue", "queue"), BY_STACK },
	};

	return run(report, &gpu_copies_view, &recipe, err);
}

static int run_markers(struct opd_report *report, struct op_error *err)
{
	static const struct recipe recipe = {
		.things = "NVTX or ROCTx markers",
		.kinds = "marker",
		.name_field = "name",
		.parts = { { .kind = GPU_MARKER } },
		.keys = { { .column = { "domain", OPD_TEXT, NULL } }, BY_CALLER },
	};

	return run(report, &gpu_markers_view, &recipe, err);
}

static int run_memory(struct opd_report *report, struct op_error *err)
{
	static const struct recipe recipe = {
		.things = "page migrations or changes of scratch memory",
		.kinds = "migration+scratch",
		.name_field = "operation",
		.has_bytes = true,
		.parts = { { GPU_MIGRATION, "migration" }, { GPU_SCRATCH, "scratch" } },
		.part_column = "kind",
		.keys = { { .column = { "cause", OPD_TEXT, NULL } },
			  BY_CALLER,
			  BY(NULL, "source"),
			  BY(NULL, "device"),
			  BY("queue", "queue") },
	};

	return run(report, &gpu_memory_view, &recipe, err);
}

const struct opd_ext_view gpu_kernels_view = {
	.size = sizeof(gpu_kernels_view),
	.name = "gpu-kernels",
	.description = "Time in each GPU kernel",
	.run = run_kernels,
	.arguments = "stack,device,queue,grid,process,thread",
	.headline = "Slowest GPU kernel",
	.headline_value = "total_ns",
	.headline_subject = "name",
	.headline_count = "calls",
};

const struct opd_ext_view gpu_api_view = {
	.size = sizeof(gpu_api_view),
	.name = "gpu-api",
	.description = "Time in each function of a GPU's runtime and driver",
	.run = run_api,
	.arguments = "process,thread",
};

const struct opd_ext_view gpu_copies_view = {
	.size = sizeof(gpu_copies_view),
	.name = "gpu-copies",
	.description = "Time, bytes and bandwidth of GPU copies, by direction",
	.run = run_copies,
	.arguments = "stack,device,queue,process,thread",
};

const struct opd_ext_view gpu_markers_view = {
	.size = sizeof(gpu_markers_view),
	.name = "gpu-markers",
	.description = "Time in each NVTX or ROCTx range",
	.run = run_markers,
	.arguments = "process,thread",
};

const struct opd_ext_view gpu_memory_view = {
	.size = sizeof(gpu_memory_view),
	.name = "gpu-memory",
	.description = "GPU page migrations, faults and scratch memory",
	.run = run_memory,
	.arguments = "queue,process,thread",
};
