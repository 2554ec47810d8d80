#!/usr/bin/env python3
"""Runs the benchmarks of table.py, and prints each median beside its rival's and its target."""
import argparse
import collections
import json
import os
import pathlib
import platform
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile

import measure
from table import BENCHMARKS, WORKLOADS

TESTS = pathlib.Path(__file__).resolve().parents[1]

# Label, unit and the unit's size.
METRICS = {
    "samples": ("samples", "", 1),
    "rate": ("records/s", "", 1),
    "lost": ("lost", "", 1),
    "record_cpu": ("CPU a record", "ns", 1e-9),
    "record_size": ("bytes a record", "B", 1),
    "cpu": ("own CPU", "ms", 1e-3),
    "wall": ("elapsed", "ms", 1e-3),
    "work_wall": ("workload time", "ms", 1e-3),
    "work_cpu": ("workload CPU", "ms", 1e-3),
    "stored": ("stored", "kB", 1e3),
    "report": ("report time", "ms", 1e-3),
    "report_cpu": ("report CPU", "ms", 1e-3),
    "total_cpu": ("with report", "ms", 1e-3),
    "resident": ("peak resident", "MB", 1e6),
    "private": ("peak private", "MB", 1e6),
}
ROW = "{:12} {:14} {:>12} {:>6} {:>8} {:>12} {:>7} {:>10}  {}"


def expand(template, workload):
    command = WORKLOADS[workload].format(workloads=shlex.quote(str(TESTS / "workloads")))
    return shlex.split(template.format(workload=measure.metered(command)))


def run_tool(tool, workload):
    folder = pathlib.Path("run")
    folder.mkdir()
    os.chdir(folder)
    figures, messages = measure.run(expand(tool.run, workload))
    figures["stored"] = sum(path.stat().st_size for path in pathlib.Path().rglob("*")
                            if path.is_file())
    if counts := re.findall(r"(\d[\d,]*) samples", messages):
        figures["samples"] = int(counts[-1].replace(",", ""))
    if written := re.search(r"(\d+) records, (\d+) a second", messages):
        report = json.loads(subprocess.check_output(["opreport", "--format=json"]))
        figures.update(rate=int(written[2]), record_cpu=figures["cpu"] / int(written[1]),
                       record_size=figures["stored"] / int(written[1]),
                       lost=sum(loss["count"] for loss in report["losses"]))
    if tool.report:
        report = measure.run(shlex.split(tool.report), watch_memory=False)[0]
        figures.update(report=report["wall"], report_cpu=report["cpu"],
                       total_cpu=figures["cpu"] + report["cpu"])
    os.chdir("..")
    shutil.rmtree(folder)
    return figures


def collect(benchmark, workload, runs):
    """Tools take turns, and turns at going first. Round 0 only warms the caches."""
    results = collections.defaultdict(list)
    names = [name for name, tool in benchmark.tools.items() if shutil.which(tool.run.split()[0])]
    if benchmark.prepare:
        measure.run(expand(benchmark.prepare, workload), watch_memory=False)
    for turn in range(runs + 1):
        for name in names[::-1] if turn % 2 else names:
            for metric, value in run_tool(benchmark.tools[name], workload).items():
                results[name, metric] += [value] if turn else []
    return results


def show(metric, value):
    _, unit, size = METRICS[metric]
    return f"{value / size:.{1 if unit else 0}f} {unit}".rstrip()


def judge(target, workload, results):
    """Prints a target's row, and gives its verdict."""
    rival = target.of or "perf"
    runs, theirs = results["opscope", target.metric], results[rival, target.metric]
    ours = statistics.median(runs)
    ratio = ours / statistics.median(theirs) if theirs else None
    held = ratio if target.of else ours
    if target.most is None:
        goal = verdict = ""
    else:
        goal = f"{target.most:.3f}" if target.of else show(target.metric, target.most)
        verdict = f"needs {rival}" if held is None else "met" if held <= target.most else "MISSED"
    print(ROW.format(workload, METRICS[target.metric][0], show(target.metric, ours),
                     f"{(max(runs) - min(runs)) / (ours or 1):.0%}", rival,
                     show(target.metric, statistics.median(theirs)) if theirs else "-",
                     f"{ratio:.3f}" if theirs else "-", goal, verdict).rstrip(), flush=True)
    return verdict


def set_up(scratch, prefix):
    """HOME moves too, since perf keeps copies of binaries there, and we the kernel's symbols."""
    os.environ.pop("XDG_CACHE_HOME", None)
    prefix = os.path.abspath(prefix)
    os.environ.update(PATH=f"{scratch}:{prefix}/bin:{os.environ['PATH']}",
                      HOME=scratch, DEBUGINFOD_URLS="")
    os.chdir(scratch)
    for source, name in [("bench/meter.c", measure.METER), ("workloads/split.c", "split"),
                         ("workloads/allocs.c", "allocs")]:
        subprocess.run(["gcc", "-O2", "-g", "-pthread", TESTS / source, "-o", name], check=True)
    subprocess.run(["gcc", "-O2", "-g", TESTS / "bench/gpu_records.c", "-o", "gpu_records",
                    f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib",
                    "-lopagent"], check=True)


def describe_machine():
    model = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())
    perf = subprocess.getoutput("perf --version") if shutil.which("perf") else "no perf"
    print(f"{os.cpu_count()} x {model[1] if model else platform.machine()}, "
          f"Linux {platform.release()}, {perf}, load {os.getloadavg()[0]:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", required=True, help="the installation to measure")
    parser.add_argument("--runs", type=int, default=5, choices=range(1, 100), metavar="N")
    parser.add_argument("--benchmark", action="append", choices=[b.name for b in BENCHMARKS])
    parser.add_argument("--workload", action="append", choices=WORKLOADS)
    options = parser.parse_args()

    verdicts = collections.Counter()
    with tempfile.TemporaryDirectory(prefix="opscope-bench-") as scratch:
        set_up(scratch, options.prefix)
        describe_machine()
        for benchmark in BENCHMARKS:
            if options.benchmark and benchmark.name not in options.benchmark:
                continue
            print(f"\n{benchmark.name}: {benchmark.title}; medians of {options.runs} runs")
            print(ROW.format("workload", "metric", "opscope", "range", "against", "", "ratio",
                             "at most", "").rstrip())
            for workload in benchmark.workloads:
                if options.workload and workload not in options.workload:
                    continue
                results = collect(benchmark, workload, options.runs)
                verdicts.update(judge(target, workload, results) for target in benchmark.targets
                                if not target.only or workload in target.only)
    print(f"\n{verdicts['met']} targets met, {verdicts['MISSED']} missed")


if __name__ == "__main__":
    try:
        main()
    except measure.Failed as failure:
        sys.exit(str(failure))
