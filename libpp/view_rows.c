/* The rows of a view that has run: their order, and the walk that writers take. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "libpp/tables.h"
#include "libpp/view.h"

bool pp_is_instant(const struct pp_view *view, size_t column)
{
	if (view->table && column < (view->table->kind == OPD_SPANS ? 2U : 1U))
		return strcmp(view->columns[column].unit, "ns") == 0;
	return view->columns[column].type == OPD_UINT &&
	       strcmp(view->columns[column].unit, PP_UNIT_TIMESTAMP) == 0;
}

bool pp_is_address(const struct opd_field *column)
{
	return column->type == OPD_UINT && strcmp(column->unit, PP_UNIT_ADDRESS) == 0;
}

bool pp_has_value(enum opd_type type, union opd_value value)
{
	if (type == OPD_SITE)
		return value.u;
	if (type == OPD_REAL)
		return isfinite(value.real);
	return type == OPD_TEXT || value.u != OPD_NO_VALUE.u;
}

const char *pp_format_number(char text[PP_NUMBER_TEXT], const struct opd_field *column,
			     union opd_value value)
{
	if (column->type == OPD_REAL)
		snprintf(text, PP_NUMBER_TEXT, "%.*g", DBL_DIG, value.real);
	else if (column->type == OPD_INT)
		snprintf(text, PP_NUMBER_TEXT, "%" PRId64, value.i);
	else
		snprintf(text, PP_NUMBER_TEXT, pp_is_address(column) ? "0x%" PRIx64 : "%" PRIu64,
			 value.u);
	return text;
}

static const union opd_value *row_at(const struct pp_view *view, size_t row)
{
	return view->cells.at + row * view->nr_columns;
}

struct sort_key {
	size_t column;
	bool rises;	     /* a number's smallest comes first */
	const char **labels; /* by row, if it is a site */
};

struct sorting {
	struct pp_view *view;
	OP_VEC(struct sort_key) keys;
	int sign;
};

static void drop_sorting(struct sorting *sorting)
{
	op_vec_each(key, &sorting->keys)
		free(key->labels);
	op_vec_free(&sorting->keys);
}

static int compare_by(const struct sorting *sorting, const struct sort_key *key, size_t a, size_t b)
{
	const enum opd_type type = sorting->view->columns[key->column].type;
	const union opd_value x = row_at(sorting->view, a)[key->column];
	const union opd_value y = row_at(sorting->view, b)[key->column];
	const int sign = key->rises ? sorting->sign : -sorting->sign;

	/* Empty cells come last either way. */
	if (!pp_has_value(type, x) || !pp_has_value(type, y))
		return pp_has_value(type, y) - pp_has_value(type, x);
	if (type == OPD_SITE || type == OPD_TEXT) {
		const int order = type == OPD_SITE ? strcmp(key->labels[a], key->labels[b])
						   : strcmp(x.text, y.text);

		return sorting->sign * OP_COMPARE(order, 0);
	}
	if (type == OPD_REAL)
		return sign * OP_COMPARE(x.real, y.real);
	return sign * (type == OPD_INT ? OP_COMPARE(x.i, y.i) : OP_COMPARE(x.u, y.u));
}

static int compare_rows(const void *first, const void *second, void *arg)
{
	const struct sorting *sorting = arg;
	const size_t a = *(const size_t *)first, b = *(const size_t *)second;

	op_vec_each(key, &sorting->keys) {
		const int order = compare_by(sorting, key, a, b);

		if (order)
			return order;
	}
	return sorting->sign * OP_COMPARE(a, b);
}

static int label_sites(struct pp_view *view, struct sort_key *key, struct op_error *err)
{
	struct pp_frame frame;

	key->labels = calloc(view->nr_rows + 1, sizeof(*key->labels));
	if (!key->labels)
		return op_nomem(err);
	for (size_t row = 0; row < view->nr_rows; row++) {
		if (pp_site_describe(&view->sites, row_at(view, row)[key->column].u, &frame, err) <
		    0)
			return op_failure(err->code);
		key->labels[row] = frame.label;
	}
	return 0;
}

static int add_key(struct sorting *sorting, const char *word, struct op_error *err)
{
	struct pp_view *view = sorting->view;
	const char *names[OPDB_MAX_FIELDS + 1] = { 0 };

	for (size_t i = 0; i < view->nr_columns; i++)
		names[i] = view->columns[i].name;

	const int found = pp_choose("--sort column", word, names, err);

	if (found < 0)
		return found;

	const struct opd_field *column = &view->columns[found];
	const struct sort_key key = {
		.column = (size_t)found,
		.rises = pp_is_instant(view, (size_t)found) || pp_is_address(column),
	};

	if (op_vec_push(&sorting->keys, key) < 0)
		return op_nomem(err);
	return column->type == OPD_SITE
		       ? label_sites(view, &sorting->keys.at[sorting->keys.count - 1], err)
		       : 0;
}

int pp_view_sort(struct pp_view *view, struct op_error *err)
{
	const struct pp_options *options = view->selection->options;
	OP_AUTO(drop_sorting) struct sorting sorting = { view, .sign = options->reverse ? -1 : 1 };

	if (!view->nr_columns || (!options->sort_columns.count && !options->reverse))
		return 0;
	op_vec_each(word, &options->sort_columns)
		if (add_key(&sorting, *word, err) < 0)
			return op_failure(err->code);
	view->order = calloc(view->nr_rows + 1, sizeof(*view->order));
	if (!view->order)
		return op_nomem(err);
	for (size_t row = 0; row < view->nr_rows; row++)
		view->order[row] = row;
	qsort_r(view->order, view->nr_rows, sizeof(*view->order), compare_rows, &sorting);
	return 0;
}

struct stream {
	int (*visit)(void *arg, const union opd_value *values);
	void *arg;
	size_t left;
};

static int pass_row(void *arg, const union opd_value *values)
{
	struct stream *stream = arg;

	return stream->visit(stream->arg, values) ?: !--stream->left;
}

static int walk_stream(struct pp_view *view, struct stream *stream, struct op_error *err)
{
	struct pp_producer *producer = &view->producer;

	if (view->table)
		return pp_each_row(&view->sites, pp_text(view->selection, view->table->name), NULL,
				   pass_row, stream, err);
	producer->visit = pass_row;
	producer->visit_arg = stream;

	const int rc = producer->produce(producer->arg, err);

	producer->visit = NULL;
	producer->visit_arg = NULL;
	return rc;
}

int pp_view_each(struct pp_view *view, int (*visit)(void *arg, const union opd_value *values),
		 void *arg, struct op_error *err)
{
	const size_t count = OP_MIN(view->nr_rows, pp_row_limit(view->selection->options));
	int rc = 0;

	if (view->is_streamed && count)
		rc = walk_stream(view, &(struct stream){ visit, arg, count }, err);
	for (size_t i = 0; !view->is_streamed && !rc && i < count; i++)
		rc = visit(arg, row_at(view, view->order ? view->order[i] : i));
	return OP_MIN(rc, 0);
}
