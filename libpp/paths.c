#include "libpp/paths.h"

struct pp_known_stack {
	uint32_t node; /* 0 until it is met */
	struct pp_stack_state state;
};

int pp_paths_init(struct pp_paths *paths, struct pp_symbols *symbols, bool by_label,
		  struct op_error *err)
{
	struct opdb_reader *reader = symbols->selection->reader;

	*paths = (struct pp_paths){
		.symbols = symbols,
		.by_label = by_label,
		.nodes = OP_MAP(struct pp_node, guessed),
	};
	if (opdb_reader_load_stacks(reader, err) < 0)
		return op_failure(err->code);
	paths->known = calloc(reader->frames.count + 1, sizeof(*paths->known));
	return paths->known ? pp_cuts_init(&paths->cuts, symbols->selection, err) : op_nomem(err);
}

void pp_paths_free(struct pp_paths *paths)
{
	op_table_free(&paths->nodes);
	pp_cuts_free(&paths->cuts);
	free(paths->known);
	op_vec_free(&paths->pending);
}

/* Gives the node that the functions at @frame's address lead to from @parent, or -ENOMEM. */
static int descend(struct pp_paths *paths, uint32_t parent, const struct opdb_frame *frame)
{
	const uint32_t *ids;
	const int depth = pp_symbols_chain(paths->symbols, frame->image, frame->offset, &ids);

	for (int i = 0; i < depth; i++) {
		const struct pp_node key = {
			.parent = parent,
			.function = paths->by_label ? pp_symbol(paths->symbols, ids[i])->label_id
						    : ids[i],
		};
		struct pp_node *node = op_table_get(&paths->nodes, &key);

		if (!node)
			return -ENOMEM;
		node->guessed |= frame->flags & OPDB_FRAME_GUESSED;
		parent = op_table_id(&paths->nodes, node) + 1;
	}
	return depth < 0 ? depth : (int)parent;
}

static int learn_stack(struct pp_paths *paths, uint32_t stack)
{
	const struct pp_selection *selection = paths->symbols->selection;
	const struct opdb_reader *reader = selection->reader;
	struct pp_known_stack *known = paths->known;

	for (uint32_t at = stack; at && !known[at].node; at = opdb_frame(reader, at)->parent)
		if (op_vec_push(&paths->pending, at) < 0)
			return -ENOMEM;
	while (paths->pending.count) {
		const uint32_t at = paths->pending.at[--paths->pending.count];
		const struct opdb_frame *frame = opdb_frame(reader, at);
		const int node = descend(paths, known[frame->parent].node, frame);

		if (node < 0)
			return node;
		known[at] = (struct pp_known_stack){
			(uint32_t)node, pp_state_after(selection, known[frame->parent].state, frame)
		};
	}
	return 0;
}

int pp_paths_add(struct pp_paths *paths, const struct opdb_count *count)
{
	const struct pp_known_stack *callers = &paths->known[count->callers];
	const struct opdb_frame leaf = { .image = count->image, .offset = count->offset };

	if (learn_stack(paths, count->callers) < 0 ||
	    pp_cuts_add(&paths->cuts, callers->state, count) < 0)
		return -ENOMEM;
	return descend(paths, callers->node, &leaf);
}
