#include "ext/builtin.h"

#include "ext/gpu/gpu.h"
#include "ext/ibs/ibs.h"

const struct opd_ext_options *const ext_opt_table[] = {
	&ibs_feature,
	&gpu_feature,
	NULL,
};
