/*
 * A histogram of load latencies for each site and serving level.
 *
 * A bucket is the latencies that agree in their five highest bits, so it is one cycle wide below 32
 * and never wider than a sixteenth of its floor. It keeps the sum of its latencies too: means are
 * exact, and a percentile is the mean of the bucket that it falls in. Loads without a latency, such
 * as hits in L1, are in bucket 0.
 */
#ifndef EXT_IBS_LATENCY_H
#define EXT_IBS_LATENCY_H

#include <opscope/ext.h>
#include <opscope/table.h>
#include <opscope/vec.h>

#include "sample.h"

#define IBS_LOAD_TABLE "ibs-load-latencies"
enum {
	IBS_LOAD_CODE,
	IBS_LOAD_LEVEL,
	IBS_LOAD_BUCKET,
	IBS_LOAD_SAMPLES, /* the first that is no key */
	IBS_LOAD_CYCLES,
	IBS_LOAD_FIELDS
};
extern const struct opd_field ibs_load_fields[IBS_LOAD_FIELDS];

/* As they are stored. A name that is none of them gives IBS_LEVEL_UNKNOWN. */
extern const char *const ibs_level_names[IBS_NR_LEVELS];
enum ibs_level ibs_level_named(const char *name);

struct ibs_bucket {
	uint32_t code;
	uint16_t level, floor;

	uint64_t samples, cycles;
};

struct ibs_latencies {
	struct opd_host *host;
	int table;
	struct op_table buckets;
	struct ibs_bucket waiting[OP_TABLE_BATCH]; /* to be looked up together */
	size_t nr_waiting;
	OP_VEC(struct ibs_load_site) sites; /* by their numbers */
	OP_VEC(uint32_t) held;
};

int ibs_latencies_init(struct ibs_latencies *latencies, struct opd_host *host,
		       struct op_error *err);
void ibs_latencies_free(struct ibs_latencies *latencies);

/* @now is for the rows, should they have to be stored early. Gives 0 or -ENOMEM. */
int ibs_latencies_add(struct ibs_latencies *latencies, uint32_t site, const struct ibs_op *load,
		      uint64_t now);
void ibs_latencies_store(struct ibs_latencies *latencies, uint64_t now);

#endif
