#include "libop/memory_stream.h"

#include <opscope/buf.h>

struct memory {
	struct op_buf buf; /* always ends with a NUL */
	char **text;
	size_t *size;
};

static bool append(struct memory *memory, const char *bytes, size_t size)
{
	if (!op_buf_extend(&memory->buf, size))
		return false;
	*memory->text = (char *)memory->buf.bytes;
	memcpy(*memory->text + *memory->size, bytes, size);
	*memory->size += size;
	(*memory->text)[*memory->size] = '\0';
	return true;
}

static ssize_t write_memory(void *memory, const char *bytes, size_t size)
{
	return append(memory, bytes, size) ? (ssize_t)size : 0;
}

static int tell_memory(void *cookie, off64_t *offset, int whence)
{
	const struct memory *memory = cookie;

	if (*offset || whence != SEEK_CUR)
		return -1;
	*offset = (off64_t)*memory->size;
	return 0;
}

static int close_memory(void *cookie)
{
	OP_AUTO_FREE struct memory *memory = cookie;

	if (!memory->buf.failed)
		return 0;
	errno = ENOMEM;
	return -1;
}

FILE *op_open_memory(char **text, size_t *size)
{
	const cookie_io_functions_t functions = { NULL, write_memory, tell_memory, close_memory };
	struct memory *memory = calloc(1, sizeof(*memory));
	char *end = memory ? op_buf_extend(&memory->buf, 1) : NULL;
	FILE *stream = end ? fopencookie(memory, "w", functions) : NULL;

	if (!stream) {
		free(end);
		free(memory);
		return NULL;
	}
	*end = '\0';
	memory->text = text;
	memory->size = size;
	*text = end;
	*size = 0;
	return stream;
}
