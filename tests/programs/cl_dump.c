/* A tracing tool that writes what the OpenCL layer gives it to records.json, an object a line. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include <opscope/trace.h>

static int output;
static uint32_t client_id;

static void describe(const void *record, uint32_t kind, char *text, size_t room)
{
	const struct optrace_call *call = record;
	const struct optrace_dispatch *kernel = record;
	const struct optrace_copy *copy = record;
	const struct optrace_migration *move = record;
	const struct optrace_code_object *code = record;

	if (kind == OPTRACE_KIND_RUNTIME_API)
		snprintf(text, room, "\"call\", \"result\": %" PRId64, call->result);
	else if (kind == OPTRACE_KIND_KERNEL_DISPATCH)
		snprintf(text, room,
			 "\"kernel\", \"queued\": %" PRIu64 ", \"queue\": %" PRIu64
			 ", \"kernel\": %" PRIu64 ", \"grid\": [%" PRIu64 ", %" PRIu64 ", %" PRIu64
			 "], \"group\": [%u, %u, %u]",
			 kernel->enqueued, kernel->queue, kernel->kernel, kernel->grid[0],
			 kernel->grid[1], kernel->grid[2], kernel->group[0], kernel->group[1],
			 kernel->group[2]);
	else if (kind == OPTRACE_KIND_MEMORY_COPY)
		snprintf(text, room, "\"copy\", \"bytes\": %" PRIu64, copy->bytes);
	else if (kind == OPTRACE_KIND_PAGE_MIGRATION)
		snprintf(text, room, "\"migration\", \"bytes\": %" PRIu64 ", \"to_host\": %d",
			 move->bytes, move->to_device == OPTRACE_HOST);
	else
		snprintf(text, room, "\"code\", \"object\": %" PRIu64 ", \"kernel\": %" PRIu64,
			 code->object, code->kernel);
}

static void deliver(const struct optrace_record *record, void *data)
{
	char rest[256];

	(void)data;
	describe(record, record->kind, rest, sizeof(rest));
	dprintf(output,
		"{\"name\": \"%s\", \"operation\": %u, \"thread\": %u, \"correlation\": %" PRIu64
		", \"start\": %" PRIu64 ", \"end\": %" PRIu64 ", \"kind\": %s}\n",
		record->name, record->operation, record->thread, record->correlation, record->start,
		record->end, rest);
}

static void lost(uint64_t records, void *data)
{
	(void)data;
	while (records--)
		dprintf(output, "{\"kind\": \"lost\"}\n");
}

static int initialize(optrace_client_fn *finalize, void *data)
{
	static const uint32_t kinds[] = { OPTRACE_KIND_RUNTIME_API, OPTRACE_KIND_KERNEL_DISPATCH,
					  OPTRACE_KIND_MEMORY_COPY, OPTRACE_KIND_PAGE_MIGRATION,
					  OPTRACE_KIND_CODE_OBJECT };
	struct optrace_context *context;

	(void)finalize, (void)data;
	output = open("records.json", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0644);
	if (output < 0 || optrace_create_context(client_id, &context))
		return -1;
	for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
		optrace_configure_direct(context, kinds[i], NULL, 0, deliver, NULL);
	optrace_configure_losses(context, lost, NULL);
	return (int)optrace_start_context(context);
}

const struct optrace_tool *optrace_configure(uint32_t version, const char *runtime_version,
					     uint32_t priority, struct optrace_client *client)
{
	static const struct optrace_tool tool = { .size = sizeof(tool), .initialize = initialize };

	(void)version, (void)runtime_version, (void)priority;
	client_id = client->id;
	return &tool;
}
