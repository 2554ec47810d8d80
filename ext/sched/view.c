#include "view.h"

const struct opd_ext_view *const sched_views[] = { NULL };
