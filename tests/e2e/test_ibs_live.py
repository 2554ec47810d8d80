"""Collecting with IBS: on a mock sysfs and a stand-in for the kernel, and on hardware if it is here."""
import collections
import json
import os
import pathlib
import platform
import re
import subprocess
import unittest

import test_plugin
from collecting import CLOCK, CollectorCase, needs_mounts, split, total
from harness import ENV, NOBODY, SOURCE, build

DEVICES = pathlib.Path("/sys/bus/event_source/devices")
FETCH, OP, CYCLES = 1010, 1011, 0
RANDOM, FETCH_L3, OPS, OP_L3 = 1 << 57, 1 << 59, 1 << 19, 1 << 16

Machine = collections.namedtuple("Machine", "family model caps linux vendor flags",
                                 defaults=("AuthenticAMD", "fpu ibs"))
K10 = Machine(0x10, 2, 0x7, 614)
ZEN2_OLD_LINUX = Machine(0x17, 0x31, 0x3ff, 504)
ZEN3 = Machine(0x19, 1, 0x3ff, 608)
ZEN4 = Machine(0x19, 0x11, 0xbff, 614)
ZEN5 = Machine(0x1a, 2, 0x81bff, 615)

needs_paranoia = unittest.skipUnless(
    pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text() == "2\n",
    "needs kernel.perf_event_paranoid=2")


def pmu_files(machine):
    """What that kernel shows of that CPU."""
    zen4, zen5 = machine.caps >> 11 & 1, machine.caps >> 12 & 1 and machine.linux >= 615
    files = [("ibs_fetch/type", FETCH, True), ("ibs_op/type", OP, True),
             ("ibs_fetch/format/rand_en", "config:57", True),
             ("ibs_op/format/cnt_ctl", "config:19", machine.caps & 0x10),
             ("ibs_fetch/format/l3missonly", "config:59", zen4),
             ("ibs_op/format/l3missonly", "config:16", zen4),
             ("ibs_op/format/ldlat", "config1:0-11", zen5),
             ("ibs_op/caps/ldlat", 1, zen5), ("ibs_op/caps/dtlb_pgsize", 1, zen5)]
    for pmu in "ibs_fetch", "ibs_op":
        files += [(f"{pmu}/caps/zen4_ibs_extensions", 1, zen4),
                  (f"{pmu}/format/swfilt", "config2:0", machine.linux >= 614)]
    return {name: text for name, text, is_there in files if is_there and machine.caps}


def attr(kind, config, period, **more):
    return {"type": kind, "config": config, "config1": 0, "config2": 0, "period": period,
            "freq": 0, "kernel": 1, "user": 1, "precise": 0, **more}


@needs_mounts
@unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
class Mocked(CollectorCase):
    def on(self, machine, unprivileged=False, files=None, **fake):
        """The words that run a command on that machine."""
        root = self.dir / f"machine{len(list(self.dir.glob('machine*')))}"
        for name, text in {"software/type": 1, **pmu_files(machine), **(files or {})}.items():
            (root / "devices" / name).parent.mkdir(parents=True, exist_ok=True)
            (root / "devices" / name).write_text(f"{text}\n")
        (root / "cpuinfo").write_text(
            f"processor\t: 0\nvendor_id\t: {machine.vendor}\ncpu family\t: {machine.family}\n"
            f"model\t\t: {machine.model}\nstepping\t: 1\nflags\t\t: {machine.flags}\n\n")
        self.log = root / "opened"
        self.log.touch()
        self.log.chmod(0o666)
        library = build("fake_ibs.c", "-shared", "-fPIC", "-ldl", name="fake_ibs.so")
        fake.update(linux=machine.linux, caps=machine.caps, log=self.log)
        user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        return ["unshare", "--mount", "sh", "-ec",
                f'mount --bind "$0/devices" {DEVICES}; mount --bind "$0/cpuinfo" /proc/cpuinfo; '
                'exec "$@"', root, *(user if unprivileged else []), "env", f"LD_PRELOAD={library}",
                f"ASAN_OPTIONS={ENV.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
                *(f"FAKE_{name.upper()}={value}" for name, value in fake.items())]

    def opened(self):
        """The last attributes with which each kind of event was opened."""
        events = [json.loads(line) for line in self.log.read_text().splitlines()]
        return {event["type"]: event for event in events}

    def opens(self, machine, options, *wanted, **more):
        with self.subTest(options):
            result = self.call(*self.on(machine, **more), "operf", "-e", CLOCK, *options.split(),
                               "true")
            self.assertEqual(self.opened(), {event["type"]: event for event in wanted})
            return result.stderr
        return ""

    def refuses(self, machine, options, saying, **more):
        with self.subTest(options):
            self.refused(*self.on(machine, **more), "operf", *options.split(), "true", saying=saying)


class Attributes(Mocked):
    def test_every_spelling_opens_the_same_events(self):
        fetch, op = "fetch:IBS_FETCH_ALL:250000:0", "op:IBS_OP_ALL,IBS_OP_LOAD:500000:1"
        for options in (f"--ext-feature=ibs:{fetch}|{op}", f"-x ibs:{op} -x ibs:{fetch}|",
                        f"--ext-opt ibs --ext-val {fetch}|{op}",
                        f"-x ibs:op:IBS_OP_ALL:1600:0|{fetch}|op:ibs_op_load:500000:0x1",
                        "-e IBS_FETCH_ALL:250000 -e IBS_OP_ALL -e IBS_OP_LOAD:500000",
                        f"-x ibs:{fetch} -e IBS_OP_ALL:500000:1:1:1,IBS_OP_LOAD:500000:ops"):
            self.opens(ZEN3, options, attr(FETCH, RANDOM, 250000), attr(OP, OPS, 500000))

    def test_defaults_suit_the_cpu(self):
        self.opens(ZEN5, "-x ibs", attr(FETCH, RANDOM, 1000000), attr(OP, OPS, 4000000))
        for options in "-x ibs:op", "-x ibs -x ibs:op", "-x ibs:op -x ibs":
            self.opens(K10, options, attr(OP, 0, 4000000))

    def test_masks_and_counts(self):
        for options in ("-x ibs:op::500000:", "-x ibs:op::500000:cycles", "-e IBS_OP_ALL:500000:0"):
            self.opens(ZEN4, options, attr(OP, 0, 500000))
        for mask in ("1+2", "ops+2", "2+ops", "memlog"):
            self.opens(ZEN4, f"-x ibs:op::500000:{mask}", attr(OP, OPS, 500000))
        self.opens(ZEN4, "-x ibs:fetch::999hz:norandom", attr(FETCH, 0, 999, freq=1))
        self.opens(ZEN4, "-e IBS_OP_ALL:99hz", attr(OP, OPS, 99, freq=1))
        self.assertIn("its count is 100000",
                      self.opens(ZEN4, "-e IBS_OP_ALL:100015", attr(OP, OPS, 100000)))

    def test_filters(self):
        self.assertIn("no total", self.opens(
            ZEN4, "-x ibs:fetch:::l3miss|op:::0+l3miss",
            attr(FETCH, RANDOM | FETCH_L3, 100000), attr(OP, OP_L3, 100000)))
        self.opens(ZEN5, "-e IBS_OP_LOAD:50000:latency=256", attr(OP, OPS, 50000, config1=256))
        self.opens(ZEN4, "-e IBS_OP_ALL:50000:1:0:1", attr(OP, OPS, 50000, config2=1, kernel=0))
        self.opens(ZEN4, "-x ibs:op::50000:kernel", attr(OP, OPS, 50000, config2=1, user=0))

    def test_bits_go_where_sysfs_says(self):
        self.opens(ZEN5, "-x ibs:fetch::50000:latency=128",
                   attr(FETCH, RANDOM, 50000, config1=128 << 4),
                   files={"ibs_fetch/format/fetchlat": "config1:4-14"})

    def test_an_old_kernel_samples_only_whole_cpus(self):
        self.refuses(ZEN2_OLD_LINUX, "-x ibs", "Linux 5.4.* 6.2; use --system-wide")
        self.opens(ZEN2_OLD_LINUX, "--system-wide -x ibs:op", attr(OP, OPS, 4000000))

    @needs_paranoia
    def test_an_ordinary_user_gets_user_space_if_the_kernel_can_filter(self):
        self.refuses(ZEN3, "-x ibs", "before Linux 6.14.*paranoid is 2", unprivileged=True)
        self.refuses(ZEN4, "-x ibs:op:::kernel", "paranoid is 2", unprivileged=True)
        self.assertRegex(self.opens(ZEN4, "-x ibs:op", attr(OP, OPS, 4000000, config2=1, kernel=0),
                                    unprivileged=True), "ibs: kernel samples are left out")

    def test_cycles_leave_the_op_unit_to_ibs_unless_they_must_be_precise(self):
        for event, section, precision, warns in (("cycles", "fetch", 2, False),
                                                 ("cycles", "op", 0, False),
                                                 ("cycles:pp", "op", 2, True)):
            result = self.call(*self.on(ZEN4), "operf", "-e", event, "-x", f"ibs:{section}", "true")
            self.assertEqual(self.opened()[CYCLES]["precise"], precision)
            self.assertEqual("also uses ibs_op" in result.stderr, warns)


class Refusals(Mocked):
    def test_what_this_machine_cannot_do(self):
        self.refuses(ZEN3, "-x ibs:op:::l3miss", "needs Zen 4")
        self.refuses(ZEN4, "-x ibs:op:::latency=128", "needs Zen 5")
        self.refuses(ZEN3, "-e IBS_OP_ALL:u", "needs Linux 6.14")
        self.refuses(K10, "-x ibs:op::50000:1", "cannot count ops.*cycles")
        self.refuses(K10, "-x ibs:op::50000:4", "no branch targets")
        self.refuses(ZEN4, "-e IBS_OP_RESYNC", "Zen 4.*cannot produce IBS_OP_RESYNC")

    def test_the_reason_for_having_no_ibs(self):
        none = ZEN4._replace(caps=0)
        for machine, reason in ((none._replace(vendor="GenuineIntel", family=6), "not AMD"),
                                (none._replace(family=0xf), "family 10h"),
                                (none._replace(flags="fpu hypervisor"), "virtual machine"),
                                (none._replace(flags="fpu ibs_enhanced"), "firmware has turned"),
                                (none, "lacks the driver")):
            self.refuses(machine, "-x ibs", f"no IBS: .*{reason}")

    def test_ophelp_marks_what_the_cpu_lacks_and_says_why_once(self):
        listing = self.call(*self.on(ZEN4), "ophelp").stdout
        group = listing.partition("feature ibs")[2].partition("\n== ")[0]
        self.assertEqual(group.count("Why not:"), 1)
        self.assertRegex(group, r"\nIBS_OP_LOAD: \(ext: ibs\)\n[^:]*\(number: 0xf201\)")
        self.assertIn("\nIBS_OP_RESYNC: (ext: ibs) [unavailable]\n", group)


class BadInput(CollectorCase):
    def test_mistakes_are_named_on_any_machine(self):
        for options, saying in (
                ("-x ibs:ops:IBS_OP_ALL:50000:0", "no section 'ops'.*fetch:.* or op:"),
                ("-x ibs:op:IBS_OP_LAOD:50000:0", "did you mean IBS_OP_LOAD"),
                ("-x ibs:op:IBS_OP_LOAD,:50000:0", "no op event ''.*--ext-help"),
                ("-x ibs:fetch:IBS_OP_LOAD:50000:0", "belongs in the op section"),
                ("-x ibs:op::50000:0:fetch", "too many fields"),
                ("-x ibs:op::-5", "'-5' is no count"),
                ("-x ibs:op::99999999999999999999", "is no count"),
                ("-x ibs:fetch::0", "from 16 "),
                ("-e IBS_OP_ALL:143", "from 144 "),
                ("-x ibs:op::50000:8", "no op mask '8'.*0 to 7.*l3miss"),
                ("-e IBS_FETCH_ALL:50000:ops", "no fetch mask 'ops'.*random"),
                ("-x ibs:op:::latency=2049", "from 128 to 2048"),
                ("-e IBS_OP_ALL:50000:kernel:0:1", "both kernel and user"),
                ("-e IBS_OP_ALL:50000 -e IBS_OP_LOAD:60000", "the same count"),
                ("-e IBS_OP_ALL:50000:0 -e IBS_OP_LOAD:50000", "the same count, mask")):
            with self.subTest(options):
                self.refused("operf", *options.split(), "true", saying=saying)

    def test_setup_saves_no_mistake(self):
        for options, saying in (
                ("--ext-feature=ibs:op:IBS_OP_LAOD", "feature ibs: .*did you mean IBS_OP_LOAD"),
                ("--ext-feature=ibs:op --ext-feature=ibs:fetch::50000:1", "no fetch mask '1'"),
                ("--event=IBS_OP_ALL:143", "from 144 "),
                ("--ext-feature=ibs:op::50000 --event=IBS_OP_ALL:60000", "the same count")):
            with self.subTest(options):
                self.refused("opcontrol", "--session-dir=saved", "--setup", *options.split(),
                             saying=saying)
                self.assertFalse((self.dir / "saved").exists())

    def test_help_has_the_grammar_and_every_event(self):
        text = self.call("oprofiled", "--ext-help=ibs").stdout
        self.assertIn("ibs:fetch:EVENTS:COUNT:MASK|op:EVENTS:COUNT:MASK", text)
        listed = re.findall(r"^(IBS_\w+):", self.call("ophelp").stdout, re.M)
        self.assertGreater(len(listed), 60)
        self.assertEqual(re.findall(r"^  (IBS_\w+) ", text, re.M), listed)


class Sessions(Mocked):
    def events(self, field="samples"):
        return {event["name"]: event[field] for event in self.report()["events"]}

    def stacks(self, event):
        """Samples by their functions, outermost first."""
        lines = self.call("opreport", "--format=folded", f"event:{event}").stdout.splitlines()
        return {tuple(line.rpartition(" ")[0].split(";")): int(line.rpartition(" ")[2])
                for line in lines}

    def assert_called_by_main(self, event, leaf):
        stacks = {stack: n for stack, n in self.stacks(event).items() if stack[-1].startswith(leaf)}
        self.assertTrue(stacks)
        self.assertGreater(sum(n for stack, n in stacks.items() if "main" in stack),
                           0.8 * sum(stacks.values()), stacks)

    def test_ibs_a_timer_and_the_manuals_plugin_share_a_session(self):
        faults = test_plugin.plugin(test_plugin.TUTORIAL)
        self.call(*self.on(ZEN4), "operf", "-g", "-e", CLOCK, f"--ext-path={faults}", "-x", "faults",
                  "-x", "ibs:fetch::1000000|op::1000000", split(), 0.3)
        samples, weights = self.events(), self.events("weight")
        for event in "cpu-clock", "IBS_FETCH_ALL", "IBS_OP_ALL", "stack-faults":
            self.assertGreater(samples[event], 0)
        self.assertEqual(samples["IBS_OP_LOAD"], samples["IBS_OP_ALL"])
        self.assertAlmostEqual(samples["IBS_OP_DATA_CACHE_MISS"], samples["IBS_OP_ALL"] / 2,
                               delta=os.cpu_count())
        self.assertEqual(weights["IBS_OP_DC_LOAD_LAT"], 300 * samples["IBS_OP_DATA_CACHE_MISS"])
        self.assertEqual(weights["IBS_FETCH_LATENCY"], 7 * samples["IBS_FETCH_ALL"])
        self.assertNotIn("IBS_OP_RESYNC", samples)
        for event in "cpu-clock", "IBS_FETCH_ALL", "IBS_OP_LOAD":
            self.assert_called_by_main(event, "leaf_sixty")

    def test_events_say_how_they_were_sampled(self):
        self.call(*self.on(ZEN4), "operf", "-e", CLOCK, "-x",
                  "ibs:fetch:IBS_FETCH_ALL:2000hz|op:IBS_OP_ALL:500000:l3miss+user", split(), 0.05)
        self.assertEqual([[event[key] for key in ("name", "count", "mask", "kernel", "user")]
                          for event in self.report()["events"][1:]],
                         [["IBS_OP_ALL", "500000", "ops+l3miss", False, True],
                          ["IBS_FETCH_ALL", "2000hz", "", True, True]])

    def test_a_late_interrupt_gives_its_own_callers_as_a_guess(self):
        """By the rule of the sampled address, _start, the stack would be whole and empty."""
        program = build("split.c", "-no-pie")
        start = re.search(r"(\w+) T _start", subprocess.check_output(["nm", program], text=True))[1]
        self.call(*self.on(ZEN4, pc=f"0x{start}"), "operf", "-g", "-e", "IBS_OP_ALL:1000000",
                  program, 0.2)
        self.assert_called_by_main("IBS_OP_ALL", "_start")
        self.assertGreater(self.report("-c")["stacks"][0]["guessed_percent"], 80)

    def test_the_kernel_is_never_the_caller_of_user_code(self):
        self.call(*self.on(ZEN4, pc="0x401000"), "operf", "-g", "-e", "IBS_OP_ALL:200000",
                  "-e", "cpu-clock:200000", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M",
                  "count=2000")

        def has_system_call(event):
            return any("vfs_read" in frame for stack in self.stacks(event) for frame in stack)

        if not has_system_call("cpu-clock"):
            self.skipTest("needs the kernel's stacks and names")
        self.assertFalse(has_system_call("IBS_OP_ALL"))

    def test_it_is_saved_detached_and_attached_again(self):
        spinner = self.spinner()
        spec = "ibs:fetch:IBS_FETCH_ALL:1000000:0|op:IBS_OP_ALL,IBS_OP_LOAD:1000000:cycles+user"
        self.control("--setup", f"--pid={spinner.pid}", f"--event={CLOCK}", f"--ext-feature={spec}")
        self.addCleanup(self.control, "--shutdown", status=None)
        self.call(*self.on(ZEN4), "opcontrol", "--session-dir=oprofile_data", "--start")
        self.assertEqual(self.opened(), {FETCH: attr(FETCH, RANDOM, 1000000),
                                         OP: attr(OP, 0, 1000000, config2=1, kernel=0)})

        def loads_after_spinning():
            self.spin(spinner, 0.05)
            self.control("--dump")
            return self.events()["IBS_OP_LOAD"]

        first = loads_after_spinning()
        self.assertGreater(first, 0)
        self.control("--detach=ibs")
        self.assertEqual(loads_after_spinning(), first)
        self.control(f"--attach={spec}")
        self.assertGreater(loads_after_spinning(), first)

    def test_it_builds_and_runs_as_an_outside_plugin(self):
        for source in (SOURCE / "ext/ibs").glob("*.[ch]"):
            (self.dir / source.name).write_text(source.read_text().replace('.name = "ibs",',
                                                                           '.name = "outside",'))
        self.call("gcc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Dibs_feature=opd_ext_feature",
                  "-o", "outside.so", *self.dir.glob("*.c"), *test_plugin.pkg_config("--cflags"),
                  *test_plugin.pkg_config("--libs"))
        self.call(*self.on(ZEN4), "operf", "-e", CLOCK, f"--ext-path={self.dir}", "-x",
                  "outside:op:IBS_OP_LOAD:1000000", split(), 0.1)
        self.assertGreater(self.symbols(event="IBS_OP_LOAD")["leaf_sixty"], 0)


@unittest.skipUnless((DEVICES / "ibs_op").exists(), "needs AMD's IBS, and this machine has no ibs_op")
@unittest.skipUnless(os.geteuid() == 0, "needs root")
class Hardware(CollectorCase):
    def test_ops_fall_where_the_work_is(self):
        self.call("operf", "--system-wide", "-e", CLOCK, "-x", "ibs:fetch|op::500000", split(), 1)
        rows = [row for row in self.report("-l")["rows"]
                if (row["symbol"] or "").startswith("leaf_")]
        ops, events = total(rows, "symbol", event="IBS_OP_ALL"), total(rows, "event")
        for symbol, share in {"leaf_sixty": 0.6, "leaf_thirty": 0.3, "leaf_ten": 0.1}.items():
            self.assertAlmostEqual(ops[symbol] / events["IBS_OP_ALL"], share, delta=0.08)
        self.assertGreater(events["IBS_FETCH_ALL"], 0)
        self.assertLess(0, events["IBS_OP_BRANCH_RETIRED"])
        self.assertLess(events["IBS_OP_BRANCH_RETIRED"], events["IBS_OP_ALL"])
