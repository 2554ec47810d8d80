/* The feature's reports. */
#ifndef EXT_SCHED_VIEW_H
#define EXT_SCHED_VIEW_H

#include <opscope/ext.h>

/* Ends with NULL. */
extern const struct opd_ext_view *const sched_views[];

#endif
