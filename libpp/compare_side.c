/* Chooses the event and the classes of a comparison, and sums each side's counts of them. */
#include <opscope/text.h>

#include "libpp/compare.h"
#include "libpp/event_names.h"

struct reading {
	struct pp_comparison *comparison;
	size_t side;
	struct op_error *err;
};

/* Classes are in the order of the new side's events. Gives an index, or PP_NONE. */
static uint32_t class_of(const struct reading *reading, uint32_t event, uint32_t cpu)
{
	const struct pp_comparison *comparison = reading->comparison;

	op_vec_each(class, &comparison->classes)
		if (class->events[reading->side] == event &&
		    (class->cpu == cpu || class->cpu == OPDB_ALL))
			return (uint32_t)(class - comparison->classes.at);
	return comparison->classes.count ? PP_NONE : 0;
}

static int add_count(void *arg, const struct opdb_count *count)
{
	const struct reading *reading = arg;
	struct pp_comparison *comparison = reading->comparison;
	struct pp_compared_side *side = &comparison->sides[reading->side];
	const struct opdb_catalog *catalog = side->selection->catalog;
	const uint32_t event = side->selection->event_of[count->event];
	const uint32_t class = class_of(reading, event, opdb_context(catalog, count->context)->cpu);
	int place = 0;

	if (class == PP_NONE)
		return 0;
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
		.class = class,
	};
	struct pp_leaf *leaf = place < 0 ? NULL : op_table_get(&side->leaves, &key);
	const struct pp_tally tally = pp_tally_of(count);

	if (!leaf)
		return op_nomem(reading->err);
	pp_amount_add(&leaf->amount, count->samples, count->weight);
	if (comparison->classes.count)
		pp_amount_add(&comparison->classes.at[class].totals[reading->side], count->samples,
			      count->weight);
	if (event != side->event)
		return 0;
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

/* The likest of the old side's events that are @free, or PP_NONE. */
static uint32_t find_partner(const struct pp_selection *old, const bool *is_free,
			     const struct pp_event *event)
{
	uint32_t partner = PP_NONE;
	int best = 0;

	for (uint32_t i = 0; i < old->events.count; i++) {
		const int alike = is_free[i] ? likeness(&old->events.at[i], event) : 0;

		if (alike > best)
			partner = i;
		best = OP_MAX(best, alike);
	}
	return partner;
}

/* Makes a class of each event that both sides have. */
static int pair_events(struct pp_comparison *comparison, struct op_error *err)
{
	struct pp_compared_side *sides = comparison->sides;
	const struct pp_selection *old = sides[PP_OLD].selection, *new = sides[PP_NEW].selection;
	OP_AUTO_FREE bool *in_old = calloc(old->events.count + new->events.count + 1, sizeof(bool));
	struct pp_mention names[PP_NR_SIDES] = { 0 };

	if (!in_old)
		return op_nomem(err);

	bool *in_new = in_old + old->events.count;

	for (size_t side = 0; side < PP_NR_SIDES; side++)
		if (find_events(sides[side].selection, side == PP_OLD ? in_old : in_new,
				&names[side], err) < 0)
			return op_fail_within(err, "the %s side", pp_side_name(side));
	for (uint32_t n = 0; n < new->events.count; n++) {
		const uint32_t o =
			in_new[n] ? find_partner(old, in_old, &new->events.at[n]) : PP_NONE;
		const struct pp_compared_class class = { { o, n }, .cpu = OPDB_ALL };

		if (o == PP_NONE)
			continue;
		in_old[o] = false;
		if (op_vec_push(&comparison->classes, class) < 0)
			return op_nomem(err);
	}
	if (comparison->classes.count)
		return 0;
	return op_fail(err, EINVAL,
		       "the sides have no event and unit mask in common (old: %s; new: %s); "
		       "record both with the same",
		       names[PP_OLD].text, names[PP_NEW].text);
}

struct cpu_survey {
	const struct opdb_catalog *catalog;
	struct op_table cpus;
	struct op_error *err;
};

/* Stops at a count that is of no one CPU. */
static int note_cpu(void *arg, const struct opdb_count *count)
{
	struct cpu_survey *survey = arg;
	const uint32_t *cpu = &opdb_context(survey->catalog, count->context)->cpu;

	if (*cpu == OPDB_ALL)
		return 1;
	return op_table_get(&survey->cpus, cpu) ? 0 : op_nomem(survey->err);
}

/* { cpu:0 } { cpu:1 } sets one CPU against another. */
static bool keeps_cpus_apart(const struct pp_options *options)
{
	for (size_t side = 0; side < PP_NR_SIDES; side++)
		op_vec_each(word, &options->sides[side])
			if (op_starts_with(*word, pp_tag_name(PP_TAG_CPU)))
				return false;
	return !(options->merge & PP_MERGE_CPU);
}

static int compare_classes(const void *first, const void *second)
{
	const struct pp_compared_class *a = first, *b = second;

	return OP_COMPARE(a->events[PP_NEW], b->events[PP_NEW]) ?: OP_COMPARE(a->cpu, b->cpu);
}

/* Only if both sides were recorded that way. */
static int split_by_cpu(struct pp_comparison *comparison, struct op_error *err)
{
	struct cpu_survey survey = { .cpus = OP_SET(uint32_t), .err = err };
	const size_t nr_events = comparison->classes.count;
	int rc = 0;

	for (size_t side = 0; side < PP_NR_SIDES && !rc; side++) {
		survey.catalog = comparison->sides[side].selection->catalog;
		rc = pp_each_count(comparison->sides[side].selection, PP_NONE, note_cpu, &survey,
				   err);
	}
	for (size_t i = 0; !rc && i < nr_events * survey.cpus.count; i++) {
		struct pp_compared_class class = comparison->classes.at[i % nr_events];

		class.cpu = *(const uint32_t *)op_table_at(&survey.cpus, (uint32_t)(i / nr_events));
		if (i < nr_events)
			comparison->classes.at[i] = class;
		else if (op_vec_push(&comparison->classes, class) < 0)
			rc = op_nomem(err);
	}
	op_table_free(&survey.cpus);
	op_vec_sort(&comparison->classes, compare_classes);
	return OP_MIN(rc, 0);
}

static int choose_classes(struct pp_comparison *comparison, struct op_error *err)
{
	if (pair_events(comparison, err) < 0)
		return op_failure(err->code);
	for (size_t side = 0; side < PP_NR_SIDES; side++)
		comparison->sides[side].event = comparison->classes.at[0].events[side];
	if (comparison->wants_classes && keeps_cpus_apart(comparison->options) &&
	    split_by_cpu(comparison, err) < 0)
		return op_failure(err->code);
	if (!comparison->wants_classes || comparison->classes.count == 1)
		op_vec_free(&comparison->classes);
	return 0;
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
	    pp_each_count(side->selection, comparison->classes.count ? PP_NONE : side->event,
			  add_count, reading, err) < 0)
		return op_failure(err->code);
	if (pp_compares_stacks(comparison))
		pp_cuts_finish(&side->paths.cuts);
	return 0;
}

static int check_both_have_samples(const struct pp_comparison *comparison, struct op_error *err)
{
	const struct pp_compared_side *old = &comparison->sides[PP_OLD];
	const bool in_old = old->leaves.count, in_new = comparison->sides[PP_NEW].leaves.count;

	if (in_old != in_new)
		return pp_refuse_lone_side(in_old ? PP_OLD : PP_NEW, err);
	return in_old ? 0 : pp_nothing_matches(old->selection, err);
}

int pp_compare_read(struct pp_comparison *comparison, struct op_error *err)
{
	if (choose_classes(comparison, err) < 0)
		return op_failure(err->code);
	for (size_t side = 0; side < PP_NR_SIDES; side++)
		if (read_side(&(struct reading){ comparison, side, err }) < 0)
			return op_fail_within(err, "the %s side", pp_side_name(side));
	return check_both_have_samples(comparison, err);
}
