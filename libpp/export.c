#include "libpp/export.h"

#include <ctype.h>

#include <opscope/text.h>

#include "libop/memory_stream.h"

#define MAX_COLUMN_NAME 128

struct known_stack {
	uint32_t node; /* 0 until it is met */
	struct pp_stack_state state;
};

struct builder {
	struct pp_export *export;
	struct pp_lines *lines;
	struct known_stack *known; /* by stored stack */
	OP_VEC(uint32_t) pending;  /* stored stacks on the way up to a known one */
	struct op_error *err;
};

static void drop_builder(struct builder *builder)
{
	free(builder->known);
	op_vec_free(&builder->pending);
}

int pp_pool_add_printable(struct op_pool *pool, const char *text)
{
	OP_AUTO_FREE char *safe = NULL;
	size_t size;
	FILE *memory = op_open_memory(&safe, &size);

	if (!memory)
		return -ENOMEM;
	op_put_printable(memory, text);
	return fclose(memory) != 0 ? -ENOMEM : op_pool_add(pool, safe);
}

static int add_frame(struct pp_export *export, const struct pp_export_function *function,
		     const struct pp_place *place)
{
	struct pp_export_function *kept = op_table_get(&export->functions, function);

	if (!kept)
		return -ENOMEM;
	*kept = *function;

	const struct pp_export_frame frame = { op_table_id(&export->functions, kept),
					       { place->file, place->line } };

	return op_vec_push(&export->frames, frame);
}

static int add_frames(struct builder *builder, uint32_t image, uint64_t offset)
{
	struct pp_export *export = builder->export;
	const int id = pp_symbols_find(&export->symbols, image, offset);

	if (id < 0)
		return id;

	const struct pp_symbol *symbol = pp_symbol(&export->symbols, (uint32_t)id);
	const uint32_t kind = opdb_image(export->selection->catalog, image)->kind;
	const bool is_code = !export->selection->options->fleet && kind != OPDB_IMAGE_NONE &&
			     kind != OPDB_IMAGE_MARKER && !opdb_is_data(offset);
	const struct pp_place *places = NULL;
	struct pp_place opening = { 0 };

	if (is_code && pp_lines_opening(builder->lines, image, symbol->offset, &opening) < 0)
		return -ENOMEM;

	const int depth = is_code ? pp_lines_inlines(builder->lines, image, offset, &places) : 0;
	const struct pp_export_function own = { image,	      (uint32_t)id,  symbol->raw,
						opening.file, symbol->label, opening.line };

	if (depth < 0 || add_frame(export, &own, depth ? &places[depth - 1] : &opening) < 0)
		return -ENOMEM;
	for (int i = depth - 2; export->with_inlines && i >= 0; i--) {
		const struct pp_place *place = &places[i];
		const struct pp_export_function inlined = { image, PP_NONE, place->raw_function,
							    place->file, .name = place->function };

		if (place->raw_function && add_frame(export, &inlined, place) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* NULL when out of memory. */
static const struct pp_export_location *locate(struct builder *builder, uint32_t image,
					       uint64_t offset)
{
	struct pp_export *export = builder->export;
	const struct pp_export_location key = { .image = image, .offset = offset };
	struct pp_export_location *location = op_table_get(&export->locations, &key);

	if (!location || location->count)
		return location;

	const int innermost = pp_symbols_innermost(&export->symbols, image, offset);

	location->first = (uint32_t) export->frames.count;
	if (innermost < 0 || add_frames(builder, image, offset) < 0)
		return NULL;
	location->count = (uint32_t) export->frames.count - location->first;
	location->wanted = pp_symbol(&export->symbols, (uint32_t)innermost)->wanted;
	return location;
}

/* Gives a node, or -ENOMEM. */
static int descend(struct builder *builder, uint32_t parent, uint32_t image, uint64_t offset)
{
	struct pp_export *export = builder->export;
	const struct pp_export_location *location = locate(builder, image, offset);

	if (!location)
		return -ENOMEM;

	const struct pp_export_node key = { parent, op_table_id(&export->locations, location) };
	const struct pp_export_node *node = op_table_get(&export->nodes, &key);

	return node ? (int)op_table_id(&export->nodes, node) + 1 : -ENOMEM;
}

static int learn_stack(struct builder *builder, uint32_t stack)
{
	const struct pp_selection *selection = builder->export->selection;
	struct known_stack *known = builder->known;

	for (uint32_t at = stack; at && !known[at].node;
	     at = opdb_frame(selection->reader, at)->parent)
		if (op_vec_push(&builder->pending, at) < 0)
			return -ENOMEM;
	while (builder->pending.count) {
		const uint32_t at = builder->pending.at[--builder->pending.count];
		const struct opdb_frame *frame = opdb_frame(selection->reader, at);
		const struct known_stack *callers = &known[frame->parent];
		const int node = descend(builder, callers->node, frame->image, frame->offset);

		if (node < 0)
			return node;
		known[at] =
			(struct known_stack){ (uint32_t)node,
					      pp_state_after(selection, callers->state, frame) };
	}
	return 0;
}

/* Gives its index, or -ENOMEM. */
static int find_owner(struct pp_export *export, uint32_t context)
{
	const struct pp_selection *selection = export->selection;
	const unsigned int merge = selection->options->merge;
	struct pp_export_owner key = { *opdb_context(selection->catalog, context),
				       pp_app_of(selection, context),
				       selection->origins ? selection->origins[context] : 0 };

	if (merge & PP_MERGE_CPU)
		key.context.cpu = OPDB_ALL;
	if (merge & PP_MERGE_TGID)
		key.context.tgid = OPDB_ALL;
	if (merge & (PP_MERGE_TID | PP_MERGE_TGID)) {
		key.context.tid = OPDB_ALL;
		key.context.thread = 0;
	}

	const struct pp_export_owner *owner = op_table_get(&export->owners, &key);

	return owner ? (int)op_table_id(&export->owners, owner) : -ENOMEM;
}

static int add_to(struct builder *builder, struct op_table *samples, const struct opdb_count *count)
{
	struct pp_export *export = builder->export;
	const struct known_stack *callers = &builder->known[count->callers];
	const struct pp_export_location *leaf = locate(builder, count->image, count->offset);

	if (leaf && !leaf->wanted)
		return 0;
	if (!leaf || learn_stack(builder, count->callers) < 0 ||
	    (samples != &export->arcs && pp_cuts_add(&export->cuts, callers->state, count) < 0))
		return op_nomem(builder->err);

	const int owner = find_owner(export, count->context);
	const int node = descend(builder, callers->node, count->image, count->offset);
	const struct pp_export_sample key = { (uint32_t)owner, (uint32_t)node,
					      .event = export->selection->event_of[count->event] };
	struct pp_export_sample *sample =
		owner < 0 || node < 0 ? NULL : op_table_get(samples, &key);

	if (!sample)
		return op_nomem(builder->err);
	pp_amount_add(&sample->amount, count->samples, count->weight);
	return 0;
}

static int add_count(void *arg, const struct opdb_count *count)
{
	struct builder *builder = arg;

	return add_to(builder, &builder->export->samples, count);
}

static int add_arc(void *arg, const struct opdb_count *arc)
{
	struct builder *builder = arg;

	return add_to(builder, &builder->export->arcs, arc);
}

/* Readers split on spaces and colons, and take a name for an identifier. */
static int add_column(struct pp_export *export, uint32_t event, bool is_weight, uint64_t total)
{
	const char *given = export->selection->events.at[event].name;
	char name[MAX_COLUMN_NAME + sizeof("event__samples_4294967295")];
	const int size = snprintf(name, sizeof(name), "%s%.*s%s",
				  isalpha((unsigned char)*given) ? "" : "event_", MAX_COLUMN_NAME,
				  given, is_weight ? "" : "_samples");

	for (char *at = name; *at; at++)
		if (!isalnum((unsigned char)*at))
			*at = '_';
	for (uint32_t copy = 2; op_pool_find(&export->names, name) >= 0; copy++)
		snprintf(name + size, sizeof(name) - (size_t)size, "_%u", copy);

	const int id = op_pool_add(&export->names, name);

	if (id < 0)
		return id;

	const struct pp_export_column column = { event, is_weight,
						 op_pool_text(&export->names, (uint32_t)id),
						 total };

	return op_vec_push(&export->columns, column);
}

/* Viewers open on the first, so the details come last. */
static int add_columns(struct pp_export *export, bool details)
{
	for (uint32_t event = 0; event < export->selection->events.count; event++) {
		const struct pp_amount all = export->cuts.totals[event].all;

		if (!pp_amount_any(all) || export->selection->events.at[event].is_detail != details)
			continue;
		if (add_column(export, event, true, all.weight) < 0 ||
		    (all.samples && add_column(export, event, false, all.samples) < 0))
			return -ENOMEM;
	}
	return 0;
}

static int by_key(const void *a, const void *b)
{
	const struct pp_export_sample *x = a, *y = b;

	return OP_COMPARE(x->owner, y->owner) ?: OP_COMPARE(x->node, y->node)
		       ?: OP_COMPARE(x->event, y->event);
}

/* Lines were not asked for, so a notice for each image that lacks them would be noise. */
static void tell_of_lines(const struct pp_binaries *binaries, const struct op_log *log)
{
	size_t lacking = 0;

	for (size_t i = 0; i < binaries->count; i++)
		lacking += binaries->at[i].sought && !binaries->at[i].lines;
	if (lacking)
		op_notice(log, "%zu image%s no source lines; -g says why", lacking,
			  lacking == 1 ? " has" : "s have");
}

int pp_export_build(struct pp_export *export, struct pp_selection *selection, bool with_inlines,
		    bool with_arcs, const struct op_log *log, struct op_error *err)
{
	*export = (struct pp_export){
		.selection = selection,
		.with_inlines = with_inlines,
		.functions = OP_MAP(struct pp_export_function, name),
		.locations = OP_MAP(struct pp_export_location, first),
		.nodes = OP_SET(struct pp_export_node),
		.owners = OP_SET(struct pp_export_owner),
		.samples = OP_MAP(struct pp_export_sample, amount),
		.arcs = OP_MAP(struct pp_export_sample, amount),
		.silence = { .program = log->program },
	};
	if (pp_symbols_init(&export->symbols, selection, err) < 0 ||
	    opdb_reader_load_stacks(selection->reader, err) < 0 ||
	    pp_cuts_init(&export->cuts, selection, err) < 0 ||
	    (!selection->lines &&
	     pp_lines_init(&export->own_lines, selection, &export->silence, err) < 0))
		return op_failure(err->code);

	OP_AUTO(drop_builder)
	struct builder builder = {
		.export = export,
		.lines = selection->lines ?: &export->own_lines,
		.known = calloc(selection->reader->frames.count + 1, sizeof(struct known_stack)),
		.err = err,
	};

	if (!builder.known)
		return op_nomem(err);
	export->cuts.shows_arcs = with_arcs && !selection->filter;
	if (pp_each_count(selection, PP_NONE, add_count, &builder, err) < 0 ||
	    (export->cuts.shows_arcs &&
	     pp_each_arc(selection, PP_NONE, add_arc, &builder, err) < 0))
		return op_failure(err->code);
	if (add_columns(export, false) < 0 || add_columns(export, true) < 0)
		return op_nomem(err);
	if (!export->columns.count)
		return pp_nothing_matches(selection, err);
	qsort(export->samples.entries, export->samples.count, export->samples.entry_size, by_key);
	pp_cuts_finish(&export->cuts);
	pp_cuts_warn(&export->cuts, log);
	tell_of_lines(&export->own_lines.binaries, log);
	return 0;
}

void pp_export_free(struct pp_export *export)
{
	op_table_free(&export->functions);
	op_table_free(&export->locations);
	op_table_free(&export->nodes);
	op_table_free(&export->owners);
	op_table_free(&export->samples);
	op_table_free(&export->arcs);
	op_vec_free(&export->frames);
	op_vec_free(&export->columns);
	pp_symbols_free(&export->symbols);
	pp_cuts_free(&export->cuts);
	pp_lines_free(&export->own_lines);
	op_pool_free(&export->names);
}
