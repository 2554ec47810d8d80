/*
 * The forwarder: the tool of the tracing service that passes records on to the collector. It writes
 * on the thread that produces them, so it has no thread, and what it has written outlives a crash.
 */
#include <opscope/agent.h>
#include <opscope/base.h>
#include <opscope/trace.h>

#include "../wire.h"

#define RING_SIZE ((uint64_t)32 << 20) /* a quarter of a second at 2 million records a second */
#define MAX_DEPTH 1024		       /* its addresses go on the program's stack */

_Static_assert(OPTRACE_KIND_DRIVER_API - 1 == GPU_DRIVER_API &&
		       OPTRACE_KIND_MEMORY_COPY - 1 == GPU_COPY &&
		       OPTRACE_KIND_EXTERNAL_CORRELATION - 1 == GPU_CORRELATION,
	       "kinds are in the same order");

static struct opa_link collector = OPA_LINK("gpu", RING_SIZE);
static uint32_t client_id;
static uint32_t attached_round; /* so that what a back end held back goes into no later one */

static uint32_t this_round(void)
{
	return __atomic_load_n(&attached_round, __ATOMIC_RELAXED);
}

/* Room for @size bytes, with the head filled in. NULL if there is none. */
static void *begin(const struct optrace_record *record, size_t size)
{
	const uint32_t round = this_round();
	const uint64_t name = *record->name ? opa_text(&collector, round, record->name) : 0;

	if (*record->name && !name) {
		opa_lose(&collector, opa_peek(&collector) == round);
		return NULL;
	}

	struct gpu_wire_head *head =
		opa_reserve(&collector, round, (uint8_t)(record->kind - 1), size);

	if (head)
		*head = (struct gpu_wire_head){ .start = record->start,
						.end = record->end,
						.correlation = record->correlation,
						.name = name,
						.tid = record->thread,
						.operation = (uint16_t)record->operation,
						.domain = record->domain };
	return head;
}

static void forward_plain(const struct optrace_record *record, void *data)
{
	struct gpu_wire_head *head = begin(record, sizeof(*head));

	(void)data;
	if (head)
		opa_commit(head);
}

static void forward_kernel(const struct optrace_record *record, void *data)
{
	const struct optrace_dispatch *from = (const void *)record;
	struct gpu_wire_kernel *to = begin(record, sizeof(*to));

	(void)data;
	if (!to)
		return;
	to->queued = from->enqueued;
	to->queue = from->queue;
	memcpy(to->grid, from->grid, sizeof(to->grid));
	memcpy(to->workgroup, from->group, sizeof(to->workgroup));
	to->device = from->device;
	to->private_bytes = from->private_bytes;
	to->group_bytes = from->group_bytes;
	opa_commit(to);
}

static struct gpu_wire_other details_of(const struct optrace_record *record)
{
	const struct optrace_copy *copy = (const void *)record;
	const struct optrace_migration *migration = (const void *)record;
	const struct optrace_scratch *scratch = (const void *)record;
	const struct optrace_scheduling *scheduling = (const void *)record;
	const struct optrace_code_object *code = (const void *)record;
	const struct optrace_external *external = (const void *)record;

	switch (record->kind) {
	case OPTRACE_KIND_MEMORY_COPY:
		return (struct gpu_wire_other){ .queued = copy->enqueued,
						.queue = copy->queue,
						.bytes = copy->bytes,
						.device = copy->to_device,
						.source = copy->from_device };
	case OPTRACE_KIND_PAGE_MIGRATION:
		return (struct gpu_wire_other){ .address = migration->address,
						.bytes = migration->bytes,
						.device = migration->to_device,
						.source = migration->from_device };
	case OPTRACE_KIND_SCRATCH_MEMORY:
		return (struct gpu_wire_other){ .queue = scratch->queue,
						.bytes = scratch->bytes,
						.device = scratch->device };
	case OPTRACE_KIND_QUEUE_SCHEDULING:
		return (struct gpu_wire_other){ .queue = scheduling->queue,
						.device = scheduling->device };
	case OPTRACE_KIND_CODE_OBJECT:
		return (struct gpu_wire_other){ .address = code->address,
						.bytes = code->bytes,
						.id = code->object,
						.device = code->device };
	default:
		return (struct gpu_wire_other){ .id = external->value };
	}
}

static void forward_other(const struct optrace_record *record, void *data)
{
	struct gpu_wire_other details = details_of(record);
	struct gpu_wire_other *to = begin(record, sizeof(*to));

	(void)data;
	if (!to)
		return;
	details.head = to->head;
	*to = details;
	opa_commit(to);
}

/* A walk that has to start here passes through our frames and the back end's before the call's. */
__attribute__((noinline)) static uint64_t stack_from(uint32_t round,
						     const struct optrace_launch *launch)
{
	const uint64_t call = (uintptr_t)launch->caller;
	const struct opa_caller caller =
		launch->sp ? (struct opa_caller){ (uintptr_t)call, launch->sp, launch->fp }
			   : OPA_CALLER();
	uint64_t addresses[MAX_DEPTH], flags;
	const size_t depth = opa_walk(&caller, addresses, MAX_DEPTH, &flags);

	for (size_t i = 0; i < depth; i++)
		if (addresses[i] == call || !call)
			return opa_addresses(&collector, round, addresses + i, depth - i, flags);
	return opa_addresses(&collector, round, &call, 1, OPA_STACK_NO_RULES);
}

static uint64_t forward_launch(const struct optrace_launch *launch, void *data)
{
	const uint32_t round = this_round();
	const uint64_t kinds = opa_setting(&collector, GPU_SETTING_KINDS);

	(void)data;
	if (launch->kind &&
	    (launch->kind > OPTRACE_KIND_LAST || !(kinds >> (launch->kind - 1) & 1)))
		return 0;

	const struct gpu_wire_launch body = { launch->correlation, stack_from(round, launch) };
	void *room = opa_reserve(&collector, round, GPU_WIRE_LAUNCH, sizeof(body));

	if (room)
		opa_commit(memcpy(room, &body, sizeof(body)));
	return 0;
}

static void forward_loss(uint64_t records, void *data)
{
	(void)data;
	opa_lose(&collector, records);
}

static bool configure(struct optrace_context *context, uint64_t kinds)
{
	bool is_fine = optrace_reset_context(context) == OPTRACE_OK &&
		       optrace_configure_losses(context, forward_loss, NULL) == OPTRACE_OK;

	for (enum gpu_kind kind = 0; kind < GPU_NR_KINDS; kind++) {
		optrace_record_fn *forward = kind <= GPU_MARKER	  ? forward_plain
					     : kind == GPU_KERNEL ? forward_kernel
								  : forward_other;

		if (kinds >> kind & 1)
			is_fine &= optrace_configure_direct(context, kind + 1, NULL, 0, forward,
							    NULL) == OPTRACE_OK;
	}
	if (kinds & (1U << GPU_KERNEL | 1U << GPU_COPY))
		is_fine &= optrace_configure_launches(context, forward_launch, NULL) == OPTRACE_OK;
	return is_fine;
}

static int attach(optrace_client_fn *detach, struct optrace_context *const *contexts, size_t count,
		  void *data)
{
	const uint32_t round = opa_peek(&collector);

	(void)detach;
	(void)data;
	__atomic_store_n(&attached_round, round, __ATOMIC_RELAXED);
	return !round || !count ||
	       !configure(*contexts, opa_setting(&collector, GPU_SETTING_KINDS)) ||
	       optrace_start_context(*contexts) != OPTRACE_OK;
}

static uint32_t wanted(void *data)
{
	(void)data;
	return opa_round(&collector);
}

static int initialize(optrace_client_fn *finalize, void *data)
{
	struct optrace_context *context;

	(void)finalize;
	(void)data;
	return optrace_create_context(client_id, &context) != OPTRACE_OK;
}

const struct optrace_tool *optrace_configure(uint32_t version, const char *runtime_version,
					     uint32_t priority, struct optrace_client *client)
{
	static const struct optrace_tool tool = { .size = sizeof(tool), .initialize = initialize };

	(void)runtime_version;
	(void)priority;
	client->name = "opscope";
	client_id = client->id;
	return version / 10000 == OPTRACE_VERSION / 10000 ? &tool : NULL;
}

const struct optrace_attach_tool *optrace_configure_attach(uint32_t version,
							   const char *runtime_version,
							   uint32_t priority,
							   struct optrace_client *client)
{
	static const struct optrace_attach_tool tool = { .size = sizeof(tool),
							 .tool_attach = attach,
							 .wanted = wanted };

	(void)version;
	(void)runtime_version;
	(void)priority;
	(void)client;
	return &tool;
}
