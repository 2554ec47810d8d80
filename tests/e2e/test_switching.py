"""What OProfile's users bring along: scripts, a daemonrc and event tables."""
import os
import platform
import unittest

from collecting import CLOCK, CollectorCase
from harness import ENV, NOBODY, Case, build, needs_root

OLD_DAEMONRC = """\
SESSION_DIR={dir}
CHOSEN_EVENTS_0=TIMER:200000:0:0:1
NR_CHOSEN=1
SEPARATE_LIB=1
SEPARATE_KERNEL=0
SEPARATE_THREAD=1
SEPARATE_CPU=0
VMLINUX=none
IMAGE_FILTER=
CPU_BUF_SIZE=0
CALLGRAPH={depth}
KERNEL_RANGE=
XENIMAGE=none
"""


class Scripts(CollectorCase):
    def opcontrol(self, words, **more):
        return self.call("opcontrol", *words.split(), **more)

    def status(self, words=""):
        return dict(line.split(": ", 1) for line in
                    self.opcontrol(f"--status {words}").stdout.splitlines()[1:])

    def write_old(self, name="daemonrc", depth=7):
        path = self.home / ".oprofile" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(OLD_DAEMONRC.format(dir=self.dir / "old", depth=depth))
        return path

    def test_a_directory_is_named_once(self):
        target = self.spinner()
        first = self.opcontrol(f"--session-dir=d --setup --event={CLOCK} --pid={target.pid}")
        self.assertIn(f"calls that name no --session-dir use {self.dir}/d\n", first.stderr)
        self.assertEqual(self.status()["Session-dir"], str(self.dir / "d"))
        self.addCleanup(self.opcontrol, "--session-dir=d --shutdown")
        self.assertRegex(self.opcontrol("--start").stderr,
                         rf"\A.*remembered --session-dir={self.dir}/d; .* back to the default\n\Z")
        self.spin(target)
        self.opcontrol("--session-dir=other --status")
        self.opcontrol("--shutdown")
        self.assertIn("leaf_sixty", self.symbols("--session-dir=d"))

    def test_a_vmlinux_is_shown_and_never_restarts_the_daemon(self):
        self.addCleanup(self.opcontrol, "--session-dir=d --shutdown")
        self.opcontrol(f"--session-dir=d --start --vmlinux=/boot/a --pid={self.spinner().pid}")
        self.assertEqual(self.status()["vmlinux file"], "/boot/a")
        self.assertIn("already sampling", self.opcontrol("--start --no-vmlinux").stderr)
        self.opcontrol("--shutdown --no-vmlinux")
        self.assertEqual(self.status()["vmlinux file"], "none")

    def test_who_always_names_it_leaves_no_trace(self):
        self.addCleanup(self.opcontrol, "--session-dir=d --shutdown")
        self.assertEqual(self.opcontrol("--session-dir=d --callgraph=3").stderr, "")
        self.opcontrol(f"--session-dir=d --start --pid={self.spinner().pid}")
        self.assertEqual(list(self.home.iterdir()), [])

    def test_settings_follow_only_calls_that_name_no_directory(self):
        self.opcontrol("--session-dir=a --no-vmlinux --callgraph=3")
        self.assertEqual(self.status("--session-dir=b")["Call-graph depth"], "0")
        self.opcontrol("--callgraph=4")
        self.opcontrol("--session-dir=b")
        self.opcontrol("--separate=cpu")
        status = self.status()
        self.assertEqual((status["Session-dir"], status["Call-graph depth"]), (f"{self.dir}/b", "4"))
        self.assertNotIn("cpu", self.status("--session-dir=a")["Separate options"])

    def test_settings_that_are_refused_move_nothing(self):
        self.opcontrol("--session-dir=a")
        self.opcontrol("--session-dir=b --event=no-such", status=1)
        self.assertEqual(self.status()["Session-dir"], f"{self.dir}/a")

    def test_oprofiles_daemonrc_is_read_and_left_alone(self):
        old = self.write_old()
        before = old.read_bytes()
        result = self.opcontrol("--status")
        self.assertNotIn("ignoring", result.stderr)
        self.assertIn(f"Session-dir: {self.dir}/old\nEvent 0: TIMER:200000:0:0:1\n"
                      "Separate options: library kernel thread\n", result.stdout)
        self.assertEqual(self.status()["Call-graph depth"], "7")
        self.write_old("daemonrc_new", depth=8)
        self.assertEqual(self.status()["Call-graph depth"], "8")
        self.opcontrol("--callgraph=9")
        status = self.status()
        self.assertEqual((status["Event 0"], status["Call-graph depth"]), ("TIMER:200000:0:0:1", "9"))
        self.assertEqual(old.read_bytes(), before)
        self.assertEqual(sorted(os.listdir(old.parent)), ["daemonrc", "daemonrc_new"])

    def test_a_mistake_in_it_is_named(self):
        old = self.write_old(depth="deep")
        self.refused("opcontrol", "--status", saying=r"\.oprofile/daemonrc:11: CALLGRAPH: 'deep'")
        old.write_text("\ufeff\r\nsession_dir = here\r\n")
        self.refused("opcontrol", "--status", saying="daemonrc:2: SESSION_DIR: 'here' is not a full")

    @needs_root
    def test_root_does_not_obey_the_home_of_who_ran_sudo(self):
        self.write_old()
        os.chown(self.home, NOBODY, NOBODY)
        self.assertNotIn(str(self.home), self.opcontrol("--session-dir=d --status").stderr)


@unittest.skipUnless(platform.machine() == "x86_64", "needs x86-64")
class Tables(Case):
    EVENT = "event:0x2a counters:0,1 um:m minimum:500 name:MINE : Mine\n"

    def table(self, name, events, masks="name:m type:bitmask default:0x3\n\t0x1 A\n\t0x2 B\n"):
        (self.dir / name).mkdir(parents=True, exist_ok=True)
        (self.dir / name / "events").write_text(events)
        (self.dir / name / "unit_masks").write_text(masks)

    def on(self, pmu):
        return {"OPROFILE_EVENTS_DIR": str(self.dir), "LIBPFM_FORCE_PMU": pmu}

    def on_a_fake_haswell(self):
        return {**self.on("hsw_ep"), "FAKE_LOG": str(self.dir / "opened"),
                "LD_PRELOAD": str(build("fake_pmu.c", "-shared", "-fPIC", "-ldl", name="pmu.so")),
                "ASAN_OPTIONS": f"{ENV.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"}

    def test_this_cpus_table_serves_every_command(self):
        self.table("i386/shared", self.EVENT)
        self.table("i386/haswell", "include:i386/shared\n", "include:i386/shared\n")
        env = self.on_a_fake_haswell()
        for command, config in (("operf -e MINE:100000 true", 0x32a), ("ocount -e MINE:2 true", 0x22a),
                                ("ophelp -e MINE:100000:1", 0x12a)):
            self.call(*command.split(), env=env)
            self.assertIn(f"4 {config} ", (self.dir / "opened").read_text())
        self.assertIn("i386/shared\n", self.call("ophelp", "-c", "list", env=env).stdout)
        self.refused("ophelp", "MINE", env=self.on("skl"), saying="no event 'MINE'")
        self.refused("ophelp", "-c", "arm/armv8-pmuv3", "MINE", env=env, saying="no event 'MINE'")

    def test_the_daemons_seven_fields_take_a_named_mask(self):
        self.table("i386/haswell", self.EVENT, "name:m type:exclusive default:0x1\n\t0x1 A\n"
                                               "\t0x2 extra:edge begun B\n")
        env = self.on_a_fake_haswell()
        self.addCleanup(self.call, "opcontrol", "--session-dir=d", "--shutdown")
        self.call("oprofiled", "--session-dir=d", f"--pid={os.getpid()}",
                  "--events=MINE:42:0:1000000:begun:0:1,", env=env)
        self.assertIn(f"4 {1 << 18 | 0x22a} ", (self.dir / "opened").read_text())
        self.assertIn("\nEvent 0: MINE:1000000:begun:0:1\n",
                      self.call("opcontrol", "--session-dir=d", "--status").stdout)

    def test_a_cpu_without_a_table_takes_the_generic_one(self):
        for name in "x86-64/generic", "i386/arch_perfmon":
            self.table(name, self.EVENT)
        self.assertEqual(self.call("ophelp", "MINE", env=self.on("skl")).stdout, "42\n")

    def test_masks_tell_events_of_one_name_apart(self):
        self.table("i386/skylake", self.EVENT + "event:0x2b counters:0 um:n name:MINE : Too\n",
                   "name:m type:mandatory default:1\n\t0x1 A\nname:n type:mandatory default:4\n\t0x4 B\n")
        self.assertEqual(self.call("ophelp", "MINE:500:4", env=self.on("skl")).stdout, "43\n")

    def test_a_name_may_have_punctuation(self):
        self.table("i386/skylake", self.EVENT.replace("MINE", "L1&L2(ALL)"))
        self.assertEqual(self.call("ophelp", "L1&L2(ALL):500", env=self.on("skl")).stdout, "42\n")

    def test_errors_have_a_file_and_a_line(self):
        for events, masks, saying in [
                ("\ncolour:red\n", "", "skylake/events:2: there is no tag"),
                ("event:0x1\u00a0name:MINE\n", "", "skylake/events:1: .*no-break space"),
                ("\n\ninclude:i386/skylake\n", "", "skylake/events:3: .*include itself"),
                ("include:i386/absent\n", "", "skylake/events:1: .*i386/absent/events"),
                ("", "#\ninclude:i386/absent\n", "skylake/unit_masks:2: .*i386/absent/unit_masks")]:
            self.table("i386/skylake", events, masks)
            for command in "ophelp", "operf -e MINE true", "ocount -e MINE true":
                with self.subTest(saying=saying, command=command):
                    self.refused(*command.split(), env=self.on("skl"), saying=saying)
