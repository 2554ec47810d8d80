/*
 * The hooks of C++'s operators new and delete.
 *
 * The real operators run, so handlers and exceptions are theirs. Those of a C++ library call malloc
 * and free, which do the counting: new only leaves word of its caller. An allocator's own may go
 * round malloc, and are counted here if they did.
 *
 * Every form is declared with three words for arguments, which are passed on as they came.
 */
#include <dlfcn.h>
#include <link.h>

#include "heap.h"

#if __SIZEOF_SIZE_T__ == 8
#define SIZE "m"
#else
#define SIZE "j"
#endif
#define ALIGN "St11align_val_t"
#define NOTHROW "RKSt9nothrow_t"

enum {
	IS_ALIGNED = 1,
	IS_NOTHROW = 2,
};

/* clang-format off */
#define EACH_NEW(X, kind, code)							\
	X(kind, code SIZE, 0)							\
	X(kind##_nothrow, code SIZE NOTHROW, IS_NOTHROW)			\
	X(kind##_aligned, code SIZE ALIGN, IS_ALIGNED)				\
	X(kind##_aligned_nothrow, code SIZE ALIGN NOTHROW, IS_ALIGNED | IS_NOTHROW)
#define EACH_DELETE(X, kind, code)						\
	X(kind, code, 0)							\
	X(kind##_sized, code SIZE, 0)						\
	X(kind##_nothrow, code NOTHROW, 0)					\
	X(kind##_aligned, code ALIGN, 0)					\
	X(kind##_sized_aligned, code SIZE ALIGN, 0)				\
	X(kind##_aligned_nothrow, code ALIGN NOTHROW, 0)
#define NEWS(X) EACH_NEW(X, new_object, "_Znw") EACH_NEW(X, new_array, "_Zna")
#define DELETES(X) EACH_DELETE(X, delete_object, "_ZdlPv") EACH_DELETE(X, delete_array, "_ZdaPv")

#define NUMBER(name, symbol, flags) FORM_##name,
#define SYMBOL(name, symbol, flags) symbol,
enum form { NEWS(NUMBER) DELETES(NUMBER) NR_FORMS };
static const char *const symbols[NR_FORMS] = { NEWS(SYMBOL) DELETES(SYMBOL) };
/* clang-format on */

typedef void *new_t(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_t(void *block, uintptr_t second, uintptr_t third);

static void *nexts[NR_FORMS]; /* NULL if the program began without a C++ library */
static bool is_allocators[NR_FORMS], are_resolved;

/* The second call frees the message. */
static void clear_loader_error(void)
{
	if (dlerror())
		dlerror();
}

void heap_resolve_operators(void)
{
	const int saved = errno;

	if (__atomic_load_n(&are_resolved, __ATOMIC_ACQUIRE) || !heap_is_ready())
		return;
	heap_thread.is_muted = true;
	for (size_t form = 0; form < NR_FORMS && (!form || nexts[0]); form++) {
		nexts[form] = dlsym(RTLD_NEXT, symbols[form]);
		is_allocators[form] = heap_is_allocators((uintptr_t)nexts[form]);
	}
	clear_loader_error();
	heap_thread.is_muted = false;
	__atomic_store_n(&are_resolved, true, __ATOMIC_RELEASE);
	errno = saved;
}

HEAP_INLINE void *next_of(enum form form)
{
	if (!HEAP_LIKELY(__atomic_load_n(&are_resolved, __ATOMIC_ACQUIRE)))
		heap_resolve_operators();
	return nexts[form];
}

/* The operator of a C++ library that came with dlopen(), or NULL. */
static new_t *find_loaded(enum form form)
{
	const struct link_map *ours = NULL;
	void *found = NULL;
	Dl_info info;

	heap_thread.is_muted = true;
	dladdr1(&heap_link, &info, (void **)&ours, RTLD_DL_LINKMAP);
	for (const struct link_map *map = ours ? ours->l_next : NULL; map && !found;
	     map = map->l_next) {
		void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);

		if (library) {
			found = dlsym(library, symbols[form]);
			dlclose(library);
		}
	}
	clear_loader_error();
	heap_thread.is_muted = false;
	return (new_t *)found;
}

/* Does as a C++ library would, and leaves only a failure to the real one. */
static void *stand_in(enum form form, int flags, size_t size, uintptr_t second, uintptr_t third)
{
	void *block = flags & IS_ALIGNED ? aligned_alloc(second, size ?: 1) : malloc(size ?: 1);

	if (block)
		return block;

	new_t *real = find_loaded(form);

	if (!real && !(flags & IS_NOTHROW))
		abort();
	return real ? real(size, second, third) : NULL;
}

HEAP_INLINE void *make(enum form form, int flags, size_t size, uintptr_t second, uintptr_t third,
		       const struct opa_caller *caller)
{
	struct heap_request *request = &heap_thread.request;
	new_t *next = (new_t *)next_of(form);

	/* One form may be made of another. */
	if (request->caller.sp <= caller->sp || request->size != size)
		*request = (struct heap_request){ *caller, size, flags & IS_ALIGNED ? second : 1 };
	heap_thread.last_block = HEAP_NO_BLOCK;

	void *block = next ? next(size, second, third) : stand_in(form, flags, size, second, third);

	if (is_allocators[form])
		heap_settle(block, size, caller);
	request->caller.sp = 0;
	return block;
}

HEAP_INLINE void destroy(enum form form, void *block, uintptr_t second, uintptr_t third)
{
	delete_t *next = (delete_t *)next_of(form);

	if (!next) {
		free(block);
	} else if (!is_allocators[form] || heap_ignores(block)) {
		next(block, second, third);
	} else {
		heap_freeing(block);
		heap_thread.deleted = block;
		next(block, second, third);
		heap_thread.deleted = NULL;
	}
}

#define DEFINE_NEW(name, symbol, flags)                                              \
	new_t name __asm__(symbol);                                                  \
	HEAP_HOOK void *name(size_t size, uintptr_t second, uintptr_t third)         \
	{                                                                            \
		return make(FORM_##name, flags, size, second, third, &OPA_CALLER()); \
	}
#define DEFINE_DELETE(name, symbol, flags)                                  \
	delete_t name __asm__(symbol);                                      \
	HEAP_HOOK void name(void *block, uintptr_t second, uintptr_t third) \
	{                                                                   \
		destroy(FORM_##name, block, second, third);                 \
	}

NEWS(DEFINE_NEW)
DELETES(DEFINE_DELETE)
