/* The one form in which a GPU's doings reach the store, from a ring or from another tool's file. */
#ifndef EXT_GPU_RECORD_H
#define EXT_GPU_RECORD_H

#include <stdbool.h>
#include <stdint.h>

enum gpu_kind {
	GPU_DRIVER_API,	 /* HSA, the CUDA driver */
	GPU_RUNTIME_API, /* HIP, the CUDA runtime, OpenCL */
	GPU_MARKER,	 /* a range, or with start == end an instant */
	GPU_COPY,
	GPU_KERNEL,
	GPU_MIGRATION,
	GPU_SCRATCH,
	GPU_SCHEDULING,
	GPU_CODE,
	GPU_CORRELATION,
	GPU_NR_KINDS,
};

/* For a number that the source does not give. It is what OPD_NO_VALUE holds. */
#define GPU_UNKNOWN UINT64_C(0x7fffffffffffffff)

/* Operations that all sources spell alike. Any other is in lower case too, with '-'. */
#define GPU_HOST_TO_HOST "host-to-host"
#define GPU_HOST_TO_DEVICE "host-to-device"
#define GPU_DEVICE_TO_HOST "device-to-host"
#define GPU_DEVICE_TO_DEVICE "device-to-device"
#define GPU_EVICTED "evicted"
#define GPU_CODE_LOAD "load"
#define GPU_CODE_UNLOAD "unload"
#define GPU_CODE_SYMBOL "symbol"

/* Start with GPU_RECORD(). tables.h says which members each kind keeps. NULL texts are "". */
struct gpu_record {
	enum gpu_kind kind;
	uint32_t tid;	      /* of the thread that called or launched; 0 if unknown */
	uint64_t start, end;  /* ns */
	uint64_t correlation; /* within the process, ties device work to its call; 0 if none */

	const char *name;      /* a function, a marker's text, a kernel, a URI, a cause */
	const char *operation; /* a copy's direction, "alloc", "load"...; a marker's domain */
	uint64_t device;       /* where it ran or went to */
	uint64_t source;       /* the device that it came from */
	uint64_t queue;
	uint64_t queued; /* when it was enqueued; with 0, when its launch began, if that was seen */
	uint64_t address, bytes;
	uint64_t id; /* of the code object; the external correlation */

	uint64_t grid[3], workgroup[3];	     /* in work-items */
	uint32_t private_bytes, group_bytes; /* for each work-item and each workgroup */

	/* An importer knows that no work will have this call's correlation. */
	bool launches_nothing;
};

#define GPU_RECORD(of_kind)                          \
	((struct gpu_record){ .kind = (of_kind),     \
			      .device = GPU_UNKNOWN, \
			      .source = GPU_UNKNOWN, \
			      .queue = GPU_UNKNOWN,  \
			      .bytes = GPU_UNKNOWN })

#endif
