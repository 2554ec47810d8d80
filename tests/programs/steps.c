/*
 * Does what its arguments say, in order. Each kind of spin has a function of its own.
 *
 *	spin:MS  fork:MS  thread:MS  anon:MS	spin here, in a child, a thread or anonymous memory
 *	brief:N		run N programs of five milliseconds each, four at a time
 *	exec:PATH	become PATH, with the steps that are left
 *	leave		go on in a new thread, and end this one
 *	cpu:N		move to a CPU
 *	churn:N		map and unmap code at N addresses
 *	faults		take 9 page faults in bursts for each 1 taken slowly
 *	touch:N		take N page faults in fault_slowly(), five to a millisecond or fewer
 *	poke:N		the same in fault_in_bursts()
 *	say  wait	write a line; read one
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noipa))
#define ROUND 200000
#define SPINNER(name)                                   \
	KEEP void name(void)                            \
	{                                               \
		for (long i = 0; i < ROUND; i++)        \
			__asm__ volatile("" : "+r"(i)); \
	}

SPINNER(in_main)
SPINNER(in_child)
SPINNER(in_thread)
SPINNER(in_copy)

static char *self;

static long thread_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void spin(void (*round)(void), long ms)
{
	for (long end = thread_ms() + ms; thread_ms() < end;)
		round();
}

static void *spin_thread(void *ms)
{
	prctl(PR_SET_NAME, "spinner");
	spin(in_thread, (long)ms);
	return NULL;
}

static void spin_anonymously(long ms)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, (const void *)in_copy, 128);
	mprotect(page, 4096, PROT_READ | PROT_EXEC);
	__builtin___clear_cache(page, page + 128);
	spin((void (*)(void))page, ms);
}

static void run_brief(long count)
{
	for (long i = 0; i < count; i++) {
		if (i >= 4)
			wait(NULL);
		if (fork() == 0)
			_exit(execl(self, self, "spin:5", NULL));
	}
	while (wait(NULL) > 0)
		;
}

KEEP void fault_in_bursts(volatile char *page)
{
	*page = 1;
}

KEEP void fault_slowly(volatile char *page)
{
	*page = 1;
}

static void take_faults(void)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < 90000; i++) {
			fault_in_bursts(page);
			madvise(page, 4096, MADV_DONTNEED);
		}
		for (int i = 0; i < 10000; i++) {
			fault_slowly(page);
			madvise(page, 4096, MADV_DONTNEED);
			for (long j = 0; j < ROUND / 2; j++)
				__asm__ volatile("" : "+r"(j));
		}
	}
}

static void touch(void (*fault)(volatile char *page), long count)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long i = 0; i < count; i++) {
		fault(page);
		madvise(page, 4096, MADV_DONTNEED);
		if (i % 5 == 0)
			usleep(1000);
	}
}

static void churn_maps(long count)
{
	for (long i = 0; i < count; i++) {
		munmap(mmap((char *)0x100000000 + i * 8192, 4096, PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		       4096);
		if (i % 128 == 0)
			usleep(5000);
	}
}

static void move_to(long cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		exit(3);
}

static void *run(void *arg)
{
	for (char **step = arg; *step; step++) {
		char *value = *step, *name = strsep(&value, ":"), byte;
		long number = value ? strtol(value, NULL, 10) : 0;
		pthread_t thread;

		if (strcmp(name, "spin") == 0) {
			spin(in_main, number);
		} else if (strcmp(name, "fork") == 0) {
			if (fork() == 0) {
				spin(in_child, number);
				_exit(0);
			}
			wait(NULL);
		} else if (strcmp(name, "thread") == 0) {
			pthread_create(&thread, NULL, spin_thread, (void *)number);
			pthread_join(thread, NULL);
		} else if (strcmp(name, "anon") == 0) {
			spin_anonymously(number);
		} else if (strcmp(name, "brief") == 0) {
			run_brief(number);
		} else if (strcmp(name, "exec") == 0 && value) {
			*step = value;
			exit(execv(value, step));
		} else if (strcmp(name, "leave") == 0) {
			pthread_create(&thread, NULL, run, step + 1);
			pthread_exit(NULL);
		} else if (strcmp(name, "cpu") == 0) {
			move_to(number);
		} else if (strcmp(name, "churn") == 0) {
			churn_maps(number);
		} else if (strcmp(name, "faults") == 0) {
			take_faults();
		} else if (strcmp(name, "touch") == 0) {
			touch(fault_slowly, number);
		} else if (strcmp(name, "poke") == 0) {
			touch(fault_in_bursts, number);
		} else if (strcmp(name, "say") == 0) {
			dprintf(1, "done\n");
		} else if (strcmp(name, "wait") != 0 || read(0, &byte, 1) != 1) {
			exit(2);
		}
	}
	exit(0);
}

int main(int argc, char **argv)
{
	self = argv[0];
	return argc < 2 ? 2 : !run(argv + 1);
}
