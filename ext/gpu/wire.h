/*
 * What the forwarder writes into its ring. See <opscope/ring.h> for the ring itself.
 *
 * A record's type is its enum gpu_kind, or GPU_WIRE_LAUNCH. Bodies only grow at their end: one that
 * is longer than its struct is read as far as it is known, and one that is shorter is malformed.
 * Operations, domains and devices are numbered as in <opscope/trace_records.h>, and as there 0
 * stands for what is not known. Texts and stacks are keys. A launch comes before its device work.
 */
#ifndef EXT_GPU_WIRE_H
#define EXT_GPU_WIRE_H

#include "record.h"

#define GPU_WIRE_LAUNCH 64
#define GPU_SETTING_KINDS 0 /* a bit for each enum gpu_kind that is wanted */

struct gpu_wire_launch {
	uint64_t correlation, stack;
};

/* All of a call or a marker, and the beginning of the other kinds. */
struct gpu_wire_head {
	uint64_t start, end, correlation, name;
	uint32_t tid;
	uint16_t operation, domain; /* a call has its name in place of an operation */
};

struct gpu_wire_kernel {
	struct gpu_wire_head head;
	uint64_t queued, queue, grid[3];
	uint32_t workgroup[3], device, private_bytes, group_bytes;
};

/* A copy, a migration, scratch memory, scheduling, a code object or an external correlation. */
struct gpu_wire_other {
	struct gpu_wire_head head;
	uint64_t queued, queue, address, bytes, id;
	uint32_t device, source;
};

_Static_assert(sizeof(struct gpu_wire_head) == 40 && sizeof(struct gpu_wire_kernel) == 104 &&
		       sizeof(struct gpu_wire_other) == 88,
	       "the bodies are alike for every compiler");

#endif
