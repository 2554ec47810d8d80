#include "ext/builtin.h"

const struct opd_ext_options *const ext_opt_table[] = {
	NULL,
};
