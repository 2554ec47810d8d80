/*
 * Finding the definitions that the hooks stand before.
 *
 * The first call may come before any constructor, and from within the allocator, under its locks.
 * So only names that libc has are looked up then: a failed dlsym() allocates.
 */
#include <dlfcn.h>
#include <link.h>

#include "heap.h"

static void first_free(void *block)
{
	if (heap_is_ready())
		heap_next.free(block);
}

struct heap_next heap_next = { .free = first_free };
bool heap_is_resolved, heap_has_begun, heap_has_own_malloc;
static uintptr_t allocator_start, allocator_size;

bool heap_is_allocators(uintptr_t address)
{
	return address - allocator_start < allocator_size;
}

static int find_allocator(struct dl_phdr_info *info, size_t size, void *data)
{
	(void)size, (void)data;
	for (size_t i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
		const uintptr_t start = info->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD &&
		    (uintptr_t)heap_next.malloc - start < segment->p_memsz) {
			allocator_start = start;
			allocator_size = segment->p_memsz;
			return 1;
		}
	}
	return 0;
}

#define FIND(member, name) (heap_next.member = (__typeof__(heap_next.member))dlsym(RTLD_NEXT, name))

/* Threads that race here all store the same. */
bool heap_resolve(void)
{
	const int saved = errno;

	if (heap_thread.is_muted)
		return false;
	heap_thread.is_muted = true;
	FIND(malloc, "malloc");
	FIND(free, "free");
	FIND(calloc, "calloc");
	FIND(realloc, "realloc");
	FIND(posix_memalign, "posix_memalign");
	FIND(aligned_alloc, "aligned_alloc");
	FIND(memalign, "memalign");
	FIND(valloc, "valloc");
	FIND(pvalloc, "pvalloc");
	FIND(mmap, "mmap64");
	FIND(munmap, "munmap");
	FIND(mremap, "mremap");
	dl_iterate_phdr(find_allocator, NULL);
	heap_thread.is_muted = false;
	__atomic_store_n(&heap_is_resolved, true, __ATOMIC_RELEASE);
	errno = saved;
	return true;
}

/* A program that only takes malloc's address may have a stub for it, with an undefined symbol. */
static bool has_own_malloc(void)
{
	const ElfW(Sym) *symbol = NULL;
	Dl_info theirs, ours;

	return dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &theirs, (void **)&symbol, RTLD_DL_SYMENT) &&
	       symbol && symbol->st_shndx != SHN_UNDEF && dladdr(&heap_link, &ours) &&
	       theirs.dli_fbase != ours.dli_fbase;
}

/* Later, a dlsym() could clear an error that the program has yet to ask dlerror() for. */
static __attribute__((constructor)) void begin(void)
{
	const int saved = errno;

	heap_is_ready();
	heap_resolve_operators();
	heap_has_own_malloc = has_own_malloc();
	heap_has_begun = true;
	heap_round();
	errno = saved;
}
