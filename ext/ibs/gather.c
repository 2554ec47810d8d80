#include "gather.h"

#include "latency.h"
#include "sharing.h"

/* With more than these the histograms are stored before the sync. */
#define MAX_BUCKETS 65536
#define MAX_SITES 65536

/* What is known of a site with callers, which would only multiply the tables' rows. */
struct leaf {
	uint32_t code;	  /* the same without callers */
	uint32_t l1_hits; /* most loads are, and so are spared a look-up */
};

struct ibs_gather {
	struct opd_host *host;
	struct ibs_latencies latencies;
	struct ibs_sharing sharing;
	OP_VEC(struct leaf) leaves; /* by site */
	OP_VEC(uint32_t) sites;	    /* those that have one; each is held, as is its code */
};

int ibs_gather_new(struct ibs_gather **gather, struct opd_host *host, struct op_error *err)
{
	struct ibs_gather *fresh = calloc(1, sizeof(*fresh));

	if (!fresh)
		return op_nomem(err);
	fresh->host = host;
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
	op_vec_free(&gather->leaves);
	op_vec_free(&gather->sites);
	free(gather);
}

static struct leaf *leaf_of(struct ibs_gather *gather, const struct transient *trans, uint32_t site)
{
	while (gather->leaves.count <= site)
		if (op_vec_push(&gather->leaves, (struct leaf){ 0 }) < 0)
			return NULL;

	struct leaf *leaf = &gather->leaves.at[site];

	if (leaf->code || !site)
		return leaf;
	if (op_vec_push(&gather->sites, site) < 0)
		return NULL;
	gather->host->keep_site(gather->host, site);
	leaf->code = gather->host->hold_site(gather->host, trans, OPD_SITE_NO_CALLERS);
	return leaf;
}

static int store_latencies(struct ibs_gather *gather, uint64_t now)
{
	op_vec_each(site, &gather->sites) {
		struct leaf *leaf = &gather->leaves.at[*site];

		if (leaf->l1_hits && ibs_latencies_add(&gather->latencies, leaf->code, IBS_LEVEL_L1,
						       0, leaf->l1_hits) < 0)
			return -ENOMEM;
		leaf->l1_hits = 0;
	}
	ibs_latencies_store(&gather->latencies, now);
	op_vec_each(site, &gather->sites) {
		gather->host->release_site(gather->host, gather->leaves.at[*site].code);
		gather->host->release_site(gather->host, *site);
		gather->leaves.at[*site].code = 0;
	}
	gather->sites.count = 0;
	return 0;
}

static int add_load(struct ibs_gather *gather, struct leaf *leaf, const struct ibs_op *op)
{
	if (op->level != IBS_LEVEL_L1 || !leaf->code || leaf->l1_hits == UINT32_MAX)
		return ibs_latencies_add(&gather->latencies, leaf->code, op->level,
					 op->miss_latency, 1);
	leaf->l1_hits++;
	return 0;
}

static bool uses_a_cache_line(const struct ibs_op *op)
{
	return op->address && !(op->flags & (IBS_PREFETCH | IBS_UNCACHEABLE | IBS_WRITE_COMBINING));
}

int ibs_gather_op(struct ibs_gather *gather, const struct ibs_cpu *cpu,
		  const struct transient *trans, uint32_t site, const struct ibs_op *op,
		  struct op_error *err)
{
	if (!(op->flags & IBS_MEMORY))
		return 0;

	struct leaf *leaf = leaf_of(gather, trans, site);

	if (!leaf || (op->flags & IBS_LOAD && add_load(gather, leaf, op) < 0))
		return op_nomem(err);
	if (uses_a_cache_line(op) &&
	    ibs_sharing_add(&gather->sharing, cpu, trans, leaf->code, op) < 0)
		return op_nomem(err);
	if (gather->latencies.buckets.count < MAX_BUCKETS && gather->sites.count < MAX_SITES)
		return 0;
	return store_latencies(gather, trans->time) < 0 ? op_nomem(err) : 0;
}

int ibs_gather_tick(struct ibs_gather *gather, uint64_t now, struct op_error *err)
{
	if (store_latencies(gather, now) < 0 || ibs_sharing_store(&gather->sharing, now) < 0)
		return op_nomem(err);
	return 0;
}
