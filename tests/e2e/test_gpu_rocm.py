"""The ROCm back end, under a stand-in for ROCprofiler-SDK and, where there is one, on a GPU."""
import collections
import csv
import functools
import gzip
import json
import os
import pathlib
import sqlite3
import unittest

from harness import PREFIX, PROGRAMS, SOURCE, Case, build, needs

CORPUS = pathlib.Path(os.environ.get("OPSCOPE_CORPUS", SOURCE / "../shared/corpus")).resolve() / "gpu"
HEADERS = [pathlib.Path(name) for name in os.environ.get("OPSCOPE_ROCM_HEADERS", "").split(":") if name]
TOOL = next(PREFIX.glob("lib*/**/libopscope-rocm.so"))
LIBRARIES = TOOL.parents[2]

# The SDK's version, and whether it has the layouts that came later in that version's life.
ROCM_6_2, ROCM_6_3, ROCM_6_4, ROCM_7_0, ROCM_7_LATER = "400 0", "500 0", "600 1", "10000 0", "10300 1"
HSA, HIP, MARKER, COPY, KERNEL, MIGRATION, SCRATCH, SCHEDULING, CODE, EXTERNAL = range(1, 11)
HOST, UNKNOWN = 2**32 - 1, 2**32 - 2
# The members after the common part, as <opscope/trace_records.h> has them. "/" marks 32 bits.
MEMBERS = {
    MARKER: "id depth/",
    COPY: "enqueued queue bytes source/ device/",
    KERNEL: "enqueued queue kernel grid_x grid_y grid_z group_x/ group_y/ group_z/ device/ private/ shared/",
    MIGRATION: "queue address bytes source/ device/",
    SCRATCH: "queue bytes device/ flags/",
    SCHEDULING: "queue device/",
    CODE: "object kernel address bytes device/",
    EXTERNAL: "value",
}
NAMES = """name 1\thsa_init
name 1\thsa_signal_store_screlease
name 2\thsa_amd_memory_async_copy
name 5\thipMalloc
name 5\thipLaunchKernel
name 5\thipMemcpy
name 6\t__hipRegisterFatBinary
"""
LOAD = "load 7 2 0x7000 4096\tfile:///app#offset=8192\nsymbol 3 7 0x7040\t_Z5saxpyPf.kd\n"
ALL_TEN = LOAD + """push 100\tstep, "one"
open 150 41\twhole job
enter 6 200\t__hipRegisterFatBinary
leave 300
enter 5 1000\thipMemcpy
enter 2 1100\thsa_amd_memory_async_copy
copy 2 0 2 65536 1300 1900
leave 1200
leave 2000
push 2500\tinner
enter 5 3000\thipLaunchKernel
enter 1 3100\thsa_signal_store_screlease
dispatch 2 5 3 4000 9000 1024 2 3 64 2 1
leave 3200
leave 3500
pop 3600
mark 3700\there
scratch 1 2 5 8192 3800 3900
migrate 1 0 2 0x10000 0x2000 5000 5400
fault 0 2 0x10000 4900 5500
evict 2 2 6000 7500
close 9500 41
pop 9600
unload 7
unsymbol 3 7
"""


def kernel(start=10, end=20):
    return f"dispatch 2 5 3 {start} {end} 1 1 1 1 1 1\n"


def listen(*kinds):
    return f"listen {sum(1 << kind for kind in kinds)}\n"


LISTEN = listen(*range(1, 11))


@functools.lru_cache(maxsize=None)
def player():
    sdk = build("fake_rocm.c", "-O0", "-shared", "-fPIC", "-Wl,-soname,librocprofiler-sdk.so.1",
                name="librocprofiler-sdk.so.1")
    return build("rocm_player.c", "-O0", f"-I{PREFIX}/include", sdk, f"-L{LIBRARIES}", "-lopagent",
                 f"-Wl,-rpath,{sdk.parent}:{LIBRARIES}")


def parse_record(numbers, name, zero):
    kind, domain, operation, thread, correlation, start, end, *words = map(int, numbers.split())
    record = dict(kind=kind, domain=domain, operation=operation, thread=thread, name=name,
                  correlation=correlation, start=start - zero, time=end - start)
    for member in MEMBERS.get(kind, "").split():
        value = words.pop(0)
        record[member.rstrip("/")] = value if member.endswith("/") else value | words.pop(0) << 32
    return record


class Played(Case):
    def play(self, script, sdk=ROCM_7_0, saying=r"\A\Z", env=None):
        """Returns the records by kind, and the player's other lines by their first word."""
        env = env or {"ROCP_TOOL_LIBRARIES": str(TOOL)}
        result = self.call(player(), input=f"sdk {sdk}\n{script}", env=env)
        self.assertRegex(result.stderr, saying)
        heard, zero = collections.defaultdict(list), 0
        for line in result.stdout.splitlines():
            word, *rest = line.split("\t", 2)
            if word == "zero":
                zero = int(rest[0])
            elif word == "record":
                record = parse_record(*rest, zero)
                heard[record["kind"]].append(record)
            else:
                heard[word].append([int(number) for number in rest[0].split()])
        return heard

    def has(self, records, members, *expected):
        self.assertCountEqual([tuple(record[name] for name in members.split()) for record in records],
                              expected)


class StandIn(Played):
    def test_all_ten_kinds_in_every_layout(self):
        for sdk in ROCM_6_2, ROCM_6_3, "500 1", ROCM_6_4, ROCM_7_0, ROCM_7_LATER:
            with self.subTest(sdk):
                got = self.play(f"{NAMES}start\n{LISTEN}external 77\nzero\n{ALL_TEN}", sdk)
                self.has(got[HSA], "name time", ("hsa_amd_memory_async_copy", 100),
                         ("hsa_signal_store_screlease", 100))
                self.has(got[HIP], "name time", ("__hipRegisterFatBinary", 100), ("hipMemcpy", 1000),
                         ("hipLaunchKernel", 500))
                self.has(got[MARKER], "operation name time depth id", (1, "here", 0, 0, 0),
                         (2, "inner", 1100, 1, 0), (2, 'step, "one"', 9500, 0, 0),
                         (3, "whole job", 9350, 0, 41))
                call = {record["name"]: record["correlation"] for record in got[HIP]}
                self.has(got[COPY], "operation source device bytes time correlation",
                         (2, HOST, 2, 65536, 600, call["hipMemcpy"]))
                self.has(got[KERNEL], "name device queue time correlation private shared",
                         ("_Z5saxpyPf", 2, 5, 5000, call["hipLaunchKernel"], 16, 512))
                self.has(got[KERNEL], "grid_x grid_y grid_z group_x group_y group_z", (1024, 2, 3, 64, 2, 1))
                self.has(got[MIGRATION], "operation name address bytes source device time",
                         (1, "gpu-fault", 0x10000, 0x2000, HOST, 2, 400),
                         (2, "" if sdk in (ROCM_6_2, ROCM_6_3) else "write", 0x10000, 0, UNKNOWN, 2, 600))
                self.has(got[SCRATCH], "operation device queue bytes flags time",
                         (1, 2, 5, 8192 if sdk == ROCM_7_LATER else 0, 1, 100))
                self.has(got[SCHEDULING], "name device time", ("ttm", 2, 1500))
                self.has(got[CODE], "operation name object address bytes device",
                         (1, "file:///app#offset=8192", 7, 0x7000, 4096, 2),
                         (3, "_Z5saxpyPf", 7, 0x7040, 0, 2),
                         (2, "file:///app#offset=8192", 7, 0x7000, 4096, 2))
                self.has(got[EXTERNAL], "value correlation", (77, call["hipMemcpy"]),
                         (77, call["hipLaunchKernel"]))
                # Each launch is told once, on its thread, with a caller inside launch_work().
                self.assertEqual([(id, thread, 0 < caller < 200) for id, thread, caller in got["launch"]],
                                 [(work["correlation"], work["thread"], True)
                                  for work in got[COPY] + got[KERNEL]])
                self.assertEqual(got["lost"], [])

    def test_launch_without_hip(self):
        got = self.play(f"{NAMES}start\n{LOAD}{listen(HSA, KERNEL)}zero\n"
                        f"enter 1 1\thsa_signal_store_screlease\n{kernel() * 2}leave 2\n{kernel()}")
        first, second, alone = (record["correlation"] for record in got[KERNEL])
        self.assertEqual([first, second], [got[HSA][0]["correlation"]] * 2)
        self.assertEqual([launch[0] for launch in got["launch"]], [first, alone])

    def test_clock_is_converted_across_a_sleep(self):
        # The stand-in's clock is 1000 s ahead, and then 1060 s. Only the timed flush ends "await".
        got = self.play(f"start\n{LOAD}{listen(KERNEL)}zero\n{kernel(5000, 6000)}await 1\n"
                        f"sleep 60000000000\nzero\n{kernel(5000, 6000)}")
        self.assertEqual(len(got[KERNEL]), 2)
        for record in got[KERNEL]:
            self.assertAlmostEqual(record["start"], 5000, delta=10**9)

    def test_contexts_follow_the_kinds(self):
        got = self.play(f"start\n{LOAD}zero\nactive\n{kernel(0, 1)}"
                        f"{listen(KERNEL, CODE)}zero\nactive\n{kernel(0, 2)}await 3\nenqueue\n"
                        f"{listen()}active\ncomplete 2 5 3 0 3 1 1 1 1 1 1\n{kernel(0, 4)}rest 1000\n"
                        f"{listen(KERNEL, MARKER)}zero\nactive\n{kernel(0, 5)}")
        self.assertEqual(got["active"], [[1], [2], [1], [3]])
        self.has(got[KERNEL], "name time", ("_Z5saxpyPf", 2), ("_Z5saxpyPf", 5))
        self.has(got[CODE], "operation", (1,), (3,))

    def test_ranges_cut_by_a_detach_are_left_out(self):
        got = self.play(f"start\nzero\npush 1\tbefore\n{listen(MARKER)}pop 2\npush 3\tcut\nopen 3 1\tcut\n"
                        f"{listen()}pop 4\npush 5\tunseen\n{listen(MARKER)}push 6\twhole\npop 8\n"
                        "pop 9\nclose 9 1\n")
        self.has(got[MARKER], "name time depth", ("whole", 2, 0))

    def test_amd_attach_detach_and_attach_again(self):
        rounds = "".join(f"attach\nzero\n{kernel(0, n)}detach\nawait {n}\nactive\n{kernel(0, 999)}"
                         for n in range(1, 101))
        got = self.play(f"{listen(KERNEL)}attach\n{LOAD}detach\n{listen(KERNEL, COPY)}active\n{rounds}",
                        ROCM_7_LATER, env={"ROCPROF_ATTACH_TOOL_LIBRARY": str(TOOL)})
        self.has(got[KERNEL], "name time", *(("_Z5saxpyPf", n) for n in range(1, 101)))
        self.assertEqual(got["active"], [[0]] * 101)

    def test_drops_are_counted_once(self):
        for sdk in ROCM_6_4, ROCM_7_0:
            got = self.play(f"start\n{LOAD}{listen(KERNEL, MIGRATION)}zero\ndrop 11 5\n{kernel()}"
                            f"unsymbol 3 7\ndrop 11 2\n{kernel()}overflow 30\n", sdk)
            self.assertCountEqual(got["lost"], [[5], [2], [30]])
            self.has(got[KERNEL], "name", ("_Z5saxpyPf",), ("[kernel 3]",))

    def test_records_may_grow_but_not_shrink(self):
        got = self.play(f"start\n{LOAD}{listen(KERNEL)}zero\nresize 0 64\n{kernel()}"
                        f"resize 64 0\n{kernel() * 2}",
                        saying=r"\Aopscope: .* unknown layout \(120 bytes\).*\n\Z")
        self.has(got[KERNEL], "name time", ("_Z5saxpyPf", 10))
        self.assertEqual(got["lost"], [[1], [1]])

    def test_unknown_versions_decline(self):
        for version, text in (300, "0.3.0"), (700, "0.7.0"), (20001, "2.0.1"):
            got = self.play(f"start\n{LISTEN}active\n{kernel()}", f"{version} 0",
                            saying=rf"\Aopscope: not tracing ROCm: ROCprofiler-SDK {text} is unknown.*\n\Z")
            self.assertEqual(dict(got), {"active": [[0]]})

    def test_a_refused_kind_leaves_the_others(self):
        script = f"refuse 29\nstart\n{LOAD}%szero\n{kernel()}"
        self.assertEqual(len(self.play(script % listen(KERNEL))[KERNEL]), 1)
        got = self.play(script % (LISTEN * 2), saying=r"\Aopscope: not tracing page migration.*\n\Z")
        self.assertEqual(len(got[KERNEL]), 1)

    def test_without_the_drivers_device_the_program_is_not_aborted(self):
        for sdk in ROCM_6_2, ROCM_7_0:
            self.play("nodevice\nstart\n", sdk)
            got = self.play(f"nodevice\nstart\n{LOAD}{LISTEN}zero\n{kernel()}", sdk,
                            saying=r"\Aopscope: not tracing page migration.*/dev/kfd: Permission denied\n\Z")
            self.assertEqual(len(got[KERNEL]), 1)

    def test_an_eviction_whose_beginning_was_missed_is_left_out(self):
        got = self.play(f"start\n{listen(SCHEDULING)}zero\nrestore 50\nevict 2 2 60 75\n", ROCM_6_2)
        self.has(got[SCHEDULING], "time", (15,))

    def test_the_sdks_buffers_stay_small(self):
        self.assertLess(self.play("start\nresident\n")["resident"][0][0], 16 << 20)

    def test_a_kernel_in_flight_at_exit_is_recorded(self):
        got = self.play(f"{listen(KERNEL)}start\n{LOAD}zero\n{kernel().replace('dispatch', 'linger')}")
        self.has(got[KERNEL], "name time", ("_Z5saxpyPf", 10))

    def test_the_last_records_arrive_though_another_tool_came_first(self):
        self.assertEqual(len(self.play(f"rival\nstart\n{LOAD}{listen(KERNEL)}zero\n{kernel()}")[KERNEL]), 1)

    def test_a_forked_child_repeats_nothing(self):
        got = self.play(f"start\n{LOAD}{listen(KERNEL)}zero\n{kernel()}fork\n{kernel()}")
        self.assertEqual(len(got[KERNEL]), 2)


class Collected(Case):
    def rows(self, table):
        return self.report(f"--view={table}")["rows"]

    def test_operf_stores_every_kind_with_the_launching_stack(self):
        self.call("operf", "-x", "gpu:kinds=all", player(),
                  input=f"sdk {ROCM_7_0}\n{NAMES}start\nzero\nrest 100\n{ALL_TEN}")
        counts = {"gpu-driver-calls": 2, "gpu-runtime-calls": 3, "gpu-ranges": 4, "gpu-transfers": 1,
                  "gpu-dispatches": 1, "gpu-migrations": 2, "gpu-scratch": 1, "gpu-scheduling": 1,
                  "gpu-code": 3}
        self.assertEqual({table: len(self.rows(table)) for table in counts}, counts)
        folded = self.call("opreport", "--format=folded", "event:gpu-time").stdout
        self.assertRegex(folded, r"main;play;launch_work;saxpy\(float\*\) 5000\n\Z")

    def test_another_tool_in_the_list_does_not_hide_ours(self):
        self.call("operf", "-x", "gpu", player(), env={"ROCP_TOOL_LIBRARIES": "libm.so.6"},
                  input=f"sdk {ROCM_6_2}\nstart\n{LOAD}zero\n{kernel()}")
        self.assertEqual(len(self.rows("gpu-dispatches")), 1)

    def test_amd_attach_brings_the_variables(self):
        hide = ('export ROCP_OPSCOPE_COLLECTOR="$OPSCOPE_COLLECTOR" '
                'ROCP_OPSCOPE_TRACE_TOOLS="$OPSCOPE_TRACE_TOOLS"; '
                'unset OPSCOPE_COLLECTOR OPSCOPE_TRACE_TOOLS ROCP_TOOL_LIBRARIES; exec "$0"')
        self.call("operf", "-x", "gpu", "sh", "-c", hide, player(),
                  env={"ROCPROF_ATTACH_TOOL_LIBRARY": str(TOOL)},
                  input=f"sdk {ROCM_7_LATER}\nattach\n{LOAD}zero\n{kernel()}detach\n{kernel()}"
                        f"attach\n{kernel()}")
        self.assertEqual(len(self.rows("gpu-dispatches")), 2)

    @needs("hipcc")
    @unittest.skipUnless(os.access("/dev/kfd", os.R_OK | os.W_OK), "needs an AMD GPU (/dev/kfd)")
    def test_live(self):
        result = self.call("operf", "-x", "gpu", build("rocm_live.hip", compiler="hipcc"))
        self.assertNotIn("opscope: ", result.stderr)
        kernels = [row for row in self.rows("gpu-dispatches") if "add_one" in row["name"]]
        calls = {row["correlation"]: row for row in self.rows("gpu-runtime-calls")}
        self.assertEqual(len(kernels), 25)
        for row in kernels:
            self.assertEqual(calls[row["correlation"]]["name"], "hipLaunchKernel")
            self.assertEqual((row["grid_x"], row["workgroup_x"]), (1 << 22, 256))
            self.assertLess(abs(row["start"] - calls[row["correlation"]]["start"]), 60 * 10**9)
        self.assertRegex(self.call("opreport", "--format=folded", "event:gpu-time").stdout, "main;.*add_one")


Span = collections.namedtuple("Span", "kind name start end detail")
DOMAINS = {"HSA_CORE_API": 1, "HSA_AMD_EXT_API": 2, "HSA_IMAGE_EXT_API": 3, "HSA_FINALIZE_EXT_API": 4,
           "HIP_RUNTIME_API": 5, "HIP_COMPILER_API": 6}
DIRECTIONS = ["HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE"]


def span_of(row):
    times = int(row["Start_Timestamp"]), int(row["End_Timestamp"])
    what = row.get("Kind") or row["Domain"]
    if what == "KERNEL_DISPATCH":
        return Span(KERNEL, row["Kernel_Name"], *times, None)
    if what == "MEMORY_COPY":
        return Span(COPY, "", *times, 1 + DIRECTIONS.index(row["Direction"].removeprefix("MEMORY_COPY_")))
    if what == "SCRATCH_MEMORY":
        return Span(SCRATCH, "", *times, 1 if row["Operation"].endswith("ALLOC") else 2)
    if what.startswith("MARKER"):
        return Span(MARKER, row["Function"], *times, None)
    domain = DOMAINS[what.removesuffix("_EXT")]
    return Span(HSA if domain < 5 else HIP, row["Function"], *times, domain)


def script_of(spans):
    first = min(span.start for span in spans)
    kernels = {name: n for n, name in enumerate({span.name for span in spans if span.kind == KERNEL}, 1)}
    lines = [f"name {domain}\t{name}" for domain, name in
             {(span.detail, span.name) for span in spans if span.kind in (HSA, HIP)}]
    lines += ["start", listen(HSA, HIP, MARKER, COPY, KERNEL, SCRATCH) + "zero"]
    lines += [f"symbol {n} 1 0\t{name}.kd" for name, n in kernels.items()]
    for kind, name, start, end, detail in spans:
        start, end = start - first, end - first
        if kind == KERNEL:
            lines.append(f"dispatch 1 1 {kernels[name]} {start} {end}")
        elif kind == COPY:
            lines.append(f"copy {detail} 0 1 0 {start} {end}")
        elif kind == SCRATCH:
            lines.append(f"scratch {detail} 1 1 0 {start} {end}")
        elif kind == MARKER:
            lines.append(f"mark {start}\t{name}" if start == end else f"push {start}\t{name}\npop {end}")
        else:
            lines.append(f"enter {detail} {start}\t{name}\nleave {end}")
    return "\n".join(lines) + "\n"


@unittest.skipUnless(CORPUS.is_dir(), "needs rocprofv3's recordings in $OPSCOPE_CORPUS/gpu")
class Recordings(Played):
    def replay(self, spans, sdk):
        """Checks that each span comes out once, with its name and length."""
        got = self.play(script_of(spans), sdk)
        self.assertEqual(collections.Counter((kind, record["name"], record["time"])
                                             for kind in range(1, 11) for record in got[kind]),
                         collections.Counter((span.kind, span.name, span.end - span.start) for span in spans))
        self.assertEqual(got["lost"], [])
        return got

    def test_csv(self):
        counts = {}
        for folder in CORPUS.glob("v3-csv-*"):
            spans = [span_of(row) for path in folder.glob("*trace.csv") if "allocation" not in path.name
                     for row in csv.DictReader(path.read_text().splitlines())]
            for sdk in ROCM_6_2, ROCM_7_0:
                got = self.replay(spans, sdk)
            counts[folder.name] = [len(got[kind]) for kind in (HIP, HSA, KERNEL, COPY)]
        self.assertEqual(counts["v3-csv-hipcourse"], [48, 681, 1, 3])
        self.assertEqual(counts["v3-csv-llama"], [925, 0, 1272, 0])

    def test_json(self):
        run, = json.loads(gzip.decompress(
            (CORPUS / "v3-json-mi350x/908_results.json.gz").read_bytes()))["rocprofiler-sdk-tool"]
        names = {symbol["kernel_id"]: symbol["kernel_name"].removesuffix(".kd")
                 for symbol in run["kernel_symbols"]}
        got = self.replay([Span(KERNEL, names[row["dispatch_info"]["kernel_id"]], row["start_timestamp"],
                                row["end_timestamp"], None)
                           for row in run["buffer_records"]["kernel_dispatch"]], ROCM_7_0)[KERNEL]
        self.assertEqual((len(got), sum(record["time"] for record in got)), (43915, 4441741378))

    def test_rocpd(self):
        database = sqlite3.connect(f"file:{CORPUS}/v3-rocpd-mi300x/28_results.db?immutable=1", uri=True)
        self.addCleanup(database.close)
        got = self.replay([Span(KERNEL, *row, None) for row in database.execute(
            "select name, start, end from kernels")], ROCM_7_LATER)[KERNEL]
        self.assertEqual(len(got), 151)
        for name, calls, microseconds in database.execute(
                "select name, total_calls, total_duration from top_kernels"):
            times = [record["time"] for record in got if record["name"] == name]
            self.assertEqual((len(times), sum(times)), (calls, round(microseconds * 1000)))


@unittest.skipUnless(HEADERS, "needs ROCm's include folders in $OPSCOPE_ROCM_HEADERS")
class Headers(Case):
    def test_declarations_agree(self):
        for folder in HEADERS:
            with self.subTest(folder):
                text = (folder / "rocprofiler-sdk/buffer_tracing.h").read_text()
                scratch = text[:text.index("} rocprofiler_buffer_tracing_scratch_memory_record_t")]
                scratch = scratch[scratch.rindex("typedef struct"):]
                layouts = {"SINGLE_EVENTS": "rocprofiler_page_migration_args_t" in text,
                           "LATE_SCRATCH": scratch.index("correlation_id") < scratch.index("agent_id"),
                           "SCRATCH_BYTES": "allocation_size" in scratch}
                self.call("gcc", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-isystem", folder,
                          *(f"-D{name}" for name, found in layouts.items() if found),
                          "-include", "rocprofiler-sdk/version.h", f"-I{PREFIX}/include",
                          f"-I{SOURCE}/ext/gpu/agents", PROGRAMS / "rocm_abi.c")
