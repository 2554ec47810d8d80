/* Spins in innermost(), which is inlined into between(), which is inlined into outermost(). */
#include <time.h>

#define INLINED static inline __attribute__((always_inline))

static volatile unsigned long sink;

INLINED void innermost(void)
{
	for (int i = 0; i < 1000000; i++)
		sink = sink * 31 + 7;
}

INLINED void between(void)
{
	innermost();
	sink = 1;
}

static __attribute__((noinline, noipa)) void outermost(void)
{
	between();
	sink = 2;
}

INLINED void caller(void)
{
	while (clock() < CLOCKS_PER_SEC / 4)
		outermost();
}

int main(void)
{
	caller();
	return 0;
}
