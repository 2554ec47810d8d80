/* ibs-memory: where loads wait, for how long and for what. */
#include "latency.h"
#include "view.h"

enum {
	STORES,
	TLB_MISSES,
	TLB_REFILL,
	NR_EVENTS
};

static const char *const events[NR_EVENTS] = {
	[STORES] = "IBS_OP_STORE",
	[TLB_MISSES] = "IBS_OP_L1_DTLB_MISS",
	[TLB_REFILL] = "IBS_OP_DTLB_REFILL_LAT",
};

/* The levels, as the main table has room for them. */
enum group {
	OTHER,
	L1,
	L2,
	L3,
	PEER,
	DRAM,
	REMOTE,
	NR_GROUPS
};

static const enum group group_of[IBS_NR_LEVELS] = {
	[IBS_LEVEL_L1] = L1,
	[IBS_LEVEL_L2] = L2,
	[IBS_LEVEL_L3] = L3,
	[IBS_LEVEL_NEAR_CACHE] = PEER,
	[IBS_LEVEL_FAR_CACHE] = PEER,
	[IBS_LEVEL_DRAM] = DRAM,
	[IBS_LEVEL_REMOTE_DRAM] = REMOTE,
};

/* Not every CPU tells these apart. One that recorded the event does. */
static const char *const witnesses[NR_GROUPS] = {
	[L2] = "IBS_OP_LOAD_L2_HIT",
	[L3] = "IBS_OP_NB_LOCAL_L3",
	[REMOTE] = "IBS_OP_NB_REMOTE_DRAM",
};

static const struct opd_field place_columns[] = {
	{ "share", OPD_REAL, "%" },   { "loads", OPD_UINT, NULL },  { "l1", OPD_UINT, NULL },
	{ "l2", OPD_UINT, NULL },     { "l3", OPD_UINT, NULL },	    { "peer", OPD_UINT, NULL },
	{ "dram", OPD_UINT, NULL },   { "remote", OPD_UINT, NULL }, { "other", OPD_UINT, NULL },
	{ "mean", OPD_UINT, NULL },   { "p50", OPD_UINT, NULL },    { "p90", OPD_UINT, NULL },
	{ "p99", OPD_UINT, NULL },    { "stores", OPD_UINT, NULL }, { "tlb", OPD_UINT, NULL },
	{ "refill", OPD_UINT, NULL },
};

static const struct opd_field level_columns[] = {
	{ "share", OPD_REAL, "%" }, { "level", OPD_TEXT, NULL }, { "loads", OPD_UINT, NULL },
	{ "mean", OPD_UINT, NULL }, { "p50", OPD_UINT, NULL },	 { "p90", OPD_UINT, NULL },
	{ "p99", OPD_UINT, NULL },
};

struct bucket {
	uint64_t place, floor, level;
	uint64_t samples, cycles;
};

struct memory {
	struct ibs_places places;
	struct op_table buckets; /* once read, in the order of their keys */
	bool is_told[NR_GROUPS];
};

/* One place's buckets, of one level or, with IBS_LEVEL_NONE, of all. */
struct histogram {
	const struct bucket *start, *end;
	enum ibs_level level;
	uint64_t loads, timed, cycles;
};

static void free_memory(struct memory *memory)
{
	ibs_places_free(&memory->places);
	op_table_free(&memory->buckets);
}

static int add_bucket(void *arg, const union opd_value *row)
{
	struct memory *memory = arg;
	struct ibs_place *place = ibs_place_at(&memory->places, row[IBS_LOAD_CODE].u);

	if (!place)
		return op_failure(memory->places.err->code);

	const struct bucket key = {
		.place = place->id,
		.floor = row[IBS_LOAD_BUCKET].u,
		.level = ibs_level_named(row[IBS_LOAD_LEVEL].text),
	};
	struct bucket *bucket = op_table_get(&memory->buckets, &key);

	if (!bucket)
		return op_nomem(memory->places.err);
	bucket->samples += row[IBS_LOAD_SAMPLES].u;
	bucket->cycles += row[IBS_LOAD_CYCLES].u;
	place->size += row[IBS_LOAD_SAMPLES].u;
	place->cost += row[IBS_LOAD_CYCLES].u;
	memory->is_told[group_of[key.level]] = true;
	return 0;
}

static int by_place_and_floor(const void *left, const void *right)
{
	const struct bucket *a = left, *b = right;

	return OP_COMPARE(a->place, b->place) ?: OP_COMPARE(a->floor, b->floor);
}

static int read_memory(struct memory *memory)
{
	struct opd_report *report = memory->places.report;

	for (size_t i = 0; i < NR_GROUPS; i++)
		memory->is_told[i] = !witnesses[i] || report->has(report, witnesses[i]);
	if (ibs_view_each_row(report, IBS_LOAD_TABLE, ibs_load_fields, IBS_LOAD_FIELDS, add_bucket,
			      memory, memory->places.err) < 0 ||
	    ibs_places_count(&memory->places, events, NR_EVENTS) < 0)
		return op_failure(memory->places.err->code);
	if (memory->buckets.count)
		qsort(memory->buckets.entries, memory->buckets.count, sizeof(struct bucket),
		      by_place_and_floor);
	ibs_places_rank(&memory->places);
	return 0;
}

static bool holds(const struct histogram *histogram, const struct bucket *bucket)
{
	return histogram->level == IBS_LEVEL_NONE || histogram->level == bucket->level;
}

static const struct bucket *first_bucket(const struct op_table *buckets, uint64_t place)
{
	uint32_t low = 0, high = buckets->count;

	while (low < high) {
		const uint32_t middle = low + (high - low) / 2;

		if (((const struct bucket *)op_table_at(buckets, middle))->place < place)
			low = middle + 1;
		else
			high = middle;
	}
	return buckets->count ? op_table_at(buckets, low) : NULL;
}

static struct histogram histogram_of(const struct memory *memory, const struct ibs_place *place,
				     enum ibs_level level)
{
	struct histogram histogram = {
		.start = first_bucket(&memory->buckets, place->id),
		.end = first_bucket(&memory->buckets, place->id + 1),
		.level = level,
	};

	for (const struct bucket *bucket = histogram.start; bucket != histogram.end; bucket++) {
		if (!holds(&histogram, bucket))
			continue;
		histogram.loads += bucket->samples;
		histogram.timed += bucket->floor ? bucket->samples : 0;
		histogram.cycles += bucket->cycles;
	}
	return histogram;
}

/* By nearest rank, among the loads that have a latency. */
static union opd_value percentile(const struct histogram *histogram, uint64_t percent)
{
	uint64_t seen = 0;

	for (const struct bucket *bucket = histogram->start; bucket != histogram->end; bucket++) {
		if (!bucket->floor || !holds(histogram, bucket))
			continue;
		seen += bucket->samples;
		if (100 * seen >= percent * histogram->timed)
			return ibs_mean(bucket->cycles, bucket->samples);
	}
	return OPD_NO_VALUE;
}

static union opd_value served(const struct memory *memory, const struct histogram *histogram,
			      enum group group)
{
	union opd_value loads = { .u = 0 };

	for (const struct bucket *bucket = histogram->start; bucket != histogram->end; bucket++)
		if (group_of[bucket->level] == group)
			loads.u += bucket->samples;
	return memory->is_told[group] ? loads : OPD_NO_VALUE;
}

static int add_place(const struct memory *memory, const struct ibs_place *place)
{
	const struct ibs_places *places = &memory->places;
	const struct histogram all = histogram_of(memory, place, IBS_LEVEL_NONE);
	const union opd_value row[OP_COUNT_OF(place_columns)] = {
		ibs_percent(all.cycles, places->total_cost),
		{ .u = all.loads },
		served(memory, &all, L1),
		served(memory, &all, L2),
		served(memory, &all, L3),
		served(memory, &all, PEER),
		served(memory, &all, DRAM),
		served(memory, &all, REMOTE),
		served(memory, &all, OTHER),
		ibs_mean(all.cycles, all.timed),
		percentile(&all, 50),
		percentile(&all, 90),
		percentile(&all, 99),
		ibs_samples(places, place, STORES),
		ibs_samples(places, place, TLB_MISSES),
		ibs_mean(place->weight[TLB_REFILL], place->samples[TLB_REFILL]),
	};

	return ibs_view_row(places->report, row, OP_COUNT_OF(row), &place->frame, places->err);
}

static int add_levels(const struct memory *memory, const struct ibs_place *place)
{
	const struct ibs_places *places = &memory->places;

	for (enum ibs_level level = IBS_LEVEL_L1; level < IBS_NR_LEVELS; level++) {
		const struct histogram one = histogram_of(memory, place, level);
		const union opd_value row[OP_COUNT_OF(level_columns)] = {
			ibs_percent(one.cycles, places->total_cost),
			{ .text = ibs_level_names[level] },
			{ .u = one.loads },
			ibs_mean(one.cycles, one.timed),
			percentile(&one, 50),
			percentile(&one, 90),
			percentile(&one, 99),
		};

		if (one.loads && ibs_view_row(places->report, row, OP_COUNT_OF(row), &place->frame,
					      places->err) < 0)
			return op_failure(places->err->code);
	}
	return 0;
}

static int show_memory(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(free_memory)
	struct memory memory = {
		.places = ibs_places_of(report, err),
		.buckets = OP_MAP(struct bucket, samples),
	};
	const int by_level = ibs_view_wants(report, ibs_memory_view.arguments, err);

	if (by_level < 0 ||
	    ibs_view_require(report, IBS_OP, &(const char *){ IBS_LOAD_TABLE }, 1, err) < 0 ||
	    read_memory(&memory) < 0 ||
	    ibs_view_columns(report, by_level ? level_columns : place_columns,
			     by_level ? OP_COUNT_OF(level_columns) : OP_COUNT_OF(place_columns),
			     err) < 0)
		return op_failure(err->code);
	op_table_each(struct ibs_place, place, &memory.places.table)
		if ((by_level ? add_levels : add_place)(&memory, place) < 0)
			return op_failure(err->code);
	return 0;
}

const struct opd_ext_view ibs_memory_view = {
	.size = sizeof(ibs_memory_view),
	.name = "ibs-memory",
	.description =
		"Sampled loads and what served them, by share of all miss latency, in cycles",
	.run = show_memory,
	.arguments = "levels",
	.headline = "Costliest cache misses",
	.headline_value = "share",
	.headline_subject = "symbol",
	.headline_context = "image",
};
