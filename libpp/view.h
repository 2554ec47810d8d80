/* Views: a feature's own report, or the rows of any span or gauge table, as a plain grid. */
#ifndef LIBPP_VIEW_H
#define LIBPP_VIEW_H

#include "libop/feature.h"
#include "libpp/selection.h"

struct pp_view {
	const struct pp_selection *selection;
	const char *name, *description;
	struct opd_field columns[OPDB_MAX_FIELDS]; /* a missing unit is "" */
	size_t nr_columns, nr_rows;
	OP_VEC(union opd_value) cells;
	struct op_pool texts;
};

/*
 * Runs the view that the options name. A feature's view comes before a table of the same name,
 * which "table:NAME" reaches. Free it even after a failure.
 */
int pp_view_build(struct pp_view *view, struct pp_selection *selection,
		  struct op_features *features, const struct op_log *log, struct op_error *err);
void pp_view_free(struct pp_view *view);

static inline const union opd_value *pp_view_row(const struct pp_view *view, size_t row)
{
	return view->cells.at + row * view->nr_columns;
}

/* A cell that is not text, with up to @digits significant ones if it is real. Returns @text. */
#define PP_NUMBER_TEXT 32
const char *pp_format_number(char text[PP_NUMBER_TEXT], enum opd_type type, union opd_value value,
			     int digits);

#endif
