/*
 * Takes a known number of page faults in each kind of task. It prints the id of its second thread,
 * and waits for a byte or the end of its input. Then that thread takes 1000 faults and ends, a
 * thread started only now takes 2000, a child 4000 and the first thread 500. It prints "done", and
 * waits for the end of its input.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void need(int condition)
{
	if (!condition) {
		perror("faulters");
		exit(1);
	}
}

static void touch(size_t count)
{
	const size_t page = (size_t)getpagesize();
	volatile char *start = mmap(NULL, count * page, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	need(start != MAP_FAILED);
	for (size_t i = 0; i < count; i++)
		start[i * page] = 1;
	munmap((void *)start, count * page);
}

static void *early(void *unused)
{
	dprintf(STDOUT_FILENO, "%ld\n", syscall(SYS_gettid));
	getchar();
	touch(1000);
	return unused;
}

static void *late(void *unused)
{
	touch(2000);
	return unused;
}

static void run_thread(void *(*body)(void *))
{
	pthread_t thread;

	need(pthread_create(&thread, NULL, body, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

int main(void)
{
	need(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
	run_thread(early);
	run_thread(late);
	if (fork() == 0) {
		touch(4000);
		_exit(0);
	}
	need(wait(NULL) > 0);
	touch(500);
	dprintf(STDOUT_FILENO, "done\n");
	while (getchar() != EOF)
		continue;
	return 0;
}
