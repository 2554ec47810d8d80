"""The OpenCL layer, on PoCL: through a tool that lists its records, and through the collector."""
import collections
import json
import pathlib
import sys
import unittest

import harness
from collecting import CollectorCase, total
from test_plugin import pkg_config

LAYER = next(harness.PREFIX.rglob("libopscope-opencl.so"), None)
POCL = pathlib.Path("/etc/OpenCL/vendors/pocl.icd")

# The tests share one cache, and each kernel is compiled once for all group sizes.
BARE = {"OCL_ICD_VENDORS": str(POCL), "POCL_CACHE_DIR": str(harness.SCRATCH / "pocl"),
        "POCL_WORK_GROUP_SPECIALIZATION": "0", "POCL_MAX_PTHREAD_COUNT": "2",
        "POCL_MEMORY_LIMIT": "1"}

TO_DEVICE, TO_HOST, ON_DEVICE, FILL, MAP, UNMAP = range(2, 8)
LOAD, UNLOAD, SYMBOL = range(1, 4)


def known():
    return harness.build("cl_known.c", "-fno-optimize-sibling-calls", "-lOpenCL")


def library(source, *flags):
    return harness.build(source, "-shared", "-fPIC", *flags, name=source.replace(".c", ".so"))


@unittest.skipUnless(LAYER and POCL.exists(), "needs opencl-c-headers and pocl-opencl-icd")
class Case(CollectorCase):
    pass


class Records(Case):
    def trace(self, script, below="", program=None, **env):
        """Runs the program, keeps its records by kind, and gives what it said."""
        tool = library("cl_dump.c", *pkg_config("--cflags"), *pkg_config("--libs-only-L"),
                       "-lopagent")
        result = self.call(*program or [known()], input=script, env={
            **BARE, **env, "OPENCL_LAYERS": f"{below}{LAYER}", "OPSCOPE_TRACE_TOOLS": str(tool)})
        self.records = collections.defaultdict(list)
        for line in (self.dir / "records.json").read_text().splitlines():
            record = json.loads(line)
            self.records[record["kind"]].append(record)
        return result.stdout

    def names(self, kind):
        return collections.Counter(record["name"] for record in self.records[kind])

    def test_kernels_copies_and_code_are_those_of_the_program(self):
        self.trace("launch 5\ntasks 2\ncopies 1\nrebuild 1\n")
        kernels, code = self.records["kernel"], self.records["code"]
        self.assertEqual([(k["name"], k["grid"], k["group"]) for k in kernels],
                         [("first", [64, 6, 1], [8, 2, 1])] * 5
                         + [("second", [1, 1, 1], [1, 1, 1])] * 2)
        self.assertEqual(
            [(c["name"].removeprefix("clEnqueue"), c["operation"], c["bytes"])
             for c in self.records["copy"]],
            [("WriteBuffer", TO_DEVICE, 1000), ("ReadBuffer", TO_HOST, 2000),
             ("CopyBuffer", ON_DEVICE, 3000), ("FillBuffer", FILL, 4000),
             ("WriteBufferRect", TO_DEVICE, 240), ("ReadBufferRect", TO_HOST, 240),
             ("CopyBufferRect", ON_DEVICE, 240),
             *[copy for size in (5000, 6000, 7000)
               for copy in (("MapBuffer", MAP, size), ("UnmapMemObject", UNMAP, size))],
             ("WriteImage", TO_DEVICE, 280), ("ReadImage", TO_HOST, 280),
             ("CopyImage", ON_DEVICE, 280), ("CopyImageToBuffer", ON_DEVICE, 280),
             ("CopyBufferToImage", ON_DEVICE, 280), ("FillImage", FILL, 280),
             ("MapImage", MAP, 280), ("UnmapMemObject", UNMAP, 280),
             ("SVMMemcpy", TO_DEVICE, 100), ("SVMMemcpy", TO_HOST, 200),
             ("SVMMemcpy", ON_DEVICE, 300), ("SVMMemFill", FILL, 400),
             ("SVMMap", MAP, 500), ("SVMUnmap", UNMAP, 500)])
        self.assertEqual([(m["bytes"], m["to_host"]) for m in self.records["migration"]],
                         [(2 * 65536, False), (65536, True)])
        self.assertEqual([c["operation"] for c in code],
                         [LOAD, SYMBOL, SYMBOL, UNLOAD, LOAD, SYMBOL, SYMBOL])
        self.assertEqual(len({c["object"] for c in code[:4]}), 1)
        self.assertEqual({(c["name"], c["kernel"]) for c in code[1:3]},
                         {(k["name"], k["kernel"]) for k in kernels})
        calls = self.names("call")
        for name, count in {"clEnqueueNDRangeKernel": 5, "clEnqueueTask": 2, "clCreateKernel": 4,
                            "clFinish": 4, "clSVMAlloc": 1, "clSVMFree": 1, "clReleaseEvent": 0,
                            "clGetKernelInfo": 0}.items():
            self.assertEqual(calls[name], count, name)
        self.assertEqual(self.records["lost"], [])

    def test_times_agree_with_the_programs_own_whatever_the_devices_clock(self):
        for below, drift in [("", 0), *((f"{library('cl_skew.c')}:", d) for d in (0.01, -0.01))]:
            said = self.trace("timed 60\n", below, DRIFT=str(drift)).splitlines()[:-1]
            calls = {call["correlation"]: call for call in self.records["call"]}
            self.assertEqual(len(self.records["kernel"]), 60)
            for line, kernel in zip(said, self.records["kernel"]):
                before, between, after, queued, _, start, end = map(int, line.split())
                call = calls[kernel["correlation"]]
                self.assertEqual(kernel["end"] - kernel["start"], end - start)
                self.assertEqual(kernel["start"] - kernel["queued"], start - queued)
                # A fast clock can make a kernel seem longer than the wait for it.
                slack = max(0, drift) * (end - queued)
                order = [before, call["start"], kernel["queued"] + slack, call["end"] + slack,
                         between + slack]
                self.assertEqual(order, sorted(order), drift)
                self.assertLessEqual(kernel["end"], after)

    def test_the_program_sees_what_it_would_without_the_layer(self):
        bare = self.call(known(), input="look\n", env=BARE).stdout
        self.assertEqual(bare.count("profiling -7\n"), 4)
        dormant = self.call(known(), input="look\n", env={**BARE, "OPENCL_LAYERS": str(LAYER)})
        self.assertEqual(dormant.stdout, bare)
        self.assertEqual(self.trace("look\n"), bare)
        self.assertEqual(self.names("kernel"), {"first": 7})
        self.assertEqual(self.records["copy"] + self.records["lost"], [])
        self.assertIn(("clCreateKernel", -46),
                      [(call["name"], call["result"]) for call in self.records["call"]])

    def test_threads_user_events_failures_and_forks(self):
        self.trace("threads 300\nhold 40\novertake 100\nfork 2\nresume 0\n"
                   "hold 1\nresume -5\nabandon 50\n")
        self.assertEqual(self.names("kernel"), {"first": 1250, "second": 40})
        self.assertEqual(self.names("copy"), {"clEnqueueWriteBuffer": 100})
        self.assertEqual(self.records["lost"], [])
        launchers = {call["correlation"]: call["thread"] for call in self.records["call"]}
        for kernel in self.records["kernel"]:
            self.assertEqual(kernel["thread"], launchers.pop(kernel["correlation"]))
        self.assertEqual(len({kernel["thread"] for kernel in self.records["kernel"]}), 5)
        self.assertEqual(len({kernel["queue"] for kernel in self.records["kernel"]}), 6)

    def test_commands_that_never_run_are_lost_and_a_layer_listed_twice_counts_once(self):
        self.trace("launch 2\nhold 3\n", below=f"{LAYER}:")
        self.assertEqual(self.names("kernel"), {"first": 2})
        self.assertEqual(len(self.records["lost"]), 3)

    def test_a_loader_that_is_closed_and_opened_again_is_still_traced(self):
        self.trace("""import ctypes, _ctypes
for _ in range(2):
    loader = ctypes.CDLL("libOpenCL.so.1")
    assert loader.clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint())) == 0
    _ctypes.dlclose(loader._handle)
""", program=[sys.executable, "-S"])
        self.assertEqual(self.names("call")["clGetPlatformIDs"], 2)

    def test_a_loader_of_interface_1_0_1_can_start_and_end_the_layer(self):
        said = self.trace(f"""from ctypes import *
layer, below, count, table = CDLL("{LAYER}"), (c_void_p * 1000)(), c_uint(), c_void_p()
for properties in (c_uint64 * 3)(1, 1, 0), None:
    print(layer.clInitLayerWithProperties(1000, below, byref(count), byref(table), properties))
print(count.value >= 149, bool(table), layer.clDeinitLayer())
""", program=[sys.executable, "-S"])
        self.assertEqual(said.split(), ["-64", "0", "True", "True", "0"])


class Collector(Case):
    def kernels(self):
        return total(self.report("-l")["rows"], "symbol", event="gpu-time")

    @harness.needs("clpeak")
    def test_clpeak_shows_its_kernels_beside_its_samples(self):
        self.call("operf", "-x", "gpu", "clpeak", "--kernel-latency", env=BARE)
        self.assertEqual(self.kernels(), {"global_bandwidth_v1_local_offset": 20002})
        report = self.report()
        self.assertTrue([e for e in report["events"] if e["name"] != "gpu-time" and e["samples"]])
        self.assertEqual(total(report["losses"], "cause", "count")["agent overflow"], 0)
        for line in self.call("opreport", "--format=folded", "event:gpu-time").stdout.splitlines():
            self.assertRegex(line, r"^clpeak;.*__libc_start_main.*;global_bandwidth_v1_local_offset")

    def test_a_kernels_time_is_filed_under_the_stack_that_launched_it(self):
        said = self.call("operf", "-x", "gpu:kinds=kernel", known(), input="launch 3\ntimed 9\n",
                         env=BARE).stdout
        times = [line.split() for line in said.splitlines() if line != "done"]
        folded = self.call("opreport", "--format=folded", "event:gpu-time").stdout
        self.assertIn(";main;launch;enqueue;first ", folded)
        self.assertIn(f";main;timed;enqueue;first {sum(int(t[6]) - int(t[5]) for t in times)}\n",
                      folded)

    def assert_all_four(self, launches):
        events = {event["name"]: event for event in self.report()["events"]}
        self.assertLessEqual({"cpu-clock", "gpu-time", "blocked-time", "heap-allocated"},
                             {name for name in events if events[name]["samples"]})
        self.assertEqual(self.kernels(), {"first": launches})
        self.assertIn(";main;launch;enqueue;",
                      self.call("opreport", "--format=folded", "event:heap-allocated").stdout)
        threads = self.report("--view=threads")["rows"]
        self.assertGreaterEqual(len([row for row in threads if row["blocked_ns"]]), 2, threads)

    def test_samples_gpu_sched_and_mem_run_together(self):
        """The features begin after the kernel is built, whose calls would take long to record."""
        env = dict(line.split("=", 1) for line in self.control("--print-env").stdout.split())
        program = self.piped(known(), env={**BARE, **env})
        self.ask(program, "launch 1")
        self.daemon(f"--pid={program.pid}", "--callgraph=64", "--event=cpu-clock:200000")
        self.wait_for(lambda: self.ask(program, "launch 1") and "2 dormant" in
                      self.control("--status").stdout, "the agents")
        for feature in "gpu", "sched", "mem:heap,exact":
            self.control(f"--attach={feature}")
        self.ask(program, "launch 500")
        self.finish(program)
        self.control("--shutdown")
        self.assert_all_four(500)

    def ask(self, program, line):
        program.stdin.write(line + "\n")
        program.stdin.flush()
        return self.read_until(program.stdout.fileno(), "done\n")

    def usage(self, program):
        return [int(word) for word in self.ask(program, "usage").split()[:3]]

    def test_attaching_100_times_traces_only_then_and_leaks_nothing(self):
        env = dict(line.split("=", 1) for line in self.control("--print-env=gpu").stdout.split())
        # With one arena and no caches, the heap's size is the sum of what is in use.
        program = self.piped(known(), env={**BARE, **env, "GLIBC_TUNABLES":
                                           "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1"})
        self.daemon(f"--pid={program.pid}")
        self.wait_for(lambda: self.ask(program, "launch 1") and "1 dormant" in
                      self.control("--status").stdout, "the agent")
        usage = []
        for turn in range(100):
            self.control("--attach=gpu")
            self.ask(program, "launch 20")
            if turn == 5:
                self.ask(program, "hold 2")
            self.control("--detach=gpu")
            self.ask(program, "tasks 1")
            if turn == 5:
                self.ask(program, "resume 0")
            usage.append(self.usage(program))
        # PoCL frees a command a moment after it has told of its end. No allocation is under 16 bytes.
        heap, descriptors, events = map(min, zip(*usage[10:20]))
        most = [heap + 80 * 16 - 1, descriptors, events]
        self.wait_for(lambda: all(map(int.__le__, self.usage(program), most)),
                      f"heap, descriptors and events to go from {usage[-1]} back to {most}")
        self.finish(program)
        self.control("--shutdown")
        self.assertEqual(self.kernels(), {"first": 2000})
