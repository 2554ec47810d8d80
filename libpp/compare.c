#include "libpp/compare.h"

#include <math.h>

struct adder {
	struct pp_comparison *comparison;
	size_t side;
	const struct pp_leaf *leaf;
	uint32_t serial;       /* of the leaf */
	OP_VEC(uint32_t) path; /* its symbols, innermost first */
};

/* Finds a difference, and if it @counts adds the leaf to it. Gives its id or -ENOMEM. */
static int reach(const struct adder *adder, struct pp_difference key, bool counts)
{
	struct pp_comparison *comparison = adder->comparison;
	struct pp_difference *difference = op_table_get(&comparison->differences, &key);

	if (!difference)
		return -ENOMEM;
	if (key.parent != PP_NONE)
		difference->depth = pp_difference(comparison, key.parent)->depth + 1;
	if (counts && difference->last_leaf != adder->serial) {
		pp_tally_add(&difference->tallies[adder->side], adder->leaf->tally);
		difference->last_leaf = adder->serial;
	}
	return (int)op_table_id(&comparison->differences, difference);
}

static struct pp_difference root_of(const struct adder *adder, uint32_t code)
{
	const struct pp_comparison *comparison = adder->comparison;
	const uint32_t app =
		comparison->options->merge & PP_MERGE_LIB
			? comparison->codes.at[code].image
			: comparison->sides[adder->side].code_of_path[adder->leaf->app];

	return (struct pp_difference){ .parent = PP_NONE, .app = app, .code = code };
}

static uint32_t code_at(const struct adder *adder, size_t level)
{
	return adder->comparison->sides[adder->side].code_of_symbol[adder->path.at[level]];
}

static int add_relative(const struct adder *adder, int owner, enum pp_relation relation,
			size_t level)
{
	struct pp_difference key = root_of(adder, code_at(adder, level));

	key.parent = (uint32_t)owner;
	key.relation = relation;
	return reach(adder, key, true);
}

static int add_calls(const struct adder *adder)
{
	const struct pp_symbols *symbols = &adder->comparison->sides[adder->side].symbols;

	for (size_t level = 0; level < adder->path.count; level++) {
		if (!pp_symbol(symbols, adder->path.at[level])->wanted)
			continue;

		const int owner = reach(adder, root_of(adder, code_at(adder, level)), level == 0);

		if (owner < 0 || add_relative(adder, owner, PP_TOTAL, level) < 0 ||
		    (level && add_relative(adder, owner, PP_CALLEE, level - 1) < 0) ||
		    (level + 1 < adder->path.count &&
		     add_relative(adder, owner, PP_CALLER, level + 1) < 0))
			return -ENOMEM;
	}
	return 0;
}

/* The program is the outermost level. */
static int add_branch(const struct adder *adder)
{
	const struct pp_comparison *comparison = adder->comparison;
	const uint32_t program = comparison->sides[adder->side].code_of_path[adder->leaf->app];
	const size_t depth = adder->path.count;
	struct pp_difference key = { .parent = PP_NONE, .app = PP_NONE };

	for (size_t step = 0; step <= depth; step++) {
		const size_t level = comparison->options->bottom_up ? step : depth - step;

		key.code = level == depth ? program : code_at(adder, level);

		const int id = reach(adder, key, comparison->shape == PP_COMPARE_TREE || !level);

		if (id < 0)
			return id;
		key.parent = (uint32_t)id;
		if (!level || comparison->options->bottom_up)
			pp_amount_add(&pp_difference(comparison, key.parent)->self[adder->side],
				      adder->leaf->tally.amount.samples,
				      adder->leaf->tally.amount.weight);
	}
	return 0;
}

static int add_function(const struct adder *adder, uint32_t code)
{
	struct pp_comparison *comparison = adder->comparison;
	const struct pp_leaf *leaf = adder->leaf;
	const int id = reach(adder, root_of(adder, code), true);

	if (id < 0 || !comparison->classes.count)
		return id;

	const struct pp_compared_cell key = { .difference = (uint32_t)id, .class = leaf->class };
	struct pp_compared_cell *cell = op_table_get(&comparison->cells, &key);
	struct pp_difference *difference = pp_difference(comparison, key.difference);

	if (!cell)
		return -ENOMEM;
	pp_amount_add(&cell->amounts[adder->side], leaf->amount.samples, leaf->amount.weight);
	difference->class_peak =
		fmax(difference->class_peak,
		     pp_percent(cell->amounts[adder->side].weight,
				comparison->classes.at[leaf->class].totals[adder->side].weight));
	return id;
}

static int add_leaf(struct adder *adder)
{
	const struct pp_comparison *comparison = adder->comparison;
	const struct pp_compared_side *side = &comparison->sides[adder->side];
	const struct pp_leaf *leaf = adder->leaf;

	if (comparison->shape == PP_COMPARE_IMAGES)
		return reach(adder, root_of(adder, side->code_of_path[leaf->image]), true);
	if (comparison->shape == PP_COMPARE_SYMBOLS)
		return add_function(adder, side->code_of_symbol[leaf->place]);
	adder->path.count = 0;
	for (uint32_t node = leaf->place; node; node = pp_node(&side->paths, node)->parent)
		if (op_vec_push(&adder->path, pp_node(&side->paths, node)->function) < 0)
			return -ENOMEM;
	return comparison->shape == PP_COMPARE_CALLS ? add_calls(adder) : add_branch(adder);
}

static int add_leaves(struct pp_comparison *comparison)
{
	struct adder adder = { .comparison = comparison };
	int rc = 0;

	for (; adder.side < PP_NR_SIDES; adder.side++)
		op_table_each(struct pp_leaf, leaf, &comparison->sides[adder.side].leaves) {
			adder.leaf = leaf;
			adder.serial++;
			if (rc >= 0)
				rc = add_leaf(&adder);
		}
	op_vec_free(&adder.path);
	return rc;
}

/*
 * A run that takes twice as long has become slower. A window that is twice as long has not, nor has
 * a fleet with twice the hosts.
 */
static bool is_window(const struct pp_selection *selection)
{
	return pp_window_is_bounded(&selection->window) || selection->nr_hosts;
}

static int choose_scale(struct pp_comparison *comparison, struct op_error *err)
{
	static const char *const names[] = { "run", "second", NULL };
	const struct pp_compared_side *sides = comparison->sides;
	const bool is_timed = sides[PP_OLD].seconds > 0 && sides[PP_NEW].seconds > 0;
	const char *per = comparison->options->per;
	const int choice = per ? pp_choose("--per unit", per, names, err)
			       : is_timed && (is_window(sides[PP_OLD].selection) ||
					      is_window(sides[PP_NEW].selection));

	if (choice < 0)
		return choice;
	if (choice && !is_timed)
		return op_fail(err, EINVAL, "a side does not say how long it is; use --per=run");
	comparison->per_second = choice;
	comparison->scale = choice ? sides[PP_NEW].seconds / sides[PP_OLD].seconds : 1;
	return 0;
}

static void judge(const struct pp_comparison *comparison, struct pp_difference *difference)
{
	const double limit = PP_FALSE_ALARMS / (double)comparison->nr_tests;

	difference->chances =
		pp_chances(difference->tallies, comparison->total.tallies, comparison->scale);
	difference->share_differs = difference->chances.share < limit;
	difference->weight_differs = difference->chances.weight < limit;
}

/* Hidden rows count too, so that no option of display changes a mark. */
static void judge_all(struct pp_comparison *comparison)
{
	op_table_each(struct pp_difference, difference, &comparison->differences)
		comparison->nr_judged +=
			pp_is_on(difference, PP_OLD) || pp_is_on(difference, PP_NEW);
	comparison->nr_tests = 2 * comparison->nr_judged + 1;
	judge(comparison, &comparison->total);
	op_table_each(struct pp_difference, difference, &comparison->differences) {
		judge(comparison, difference);
		comparison->nr_marked += difference->share_differs || difference->weight_differs;
	}
}

int pp_compare(struct pp_comparison *comparison, const struct pp_options *options,
	       enum pp_compared shape, bool is_text,
	       struct pp_selection *const selections[PP_NR_SIDES], struct op_error *err)
{
	*comparison = (struct pp_comparison){
		.options = options,
		.shape = shape,
		.sides = { { .selection = selections[PP_OLD] },
			   { .selection = selections[PP_NEW] } },
		.differences = OP_MAP(struct pp_difference, tallies),
		.cells = OP_MAP(struct pp_compared_cell, amounts),
	};
	comparison->wants_classes = is_text && pp_is_plain_diff(comparison);
	if (shape == PP_COMPARE_CALLS &&
	    (pp_has_arcs(selections[PP_OLD]) || pp_has_arcs(selections[PP_NEW])))
		return op_fail(err, ENOTSUP,
			       "comparing call graphs needs whole stacks, and OProfile kept only "
			       "pairs of callers and callees; compare with -l");
	if (pp_compare_read(comparison, err) < 0 || choose_scale(comparison, err) < 0)
		return op_failure(err->code);
	if (pp_compare_codes(comparison) < 0 || add_leaves(comparison) < 0)
		return op_nomem(err);
	judge_all(comparison);
	return 0;
}

void pp_comparison_free(struct pp_comparison *comparison)
{
	for (size_t i = 0; i < PP_NR_SIDES; i++) {
		struct pp_compared_side *side = &comparison->sides[i];

		pp_paths_free(&side->paths);
		pp_symbols_free(&side->symbols);
		op_table_free(&side->leaves);
		free(side->code_of_path);
		free(side->code_of_symbol);
	}
	op_vec_free(&comparison->codes);
	op_vec_free(&comparison->classes);
	op_table_free(&comparison->cells);
	op_table_free(&comparison->differences);
	op_vec_free(&comparison->rows);
}

double pp_change(double old, double new)
{
	if (old <= 0)
		return INFINITY;
	/* Equal quotients may differ in their last bits. */
	return fabs(new - old) < old * 1e-12 ? 0 : 100 * (new - old) / old;
}

double pp_share_change(const struct pp_comparison *comparison,
		       const struct pp_difference *difference)
{
	return pp_change(pp_share_on(comparison, difference, PP_OLD),
			 pp_share_on(comparison, difference, PP_NEW));
}

double pp_weight_change(const struct pp_comparison *comparison,
			const struct pp_difference *difference)
{
	return pp_change(pp_weight_on(comparison, difference, PP_OLD),
			 pp_weight_on(comparison, difference, PP_NEW));
}
