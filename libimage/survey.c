#include "libimage/survey.h"

static size_t slice_of(const struct opimg_survey *survey, uint64_t address)
{
	const uint64_t distance = address - OP_MIN(address, survey->lowest);

	return OP_MIN(distance >> survey->slice_bits, OPIMG_SURVEY_SLICES - 1U);
}

void opimg_survey_begin(struct opimg_survey *survey)
{
	const size_t count = survey->count;
	const uint64_t highest = count ? survey->open[count - 1]->address : 0;
	uint32_t below = 0;

	survey->lowest = count ? survey->open[0]->address : 0;
	for (survey->slice_bits = 0;
	     (highest - survey->lowest) >> survey->slice_bits >= OPIMG_SURVEY_SLICES;)
		survey->slice_bits++;
	for (size_t slice = 0; slice <= OPIMG_SURVEY_SLICES; slice++) {
		while (below < count && slice_of(survey, survey->open[below]->address) < slice)
			below++;
		survey->nr_below[slice] = below;
	}
}

/* Every symbol of a binary comes here, and most fall in a slice that has no spot. */
size_t opimg_survey_find(const struct opimg_survey *survey, uint64_t address)
{
	const size_t slice = slice_of(survey, address);
	size_t low = survey->nr_below[slice], high = survey->nr_below[slice + 1];

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (survey->open[middle]->address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Only the spots on either side learn of a boundary. Settling tells the others. */
static void cut_before(struct opimg_survey *survey, size_t next, uint64_t address)
{
	if (next < survey->count && survey->open[next]->start < address)
		survey->open[next]->start = address;
	if (next > 0 && survey->open[next - 1]->end > address)
		survey->open[next - 1]->end = address;
}

size_t opimg_survey_cut(struct opimg_survey *survey, uint64_t address)
{
	size_t next = opimg_survey_find(survey, address);

	cut_before(survey, next, address);
	return next;
}

size_t opimg_survey_offer(struct opimg_survey *survey, uint64_t start, uint64_t end, size_t *first)
{
	*first = 0;
	if (end <= start)
		return 0;
	*first = opimg_survey_cut(survey, start);
	if (*first < survey->count && survey->open[*first]->address < end)
		return opimg_survey_cut(survey, end);
	cut_before(survey, *first, end);
	return *first;
}

void opimg_survey_settle(struct opimg_survey *survey)
{
	struct opimg_spot **open = survey->open;
	size_t kept = 0;

	for (size_t i = 1; i < survey->count; i++)
		open[i]->start = OP_MAX(open[i]->start, open[i - 1]->start);
	for (size_t i = survey->count; i > 1; i--)
		open[i - 2]->end = OP_MIN(open[i - 2]->end, open[i - 1]->end);
	for (size_t i = 0; i < survey->count; i++)
		if (!open[i]->symbol.table && !open[i]->resolver)
			open[kept++] = open[i];
	if (kept == survey->count)
		return;
	survey->count = kept;
	opimg_survey_begin(survey);
}
