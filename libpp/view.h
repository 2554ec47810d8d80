/* Views: a feature's own report, or the rows of any span or gauge table, as a plain grid. */
#ifndef LIBPP_VIEW_H
#define LIBPP_VIEW_H

#include "libop/feature.h"
#include "libpp/sites.h"

#define PP_HELP_VIEW "help"

/* Units that say how to write a cell, and are no measure. */
#define PP_UNIT_ADDRESS "address"
#define PP_UNIT_PATH "path"
#define PP_UNIT_TIMESTAMP "timestamp"

/* A feature's rows, which it makes anew for each walk. */
struct pp_producer {
	int (*produce)(void *arg, struct op_error *err);
	void (*release)(void *arg);
	void *arg;

	/* Where they go, during a walk. */
	int (*visit)(void *arg, const union opd_value *values);
	void *visit_arg;
};

struct pp_view {
	struct pp_selection *selection;
	struct pp_sites sites;
	const char *name, *description;
	struct opd_field columns[OPDB_MAX_FIELDS]; /* a missing unit is "" */
	size_t nr_columns;
	size_t nr_rows; /* those beyond --limit too */
	struct pp_list notes;

	OP_VEC(const struct opdb_table *) tables_read;
	const struct opdb_table *table; /* if it lists one */
	bool is_streamed;		/* the rows are read again for each walk, and not kept */
	struct pp_producer producer;
	struct pp_view_host *host;
	OP_VEC(union opd_value) cells;
	size_t *order; /* of the rows, if it is not that of their arrival */
	struct op_pool texts;
};

/*
 * Runs the view that the options name. A feature's view comes before a table of the same name,
 * which "table:NAME" reaches. Free it even after a failure.
 */
int pp_view_build(struct pp_view *view, struct pp_selection *selection,
		  struct op_features *features, const struct op_log *log, struct op_error *err);
/* Has a feature's format write the selection. All that the view then holds is its notes. */
int pp_view_export(struct pp_view *view, struct pp_selection *selection,
		   const struct opd_ext_format *format, const char *args, FILE *out,
		   struct op_error *err);
void pp_view_free(struct pp_view *view);

/* Puts the rows in the order of --sort and --reverse-sort. */
int pp_view_sort(struct pp_view *view, struct op_error *err);

/* Visits the rows in order, up to --limit. @visit gives 0, or fails and fills in @err. */
int pp_view_each(struct pp_view *view, int (*visit)(void *arg, const union opd_value *values),
		 void *arg, struct op_error *err);

/* As wall_time in struct opd_report. */
uint64_t pp_wall_time(const struct pp_selection *selection, uint64_t time);

/* Whether a column holds readings of the clock, as opposed to lengths of time. */
bool pp_is_instant(const struct pp_view *view, size_t column);
bool pp_is_address(const struct opd_field *column);

/* False for OPD_NO_VALUE, a real that is not finite, and site 0. */
bool pp_has_value(enum opd_type type, union opd_value value);

/* A number in full, for programs to read. Returns @text. */
#define PP_NUMBER_TEXT 48
const char *pp_format_number(char text[PP_NUMBER_TEXT], const struct opd_field *column,
			     union opd_value value);

void pp_list_format(FILE *out, const struct opd_ext_format *format);

/* These two look at the features that are loaded. */
void pp_list_views(FILE *out, const struct op_features *features,
		   const struct opdb_catalog *catalog /* may be NULL */);
int pp_no_such_view(const struct op_features *features, const struct opdb_catalog *catalog,
		    const char *name, struct op_error *err);

#endif
