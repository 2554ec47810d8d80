/* What the IBS units of one CPU model can tell, and where they are known to lie. */
#ifndef EXT_IBS_CPU_H
#define EXT_IBS_CPU_H

#include <opscope/base.h>

enum ibs_unit {
	IBS_FETCH,
	IBS_OP,
	IBS_NR_UNITS
};

/* CPUID 0x8000001b EAX, which also begins each raw sample. */
enum {
	IBS_CAP_VALID = 1 << 0,
	IBS_CAP_FETCH = 1 << 1,
	IBS_CAP_OP = 1 << 2,
	IBS_CAP_COUNT_OPS = 1 << 4,
	IBS_CAP_BRANCH_TARGET = 1 << 5,
	IBS_CAP_LONG_PERIOD = 1 << 6,
	IBS_CAP_RIP_INVALID = 1 << 7,
	IBS_CAP_BRANCH_FUSE = 1 << 8,
	IBS_CAP_FETCH_EXTD = 1 << 9,
	IBS_CAP_DATA4 = 1 << 10,
	IBS_CAP_ZEN4 = 1 << 11,
	IBS_CAP_LOAD_LATENCY = 1 << 12,
	IBS_CAP_DTLB_PAGE_SIZE = 1 << 19,
};

enum ibs_generation {
	IBS_UNKNOWN_CPU, /* only what all the others have in common is read */
	IBS_K10,
	IBS_LLANO,
	IBS_BOBCAT,
	IBS_BULLDOZER,
	IBS_PILEDRIVER,
	IBS_STEAMROLLER,
	IBS_EXCAVATOR,
	IBS_JAGUAR,
	IBS_ZEN, /* 1 and 2 */
	IBS_ZEN3,
	IBS_ZEN4,
	IBS_ZEN5, /* and later */
};

/* Traits: each is something that a CPU reports and that can be believed. */
enum {
	IBS_HAS_ICACHE_MISS = 1 << 0,
	IBS_HAS_FETCH_L2_MISS = 1 << 1,
	IBS_HAS_ITLB_REFILL = 1 << 2,
	IBS_HAS_RESYNC = 1 << 3,
	IBS_HAS_FUSION = 1 << 4,
	IBS_HAS_MICROCODE = 1 << 5,
	IBS_HAS_BRANCH_TARGET = 1 << 6,
	IBS_HAS_LOAD_RESYNC = 1 << 7,
	IBS_HAS_LOAD_CONFLICT = 1 << 8, /* and cancelled forwarding */
	IBS_HAS_STORE_CONFLICT = 1 << 9,
	IBS_HAS_FORWARDING = 1 << 10,
	IBS_HAS_MAB_HIT = 1 << 11,
	IBS_HAS_MISS_DETAIL = 1 << 12, /* L2 misses, prefetches, width and TLB refill latency */
	IBS_HAS_1G_PAGES = 1 << 13,
	IBS_HAS_16K_PAGES = 1 << 14,
	IBS_HAS_L2_DTLB = 1 << 15,
	IBS_HAS_L3_SOURCE = 1 << 16,
	IBS_HAS_NODES = 1 << 17,
	IBS_HAS_HITM = 1 << 18,
	IBS_HAS_ZEN4 = 1 << 19, /* op cache and L3 misses, and sources by core complex */
	IBS_HAS_DATA_SOURCE = 1 << 20,
};

enum {
	IBS_ERRATUM_484 = 1 << 0,  /* no data source for write-combining accesses */
	IBS_ERRATUM_1197 = 1 << 1, /* fetches with address 0 */
	IBS_ERRATUM_1293 = 1 << 2, /* nothing beyond L1 for prefetches and joined misses */
	IBS_ERRATUM_1347 = 1 << 3, /* another encoding of a fetch's page size */
};

struct ibs_cpu {
	enum ibs_generation generation;
	unsigned int family, model;
	uint32_t caps, traits, errata;
	char name[64]; /* "Zen 4 (family 19h, model 11h)" */
};

/*
 * From the host's "cpuid" fact, with the generation's usual capabilities. False, and an unknown
 * CPU, if @cpuid is NULL or names none that has IBS.
 */
bool ibs_cpu_identify(struct ibs_cpu *cpu, const char *cpuid);

/* Puts the real capability word in the place of the usual one. */
void ibs_cpu_set_caps(struct ibs_cpu *cpu, uint32_t caps);

static inline bool ibs_cpu_has(const struct ibs_cpu *cpu, uint32_t traits)
{
	return (cpu->traits & traits) == traits;
}

#endif
