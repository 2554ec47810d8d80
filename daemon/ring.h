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
	size_t oldest_size; /* as last seen, so that a prefetch need not wait for it */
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

/* The same, but of a sample only as much as holds its time. A stack copy that wraps is dear. */
const struct perf_event_header *opd_ring_glance(struct opd_ring *ring,
						struct opd_record_copy *copy);

/*
 * Asks the cache for what is read first of the record that was last looked at: its start, and its
 * end, where a stack copy has its true size. And for the start of the record after it.
 */
static inline void opd_ring_prefetch(const struct opd_ring *ring)
{
	const size_t mask = ring->size - 1, at = ring->tail & mask, wanted = 1024;
	const uint64_t next = ring->tail + ring->oldest_size;

	op_prefetch(ring->data + ((next - 1) & mask), 1);
	op_prefetch(ring->data + (next & mask), 1);
	op_prefetch(ring->data + at, OP_MIN(OP_MIN(ring->oldest_size, wanted), ring->size - at));
}

/* Gives the oldest record's room back to the kernel. */
static inline void opd_ring_skip(struct opd_ring *ring, const struct perf_event_header *record)
{
	ring->tail += record->size;
	__atomic_store_n(&ring->page->data_tail, ring->tail, __ATOMIC_RELEASE);
}

#endif
