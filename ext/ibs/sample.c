/*
 * The PERF_SAMPLE_RAW payload of the ibs_fetch and ibs_op PMUs: a 32-bit capability word, then
 * 64-bit registers, little-endian and unaligned.
 *
 *	fetch	CTL, address, physical address, [EXTD_CTL]
 *	op	CTL, RIP, DATA, DATA2, DATA3, address, physical address, [target], [DATA4]
 *
 * A register in brackets is there if its capability is, and the kernel is new enough to read it.
 */
#include "sample.h"

#include <endian.h>

enum {
	FETCH_CTL,
	FETCH_ADDRESS,
	FETCH_PHYS_ADDRESS,
	FETCH_EXTD_CTL
};
enum {
	OP_CTL,
	OP_RIP,
	OP_DATA,
	OP_DATA2,
	OP_DATA3,
	OP_ADDRESS,
	OP_PHYS_ADDRESS,
	OP_OPTIONAL
};

/* The lowest bit of each field. */
enum fetch_ctl_field {
	CTL_LATENCY = 32,
	CTL_FETCH_VALID = 49,
	CTL_COMPLETE = 50,
	CTL_IC_MISS = 51,
	CTL_PHYS_VALID = 52,
	CTL_PAGE_SIZE = 53,
	CTL_L1_TLB_MISS = 55,
	CTL_L2_TLB_MISS = 56,
	CTL_L2_MISS = 58,
	CTL_OP_CACHE_MISS = 60,
	CTL_L3_MISS = 61,
};

enum op_ctl_field {
	CTL_OP_VALID = 18
};

enum data_field {
	DATA_COMP_TO_RET = 0,
	DATA_TAG_TO_RET = 16,
	DATA_RESYNC = 32,
	DATA_RETURN = 34,
	DATA_TAKEN = 35,
	DATA_MISPREDICTED = 36,
	DATA_BRANCH = 37,
	DATA_RIP_INVALID = 38,
	DATA_FUSED = 39,
	DATA_MICROCODE = 40,
};

enum data2_field {
	DATA2_SOURCE = 0,
	DATA2_REMOTE = 4,
	DATA2_OWNED = 5,
	DATA2_SOURCE_HIGH = 6
};

enum data3_field {
	DATA3_LOAD = 0,
	DATA3_STORE = 1,
	DATA3_L1_TLB_MISS = 2,
	DATA3_L2_TLB_MISS = 3,
	DATA3_L1_TLB_2M = 4,
	DATA3_PAGE_SIZE = 4,
	DATA3_L1_TLB_1G = 5,
	DATA3_L2_TLB_2M = 6,
	DATA3_DC_MISS = 7,
	DATA3_MISALIGNED = 8,
	DATA3_LOAD_CONFLICT = 9,
	DATA3_STORE_CONFLICT = 10,
	DATA3_FORWARDED = 11,
	DATA3_CANCELLED = 12,
	DATA3_WRITE_COMBINING = 13,
	DATA3_UNCACHEABLE = 14,
	DATA3_LOCKED = 15,
	DATA3_MAB_HIT = 16,
	DATA3_ADDRESS_VALID = 17,
	DATA3_PHYS_VALID = 18,
	DATA3_L2_TLB_1G = 19,
	DATA3_L2_MISS = 20,
	DATA3_PREFETCH = 21,
	DATA3_WIDTH = 22,
	DATA3_MISS_LATENCY = 32,
	DATA3_TLB_LATENCY = 48,
};

enum data4_field {
	DATA4_LOAD_RESYNC = 0
};

enum source {
	SOURCE_L3 = 1,
	SOURCE_CACHE = 2,
	SOURCE_DRAM = 3,
	SOURCE_REMOTE_CACHE = 4,
	SOURCE_FAR_COMPLEX = 5,
	SOURCE_SLOW_MEMORY = 6,
	SOURCE_IO = 7,
	SOURCE_EXTENSION = 8,
	SOURCE_PEER = 12,
};

/* Any other may stand for a register that a later CPU adds at the end. */
#define KNOWN_CAPS (0x1ffffU | IBS_CAP_DTLB_PAGE_SIZE)

static const struct layout {
	size_t nr_fixed;
	uint32_t optional[2]; /* the capability that brings each further register */
	unsigned int valid_bit;
} layouts[] = {
	[IBS_FETCH] = { FETCH_EXTD_CTL, { IBS_CAP_FETCH_EXTD }, CTL_FETCH_VALID },
	[IBS_OP] = { OP_OPTIONAL, { IBS_CAP_BRANCH_TARGET, IBS_CAP_DATA4 }, CTL_OP_VALID },
};

static uint64_t get_register(const void *raw, size_t index)
{
	uint64_t value;

	memcpy(&value, (const char *)raw + sizeof(uint32_t) + index * sizeof(value), sizeof(value));
	return le64toh(value);
}

static uint16_t field(uint64_t reg, unsigned int lowest, unsigned int width)
{
	return (uint16_t)(reg >> lowest & (IBS_BIT(width) - 1));
}

static bool bit(uint64_t reg, unsigned int number)
{
	return reg >> number & 1;
}

static uint64_t flag_if(uint64_t reg, unsigned int number, uint64_t flag)
{
	return bit(reg, number) * flag;
}

/* Where a CPU lacks a trait its bits are reserved, and may hold anything. */
static uint64_t if_has(const struct ibs_cpu *cpu, uint32_t trait, uint64_t value)
{
	return ibs_cpu_has(cpu, trait) ? value : 0;
}

enum ibs_flaw ibs_check_payload(enum ibs_unit unit, const void *raw, size_t size, uint32_t *caps)
{
	const struct layout *layout = &layouts[unit];

	if (size < sizeof(*caps) + layout->nr_fixed * sizeof(uint64_t))
		return IBS_FLAW_SHORT;
	memcpy(caps, raw, sizeof(*caps));
	*caps = le32toh(*caps);
	size -= sizeof(*caps);
	if (size % sizeof(uint64_t) || !(*caps & IBS_CAP_VALID) ||
	    !bit(get_register(raw, 0), layout->valid_bit))
		return IBS_FLAW_UNKNOWN;

	size_t left = size / sizeof(uint64_t) - layout->nr_fixed;

	for (size_t i = 0; i < OP_COUNT_OF(layout->optional); i++) {
		if (!left)
			*caps &= ~layout->optional[i];
		else if (*caps & layout->optional[i])
			left--;
	}
	return left && !(*caps & ~KNOWN_CAPS) ? IBS_FLAW_UNKNOWN : IBS_SOUND;
}

static uint64_t fetch_page(const struct ibs_cpu *cpu, uint64_t ctl)
{
	static const uint64_t usual[] = { IBS_PAGE_4K, IBS_PAGE_2M, IBS_PAGE_1G, IBS_PAGE_16K };
	static const uint64_t by_size[] = { IBS_PAGE_4K, IBS_PAGE_16K, IBS_PAGE_2M, IBS_PAGE_1G };
	const uint64_t *pages = cpu->errata & IBS_ERRATUM_1347 ? by_size : usual;

	return pages[field(ctl, CTL_PAGE_SIZE, 2)] &
	       (IBS_PAGE_4K | IBS_PAGE_2M | if_has(cpu, IBS_HAS_1G_PAGES, IBS_PAGE_1G) |
		if_has(cpu, IBS_HAS_16K_PAGES, IBS_PAGE_16K));
}

static uint64_t fetch_tlb(const struct ibs_cpu *cpu, uint64_t ctl)
{
	const uint64_t page = flag_if(ctl, CTL_PHYS_VALID, fetch_page(cpu, ctl));

	if (!bit(ctl, CTL_L1_TLB_MISS))
		return page | flag_if(ctl, CTL_PHYS_VALID, IBS_L1_TLB_HIT);
	return page | IBS_L1_TLB_MISS |
	       (bit(ctl, CTL_L2_TLB_MISS) ? IBS_L2_TLB_MISS : IBS_L2_TLB_HIT);
}

static uint64_t fetch_caches(const struct ibs_cpu *cpu, uint64_t ctl)
{
	const uint64_t l1 =
		bit(ctl, CTL_IC_MISS) ? IBS_L1_MISS : flag_if(ctl, CTL_COMPLETE, IBS_L1_HIT);
	const uint64_t l2 = flag_if(ctl, CTL_COMPLETE, flag_if(ctl, CTL_L2_MISS, IBS_L2_MISS));

	return if_has(cpu, IBS_HAS_ICACHE_MISS, l1) | if_has(cpu, IBS_HAS_FETCH_L2_MISS, l2) |
	       if_has(cpu, IBS_HAS_ZEN4,
		      flag_if(ctl, CTL_OP_CACHE_MISS, IBS_OP_CACHE_MISS) |
			      flag_if(ctl, CTL_L3_MISS, IBS_L3_MISS));
}

enum ibs_flaw ibs_decode_fetch(const struct ibs_cpu *cpu, const void *raw, struct ibs_fetch *fetch)
{
	const uint64_t ctl = get_register(raw, FETCH_CTL);
	const uint64_t signs_of_life = IBS_BIT(CTL_COMPLETE) | IBS_BIT(CTL_PHYS_VALID) |
				       IBS_BIT(CTL_L1_TLB_MISS) | IBS_BIT(CTL_L2_TLB_MISS) |
				       if_has(cpu, IBS_HAS_ICACHE_MISS, IBS_BIT(CTL_IC_MISS));

	*fetch = (struct ibs_fetch){ IBS_KILLED, .address = get_register(raw, FETCH_ADDRESS) };
	if (!fetch->address && cpu->errata & IBS_ERRATUM_1197)
		return IBS_FLAW_NO_ADDRESS;
	if (!(ctl & signs_of_life))
		return IBS_SOUND;
	fetch->flags = IBS_ATTEMPTED | (bit(ctl, CTL_COMPLETE) ? IBS_COMPLETED : IBS_ABORTED) |
		       fetch_tlb(cpu, ctl) | fetch_caches(cpu, ctl);
	fetch->latency = field(ctl, CTL_LATENCY, 16);
	if (bit(ctl, CTL_PHYS_VALID))
		fetch->phys_address = get_register(raw, FETCH_PHYS_ADDRESS);
	if (fetch->flags & IBS_L1_TLB_MISS && ibs_cpu_has(cpu, IBS_HAS_ITLB_REFILL))
		fetch->tlb_latency = field(get_register(raw, FETCH_EXTD_CTL), 0, 16);
	return IBS_SOUND;
}

static uint64_t data_page(const struct ibs_cpu *cpu, uint64_t data3, uint64_t tlb)
{
	static const uint64_t pages[] = { IBS_PAGE_4K, IBS_PAGE_2M, IBS_PAGE_1G, 0 };
	const uint64_t huge = if_has(cpu, IBS_HAS_1G_PAGES, data3);

	if (cpu->caps & IBS_CAP_DTLB_PAGE_SIZE)
		return pages[field(data3, DATA3_PAGE_SIZE, 2)];
	if (tlb & IBS_L1_TLB_HIT)
		return pages[bit(data3, DATA3_L1_TLB_2M) ? 1 : 2 * bit(huge, DATA3_L1_TLB_1G)];
	if (tlb & IBS_L2_TLB_HIT)
		return pages[bit(data3, DATA3_L2_TLB_2M) + 2 * bit(huge, DATA3_L2_TLB_1G)];
	return 0;
}

static uint64_t data_tlb(const struct ibs_cpu *cpu, uint64_t data3)
{
	if (!bit(data3, DATA3_ADDRESS_VALID) ||
	    (cpu->caps & IBS_CAP_DTLB_PAGE_SIZE && !bit(data3, DATA3_PHYS_VALID)))
		return 0;

	const uint64_t l2 = bit(data3, DATA3_L2_TLB_MISS) ? IBS_L2_TLB_MISS : IBS_L2_TLB_HIT;
	const uint64_t tlb = bit(data3, DATA3_L1_TLB_MISS)
				     ? IBS_L1_TLB_MISS | if_has(cpu, IBS_HAS_L2_DTLB, l2)
				     : IBS_L1_TLB_HIT;

	return tlb | data_page(cpu, data3, tlb);
}

static uint64_t kind_of_access(const struct ibs_cpu *cpu, uint64_t data3)
{
	return IBS_MEMORY | flag_if(data3, DATA3_LOAD, IBS_LOAD) |
	       flag_if(data3, DATA3_STORE, IBS_STORE) |
	       flag_if(data3, DATA3_MISALIGNED, IBS_MISALIGNED) |
	       flag_if(data3, DATA3_WRITE_COMBINING, IBS_WRITE_COMBINING) |
	       flag_if(data3, DATA3_UNCACHEABLE, IBS_UNCACHEABLE) |
	       flag_if(data3, DATA3_LOCKED, IBS_LOCKED) |
	       if_has(cpu, IBS_HAS_MAB_HIT, flag_if(data3, DATA3_MAB_HIT, IBS_MAB_HIT)) |
	       if_has(cpu, IBS_HAS_MISS_DETAIL, flag_if(data3, DATA3_PREFETCH, IBS_PREFETCH)) |
	       if_has(cpu, IBS_HAS_FORWARDING, flag_if(data3, DATA3_FORWARDED, IBS_FORWARDED)) |
	       if_has(cpu, IBS_HAS_STORE_CONFLICT,
		      flag_if(data3, DATA3_STORE_CONFLICT, IBS_STORE_CONFLICT)) |
	       if_has(cpu, IBS_HAS_LOAD_CONFLICT,
		      flag_if(data3, DATA3_LOAD_CONFLICT, IBS_LOAD_CONFLICT) |
			      flag_if(data3, DATA3_CANCELLED, IBS_CANCELLED));
}

static bool is_zen(const struct ibs_cpu *cpu)
{
	return cpu->generation >= IBS_ZEN || ibs_cpu_has(cpu, IBS_HAS_ZEN4);
}

/* IBS_LEVEL_NONE for a number that is reserved on this CPU. */
static enum ibs_level level_of_source(const struct ibs_cpu *cpu, enum source source, bool is_remote)
{
	const bool is_zen4 = ibs_cpu_has(cpu, IBS_HAS_ZEN4);

	switch (source) {
	case SOURCE_L3:
		return ibs_cpu_has(cpu, IBS_HAS_L3_SOURCE) ? IBS_LEVEL_L3 : IBS_LEVEL_NONE;
	case SOURCE_CACHE:
		return is_remote && !is_zen(cpu) ? IBS_LEVEL_FAR_CACHE : IBS_LEVEL_NEAR_CACHE;
	case SOURCE_DRAM:
		return is_remote ? IBS_LEVEL_REMOTE_DRAM : IBS_LEVEL_DRAM;
	case SOURCE_REMOTE_CACHE:
		return is_zen(cpu) && !is_zen4 ? IBS_LEVEL_FAR_CACHE : IBS_LEVEL_NONE;
	case SOURCE_FAR_COMPLEX:
		return is_zen4 ? IBS_LEVEL_FAR_CACHE : IBS_LEVEL_NONE;
	case SOURCE_SLOW_MEMORY:
		return is_zen4 ? IBS_LEVEL_SLOW_MEMORY : IBS_LEVEL_NONE;
	case SOURCE_IO:
		return IBS_LEVEL_IO;
	case SOURCE_EXTENSION:
		return IBS_LEVEL_EXTENSION;
	case SOURCE_PEER:
		return IBS_LEVEL_PEER;
	}
	return IBS_LEVEL_NONE;
}

/* For a load that left the core. */
static void decode_source(const struct ibs_cpu *cpu, uint64_t data2, struct ibs_op *op)
{
	const bool is_zen4 = ibs_cpu_has(cpu, IBS_HAS_ZEN4);
	const enum source source = field(data2, DATA2_SOURCE, 3) +
				   (is_zen4 ? 8U * field(data2, DATA2_SOURCE_HIGH, 2) : 0);
	bool is_remote = bit(if_has(cpu, IBS_HAS_NODES, data2), DATA2_REMOTE);
	const enum ibs_level level = level_of_source(cpu, source, is_remote);
	const bool is_cache = level >= IBS_LEVEL_L3 && level <= IBS_LEVEL_FAR_CACHE;

	if (!level || (op->flags & IBS_UNCACHEABLE && level != IBS_LEVEL_IO) ||
	    (op->flags & IBS_WRITE_COMBINING && cpu->errata & IBS_ERRATUM_484))
		return;
	if (is_cache)
		is_remote = level == IBS_LEVEL_FAR_CACHE;
	op->level = level;
	op->flags |= is_remote ? IBS_REMOTE : IBS_LOCAL;
	if (is_zen4 && level != IBS_LEVEL_L3)
		op->flags |= IBS_L3_MISS;
	if (ibs_cpu_has(cpu, IBS_HAS_HITM) && (is_zen4 ? is_cache : source == SOURCE_CACHE))
		op->flags |= bit(data2, DATA2_OWNED) ? IBS_OWNED : IBS_HITM;
}

static void decode_caches(const struct ibs_cpu *cpu, uint64_t data2, uint64_t data3,
			  struct ibs_op *op)
{
	const bool is_blind =
		cpu->errata & IBS_ERRATUM_1293 && op->flags & (IBS_PREFETCH | IBS_MAB_HIT);
	const bool knows_l2 = ibs_cpu_has(cpu, IBS_HAS_MISS_DETAIL) && !is_blind;
	const bool is_l2_hit = knows_l2 && !bit(data3, DATA3_L2_MISS);

	if (op->flags & IBS_UNCACHEABLE) {
		op->level = IBS_LEVEL_UNCACHED;
	} else if (!bit(data3, DATA3_DC_MISS)) {
		op->level = IBS_LEVEL_L1;
		op->flags |= IBS_L1_HIT;
	} else {
		op->level = is_l2_hit		      ? IBS_LEVEL_L2
			    : op->flags & IBS_MAB_HIT ? IBS_LEVEL_MISS_BUFFER
						      : IBS_LEVEL_UNKNOWN;
		op->flags |= IBS_L1_MISS | (knows_l2 && !is_l2_hit ? IBS_L2_MISS : 0);
		op->miss_latency = op->flags & IBS_LOAD ? field(data3, DATA3_MISS_LATENCY, 16) : 0;
	}
	if (op->flags & IBS_LOAD && bit(data3, DATA3_DC_MISS) && !is_l2_hit && !is_blind &&
	    ibs_cpu_has(cpu, IBS_HAS_DATA_SOURCE))
		decode_source(cpu, data2, op);
	op->flags |= IBS_FROM(op->level);
}

static void decode_access(const struct ibs_cpu *cpu, const void *raw, struct ibs_op *op)
{
	const uint64_t data3 = get_register(raw, OP_DATA3);
	const uint64_t detail = if_has(cpu, IBS_HAS_MISS_DETAIL, data3);

	if (!bit(data3, DATA3_LOAD) && !bit(data3, DATA3_STORE))
		return;
	op->flags |= kind_of_access(cpu, data3) | data_tlb(cpu, data3);
	decode_caches(cpu, get_register(raw, OP_DATA2), data3, op);
	op->address = flag_if(data3, DATA3_ADDRESS_VALID, get_register(raw, OP_ADDRESS));
	op->phys_address = flag_if(data3, DATA3_PHYS_VALID, get_register(raw, OP_PHYS_ADDRESS));
	op->width = (uint16_t)(1U << field(detail, DATA3_WIDTH, 4) >> 1);
	if (op->flags & IBS_L1_TLB_MISS)
		op->tlb_latency = field(detail, DATA3_TLB_LATENCY, 16);
	if (op->flags & IBS_LOAD && ibs_cpu_has(cpu, IBS_HAS_LOAD_RESYNC)) {
		const size_t data4 = OP_OPTIONAL + (size_t)ibs_cpu_has(cpu, IBS_HAS_BRANCH_TARGET);

		op->flags |= flag_if(get_register(raw, data4), DATA4_LOAD_RESYNC, IBS_LOAD_RESYNC);
	}
}

enum ibs_flaw ibs_decode_op(const struct ibs_cpu *cpu, const void *raw, struct ibs_op *op)
{
	const uint64_t data = get_register(raw, OP_DATA);

	if (cpu->caps & IBS_CAP_RIP_INVALID && bit(data, DATA_RIP_INVALID))
		return IBS_FLAW_NO_ADDRESS;
	*op = (struct ibs_op){
		.flags = if_has(cpu, IBS_HAS_RESYNC, flag_if(data, DATA_RESYNC, IBS_RESYNC)) |
			 if_has(cpu, IBS_HAS_MICROCODE,
				flag_if(data, DATA_MICROCODE, IBS_MICROCODE)),
		.rip = get_register(raw, OP_RIP),
		.tag_to_retire = field(data, DATA_TAG_TO_RET, 16),
		.completion_to_retire = field(data, DATA_COMP_TO_RET, 16),
	};
	if (bit(data, DATA_BRANCH)) {
		op->flags |= IBS_BRANCH | flag_if(data, DATA_TAKEN, IBS_TAKEN) |
			     flag_if(data, DATA_MISPREDICTED, IBS_MISPREDICTED) |
			     flag_if(data, DATA_RETURN, IBS_RETURN) |
			     if_has(cpu, IBS_HAS_FUSION, flag_if(data, DATA_FUSED, IBS_FUSED));
		if (ibs_cpu_has(cpu, IBS_HAS_BRANCH_TARGET))
			op->target = get_register(raw, OP_OPTIONAL);
	}
	decode_access(cpu, raw, op);
	return IBS_SOUND;
}
