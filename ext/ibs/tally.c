#include "tally.h"

/* About 10 MB. The sites that come after these are counted sample by sample. */
#define MAX_SUMMED 8192

struct ibs_sum {
	uint64_t samples, weight;
};

/* Which events match is too random to predict, so this has no branch on it. */
static unsigned int match(const struct ibs_selection *selection, uint64_t flags, uint8_t *counters)
{
	unsigned int count = 0;

	for (unsigned int i = 0, end = selection->count; i < end; i++) {
		counters[count] = selection->counters[i];
		count += !(selection->tests[i] & ~flags);
	}
	return count;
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

int ibs_tally_add(struct ibs_tally *tally, struct ibs_binary *binary,
		  const struct ibs_selection *selection, const struct ibs_hit *hit)
{
	if (hit->site && keep(tally, binary, hit->site) < 0)
		return -ENOMEM;

	struct ibs_sum *sums = hit->site ? tally->sites.at[hit->site].sums : NULL;
	uint8_t counters[IBS_MAX_EVENTS];
	const unsigned int count = match(selection, hit->flags, counters);

	for (unsigned int i = 0; i < count; i++) {
		const unsigned int counter = counters[i];
		const enum ibs_measure measure = ibs_events[counter].measure;
		const uint64_t weight = hit->measures[measure];
		const bool matches = weight || measure == IBS_PERIOD;

		if (sums) {
			sums[counter].samples += matches;
			sums[counter].weight += weight;
		} else if (matches) {
			tally->host->count_site(tally->host, hit->site, counter, 1, weight);
		}
	}
	return 0;
}

void ibs_tally_sync(struct ibs_tally *tally, struct ibs_binary *binary)
{
	struct opd_host *host = tally->host;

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
