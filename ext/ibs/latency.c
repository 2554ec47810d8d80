#include "latency.h"

#define KEPT_BITS 5

struct bucket {
	uint32_t code;
	uint16_t level, floor;
	uint64_t samples, cycles;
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
	.description = "Loads by instruction, serving level and latency",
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
		.buckets = OP_MAP(struct bucket, samples),
	};
	return OP_MIN(latencies->table, 0);
}

void ibs_latencies_free(struct ibs_latencies *latencies)
{
	op_table_free(&latencies->buckets);
}

static uint16_t floor_of(uint16_t cycles)
{
	const int bits = 32 - __builtin_clz(cycles | 1U << (KEPT_BITS - 1));

	return (uint16_t)(cycles >> (bits - KEPT_BITS) << (bits - KEPT_BITS));
}

int ibs_latencies_add(struct ibs_latencies *latencies, uint32_t code, enum ibs_level level,
		      uint16_t cycles, uint64_t samples)
{
	const struct bucket key = { .code = code, .level = level, .floor = floor_of(cycles) };
	struct bucket *bucket = op_table_get(&latencies->buckets, &key);

	if (!bucket)
		return -ENOMEM;
	bucket->samples += samples;
	bucket->cycles += samples * cycles;
	return 0;
}

void ibs_latencies_store(struct ibs_latencies *latencies, uint64_t now)
{
	op_table_each(struct bucket, bucket, &latencies->buckets) {
		const union opd_value row[IBS_LOAD_FIELDS] = {
			[IBS_LOAD_CODE].u = bucket->code,
			[IBS_LOAD_LEVEL].text = ibs_level_names[bucket->level],
			[IBS_LOAD_BUCKET].u = bucket->floor,
			[IBS_LOAD_SAMPLES].u = bucket->samples,
			[IBS_LOAD_CYCLES].u = bucket->cycles,
		};

		latencies->host->emit_gauge(latencies->host, latencies->table, now, row);
	}
	op_table_clear(&latencies->buckets);
}
