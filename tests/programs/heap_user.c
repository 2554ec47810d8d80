/*
 * Uses the heap as each line of its input says, and answers with its own books:
 * "allocated-bytes allocations live-bytes". Its standard streams take nothing from the heap.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEP static __attribute__((noinline, noclone))
#define EXPECT(condition) ((condition) ? (void)0 : exit(__LINE__ % 100 + 100))
#define MAX_HELD 1000000
#define NR_THREADS 4

void free_sized(void *block, size_t size) __attribute__((weak));

static size_t allocated, allocations, live;
static void *held[MAX_HELD], *passed[2];
static size_t nr_held;
static volatile size_t too_much = SIZE_MAX / 2;

static void *got(void *block, size_t size)
{
	EXPECT(block);
	__atomic_add_fetch(&allocated, size, __ATOMIC_RELAXED);
	__atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&live, size, __ATOMIC_RELAXED);
	return block;
}

static void give(void *block, size_t size)
{
	__atomic_sub_fetch(&live, size, __ATOMIC_RELAXED);
	free(block);
}

STEP void family(void)
{
	void *block = got(realloc(NULL, 10), 10), *aligned;

	errno = EDOM;
	block = got(realloc(block, 5000), 5000);
	held[nr_held++] = got(reallocarray(block, 3, 7000), 21000);
	live -= 10 + 5000;
	give(got(calloc(7, 11), 77), 77);
	give(got(malloc(0), 0), 0); /* NOLINT(clang-analyzer-optin.portability.UnixAPI) */
	EXPECT(errno == EDOM);
	EXPECT(posix_memalign(&aligned, 256, 300) == 0);
	give(got(aligned, 300), 300);
	give(got(aligned_alloc(64, 640), 640), 640);
	give(got(memalign(128, 50), 50), 50);
	held[nr_held++] = got(valloc(100), 100);
	give(got(malloc(40 << 20), 40 << 20), 40 << 20);
	free_sized(got(malloc(33), 33), 33);
	live -= 33;
	free(NULL);
}

/* jemalloc has no pvalloc. */
STEP void libc_only(void)
{
	give(got(pvalloc(100), 100), 100);
	/* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI) */
	EXPECT(!realloc(got(malloc(9), 9), 0));
	live -= 9;
}

STEP void fail(void)
{
	void *kept = held[nr_held++] = got(malloc(1234), 1234), *aligned;

	EXPECT(!malloc(too_much) && errno == ENOMEM);
	EXPECT(!calloc(too_much, 4));
	EXPECT(!realloc(kept, too_much));
	EXPECT(!reallocarray(NULL, too_much, 4));
	EXPECT(posix_memalign(&aligned, 64, too_much));
}

STEP void hold(size_t count)
{
	while (count--)
		held[nr_held++] = got(malloc(100), 100);
}

STEP void drop(size_t count)
{
	while (count--)
		give(held[--nr_held], 100);
}

/* A period that a sampler with fixed gaps would keep in step with. */
STEP void small(void)
{
	give(got(malloc(24), 24), 24);
}

STEP void large(void)
{
	give(got(malloc(1000), 1000), 1000);
}

/* Each block is freed by whichever thread comes next, which then gets its address. */
STEP void *trade(void *count)
{
	for (size_t i = 0; i < *(size_t *)count; i++) {
		void *block = got(realloc(got(malloc(2000), 2000), 3000), 3000);
		void *other = __atomic_exchange_n(&passed[i % 2], block, __ATOMIC_ACQ_REL);

		__atomic_sub_fetch(&live, 2000, __ATOMIC_RELAXED);
		if (other)
			give(other, 3000);
	}
	return NULL;
}

static void run_threads(size_t count)
{
	pthread_t threads[NR_THREADS];

	for (size_t i = 0; i < NR_THREADS; i++)
		pthread_create(&threads[i], NULL, trade, &count);
	for (size_t i = 0; i < NR_THREADS; i++)
		pthread_join(threads[i], NULL);
}

STEP void in_child(size_t count)
{
	while (count--)
		held[nr_held++] = got(malloc(7), 7);
}

static void run_child(size_t count)
{
	int status = 0;

	if (fork() == 0) {
		drop(count);
		in_child(count);
		_exit(0);
	}
	EXPECT(wait(&status) > 0 && status == 0);
}

/* 34 pages in three calls, of which 20 stay. */
STEP void map(void)
{
	const size_t page = (size_t)getpagesize();
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	char *holed = mmap(NULL, 10 * page, PROT_READ, flags, -1, 0);
	char *moved = mmap(NULL, 8 * page - 1, PROT_READ, flags, -1, 0);
	const int fd = memfd_create("file", 0);
	char *file = mmap(NULL, page, PROT_READ, MAP_SHARED, fd, 0);

	EXPECT(munmap(holed + 4 * page, 2 * page) == 0 && munmap(holed, page) == 0);
	EXPECT(munmap(holed + 8 * page, 2 * page) == 0 && munmap(holed + 1, page) < 0);
	EXPECT(mmap(holed + page, page, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED);
	EXPECT(mremap(moved, 8 * page, 16 * page, MREMAP_MAYMOVE) != MAP_FAILED);
	EXPECT(mremap(file, page, 2 * page, MREMAP_MAYMOVE) != MAP_FAILED);
	EXPECT(mmap(NULL, too_much, PROT_READ, flags, -1, 0) == MAP_FAILED);
}

static void run_plugin(void)
{
	EXPECT(!dlerror());

	int (*run)(void) = (int (*)(void))dlsym(dlopen("plug.so", RTLD_NOW), "run");

	EXPECT(run && run() == 0);
}

STEP void early(void)
{
	passed[0] = malloc(4321);
}

/* This runs before any library's constructor. */
__attribute__((section(".preinit_array"), used)) static void (*const first)(void) = early;

static void obey(const char *word, size_t count, char **argv)
{
	if (!strcmp(word, "family"))
		family();
	else if (!strcmp(word, "libc"))
		libc_only();
	else if (!strcmp(word, "fail"))
		fail();
	else if (!strcmp(word, "hold"))
		hold(count);
	else if (!strcmp(word, "drop"))
		drop(count);
	else if (!strcmp(word, "large"))
		large();
	else if (!strcmp(word, "threads"))
		run_threads(count);
	else if (!strcmp(word, "fork"))
		run_child(count);
	else if (!strcmp(word, "map"))
		map();
	else if (!strcmp(word, "exec"))
		execv(argv[0], argv);
	else if (!strcmp(word, "crash"))
		raise(SIGKILL);
	else if (!strcmp(word, "plugin"))
		run_plugin();
	else
		while (count--)
			small(), large();
}

int main(int argc, char **argv)
{
	char line[64], *rest;

	(void)argc;
	setvbuf(stdin, NULL, _IONBF, 0);
	setvbuf(stdout, NULL, _IONBF, 0);
	passed[0] = NULL;
	while (fgets(line, sizeof(line), stdin)) {
		const char *word = strtok_r(line, " \n", &rest);

		obey(word, strtoul(rest, NULL, 10), argv);
		printf("%zu %zu %zu\n", allocated, allocations, live);
	}
	return 0;
}

#ifdef OWN_MALLOC
void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
	return __libc_malloc(size);
}
#endif
