/* Times as people type and read them. A moment is in nanoseconds since 1970. */
#ifndef LIBOP_MOMENT_H
#define LIBOP_MOMENT_H

#include <opscope/base.h>
#include <opscope/error.h>

/* "90s", "1h30m", "1.5 hours", "2 days 3 hours", in nanoseconds. Each number needs a unit. */
bool op_parse_length(const char *text, uint64_t *length);

/* Which is meant of a local time that came twice, because the clocks went back. */
enum op_repeat {
	OP_EARLIER,
	OP_LATER,
};

/*
 * "now", "10m", "2 hours ago", "03:10" (the last such time), "today", "yesterday 03:10",
 * "monday 3pm", "Fri May 17 03:10:00 CEST 2024", "2024-05-17", "2024-05-17T03:10:00.5+02:00",
 * "20240517T031000Z" or "@1715908200". A day alone is its beginning, and without a zone the time is
 * local. A length back to before 1970 gives 0.
 */
int op_parse_moment(const char *text, uint64_t now, enum op_repeat repeat, uint64_t *moment,
		    struct op_error *err);

/* These give @text. The first two are in local time, and op_parse_moment() reads them. */
#define OP_MOMENT_TEXT 48
/* "2024-05-17 03:10:00 +0200" */
const char *op_format_moment(char text[OP_MOMENT_TEXT], uint64_t moment);
/* "2024-05-17T03:10:00.500+02:00" */
const char *op_format_iso_moment(char text[OP_MOMENT_TEXT], uint64_t moment);
/* "250ms", "4.5s", "1h30m": the two largest units. */
const char *op_format_length(char text[OP_MOMENT_TEXT], uint64_t length);
/* "812 ns", "45.1 us", "3.20 s": a cost, to three digits. It may be negative. */
const char *op_format_duration(char text[OP_MOMENT_TEXT], double ns);

/* Seconds by which local time is ahead of UTC. */
long op_zone_offset(time_t time);

static inline uint64_t op_ns_of(struct timespec time)
{
	return (uint64_t)time.tv_sec * OP_SEC + (uint64_t)time.tv_nsec;
}

#endif
