"""Runs each command again and again, with one of its allocations failing each time.

A run may give what it gives otherwise; or go on with less, say so, and count every sample; or end
with one line, and leave every file as it was. As a rule only the Small cases run, and fail the
first allocation of each call stack. $OPSCOPE_ALLOCATIONS has all cases run: with "stacks" in the
same way, and with "every" failing every allocation.
"""
import collections
import ctypes
import functools
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import unittest

import harness
import oprofile_files
import rocprof_files
import spproto_files
import test_gpu_collect
import test_gpu_rocm
import test_heap
import test_nvidia
import test_opencl
import test_replay
import test_tracing
from collecting import CLOCK, CollectorCase, split, steps, total
from harness import PREFIX, SCRATCH, SOURCE, build, needs, needs_root
from history import DAY, HISTORIAN, HOUR, SECOND, needs_historian

WHICH = os.environ.get("OPSCOPE_ALLOCATIONS", "")
FAULTS = 20

# The heap's agent passes on the program's own calls, and their failures too.
PROGRAMS_OWN = r"(?m)^libopscope-heap.so .* at heap_(malloc|mmap|new).c"

Run = collections.namedtuple("Run", "status output errors")
failed_before = set()


class Order(ctypes.Structure):
    """As in scarce.c."""
    _fields_ = [("folder", ctypes.c_char * 256), ("victim_stack", ctypes.c_uint64),
                ("victim_number", ctypes.c_uint64), ("count", ctypes.c_uint64),
                ("has_failed", ctypes.c_uint64), ("trace", ctypes.c_char * 4096),
                ("stacks", ctypes.c_uint64 * 16384)]


def describe(trace):
    """A line of "FILE FUNCTION" for each frame, and for our own code its place."""
    lines = []
    for path, offset, symbol in map(str.split, trace.splitlines()):
        if path.startswith(str(PREFIX)):
            symbol = " ".join(subprocess.check_output(
                ["addr2line", "-fips", "-e", path, offset], text=True).split())
        lines.append(f"{os.path.basename(path)} {symbol}")
    return "\n".join(lines)


def new_lines(text, usual):
    """Those that differ from the usual ones in more than figures."""
    def shape(line):
        return re.sub(r"[\d.,]+( ?(samples?|[kM]?B|bytes|m?s)\b)?", "", line)

    known = set(map(shape, usual.splitlines()))
    return [line for line in text.splitlines() if shape(line) not in known]


@unittest.skipIf(harness.SANITIZED, "a sanitizer has its own allocator")
class Sweep(CollectorCase):
    def setUp(self):
        super().setUp()
        self.order = self.home / "order"
        self.scarce = {"SCARCE": str(self.order),
                       "LD_PRELOAD": str(build("scarce.c", "-shared", "-fPIC", name="scarce.so"))}
        self.folder = PREFIX

    def files(self):
        """A scratch folder outlasts its command for a moment."""
        self.wait_for(lambda: not any(self.dir.glob(".opscope-*")), "the scratch folder to go")
        return {path: path.read_bytes() for path in self.dir.rglob("*")
                if path.is_file() and path.name not in ("lock", "oprofiled.log")}

    def restore(self, files):
        for path in self.dir.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def launch(self, *command, env=None, **more):
        result = self.call(*command, status=None, env={**self.scarce, **(env or {})}, **more)
        return Run(result.returncode, result.stdout, result.stderr)

    def under(self, act, **victim):
        self.order.write_bytes(Order(folder=bytes(self.folder), **victim))
        try:
            run = act()
        except (AssertionError, subprocess.TimeoutExpired) as error:
            run = Run(-1, "", str(error))
        return run, Order.from_buffer_copy(self.order.read_bytes())

    def victims(self, census, program):
        if WHICH == "every":
            return [{"victim_number": number + 1} for number in range(census.count)]
        stacks = sorted(set(memoryview(census.stacks).cast("B").cast("Q")) - {0})
        stacks = [stack for stack in stacks if (program, stack) not in failed_before]
        failed_before.update((program, stack) for stack in stacks)
        return [{"victim_stack": stack} for stack in stacks]

    def sweep(self, *command, act=None, look=lambda run: run.output, is_counted=lambda _: True,
              is_intact=None, **more):
        """@look gives what a run that succeeded has made, and @is_counted whether that has all
        samples if it is not the usual. @is_intact is for what may change when a run fails."""
        act = act or functools.partial(self.launch, *command, **more)
        before = self.files()
        usual, census = self.under(act)
        self.assertEqual(usual.status, 0, usual.errors)
        self.assertGreater(census.count, 0, "the allocator was not loaded")
        expected = look(usual)

        def fault_of(run):
            news = new_lines(run.errors, usual.errors)
            if run.status not in (0, 1, 126):  # the last is for a command that operf cannot run
                return f"exit status {run.status}"
            if run.status:  # a feature that has started may have a last word
                if not (is_intact() if is_intact else self.files() == before):
                    return "it failed, and changed files"
                if len([line for line in news if "no program was traced" not in line]) != 1:
                    return "it failed, and not with one line"
            elif look(run) == expected:
                return None
            elif not is_counted(run):
                return "samples are neither reported nor counted as lost"
            elif not news:
                return "a silent change of the result"
            return None if re.search("(?i)memory", " ".join(news)) else "it names another cause"

        faults, nr_failed = [], 0
        for victim in self.victims(census, command[0]):
            if self.files() != before:
                self.restore(before)
            run, order = self.under(act, **victim)
            nr_failed += order.has_failed
            try:
                fault = fault_of(run)
            except AssertionError as error:
                fault = f"what it left cannot be read: {error}"
            if not fault:
                continue
            stack = describe(order.trace.decode())
            if not re.search(PROGRAMS_OWN, stack):
                faults.append(f"== {fault}\n{run.errors[-1500:]}-- {victim}\n{stack}\n")
        self.restore(before)
        words = " ".join(os.path.basename(word) for word in map(str, command))
        if WHICH:
            print(f"{words}: {census.count} allocations, {nr_failed} failed, {len(faults)} faults",
                  *faults, sep="\n",
                  file=sys.stderr, flush=True)
        with self.subTest(words):
            self.assertFalse(len(faults), "" if WHICH else "\n" + "\n".join(faults))

    def show(self, *arguments):
        result = self.call("opreport", *arguments)
        return result.stdout, result.stderr

    def counted(self):
        return {event["name"]: event["samples"] + event["lost"]
                for event in self.report()["events"]}

    def sweep_import(self, *arguments, reports=()):
        def look(_):
            report = self.report("-l", "-d")
            return [*(report[key] for key in ("events", "losses", "rows")),
                    *(self.show(*each) for each in (["--format=folded"], *reports))]

        before = self.files()
        self.call("opimport", *arguments)
        counted = self.counted()
        self.restore(before)
        self.sweep("opimport", *arguments, look=look,
                   is_counted=lambda _: self.counted() == counted)

    def sweep_writing(self, *command, into, **more):
        def look(_):
            path = self.dir / into
            return path.read_bytes() if path.is_file() else {
                each: each.read_bytes() for each in path.rglob("*") if each.is_file()}

        self.sweep(*command, look=look, **more)


@functools.lru_cache(maxsize=None)
def recording(*command, script=""):
    """A folder in which a command has run."""
    folder = pathlib.Path(tempfile.mkdtemp(dir=SCRATCH))
    subprocess.run(command, cwd=folder, env=harness.ENV, input=script.encode(), check=True,
                   capture_output=True)
    return folder


@functools.lru_cache(maxsize=None)
def saved(data):
    path = pathlib.Path(tempfile.mkdtemp(dir=SCRATCH)) / "input"
    path.write_bytes(data)
    return path


def small_recording():
    made, records = test_replay.mixed()
    return saved(made.pipe(records))


def with_every_field():
    made, records = test_replay.every_field()
    return saved(made.file(records))


def with_stack_copies():
    return recording("perf", "record", "-q", "-N", "-e", "cpu-clock:u", "-c", "1000000",
                     "--call-graph=dwarf,1024", "-z", "-o", "perf.data", build("split.c", "-static"),
                     "0.02") / "perf.data"


def with_ibs():
    return recording(sys.executable, SOURCE / "tests/e2e/make_ibs_perf_data.py", "-o", "perf.data",
                     "--family=0x19", "--model=0x11", "--zen4", "--samples=40",
                     f"--elf={split()}") / "perf.data"


def with_stacks():
    """Its only binary has few lines to read."""
    session = recording("operf", "-g", "-t", "-e", f"{CLOCK}:0:0:1", "-e", "page-faults:1:0:0:1",
                        build("split.c", "-static"), "0.02")
    return f"--session-dir={session}/oprofile_data"


def with_features():
    session = recording("operf", "-g", "-e", f"{CLOCK}:0:0:1", "-x", "sched", "-x", "gpu:kinds=all",
                        "-x", "mem:heap,exact", test_gpu_collect.source(),
                        script="each 1\nthreads 2\nahead 2\nspin 5\n")
    return f"--session-dir={session}/oprofile_data"


class Importing(Sweep):
    def setUp(self):
        super().setUp()
        self.call("opimport", small_recording())

    @needs("perf")
    def test_stack_copies(self):
        self.sweep_import(with_stack_copies())

    def test_ibs(self):
        self.sweep_import(with_ibs(), reports=[["--view=ibs-memory"]])

    def test_appending(self):
        self.sweep_import("--append", "-t", with_every_field())

    def test_spproto(self):
        self.sweep_import(saved(b"".join(spproto_files.capture())), reports=[["--format=trace"]])

    def test_rocprof(self):
        inputs = self.home / "inputs"
        (inputs / "csv").mkdir(parents=True)
        for name, rows in rocprof_files.tables().items():
            (inputs / "csv" / name).write_text(rocprof_files.to_csv(rows))
        (inputs / "run.json").write_text(json.dumps(rocprof_files.document()))
        rocprof_files.rocpd(inputs / "run.db")
        for name in "csv", "run.json", "run.db":
            self.sweep_import(inputs / name, reports=[["--format=trace"]])

    def test_oprofile(self):
        old = oprofile_files.Directory(self.home / "old")
        name = f"{{root}}{split()}"
        modified = int(split().stat().st_mtime)
        old.add(name, name, [(0x1100, 3), (0x1300, 5)], mtime=modified)
        old.add(name, name, [(oprofile_files.arc(0x1100, 0x1300), 4)], callee=name, mtime=modified)
        self.sweep_import(old.path, reports=[["-c"]])
        self.sweep("opreport", "-c", f"--session-dir={old.path}")


class Reporting(Sweep):
    def test_formats(self):
        for options in ("-l", "-cdg", "-Xcd", "--format=json -cd", "--format=csv -l",
                        "--format=folded --inlines", "--format=svg", "--format=speedscope",
                        "--format=callgrind", "--format=html"):
            self.sweep("opreport", with_stacks(), *options.split())
        self.sweep_writing("opreport", with_stacks(), "-o", "a.pb.gz", into="a.pb.gz")

    def test_choices_and_comparisons(self):
        for options in ("--view=tree --focus=via_* --ignore=leaf_ten", "--view=timeline",
                        "-l --group-by=app --since=2020-01-01 -e main event:cpu-clock",
                        "-l --changes { event:cpu-clock } { event:cpu-clock image:*split }",
                        "--format=html { event:cpu-clock } { event:cpu-clock image:*split }"):
            self.sweep("opreport", with_stacks(), *options.split())

    @needs_root
    def test_views(self):
        for option in ("--view=gpu-kernels", "--view=gpu-queues", "--view=gpu-dispatches",
                       "--view=threads", "--view=blocking", "--view=swaps", "--view=memory",
                       "--view=leaks", "--format=trace", "--format=spproto", "--format=html"):
            self.sweep("opreport", with_features(), option)

    def test_ibs_views(self):
        self.call("opimport", with_ibs())
        for view in "memory", "branches", "frontend", "sharing":
            self.sweep("opreport", f"--view=ibs-{view}")


class Tools(Sweep):
    def test_opannotate(self):
        self.sweep("opannotate", with_stacks(), "--source", "--assembly", "-i", "leaf_sixty")
        self.sweep("opannotate", with_stacks(), "--source", "-i", "leaf_sixty,leaf_ten")

    def test_oparchive(self):
        def look(_):
            return self.show("-l", "--format=csv", f"archive:{output}"), sorted(
                self.call(*lister, output).stdout.splitlines())

        for output, lister, *options in (("a.tar.zst", ("tar", "-tf"), "--sources"),
                                         ("narrow", ("find",), "event:cpu-clock"),
                                         ("old", ("find",), "--format=oprofile")):
            self.sweep("oparchive", with_stacks(), "-o", output, *options, look=look)
        self.call("oparchive", with_stacks(), "-o", self.home / "a.tgz")
        self.sweep("opreport", "-l", f"archive:{self.home}/a.tgz")

    def test_opgprof(self):
        self.sweep_writing("opgprof", with_stacks(), into="gmon.out")

    def test_ophelp(self):
        self.sweep("ophelp")
        self.sweep("ophelp", "--check-events", "cpu-clock:99hz", "page-faults:1")

    def test_ocount(self):
        self.sweep("ocount", "-e", "page-faults:u,task-clock", "true",
                   look=lambda run: re.sub(r"[\d.,]+|\s", "", run.output))


class Live(Sweep):
    """The programs take a known number of page faults, kernels or blocks."""

    def known(self, event, *symbols):
        result = self.call("opreport", "-l", "--format=json", f"event:{event}", status=None)
        if result.returncode:
            return None
        report = json.loads(result.stdout)
        found = total(report["rows"], "symbol")
        return [found[symbol] for symbol in symbols], report["events"][0]["lost"]

    def noting(self, run):
        """What a collector has to say is in its log and in reports too."""
        logs = "".join(path.read_text() for path in self.dir.glob("*/samples/oprofiled.log"))
        notices = self.call("opreport", status=None).stderr if run.status == 0 else ""
        return run._replace(errors=run.errors + (logs + notices if run.status == 0 else ""))

    def has_all_faults(self, _):
        result = self.call("opreport", "--format=json", "event:page-faults", status=None)
        if result.returncode:
            lost = re.findall(r"lost (\d+) of .* of page-faults", result.stderr)
            return sum(map(int, lost)) >= FAULTS
        event = json.loads(result.stdout)["events"][0]
        return event["samples"] + event["lost"] >= FAULTS

    def is_readable(self):
        result = self.call("opreport", status=None)
        return result.returncode == 0 or re.search("no (samples|session)", result.stderr)

    def sweep_operf(self, *arguments, look, **more):
        def is_intact():
            return self.is_readable() and old <= {(path.name, content) for path, content
                                                  in self.sessions("oprofile_data").items()}

        self.call("opimport", small_recording())
        old = {(path.name, content) for path, content in self.sessions("oprofile_data").items()}
        command = "operf", "-g", "--cpu-buffer-size=256", "-e", "page-faults:1:0:0:1", *arguments
        self.sweep(*command, act=lambda: self.noting(self.launch(*command, **more)), look=look,
                   is_counted=self.has_all_faults, is_intact=is_intact)

    def sweep_program(self, *command, feature=None, env=None, **more):
        """It must do as it does otherwise, whatever becomes of its records."""
        variables = ("LD_PRELOAD=$LD_PRELOAD${LD_PRELOAD:+:}" + self.scarce["LD_PRELOAD"] +
                     f' SCARCE={self.order} exec "$@"')
        operf = ("operf", "-e", "page-faults:1000:0:0:1", "-x", feature, "--") if feature else ()

        def act():
            result = self.call(*operf, "sh", "-c", variables, "sh", *command, status=None, env=env,
                               **more)
            return Run(result.returncode and -1, result.stdout, result.stderr)

        self.sweep(*command, act=act, is_counted=lambda _: False)


class Collecting(Live):
    def test_operf(self):
        self.sweep_operf(steps(), f"poke:{FAULTS}",
                         look=lambda _: self.known("page-faults", "fault_in_bursts"))

    @needs_root
    def test_operf_with_features(self):
        self.sweep_operf("-x", "sched", "-x", "gpu", "-x", "mem:heap,exact", "--", "env", "-u",
                         "SCARCE", test_gpu_collect.source(), input="ahead 3\n",
                         look=lambda run: (run.output, self.known("gpu-time", "ahead"),
                                           self.known("heap-allocated", "launch_ahead")))

    def test_the_daemon(self):
        def act():
            program = self.steered("say", "wait", f"poke:{FAULTS}", "say", "wait")
            daemon = self.spawn("oprofiled", "--foreground", "--session-dir=oprofile_data",
                                f"--pid={program.pid}", "--event=page-faults:1:0:0:1",
                                "--callgraph=8", "--cpu-buffer-size=256", env=self.scarce,
                                stderr=subprocess.PIPE)
            self.wait_for(lambda: daemon.poll() is not None or
                          "Daemon running" in self.control("--status", status=None).stdout,
                          "the daemon")
            self.step(program)
            answers = [self.control(*words, status=None).stderr
                       for words in (["--dump"], ["--attach=mem"], ["--detach=mem"])]
            daemon.terminate()
            errors = daemon.communicate(timeout=120)[1]
            program.communicate()
            if daemon.returncode:
                return Run(daemon.returncode, "", errors)
            return self.noting(Run(0, "", errors + "".join(answers)))

        self.sweep("oprofiled", act=act, is_counted=self.has_all_faults, is_intact=self.is_readable,
                   look=lambda _: self.known("page-faults", "fault_in_bursts"))

    def test_optop(self):
        program = self.steered("say", "wait", f"poke:{FAULTS}", "say", "wait")
        elsewhere = f"--session-dir={self.home}/live"
        self.daemon(f"--pid={program.pid}", "--event=page-faults:1:0:0:1")
        self.step(program)
        (self.dir / "oprofile_data").rename(self.home / "live")
        self.sweep("optop", elsewhere, "-bl", "-n1", "-i", "100ms", "-w", "10m",
                   look=lambda run: re.findall(r".*fault_in_bursts", run.output))

    def test_opcontrol(self):
        control = "opcontrol", "--session-dir=oprofile_data"
        self.control("--event=page-faults:1")
        self.sweep_writing(*control, "--event=cpu-clock:99hz", "--ext-feature=mem",
                           "--callgraph=8", into="oprofile_data/daemonrc")
        self.sweep(*control, "--print-env=gpu")
        elsewhere = f"--session-dir={self.home}/live"
        self.daemon(f"--pid={self.spinner().pid}")
        (self.dir / "oprofile_data").rename(self.home / "live")
        self.sweep("opcontrol", elsewhere, "--dump")


class Agents(Live):
    def test_heap(self):
        self.sweep_program(test_heap.user(), feature="mem:heap,exact", input="hold 3\nfork 2\n")

    def test_a_tool_with_a_buffer(self):
        self.sweep_program(build("trace_source.c", *test_tracing.FLAGS),
                           env={"OPSCOPE_TRACE_TOOLS": str(test_tracing.client())})

    def test_rocm(self):
        self.sweep_program(test_gpu_rocm.player(), feature="gpu:kinds=all", input=(
            f"sdk {test_gpu_rocm.ROCM_7_0}\n{test_gpu_rocm.NAMES}start\n{test_gpu_rocm.ALL_TEN}"))

    @test_nvidia.needs_nvtx
    def test_nvtx(self):
        self.sweep_program(test_nvidia.nvtx_job(), "domains", feature="gpu")

    @test_nvidia.needs_cupti
    def test_cuda(self):
        self.sweep_program(test_nvidia.cupti_job(), feature="gpu",
                           input="init\nlaunch 3\ngraph\ndriver\ncopy 1 4096\nmodule 5 64\n")

    @unittest.skipUnless(test_opencl.LAYER and test_opencl.POCL.exists(), "needs OpenCL and PoCL")
    def test_opencl(self):
        self.sweep_program(test_opencl.known(), feature="gpu:kinds=all", env=test_opencl.BARE,
                           input="launch 2\ncopies 1\nrebuild 1\n")


class Small(Live):
    """One of each way to meet a shortage: to undo and end, to end, to fail a step, to go on."""

    def test_import(self):
        self.call("opimport", small_recording())
        self.sweep_import(small_recording())

    def test_report(self):
        self.sweep("opreport", "-l", f"session:{SOURCE}/tests/formats/v1/history")

    @needs_historian
    def test_syncs_and_compaction(self):
        def sync(time):
            return (f"count cycles /bin/a 3 30 /bin/a 1 /lib/b {time % 5}\nlose cycles test 1\n"
                    f"spans 200\nsync {time - SECOND} {time} {time + 20000 * DAY}\n")

        def look(_=None):
            report = self.report("-c")
            return [report[key] for key in ("events", "losses", "rows", "damage")]

        self.folder = HISTORIAN.parent
        self.call(HISTORIAN, "oprofile_data", input="".join(
            sync(hour * HOUR + second * SECOND + 1) for hour in (1, 2, 3, 30) for second in (1, 2)))
        old = look()
        self.sweep(HISTORIAN, "oprofile_data", look=look, is_intact=lambda: look() == old,
                   input=f"budget 16000 {99 * DAY}\ncompact {20000 * DAY + 31 * HOUR}\n"
                   + sync(32 * HOUR), is_counted=lambda _: False)

    def test_the_forwarder(self):
        self.sweep_program(test_gpu_collect.source(), feature="gpu", input="each 1\nahead 2\n")


def load_tests(loader, tests, _):
    return tests if WHICH else loader.loadTestsFromTestCase(Small)
