#include <opscope/error.h>

#include <string.h>

static int join(struct op_error *err, int code, const char *tail, const char *fmt, va_list args)
{
	char head[sizeof(err->text)];

	vsnprintf(head, sizeof(head), fmt, args);
	return op_set_error(err, code, "%s: %s", head, tail);
}

int op_set_errno_error(struct op_error *err, const char *fmt, ...)
{
	int code = errno;
	va_list args;

	va_start(args, fmt);
	join(err, code, strerror(code), fmt, args);
	va_end(args);
	return code;
}

int op_prefix_error(struct op_error *err, const char *fmt, ...)
{
	struct op_error cause = *err;
	va_list args;

	va_start(args, fmt);
	join(err, cause.code, cause.text, fmt, args);
	va_end(args);
	return cause.code;
}
