/*
 * A flat profile: a sparse table with a row for each image or symbol of each application, and a
 * column, or class, for each event and whatever the samples are separated by.
 *
 * A symbol's row may have parts, which are rows too: its addresses, or its place in the call graph.
 */
#ifndef LIBPP_PROFILE_H
#define LIBPP_PROFILE_H

#include "libpp/paths.h"

struct pp_class {
	uint32_t event;		 /* index in the selection's events */
	uint32_t tgid, tid, cpu; /* or OPDB_ALL */

	uint32_t thread; /* string: the last name that it had */
	uint32_t id;	 /* in the order of arrival */
	struct pp_amount total;
};

/* What a row is to the one that owns it. */
enum pp_relation {
	PP_WHOLE, /* it has no owner */
	PP_ADDRESS,
	PP_TOTAL, /* the samples that have the owner anywhere on their stack */
	PP_CALLER,
	PP_CALLEE,
};

/* As CSV and JSON have them. An address has none. */
extern const char *const pp_relation_names[];

struct pp_cell {
	uint32_t app, image;	  /* strings */
	uint32_t symbol;	  /* or PP_NONE */
	uint32_t class;		  /* index in classes */
	uint32_t relation, owner; /* a part's owner is this symbol of the same application */
	uint64_t offset;	  /* of an address */

	struct pp_amount amount;
};

struct pp_row {
	const char *app, *image;
	const struct pp_symbol *symbol; /* NULL unless the profile is by symbol */
	const struct pp_cell *cells;	/* those with samples, in the order of their classes */
	uint32_t nr_cells;
	uint64_t address; /* as linked */
	struct pp_source source;
	uint64_t rank; /* its weight in the first event */
	double peak;   /* its largest percentage of any class; in a call graph, that of its total */
};

struct pp_rows {
	struct pp_row *at;
	size_t count, room;
	struct pp_cell *cells;
	size_t nr_cells;
};

struct pp_profile {
	struct pp_selection *selection;
	const struct pp_options *options;
	struct pp_symbols symbols;
	OP_VEC(struct pp_class) classes; /* by event, process, thread and CPU; never empty */
	struct pp_rows rows;		 /* sorted as asked, those under the threshold included */
	struct pp_rows parts;		 /* by owner and relation, and then likewise */
	struct pp_paths paths;		 /* if it is a call graph */
	bool *may_recur;		 /* by symbol, if that is made of OProfile's arcs */
};

/* Fails if nothing is selected. Free it either way. */
int pp_profile_build(struct pp_profile *profile, struct pp_selection *selection,
		     struct op_error *err);
void pp_profile_free(struct pp_profile *profile);

/* Sums an image profile into a row for each application. Free @apps even after a failure. */
int pp_profile_apps(const struct pp_profile *profile, struct pp_rows *apps, struct op_error *err);
void pp_rows_free(struct pp_rows *rows);

/*
 * Code whose bounds are unknown makes a row for each address. Where an image has many small such
 * rows, this puts one called "(no symbols)" in their place.
 */
int pp_profile_gather_unnamed(struct pp_profile *profile, struct op_error *err);

/* Drops the rows after the last that --limit lets through. Totals stay as they are. */
void pp_profile_limit(struct pp_profile *profile);

void pp_rows_sort(struct pp_rows *rows, const struct pp_options *options);

struct pp_span {
	const struct pp_row *at;
	size_t count;
};

struct pp_span pp_row_parts(const struct pp_profile *profile, const struct pp_row *row,
			    enum pp_relation relation);

/* False where OProfile's arcs may count a sample more than once in the row's PP_TOTAL. */
bool pp_row_has_total(const struct pp_profile *profile, const struct pp_row *row, size_t class);

/* Zero if the row has no samples of that class. */
struct pp_amount pp_row_amount(const struct pp_row *row, size_t class);
struct pp_amount pp_event_total(const struct pp_profile *profile, size_t event);

static inline const struct pp_event *pp_class_event(const struct pp_profile *profile, size_t class)
{
	return &profile->selection->events.at[profile->classes.at[class].event];
}

#endif
