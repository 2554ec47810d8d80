/* The order of a profile's rows. It is total, so a report is the same each time. */
#include "libpp/profile.h"

static int compare_paths(const struct pp_options *options, const char *a, const char *b)
{
	if (a == b)
		return 0;
	return strcmp(pp_shown_path(options, a), pp_shown_path(options, b)) ?: strcmp(a, b);
}

/* Code without a line comes last. */
static int compare_sources(const struct pp_options *options, struct pp_source a, struct pp_source b)
{
	if (!a.file || !b.file)
		return !a.file - !b.file;
	return compare_paths(options, a.file, b.file) ?: OP_COMPARE(a.line, b.line);
}

static int compare_owners(const struct pp_cell *a, const struct pp_cell *b)
{
	if (a->app != b->app)
		return OP_COMPARE(a->app, b->app);
	return OP_COMPARE(a->owner, b->owner) ?: OP_COMPARE(a->relation, b->relation);
}

/* A symbol's addresses stay in their own order. */
static int compare_parts(const struct pp_row *a, const struct pp_row *b)
{
	if (a->cells->relation == PP_WHOLE)
		return 0;
	return compare_owners(a->cells, b->cells) ?: OP_COMPARE(a->cells->offset, b->cells->offset);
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
	case PP_SORT_DEBUG:
		return compare_sources(options, a->source, b->source);
	case PP_SORT_VMA:
		return OP_COMPARE(a->address, b->address);
	default:
		return 0;
	}
}

static int compare_rows(const void *first, const void *second, void *arg)
{
	const struct pp_options *options = arg;
	const struct pp_row *a = options->reverse ? second : first;
	const struct pp_row *b = options->reverse ? first : second;
	int order = compare_parts(first, second);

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

struct pp_span pp_row_parts(const struct pp_profile *profile, const struct pp_row *row,
			    enum pp_relation relation)
{
	const struct pp_cell key = { .app = row->cells->app,
				     .owner = row->cells->symbol,
				     .relation = relation };
	const struct pp_rows *parts = &profile->parts;
	size_t first = 0, end = parts->count;

	while (first < end) {
		const size_t middle = first + (end - first) / 2;

		if (compare_owners(parts->at[middle].cells, &key) < 0)
			first = middle + 1;
		else
			end = middle;
	}
	while (end < parts->count && compare_owners(parts->at[end].cells, &key) == 0)
		end++;
	return (struct pp_span){ parts->at ? parts->at + first : NULL, end - first };
}
