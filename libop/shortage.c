#include "libop/shortage.h"

#include <dlfcn.h>
#include <stdatomic.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

static const char *program_name;
static _Atomic pid_t mortal;
static atomic_bool has_failed;
static struct op_last_will *newest;

void op_shortage_is_fatal(const char *program)
{
	program_name = program;
	mortal = getpid();
}

void op_shortage_is_survived(void)
{
	mortal = 0;
}

bool op_shortage_take(void)
{
	return atomic_exchange(&has_failed, false);
}

void op_last_will_add(struct op_last_will *will, void (*run)(struct op_last_will *will))
{
	*will = (struct op_last_will){ run, newest };
	newest = will;
}

void op_last_will_drop(struct op_last_will *will)
{
	struct op_last_will **link = &newest;

	while (*link && *link != will)
		link = &(*link)->older;
	if (*link)
		*link = will->older;
}

#if !SANITIZED

/* Only the first thread to come here speaks. Another may hold the lock of stderr. */
static _Noreturn void end(void)
{
	static atomic_flag is_ending = ATOMIC_FLAG_INIT;
	char line[128];

	while (atomic_flag_test_and_set(&is_ending))
		pause();
	for (struct op_last_will *will = newest; will; will = will->older)
		will->run(will);
	snprintf(line, sizeof(line),
		 "%s: out of memory; free some, or raise this process's limit\n", program_name);
	(void)!write(STDERR_FILENO, line, strlen(line));
	_exit(EXIT_FAILURE);
}

static void *checked(void *block)
{
	static _Thread_local bool is_in_will;

	if (block)
		return block;
	has_failed = true;
	if (!is_in_will && mortal == getpid()) {
		is_in_will = true;
		end();
	}
	return NULL;
}

/* The loader allocates before any constructor runs. Before glibc 2.34, so does dlsym() itself. */
static void *find(void *_Atomic *known, const char *name)
{
	static _Thread_local volatile bool is_looking;

	if (!is_looking) {
		is_looking = true;
		*known = dlsym(RTLD_NEXT, name);
		is_looking = false;
	}
	return *known;
}

/* The C library's function, or that of a preloaded allocator. */
#define NEXT(name)                                                                       \
	({                                                                               \
		static void *_Atomic known;                                              \
		(__typeof__(&(name)))(atomic_load_explicit(&known, memory_order_relaxed) \
					      ?: find(&known, #name));                   \
	})
#define EXPORTED __attribute__((used, visibility("default")))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
EXPORTED void *malloc(size_t size)
{
	__auto_type next = NEXT(malloc);

	return next ? checked(next(size ?: 1)) : NULL;
}

EXPORTED void *calloc(size_t count, size_t size)
{
	__auto_type next = NEXT(calloc);

	return next ? checked(count && size ? next(count, size) : next(1, 1)) : NULL;
}

EXPORTED void *realloc(void *block, size_t size)
{
	__auto_type next = NEXT(realloc);
	void *moved = next ? next(block, size) : NULL;

	return next && size ? checked(moved) : moved;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#endif
