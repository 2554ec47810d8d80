#include "daemon/jit_editions.h"

/* Past either of these, all editions are closed and new ones begun. */
#define OPEN_EDITIONS 64
#define MAX_PLACED 16384
#define MAX_UNNAMED 65536

struct placed {
	uint64_t start;
	uint32_t size, name_hash;

	uint64_t editions; /* a bit for each open one */
};

void opd_jit_editions_init(struct opd_jit_shelf *shelf)
{
	shelf->placed = OP_MAP(struct placed, editions);
	shelf->unnamed = OP_MAP(struct opd_jit_unnamed, time);
}

void opd_jit_editions_free(struct opd_jit_shelf *shelf)
{
	op_table_free(&shelf->placed);
	op_table_free(&shelf->unnamed);
}

static uint64_t editions_in_use(const struct opd_jit_shelf *shelf, uint64_t start, uint64_t size)
{
	uint64_t editions = 0;

	op_table_each(const struct placed, other, &shelf->placed)
		if (other->start - start < size || start - other->start < other->size)
			editions |= other->editions;
	return editions;
}

static void close_editions(struct opd_jit_shelf *shelf)
{
	shelf->first_edition += OPEN_EDITIONS;
	op_table_clear(&shelf->placed);
}

/* Counted from the first open one. */
static uint32_t free_edition(struct opd_jit_shelf *shelf, uint64_t start, uint64_t size)
{
	const uint64_t used = editions_in_use(shelf, start, size);

	if (used != UINT64_MAX && shelf->placed.count < MAX_PLACED)
		return (uint32_t)__builtin_ctzll(~used);
	close_editions(shelf);
	return 0;
}

static struct placed key_of(const struct opimg_jit_code *code)
{
	return (struct placed){ code->start, code->size, code->name_hash, 0 };
}

uint32_t opd_jit_place(struct opd_jit_shelf *shelf, const struct opimg_jit_code *code)
{
	const struct placed key = key_of(code);
	struct placed *placed = op_table_find(&shelf->placed, &key);

	if (placed)
		return shelf->first_edition + (uint32_t)__builtin_ctzll(placed->editions);

	const uint32_t index = free_edition(shelf, code->start, code->size);
	const uint32_t edition = shelf->first_edition + index;

	if ((placed = op_table_get(&shelf->placed, &key)))
		placed->editions = UINT64_C(1) << index;
	else
		close_editions(shelf);
	return edition;
}

uint32_t opd_jit_place_unnamed(struct opd_jit_shelf *shelf, uint64_t address, uint64_t time)
{
	const uint32_t index = free_edition(shelf, address, 1);
	const struct opd_jit_unnamed key = { address, shelf->first_edition + index, 0 };
	struct opd_jit_unnamed *unnamed =
		shelf->unnamed.count < MAX_UNNAMED ? op_table_get(&shelf->unnamed, &key) : NULL;

	if (unnamed && !unnamed->time)
		unnamed->time = time;
	return (uint32_t)key.edition;
}

bool opd_jit_place_late(struct opd_jit_shelf *shelf, const struct opimg_jit_code *code,
			uint32_t edition)
{
	if (edition < shelf->first_edition)
		return false;

	const uint64_t bit = UINT64_C(1) << (edition - shelf->first_edition);
	const struct placed key = key_of(code);
	struct placed *placed = op_table_find(&shelf->placed, &key);

	if (placed && (placed->editions & bit))
		return true;
	if (shelf->placed.count >= MAX_PLACED ||
	    (editions_in_use(shelf, code->start, code->size) & bit) ||
	    !(placed = op_table_get(&shelf->placed, &key)))
		return false;
	placed->editions |= bit;
	return true;
}
