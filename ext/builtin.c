#include "ext/builtin.h"

#include "ext/ibs/ibs.h"

const struct opd_ext_options *const ext_opt_table[] = {
	&ibs_feature,
	NULL,
};
