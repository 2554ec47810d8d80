/*
 * Both directions are drawn from one forest of calls, with a root for each program. A row stands
 * for a run of threads, each at some call: one thread top-down, and bottom-up one for every place
 * where the root's function was called. Rows are expanded only if they are shown, and without
 * recursion, since a stack may be as deep as it likes.
 */
#include "libpp/tree.h"

/* Known by its index + 1, and after its parent. */
struct call {
	uint32_t program; /* a label */
	uint32_t node;	  /* 0 for the program itself */

	uint32_t parent, first_child, next_sibling;
	struct pp_amount self, total;
};

struct thread {
	uint32_t call;
	uint64_t function; /* at that call: a symbol, or PROGRAM and a label */
	struct pp_amount self, total;
};

#define PROGRAM (UINT64_C(1) << 32)

struct run {
	struct pp_branch row;
	size_t first, count; /* in threads */
};

struct grower {
	struct pp_tree *tree;
	const struct pp_options *options;
	double threshold;
	struct op_table calls;
	OP_VEC(uint32_t) nodes; /* on the way up to one that has its call */
	OP_VEC(struct thread) threads;
	OP_VEC(struct run) waiting; /* the last is the next row */
};

static void drop_grower(struct grower *grower)
{
	op_table_free(&grower->calls);
	op_vec_free(&grower->nodes);
	op_vec_free(&grower->threads);
	op_vec_free(&grower->waiting);
}

static struct call *call_at(const struct grower *grower, uint32_t id)
{
	return op_table_at(&grower->calls, id - 1);
}

static uint64_t function_of(const struct grower *grower, const struct call *call)
{
	return call->node ? pp_node(&grower->tree->stacks.paths, call->node)->function
			  : PROGRAM | call->program;
}

static int add_stack(struct grower *grower, const struct pp_stack *stack)
{
	struct call key = { .program = stack->program, .node = stack->leaf }, *call;

	while (!(call = op_table_find(&grower->calls, &key)) && key.node) {
		if (op_vec_push(&grower->nodes, key.node) < 0)
			return -ENOMEM;
		key.node = pp_node(&grower->tree->stacks.paths, key.node)->parent;
	}
	call = call ?: op_table_get(&grower->calls, &key);
	while (call && grower->nodes.count) {
		const uint32_t parent = op_table_id(&grower->calls, call) + 1;

		key.node = grower->nodes.at[--grower->nodes.count];
		call = op_table_get(&grower->calls, &key);
		if (call)
			call->parent = parent;
	}
	if (!call)
		return -ENOMEM;
	call->self = call->total = stack->amount;
	return 0;
}

static int add_calls(struct grower *grower)
{
	op_table_each(struct pp_stack, stack, &grower->tree->stacks.stacks)
		if (add_stack(grower, stack) < 0)
			return -ENOMEM;
	for (uint32_t id = grower->calls.count; id; id--) {
		struct call *call = call_at(grower, id);

		if (!call->parent)
			continue;

		struct call *parent = call_at(grower, call->parent);

		pp_amount_add(&parent->total, call->total.samples, call->total.weight);
		call->next_sibling = parent->first_child;
		parent->first_child = id;
	}
	return 0;
}

/*
 * A sample counts once in a function's total, at its innermost call. Parents come first, so a
 * call's total is still whole when it is taken from the nearest outer call of the same function.
 */
static void discount_recursion(struct grower *grower)
{
	op_table_each(struct call, call, &grower->calls) {
		const uint64_t function = function_of(grower, call);

		for (uint32_t id = call->parent; id; id = call_at(grower, id)->parent) {
			struct call *outer = call_at(grower, id);

			if (function_of(grower, outer) == function) {
				outer->total.samples -= call->total.samples;
				outer->total.weight -= call->total.weight;
				break;
			}
		}
	}
}

static int start_thread(struct grower *grower, uint32_t id)
{
	const struct call *call = call_at(grower, id);

	/* Inner calls have taken it all. Following each of a recursion's calls is quadratic. */
	if (!pp_amount_any(call->total))
		return 0;
	return op_vec_push(&grower->threads, (struct thread){ id, function_of(grower, call),
							      call->self, call->total });
}

static int by_function(const void *a, const void *b)
{
	return OP_COMPARE(((const struct thread *)a)->function,
			  ((const struct thread *)b)->function);
}

/* What orders the rows, and what the threshold is held against. */
static const struct pp_amount *measure(const struct grower *grower, const struct pp_branch *row)
{
	return grower->options->bottom_up ? &row->self : &row->total;
}

static int lightest_first(const void *a, const void *b, void *grower)
{
	const struct pp_branch *x = &((const struct run *)a)->row;
	const struct pp_branch *y = &((const struct run *)b)->row;

	return OP_COMPARE(measure(grower, x)->weight, measure(grower, y)->weight)
		       ?: OP_COMPARE(x->total.weight, y->total.weight)
		       ?: strcmp(y->symbol ? y->symbol->label : "", x->symbol ? x->symbol->label : "")
		       ?: strcmp(y->image, x->image) ?: OP_COMPARE(y->symbol, x->symbol);
}

/* The threads from @first on, short of @end, that are at the same function. */
static struct run take_run(const struct grower *grower, size_t first, size_t end)
{
	const struct pp_stacks *stacks = &grower->tree->stacks;
	const struct thread *threads = grower->threads.at;
	const uint64_t function = threads[first].function;
	struct run run = { .first = first };

	if (function & PROGRAM) {
		run.row.image = op_pool_text(&stacks->symbols.labels, (uint32_t)function);
	} else {
		run.row.symbol = pp_symbol(&stacks->symbols, (uint32_t)function);
		run.row.image = pp_symbol_image(&stacks->symbols, run.row.symbol);
	}
	for (size_t i = first; i < end && threads[i].function == function; i++, run.count++) {
		const uint32_t node = call_at(grower, threads[i].call)->node;

		pp_amount_add(&run.row.self, threads[i].self.samples, threads[i].self.weight);
		pp_amount_add(&run.row.total, threads[i].total.samples, threads[i].total.weight);
		run.row.guessed |= node && pp_node(&stacks->paths, node)->guessed;
	}
	return run;
}

/* Makes rows, under row @parent, of the threads from @first up to @end. */
static int queue_runs(struct grower *grower, uint32_t parent, size_t first, size_t end)
{
	struct pp_tree *tree = grower->tree;
	const size_t before = grower->waiting.count;

	if (first < end)
		qsort(grower->threads.at + first, end - first, sizeof(struct thread), by_function);
	while (first < end) {
		struct run run = take_run(grower, first, end);
		const struct pp_amount *amount = measure(grower, &run.row);

		first += run.count;
		run.row.parent = parent;
		run.row.depth = parent == PP_NONE ? 0 : tree->rows.at[parent].depth + 1;
		if (!pp_amount_any(*amount))
			continue;
		if (pp_percent(amount->weight, tree->stacks.total.weight) < grower->threshold)
			tree->pruned = true;
		else if (grower->options->has_depth && run.row.depth > grower->options->depth)
			tree->rows.at[parent].goes_deeper = true;
		else if (op_vec_push(&grower->waiting, run) < 0)
			return -ENOMEM;
	}

	const size_t count = grower->waiting.count - before;

	if (count) {
		struct run *runs = grower->waiting.at + before;

		qsort_r(runs, count, sizeof(*runs), lightest_first, grower);
		runs[0].row.is_last = runs[count - 1].row.is_first = true;
	}
	return 0;
}

static int queue_callees(struct grower *grower, const struct run *run, uint32_t row)
{
	const size_t first = grower->threads.count;

	for (uint32_t id = call_at(grower, grower->threads.at[run->first].call)->first_child; id;
	     id = call_at(grower, id)->next_sibling)
		if (start_thread(grower, id) < 0)
			return -ENOMEM;
	return queue_runs(grower, row, first, grower->threads.count);
}

/* The run's threads each take a step outwards, in place. */
static int queue_callers(struct grower *grower, const struct run *run, uint32_t row)
{
	if (!run->row.symbol)
		return 0;
	for (size_t i = run->first; i < run->first + run->count; i++) {
		struct thread *thread = &grower->threads.at[i];

		thread->call = call_at(grower, thread->call)->parent;
		thread->function = function_of(grower, call_at(grower, thread->call));
	}
	return queue_runs(grower, row, run->first, run->first + run->count);
}

static int grow(struct grower *grower)
{
	const bool bottom_up = grower->options->bottom_up;
	struct pp_tree *tree = grower->tree;

	if (bottom_up)
		discount_recursion(grower);
	for (uint32_t id = 1; id <= grower->calls.count; id++)
		if (bottom_up == (call_at(grower, id)->node != 0) && start_thread(grower, id) < 0)
			return -ENOMEM;

	int rc = queue_runs(grower, PP_NONE, 0, grower->threads.count);

	while (rc == 0 && grower->waiting.count) {
		const struct run run = grower->waiting.at[--grower->waiting.count];
		const uint32_t row = (uint32_t)tree->rows.count;

		if (op_vec_push(&tree->rows, run.row) < 0)
			return -ENOMEM;
		rc = bottom_up ? queue_callers(grower, &run, row)
			       : queue_callees(grower, &run, row);
	}
	return rc;
}

int pp_tree_build(struct pp_tree *tree, struct pp_selection *selection, double threshold,
		  struct op_error *err)
{
	OP_AUTO(drop_grower)
	struct grower grower = {
		.tree = tree,
		.options = selection->options,
		.threshold = threshold,
		.calls = OP_MAP(struct call, parent),
	};

	*tree = (struct pp_tree){ 0 };
	if (pp_stacks_build(&tree->stacks, selection, false, err) < 0)
		return op_failure(err->code);
	return add_calls(&grower) < 0 || grow(&grower) < 0 ? op_nomem(err) : 0;
}

void pp_tree_free(struct pp_tree *tree)
{
	pp_stacks_free(&tree->stacks);
	op_vec_free(&tree->rows);
}
