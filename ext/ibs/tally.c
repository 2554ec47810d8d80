#include "tally.h"

#include <assert.h>

/* Up to 1.3 kB each. The sites that come after these are counted sample by sample. */
#define MAX_SUMMED 32768

struct ibs_sum {
	uint64_t samples, weight;
};

void ibs_select(struct ibs_selection *selection, unsigned int counter)
{
	const struct ibs_event *event = &ibs_events[counter];

	assert(selection->count < IBS_MAX_UNIT_EVENTS);
	for (size_t byte = 0; byte < OP_COUNT_OF(selection->allowed); byte++)
		for (unsigned int value = 0; value <= UINT8_MAX; value++)
			if (!((uint8_t)(event->test >> 8 * byte) & ~value))
				selection->allowed[byte][value] |= IBS_BIT(selection->count);
	selection->measures[selection->count] = (uint8_t)event->measure;
	selection->counters[selection->count++] = (uint8_t)counter;
}

static uint64_t match(const struct ibs_selection *selection, uint64_t flags)
{
	uint64_t events = UINT64_MAX;

	for (size_t byte = 0; byte < OP_COUNT_OF(selection->allowed); byte++, flags >>= 8)
		events &= selection->allowed[byte][(uint8_t)flags];
	return events;
}

/* Leaves one hold on the site, however often it is hit. */
static int keep(struct ibs_tally *tally, struct ibs_binary *binary, uint32_t number)
{
	while (tally->sites.count <= number)
		if (op_vec_push(&tally->sites, (struct ibs_site){ 0 }) < 0)
			return -ENOMEM;

	struct ibs_site *site = &tally->sites.at[number];

	if (!site->is_held) {
		site->is_held = true;
		return op_vec_push(&binary->sites, number);
	}
	tally->host->release_site(tally->host, number);
	if (!site->sums && tally->nr_summed < MAX_SUMMED) {
		site->sums = calloc(ibs_nr_events, sizeof(*site->sums));
		tally->nr_summed += site->sums != NULL;
	}
	return 0;
}

void ibs_tally_flush(struct ibs_tally *tally)
{
	const struct ibs_pending *pending = &tally->pending;
	const struct ibs_selection *selection = pending->selection;

	for (uint64_t left = pending->events; left; left &= left - 1) {
		const unsigned int counter = selection->counters[__builtin_ctzll(left)];
		const enum ibs_measure measure = selection->measures[__builtin_ctzll(left)];
		const uint64_t weight = pending->hit.measures[measure];
		const bool matches = weight || measure == IBS_PERIOD;

		if (pending->sums) {
			pending->sums[counter].samples += matches;
			pending->sums[counter].weight += weight;
		} else if (matches) {
			tally->host->count_site(tally->host, pending->hit.site, counter, 1, weight);
		}
	}
	tally->pending.events = 0;
}

int ibs_tally_add(struct ibs_tally *tally, struct ibs_binary *binary,
		  const struct ibs_selection *selection, const struct ibs_hit *hit)
{
	if (hit->site && keep(tally, binary, hit->site) < 0)
		return -ENOMEM;

	struct ibs_sum *sums = hit->site ? tally->sites.at[hit->site].sums : NULL;
	const uint64_t events = match(selection, hit->flags);

	for (uint64_t left = sums ? events : 0; left; left &= left - 1)
		op_prefetch(&sums[selection->counters[__builtin_ctzll(left)]], 1);
	ibs_tally_flush(tally);
	tally->pending = (struct ibs_pending){ selection, events, sums, *hit };
	if (!sums)
		ibs_tally_flush(tally);
	return 0;
}

void ibs_tally_sync(struct ibs_tally *tally, struct ibs_binary *binary)
{
	struct opd_host *host = tally->host;

	ibs_tally_flush(tally);
	op_vec_each(number, &binary->sites) {
		struct ibs_site *site = &tally->sites.at[*number];

		for (unsigned int counter = 0; site->sums && counter < ibs_nr_events; counter++)
			if (site->sums[counter].samples)
				host->count_site(host, *number, counter,
						 site->sums[counter].samples,
						 site->sums[counter].weight);
		tally->nr_summed -= site->sums != NULL;
		free(site->sums);
		*site = (struct ibs_site){ 0 };
		host->release_site(host, *number);
	}
	binary->sites.count = 0;
}

void ibs_tally_free(struct ibs_tally *tally)
{
	op_vec_each(site, &tally->sites)
		free(site->sums);
	op_vec_free(&tally->sites);
}
