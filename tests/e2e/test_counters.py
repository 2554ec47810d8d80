"""Hardware events on a fake PMU and, where there is one, a real one; tracepoints; other CPUs."""
import functools
import pathlib
import platform
import shutil
import subprocess
import sys
import unittest

from collecting import needs_mounts
from harness import ENV, Case, build, needs_root

PERIOD = 500000
SPIN = "import time\nwhile time.process_time() < 0.25: pass"


def spin(code=SPIN):
    return sys.executable, "-S", "-c", code


@functools.lru_cache(maxsize=None)
def has_counters():
    """perf stat succeeds even where it can only print <not supported>."""
    if not shutil.which("perf"):
        return False
    lines = subprocess.run(["perf", "stat", "-x,", "-e", "instructions", "true"],
                           capture_output=True, text=True).stderr.splitlines()
    return any(line.split(",")[0].isdigit() and int(line.split(",")[0]) for line in lines)


class Counted(Case):
    def total(self, event, *selection):
        """The event's samples and weight."""
        rows = self.report(f"event:{event}", *selection)["rows"]
        return sum(row["samples"] for row in rows), sum(row["weight"] for row in rows)


class FakePmu(Counted):
    def fake(self, **settings):
        library = build("fake_pmu.c", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-ldl", name="pmu.so")
        return {"LD_PRELOAD": str(library), "FAKE_LOG": str(self.dir / "opened"),
                "ASAN_OPTIONS": ENV.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
                **{f"FAKE_{name.upper()}": str(value) for name, value in settings.items()}}

    def granted(self, event, *options, unprivileged=False, **settings):
        """The levels of precision at which the event was opened."""
        errors = self.call("operf", "-e", event, *options, "true", env=self.fake(**settings),
                           unprivileged=unprivileged).stderr
        self.assertNotIn("precis", errors)
        log = self.dir / "opened"
        levels = {int(line.split()[2]) for line in log.read_text().splitlines()}
        log.unlink()
        return levels

    def test_precision_is_the_best_that_the_cpu_takes(self):
        self.assertEqual(self.granted("cycles", precise=3), {3})
        self.assertEqual(self.granted("r1a8:p", precise=2), {2})
        self.assertEqual(self.granted("instructions:P", precise=0), {0})

    def test_precision_steps_down_along_with_privilege(self):
        if int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
            self.skipTest("needs kernel.perf_event_paranoid <= 2")
        self.assertEqual(self.granted("cycles", unprivileged=True, precise=1), {1})

    def test_stack_copies_come_before_precision_that_was_not_asked_for(self):
        self.assertEqual(self.granted("cycles", "--callgraph", precise=3), {0})
        self.assertEqual(self.granted("cycles", "--callgraph", "--unwind=fp", precise=3), {3})
        self.assertEqual(self.granted("cycles:p,r1cd", "--callgraph", precise=3), {3})

    def counted(self, event, pmus=None, env=(), **settings):
        """The types and configs that ocount opens, where sysfs has these files of PMUs."""
        command = "ocount", "-e", event, "true"
        if pmus:
            for name, text in pmus.items():
                (self.dir / "pmus" / name).parent.mkdir(parents=True, exist_ok=True)
                (self.dir / "pmus" / name).write_text(f"{text}\n")
            command = ("unshare", "--mount", "sh", "-c",
                       'mount --bind pmus /sys/bus/event_source/devices && exec "$@"', "sh", *command)
        self.call(*command, env={**self.fake(**settings), **dict(env)})
        return [tuple(map(int, line.split()[:2])) for line in (self.dir / "opened").read_text().splitlines()]

    def newer_libpfm(self):
        folder = self.dir / "lib"
        folder.mkdir()
        (folder / "libpfm.so.4").symlink_to(build("fake_libpfm.c", "-shared", "-fPIC", name="pfm.so"))
        return {"LD_LIBRARY_PATH": str(folder)}

    def test_a_pmu_that_must_leave_guests_out(self):
        self.assertEqual([config & 0xff for _, config in self.counted("instructions", apple=1)][:1], [1])

    @needs_mounts
    def test_a_thread_is_counted_on_both_kinds_of_core_of_an_old_arm_kernel(self):
        pmus = {f"armv8_cortex_{core}/{name}": text for core, number in (("a55", 7), ("a76", 8))
                for name, text in (("type", number), ("cpus", 0), ("events/inst_retired", "event=0x008"))}
        self.assertEqual(self.counted("instructions", pmus, old_arm=1), [(7, 8), (8, 8)])

    @needs_mounts
    def test_a_newer_libpfms_model_comes_first_and_its_default_suits_every_core(self):
        pmus = {"cpu_core/type": 4, "cpu_core/cpus": 0, "cpu_atom/type": 10, "cpu_atom/cpus": 0}
        self.assertEqual(self.counted("CLOCKS,MISSES", pmus, self.newer_libpfm()),
                         [(4, 0x300), (4, 0x412e), (10, 0x412e)])

    def test_ibs_is_given_up_quietly(self):
        self.assertEqual(self.granted("cycles:u", precise=2, ibs=1), {0})

    def test_precision_that_was_asked_for_is_not_given_up(self):
        self.refused("operf", "-e", "cycles:upp", "true", env=self.fake(precise=1),
                     saying="cycles: .* no more precisely than :p;")
        self.refused("ophelp", "-e", "cycles:pp", env=self.fake(precise=2, ibs=1),
                     saying="precise.*ask for :P")

    def test_weights_are_scaled_by_the_time_on_a_counter(self):
        errors = self.call("operf", "--sync-interval=100ms", "-e",
                           f"cycles:{PERIOD},cpu-clock:{PERIOD}", *spin(),
                           env=self.fake(turns=4)).stderr
        self.assertEqual(errors.count("of the time, so its weights are scaled"), 1, errors)
        samples, weight = self.total("cycles")
        self.assertAlmostEqual(weight / (samples * PERIOD), 4, delta=0.4)
        samples, weight = self.total("cpu-clock")
        self.assertEqual(weight, samples * PERIOD)

    def test_an_event_with_a_counter_of_its_own_is_not_scaled(self):
        errors = self.call("operf", "--sync-interval=50ms", "-e", f"cycles:{PERIOD}",
                           *spin("import os\nos.fork()\n" + SPIN), env=self.fake()).stderr
        self.assertNotIn("counter", errors)
        samples, weight = self.total("cycles")
        self.assertGreater(samples, 0)
        self.assertEqual(weight, samples * PERIOD)


class LiveCounters(Counted):
    def setUp(self):
        if not has_counters():
            self.skipTest("'perf stat -e instructions true' counts nothing here")
        super().setUp()

    def test_instructions_agree_with_perf_stat(self):
        work = spin("for i in range(5000000): pass")
        lines = self.call("perf", "stat", "-x,", "-e", "instructions:u", *work).stderr.splitlines()
        if len(lines) > 1:
            self.skipTest("perf scales each kind of core of a hybrid CPU to the whole run")
        self.call("operf", "-e", "instructions:2000003:u", *work)
        self.assertAlmostEqual(self.total("instructions")[1] / int(lines[0].split(",")[0]), 1,
                               delta=0.2)

    def test_the_default_is_cycles(self):
        self.call("operf", *spin())
        self.assertGreater(self.total("cycles")[0], 0)


@needs_root
class Tracepoints(Counted):
    def setUp(self):
        super().setUp()
        result = self.call("ophelp", "-e", "syscalls:sys_enter_getppid", status=None)
        if "tracefs is not mounted" in result.stderr or "CONFIG_TRACING" in result.stderr:
            self.skipTest(result.stderr.strip())

    def test_every_hit_is_a_sample(self):
        def mounts():
            return pathlib.Path("/proc/self/mounts").read_text().count(" tracefs ")

        before = mounts()
        self.call("operf", "-e", "syscalls:sys_enter_getppid,syscalls:sys_exit_getppid:10",
                  *spin("import os\nos.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
                        "for i in range(500): os.getppid()"))
        self.assertEqual(self.total("syscalls:sys_enter_getppid"), (500, 500))
        self.assertEqual(self.total("syscalls:sys_exit_getppid"), (50, 500))
        self.assertEqual(mounts(), before)

    def test_names(self):
        self.call("ophelp", "-e", "sched:sched_switch:5:0:1:1")
        self.call("ophelp", "-e", "timer:hrtimer_start")  # TIMER is an event too
        self.call("ophelp", "-i", "-e", "sched:sched_switch")
        self.refused("ophelp", "-e", "sched:sched_swich", saying="mean 'sched:sched_switch'")
        self.refused("ophelp", "-e", "sched:sched_switch:u", saying="in the kernel only")


class OtherCpus(Case):
    @unittest.skipUnless(platform.machine() == "x86_64", "libpfm4 has x86 models only on x86")
    def test_x86_models(self):
        listing = self.call("ophelp", "--cpu-type=i386/skylake").stdout
        self.assertIn("\nMEM_LOAD_RETIRED: (counter: all)\n", listing)
        self.assertNotIn("LS_DISPATCH", listing)
        specs = "CPU_CLK_UNHALTED:100000:0:1:1,MEM_LOAD_RETIRED.L1_MISS:pp"
        self.assertEqual(self.call("ophelp", "-c", "skl", "-e", specs).stdout, "0 1 \n")
        self.refused("ophelp", "-c", "amd64_fam17h_zen2", "-e", specs,
                     saying="no event 'MEM_LOAD_RETIRED'")
        self.refused("ophelp", "-c", "skl", "-e", "INST_RETIRED:100000:ANY_P+mg=1", saying="guests")

    def test_arm_models(self):
        self.assertIn("\nL2D_CACHE: ", self.call("ophelp", "-c", "arm/armv8-ca57").stdout)
        self.assertEqual(self.call("ophelp", "-c", "arm_ac53", "L1D_CACHE_REFILL").stdout, "3\n")

    def test_an_unknown_type_lists_the_choices(self):
        choices = self.call("ophelp", "--cpu-type=list").stdout
        self.assertIn("arm/armv8-pmuv3\n", choices)
        self.assertIn(choices, self.refused("ophelp", "-c", "z80", saying="no CPU type").stderr)
