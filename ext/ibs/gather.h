/* What the views need beyond counts: latency histograms and contended cache lines. */
#ifndef EXT_IBS_GATHER_H
#define EXT_IBS_GATHER_H

#include <opscope/ext.h>

#include "sample.h"

struct ibs_gather;

/*
 * Once, before the first op sample: in ext_init if live, else when a recording's op event is met.
 */
int ibs_gather_new(struct ibs_gather **gather, struct opd_host *host, struct op_error *err);

/*
 * From the sample handler, for each sound op sample. @site is its code and callers, or 0; the
 * caller holds it only until the next tick. @cpu may differ from one recording to the next.
 */
int ibs_gather_op(struct ibs_gather *gather, const struct ibs_cpu *cpu,
		  const struct transient *trans, uint32_t site, const struct ibs_op *op,
		  struct op_error *err);

int ibs_gather_tick(struct ibs_gather *gather, uint64_t now, struct op_error *err);

/* Takes NULL. */
void ibs_gather_free(struct ibs_gather *gather);

/* Ends with NULL. */
extern const struct opd_ext_view *const ibs_views[];

#endif
