/*
 * A rows block is the number of rows, then one column after another. A text cell is a uint, its
 * string id. A site cell is a uint, its context + 1, and unless that is 0 another, its stack. Any
 * other is an int, its bits less those of the cell above.
 */
#include "libdb/rows.h"

#define LONGEST_STEP 10
#define FEWEST_SPARE 16
#define MOST_SPARE 1024

int opdb_fields_parse(struct opdb_fields *fields, const char *description)
{
	fields->count = 0;
	memset(fields->role_texts, 0, sizeof(fields->role_texts));
	fields->text = strdup(description);
	if (!fields->text)
		return -ENOMEM;
	for (char *rest = fields->text; rest && *rest;) {
		char *line = strsep(&rest, "\n");
		const char *name = strsep(&line, "\t"), *type = strsep(&line, "\t");
		const char *unit = strsep(&line, "\t");

		if (unit && !*name) {
			const unsigned long kind = strtoul(type, NULL, 10);

			if (kind < OPDB_NR_ROLE_KINDS)
				fields->role_texts[kind] = unit;
			continue;
		}
		if (!unit || fields->count == OPDB_MAX_FIELDS || *type < '0' + OPD_UINT ||
		    *type > '0' + OPD_SITE)
			return -EBADMSG;
		fields->roles[fields->count] = line ? (enum opdb_role) * line : OPDB_LEVEL;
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

bool opdb_fields_describe_role(struct op_buf *description, const struct opd_role *role)
{
	const char *text = role->text ?: "";
	char head[16];

	if (strpbrk(text, "\t\n"))
		return false;
	snprintf(head, sizeof(head), "\t%u\t", (unsigned int)role->kind);
	op_put_bytes(description, head, strlen(head));
	op_put_bytes(description, text, strlen(text));
	op_put_bytes(description, "\n", 1);
	return true;
}

int opdb_fields_find(const struct opdb_fields *fields, const char *name, size_t size)
{
	for (size_t i = 0; i < fields->count; i++)
		if (strncmp(fields->at[i].name, name, size) == 0 && !fields->at[i].name[size])
			return (int)i;
	return -1;
}

static bool is_good_role(const struct opdb_fields *fields, enum opd_role_kind kind)
{
	const char *text = fields->role_texts[kind];
	const int place = opdb_fields_find(fields, text, strlen(text));

	switch (kind) {
	case OPD_ROLE_READY:
	case OPD_ROLE_SLEPT:
	case OPD_ROLE_WAKER:
	case OPD_ROLE_ERA:
	case OPD_ROLE_IS_WAITING:
		return place >= 0 && fields->at[place].type == OPD_UINT;
	case OPD_ROLE_LEVEL:
		return place >= 0 && fields->at[place].type != OPD_TEXT &&
		       fields->at[place].type != OPD_SITE;
	default:
		break;
	}
	while ((text = strchr(text, '{'))) {
		const size_t size = strcspn(++text, "|}");

		if (text[size] != '}' || opdb_fields_find(fields, text, size) < 0)
			return false;
	}
	return true;
}

int opdb_fields_check_roles(const struct opdb_fields *fields, struct op_error *err)
{
	for (enum opd_role_kind kind = OPD_ROLE_HIDDEN; kind < OPDB_NR_ROLE_KINDS; kind++)
		if (fields->role_texts[kind] && !is_good_role(fields, kind))
			return op_fail(err, EINVAL,
				       "the role '%s' names a field that is missing, or is of the "
				       "wrong type",
				       fields->role_texts[kind]);
	return 0;
}

static int make_spare(struct opdb_rows *rows, size_t width)
{
	const size_t spare = OP_MIN(OP_MAX(rows->count, FEWEST_SPARE), MOST_SPARE);

	if (!rows->columns && !(rows->columns = calloc(width, sizeof(*rows->columns))))
		return -ENOMEM;
	rows->width = width;
	for (size_t i = 0; i < width; i++) {
		struct op_buf *steps = &rows->columns[i].steps;

		steps->failed = false;
		if (!op_buf_extend(steps, spare * LONGEST_STEP))
			return -ENOMEM;
		steps->size -= spare * LONGEST_STEP;
	}
	rows->spare = spare;
	return 0;
}

int opdb_rows_add(struct opdb_rows *rows, const uint64_t *cells, size_t width)
{
	size_t size = 0;

	if (!rows->spare && make_spare(rows, width) < 0)
		return -ENOMEM;
	for (struct opdb_column *column = rows->columns; width--; column++, cells++) {
		const int64_t step = (int64_t)(*cells - column->last);
		uint64_t zigzag = ((uint64_t)step << 1) ^ (uint64_t)(step >> 63);
		uint8_t *to = column->steps.bytes + column->steps.size;
		size_t used = 0;

		column->last = *cells;
		for (; zigzag >= 0x80; zigzag >>= 7)
			to[used++] = (uint8_t)(zigzag | 0x80);
		to[used++] = (uint8_t)zigzag;
		column->steps.size += used;
		size += used;
	}
	rows->spare--;
	rows->count++;
	return (int)size;
}

void opdb_rows_free(struct opdb_rows *rows)
{
	for (size_t i = 0; i < rows->width; i++)
		op_buf_free(&rows->columns[i].steps);
	free(rows->columns);
	*rows = (struct opdb_rows){ 0 };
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

	/* Readers count on a site to have a frame. */
	*site = opdb_site(context, !stack || stack == OPDB_MISSING ? ids->lost_stack : stack);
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

void opdb_rows_encode(const struct opdb_rows *rows, const struct opdb_fields *fields,
		      const struct opdb_cell_ids *ids, struct op_buf *out)
{
	op_put_uint(out, rows->count);
	for (size_t column = 0; column < rows->width; column++) {
		const struct op_buf *steps = &rows->columns[column].steps;
		const enum opd_type type = fields->at[column].type;
		struct op_cursor in = op_cursor_over(steps->bytes, steps->size);
		uint64_t cell = 0;

		if (type == OPD_TEXT)
			while (in.left)
				op_put_uint(out, opdb_translate(&ids->catalog->strings,
								op_get_step(&in, &cell)));
		else if (type == OPD_SITE)
			while (in.left)
				put_site(out, ids, op_get_step(&in, &cell));
		else
			op_put_bytes(out, steps->bytes, steps->size);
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
