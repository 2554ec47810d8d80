#include "events.h"

#include <strings.h>

#define HEADLINE 0
#define DETAIL OPD_EVENT_DETAIL
#define ALWAYS 0
#define ANY_CPU 0

#define EVENT(kind, name, number, flags, test, needs, measure, unit, text)                     \
	{                                                                                      \
		{ sizeof(struct opd_ext_event), name, unit, text, number, flags, NULL }, kind, \
			measure, test, needs                                                   \
	}
#define COUNT(kind, name, number, rank, test, needs, text)                                         \
	EVENT(IBS_##kind, "IBS_" #kind "_" #name, number, rank, test, needs, IBS_PERIOD, "events", \
	      text)
#define TIMED(kind, name, number, rank, test, needs, measure, text)                             \
	EVENT(IBS_##kind, "IBS_" #kind "_" #name, number, (rank) | OPD_EVENT_MEAN, test, needs, \
	      measure, "cycles", text)

/*
 * The numbers are OProfile's. An event that it lacks has none. Ops come before fetches because
 * reports rank by the first event.
 */
/* clang-format off */
const struct ibs_event ibs_events[] = {
	COUNT(OP, ALL, 0xf100, HEADLINE, ALWAYS, ANY_CPU,
	      "All sampled ops"),
	TIMED(OP, TAG_TO_RETIRE, 0xf101, DETAIL, ALWAYS, ANY_CPU, IBS_TAG_TO_RETIRE,
	      "Cycles from the tagging of an op to its retirement"),
	TIMED(OP, COMP_TO_RET, 0xf102, DETAIL, ALWAYS, ANY_CPU, IBS_COMPLETION_TO_RETIRE,
	      "Cycles from the completion of an op to its retirement"),
	COUNT(OP, BRANCH_RETIRED, 0xf103, DETAIL, IBS_BRANCH, ANY_CPU,
	      "Branches"),
	COUNT(OP, MISPREDICTED_BRANCH, 0xf104, HEADLINE, IBS_MISPREDICTED, ANY_CPU,
	      "Mispredicted branches"),
	COUNT(OP, TAKEN_BRANCH, 0xf105, DETAIL, IBS_TAKEN, ANY_CPU,
	      "Taken branches"),
	COUNT(OP, MISPREDICTED_BRANCH_TAKEN, 0xf106, DETAIL, IBS_TAKEN | IBS_MISPREDICTED, ANY_CPU,
	      "Taken branches that were mispredicted"),
	COUNT(OP, RETURNS, 0xf107, DETAIL, IBS_RETURN, ANY_CPU,
	      "Returns"),
	COUNT(OP, MISPREDICTED_RETURNS, 0xf108, DETAIL, IBS_RETURN | IBS_MISPREDICTED, ANY_CPU,
	      "Mispredicted returns"),
	COUNT(OP, RESYNC, 0xf109, DETAIL, IBS_RESYNC, IBS_HAS_RESYNC,
	      "Ops that made the pipeline start again"),
	COUNT(OP, FUSED_BRANCH, 0, DETAIL, IBS_FUSED, IBS_HAS_FUSION,
	      "Branches fused with the instruction before them"),
	COUNT(OP, MICROCODE, 0, DETAIL, IBS_MICROCODE, IBS_HAS_MICROCODE,
	      "Ops that came from microcode"),

	COUNT(OP, ALL_LOAD_STORE, 0xf200, DETAIL, IBS_MEMORY, ANY_CPU,
	      "Ops that load, store or do both"),
	COUNT(OP, LOAD, 0xf201, HEADLINE, IBS_LOAD, ANY_CPU,
	      "Loads"),
	COUNT(OP, STORE, 0xf202, DETAIL, IBS_STORE, ANY_CPU,
	      "Stores"),
	COUNT(OP, L1_DTLB_HITS, 0xf203, DETAIL, IBS_L1_TLB_HIT, ANY_CPU,
	      "Accesses that hit the L1 data TLB"),
	COUNT(OP, L1_DTLB_MISS_L2_DTLB_HIT, 0xf204, DETAIL, IBS_L2_TLB_HIT, IBS_HAS_L2_DTLB,
	      "Accesses that missed the L1 data TLB and hit the L2"),
	COUNT(OP, L1_L2_DTLB_MISS, 0xf205, DETAIL, IBS_L2_TLB_MISS, IBS_HAS_L2_DTLB,
	      "Accesses that missed both data TLBs"),
	COUNT(OP, DATA_CACHE_MISS, 0xf206, HEADLINE, IBS_L1_MISS, ANY_CPU,
	      "Accesses that missed the L1 data cache"),
	COUNT(OP, DATA_HITS, 0xf207, DETAIL, IBS_L1_HIT, ANY_CPU,
	      "Accesses that hit the L1 data cache"),
	COUNT(OP, MISALIGNED_DATA_ACC, 0xf208, DETAIL, IBS_MISALIGNED, ANY_CPU,
	      "Misaligned accesses"),
	COUNT(OP, BANK_CONF_LOAD, 0xf209, DETAIL, IBS_LOAD_CONFLICT, IBS_HAS_LOAD_CONFLICT,
	      "Accesses with a load bank conflict"),
	COUNT(OP, BANK_CONF_STORE, 0xf20a, DETAIL, IBS_STORE_CONFLICT, IBS_HAS_STORE_CONFLICT,
	      "Accesses with a store bank conflict"),
	COUNT(OP, FORWARD, 0xf20b, DETAIL, IBS_LOAD | IBS_FORWARDED, IBS_HAS_FORWARDING,
	      "Loads that took their data from an earlier store"),
	COUNT(OP, CANCELLED, 0xf20c, DETAIL, IBS_LOAD | IBS_CANCELLED, IBS_HAS_LOAD_CONFLICT,
	      "Loads whose forwarding from a store was cancelled"),
	COUNT(OP, DCUC_MEM_ACC, 0xf20d, DETAIL, IBS_UNCACHEABLE, ANY_CPU,
	      "Accesses to uncacheable memory"),
	COUNT(OP, DCWC_MEM_ACC, 0xf20e, DETAIL, IBS_WRITE_COMBINING, ANY_CPU,
	      "Accesses to write-combining memory"),
	COUNT(OP, LOCKED, 0xf20f, DETAIL, IBS_LOCKED, ANY_CPU,
	      "Locked accesses"),
	COUNT(OP, MAB_HIT, 0xf210, DETAIL, IBS_MAB_HIT, IBS_HAS_MAB_HIT,
	      "Accesses that joined a miss that was under way"),
	COUNT(OP, L1_DTLB_4K, 0xf211, DETAIL, IBS_L1_TLB_HIT | IBS_PAGE_4K, ANY_CPU,
	      "L1 data TLB hits on a 4 KiB page"),
	COUNT(OP, L1_DTLB_2M, 0xf212, DETAIL, IBS_L1_TLB_HIT | IBS_PAGE_2M, ANY_CPU,
	      "L1 data TLB hits on a 2 MiB page"),
	COUNT(OP, L1_DTLB_1G, 0xf213, DETAIL, IBS_L1_TLB_HIT | IBS_PAGE_1G, IBS_HAS_1G_PAGES,
	      "L1 data TLB hits on a 1 GiB page"),
	COUNT(OP, L2_DTLB_4K, 0xf215, DETAIL, IBS_L2_TLB_HIT | IBS_PAGE_4K, IBS_HAS_L2_DTLB,
	      "L2 data TLB hits on a 4 KiB page"),
	COUNT(OP, L2_DTLB_2M, 0xf216, DETAIL, IBS_L2_TLB_HIT | IBS_PAGE_2M, IBS_HAS_L2_DTLB,
	      "L2 data TLB hits on a 2 MiB page"),
	COUNT(OP, L2_DTLB_1G, 0xf217, DETAIL, IBS_L2_TLB_HIT | IBS_PAGE_1G, IBS_HAS_L2_DTLB | IBS_HAS_1G_PAGES,
	      "L2 data TLB hits on a 1 GiB page"),
	TIMED(OP, DC_LOAD_LAT, 0xf219, HEADLINE, ALWAYS, ANY_CPU, IBS_LATENCY,
	      "Cycles that loads waited after missing the L1 data cache"),
	COUNT(OP, L1_DTLB_MISS, 0, DETAIL, IBS_L1_TLB_MISS, ANY_CPU,
	      "Accesses that missed the L1 data TLB"),
	TIMED(OP, DTLB_REFILL_LAT, 0, DETAIL, IBS_L1_TLB_MISS, IBS_HAS_MISS_DETAIL, IBS_TLB_LATENCY,
	      "Cycles to refill the L1 data TLB"),
	COUNT(OP, L2_MISS, 0, DETAIL, IBS_L2_MISS, IBS_HAS_MISS_DETAIL,
	      "Accesses that missed the L2 cache"),
	COUNT(OP, L3_MISS, 0, DETAIL, IBS_L3_MISS, IBS_HAS_ZEN4,
	      "Loads served from outside their core complex"),
	COUNT(OP, SW_PREFETCH, 0, DETAIL, IBS_PREFETCH, IBS_HAS_MISS_DETAIL,
	      "Software prefetches"),
	COUNT(OP, LOAD_RESYNC, 0, DETAIL, IBS_LOAD_RESYNC, IBS_HAS_LOAD_RESYNC,
	      "Loads that made the pipeline start again"),

	COUNT(OP, NB_LOCAL_ONLY, 0xf240, DETAIL, IBS_LOCAL, IBS_HAS_DATA_SOURCE,
	      "Loads served from beyond the core by this node"),
	COUNT(OP, NB_REMOTE_ONLY, 0xf241, DETAIL, IBS_REMOTE, IBS_HAS_NODES,
	      "Loads served by another node"),
	COUNT(OP, NB_LOCAL_L3, 0xf242, DETAIL, IBS_FROM(IBS_LEVEL_L3), IBS_HAS_L3_SOURCE,
	      "Loads served by L3 or, from Zen 4 on, by a core that shares it"),
	COUNT(OP, NB_LOCAL_CACHE, 0xf243, DETAIL, IBS_FROM(IBS_LEVEL_NEAR_CACHE), IBS_HAS_DATA_SOURCE,
	      "Loads served by another cache in this node"),
	COUNT(OP, NB_REMOTE_CACHE, 0xf244, DETAIL, IBS_FROM(IBS_LEVEL_FAR_CACHE), IBS_HAS_NODES,
	      "Loads served by a cache in another node"),
	COUNT(OP, NB_LOCAL_DRAM, 0xf245, DETAIL, IBS_FROM(IBS_LEVEL_DRAM), IBS_HAS_DATA_SOURCE,
	      "Loads served by this node's DRAM"),
	COUNT(OP, NB_REMOTE_DRAM, 0xf246, DETAIL, IBS_FROM(IBS_LEVEL_REMOTE_DRAM), IBS_HAS_NODES,
	      "Loads served by another node's DRAM"),
	COUNT(OP, NB_LOCAL_OTHER, 0xf247, DETAIL, IBS_LOCAL | IBS_FROM(IBS_LEVEL_IO), IBS_HAS_DATA_SOURCE,
	      "Loads served by a device in this node"),
	COUNT(OP, NB_REMOTE_OTHER, 0xf248, DETAIL, IBS_REMOTE | IBS_FROM(IBS_LEVEL_IO), IBS_HAS_NODES,
	      "Loads served by a device in another node"),
	COUNT(OP, NB_CACHE_MODIFIED, 0xf249, DETAIL, IBS_HITM, IBS_HAS_HITM,
	      "Loads served by a cache that held the line modified"),
	COUNT(OP, NB_CACHE_OWNED, 0xf24a, DETAIL, IBS_OWNED, IBS_HAS_HITM,
	      "Loads served by a cache that owned the line"),
	TIMED(OP, NB_LOCAL_CACHE_LAT, 0xf24b, DETAIL, IBS_LOCAL, IBS_HAS_DATA_SOURCE, IBS_LATENCY,
	      "Cycles that loads waited for any source in this node"),
	TIMED(OP, NB_REMOTE_CACHE_LAT, 0xf24c, DETAIL, IBS_REMOTE, IBS_HAS_NODES, IBS_LATENCY,
	      "Cycles that loads waited for any source in another node"),
	COUNT(OP, LOAD_L2_HIT, 0, DETAIL, IBS_LOAD | IBS_FROM(IBS_LEVEL_L2), IBS_HAS_MISS_DETAIL,
	      "Loads served by the L2 cache"),
	COUNT(OP, LOAD_LOCAL_CCX, 0, DETAIL, IBS_FROM(IBS_LEVEL_L3), IBS_HAS_ZEN4,
	      "Loads served by a cache in their own core complex"),
	COUNT(OP, LOAD_NEAR_CCX, 0, DETAIL, IBS_FROM(IBS_LEVEL_NEAR_CACHE), IBS_HAS_ZEN4,
	      "Loads served by a cache in a near core complex"),
	COUNT(OP, LOAD_FAR_CCX, 0, DETAIL, IBS_FROM(IBS_LEVEL_FAR_CACHE), IBS_HAS_ZEN4,
	      "Loads served by a cache in a far core complex"),
	COUNT(OP, LOAD_SLOW_MEM, 0, DETAIL, IBS_FROM(IBS_LEVEL_SLOW_MEMORY), IBS_HAS_ZEN4,
	      "Loads served by long-latency memory"),
	COUNT(OP, LOAD_EXT_MEM, 0, DETAIL, IBS_FROM(IBS_LEVEL_EXTENSION), IBS_HAS_ZEN4,
	      "Loads served by extension memory, such as CXL"),
	COUNT(OP, LOAD_PEER_MEM, 0, DETAIL, IBS_FROM(IBS_LEVEL_PEER), IBS_HAS_ZEN4,
	      "Loads served by a peer agent's memory"),

	COUNT(FETCH, ALL, 0xf000, HEADLINE, ALWAYS, ANY_CPU,
	      "All sampled instruction fetches"),
	COUNT(FETCH, KILLED, 0xf001, DETAIL, IBS_KILLED, ANY_CPU,
	      "Fetches dropped before they reached the TLB or the cache"),
	COUNT(FETCH, ATTEMPTED, 0xf002, DETAIL, IBS_ATTEMPTED, ANY_CPU,
	      "Fetches that were not killed"),
	COUNT(FETCH, COMPLETED, 0xf003, DETAIL, IBS_COMPLETED, ANY_CPU,
	      "Fetches that delivered instructions"),
	COUNT(FETCH, ABORTED, 0xf004, DETAIL, IBS_ABORTED, ANY_CPU,
	      "Attempted fetches that delivered nothing"),
	COUNT(FETCH, ITLB_HITS, 0xf005, DETAIL, IBS_L1_TLB_HIT, ANY_CPU,
	      "Fetches that hit the L1 instruction TLB"),
	COUNT(FETCH, L1_ITLB_MISSES_L2_ITLB_HITS, 0xf006, DETAIL, IBS_L2_TLB_HIT, ANY_CPU,
	      "Fetches that missed the L1 instruction TLB and hit the L2"),
	COUNT(FETCH, L1_ITLB_MISSES_L2_ITLB_MISSES, 0xf007, DETAIL, IBS_L2_TLB_MISS, ANY_CPU,
	      "Fetches that missed both instruction TLBs"),
	COUNT(FETCH, ICACHE_MISSES, 0xf008, HEADLINE, IBS_L1_MISS, IBS_HAS_ICACHE_MISS,
	      "Fetches that missed the L1 instruction cache"),
	COUNT(FETCH, ICACHE_HITS, 0xf009, DETAIL, IBS_L1_HIT, IBS_HAS_ICACHE_MISS,
	      "Completed fetches that hit the L1 instruction cache"),
	COUNT(FETCH, 4K_PAGE, 0xf00a, DETAIL, IBS_PAGE_4K, ANY_CPU,
	      "Fetches from a 4 KiB page"),
	COUNT(FETCH, 2M_PAGE, 0xf00b, DETAIL, IBS_PAGE_2M, ANY_CPU,
	      "Fetches from a 2 MiB page"),
	COUNT(FETCH, 1G_PAGE, 0xf00c, DETAIL, IBS_PAGE_1G, IBS_HAS_1G_PAGES,
	      "Fetches from a 1 GiB page"),
	TIMED(FETCH, LATENCY, 0xf00e, DETAIL, IBS_ATTEMPTED, ANY_CPU, IBS_LATENCY,
	      "Cycles from the start of an attempted fetch to its end"),
	COUNT(FETCH, 16K_PAGE, 0, DETAIL, IBS_PAGE_16K, IBS_HAS_16K_PAGES,
	      "Fetches from four 4 KiB pages that share a TLB entry"),
	COUNT(FETCH, L2_MISSES, 0, DETAIL, IBS_L2_MISS, IBS_HAS_FETCH_L2_MISS,
	      "Completed fetches that missed the L2 cache"),
	COUNT(FETCH, L3_MISSES, 0, DETAIL, IBS_L3_MISS, IBS_HAS_ZEN4,
	      "Fetches that missed the L3 cache"),
	COUNT(FETCH, OP_CACHE_MISSES, 0, DETAIL, IBS_OP_CACHE_MISS, IBS_HAS_ZEN4,
	      "Fetches that missed the op cache"),
	TIMED(FETCH, ITLB_REFILL_LAT, 0, DETAIL, IBS_L1_TLB_MISS, IBS_HAS_ITLB_REFILL, IBS_TLB_LATENCY,
	      "Cycles to refill the L1 instruction TLB"),
};
/* clang-format on */

const unsigned int ibs_nr_events = OP_COUNT_OF(ibs_events);

_Static_assert(OP_COUNT_OF(ibs_events) <= IBS_MAX_EVENTS, "every event can be selected");

int ibs_event_find(const char *name)
{
	for (unsigned int counter = 0; counter < ibs_nr_events; counter++)
		if (strcasecmp(ibs_events[counter].about.name, name) == 0)
			return (int)counter;
	return -1;
}

int ibs_event_check(const struct ibs_event *event, const struct ibs_cpu *cpu, struct op_error *err)
{
	if (ibs_event_is_valid(event, cpu))
		return 0;
	return op_fail(
		err, ENOTSUP,
		"%s cannot produce %s; leave it out, or name no events to get all that it can",
		cpu->name, event->about.name);
}
