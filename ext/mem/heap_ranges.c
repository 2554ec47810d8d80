#include "heap_ranges.h"

/* The index of the highest range that starts below @end. */
static size_t first_below(const struct heap_ranges *ranges, uint64_t end)
{
	size_t low = 0, high = ranges->all.count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (ranges->all.at[middle].start < end)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

bool heap_ranges_have(const struct heap_ranges *ranges, uint64_t address)
{
	const size_t at = first_below(ranges, address + 1);

	return at < ranges->all.count && address < ranges->all.at[at].end;
}

bool heap_ranges_reserve(struct heap_ranges *ranges)
{
	return ranges->all.count < HEAP_MAX_RANGES && op_vec_reserve(&ranges->all, 2) == 0;
}

static void insert(struct heap_ranges *ranges, size_t at, struct heap_range range)
{
	struct heap_range *place = ranges->all.at + at;

	memmove(place + 1, place, (ranges->all.count++ - at) * sizeof(range));
	*place = range;
}

/* Gives the number of mappings that end with it. */
static uint64_t remove_at(struct heap_ranges *ranges, size_t at)
{
	struct heap_range *place = ranges->all.at + at;
	const struct heap_range gone = *place;

	memmove(place, place + 1, (--ranges->all.count - at) * sizeof(gone));
	if (!gone.is_counted || !gone.is_split)
		return gone.is_counted;
	/* The counted piece is the highest, so its heir comes after it. */
	for (; place < ranges->all.at + ranges->all.count; place++) {
		if (place->mapping == gone.mapping) {
			place->is_counted = true;
			return 0;
		}
	}
	return 1;
}

void heap_ranges_cut(struct heap_ranges *ranges, struct heap_accounts *accounts, uint64_t start,
		     uint64_t end)
{
	size_t at = first_below(ranges, end);

	while (start < end && at < ranges->all.count && ranges->all.at[at].end > start) {
		struct heap_range *range = &ranges->all.at[at], lower = *range;
		struct mem_amount gone = { OP_MIN(end, range->end) - OP_MAX(start, range->start),
					   0 };

		if (range->start < start && range->end > end) {
			range->is_split = lower.is_split = true;
			range->start = end;
			lower.end = start;
			lower.is_counted = false;
			insert(ranges, ++at, lower);
		} else if (range->start < start) {
			range->end = start;
		} else if (range->end > end) {
			range->start = end;
			at++;
		} else {
			gone.count = remove_at(ranges, at);
		}
		heap_book_release(accounts, lower.account, gone);
	}
}

void heap_ranges_add(struct heap_ranges *ranges, struct heap_accounts *accounts, uint64_t start,
		     uint64_t end, uint32_t account)
{
	heap_ranges_cut(ranges, accounts, start, end);
	insert(ranges, first_below(ranges, end),
	       (struct heap_range){ start, end, ++ranges->last_mapping, account, true, false });
	heap_book_allocation(accounts, account, (struct mem_amount){ end - start, 1 }, end - start);
}
