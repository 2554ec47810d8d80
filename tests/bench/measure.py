"""What a command costs, with all of its threads and helper processes but without its workload."""
import contextlib
import ctypes
import os
import pathlib
import re
import select
import shlex
import shutil
import tempfile
import time

PR_SET_CHILD_SUBREAPER = 36
POLL_SECONDS = 0.005
METER = "bench-meter"  # the name of meter.c's program, which every workload runs under


class Failed(Exception):
    pass


def cpu_file():
    return pathlib.Path(shutil.which(METER)).with_suffix(".cpu")


def metered(command):
    """Marks a command as the workload, whose cost is not the profiler's."""
    return f"{METER} {shlex.quote(str(cpu_file()))} {command}"


def children(pid):
    for task in os.listdir(f"/proc/{pid}/task"):
        with open(f"/proc/{pid}/task/{task}/children") as file:
            yield from file.read().split()


def memory(parent):
    """Bytes of the processes below @parent: the sum of their peaks, and what is private now."""
    resident = private = 0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for pid in children(parent):
            with open(f"/proc/{pid}/status") as file:
                status = dict(re.findall(r"^(Name|VmHWM|RssAnon):\s*(\S+)", file.read(), re.M))
            if status["Name"] == METER or "VmHWM" not in status:
                continue
            below = memory(pid)
            resident += int(status["VmHWM"]) * 1024 + below[0]
            private += int(status["RssAnon"]) * 1024 + below[1]
    return resident, private


def reap_all():
    """The CPU seconds of every child, and of any helper that its parent left behind."""
    seconds = 0
    with contextlib.suppress(ChildProcessError):
        while True:
            usage = os.wait4(-1, 0)[2]
            seconds += usage.ru_utime + usage.ru_stime
    return seconds


def run(command, watch_memory=True):
    """Gives the figures of one run in the current folder, and what it wrote to stderr."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    cpu_file().write_text("")
    figures = {"resident": 0, "private": 0}
    with tempfile.TemporaryFile("w+", errors="replace") as errors:
        start = time.perf_counter()
        pid = os.posix_spawnp(command[0], command, os.environ, file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, errors.fileno(), 2)])
        ended = os.pidfd_open(pid)
        while not select.select([ended], [], [], POLL_SECONDS if watch_memory else None)[0]:
            for name, size in zip(("resident", "private"), memory(os.getpid())):
                figures[name] = max(figures[name], size)
        figures["wall"] = time.perf_counter() - start
        os.close(ended)
        result = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        all_cpu = reap_all()
        figures["work_cpu"], figures["work_wall"] = (
            int(word) / 1e6 for word in cpu_file().read_text().split()[:2] or (0, 0))
        figures["cpu"] = all_cpu - figures["work_cpu"]
        errors.seek(0)
        text = errors.read()
    if result.si_status:
        raise Failed(f"{shlex.join(command)} failed:\n{text}")
    return figures, text
