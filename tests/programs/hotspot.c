/*
 * Spends its time in one known place, chosen by its argument, for tests of names. Built with
 * -DLIBRARY it is the library that holds the code; with -DWHOLE it is both parts in one.
 */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifndef SPIN
#define SPIN spin
#endif

void before(void);
void after(void);

#if defined(LIBRARY) || defined(WHOLE)
static volatile unsigned int sink;

__attribute__((noinline)) void before(void)
{
	__asm__ volatile("");
}

__attribute__((noinline)) static void SPIN(void)
{
	for (int i = 0; i < 1000000; i++)
		sink += 1;
}

__attribute__((noinline)) void after(void)
{
	SPIN();
	sink = 0;
}
#endif

#ifndef LIBRARY
static void call_often(void)
{
	for (int i = 0; i < 1000000; i++)
		before();
}

static void read_clock(void)
{
	struct timespec now;

	for (int i = 0; i < 100000; i++)
		clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

/* Usage: hotspot spin|call|clock [SHELL-COMMAND to run first] */
int main(int argc, char **argv)
{
	if (argc < 2 || (argc > 2 && system(argv[2]) != 0))
		return 1;
	while (clock() < CLOCKS_PER_SEC / 5) {
		if (strcmp(argv[1], "call") == 0)
			call_often();
		else if (strcmp(argv[1], "clock") == 0)
			read_clock();
		else
			after();
	}
	return 0;
}
#endif
