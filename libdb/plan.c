#include "libdb/plan.h"

/*
 * A gap in history may be a wrong clock. It is believed only so far as this many times what has
 * been recorded since, so a wrong hour costs a day of the oldest history and not all of it.
 */
#define GAP_TRUST 24

static const struct tier {
	uint64_t age;
	uint64_t grain;	 /* of its windows */
	uint64_t period; /* of its packs */
} tiers[] = {
	{ 7 * OPDB_DAY, OPDB_HOUR, OPDB_DAY },
	{ OPDB_DAY, 10 * OPDB_MINUTE, 6 * OPDB_HOUR },
	{ OPDB_HOUR, OPDB_MINUTE, OPDB_HOUR },
	{ 0, 0, OPDB_HOUR },
};

static uint64_t excess(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}

/* How long ago each part ended: by the run of history itself, and never more than by the clock. */
static void find_ages(uint64_t *ages, const struct opdb_survey *survey)
{
	const uint64_t now = survey->present.now;
	uint64_t edge = survey->present.from, recorded = now - edge, age = recorded;

	for (size_t i = survey->parts.count; i-- > 0;) {
		const struct opdb_history_part *part = &survey->parts.at[i];
		const bool is_in_future = part->to > now + OP_SEC;

		age += OP_MIN(excess(edge, part->to) / GAP_TRUST, recorded) * GAP_TRUST;
		ages[i] = is_in_future ? age : OP_MIN(age, excess(now, part->to));
		age += part->to - part->from;
		recorded += part->to - part->from;
		edge = OP_MIN(edge, part->from); /* a step that was taken back leaves no gap */
	}
}

/* A drop takes in the mark of the drops before it. */
static bool plan_drop(struct opdb_step *step, const struct opdb_parts *parts, size_t count)
{
	size_t same = 0;

	while (same < count && parts->at[same].session == parts->at[0].session)
		same++;
	if (!same || parts->at[same - 1].kind == OPDB_DROPPED)
		return false;
	*step = (struct opdb_step){ .kind = OPDB_DROP, .count = same };
	return true;
}

static bool plan_expiry(struct opdb_step *step, const struct opdb_parts *parts,
			const uint64_t *ages, uint64_t max_age)
{
	size_t count = 0;

	while (count < parts->count &&
	       (parts->at[count].kind == OPDB_DROPPED || ages[count] > max_age))
		count++;
	return plan_drop(step, parts, count);
}

static const struct tier *tier_at(uint64_t age)
{
	const struct tier *tier = tiers;

	while (age < tier->age)
		tier++;
	return tier;
}

static uint64_t period_of(const struct opdb_history_part *part, const struct tier *tier)
{
	return (part->from / 2 + part->to / 2) / tier->period;
}

/* How many parts from @first on make one pack of @tier; 0 if some of them are too young yet. */
static size_t gather(const struct opdb_parts *parts, const uint64_t *ages, size_t first,
		     const struct tier *tier, uint64_t max_bytes)
{
	const struct opdb_history_part *lead = &parts->at[first];
	uint64_t bytes = lead->bytes;
	size_t end = first + 1;

	for (; end < parts->count; end++) {
		const struct opdb_history_part *part = &parts->at[end];

		bytes += part->bytes;
		if (part->session != lead->session || part->grain >= tier->grain ||
		    period_of(part, tier) != period_of(lead, tier) || bytes > max_bytes)
			break;
		if (ages[end] < tier->age)
			return 0;
	}
	return end - first;
}

static bool plan_merge(struct opdb_step *step, const struct opdb_survey *survey,
		       const uint64_t *ages, uint64_t max_bytes)
{
	for (size_t i = 0; i < survey->parts.count; i++) {
		const struct opdb_history_part *part = &survey->parts.at[i];

		if (part->kind == OPDB_DROPPED || part->first_sync < survey->first_sync)
			continue;
		for (const struct tier *tier = tier_at(ages[i]); tier->grain > part->grain;
		     tier++) {
			const size_t count = gather(&survey->parts, ages, i, tier, max_bytes);

			if (count) {
				*step = (struct opdb_step){ OPDB_MERGE, i, count, tier->grain };
				return true;
			}
		}
	}
	return false;
}

static void plan_room(struct opdb_step *step, const struct opdb_survey *survey,
		      const struct opdb_budget *budget)
{
	const struct opdb_parts *parts = &survey->parts;
	/* Room is left for the journal to grow until it is sealed. */
	uint64_t bytes = survey->log_bytes + opdb_part_limit(budget);
	size_t count = 0;

	op_vec_each(part, parts)
		bytes += part->bytes;
	if (bytes <= budget->bytes)
		return;
	for (size_t i = 0; i < parts->count; i++) {
		const struct opdb_history_part *part = &parts->at[i];

		if (part->kind != OPDB_SEALED && part->kind != OPDB_SPAN_PACK)
			continue;
		if (part->first_sync >= survey->first_sync) {
			*step = (struct opdb_step){ OPDB_DROP_SPANS, i, 1, part->grain };
			return;
		}
		/*
		 * Its spans could not be dropped.
		 * Counts pay for that only once it is far too late.
		 */
		if (bytes / 2 <= budget->bytes)
			return;
	}
	while (count < parts->count && bytes > budget->bytes)
		bytes -= parts->at[count++].bytes;
	plan_drop(step, parts, count);
}

int opdb_plan(struct opdb_step *step, const struct opdb_survey *survey,
	      const struct opdb_budget *budget)
{
	OP_AUTO_FREE uint64_t *ages = calloc(survey->parts.count + 1, sizeof(*ages));

	if (!ages)
		return -ENOMEM;
	find_ages(ages, survey);
	*step = (struct opdb_step){ .kind = OPDB_REST };
	if (!plan_expiry(step, &survey->parts, ages, budget->age) &&
	    !plan_merge(step, survey, ages, opdb_part_limit(budget)))
		plan_room(step, survey, budget);
	return 0;
}
