/*
 * Reads numbers, and takes that many page faults in touch().
 * A child, made for the first, does it.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((noinline, noipa)) void touch(volatile char *page)
{
	*page = 1;
}

int main(void)
{
	char *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char line[32];

	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("done");
	if (!fgets(line, sizeof(line), stdin))
		return 0;
	if (fork() > 0)
		return wait(NULL) < 0;
	do {
		for (long count = strtol(line, NULL, 10); count > 0; count--) {
			touch(page);
			madvise(page, 1, MADV_DONTNEED);
		}
		puts("done");
	} while (fgets(line, sizeof(line), stdin));
	return 0;
}
