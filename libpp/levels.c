#include "libpp/levels.h"

#include "libpp/tables.h"

struct levels {
	struct opdb_fields fields;
	const char *names[2 * OPDB_MAX_FIELDS + 2]; /* the keys, and then what was asked for */
	size_t nr_keys, nr_names;
	struct op_table rows; /* of a value for each name */
	struct op_error *err;
};

static void drop_levels(struct levels *levels)
{
	opdb_fields_free(&levels->fields);
	op_table_free(&levels->rows);
}

static void choose_names(struct levels *levels, const char *const *wanted)
{
	const struct opdb_fields *fields = &levels->fields;

	for (size_t i = 0; i < fields->count; i++)
		if (fields->roles[i] == OPDB_KEY)
			levels->names[levels->nr_keys++] = fields->at[i].name;
	levels->nr_names = levels->nr_keys;
	for (size_t i = 0; i <= OPDB_MAX_FIELDS && wanted[i]; i++)
		levels->names[levels->nr_names++] = wanted[i];
	levels->rows = (struct op_table){
		.key_size = (uint32_t)(levels->nr_keys * sizeof(union opd_value)),
		.entry_size = (uint32_t)(levels->nr_names * sizeof(union opd_value)),
	};
}

static int keep_row(void *arg, const union opd_value *values)
{
	struct levels *levels = arg;
	void *row = op_table_get(&levels->rows, values);

	if (!row)
		return op_nomem(levels->err);
	memcpy(row, values, levels->rows.entry_size);
	return 0;
}

/* By the clock that the window's own rows have. */
static uint64_t opening_time(const struct pp_selection *selection)
{
	const struct opdb_reader *reader = selection->reader;
	uint64_t time = 0;

	op_vec_each(commit, &reader->commits) {
		if (selection->commits[commit - reader->commits.at])
			return commit->window.start;
		if (commit->window.wall_end <= selection->window.since)
			time = commit->window.end;
	}
	return time;
}

static void set_field(struct levels *levels, size_t field, uint64_t value)
{
	for (size_t i = levels->nr_keys; i < levels->nr_names; i++) {
		if (strcmp(levels->names[i], levels->fields.at[field].name) != 0)
			continue;
		for (uint32_t id = 0; id < levels->rows.count; id++)
			((union opd_value *)op_table_at(&levels->rows, id))[i].u = value;
	}
}

int pp_each_opening_level(struct pp_sites *sites, const char *table, const char *const *fields,
			  int (*visit)(void *arg, const union opd_value *values), void *arg,
			  struct op_error *err)
{
	const struct pp_selection *selection = sites->selection;
	const struct opdb_table *found = pp_find_table(selection, table);
	OP_AUTO(drop_levels) struct levels levels = { .err = err };
	int rc = 0;

	if (!found || found->kind != OPD_GAUGES || !selection->window.since || !fields || !*fields)
		return 0;
	if (pp_table_fields(selection, found, &levels.fields, err) < 0)
		return op_failure(err->code);
	choose_names(&levels, fields);
	if (pp_each_earlier_row(sites, table, levels.names, keep_row, &levels, err) < 0)
		return op_failure(err->code);
	set_field(&levels, 0, opening_time(selection));
	for (size_t i = 1; i < levels.fields.count; i++)
		if (levels.fields.roles[i] == OPDB_DELTA)
			set_field(&levels, i, 0);
	for (uint32_t id = 0; !rc && id < levels.rows.count; id++)
		rc = visit(arg, (union opd_value *)op_table_at(&levels.rows, id) + levels.nr_keys);
	return rc;
}
