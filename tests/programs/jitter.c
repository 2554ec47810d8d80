/*
 * A JIT compiler of sorts, which does as its arguments say:
 *
 *	anon, memfd	makes a page of code, always at the same address
 *	spin		runs it for 200 ms of CPU time
 *	map=NAME	names it in the perf map; with half=NAME the line is left unfinished
 *	own=NAME	names our own function outer() there
 *	load=NAME	names it through libopagent; unload takes that back
 *	fork		goes on in a child, and then in the parent after the word "parent"
 *	exec		goes on in a new program
 *	wait		says "done", and waits for a line
 *	abuse		checks that libopagent bears with a rough host
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "opagent.h"

#define PAGE ((void *)0x200000000)
#define PAGE_BYTES 65536
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

/* Makes a frame record, and counts its argument down. */
#ifdef __aarch64__
static const uint32_t loop[] = { 0xa9bf7bfd, 0x910003fd, 0xf1000400,
				 0x54ffffe1, 0xa8c17bfd, 0xd65f03c0 };
#else
static const uint8_t loop[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3 };
#endif

static op_agent_t agent;

static void make_code(int fd)
{
	const int flags = MAP_FIXED | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);

	CHECK(fd < 0 || ftruncate(fd, PAGE_BYTES) == 0);
	CHECK(mmap(PAGE, PAGE_BYTES, PROT_READ | PROT_WRITE, flags, fd, 0) == PAGE);
	memcpy(PAGE, loop, sizeof(loop));
	__builtin___clear_cache(PAGE, (char *)PAGE + sizeof(loop));
	CHECK(mprotect(PAGE, PAGE_BYTES, PROT_READ | PROT_EXEC) == 0);
}

static long cpu_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* The pauses keep its samples apart from what is done before and after. */
__attribute__((noinline)) static void outer(void)
{
	usleep(30000);
	for (const long end = cpu_ms() + 200; cpu_ms() < end;)
		((void (*)(long))PAGE)(1000000);
	usleep(50000);
}

static void write_map(const void *start, size_t size, const char *name, const char *end)
{
	char path[64];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "a");

	CHECK(map);
	fprintf(map, "%lx %zx %s%s", (unsigned long)start, size, name, end);
	CHECK(fclose(map) == 0);
}

static void load(const char *name)
{
	const struct debug_line_info line = { (unsigned long)PAGE, 7, "loop.src" };

	agent = agent ?: op_open_agent();
	CHECK(op_write_debug_line_info(agent, PAGE, 1, &line) == 0);
	CHECK(op_write_native_code(agent, name, (uintptr_t)PAGE, PAGE, sizeof(loop)) == 0);
}

static void *write_many(void *arg)
{
	for (uint64_t i = 0; i < 500; i++)
		CHECK(op_write_native_code(agent, "filler", 0x1000 + 16 * i, NULL, 16) == 0);
	return arg;
}

static void fork_among_writers(void)
{
	pthread_t threads[4];
	int status;

	for (int i = 0; i < 4; i++)
		CHECK(pthread_create(&threads[i], NULL, write_many, NULL) == 0);
	for (int i = 0; i < 5; i++) {
		if (fork() == 0)
			_exit(op_unload_native_code(agent, 0x1000) != 0);
		CHECK(wait(&status) > 0 && status == 0);
	}
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
}

static void abuse(void)
{
	struct rlimit limit;

	CHECK(op_major_version() == 1 && op_minor_version() == 0);
	CHECK(op_close_agent(NULL) == -1 && errno == EINVAL);
	CHECK((agent = op_open_agent()));
	CHECK(op_write_native_code(agent, NULL, 1, NULL, 1) == -1 && errno == EINVAL);
	CHECK(op_write_native_code(agent, "unmapped", 8, (void *)8, 8) == -1);
	fork_among_writers();

	const int own = open("own", O_RDWR | O_CREAT, 0600);

	for (int fd = own + 1; fd < 128; fd++)
		CHECK(dup2(own, fd) == fd);
	errno = EDOM;
	CHECK(op_unload_native_code(agent, 0x1000) == 0 && errno == EDOM);
	CHECK(lseek(own, 0, SEEK_END) == 0);

	CHECK(getrlimit(RLIMIT_FSIZE, &limit) == 0);
	CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1, limit.rlim_max }) == 0);
	CHECK(op_unload_native_code(agent, 0x1000) == -1 && errno == EFBIG);
	CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);

	CHECK(op_close_agent(agent) == 0);
	CHECK(op_unload_native_code(agent, 0x1000) == -1 && errno == EINVAL);
	agent = NULL;
}

static char **go_on_in_child(char **word)
{
	int status;

	if (fork() == 0)
		return word;
	CHECK(wait(&status) > 0 && status == 0);
	while (word[1] && strcmp(*word, "parent") != 0)
		word++;
	return word;
}

static int is(const char *word, const char *command)
{
	return strncmp(word, command, strlen(command)) == 0;
}

int main(int argc, char **argv)
{
	(void)argc;
	for (char **word = argv + 1; *word && !is(*word, "parent"); word++) {
		const char *name = strchrnul(*word, '=') + 1;

		if (is(*word, "anon") || is(*word, "memfd"))
			make_code(is(*word, "anon") ? -1 : memfd_create("code", 0));
		else if (is(*word, "spin"))
			outer();
		else if (is(*word, "map=") || is(*word, "half="))
			write_map(PAGE, sizeof(loop), name, is(*word, "map=") ? "\n" : "");
		else if (is(*word, "own="))
			write_map((void *)outer, 128, name, "\n");
		else if (is(*word, "load="))
			load(name);
		else if (is(*word, "unload"))
			CHECK(op_unload_native_code(agent, (uintptr_t)PAGE) == 0);
		else if (is(*word, "fork"))
			word = go_on_in_child(word);
		else if (is(*word, "exec"))
			CHECK(execv("/proc/self/exe", word) == 0);
		else if (is(*word, "wait"))
			CHECK(puts("done") >= 0 && fflush(stdout) == 0 &&
			      (getchar() != EOF || feof(stdin)));
		else if (is(*word, "abuse"))
			abuse();
	}
	return 0;
}
