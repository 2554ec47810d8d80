/* Small things that every file wants: scope-bound cleanup, arithmetic, the clock. */
#ifndef LIBOP_BASE_H
#define LIBOP_BASE_H

#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define OP_COUNT_OF(array) (sizeof(array) / sizeof(__typeof__((array)[0])))
#define OP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OP_MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for qsort. */
#define OP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define op_container_of(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define OP_MSEC UINT64_C(1000000)
#define OP_SEC UINT64_C(1000000000)

static inline uint64_t op_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * OP_SEC + (uint64_t)now.tv_nsec;
}

static inline uint64_t op_now(void)
{
	return op_clock(CLOCK_MONOTONIC);
}

static inline void op_prefetch(const void *bytes, size_t size)
{
	const size_t cache_line = 64;

	for (size_t at = 0; at < size; at += cache_line)
		__builtin_prefetch((const char *)bytes + at);
	/* GCC drops the calls of a function that only prefetches, as having no effect. */
	__asm__ volatile("");
}

/* Closes *fd if it is open and marks it closed. Keeps errno. */
static inline void op_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void op_drop_memory(void *pointer)
{
	free(*(void **)pointer);
}

static inline void op_drop_file(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void op_drop_dir(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}

/* Initialise such variables where they are declared, and never jump past one. */
#define OP_AUTO(release) __attribute__((cleanup(release)))
#define OP_AUTO_FD OP_AUTO(op_close)
#define OP_AUTO_FREE OP_AUTO(op_drop_memory)
#define OP_AUTO_FILE OP_AUTO(op_drop_file)
#define OP_AUTO_DIR OP_AUTO(op_drop_dir)

/* These two hand a resource on, out of an OP_AUTO variable. */
static inline int op_take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#define op_take(pointer)                                    \
	({                                                  \
		__typeof__(*(pointer)) taken_ = *(pointer); \
		*(pointer) = NULL;                          \
		taken_;                                     \
	})

#endif
