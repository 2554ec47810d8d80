#include "libdb/gauges.h"

struct turn {
	uint64_t number;
	const uint64_t *row;
};

static uint64_t merge_cell(enum opd_type type, enum opdb_role role, uint64_t old, uint64_t new)
{
	if (role != OPDB_DELTA || type == OPD_TEXT || type == OPD_SITE)
		return new;
	if (type != OPD_REAL)
		return old + new;

	const union opd_value a = { .u = old }, b = { .u = new };

	return (union opd_value){ .real = a.real + b.real }.u;
}

int opdb_gauge_add(struct opdb_gauge *gauge, const struct opdb_fields *fields, const uint64_t *row)
{
	const size_t width = fields->count;
	uint64_t key[OPDB_MAX_FIELDS] = { 0 };

	gauge->rows.key_size = (uint32_t)(width * sizeof(*key));
	gauge->rows.entry_size = (uint32_t)((2 * width + 1) * sizeof(*key));
	for (size_t i = 0; i < width; i++)
		key[i] = fields->roles[i] == OPDB_KEY ? row[i] : 0;

	uint64_t *entry = op_table_get(&gauge->rows, key);

	if (!entry)
		return -ENOMEM;

	uint64_t *kept = entry + width;

	for (size_t i = 0; i < width; i++)
		kept[i] = kept[width] ? merge_cell(fields->at[i].type, fields->roles[i], kept[i],
						   row[i])
				      : row[i];
	kept[width] = ++gauge->turns;
	return 0;
}

static int compare_turns(const void *left, const void *right)
{
	const struct turn *a = left, *b = right;

	return OP_COMPARE(a->number, b->number);
}

int opdb_gauge_flush(struct opdb_gauge *gauge, struct opdb_batch *batch, uint32_t table)
{
	const size_t width = gauge->rows.key_size / sizeof(uint64_t);
	OP_AUTO_FREE OP_VEC(struct turn) turns = { 0 };

	for (uint32_t i = 0; i < gauge->rows.count; i++) {
		const uint64_t *row = (const uint64_t *)op_table_at(&gauge->rows, i) + width;

		if (op_vec_push(&turns, (struct turn){ row[width], row }) < 0)
			return -ENOMEM;
	}
	op_vec_sort(&turns, compare_turns);
	op_vec_each(turn, &turns)
		if (opdb_batch_row(batch, table, turn->row, width) < 0)
			return -ENOMEM;
	op_table_free(&gauge->rows);
	return 0;
}
