/* The selected rows of span and gauge tables. */
#ifndef LIBPP_TABLES_H
#define LIBPP_TABLES_H

#include "libpp/sites.h"

/* The newest table of that name, or NULL. A feature's releases may give it different fields. */
const struct opdb_table *pp_find_table(const struct pp_selection *selection, const char *name);

/* Free @fields even after a failure. */
int pp_table_fields(const struct pp_selection *selection, const struct opdb_table *table,
		    struct opdb_fields *fields, struct op_error *err);

bool pp_table_has_sites(const struct pp_selection *selection, const struct opdb_table *table);

/*
 * As each_row in struct opd_report; NULL @fields are all. Fields are those of the newest table, and
 * read as 0 or "" in older rows that lack them. tgid:, tid: and cpu: select by the fields pid, tid
 * and cpu. Where those are missing, and for all else, the first site decides. Gauges are
 * chosen with their stored windows, and spans by their own times.
 */
int pp_each_row(struct pp_sites *sites, const char *table, const char *const *fields,
		int (*visit)(void *arg, const union opd_value *values), void *arg,
		struct op_error *err);

/* Likewise, but tgid:, tid: and cpu: have no effect. */
int pp_each_row_of_all(struct pp_sites *sites, const char *table, const char *const *fields,
		       int (*visit)(void *arg, const union opd_value *values), void *arg,
		       struct op_error *err);

/* As pp_each_row, for the rows of a gauge that were stored before the window. */
int pp_each_earlier_row(struct pp_sites *sites, const char *table, const char *const *fields,
			int (*visit)(void *arg, const union opd_value *values), void *arg,
			struct op_error *err);

#endif
