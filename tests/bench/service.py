"""What it costs to leave the daemon on. It watches a cgroup that holds only the workload.

Usage: make bench-service [B="[--seconds=N] [--processes=N] [WORKLOAD...] [-- OPROFILED-OPTION...]"]
"""
import argparse
import contextlib
import ctypes
import os
import pathlib
import re
import subprocess
import sys
import tempfile
import time

from measure import children

WORKLOADS = pathlib.Path(__file__).resolve().parents[1] / "workloads"
STEADY = {
    "split": "./split 3600",
    "interp.py": f"/usr/bin/python3 {WORKLOADS}/interp.py 3600",
    "churn.sh": f"sh {WORKLOADS}/churn.sh 1000000",
}
# The kernel's names are read once, when they are first needed. This sees to that.
IN_KERNEL = "timeout 3 sh -c 'while :; do /bin/true; done'"
MOST_PERCENT = 0.2
WARM_UP = 11  # seconds: two syncs, which read the first names and unwind rules
ROUNDS = 10


def family(pid):
    return [pid, *map(int, children(pid))]


def cpu_seconds(daemon):
    """Of the daemon, its helpers, and those that it has reaped."""
    fields = pathlib.Path(f"/proc/{daemon}/stat").read_text().rpartition(")")[2].split()
    seconds = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    for pid in family(daemon):
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
            seconds += time.clock_gettime(clock.value)
    return seconds


def private_kb(pid):
    found = re.search(r"RssAnon:\s*(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else 0


def watched_seconds(cgroup):
    return int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6


def within(cgroup, command):
    return subprocess.Popen(["sh", "-c", f"echo $$ >{cgroup}/cgroup.procs; {command}"],
                            stdout=subprocess.DEVNULL)


def cgroup_root():
    """None if there is no cgroup2 hierarchy that we may write to."""
    mounts = map(str.split, pathlib.Path("/proc/self/mounts").read_text().splitlines())
    root = next((fields[1] for fields in mounts if fields[2] == "cgroup2"), None)
    return pathlib.Path(root) if root and os.access(root, os.W_OK) else None


@contextlib.contextmanager
def new_cgroup(root):
    cgroup = root / f"opscope-bench-{os.getpid()}"
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        while "populated 1" in (cgroup / "cgroup.events").read_text():
            time.sleep(0.05)
        cgroup.rmdir()


@contextlib.contextmanager
def watching(root, options):
    """Gives a new cgroup, and the pid of a daemon that samples it."""
    with new_cgroup(root) as cgroup, tempfile.TemporaryDirectory(dir=".") as folder:
        control = ["opcontrol", f"--session-dir={folder}"]
        try:
            subprocess.run([*control, "--start", "--callgraph", f"--cgroup={cgroup}", *options],
                           check=True)
            yield cgroup, int(pathlib.Path(folder, "lock").read_text())
        finally:
            subprocess.run([*control, "--shutdown"], check=False)


def steady(name, cgroup, daemon, seconds):
    within(cgroup, IN_KERNEL).wait()
    for _ in range(2):
        within(cgroup, STEADY[name])
    time.sleep(WARM_UP)
    own, watched = cpu_seconds(daemon), watched_seconds(cgroup)
    time.sleep(seconds)
    own, watched = cpu_seconds(daemon) - own, watched_seconds(cgroup) - watched
    percent = 100 * own / watched
    print(f"{name:10} {own * 1e3:7.1f} ms for {watched:5.1f} s watched: {percent:.3f}%, "
          f"at most {MOST_PERCENT}%  {'met' if percent < MOST_PERCENT else 'MISSED'}", flush=True)


def brief(cgroup, daemon, processes):
    each, rows = processes // ROUNDS, []
    for turn in range(1, ROUNDS + 1):
        within(cgroup, f"seq {each} | xargs -n1 -P2 true").wait()
        rows.append((sum(map(private_kb, family(daemon))), len(os.listdir(f"/proc/{daemon}/fd"))))
        print(f"{turn * each:7} processes: {rows[-1][0]:6} kB private, {rows[-1][1]} descriptors",
              flush=True)
    early, late = rows[:ROUNDS // 2], rows[ROUNDS // 2:]
    level = all(max(row[i] for row in late) <= 1.1 * max(row[i] for row in early) for i in (0, 1))
    print(f"the second half's peaks are within 10% of the first's  {'met' if level else 'MISSED'}")


def main(arguments):
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--processes", type=int, default=100000)
    parser.add_argument("workloads", nargs="*", help=f"of {', '.join(STEADY)} and brief")
    options = parser.parse_args(arguments[:cut])
    root = cgroup_root()
    if not root:
        print("service: skipped: needs a writable cgroup2 hierarchy")
        return
    os.environ["DEBUGINFOD_URLS"] = ""
    with tempfile.TemporaryDirectory(prefix="opscope-bench-") as scratch:
        os.chdir(scratch)
        subprocess.run(["gcc", "-O2", "-g", "-pthread", WORKLOADS / "split.c", "-o", "split"],
                       check=True)
        for name in options.workloads or [*STEADY, "brief"]:
            with watching(root, arguments[cut + 1:]) as (cgroup, daemon):
                if name == "brief":
                    brief(cgroup, daemon, options.processes)
                else:
                    steady(name, cgroup, daemon, options.seconds)


if __name__ == "__main__":
    main(sys.argv[1:])
