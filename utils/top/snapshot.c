#include "utils/top/snapshot.h"

#include <inttypes.h>

#include "libpp/losses.h"

struct reading {
	struct top_snapshot *snapshot;
	struct pp_options options;
	struct pp_selection selection;
	struct pp_symbols symbols;
	struct pp_paths paths;
	struct op_table losses;
	struct pp_amount total; /* of the event being read */
	struct op_error *err;
};

static void drop_reading(struct reading *reading)
{
	op_table_free(&reading->losses);
	pp_paths_free(&reading->paths);
	pp_symbols_free(&reading->symbols);
	pp_selection_free(&reading->selection);
	pp_options_free(&reading->options);
}

static int add_count(void *arg, const struct opdb_count *count)
{
	struct reading *reading = arg;
	struct top_snapshot *snapshot = reading->snapshot;
	const struct pp_selection *selection = &reading->selection;
	const int leaf = pp_paths_add(&reading->paths, count);
	const int app = op_pool_add(&snapshot->strings,
				    pp_text(selection, pp_app_of(selection, count->context)));
	const struct top_stack key = {
		.event = (uint32_t)snapshot->events.count,
		.app = (uint32_t)app,
		.leaf = (uint32_t)leaf,
	};
	struct top_stack *stack =
		leaf < 0 || app < 0 ? NULL : op_table_get(&snapshot->stacks, &key);

	if (!stack)
		return op_nomem(reading->err);
	pp_amount_add(&stack->amount, count->samples, count->weight);
	pp_amount_add(&reading->total, count->samples, count->weight);
	return 0;
}

/* Gives a string, or -ENOMEM. */
static int name_event(struct top_snapshot *snapshot, const struct pp_event *event)
{
	char name[256];
	unsigned int namesakes = 0;
	const char *mask = pp_same_mask(event->mask, "0") ? "" : event->mask;
	const int size =
		snprintf(name, sizeof(name), "%.160s%s%.64s", event->name, *mask ? ":" : "", mask);

	op_vec_each(other, &snapshot->events)
		if (strcmp(other->name, name) == 0)
			snprintf(name + size, sizeof(name) - (size_t)size, "#%u", ++namesakes + 1);
	return op_pool_add(&snapshot->strings, name);
}

static int add_event(struct reading *reading, uint32_t index)
{
	struct top_snapshot *snapshot = reading->snapshot;
	const struct pp_event *stored = &reading->selection.events.at[index];
	const uint64_t lost = pp_lost_samples(&reading->losses, &reading->selection, index);

	reading->total = (struct pp_amount){ 0 };
	if (pp_each_count(&reading->selection, index, add_count, reading, reading->err) < 0)
		return op_failure(reading->err->code);
	if (!pp_amount_any(reading->total) && !lost)
		return 0;

	const int name = name_event(snapshot, stored);
	const int unit = op_pool_add(&snapshot->strings, stored->unit);

	if (name < 0 || unit < 0)
		return op_nomem(reading->err);

	const struct top_event event = {
		.name = op_pool_text(&snapshot->strings, (uint32_t)name),
		.unit = op_pool_text(&snapshot->strings, (uint32_t)unit),
		.is_net = stored->is_net,
		.total = reading->total,
		.lost = lost,
	};

	return op_vec_push(&snapshot->events, event) < 0 ? op_nomem(reading->err) : 0;
}

static int add_events(struct reading *reading, bool details)
{
	int rc = 0;

	for (uint32_t i = 0; rc == 0 && i < reading->selection.events.count; i++)
		if (reading->selection.events.at[i].is_detail == details)
			rc = add_event(reading, i);
	return rc;
}

/* Code of unknown bounds would make a row for each address, and none of them would stay. */
static const char *name_of(const struct pp_selection *selection, const struct pp_symbol *symbol)
{
	const uint32_t kind = opdb_image(selection->catalog, (uint32_t)symbol->image)->kind;
	const bool has_bounds = symbol->range && symbol->range->kind != OPDB_NAME_GAP;

	return symbol->raw || has_bounds || kind == OPDB_IMAGE_MARKER ? symbol->label
								      : "(no symbols)";
}

static int add_functions(struct reading *reading)
{
	struct top_snapshot *snapshot = reading->snapshot;

	op_table_each(struct pp_symbol, symbol, &reading->symbols.table) {
		const int name =
			op_pool_add(&snapshot->strings, name_of(&reading->selection, symbol));
		const int image =
			op_pool_add(&snapshot->strings, pp_symbol_image(&reading->symbols, symbol));
		const struct top_function function = { (uint32_t)name, (uint32_t)image };

		if (name < 0 || image < 0 || op_vec_push(&snapshot->functions, function) < 0)
			return op_nomem(reading->err);
	}
	return 0;
}

static int read_selection(struct reading *reading, struct op_error *err)
{
	struct top_snapshot *snapshot = reading->snapshot;
	struct pp_selection *selection = &reading->selection;

	if (pp_symbols_init(&reading->symbols, selection, err) < 0 ||
	    pp_paths_init(&reading->paths, &reading->symbols, false, err) < 0 ||
	    pp_losses_sum(&reading->losses, selection, err) < 0 || add_events(reading, false) < 0 ||
	    add_events(reading, true) < 0 || add_functions(reading) < 0)
		return op_failure(err->code);
	snapshot->nodes = reading->paths.nodes;
	reading->paths.nodes = (struct op_table){ 0 };
	snapshot->length = selection->window.end - selection->window.start;
	snapshot->other_losses = pp_lost_samples(&reading->losses, selection, PP_NONE);
	snapshot->nr_damaged = selection->reader->damage.count;
	return 0;
}

int top_snapshot_take(struct top_snapshot *snapshot, const char *dir, uint64_t window,
		      struct op_error *err)
{
	OP_AUTO(drop_reading)
	struct reading reading = {
		.snapshot = snapshot,
		.options.spec.session_dir = dir,
		.options.demangling = PP_DEMANGLE_SMART,
		.err = err,
	};
	char since[32];

	*snapshot = (struct top_snapshot){ .stacks = OP_MAP(struct top_stack, amount) };
	snprintf(since, sizeof(since), "%" PRIu64 "ms", window / OP_MSEC);
	if (pp_spec_add_time(&reading.options.spec, PP_TAG_SINCE, since, err) < 0)
		return op_failure(err->code);
	/* A collector that is new, idle or just reset has stored nothing for this time. */
	if (pp_select(&reading.selection, &reading.options, err) < 0)
		return err->code == ENOENT ? 0 : op_failure(err->code);
	return read_selection(&reading, err);
}

void top_snapshot_free(struct top_snapshot *snapshot)
{
	op_vec_free(&snapshot->events);
	op_pool_free(&snapshot->strings);
	op_vec_free(&snapshot->functions);
	op_table_free(&snapshot->nodes);
	op_table_free(&snapshot->stacks);
	*snapshot = (struct top_snapshot){ 0 };
}
