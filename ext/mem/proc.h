/* One reading of what /proc says about the kernel's memory. It touches no shared state. */
#ifndef EXT_MEM_PROC_H
#define EXT_MEM_PROC_H

#include <opscope/pool.h>

#include "ledger.h"

enum mem_proc_pool {
	MEM_SLAB,
	MEM_VMALLOC,
	MEM_ALLOCINFO,
	MEM_NR_PROC_POOLS
};

struct mem_proc_names {
	const char *pool, *path;
};

extern const struct mem_proc_names mem_proc_names[MEM_NR_PROC_POOLS];

struct mem_holding {
	struct mem_amount amount;
	uint64_t largest;
};

struct mem_pool_reading {
	int error; /* why its own file gave nothing; the tags are then /proc/meminfo's, if any */
	uint64_t nr_bad_lines;
	uint64_t size, unused; /* or OPD_NO_VALUE */
	struct op_pool tags;
	OP_VEC(struct mem_holding) holdings; /* of the tags 1 and up */
};

struct mem_reading {
	uint64_t time;
	struct mem_pool_reading pools[MEM_NR_PROC_POOLS];
};

void mem_reading_take(struct mem_reading *reading);
void mem_reading_free(struct mem_reading *reading);

#endif
