#include "gather.h"

#include "latency.h"
#include "sharing.h"

struct ibs_gather {
	struct ibs_latencies latencies;
	struct ibs_sharing sharing;
};

int ibs_gather_new(struct ibs_gather **gather, struct opd_host *host, struct op_error *err)
{
	struct ibs_gather *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return op_nomem(err);
	if (ibs_latencies_init(&fresh->latencies, host, err) < 0 ||
	    ibs_sharing_init(&fresh->sharing, host, err) < 0) {
		ibs_gather_free(fresh);
		return op_failure(err->code);
	}
	*gather = fresh;
	return 0;
}

void ibs_gather_free(struct ibs_gather *gather)
{
	if (!gather)
		return;
	ibs_latencies_free(&gather->latencies);
	ibs_sharing_free(&gather->sharing);
	free(gather);
}

static bool uses_a_cache_line(const struct ibs_op *op)
{
	return op->address && !(op->flags & (IBS_PREFETCH | IBS_UNCACHEABLE | IBS_WRITE_COMBINING));
}

int ibs_gather_op(struct ibs_gather *gather, const struct ibs_cpu *cpu,
		  const struct transient *trans, uint32_t site, const struct ibs_op *op,
		  struct op_error *err)
{
	if (op->flags & IBS_LOAD &&
	    ibs_latencies_add(&gather->latencies, site, op, trans->time) < 0)
		return op_nomem(err);
	if (uses_a_cache_line(op) && ibs_sharing_add(&gather->sharing, cpu, trans, op) < 0)
		return op_nomem(err);
	return 0;
}

int ibs_gather_tick(struct ibs_gather *gather, uint64_t now, struct op_error *err)
{
	ibs_latencies_store(&gather->latencies, now);
	return ibs_sharing_store(&gather->sharing, now) < 0 ? op_nomem(err) : 0;
}
