/*
 * Plays a script from stdin on fake_rocm.c. A line is a verb, numbers, and after a tab a text.
 * After "listen KINDS" it is also a tool of the tracing service, and prints what it is given.
 */
#define _GNU_SOURCE
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <opscope/trace.h>

bool fake_rocm(const char *verb, const uint64_t *numbers, const char *text);

static struct optrace_context *context;
static uint64_t heard;

/* What follows the common part is printed as 32-bit words, which the test puts together. */
static void print_record(const struct optrace_record *record, void *data)
{
	const uint32_t *words = (const uint32_t *)(record + 1);

	flockfile(stdout);
	printf("record\t%u %u %u %u %" PRIu64 " %" PRIu64 " %" PRIu64, record->kind, record->domain,
	       record->operation, record->thread, record->correlation, record->start, record->end);
	for (size_t i = 0; i < (record->size - sizeof(*record)) / sizeof(*words); i++)
		printf(" %u", words[i]);
	printf("\t%s\n", record->name);
	funlockfile(stdout);
	__atomic_add_fetch(&heard, 1, __ATOMIC_SEQ_CST);
}

static void print_loss(uint64_t records, void *data)
{
	printf("lost\t%" PRIu64 "\n", records);
}

static __attribute__((noinline)) bool launch_work(const char *verb, const uint64_t *numbers,
						  const char *text)
{
	const bool known = fake_rocm(verb, numbers, text);

	__asm__ volatile(""); /* no tail call */
	return known;
}

static uint64_t print_launch(const struct optrace_launch *launch, void *data)
{
	printf("launch\t%" PRIu64 " %d %td\n", launch->correlation, gettid(),
	       (const char *)launch->caller - (const char *)launch_work);
	return 0;
}

static const struct optrace_tool *configure(uint32_t version, const char *runtime_version,
					    uint32_t priority, struct optrace_client *client)
{
	static const struct optrace_tool tool = { .size = sizeof(tool) };

	return &tool;
}

static void listen_to(uint64_t kinds)
{
	uint32_t client = 0;

	if (!context && (optrace_add_tool(configure, NULL, &client) ||
			 optrace_create_context(client, &context)))
		abort();
	optrace_stop_context(context);
	optrace_reset_context(context);
	for (uint32_t kind = 1; kind <= OPTRACE_KIND_LAST; kind++)
		if (kinds & OPTRACE_BIT(kind))
			optrace_configure_direct(context, kind, NULL, 0, print_record, NULL);
	optrace_configure_launches(context, print_launch, NULL);
	optrace_configure_losses(context, print_loss, NULL);
	if (kinds)
		optrace_start_context(context);
}

static void fork_and_exit(void)
{
	if (fork() == 0) {
		/* The listener's thread may have printed at any moment before. */
		__fpurge(stdout);
		close(STDIN_FILENO);
		exit(0);
	}
	wait(NULL);
}

static bool play(const char *verb, const uint64_t *numbers, const char *text)
{
	if (strcmp(verb, "listen") == 0)
		listen_to(numbers[0]);
	else if (strcmp(verb, "external") == 0)
		optrace_push_external(context, numbers[0]);
	else if (strcmp(verb, "await") == 0)
		while (__atomic_load_n(&heard, __ATOMIC_SEQ_CST) < numbers[0])
			usleep(2000);
	else if (strcmp(verb, "fork") == 0)
		fork_and_exit();
	else if (strcmp(verb, "rest") == 0)
		usleep((useconds_t)numbers[0]);
	else if (strcmp(verb, "say") == 0)
		return printf("say\t%s\n", text) > 0 && fflush(stdout) == 0;
	else
		return launch_work(verb, numbers, text);
	return true;
}

int main(void)
{
	char *line = NULL;
	size_t room = 0;
	bool known = true;

	while (known && getline(&line, &room, stdin) > 0) {
		char *text = line, *words = strsep(&text, "\t\n");
		const char *verb = strsep(&words, " ");
		uint64_t numbers[12] = { 0 };

		for (size_t i = 0; words && i < 12; i++)
			numbers[i] = strtoull(strsep(&words, " "), NULL, 0);
		known = play(verb, numbers, strsep(&text, "\n") ?: "");
	}
	free(line);
	return !known;
}
