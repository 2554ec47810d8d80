/* The hooks of anonymous mappings. Those of the allocator are counted as its blocks instead. */
#undef _FILE_OFFSET_BITS /* mmap is to keep its own name */
#undef _TIME_BITS

#include <stdarg.h>
#include <sys/mman.h>

#include "heap.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */

static uint32_t round_for(const struct opa_caller *caller)
{
	return heap_is_allocators(caller->pc) ? 0 : heap_round();
}

static size_t whole_pages(size_t size)
{
	const size_t page = (size_t)getpagesize();

	return (size + page - 1) & -page;
}

static struct heap_unmapping *open_unmapping(uint32_t round)
{
	return opa_reserve(&heap_link, round, HEAP_UNMAP, sizeof(struct heap_unmapping));
}

static void close_unmapping(struct heap_unmapping *record, const void *at, size_t size,
			    uint32_t mover)
{
	if (record) {
		*record = (struct heap_unmapping){ (uintptr_t)at, whole_pages(size), mover, 0 };
		opa_commit(record);
	}
}

static void *map(void *at, size_t size, int protection, int flags, int fd, off64_t offset,
		 const struct opa_caller *caller)
{
	if (!heap_is_ready()) {
		errno = ENOMEM;
		return MAP_FAILED;
	}

	const uint32_t round = flags & (MAP_ANONYMOUS | MAP_FIXED) ? round_for(caller) : 0;
	void *start = heap_next.mmap(at, size, protection, flags, fd, offset);

	if (!round)
		return start;
	if (!(flags & MAP_ANONYMOUS)) {
		if (start != MAP_FAILED)
			close_unmapping(open_unmapping(round), start, size, 0);
	} else if (start == MAP_FAILED) {
		heap_send_failure(HEAP_POOL_MMAP);
	} else {
		heap_send_allocation(round, HEAP_MAP, start, whole_pages(size), caller);
	}
	return start;
}

HEAP_HOOK void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
	return map(at, size, protection, flags, fd, offset, &OPA_CALLER());
}

HEAP_HOOK void *mmap64(void *at, size_t size, int protection, int flags, int fd, off64_t offset)
{
	return map(at, size, protection, flags, fd, offset, &OPA_CALLER());
}

HEAP_HOOK int munmap(void *at, size_t size)
{
	if (!heap_is_ready())
		return 0;

	struct heap_unmapping *record = open_unmapping(round_for(&OPA_CALLER()));
	const int rc = heap_next.munmap(at, size);

	close_unmapping(record, rc ? NULL : at, size, 0);
	return rc;
}

HEAP_HOOK void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
	const struct opa_caller caller = OPA_CALLER();
	va_list rest;

	va_start(rest, flags);

	void *wanted = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;

	va_end(rest);
	if (!heap_is_ready()) {
		errno = ENOMEM;
		return MAP_FAILED;
	}

	const uint32_t round = round_for(&caller);
	struct heap_unmapping *record = open_unmapping(round);
	void *start = heap_next.mremap(old, old_size, size, flags, wanted);

	close_unmapping(record, start == MAP_FAILED ? NULL : old,
			flags & MREMAP_DONTUNMAP ? 0 : old_size, heap_thread.tid);
	if (round && start == MAP_FAILED)
		heap_send_failure(HEAP_POOL_MMAP);
	else if (round)
		heap_send_allocation(round, HEAP_REMAP, start, whole_pages(size), &caller);
	return start;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
