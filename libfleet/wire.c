#include "libfleet/wire.h"

#include <endian.h>

void fleet_sql(struct op_buf *sql, const char *fmt, ...)
{
	char *text;
	va_list args;

	va_start(args, fmt);
	const int size = vasprintf(&text, fmt, args);
	va_end(args);

	if (size < 0) {
		sql->failed = true;
		return;
	}
	op_put_bytes(sql, text, (size_t)size);
	free(text);
}

static bool is_plain(uint8_t byte)
{
	return byte >= ' ' && byte <= '~' && byte != '\'' && byte != '\\';
}

void fleet_sql_bytes(struct op_buf *sql, const void *bytes, size_t size)
{
	op_put_bytes(sql, "'", 1);
	for (const uint8_t *at = bytes; size--; at++) {
		if (is_plain(*at))
			op_put_bytes(sql, at, 1);
		else
			fleet_sql(sql, "\\x%02x", *at);
	}
	op_put_bytes(sql, "'", 1);
}

void fleet_put(struct op_buf *row, uint64_t value, size_t width)
{
	const uint64_t little = htole64(value);

	op_put_bytes(row, &little, width);
}

uint64_t fleet_get(struct op_cursor *row, size_t width)
{
	const void *bytes = op_get_bytes(row, width);
	uint64_t little = 0;

	if (bytes)
		memcpy(&little, bytes, width);
	return le64toh(little);
}
