/* Gives every path and symbol of both sides of a comparison its code. Images come first. */
#include "libpp/compare.h"
#include "libpp/pairing.h"

#define GATHERED "(no symbols)"

/* A side's symbol, on its way to a candidate. */
struct member {
	const struct pp_symbol *symbol;
	const char *name;
	uint32_t side, id, image; /* a code */
	uint64_t weight;
	bool is_single; /* all of its name in the image are one function */
};

struct coder {
	struct pp_comparison *comparison;
	struct pp_candidates candidates;
	OP_VEC(struct pp_code) halves; /* by candidate */
	OP_VEC(uint32_t) code_of;      /* likewise */
	OP_VEC(struct member) members;
};

static void drop_coder(struct coder *coder)
{
	op_vec_free(&coder->candidates);
	op_vec_free(&coder->halves);
	op_vec_free(&coder->code_of);
	op_vec_free(&coder->members);
}

static const struct opdb_image *image_of(const struct pp_compared_side *side,
					 const struct pp_symbol *symbol)
{
	return opdb_image(side->selection->catalog, (uint32_t)symbol->image);
}

/* Makes a code of each pair of candidates, and of each that is left alone. */
static int join_halves(struct coder *coder)
{
	struct pp_comparison *comparison = coder->comparison;

	for (size_t i = 0; i < coder->candidates.count; i++) {
		const struct pp_candidate *candidate = &coder->candidates.at[i];
		const struct pp_code *half = &coder->halves.at[i];
		const bool is_second = candidate->partner < i;
		const uint32_t id = is_second ? coder->code_of.at[candidate->partner]
					      : (uint32_t)comparison->codes.count;

		if (op_vec_push(&coder->code_of, id) < 0 ||
		    (!is_second && op_vec_push(&comparison->codes, *half) < 0))
			return -ENOMEM;

		struct pp_code *code = &comparison->codes.at[id];

		code->image = half->image == PP_NONE ? id : half->image;
		code->names[candidate->side] = half->names[candidate->side];
		code->symbols[candidate->side] = half->symbols[candidate->side];
		code->is_group = candidate->is_exact;
		code->is_guess = candidate->is_guess;
	}
	return 0;
}

/* Until they are paired, code_of_path holds candidates. */
static int add_path(struct coder *coder, uint32_t side, uint32_t path, uint64_t weight)
{
	const struct pp_compared_side *own = &coder->comparison->sides[side];
	const struct pp_candidate candidate = { pp_text(own->selection, path), .side = side };
	struct pp_code half = { .image = PP_NONE };

	half.names[side] = candidate.name;
	if (own->code_of_path[path] >= coder->candidates.count) {
		own->code_of_path[path] = (uint32_t)coder->candidates.count;
		if (op_vec_push(&coder->candidates, candidate) < 0 ||
		    op_vec_push(&coder->halves, half) < 0)
			return -ENOMEM;
	}
	coder->candidates.at[own->code_of_path[path]].weight += weight;
	return 0;
}

static uint32_t nr_strings(const struct pp_compared_side *side)
{
	return op_pool_count(&side->selection->catalog->strings);
}

static int list_paths(struct coder *coder, uint32_t side)
{
	struct pp_compared_side *own = &coder->comparison->sides[side];
	const struct pp_leaf *first = op_table_at(&own->leaves, 0);
	bool one_app = true;

	own->code_of_path = malloc(nr_strings(own) * sizeof(uint32_t));
	if (!own->code_of_path)
		return -ENOMEM;
	memset(own->code_of_path, 0xff, nr_strings(own) * sizeof(uint32_t));
	op_table_each(struct pp_leaf, leaf, &own->leaves) {
		if (add_path(coder, side, leaf->app, leaf->tally.amount.weight) < 0 ||
		    add_path(coder, side, leaf->image, leaf->tally.amount.weight) < 0)
			return -ENOMEM;
		coder->candidates.at[own->code_of_path[leaf->app]].is_exact =
			pp_is_grouped(coder->comparison->options);
		one_app &= leaf->app == first->app;
	}
	op_table_each(struct pp_symbol, symbol, &own->symbols.table)
		if (add_path(coder, side, image_of(own, symbol)->path, 0) < 0)
			return -ENOMEM;
	if (coder->candidates.count)
		coder->candidates.at[own->code_of_path[first->app]].is_sole_app = one_app;
	return 0;
}

static int code_paths(struct pp_comparison *comparison)
{
	OP_AUTO(drop_coder) struct coder coder = { .comparison = comparison };

	if (list_paths(&coder, PP_OLD) < 0 || list_paths(&coder, PP_NEW) < 0 ||
	    pp_pair_paths(&coder.candidates) < 0 || join_halves(&coder) < 0)
		return -ENOMEM;
	for (size_t side = 0; side < PP_NR_SIDES; side++) {
		const struct pp_compared_side *own = &comparison->sides[side];

		for (uint32_t path = 0; path < nr_strings(own); path++)
			if (own->code_of_path[path] < coder.code_of.count)
				own->code_of_path[path] = coder.code_of.at[own->code_of_path[path]];
	}
	return 0;
}

/* By image code: the build id that all its symbols have, or "". */
static void find_builds(const struct pp_comparison *comparison, const char **builds)
{
	for (size_t side = 0; side < PP_NR_SIDES; side++) {
		const struct pp_compared_side *own = &comparison->sides[side];

		op_table_each(struct pp_symbol, symbol, &own->symbols.table) {
			const struct opdb_image *image = image_of(own, symbol);
			const char *build = pp_text(own->selection, image->build_id);
			const char **known = &builds[own->code_of_path[image->path]];

			*known = !*known || strcmp(*known, build) == 0 ? build : "";
		}
	}
}

/* Code without a name is known by its offset, which means nothing in another build. */
static void name_member(struct member *member, const struct opdb_image *image, const char *build)
{
	const struct pp_symbol *symbol = member->symbol;
	const bool is_bounded = symbol->range && symbol->range->kind != OPDB_NAME_GAP;

	member->is_single =
		!symbol->raw || image->kind == OPDB_IMAGE_ANON || image->kind == OPDB_IMAGE_NONE;
	if (symbol->raw)
		member->name = symbol->raw;
	else if (image->kind == OPDB_IMAGE_NONE || image->kind == OPDB_IMAGE_MARKER ||
		 (is_bounded && *build))
		member->name = symbol->label;
	else
		member->symbol = NULL;
}

static int list_members(struct coder *coder, uint32_t side, const char *const *builds)
{
	struct pp_compared_side *own = &coder->comparison->sides[side];
	const size_t first = coder->members.count;

	own->code_of_symbol = calloc(own->symbols.table.count + 1, sizeof(uint32_t));
	if (!own->code_of_symbol)
		return -ENOMEM;
	op_table_each(struct pp_symbol, symbol, &own->symbols.table) {
		const struct opdb_image *image = image_of(own, symbol);
		struct member member = { symbol, GATHERED, side,
					 op_table_id(&own->symbols.table, symbol),
					 .image = own->code_of_path[image->path] };

		name_member(&member, image, builds[member.image]);
		if (op_vec_push(&coder->members, member) < 0)
			return -ENOMEM;
	}
	op_table_each(struct pp_leaf, leaf, &own->leaves) {
		const uint32_t id = pp_compares_stacks(coder->comparison)
					    ? pp_node(&own->paths, leaf->place)->function
					    : leaf->place;

		if (first + id < coder->members.count)
			coder->members.at[first + id].weight += leaf->tally.amount.weight;
	}
	return 0;
}

static bool is_inlined(const struct member *member)
{
	return member->symbol && member->symbol->inlined;
}

static int compare_names(const struct member *x, const struct member *y)
{
	return OP_COMPARE(x->side, y->side) ?: OP_COMPARE(x->image, y->image)
		       ?: OP_COMPARE(is_inlined(x), is_inlined(y)) ?: strcmp(x->name, y->name);
}

static int compare_members(const void *a, const void *b)
{
	const struct member *x = a, *y = b;
	const int order = compare_names(x, y);

	if (order || !x->symbol || !y->symbol)
		return order ?: OP_COMPARE(!x->symbol, !y->symbol);
	return OP_COMPARE(x->symbol->image, y->symbol->image)
		       ?: OP_COMPARE(x->symbol->offset, y->symbol->offset);
}

static int add_function(struct coder *coder, const struct member *member)
{
	const struct pp_symbol *symbol = member->symbol;
	const struct pp_candidate candidate = {
		/* Its label has the image's name, which may differ. */
		.name = symbol && !symbol->raw ? strrchr(member->name, '+') ?: member->name
					       : member->name,
		.side = member->side,
		.group = 2 * member->image + is_inlined(member),
		.offset = symbol ? symbol->offset : 0,
	};
	struct pp_code half = { .image = member->image };

	half.names[member->side] = symbol ? symbol->label : GATHERED;
	half.symbols[member->side] = symbol;
	return op_vec_push(&coder->candidates, candidate) ?: op_vec_push(&coder->halves, half);
}

/*
 * Namesakes in one build are different functions. A window may span several builds of one path, and
 * the nth namesake of each is then the same function.
 */
static int list_functions(struct coder *coder)
{
	size_t first = 0, nth = 0;

	op_vec_sort(&coder->members, compare_members);
	op_vec_each(member, &coder->members) {
		if (member == coder->members.at || compare_names(member - 1, member) != 0) {
			first = coder->candidates.count;
			nth = 0;
		} else if (member->is_single || member[-1].is_single ||
			   member->symbol->image != member[-1].symbol->image) {
			nth = 0;
		} else {
			nth++;
		}
		if (first + nth == coder->candidates.count && add_function(coder, member) < 0)
			return -ENOMEM;
		coder->candidates.at[first + nth].weight += member->weight;
		coder->comparison->sides[member->side].code_of_symbol[member->id] =
			(uint32_t)(first + nth);
	}
	return 0;
}

static int code_functions(struct pp_comparison *comparison)
{
	OP_AUTO(drop_coder) struct coder coder = { .comparison = comparison };
	OP_AUTO_FREE const char **builds = calloc(comparison->codes.count + 1, sizeof(*builds));

	if (!builds)
		return -ENOMEM;
	find_builds(comparison, builds);
	if (list_members(&coder, PP_OLD, builds) < 0 || list_members(&coder, PP_NEW, builds) < 0 ||
	    list_functions(&coder) < 0 || pp_pair_functions(&coder.candidates) < 0 ||
	    join_halves(&coder) < 0)
		return -ENOMEM;
	op_vec_each(member, &coder.members) {
		uint32_t *code = &comparison->sides[member->side].code_of_symbol[member->id];

		if (*code < coder.code_of.count)
			*code = coder.code_of.at[*code];
	}
	return 0;
}

/* Folded stacks have only labels, so the first code with a label stands for all that have it. */
static int merge_labels(struct pp_comparison *comparison)
{
	OP_AUTO(op_pool_free) struct op_pool labels = { 0 };
	OP_AUTO_FREE uint32_t *label_of = calloc(comparison->codes.count + 1, sizeof(uint32_t));
	OP_AUTO_FREE uint32_t *first = calloc(comparison->codes.count + 1, sizeof(uint32_t));

	if (!label_of || !first)
		return -ENOMEM;
	for (uint32_t code = (uint32_t)comparison->codes.count; code--;) {
		const int label = op_pool_add(&labels, pp_code_label(comparison, code));

		if (label < 0)
			return label;
		label_of[code] = (uint32_t)label;
		first[label] = code;
	}
	for (size_t side = 0; side < PP_NR_SIDES; side++) {
		const struct pp_compared_side *own = &comparison->sides[side];

		for (uint32_t path = 0; path < nr_strings(own); path++)
			if (own->code_of_path[path] != PP_NONE)
				own->code_of_path[path] = first[label_of[own->code_of_path[path]]];
		for (uint32_t id = 0; id < own->symbols.table.count; id++)
			own->code_of_symbol[id] = first[label_of[own->code_of_symbol[id]]];
	}
	return 0;
}

int pp_compare_codes(struct pp_comparison *comparison)
{
	if (code_paths(comparison) < 0 ||
	    (comparison->shape != PP_COMPARE_IMAGES && code_functions(comparison) < 0))
		return -ENOMEM;
	return comparison->shape == PP_COMPARE_STACKS ? merge_labels(comparison) : 0;
}
