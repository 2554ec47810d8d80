/* The layouts of tracepoints' records, from the text of their format files. */
#ifndef LIBOP_TRACE_FORMAT_H
#define LIBOP_TRACE_FORMAT_H

#include <opscope/ext.h>
#include <opscope/vec.h>

/* The longest real one is about 20 kB. */
#define OP_MAX_TRACE_FORMAT ((size_t)256 << 10)

/* Owns all that the functions below give. A zeroed one is empty. */
struct op_trace_formats {
	OP_VEC(struct op_trace_format *) kept;
};

/* @name is "SYSTEM:NAME", and @text is not trusted. These give NULL when they fail. */
const struct opd_tracepoint *op_trace_format_parse(struct op_trace_formats *formats,
						   const char *name, const char *text,
						   bool is_swapped, struct op_error *err);
/* That of the running kernel. */
const struct opd_tracepoint *op_trace_format_read(struct op_trace_formats *formats,
						  const char *name, struct op_error *err);

void op_trace_formats_free(struct op_trace_formats *formats);

#endif
