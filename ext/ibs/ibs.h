/* AMD Instruction-Based Sampling. */
#ifndef EXT_IBS_IBS_H
#define EXT_IBS_IBS_H

#include <opscope/ext.h>

extern const struct opd_ext_options ibs_feature;

#endif
