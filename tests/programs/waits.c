/*
 * Threads that wait in known ways. Each prints "NAME TID NANOSECONDS", timed by itself.
 *
 *	waits mutex	one waits 1.5 s for a mutex, and another sleeps on one CPU after another
 *	waits reasons	one thread for each reason to leave a CPU
 *	waits stuck	one waits for a mutex until standard input ends
 *	waits storm	two pass a byte to and fro for each byte of standard input
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define MSEC 1000000LL
#define ROUNDS 20

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int waiter_tid, has_yielded;
static int there[2], back[2];

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * MSEC + time.tv_nsec;
}

/* Without stdio's lock: two threads that end together would add a wait for it to the known ones. */
static void tell(const char *name, long long began)
{
	const long long length = now() - began;
	char line[64];
	const int size = snprintf(line, sizeof(line), "%s %d %lld\n", name, gettid(), length);

	if (write(STDOUT_FILENO, line, (size_t)size) != size)
		exit(1);
}

static NOINLINE void spin(long long length)
{
	for (const long long end = now() + length; now() < end;)
		for (volatile int i = 0; i < 10000; i++)
			;
}

static void move_to(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static pthread_t start(void *(*run)(void *), const char *name)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, NULL))
		exit(1);
	pthread_setname_np(thread, name);
	return thread;
}

static void wait_until_asleep(void)
{
	char path[64], line[512] = "";

	while (!strstr(line, ") S ")) {
		usleep(1000);
		snprintf(path, sizeof(path), "/proc/self/task/%d/stat", waiter_tid);

		FILE *file = fopen(path, "re");

		if (file && !fgets(line, sizeof(line), file))
			*line = '\0';
		if (file)
			fclose(file);
	}
}

static NOINLINE void take_the_mutex(void)
{
	pthread_mutex_lock(&the_mutex);
	pthread_mutex_unlock(&the_mutex);
	__asm__ volatile("");
}

static void *waiter(void *unused)
{
	const long long began = now();

	waiter_tid = gettid();
	take_the_mutex();
	tell("waiter", began);
	return unused;
}

static void *rover(void *unused)
{
	const long long began = now();
	cpu_set_t allowed;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int round = 0, cpu = 0; round < ROUNDS; round++) {
		do
			cpu = (cpu + 1) % CPU_SETSIZE;
		while (!CPU_ISSET(cpu, &allowed));
		move_to(cpu);
		spin(10 * MSEC);
		usleep(50000);
	}
	tell("rover", began);
	return unused;
}

static void hold_the_mutex(int is_stuck)
{
	pthread_mutex_lock(&the_mutex);

	const pthread_t first = start(waiter, "waiter");

	wait_until_asleep();
	if (is_stuck) {
		printf("asleep %d 0\n", waiter_tid);
		fflush(stdout);
		while (getchar() != EOF)
			;
	} else {
		const pthread_t second = start(rover, "rover");

		usleep(1500000);
		pthread_mutex_unlock(&the_mutex);
		pthread_join(second, NULL);
	}
	if (is_stuck)
		pthread_mutex_unlock(&the_mutex);
	pthread_join(first, NULL);
}

static long involuntary_switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nivcsw;
}

/* It shares a CPU with the hog. */
static void *yielder(void *unused)
{
	for (int count = 0; count < 3;) {
		const long before = involuntary_switches();

		sched_yield();
		count += involuntary_switches() > before;
	}
	has_yielded = 1;
	tell("yielder", now());
	return unused;
}

static void *hog(void *unused)
{
	while (!has_yielded || involuntary_switches() < 2)
		spin(MSEC);
	tell("hog", now());
	return unused;
}

static void on_signal(int number)
{
	(void)number;
}

static void *pauser(void *unused)
{
	sigset_t none;

	sigemptyset(&none);
	tell("pauser", now());
	waiter_tid = gettid();
	sigsuspend(&none);
	return unused;
}

static void show_reasons(void)
{
	const pid_t child = fork();

	if (!child) {
		tell("stopper", now());
		raise(SIGSTOP);
		_exit(0);
	}
	waitpid(child, NULL, WUNTRACED);
	usleep(20000);
	kill(child, SIGCONT);
	waitpid(child, NULL, 0);

	signal(SIGUSR1, on_signal);

	const pthread_t paused = start(pauser, "pauser");

	wait_until_asleep();
	usleep(20000);
	pthread_kill(paused, SIGUSR1);
	pthread_join(paused, NULL);

	move_to(sched_getcpu());

	const pthread_t threads[] = { start(hog, "hog"), start(yielder, "yielder") };

	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
}

static void *echo(void *unused)
{
	for (char byte; read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1;)
		;
	return unused;
}

static void storm(void)
{
	if (pipe(there) || pipe(back))
		exit(1);
	start(echo, "echo");
	tell("ready", now());
	for (char byte = 0; getchar() != EOF; tell("stormed", now()))
		for (int i = 0; i < 1000; i++)
			if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
				exit(1);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	if (strcmp(argv[1], "reasons") == 0)
		show_reasons();
	else if (strcmp(argv[1], "storm") == 0)
		storm();
	else
		hold_the_mutex(strcmp(argv[1], "stuck") == 0);
	return 0;
}
