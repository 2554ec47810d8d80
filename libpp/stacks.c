#include "libpp/stacks.h"

struct builder {
	struct pp_stacks *stacks;
	uint32_t *node_of;	  /* by stored stack; 0 until it is met */
	uint32_t *program_of;	  /* by context; likewise */
	OP_VEC(uint32_t) pending; /* stored stacks on the way up to one that has been met */
	struct op_error *err;
};

/* These three give an id, or -ENOMEM. */
static int find_child(struct pp_stacks *stacks, uint32_t parent, uint32_t symbol)
{
	const struct pp_node key = { parent, pp_symbol(&stacks->symbols, symbol)->label_id };
	const struct pp_node *node = op_table_get(&stacks->nodes, &key);

	return node ? (int)op_table_id(&stacks->nodes, node) + 1 : -ENOMEM;
}

static int find_callers(struct builder *builder, uint32_t stack)
{
	struct pp_stacks *stacks = builder->stacks;
	const struct opdb_reader *reader = stacks->selection->reader;

	for (uint32_t at = stack; at && !builder->node_of[at]; at = opdb_frame(reader, at)->parent)
		if (op_vec_push(&builder->pending, at) < 0)
			return -ENOMEM;
	while (builder->pending.count) {
		const uint32_t at = builder->pending.at[--builder->pending.count];
		const struct opdb_frame *frame = opdb_frame(reader, at);
		int id = pp_symbols_find(&stacks->symbols, frame->image, frame->offset);

		if (id >= 0)
			id = find_child(stacks, builder->node_of[frame->parent], (uint32_t)id);
		if (id < 0)
			return id;
		builder->node_of[at] = (uint32_t)id;
	}
	return (int)builder->node_of[stack];
}

static int find_program(struct builder *builder, uint32_t context)
{
	const struct pp_selection *selection = builder->stacks->selection;

	if (builder->program_of[context])
		return (int)builder->program_of[context];

	const char *app = pp_text(selection, opdb_context(selection->catalog, context)->app);
	int label = op_pool_add(&builder->stacks->symbols.labels,
				pp_shown_path(selection->options, app));

	if (label >= 0)
		builder->program_of[context] = (uint32_t)label;
	return label;
}

static int add_count(void *arg, const struct opdb_count *count)
{
	struct builder *builder = arg;
	struct pp_stacks *stacks = builder->stacks;
	const int symbol = pp_symbols_find(&stacks->symbols, count->image, count->offset);

	if (symbol < 0)
		return op_nomem(builder->err);
	if (!pp_symbol(&stacks->symbols, (uint32_t)symbol)->wanted)
		return 0;

	const int program = find_program(builder, count->context);
	const int callers = find_callers(builder, count->callers);
	const int leaf =
		callers < 0 ? callers : find_child(stacks, (uint32_t)callers, (uint32_t)symbol);
	const struct pp_stack key = { .program = (uint32_t)program, .leaf = (uint32_t)leaf };
	struct pp_stack *stack =
		program < 0 || leaf < 0 ? NULL : op_table_get(&stacks->stacks, &key);

	if (!stack)
		return op_nomem(builder->err);
	pp_amount_add(&stack->amount, count->samples, count->weight);
	pp_amount_add(&stacks->total, count->samples, count->weight);
	return 0;
}

static void drop_builder(struct builder *builder)
{
	free(builder->node_of);
	free(builder->program_of);
	op_vec_free(&builder->pending);
}

int pp_stacks_build(struct pp_stacks *stacks, struct pp_selection *selection, struct op_error *err)
{
	OP_AUTO(drop_builder) struct builder builder = { .stacks = stacks, .err = err };

	*stacks = (struct pp_stacks){
		.selection = selection,
		.nodes = OP_SET(struct pp_node),
		.stacks = OP_MAP(struct pp_stack, amount),
	};
	if (opdb_reader_load_stacks(selection->reader, err) < 0 ||
	    pp_symbols_init(&stacks->symbols, selection, err) < 0)
		return op_failure(err->code);
	builder.node_of = calloc(selection->reader->frames.count + 1, sizeof(uint32_t));
	builder.program_of =
		calloc(opdb_count_of(selection->catalog, OPDB_CONTEXTS) + 1, sizeof(uint32_t));
	if (!builder.node_of || !builder.program_of)
		return op_nomem(err);

	for (; stacks->event < selection->events.count; stacks->event++) {
		if (pp_each_count(selection, stacks->event, add_count, &builder, err) < 0)
			return op_failure(err->code);
		if (stacks->stacks.count)
			return 0;
	}
	return pp_nothing_matches(selection, err);
}

void pp_stacks_free(struct pp_stacks *stacks)
{
	pp_symbols_free(&stacks->symbols);
	op_table_free(&stacks->nodes);
	op_table_free(&stacks->stacks);
}
