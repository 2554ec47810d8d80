/* Additions to <opscope/error.h> for use inside opscope. */
#ifndef LIBOP_ERROR_H
#define LIBOP_ERROR_H

#include <opscope/error.h>

OP_PRINTF(2, 3) int op_set_errno_error(struct op_error *err, const char *fmt, ...);
OP_PRINTF(2, 3) int op_prefix_error(struct op_error *err, const char *fmt, ...);

/* As op_fail(), with errno as the code and ": " and its description after the text. */
#define op_fail_errno(err, ...) op_failure(op_set_errno_error(err, __VA_ARGS__))

/* Passes on a lower layer's error, with more context and ": " before its text. */
#define op_fail_within(err, ...) op_failure(op_prefix_error(err, __VA_ARGS__))

#define op_nomem(err) op_fail(err, ENOMEM, "out of memory")

#endif
