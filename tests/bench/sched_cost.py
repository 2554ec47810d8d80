#!/usr/bin/env python3
"""What the sched feature costs on a storm of context switches, beside perf: sched_cost.py PREFIX"""
import os
import pathlib
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile

from bench import describe_machine

OPERF = f"{pathlib.Path(sys.argv[1]).resolve()}/bin/operf"
RUNS = int(os.environ.get("RUNS", 9))
# On one CPU, or it would measure how long an idle one takes to wake.
WORK = ["taskset", "-c", str(max(os.sched_getaffinity(0))),
        "bash", "-c", "perf bench sched pipe -l 100000; times"]
WITH_TRACEFS = ["unshare", "--mount", "sh", "-c",
                'mount -t tracefs none /sys/kernel/tracing; exec "$@"', "sh"]
TOOLS = {
    "bare": [],
    "perf sched record": [*WITH_TRACEFS, "perf", "sched", "record", "-o", "out/perf.data", "--"],
    "operf -x sched": [OPERF, "-d", "out", "-x", "sched"],
    "operf -x sched:summary": [OPERF, "-d", "out", "-x", "sched:summary"],
}


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run(tool):
    os.mkdir("out")
    before = children_cpu()
    result = subprocess.run([*tool, *WORK], capture_output=True, text=True, check=True)
    work = sum(60 * int(minutes) + float(seconds)
               for minutes, seconds in re.findall(r"(\d+)m([\d.]+)s", result.stdout))
    lost = re.search(r"(\d+) lost|lost (\d+) chunks", result.stderr)
    figures = {
        "wall": float(re.search(r"Total time: ([\d.]+)", result.stdout)[1]),
        "work": work,
        "own": children_cpu() - before - work,
        "bytes": sum(path.stat().st_size for path in pathlib.Path("out").rglob("*")
                     if path.is_file() and not path.is_symlink()),
        "lost": int(lost[1] or lost[2]) if lost else 0,
    }
    shutil.rmtree("out")
    return figures


def main():
    if os.geteuid() or not shutil.which("perf"):
        print("skipped the sched benchmark: it needs root and perf")
        return
    describe_machine()
    with tempfile.TemporaryDirectory(prefix="opscope-bench-") as scratch:
        os.chdir(scratch)
        rounds = [{name: run(tool) for name, tool in TOOLS.items()} for _ in range(RUNS)]
    medians = {name: {key: (sum if key == "lost" else statistics.median)(
        [each[name][key] for each in rounds]) for key in rounds[0][name]} for name in TOOLS}
    for name, got in medians.items():
        print(f"{name:24} wall {got['wall']:.3f} s, workload's CPU {got['work']:.3f} s, "
              f"own CPU {got['own']:.3f} s, {got['bytes'] / 1e6:6.2f} MB, {got['lost']} lost")
    ours, theirs = medians["operf -x sched"], medians["perf sched record"]
    for target, is_met in (("no more slowdown than perf", ours["work"] <= theirs["work"]),
                           ("a twentieth of its bytes", 20 * ours["bytes"] <= theirs["bytes"]),
                           ("nothing lost", not ours["lost"])):
        print(f"{target}: {'met' if is_met else 'MISSED'}")


if __name__ == "__main__":
    main()
