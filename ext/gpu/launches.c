#include "launches.h"

#define RUN 16

/* Correlations count up. Keeping short runs of them together saves a cache miss for each. */
static uint32_t hash_of(uint64_t correlation)
{
	const uint64_t run = correlation / RUN;

	return op_hash(&run, sizeof(run)) + (uint32_t)(correlation % RUN);
}

/* The slot that holds @correlation, or the free one where it belongs. */
static struct op_slot *probe(const struct gpu_generation *generation, uint64_t correlation,
			     uint32_t hash)
{
	for (uint32_t at = hash;; at++) {
		struct op_slot *slot = &generation->index.slots[at & generation->index.mask];

		if (!slot->entry ||
		    (slot->hash == hash &&
		     generation->launches.at[slot->entry - 1].correlation == correlation))
			return slot;
	}
}

static void age(struct gpu_launches *all)
{
	const struct gpu_generation oldest = all->older;

	all->older = all->newer;
	all->newer = oldest;
	all->newer.launches.count = 0;
	op_index_clear(&all->newer.index);
}

void gpu_launches_add(struct gpu_launches *all, const struct gpu_launch *launch, size_t room)
{
	struct gpu_generation *newer = &all->newer;

	if (newer->launches.count >= room)
		age(all);
	if (op_index_reserve(&newer->index) < 0 || op_vec_reserve(&newer->launches, 1) < 0)
		return;

	const uint32_t hash = hash_of(launch->correlation);
	struct op_slot *slot = probe(newer, launch->correlation, hash);

	if (!slot->entry) {
		*slot = (struct op_slot){ hash, (uint32_t)++newer->launches.count };
		newer->index.used++;
	}
	newer->launches.at[slot->entry - 1] = *launch;
}

static const struct gpu_launch *find(const struct gpu_generation *generation, uint64_t correlation,
				     uint32_t hash)
{
	const uint32_t entry =
		generation->index.used ? probe(generation, correlation, hash)->entry : 0;

	return entry ? &generation->launches.at[entry - 1] : NULL;
}

const struct gpu_launch *gpu_launches_find(const struct gpu_launches *all, uint64_t correlation)
{
	const uint32_t hash = hash_of(correlation);

	return find(&all->newer, correlation, hash) ?: find(&all->older, correlation, hash);
}

void gpu_launches_free(struct gpu_launches *all)
{
	op_vec_free(&all->newer.launches);
	op_vec_free(&all->older.launches);
	free(all->newer.index.slots);
	free(all->older.index.slots);
	*all = (struct gpu_launches){ 0 };
}
