"""How the cost of collecting and of reporting grows with ten times the data.

Usage: make bench-growth [B="[--runs=N] [--keep=DIR] [AXIS...]"]
"""
import argparse
import json
import os
import pathlib
import shlex
import shutil
import statistics
import sys
import tempfile

import measure
from soak import BENCH, MARK, POCL, PROGRAMS, run

# What the workload is given, and its number of samples at 1x.
AXES = {
    "samples": ("marks {0} 1000", 20000),
    "stacks": ("marks {0} {0}", 10000),
    "processes": ("processes {0}", 400),
    "binaries": ("binaries {0} copies", 100),
}
HOURS = 24
REPORTS = ["-l", "--format=folded"]
VIEWS = ["--view=threads", "--view=blocking", "--view=runqueue", "--view=memory", "--view=leaks",
         "--view=gpu-kernels", "--view=timeline"]
FEATURED = """printf 'spawn 3\\nnap 5\\nchurn 2\\nallocate 10\\nspin 20\\n' | ./work
              echo launch 5 | ./cl_known"""


def collect(axis, size, session):
    """The collector goes before the workload on their one CPU, so that nothing is lost."""
    words = AXES[axis][0].format(size)
    apart = "--separate-thread" * (axis == "processes")  # or they would all be the same data
    figures, _ = measure.run(shlex.split(
        f"taskset -c {min(os.sched_getaffinity(0))} chrt -f 1 operf --session-dir={session} -g "
        f"--stack-size=12k --cpu-buffer-size=1000 {apart} -e {MARK}:1:0:0:1 " +
        measure.metered(f"chrt -o 0 ./maze {words}")))
    found = json.loads(run("opreport", f"--session-dir={session}", "--format=json"))["events"]
    if sum(event["samples"] for event in found) != size:
        sys.exit(f"maze {words} made {size} samples, but the report has {found}")
    return figures["cpu"], figures["private"]


def alone(*command):
    """Of a command without helpers, whose peak the kernel keeps for us."""
    measure.run(shlex.split(measure.metered(shlex.join(command))), watch_memory=False)
    cpu, _, peak = map(int, measure.cpu_file().read_text().split())
    return cpu / 1e6, peak * 1024


def steps(axis, factor, session):
    """Gives the name, CPU seconds and bytes of each."""
    shutil.rmtree(session, ignore_errors=True)
    if axis == "history":
        yield "store", *alone("repeat", session, str(HOURS * factor), "featured/samples/current")
        reports = [*REPORTS, *VIEWS, *(f"--since=-1h {each}" for each in ["-l", *VIEWS])]
    else:
        yield "collect", *collect(axis, AXES[axis][1] * factor, session)
        reports = REPORTS
    for words in reports:
        yield words, *alone("opreport", f"--session-dir={session}", *words.split())


def compare(axis, runs, sessions):
    figures = {}
    for _ in range(runs):
        for factor in 1, 10:
            for name, *pair in steps(axis, factor, f"{sessions}/{axis}-{factor}"):
                figures.setdefault(name, {1: [], 10: []})[factor].append(pair)
    for factor in 1, 10:
        shutil.rmtree(f"{sessions}/{axis}-{factor}")
    for name, by_factor in figures.items():
        times, sizes = zip(*(zip(*pairs) for pairs in by_factor.values()))
        small, large = map(statistics.median, times)
        spread = max((max(each) - min(each)) / statistics.median(each) for each in times)
        print(f"{axis:10}{name:32}{small * 1e3:8.1f}{large * 1e3:9.1f}{large / small:7.1f}"
              f"{spread:7.0%}", *(f"{statistics.median(each) / 1e6:7.1f}" for each in sizes),
              " met" if large <= 10 * small else " MISSED", flush=True)


def prepare():
    if os.path.exists("featured"):
        return
    run("gcc", "-O2", BENCH / "maze.c", "-o", "maze")
    run("gcc", "-O2", BENCH / "meter.c", "-o", measure.METER)
    program = pathlib.Path("maze").read_bytes()
    os.makedirs("copies", exist_ok=True)
    for number in range(10 * AXES["binaries"][1]):
        path = pathlib.Path(f"copies/{number}")
        path.write_bytes(program + bytes(number))  # a binary is known by build-id and size
        path.chmod(0o755)
    run("gcc", "-O2", BENCH / "soak_work.c", "-o", "work")
    run("gcc", "-O2", "-pthread", PROGRAMS / "cl_known.c", "-o", "cl_known", "-lOpenCL")
    os.environ.update(OCL_ICD_VENDORS=POCL, POCL_CACHE_DIR="pocl", POCL_MAX_PTHREAD_COUNT="2")
    run("sh", "-c", FEATURED)  # which compiles the kernel
    run("operf", "--session-dir=featured", "-g", "-xgpu", "-xsched", "-xmem:heap", "sh", "-c",
        FEATURED)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--keep", metavar="DIR", help="keep the programs there, and use them again")
    parser.add_argument("axes", nargs="*", help=f"of {', '.join(AXES)} and history")
    options = parser.parse_args()
    if os.geteuid() or not os.path.exists(POCL):
        sys.exit("this needs root and pocl-opencl-icd")
    # On a disk, most of the time would go to waiting for flushes.
    with tempfile.TemporaryDirectory(prefix="opscope-bench-") as scratch, \
            tempfile.TemporaryDirectory(prefix="opscope-bench-", dir="/dev/shm") as sessions:
        os.chdir(options.keep or scratch)
        os.environ.update(DEBUGINFOD_URLS="", HOME=os.getcwd(),
                          PATH=f"{os.environ['PATH']}:{os.getcwd()}")
        prepare()
        print(f"{'':42}   ms at 1x and 10x  ratio  range  MB at 1x and 10x  at most 10")
        for axis in options.axes or [*AXES, "history"]:
            compare(axis, options.runs, sessions)


if __name__ == "__main__":
    main()
