/*
 * allocs MILLIONS [HELD]: a tight loop of malloc and free. With HELD, that many blocks of 16 to
 * 1039 bytes are live, and a random one is replaced at each turn. Without, one of 64 comes and
 * goes.
 */
#include <stdint.h>
#include <stdlib.h>

#define MAX_HELD 65536

static char *volatile held[MAX_HELD];

static __attribute__((noinline)) void replace(long turns, uint32_t count)
{
	for (uint64_t random = 1; turns--;) {
		random = random * UINT64_C(6364136223846793005) + 1;

		const uint64_t slot = (random >> 32) * count >> 32;

		free(held[slot]);
		held[slot] = malloc(16 + (random >> 22) % 1024);
		held[slot][0] = 1;
	}
}

static __attribute__((noinline)) void repeat(long turns)
{
	while (turns--) {
		held[0] = malloc(64);
		free(held[0]);
	}
}

int main(int argc, char **argv)
{
	const long turns = (argc > 1 ? strtol(argv[1], NULL, 10) : 1) * 1000000;
	const unsigned long count = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;

	if (count > MAX_HELD)
		return 1;
	if (count)
		replace(turns, (uint32_t)count);
	else
		repeat(turns);
	return 0;
}
