/*
 * What the tracing service costs a back end: tracing dormant|direct|buffered|forwarded.
 *
 * Prints the nanoseconds of one call in the median burst. Between bursts the reader catches up,
 * since a record that is dropped would flatter the figure.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <opscope/trace_source.h>

#define BURSTS 51
#define CALLS 20000
#define PAUSE_US 20000
#define KIND OPTRACE_KIND_KERNEL_DISPATCH

static const char *mode;
static uint64_t delivered;

static void take_record(const struct optrace_record *record, void *data)
{
	(void)record;
	(void)data;
	delivered++;
}

static void take_batch(const struct optrace_batch *batch, void *data)
{
	(void)data;
	delivered += batch->count;
}

static struct optrace_buffer *buffer;

static const struct optrace_tool *configure(uint32_t version, const char *runtime_version,
					    uint32_t priority, struct optrace_client *client)
{
	static const struct optrace_tool tool = { .size = sizeof(tool) };
	const struct optrace_buffer_options options = { .size = sizeof(options),
							.bytes = 1 << 20,
							.watermark = 1 << 19,
							.policy = OPTRACE_LOSSLESS,
							.deliver = take_batch };
	struct optrace_context *context = NULL;

	(void)version;
	(void)runtime_version;
	(void)priority;
	optrace_create_context(client->id, &context);
	optrace_create_buffer(client->id, &options, &buffer);
	if (!strcmp(mode, "direct"))
		optrace_configure_direct(context, KIND, NULL, 0, take_record, NULL);
	else
		optrace_configure_buffered(context, KIND, NULL, 0, buffer);
	return optrace_start_context(context) ? NULL : &tool;
}

static uint64_t burst(void)
{
	struct optrace_dispatch kernel = { OPTRACE_RECORD(struct optrace_dispatch, KIND),
					   .record.operation = OPTRACE_DISPATCH_COMPLETE,
					   .record.thread = optrace_thread(),
					   .record.name = "global_bandwidth_v1_local_offset",
					   .grid = { 1024, 1, 1 } };
	const uint64_t start = optrace_now();

	for (uint64_t i = 0; i < CALLS; i++) {
		if (!optrace_wanted())
			continue;
		kernel.record.start = kernel.record.end = start + i;
		optrace_write(&kernel.record);
	}
	return optrace_now() - start;
}

static int by_value(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

int main(int argc, char **argv)
{
	const struct optrace_source source = { .size = sizeof(source) };
	uint64_t times[BURSTS];

	mode = argc == 2 ? argv[1] : "dormant";
	if ((!strcmp(mode, "direct") || !strcmp(mode, "buffered")) &&
	    optrace_add_tool(configure, NULL, NULL))
		return 1;
	if (optrace_add_source(&source) || !optrace_wanted() != !strcmp(mode, "dormant")) {
		fprintf(stderr, "tracing: the tools are not as %s needs them\n", mode);
		return 1;
	}
	for (int i = 0; i < BURSTS; i++) {
		times[i] = burst();
		usleep(PAUSE_US);
	}
	qsort(times, BURSTS, sizeof(*times), by_value);

	const uint64_t median = times[BURSTS / 2];

	printf("%.1f\n", (double)median / CALLS);
	return buffer && (optrace_flush_buffer(buffer) || delivered != (uint64_t)BURSTS * CALLS);
}
