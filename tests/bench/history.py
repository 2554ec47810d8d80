#!/usr/bin/env python3
"""The size of a simulated day, and how long an hour of a simulated month takes to report."""
import argparse
import json
import os
import pathlib
import resource
import statistics
import subprocess
import tempfile
import time

WORKLOADS = pathlib.Path(__file__).resolve().parents[1] / "workloads"
# Sampled fast, so that seconds give about as many samples as ten minutes at the daemon's rate.
RECORDINGS = {
    "python": ["/usr/bin/python3", WORKLOADS / "interp.py", "3"],
    "processes": ["sh", WORKLOADS / "churn.sh", "30"],
    "compiler": ["sh", "-c", 'for f in "$0"/*.c; do gcc -O2 -g -c "$f" -o /dev/null; done; true',
                 WORKLOADS],
}
HOURS_AGO = [1, 2, 3, 12, 24, 48, 100, 168, 200, 400, 719]
REPORTS = {"symbols": ["-l"], "call graph": ["--callgraph"], "timeline": ["--view=timeline"]}


def run(*command):
    return subprocess.run([str(word) for word in command], check=True, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout


def simulate(name, days, fine_hours):
    *sources, last = run("simulate", name, days, fine_hours,
                         *(f"{each}/samples/current" for each in RECORDINGS)).splitlines()
    words = last.split()
    figures = dict(zip(words[::2], map(int, words[1::2])))
    size = sum(file.stat().st_size for file in pathlib.Path(name, "samples/current").iterdir())
    report = json.loads(run("opreport", f"--session-dir={name}", "--format=json"))
    found = sum(event["samples"] for event in report["events"])
    print(*sources, sep="\n")
    print(f"{name}: {size / 1e6:.1f} MB, {figures['peak'] / 1e6:.1f} MB before a compaction; "
          f"{found} samples of {figures['samples']}; "
          f"{figures['compaction_ms'] / 1000:.1f} s of CPU to compact", flush=True)
    return figures["end"]


def time_report(*arguments):
    """Median milliseconds, elapsed and of CPU."""
    def clocks():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    runs = []
    for _ in range(3):
        before = clocks()
        run("opreport", "--session-dir=month", *arguments)
        runs.append([1000 * (now - then) for now, then in zip(clocks(), before)])
    return [statistics.median(column) for column in zip(*runs)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["day", "month"])
    parser.add_argument("--keep", metavar="DIR", help="leave the sessions there")
    options = parser.parse_args()
    only = options.only
    # On a disk, most of the time would go to flushing some 20,000 syncs.
    with tempfile.TemporaryDirectory(prefix="opscope-bench-", dir="/dev/shm") as scratch:
        os.chdir(options.keep or scratch)
        for name, command in RECORDINGS.items():
            run("operf", f"--session-dir={name}", "--callgraph", "--event=cpu-clock:10000hz",
                *command)
        if only != "month":
            simulate("day", 1, 24)
        if only == "day":
            return
        end = simulate("month", 30, 3)
        for ago in HOURS_AGO:
            hour = [f"--since=@{end - ago * 3600}", f"--until=@{end - (ago - 1) * 3600}"]
            print(f"{ago:4} hours ago:", "; ".join(
                "{} {:.0f} ms ({:.0f} of CPU)".format(name, *time_report(*words, *hour))
                for name, words in REPORTS.items()), flush=True)


if __name__ == "__main__":
    main()
