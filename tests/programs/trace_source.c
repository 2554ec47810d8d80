/*
 * A back end for the tracing service, with records that are known beforehand.
 *
 * As a program: trace_source [fork|orphan]. With -DLOADER, a program that runs the library of its
 * argument, and closes that and the tool before it exits.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <opscope/trace_source.h>

#ifdef LOADER
int main(int argc, char **argv)
{
	void *tool = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
	void *source = tool ? dlopen(argv[2], RTLD_NOW) : NULL;

	if (!source)
		return 1;
	((void (*)(void))dlsym(source, "produce"))();
	return dlclose(source) || dlclose(tool);
}
#else
static void flush(void *data)
{
	const struct optrace_marker marker = {
		OPTRACE_RECORD(struct optrace_marker, OPTRACE_KIND_MARKER),
		.record.operation = OPTRACE_MARKER_INSTANT, .record.name = data
	};

	optrace_write(&marker.record);
}

void produce(void)
{
	const struct optrace_source source = { sizeof(source), .flush = flush, .data = "held" };
	const struct optrace_dispatch kernel = {
		OPTRACE_RECORD(struct optrace_dispatch, OPTRACE_KIND_KERNEL_DISPATCH),
		.record.operation = OPTRACE_DISPATCH_COMPLETE,
		.record.name = "saxpy",
		.record.start = 1000,
		.record.end = 1250,
		.grid = { 64, 4, 2 },
	};
	const struct optrace_copy copy = {
		OPTRACE_RECORD(struct optrace_copy, OPTRACE_KIND_MEMORY_COPY),
		.record.operation = OPTRACE_COPY_DEVICE_TO_HOST, .record.end = 70, .bytes = 4096
	};

	if (optrace_add_source(&source) || dlerror())
		exit(1);
	if (optrace_wanted()) {
		optrace_write(&kernel.record);
		optrace_write(&copy.record);
	}
}

int main(int argc, char **argv)
{
	const char *how = argc > 1 ? argv[1] : "";

	produce();
	if (!strcmp(how, "orphan"))
		pthread_exit(NULL);
	if (!strcmp(how, "fork") && !fork()) {
		flush("child");
		return 0;
	}
	wait(NULL);
	return 0;
}
#endif
