/* A CUDA program on the stand-in driver. Each line of its input is a verb and up to two numbers. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cupti_standin.h"
#include "record_dump.h"

#define IS(word) (!strcmp(verb, word))

static __attribute__((noinline)) void launch_many(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		standin_launch("_Z5scalePfi");
}

static void fork_and_exit(void)
{
	if (!fork())
		exit(0);
	wait(NULL);
}

static void obey(const char *verb, uint64_t first, uint64_t second)
{
	if (IS("init"))
		standin_init();
	else if (IS("trace"))
		dump((uint32_t)first);
	else if (IS("launch"))
		launch_many(first);
	else if (IS("driver"))
		standin_launch_by_driver("direct");
	else if (IS("graph"))
		standin_launch_graph("node");
	else if (IS("endless"))
		standin_launch_endless("endless");
	else if (IS("copy"))
		standin_copy((int)first, second);
	else if (IS("fill"))
		standin_fill(first);
	else if (IS("migrate"))
		standin_migrate((int)first, second);
	else if (IS("module"))
		standin_load_and_unload((uint32_t)first, second);
	else if (IS("allocate"))
		standin_fail_to_allocate();
	else if (IS("reset"))
		standin_reset();
	else if (IS("fatal"))
		printf("{\"kind\": -1, \"use\": %d}\n", standin_fail_fatally());
	else if (IS("die"))
		_exit(0);
	else if (IS("external"))
		standin_set_external(first);
	else if (IS("drop"))
		standin_drop(first);
	else if (IS("occupy"))
		standin_occupy((int)first);
	else if (IS("fork"))
		fork_and_exit();
	else if (IS("use"))
		printf("{\"kind\": -1, \"use\": %u}\n", standin_in_use());
	else
		abort();
}

int main(void)
{
	char line[100];

	setvbuf(stdin, NULL, _IONBF, 0);
	setvbuf(stdout, NULL, _IOLBF, 0);
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;
		const char *verb = strsep(&rest, " \n");
		const uint64_t first = rest ? strtoull(rest, &rest, 0) : 0;

		obey(verb, first, rest ? strtoull(rest, NULL, 0) : 0);
	}
	return 0;
}
