/*
 * As much of ROCprofiler-SDK's binary interface as the tool uses, so that it builds without ROCm.
 *
 *	SDK	ROCm	here
 *	0.4	6.2	_v0; the driver's events come paired, as struct sdk_span
 *	0.5	6.3	_v0; scratch records and the driver's events changed during this version
 *	0.6	6.4	_v0; the driver's events come singly, as struct sdk_event
 *	1.x	7.x	_v1; a call's correlation id grew, and the kinds after 11 were renumbered
 *
 * A structure ends at the last member that is read, so a record is usable if its own size is at
 * least that. The SDK's handles are structures of one 64-bit member, which are passed like the
 * member. Times are nanoseconds of CLOCK_BOOTTIME. tests/programs/rocm_abi.c compares all of this
 * with AMD's headers.
 */
#ifndef ROCM_ABI_H
#define ROCM_ABI_H

#include <stddef.h>
#include <stdint.h>

#define SDK_VERSION(major, minor) (10000U * (major) + 100U * (minor))

enum {
	SDK_SUCCESS = 0,
	SDK_LOSSLESS = 2,
	SDK_CATEGORY_TRACING = 1,
	SDK_AGENT_VERSION = 1,
	SDK_AGENT_CPU = 1,
};

/* Kinds of buffered record. Up to SDK_MARKER they also number callbacks and requests. */
enum {
	SDK_HSA_CORE = 1,
	SDK_HSA_AMD = 2,
	SDK_HSA_IMAGE = 3,
	SDK_HSA_FINALIZE = 4,
	SDK_HIP_RUNTIME = 5,
	SDK_HIP_COMPILER = 6,
	SDK_MARKER = 7,
	SDK_COPY = 10,
	SDK_DISPATCH = 11,
	SDK_DRIVER_V0 = 12,
	SDK_SCRATCH_V0 = 13,
	SDK_SCRATCH_V1 = 12,
	SDK_MIGRATE_EVENT_V1 = 24,
	SDK_FAULT_EVENT_V1 = 25,
	SDK_QUEUE_EVENT_V1 = 26,
	SDK_DROPPED_V1 = 28,
	SDK_MIGRATE_V1 = 29,
	SDK_FAULT_V1 = 30,
	SDK_EVICTION_V1 = 31,
};

enum {
	SDK_CALLBACK_CODE = 10,
	SDK_REQUEST_COPY = 10,
	SDK_REQUEST_DISPATCH = 11,
};

/* Of callbacks. For code, they mean load and unload. */
enum {
	SDK_PHASE_ENTER = 1,
	SDK_PHASE_EXIT = 2,
};

/* Operations. Those of copies and scratch memory are numbered as in <opscope/trace_records.h>. */
enum {
	SDK_CODE_OBJECT = 1,
	SDK_CODE_KERNEL = 2,
};

enum {
	SDK_MARK = 0,
	SDK_RANGE_PUSH = 1,
	SDK_RANGE_POP = 2,
	SDK_RANGE_START = 3,
	SDK_RANGE_STOP = 4,
};

enum {
	SDK_SPAN_MIGRATE = 1,
	SDK_SPAN_FAULT = 2,
	SDK_SPAN_EVICTION = 3,
};

enum {
	SDK_EVENT_MIGRATE = 1,
	SDK_EVENT_MIGRATED = 2,
	SDK_EVENT_FAULT = 3,
	SDK_EVENT_FAULTED = 4,
	SDK_EVENT_EVICT = 5,
	SDK_EVENT_RESTORE = 6,
	SDK_EVENT_DROPPED = 8,
};

enum {
	SDK_FAULT_FIRST_WRITE = 2, /* the operations of SDK_FAULT_V1 before it are reads */
};

struct sdk_client_v0 {
	const char *name;
};

struct sdk_client_v1 {
	size_t size;
	const char *name;
};

struct sdk_tool {
	size_t size;
	int (*initialize)(void *finalize, void *data);
	void (*finalize)(void *data);
	void *data;
};

struct sdk_attach_tool {
	size_t size;
	int (*attach)(void *detach, uint64_t *contexts, uint64_t count, void *data);
	void (*detach)(void *data);
	void *data;
};

struct sdk_agent {
	uint64_t size, handle;
	uint32_t type;
	char unused[172];
	uint64_t gpu_id; /* the driver's; 0 for a CPU */
	char unused_too[80];
	uint32_t node;
};

/* Buffered records. */

struct sdk_header {
	uint32_t category, kind;
	const void *payload;
};

struct sdk_record {
	uint64_t size;
	uint32_t kind, operation;
};

struct sdk_correlation {
	uint64_t internal;
	uint64_t external; /* what the context's request callback answered */
};

struct sdk_call_v0 {
	struct sdk_record record;
	struct sdk_correlation id;
	uint64_t start, end, thread;
};

struct sdk_call_v1 {
	struct sdk_record record;
	struct sdk_correlation id;
	uint64_t ancestor, start, end, thread;
};

struct sdk_copy {
	struct sdk_record record;
	struct sdk_correlation id;
	uint64_t thread, start, end, to, from, bytes;
};

struct sdk_dispatch {
	struct sdk_record record;
	struct sdk_correlation id;
	uint64_t thread, start, end;
	uint64_t info_size, agent, queue, kernel, number;
	uint32_t private_bytes, group_bytes, group[3], grid[3];
};

struct sdk_scratch_use {
	uint64_t agent, queue, thread, start, end;
};

struct sdk_scratch_early_v0 {
	struct sdk_record record;
	struct sdk_scratch_use use;
	struct sdk_correlation id;
	uint32_t flags;
};

struct sdk_scratch_late_v0 {
	struct sdk_record record;
	struct sdk_correlation id;
	struct sdk_scratch_use use;
	uint32_t flags;
};

struct sdk_scratch_v1 {
	struct sdk_record record;
	struct sdk_correlation id;
	uint64_t ancestor;
	struct sdk_scratch_use use;
	uint32_t flags;
	uint64_t bytes; /* not in 7.0 */
};

/*
 * The two forms of SDK_DRIVER_V0, told apart by their whole size. A migration includes @last.
 * A span whose beginning the SDK missed has a @start of 0.
 */
struct sdk_span {
	struct sdk_record record;
	uint64_t start, end;
	uint32_t pid;
	union {
		struct {
			uint64_t first, last;
			uint32_t from_gpu_id, to_gpu_id, prefetch, preferred, cause;
		} migrate;
		struct {
			uint8_t unset; /* whether it was a read is lost in the pairing */
			uint32_t gpu_id;
			uint64_t address;
		} fault;
		struct {
			uint8_t rescheduled : 1;
			uint32_t gpu_id, cause;
		} eviction;
		uint64_t room[12];
	};
};

struct sdk_event {
	struct sdk_record record;
	uint64_t time;
	uint32_t pid;
	union {
		struct {
			uint64_t first, last, from, to;
			uint32_t cause; /* only at its end */
		} migrate;
		struct {
			uint32_t read : 1; /* only at its start */
			uint64_t agent, address;
		} fault;
		struct {
			uint64_t agent;
			uint32_t cause;
		} evict;
		struct {
			uint32_t rescheduled : 1;
			uint64_t agent;
		} restore;
		uint32_t dropped;
		uint64_t room[16];
	};
};

/* In these three the operation is the cause. */
struct sdk_migrate_v1 {
	struct sdk_record record;
	uint64_t start, end;
	uint32_t pid;
	uint64_t first, limit, from, to;
};

struct sdk_fault_v1 {
	struct sdk_record record;
	uint64_t start, end;
	uint32_t pid;
	uint64_t agent, address;
};

struct sdk_eviction_v1 {
	struct sdk_record record;
	uint64_t start, end;
	uint32_t pid;
	uint64_t agent;
};

struct sdk_dropped_v1 {
	struct sdk_record record;
	uint64_t time;
	uint32_t pid, count;
};

/* Callbacks. Their records are passed by value, so these two are whole. */

struct sdk_callback {
	uint32_t kind, operation, phase;
	const void *payload;
};

struct sdk_callback_v0 {
	uint64_t context, thread;
	struct sdk_correlation id;
	struct sdk_callback what;
};

struct sdk_callback_v1 {
	uint64_t context, thread;
	struct sdk_correlation id;
	uint64_t ancestor;
	struct sdk_callback what;
};

struct sdk_marker {
	uint64_t size;
	union {
		const char *text;
		uint64_t id; /* of the range to stop */
	};
	uint64_t unused;
	uint64_t result; /* the id of a started range */
};

struct sdk_code_object {
	uint64_t size, id, agent, hsa_agent;
	const char *uri;
	uint64_t address, bytes;
};

struct sdk_kernel {
	uint64_t size, id, object;
	const char *name;
	uint64_t descriptor;
};

typedef void sdk_batch_fn(uint64_t context, uint64_t buffer, struct sdk_header **headers,
			  size_t count, void *data, uint64_t dropped_so_far);
typedef int sdk_request_fn(uint64_t thread, uint64_t context, uint32_t kind, uint32_t operation,
			   uint64_t internal, uint64_t *external, void *data);
typedef int sdk_agents_fn(uint32_t version, const void **agents, size_t count, void *data);
typedef void sdk_callback_fn(void); /* takes a callback record, a slot and the tool's data */

/* Each is exported with rocprofiler_ before its name, and returns a status. */
struct sdk_functions {
	int (*create_context)(uint64_t *context);
	int (*start_context)(uint64_t context);
	int (*stop_context)(uint64_t context);
	int (*create_buffer)(uint64_t context, size_t bytes, size_t watermark, uint32_t policy,
			     sdk_batch_fn *deliver, void *data, uint64_t *buffer);
	int (*flush_buffer)(uint64_t buffer);
	int (*configure_buffer_tracing_service)(uint64_t context, uint32_t kind,
						const uint32_t *operations, size_t count,
						uint64_t buffer);
	int (*configure_callback_tracing_service)(uint64_t context, uint32_t kind,
						  const uint32_t *operations, size_t count,
						  sdk_callback_fn *callback, void *data);
	int (*configure_external_correlation_id_request_service)(uint64_t context,
								 const uint32_t *kinds,
								 size_t count,
								 sdk_request_fn *request,
								 void *data);
	int (*query_buffer_tracing_kind_operation_name)(uint32_t kind, uint32_t operation,
							const char **name, uint64_t *length);
	int (*query_available_agents)(uint32_t version, sdk_agents_fn *take, size_t agent_size,
				      void *data);
	int (*get_timestamp)(uint64_t *now);
};

#define SDK_AT(type, member, offset) \
	_Static_assert(offsetof(struct type, member) == (offset), #type "." #member)

SDK_AT(sdk_agent, gpu_id, 192);
SDK_AT(sdk_agent, node, 280);
SDK_AT(sdk_call_v0, thread, 48);
SDK_AT(sdk_call_v1, thread, 56);
SDK_AT(sdk_copy, bytes, 72);
SDK_AT(sdk_dispatch, agent, 64);
SDK_AT(sdk_dispatch, grid, 116);
SDK_AT(sdk_scratch_early_v0, id.external, 64);
SDK_AT(sdk_scratch_late_v0, use.end, 64);
SDK_AT(sdk_scratch_v1, flags, 80);
SDK_AT(sdk_scratch_v1, bytes, 88);
SDK_AT(sdk_span, migrate.cause, 72);
SDK_AT(sdk_event, migrate.cause, 64);
SDK_AT(sdk_migrate_v1, to, 64);
SDK_AT(sdk_fault_v1, address, 48);
SDK_AT(sdk_eviction_v1, agent, 40);
SDK_AT(sdk_dropped_v1, count, 28);
SDK_AT(sdk_callback_v0, what.payload, 48);
SDK_AT(sdk_callback_v1, what.payload, 56);
SDK_AT(sdk_marker, result, 24);
SDK_AT(sdk_code_object, bytes, 48);
SDK_AT(sdk_kernel, descriptor, 32);

#endif
