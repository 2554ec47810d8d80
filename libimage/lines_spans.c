#include "libimage/lines_state.h"

int opimg_spans_add(struct opimg_spans *spans, Dwarf_Die *die, uint32_t owner, uint64_t first_code)
{
	Dwarf_Addr base, start, end;
	int added = 0;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		if (start < first_code || start >= end)
			continue;
		if (op_vec_push(spans, (struct opimg_span){ start, end, owner, OPIMG_NOBODY }) < 0)
			return -ENOMEM;
		added++;
	}
	return added;
}

static int compare_spans(const void *a, const void *b)
{
	const struct opimg_span *x = a, *y = b;

	return OP_COMPARE(x->start, y->start) ?: OP_COMPARE(x->owner, y->owner);
}

/* The first span that reaches beyond @address, going outwards from @index. */
static uint32_t reaching(const struct opimg_spans *spans, uint32_t index, uint64_t address)
{
	while (index != OPIMG_NOBODY && spans->at[index].end <= address)
		index = spans->at[index].around;
	return index;
}

void opimg_spans_sort(struct opimg_spans *spans)
{
	op_vec_sort(spans, compare_spans);
	for (uint32_t i = 1; i < spans->count; i++)
		spans->at[i].around = reaching(spans, i - 1, spans->at[i].end);
}

uint32_t opimg_spans_find(const struct opimg_spans *spans, uint64_t address)
{
	size_t low = 0, high = spans->count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (spans->at[middle].start <= address)
			low = middle + 1;
		else
			high = middle;
	}

	const uint32_t index = low ? reaching(spans, (uint32_t)low - 1, address) : OPIMG_NOBODY;

	return index == OPIMG_NOBODY ? OPIMG_NOBODY : spans->at[index].owner;
}
