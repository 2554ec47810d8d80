/*
 * A hardware sample, decoded. The registers hold leftovers wherever a field is not valid; here such
 * a field is 0, and its flags are clear. So a flag that is clear says nothing: where both answers
 * matter, as with a cache hit or miss, each has a flag.
 */
#ifndef EXT_IBS_SAMPLE_H
#define EXT_IBS_SAMPLE_H

#include "cpu.h"

#define IBS_BIT(n) (UINT64_C(1) << (n))

/* Of either kind. */
#define IBS_L1_TLB_HIT IBS_BIT(0)
#define IBS_L1_TLB_MISS IBS_BIT(1)
#define IBS_L2_TLB_HIT IBS_BIT(2)
#define IBS_L2_TLB_MISS IBS_BIT(3)
#define IBS_PAGE_4K IBS_BIT(4)
#define IBS_PAGE_16K IBS_BIT(5)
#define IBS_PAGE_2M IBS_BIT(6)
#define IBS_PAGE_1G IBS_BIT(7)
#define IBS_L1_HIT IBS_BIT(8)
#define IBS_L1_MISS IBS_BIT(9)
#define IBS_L2_MISS IBS_BIT(10)
#define IBS_L3_MISS IBS_BIT(11)

/* Of a fetch. One that was killed has no other flag. */
#define IBS_KILLED IBS_BIT(12)
#define IBS_ATTEMPTED IBS_BIT(13)
#define IBS_COMPLETED IBS_BIT(14)
#define IBS_ABORTED IBS_BIT(15)
#define IBS_OP_CACHE_MISS IBS_BIT(16)

/* Of an op. */
#define IBS_BRANCH IBS_BIT(17)
#define IBS_TAKEN IBS_BIT(18)
#define IBS_MISPREDICTED IBS_BIT(19)
#define IBS_RETURN IBS_BIT(20)
#define IBS_FUSED IBS_BIT(21)
#define IBS_RESYNC IBS_BIT(22)
#define IBS_MICROCODE IBS_BIT(23)
#define IBS_MEMORY IBS_BIT(24) /* a load, a store or both */
#define IBS_LOAD IBS_BIT(25)
#define IBS_STORE IBS_BIT(26)
#define IBS_MISALIGNED IBS_BIT(27)
#define IBS_LOAD_CONFLICT IBS_BIT(28)
#define IBS_STORE_CONFLICT IBS_BIT(29)
#define IBS_FORWARDED IBS_BIT(30)
#define IBS_CANCELLED IBS_BIT(31)
#define IBS_WRITE_COMBINING IBS_BIT(32)
#define IBS_UNCACHEABLE IBS_BIT(33)
#define IBS_LOCKED IBS_BIT(34)
#define IBS_MAB_HIT IBS_BIT(35)
#define IBS_PREFETCH IBS_BIT(36)
#define IBS_LOAD_RESYNC IBS_BIT(37)
/* Of a load that was served from beyond the core, by this node or another. */
#define IBS_LOCAL IBS_BIT(38)
#define IBS_REMOTE IBS_BIT(39)
#define IBS_HITM IBS_BIT(40) /* another cache held the line modified */
#define IBS_OWNED IBS_BIT(41)
/* One for each level, set as struct ibs_op's is. */
#define IBS_FROM(level) IBS_BIT(48 + (level))

/* What served a load. Of a store only L1, L2, the miss buffer and uncached memory are known. */
enum ibs_level {
	IBS_LEVEL_NONE, /* the op touches no memory */
	IBS_LEVEL_L1,
	IBS_LEVEL_MISS_BUFFER, /* it joined a miss that was under way */
	IBS_LEVEL_L2,
	IBS_LEVEL_L3,	      /* from Zen 4 on, also another core of this complex */
	IBS_LEVEL_NEAR_CACHE, /* another core's or complex's; on Zen 1 to 3, also L3 */
	IBS_LEVEL_FAR_CACHE,  /* in another node */
	IBS_LEVEL_DRAM,
	IBS_LEVEL_REMOTE_DRAM,
	IBS_LEVEL_SLOW_MEMORY, /* such as persistent memory */
	IBS_LEVEL_EXTENSION,   /* such as CXL */
	IBS_LEVEL_PEER,	       /* another agent's memory */
	IBS_LEVEL_IO,
	IBS_LEVEL_UNCACHED,
	IBS_LEVEL_UNKNOWN, /* it missed L1, and no more is known */
	IBS_NR_LEVELS
};

/* Latencies are in cycles. */
struct ibs_fetch {
	uint64_t flags;
	uint64_t address, phys_address;
	uint16_t latency;
	uint16_t tlb_latency;
};

struct ibs_op {
	uint64_t flags;
	uint64_t rip;
	uint64_t address, phys_address; /* of the data */
	uint64_t target;		/* of a branch */
	enum ibs_level level;
	uint16_t tag_to_retire, completion_to_retire;
	uint16_t miss_latency; /* of a load that missed L1 */
	uint16_t tlb_latency;
	uint16_t width; /* in bytes */
};

/* Why a payload gives no sample. */
enum ibs_flaw {
	IBS_SOUND,
	IBS_FLAW_SHORT,
	IBS_FLAW_UNKNOWN,
	IBS_FLAW_NO_ADDRESS,
	IBS_NR_FLAWS
};

/* Gives a PERF_SAMPLE_RAW payload's capabilities, less those whose register it lacks. */
enum ibs_flaw ibs_check_payload(enum ibs_unit unit, const void *raw, size_t size, uint32_t *caps);

/* For a payload that was found sound, with the capabilities that @cpu has. */
enum ibs_flaw ibs_decode_fetch(const struct ibs_cpu *cpu, const void *raw, struct ibs_fetch *fetch);
enum ibs_flaw ibs_decode_op(const struct ibs_cpu *cpu, const void *raw, struct ibs_op *op);

#endif
