/*
 * Splits its time between two functions as STEADY : GROWING, which the build sets.
 * Usage: shifting ROUNDS. With -DCLONE, growing() has the name that a compiler's clone would have.
 */
#include <stdlib.h>

#define KEEP __attribute__((noinline, noipa))
#define STEADY 3
#ifndef GROWING
#define GROWING 1
#endif

#ifdef CLONE
unsigned long growing(long n) __asm__("growing.constprop.0");
#endif

static inline __attribute__((always_inline)) unsigned long burn(long n)
{
	unsigned long x = 1;

	for (long i = 0; i < n; i++) {
		x = x * 6364136223846793005UL + 1;
		__asm__ volatile("" : "+r"(x));
	}
	return x;
}

KEEP unsigned long steady(long n)
{
	return burn(STEADY * n);
}

KEEP unsigned long growing(long n)
{
	return burn(GROWING * n);
}

int main(int argc, char **argv)
{
	unsigned int seed = 1;

	for (long rounds = argc > 1 ? atol(argv[1]) : 1; rounds > 0; rounds--) {
		/* A varying length keeps the loop out of step with the sampling timer. */
		const long n = 20000 + rand_r(&seed) % 40000;

		steady(n);
		growing(n);
	}
	return 0;
}
