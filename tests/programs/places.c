/*
 * Says where its variables are and what its stack is, in the file "places", for keeper.c. Two
 * callers then touch 100 and 200 pages through one function. With an argument it names some
 * generated code too, and prints its pid. With -DLIBRARY it is its library.
 */
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "pages.h"

#define APART __attribute__((noinline, noclone))

void tell_of_library(FILE *out);

static void tell(FILE *out, const char *label, const void *address)
{
	fprintf(out, "data %s %p\n", label, address);
}

#ifdef LIBRARY

static long library_data[4] = { 1 };
static char library_bss[1 << 20];

void tell_of_library(FILE *out)
{
	tell(out, "library_data+8", &library_data[1]);
	tell(out, "library_bss+1048575", &library_bss[sizeof(library_bss) - 1]);
}

#else

long program_data[4] = { 1 };
static char program_bss[1 << 20];

/* A variable of one byte, with room after it that is no variable's. */
__asm__(".pushsection .data\n.type tiny, %object\ntiny: .byte 1\n.size tiny, 1\n.skip 15\n"
	".globl tiny\n.popsection");
extern char tiny[];

APART static void tell_of_stack(FILE *out)
{
	void *addresses[3] = { 0 };

	backtrace(addresses, 3);
	fprintf(out, "stack %p %p %p\n", addresses[0], addresses[1], addresses[2]);
}

static void tell_of_generated_code(FILE *out)
{
	char *code = mmap(NULL, 64, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "we");

	if (!map || code == MAP_FAILED)
		exit(1);
	fprintf(map, "%jx 40 compiled\n", (uintmax_t)(uintptr_t)code);
	fclose(map);
	fprintf(out, "code %p\n", (void *)code);
	printf("%d\n", getpid());
}

APART static void tell_all(int is_jit)
{
	FILE *out = fopen("places", "we");
	char *heap = malloc(16);

	if (!out)
		exit(1);
	tell(out, "program_data+24", &program_data[3]);
	tell(out, "program_bss+0", program_bss);
	tell(out, "program_bss+1048575", &program_bss[sizeof(program_bss) - 1]);
	tell(out, "tiny+0", tiny);
	tell(out, "none", tiny + 1);
	tell(out, "none", heap);
	tell(out, "none", &out);
	tell_of_library(out);
	tell_of_stack(out);
	if (is_jit)
		tell_of_generated_code(out);
	fclose(out);
	free(heap);
}

APART static void touch(volatile char *pages, long first, long end)
{
	const long size = getpagesize();

	for (long page = first; page < end; page++)
		pages[page * size] = 1;
}

APART static void few(char *pages)
{
	touch(pages, 0, 100);
}

APART static void many(char *pages)
{
	touch(pages, 100, ANON_PAGES);
}

int main(int argc, char **argv)
{
	char *pages =
		mmap((void *)ANON_START, ANON_PAGES * (size_t)getpagesize(), PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	if (pages == MAP_FAILED || prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) < 0)
		return 1;
	(void)argv;
	tell_all(argc > 1);
	few(pages);
	many(pages);
	return 0;
}

#endif
