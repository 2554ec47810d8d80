/* ibs-frontend: where fetching instructions takes time. */
#include "view.h"

enum {
	FETCHES,
	KILLED,
	ABORTED,
	OP_CACHE_MISSES,
	L1_MISSES,
	L2_MISSES,
	L3_MISSES,
	L2_TLB_HITS,
	L2_TLB_MISSES,
	LATENCY,
	NR_EVENTS
};

static const char *const events[NR_EVENTS] = {
	[FETCHES] = "IBS_FETCH_ALL",
	[KILLED] = "IBS_FETCH_KILLED",
	[ABORTED] = "IBS_FETCH_ABORTED",
	[OP_CACHE_MISSES] = "IBS_FETCH_OP_CACHE_MISSES",
	[L1_MISSES] = "IBS_FETCH_ICACHE_MISSES",
	[L2_MISSES] = "IBS_FETCH_L2_MISSES",
	[L3_MISSES] = "IBS_FETCH_L3_MISSES",
	[L2_TLB_HITS] = "IBS_FETCH_L1_ITLB_MISSES_L2_ITLB_HITS",
	[L2_TLB_MISSES] = "IBS_FETCH_L1_ITLB_MISSES_L2_ITLB_MISSES",
	[LATENCY] = "IBS_FETCH_LATENCY",
};

static const struct opd_field columns[] = {
	{ "share", OPD_REAL, "%" },	{ "fetches", OPD_UINT, NULL },
	{ "killed", OPD_UINT, NULL },	{ "aborted", OPD_UINT, NULL },
	{ "oc_miss", OPD_UINT, NULL },	{ "l1_miss", OPD_UINT, NULL },
	{ "l2_miss", OPD_UINT, NULL },	{ "l3_miss", OPD_UINT, NULL },
	{ "tlb_miss", OPD_UINT, NULL }, { "walks", OPD_UINT, NULL },
	{ "mean", OPD_UINT, NULL },
};

static int add_place(const struct ibs_places *places, const struct ibs_place *place)
{
	const union opd_value tlb_misses = { .u = place->samples[L2_TLB_HITS] +
						  place->samples[L2_TLB_MISSES] };
	const bool knows_tlb =
		places->is_recorded[L2_TLB_HITS] && places->is_recorded[L2_TLB_MISSES];
	const union opd_value row[OP_COUNT_OF(columns)] = {
		ibs_percent(place->cost, places->total_cost),
		ibs_samples(places, place, FETCHES),
		ibs_samples(places, place, KILLED),
		ibs_samples(places, place, ABORTED),
		ibs_samples(places, place, OP_CACHE_MISSES),
		ibs_samples(places, place, L1_MISSES),
		ibs_samples(places, place, L2_MISSES),
		ibs_samples(places, place, L3_MISSES),
		knows_tlb ? tlb_misses : OPD_NO_VALUE,
		ibs_samples(places, place, L2_TLB_MISSES),
		ibs_mean(place->weight[LATENCY], place->samples[LATENCY]),
	};

	return ibs_view_row(places->report, row, OP_COUNT_OF(row), &place->frame, places->err);
}

static int show_frontend(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(ibs_places_free) struct ibs_places places = ibs_places_of(report, err);

	if (ibs_view_require(report, IBS_FETCH, events, NR_EVENTS, err) < 0 ||
	    ibs_places_count(&places, events, NR_EVENTS) < 0 ||
	    ibs_view_columns(report, columns, OP_COUNT_OF(columns), err) < 0)
		return op_failure(err->code);
	op_table_each(struct ibs_place, place, &places.table) {
		place->cost = place->weight[LATENCY];
		place->size = place->samples[places.is_recorded[L1_MISSES] ? L1_MISSES : FETCHES];
	}
	ibs_places_rank(&places);
	op_table_each(struct ibs_place, place, &places.table)
		if (add_place(&places, place) < 0)
			return op_failure(err->code);
	return 0;
}

const struct opd_ext_view ibs_frontend_view = {
	.size = sizeof(ibs_frontend_view),
	.name = "ibs-frontend",
	.description = "Sampled instruction fetches, by share of all fetch latency, in cycles",
	.run = show_frontend,
};
