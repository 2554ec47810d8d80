"""Sessions that were stored once, under tests/formats, must go on giving the same answers.

The answers follow from the input in tests/formats/make_samples.py. If one is no longer given, users'
sessions are broken too: mend the reader, and never the sample.
"""
import collections
import hashlib
import json
import re
import sys
import xml.etree.ElementTree

import spproto_files
from harness import SOURCE, Case

FOLDER = SOURCE / "tests/formats"
US, MS, SECOND = 10**3, 10**6, 10**9
START = 1000 * SECOND
APP, LOAD, SCALE = "/srv/app", "load(char const*)", "scale(float*, int)"
WAIT, LOCK, INTERRUPT = "[kernel]+0x100", "lock 0xffff888000001000", "[interrupt]"
ROC_SCALE, ROC_RANGE = "void scale<float, 2>(float*, int)", 'step "1"; größe'

DIGESTS = {
    "v1": "b2d76e832dbb03fd",
    "v1/arcs": "b9852d555d643add",
    "v1/cpu": "24aa3d44e452706c",
    "v1/gpu": "c414b499a4707bb5",
    "v1/heap": "58f6b1434bb31f0b",
    "v1/history": "54b90d6477817ef5",
    "v1/ibs": "81c697485c982e0e",
    "v1/ibs-events": "ece98844e82bd945",
    "v1/mem-daemon": "347bd704868f34ea",
    "v1/rocprof": "ef5e828df23e0eec",
    "v1/sched": "29ca249cdac2884a",
    "v1/sched-overflow": "d9ccd63dab5dcdd8",
    "v1/sched-switches": "537b02d14117de96",
    "v1/spproto": "7801c40954fe8d63",
}

# By sample: each event's samples and weight.
EVENTS = {
    "v1/cpu": {"cpu-clock": (395, 395 * MS)},
    "v1/arcs": {"CYCLES": (10, 10000)},
    "v1/gpu": {"gpu-time": (3, 7 * MS)},
    "v1/rocprof": {"gpu-time": (3, 3510)},
    "v1/heap": {"heap-allocated": (22, 18064), "heap-live": (0, 15064),
                "mmap-allocated": (1, 0x4000), "mmap-live": (0, 0x3000)},
    "v1/mem-daemon": {"heap-allocated": (1, 10**6), "heap-live": (0, 10**6)},
    "v1/sched": {"blocked-time": (5, 70 * MS), "runnable-time": (7, 23 * MS),
                 "wall-time": (..., 250 * MS)},
    "v1/spproto": {"stack-samples": (5, 5)},
    "v1/ibs-events": {name: (int(samples), int(weight)) for name, samples, weight in map(
        str.split, (FOLDER / "v1/ibs-events/totals.tsv").read_text().splitlines())},
}

# A sample, a view, some of its columns, and their cells. A stack is its frames, innermost first.
VIEWS = [
    ("v1/cpu", "timeline:1m", "samples top1", [(240, "leaf"), (None, None), (155, "work")]),
    ("v1/cpu", "tree", "depth label self_samples total_samples", [
        (0, "app", 0, 395), (1, "main", 0, 395), (2, "work", 50, 340), (3, "leaf", 240, 240),
        (3, "[kernel]+0x10", 30, 30), (3, "[made_fs]", 20, 20), (2, LOAD, 40, 40),
        (2, "[vdso]+0x10", 10, 10), (2, "[anon]+0x7f0000000010", 5, 5)]),

    ("v1/gpu", "gpu-kernels", "name calls total_ns min_ns max_ns",
     [(SCALE, 2, 6 * MS, 2 * MS, 4 * MS), ("fill", 1, MS, MS, MS)]),
    ("v1/gpu", "gpu-kernels:stack,device,queue,grid",
     "total_ns stack device queue grid_x grid_y grid_z workgroup_x workgroup_y workgroup_z",
     [(ms * MS, stack, 1, 7, 1024, 2, 3, 64, 2, 1)
      for ms, stack in ((4, "[unknown]"), (2, "work < main"), (1, "leaf < main"))]),
    ("v1/gpu", "gpu-api", "layer name total_ns", [
        ("runtime", "cudaMalloc", 3 * MS), ("runtime", "cudaLaunchKernel", 100 * US),
        ("driver", "cuLaunchKernel", 60 * US)]),
    ("v1/gpu", "gpu-copies:stack", "name total_ns bytes stack", [
        (name, us * US, size, f"{LOAD} < main") for name, us, size in (
            ("host-to-device", 500, 4000), ("device-to-host", 400, 2000),
            ("device-to-device", 100, 1000), ("host-to-host", 50, 100))]),
    ("v1/gpu", "gpu-markers", "name domain total_ns", [("step", "nvtx", 9 * MS), ("mark", "roctx", 0)]),
    ("v1/gpu", "gpu-memory", "kind name cause source device total_ns bytes", [
        ("migration", "migrate", "prefetch", 2, 1, 200 * US, 8192),
        ("scratch", "alloc", None, None, 1, 50 * US, 65536),
        ("scratch", "free", None, None, 1, 20 * US, 65536),
        ("migration", "fault", "write", None, 1, 10 * US, None)]),
    # The longer pause, while it was detached, is no gap.
    ("v1/gpu", "gpu-queues", "pid device queue kernels copies busy_ns mean_delay_ns evictions "
                             "evicted_ns max_idle_ns function during",
     [(100, 1, queue, 3, 3, 8 * MS, 275 * US, 1, 500 * US, 4 * MS, LOAD, "cudaMalloc")
      for queue in (None, 7)]),
    ("v1/gpu", "gpu-queues:gaps", "idle_ns start tid samples function share call in_call marker next",
     [(4 * MS, START + 3 * MS, 101, 4, LOAD, 75, "cudaMalloc", 75, "step", "fill")]),
    ("v1/rocprof", "gpu-kernels:stack", "name total_ns stack",
     [(ROC_SCALE, 2002, ROC_RANGE), (ROC_SCALE, 1001, "hipLaunchKernel"), ("fill", 507, ROC_RANGE)]),
    ("v1/rocprof", "gpu-queues", "device queue kernels copies busy_ns evicted_ns",
     [(2, None, 3, 1, 3713, 7), (2, 16, 3, 0, 3510, 0), (2, None, 0, 1, 203, 0)]),

    ("v1/ibs", "ibs-memory", "symbol loads l1 l2 l3 peer dram remote other p99 stores tlb refill", [
        ("work", 105, 1, 2, 3, 4 + 5, 6, 7, sum(range(8, 15)), 1024, 2, 2, 30),
        (LOAD, 40, 0, 0, 0, 40, 0, 0, 0, 160, 40, 0, None),
        ("leaf", 40, 0, 0, 0, 40, 0, 0, 0, 100, 40, 0, None)]),
    ("v1/ibs", "ibs-memory:levels", "level loads mean", [
        ("L1", 1, None), ("miss-buffer", 9, 30), ("L2", 2, 14), ("L3", 3, 48), ("near-cache", 4, 120),
        ("far-cache", 5, 288), ("DRAM", 6, 400), ("remote-DRAM", 7, 704), ("slow-memory", 10, 800),
        ("extension", 11, 896), ("peer-memory", 12, 960), ("device", 13, 1024), ("uncached", 8, None),
        ("unknown", 14, 20), ("near-cache", 40, 160), ("near-cache", 40, 100)]),
    ("v1/ibs", "ibs-branches", "symbol branches taken mispredicted returns bad_returns",
     [("main", 20, 7, 7, 1, 1)]),
    ("v1/ibs", "ibs-frontend",
     "symbol fetches killed aborted oc_miss l1_miss l2_miss l3_miss tlb_miss walks mean",
     [("main", 4, 1, 1, 2, 2, 1, 1, 2, 1, 300)]),
    # The first two samples of a line only draw attention to it.
    ("v1/ibs", "ibs-sharing", "sharing data symbol offset width readers writers samples hitm mean", [
        ("falsely", "counters", "leaf", 0, 8, 1, 1, 19, 19, 100),
        ("falsely", "counters+0x8", "leaf", 8, 8, 1, 1, 19, 19, 100),
        ("truly", "total", LOAD, 0, 8, 2, 2, 38, 38, 160)]),
    ("v1/ibs", "ibs-sharing:lines", "sharing data pid address misses",
     [("falsely", "counters", 100, "0x404040", 38), ("truly", "total", 100, "0x404080", 38)]),

    ("v1/heap", "memory", "pool tag largest active_bytes peak_bytes lifetime_bytes active_count "
                          "peak_count lifetime_count peak_is", [
        ("mmap", "work", 0x4000, 0x3000, 0x4000, 0x4000, 1, 1, 1, "exact"),
        ("heap", "leaf", 1000, 10000, 10000, 10000, 10, 10, 10, "exact"),
        ("heap", LOAD, 5000, 5000, 5000, 5000, 1, 1, 1, "exact"),
        ("heap", "[overflow]", 64, 64, 64, 64, 1, 1, 1, "exact"),
        ("heap", "work", 300, 0, 300, 3000, 0, 1, 10, "exact")]),
    ("v1/heap", "memory-pools", "pool app active_bytes peak_bytes allocations frees failures", [
        ("mmap", APP, 0, 0x4000, 1, 0, 0), ("heap", APP, 0, 15300, 21, 10, 1),
        ("heap", None, 0, 64, 1, 0, 0)]),
    ("v1/heap", "leaks:min=1k", "verdict stack left_bytes count growth", [
        ("grew until exit", "leaf < main", 10000, 10, 1000),
        ("left at exit", "work < main", 0x3000, 1, None),
        ("left at exit", f"{LOAD} < main", 5000, 1, None)]),
    ("v1/heap", "leaks", "tag left_bytes",
     [("leaf", 10000), ("work", 0x3000), (LOAD, 5000), ("[overflow]", 64)]),
    ("v1/mem-daemon", "memory", "pool tag active_bytes active_count lifetime_bytes peak_is", [
        ("heap", LOAD, 10**6, 1, 10**6, "about"), ("slab", "made_inode", 20000, 100, None, "at least"),
        ("vmalloc", "[all callers]", 8192, None, None, "at least")]),
    ("v1/mem-daemon", "memory-pools", "pool size free allocations",
     [("heap", None, None, 1), ("slab", 102400, 82400, None), ("vmalloc", 8192, None, None)]),
    ("v1/mem-daemon", "leaks", "verdict tag live_bytes growth", [("growing", "made_inode", 20000, 2000)]),
    ("v1/spproto", "memory", "pool tag largest active_bytes peak_bytes lifetime_bytes active_count",
     [("non-paged", "Io  ", 96, 320, 320, 800, 5), ("paged", "0x04030201", 8, 8, 16, 24, 1)]),
    ("v1/spproto", "memory-pools", "pool size free allocations frees failures",
     [("non-paged", 4096, 512, 15, 5, 1), ("paged", 8192, 8000, 3, 2, 0)]),

    ("v1/sched", "threads", "pid tid process name running_ns runnable_ns blocked_ns preemptions "
                            "blocks yields suspensions exits migrations born", [
        (100, 100, "app", "app", 105 * MS, 15 * MS, 30 * MS, 1, 2, 0, 1, 0, 0, None),
        (100, 101, "app", "worker", 52 * MS, 8 * MS, 40 * MS, 0, 2, 1, 0, 1, 1, START + 10 * MS)]),
    ("v1/sched", "swaps", "cpu thread slept_ns waker delay_ns run_ns reason queue", [
        (1, "worker", None, None, 2 * MS, 8 * MS, "blocked", "big_lock"),
        (0, "app", None, None, None, 60 * MS, "preempted", None),
        (1, "worker", 30 * MS, "app", 3 * MS, 17 * MS, "blocked", LOCK),
        (1, "worker", 10 * MS, INTERRUPT, MS, 4 * MS, "yielded", None),
        (0, "app", None, None, 4 * MS, 26 * MS, "blocked", WAIT),
        (2, "worker", None, None, 2 * MS, 23 * MS, "exited", None),
        (0, "app", 11 * MS, "worker", 5 * MS, 14 * MS, "suspended", None),
        (0, "app", 12 * MS, INTERRUPT, 6 * MS, 5 * MS, "blocked", WAIT)]),
    *(("v1/sched", f"swaps:{reason}", "time", [(START + ms * MS,) for ms in times])
      for reason, times in {"preempted": [60], "blocked": [20, 70, 90, 143], "yielded": [85],
                            "suspended": [120], "exited": [110]}.items()),
    ("v1/sched", "blocking", "queue kind thread waits total_ns open waker waker_tid stack", [
        ("big_lock", "futex", "worker", 1, 30 * MS, 0, "app", 100, f"{WAIT} < work < main"),
        (WAIT, "kernel", "app", 3, 30 * MS, 1, INTERRUPT, None, f"{WAIT} < {LOAD} < main"),
        (LOCK, "lock", "worker", 1, 10 * MS, 0, INTERRUPT, None, f"{WAIT} < leaf < main")]),
    # Only a futex belongs to a process.
    ("v1/sched", "blocking:queues", "queue address pid wakers",
     [("big_lock", "0x404000", 100, 1), (WAIT, None, None, 2), (LOCK, LOCK[5:], None, 1)]),
    ("v1/sched", "blocking:wakers", "queue waker total_ns", [
        ("big_lock", "app", 30 * MS), (WAIT, INTERRUPT, 12 * MS), (WAIT, "worker", 11 * MS),
        (LOCK, INTERRUPT, 10 * MS)]),
    ("v1/sched", "runqueue", "tid delays total_ns p50_ns max_ns", [
        (None, 7, 23 * MS, 3 * MS, 6 * MS), (100, 3, 15 * MS, 5 * MS, 6 * MS),
        (101, 4, 8 * MS, 2 * MS, 3 * MS)]),
    ("v1/sched-switches", "threads", "running_ns runnable_ns blocked_ns unknown_ns blocks yields",
     [(22 * MS, 4 * MS, 20 * MS, 11 * MS, 2, None)]),
    ("v1/sched-overflow", "threads", "name running_ns", [("[overflow]", 10)]),
    ("v1/sched-overflow", "blocking", "queue waits total_ns", [("[overflow]", 5, 30)]),
    ("v1/spproto", "threads", "process name running_ns runnable_ns blocked_ns unknown_ns", [
        ("system", "worker", 30 * MS, 0, 70 * MS, 0), ("system", "stuck", 15 * MS, 0, 70 * MS, 15 * MS),
        ("system", "brief", 9 * MS, 20 * MS, 0, 0)]),
    ("v1/spproto", "blocking", "queue kind total_ns open", [
        ("object 0xdead0", "object", 70 * MS, 1), ("object 0xbeef0", "object", 40 * MS, 0),
        ("[unknown]", None, 30 * MS, 1)]),
]

# By table: a sample, some fields, and their different cells. These favour what no view shows.
TABLES = {
    "gpu-driver-calls": ("v1/gpu", "start end pid tid correlation name",
                         {(START + 120 * US, START + 180 * US, 100, 101, 1, "cuLaunchKernel")}),
    "gpu-runtime-calls": ("v1/gpu", "correlation name", {(1, "cudaLaunchKernel"), (0, "cudaMalloc")}),
    "gpu-ranges": ("v1/gpu", "name domain", {("step", "nvtx"), ("mark", "roctx")}),
    "gpu-transfers": ("v1/gpu", "device source delay",
                      {(1, None, 200 * US), (None, 1, None), (1, 2, None), (None, None, None)}),
    "gpu-dispatches": ("v1/gpu", "delay private_bytes group_bytes", {(300 * US, 16, 512)}),
    "gpu-migrations": ("v1/gpu", "operation address", {("migrate", "0x7000"), ("fault", "0x7000")}),
    "gpu-scratch": ("v1/gpu", "operation queue", {("alloc", 7), ("free", 7)}),
    "gpu-scheduling": ("v1/gpu", "operation cause", {("evicted", "suspend"), ("waiting", None)}),
    "gpu-code": ("v1/gpu", "operation name device object address bytes", {
        (*each, 1, 5, "0x9000", 64)
        for each in (("load", "file:///a.co"), ("symbol", SCALE), ("unload", "file:///a.co"))}),
    "gpu-correlations": ("v1/gpu", "correlation external", {(1, 42)}),
    "gpu-cpu-trail": ("v1/gpu", "tid site", {(101, LOAD), (101, "leaf")}),
    "gpu-detaches": ("v1/gpu", "start pid", {(START + 10 * MS, 100)}),
    "ibs-load-latencies": ("v1/ibs", "code", {("work",), ("leaf",), (LOAD,)}),
    "ibs-line-touches": ("v1/ibs", "tid code latency", {
        (tid, code, 19 * latency) for tid in (100, 101) for code, latency in (("leaf", 100), (LOAD, 160))}),
    "ibs-line-totals": ("v1/ibs", "physical stored evicted_lines", {(0, 76, 0)}),
    "mem-pools": ("v1/mem-daemon", "pool basis",
                  {("heap", "sampled"), ("slab", "polled"), ("vmalloc", "polled")}),
    "mem-tags": ("v1/spproto", "tag active_bytes", {("Io  ", 128), ("Io  ", 320), ("0x04030201", 8)}),
    "mem-stacks": ("v1/mem-daemon", "site active_bytes", {(f"{LOAD} < main", 10**6)}),
    "sched-threads": ("v1/sched", "tid ended wakeups", {(100, 0, 2), (101, START + 110 * MS, 2)}),
    "sched-waits": ("v1/sched", "kind queue", {("futex", "big_lock"), ("lock", None), ("kernel", WAIT)}),
    "sched-wakers": ("v1/sched", "waker waker_tid", {("app", 100), ("worker", 101), (INTERRUPT, 0)}),
    "sched-delays": ("v1/sched", "delays total", {(2, 4 * MS), *((1, ms * MS) for ms in (1, 3, 4, 5, 6))}),
    "sched-status": ("v1/sched-switches", "level dropped", {("switches", 1)}),
    "sched-swaps": ("v1/spproto", "tid reason",
                    {(7, "blocked"), (7, "suspended"), (8, "blocked"), (9, "yielded"), (9, "exited")}),
}
LIVE_TABLES = {"gpu-cpu-trail", "gpu-detaches"}  # no import declares them


def session(sample):
    return f"session:{FOLDER / sample}"


def plain(cell):
    if isinstance(cell, list):
        cell = " < ".join(frame["label"] for frame in cell)
    return round(cell, 3) if isinstance(cell, float) else None if cell == "" else cell


def cells(report, keys):
    return [tuple(plain(row[key]) for key in keys.split()) for row in report["rows"]]


def digest(sample):
    whole = hashlib.sha256()
    for path in sorted((FOLDER / sample).iterdir()):
        if path.is_file():
            whole.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
    return whole.hexdigest()[:16]


class Frozen(Case):
    def read(self, sample, *words):
        report = self.report(session(sample), *words)
        self.assertEqual(report["damage"], [])
        return report

    def test_each_view_gives_the_known_answer(self):
        for sample, view, keys, rows in VIEWS:
            with self.subTest(sample=sample, view=view):
                self.assertEqual(cells(self.read(sample, f"--view={view}"), keys), rows)

    def test_each_event_has_its_total(self):
        for sample, totals in EVENTS.items():
            found = collections.defaultdict(lambda: (0, 0))
            for event in self.read(sample)["events"]:
                samples, weight = found[event["name"]]
                found[event["name"]] = samples + event["samples"], weight + event["weight"]
            for name, (samples, weight) in totals.items():
                with self.subTest(sample=sample, event=name):
                    self.assertGreater(weight, 0)
                    self.assertEqual(found[name][1], weight)
                    self.assertIn(samples, (..., found[name][0]))

    def test_each_table_is_listed_and_the_features_still_store_its_fields(self):
        """A daemon that is upgraded goes on writing to the session that it had."""
        (self.dir / "capture").write_bytes(b"".join(spproto_files.capture()))
        self.call(sys.executable, SOURCE / "tests/e2e/make_ibs_perf_data.py", "-o", "ibs.data")
        self.call("opimport", "-x", "gpu", "-x", "mem", "capture", "ibs.data")
        for table, (sample, keys, rows) in TABLES.items():
            with self.subTest(table):
                stored = self.read(sample, f"--view=table:{table}")
                self.assertEqual(set(cells(stored, keys)), rows)
                if table not in LIVE_TABLES:
                    today = self.report(f"--view=table:{table}", "--limit=1")["columns"]
                    self.assertEqual([each for each in stored["columns"] if each not in today], [])

    def test_code_threads_and_cpus(self):
        self.assertEqual(cells(self.read("v1/cpu", "-l"), "image symbol tid thread cpu samples"), [
            (APP, "leaf", 100, "app", 0, 240),
            *((image, symbol, 101, "worker", 1, samples) for image, symbol, samples in (
                (APP, "work", 50), (APP, LOAD, 40), ("[kernel]", None, 30), ("[made_fs]", None, 20),
                ("[vdso]", None, 10), ("[anon]", None, 5)))])
        self.assertIn("CPU: Made-up CPU\n", self.call("opreport", session("v1/cpu")).stdout)

    def test_cgroups_and_times_select(self):
        for term, samples in {"cgroup:/system.slice": 395, "unit:web": 240, "container:5eed": 155,
                              "until:@1700001060": 240}.items():
            self.assertEqual(self.read("v1/cpu", term)["events"][0]["samples"], samples, term)

    def test_losses_are_still_understood(self):
        result = self.call("opreport", "--format=json", session("v1/cpu"))
        report = json.loads(result.stdout)
        self.assertEqual({(loss["event"], loss["cause"], loss["count"]) for loss in report["losses"]},
                         {("cpu-clock", "buffer overflow", 7), ("cpu-clock", "throttled", 1),
                          (None, "unknown type", 1)})
        self.assertEqual(report["events"][0]["lost"], 7)
        self.assertRegex(result.stderr, r"lost 7 of 402 samples(.*\n)+.*throttled cpu-clock 1 time")
        self.assertEqual([(loss["cause"], loss["count"]) for loss in self.read("v1/ibs")["losses"]],
                         [("IBS sample without an address", 1)])
        self.assertRegex(" ".join(self.read("v1/sched-switches", "--view=threads")["notes"]),
                         r"^Level switches: no wake-ups.* missing, so 1 ")

    def test_arcs_and_a_truncated_stack(self):
        self.assertEqual({(caller["label"], row["label"]): caller["samples"]
                          for row in self.read("v1/arcs", "-c")["rows"] for caller in row["callers"]},
                         {("main", "work"): 10, ("work", "leaf"): 7})
        [cut] = self.read("v1/spproto", "--view=tree")["truncated"]
        self.assertEqual(cut["samples"], 1)
        self.assertIn("depth", cut["reason"])

    def test_stored_roles_still_draw_timelines(self):
        def trace(sample):
            return json.loads(self.call("opreport", "--format=trace", session(sample)).stdout)["traceEvents"]

        events = trace("v1/gpu")
        lanes = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
        places = {each["name"]: lanes[each["tid"]] for each in events if each["ph"] == "X"}
        self.assertEqual((places["fill"], places["evicted"]), ("GPU 1 queue 7", "GPU 1 driver"))
        self.assertNotIn("file:///a.co", places)
        self.assertEqual([each["ts"] for each in events if each["ph"] == "f"], [1000])
        self.assertEqual([(each["name"], each["dur"]) for each in trace("v1/sched")
                          if each["ph"] == "X" and each["tid"] == 101][:4],
                         [("runnable", 2000), ("running", 8000), ("blocked: big_lock", 30000),
                          ("runnable", 3000)])
        self.assertEqual({each["args"]["bytes"] for each in trace("v1/mem-daemon") if each["name"] == "slab"},
                         set(range(2000, 20001, 2000)))

    def test_a_stored_stream_can_be_written_again(self):
        self.call("opreport", "--format=spproto", "-o", "capture", session("v1/spproto"))
        self.call("opimport", "capture")
        self.assertEqual(self.report()["events"][0]["samples"], 5)
        self.assertEqual(dict(cells(self.report("--view=threads"), "tid running_ns")),
                         {7: 30 * MS, 8: 15 * MS, 9: 9 * MS})
        self.assertEqual(cells(self.report("--view=memory"), "active_bytes")[0], (320,))


class Coverage(Case):
    ADVICE = "add a sample to tests/formats/make_samples.py, and its answers here"

    def test_no_sample_is_rewritten(self):
        samples = [str(path.parent.relative_to(FOLDER)) for path in FOLDER.rglob("journal")]
        self.assertEqual({sample: digest(sample) for sample in samples}, DIGESTS)

    def test_every_view_has_a_sample(self):
        listed = re.findall(r"(?m)^  ([\w-]+) ", self.call("opreport", "--view=help", session("v1/cpu")).stdout)
        self.assertEqual(set(listed), {view.partition(":")[0] for _, view, _, _ in VIEWS}, self.ADVICE)

    def test_every_event_has_a_sample(self):
        listed = {event.get("event_name") for event in
                  xml.etree.ElementTree.fromstring(self.call("ophelp", "--xml").stdout).iter("event")
                  if event.get("ext")}
        # Two are perf's and OProfile's, and one is not listed because it cannot be recorded here.
        self.assertEqual(listed | {"cpu-clock", "CYCLES", "stack-samples"},
                         {name for totals in EVENTS.values() for name in totals}, self.ADVICE)

    def test_every_table_has_a_sample(self):
        """No command lists tables before they are stored, so this reads their declarations."""
        code = "".join(path.read_text() for path in (SOURCE / "ext").rglob("*.[ch]"))
        macros = dict(re.findall(r'#define (\w+) (".*")', code))
        names = re.findall(r"\.kind = OPD_(?:SPANS|GAUGES),\s*(?:\.name = ([^,]+),)?", code)
        names.remove("(table)")  # the parameter of SPANS()
        names += re.findall(r"=\s+SPANS\(([^,]+),", code)
        self.assertEqual({macros.get(name, name).strip('"') for name in names}, set(TABLES), self.ADVICE)

    def test_every_kind_of_block_is_there_and_the_large_kinds_are_compressed(self):
        commit, counts, stacks, names, rows, index, arcs = range(1, 8)
        stored, zstd, found = 0, 1, set()
        for path in (FOLDER / "v1").rglob("*"):
            data = path.read_bytes() if path.is_file() else b""
            while data.startswith(b"opdb"):
                found.add((data[5], data[6]))
                data = data[40 + int.from_bytes(data[8:12], "little"):]
        self.assertLessEqual({*((kind, zstd) for kind in (commit, counts, stacks, rows)),
                              *((kind, stored) for kind in (counts, stacks, names, rows, index, arcs))},
                             found)
