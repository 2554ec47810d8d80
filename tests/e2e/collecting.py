"""What the tests that record share: workloads, a daemon of their own, and sums over reports."""
import collections
import os
import pathlib
import select
import signal
import subprocess
import unittest

from harness import PREFIX, Case, build, shares

MS = 1000000
CLOCK = f"cpu-clock:{MS}"
CPUS = sorted(os.sched_getaffinity(0))

needs_two_cpus = unittest.skipUnless(len(CPUS) > 1, "needs two CPUs")
needs_mounts = unittest.skipUnless(
    subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0,
    "needs a private mount namespace")


def steps(name="steps"):
    return build("steps.c", name=name)


def split():
    return build("split.c")


def tally_plugin():
    library = build("tally_plugin.c", "-shared", "-fPIC", f"-I{PREFIX}/include", name="tally.so")
    return f"--ext-path={library.parent}"


def cpu_ticks(pid):
    """The user time of a process, in hundredths of a second."""
    return int(pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])


def total(rows, key, field="samples", **wanted):
    """Sums a field by a key, over the rows that have the wanted values."""
    sums = collections.Counter()
    for row in rows:
        if all(row[name] == value for name, value in wanted.items()):
            sums[row[key]] += row[field]
    return sums


class CollectorCase(Case):
    def control(self, *arguments, **more):
        return self.call("opcontrol", "--session-dir=oprofile_data", *arguments, **more)

    def daemon(self, *arguments, before=(), **more):
        """Starts oprofiled as a child, and waits until it is sampling."""
        process = self.spawn(*before, "oprofiled", "--foreground", "--session-dir=oprofile_data",
                             *arguments, stderr=subprocess.DEVNULL, **more)

        def is_running():
            self.assertIsNone(process.poll(), "the daemon has ended")
            status = self.control("--status", status=None).stdout
            return status.startswith(f"Daemon running: pid {process.pid}\n")

        self.wait_for(is_running, "the daemon")
        return process

    def steered(self, *words, program=None, **more):
        """Starts the steps program, which has said its first word and is waiting."""
        process = self.spawn(program or steps(), *words, stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE, **more)
        self.assertEqual(process.stdout.readline(), "done\n")
        return process

    def step(self, process):
        """Lets it go on until it next speaks, or ends."""
        process.stdin.write("\n")
        process.stdin.flush()
        process.stdout.readline()

    def symbols(self, *spec, **wanted):
        return total(self.report("-l", *spec)["rows"], "symbol", **wanted)

    def assert_spun(self, samples, ms):
        """A virtual CPU that is held up misses ticks, or takes them in time that is not its own."""
        self.assertGreater(samples, ms * 0.6)
        self.assertLess(samples, ms * 1.5)

    def new_cgroup(self):
        mounts = [line.split() for line in pathlib.Path("/proc/self/mounts").read_text().splitlines()]
        roots = [fields[1] for fields in mounts if fields[2] == "cgroup2"]
        if not roots or not os.access(roots[0], os.W_OK):
            self.skipTest("needs a writable cgroup2 hierarchy")
        cgroup = pathlib.Path(roots[0]) / f"opscope-test-{self.dir.name}"
        cgroup.mkdir()
        self.addCleanup(cgroup.rmdir)
        return cgroup

    def samples(self, *arguments, **more):
        return sum(event["samples"] for event in self.report(*arguments, **more)["events"])

    def assert_split(self, *arguments, **more):
        rows = self.report("-l", *arguments, **more)["rows"]
        leaves = [row for row in rows if (row["symbol"] or "").startswith("leaf_")]
        self.assertGreater(sum(row["samples"] for row in leaves),
                           0.8 * sum(row["samples"] for row in rows))
        found = shares(leaves, "symbol")
        for symbol, share in {"leaf_sixty": 60, "leaf_thirty": 30, "leaf_ten": 10}.items():
            self.assertAlmostEqual(found[symbol], share, delta=3, msg=found)

    def spinner(self, **more):
        """A stopped split, which uses the CPU only within spin()."""
        process = self.spawn(split(), 3600, **more)
        self.pause(process)
        return process

    def pause(self, process):
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)

    def spin(self, process, seconds=0.1):
        until = cpu_ticks(process.pid) + 100 * seconds
        process.send_signal(signal.SIGCONT)
        self.wait_for(lambda: cpu_ticks(process.pid) >= until, "the workload to run")
        self.pause(process)

    def read_until(self, fd, wanted):
        """Reads a pipe or a terminal until some text has come, and gives all of it."""
        text = b""
        while wanted.encode() not in text:
            self.assertTrue(select.select([fd], [], [], 60)[0], f"no {wanted!r} in {text!r}")
            more = os.read(fd, 4096)
            self.assertTrue(more, f"no {wanted!r} in {text!r}")
            text += more
        return text.decode()

    def piped(self, *command, **more):
        return self.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, **more)

    def finish(self, process, status=0):
        """Waits for a piped command, and gives the rest of its standard error."""
        errors = process.communicate(timeout=120)[1]
        self.assertNotRegex(errors, "Sanitizer|runtime error:")
        self.assertEqual(process.returncode, status, errors)
        return errors

    def sessions(self, folder):
        """Every file of every session, with its content."""
        return {path: path.read_bytes() for path in (self.dir / folder).glob("samples/*/*")}
