#!/usr/bin/env python3
"""Runs the unit and end-to-end tests side by side, and adds up their test cases.

`make check` calls this. A selection is a file's name, test_table or just table, and for an
end-to-end file may go on with :PATTERN to pick the tests whose names contain it. With !NAME,
all files but that one run.
"""
import argparse
import concurrent.futures
import dataclasses
import json
import os
import pathlib
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
import unittest

TESTS = pathlib.Path(__file__).resolve().parent
FILE_TIMEOUT = 900


@dataclasses.dataclass
class Outcome:
    passed: int = 0
    failed: list = dataclasses.field(default_factory=list)  # of names
    skipped: list = dataclasses.field(default_factory=list)  # of (name, reason)


class CaseResult(unittest.TextTestResult):
    """Counts a test once, however many of its subtests fail or are skipped."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.passed = 0

    def addSuccess(self, test):
        super().addSuccess(test)
        self.passed += 1

    def outcome(self):
        bad = [test for test, _ in self.errors + self.failures] + self.unexpectedSuccesses
        failed = dict.fromkeys(getattr(test, "test_case", test).id() for test in bad)
        skipped = [(test.id(), reason) for test, reason in self.skipped]
        skipped += [(test.id(), "expected to fail") for test, _ in self.expectedFailures]
        return Outcome(self.passed, list(failed), skipped)


def run_module(name, pattern, results):
    """The child's side of an end-to-end file."""
    sys.path.insert(0, str(TESTS / "e2e"))
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*"]
    runner = unittest.TextTestRunner(verbosity=0, resultclass=CaseResult)
    outcome = runner.run(loader.loadTestsFromName(name)).outcome()
    pathlib.Path(results).write_text(json.dumps(dataclasses.asdict(outcome)))


class EndToEnd:
    def __init__(self, source):
        self.source = source
        self.pattern = ""

    def command(self, results):
        return [sys.executable, "-B", __file__, "--child", self.source.stem, self.pattern, results]

    @staticmethod
    def parse(text):
        return Outcome(**json.loads(text))


class Unit:
    def __init__(self, source, program):
        self.source = source
        self.program = program

    def command(self, results):
        if not self.program:
            return ["sh", "-c", "echo 'It is not in check_PROGRAMS.'; exit 1"]
        return ["env", f"CK_TAP_LOG_FILE_NAME={results}", self.program]

    def parse(self, text):
        outcome = Outcome()
        for verdict, test, message in re.findall(r"^(ok|not ok) \d+ - .*?:(\w+): (.*)", text, re.M):
            name = f"{self.source.stem}.{test}"
            if verdict == "ok":
                outcome.passed += 1
            elif message.startswith("skipped: "):
                outcome.skipped.append((name, message.removeprefix("skipped: ")))
            else:
                outcome.failed.append(name)
        return outcome


class Runner:
    def __init__(self):
        self.running = set()

    def execute(self, command, log):
        """Gives the command a process group, so that one that hangs can be ended whole.
        Returns its status and the processor time that it and its children took."""
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                              start_new_session=True) as process:
            self.running.add(process.pid)
            guard = threading.Timer(FILE_TIMEOUT, os.killpg, (process.pid, signal.SIGKILL))
            guard.daemon = True
            guard.start()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            guard.cancel()
            self.running.remove(process.pid)
        return process.returncode, usage.ru_utime + usage.ru_stime

    def run(self, job):
        start = time.monotonic()
        with tempfile.NamedTemporaryFile() as results, tempfile.TemporaryFile() as log:
            status, busy = self.execute(job.command(results.name), log)
            text = results.read().decode(errors="replace")
            log.seek(0)
            output = log.read().decode(errors="replace")
        seconds = time.monotonic() - start
        if seconds >= FILE_TIMEOUT:
            status = f"still running after {FILE_TIMEOUT} s"
        outcome = job.parse(text) if text else Outcome()
        if not outcome.failed and status != 0:
            outcome.failed.append(f"{job.source.stem} (exit status: {status})")
        if outcome == Outcome():
            outcome.failed.append(f"{job.source.stem} (it ran no test)")
        return job, outcome, output, f"{seconds:6.1f} s, {busy:5.1f} s of CPU"

    def results(self, jobs, width):
        with concurrent.futures.ThreadPoolExecutor(width) as pool:
            futures = [pool.submit(self.run, job) for job in jobs]
            try:
                for future in concurrent.futures.as_completed(futures):
                    yield future.result()
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                for group in list(self.running):
                    os.killpg(group, signal.SIGINT)


def find_jobs(programs):
    """Long end-to-end files come first, so that short ones fill the gaps at the end."""
    built = {pathlib.Path(program).name: os.path.abspath(program) for program in programs}
    sources = sorted(TESTS.glob("e2e/test_*.py"), key=lambda path: -path.stat().st_size)
    return [EndToEnd(source) for source in sources] + \
           [Unit(source, built.get(source.stem)) for source in sorted(TESTS.glob("unit/test_*.c"))]


def select(jobs, selections):
    chosen, unwanted = {}, set()
    for selection in selections:
        file, _, pattern = selection.removeprefix("!").partition(":")
        name = "test_" + pathlib.Path(file).stem.removeprefix("test_")
        found = [job for job in jobs
                 if job.source.stem == name and (isinstance(job, EndToEnd) or not pattern)]
        if not found:
            sys.exit(f"'{selection}' selects no test; name a file of tests/unit or tests/e2e")
        if selection.startswith("!"):
            unwanted.update(found)
            continue
        for job in found:
            job.pattern = pattern
            chosen[job.source] = job
    return [job for job in chosen.values() or jobs if job not in unwanted]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", required=True, help="the installation to test")
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)) + 1, 8))
    parser.add_argument("--programs", nargs="*", default=[], help="the unit test programs")
    parser.add_argument("--only", nargs="*", metavar="SELECTION")
    options = parser.parse_args()
    os.environ["OPSCOPE_PREFIX"] = os.path.abspath(options.prefix)
    os.environ.setdefault("UBSAN_OPTIONS", "print_stacktrace=1")
    for name in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL"):
        os.environ.pop(name, None)

    jobs = find_jobs(options.programs)
    if options.only:
        jobs = select(jobs, options.only)
    total = Outcome()
    for job, outcome, output, times in Runner().results(jobs, options.jobs):
        if outcome.failed:
            print(output)
        print(f"{'FAIL' if outcome.failed else 'ok':4} {str(job.source.relative_to(TESTS)):36}"
              f"{outcome.passed:4} passed {times}", flush=True)
        total.passed += outcome.passed
        total.failed += outcome.failed
        total.skipped += outcome.skipped
    for name, reason in total.skipped:
        print(f"skipped {name}: {reason}")
    for name in total.failed:
        print(f"FAILED {name}")
    print(f"{total.passed} passed, {len(total.failed)} failed, {len(total.skipped)} skipped")
    return 1 if total.failed or not jobs else 0


if __name__ == "__main__":
    sys.exit(run_module(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main())
