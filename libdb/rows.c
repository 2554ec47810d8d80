/*
 * A rows block is the number of rows, then one column after another. A text cell is a uint, its
 * string id. A site cell is a uint, its context + 1, and unless that is 0 another, its stack. Any
 * other is an int, its bits less those of the cell above.
 */
#include "libdb/rows.h"

int opdb_fields_parse(struct opdb_fields *fields, const char *description)
{
	fields->count = 0;
	fields->text = strdup(description);
	if (!fields->text)
		return -ENOMEM;
	for (char *rest = fields->text; rest && *rest;) {
		char *line = strsep(&rest, "\n");
		const char *name = strsep(&line, "\t"), *type = strsep(&line, "\t");
		const char *unit = strsep(&line, "\t");

		if (!unit || fields->count == OPDB_MAX_FIELDS || *type < '0' + OPD_UINT ||
		    *type > '0' + OPD_SITE)
			return -EBADMSG;
		fields->at[fields->count++] =
			(struct opd_field){ name, (enum opd_type)(*type - '0'), unit };
	}
	return fields->count ? 0 : -EBADMSG;
}

void opdb_fields_free(struct opdb_fields *fields)
{
	free(op_take(&fields->text));
	fields->count = 0;
}

bool opdb_fields_describe(struct op_buf *description, const struct opd_field *field,
			  enum opdb_role role)
{
	const char *unit = field->unit ? field->unit : "";
	const char type[] = { '\t', (char)('0' + field->type), '\t' };

	if (!field->name || !*field->name || strpbrk(field->name, "\t\n") ||
	    strpbrk(unit, "\t\n") || field->type < OPD_UINT || field->type > OPD_SITE)
		return false;
	op_put_bytes(description, field->name, strlen(field->name));
	op_put_bytes(description, type, sizeof(type));
	op_put_bytes(description, unit, strlen(unit));
	if (role != OPDB_LEVEL)
		op_put_bytes(description, (const char[]){ '\t', (char)role }, 2);
	op_put_bytes(description, "\n", 1);
	return true;
}

static void put_site(struct op_buf *out, const struct opdb_cell_ids *ids, uint64_t site)
{
	const struct opdb_ids *contexts = &ids->catalog->parts[OPDB_CONTEXTS];

	op_put_uint(out, site ? opdb_translate(contexts, opdb_site_context(site)) + 1 : 0);
	if (site)
		op_put_uint(out, opdb_translate(ids->stacks, opdb_site_stack(site)));
}

/* False if its context is missing. */
static bool get_site(struct op_cursor *in, const struct opdb_cell_ids *ids, uint64_t *site)
{
	*site = op_get_uint(in);
	if (!*site)
		return true;

	const uint32_t context = opdb_translate(&ids->catalog->parts[OPDB_CONTEXTS], *site - 1);
	const uint32_t stack = opdb_translate(ids->stacks, op_get_uint(in));

	*site = opdb_site(context, stack == OPDB_MISSING ? ids->lost_stack : stack);
	return context != OPDB_MISSING;
}

/* @cell holds the one above. False if it refers to something that is missing. */
static bool get_cell(struct op_cursor *in, enum opd_type type, const struct opdb_cell_ids *ids,
		     uint64_t *cell)
{
	if (type == OPD_SITE)
		return get_site(in, ids, cell);
	if (type == OPD_TEXT) {
		*cell = opdb_translate(&ids->catalog->strings, op_get_uint(in));
		return *cell != OPDB_MISSING;
	}
	*cell += (uint64_t)op_get_int(in);
	return true;
}

void opdb_rows_encode(const struct opdb_cells *cells, const struct opdb_fields *fields,
		      const struct opdb_cell_ids *ids, struct op_buf *out)
{
	op_put_uint(out, cells->count / fields->count);
	for (size_t column = 0; column < fields->count; column++) {
		uint64_t above = 0;

		for (size_t i = column; i < cells->count; i += fields->count) {
			if (fields->at[column].type == OPD_TEXT)
				op_put_uint(out,
					    opdb_translate(&ids->catalog->strings, cells->at[i]));
			else if (fields->at[column].type == OPD_SITE)
				put_site(out, ids, cells->at[i]);
			else
				op_put_int(out, (int64_t)(cells->at[i] - above));
			above = cells->at[i];
		}
	}
}

int opdb_rows_decode(struct opdb_cells *cells, const struct opdb_fields *fields,
		     const struct opdb_cell_ids *ids, struct op_cursor *in)
{
	size_t count = op_get_below(in, in->left / fields->count + 1) * fields->count;

	cells->count = 0;
	if (op_vec_reserve(cells, count) < 0)
		return -ENOMEM;
	for (size_t column = 0; column < fields->count; column++) {
		uint64_t cell = 0;

		for (size_t i = column; i < count; i += fields->count) {
			if (!get_cell(in, fields->at[column].type, ids, &cell))
				return -EBADMSG;
			cells->at[i] = cell;
		}
	}
	cells->count = count;
	return in->failed ? -EBADMSG : 0;
}
