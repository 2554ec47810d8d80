/*
 * The protocol of Minoca OS's system profiler. Integers are little-endian, and nothing is padded.
 *
 *	link header   "EG", command:2, checksum:2, payload size:2, its complement:2, padding:2
 *	notification  type:4, cpu:4, n:4, then n bytes of one kind of record
 *
 *	stack sample  sentinel, PC, return addresses: a word each. Never split.
 *	pool          "Pool", tags:4, kind:4, size:8, free:8, allocations:8, failures:8, frees:8
 *	tag           name:4, largest:4, bytes:8, peak bytes:8, lifetime bytes:8, count:4, peak:4
 *	swap          reason:1, ticks:8, queue:8, tid:4, pid:4
 *	new thread    0x80, size:4, pid:4, tid:4, ticks:8, name, NUL
 *	new process   0x81, size:4, pid:4, ticks:8, name, NUL
 *	calibration   0x82, ticks:8, ticks a second:8, seconds since 2001:8, nanoseconds:4
 *
 * A snapshot is each pool with its tags. It may be split at any byte, and ends with its round.
 * Thread events may be split at any byte too, even between rounds and CPUs.
 */
#ifndef EXT_SPPROTO_WIRE_H
#define EXT_SPPROTO_WIRE_H

#include <opscope/buf.h>

#define SP_LINK_MAGIC 0x4745
#define SP_LINK_PROFILER 26
#define SP_HEADER_SIZE 12 /* of either kind */
#define SP_MAX_DATA 1476
#define SP_MAX_PAYLOAD (SP_HEADER_SIZE + SP_MAX_DATA)
#define SP_RING_SIZE (128 << 10) /* the most of stacks, or of thread events, in one round */
#define SP_MAX_RECORD 200	 /* of those that a producer makes */
#define SP_MAX_NAMED 4096	 /* of a record with a name that a consumer takes */

enum sp_type {
	SP_STACKS = 1,
	SP_MEMORY,
	SP_THREADS,
	SP_END_OF_ROUND,
};

#define SP_SENTINEL 0x57a67000U
#define SP_LENGTH_MASK 0xfffU

static inline bool sp_looks_like_sentinel(uint64_t word)
{
	return ((uint32_t)word & ~SP_LENGTH_MASK) == SP_SENTINEL;
}

#define SP_POOL_MAGIC 0x6c6f6f50U
#define SP_TAG_SIZE 40

enum sp_pool_kind {
	SP_NON_PAGED,
	SP_PAGED,
	SP_NR_POOLS
};

static const char *const sp_pool_names[SP_NR_POOLS] = { "non-paged", "paged" };

struct sp_pool {
	uint32_t kind, nr_tags;
	uint64_t size, free, allocations, failures, frees;
};

struct sp_tag {
	uint64_t largest, bytes, peak_bytes, lifetime_bytes, count, peak_count;
};

enum sp_event_type {
	SP_FIRST_REASON = 1, /* they are in the order of enum sched_reason */
	SP_LAST_REASON = 5,
	SP_NEW_THREAD = 0x80,
	SP_NEW_PROCESS,
	SP_CALIBRATION,
};

#define SP_SWAP_SIZE 25
#define SP_THREAD_SIZE 21 /* this and the next are without the name */
#define SP_PROCESS_SIZE 17
#define SP_CALIBRATION_SIZE 29

#define SP_EPOCH UINT64_C(978307200) /* in seconds since 1970 */

static inline uint64_t sp_load(const uint8_t *bytes, size_t width)
{
	uint64_t value = 0;

	while (width--)
		value = value << 8 | bytes[width];
	return value;
}

/* 0 past the end. */
static inline uint64_t sp_get(struct op_cursor *in, size_t width)
{
	const uint8_t *bytes = op_get_bytes(in, width);

	return bytes ? sp_load(bytes, width) : 0;
}

static inline uint32_t sp_get32(struct op_cursor *in)
{
	return (uint32_t)sp_get(in, 4);
}

static inline void sp_put(struct op_buf *out, uint64_t value, size_t width)
{
	uint8_t *bytes = op_buf_extend(out, width);

	for (size_t i = 0; bytes && i < width; i++, value >>= 8)
		bytes[i] = (uint8_t)value;
}

#endif
