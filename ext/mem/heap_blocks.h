/*
 * One process's live blocks, by address. Every call of malloc and free comes here, so unlike
 * op_table it keeps the entries in the slots: a lookup is one multiplication and one cache line.
 */
#ifndef EXT_MEM_HEAP_BLOCKS_H
#define EXT_MEM_HEAP_BLOCKS_H

#include <opscope/base.h>

#define HEAP_SIZE_BITS 43
#define HEAP_ACCOUNT_BITS 20

struct heap_block {
	uint64_t address; /* 0 in a free slot */
	uint64_t size : HEAP_SIZE_BITS;
	uint64_t account : HEAP_ACCOUNT_BITS;
	uint64_t rounds_up : 1; /* the number of blocks that it stands for */
};

/* A zeroed one is empty. */
struct heap_blocks {
	struct heap_block *slots;
	size_t count, room;
	uint64_t multiplier;
	unsigned int shift;
};

/* Doubles the room. False when out of memory. */
bool heap_blocks_grow(struct heap_blocks *blocks);
void heap_blocks_remove(struct heap_blocks *blocks, struct heap_block *block);
void heap_blocks_free(struct heap_blocks *blocks);

static inline size_t heap_blocks_home(const struct heap_blocks *blocks, uint64_t address)
{
	const uint64_t mixed = address * blocks->multiplier;

	return (mixed ^ mixed >> 32) * blocks->multiplier >> blocks->shift;
}

static inline bool heap_blocks_are_full(const struct heap_blocks *blocks)
{
	return blocks->count >= blocks->room / 4 * 3;
}

/* The slot that has @address, or the free one where it belongs. There must be some room. */
static inline struct heap_block *heap_blocks_slot(const struct heap_blocks *blocks,
						  uint64_t address)
{
	size_t at = heap_blocks_home(blocks, address);

	while (blocks->slots[at].address && blocks->slots[at].address != address)
		at = (at + 1) & (blocks->room - 1);
	return &blocks->slots[at];
}

#endif
