/*
 * Writing and reading byte strings. Both remember their first failure and then do nothing, so a
 * caller checks once, at the end.
 *
 * A "uint" is LEB128, an "int" is zigzag and then LEB128, and a "text" is a uint length and that
 * many bytes.
 */
#ifndef OPSCOPE_BUF_H
#define OPSCOPE_BUF_H

#include <opscope/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct op_buf {
	uint8_t *bytes;
	size_t size, room;
	bool failed; /* out of memory */
};

/* Adds @size bytes for the caller to fill. NULL on failure. */
void *op_buf_extend(struct op_buf *buf, size_t size);
void op_put_bytes(struct op_buf *buf, const void *bytes, size_t size);
void op_put_uint(struct op_buf *buf, uint64_t value);
void op_put_text(struct op_buf *buf, const char *text);
void op_buf_free(struct op_buf *buf);

static inline void op_put_int(struct op_buf *buf, int64_t value)
{
	op_put_uint(buf, ((uint64_t)value << 1) ^ (uint64_t)(value >> 63));
}

/* Writes @value as an int, its difference from *last, and remembers it there. */
static inline void op_put_step(struct op_buf *buf, uint64_t *last, uint64_t value)
{
	op_put_int(buf, (int64_t)(value - *last));
	*last = value;
}

static inline void op_buf_clear(struct op_buf *buf)
{
	buf->size = 0;
	buf->failed = false;
}

struct op_cursor {
	const uint8_t *at;
	size_t left;
	bool failed; /* ran off the end, or met a value out of range */
};

static inline struct op_cursor op_cursor_over(const void *bytes, size_t size)
{
	return (struct op_cursor){ (const uint8_t *)bytes, size, false };
}

static inline void op_cursor_fail(struct op_cursor *cursor)
{
	cursor->failed = true;
	cursor->left = 0;
}

/* After a failure these give NULL or 0. Bytes and text stay where they are, without a NUL. */
const void *op_get_bytes(struct op_cursor *cursor, size_t size);
const char *op_get_text(struct op_cursor *cursor, size_t *size);
uint64_t op_get_uint(struct op_cursor *cursor);
/* A uint that must be less than @limit. */
uint32_t op_get_below(struct op_cursor *cursor, size_t limit);
/* Reads @width uints and keeps the first @room, so that a later release can widen a record. */
void op_get_record(struct op_cursor *cursor, uint64_t width, uint64_t *values, size_t room);

static inline int64_t op_get_int(struct op_cursor *cursor)
{
	uint64_t zigzag = op_get_uint(cursor);

	return (int64_t)((zigzag >> 1) ^ -(zigzag & 1));
}

static inline uint64_t op_get_step(struct op_cursor *cursor, uint64_t *last)
{
	return *last += (uint64_t)op_get_int(cursor);
}

#ifdef __cplusplus
}
#endif

#endif
