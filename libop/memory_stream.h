/* Streams that write into memory. */
#ifndef LIBOP_MEMORY_STREAM_H
#define LIBOP_MEMORY_STREAM_H

#include <opscope/base.h>

/*
 * As open_memstream(), which in glibc drops text without a word when memory runs out. Here fclose()
 * then fails, and so does op_flush_memory(). The caller frees *text in any case. It can tell
 * its position, but not seek.
 */
FILE *op_open_memory(char **text, size_t *size);

/* Brings the text and its size up to date. False if any of it is missing. */
static inline bool op_flush_memory(FILE *stream)
{
	return fflush(stream) == 0 && !ferror(stream);
}

#endif
