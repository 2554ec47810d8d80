"""The IBS views, on recordings made up over a real program, so that every answer is known."""
import functools
import itertools
import math
import random
import re
import struct
import subprocess

import harness
import perfdata

BASE, HEAP, PID = 0x555555554000, 0x7F0000000000, 100
BUILD_ID = bytes(range(1, 21))
ZEN4, ZEN3, K10 = ("25,17", 0xBFF), ("25,33", 0x3FF), ("16,4", 0x1F)
FIELDS = perfdata.USUAL | perfdata.CPU | perfdata.RAW
OP = perfdata.Event("ibs_op//", id=1, type=11, fields=FIELDS)
FETCH = perfdata.Event("ibs_fetch//", id=2, type=10, fields=FIELDS)

# DATA3, and what DATA2 says of a source from Zen 4 on.
LOAD, STORE, TLB_MISS, MISS, UNCACHED, L2_MISS, PREFETCH = (1 << n for n in (0, 1, 2, 7, 14, 20, 21))
UPDATE, BEYOND = LOAD | STORE, MISS | L2_MISS
OWN_COMPLEX, NEAR, DRAM, FAR, REMOTE = 1, 2, 3, 5, 1 << 4
FALSE, TRUE = "falsely", "truly"


@functools.lru_cache(maxsize=None)
def program():
    """Its path, the addresses of its symbols, and those of the lines that end in a comment."""
    path = harness.build("shared_lines.c", "-fPIE", "-pie", f"-Wl,--build-id=0x{BUILD_ID.hex()}")
    names = subprocess.check_output(["nm", "--defined-only", path], text=True)
    found = {name: int(address, 16) for address, _, name in map(str.split, names.splitlines())}
    table = subprocess.check_output(["objdump", "--dwarf=decodedline", path], text=True)
    starts = {int(line): int(address, 16) for line, address in
              re.findall(r"^shared_lines\.c +(\d+) +(0x\w+)", table, re.M)[::-1]}
    lines = {}
    source = (harness.PROGRAMS / "shared_lines.c").read_text()
    for number, text in enumerate(source.splitlines(), 1):
        if label := re.search(r"; /\* (.*) \*/", text):
            found[label[1]], lines[label[1]] = starts[number], number
    return path, {name: BASE + address for name, address in found.items()}, lines


def at(name):
    return program()[1][name]


class Script:
    """Samples in the order in which they happen. Each thread has a CPU to itself."""

    def __init__(self, cpu=ZEN4, events=(OP,), pids=(PID,)):
        self.caps, self.clock = cpu[1], itertools.count(10**9, 1000)
        self.recording = perfdata.Recording(*events)
        self.recording.texts[9] = f"AuthenticAMD,{cpu[0]},0"
        self.recording.build_ids[program()[0]] = BUILD_ID
        self.records = []
        for pid in pids:
            self.records += [self.recording.comm(pid, "shared_lines"),
                             self.recording.mmap(pid, program()[0], BASE + 0x1000, 0x1000, 0x1000)]

    def sample(self, event, ip, registers, thread=0, pid=PID, cpu=None):
        size = 4 + 8 * len(registers)
        self.records.append(struct.pack(
            f"<IHHQQIIQQQII{len(registers)}Q", 9, perfdata.USER, 60 + size, event.id, ip, pid,
            pid + thread, next(self.clock), (pid + thread) % 64 if cpu is None else cpu, 1000, size,
            self.caps, *registers))

    def op(self, code, data=0, data2=0, data3=0, address=0, physical=0, **who):
        target = [0] * (self.caps >> 5 & 1)
        self.sample(OP, at(code), [3 << 17, at(code), data, data2, data3, address, physical,
                                   *target], **who)

    def access(self, code, kind, address=HEAP, latency=0, source=0, refill=0, physical=0, **who):
        eight_bytes = 4 << 22
        self.op(code, 0, source, kind | 1 << 17 | bool(physical) << 18 | eight_bytes |
                latency << 32 | refill << 48, address, physical, **who)

    def bounce(self, code, address, latency=100, kind=UPDATE, **more):
        self.access(code, kind | BEYOND, address, latency, NEAR, **more)

    def fetch(self, code, bits, latency):
        self.sample(FETCH, at(code), [3 << 48 | sum(1 << bit for bit in bits) | latency << 32,
                                      at(code), 0, 0])


class Case(harness.Case):
    def load(self, script, *options):
        (self.dir / "perf.data").write_bytes(script.recording.file(script.records))
        self.call("opimport", *options, "perf.data")

    def view(self, name, *options):
        return self.report(f"--view={name}", *options)["rows"]

    def cells(self, rows, names):
        return [tuple(row[name] for name in names.split()) for row in rows]

    def text(self, name):
        result = self.call("opreport", f"--view={name}")
        return result.stdout + result.stderr


def planted(cpu):
    script = Script(cpu)
    script.access("main", STORE, at("settings"))
    for _ in range(100):
        for thread in (0, 1):
            script.bounce("count_own", at("per_thread") + 8 * thread, thread=thread)
        for thread in (0, 1, 2, 3):
            script.bounce("count_all", at("total"), 150, thread=thread)
            script.access("look_up", LOAD | BEYOND, at("settings") + 8 * thread, 900, DRAM,
                          thread=thread)
            script.access("look_up", UPDATE | BEYOND, at("mine") + 8 * thread, 900, DRAM, thread=3)
    return script


class Sharing(Case):
    def lines(self, script):
        self.load(script)
        return self.cells(self.view("ibs-sharing:lines"), "sharing data")

    def test_the_falsely_shared_line_is_first_among_louder_ones(self):
        self.assertEqual(self.lines(planted(ZEN4)), [(FALSE, "per_thread"), (TRUE, "total")])
        rows = self.view("ibs-sharing")
        self.assertEqual(
            self.cells(rows, "line sharing offset width readers writers mean data symbol"),
            [(1, FALSE, 0, 8, 1, 1, 100, "per_thread", "count_own"),
             (1, FALSE, 8, 8, 1, 1, 100, "per_thread+0x8", "count_own"),
             (2, TRUE, 0, 8, 4, 4, 150, "total", "count_all")])
        # The first two samples of a line only draw attention to it.
        self.assertEqual(self.cells(rows, "samples hitm"), [(99, 99), (99, 99), (398, 398)])
        self.assertAlmostEqual(rows[2]["share"], 75, delta=0.2)
        self.assertEqual(self.view("ibs-sharing", f"tgid:{PID}"), rows)
        self.assertRegex(self.view("ibs-sharing", "--debug-info")[0]["source"], r"lines\.c:\d+$")
        self.assertLessEqual(max(map(len, self.text("ibs-sharing").splitlines())), 120)
        self.assertNotIn("'", self.call("opreport", "--view=ibs-sharing", "--format=csv").stdout)
        self.refused("opreport", "--view=ibs-sharing:all", saying="lines")

    def test_zen_3_has_no_hitm_and_says_so(self):
        self.assertEqual(self.lines(planted(ZEN3)), [(FALSE, "per_thread"), (TRUE, "total")])
        self.assertEqual({row["hitm"] for row in self.view("ibs-sharing")}, {None})
        self.assertIn("does not report HitM", self.text("ibs-sharing"))

    def test_verdicts(self):
        script = Script()
        both, stores, readers, record, glance, pool = (HEAP + 64 * n for n in range(6))
        for turn, thread in itertools.product(range(100), (0, 1)):
            script.bounce("walk", both, thread=thread)
            script.bounce("walk", both + 8 + 8 * thread, thread=thread)
            script.access("walk", STORE | BEYOND, stores + 8 * thread, thread=thread)
            script.bounce("walk", readers + 8 * thread, kind=(UPDATE, LOAD)[thread], thread=thread)
            script.bounce("walk", record + 8 * (turn % 3), thread=thread)
            script.bounce("walk", glance + 8 * thread, thread=thread)
            script.bounce("walk", pool + 8 * thread, thread=thread + turn // 50 * 2)
            if turn == 50:
                script.bounce("main", glance + 8 * thread, kind=LOAD, thread=5)
        self.assertEqual({int(data, 16): verdict for verdict, data in self.lines(script)},
                         {both: "both", stores: FALSE, readers: FALSE, record: TRUE,
                          glance: FALSE, pool: FALSE})

    def test_what_only_looks_like_contention_is_neither_shown_nor_stored(self):
        script = Script(pids=(PID, 200))
        for turn, side in itertools.product(range(100), (0, 1)):
            pid = (PID, 200)[side]
            script.bounce("count_own", at("per_thread") + 8 * side, pid=pid)
            script.bounce("count_all", at("total"), pid=pid, physical=0x5000 + 0x1000 * side)
            script.bounce("walk", HEAP + 8 * side, thread=side, cpu=7)
            script.bounce("walk", HEAP + 64 + 8 * side, thread=turn // 10)
            script.bounce("walk", HEAP + 128, thread=side, kind=(STORE, LOAD | PREFETCH)[side])
        self.assertEqual(self.lines(script), [])
        self.assertEqual(self.view("ibs-line-touches"), [])
        self.assertIn("No contended line among 900 ", self.text("ibs-sharing"))

    def test_processes_share_by_physical_address(self):
        script = Script(pids=(PID, 200, 300))
        for _, side in itertools.product(range(50), (0, 1)):
            script.bounce("walk", HEAP + 0x9000 * side + 8 * side, pid=(PID, 200)[side],
                          physical=0x5000 + 8 * side)
        for _, thread in itertools.product(range(20), (0, 1)):  # the page has a new owner
            script.bounce("walk", HEAP + 0x3000, pid=300, thread=thread, physical=0x5000)
        self.load(script)
        self.assertEqual(self.cells(self.view("ibs-sharing:lines"), "sharing writers pid address"),
                         [(FALSE, 2, PID, hex(HEAP)), (TRUE, 2, 300, hex(HEAP + 0x3000))])

    def test_a_line_survives_a_flood_and_evictions_are_admitted(self):
        script = Script()
        for line in range(40_000):
            for thread in (0, 1, 0):
                script.bounce("walk", HEAP + 64 * line, 500, thread=thread)
            if line % 200 == 0:
                thread = line // 200 % 2
                script.bounce("count_own", at("per_thread") + 8 * thread, thread=thread)
        self.assertEqual(self.lines(script), [(FALSE, "per_thread")])
        self.assertEqual(sum(row["samples"] for row in self.view("ibs-line-touches")), 198)
        # One sample of each cold line, if it got a place in time.
        dropped = re.search(r"(\d+) samples of lines that changed hands", self.text("ibs-sharing"))
        self.assertTrue(20_000 < int(dropped[1]) <= 40_000, dropped)


class Memory(Case):
    def test_loads_by_level(self):
        script = Script()
        served = ((0, 0, 0), (MISS, 14, 0), (BEYOND, 50, OWN_COMPLEX), (BEYOND, 120, NEAR),
                  (BEYOND, 300, FAR | REMOTE), (BEYOND, 400, DRAM), (BEYOND, 700, DRAM | REMOTE),
                  (UNCACHED, 0, 0))
        for times, (kind, latency, source) in enumerate(served, 1):
            for _ in range(times):
                script.access("walk", LOAD | kind, HEAP, latency, source)
        for refill in (20, 40):
            script.access("walk", STORE | TLB_MISS, refill=refill)
        for _ in range(500):
            script.access("look_up", LOAD, latency=999)  # a leftover, since it hit
        self.load(script)
        cycles = sum(times * latency for times, (_, latency, _) in enumerate(served, 1))
        self.assertEqual(
            self.cells(self.view("ibs-memory"), "symbol share loads l1 l2 l3 peer dram remote other "
                                                "mean p50 p99 stores tlb refill"),
            [("walk", 100, 36, 1, 2, 3, 9, 6, 7, 8, round(cycles / 27), 300, 700, 2, 2, 30),
             ("look_up", 0, 500, 500, 0, 0, 0, 0, 0, 0, None, None, None, 0, 0, None)])
        self.assertEqual(self.cells(self.view("ibs-memory:levels"), "level loads p90")[:8],
                         [("L1", 1, None), ("L2", 2, 14), ("L3", 3, 50), ("near-cache", 4, 120),
                          ("far-cache", 5, 300), ("DRAM", 6, 400), ("remote-DRAM", 7, 700),
                          ("uncached", 8, None)])

    def test_code_without_a_name_is_called_what_other_reports_call_it(self):
        script = Script()
        script.recording.build_ids[program()[0]] = BUILD_ID[::-1]
        for code in ("walk", "look_up"):
            script.access(code, LOAD)
        self.load(script)
        labels = {row["symbol"] for row in self.view("ibs-memory")}
        self.assertEqual(labels, {f"shared_lines+{at(code) - BASE:#x}" for code in ("walk", "look_up")})

    def test_percentiles_by_symbol_line_and_instruction(self):
        script, draw = Script(), random.Random(1)
        loads = {"first load": [draw.randint(1, 31) for _ in range(1000)],
                 "second load": [min(65535, int(draw.lognormvariate(6, 1.5)) + 1)
                                 for _ in range(3000)]}
        for code, latencies in loads.items():
            for latency in latencies:
                script.access(code, LOAD | BEYOND, HEAP, latency, draw.choice((NEAR, DRAM)))
        self.load(script)

        def check(row, latencies, error):
            self.assertAlmostEqual(row["mean"], sum(latencies) / len(latencies), delta=0.5)
            for percent in (50, 90, 99):
                exact = sorted(latencies)[math.ceil(percent * len(latencies) / 100) - 1]
                self.assertAlmostEqual(row[f"p{percent}"], exact, delta=exact * error)

        [whole] = self.view("ibs-memory")
        check(whole, sum(loads.values(), []), 1 / 16)
        for option in ("--debug-info", "--details"):
            second, first = self.view("ibs-memory", option)
            check(second, loads["second load"], 1 / 16)
            check(first, loads["first load"], 0)
            self.assertTrue(second["source"].endswith(f".c:{program()[2]['second load']}"))
        self.assertEqual(int(str(second["address"]), 0), at("second load") - BASE)

    def test_what_a_cpu_cannot_tell_is_missing(self):
        script = Script(K10)
        script.access("walk", LOAD | MISS, HEAP, 200, DRAM)
        self.load(script)
        self.assertEqual(self.cells(self.view("ibs-memory"), "l2 l3 dram refill"),
                         [(None, 0, 1, None)])


class Counts(Case):
    def branches(self):
        script = Script()
        is_return, taken, mispredicted, branch = (1 << bit for bit in range(34, 38))
        for code, bits, times in (("walk", taken | mispredicted, 6), ("walk", 0, 13),
                                  ("walk", is_return | taken | mispredicted, 1),
                                  ("look_up", taken, 97), ("look_up", mispredicted, 3)):
            for _ in range(times):
                script.op(code, branch | bits)
        script.op("main")
        return script

    def test_branches(self):
        self.load(self.branches())
        self.assertEqual(self.cells(self.view("ibs-branches"),
                                    "symbol share branches taken mispredicted rate returns"),
                         [("walk", 70, 20, 7, 7, 35, 1), ("look_up", 30, 100, 97, 3, 3, 0)])
        self.assertEqual(self.cells(self.view("ibs-branches", "event:IBS_OP_RETURNS"),
                                    "branches returns"), [(None, 1)])
        self.refused("opreport", "--view=ibs-frontend", saying="IBS fetch.*operf -x ibs")

    def test_what_was_not_recorded_is_missing(self):
        self.load(self.branches(), "-x", "ibs:op:IBS_OP_BRANCH_RETIRED:100000:0")
        self.assertEqual(self.cells(self.view("ibs-branches"), "symbol branches mispredicted rate"),
                         [("look_up", 100, None, None), ("walk", 20, None, None)])

    def test_frontend(self):
        done, l1, physical, l1_tlb, l2_tlb, l2, op_cache, l3 = 50, 51, 52, 55, 56, 58, 60, 61
        for cpu, only_zen4 in ((ZEN4, (2, 1)), (ZEN3, (None, None))):
            script = Script(cpu, [FETCH])
            script.fetch("walk", (), 3)
            script.fetch("walk", (l1_tlb,), 30)
            script.fetch("walk", (done, physical, op_cache, l1), 60)
            script.fetch("walk", (done, physical, op_cache, l1, l2, l3, l1_tlb, l2_tlb), 810)
            for _ in range(20):
                script.fetch("look_up", (done, physical), 5)
            self.load(script)
            rows = self.view("ibs-frontend")
            self.assertEqual(
                self.cells(rows, "symbol share fetches killed aborted l1_miss l2_miss tlb_miss "
                                 "walks mean"),
                [("walk", 90, 4, 1, 1, 2, 1, 2, 1, 300), ("look_up", 10, 20, 0, 0, 0, 0, 0, 0, 5)])
            self.assertEqual(self.cells(rows, "oc_miss l3_miss")[0], only_zen4)

    def test_a_profile_without_ibs_gets_the_remedy(self):
        script = Script(events=[perfdata.Event()])
        script.records.append(script.recording.sample(PID, at("walk"), 10))
        self.load(script)
        for view in ("memory", "branches", "frontend", "sharing"):
            self.refused("opreport", f"--view=ibs-{view}", saying="operf -x ibs")
