"""The GPU views, on small rocprof files whose answers are worked out here, and on a live program."""
import csv
import random
import statistics

import test_gpu_collect as collect
from collecting import CLOCK, MS

BASE = 10 ** 12
PID = 100
SCALE = "_Z5scalePfi"
TIMES = ("Start_Timestamp", "End_Timestamp")
HEADERS = {
    "kernel": ("Kind", "Agent_Id", "Queue_Id", "Thread_Id", "Kernel_Name", "Correlation_Id"),
    "memory_copy": ("Kind", "Direction", "Source_Agent_Id", "Destination_Agent_Id",
                    "Correlation_Id", "Bytes"),
    "hip_api": ("Domain", "Function", "Process_Id", "Thread_Id", "Correlation_Id"),
}


def kernel(name, start, end, device=1, queue=1, correlation=0):
    return "kernel", ("KERNEL_DISPATCH", device, queue, PID, name, correlation), start, end


def copy(direction, start, end, source, destination, size=""):
    fields = ("MEMORY_COPY", f"MEMORY_COPY_{direction}", source, destination, 0, size)
    return "memory_copy", fields, start, end


def call(name, start, end, correlation=0, domain="HIP_RUNTIME_API", tid=PID):
    return "hip_api", (domain, name, PID, tid, correlation), start, end


def marker(name, start, end):
    return call(name, start, end, domain="MARKER_CORE_API")


class Case(collect.Case):
    def cells(self, view, *keys):
        return [tuple(row[key] for key in keys) for row in self.rows(view)]


class Imported(Case):
    def load(self, *records):
        folder = self.dir / "trace"
        folder.mkdir()
        for kind, header in HEADERS.items():
            rows = [(*fields, BASE + start, BASE + end)
                    for its_kind, fields, start, end in records if its_kind == kind]
            if rows:
                with open(folder / f"{PID}_{kind}_trace.csv", "w", newline="") as file:
                    csv.writer(file).writerows([header + TIMES, *rows])
        self.call("opimport", folder)

    def test_kernels_are_totalled_and_told_apart_as_asked(self):
        self.load(call("hipLaunchKernel", 0, 5, 1), call("hipLaunchKernel", 5, 10, 2),
                  call("hipGraphLaunch", 10, 15, 3), kernel("small", 900, 1100),
                  kernel(SCALE, 100, 200, correlation=1), kernel(SCALE, 300, 500, correlation=2),
                  kernel(SCALE, 300, 800, device=2, correlation=3))
        self.assertEqual(
            self.cells("gpu-kernels", "name", "calls", "total_ns", "min_ns", "max_ns", "share"),
            [("scale(float*, int)", 3, 800, 100, 500, 80), ("small", 1, 200, 200, 200, 20)])
        first = self.report("--view=gpu-kernels", "--demangle=none")["rows"][0]
        self.assertEqual(first["name"], SCALE)
        self.assertAlmostEqual(first["mean_ns"], 800 / 3)
        self.assertAlmostEqual(first["stddev_ns"], statistics.stdev([100, 200, 500]))
        self.assertEqual(self.cells("gpu-kernels:device", "device", "total_ns"),
                         [(2, 500), (1, 300), (1, 200)])
        text = self.call("opreport", "--view=gpu-kernels:stack").stdout
        self.assertRegex(text, r"1 +500 ns .* hipGraphLaunch\n +2 +300 ns .* hipLaunchKernel\n")

    def test_each_layer_has_its_own_shares_and_markers_their_own_view(self):
        self.load(call("hipMalloc", 0, 300), call("hipFree", 400, 500, tid=PID + 1),
                  call("hsa_init", 10, 210, domain="HSA_CORE_API"),
                  marker("step", 0, 600), marker("step", 600, 700), marker("here", 50, 50))
        self.assertEqual(self.cells("gpu-api:thread", "name", "layer", "share", "tid"),
                         [("hipMalloc", "runtime", 75, PID), ("hsa_init", "driver", 100, PID),
                          ("hipFree", "runtime", 25, PID + 1)])
        self.assertEqual(self.cells("gpu-markers", "name", "calls", "total_ns"),
                         [("step", 2, 700), ("here", 1, 0)])
        for view in "gpu-kernels", "gpu-queues", "gpu-queues:gaps":
            self.assertEqual(self.rows(view), [])
            self.assertIn("'operf -x gpu:kinds=kernel", self.call("opreport", f"--view={view}").stdout)

    def test_bytes_that_a_file_lacks_are_missing_and_not_zero(self):
        self.load(copy("HOST_TO_DEVICE", 0, 1000, 0, 1, 4000), copy("DEVICE_TO_HOST", 0, 700, 1, 0),
                  copy("HOST_TO_DEVICE", 2000, 3000, 0, 1, 2000),
                  copy("HOST_TO_DEVICE", 4000, 9000, 0, 1))
        self.assertEqual(self.cells("gpu-copies", "name", "total_ns", "bytes", "bandwidth"),
                         [("host-to-device", 7000, 6000, 3e9), ("device-to-host", 700, None, None)])
        self.assertIn("no size for 2 of 4", self.call("opreport", "--view=gpu-copies").stdout)

    def test_overlapping_work_counts_once(self):
        self.load(call("hipLaunchKernel", 60, 70, 1), call("hipLaunchKernel", 80, 90, 2),
                  kernel("d", 900, 1100), kernel("c", 300, 500, queue=2),
                  kernel("a", 100, 400, correlation=1), kernel("b", 200, 300, correlation=2),
                  copy("DEVICE_TO_HOST", 600, 700, 1, 0), copy("HOST_TO_DEVICE", 650, 750, 0, 1),
                  copy("HOST_TO_HOST", 0, 2000, 0, 0), kernel("e", 0, 50, device=2))
        self.assertEqual(
            self.cells("gpu-queues", "scope", "device", "queue", "kernels", "copies", "busy_ns",
                       "busy", "mean_delay_ns", "max_delay_ns", "max_idle_ns"),
            [("device", 1, None, 4, 2, 750, 75, 80, 120, 150),
             ("queue", 1, 1, 3, 0, 500, 50, 80, 120, 500),
             ("queue", 1, 2, 1, 0, 200, 20, None, None, 0),
             ("queue", 1, None, 0, 2, 150, 15, None, None, 0),
             ("device", 2, None, 1, 0, 50, 100, None, None, 0),
             ("queue", 2, 1, 1, 0, 50, 100, None, None, 0)])
        self.assertEqual(self.cells("gpu-queues:gaps", "idle_ns", "next"),
                         [(150, "d"), (100, "device-to-host")])
        self.assertEqual(self.cells("gpu-queues:kernels,gaps", "idle_ns"), [(400,)])

    def test_a_copy_without_a_device_is_on_the_only_one(self):
        self.load(kernel("a", 0, 100), copy("HOST_TO_DEVICE", 100, 200, "", ""),
                  kernel("a", 200, 300), copy("HOST_TO_DEVICE", 350, 400, "", ""))
        self.assertEqual(self.cells("gpu-queues:gaps", "device", "idle_ns"), [(1, 50)])

    def test_a_gap_is_laid_to_the_launching_threads_call_and_innermost_range(self):
        self.load(kernel("a", 0, 100), kernel("b", 1100, 1200), kernel(SCALE, 1700, 1800),
                  marker("epoch", 0, 2000), marker("load", 300, 1100), marker("blip", 400, 410),
                  call("hipMalloc", 50, 400), call("hipMalloc", 500, 800), call("hipFree", 900, 950),
                  call("hsa_wait", 110, 790, domain="HSA_CORE_API"),
                  call("hipEventSynchronize", 0, 2000, tid=PID + 1))
        self.assertEqual(
            self.cells("gpu-queues:gaps", "idle_ns", "call", "in_call", "marker", "in_marker",
                       "next", "samples", "function"),
            [(1000, "hipMalloc", 60, "load", 80, "b", None, ""),
             (500, "", None, "epoch", 100, "scale(float*, int)", None, "")])
        self.assertEqual(self.cells("gpu-queues", "during"), [("hipMalloc",)] * 2)

    def test_more_spans_than_are_sorted_at_once_in_no_order(self):
        count, chance = 70000, random.Random(1)
        lengths = [chance.randrange(1, 100000) for _ in range(count // 2)]
        records, time = [], 0
        for gap in lengths:
            records += [kernel("a", time, time + 70), kernel("b", time + 30, time + 100, queue=2)]
            time += 100 + gap
        chance.shuffle(records)
        self.load(*records)
        self.assertEqual(self.cells("gpu-queues", "busy_ns"), [(50 * count,), *[(35 * count,)] * 2])
        self.assertEqual([row["idle_ns"] for row in self.rows("gpu-queues:gaps=25")],
                         sorted(lengths[:-1], reverse=True)[:25])

    def test_what_is_wrong_is_explained(self):
        self.call("operf", "true")
        for view in "kernels", "api", "copies", "markers", "memory", "queues":
            self.refused("opreport", f"--view=gpu-{view}", saying="no GPU trace.*operf -x gpu")
        self.refused("opreport", "--view=gpu-api:thread,stack", saying="'stack'.* process,thread")
        for word in "gaps=0", "gaps=100001", "gaps=", "gap":
            self.refused("opreport", f"--view=gpu-queues:{word}", saying=f"'{word}' is not")


class Live(Case):
    start, ask, watch = collect.Attaching.start, collect.Attaching.ask, collect.Attaching.watch

    def profile(self, script, event=CLOCK):
        self.call("operf", "-x", "gpu", "-e", event, collect.source(), input=script)

    def test_a_gap_names_the_function_that_ran_in_it(self):
        self.profile("a 1\nspin 80\nb 1\ndelegate 80\nc 1\n", event=f"cpu-clock:{MS // 5}")
        gaps = {row["next"]: row for row in self.rows("gpu-queues:gaps")}
        for after, threads in {"b": "launching", "c": "all"}.items():
            gap = gaps[after]
            self.assertEqual((gap["function"], gap["threads"]), ("spin", threads))
            self.assertGreater(gap["share"], 60)
            self.assertGreater(gap["idle_ns"], 75 * MS)
        # Of five samples in a millisecond, one is kept.
        self.assertLess(gaps["b"]["samples"], gaps["b"]["idle_ns"] / MS + 3)
        self.assertEqual(self.cells("gpu-queues", "function"), [("spin",)] * 2)

    def test_memory_evictions_and_stacks(self):
        self.profile("each 1\nthreads 5\nahead 3\n")
        self.assertEqual(
            self.cells("gpu-memory", "kind", "name", "cause", "source", "bytes", "bandwidth"),
            [("migration", "migrate", "prefetch", 2, 8192, 8192e6),
             ("scratch", "alloc", "", None, 65536, None)])
        self.assertEqual(self.cells("gpu-queues", "evictions", "evicted_ns", "max_delay_ns"),
                         [(1, 1000, 300)] * 2)
        self.assertRegex(self.call("opreport", "--view=gpu-kernels:stack").stdout,
                         r" 20 +20.0 us .* threads +launch_kernels\n(.*\n)+"
                         r" +3 +3.00 us .* ahead +launch_ahead\n +< obey < main")

    def test_time_detached_is_no_gap(self):
        program = self.start()
        self.watch(program)
        for name in "first", "second":
            self.control(f"--attach=gpu:pid={program.pid}")
            self.ask(program, f"{name} 1")
            self.ask(program, "spin 1")
            self.ask(program, "again 1")
            self.control("--detach=gpu")
        self.control("--dump")
        self.assertEqual(self.cells("gpu-queues:gaps", "next"), [("again",)] * 2)
