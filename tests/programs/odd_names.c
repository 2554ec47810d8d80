/* Spends 50 ms of CPU time under each of several names that are awkward to show. */
#include <time.h>

#define SPIN(function, symbol)                                                    \
	static void function(void) __asm__(symbol);                               \
	__attribute__((noinline, no_icf)) static void function(void)              \
	{                                                                         \
		for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;) \
			for (volatile int i = 0; i < 200000; i++)                 \
				;                                                 \
	}

SPIN(in_cxx, "_ZN3geo4areaEid")
SPIN(in_old_rust, "_ZN4demo3old17h0123456789abcdefE")
SPIN(in_new_rust, "_RNvCs1234_4demo3new")
SPIN(in_formula, "formula")

int main(void)
{
	in_cxx();
	in_old_rust();
	in_new_rust();
	in_formula();
	return 0;
}
