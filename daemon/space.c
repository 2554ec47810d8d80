#include "daemon/space.h"

/* Between the code of a binary and any of its variables. */
#define MAX_MAPS_OF_BINARY 32

void opd_space_release(struct opd_space *space)
{
	if (!space || --space->refs)
		return;
	for (uint32_t i = 0; i < space->count; i++)
		opd_image_release(space->maps[i].image);
	free(space);
}

/* The index of the first map that ends after @address. */
static uint32_t first_after(const struct opd_space *space, uint64_t address)
{
	uint32_t low = 0;

	for (uint32_t high = space->count; low < high;) {
		uint32_t middle = low + (high - low) / 2;

		if (space->maps[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct opd_map *opd_space_find(const struct opd_space *space, uint64_t address)
{
	if (!space)
		return NULL;

	uint32_t at = first_after(space, address);

	return at < space->count && space->maps[at].start <= address ? &space->maps[at] : NULL;
}

static bool is_binary(const struct opd_map *map)
{
	return map->executable && opd_image_kind(map->image) == OPDB_IMAGE_FILE;
}

/* Whether @data is a mapping of @code's file, or is memory that follows one as .bss does. */
static bool belongs_to(const struct opd_map *data, const struct opd_map *code)
{
	while (data > code && *data->image->path != '/' && data[-1].end == data->start)
		data--;
	return strcmp(data->image->path, code->image->path) == 0;
}

const struct opd_map *opd_space_find_code_of(const struct opd_space *space, uint64_t address)
{
	const struct opd_map *data = opd_space_find(space, address);
	uint32_t end = space ? first_after(space, address) + !!data : 0;

	for (uint32_t tries = MAX_MAPS_OF_BINARY; end && !is_binary(&space->maps[end - 1]); end--)
		if (!--tries)
			return NULL;
	if (!end)
		return NULL;

	const struct opd_map *code = &space->maps[end - 1];

	/* Its data may be executable too, and is not mapped at the same distance as its code. */
	while (code > space->maps && code[-1].image == code->image &&
	       code[-1].offset < code->offset)
		code--;
	return !data || belongs_to(data, code) ? code : NULL;
}

/* Gives a space that is the caller's alone, with room for a map to split another. */
static struct opd_space *make_writable(struct opd_space *space)
{
	const uint32_t count = space ? space->count : 0, room = count + count / 2 + 6;

	if (space && space->refs == 1 && count + 2 <= space->room)
		return space;

	struct opd_space *copy = malloc(sizeof(*copy) + room * sizeof(*copy->maps));

	if (!copy)
		return NULL;
	*copy = (struct opd_space){ .refs = 1, .count = count, .room = room };
	for (uint32_t i = 0; i < count; i++) {
		copy->maps[i] = space->maps[i];
		opd_image_hold(copy->maps[i].image);
	}
	opd_space_release(space);
	return copy;
}

/* Whether both are pieces of one mapping, wherever they begin and end. */
static bool are_alike(const struct opd_map *a, const struct opd_map *b)
{
	return a->image == b->image && a->executable == b->executable &&
	       a->start - a->offset == b->start - b->offset;
}

static struct opd_map cut(struct opd_map map, uint64_t start, uint64_t end)
{
	map.offset += start - map.start;
	map.start = start;
	map.end = end;
	return map;
}

int opd_space_map(struct opd_space **space, const struct opd_map *map)
{
	const struct opd_map *old = opd_space_find(*space, map->start);

	/* A JIT that flips its pages between writable and executable says this over and over. */
	if (old && old->end >= map->end && are_alike(old, map))
		return 0;

	struct opd_space *own = make_writable(*space);

	if (!own)
		return -ENOMEM;
	*space = own;

	struct opd_map *maps = own->maps, pieces[3];
	uint32_t first = first_after(own, map->start), end = first, count = 0;

	while (end < own->count && maps[end].start < map->end)
		end++;
	if (first < end && maps[first].start < map->start)
		pieces[count++] = cut(maps[first], maps[first].start, map->start);
	pieces[count++] = *map;
	if (first < end && maps[end - 1].end > map->end)
		pieces[count++] = cut(maps[end - 1], map->end, maps[end - 1].end);

	for (uint32_t i = 0; i < count; i++)
		opd_image_hold(pieces[i].image);
	for (uint32_t i = first; i < end; i++)
		opd_image_release(maps[i].image);
	memmove(maps + first + count, maps + end, (own->count - end) * sizeof(*maps));
	memcpy(maps + first, pieces, count * sizeof(*maps));
	own->count += count - (end - first);
	return 0;
}
