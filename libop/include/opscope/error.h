/*
 * How opscope and its plug-ins report failure.
 *
 * A function that can fail returns a negative errno value and fills in a struct op_error: what was
 * being done, to what, and what might help. Whoever can act on the error prints it, once.
 */
#ifndef OPSCOPE_ERROR_H
#define OPSCOPE_ERROR_H

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#define OP_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

struct op_error {
	int code; /* an errno value */
	char text[1020];
};

OP_PRINTF(3, 4) static inline int op_set_error(struct op_error *err, int code, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(err->text, sizeof(err->text), fmt, args);
	va_end(args);
	err->code = code;
	return code;
}

/* A failure is never zero, even if errno was. */
static inline int op_failure(int code)
{
	return code > 0 ? -code : -EINVAL;
}

/* Fills in @err from a printf format and gives -code: return op_fail(err, EINVAL, "..."). */
#define op_fail(err, code, ...) op_failure(op_set_error(err, code, __VA_ARGS__))

#endif
