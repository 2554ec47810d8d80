/*
 * One process's recent launches, by correlation. Nothing says when one is done with: a launch may
 * cause no work, or many kernels. So they are kept in two generations, and the older is forgotten
 * whenever the newer is full.
 */
#ifndef EXT_GPU_LAUNCHES_H
#define EXT_GPU_LAUNCHES_H

#include <opscope/table.h>
#include <opscope/vec.h>

struct gpu_launch {
	uint64_t correlation;
	uint64_t origin; /* an agent's key for a stack; in an import, a site */
	uint64_t time;	 /* 0 if unknown, like the thread */
	uint32_t tid;
};

/* A zeroed one is empty. */
struct gpu_launches {
	struct gpu_generation {
		OP_VEC(struct gpu_launch) launches;
		struct op_index index;
	} newer, older;
};

/* The last @room are sure to be found, if there was memory for them. */
void gpu_launches_add(struct gpu_launches *all, const struct gpu_launch *launch, size_t room);
const struct gpu_launch *gpu_launches_find(const struct gpu_launches *all, uint64_t correlation);

/* How many it has memory for. */
static inline size_t gpu_launches_room(const struct gpu_launches *all)
{
	return all->newer.launches.room + all->older.launches.room;
}

void gpu_launches_free(struct gpu_launches *all);

#endif
