/* One process's anonymous mappings, any part of which may be unmapped. */
#ifndef EXT_MEM_HEAP_RANGES_H
#define EXT_MEM_HEAP_RANGES_H

#include <opscope/vec.h>

#include "heap_accounts.h"

#define HEAP_MAX_RANGES 131072

struct heap_range {
	uint64_t start, end;
	uint64_t mapping; /* the same for all pieces of one */
	uint32_t account;
	bool is_counted; /* one piece stands for the mapping, which is freed with its last */
	bool is_split;
};

/* A zeroed one is empty. They are in falling order, which is how the kernel hands them out. */
struct heap_ranges {
	OP_VEC(struct heap_range) all;
	uint64_t last_mapping;
};

bool heap_ranges_have(const struct heap_ranges *ranges, uint64_t address);

/* Makes sure of room for one add or cut. False at the ceiling, or out of memory. */
bool heap_ranges_reserve(struct heap_ranges *ranges);

/* Books the release of whatever lies from @start to @end. */
void heap_ranges_cut(struct heap_ranges *ranges, struct heap_accounts *accounts, uint64_t start,
		     uint64_t end);

/* Books a mapping, in the place of any others. */
void heap_ranges_add(struct heap_ranges *ranges, struct heap_accounts *accounts, uint64_t start,
		     uint64_t end, uint32_t account);

#endif
