/* Window after window has the same stacks. Adding those up first saves looking each up again. */
#ifndef LIBPP_FOLD_H
#define LIBPP_FOLD_H

#include "libpp/selection.h"

/* As pp_each_count(), for a @visit that only adds counts up and does not ask for their windows. */
int pp_each_folded_count(struct pp_selection *selection, uint32_t event,
			 int (*visit)(void *arg, const struct opdb_count *count), void *arg,
			 struct op_error *err);

#endif
