#!/usr/bin/env python3
"""Writes sample sessions from made-up input, with the code of a build.

Usage: make_samples.py BUILD-FOLDER OUTPUT-FOLDER [SAMPLE...]

The build needs `make check-stage`. A sample that exists is never written again. The work is done on a
private mount at /srv, which needs root or user namespaces, so that every stored path is made up.
tests/e2e/test_formats.py has the answers that follow from the input here.
"""
import argparse
import collections
import itertools
import json
import os
import pathlib
import shutil
import struct
import subprocess
import sys

HERE = pathlib.Path(__file__).resolve().parent
sys.dont_write_bytecode = True
sys.path.insert(0, str(HERE.parent / "e2e"))

import ibs_reckoning
import make_ibs_perf_data
import oprofile_files
import perfdata
import rocprof_files
import spproto_files
from perfdata import CALLCHAIN, CGROUP, CONTEXT_KERNEL, CONTEXT_USER, CPU, KERNEL, RAW, USER, USUAL

US, MS, SECOND = 10**3, 10**6, 10**9
START, DATE = 1000 * SECOND, 1700001000  # one moment, on both clocks
WORK_FOLDER = pathlib.Path("/srv")
APP, BUILD_ID = "/srv/app", bytes(range(1, 21))
FUNCTIONS, VARIABLES = ("main", "work", "leaf", "_Z4loadPKc"), ("big_lock", "counters", "total")
TEXT, DATA, KERNEL_TEXT = 0x401000, 0x404000, 0xffffffff81000000
MAIN, WORK, LEAF, LOAD = (TEXT + 256 * n + 8 for n in range(4))
BIG_LOCK, COUNTERS, TOTAL = (DATA + 64 * n for n in range(3))
PID = 100

SAMPLES = {}


def sample(function):
    """Each imports into ./oprofile_data."""
    SAMPLES[function.__name__.replace("_", "-")] = function
    return function


def run(*command, **more):
    subprocess.run([str(word) for word in command], check=True, **more)


def put(name, content):
    path = pathlib.Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    os.utime(path, (DATE, DATE))
    return path


def opimport(*words, **env):
    run("prefix/bin/opimport", *words,
        env={"HOME": str(WORK_FOLDER), "SESSION_ID": os.environ["SESSION_ID"], **env})


def set_up(build):
    [stage] = (build / "check-stage").glob("**/bin/opimport")
    shutil.copytree(stage.parents[1], "prefix", symlinks=True)
    wraps = "".join(f",--wrap={name}" for name in
                    ("clock_gettime", "pthread_cond_clockwait", "getrandom", "op_read_file"))
    run("make", "-s", "-C", build, "-f", "Makefile", "-f", "-", "player", text=True, input=(
        f"player:\n\t$(COMPILE) {HERE}/player.c $(utils_opimport_OBJECTS) $(utils_opimport_LDADD) "
        f"$(LIBS) -Wl{wraps} -o {WORK_FOLDER}/prefix/bin/opimport\n"))
    # The unwind rules say that each function has a frame pointer, and that main has no caller.
    code = {name: ".cfi_startproc\n.cfi_def_cfa rbp, 16\n.cfi_offset rbp, -16\n" +
            ".cfi_undefined rip\n" * (name == "main") + ".skip 256\n.cfi_endproc" for name in FUNCTIONS}
    put("app.s", '.file "app.c"\n.globl main\n' + "".join(
        f".{section}\n.type {name}, %{kind}\n{name}:\n{body}\n.size {name}, . - {name}\n"
        for section, kind, bodies in (("text", "function", code),
                                      ("data", "object", dict.fromkeys(VARIABLES, ".skip 64")))
        for name, body in bodies.items()))
    run("as", "app.s", "-o", "app.o")
    run("ld", "-z", "max-page-size=4096", "-z", "separate-code", "-e", "main", "--eh-frame-hdr", f"-Ttext={TEXT:#x}",
        f"-Tdata={DATA:#x}", f"--build-id=0x{BUILD_ID.hex()}", "app.o", "-o", APP)
    os.utime(APP, (DATE - 1000, DATE - 1000))


# ---- perf.data ----

class Recording(perfdata.Recording):
    """Of the app, with threads, CPUs, cgroups, tracepoints and switch records."""

    def __init__(self, *events, cpuid="AuthenticAMD,25,17,0", has_switches=False, formats=None):
        super().__init__(*events)
        self.texts.update({8: "Made-up CPU", 9: cpuid})
        self.build_ids[APP] = BUILD_ID
        self.has_switches, self.formats = has_switches, formats
        self.last = 0
        self.records = [self.kernel(KERNEL_TEXT), self.comm(PID, "app"),
                        self.mmap(PID, APP, TEXT, 0x1000, 0x1000)]

    def attr(self, event):
        data = bytearray(super().attr(event))
        data[43] |= 4 * (self.has_switches and event is self.events[0])  # context_switch
        return bytes(data)

    def features(self):
        def sized(text):
            return self.words(len(text)) + text.encode()

        found = super().features()
        if self.formats:
            found[1] = (b"\x17\x08Dtracing0.6\0" + self.pack("BBI", 0, 8, 4096) + b"header_page\0" +
                        sized("") + b"header_event\0" + sized("") +
                        self.pack("II", 0, len(self.formats)) +
                        b"".join(system.encode() + b"\0" + self.pack("I", 1) + sized(text)
                                 for system, text in self.formats))
        return dict(sorted(found.items()))

    def hit(self, event, time, chain, tid=PID, cpu=0, raw=b"", cgroup=0):
        """The chain is innermost first."""
        self.last = time
        kernel, user = [ip for ip in chain if ip >> 63], [ip for ip in chain if not ip >> 63]
        marked = [CONTEXT_KERNEL] * bool(kernel) + kernel + [CONTEXT_USER] * bool(user) + user
        raw = perfdata.padded(bytes(4) + raw)[4:]
        parts = ((CALLCHAIN, self.words(len(marked), *marked)), (RAW, self.pack("I", len(raw)) + raw),
                 (CGROUP, self.words(cgroup)))
        self.records.append(self.record(
            9, self.pack("QQIIQQQ", event.id, chain[0], PID, tid, START + time, cpu, event.period) +
            b"".join(data for field, data in parts if event.fields & field),
            KERNEL if kernel else USER))

    def note(self, kind, body, time, tid=PID, cpu=0, misc=USER):
        trailer = self.pack("IIQQQ", PID, tid, START + time, cpu, self.events[0].id)
        self.records.append(self.record(kind, body + trailer, misc))

    def name(self, time, tid, name):
        self.note(3, self.pack("II", PID, tid) + perfdata.text(name), time, tid)

    def task(self, kind, time, tid, cpu=0):
        self.note(kind, self.pack("4IQ", PID, PID, tid, PID, START + time), time, tid, cpu)

    def switch(self, how, time, tid, cpu):
        self.note(14, b"", time, tid, cpu, {"in": 0, "out": 1 << 13, "preempted": 3 << 13}[how])

    def load(self, *options):
        """The file is as old as its last record, to the second."""
        path = put("perf.data", self.file(self.records))
        os.utime(path, (DATE + self.last // SECOND,) * 2)
        opimport(*options, path)


FORK, EXIT = 7, 4


@sample
def cpu():
    clock = perfdata.Event("cpu-clock", type=1, fields=USUAL | CPU | CALLCHAIN | CGROUP, period=MS)
    module, vdso, anonymous = 0xffffffffc0000000, 0x7fff00000000, 0x7f0000000000

    def begin(start):
        made = Recording(clock)
        made.records += [made.mmap(2**32 - 1, "[made_fs]", module, 0x1000, misc=KERNEL),
                         made.mmap(PID, "[vdso]", vdso, 0x1000),
                         made.mmap(PID, "//anon", anonymous, 0x1000)]
        for number, path in enumerate(("/system.slice/web.service",
                                       f"/system.slice/docker-{'5eed' * 16}.scope"), 1):
            made.note(19, made.words(number) + perfdata.text(path), start)
        made.task(FORK, start, PID + 1)
        made.name(start, PID + 1, "worker")
        return made, itertools.count(start + MS, MS)

    made, times = begin(0)
    for step in range(240):  # enough stacks and offsets for their blocks to be compressed
        made.hit(clock, next(times), (LEAF + step, WORK + step, MAIN), cgroup=1)
    made.load("--separate-thread", "--separate-cpu")
    made, times = begin(120 * SECOND)
    for count, chain in ((50, (WORK, MAIN)), (40, (LOAD, MAIN)), (30, (KERNEL_TEXT + 16, WORK, MAIN)),
                         (20, (module + 16, WORK, MAIN)), (10, (vdso + 16, MAIN)),
                         (5, (anonymous + 16, MAIN))):
        for _ in range(count):
            made.hit(clock, next(times), chain, tid=PID + 1, cpu=1, cgroup=2)
    made.note(2, made.words(clock.id, 7), next(times))
    made.note(5, made.words(START + next(times), clock.id, clock.id), next(times))
    made.records.append(made.record(999))
    made.load("--append", "--separate-thread", "--separate-cpu")


@sample
def arcs():
    old, app = oprofile_files.Directory("old"), "{root}" + APP
    main, work, leaf = (address - 0x400000 for address in (MAIN, WORK, LEAF))
    old.add(app, app, [(leaf, 7), (work, 3)], mtime=DATE - 1000)
    old.add(app, app, [(oprofile_files.arc(main, work), 10), (oprofile_files.arc(work, leaf), 7)],
            callee=app, mtime=DATE - 1000)
    for path in old.path.rglob("*"):
        os.utime(path, (DATE, DATE))
    opimport("old")


# ---- sched ----

TRACEPOINTS = {"sched:sched_switch": ("prev_pid", "prev_state", "next_pid"),
               "sched:sched_waking": ("pid",),
               "syscalls:sys_enter_futex": ("uaddr", "op"), "syscalls:sys_exit_futex": (),
               "lock:contention_begin": ("lock_addr", "flags"), "lock:contention_end": ("lock_addr",),
               "syscalls:sys_enter_sched_yield": (), "syscalls:sys_exit_sched_yield": ()}


def trace_format(number, name):
    fields = ("common_pid", "common_flags", *TRACEPOINTS[name])
    system, event = name.split(":")
    return system, f"name: {event}\nID: {number}\nformat:\n" + "".join(
        f"\tfield:long {field};\toffset:{8 * at};\tsize:8;\tsigned:0;\n"
        for at, field in enumerate(fields))


@sample
def sched():
    fields = USUAL | CPU | CALLCHAIN
    clock = perfdata.Event("cpu-clock", type=1, fields=fields, period=MS)
    points = {name.split(":")[1]: perfdata.Event(name, number, number, 2, fields | RAW, period=1)
              for number, name in enumerate(TRACEPOINTS, 20)}
    made = Recording(clock, *points.values(), has_switches=True,
                     formats=[trace_format(*each) for each in enumerate(TRACEPOINTS, 20)])
    boss, worker, asleep, stopped, interrupt = PID, PID + 1, 1, 4, 8
    wait, kernel_lock, cpus = KERNEL_TEXT + 0x100, 0xffff888000001000, {}

    def trace(name, ms, tid, *values, flags=0, chain=(wait,)):
        made.hit(points[name], ms * MS, chain, tid, cpus[tid], made.words(tid, flags, *values))

    def enter(ms, tid, cpu):
        cpus[tid] = cpu
        made.switch("in", ms * MS, tid, cpu)

    def leave(ms, tid, state, *chain):
        trace("sched_switch", ms, tid, tid, state, 0, chain=(wait, *chain))
        made.switch("out" if state else "preempted", ms * MS, tid, cpus[tid])

    enter(0, boss, 0)
    made.task(FORK, 10 * MS, worker)
    made.name(11 * MS, worker, "worker")
    enter(12, worker, 1)
    trace("sys_enter_futex", 19, worker, BIG_LOCK, 0)
    leave(20, worker, asleep, WORK, MAIN)
    made.hit(clock, 40 * MS, (LEAF, MAIN), boss)
    trace("sched_waking", 50, boss, worker)
    enter(53, worker, 1)
    trace("sys_exit_futex", 54, worker)
    leave(60, boss, 0, MAIN)
    enter(64, boss, 0)
    trace("contention_begin", 69, worker, kernel_lock, 0)
    leave(70, worker, asleep, LEAF, MAIN)
    trace("sched_waking", 80, boss, worker, flags=interrupt)
    enter(81, worker, 1)
    trace("contention_end", 82, worker, kernel_lock)
    trace("sys_enter_sched_yield", 84, worker)
    leave(85, worker, 0, WORK, MAIN)
    enter(87, worker, 2)
    trace("sys_exit_sched_yield", 88, worker)
    leave(90, boss, asleep, LOAD, MAIN)
    trace("sched_waking", 101, worker, boss)
    enter(106, boss, 0)
    made.task(EXIT, 110 * MS, worker, 2)
    leave(120, boss, stopped, LOAD, MAIN)
    trace("sched_waking", 132, boss, boss, flags=interrupt)
    enter(138, boss, 0)
    leave(143, boss, asleep, LOAD, MAIN)
    made.name(150 * MS, boss, "app")
    made.load()


@sample
def sched_switches():
    made = Recording(perfdata.Event("dummy", config=9, type=1, fields=USUAL | CPU), has_switches=True)
    for ms, how in ((0, "in"), (10, "out"), (30, "in"), (35, "preempted"), (39, "in")):
        made.switch(how, ms * MS, PID, 0)
    made.note(2, made.words(made.events[0].id, 2), 45 * MS)
    for ms, how in ((50, "in"), (57, "out")):
        made.switch(how, ms * MS, PID, 0)
    made.load()


@sample
def sched_overflow():
    """The feature writes these rows only after 65,536 others, so a plug-in gives them."""
    run("gcc", "-shared", "-fPIC", "-Iprefix/include", HERE.parent / "programs/sched_rows.c",
        "-o", "sched_rows.so")
    opimport("--ext-path=.", put("rows", f"rows\nstatus {START} tracepoints 0\n"
                                 f"threads {START} 0 0 0 [overflow] - 0 10 20 30\n"
                                 f"waits {START} 0 0 [overflow] 0 - - 5 30 0\n"))


@sample
def spproto():
    stacks = spproto_files.sample(8, LEAF, WORK, MAIN) * 3 + spproto_files.sample(8, WORK, MAIN)
    full = spproto_files.sample(8, LOAD, *[WORK] * 23)  # which is taken to be truncated
    opimport("-x", f"spproto:image={APP}", put("capture", b"".join(
        [spproto_files.notification(spproto_files.STACKS, stacks + full),
         *spproto_files.capture()[1:]])))


# ---- ibs ----

IBS = {"op": perfdata.Event("ibs_op//", id=1, type=11, fields=USUAL | CPU | RAW),
       "fetch": perfdata.Event("ibs_fetch//", id=2, type=10, fields=USUAL | CPU | RAW)}


def bits(*numbers):
    return sum(1 << number for number in numbers)


@sample
def ibs():
    made, times = Recording(*IBS.values()), itertools.count(US, US)
    load, store, tlb_miss, miss, uncached, joined, l2_miss = (1 << n for n in (0, 1, 2, 7, 14, 16, 20))
    beyond, remote = miss | l2_miss, 1 << 4

    def take(unit, code, registers, thread=0):
        made.hit(IBS[unit], next(times), (code,), PID + thread, thread,
                 made.pack("I", 0xbff) + made.words(*registers))

    def op(code, data=0, source=0, data3=0, address=0, thread=0):
        take("op", code, (3 << 17, code, data, source, data3, address, 0, 0), thread)

    def access(code, kind, latency=0, source=0, address=0x7f0000000000, refill=0, thread=0):
        op(code, 0, source, kind | 1 << 17 | 4 << 22 | latency << 32 | refill << 48, address, thread)

    # The Nth level serves N loads.
    for count, served in enumerate((
            (0,), (miss, 14), (beyond, 48, 1), (beyond, 120, 2), (beyond, 288, 5 | remote),
            (beyond, 400, 3), (beyond, 704, 3 | remote), (uncached,), (beyond | joined, 30),
            (beyond, 800, 6), (beyond, 896, 1 << 6), (beyond, 960, 4 | 1 << 6), (beyond, 1024, 7),
            (beyond, 20)), 1):
        for _ in range(count):
            access(WORK, load | served[0], *served[1:])
    for refill in (20, 40):
        access(WORK, store | tlb_miss, refill=refill)
    for _, thread in itertools.product(range(20), (0, 1)):
        access(LEAF, load | store | beyond, 100, 2, COUNTERS + 8 * thread, thread=thread)
        access(LOAD, load | store | beyond, 160, 2, TOTAL, thread=thread)
    is_return, taken, mispredicted, branch = range(34, 38)
    for count, flags in ((6, (taken, mispredicted)), (13, ()), (1, (is_return, taken, mispredicted))):
        for _ in range(count):
            op(MAIN, bits(branch, *flags))
    op(MAIN, bits(38))  # its address is not valid
    done, l1, physical, l1_tlb, l2_tlb, l2, op_cache, l3 = 50, 51, 52, 55, 56, 58, 60, 61
    for latency, flags in ((3, ()), (30, (l1_tlb,)), (60, (done, physical, op_cache, l1)),
                           (810, (done, physical, op_cache, l1, l2, l3, l1_tlb, l2_tlb))):
        take("fetch", MAIN, (3 << 48 | bits(*flags) | latency << 32, MAIN, 0, 0))
    made.load()


@sample
def ibs_events():
    """Four generations have every event between them. The totals are reckoned apart from ext/ibs."""
    totals, files = collections.defaultdict(lambda: [0, 0]), []
    options = argparse.Namespace(seed=1, period=1000, stale=False, rand_en=False, cnt_ctl=False)
    for family, model, caps in ((0x10, 4, 0x1f), (0x15, 0x60, 0x7ff), (0x17, 0x31, 0x3ff),
                                (0x19, 0x11, 0xbff)):
        chip = make_ibs_perf_data.Cpu(family, model, caps)
        generator = make_ibs_perf_data.Generator(chip, options, WORK, WORK + 1)
        drawn = [draw() for _ in range(3000) for draw in (generator.op, generator.fetch)]
        made = Recording(*IBS.values(), cpuid=f"AuthenticAMD,{family},{model},0")
        for at, each in enumerate(drawn):
            made.hit(IBS[each.kind], at * US, (each.ip,),
                     raw=made.pack("I", caps) + made.words(*each.regs))
        files.append(put(f"{family}.data", made.file(made.records)))
        for name, figures in ibs_reckoning.reckon(chip, drawn)[0].items():
            totals[name] = [a + b for a, b in zip(totals[name], figures)]
    opimport(*files)
    put("oprofile_data/samples/current/totals.tsv",
        "".join(f"{name}\t{samples}\t{weight}\n" for name, (samples, weight) in totals.items()))


# ---- Agents; see player.c ----

class Agent:
    def __init__(self):
        self.lines, self.keys = [], {}

    def say(self, *words):
        self.lines.append(" ".join(map(str, words)))

    def key(self, *words):
        if words not in self.keys:
            self.keys[words] = len(self.keys) + 1
            self.say(words[0], self.keys[words], *words[1:])
        return self.keys[words]

    def at(self, time):
        self.say("time", START + time)

    def record(self, kind, layout, *values):
        self.say("record", kind, struct.pack(layout, *values).hex())

    def play(self, feature, **env):
        opimport("-x", feature, put("agent.script", "\n".join(self.lines)),
                 PLAY=feature.split(":")[0], **env)


@sample
def gpu():
    agent, tid, host = Agent(), PID + 1, 2**32 - 1
    (driver, runtime, marker, copy, kernel, migration, scratch, scheduling, code,
     external) = range(10)

    def span(kind, start, end, name=None, correlation=0, operation=0, domain=0, layout="", more=()):
        agent.record(kind, "4QIHH" + layout, START + start * US, START + end * US, correlation,
                     agent.key("text", name) if name else 0, tid, operation, domain, *more)

    def dispatch(start, end, name, correlation):
        span(kernel, start, end, name, correlation, layout="5Q6I",
             more=(START + (start - 300) * US, 7, 1024, 2, 3, 64, 2, 1, 1, 16, 512))

    def other(kind, operation, start, end, name=None, correlation=0, queued=0, queue=7, address=0,
              size=0, id=0, device=1, source=host):
        span(kind, start, end, name, correlation, operation, layout="5Q2I",
             more=(queued and START + queued * US, queue, address, size, id, device, source))

    agent.say("start", PID, APP)
    for correlation, caller in ((1, WORK), (2, LOAD), (3, LEAF)):
        agent.record(64, "2Q", correlation, agent.key("stack", caller, MAIN))
    span(marker, 0, 9000, "step", domain=4)
    span(marker, 50, 50, "mark", domain=11)
    span(runtime, 100, 200, "cudaLaunchKernel", 1)
    span(driver, 120, 180, "cuLaunchKernel", 1)
    span(runtime, 3000, 6000, "cudaMalloc")
    other(external, 0, 100, 100, correlation=1, id=42)
    other(copy, 2, 500, 1000, correlation=2, queued=300, size=4000)
    dispatch(1000, 3000, "_Z5scalePfi.kd", 1)
    dispatch(7000, 8000, "fill", 3)
    other(copy, 3, 8000, 8400, correlation=2, size=2000, device=host, source=1)
    other(copy, 4, 8400, 8500, correlation=2, size=1000, source=2)
    other(copy, 1, 4000, 4050, correlation=2, size=100, device=host)
    other(migration, 1, 3100, 3300, "prefetch", address=0x7000, size=8192, source=2)
    other(migration, 2, 3400, 3410, "write", address=0x7000)
    other(scratch, 1, 900, 950, size=65536)
    other(scratch, 2, 8500, 8520, size=65536)
    other(scheduling, 1, 4000, 4500, "suspend")
    other(scheduling, 2, 6700, 6900)
    for operation, time, name in ((1, 10, "file:///a.co"), (3, 20, "_Z5scalePfi.kd"),
                                  (2, 8900, "file:///a.co")):
        other(code, operation, time, time, name, address=0x9000, size=64, id=5)
    for time, function in ((3500, LOAD), (4500, LOAD), (5500, LOAD), (6500, LEAF)):
        agent.at(time * US)
        agent.say("sample", tid, agent.key("stack", function))
    agent.at(10 * MS)
    agent.say("stop", 0)
    agent.say("start", PID, APP)
    dispatch(20000, 24000, "_Z5scalePfi.kd", 0)
    agent.at(25 * MS)
    agent.say("stop", 1)
    agent.play("gpu")


@sample
def rocprof():
    opimport(put("1_results.json", json.dumps(rocprof_files.document())))


ALLOCATE, FREE, MAP, UNMAP, _, FAILURE = range(6)


@sample
def heap():
    """For ten seconds leaf leaks 1000 bytes a second, and work frees what it takes."""
    agent = Agent()
    leaker, tidy, table = (agent.key("stack", function, MAIN) for function in (LEAF, WORK, LOAD))
    agent.say("start", PID, APP)
    agent.record(ALLOCATE, "3Q2I", 0x1000, 5000, table, PID, 0)
    agent.record(ALLOCATE, "3Q2I", 0x2000, 64, 999, PID, 0)
    agent.record(FAILURE, "Q", 0)
    agent.record(MAP, "3Q2I", 0x100000, 0x4000, tidy, PID, 0)
    agent.record(UNMAP, "2Q2I", 0x100000, 0x1000, 0, 0)
    for second in range(10):
        agent.at(second * SECOND)
        agent.record(ALLOCATE, "3Q2I", 0x10000 + 0x1000 * second, 1000, leaker, PID, 0)
        agent.record(ALLOCATE, "3Q2I", 0x3000, 300, tidy, PID, 0)
        agent.record(FREE, "Q", 0x3000)
        agent.say("tick")
    agent.at(9 * SECOND + MS)
    agent.say("stop", 1)
    agent.play("mem:exact")


@sample
def mem_daemon():
    """For ten seconds a slab cache grows by ten objects a second, beside a sampled heap."""
    agent = Agent()
    agent.say("start", PID, APP)
    # So far above the interval, a sample stands for just its own block.
    agent.record(ALLOCATE, "3Q2I", 0x1000, 10**6, agent.key("stack", LOAD, MAIN), PID, 0)
    for second in range(10):
        folder = f"proc{second or ''}"
        put(f"{folder}/slabinfo", f"made_inode {10 * second + 10} 100 200 20 1 : tunables\n")
        put(f"{folder}/meminfo", "Slab: 100 kB\nVmallocUsed: 8 kB\n")
        agent.say("proc", folder)
        agent.at(second * SECOND)
        agent.say("tick")
    agent.say("stop", 0)
    agent.play("mem:heap,interval=1k,kernel", AS_DAEMON="yes")


def main():
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    if "MAKE_SAMPLES_IS_PRIVATE" not in os.environ:
        os.environ["MAKE_SAMPLES_IS_PRIVATE"] = "yes"
        os.execvp("unshare", ["unshare", *["--map-root-user"] * (os.geteuid() != 0), "--mount",
                              sys.executable, *sys.argv])
    build, output = (pathlib.Path(word).resolve() for word in sys.argv[1:3])
    run("mount", "-t", "tmpfs", "tmpfs", WORK_FOLDER)
    os.chdir(WORK_FOLDER)
    set_up(build)
    for name in sys.argv[3:] or SAMPLES:
        if (output / name).exists():
            print(f"{output / name} exists, and stays as it is")
            continue
        os.environ["SESSION_ID"] = name[::-1]
        SAMPLES[name]()
        shutil.copytree("oprofile_data/samples/current", output / name, copy_function=shutil.copyfile)
        (output / name).chmod(0o755)
        shutil.rmtree("oprofile_data")


if __name__ == "__main__":
    main()
