/*
 * The tracing data of a perf.data: the format files of the tracepoints that it recorded.
 *
 *	10	0x17 0x08 0x44 "tracing"
 *	string	a version
 *	6	byte order, size of a long, size of a page
 *	2 x	a string and a file, about ftrace's own buffers
 *	4	a count, and that many files: ftrace's own events
 *	4	a count, and that many systems: a string, a 32-bit count, and that many files
 *
 * A string ends with a NUL. A file is a 64-bit size and that many bytes. What follows is not used.
 */
#include <opscope/text.h>

#include "daemon/perf_fields.h"
#include "libop/trace_format.h"

#define MAGIC "\027\010\104tracing"
#define MAX_FORMATS 65536

static const char *get_string(struct op_cursor *in)
{
	struct op_cursor ahead = *in;
	const size_t left = ahead.left;
	const char *rest = op_get_bytes(&ahead, left);

	return op_get_bytes(in, (rest ? strnlen(rest, left) : 0) + 1);
}

static int read_system(struct opd_perf_header *header, struct op_cursor *in)
{
	const char *name = get_string(in);
	const int system = op_pool_add(&header->texts, name ?: "");

	for (uint32_t count = opd_perf_get32(header, in); count && !in->failed; count--) {
		const uint64_t size = opd_perf_get64(header, in);

		if (system < 0 || size > OP_MAX_TRACE_FORMAT) {
			op_get_bytes(in, size);
			continue;
		}

		const struct opd_perf_format format = {
			op_pool_text(&header->texts, (uint32_t)system),
			opd_perf_get_text(header, in, size),
		};

		if (format.text && header->formats.count < MAX_FORMATS &&
		    op_vec_push(&header->formats, format) < 0)
			return -ENOMEM;
	}
	return OP_MIN(system, 0);
}

int opd_perf_read_tracing(struct opd_perf_header *header, struct op_cursor in)
{
	const char *magic = op_get_bytes(&in, strlen(MAGIC));

	if (!magic || memcmp(magic, MAGIC, strlen(MAGIC)) != 0)
		return 0;
	get_string(&in);
	op_get_bytes(&in, 2 + sizeof(uint32_t));
	for (int i = 0; i < 2; i++) {
		get_string(&in);
		op_get_bytes(&in, opd_perf_get64(header, &in));
	}
	for (uint32_t count = opd_perf_get32(header, &in); count && !in.failed; count--)
		op_get_bytes(&in, opd_perf_get64(header, &in));
	for (uint32_t count = opd_perf_get32(header, &in); count && !in.failed; count--)
		if (read_system(header, &in) < 0)
			return -ENOMEM;
	return 0;
}

const char *opd_perf_format(const struct opd_perf_header *header, const char *name)
{
	const size_t system_size = strcspn(name, ":");
	char first_line[256];

	if (!name[system_size])
		return NULL;
	snprintf(first_line, sizeof(first_line), "name: %s\n", name + system_size + 1);
	op_vec_each(format, &header->formats)
		if (strncmp(format->system, name, system_size) == 0 &&
		    !format->system[system_size] && op_starts_with(format->text, first_line))
			return format->text;
	return NULL;
}
