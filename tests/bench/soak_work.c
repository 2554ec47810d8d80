/*
 * The soak's work, whose answers are known. It reads lines of "STEP COUNT", and answers each with
 * "done". With arguments it is one of its own short children.
 */
#define _GNU_SOURCE
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define BLOCK_BYTES 1000
#define CHILD_BLOCKS 10
#define CHILD_MARKS 2

static const char *self;

/* Nothing else in the soak makes this system call. */
static __attribute__((noipa)) void mark(long count)
{
	while (count--)
		syscall(SYS_getsid, 0);
}

static __attribute__((noipa)) void allocate(long count)
{
	while (count--) {
		void *volatile block = malloc(BLOCK_BYTES);

		free(block);
	}
}

static __attribute__((noipa)) void leak(long count)
{
	static void *volatile block;

	while (count--)
		block = malloc(BLOCK_BYTES);
	(void)block;
}

static void nap(long count)
{
	while (count--)
		usleep(500);
}

static void spin(long milliseconds)
{
	const clock_t until = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);

	while (clock() < until)
		for (volatile int i = 0; i < 20000; i++)
			continue;
}

static void run_child(const char *kind)
{
	char *const arguments[] = { (char *)self, (char *)kind, NULL };
	int status = -1;
	pid_t child;

	if (posix_spawn(&child, self, NULL, NULL, arguments, environ) == 0)
		waitpid(child, &status, 0);
	if (status) {
		fprintf(stderr, "%s: a child ended with status %d\n", self, status);
		exit(1);
	}
}

static void spawn(long count)
{
	while (count--)
		run_child("allocate");
}

/* Slowly, so that these run on while features come and go. */
static void churn(long count)
{
	while (count--) {
		run_child("leak");
		usleep(30000);
	}
}

static const struct {
	const char *name;
	void (*run)(long count);
} steps[] = {
	{ "mark", mark }, { "allocate", allocate }, { "nap", nap },
	{ "spin", spin }, { "spawn", spawn },	    { "churn", churn },
};

int main(int argc, char **argv)
{
	char line[64];

	self = argv[0];
	if (argc > 1) {
		mark(CHILD_MARKS);
		(strcmp(argv[1], "leak") == 0 ? leak : allocate)(CHILD_BLOCKS);
		return 0;
	}
	while (fgets(line, sizeof(line), stdin)) {
		const size_t length = strcspn(line, " \n");
		const long count = strtol(line + length, NULL, 10);

		line[length] = '\0';
		for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
			if (strcmp(line, steps[i].name) == 0)
				steps[i].run(count);
		puts("done");
		fflush(stdout);
	}
	return 0;
}
