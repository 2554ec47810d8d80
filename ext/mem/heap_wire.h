/*
 * What the heap's agent tells the collector.
 *
 * An address can be reused the moment that it is given up, by any thread. So the record of a
 * release is reserved before the call that makes it, and that of an allocation after. A call that
 * may fail keeps its record open meanwhile, and leaves the address 0 if it did.
 *
 * The blocks of malloc are sampled. Each of a block's bytes, and one more so that empty blocks
 * count, is picked with a chance of 1 in the interval. Mappings and failures are all sent.
 */
#ifndef EXT_MEM_HEAP_WIRE_H
#define EXT_MEM_HEAP_WIRE_H

#include <stdint.h>

enum {
	HEAP_SETTING_INTERVAL, /* 0 to send every call */
};

enum heap_pool {
	HEAP_POOL_MALLOC,
	HEAP_POOL_MMAP,
	HEAP_NR_POOLS
};

enum heap_record {
	HEAP_ALLOCATE,	 /* struct heap_allocation */
	HEAP_FREE,	 /* the address, in 64 bits */
	HEAP_MAP,	 /* struct heap_allocation */
	HEAP_UNMAP,	 /* struct heap_unmapping */
	HEAP_REMAP,	 /* like HEAP_MAP, if what the thread last moved was a known mapping */
	HEAP_FAILURE,	 /* the pool, in 64 bits */
	HEAP_TAG,	 /* struct heap_tag, before the first allocation from its stack */
	HEAP_OWN_MALLOC, /* empty: the program's calls of malloc do not reach the agent */
};

struct heap_allocation {
	uint64_t address, size;
	uint64_t stack;
	uint32_t tid, reserved;
};

struct heap_unmapping {
	uint64_t address, size;
	uint32_t mover; /* the thread, if this is half of an mremap */
	uint32_t reserved;
};

struct heap_tag {
	uint64_t stack;
	uint64_t function; /* a stack of one frame: the start of the allocating function */
	uint32_t tid, pool;
};

#endif
