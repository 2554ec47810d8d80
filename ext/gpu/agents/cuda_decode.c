/*
 * CUPTI's activity records, turned into the service's. They carry no size, but each revision of one
 * begins like the last. So they are read as CUDA 12.0 declared them, and CUPTI steps between them.
 *
 * Each function here returns false for a record that is lost, because it was never timed.
 */
#include "cuda_agent.h"

static bool is_timed(uint64_t start, uint64_t end)
{
	return start && end >= start;
}

/* Fills in what all device work has, and gives the time of its launch. */
static uint64_t describe_work(struct optrace_record *record, uint32_t cupti_id, uint64_t start,
			      uint64_t end)
{
	const struct cuda_launch launch = cuda_find_launch(cupti_id);

	record->domain = OPTRACE_DOMAIN_CUDA_RUNTIME;
	record->thread = launch.thread;
	record->correlation = launch.correlation;
	record->start = start;
	record->end = end;
	/* Device times are interpolated, and can fall a little early. */
	return launch.time < start ? launch.time : start;
}

static bool write_timed(const struct optrace_record *record)
{
	if (!is_timed(record->start, record->end))
		return false;
	optrace_write(record);
	return true;
}

static bool decode_call(const CUpti_ActivityAPI *in, uint16_t kind, uint16_t domain)
{
	const struct optrace_call out = {
		OPTRACE_RECORD(struct optrace_call, kind),
		.record.domain = domain,
		.record.operation = OPTRACE_CALL(domain, in->cbid & UINT16_MAX),
		.record.thread = in->threadId,
		.record.correlation = cuda_find_launch(in->correlationId).correlation,
		.record.start = in->start,
		.record.end = in->end,
		.result = in->returnValue,
	};

	return write_timed(&out.record);
}

static bool decode_kernel(const CUpti_ActivityKernel9 *in)
{
	const int32_t blocks[] = { in->gridX, in->gridY, in->gridZ };
	struct optrace_dispatch out = {
		OPTRACE_RECORD(struct optrace_dispatch, OPTRACE_KIND_KERNEL_DISPATCH),
		.record.operation = OPTRACE_DISPATCH_COMPLETE,
		.record.name = in->name,
		.queue = in->streamId,
		.group = { (uint32_t)in->blockX, (uint32_t)in->blockY, (uint32_t)in->blockZ },
		.device = in->deviceId,
		.private_bytes = in->localMemoryPerThread,
		.group_bytes = (uint32_t)in->staticSharedMemory + (uint32_t)in->dynamicSharedMemory,
	};

	for (size_t i = 0; i < OP_COUNT_OF(blocks); i++)
		out.grid[i] = (uint64_t)(uint32_t)blocks[i] * out.group[i];
	out.enqueued = describe_work(&out.record, in->correlationId, in->start, in->end);
	return write_timed(&out.record);
}

/* CUDA's arrays are device memory. */
static uint32_t direction_of(uint8_t copy_kind)
{
	switch (copy_kind) {
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOH:
		return OPTRACE_COPY_HOST_TO_HOST;
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD:
	case CUPTI_ACTIVITY_MEMCPY_KIND_HTOA:
		return OPTRACE_COPY_HOST_TO_DEVICE;
	case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH:
	case CUPTI_ACTIVITY_MEMCPY_KIND_ATOH:
		return OPTRACE_COPY_DEVICE_TO_HOST;
	case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD:
	case CUPTI_ACTIVITY_MEMCPY_KIND_DTOA:
	case CUPTI_ACTIVITY_MEMCPY_KIND_ATOD:
	case CUPTI_ACTIVITY_MEMCPY_KIND_ATOA:
	case CUPTI_ACTIVITY_MEMCPY_KIND_PTOP:
		return OPTRACE_COPY_DEVICE_TO_DEVICE;
	default:
		return OPTRACE_COPY_OTHER;
	}
}

static struct optrace_copy copy_of(uint32_t operation, uint32_t stream, uint64_t bytes,
				   uint32_t from, uint32_t to)
{
	if (operation == OPTRACE_COPY_HOST_TO_HOST || operation == OPTRACE_COPY_HOST_TO_DEVICE)
		from = OPTRACE_HOST;
	if (operation == OPTRACE_COPY_HOST_TO_HOST || operation == OPTRACE_COPY_DEVICE_TO_HOST)
		to = OPTRACE_HOST;
	return (struct optrace_copy){
		OPTRACE_RECORD(struct optrace_copy, OPTRACE_KIND_MEMORY_COPY),
		.record.operation = operation,
		.queue = stream,
		.bytes = bytes,
		.from_device = from,
		.to_device = to,
	};
}

static bool decode_copy(const CUpti_ActivityMemcpy5 *in)
{
	struct optrace_copy out = copy_of(direction_of(in->copyKind), in->streamId, in->bytes,
					  in->deviceId, in->deviceId);

	out.enqueued = describe_work(&out.record, in->correlationId, in->start, in->end);
	return write_timed(&out.record);
}

static bool decode_peer_copy(const CUpti_ActivityMemcpyPtoP4 *in)
{
	struct optrace_copy out = copy_of(OPTRACE_COPY_DEVICE_TO_DEVICE, in->streamId, in->bytes,
					  in->srcDeviceId, in->dstDeviceId);

	out.enqueued = describe_work(&out.record, in->correlationId, in->start, in->end);
	return write_timed(&out.record);
}

static bool decode_fill(const CUpti_ActivityMemset4 *in)
{
	struct optrace_copy out =
		copy_of(OPTRACE_COPY_FILL, in->streamId, in->bytes, in->deviceId, in->deviceId);

	out.enqueued = describe_work(&out.record, in->correlationId, in->start, in->end);
	return write_timed(&out.record);
}

static const char *cause_of(uint32_t flags)
{
	static const char *const causes[] = {
		[CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER] = "request",
		[CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE] = "fault",
		[CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_PREFETCH] = "prefetch",
		[CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_EVICTION] = "eviction",
		[CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_ACCESS_COUNTERS] = "access counters",
	};

	return flags < OP_COUNT_OF(causes) ? causes[flags] : NULL;
}

static bool decode_migration(const CUpti_ActivityUnifiedMemoryCounter2 *in)
{
	struct optrace_migration out = {
		OPTRACE_RECORD(struct optrace_migration, OPTRACE_KIND_PAGE_MIGRATION),
		.record.domain = OPTRACE_DOMAIN_CUDA_RUNTIME,
		.record.operation = OPTRACE_MIGRATION_MOVE,
		.record.start = in->start,
		.record.end = in->end,
		.record.name = cause_of(in->flags),
		.address = in->address,
		.bytes = in->value,
		.from_device = in->srcId,
		.to_device = in->dstId,
	};

	if (in->counterKind == CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD)
		out.from_device = OPTRACE_HOST;
	else if (in->counterKind == CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH)
		out.to_device = OPTRACE_HOST;
	else if (in->counterKind != CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD)
		return true;
	return write_timed(&out.record);
}

/* CUPTI writes one for every call. Only those of launches have anything to be tied to. */
static bool decode_external(const CUpti_ActivityExternalCorrelation *in)
{
	const struct cuda_launch launch = cuda_find_launch(in->correlationId);
	const struct optrace_external out = {
		OPTRACE_RECORD(struct optrace_external, OPTRACE_KIND_EXTERNAL_CORRELATION),
		.record.domain = OPTRACE_DOMAIN_CUDA_RUNTIME,
		.record.operation = OPTRACE_EXTERNAL_RUNTIME,
		.record.thread = launch.thread,
		.record.correlation = launch.correlation,
		.record.start = launch.time,
		.record.end = launch.time,
		.value = in->externalId,
	};

	if (launch.correlation && cuda_claim_external(in->correlationId, in->externalKind))
		optrace_write(&out.record);
	return true;
}

static bool decode_record(const CUpti_Activity *record)
{
	const void *in = record;

	switch (record->kind) {
	case CUPTI_ACTIVITY_KIND_DRIVER:
		return decode_call(in, OPTRACE_KIND_DRIVER_API, OPTRACE_DOMAIN_CUDA_DRIVER);
	case CUPTI_ACTIVITY_KIND_RUNTIME:
		return decode_call(in, OPTRACE_KIND_RUNTIME_API, OPTRACE_DOMAIN_CUDA_RUNTIME);
	case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
		return decode_kernel(in);
	case CUPTI_ACTIVITY_KIND_MEMCPY:
		return decode_copy(in);
	case CUPTI_ACTIVITY_KIND_MEMCPY2:
		return decode_peer_copy(in);
	case CUPTI_ACTIVITY_KIND_MEMSET:
		return decode_fill(in);
	case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER:
		return decode_migration(in);
	case CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION:
		return decode_external(in);
	default:
		return true;
	}
}

void cuda_decode(uint8_t *buffer, size_t size)
{
	CUpti_Activity *record = NULL;
	CUptiResult result;
	uint64_t lost = 0;

	while ((result = cupti.ActivityGetNextRecord(buffer, size, &record)) == CUPTI_SUCCESS)
		lost += !decode_record(record);
	/* An unfinished record hides whatever follows it, so this is a lower bound. */
	lost += result != CUPTI_ERROR_MAX_LIMIT_REACHED;
	if (lost)
		optrace_lose(lost);
}
