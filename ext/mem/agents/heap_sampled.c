/*
 * The set of sampled blocks. Nearly every free asks about a block that is not in it, and is
 * answered by one byte: the load of its bucket.
 *
 * A block that finds its bucket full marks it for good. Every free
 * there is then sent, and the collector sorts them out.
 */
#include "heap.h"

#define NR_SLOTS 16
#define OVERFLOWED 0x80

uint8_t heap_bucket_loads[1 << HEAP_BUCKET_BITS];
static const void *buckets[1 << HEAP_BUCKET_BITS][NR_SLOTS];

void heap_sampled_add(const void *block)
{
	const size_t bucket = heap_bucket_of(block);

	for (size_t i = 0; i < NR_SLOTS; i++) {
		const void *none = NULL;

		if (__atomic_compare_exchange_n(&buckets[bucket][i], &none, block, false,
						__ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
			__atomic_add_fetch(&heap_bucket_loads[bucket], 1, __ATOMIC_RELAXED);
			return;
		}
	}
	__atomic_or_fetch(&heap_bucket_loads[bucket], OVERFLOWED, __ATOMIC_RELAXED);
}

/* Only its owner frees a block, so nobody else is after this slot. */
bool heap_sampled_take(const void *block)
{
	const size_t bucket = heap_bucket_of(block);

	for (size_t i = 0; i < NR_SLOTS; i++) {
		if (__atomic_load_n(&buckets[bucket][i], __ATOMIC_RELAXED) == block) {
			__atomic_sub_fetch(&heap_bucket_loads[bucket], 1, __ATOMIC_RELAXED);
			__atomic_store_n(&buckets[bucket][i], NULL, __ATOMIC_RELAXED);
			return true;
		}
	}
	return __atomic_load_n(&heap_bucket_loads[bucket], __ATOMIC_RELAXED) & OVERFLOWED;
}
