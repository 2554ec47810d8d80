/*
 * What goes to and from the server: SQL text, and rows in ClickHouse's RowBinary format.
 *
 * In RowBinary a number is little-endian and of its column's width, a String is an op_put_text(),
 * and an Array is an op_put_uint() of its length and then its items.
 */
#ifndef LIBFLEET_WIRE_H
#define LIBFLEET_WIRE_H

#include <opscope/buf.h>
#include <opscope/error.h>

/* Appends SQL. Give it only numbers and our own words: any other text goes through the next. */
OP_PRINTF(2, 3) void fleet_sql(struct op_buf *sql, const char *fmt, ...);
/* Appends a literal that stands for exactly these bytes, whatever they are. */
void fleet_sql_bytes(struct op_buf *sql, const void *bytes, size_t size);

static inline void fleet_sql_text(struct op_buf *sql, const char *text)
{
	fleet_sql_bytes(sql, text, strlen(text));
}

/* @width is in bytes. */
void fleet_put(struct op_buf *row, uint64_t value, size_t width);
uint64_t fleet_get(struct op_cursor *row, size_t width);

#endif
