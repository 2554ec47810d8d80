/* Turns the SDK's buffered records into the service's, on the SDK's thread. */
#include <inttypes.h>

#include "rocm.h"

#define MAX_CALLS 4096 /* in one interface; HIP has about 500 */

static const struct {
	uint16_t kind, domain;
} interfaces[] = {
	[SDK_HSA_CORE] = { OPTRACE_KIND_DRIVER_API, OPTRACE_DOMAIN_HSA_CORE },
	[SDK_HSA_AMD] = { OPTRACE_KIND_DRIVER_API, OPTRACE_DOMAIN_HSA_AMD },
	[SDK_HSA_IMAGE] = { OPTRACE_KIND_DRIVER_API, OPTRACE_DOMAIN_HSA_IMAGE },
	[SDK_HSA_FINALIZE] = { OPTRACE_KIND_DRIVER_API, OPTRACE_DOMAIN_HSA_FINALIZE },
	[SDK_HIP_RUNTIME] = { OPTRACE_KIND_RUNTIME_API, OPTRACE_DOMAIN_HIP_RUNTIME },
	[SDK_HIP_COMPILER] = { OPTRACE_KIND_RUNTIME_API, OPTRACE_DOMAIN_HIP_COMPILER },
};

static uint64_t began[OPTRACE_KIND_LAST + 1];

void rocm_begin_kinds(uint32_t kinds)
{
	for (uint32_t kind = 1; kind <= OPTRACE_KIND_LAST; kind++)
		if (kinds & OPTRACE_BIT(kind))
			__atomic_store_n(&began[kind], op_now(), __ATOMIC_RELAXED);
}

void rocm_write(const struct optrace_record *record)
{
	if (!record->end || record->end + ROCM_CLOCK_TOLERANCE_NS >=
				    __atomic_load_n(&began[record->kind], __ATOMIC_RELAXED))
		optrace_write(record);
}

/* The SDK numbers each interface's calls from 0 without gaps, and their names are static. */
void rocm_name_calls(void)
{
	static const char *names[OP_COUNT_OF(interfaces)][MAX_CALLS];

	for (uint32_t kind = SDK_HSA_CORE; kind <= SDK_HIP_COMPILER; kind++) {
		uint32_t count = 0;

		while (count < MAX_CALLS &&
		       sdk.query_buffer_tracing_kind_operation_name(
			       kind, count, &names[kind][count], NULL) == SDK_SUCCESS)
			count++;
		if (count)
			optrace_name_calls(interfaces[kind].kind, interfaces[kind].domain,
					   names[kind], count);
	}
}

static void write_call(const struct sdk_record *record, uint64_t id, uint64_t thread,
		       uint64_t start, uint64_t end)
{
	const uint16_t domain = interfaces[record->kind].domain;
	const struct optrace_call call = {
		OPTRACE_RECORD(struct optrace_call, interfaces[record->kind].kind),
		.record.domain = domain,
		.record.operation = OPTRACE_CALL(domain, (uint16_t)record->operation),
		.record.thread = (uint32_t)thread,
		.record.correlation = id,
		.record.start = rocm_time(start),
		.record.end = rocm_time(end),
	};

	rocm_write(&call.record);
}

/* This record once grew in its middle, so for the versions before that only one size will do. */
static void take_call(const struct sdk_record *record)
{
	const struct sdk_call_v0 *v0 = (const void *)record;
	const struct sdk_call_v1 *v1 = (const void *)record;

	if (sdk_is_v1 && record->size >= sizeof(*v1))
		write_call(record, v1->id.external, v1->thread, v1->start, v1->end);
	else if (!sdk_is_v1 && record->size == sizeof(*v0))
		write_call(record, v0->id.external, v0->thread, v0->start, v0->end);
	else
		rocm_reject(record->size);
}

static void take_copy(const struct sdk_copy *from)
{
	if (!rocm_fits(from->record.size, sizeof(*from)))
		return;

	const uint32_t direction = from->record.operation;
	const bool known = direction >= OPTRACE_COPY_HOST_TO_HOST &&
			   direction <= OPTRACE_COPY_DEVICE_TO_DEVICE;
	const struct optrace_copy copy = {
		OPTRACE_RECORD(struct optrace_copy, OPTRACE_KIND_MEMORY_COPY),
		.record.domain = OPTRACE_DOMAIN_HIP_RUNTIME,
		.record.operation = known ? direction : OPTRACE_COPY_OTHER,
		.record.thread = (uint32_t)from->thread,
		.record.correlation = from->id.external,
		.record.start = rocm_time(from->start),
		.record.end = rocm_time(from->end),
		.bytes = from->bytes,
		.from_device = rocm_device(from->from),
		.to_device = rocm_device(from->to),
	};

	rocm_write(&copy.record);
}

static void take_dispatch(const struct sdk_dispatch *from)
{
	if (!rocm_fits(from->record.size, sizeof(*from)))
		return;

	struct optrace_dispatch dispatch = {
		OPTRACE_RECORD(struct optrace_dispatch, OPTRACE_KIND_KERNEL_DISPATCH),
		.record.domain = OPTRACE_DOMAIN_HIP_RUNTIME,
		.record.operation = OPTRACE_DISPATCH_COMPLETE,
		.record.thread = (uint32_t)from->thread,
		.record.correlation = from->id.external,
		.record.start = rocm_time(from->start),
		.record.end = rocm_time(from->end),
		.record.name = rocm_kernel_name(from->kernel),
		.queue = from->queue,
		.kernel = from->kernel,
		.grid = { from->grid[0], from->grid[1], from->grid[2] },
		.group = { from->group[0], from->group[1], from->group[2] },
		.device = rocm_device(from->agent),
		.private_bytes = from->private_bytes,
		.group_bytes = from->group_bytes,
	};
	char unnamed[32];

	if (!dispatch.record.name) {
		snprintf(unnamed, sizeof(unnamed), "[kernel %" PRIu64 "]", from->kernel);
		dispatch.record.name = unnamed;
	}
	rocm_write(&dispatch.record);
}

static void write_scratch(const struct sdk_record *record, const struct sdk_scratch_use *use,
			  uint32_t flags, uint64_t bytes)
{
	const struct optrace_scratch scratch = {
		OPTRACE_RECORD(struct optrace_scratch, OPTRACE_KIND_SCRATCH_MEMORY),
		.record.domain = OPTRACE_DOMAIN_HIP_RUNTIME,
		.record.operation = record->operation,
		.record.thread = (uint32_t)use->thread,
		.record.start = rocm_time(use->start),
		.record.end = rocm_time(use->end),
		.queue = use->queue,
		.bytes = bytes,
		.device = rocm_device(use->agent),
		.flags = flags,
	};

	rocm_write(&scratch.record);
}

/*
 * Neither version nor size tells the two layouts apart. But this context asks for no external id,
 * so the early one has 0 where the late one has its end time.
 */
static void take_scratch_v0(const struct sdk_record *record)
{
	const struct sdk_scratch_early_v0 *early = (const void *)record;
	const struct sdk_scratch_late_v0 *late = (const void *)record;

	if (rocm_fits(record->size, sizeof(*early)))
		write_scratch(record, early->id.external ? &late->use : &early->use, early->flags,
			      0);
}

static void take_scratch_v1(const struct sdk_scratch_v1 *from)
{
	if (rocm_fits(from->record.size, offsetof(struct sdk_scratch_v1, bytes)))
		write_scratch(&from->record, &from->use, from->flags,
			      from->record.size >= sizeof(*from) ? from->bytes : 0);
}

static void take(const struct sdk_record *record)
{
	const uint32_t kind = record->kind;

	if (kind >= SDK_HSA_CORE && kind <= SDK_HIP_COMPILER)
		take_call(record);
	else if (kind == SDK_DISPATCH)
		take_dispatch((const void *)record);
	else if (kind == SDK_COPY)
		take_copy((const void *)record);
	else if (sdk_is_v1 && kind == SDK_SCRATCH_V1)
		take_scratch_v1((const void *)record);
	else if (sdk_is_v1)
		rocm_take_driver_v1(record);
	else if (kind == SDK_SCRATCH_V0)
		take_scratch_v0(record);
	else if (kind == SDK_DRIVER_V0)
		rocm_take_driver_v0(record);
}

/* @data is the buffer's count of drops as of its last batch. */
void rocm_take_batch(uint64_t context, uint64_t buffer, struct sdk_header **headers, size_t count,
		     void *data, uint64_t dropped_so_far)
{
	uint64_t *dropped = data;

	(void)context;
	(void)buffer;
	rocm_compare_clocks();
	for (size_t i = 0; i < count; i++) {
		const struct sdk_record *record = headers[i]->payload;

		if (headers[i]->category == SDK_CATEGORY_TRACING &&
		    rocm_fits(record->size, sizeof(*record)))
			take(record);
	}
	if (dropped_so_far > *dropped)
		optrace_lose(dropped_so_far - *dropped);
	*dropped = dropped_so_far;
}
