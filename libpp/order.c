/* The order of a profile's rows. It is total, so a report is the same each time. */
#include "libpp/profile.h"

static int compare_paths(const struct pp_options *options, const char *a, const char *b)
{
	if (a == b)
		return 0;
	return strcmp(pp_shown_path(options, a), pp_shown_path(options, b)) ?: strcmp(a, b);
}

static int compare_by(const struct pp_options *options, enum pp_sort_key key,
		      const struct pp_row *a, const struct pp_row *b)
{
	switch (key) {
	case PP_SORT_SAMPLE:
		return OP_COMPARE(b->rank, a->rank) ?: OP_COMPARE(b->peak, a->peak);
	case PP_SORT_IMAGE:
		return compare_paths(options, a->image, b->image);
	case PP_SORT_APP:
		return compare_paths(options, a->app, b->app);
	case PP_SORT_SYMBOL:
		return a->symbol ? strcmp(a->symbol->label, b->symbol->label) : 0;
	case PP_SORT_VMA:
		return a->symbol ? OP_COMPARE(pp_symbol_address(a->symbol),
					      pp_symbol_address(b->symbol))
				 : 0;
	default:
		return 0;
	}
}

static int compare_rows(const void *first, const void *second, void *arg)
{
	const struct pp_options *options = arg;
	const struct pp_row *a = options->reverse ? second : first;
	const struct pp_row *b = options->reverse ? first : second;
	int order = 0;

	for (size_t i = 0; !order && i < options->nr_sort_keys; i++)
		order = compare_by(options, options->sort_keys[i], a, b);
	for (enum pp_sort_key key = 0; !order && key < PP_NR_SORT_KEYS; key++)
		order = compare_by(options, key, a, b);
	return order ?: OP_COMPARE(a->cells, b->cells);
}

void pp_rows_sort(struct pp_rows *rows, const struct pp_options *options)
{
	if (rows->count > 1)
		qsort_r(rows->at, rows->count, sizeof(*rows->at), compare_rows, (void *)options);
}
