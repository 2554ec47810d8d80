/*
 * A jitdump, as perf defines it, in the byte order of its magic. These are the fields that we use,
 * by offset:
 *
 *	header	0 u32 magic, 8 u32 size of the header, 32 u64 flags
 *	record	0 u32 type, 4 u32 size of the record, 8 u64 time
 *	load	32 u64 address, 40 u64 size, 56 the name and a NUL, then the code
 *	move	32 u64 old address, 40 u64 new address, 48 u64 size
 *	unload	16 u64 address; this one is libopagent's own
 *
 * Records of other types are skipped. One that is not yet whole is waited for.
 */
#include <byteswap.h>

#include "libimage/jit_reading.h"

#define MAGIC 0x4a695444
#define HEADER_SIZE 40
#define FLAG_OWN_CLOCK 1

enum {
	LOAD = 0,
	MOVE = 1,
	UNLOAD = 0x6f700001
};
enum {
	RECORD_SIZE = 16,
	LOAD_SIZE = 56,
	MOVE_SIZE = 64,
	UNLOAD_SIZE = 24
};

static uint32_t u32_at(const struct opimg_jit_file *file, const char *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return file->is_swapped ? bswap_32(value) : value;
}

static uint64_t u64_at(const struct opimg_jit_file *file, const char *bytes)
{
	uint64_t value;

	memcpy(&value, bytes, sizeof(value));
	return file->is_swapped ? bswap_64(value) : value;
}

static bool read_header(struct opimg_jit_reading *reading)
{
	struct opimg_jit_file *file = reading->file;
	size_t size;
	const char *header = opimg_jit_peek(reading, HEADER_SIZE, &size);

	if (!header || size < HEADER_SIZE)
		return false;
	if (u32_at(file, header) != MAGIC)
		file->is_swapped = !file->is_swapped;
	if (u32_at(file, header) != MAGIC || u32_at(file, header + 8) < HEADER_SIZE) {
		opimg_jit_complain(file, "it is not a jitdump");
		return false;
	}
	if (u32_at(file, header + 8) > reading->size)
		return false;
	file->has_own_clock = u64_at(file, header + 32) & FLAG_OWN_CLOCK;
	file->position = u32_at(file, header + 8);
	return true;
}

/* By a clock that is not ours, a record is dated like a line of a map. */
static uint64_t time_of(const struct opimg_jit_reading *reading, const char *record)
{
	const struct opimg_jit_file *file = reading->file;
	const uint64_t time = u64_at(file, record + 8);

	return file->has_own_clock || time > reading->now ? file->last_read : time;
}

static void load(struct opimg_jit_reading *reading, const char *record, size_t size)
{
	struct opimg_jit_code code = { .start = u64_at(reading->file, record + 32),
				       .since = time_of(reading, record) };

	opimg_jit_set_name(reading, &code, record + LOAD_SIZE, size - LOAD_SIZE);
	opimg_jit_add(reading, code, u64_at(reading->file, record + 40));
}

static void move(struct opimg_jit_reading *reading, const char *record)
{
	const struct opimg_jit_file *file = reading->file;
	const uint64_t from = u64_at(file, record + 32);
	const struct opimg_jit_code *old = op_table_find(&file->codes, &from);

	if (!old)
		return;

	struct opimg_jit_code code = *old;

	code.start = u64_at(file, record + 40);
	code.since = time_of(reading, record);
	opimg_jit_retire(reading, from, code.since);
	opimg_jit_add(reading, code, u64_at(file, record + 48));
}

static size_t least_size(uint32_t type)
{
	switch (type) {
	case LOAD:
		return LOAD_SIZE;
	case MOVE:
		return MOVE_SIZE;
	case UNLOAD:
		return UNLOAD_SIZE;
	default:
		return RECORD_SIZE;
	}
}

static bool read_record(struct opimg_jit_reading *reading)
{
	struct opimg_jit_file *file = reading->file;
	size_t at_hand;
	const char *record = opimg_jit_peek(reading, LOAD_SIZE + OPIMG_JIT_MAX_NAME, &at_hand);

	if (!record || at_hand < RECORD_SIZE)
		return false;

	const uint32_t type = u32_at(file, record), size = u32_at(file, record + 4);

	/* Some writers make the file longer first, and fill it afterwards. */
	if ((!type && !size) || size > reading->size - file->position)
		return false;
	if (size < least_size(type)) {
		opimg_jit_complain(file, "a record is too short, so the rest cannot be read");
		return false;
	}
	if (type == LOAD)
		load(reading, record, OP_MIN(size, at_hand));
	else if (type == MOVE)
		move(reading, record);
	else if (type == UNLOAD)
		opimg_jit_retire(reading, u64_at(file, record + 16), time_of(reading, record));
	file->position += size;
	return true;
}

void opimg_jit_read_dump(struct opimg_jit_reading *reading)
{
	if (!reading->file->position && !read_header(reading))
		return;
	while (read_record(reading))
		;
}
