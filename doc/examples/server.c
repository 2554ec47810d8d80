/*
 * A pretend server, with one fault for each of the manual's recipes to find.
 *
 *	cc -O2 -g -pthread server.c -o server
 *	./server		checksum(), render() and log_request() take 60%, 30% and 10%
 *	./server stall		a worker waits for a lock whose holder sleeps
 *	./server leak		sessions are never freed, beside a larger cache that does not grow
 *	./server sharing	two threads count in one cache line
 *
 * With -DVALIDATE, each request takes twice as long.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Keeps a function in the stacks, as its size would in a real program. */
#define STAGE __attribute__((noinline))

enum {
	REQUESTS = 500,
	SESSIONS = 100,
	SESSION_BYTES = 1 << 20,
	CACHE_BYTES = 256 << 20
};

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static void *volatile cache, *volatile last_session;
static _Alignas(64) volatile long hits[2];
static volatile unsigned long result;

static STAGE unsigned long checksum(unsigned long sum, long length)
{
	for (long i = 0; i < 6 * length; i++)
		sum = sum * sum + 31;
	return sum;
}

static STAGE unsigned long render(unsigned long page, long length)
{
	for (long i = 0; i < 3 * length; i++)
		page = page * page + 37;
	return page;
}

static STAGE unsigned long log_request(unsigned long line, long length)
{
	for (long i = 0; i < length; i++)
		line = line * line + 41;
	return line;
}

static STAGE unsigned long parse(long length)
{
	return checksum(result, length) + 1;
}

#ifdef VALIDATE
static STAGE unsigned long validate(long length)
{
	return checksum(result, length * 10 / 6) + 2;
}
#endif

static STAGE void handle_request(long length)
{
	result = parse(length);
#ifdef VALIDATE
	result = validate(length);
#endif
	result = render(result, length);
	result = log_request(result, length);
}

static STAGE void serve(void)
{
	unsigned int seed = 1;

	/* Varying lengths keep the loop out of step with the sampling timer. */
	for (int i = 0; i < REQUESTS; i++)
		handle_request(20000 + rand_r(&seed) % 40000);
}

static STAGE void *look_up(void *found)
{
	pthread_setname_np(pthread_self(), "worker");
	pthread_mutex_lock(&cache_lock);
	pthread_mutex_unlock(&cache_lock);
	return found;
}

static STAGE void reload_cache(void)
{
	pthread_t worker;

	pthread_mutex_lock(&cache_lock);
	pthread_create(&worker, NULL, look_up, NULL);
	sleep(1);
	pthread_mutex_unlock(&cache_lock);
	pthread_join(worker, NULL);
}

static STAGE void open_session(void)
{
	last_session = malloc(SESSION_BYTES);
}

static STAGE void accept_clients(void)
{
	cache = malloc(CACHE_BYTES);
	for (int i = 0; i < SESSIONS; i++) {
		open_session();
		usleep(30000);
	}
}

static STAGE void *count_hits(void *slot)
{
	for (long i = 0; i < 20000000; i++)
		++*(volatile long *)slot;
	return NULL;
}

static STAGE void count_in_two_threads(void)
{
	pthread_t other;

	pthread_create(&other, NULL, count_hits, (void *)&hits[1]);
	count_hits((void *)&hits[0]);
	pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
	if (argc == 1) {
		serve();
	} else if (strcmp(argv[1], "stall") == 0) {
		reload_cache();
	} else if (strcmp(argv[1], "leak") == 0) {
		accept_clients();
	} else if (strcmp(argv[1], "sharing") == 0) {
		count_in_two_threads();
	} else {
		fputs("usage: server [stall|leak|sharing]\n", stderr);
		return 2;
	}
	return 0;
}
