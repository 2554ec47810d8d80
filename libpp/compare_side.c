/* Chooses the event of a comparison, and sums each side's counts of it. */
#include "libpp/compare.h"
#include "libpp/event_names.h"

struct reading {
	struct pp_comparison *comparison;
	size_t side;
	struct op_error *err;
};

static int add_count(void *arg, const struct opdb_count *count)
{
	const struct reading *reading = arg;
	struct pp_comparison *comparison = reading->comparison;
	struct pp_compared_side *side = &comparison->sides[reading->side];
	const struct opdb_catalog *catalog = side->selection->catalog;
	int place = 0;

	if (comparison->shape != PP_COMPARE_IMAGES) {
		place = pp_symbols_innermost(&side->symbols, count->image, count->offset);
		/* In a call graph, samples of unwanted symbols still count for their callers. */
		if (place >= 0 && comparison->shape != PP_COMPARE_CALLS &&
		    !pp_symbol(&side->symbols, (uint32_t)place)->wanted)
			return 0;
	}
	if (place >= 0 && pp_compares_stacks(comparison))
		place = pp_paths_add(&side->paths, count);

	const struct pp_leaf key = {
		.app = pp_app_of(side->selection, count->context),
		.image = opdb_image(catalog, count->image)->path,
		.place = (uint32_t)place,
	};
	struct pp_leaf *leaf = place < 0 ? NULL : op_table_get(&side->leaves, &key);
	const struct pp_tally tally = pp_tally_of(count);

	if (!leaf)
		return op_nomem(reading->err);
	pp_tally_add(&leaf->tally, tally);
	pp_tally_add(&comparison->total.tallies[reading->side], tally);
	return 0;
}

static int stop(void *arg, const struct opdb_count *count)
{
	(void)arg;
	(void)count;
	return 1;
}

/* Lists the events that have selected counts. Fails if there is none. */
static int find_events(struct pp_selection *selection, bool *has_counts, struct pp_mention *names,
		       struct op_error *err)
{
	for (uint32_t event = 0; event < selection->events.count; event++) {
		const int rc = pp_each_count(selection, event, stop, NULL, err);

		if (rc < 0)
			return rc;
		has_counts[event] = rc;
		if (rc)
			pp_mention(names, selection->events.at[event].name);
	}
	return names->text[0] ? 0 : pp_nothing_matches(selection, err);
}

/* 0 if they count different things, and more the more alike they are. */
static int likeness(const struct pp_event *a, const struct pp_event *b)
{
	if (strcmp(a->unit, b->unit) != 0 || !pp_same_mask(a->mask, b->mask))
		return 0;
	if (strcasecmp(a->name, b->name) == 0)
		return a->flags == b->flags ? 3 : 2;
	return pp_event_is_like(a->name, b->name) || pp_event_is_like(b->name, a->name);
}

static int choose_event(struct pp_compared_side sides[PP_NR_SIDES], struct op_error *err)
{
	const struct pp_selection *old = sides[PP_OLD].selection, *new = sides[PP_NEW].selection;
	OP_AUTO_FREE bool *in_old = calloc(old->events.count + new->events.count + 1, sizeof(bool));
	struct pp_mention names[PP_NR_SIDES] = { 0 };
	int best = 0;

	if (!in_old)
		return op_nomem(err);

	bool *in_new = in_old + old->events.count;

	for (size_t side = 0; side < PP_NR_SIDES; side++)
		if (find_events(sides[side].selection, side == PP_OLD ? in_old : in_new,
				&names[side], err) < 0)
			return op_fail_within(err, "the %s side", pp_side_name(side));
	for (uint32_t n = 0; n < new->events.count && !best; n++)
		for (uint32_t o = 0; in_new[n] && o < old->events.count; o++) {
			const int alike = likeness(&old->events.at[o], &new->events.at[n]);

			if (!in_old[o] || alike <= best)
				continue;
			best = alike;
			sides[PP_OLD].event = o;
			sides[PP_NEW].event = n;
		}
	if (best)
		return 0;
	return op_fail(err, EINVAL,
		       "the sides have no event and unit mask in common (old: %s; new: %s); "
		       "record both with the same",
		       names[PP_OLD].text, names[PP_NEW].text);
}

static int read_side(struct reading *reading)
{
	const struct pp_comparison *comparison = reading->comparison;
	struct pp_compared_side *side = &reading->comparison->sides[reading->side];
	struct op_error *err = reading->err;

	side->leaves = OP_MAP(struct pp_leaf, tally);
	side->seconds = side->selection->host_seconds > 0
				? side->selection->host_seconds
				: (double)side->selection->window.recorded / 1e9;
	if ((comparison->shape != PP_COMPARE_IMAGES &&
	     pp_symbols_init(&side->symbols, side->selection, err) < 0) ||
	    (pp_compares_stacks(comparison) &&
	     pp_paths_init(&side->paths, &side->symbols, false, err) < 0) ||
	    pp_each_count(side->selection, side->event, add_count, reading, err) < 0)
		return op_failure(err->code);
	if (pp_compares_stacks(comparison))
		pp_cuts_finish(&side->paths.cuts);
	return side->leaves.count ? 0 : pp_nothing_matches(side->selection, err);
}

int pp_compare_read(struct pp_comparison *comparison, struct op_error *err)
{
	if (choose_event(comparison->sides, err) < 0)
		return op_failure(err->code);
	for (size_t side = 0; side < PP_NR_SIDES; side++)
		if (read_side(&(struct reading){ comparison, side, err }) < 0)
			return op_fail_within(err, "the %s side", pp_side_name(side));
	return 0;
}
