/* A tool, for a test program to include, that prints each record as a line of JSON. */
#ifndef RECORD_DUMP_H
#define RECORD_DUMP_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <opscope/trace.h>

#define DUMP(name, value) printf(", \"" name "\": %" PRIu64, (uint64_t)(value))
#define DUMP_OF(type, member) DUMP(#member, ((const struct optrace_##type *)record)->member)

static struct optrace_context *dump_context;

static void dump_body(const struct optrace_record *record)
{
	switch (record->kind) {
	case OPTRACE_KIND_DRIVER_API:
	case OPTRACE_KIND_RUNTIME_API:
		DUMP_OF(call, result);
		break;
	case OPTRACE_KIND_MARKER:
		DUMP_OF(marker, id), DUMP_OF(marker, depth), DUMP_OF(marker, category);
		break;
	case OPTRACE_KIND_MEMORY_COPY:
		DUMP_OF(copy, bytes), DUMP_OF(copy, from_device), DUMP_OF(copy, to_device);
		DUMP_OF(copy, queue);
		break;
	case OPTRACE_KIND_KERNEL_DISPATCH:
		DUMP_OF(dispatch, grid[0]), DUMP_OF(dispatch, grid[1]), DUMP_OF(dispatch, grid[2]);
		DUMP_OF(dispatch, group[0]), DUMP_OF(dispatch, device), DUMP_OF(dispatch, queue);
		DUMP_OF(dispatch, private_bytes), DUMP_OF(dispatch, group_bytes);
		DUMP_OF(dispatch, enqueued);
		break;
	case OPTRACE_KIND_PAGE_MIGRATION:
		DUMP_OF(migration, bytes), DUMP_OF(migration, address);
		DUMP_OF(migration, from_device), DUMP_OF(migration, to_device);
		break;
	case OPTRACE_KIND_CODE_OBJECT:
		DUMP_OF(code_object, object), DUMP_OF(code_object, bytes);
		DUMP_OF(code_object, device);
		break;
	case OPTRACE_KIND_EXTERNAL_CORRELATION:
		DUMP_OF(external, value);
		break;
	default:
		abort();
	}
}

static void dump_record(const struct optrace_record *record, void *data)
{
	flockfile(stdout);
	printf("{\"name\": \"%s\"", record->name);
	DUMP("kind", record->kind), DUMP("operation", record->operation);
	DUMP("thread", record->thread), DUMP("correlation", record->correlation);
	DUMP("start", record->start), DUMP("end", record->end);
	dump_body(record);
	puts("}");
	fflush(stdout);
	funlockfile(stdout);
}

static void dump_loss(uint64_t records, void *data)
{
	printf("{\"kind\": 0, \"lost\": %" PRIu64 "}\n", records);
	fflush(stdout);
}

static uint32_t dump_kinds, dump_client;

static int dump_attach(optrace_client_fn *detach, struct optrace_context *const *contexts,
		       size_t count, void *data)
{
	if (optrace_reset_context(dump_context) ||
	    optrace_configure_losses(dump_context, dump_loss, NULL))
		abort();
	for (uint32_t kind = 1; kind <= OPTRACE_KIND_LAST; kind++)
		if (dump_kinds & OPTRACE_BIT(kind))
			optrace_configure_direct(dump_context, kind, NULL, 0, dump_record, NULL);
	return optrace_start_context(dump_context) != OPTRACE_OK;
}

static int dump_initialize(optrace_client_fn *finalize, void *data)
{
	return optrace_create_context(dump_client, &dump_context) != OPTRACE_OK;
}

static const struct optrace_tool *dump_configure(uint32_t version, const char *runtime,
						 uint32_t priority, struct optrace_client *client)
{
	static const struct optrace_tool tool = { sizeof(tool), dump_initialize };

	dump_client = client->id;
	return &tool;
}

static const struct optrace_attach_tool *dump_configure_attach(uint32_t version,
							       const char *runtime,
							       uint32_t priority,
							       struct optrace_client *client)
{
	static const struct optrace_attach_tool tool = { sizeof(tool), dump_attach };

	return &tool;
}

/* Attaches for @kinds, or detaches if there are none. */
static void dump(uint32_t kinds)
{
	if (!dump_context && optrace_add_tool(dump_configure, dump_configure_attach, NULL))
		abort();
	if (optrace_detach(dump_client))
		abort();
	dump_kinds = kinds;
	if (kinds && optrace_attach(dump_client))
		abort();
}

#endif
