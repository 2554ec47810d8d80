/*
 * A preloaded allocator that fails one allocation: of the malloc family, or a mapping.
 *
 * $SCARCE names a file that holds a struct order, which every process of a command shares. With no
 * victim, the file gets a list of the distinct call stacks that allocate. Only our own allocations
 * count: all of a program below the order's folder, and in any other those that a library below
 * that folder makes, itself or through the C library.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#define NR_SLOTS 16384
#define KEY_DEPTH 8
#define FULL_DEPTH 24
#define MAX_VARIABLES 128
#define NEXT(name)                                                             \
	({                                                                     \
		static __typeof__(name) *next_;                                \
		next_ ?: (next_ = (__typeof__(next_))dlsym(RTLD_NEXT, #name)); \
	})

/* test_allocations.py has the same layout. */
struct order {
	char folder[256];
	uint64_t victim_stack, victim_number; /* one of the two, or neither */
	uint64_t count, has_failed;
	char trace[4096]; /* of the one that failed: a line of "FILE OFFSET SYMBOL" a frame */
	uint64_t stacks[NR_SLOTS];
};

struct stack {
	uintptr_t frames[FULL_DEPTH];
	int depth, room;
};

static struct order *order;
static bool is_our_program;
static char program[512], order_variable[512], preload_variable[512];
static __thread __attribute__((tls_model("initial-exec"))) bool is_inside;

static bool is_ours(const char *path)
{
	return strncmp(path, order->folder, strlen(order->folder)) == 0;
}

__attribute__((constructor)) static void take_order(void)
{
	const char *path = getenv("SCARCE");
	const int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
	Dl_info self;

	if (fd < 0)
		return;

	void *shared = mmap(NULL, sizeof(*order), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	close(fd);
	if (shared == MAP_FAILED || readlink("/proc/self/exe", program, sizeof(program) - 1) < 0 ||
	    !dladdr(&order, &self))
		abort();
	snprintf(order_variable, sizeof(order_variable), "SCARCE=%s", path);
	snprintf(preload_variable, sizeof(preload_variable), "LD_PRELOAD=%s", self.dli_fname);
	order = shared;
	is_our_program = is_ours(program);
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *data)
{
	struct stack *stack = data;

	if (stack->depth >= 0)
		stack->frames[stack->depth] = _Unwind_GetIP(context) - 1;
	return ++stack->depth < stack->room ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* It leaves out should_fail() and the function that called that. */
static inline __attribute__((always_inline)) struct stack walk(int room)
{
	struct stack stack = { .depth = -2, .room = room };

	_Unwind_Backtrace(add_frame, &stack);
	return stack;
}

static bool find_file(uintptr_t address, Dl_info *info)
{
	return dladdr((void *)address, info); /* NOLINT(performance-no-int-to-ptr) */
}

struct search {
	uintptr_t address;
	const char *path;
};

static int note_if_holder(struct dl_phdr_info *file, size_t size, void *data)
{
	struct search *search = data;

	(void)size;
	for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum;
	     part++)
		if (part->p_type == PT_LOAD &&
		    search->address - file->dlpi_addr - part->p_vaddr < part->p_memsz)
			search->path = file->dlpi_name;
	return search->path != NULL;
}

/* dladdr() would search the symbols too, which takes long in a large library. */
static bool is_by_our_library(const struct stack *stack)
{
	for (int i = 0; i < stack->depth; i++) {
		struct search search = { stack->frames[i], NULL };

		if (!dl_iterate_phdr(note_if_holder, &search))
			return false;
		if (!strstr(search.path, "/libc.so") && !strstr(search.path, "/ld-linux"))
			return is_ours(search.path);
	}
	return false;
}

/* Of places within pages, which do not depend on where a file is loaded. */
static uint64_t key_of(const struct stack *stack)
{
	uint64_t key = 0;

	for (int i = 0; i < stack->depth; i++) {
		key = (key ^ (stack->frames[i] & 0xfff)) * UINT64_C(0x9e3779b97f4a7c15);
		key ^= key >> 32;
	}
	return key | 1;
}

static void list(uint64_t key)
{
	for (uint64_t i = 0, found = 0; i < NR_SLOTS; i++, found = 0)
		if (__atomic_compare_exchange_n(&order->stacks[(key / 2 + i) % NR_SLOTS], &found,
						key, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED) ||
		    found == key)
			return;
	abort();
}

/* The loader knows the program only by the name that it was called by. */
static const char *path_of(const Dl_info *info)
{
	return strcmp(info->dli_fname, program_invocation_name) ? info->dli_fname : program;
}

static void describe(const struct stack *stack)
{
	size_t used = 0;
	Dl_info info;

	for (int i = 0; i < stack->depth && used < sizeof(order->trace); i++)
		if (find_file(stack->frames[i], &info))
			used += (size_t)snprintf(order->trace + used, sizeof(order->trace) - used,
						 "%s %#zx %s\n", path_of(&info),
						 stack->frames[i] - (uintptr_t)info.dli_fbase,
						 info.dli_sname ?: "?");
}

static bool is_victim(const struct stack *stack)
{
	if (!is_our_program && !is_by_our_library(stack))
		return false;

	const uint64_t number = __atomic_add_fetch(&order->count, 1, __ATOMIC_RELAXED);

	if (order->victim_number)
		return number == order->victim_number;
	if (order->victim_stack)
		return key_of(stack) == order->victim_stack;
	list(key_of(stack));
	return false;
}

static __attribute__((noinline)) bool should_fail(void)
{
	if (!order || is_inside || __atomic_load_n(&order->has_failed, __ATOMIC_RELAXED))
		return false;
	is_inside = true;

	const int saved = errno;
	struct stack stack =
		order->victim_number && is_our_program ? (struct stack){ 0 } : walk(KEY_DEPTH);
	const bool fails =
		is_victim(&stack) && !__atomic_exchange_n(&order->has_failed, 1, __ATOMIC_RELAXED);

	if (fails) {
		stack = walk(FULL_DEPTH);
		describe(&stack);
	}
	errno = fails ? ENOMEM : saved;
	is_inside = false;
	return fails;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
void *malloc(size_t size)
{
	return should_fail() ? NULL : NEXT(malloc)(size);
}

void *calloc(size_t count, size_t size)
{
	return should_fail() ? NULL : NEXT(calloc)(count, size);
}

void *realloc(void *block, size_t size)
{
	return size && should_fail() ? NULL : NEXT(realloc)(block, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return should_fail() ? NULL : NEXT(aligned_alloc)(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
	return should_fail() ? ENOMEM : NEXT(posix_memalign)(block, alignment, size);
}

void *mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
	return should_fail() ? MAP_FAILED : NEXT(mmap)(at, size, protection, flags, fd, offset);
}

/* Agents make their mappings this way. */
long syscall(long number, ...)
{
	va_list list;
	long words[6];

	va_start(list, number);
	for (size_t i = 0; i < 6; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_mmap && should_fail())
		return -1;
	return NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

/* The collector gives its helpers a bare environment. */
int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
		const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])
{
	char *more[MAX_VARIABLES + 3] = { order_variable, preload_variable };
	size_t count = 0;

	for (; envp[count] && count < MAX_VARIABLES; count++)
		more[2 + count] = envp[count];
	return NEXT(posix_spawn)(pid, path, actions, attributes, argv,
				 order && !envp[count] ? more : envp);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
