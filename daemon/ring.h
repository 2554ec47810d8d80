/* One of the kernel's sample buffers, read in place. */
#ifndef DAEMON_RING_H
#define DAEMON_RING_H

#include <linux/perf_event.h>

#include <opscope/base.h>

struct opd_ring {
	struct perf_event_mmap_page *page; /* NULL until mapped */
	const uint8_t *data;
	size_t size; /* of the data, a power of two */
	uint64_t head, tail;
};

/* Room for a record that wraps around the end of its ring. */
struct opd_record_copy {
	uint64_t words[(UINT16_MAX + 1) / sizeof(uint64_t)];
};

/* Returns 0 or a negative errno. */
int opd_ring_map(struct opd_ring *ring, int fd, size_t size);
void opd_ring_unmap(struct opd_ring *ring);

/* Takes in what the kernel has written so far. */
static inline void opd_ring_refresh(struct opd_ring *ring)
{
	ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
}

static inline size_t opd_ring_used(const struct opd_ring *ring)
{
	return ring->head - ring->tail;
}

/* The oldest record, or NULL. It stays until it is skipped, or @copy is used again. */
const struct perf_event_header *opd_ring_peek(struct opd_ring *ring, struct opd_record_copy *copy);

/* Asks the cache for the end of the oldest record, and the start of the next. */
static inline void opd_ring_prefetch(const struct opd_ring *ring,
				     const struct perf_event_header *record)
{
	const uint64_t next = ring->tail + record->size;

	op_prefetch(ring->data + ((next - 1) & (ring->size - 1)), 1);
	op_prefetch(ring->data + (next & (ring->size - 1)), 1);
}

/* Likewise for a record that has been peeked at, and the top of any stack copy in it. */
static inline void opd_ring_prefetch_oldest(const struct opd_ring *ring)
{
	const size_t at = ring->tail & (ring->size - 1), wanted = 1024;
	const struct perf_event_header *record = (const void *)(ring->data + at);

	op_prefetch(record, OP_MIN(OP_MIN(record->size, wanted), ring->size - at));
	opd_ring_prefetch(ring, record);
}

/* Gives the oldest record's room back to the kernel. */
static inline void opd_ring_skip(struct opd_ring *ring, const struct perf_event_header *record)
{
	ring->tail += record->size;
	__atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
}

#endif
