/* Which differences a comparison shows, and in what order. It is total, so a report repeats. */
#include <math.h>

#include "libpp/compare.h"

struct sorter {
	struct pp_comparison *comparison;
	OP_VEC(enum pp_change_key) keys;
	OP_VEC(uint32_t) sorted;
	uint32_t *first_child;	  /* by difference: a place in sorted + 1, or 0 */
	OP_VEC(uint32_t) waiting; /* places in sorted; the last is the next row */
};

static void drop_sorter(struct sorter *sorter)
{
	op_vec_free(&sorter->keys);
	op_vec_free(&sorter->sorted);
	free(sorter->first_child);
	op_vec_free(&sorter->waiting);
}

static int take_keys(struct sorter *sorter, enum pp_change_key usual, struct op_error *err)
{
	static const char *const names[PP_NR_CHANGE_KEYS + 1] = {
		[PP_BY_CHANGE] = "change", [PP_BY_SHARE] = "share",  [PP_BY_SAMPLE] = "sample",
		[PP_BY_IMAGE] = "image",   [PP_BY_APP] = "app-name", [PP_BY_SYMBOL] = "symbol",
		[PP_BY_DEBUG] = "debug",   [PP_BY_VMA] = "vma",
	};
	const struct pp_options *options = sorter->comparison->options;
	const enum pp_change_key ties[] = { usual, PP_BY_SAMPLE, PP_BY_IMAGE, PP_BY_APP,
					    PP_BY_SYMBOL };

	op_vec_each(word, &options->sort_columns) {
		const int key = pp_choose("--sort key", *word, names, err);

		if (key < 0)
			return key;
		if (key == PP_BY_DEBUG && !options->debug_info)
			return op_fail(err, EINVAL, "--sort=debug needs source lines; add -g");
		if (op_vec_push(&sorter->keys, (enum pp_change_key)key) < 0)
			return op_nomem(err);
	}
	for (size_t i = 0; i < OP_COUNT_OF(ties); i++)
		if (op_vec_push(&sorter->keys, ties[i]) < 0)
			return op_nomem(err);
	return 0;
}

static double size_by(const struct pp_comparison *comparison, enum pp_change_key key,
		      const struct pp_difference *row)
{
	if (key == PP_BY_CHANGE)
		return fabs(pp_weight_on(comparison, row, PP_NEW) -
			    pp_weight_on(comparison, row, PP_OLD));
	if (key == PP_BY_SHARE)
		return fabs(pp_share_on(comparison, row, PP_NEW) -
			    pp_share_on(comparison, row, PP_OLD));
	return pp_weight_on(comparison, row, pp_is_on(row, PP_NEW) ? PP_NEW : PP_OLD);
}

static int compare_labels(const struct pp_comparison *comparison, uint32_t a, uint32_t b)
{
	return a == b ? 0 : strcmp(pp_code_label(comparison, a), pp_code_label(comparison, b));
}

/* Code without a place comes last. */
static int compare_places(enum pp_change_key key, const struct pp_symbol *a,
			  const struct pp_symbol *b)
{
	if (!a || !b)
		return !a - !b;
	if (key == PP_BY_VMA)
		return OP_COMPARE(a->address, b->address);
	if (!a->source.file || !b->source.file)
		return !a->source.file - !b->source.file;
	return strcmp(a->source.file, b->source.file) ?: OP_COMPARE(a->source.line, b->source.line);
}

static int compare_by(const struct pp_comparison *comparison, enum pp_change_key key,
		      const struct pp_difference *a, const struct pp_difference *b)
{
	switch (key) {
	case PP_BY_IMAGE:
		return compare_labels(comparison, comparison->codes.at[a->code].image,
				      comparison->codes.at[b->code].image);
	case PP_BY_APP:
		return compare_labels(comparison, a->app, b->app);
	case PP_BY_SYMBOL:
		return compare_labels(comparison, a->code, b->code);
	case PP_BY_DEBUG:
	case PP_BY_VMA:
		return compare_places(key, pp_code_symbol(comparison, a->code),
				      pp_code_symbol(comparison, b->code));
	default:
		return OP_COMPARE(size_by(comparison, key, b), size_by(comparison, key, a));
	}
}

/* Stacks are listed as if none had a parent. */
static uint32_t parent_of(const struct sorter *sorter, uint32_t id)
{
	return sorter->comparison->shape == PP_COMPARE_STACKS
		       ? PP_NONE
		       : pp_difference(sorter->comparison, id)->parent;
}

static int compare_rows(const void *first, const void *second, void *arg)
{
	const struct sorter *sorter = arg;
	const struct pp_comparison *comparison = sorter->comparison;
	const uint32_t x = *(const uint32_t *)first, y = *(const uint32_t *)second;
	const struct pp_difference *a = pp_difference(comparison, x);
	const struct pp_difference *b = pp_difference(comparison, y);
	int order = OP_COMPARE(parent_of(sorter, x), parent_of(sorter, y))
			    ?: OP_COMPARE(a->relation, b->relation);

	for (size_t i = 0; !order && i < sorter->keys.count; i++)
		order = comparison->options->reverse
				? compare_by(comparison, sorter->keys.at[i], b, a)
				: compare_by(comparison, sorter->keys.at[i], a, b);
	return order ?: OP_COMPARE(x, y);
}

static bool is_shown(struct pp_comparison *comparison, const struct pp_difference *row,
		     double threshold)
{
	const struct pp_options *options = comparison->options;

	if (row->class_peak > 0 && row->class_peak >= threshold)
		return true;
	/* A function in a call graph goes by its total. */
	if (comparison->shape == PP_COMPARE_CALLS && row->parent == PP_NONE)
		row = op_table_find(
			&comparison->differences,
			&(struct pp_difference){ op_table_id(&comparison->differences, row),
						 row->app, row->code, .relation = PP_TOTAL });
	if ((!pp_is_on(row, PP_OLD) && !pp_is_on(row, PP_NEW)) ||
	    (options->has_depth && row->depth > options->depth))
		return false;
	if (pp_share_on(comparison, row, PP_OLD) >= threshold ||
	    pp_share_on(comparison, row, PP_NEW) >= threshold)
		return true;
	comparison->pruned = true;
	return false;
}

/* Without recursion, since a stack may be as deep as it likes. Roots are sorted last. */
static int walk(struct sorter *sorter)
{
	struct pp_comparison *comparison = sorter->comparison;
	const uint32_t *sorted = sorter->sorted.at;
	size_t roots_left = pp_row_limit(comparison->options);

	for (uint32_t at = 0; at < sorter->sorted.count; at++) {
		const uint32_t parent = parent_of(sorter, sorted[at]);
		struct pp_difference *row = pp_difference(comparison, sorted[at]);

		row->is_first = !at || parent_of(sorter, sorted[at - 1]) != parent;
		row->is_last = at + 1 == sorter->sorted.count ||
			       parent_of(sorter, sorted[at + 1]) != parent;
		if (row->is_first && parent != PP_NONE)
			sorter->first_child[parent] = at + 1;
		else if (row->is_first && op_vec_push(&sorter->waiting, at) < 0)
			return -ENOMEM;
	}
	while (sorter->waiting.count) {
		const uint32_t at = sorter->waiting.at[--sorter->waiting.count], id = sorted[at];

		if (parent_of(sorter, id) == PP_NONE && !roots_left--)
			break;
		if (op_vec_push(&comparison->rows, id) < 0 ||
		    (!pp_difference(comparison, id)->is_last &&
		     op_vec_push(&sorter->waiting, at + 1) < 0) ||
		    (sorter->first_child[id] &&
		     op_vec_push(&sorter->waiting, sorter->first_child[id] - 1) < 0))
			return -ENOMEM;
	}
	return 0;
}

int pp_comparison_order(struct pp_comparison *comparison, enum pp_change_key usual,
			double threshold, struct op_error *err)
{
	OP_AUTO(drop_sorter)
	struct sorter sorter = {
		.comparison = comparison,
		.first_child = calloc(comparison->differences.count + 1, sizeof(uint32_t)),
	};

	if (!sorter.first_child)
		return op_nomem(err);
	if (take_keys(&sorter, usual, err) < 0)
		return op_failure(err->code);
	for (uint32_t id = 0; id < comparison->differences.count; id++)
		if (is_shown(comparison, pp_difference(comparison, id), threshold) &&
		    op_vec_push(&sorter.sorted, id) < 0)
			return op_nomem(err);
	if (!sorter.sorted.count)
		return 0;
	qsort_r(sorter.sorted.at, sorter.sorted.count, sizeof(uint32_t), compare_rows, &sorter);
	return walk(&sorter) < 0 ? op_nomem(err) : 0;
}
