/*
 * A program of 1,024 functions with frames of 32 to 536 bytes, and as many stacks as one likes.
 *
 *	maze spin SECONDS		 works at the ends of paths of 12 to 36 calls
 *	maze marks COUNT STACKS		 calls getsid COUNT times, from that many distinct stacks
 *	maze processes COUNT		 has that many children at once, each with a mark
 *	maze binaries COUNT FOLDER	 runs FOLDER/0 and so on, each with a mark
 */
#define _GNU_SOURCE
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NR_ROOMS 1024
#define MARK_DEPTH 12 /* two bits of the path each */

typedef uint64_t room_function(uint64_t path, unsigned int depth);

static room_function *const rooms[NR_ROOMS];
static unsigned int spins;

static inline __attribute__((always_inline)) uint64_t work(uint64_t value)
{
	if (!spins)
		return (uint64_t)syscall(SYS_getsid, 0);
	for (unsigned int i = 0; i < spins; i++)
		value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
	return value;
}

/* A room's name is its number in octal. Each has four doors. */
#define ROOM(name)                                                                            \
	static __attribute__((noipa)) uint64_t room_##name(uint64_t path, unsigned int depth) \
	{                                                                                     \
		volatile uint64_t frame[2 + (name) % 64];                                     \
		const size_t next = ((size_t)(name)*37 + path % 4 * 101 + 1) % NR_ROOMS;      \
                                                                                              \
		frame[0] = depth ? rooms[next](path / 4, depth - 1) : work(path + 1);         \
		return frame[0];                                                              \
	}
#define ADDRESS(name) room_##name,
/* clang-format off */
#define EACH_8(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7)
#define EACH_64(f, n) EACH_8(f, n##0) EACH_8(f, n##1) EACH_8(f, n##2) EACH_8(f, n##3) \
	EACH_8(f, n##4) EACH_8(f, n##5) EACH_8(f, n##6) EACH_8(f, n##7)
#define EACH_512(f, n) EACH_64(f, n##0) EACH_64(f, n##1) EACH_64(f, n##2) EACH_64(f, n##3) \
	EACH_64(f, n##4) EACH_64(f, n##5) EACH_64(f, n##6) EACH_64(f, n##7)
#define EACH_ROOM(f) EACH_512(f, 00) EACH_512(f, 01)
/* clang-format on */

EACH_ROOM(ROOM)

static room_function *const rooms[NR_ROOMS] = { EACH_ROOM(ADDRESS) };

static uint64_t draw(void)
{
	static uint64_t serial;
	uint64_t number = serial += UINT64_C(0x9e3779b97f4a7c15);

	number = (number ^ number >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	number = (number ^ number >> 27) * UINT64_C(0x94d049bb133111eb);
	return number ^ number >> 31;
}

/* As in real programs, most paths are rare: the Nth is taken in proportion to 1/N. */
static void spin(long seconds)
{
	for (spins = 10000; clock() < seconds * CLOCKS_PER_SEC;) {
		const uint64_t magnitude = UINT64_C(1) << draw() % 16;
		const uint64_t rank = magnitude + draw() % magnitude;

		rooms[0](rank * UINT64_C(0x9e3779b97f4a7c15), 12 + rank % 25);
	}
}

static void marks(long count, long stacks)
{
	for (long i = 0; i < count; i++)
		rooms[0]((uint64_t)(i % stacks), MARK_DEPTH);
}

static int processes(long count)
{
	int until[2], status = 0;

	if (pipe(until) < 0)
		return 1;
	for (pid_t child; count--;) {
		if ((child = fork()) < 0)
			return 1;
		if (child)
			continue;
		close(until[1]);
		marks(1, 1);
		_exit(read(until[0], &status, 1) != 0);
	}
	close(until[1]);
	while (!status && wait(&status) > 0)
		continue;
	return status != 0;
}

static int binaries(long count, const char *folder)
{
	char path[4096], *const arguments[] = { path, "marks", "1", "1", NULL };
	int status = 0;

	for (pid_t child; !status && count--;) {
		snprintf(path, sizeof(path), "%s/%ld", folder, count);
		if (posix_spawn(&child, path, NULL, NULL, arguments, environ) != 0 ||
		    waitpid(child, &status, 0) < 0)
			return 1;
	}
	return status != 0;
}

int main(int argc, char **argv)
{
	const long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;

	if (argc == 3 && strcmp(argv[1], "spin") == 0)
		spin(count);
	else if (argc == 4 && strcmp(argv[1], "marks") == 0)
		marks(count, strtol(argv[3], NULL, 10) ?: 1);
	else if (argc == 3 && strcmp(argv[1], "processes") == 0)
		return processes(count);
	else if (argc == 4 && strcmp(argv[1], "binaries") == 0)
		return binaries(count, argv[3]);
	else
		return 2;
	return 0;
}
