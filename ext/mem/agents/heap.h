/*
 * The heap's agent, which is preloaded. Each hook passes its call on to the definition that the
 * program would have had. None takes a lock, allocates, or uses floating point.
 */
#ifndef EXT_MEM_AGENTS_HEAP_H
#define EXT_MEM_AGENTS_HEAP_H

#include <sys/types.h>

#include <opscope/agent.h>
#include <opscope/base.h>

#include "../heap_wire.h"

#pragma GCC visibility push(hidden)

#define HEAP_HOOK __attribute__((visibility("default"), noinline))
#define HEAP_INLINE static inline __attribute__((always_inline))
#define HEAP_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define HEAP_ODD UINT64_C(0x9e3779b97f4a7c15)

/* A call of operator new that is under way. An exception leaves it behind. */
struct heap_request {
	struct opa_caller caller; /* its sp is 0 if there is none */
	size_t size, slack;	  /* malloc may be asked for that much more */
};

struct heap_thread {
	uint64_t left;	     /* bytes that may pass before the next sample or look */
	uint64_t calm_round; /* one in which only sampled blocks' frees matter, if it is this */
	uint32_t round;	     /* that which the rest is for */
	uint32_t tid;
	uint64_t interval, random;
	uint32_t nr_calls;
	bool is_muted; /* its calls are the agent's own */

	/* By these a hook learns that one nested within it has done the counting. */
	const void *last_block, *deleted;
	struct heap_request request;
};

/* What the program would have called. */
struct heap_next {
	void *(*malloc)(size_t size);
	void (*free)(void *block);
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *block, size_t size);
	int (*posix_memalign)(void **block, size_t alignment, size_t size);
	void *(*aligned_alloc)(size_t alignment, size_t size);
	void *(*memalign)(size_t alignment, size_t size);
	void *(*valloc)(size_t size);
	void *(*pvalloc)(size_t size);
	void *(*mmap)(void *at, size_t size, int protection, int flags, int fd, off64_t offset);
	int (*munmap)(void *at, size_t size);
	void *(*mremap)(void *at, size_t old_size, size_t size, int flags, ...);
};

extern struct opa_link heap_link;
/* Any other model may call malloc. */
extern __thread struct heap_thread heap_thread __attribute__((tls_model("initial-exec")));

/* ---- heap_next.c ---- */

extern struct heap_next heap_next;
extern bool heap_is_resolved, heap_has_begun, heap_has_own_malloc;

/* False for a call that the loader makes while it is being asked. */
bool heap_resolve(void);

HEAP_INLINE bool heap_is_ready(void)
{
	return HEAP_LIKELY(__atomic_load_n(&heap_is_resolved, __ATOMIC_ACQUIRE)) || heap_resolve();
}

/* Whether @address is in the library whose malloc we call. */
bool heap_is_allocators(uintptr_t address);

/* ---- heap_new.c ---- */

void heap_resolve_operators(void);

/* ---- heap_sampled.c: the sampled blocks that have yet to be freed ---- */

#define HEAP_BUCKET_BITS 14

extern uint8_t heap_bucket_loads[1 << HEAP_BUCKET_BITS];

HEAP_INLINE size_t heap_bucket_of(const void *block)
{
	return (uintptr_t)block * HEAP_ODD >> (64 - HEAP_BUCKET_BITS);
}

HEAP_INLINE bool heap_may_be_sampled(const void *block)
{
	return __atomic_load_n(&heap_bucket_loads[heap_bucket_of(block)], __ATOMIC_RELAXED);
}

void heap_sampled_add(const void *block);
/* False if it certainly was not sampled. */
bool heap_sampled_take(const void *block);

/* ---- heap_report.c ---- */

/* Set before any block of an exact round is sent, which spares free a look at the round. */
extern bool heap_wants_all_frees;

/* The round, with this thread made ready for it; 0 if nothing is to be sent. */
uint32_t heap_round(void);

void heap_send_allocation(uint32_t round, enum heap_record type, const void *address, size_t size,
			  const struct opa_caller *caller);
void heap_send_failure(enum heap_pool pool);

/* Accounts for a request that heap_passes() stopped. @block is NULL if it failed. */
void heap_allocated(const void *block, size_t size, const struct opa_caller *caller);

/* For a block that heap_ignores() does not. The second gives a record to finish, or NULL. */
void heap_freeing(const void *block);
uint64_t *heap_open_free(const void *block);

/* Whether a request may go unrecorded. If so, the hooks are ready. */
HEAP_INLINE bool heap_passes(size_t size)
{
	if (!HEAP_LIKELY(size < heap_thread.left && opa_peek(&heap_link) == heap_thread.round))
		return false;
	heap_thread.left -= size + 1;
	return true;
}

HEAP_INLINE bool heap_ignores(const void *block)
{
	return HEAP_LIKELY(!__atomic_load_n(&heap_wants_all_frees, __ATOMIC_RELAXED) &&
			   !heap_may_be_sampled(block));
}

/* What last_block holds while a hook waits for the allocator. */
#define HEAP_NO_BLOCK ((const void *)&heap_link)

/* Accounts for what the allocator gave, unless it came through another hook. */
HEAP_INLINE void heap_settle(const void *block, size_t size, const struct opa_caller *caller)
{
	if (heap_thread.last_block == block)
		return;
	heap_thread.last_block = block;
	if (!block || !heap_passes(size))
		heap_allocated(block, size, caller);
}

#pragma GCC visibility pop

#endif
