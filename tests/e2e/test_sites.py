"""Sites, kept by the plug-in keeper.c, of a program that says where its variables and calls are."""
import os
import shutil
import subprocess

import harness
import test_plugin

FRAMES = ("-fno-omit-frame-pointer", "-fno-optimize-sibling-calls")
STACKS = ("-g", "--unwind=fp")
# The weights that the plug-in gives each kind of site.
TOLD = {"places;main;tell_all;tell_of_stack": 1, "places;main;tell_all;tell_of_stack;gemm": 2,
        "places;[truncated];tell_of_stack": 3, "places;[unknown]": 4, "far;scan": 5,
        "[unknown];sort": 6, "[unknown];[unknown]": 7}


def addresses(binary):
    lines = subprocess.check_output(["nm", "--defined-only", binary], text=True).splitlines()
    return {line.split()[2]: int(line.split()[0], 16) for line in lines}


class Sites(harness.Case):
    def setUp(self):
        super().setUp()
        self.path = f"--ext-path={test_plugin.plugin('keeper.c')}"
        self.link("bfd")

    def link(self, linker, *flags):
        self.library = harness.build("places.c", "-DLIBRARY", "-shared", "-fPIC",
                                     f"-fuse-ld={linker}", name="libplaces.so")
        self.program = harness.build("places.c", *FRAMES, f"-fuse-ld={linker}", *flags, self.library)

    def profile(self, *options, feature="keeper"):
        return self.call("operf", self.path, "-x", feature, *options, self.program)

    def kept(self):
        return self.report(self.path, "--view=kept-sites")["rows"]

    def folded(self, event):
        lines = self.call("opreport", "--format=folded", f"event:{event}").stdout.splitlines()
        return {line.rpartition(" ")[0]: int(line.rpartition(" ")[2]) for line in lines}

    def check_faults(self):
        """Gives the number of syncs at which they were counted."""
        ticks = [row["label"] for row in self.kept()].count("tick")
        found = {stack.partition(";main;")[2]: count
                 for stack, count in self.folded("kept-faults").items() if stack.startswith("places;")}
        self.assertEqual(found, {"few;touch": 100 * ticks, "many;touch": 200 * ticks})
        return ticks

    def check_variables(self):
        rows = [row for row in self.kept() if "+" in row["label"] or row["label"] == "none"]
        self.assertEqual(len(rows), 9)
        linked = {str(binary): addresses(binary) for binary in (self.program, self.library)}
        for row in rows:
            if row["label"] == "none":
                self.assertEqual(row["symbol"], "")
                continue
            self.assertEqual(f"{row['symbol']}+{row['within']}", row["label"])
            self.assertEqual(row["linked"], linked[row["image"]][row["symbol"]] + row["within"])
            self.assertEqual(row["app"], str(self.program))

    def test_sites_are_counted_and_stored_in_rows(self):
        self.profile(*STACKS)
        self.assertGreater(self.check_faults(), 0)
        self.assertEqual(self.folded("kept-told"), TOLD)
        rows = {row["label"]: (row["app"], row["symbol"], row["caller"]) for row in self.kept()}
        self.assertEqual(rows["whole"], (str(self.program), "touch", "few"))
        self.assertEqual(rows["leaf"], (str(self.program), "touch", ""))
        self.assertEqual(rows["tick"], ("", "", ""))
        self.assertNotRegex(self.call("opreport", "-l").stdout, "program_|library_|tiny")

    def test_sites_keep_their_thread_when_threads_are_separated(self):
        self.profile("--separate-thread")
        rows = self.report("-l", "event:kept-told")["rows"]
        tids = {row["tid"] for row in rows if row["symbol"] in ("tell_of_stack", "gemm")}
        faults = self.report("-l", "event:kept-faults")["rows"]
        self.assertEqual(tids, {row["tid"] for row in faults})
        self.assertEqual([type(tid) for tid in tids], [int])

    def test_sites_outlast_their_process_and_its_file(self):
        def ticks():
            result = self.call("opreport", "--format=csv", "--view=kept", status=None)
            return result.stdout.count("tick")

        (self.dir / "bin").mkdir()
        copy = shutil.copy(self.program, self.dir / "bin")
        operf = self.spawn("operf", self.path, "-x", "keeper", *STACKS, "--sync-interval=0.1",
                           "sh", "-c", "bin/places; cat", stdin=subprocess.PIPE,
                           stderr=subprocess.DEVNULL)
        self.wait_for(ticks, "the first sync after the program's end")
        os.unlink(copy)
        self.wait_for(lambda: ticks() > 7, "the file to be closed")
        operf.communicate()
        self.assertGreater(self.check_faults(), 7)

    def test_generated_code_is_named(self):
        pid = self.call("operf", self.path, "-x", "keeper", self.program, "jit").stdout
        os.unlink(f"/tmp/perf-{int(pid)}.map")
        self.assertEqual(self.folded("kept-told"), {**TOLD, "places;compiled": 8})

    @harness.needs("ld.gold", "ld.lld")
    def test_variables_are_named_in_every_layout(self):
        for linker, flags, feature in (("bfd", (), "keeper:maps"), ("bfd", ("-no-pie",), "keeper"),
                                       ("gold", (), "keeper"), ("lld", (), "keeper:maps"),
                                       ("lld", ("-no-pie",), "keeper")):
            with self.subTest(linker=linker, flags=flags):
                self.link(linker, *flags)
                self.profile(feature=feature)
                self.check_variables()

    @harness.needs("perf")
    def test_a_recording_of_code_mappings_alone_names_variables(self):
        self.call("perf", "record", "-q", "-N", "-e", "minor-faults:u", "-c", "50",
                  "-o", "perf.data", self.program)
        self.call("opimport", self.path, "perf.data")
        self.check_variables()
        self.assertEqual(self.folded("kept-told"), TOLD)

    def test_a_site_that_is_not_held_fails_the_feature(self):
        self.assertRegex(self.profile(feature="keeper:misuse").stderr,
                         r"keeper.*used site \d+ without holding it")

    def test_version_1_sites_open(self):
        """Its last epoch has rows for f200 called by f100, for a variable, and for no site."""
        rows = self.report(self.path, "--view=kept-sites",
                           f"session:{harness.PROGRAMS.parent}/formats/v1")["rows"]
        self.assertEqual([(row["app"], row["symbol"], row["within"], row["caller"]) for row in rows],
                         [("/bin/app", "f200", 0x20, "f100"), ("/bin/app", "lock", 8, ""),
                          ("", "", 0, "")])
