/*
 * Spins under call chains of known shape: stacks SHAPE [NUMBER]. Link it with stacks_middle.c.
 * Every spin is in leaf(), and main() reaches each shape through run().
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noipa))
/* Stops the call before it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

void middle(void (*inner)(void));

static long ms = 150;
static volatile sig_atomic_t handled;

static int is_over(void)
{
	return clock() > ms * (CLOCKS_PER_SEC / 1000);
}

KEEP void leaf(void)
{
	do
		for (long i = 0; i < 1000000; i++)
			__asm__ volatile("" : "+r"(i));
	while (!is_over());
}

KEEP void deep(long kilobytes) /* NOLINT(misc-no-recursion) */
{
	volatile char pad[1000];

	pad[0] = 1;
	if (kilobytes > 1)
		deep(kilobytes - 1);
	else
		leaf();
	pad[1] = pad[0];
}

/* The compiler must describe this frame by expressions. */
KEEP void realigned(long size)
{
	volatile char line[64] __attribute__((aligned(256)));
	volatile char *room = alloca(size);

	room[0] = line[0] = 1;
	leaf();
	STAY();
}

KEEP int compare(const void *a, const void *b)
{
	leaf();
	return *(const int *)a - *(const int *)b;
}

KEEP void interrupted(int signal)
{
	const struct itimerspec soon = { .it_value.tv_nsec = 1000000 };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal };
	timer_t timer;

	timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer);
	timer_settime(timer, 0, &soon, NULL);
	while (!handled)
		;
}

KEEP void inner_handler(int signal)
{
	leaf();
	handled = signal;
}

KEEP void outer_handler(int signal)
{
	interrupted(SIGUSR1);
	handled = signal;
}

static void catch_signals(int flags)
{
	static char other_stack[1 << 16];

	sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof(other_stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = inner_handler, .sa_flags = flags },
		  NULL);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = outer_handler }, NULL);
}

KEEP void *thread_main(void *arg)
{
	leaf();
	return arg;
}

KEEP void calls_out(int to_vdso)
{
	struct timespec now;

	while (!is_over())
		for (int i = 0; i < 100000; i++)
			if (to_vdso)
				clock_gettime(CLOCK_MONOTONIC, &now);
			else
				handled = abs(i);
}

KEEP void run(const char *shape, long number)
{
	int pair[] = { 2, 1 };
	pthread_t thread;

	catch_signals(strcmp(shape, "other-stack") == 0 ? SA_ONSTACK : 0);
	if (strcmp(shape, "deep") == 0)
		deep(number);
	else if (strcmp(shape, "middle") == 0)
		middle(leaf);
	else if (strcmp(shape, "realigned") == 0)
		realigned(number);
	else if (strcmp(shape, "callback") == 0)
		qsort(pair, 2, sizeof(*pair), compare);
	else if (strcmp(shape, "signal") == 0 || strcmp(shape, "other-stack") == 0)
		interrupted(SIGUSR1);
	else if (strcmp(shape, "nested") == 0)
		interrupted(SIGUSR2);
	else if (strcmp(shape, "vdso") == 0 || strcmp(shape, "plt") == 0)
		calls_out(*shape == 'v');
	else if (pthread_create(&thread, NULL, thread_main, NULL) == 0)
		pthread_join(thread, NULL);
	STAY();
}

int main(int argc, char **argv)
{
	if (argc > 3)
		ms = strtol(argv[3], NULL, 10);
	run(argc > 1 ? argv[1] : "", argc > 2 ? strtol(argv[2], NULL, 10) : 1);
	STAY();
	return 0;
}
