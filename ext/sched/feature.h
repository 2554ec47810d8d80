/* The sched feature: when threads run, why they stop, and what they wait for. */
#ifndef EXT_SCHED_FEATURE_H
#define EXT_SCHED_FEATURE_H

#include <opscope/ext.h>

extern const struct opd_ext_options sched_feature;

#endif
