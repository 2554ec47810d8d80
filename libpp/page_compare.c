/* Fills a page from a comparison of trees, whose differences become its frames. */
#include "libpp/page.h"

static int add_code(struct pp_page *page, uint32_t code, const struct pp_selection *selection,
		    const struct pp_symbol *symbol)
{
	const struct pp_comparison *comparison = page->comparison;
	const int id =
		pp_page_add_function(page, code, pp_code_name(comparison, code), selection,
				     opdb_image(selection->catalog, (uint32_t)symbol->image));

	if (id >= 0)
		pp_page_function(page, (uint32_t)id)->is_inlined = symbol->inlined;
	return id;
}

/* Gathered code has no symbol of its own, so the way leads from symbols to codes. */
static int add_functions(struct pp_page *page, const struct pp_compared_side *side)
{
	op_table_each(struct pp_node, node, &side->paths.nodes) {
		const uint32_t code = side->code_of_symbol[node->function];

		if (pp_page_find(page, code) == PP_NONE &&
		    add_code(page, code, side->selection,
			     pp_symbol(&side->symbols, node->function)) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_frame(struct pp_page *page, const struct pp_difference *difference)
{
	const struct pp_comparison *comparison = page->comparison;
	struct pp_page_event *const events[] = { &page->old, page->events.at };
	const uint32_t code = difference->code, id = (uint32_t)page->frames.count;
	const int function =
		difference->parent == PP_NONE
			? pp_page_add_program(page, code, pp_code_label(comparison, code),
					      pp_code_name(comparison, code))
			: (int)pp_page_find(page, code);
	const struct pp_page_frame frame = { difference->parent, (uint32_t)function,
					     pp_page_mark(difference) };

	if (function < 0 || op_vec_push(&page->frames, frame) < 0)
		return -ENOMEM;
	for (size_t side = 0; side < PP_NR_SIDES; side++)
		if (pp_amount_any(difference->self[side]) &&
		    pp_page_add_stack(events[side], id, difference->self[side]) < 0)
			return -ENOMEM;
	return 0;
}

/* The page's function for a code of another comparison of the same selections, or PP_NONE. */
static uint32_t counterpart(const struct pp_page *page, const struct pp_code *code)
{
	const size_t side = code->symbols[PP_NEW] ? PP_NEW : PP_OLD;
	const struct pp_compared_side *ours = &page->comparison->sides[side];
	const void *symbol = code->symbols[side]
				     ? op_table_find(&ours->symbols.table, code->symbols[side])
				     : NULL;

	if (!symbol)
		return PP_NONE;
	return pp_page_find(page, ours->code_of_symbol[op_table_id(&ours->symbols.table, symbol)]);
}

/* They get the marks that the list of symbols has. */
static int mark_functions(struct pp_page *page, struct op_error *err)
{
	const struct pp_comparison *trees = page->comparison;
	struct pp_selection *const selections[] = { trees->sides[PP_OLD].selection,
						    trees->sides[PP_NEW].selection };
	OP_AUTO(pp_comparison_free) struct pp_comparison flat = { 0 };

	if (pp_compare(&flat, trees->options, PP_COMPARE_SYMBOLS, false, selections, err) < 0)
		return op_failure(err->code);
	op_table_each(struct pp_difference, difference, &flat.differences) {
		const uint32_t function = counterpart(page, &flat.codes.at[difference->code]);

		if (function != PP_NONE)
			pp_page_function(page, function)->mark |= pp_page_mark(difference);
	}
	return 0;
}

int pp_page_compare(struct pp_page *page, const struct pp_comparison *comparison,
		    struct op_error *err)
{
	const struct pp_compared_side *old = &comparison->sides[PP_OLD];
	const struct pp_compared_side *new = &comparison->sides[PP_NEW];

	*page = (struct pp_page){
		.selection = new->selection,
		.comparison = comparison,
		.functions = OP_MAP(struct pp_page_function, name),
		.old = pp_page_new_event(old->selection, old->event),
	};
	if (op_vec_push(&page->events, pp_page_new_event(new->selection, new->event)) < 0 ||
	    add_functions(page, new) < 0 || add_functions(page, old) < 0)
		return op_nomem(err);
	op_table_each(struct pp_difference, difference, &comparison->differences)
		if (add_frame(page, difference) < 0)
			return op_nomem(err);
	pp_page_take_cuts(&page->old, &old->paths.cuts);
	pp_page_take_cuts(page->events.at, &new->paths.cuts);
	return mark_functions(page, err);
}

const char *pp_page_side_name(const struct pp_page *page, size_t side, char name[PP_PAGE_TITLE])
{
	size_t used = 0;

	op_vec_each(word, &page->comparison->options->sides[side])
		if (used < PP_PAGE_TITLE)
			used += (size_t)snprintf(name + used, PP_PAGE_TITLE - used, "%s%s",
						 used ? " " : "", *word);
	return used ? name : pp_side_name(side);
}
