/*
 * The records of the tracing service. Include <opscope/trace.h>.
 *
 * Each begins with struct optrace_record and only ever grows at its end: before reading a member
 * that a later release added, check the size. Skip kinds and operations that you do not know.
 * Times are nanoseconds of CLOCK_MONOTONIC. What a back end cannot know is 0, unless said
 * otherwise.
 */
#ifndef OPSCOPE_TRACE_RECORDS_H
#define OPSCOPE_TRACE_RECORDS_H

#include <stdint.h>

enum optrace_kind {
	OPTRACE_KIND_DRIVER_API = 1,	       /* optrace_call: HSA, the CUDA driver */
	OPTRACE_KIND_RUNTIME_API = 2,	       /* optrace_call: HIP, CUDA, OpenCL */
	OPTRACE_KIND_MARKER = 3,	       /* optrace_marker */
	OPTRACE_KIND_MEMORY_COPY = 4,	       /* optrace_copy */
	OPTRACE_KIND_KERNEL_DISPATCH = 5,      /* optrace_dispatch */
	OPTRACE_KIND_PAGE_MIGRATION = 6,       /* optrace_migration */
	OPTRACE_KIND_SCRATCH_MEMORY = 7,       /* optrace_scratch */
	OPTRACE_KIND_QUEUE_SCHEDULING = 8,     /* optrace_scheduling */
	OPTRACE_KIND_CODE_OBJECT = 9,	       /* optrace_code_object */
	OPTRACE_KIND_EXTERNAL_CORRELATION = 10 /* optrace_external */
};
#define OPTRACE_KIND_LAST OPTRACE_KIND_EXTERNAL_CORRELATION

/* A set of kinds is a 32-bit mask of these. */
#define OPTRACE_BIT(kind) (UINT32_C(1) << (kind))

/* The interface that a record came through. */
enum optrace_domain {
	OPTRACE_DOMAIN_NONE = 0,
	OPTRACE_DOMAIN_OPENCL = 1,
	OPTRACE_DOMAIN_CUDA_RUNTIME = 2, /* also CUDA's device activity */
	OPTRACE_DOMAIN_CUDA_DRIVER = 3,
	OPTRACE_DOMAIN_NVTX = 4,
	OPTRACE_DOMAIN_HIP_RUNTIME = 5, /* also ROCm's device activity */
	OPTRACE_DOMAIN_HIP_COMPILER = 6,
	OPTRACE_DOMAIN_HSA_CORE = 7,
	OPTRACE_DOMAIN_HSA_AMD = 8,
	OPTRACE_DOMAIN_HSA_IMAGE = 9,
	OPTRACE_DOMAIN_HSA_FINALIZE = 10,
	OPTRACE_DOMAIN_ROCTX = 11,
	OPTRACE_DOMAIN_PRIVATE = 128 /* up to 255: for back ends outside this project */
};

/* The operation of an API call: its domain, and that domain's own number, below 65,536. */
#define OPTRACE_CALL(domain, number) (UINT32_C(65536) * (domain) + (number))

/* In place of a device's number. */
#define OPTRACE_HOST UINT32_MAX
#define OPTRACE_UNKNOWN_DEVICE (UINT32_MAX - 1)

struct optrace_record {
	uint32_t size;	      /* of the whole record, as its writer was compiled */
	uint16_t kind;	      /* enum optrace_kind */
	uint16_t domain;      /* enum optrace_domain */
	uint32_t operation;   /* means something only within its kind */
	uint32_t thread;      /* the kernel's id of the thread that made the call */
	uint64_t correlation; /* shared by a call and the device work that it caused */
	uint64_t start;
	uint64_t end;	  /* equals start for an instant */
	const char *name; /* never NULL for a tool; good until the callback returns */
};

/* Named after the function. The operation is an OPTRACE_CALL(). */
struct optrace_call {
	struct optrace_record record;
	int64_t result; /* the domain's own status code */
};

enum optrace_marker_operation {
	OPTRACE_MARKER_INSTANT = 1,
	OPTRACE_MARKER_RANGE = 2, /* pushed and popped by one thread */
	OPTRACE_MARKER_SPAN = 3	  /* started and stopped by its id, perhaps by different threads */
};

/* Named by its text. A range or span is one record, written when it ends. */
struct optrace_marker {
	struct optrace_record record;
	uint64_t id;	/* of a span */
	uint32_t depth; /* of a range: how many enclose it */
	uint32_t category;
};

enum optrace_copy_operation {
	OPTRACE_COPY_HOST_TO_HOST = 1,
	OPTRACE_COPY_HOST_TO_DEVICE = 2,
	OPTRACE_COPY_DEVICE_TO_HOST = 3,
	OPTRACE_COPY_DEVICE_TO_DEVICE = 4,
	OPTRACE_COPY_FILL = 5,
	OPTRACE_COPY_MAP = 6,
	OPTRACE_COPY_UNMAP = 7,
	OPTRACE_COPY_OTHER = 8
};

struct optrace_copy {
	struct optrace_record record;
	uint64_t enqueued;
	uint64_t queue;
	uint64_t bytes;
	uint32_t from_device; /* or OPTRACE_HOST */
	uint32_t to_device;
};

enum optrace_dispatch_operation {
	OPTRACE_DISPATCH_COMPLETE = 1
};

/* Named after the kernel, which may be mangled. */
struct optrace_dispatch {
	struct optrace_record record;
	uint64_t enqueued;
	uint64_t queue;
	uint64_t kernel;  /* the id of its OPTRACE_CODE_KERNEL record */
	uint64_t grid[3]; /* in work-items, not groups */
	uint32_t group[3];
	uint32_t device;
	uint32_t private_bytes; /* for each work-item */
	uint32_t group_bytes;	/* shared by each group */
};

enum optrace_migration_operation {
	OPTRACE_MIGRATION_MOVE = 1,
	OPTRACE_MIGRATION_FAULT = 2, /* to_device is the one that faulted */
	OPTRACE_MIGRATION_UNMAP = 3
};

/* Named after its cause, where that is known. */
struct optrace_migration {
	struct optrace_record record;
	uint64_t queue;
	uint64_t address;
	uint64_t bytes;
	uint32_t from_device; /* or OPTRACE_HOST */
	uint32_t to_device;
};

enum optrace_scratch_operation {
	OPTRACE_SCRATCH_ALLOCATE = 1,
	OPTRACE_SCRATCH_FREE = 2,
	OPTRACE_SCRATCH_RECLAIM = 3
};

struct optrace_scratch {
	struct optrace_record record;
	uint64_t queue;
	uint64_t bytes;
	uint32_t device;
	uint32_t flags; /* the domain's own */
};

enum optrace_scheduling_operation {
	OPTRACE_SCHEDULING_EVICTED = 1, /* off the device from start to end */
	OPTRACE_SCHEDULING_WAITING = 2	/* a command was queued at start and submitted at end */
};

/* Named after its cause, where that is known. */
struct optrace_scheduling {
	struct optrace_record record;
	uint64_t queue;
	uint32_t device;
	uint32_t flags; /* the domain's own */
};

enum optrace_code_operation {
	OPTRACE_CODE_LOAD = 1,
	OPTRACE_CODE_UNLOAD = 2,
	OPTRACE_CODE_KERNEL = 3 /* a kernel's symbol */
};

/* Named by the object's URI, or after the kernel. */
struct optrace_code_object {
	struct optrace_record record;
	uint64_t object; /* the domain's id for it */
	uint64_t kernel; /* likewise, for OPTRACE_CODE_KERNEL */
	uint64_t address;
	uint64_t bytes;
	uint32_t device;
	uint32_t flags; /* the domain's own */
};

enum optrace_external_operation {
	OPTRACE_EXTERNAL_PUSHED = 1,	/* by optrace_push_external() */
	OPTRACE_EXTERNAL_REQUESTED = 2, /* by the context's launch callback */
	OPTRACE_EXTERNAL_RUNTIME = 3	/* by the program, through its runtime's own interface */
};

/* Ties record.correlation to somebody else's value. */
struct optrace_external {
	struct optrace_record record;
	uint64_t value;
};

#endif
