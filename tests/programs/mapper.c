/*
 * mapper OFFSET FILE...: maps each file whole and runs the code at OFFSET for a few milliseconds,
 * so the file need not be one that the kernel or ld.so would load. With -DPAYLOAD it is that code.
 */
#ifdef PAYLOAD

__attribute__((noinline)) static int inner(int rounds)
{
	volatile int sum = 0;

	for (int i = 0; i < rounds; i++)
		sum = sum ^ i;
	return sum;
}

__attribute__((noinline)) static int middle(int rounds)
{
	volatile char *room = __builtin_alloca((unsigned int)rounds % 64 + 1);

	room[0] = 1;
	return inner(rounds) ^ room[0];
}

int payload(int rounds)
{
	return middle(rounds) ^ inner(rounds / 2);
}

#else

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++) {
		const int fd = open(argv[i], O_RDONLY);
		const size_t size = (size_t)lseek(fd, 0, SEEK_END);
		char *file = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);

		if (file == MAP_FAILED)
			return 1;

		int (*payload)(int) = (int (*)(int))(file + strtoul(argv[1], NULL, 0));

		for (clock_t end = clock() + CLOCKS_PER_SEC / 1000; clock() < end;)
			payload(50000);
		munmap(file, size);
		close(fd);
	}
	return 0;
}

#endif
