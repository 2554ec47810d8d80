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

#ifdef __cplusplus
extern "C" {
#endif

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

#define op_nomem(err) op_fail(err, ENOMEM, "out of memory")

/* The rest is in libopscope.a, as is all that the headers other than ext.h declare. */
OP_PRINTF(2, 3) int op_set_errno_error(struct op_error *err, const char *fmt, ...);
OP_PRINTF(2, 3) int op_prefix_error(struct op_error *err, const char *fmt, ...);

/* As op_fail(), with errno as the code and ": " and its description after the text. */
#define op_fail_errno(err, ...) op_failure(op_set_errno_error(err, __VA_ARGS__))

/* Passes on a lower layer's error, with more context and ": " before its text. */
#define op_fail_within(err, ...) op_failure(op_prefix_error(err, __VA_ARGS__))

#ifdef __cplusplus
}
#endif

#endif
