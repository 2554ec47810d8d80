/*
 * The server's regular expressions want UTF-8, which a name need not be. So they are matched
 * against the name in hex, and hold nothing of the user's but hex digits.
 */
#include "libfleet/glob.h"

#include <fnmatch.h>

#include "libfleet/wire.h"

static bool holds(const char *set, unsigned int byte)
{
	return fnmatch(set, (const char[]){ (char)byte, '\0' }, 0) == 0;
}

/* The length of the bracket expression at @glob, or 0 if it is never closed. */
static size_t set_length(const char *glob)
{
	const char *at = glob + 1;

	at += *at == '!' || *at == '^';
	for (at += *at == ']'; *at && *at != ']'; at++) {
		const char *class_end = at[0] == '[' && at[1] == ':' ? strstr(at + 2, ":]") : NULL;

		if (class_end)
			at = class_end + 1;
		else if (at[0] == '\\' && at[1])
			at++;
	}
	return *at ? (size_t)(at + 1 - glob) : 0;
}

static void put_set(struct op_buf *sql, const char *glob, size_t length)
{
	OP_AUTO_FREE char *set = strndup(glob, length);

	sql->failed |= !set;
	/* No hex digit is an x, so an empty set matches nothing. */
	fleet_sql(sql, "(?:x");
	for (unsigned int high = 0; set && high < 16; high++) {
		fleet_sql(sql, "|%X[x", high);
		for (unsigned int low = !high; low < 16; low++)
			if (holds(set, high << 4 | low))
				fleet_sql(sql, "%X", low);
		fleet_sql(sql, "]");
	}
	fleet_sql(sql, ")");
}

static void put_pattern(struct op_buf *sql, const char *glob)
{
	for (const char *at = glob; *at; at++) {
		const size_t length = *at == '[' ? set_length(at) : 0;

		if (length) {
			put_set(sql, at, length);
			at += length - 1;
		} else if (*at == '*' || *at == '?') {
			fleet_sql(sql, *at == '*' ? "(?:..)*" : "..");
		} else {
			at += at[0] == '\\' && at[1];
			fleet_sql(sql, "%02X", (unsigned char)*at);
		}
	}
}

static bool is_a_name(const char *glob)
{
	return !strpbrk(glob, "*?[\\") ||
	       (glob[0] == '[' && strchr(glob, ']') == glob + strlen(glob) - 1);
}

static void put_match(struct op_buf *sql, const char *column, const char *start, const char *glob)
{
	if (is_a_name(glob))
		return;
	fleet_sql(sql, " OR match(hex(%s), '%s", column, start);
	put_pattern(sql, glob);
	fleet_sql(sql, "$')");
}

void fleet_sql_glob(struct op_buf *sql, const char *column, const char *glob)
{
	fleet_sql(sql, "(%s = ", column);
	fleet_sql_text(sql, glob);
	put_match(sql, column, "^", glob);
	fleet_sql(sql, ")");
}

void fleet_sql_path_glob(struct op_buf *sql, const char *column, const char *glob)
{
	fleet_sql(sql, "(position(%s, ", column);
	fleet_sql_text(sql, glob);
	fleet_sql(sql, ") > 0");
	put_match(sql, column, "(?:^|2F)", glob);
	fleet_sql(sql, ")");
}
