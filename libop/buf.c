#include <opscope/buf.h>

#include <opscope/vec.h>

void *op_buf_extend(struct op_buf *buf, size_t size)
{
	if (!buf->failed && (!buf->bytes || buf->room - buf->size < size))
		buf->failed = size > SIZE_MAX / 2 ||
			      op_vec_grow(&buf->bytes, &buf->room, buf->size + size, 1) < 0;
	if (buf->failed)
		return NULL;
	buf->size += size;
	return buf->bytes + buf->size - size;
}

void op_put_bytes(struct op_buf *buf, const void *bytes, size_t size)
{
	void *to = op_buf_extend(buf, size);

	if (to && size)
		memcpy(to, bytes, size);
}

void op_put_uint(struct op_buf *buf, uint64_t value)
{
	enum {
		LONGEST = 10
	};
	uint8_t *to = op_buf_extend(buf, LONGEST);

	if (!to)
		return;
	for (; value >= 0x80; value >>= 7)
		*to++ = (uint8_t)(value | 0x80);
	*to++ = (uint8_t)value;
	buf->size = (size_t)(to - buf->bytes);
}

void op_put_text(struct op_buf *buf, const char *text)
{
	size_t size = strlen(text);

	op_put_uint(buf, size);
	op_put_bytes(buf, text, size);
}

void op_buf_free(struct op_buf *buf)
{
	free(buf->bytes);
	*buf = (struct op_buf){ 0 };
}

const void *op_get_bytes(struct op_cursor *cursor, size_t size)
{
	const uint8_t *bytes = cursor->at;

	if (cursor->failed || size > cursor->left) {
		op_cursor_fail(cursor);
		return NULL;
	}
	if (size)
		cursor->at += size;
	cursor->left -= size;
	return bytes;
}

const char *op_get_text(struct op_cursor *cursor, size_t *size)
{
	*size = op_get_uint(cursor);

	const char *text = op_get_bytes(cursor, *size);

	if (text && !memchr(text, '\0', *size))
		return text;
	op_cursor_fail(cursor);
	*size = 0;
	return NULL;
}

uint64_t op_get_uint(struct op_cursor *cursor)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64 && cursor->left; shift += 7) {
		uint8_t byte = *cursor->at++;

		cursor->left--;
		if (shift == 63 && byte > 1)
			break;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	op_cursor_fail(cursor);
	return 0;
}

uint32_t op_get_below(struct op_cursor *cursor, size_t limit)
{
	uint64_t value = op_get_uint(cursor);

	if (value < limit && value <= UINT32_MAX)
		return (uint32_t)value;
	op_cursor_fail(cursor);
	return 0;
}

void op_get_record(struct op_cursor *cursor, uint64_t width, uint64_t *values, size_t room)
{
	for (uint64_t i = 0; i < width && !cursor->failed; i++) {
		uint64_t value = op_get_uint(cursor);

		if (i < room)
			values[i] = value;
	}
}
