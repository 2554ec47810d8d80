/*
 * A tool for the tracing service. It prints each kernel, copy and marker, and a total at the end.
 *
 *	cc -shared -fPIC trace_client.c -o trace_client.so -lopagent
 */
#include <inttypes.h>
#include <stdio.h>

#include <opscope/trace.h>

static uint32_t client_id;
static uint64_t records, dropped;

static void print_record(const struct optrace_record *record)
{
	const char *kind, *operation;

	if (optrace_kind_name(record->kind, &kind) ||
	    optrace_operation_name(record->kind, record->operation, &operation))
		return;
	fprintf(stderr, "%s %s \"%s\": %" PRIu64 " ns", kind, operation, record->name,
		record->end - record->start);
	if (record->kind == OPTRACE_KIND_KERNEL_DISPATCH) {
		const uint64_t *grid = ((const struct optrace_dispatch *)record)->grid;

		fprintf(stderr, ", %" PRIu64 " work-items", grid[0] * grid[1] * grid[2]);
	} else if (record->kind == OPTRACE_KIND_MEMORY_COPY) {
		fprintf(stderr, ", %" PRIu64 " bytes",
			((const struct optrace_copy *)record)->bytes);
	}
	fputc('\n', stderr);
}

/* This runs on the service's thread. */
static void print_batch(const struct optrace_batch *batch, void *data)
{
	(void)data;
	for (size_t i = 0; i < batch->count; i++)
		print_record(batch->records[i]);
	records += batch->count;
	dropped += batch->dropped;
}

static int initialize(optrace_client_fn *finalize_early, void *data)
{
	static const uint32_t kinds[] = { OPTRACE_KIND_KERNEL_DISPATCH, OPTRACE_KIND_MEMORY_COPY,
					  OPTRACE_KIND_MARKER };
	const struct optrace_buffer_options options = {
		.size = sizeof(options),
		.bytes = 1 << 20,
		.watermark = 1 << 19,
		.flush_ms = 500,
		.policy = OPTRACE_LOSSLESS,
		.deliver = print_batch,
		.data = data,
	};
	struct optrace_context *context = NULL;
	struct optrace_buffer *buffer = NULL;
	enum optrace_status status = optrace_create_context(client_id, &context);

	(void)finalize_early;
	if (!status)
		status = optrace_create_buffer(client_id, &options, &buffer);
	for (size_t i = 0; !status && i < sizeof(kinds) / sizeof(kinds[0]); i++)
		status = optrace_configure_buffered(context, kinds[i], NULL, 0, buffer);
	if (!status)
		status = optrace_start_context(context);
	if (status)
		fprintf(stderr, "trace_client: %s\n", optrace_status_text(status));
	return (int)status;
}

static void finalize(void *data)
{
	(void)data;
	fprintf(stderr, "%" PRIu64 " records, %" PRIu64 " dropped\n", records, dropped);
}

const struct optrace_tool *optrace_configure(uint32_t version, const char *runtime_version,
					     uint32_t priority, struct optrace_client *client)
{
	static const struct optrace_tool tool = { sizeof(tool), initialize, finalize, NULL };

	(void)runtime_version;
	(void)priority;
	if (version < OPTRACE_VERSION)
		return NULL;
	client->name = "trace_client";
	client_id = client->id;
	return &tool;
}
