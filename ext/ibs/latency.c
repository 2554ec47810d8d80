#include "latency.h"

#define KEPT_BITS 5
/* With this many buckets, or sites, they are stored before the sync. */
#define MAX_KEPT 65536

struct ibs_load_site {
	uint64_t is_held : 1;
	uint64_t l1_hits : 63; /* most loads are, and so are spared a look-up */
};

const struct opd_field ibs_load_fields[] = {
	[IBS_LOAD_CODE] = { "code", OPD_SITE, NULL },
	[IBS_LOAD_LEVEL] = { "level", OPD_TEXT, NULL },
	[IBS_LOAD_BUCKET] = { "bucket", OPD_UINT, "cycles" },
	[IBS_LOAD_SAMPLES] = { "samples", OPD_UINT, NULL },
	[IBS_LOAD_CYCLES] = { "latency", OPD_UINT, "cycles" },
};

static const struct opd_table load_table = {
	.size = sizeof(load_table),
	.kind = OPD_GAUGES,
	.name = IBS_LOAD_TABLE,
	.description = "Loads by code, serving level and latency",
	.fields = ibs_load_fields,
	.nr_fields = IBS_LOAD_FIELDS,
	.keys = IBS_BIT(IBS_LOAD_SAMPLES) - 1,
	.deltas = IBS_BIT(IBS_LOAD_FIELDS) - IBS_BIT(IBS_LOAD_SAMPLES),
};

const char *const ibs_level_names[] = {
	[IBS_LEVEL_NONE] = "none",
	[IBS_LEVEL_L1] = "L1",
	[IBS_LEVEL_MISS_BUFFER] = "miss-buffer",
	[IBS_LEVEL_L2] = "L2",
	[IBS_LEVEL_L3] = "L3",
	[IBS_LEVEL_NEAR_CACHE] = "near-cache",
	[IBS_LEVEL_FAR_CACHE] = "far-cache",
	[IBS_LEVEL_DRAM] = "DRAM",
	[IBS_LEVEL_REMOTE_DRAM] = "remote-DRAM",
	[IBS_LEVEL_SLOW_MEMORY] = "slow-memory",
	[IBS_LEVEL_EXTENSION] = "extension",
	[IBS_LEVEL_PEER] = "peer-memory",
	[IBS_LEVEL_IO] = "device",
	[IBS_LEVEL_UNCACHED] = "uncached",
	[IBS_LEVEL_UNKNOWN] = "unknown",
};

enum ibs_level ibs_level_named(const char *name)
{
	enum ibs_level level = IBS_LEVEL_L1;

	while (level < IBS_LEVEL_UNKNOWN && strcmp(ibs_level_names[level], name) != 0)
		level++;
	return level;
}

int ibs_latencies_init(struct ibs_latencies *latencies, struct opd_host *host, struct op_error *err)
{
	*latencies = (struct ibs_latencies){
		.host = host,
		.table = host->declare_table(host, &load_table, err),
		.buckets = OP_MAP(struct ibs_bucket, samples),
	};
	return OP_MIN(latencies->table, 0);
}

void ibs_latencies_free(struct ibs_latencies *latencies)
{
	op_table_free(&latencies->buckets);
	op_vec_free(&latencies->sites);
	op_vec_free(&latencies->held);
}

static uint16_t floor_of(uint16_t cycles)
{
	const int bits = 32 - __builtin_clz(cycles | 1U << (KEPT_BITS - 1));

	return (uint16_t)(cycles >> (bits - KEPT_BITS) << (bits - KEPT_BITS));
}

static int hold(struct ibs_latencies *latencies, uint32_t site)
{
	while (latencies->sites.count <= site)
		if (op_vec_push(&latencies->sites, (struct ibs_load_site){ 0 }) < 0)
			return -ENOMEM;
	if (latencies->sites.at[site].is_held)
		return 0;
	if (op_vec_push(&latencies->held, site) < 0)
		return -ENOMEM;
	latencies->host->keep_site(latencies->host, site);
	latencies->sites.at[site].is_held = true;
	return 0;
}

static void add_waiting(struct ibs_latencies *latencies)
{
	const struct ibs_bucket *load = latencies->waiting;

	op_table_prefetch(&latencies->buckets, load, latencies->nr_waiting, sizeof(*load));
	for (; latencies->nr_waiting; latencies->nr_waiting--, load++) {
		struct ibs_bucket *bucket = op_table_get(&latencies->buckets, load);

		if (!bucket) {
			latencies->host->lose(latencies->host, "out of memory", 1);
			continue;
		}
		bucket->samples++;
		bucket->cycles += load->cycles;
	}
}

int ibs_latencies_add(struct ibs_latencies *latencies, uint32_t site, const struct ibs_op *load,
		      uint64_t now)
{
	if (latencies->buckets.count >= MAX_KEPT || latencies->held.count == MAX_KEPT)
		ibs_latencies_store(latencies, now);
	if (hold(latencies, site) < 0)
		return -ENOMEM;
	if (load->level == IBS_LEVEL_L1) {
		latencies->sites.at[site].l1_hits++;
		return 0;
	}
	latencies->waiting[latencies->nr_waiting++] =
		(struct ibs_bucket){ site, (uint16_t)load->level, floor_of(load->miss_latency), 1,
				     load->miss_latency };
	if (latencies->nr_waiting == OP_TABLE_BATCH)
		add_waiting(latencies);
	return 0;
}

static void store_bucket(const struct ibs_latencies *latencies, const struct ibs_bucket *bucket,
			 uint64_t now)
{
	const union opd_value row[IBS_LOAD_FIELDS] = {
		[IBS_LOAD_CODE].u = bucket->code,
		[IBS_LOAD_LEVEL].text = ibs_level_names[bucket->level],
		[IBS_LOAD_BUCKET].u = bucket->floor,
		[IBS_LOAD_SAMPLES].u = bucket->samples,
		[IBS_LOAD_CYCLES].u = bucket->cycles,
	};

	latencies->host->emit_gauge(latencies->host, latencies->table, now, row);
}

void ibs_latencies_store(struct ibs_latencies *latencies, uint64_t now)
{
	add_waiting(latencies);
	op_table_each(struct ibs_bucket, bucket, &latencies->buckets)
		store_bucket(latencies, bucket, now);
	op_table_clear(&latencies->buckets);
	op_vec_each(site, &latencies->held) {
		const struct ibs_bucket hits = {
			.code = *site,
			.level = IBS_LEVEL_L1,
			.samples = latencies->sites.at[*site].l1_hits,
		};

		if (hits.samples)
			store_bucket(latencies, &hits, now);
		latencies->sites.at[*site] = (struct ibs_load_site){ 0 };
		latencies->host->release_site(latencies->host, *site);
	}
	latencies->held.count = 0;
}
