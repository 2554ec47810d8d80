/* ibs-branches: where branches are mispredicted. */
#include "view.h"

enum {
	BRANCHES,
	TAKEN,
	MISPREDICTED,
	RETURNS,
	MISPREDICTED_RETURNS,
	NR_EVENTS
};

static const char *const events[NR_EVENTS] = {
	[BRANCHES] = "IBS_OP_BRANCH_RETIRED",
	[TAKEN] = "IBS_OP_TAKEN_BRANCH",
	[MISPREDICTED] = "IBS_OP_MISPREDICTED_BRANCH",
	[RETURNS] = "IBS_OP_RETURNS",
	[MISPREDICTED_RETURNS] = "IBS_OP_MISPREDICTED_RETURNS",
};

static const struct opd_field columns[] = {
	{ "share", OPD_REAL, "%" },	   { "branches", OPD_UINT, NULL },
	{ "taken", OPD_UINT, NULL },	   { "mispredicted", OPD_UINT, NULL },
	{ "rate", OPD_REAL, "%" },	   { "returns", OPD_UINT, NULL },
	{ "bad_returns", OPD_UINT, NULL },
};

static int add_place(const struct ibs_places *places, const struct ibs_place *place)
{
	const union opd_value row[OP_COUNT_OF(columns)] = {
		ibs_percent(place->cost, places->total_cost),
		ibs_samples(places, place, BRANCHES),
		ibs_samples(places, place, TAKEN),
		ibs_samples(places, place, MISPREDICTED),
		places->is_recorded[MISPREDICTED]
			? ibs_percent(place->samples[MISPREDICTED], place->samples[BRANCHES])
			: OPD_NO_VALUE,
		ibs_samples(places, place, RETURNS),
		ibs_samples(places, place, MISPREDICTED_RETURNS),
	};

	return ibs_view_row(places->report, row, OP_COUNT_OF(row), &place->frame, places->err);
}

static int show_branches(struct opd_report *report, struct op_error *err)
{
	OP_AUTO(ibs_places_free) struct ibs_places places = ibs_places_of(report, err);

	if (ibs_view_require(report, IBS_OP, events, NR_EVENTS, err) < 0 ||
	    ibs_places_count(&places, events, NR_EVENTS) < 0 ||
	    ibs_view_columns(report, columns, OP_COUNT_OF(columns), err) < 0)
		return op_failure(err->code);
	op_table_each(struct ibs_place, place, &places.table) {
		place->cost = place->samples[MISPREDICTED];
		place->size = place->samples[BRANCHES];
	}
	ibs_places_rank(&places);
	op_table_each(struct ibs_place, place, &places.table)
		if (add_place(&places, place) < 0)
			return op_failure(err->code);
	return 0;
}

const struct opd_ext_view ibs_branches_view = {
	.size = sizeof(ibs_branches_view),
	.name = "ibs-branches",
	.description = "Sampled branches, by share of all mispredictions",
	.run = show_branches,
};
