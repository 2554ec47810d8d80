"""The rate at which one daemon falls behind a made-up machine of 256 CPUs, with stacks.

Usage: make bench-many-cpus [B="[--samples=N] [--keep=DIR] [WORKLOAD...]"]
"""
import argparse
import json
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile

BENCH = pathlib.Path(__file__).resolve().parent
WORKLOADS = BENCH.parent / "workloads"
# The rate in Hz, and the command. A fast rate gives many stacks soon, but would make the brief
# processes of a build seem long.
RECORDINGS = {
    "maze": (10000, ["./maze", "spin", "2"]),
    "interp.py": (10000, ["/usr/bin/python3", WORKLOADS / "interp.py", "2"]),
    "churn.sh": (1000, ["sh", WORKLOADS / "churn.sh", "60"]),
}
ROUND = 256 * 16  # samples, as in many_cpus.c
TARGET = 256000


def run(*command):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(result.args)} failed:\n{result.stderr}")
    return result


def record(name):
    rate, command = RECORDINGS[name]
    with open(f"{name}.data", "wb") as file:
        subprocess.run(["perf", "record", "-q", "-o", "-", "-e", "cpu-clock", f"-c{10**9 // rate}",
                        "--call-graph=dwarf,32768", "-m32M", "-kmonotonic",
                        "--", "sh", "-c", 'exec "$@" >/dev/null', "sh", *command], stdout=file,
                       check=True, preexec_fn=lambda: os.sched_setaffinity(
                           0, [min(os.sched_getaffinity(0))]))


def replay(name, samples, session):
    result = run("many_cpus", f"{name}.data", samples // ROUND, session)
    loop, everything = zip(*(map(int, line.split()) for line in result.stdout.splitlines()))
    played = int(result.stderr.split()[-2])
    report = json.loads(run("opreport", f"--session-dir={session}", "--format=json").stdout)
    reported = sum(event["samples"] for event in report["events"])
    folded = run("opreport", f"--session-dir={session}", "--format=folded")
    stacks = [line.rsplit(" ", 1) for line in folded.stdout.splitlines()]

    def mean(measure):
        return (sum(measure(stack) * int(weight) for stack, weight in stacks) /
                sum(int(weight) for _, weight in stacks))

    own = statistics.median(loop)
    others = statistics.median(both - one for one, both in zip(loop, everything))
    rate = 1e9 / max(own, others)
    whole = mean(lambda stack: "[truncated]" not in stack)
    # A stack that is given up costs less.
    verdict = f"VOID\n{folded.stderr}" if whole < 0.95 else "met" if rate >= TARGET else "MISSED"
    print(f"{name:10} {len(stacks):7} {mean(lambda stack: stack.count(';')):6.1f} "
          f"{whole:6.1%} {own:8.0f} "
          f"{(max(loop) - min(loop)) / own:6.0%} {others:9.0f} {rate:10,.0f}  {verdict}", flush=True)
    if reported != played:
        sys.exit(f"{played} samples were played, but {reported} reported")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1500000)
    parser.add_argument("--keep", metavar="DIR", help="keep the recordings there, and use them again")
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(RECORDINGS)}")
    options = parser.parse_args()
    if not shutil.which("perf"):
        sys.exit("the recordings are made with perf, which is not installed")
    os.environ["DEBUGINFOD_URLS"] = ""
    print(f"workload    stacks  depth  whole  loop ns  range  other ns  samples/s  at least {TARGET:,}")
    with tempfile.TemporaryDirectory(prefix="opscope-bench-") as scratch:
        os.chdir(options.keep or scratch)
        os.environ["HOME"] = os.getcwd()
        if not os.path.exists("maze"):
            run("gcc", "-O2", BENCH / "maze.c", "-o", "maze")
        for name in options.workloads or RECORDINGS:
            if not os.path.exists(f"{name}.data"):
                record(name)
            with tempfile.TemporaryDirectory(prefix="opscope-bench-", dir="/dev/shm") as session:
                replay(name, options.samples, session)
            if not options.keep:
                os.unlink(f"{name}.data")


if __name__ == "__main__":
    main()
