"""The NVTX back end under NVIDIA's own headers, and the CUDA one on a stand-in driver or a GPU."""
import collections
import json
import os
import pathlib
import shlex
import shutil
import subprocess
import sys
import time
import unittest

import harness
from collecting import CollectorCase, total
from harness import PREFIX

# make check passes on what configure found.
INCLUDES = shlex.split(os.environ.get("CUDA_CPPFLAGS", ""))
CUPTI = pathlib.Path(os.environ.get("CUPTI_DIR") or "/nonexistent") / "libcupti.so"
NVCC = shutil.which("nvcc", path=os.environ.get("CUDA_DIR", "") + "/bin") or shutil.which("nvcc")

NVTX_AGENT = next(PREFIX.rglob("libopscope-nvtx.so"))
CUDA_AGENT = next(PREFIX.rglob("libopscope-cuda.so"), None)
LIBRARIES = NVTX_AGENT.parents[2]
SERVICE = ("-O1", f"-I{PREFIX}/include", f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES}", "-lopagent")

USE, LOSS, DRIVER, RUNTIME, MARKER, COPY, KERNEL, MIGRATION = range(-1, 7)
CODE, EXTERNAL = 9, 10
INSTANT, RANGE, SPAN = 1, 2, 3
HOST = 2**32 - 1

needs_nvtx = unittest.skipIf(
    subprocess.run(["gcc", "-E", *INCLUDES, "-"], input=b"#include <nvtx3/nvToolsExt.h>",
                   capture_output=True).returncode,
    "needs NVTX 3's headers; configure --with-cuda")
needs_cupti = unittest.skipUnless(CUDA_AGENT and CUPTI.exists(),
                                  "needs CUPTI and its headers; configure --with-cuda")


def nvtx_job():
    library = harness.build("nvtx_library.c", "-shared", "-fPIC", *INCLUDES, name="libuser.so")
    return harness.build("nvtx_job.c", library, *INCLUDES, *SERVICE, "-ldl")


def cupti_job():
    standin = harness.build("cupti_standin.c", "-shared", "-fPIC", "-O0", "-D_GNU_SOURCE",
                            *INCLUDES, CUPTI, f"-Wl,-rpath,{CUPTI.parent}", "-ldl",
                            name="libcupti-standin.so")
    return harness.build("cupti_job.c", standin, *SERVICE)


def trace(*kinds):
    return f"trace {sum(1 << kind for kind in kinds)}"


EVERYTHING = trace(*range(1, 11))


def pick(records, kind, *fields):
    found = [tuple(record[field] for field in fields) for record in records
             if record["kind"] == kind]
    return found if len(fields) > 1 else [row[0] for row in found]


class Case(CollectorCase):
    def records(self, *command, **more):
        """What a program with record_dump.h prints. All of it lies within the program's run."""
        start = time.monotonic_ns()
        result = self.call(*command, **more)
        end = time.monotonic_ns()
        self.messages = result.stderr.splitlines()
        records = [json.loads(line) for line in result.stdout.splitlines()]
        for record in records:
            if record["kind"] > 0:
                self.assertTrue(start < record["start"] <= record["end"] < end, record)
        return records

    def rows(self, table):
        return self.report(f"--view={table}")["rows"]

    def folded(self):
        return self.call("opreport", "--format=folded", "event:gpu-time").stdout


class Agents(Case):
    @harness.needs("nm", "readelf")
    def test_they_export_their_entry_points_and_link_nothing_of_nvidias(self):
        for agent, entry in ((NVTX_AGENT, "InitializeInjectionNvtx2"),
                             (CUDA_AGENT, "InitializeInjection")):
            if agent:
                symbols = self.call("nm", "-D", "--defined-only", agent).stdout
                self.assertEqual(symbols.split()[2::3], [entry])
                self.assertNotRegex(self.call("readelf", "-d", agent).stdout, r"\[lib(cu|nv)")


@needs_nvtx
class Nvtx(Case):
    def markers(self, *scenes):
        records = self.records(nvtx_job(), *scenes, env={"NVTX_INJECTION64_PATH": NVTX_AGENT})
        self.assertEqual(self.messages, [])
        return records

    def test_our_declarations_agree_with_nvidias(self):
        self.call("gcc", "-fsyntax-only", *INCLUDES, harness.PROGRAMS / "nvtx_layout.c")

    def test_every_form_of_call(self):
        records = self.markers("attach", "forms")
        self.assertEqual(pick(records, MARKER, "name", "operation", "depth", "category"), [
            ("mark a", INSTANT, 0, 0), ("mark \u00e9\u4e16\U0001f600\ufffd", INSTANT, 0, 0),
            ("mark ex", INSTANT, 0, 7), ("start a", SPAN, 0, 0), ("start w", SPAN, 0, 0),
            ("start ex", SPAN, 0, 7), ("push ex", RANGE, 2, 7), ("push w", RANGE, 1, 0),
            ("push a", RANGE, 0, 0)])
        self.assertEqual(len(set(pick(records, MARKER, "thread"))), 1)
        inner, outer = records[-3], records[-1]
        self.assertTrue(outer["start"] <= inner["start"] < inner["end"] <= outer["end"])

    def test_domains_nest_apart_and_are_shared_between_libraries(self):
        self.assertEqual(pick(self.markers("attach", "domains"), MARKER, "name"),
                         ["net:send", "plain", "disk:seek", "disk:full", "net:call"])

    def test_a_dormant_agent_returns_the_same_values(self):
        self.assertEqual(self.markers("forms", "domains"), [])

    def test_ranges_open_across_an_attach_or_a_detach_are_left_out(self):
        self.assertEqual(pick(self.markers("across"), MARKER, "name", "depth"),
                         [("registered early", 2), ("after", 0)])

    def test_a_child_does_not_repeat_its_parents_range(self):
        records = self.markers("attach", "forks")
        self.assertEqual(pick(records, MARKER, "name"), ["child", "parent"])
        self.assertNotEqual(*pick(records, MARKER, "thread"))

    def test_careless_calls_and_the_limits(self):
        records = self.markers("attach", "careless")
        self.assertEqual(pick(records, MARKER, "name"), ["once", "", "", "", "x" + "\u00e9" * 2047])
        self.assertEqual(sum(pick(records, LOSS, "lost")), 2 + 3)

    def test_markers_reach_a_report(self):
        self.call("operf", "-x", "gpu", nvtx_job(), "domains")
        self.assertCountEqual([row["name"] for row in self.rows("gpu-ranges")],
                              ["net:send", "plain", "disk:seek", "disk:full", "net:call"])


@needs_cupti
class Cupti(Case):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        code = f"from ctypes import *; CDLL('{CUPTI}').cuptiGetVersion(byref(c_uint()))"
        if subprocess.run([sys.executable, "-S", "-c", code]).returncode < 0:
            raise unittest.SkipTest("this CUPTI crashes without a driver, as that of CUDA 13.2 does")

    def run_job(self, *lines, messages=0, env=None):
        records = self.records(cupti_job(), input="\n".join(lines) + "\n",
                               env={"CUDA_INJECTION64_PATH": CUDA_AGENT, **(env or {})})
        self.assertEqual(len(self.messages), messages, self.messages)
        return records

    def test_a_launch_ties_its_calls_its_kernel_and_its_external_id(self):
        records = self.run_job(EVERYTHING, "init", "external 42", "launch 1", "allocate")
        [kernel] = [record for record in records if record["kind"] == KERNEL]
        wanted = {"name": "_Z5scalePfi", "grid[0]": 2000000000 * 128, "grid[1]": 6, "grid[2]": 5,
                  "group[0]": 128, "device": 1, "queue": 7, "private_bytes": 48,
                  "group_bytes": 1024, "end": kernel["start"] + 1000}
        self.assertEqual({field: kernel[field] for field in wanted}, wanted)
        self.assertTrue(0 < kernel["enqueued"] < kernel["start"])
        launch = kernel["correlation"]
        self.assertNotEqual(launch, 0)
        self.assertEqual(pick(records, DRIVER, "name", "correlation"), [("cuLaunchKernel", launch)])
        self.assertEqual(pick(records, RUNTIME, "name", "correlation", "result"),
                         [("cudaLaunchKernel", launch, 0), ("cudaMalloc", 0, 2)])
        self.assertEqual(pick(records, EXTERNAL, "value", "correlation"), [(42, launch)])
        self.assertEqual({record["thread"] for record in records}, {kernel["thread"]})

    def test_copies_migrations_and_modules(self):
        records = self.run_job(EVERYTHING, "init", *(f"copy {n} {n + 100}" for n in range(11)),
                               "fill 5000000000", "migrate 1 10", "migrate 2 20", "migrate 8 30",
                               "module 5 4096")
        self.assertEqual(pick(records, COPY, "bytes", "operation", "from_device", "to_device"), [
            (100, 8, 1, 1), (101, 2, HOST, 1), (102, 3, 1, HOST), (103, 2, HOST, 1),
            (104, 3, 1, HOST), (105, 4, 1, 1), (106, 4, 1, 1), (107, 4, 1, 1), (108, 4, 1, 1),
            (109, 1, HOST, HOST), (110, 4, 2, 3), (5000000000, 5, 1, 1)])
        launches = pick(records, COPY, "correlation")
        self.assertEqual(launches, pick(records, RUNTIME, "correlation"))
        self.assertEqual(len(set(launches) - {0}), 12)
        self.assertEqual(pick(records, MIGRATION, "name", "bytes", "from_device", "to_device"),
                         [("prefetch", 10, HOST, 3), ("prefetch", 20, 2, HOST),
                          ("prefetch", 30, 2, 3)])
        self.assertEqual(pick(records, CODE, "operation", "object", "bytes", "device"),
                         [(1, 5, 4096, 1), (2, 5, 4096, 1)])

    def test_kinds_follow_the_tools_and_a_detach_leaves_nothing_on(self):
        work = ("launch 1", "copy 1 8", "migrate 1 8")
        rounds = (*work, trace(KERNEL), *work, trace(COPY, MIGRATION), *work, trace(), "use")
        records = self.run_job("init", "use", *rounds * 50, trace(MARKER), "use")
        self.assertEqual(collections.Counter(record["kind"] for record in records),
                         {KERNEL: 50, COPY: 50, MIGRATION: 50, USE: 52})
        self.assertEqual(set(pick(records, USE, "use")), {0})

    def test_dropped_and_untimed_records_are_counted_once(self):
        records = self.run_job("init", trace(KERNEL), "endless", "launch 2", "drop 5", "fork")
        self.assertEqual(pick(records, KERNEL, "name"), ["_Z5scalePfi"] * 2)
        self.assertEqual(sum(pick(records, LOSS, "lost")), 6)

    def test_records_are_fetched_before_a_device_reset(self):
        records = self.run_job("init", trace(KERNEL), "driver", "reset", "die")
        self.assertEqual(pick(records, KERNEL, "name"), ["direct"])

    def test_a_fatal_error_is_told_and_the_next_attach_starts_afresh(self):
        lines = "init", trace(KERNEL), "fatal", "launch 1", trace(), trace(KERNEL), "driver", ""
        records = self.records(cupti_job(), input="\n".join(lines), env={"CUDA_INJECTION64_PATH": CUDA_AGENT})
        if pick(records, USE, "use") == [0]:
            self.skipTest("needs the CUPTI of CUDA 12.2 or later")
        self.assertRegex("|".join(self.messages), r"^opscope: CUDA is no longer traced: no room [^|]*$")
        self.assertEqual(pick(records, KERNEL, "name"), ["direct"])

    def test_a_quiet_program_is_flushed(self):
        job = self.piped(cupti_job(), env={"CUDA_INJECTION64_PATH": CUDA_AGENT})
        print("init", trace(KERNEL), "driver", sep="\n", file=job.stdin, flush=True)
        self.read_until(job.stdout.fileno(), '"direct"')

    def test_a_cupti_that_cannot_be_used_declines_once(self):
        for env, saying in (({"OPSCOPE_CUPTI": "/nonexistent/libcupti.so"}, "No such file"),
                            ({"OPSCOPE_CUPTI": "libc.so.6"}, "CUPTI lacks cupti"),
                            ({"STANDIN_OLD_DRIVER": "1"}, "driver is of CUDA 11"),
                            ({"STANDIN_VERSION": "17"}, "version 17 is not of CUDA"),
                            ({"STANDIN_VERSION": "990000"}, "version 990000 is not of CUDA")):
            with self.subTest(env):
                records = self.run_job("init", *(EVERYTHING, "launch 1") * 2, "use", messages=1,
                                       env=env)
                self.assertRegex(self.messages[0], f"^opscope: CUDA is not traced: .*{saying}")
                self.assertEqual(records, [{"kind": USE, "use": 0}])
                self.run_job("init", "launch 1", env=env)

    def test_another_subscriber_is_left_alone_until_it_goes(self):
        records = self.run_job("occupy 1", "init", *(EVERYTHING, "launch 1") * 2, "use",
                               "occupy 0", trace(KERNEL), "driver", messages=1)
        self.assertIn("another profiler", self.messages[0])
        self.assertEqual(pick(records, USE, "use") + pick(records, KERNEL, "name"), [0, "direct"])

    def test_the_real_cupti_declines_without_a_driver(self):
        if any(pathlib.Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg")):
            self.skipTest("needs a machine without NVIDIA's driver")
        self.run_job(EVERYTHING, "init", messages=1, env={"OPSCOPE_CUPTI": CUPTI})
        self.assertRegex(self.messages[0], r"CUDA is not traced: CUPTI_ERROR_")

    def test_work_reaches_a_report_under_the_launching_stack(self):
        self.call("operf", "-x", "gpu", cupti_job(),
                  input="init\nexternal 42\nlaunch 5000\ngraph\ndriver\ncopy 1 4096\n"
                        "migrate 2 8192\nmodule 5 64\ndrop 9\n")
        self.assertEqual(self.symbols(event="gpu-time"),
                         {"scale(float*, int)": 5000, "node": 3, "direct": 1})
        self.assertRegex(self.folded(), r";main;(obey;)?launch_many;scale\(float\*, int\) ")
        self.assertEqual(total(self.rows("gpu-transfers"), "operation", "bytes"),
                         {"host-to-device": 4096})
        self.assertEqual(total(self.rows("gpu-migrations"), "cause", "bytes"), {"prefetch": 8192})
        self.assertEqual(len(self.rows("gpu-code")), 2)
        self.assertEqual(total(self.report()["losses"], "cause", "count")["agent overflow"], 9)


@needs_cupti
@unittest.skipUnless(NVCC, "needs nvcc")
class Live(Case):
    def test_known_work_on_a_gpu(self):
        if not any(pathlib.Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg")):
            self.skipTest("needs an NVIDIA GPU and its driver")
        self.call(NVCC, "-g", "-arch=native", harness.PROGRAMS / "cuda_live.cu", "-o", "live")
        alone = self.call("./live", status=None)
        if alone.returncode == 77:
            self.skipTest(f"needs a usable GPU: {alone.stdout.strip()}")
        self.assertNotIn("CUDA is", self.call("operf", "-x", "gpu", "./live").stderr)
        kernels = self.rows("gpu-dispatches")
        self.assertEqual([(row["name"], row["grid_x"], row["workgroup_x"]) for row in kernels],
                         [("add_one(int*)", 256, 64)] * 100)
        self.assertTrue(all(0 <= row["delay"] < 60e9 for row in kernels), "the clocks disagree")
        self.assertEqual(total(self.rows("gpu-transfers"), "operation", "bytes"),
                         {"host-to-device": 1 << 20, "device-to-host": 2 << 20, "fill": 3 << 20})
        self.assertRegex(self.folded(), r";main;launch_many;.*add_one\(int\*\) ")
        self.assertIn("cudaMemcpy", {row["name"] for row in self.rows("gpu-runtime-calls")})
