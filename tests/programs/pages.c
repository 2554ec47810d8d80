/*
 * Takes a known number of page faults in each kind of mapping, each kind in a function of its own.
 * "pages" does one round. "pages -" prints an empty line when it is ready, and does a round for
 * each empty line that it reads. At the end both fork one child, which exits at once.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "pages.h"

#define HEAP_PAGES 100
#define STACK_PAGES 40
#define FILE_PAGES 200

#define TOUCHER(name)                                                               \
	__attribute__((noipa)) static void name(volatile char *start, size_t count) \
	{                                                                           \
		for (size_t i = 0; i < count; i++)                                  \
			start[i * page] = 1;                                        \
		need(madvise((void *)start, count *page, MADV_DONTNEED) == 0);      \
	}

static size_t page;
static char *heap, *stack, *anon, *file;

static void need(int condition)
{
	if (!condition) {
		perror("pages");
		exit(1);
	}
}

TOUCHER(touch_heap)
TOUCHER(touch_stack)
TOUCHER(touch_anon)
TOUCHER(touch_file)

static char *page_of(void *address)
{
	return (char *)address - (uintptr_t)address % page;
}

static void map_all(void)
{
	int fd = open("pages.data", O_RDWR | O_CREAT, 0666);

	page = (size_t)getpagesize();
	need(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
	need(fd >= 0 && ftruncate(fd, (off_t)(FILE_PAGES * page)) == 0);
	/* The kernel calls the heap by its name only from its second growth. */
	sbrk((intptr_t)page);
	heap = page_of(sbrk((intptr_t)((HEAP_PAGES + 1) * page))) + page;
	/* Beyond the stack's first size, so that it has to grow. */
	stack = page_of(__builtin_frame_address(0)) - (STACK_PAGES + 40) * page;
	anon = mmap((void *)ANON_START, ANON_PAGES * page, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	file = mmap(NULL, FILE_PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	need(anon != MAP_FAILED && file != MAP_FAILED);
}

static void touch_all(void)
{
	touch_heap(heap, HEAP_PAGES);
	touch_stack(stack, STACK_PAGES);
	touch_anon(anon, ANON_PAGES);
	touch_file(file, FILE_PAGES);
}

int main(int argc, char **argv)
{
	(void)argv;
	map_all();
	if (argc == 1)
		touch_all();
	else
		for (char byte = '\n'; write(1, &byte, 1) == 1 && read(0, &byte, 1) == 1;)
			touch_all();
	if (fork() == 0)
		_exit(0);
	need(wait(NULL) > 0);
	return 0;
}
