#include "ext/builtin.h"

#include "ext/gpu/gpu.h"
#include "ext/ibs/ibs.h"
#include "ext/mem/mem.h"
#include "ext/sched/feature.h"
#include "ext/spproto/spproto.h"

const struct opd_ext_options *const ext_opt_table[] = {
	&ibs_feature, &gpu_feature, &sched_feature, &mem_feature, &spproto_feature, NULL,
};
