#include "libpp/stacks.h"

#include "libpp/fold.h"

struct builder {
	struct pp_stacks *stacks;
	uint32_t *program_of; /* by context; 0 until it is met */
	struct op_error *err;
};

/* Gives a label, or -ENOMEM. */
static int find_program(struct builder *builder, uint32_t context)
{
	struct pp_stacks *stacks = builder->stacks;
	const struct pp_selection *selection = stacks->selection;

	if (builder->program_of[context])
		return (int)builder->program_of[context];

	const char *app = pp_text(selection, pp_app_of(selection, context));
	int label =
		op_pool_add(&stacks->symbols.labels,
			    stacks->paths.by_label ? pp_shown_app(selection->options, app) : app);

	if (label >= 0)
		builder->program_of[context] = (uint32_t)label;
	return label;
}

static int add_count(void *arg, const struct opdb_count *count)
{
	struct builder *builder = arg;
	struct pp_stacks *stacks = builder->stacks;
	const int symbol = pp_symbols_innermost(&stacks->symbols, count->image, count->offset);

	if (symbol < 0)
		return op_nomem(builder->err);
	if (!pp_symbol(&stacks->symbols, (uint32_t)symbol)->wanted)
		return 0;

	const int program = find_program(builder, count->context);
	const int leaf = pp_paths_add(&stacks->paths, count);
	const struct pp_stack key = { .program = (uint32_t)program, .leaf = (uint32_t)leaf };
	struct pp_stack *stack =
		program < 0 || leaf < 0 ? NULL : op_table_get(&stacks->stacks, &key);

	if (!stack)
		return op_nomem(builder->err);
	pp_amount_add(&stack->amount, count->samples, count->weight);
	pp_amount_add(&stacks->total, count->samples, count->weight);
	return 0;
}

int pp_stacks_build(struct pp_stacks *stacks, struct pp_selection *selection, bool by_label,
		    struct op_error *err)
{
	*stacks = (struct pp_stacks){
		.selection = selection,
		.stacks = OP_MAP(struct pp_stack, amount),
	};
	if (pp_symbols_init(&stacks->symbols, selection, err) < 0 ||
	    pp_paths_init(&stacks->paths, &stacks->symbols, by_label, err) < 0)
		return op_failure(err->code);

	OP_AUTO_FREE uint32_t *program_of =
		calloc(opdb_count_of(selection->catalog, OPDB_CONTEXTS) + 1, sizeof(uint32_t));
	struct builder builder = { stacks, program_of, err };

	if (!program_of)
		return op_nomem(err);
	for (; stacks->event < selection->events.count; stacks->event++) {
		if (pp_each_folded_count(selection, stacks->event, add_count, &builder, err) < 0)
			return op_failure(err->code);
		if (stacks->stacks.count) {
			pp_cuts_finish(&stacks->paths.cuts);
			return 0;
		}
	}
	return pp_nothing_matches(selection, err);
}

void pp_stacks_free(struct pp_stacks *stacks)
{
	pp_paths_free(&stacks->paths);
	pp_symbols_free(&stacks->symbols);
	op_table_free(&stacks->stacks);
}
