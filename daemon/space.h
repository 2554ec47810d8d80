/* An address space: what a process has mapped where. A fork shares it until either side maps. */
#ifndef DAEMON_SPACE_H
#define DAEMON_SPACE_H

#include "daemon/images.h"

/* Four times the kernel's usual limit. It never tells of an munmap, so ours can exceed its. */
#define OPD_MAX_MAPS (256U << 10)

struct opd_map {
	uint64_t start, end;
	uint64_t offset; /* in the image, of start */
	struct opd_image *image;
	bool executable;
};

/* NULL is an empty space. */
struct opd_space {
	uint32_t refs, count, room;
	struct opd_map maps[]; /* by address, without overlap */
};

static inline struct opd_space *opd_space_hold(struct opd_space *space)
{
	if (space)
		space->refs++;
	return space;
}

void opd_space_release(struct opd_space *space);

/* Puts @map over whatever was there. Returns 0 or -ENOMEM. */
int opd_space_map(struct opd_space **space, const struct opd_map *map);

const struct opd_map *opd_space_find(const struct opd_space *space, uint64_t address);

/*
 * The mapping of the code of the binary whose variables may lie at @address, or NULL. Where data
 * mappings are not known, that is any address above it.
 */
const struct opd_map *opd_space_find_code_of(const struct opd_space *space, uint64_t address);

static inline struct opd_place opd_map_place(const struct opd_map *map, uint64_t address)
{
	return (struct opd_place){ map->image, address - map->start + map->offset };
}

#endif
