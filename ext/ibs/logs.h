/* The two text logs that the op section's mask can ask for. */
#ifndef EXT_IBS_LOGS_H
#define EXT_IBS_LOGS_H

#include <opscope/ext.h>

#include "sample.h"

/* Adds a line to each log that is in @mask and that @op belongs in. */
void ibs_log_op(struct opd_host *host, unsigned int mask, const struct transient *trans,
		const struct ibs_op *op);

#endif
