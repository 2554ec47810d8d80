/* The hooks of malloc and its family. */
#include <malloc.h>

#include "heap.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */

/* The body of a hook that gives a new block of @size bytes. Old loaders do without theirs. */
#define ALLOCATE(size, call)                     \
	if (!heap_is_ready())                    \
		return NULL;                     \
	heap_thread.last_block = HEAP_NO_BLOCK;  \
	void *block = heap_next.call;            \
	heap_settle(block, size, &OPA_CALLER()); \
	return block

static __attribute__((noinline)) void *watched_malloc(size_t size, const struct opa_caller *caller)
{
	if (!heap_is_ready())
		return NULL;

	void *block = heap_next.malloc(size);

	heap_thread.last_block = block;
	heap_allocated(block, size, caller);
	return block;
}

HEAP_HOOK void *malloc(size_t size)
{
	if (!heap_passes(size))
		return watched_malloc(size, &OPA_CALLER());

	void *block = heap_next.malloc(size);

	heap_thread.last_block = block;
	if (!HEAP_LIKELY(block))
		heap_send_failure(HEAP_POOL_MALLOC);
	return block;
}

static __attribute__((noinline)) void watched_free(void *block)
{
	heap_freeing(block);
	heap_next.free(block);
}

HEAP_HOOK void free(void *block)
{
	if (heap_ignores(block))
		heap_next.free(block);
	else
		watched_free(block);
}

/* C23 lets these be free(). It is called by name, as the program may have its own. */
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

HEAP_HOOK void free_sized(void *block, size_t size)
{
	(void)size;
	free(block);
}

HEAP_HOOK void free_aligned_sized(void *block, size_t alignment, size_t size)
{
	(void)alignment, (void)size;
	free(block);
}

HEAP_HOOK void *calloc(size_t count, size_t size)
{
	ALLOCATE(count * size, calloc(count, size));
}

HEAP_HOOK void *aligned_alloc(size_t alignment, size_t size)
{
	ALLOCATE(size, aligned_alloc(alignment, size));
}

HEAP_HOOK void *memalign(size_t alignment, size_t size)
{
	ALLOCATE(size, memalign(alignment, size));
}

HEAP_HOOK void *valloc(size_t size)
{
	ALLOCATE(size, valloc(size));
}

HEAP_HOOK void *pvalloc(size_t size)
{
	ALLOCATE(size, pvalloc(size));
}

HEAP_HOOK int posix_memalign(void **block, size_t alignment, size_t size)
{
	if (!heap_is_ready())
		return ENOMEM;
	heap_thread.last_block = HEAP_NO_BLOCK;

	const int error = heap_next.posix_memalign(block, alignment, size);

	if (error || *block)
		heap_settle(error ? NULL : *block, size, &OPA_CALLER());
	return error;
}

/* A free and an allocation. With a size of 0, NULL means that it was only the first. */
HEAP_INLINE void *resize(void *old, size_t size, const struct opa_caller *caller)
{
	if (!heap_is_ready())
		return NULL;

	uint64_t *record = heap_ignores(old) ? NULL : heap_open_free(old);

	heap_thread.last_block = HEAP_NO_BLOCK;
	heap_thread.deleted = old;

	void *block = heap_next.realloc(old, size);
	const bool has_failed = !block && (size || !old);

	heap_thread.deleted = NULL;
	if (record) {
		*record = has_failed ? 0 : (uintptr_t)old;
		opa_commit(record);
		if (has_failed && heap_thread.interval)
			heap_sampled_add(old);
	}
	if (block || has_failed)
		heap_settle(block, size, caller);
	return block;
}

HEAP_HOOK void *realloc(void *old, size_t size)
{
	return resize(old, size, &OPA_CALLER());
}

HEAP_HOOK void *reallocarray(void *old, size_t count, size_t size)
{
	size_t bytes;

	if (__builtin_mul_overflow(count, size, &bytes)) {
		heap_send_failure(HEAP_POOL_MALLOC);
		errno = ENOMEM;
		return NULL;
	}
	/* Until the constructor has run, only the name is sure to lead to the right one. */
	return heap_has_begun && !heap_has_own_malloc ? resize(old, bytes, &OPA_CALLER())
						      : realloc(old, bytes);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
