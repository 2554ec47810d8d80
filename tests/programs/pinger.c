/*
 * A program with the agent of pings.c. Each line of input is "VERB COUNT", and is answered with the
 * number of pings that found the agent awake. Pings are labelled with the verb.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <opscope/agent.h>
#include <opscope/base.h>

#define RING (1 << 20)

static struct opa_link pings = OPA_LINK("pings", RING);
static char verb[32];
static long count;

/* The two ways to a whole stack's key must agree. */
static uint64_t whole_stack(uint32_t round, const struct opa_caller *caller)
{
	uint64_t addresses[32], flags;
	const uint64_t key = opa_stack(&pings, round, caller);
	const size_t depth = opa_walk(caller, addresses, OP_COUNT_OF(addresses), &flags);

	if (key != opa_addresses(&pings, round, addresses, depth, flags))
		abort();
	return key;
}

__attribute__((noinline)) static bool ping(const char *text)
{
	const uint64_t caller = (uintptr_t)__builtin_return_address(0);
	const uint32_t round = opa_round(&pings);

	if (!round)
		return false;

	const uint64_t body[] = { strcmp(text, "whole") == 0
					  ? whole_stack(round, &OPA_CALLER())
					  : opa_addresses(&pings, round, &caller, 1, 0),
				  opa_text(&pings, round, text) };
	void *record = opa_reserve(&pings, round, 1, sizeof(body));

	if (opa_setting(&pings, 3) != 42)
		abort();
	if (record)
		opa_commit(memcpy(record, body, sizeof(body)));
	return true;
}

__attribute__((noinline)) static void *ping_often(void *total)
{
	const bool is_varied = strcmp(verb, "varied") == 0;
	char text[2000];
	long awake = 0;

	for (long i = 0; i < count; i++) {
		if (is_varied)
			snprintf(text, sizeof(text), "%01900ld", i % 10000);
		errno = EDOM;
		awake += ping(is_varied ? text : verb);
		if (errno != EDOM)
			abort();
	}
	__atomic_add_fetch((long *)total, awake, __ATOMIC_RELAXED);
	return NULL;
}

static void in_threads(long *total)
{
	pthread_t threads[4];

	for (size_t i = 0; i < OP_COUNT_OF(threads); i++)
		pthread_create(&threads[i], NULL, ping_often, total);
	for (size_t i = 0; i < OP_COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
}

/* Not through libc, which would run handlers. */
static void in_child(long *total)
{
	const pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	ping_often(total);
	if (!child)
		_exit(0);
	waitpid(child, NULL, 0);
}

static void scribble(void)
{
	uint64_t *ring = (void *)(pings.area + OPA_CONTROL_SIZE), noise = 1;
	struct opa_control *control = (void *)pings.area;

	for (long i = 0; control && i < count; i++) {
		const uint64_t head = control->head;

		noise = noise * 6364136223846793005U + 1442695040888963407U;
		ring[head % RING / 8] = (noise & 0x00ff000f00000000) | opa_stamp(head) |
					(uint64_t)control->round << 56;
		ring[(noise >> 40) % (RING / 8)] = noise;
		control->head = i % 1000 == 999 ? noise : head + (noise >> 29 & 0x78);
		control->dropped = i % 1000 == 500 ? noise : control->dropped;
		if (i % 100 == 0)
			usleep(100);
	}
}

static void replace_descriptors(void)
{
	const int file = open("victim", O_WRONLY | O_CREAT, 0600);

	dup2(file, pings.socket);
	close(file);
}

int main(void)
{
	char line[80];

	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;
		long total = 0;

		snprintf(verb, sizeof(verb), "%s", strsep(&rest, " "));
		count = rest ? strtol(rest, NULL, 10) : 0;
		if (strcmp(verb, "replace") == 0)
			replace_descriptors();
		if (strcmp(verb, "unfinished") == 0)
			opa_reserve(&pings, opa_round(&pings), 1, 16);
		/* A writer that got no further than claiming the room. */
		if (strcmp(verb, "headless") == 0 && pings.area)
			((struct opa_control *)(void *)pings.area)->head += 24;
		if (strcmp(verb, "threads") == 0)
			in_threads(&total);
		else if (strcmp(verb, "fork") == 0)
			in_child(&total);
		else if (strcmp(verb, "scribble") == 0)
			scribble();
		else
			ping_often(&total);
		if (strcmp(verb, "crash") == 0)
			raise(SIGKILL);
		printf("%ld\n", total);
		fflush(stdout);
	}
	return 0;
}
