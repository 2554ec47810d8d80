#include "daemon/ring.h"

#include <sys/mman.h>

#include <opscope/error.h>

/* A header, an identifier, an address, the ids of a thread, and a time. */
#define THROUGH_TIME (5 * sizeof(uint64_t))

int opd_ring_map(struct opd_ring *ring, int fd, size_t size)
{
	const size_t page_size = (size_t)getpagesize();
	uint8_t *base = mmap(NULL, page_size + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (base == MAP_FAILED)
		return op_failure(errno);
	*ring = (struct opd_ring){ .page = (void *)base, .data = base + page_size, .size = size };
	return 0;
}

void opd_ring_unmap(struct opd_ring *ring)
{
	if (ring->page)
		munmap(ring->page, (size_t)getpagesize() + ring->size);
	ring->page = NULL;
}

static const struct perf_event_header *look(struct opd_ring *ring, struct opd_record_copy *copy,
					    size_t most_of_sample)
{
	const size_t at = ring->tail & (ring->size - 1), before_end = ring->size - at;
	const struct perf_event_header *record = (const void *)(ring->data + at);

	if (!opd_ring_used(ring))
		return NULL;
	/* No kernel should do this. If one does, the next record begins at the head. */
	if (record->size < sizeof(*record) || record->size > opd_ring_used(ring) ||
	    record->size % sizeof(uint64_t)) {
		ring->tail = ring->head;
		__atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
		return NULL;
	}
	ring->oldest_size = record->size;

	const size_t size = record->type == PERF_RECORD_SAMPLE
				    ? OP_MIN(record->size, most_of_sample)
				    : record->size;

	if (size <= before_end)
		return record;
	memcpy(mempcpy(copy->words, record, before_end), ring->data, size - before_end);
	return (const void *)copy->words;
}

const struct perf_event_header *opd_ring_peek(struct opd_ring *ring, struct opd_record_copy *copy)
{
	return look(ring, copy, sizeof(*copy));
}

const struct perf_event_header *opd_ring_glance(struct opd_ring *ring, struct opd_record_copy *copy)
{
	return look(ring, copy, THROUGH_TIME);
}
