"""What the tests of the collector share: a daemon of their own, and a program to steer."""
import collections
import os
import pathlib
import subprocess
import unittest

from harness import Case, build

MS = 1000000
CLOCK = f"cpu-clock:{MS}"
CPUS = sorted(os.sched_getaffinity(0))

needs_two_cpus = unittest.skipUnless(len(CPUS) > 1, "needs two CPUs")
needs_mounts = unittest.skipUnless(
    subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0,
    "needs a private mount namespace")


def steps(name="steps"):
    return build("steps.c", name=name)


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
