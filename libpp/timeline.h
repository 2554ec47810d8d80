/* The timeline view: load over time, and what led it. */
#ifndef LIBPP_TIMELINE_H
#define LIBPP_TIMELINE_H

#include "libpp/view.h"

#define PP_TIMELINE_VIEW "timeline"
#define PP_TIMELINE_DESCRIPTION "Load over time, with the leading symbols"
#define PP_TIMELINE_ARGUMENTS "STEP"

/* Whether --view=@word, which may be NULL, asks for it. */
bool pp_is_timeline(const char *word);

/* Fills @view through @report, as a feature would. */
int pp_timeline_run(struct pp_view *view, struct opd_report *report, struct op_error *err);

#endif
