#include "daemon/callers.h"

static void truncate_here(struct opd_callers *callers)
{
	callers->at[callers->depth++] =
		(struct opd_place){ callers->images->fixed[OPD_IMAGE_TRUNCATED], 0 };
}

/* False if the stack ends here, marked as cut. */
static bool add_caller(struct opd_callers *callers, const struct opd_space *space, uint64_t context,
		       uint64_t address, uint64_t time)
{
	const struct opd_map *map =
		context == (uint64_t)PERF_CONTEXT_USER ? opd_space_find(space, address) : NULL;
	const bool has_room = callers->depth < callers->max_depth;

	if (has_room && context == (uint64_t)PERF_CONTEXT_KERNEL) {
		callers->at[callers->depth++] =
			opd_images_kernel_place(callers->images, address, time);
		return true;
	}
	if (has_room && map && map->executable) {
		callers->at[callers->depth++] = opd_map_place(map, address);
		return true;
	}
	truncate_here(callers);
	return false;
}

void opd_callers_from_chain(struct opd_callers *callers, const struct opd_sample *sample,
			    const struct opd_space *space, size_t kernel_limit)
{
	uint64_t context = 0;
	size_t nr_frames = 0;
	bool is_return = false; /* the first address of a context is where it was interrupted */

	callers->depth = 0;
	for (size_t i = 0; i < sample->chain_size; i++) {
		const uint64_t address = sample->chain[i];

		if (address >= (uint64_t)PERF_CONTEXT_MAX) {
			context = address;
			is_return = false;
			continue;
		}
		/* The very first is the sample's own. */
		if (nr_frames++ &&
		    !add_caller(callers, space, context, address - is_return, sample->time))
			return;
		is_return = true;
	}
	if (kernel_limit && nr_frames >= kernel_limit)
		truncate_here(callers);
}
