/* The selected rows of span and gauge tables. */
#ifndef LIBPP_TABLES_H
#define LIBPP_TABLES_H

#include "libpp/selection.h"

/* The newest table of that name, or NULL. A feature's releases may give it different fields. */
const struct opdb_table *pp_find_table(const struct pp_selection *selection, const char *name);

/* Free @fields even after a failure. */
int pp_table_fields(const struct pp_selection *selection, const struct opdb_table *table,
		    struct opdb_fields *fields, struct op_error *err);

/*
 * As each_row in struct opd_report. Fields are those of the newest table, and read as 0 or "" in
 * older rows that lack them. tgid:, tid: and cpu: select by the fields pid, tid and cpu.
 */
int pp_each_row(struct pp_selection *selection, const char *table, const char *const *fields,
		int (*visit)(void *arg, const union opd_value *values), void *arg,
		struct op_error *err);

#endif
