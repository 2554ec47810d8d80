/* What the kernel's driver reports: page migrations, page faults and evictions of queues. */
#include "rocm.h"

#define MAX_BEGUN 256

static const char *const migration_causes[] = { "prefetch", "gpu-fault", "cpu-fault", "eviction" };
static const char *const eviction_causes[] = { "svm",	  "userptr",	     "ttm",
					       "suspend", "criu-checkpoint", "criu-restore" };

#define CAUSE(names, number) ((number) < OP_COUNT_OF(names) ? (names)[number] : "")

struct interval {
	uint64_t start, end;
};

/* Single events that wait for their ends, oldest first. One buffer's batches come in turn. */
static struct begun {
	uint64_t agent, address, time;
	uint32_t operation, detail;
} begun[MAX_BEGUN];
static size_t nr_begun;

static void write_pages(uint32_t operation, const char *cause, struct interval when,
			uint64_t address, uint64_t bytes, uint32_t from, uint32_t to)
{
	const struct optrace_migration migration = {
		OPTRACE_RECORD(struct optrace_migration, OPTRACE_KIND_PAGE_MIGRATION),
		.record.domain = OPTRACE_DOMAIN_HIP_RUNTIME,
		.record.operation = operation,
		.record.start = rocm_time(when.start),
		.record.end = rocm_time(when.end),
		.record.name = cause,
		.address = address,
		.bytes = bytes,
		.from_device = from,
		.to_device = to,
	};

	rocm_write(&migration.record);
}

/* @end is the last byte in some versions and the next in others; whole pages move in all. */
static void write_move(uint32_t cause, struct interval when, uint64_t first, uint64_t end,
		       uint32_t from, uint32_t to)
{
	const uint64_t bytes = end > first ? (end - first + 1) & ~UINT64_C(1) : 0;

	write_pages(OPTRACE_MIGRATION_MOVE, CAUSE(migration_causes, cause), when, first, bytes,
		    from, to);
}

static const char *access_of(bool read)
{
	return read ? "read" : "write";
}

static void write_fault(const char *access, struct interval when, uint64_t address, uint32_t device)
{
	write_pages(OPTRACE_MIGRATION_FAULT, access, when, address, 0, OPTRACE_UNKNOWN_DEVICE,
		    device);
}

static void write_eviction(uint32_t cause, struct interval when, uint32_t device)
{
	const struct optrace_scheduling eviction = {
		OPTRACE_RECORD(struct optrace_scheduling, OPTRACE_KIND_QUEUE_SCHEDULING),
		.record.domain = OPTRACE_DOMAIN_HIP_RUNTIME,
		.record.operation = OPTRACE_SCHEDULING_EVICTED,
		.record.start = rocm_time(when.start),
		.record.end = rocm_time(when.end),
		.record.name = CAUSE(eviction_causes, cause),
		.device = device,
	};

	rocm_write(&eviction.record);
}

static void take_span(const struct sdk_span *span)
{
	const struct interval when = { span->start, span->end };

	if (!span->start)
		return;
	if (span->record.operation == SDK_SPAN_MIGRATE)
		write_move(span->migrate.cause, when, span->migrate.first, span->migrate.last,
			   rocm_device_of_gpu_id(span->migrate.from_gpu_id),
			   rocm_device_of_gpu_id(span->migrate.to_gpu_id));
	else if (span->record.operation == SDK_SPAN_FAULT)
		write_fault("", when, span->fault.address,
			    rocm_device_of_gpu_id(span->fault.gpu_id));
	else if (span->record.operation == SDK_SPAN_EVICTION && !span->eviction.rescheduled)
		write_eviction(span->eviction.cause, when,
			       rocm_device_of_gpu_id(span->eviction.gpu_id));
}

static void forget(size_t index)
{
	nr_begun--;
	memmove(&begun[index], &begun[index + 1], (nr_begun - index) * sizeof(begun[0]));
}

static void begin(const struct sdk_event *event, uint64_t agent, uint64_t address, uint32_t detail)
{
	if (nr_begun == MAX_BEGUN) {
		forget(0);
		optrace_lose(1);
	}
	begun[nr_begun++] =
		(struct begun){ agent, address, event->time, event->record.operation, detail };
}

/* Fills in @wanted from its latest beginning. There is none if tracing began in between. */
static bool finish(struct begun *wanted)
{
	for (size_t i = nr_begun; i-- > 0;) {
		if (begun[i].operation == wanted->operation && begun[i].agent == wanted->agent &&
		    begun[i].address == wanted->address) {
			*wanted = begun[i];
			forget(i);
			return true;
		}
	}
	return false;
}

static void take_end(const struct sdk_event *event)
{
	struct begun start = { .operation = event->record.operation - 1 };

	if (start.operation == SDK_EVENT_MIGRATE) {
		start.agent = event->migrate.to;
		start.address = event->migrate.first;
		if (finish(&start))
			write_move(event->migrate.cause,
				   (struct interval){ start.time, event->time }, start.address,
				   event->migrate.last, rocm_device(event->migrate.from),
				   rocm_device(start.agent));
	} else if (start.operation == SDK_EVENT_FAULT) {
		start.agent = event->fault.agent;
		start.address = event->fault.address;
		if (finish(&start))
			write_fault(access_of(start.detail),
				    (struct interval){ start.time, event->time }, start.address,
				    rocm_device(start.agent));
	} else if (!event->restore.rescheduled) {
		start.agent = event->restore.agent;
		if (finish(&start))
			write_eviction(start.detail, (struct interval){ start.time, event->time },
				       rocm_device(start.agent));
	}
}

static void take_event(const struct sdk_event *event)
{
	switch (event->record.operation) {
	case SDK_EVENT_MIGRATE:
		begin(event, event->migrate.to, event->migrate.first, 0);
		break;
	case SDK_EVENT_FAULT:
		begin(event, event->fault.agent, event->fault.address, event->fault.read);
		break;
	case SDK_EVENT_EVICT:
		begin(event, event->evict.agent, 0, event->evict.cause);
		break;
	case SDK_EVENT_MIGRATED:
	case SDK_EVENT_FAULTED:
	case SDK_EVENT_RESTORE:
		take_end(event);
		break;
	case SDK_EVENT_DROPPED:
		optrace_lose(event->dropped);
		break;
	default:
		break;
	}
}

void rocm_take_driver_v0(const struct sdk_record *record)
{
	if (record->size == sizeof(struct sdk_span))
		take_span((const void *)record);
	else if (record->size == sizeof(struct sdk_event))
		take_event((const void *)record);
	else
		rocm_reject(record->size);
}

void rocm_take_driver_v1(const struct sdk_record *record)
{
	const struct sdk_migrate_v1 *move = (const void *)record;
	const struct sdk_fault_v1 *fault = (const void *)record;
	const struct sdk_eviction_v1 *eviction = (const void *)record;
	const struct sdk_dropped_v1 *dropped = (const void *)record;

	if (record->kind == SDK_MIGRATE_V1 && rocm_fits(record->size, sizeof(*move)))
		write_move(record->operation, (struct interval){ move->start, move->end },
			   move->first, move->limit, rocm_device(move->from),
			   rocm_device(move->to));
	else if (record->kind == SDK_FAULT_V1 && rocm_fits(record->size, sizeof(*fault)))
		write_fault(access_of(record->operation < SDK_FAULT_FIRST_WRITE),
			    (struct interval){ fault->start, fault->end }, fault->address,
			    rocm_device(fault->agent));
	else if (record->kind == SDK_EVICTION_V1 && rocm_fits(record->size, sizeof(*eviction)))
		write_eviction(record->operation,
			       (struct interval){ eviction->start, eviction->end },
			       rocm_device(eviction->agent));
	else if (record->kind == SDK_DROPPED_V1 && rocm_fits(record->size, sizeof(*dropped)))
		optrace_lose(dropped->count);
}
