/*
 * Callgrind's format: for each function the cost of its own lines, and that of its calls.
 *
 *	fn=(2) draw
 *	14 3000 3		line 14 has a weight of 3000, in 3 samples
 *	cfn=(3) sin
 *	calls=5 80		5 samples passed through this call of sin, which opens at line 80
 *	17 5000 5		from line 17
 *
 * Readers take a function's inclusive cost to be the sum of the calls to it. So every stack starts
 * with its program, and a call of a function that is already on the stack costs nothing. They also
 * know a function by file and name alone, so it keeps to one file, and namesakes are numbered.
 *
 * OProfile's arcs are written as the calls that they are, and nothing leads from the program to
 *them.
 */
#include <inttypes.h>

#include <opscope/text.h>

#include "libpp/export.h"
#include "libpp/writers.h"

#define NO_FILE "???"

/* The export's functions come first, and then the programs. */
struct routine {
	uint32_t image, file, name; /* in texts */
	uint32_t line;
	uint32_t seen; /* the last sample that had it on its stack, + 1 */
};

struct cost {
	uint32_t routine, line;
	uint32_t callee; /* PP_NONE for its own */
	uint32_t event;

	struct pp_amount amount;
	uint64_t passes; /* samples, recursive ones too */
};

struct program {
	uint32_t string;

	uint32_t routine; /* + 1 */
};

enum name_space {
	OBJECTS,
	FILES,
	FUNCTIONS,
};

struct graph {
	FILE *out;
	const struct pp_export *export;
	OP_VEC(struct routine) routines;
	struct op_table programs, costs;
	struct op_table identities; /* of file and name */
	struct op_pool texts;
	uint8_t *told; /* by text: a bit for each name space in which it has been spelt out */
	OP_VEC(struct pp_export_frame) stack; /* innermost first */
};

static void drop_graph(struct graph *graph)
{
	op_vec_free(&graph->routines);
	op_table_free(&graph->programs);
	op_table_free(&graph->costs);
	op_table_free(&graph->identities);
	op_pool_free(&graph->texts);
	free(graph->told);
	op_vec_free(&graph->stack);
}

/* Readers drop leading spaces, and cannot take an empty name. Gives a text, or -ENOMEM. */
static int add_text(struct graph *graph, const char *text, uint32_t copy)
{
	OP_AUTO_FREE char *spelt = NULL;
	char number[sizeof(" #4294967295")] = "";

	if (copy > 1)
		snprintf(number, sizeof(number), " #%" PRIu32, copy);
	if (!*text)
		text = OPDB_UNKNOWN;
	if (asprintf(&spelt, "%s%s%s", *text == ' ' ? "\\x20" : "", text + (*text == ' '), number) <
	    0)
		return -ENOMEM;
	return pp_pool_add_printable(&graph->texts, spelt);
}

struct identity {
	int file, name;

	uint32_t uses;
};

static int add_routine(struct graph *graph, const char *image, const char *file, const char *name,
		       uint32_t line)
{
	const int object = add_text(graph, image, 1);
	struct identity key = { add_text(graph, file ?: NO_FILE, 1), add_text(graph, name, 1), 0 };
	struct identity *identity = op_table_get(&graph->identities, &key);

	if (identity && identity->uses++)
		key.name = add_text(graph, name, identity->uses);
	if (!identity || object < 0 || key.file < 0 || key.name < 0)
		return -ENOMEM;

	const struct routine routine = { (uint32_t)object, (uint32_t)key.file, (uint32_t)key.name,
					 .line = line };

	return op_vec_push(&graph->routines, routine);
}

/* Gives a routine, or -ENOMEM. */
static int find_program(struct graph *graph, uint32_t string)
{
	const struct pp_selection *selection = graph->export->selection;
	const char *path = pp_text(selection, string);
	struct program *program = op_table_get(&graph->programs, &string);

	if (program && !program->routine &&
	    add_routine(graph, path, NULL, pp_shown_app(selection->options, path), 0) == 0)
		program->routine = (uint32_t)graph->routines.count;
	return program && program->routine ? (int)program->routine - 1 : -ENOMEM;
}

static int unfold(struct graph *graph, uint32_t node)
{
	const struct pp_export *export = graph->export;

	graph->stack.count = 0;
	for (; node; node = pp_export_node(export, node)->parent) {
		const struct pp_export_location *location = pp_export_location_of(export, node);

		for (uint32_t i = location->count; i--;)
			if (op_vec_push(&graph->stack, export->frames.at[location->first + i]) < 0)
				return -ENOMEM;
	}
	return 0;
}

static int charge(struct graph *graph, const struct cost *key, struct pp_amount amount,
		  bool is_recursive)
{
	struct cost *cost = op_table_get(&graph->costs, key);

	if (!cost)
		return -ENOMEM;
	cost->passes += amount.samples;
	if (!is_recursive)
		pp_amount_add(&cost->amount, amount.samples, amount.weight);
	return 0;
}

static uint32_t line_of(const struct pp_export *export, const struct pp_export_frame *frame)
{
	const struct pp_export_function *function =
		op_table_at(&export->functions, frame->function);

	return frame->source.file == function->file ? frame->source.line : function->line;
}

static int add_arc(struct graph *graph, const struct pp_export_sample *arc)
{
	const size_t depth = pp_export_location_of(graph->export, arc->node)->count;

	if (unfold(graph, arc->node) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < depth && i + 1 < graph->stack.count; i++) {
		const struct pp_export_frame *caller = &graph->stack.at[i + 1];
		const struct cost key = { caller->function, line_of(graph->export, caller),
					  graph->stack.at[i].function, .event = arc->event };

		if (charge(graph, &key, arc->amount, key.routine == key.callee) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_sample(struct graph *graph, const struct pp_export_sample *sample)
{
	const struct pp_export *export = graph->export;
	const uint32_t mark = op_table_id(&export->samples, sample) + 1;
	const int program = find_program(graph, pp_export_program(export, sample));
	const bool in_arcs = export->arcs.count &&
			     export->selection->events.at[sample->event].has_arcs &&
			     !pp_export_node(export, sample->node)->parent;
	struct cost key = { .routine = (uint32_t)program, .event = sample->event };

	if (program < 0 || unfold(graph, sample->node) < 0)
		return -ENOMEM;
	for (size_t i = graph->stack.count; i--;) {
		const struct pp_export_frame *frame = &graph->stack.at[i];
		struct routine *callee = &graph->routines.at[frame->function];

		key.callee = frame->function;
		if (!in_arcs && charge(graph, &key, sample->amount, callee->seen == mark) < 0)
			return -ENOMEM;
		callee->seen = mark;
		key.routine = frame->function;
		key.line = line_of(export, frame);
	}
	key.callee = PP_NONE;
	return charge(graph, &key, sample->amount, false);
}

static int by_place(const void *a, const void *b)
{
	const struct cost *x = a, *y = b;

	return OP_COMPARE(x->routine, y->routine) ?: OP_COMPARE(x->line, y->line)
		       ?: OP_COMPARE(y->callee, x->callee);
}

static int gather(struct graph *graph)
{
	const struct pp_export *export = graph->export;
	const struct pp_selection *selection = export->selection;

	op_table_each(struct pp_export_function, function, &export->functions) {
		const uint32_t image = opdb_image(selection->catalog, function->image)->path;

		if (add_routine(graph, pp_text(selection, image), function->file, function->name,
				function->line) < 0)
			return -ENOMEM;
	}
	op_table_each(struct pp_export_sample, sample, &export->samples)
		if (add_sample(graph, sample) < 0)
			return -ENOMEM;
	op_table_each(struct pp_export_sample, arc, &export->arcs)
		if (add_arc(graph, arc) < 0)
			return -ENOMEM;
	if (graph->costs.entries)
		qsort(graph->costs.entries, graph->costs.count, sizeof(struct cost), by_place);
	graph->told = calloc(op_pool_count(&graph->texts), 1);
	return graph->told ? 0 : -ENOMEM;
}

/* With a number in front, a name such as "(anonymous namespace)::f" or "(1)" is just a name. */
static void put_name(struct graph *graph, const char *key, enum name_space space, uint32_t text)
{
	fprintf(graph->out, "%s=(%" PRIu32 ")", key, text);
	if (!(graph->told[text] >> space & 1))
		fprintf(graph->out, " %s", op_pool_text(&graph->texts, text));
	graph->told[text] |= (uint8_t)(1U << space);
	fputc('\n', graph->out);
}

static void put_header(const struct graph *graph)
{
	const struct pp_export *export = graph->export;
	char window[PP_WINDOW_TEXT];
	FILE *out = graph->out;

	fputs("# callgrind format\nversion: 1\ncreator: " PACKAGE_STRING "\n", out);
	fprintf(out, "desc: Time: %s\n", pp_window_text(window, &export->selection->window));
	fputs("positions: line\n", out);
	op_vec_each(column, &export->columns) {
		const struct pp_event *event = &export->selection->events.at[column->event];

		fprintf(out, "event: %s : ", column->name);
		op_put_printable(out, event->name);
		fputs(" (", out);
		op_put_printable(out, column->is_weight ? event->unit : "samples");
		fputs(")\n", out);
	}
	fputs("events:", out);
	op_vec_each(column, &export->columns)
		fprintf(out, " %s", column->name);
	fputs("\nsummary:", out);
	op_vec_each(column, &export->columns)
		fprintf(out, " %" PRIu64, column->total);
	fputc('\n', out);
}

/* The costs from @first up to @end differ only in their event. */
static void put_cost(struct graph *graph, const struct cost *first, const struct cost *end)
{
	const struct pp_export *export = graph->export;

	if (first->callee != PP_NONE) {
		const struct routine *callee = &graph->routines.at[first->callee];
		uint64_t passes = 0;

		for (const struct cost *cost = first; cost < end; cost++)
			passes += cost->passes;
		put_name(graph, "cob", OBJECTS, callee->image);
		/* callgrind_annotate shortens the paths in fl= but not these, so spare it some. */
		if (callee->file != graph->routines.at[first->routine].file)
			put_name(graph, "cfi", FILES, callee->file);
		put_name(graph, "cfn", FUNCTIONS, callee->name);
		fprintf(graph->out, "calls=%" PRIu64 " %" PRIu32 "\n", OP_MAX(passes, 1),
			callee->line);
	}
	fprintf(graph->out, "%" PRIu32, first->line);
	op_vec_each(column, &export->columns) {
		uint64_t value = 0;

		for (const struct cost *cost = first; cost < end; cost++)
			if (cost->event == column->event)
				value = column->is_weight ? cost->amount.weight
							  : cost->amount.samples;
		fprintf(graph->out, " %" PRIu64, value);
	}
	fputc('\n', graph->out);
}

int pp_callgrind_export(const struct pp_writer *writer, const struct pp_export *export)
{
	OP_AUTO(drop_graph)
	struct graph graph = { writer->out, export, .programs = OP_MAP(struct program, routine),
			       .costs = OP_MAP(struct cost, amount),
			       .identities = OP_MAP(struct identity, uses) };

	if (gather(&graph) < 0)
		return op_nomem(writer->err);
	put_header(&graph);

	const struct cost *next = op_table_at(&graph.costs, 0);
	const struct cost *const end = op_table_at(&graph.costs, graph.costs.count);

	for (uint32_t current = PP_NONE; next < end;) {
		const struct cost *first = next;
		const struct routine *routine = &graph.routines.at[first->routine];

		if (first->routine != current) {
			fputc('\n', writer->out);
			put_name(&graph, "ob", OBJECTS, routine->image);
			put_name(&graph, "fl", FILES, routine->file);
			put_name(&graph, "fn", FUNCTIONS, routine->name);
		}
		current = first->routine;
		while (next < end && by_place(first, next) == 0)
			next++;
		put_cost(&graph, first, next);
	}
	return 0;
}
