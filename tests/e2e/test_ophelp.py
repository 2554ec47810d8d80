"""ophelp: the listing, and the answers that scripts ask for."""
import pathlib
import platform
import re
import unittest
import xml.etree.ElementTree

from harness import PREFIX, Case, build, needs, needs_root

PARANOID = int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text())


def plugin():
    return "--ext-path=" + str(build("listed_plugin.c", "-shared", "-fPIC", f"-I{PREFIX}/include",
                                     name="listed.so"))


class Ophelp(Case):
    def answer(self, *arguments, **more):
        return self.call("ophelp", *arguments, **more).stdout

    def events(self, *arguments, **more):
        root = xml.etree.ElementTree.fromstring(self.answer("--xml", *arguments, **more))
        return {event.get("event_name"): event for event in root.iter("event")}

    def table(self, name, events, masks=""):
        folder = self.dir / "tables" / name
        folder.mkdir(parents=True)
        (folder / "events").write_text(events)
        (folder / "unit_masks").write_text(masks)
        return {"OPROFILE_EVENTS_DIR": str(self.dir / "tables")}

    def test_text_and_xml_list_the_same(self):
        text = self.answer("--session-dir=unused")
        self.assertRegex(text, r"\ncpu-clock: \(counter: all\)\n\t.+ \(min count: 10000\)\n")
        listed = dict(re.findall(r"^(\S+): \(.*\)( \[unavailable\])?$", text, re.M))
        self.assertEqual({name: not mark for name, mark in listed.items()},
                         {name: event.get("available") == "true"
                          for name, event in self.events().items()})

    @needs("perf")
    def test_names_and_encodings_are_those_of_perf(self):
        names = [name for name, event in self.events().items()
                 if event.get("section") in ("Software events", "Generic hardware events")
                 and name != "cgroup-switches"]  # unknown to older releases of perf
        self.assertGreater(len(names), 50)
        for name in names[::3]:
            log = self.call("perf", "stat", "-vv", "-e", name, "true", status=None).stderr
            attr = log.split("perf_event_attr:")[1].split("-----")[0]
            config = re.search(r"^\s+config\s+(\w+)", attr, re.M)
            self.assertEqual(int(self.answer(name)),
                             int(config[1], 0) & 0xffffffff if config else 0, name)

    @needs("perf")
    def test_cycles_only_where_perf_has_them(self):
        counted = self.call("perf", "stat", "-x,", "-e", "cycles:u", "true", status=None).stderr
        default = self.call("ophelp", "--get-default-event")
        if "<not supported>" not in counted:
            self.assertEqual(default.stdout, "cycles:99hz:0:1:1\n")
            return
        self.assertEqual(default.stdout, "cpu-clock:99hz:0:1:1\n")
        self.assertIn("falling back to cpu-clock", default.stderr)
        self.assertEqual(self.events()["cycles"].get("available"), "false")
        for name in "cycles", "CPU_CLK_UNHALTED:100000:0:1:1":
            self.refused("ophelp", "-e", name, saying="no hardware counters .*use cpu-clock")

    @needs("strace")
    @needs_root
    def test_a_tracepoint_is_not_tried_again_for_each_event_of_its_feature(self):
        log = self.call("strace", "-v", "-e", "trace=perf_event_open", "ophelp",
                        env={"ASAN_OPTIONS": "detect_leaks=0"}).stderr
        opened = re.findall(r"\((\{type=PERF_TYPE_TRACEPOINT.*\) = )\d", log)
        if not opened:
            self.skipTest("needs tracefs")
        self.assertEqual(len(opened), len(set(opened)))

    @unittest.skipUnless(PARANOID == 2, "needs kernel.perf_event_paranoid 2")
    def test_an_ordinary_user_is_told_what_is_out_of_reach(self):
        text = self.answer(unprivileged=True)
        self.assertIn("Only user space can be sampled: kernel.perf_event_paranoid is 2", text)
        self.assertIn("\ncpu-clock: (counter: all)\n", text)
        self.assertIn("\ncontext-switches: (counter: all) [unavailable]\n", text)
        self.assertEqual(text.split("\n== ")[1].count("Why not:"), 1)
        self.refused("ophelp", "-e", "cs", unprivileged=True, saying="perf_event_paranoid=1")

    @unittest.skipUnless(platform.machine() == "x86_64", "needs libpfm4's x86 tables")
    def test_hardware_events_have_their_masks(self):
        skylake = {"LIBPFM_FORCE_PMU": "skl"}
        self.assertRegex(self.answer(env=skylake),
                         r"\nLONGEST_LAT_CACHE: .*\n(\t.*\n)+\t-{10}\n(\t.*\n)*"
                         r"\t0x41: \(name=MISS\) ")
        self.assertEqual(self.answer("MEM_LOAD_RETIRED", env=skylake), f"{0xd1}\n")
        self.assertEqual(self.answer("-u", "UOPS_ISSUED:1000", env=skylake), "ANY\n")

    def test_libpfm_is_loaded_only_when_needed(self):
        for name, needed in ("cpu-clock", False), ("TIMER", False), ("NO_SUCH_EVENT", True):
            trace = self.call("ophelp", name, env={"LD_DEBUG": "files"}, status=None).stderr
            self.assertEqual("libpfm" in trace, needed, name)

    def test_checking_events(self):
        self.assertEqual(self.answer("-e", "TIMER:99hz,faults:1", "task-clock"), "0 1 2 \n")
        self.assertEqual(self.answer("-i", "-e", "faults:0:0:1", "--callgraph=5"), "0 \n")
        result = self.refused("ophelp", "-e", "faults", "task-clok", saying="mean 'task-clock'")
        self.assertEqual(result.stdout, "")
        self.refused("ophelp", "-e", *["faults"] * 25, saying="at most 24")
        self.refused("ophelp", "-e", saying="needs events")

    def test_habits_from_perf(self):
        self.assertEqual(self.answer("-e", "faults/period=10/u,cpu-clock/freq=99/"), "0 1 \n")
        self.refused("ophelp", "-e", "cpu-clock/period=99/", saying="count 99 is below")
        for terms in "period=0", "period", "period=1,name=x", "":
            self.refused("ophelp", "-e", f"faults/{terms}/", saying="write /period=N/")
        self.refused("ophelp", "-e", "{faults,cpu-clock}:S", saying="leave out the braces")
        self.refused("ophelp", "-e", "cpu-clock:uH", saying="of perf's modifiers")

    def test_masks_of_a_users_table(self):
        env = self.table("common/site", "name:MINE event:0x2a counters:0,1 um:m minimum:500 : Mine",
                         "name:m type:exclusive default:0x2\n\t0x2 Two\n"
                         "\t0x1 extra:inv,cmask=1 idle Idle\n")
        self.assertRegex(self.answer(env=env),
                         r"\nMINE: \(counter: 0, 1\).*\n\tMine \(min count: 500\)\n"
                         r"\tUnit masks \(default 0x2\)\n\t-{10}\n\t0x02: Two\n"
                         r"\t0x01: \(name=idle\) Idle\n")
        self.assertEqual(self.answer("mine", env=env), "42\n")
        self.assertEqual(self.answer("--unit-mask", "MINE:500", env=env), "2\n")
        self.assertEqual(self.answer("-E", "MINE:500:idle", env=env), f"{1 << 23 | 1 << 24}\n")
        self.assertEqual(self.answer("-u", "LLC_MISSES:6000:0x41", env=env), "65\n")
        self.refused("ophelp", "-u", "MINE:499", env=env, saying="minimum of 500")

    def test_a_bad_table_does_not_stop_the_kernels_events(self):
        env = self.table("common/site", "\nname:A\n")
        self.refused("ophelp", env=env, saying="common/site/events:2: ")
        self.assertEqual(self.answer("-e", "cpu-clock", env=env), "0 \n")
        self.refused("ophelp", env={"OPROFILE_EVENTS_DIR": "absent"}, saying="OPROFILE_EVENTS_DIR")

    def test_a_plugins_events_are_listed_and_tried(self):
        group = self.answer(plugin(), unprivileged=PARANOID <= 2).split("feature listed ")[1]
        group = group.split("\n== ")[0]
        self.assertIn("(1 of 3 can be opened here)", group)
        self.assertEqual(group.count("there is no PMU 'absent'"), 1)
        self.assertIn("\nLISTED_FAULTS: (ext: listed)\n\tFaults <\"&\"> \\x1b[2J\\xff", group)
        self.assertEqual(self.events(plugin())["LISTED_FAULTS"].get("desc"),
                         "Faults <\"&\">  [2J\ufffd")
        self.assertEqual(self.answer(plugin(), "-e", "listed_faults", "faults"), "listed 0 \n")
        self.refused("ophelp", plugin(), "-e", "LISTED_ABSENT", saying="no PMU 'absent'")

    def test_a_table_adds_to_a_features_events(self):
        env = self.table("ext/listed",
                         "name:LISTED_FAULTS event:0xf000 ext:listed_part minimum:7 : Tabled\n"
                         "name:LISTED_STALE ext:listed : Gone from the feature\n")
        self.assertEqual(self.answer(plugin(), env=env).count("\nLISTED_FAULTS: "), 1)
        self.assertEqual(self.answer(plugin(), "-e", "LISTED_FAULTS:7", env=env), "listed_part \n")
        self.refused("ophelp", plugin(), "-e", "LISTED_FAULTS:6", env=env, saying="minimum of 7")
        self.refused("ophelp", plugin(), "LISTED_STALE", env=env, saying="listed has no event")
        self.refused("ophelp", "LISTED_FAULTS", env=env, saying="no feature 'listed'")
        self.assertEqual(self.events(env=env)["LISTED_FAULTS"].get("available"), "false")

    def test_usage(self):
        self.assertIn(f'CPU type "{self.answer("-r").strip()}"', self.answer())
        self.assertRegex(self.answer("--version"), r"^ophelp: opscope \d")
        self.refused("ophelp", "--xlm", saying="did you mean --xml")
        self.refused("ophelp", "--cpu-type=z80", saying="no CPU type 'z80'")
        self.refused("ophelp", "-e", "no_group:no_point", saying="cannot use no_group:no_point")
        self.refused("ophelp", "-d", "-r", saying="only one of")
        self.refused("ophelp", "cs", "faults", saying="'faults' is one word too many")
