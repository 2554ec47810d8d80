"""A long run with stacks, gpu, sched and mem, under process churn and attach, dump and report.

It fails unless the daemon's memory is level and every sample is accounted for.
Usage: make bench-soak [B="[--minutes=N] [--keep=DIR]"]
"""
import argparse
import collections
import contextlib
import itertools
import json
import math
import os
import pathlib
import re
import subprocess
import sys
import tempfile
import time

from service import cgroup_root, cpu_seconds, family, new_cgroup, private_kb, watched_seconds

BENCH = pathlib.Path(__file__).resolve().parent
PROGRAMS = BENCH.parent / "programs"
POCL = "/etc/OpenCL/vendors/pocl.icd"
SESSION = "--session-dir=session"
CLOCK, MARK = "cpu-clock", "syscalls:sys_enter_getsid"
BLOCK_BYTES, CHILD_BLOCKS, CHILD_MARKS = 1000, 10, 2  # as in soak_work.c
ROUND_SECONDS = 2
OPENCL_LIFE = 10  # rounds
# The wall clock gains 20 minutes this often, since only history of an hour's age is compacted.
STEP_SECONDS = 10
FOOTPRINT = "daemon's kB", "helpers' kB", "descriptors", "mappings"
WARM_UP = 120  # rounds: memory rises for about 90, as each kind of work is first done
MOST_GROWTH, MOST_SWING, MOST_CLOCK_ERROR = 0.1, 0.25, 0.05

# Other arguments than the last make the daemon load a feature anew.
FEATURES = {"gpu": ["gpu", "gpu", "gpu:lossless"],
            "sched": ["sched", "sched", "sched:sites"],
            "mem": ["mem:heap,exact", "mem:heap,exact", "mem:heap,exact,kernel"]}
# A detach empties a feature's tables, which would hide growth. So each stays on for these tenths.
LEFT_ON = {"gpu": (1, 2, 3), "sched": (4, 5, 6), "mem": (7, 8, 9)}
REPORTS = ["-l", "--view=threads", "--format=folded", "--view=gpu-kernels:stack", "--callgraph",
           "--view=memory", "--format=pprof", "--view=blocking", "--view=timeline", "--view=leaks",
           "--format=speedscope", "--view=gpu-queues", "--format=csv", "--view=runqueue",
           "--format=html"]
SPAN_TABLES = ["sched-swaps", "gpu-runtime-calls", "gpu-dispatches", "gpu-transfers", "gpu-code",
               "gpu-cpu-trail", "gpu-detaches"]


def run(*command, **more):
    result = subprocess.run([str(word) for word in command], capture_output=True, timeout=300,
                            text=True, errors="replace", **more)
    if result.returncode:
        sys.exit(f"{' '.join(result.args)} failed:\n{result.stderr}")
    return result.stdout


def control(*arguments, **more):
    return run("opcontrol", SESSION, *arguments, **more)


def report(*arguments):
    return json.loads(run("opreport", SESSION, "--format=json", *arguments))


def agents(features):
    return dict(line.split("=", 1) for line in control(f"--print-env={features}").splitlines())


class Worker:
    """A program in the cgroup that does a step for each line that it is given."""

    def __init__(self, cgroup, program, env):
        self.process = subprocess.Popen(
            [os.path.abspath(program)], env={**os.environ, **env}, text=True, bufsize=1,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            preexec_fn=lambda: (cgroup / "cgroup.procs").write_text("0"))
        self.do("nothing", 0)

    def begin(self, step, count):
        print(step, count, file=self.process.stdin)

    def wait(self):
        if self.process.stdout.readline() != "done\n":
            sys.exit(f"{self.process.args[0]} failed with status {self.process.wait()}")

    def do(self, step, count):
        self.begin(step, count)
        self.wait()

    def end(self):
        self.process.communicate()

    def switches(self):
        """The kernel's own count, once the program has gone to sleep."""
        proc = pathlib.Path(f"/proc/{self.process.pid}")
        while (proc / "syscall").read_text().startswith("running"):
            time.sleep(0.001)
        return sum(map(int, re.findall(r"ctxt_switches:\s*(\d+)", (proc / "status").read_text())))


class Soak:
    def __init__(self, cgroup):
        self.cgroup = cgroup
        self.known = collections.Counter()  # what the workloads did while it was to be recorded
        self.done = collections.Counter()
        self.attached = set()
        self.specs = {name: itertools.cycle(specs) for name, specs in FEATURES.items()}
        self.since = time.monotonic_ns()
        self.hasty = {**os.environ, "LD_PRELOAD": os.path.abspath("hasty_clock.so"),
                      "HASTY_SINCE": str(self.since), "HASTY_STEP": str(STEP_SECONDS * 10**9)}
        self.heap_agent = agents("mem")
        self.opencl_agent = {**agents("gpu"), "OCL_ICD_VENDORS": POCL, "POCL_CACHE_DIR": "pocl",
                             "POCL_WORK_GROUP_SPECIALIZATION": "0", "POCL_MAX_PTHREAD_COUNT": "2"}

    def start(self):
        self.worker, self.churner = (Worker(self.cgroup, "work", self.heap_agent) for _ in range(2))
        self.sleeper = Worker(self.cgroup, "work", {})
        self.opencl = Worker(self.cgroup, "cl_known", self.opencl_agent)
        self.opencl.do("launch", 1)  # which compiles the kernel
        self.unwatched = watched_seconds(self.cgroup)
        control("--start", "--callgraph", f"--cgroup={self.cgroup}", f"--event={CLOCK}:997hz",
                f"--event={MARK}", "--max-age=none", "--verbose=sfile,misc", env=self.hasty)
        self.daemon = int(pathlib.Path("session/lock").read_text())
        # Agents that are older than the daemon look for it only now and then.
        time.sleep(0.3)
        self.worker.do("allocate", 100)
        self.opencl.do("launch", 1)
        for name in FEATURES:
            self.attach(name)

    def attach(self, name):
        control(f"--attach={next(self.specs[name])}")
        self.attached.add(name)
        self.done["attaches"] += 1
        if name == "sched":
            self.known["switches"] -= self.sleeper.switches()

    def detach(self, name):
        if name == "sched":
            self.known["switches"] += self.sleeper.switches()
        control(f"--detach={name}")
        self.attached.remove(name)

    def expect(self, feature, what, count):
        self.known[what] += count * (feature in self.attached)

    def children(self, count):
        self.done["processes"] += count
        self.known["marks"] += count * CHILD_MARKS

    def known_work(self):
        self.worker.do("spin", 60)
        self.worker.do("mark", 10)
        self.known["marks"] += 10
        self.worker.do("allocate", 500)
        self.worker.do("spawn", 5)
        self.children(5)
        self.expect("mem", "blocks", 500 + 5 * CHILD_BLOCKS)
        self.sleeper.do("nap", 20)
        self.opencl.do("launch", 25)
        self.expect("gpu", "kernels", 25)

    def passing_binary(self, number):
        """One that was never seen before, and is deleted before the next sync."""
        path = pathlib.Path(f"passing-{number}")
        path.write_bytes(pathlib.Path("work").read_bytes() + bytes(number + 1))
        path.chmod(0o755)
        worker = Worker(self.cgroup, path, self.heap_agent)
        worker.do("spin", 5)
        worker.do("mark", 1)
        worker.end()
        path.unlink()
        self.known["marks"] += 1
        self.done["binaries"] += 1

    def look(self, number):
        control("--status", f"--format={('json', 'prometheus', 'text')[number % 3]}")
        control("--dump")
        if not run("opreport", SESSION, "--since=-2h", *REPORTS[number % len(REPORTS)].split(),
                   env=self.hasty):
            sys.exit(f"opreport {REPORTS[number % len(REPORTS)]} printed nothing")
        self.done["dumps and reports"] += 1

    def round(self, number, tenth):
        self.churner.begin("churn", 25)
        self.children(25)
        if number and number % OPENCL_LIFE == 0:
            self.opencl.end()
            self.opencl = Worker(self.cgroup, "cl_known", self.opencl_agent)
        name = list(FEATURES)[number % len(FEATURES)]
        if tenth not in LEFT_ON[name]:
            self.detach(name)
            self.known_work()
            self.attach(name)
        self.known_work()
        self.passing_binary(number)
        self.look(number)
        self.churner.wait()

    def footprint(self):
        """Of the daemon and its helpers. One of those may end while we look."""
        while True:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                pids = family(self.daemon)
                return (private_kb(self.daemon), sum(map(private_kb, pids[1:])),
                        sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids),
                        sum(pathlib.Path(f"/proc/{pid}/maps").read_text().count("\n")
                            for pid in pids))

    def finish(self):
        """Gives the daemon's last status."""
        for name in FEATURES:
            self.detach(name)
        for worker in self.worker, self.churner, self.sleeper, self.opencl:
            worker.end()
        self.watched = watched_seconds(self.cgroup) - self.unwatched
        control("--stop")
        self.own_cpu = cpu_seconds(self.daemon)
        status = json.loads(control("--status", "--format=json"))
        control("--shutdown")
        return status


def endure(soak, seconds):
    """Gives the least footprint in each tenth: a leak raises it, and a passing backlog does not."""
    start, numbers, tenths = time.monotonic(), itertools.count(), []

    def work(until, tenth):
        while True:
            due = time.monotonic() + ROUND_SECONDS
            soak.round(next(numbers), tenth)
            time.sleep(max(0, due - time.monotonic()))
            yield soak.footprint()
            if time.monotonic() > start + until:
                return

    list(itertools.islice(work(math.inf, None), WARM_UP))
    warm = time.monotonic() - start
    print("tenth", *(f"{name:>17}" for name in FOOTPRINT), " (least and most)")
    for tenth in range(10):
        seen = list(zip(*work(warm + (seconds - warm) * (tenth + 1) / 10, tenth)))
        tenths.append(list(map(min, seen)))
        print(f"{tenth + 1:5}", *(f"{min(each):10}{max(each):7}" for each in seen), flush=True)
    return tenths


def levels(tenths):
    own, helpers, *others = zip(*tenths)
    private = list(map(sum, zip(own, helpers)))
    for name, column in zip(("private kB", *FOOTPRINT[2:]), (private, *others)):
        early, late = sum(column[:5]) // 5, sum(column[5:]) // 5
        yield (late <= early * (1 + MOST_GROWTH) and max(column) <= column[0] * (1 + MOST_SWING),
               f"{name}: {early} in the first half and {late} in the second; "
               f"{column[0]} in the first tenth and {max(column)} in the highest")


def count_rows(table):
    return run("opreport", SESSION, f"--view=table:{table}", "--format=csv").count("\n") - 1


def accounts(soak, status):
    log = pathlib.Path("session/samples/oprofiled.log").read_text()
    whole = report("-l")
    events = {event["name"]: event for event in whole["events"]}
    lost, causes = collections.Counter(), collections.Counter()
    for loss in whole["losses"]:
        causes[loss["cause"]] += loss["count"]
        lost[loss["event"], loss["cause"]] += loss["count"]

    def equal(what, expected, found):
        return found == expected, f"{what}: {expected}; reported {found}"

    def within(what, expected, found, *of):
        """A feature's losses are records of any kind, so they only bound what is missing."""
        room = sum(count for (event, cause), count in lost.items()
                   if event in of and cause != "no mapping")
        return (0 <= expected - found <= room,
                f"{what}: {expected}; reported {found}, with {room} records lost")

    def rows(event, field="samples", **wanted):
        return sum(row[field] for row in whole["rows"]
                   if row["event"] == event and wanted.items() <= row.items())

    packs = sum(map(int, re.findall(r"made (\d+) packs", log)))
    yield packs > 0 and not whole["damage"], f"{packs} packs made, {len(whole['damage'])} damaged"
    for name in CLOCK, MARK:
        read = sum(map(int, re.findall(rf" {name}: (\d+) samples were read", log)))
        yield equal(f"{name} samples read from the kernel", read, rows(name))
    tables = run("opreport", SESSION, "--view=help")
    yield equal("spans made from the kernel's and the agents' records", status["spans"],
                sum(count_rows(table) for table in SPAN_TABLES if f"table:{table} " in tables))
    yield equal("losses that the daemon counted",
                dict(sorted((loss["cause"], loss["count"]) for loss in status["losses"])),
                dict(sorted(causes.items())))
    yield equal("malformed records", 0, causes["malformed"])

    overflow = lost[MARK, "buffer overflow"]
    yield (rows(MARK) + overflow == soak.known["marks"],
           f"getsid calls made: {soak.known['marks']}; reported {rows(MARK)} + {overflow} lost")
    stacks = run("opreport", SESSION, "--format=folded", f"event:{MARK}").splitlines()
    yield equal("of those, to be named and unwound from _start to mark", rows(MARK),
                sum(int(line.split()[-1]) for line in stacks if re.search(";_start;.*;mark;", line)))
    clock = events[CLOCK]
    seconds = clock["weight"] / 1e9 * (1 + lost[CLOCK, "buffer overflow"] / clock["samples"])
    yield (abs(seconds / soak.watched - 1) < MOST_CLOCK_ERROR,
           f"CPU seconds of the cgroup: {soak.watched:.2f}; reported or lost {seconds:.2f}")
    yield within("kernels launched", soak.known["kernels"], rows("gpu-time", symbol="first"),
                 "gpu-time")
    yield equal("of those, to be in --view=gpu-kernels", rows("gpu-time", symbol="first"),
                sum(row["calls"] for row in report("--view=gpu-kernels")["rows"]))
    blocks = rows("heap-allocated", symbol="allocate")
    yield within("blocks allocated", soak.known["blocks"], blocks, "heap-allocated")
    yield equal("their bytes, to be in --view=memory", blocks * BLOCK_BYTES,
                sum(row["lifetime_bytes"] for row in report("--view=memory")["rows"]
                    if row["tag"] == "allocate"))
    threads = report("--view=threads", f"tid:{soak.sleeper.process.pid}")["rows"]
    yield within("context switches of the sleeper", soak.known["switches"],
                 sum(row[why] for row in threads if row["name"] == "work"
                     for why in ("blocks", "preemptions", "yields")), "blocked-time")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--keep", metavar="DIR", help="leave the session in this empty folder")
    options = parser.parse_args()
    root = cgroup_root()
    if os.geteuid() or not root or not os.path.exists(POCL):
        sys.exit("the soak needs root, a cgroup2 hierarchy and pocl-opencl-icd")
    if options.minutes < 5:
        sys.exit("the first four minutes are a warm-up; give --minutes=5 or more")
    os.environ["DEBUGINFOD_URLS"] = ""
    with tempfile.TemporaryDirectory(prefix="opscope-bench-") as scratch, new_cgroup(root) as cgroup:
        os.chdir(options.keep or scratch)
        os.environ["HOME"] = os.getcwd()
        gcc = "gcc", "-O2", "-g", "-pthread", "-fno-optimize-sibling-calls", "-o"
        run(*gcc, "work", BENCH / "soak_work.c")
        run(*gcc, "cl_known", PROGRAMS / "cl_known.c", "-lOpenCL")
        run(*gcc, "hasty_clock.so", PROGRAMS / "hasty_clock.c", "-shared", "-fPIC")
        soak = Soak(cgroup)
        try:
            soak.start()
            tenths = endure(soak, options.minutes * 60)
            status = soak.finish()
        finally:
            subprocess.run(["opcontrol", SESSION, "--shutdown"], stderr=subprocess.DEVNULL)
        print(*(f"{count} {what}" for what, count in soak.done.items()),
              f"{status['session_bytes'] / 1e6:.1f} MB stored",
              f"{soak.own_cpu:.1f} s of the daemon's CPU", sep=", ")
        has_failed = False
        for holds, text in itertools.chain(levels(tenths), accounts(soak, status)):
            print("holds " if holds else "FAILED", text, flush=True)
            has_failed |= not holds
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
