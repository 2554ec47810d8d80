/* A feature may derive dozens of events, and marks most as details. Text has no room for those. */
#ifndef LIBPP_DETAILS_H
#define LIBPP_DETAILS_H

#include "libop/log.h"
#include "libpp/selection.h"

/*
 * Keeps their counts out of every later walk, unless the options name them or no other event has
 * samples. Says so on @log, if there is one.
 */
void pp_hide_details(struct pp_selection *selection, const struct op_log *log);

#endif
