"""Limits, missing hardware and CPUs that come and go. The machine itself is never changed."""
import os
import pathlib
import unittest

from collecting import CLOCK, CPUS, CollectorCase, needs_mounts, needs_two_cpus, steps, total
from harness import needs_root

PARANOID = int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text())
DEVICES = pathlib.Path("/sys/bus/event_source/devices")
HAS_COUNTERS = any(DEVICES.glob("cpu*")) or any(DEVICES.glob("*/cpus"))


class Limits(CollectorCase):
    def test_rings_shrink_to_fit_locked_memory(self):
        # A user of its own, since the allowance is shared by all of a user's processes.
        user = ["setpriv", "--reuid=64123", "--regid=64123", "--clear-groups"] * (os.geteuid() == 0)
        result = self.call("prlimit", "--memlock=0", *user, "operf", "-e", CLOCK,
                           "--cpu-buffer-size=1000000", steps(), "spin:200")
        self.assertRegex(result.stderr, r"using buffers of .*perf_event_mlock_kb is \d+.*ulimit -l")
        self.assert_spun(self.symbols()["in_main"], 200)

    def test_too_few_descriptors(self):
        events = [f"-e{name}" for name in ("cpu-clock", "task-clock", "page-faults", "minor-faults",
                                           "major-faults", "alignment-faults", "emulation-faults")]
        limit = 16 + 4 * len(CPUS)
        self.refused("prlimit", f"--nofile={limit}", "operf", *events, "true",
                     saying=f"RLIMIT_NOFILE is {limit}.*ulimit -n")

    def test_whatever_the_limit_it_refuses_or_works(self):
        for limit in range(20, 40 + 2 * os.cpu_count()):
            result = self.call("prlimit", f"--nofile={limit}", "operf", "-e", CLOCK, steps(), "spin:20",
                               status=None)
            if result.returncode:
                self.assertIn(f"RLIMIT_NOFILE is {limit}", result.stderr)
            else:
                self.assertIn("in_main", self.symbols(), limit)
        self.assertEqual(result.returncode, 0)

    def test_more_binaries_than_descriptors(self):
        for number in range(120):
            (self.dir / f"app{number}").write_bytes(steps().read_bytes())
            (self.dir / f"app{number}").chmod(0o755)
        self.call("prlimit", f"--nofile={64 + 2 * os.cpu_count()}", "operf", "-e", CLOCK, "sh", "-c",
                  "for app in ./app*; do $app spin:10; done")
        self.assertGreater(len(total(self.report("-l")["rows"], "image", symbol="in_main")), 110)

    @unittest.skipUnless(PARANOID == 2, "needs kernel.perf_event_paranoid to be 2")
    def test_an_ordinary_user_is_told_what_is_left_out(self):
        result = self.call("operf", "-e", CLOCK, steps(), "spin:50", unprivileged=True)
        self.assertRegex(result.stderr, "kernel samples are left out.*paranoid is 2.*paranoid=1")
        self.assertFalse(self.report()["events"][0]["kernel"])
        self.refused("operf", "--system-wide", unprivileged=True, saying="paranoid is 2.*paranoid=0")
        self.refused("operf", "-e", "context-switches:1", "true", unprivileged=True,
                     saying="paranoid is 2.*paranoid=1")

    @unittest.skipIf(HAS_COUNTERS, "needs a machine without hardware counters")
    def test_without_counters(self):
        self.assertIn("falling back to cpu-clock", self.call("operf", steps(), "spin:50").stderr)
        event = self.report()["events"][0]
        self.assertEqual((event["name"], event["count"]), ("cpu-clock", "997hz"))
        self.refused("operf", "-e", "cycles", "true", saying="no hardware counters.*cpu-clock")
        self.assertEqual(self.report()["events"][0], event)


@needs_root
@needs_mounts
@needs_two_cpus
class Cpus(CollectorCase):
    def mocked(self, *pairs):
        """A prefix that runs a command with files or folders mounted over others."""
        mounts = "".join(f"mount --bind {mock} {real}; " for mock, real in pairs)
        return "unshare", "--mount", "sh", "-ec", f'{mounts}exec "$@"', "sh"

    def check_hotplug(self, by_pid):
        first, second = CPUS[:2]
        cpus = self.dir / "cpu"
        (cpus / f"cpu{first}/topology").mkdir(parents=True)
        (cpus / "online").write_text(f"{second}\n")
        (cpus / "possible").write_text(pathlib.Path("/sys/devices/system/cpu/possible").read_text())
        program = self.dir / "mover"
        program.write_bytes(steps().read_bytes())
        program.chmod(0o755)
        target = self.steered("say", "wait", f"cpu:{first}", "spin:100", f"cpu:{second}", "spin:200",
                              "say", "wait", f"cpu:{first}", "thread:200", "say", "wait", "fork:200",
                              "say", "wait", program=program)
        self.daemon("-e", CLOCK, "--separate-cpu=1", "--sync-interval=50ms",
                    *[f"--pid={target.pid}"] * by_pid,
                    before=self.mocked((cpus, "/sys/devices/system/cpu")))
        log = self.dir / "oprofile_data/samples/oprofiled.log"
        self.step(target)
        (cpus / "next").write_text(f"{first},{second}\n")
        (cpus / "next").rename(cpus / "online")
        self.wait_for(lambda: log.read_text().count("CPUs changed") == 1, "the new CPU")
        self.step(target)
        # Down and up again between two looks.
        (cpus / "fresh").mkdir()
        (cpus / "fresh").rename(cpus / f"cpu{first}/topology")
        self.wait_for(lambda: log.read_text().count("CPUs changed") == 2, "the CPU's return")
        self.step(target)
        self.control("--shutdown")
        self.assertNotIn("in_main", self.symbols(cpu=first, app=str(program)))
        self.assert_spun(self.symbols(cpu=second, app=str(program))["in_main"], 200)
        self.assert_spun(self.symbols(cpu=first, app=str(program))["in_thread"], 200)
        self.assert_spun(self.symbols(cpu=first, app=str(program))["in_child"], 200)

    def test_the_whole_system_follows_cpus(self):
        self.check_hotplug(by_pid=False)

    def test_a_process_follows_cpus(self):
        self.check_hotplug(by_pid=True)
