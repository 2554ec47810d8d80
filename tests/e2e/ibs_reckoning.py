"""What IBS registers add up to, reckoned bit by bit and apart from the decoder under test.

Each function gives, for one sample, the value of every event that the CPU can produce: a truth for
those that are counted, and cycles for those in LATENCIES. F, D, M and N are the bits of FETCH_CTL,
DATA, DATA3 and DATA2.
"""
import collections

LATENCIES = ("LATENCY", "_LAT", "TAG_TO_RETIRE", "COMP_TO_RET")


def bits(value):
    return [value >> number & 1 for number in range(64)]


def only(condition, events):
    return events if condition else {}


def fetch_events(cpu, regs):
    F = bits(regs[0])
    milan = cpu.zen3_errata
    killed = not (F[50] or F[51] and not milan or F[52] or F[55] or F[56])
    page = F[52] and (("4K", "16K", "2M", "1G") if milan
                      else ("4K", "2M", "1G", "16K"))[regs[0] >> 53 & 3]
    return {
        "ALL": True, "KILLED": killed, "ATTEMPTED": not killed, "COMPLETED": F[50],
        "ABORTED": not killed and not F[50], "ITLB_HITS": F[52] and not F[55],
        "L1_ITLB_MISSES_L2_ITLB_HITS": F[55] and not F[56],
        "L1_ITLB_MISSES_L2_ITLB_MISSES": F[55] and F[56],
        "4K_PAGE": page == "4K", "2M_PAGE": page == "2M",
        "LATENCY": not killed and regs[0] >> 32 & 0xffff,
        **only(cpu.family != 0x14, {"1G_PAGE": page == "1G"}),
        **only(milan or cpu.family == 0x17, {"16K_PAGE": page == "16K"}),
        **only(not milan, {"ICACHE_MISSES": F[51], "ICACHE_HITS": F[50] and not F[51]}),
        **only(cpu.excavator_or_zen, {"L2_MISSES": F[50] and F[58]}),
        **only(cpu.has(1 << 11), {"OP_CACHE_MISSES": not killed and F[60],
                                  "L3_MISSES": not killed and F[61]}),
        **only(cpu.has(1 << 9), {"ITLB_REFILL_LAT": F[55] and regs[-1] & 0xffff}),
    }


def tlb_events(cpu, data3):
    M = bits(data3)
    zen5 = cpu.has(1 << 19)
    valid = M[17] and (M[18] or not zen5)
    H1, H2 = valid and not M[2], valid and M[2] and not M[3]
    if cpu.family == 0x14:
        M[5] = M[19] = 0
    if zen5:
        M[6], M[19] = M[4], M[5]
    events = {
        "L1_DTLB_HITS": H1, "L1_DTLB_MISS": valid and M[2],
        "L1_DTLB_4K": H1 and not M[4] and not M[5], "L1_DTLB_2M": H1 and M[4] and not (zen5 and M[5]),
        "L1_DTLB_1G": H1 and not M[4] and M[5],
        **only(cpu.wide_data3, {"DTLB_REFILL_LAT": valid and M[2] and data3 >> 48}),
        **only(not (cpu.family == 0x15 and cpu.model < 0x20), {
            "L1_DTLB_MISS_L2_DTLB_HIT": H2, "L1_L2_DTLB_MISS": valid and M[2] and M[3],
            "L2_DTLB_4K": H2 and not M[6] and not M[19], "L2_DTLB_2M": H2 and M[6] and not M[19],
            "L2_DTLB_1G": H2 and not M[6] and M[19]}),
    }
    return {name: value for name, value in events.items()
            if cpu.family != 0x14 or not name.endswith("1G")}


def source_events(cpu, data2, M, latency):
    N = bits(data2)
    zen4, has_nodes = cpu.has(1 << 11), cpu.family not in (0x12, 0x14, 0x16)
    S = (data2 & 7) + 8 * zen4 * (data2 >> 6 & 3)
    if (not (M[0] and M[7] and (M[20] or not cpu.wide_data3)) or S not in cpu.data_sources()
            or cpu.zen3_errata and (M[16] or M[21]) or cpu.family == 0x14 and M[13]
            or M[14] and S != 7):
        S = 0
    remote = S in (4, 5) if S in (1, 4, 5) or S == 2 and cpu.zen else S and has_nodes and N[4]
    local = S and not remote
    has_state = S in ((1, 2, 5) if zen4 else (2,))
    zen3 = cpu.family == 0x19 and not zen4
    return {
        "NB_LOCAL_ONLY": local, "NB_LOCAL_CACHE": local and S == 2,
        "NB_LOCAL_DRAM": local and S == 3, "NB_LOCAL_OTHER": local and S == 7,
        "NB_LOCAL_CACHE_LAT": local and latency,
        **only(1 in cpu.data_sources(), {"NB_LOCAL_L3": S == 1}),
        **only(has_nodes, {
            "NB_REMOTE_ONLY": remote, "NB_REMOTE_CACHE": remote and S in (2, 4, 5),
            "NB_REMOTE_DRAM": remote and S == 3, "NB_REMOTE_OTHER": remote and S == 7,
            "NB_REMOTE_CACHE_LAT": remote and latency}),
        **only(has_nodes and not zen3, {"NB_CACHE_MODIFIED": has_state and not N[5],
                                        "NB_CACHE_OWNED": has_state and N[5]}),
        **only(zen4, {"L3_MISS": S > 1, "LOAD_LOCAL_CCX": S == 1, "LOAD_NEAR_CCX": S == 2,
                      "LOAD_FAR_CCX": S == 5, "LOAD_SLOW_MEM": S == 6, "LOAD_EXT_MEM": S == 8,
                      "LOAD_PEER_MEM": S == 12}),
    }


def op_events(cpu, regs):
    data3 = regs[4] if regs[4] & 3 else 0
    D, M = bits(regs[2]), bits(data3)
    miss = M[7] and not M[14]
    latency = M[0] and miss and data3 >> 32 & 0xffff
    knows_l2 = miss and not (cpu.zen3_errata and (M[16] or M[21]))
    legacy = sum(cpu.legacy_data3_bits(), [])
    return {
        "ALL": True, "TAG_TO_RETIRE": regs[2] >> 16 & 0xffff, "COMP_TO_RET": regs[2] & 0xffff,
        "BRANCH_RETIRED": D[37], "MISPREDICTED_BRANCH": D[37] and D[36],
        "TAKEN_BRANCH": D[37] and D[35], "MISPREDICTED_BRANCH_TAKEN": D[37] and D[35] and D[36],
        "RETURNS": D[37] and D[34], "MISPREDICTED_RETURNS": D[37] and D[34] and D[36],
        "ALL_LOAD_STORE": M[0] or M[1], "LOAD": M[0], "STORE": M[1], "DATA_CACHE_MISS": miss,
        "DATA_HITS": data3 and not M[7] and not M[14], "MISALIGNED_DATA_ACC": M[8],
        "DCUC_MEM_ACC": M[14], "DCWC_MEM_ACC": M[13], "LOCKED": M[15], "DC_LOAD_LAT": latency,
        **only(not (cpu.family == 0x15 and cpu.model < 2), {"MAB_HIT": M[16]}),
        **only(cpu.early, {"RESYNC": D[32]}),
        **only(9 in legacy, {"BANK_CONF_LOAD": M[9], "CANCELLED": M[0] and M[12]}),
        **only(10 in legacy, {"BANK_CONF_STORE": M[10]}),
        **only(11 in legacy, {"FORWARD": M[0] and M[11]}),
        **only(cpu.has(1 << 8), {"FUSED_BRANCH": D[37] and D[39]}),
        **only(cpu.has(1 << 10), {"LOAD_RESYNC": M[0] and regs[-1] & 1}),
        **only(cpu.excavator_or_zen, {"MICROCODE": D[40]}),
        **only(cpu.wide_data3, {"L2_MISS": knows_l2 and M[20], "SW_PREFETCH": M[21],
                                "LOAD_L2_HIT": M[0] and knows_l2 and not M[20]}),
        **tlb_events(cpu, data3), **source_events(cpu, regs[3], M, latency),
    }


def reckon(cpu, samples):
    """Gives each event's [samples, weight], and the number of samples without an address."""
    totals, skipped = collections.defaultdict(lambda: [0, 0]), 0
    for sample in samples:
        if sample.kind == "op" and cpu.has(1 << 7) and sample.regs[2] >> 38 & 1:
            skipped += 1
            continue
        events = (op_events if sample.kind == "op" else fetch_events)(cpu, sample.regs)
        for name, value in events.items():
            total = totals[f"IBS_{sample.kind.upper()}_{name}"]
            total[0] += bool(value)
            total[1] += value if name.endswith(LATENCIES) else bool(value) * sample.period
    return dict(totals), skipped
