#include "heap_blocks.h"

#include <opscope/table.h>

#define FIRST_ROOM 1024

bool heap_blocks_grow(struct heap_blocks *blocks)
{
	const size_t room = blocks->room ? 2 * blocks->room : FIRST_ROOM;
	const struct heap_blocks grown = {
		.slots = calloc(room, sizeof(struct heap_block)),
		.count = blocks->count,
		.room = room,
		.multiplier = UINT64_C(0x9e3779b97f4a7c15) + 2 * (uint64_t)op_hash("", 0),
		.shift = 64U - (unsigned int)__builtin_ctzll(room),
	};

	if (!grown.slots)
		return false;
	for (size_t i = 0; i < blocks->room; i++)
		if (blocks->slots[i].address)
			*heap_blocks_slot(&grown, blocks->slots[i].address) = blocks->slots[i];
	free(blocks->slots);
	*blocks = grown;
	return true;
}

/* Later entries of the run move back, so that no search stops short at the hole. */
void heap_blocks_remove(struct heap_blocks *blocks, struct heap_block *block)
{
	const size_t mask = blocks->room - 1;
	size_t hole = (size_t)(block - blocks->slots);

	for (size_t at = (hole + 1) & mask; blocks->slots[at].address; at = (at + 1) & mask) {
		const size_t home = heap_blocks_home(blocks, blocks->slots[at].address);

		if (((at - home) & mask) >= ((at - hole) & mask)) {
			blocks->slots[hole] = blocks->slots[at];
			hole = at;
		}
	}
	blocks->slots[hole].address = 0;
	blocks->count--;
}

void heap_blocks_free(struct heap_blocks *blocks)
{
	free(blocks->slots);
	*blocks = (struct heap_blocks){ 0 };
}
