/*
 * One process's recent launches, by correlation. Nothing says when one is done with: a launch may
 * cause no work, or many kernels. So they are kept in two generations, and the older is forgotten
 * whenever the newer is full.
 */
#ifndef EXT_GPU_LAUNCHES_H
#define EXT_GPU_LAUNCHES_H

#include <opscope/table.h>

struct gpu_launch {
	uint64_t correlation;

	uint64_t origin; /* an agent's key for a stack; in an import, a site */
	uint64_t time;	 /* 0 if unknown, like the thread */
	uint32_t tid;
};

struct gpu_launches {
	struct op_table newer, older;
};

static inline struct gpu_launches gpu_no_launches(void)
{
	return (struct gpu_launches){ OP_MAP(struct gpu_launch, origin),
				      OP_MAP(struct gpu_launch, origin) };
}

static inline void gpu_launches_free(struct gpu_launches *launches)
{
	op_table_free(&launches->newer);
	op_table_free(&launches->older);
	*launches = gpu_no_launches();
}

/* The last @room are sure to be found, if there was memory for them. */
static inline void gpu_launches_add(struct gpu_launches *launches, const struct gpu_launch *launch,
				    size_t room)
{
	if (launches->newer.count >= room) {
		const struct op_table emptied = launches->older;

		launches->older = launches->newer;
		launches->newer = emptied;
		op_table_clear(&launches->newer);
	}

	struct gpu_launch *kept = op_table_get(&launches->newer, launch);

	if (kept)
		*kept = *launch;
}

static inline const struct gpu_launch *gpu_launches_find(const struct gpu_launches *launches,
							 uint64_t correlation)
{
	return op_table_find(&launches->newer, &correlation)
		       ?: op_table_find(&launches->older, &correlation);
}

#endif
