/*
 * speedscope's JSON: shared frames, and a sampled profile for each event. A stack starts with its
 * program. The frames are the export's functions, and then the programs.
 */
#include <inttypes.h>

#include "libpp/export.h"
#include "libpp/writers.h"

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

/* Of a path of functions. It is known by its index + 1, and 0 is the root. */
struct step {
	uint32_t parent, function;
};

struct stack {
	uint32_t event, program, step;
	uint32_t zero; /* in place of padding */

	uint64_t weight;
};

struct scope {
	FILE *out;
	const struct pp_export *export;
	struct op_table steps, programs, stacks;
	uint32_t *step_of; /* by node */
	uint32_t *path;	   /* has room for all steps */
};

static void drop_scope(struct scope *scope)
{
	op_table_free(&scope->steps);
	op_table_free(&scope->programs);
	op_table_free(&scope->stacks);
	free(scope->step_of);
	free(scope->path);
}

static int add_steps(struct scope *scope, uint32_t node)
{
	const struct pp_export *export = scope->export;
	const struct pp_export_location *location = pp_export_location_of(export, node);
	uint32_t last = scope->step_of[pp_export_node(export, node)->parent];

	for (uint32_t i = 0; i < location->count; i++) {
		const struct step key = { last, export->frames.at[location->first + i].function };
		const struct step *step = op_table_get(&scope->steps, &key);

		if (!step)
			return -ENOMEM;
		last = op_table_id(&scope->steps, step) + 1;
	}
	scope->step_of[node] = last;
	return 0;
}

/* Adds up what differs only in addresses, threads and CPUs. */
static int gather(struct scope *scope)
{
	const struct pp_export *export = scope->export;

	scope->step_of = calloc(export->nodes.count + 1, sizeof(*scope->step_of));
	if (!scope->step_of)
		return -ENOMEM;
	for (uint32_t node = 1; node <= export->nodes.count; node++)
		if (add_steps(scope, node) < 0)
			return -ENOMEM;
	op_table_each(struct pp_export_sample, sample, &export->samples) {
		const uint32_t name = pp_export_program(export, sample);
		const uint32_t *program = op_table_get(&scope->programs, &name);

		if (!program)
			return -ENOMEM;

		const struct stack key = { sample->event, op_table_id(&scope->programs, program),
					   .step = scope->step_of[sample->node] };
		struct stack *stack = op_table_get(&scope->stacks, &key);

		if (!stack)
			return -ENOMEM;
		stack->weight += sample->amount.weight;
	}
	scope->path = calloc(scope->steps.count + 1, sizeof(*scope->path));
	return scope->path ? 0 : -ENOMEM;
}

static void put_frame(FILE *out, bool is_first, const char *name, const char *file, uint32_t line)
{
	fputs(is_first ? "\n  {\"name\": " : ",\n  {\"name\": ", out);
	pp_json_string(out, name);
	if (file) {
		fputs(", \"file\": ", out);
		pp_json_string(out, file);
	}
	if (line)
		fprintf(out, ", \"line\": %" PRIu32, line);
	fputc('}', out);
}

static void put_frames(const struct scope *scope)
{
	const struct pp_selection *selection = scope->export->selection;
	const struct op_table *functions = &scope->export->functions;

	op_table_each(struct pp_export_function, function, functions) {
		const uint32_t image = opdb_image(selection->catalog, function->image)->path;

		put_frame(scope->out, !op_table_id(functions, function), function->name,
			  function->file ?: pp_text(selection, image), function->line);
	}
	op_table_each(uint32_t, program, &scope->programs)
		put_frame(scope->out, false,
			  pp_shown_app(selection->options, pp_text(selection, *program)), NULL, 0);
}

static void put_stack(const struct scope *scope, const struct stack *stack)
{
	size_t depth = 0;

	for (uint32_t at = stack->step; at;) {
		const struct step *step = op_table_at(&scope->steps, at - 1);

		scope->path[depth++] = step->function;
		at = step->parent;
	}
	fprintf(scope->out, "\n  [%" PRIu32, scope->export->functions.count + stack->program);
	while (depth--)
		fprintf(scope->out, ",%" PRIu32, scope->path[depth]);
	fputc(']', scope->out);
}

static const char *unit_of(const struct pp_event *event)
{
	if (strcmp(event->unit, "ns") == 0)
		return "nanoseconds";
	return strcmp(event->unit, "bytes") == 0 ? "bytes" : "none";
}

static void put_profile(const struct scope *scope, const struct pp_export_column *column)
{
	const struct pp_event *event = &scope->export->selection->events.at[column->event];
	FILE *out = scope->out;
	size_t count = 0;

	fputs("\n {\"type\": \"sampled\", \"name\": ", out);
	pp_json_string(out, event->name);
	fprintf(out,
		", \"unit\": \"%s\", \"startValue\": 0, \"endValue\": %" PRIu64 ", \"samples\": [",
		unit_of(event), column->total);
	op_table_each(struct stack, stack, &scope->stacks) {
		if (stack->event != column->event)
			continue;
		if (count++)
			fputc(',', out);
		put_stack(scope, stack);
	}
	fputs("],\n  \"weights\": [", out);
	count = 0;
	op_table_each(struct stack, stack, &scope->stacks)
		if (stack->event == column->event)
			fprintf(out, "%s%" PRIu64, count++ ? "," : "", stack->weight);
	fputs("]}", out);
}

int pp_speedscope_export(const struct pp_writer *writer, const struct pp_export *export)
{
	OP_AUTO(drop_scope)
	struct scope scope = { writer->out, export, .steps = OP_SET(struct step),
			       .programs = OP_SET(uint32_t),
			       .stacks = OP_MAP(struct stack, weight) };
	FILE *out = writer->out;

	if (gather(&scope) < 0)
		return op_nomem(writer->err);
	fputs("{\"$schema\": \"" SCHEMA "\",\n\"exporter\": \"" PACKAGE_STRING "\",\n", out);
	fputs("\"activeProfileIndex\": 0,\n\"shared\": {\"frames\": [", out);
	put_frames(&scope);
	fputs("]},\n\"profiles\": [", out);
	op_vec_each(column, &export->columns) {
		if (!column->is_weight)
			continue;
		if (column != export->columns.at)
			fputc(',', out);
		put_profile(&scope, column);
	}
	fputs("]}\n", out);
	return 0;
}
