#include "gather.h"

const struct opd_ext_view *const ibs_views[] = { NULL };

int ibs_gather_new(struct ibs_gather **gather, struct opd_host *host, struct op_error *err)
{
	(void)host, (void)err;
	*gather = NULL;
	return 0;
}

int ibs_gather_op(struct ibs_gather *gather, const struct ibs_cpu *cpu,
		  const struct transient *trans, uint32_t site, const struct ibs_op *op,
		  struct op_error *err)
{
	(void)gather, (void)cpu, (void)trans, (void)site, (void)op, (void)err;
	return 0;
}

int ibs_gather_tick(struct ibs_gather *gather, uint64_t now, struct op_error *err)
{
	(void)gather, (void)now, (void)err;
	return 0;
}

void ibs_gather_free(struct ibs_gather *gather)
{
	free(gather);
}
