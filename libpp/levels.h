/* A gauge has a row only when something changes, so a window's levels may be set before it. */
#ifndef LIBPP_LEVELS_H
#define LIBPP_LEVELS_H

#include "libpp/sites.h"

/*
 * Visits the last row before the window for each set of keys, with the window's start for its time
 * and 0 for its deltas. Otherwise as pp_each_row().
 */
int pp_each_opening_level(struct pp_sites *sites, const char *table, const char *const *fields,
			  int (*visit)(void *arg, const union opd_value *values), void *arg,
			  struct op_error *err);

#endif
