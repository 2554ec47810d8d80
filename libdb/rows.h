/*
 * Rows of spans and gauges.
 *
 * A table's fields are one string in the catalog: a line "NAME\tTYPE\tUNIT\n" for each, TYPE being
 * the digit of an enum opd_type. A key or a delta has a tab and its role's letter after its unit. A
 * row is one 64-bit cell for each field; a text cell holds a string id, and a site cell a context
 * and a stack whose innermost frame is the site's own code.
 *
 * Then comes a line "\tKIND\tTEXT\n" for each struct opd_role. Unknown kinds are skipped.
 */
#ifndef LIBDB_ROWS_H
#define LIBDB_ROWS_H

#include <opscope/ext.h>

#include "libdb/catalog.h"

/* A feature's fields, and the five that spans begin with. */
#define OPDB_MAX_FIELDS (OPD_MAX_FIELDS + 5)

enum opdb_role {
	OPDB_LEVEL,
	OPDB_KEY = 'k',
	OPDB_DELTA = 'd',
};

#define OPDB_NR_ROLE_KINDS (OPD_ROLE_IS_WAITING + 1)

struct opdb_fields {
	struct opd_field at[OPDB_MAX_FIELDS];
	enum opdb_role roles[OPDB_MAX_FIELDS];
	size_t count;
	const char *role_texts[OPDB_NR_ROLE_KINDS]; /* NULL for a role that the table lacks */
	char *text;				    /* holds all of these */
};

/* Returns 0, -ENOMEM or -EBADMSG. Free @fields either way. */
int opdb_fields_parse(struct opdb_fields *fields, const char *description);
void opdb_fields_free(struct opdb_fields *fields);

/* Appends a field's line. False if its name, type or unit cannot be stored. */
bool opdb_fields_describe(struct op_buf *description, const struct opd_field *field,
			  enum opdb_role role);
/* Likewise, after the fields. */
bool opdb_fields_describe_role(struct op_buf *description, const struct opd_role *role);

/* The place of the field whose name is @size bytes at @name, or -1. */
int opdb_fields_find(const struct opdb_fields *fields, const char *name, size_t size);
/* Fails if a role names a field that is missing, or of the wrong type. */
int opdb_fields_check_roles(const struct opdb_fields *fields, struct op_error *err);

struct opdb_cells {
	uint64_t *at;
	size_t count, room;
};

/* Rows as they gather: each column is the steps of its cells, so most are stored as they stand. */
struct opdb_rows {
	struct opdb_column {
		struct op_buf steps;
		uint64_t last;
	} * columns;
	size_t width, count;
	size_t spare; /* rows that every column is sure to have room for */
};

/* Every row has the same @width. Gives the bytes that it takes, or -ENOMEM. */
int opdb_rows_add(struct opdb_rows *rows, const uint64_t *cells, size_t width);
void opdb_rows_free(struct opdb_rows *rows);

/* The cell of an OPD_SITE field. 0 is no site, and has neither of its parts. */
static inline uint64_t opdb_site(uint32_t context, uint32_t stack)
{
	return ((uint64_t)context + 1) << 32 | stack;
}

static inline uint32_t opdb_site_context(uint64_t site)
{
	return (uint32_t)(site >> 32) - 1;
}

static inline uint32_t opdb_site_stack(uint64_t site)
{
	return (uint32_t)site;
}

/* What translates the text and site cells. */
struct opdb_cell_ids {
	const struct opdb_translation *catalog;
	const struct opdb_ids *stacks;
	uint32_t lost_stack; /* stands in for any that @stacks lacks */
};

void opdb_rows_encode(const struct opdb_rows *rows, const struct opdb_fields *fields,
		      const struct opdb_cell_ids *ids, struct op_buf *out);
int opdb_rows_decode(struct opdb_cells *cells, const struct opdb_fields *fields,
		     const struct opdb_cell_ids *ids, struct op_cursor *in);

#endif
