"""opimport's and oprofiled's options for recordings. The reader itself is in test_replay.py."""
import os
import pty
import re
import shutil
import signal
import subprocess

from collecting import CollectorCase, split, steps
from harness import needs

RECORD = "perf", "record", "-q", "-N", "-e", "cpu-clock:u", "-c", "1000000"


@needs("perf")
class Importing(CollectorCase):
    def record(self, *options):
        program = shutil.copy(split(), self.dir / "split")
        self.call(*RECORD, *options, "-o", "perf.data", program, 0.1)
        return program

    def stacks(self, *options):
        errors = self.call("opimport", *options, "perf.data", env={"HOME": str(self.dir)}).stderr
        return errors, self.call("opreport", "--format=folded").stdout

    def test_binaries_are_found_where_the_user_says_if_they_are_the_right_ones(self):
        program = self.record("--call-graph=dwarf")
        moved = self.dir / "root" / program.relative_to("/")
        moved.parent.mkdir(parents=True)
        program.rename(moved)
        shutil.copy(steps(), program)
        errors, stacks = self.stacks()
        self.assertRegex(errors, f"such as {program}, .*--root or --image-path")
        self.assertRegex(stacks, r"split\+0x")
        self.assertNotRegex(stacks, "leaf_|in_main")
        for option in "--root=root", f"--image-path=nowhere,{moved.parent}":
            self.assertIn("main;worker;via_outer;via_inner;leaf_sixty ", self.stacks(option)[1])
        self.assertIn("nowhere in --image-path is no folder", self.stacks("-p", "root,nowhere")[0])
        self.refused("opimport", "--root=nowhere", "perf.data", saying="nowhere is no folder")

    def test_a_binary_replaced_while_recording_does_not_get_its_successors_names(self):
        shutil.copy(steps(), self.dir / "app")
        shutil.copy(split(), self.dir / "new")
        if os.stat(self.dir).st_dev >> 8 == 0:
            self.skipTest("needs a file system on a device of its own")
        self.call(*RECORD, "-o", "perf.data", "sh", "-c", "./app spin:100; mv new app; ./app 0.1")
        self.stacks()
        symbols = self.symbols(image=str(self.dir / "app"))
        self.assertGreater(symbols[None], 50)
        self.assertGreater(symbols["leaf_sixty"], 20)

    def test_appending_is_whole_or_not_at_all(self):
        self.record()
        self.call("opimport", "perf.data")
        once, before = self.samples(), self.sessions("oprofile_data")
        (self.dir / "packed").write_bytes(b"\x1f\x8b" + bytes(64))
        self.refused("opimport", "--append", "perf.data", "packed", saying="unpack it first")
        self.assertEqual(self.sessions("oprofile_data"), before)
        self.call("opimport", "--append", "perf.data")
        self.call("oprofiled", "--session-dir=oprofile_data", "--replay=perf.data")
        self.assertEqual(self.samples(), 3 * once)
        self.assertEqual(os.listdir(self.dir / "oprofile_data/samples"), ["current"])

    def test_a_file_through_a_pipe_keeps_its_names_and_threads(self):
        self.record()
        self.call("sh", "-c", "cat perf.data | opimport -t -")
        rows = {row["symbol"]: row for row in self.report("-l")["rows"]}
        self.assertEqual(rows["leaf_sixty"]["tid"], rows["leaf_sixty"]["tgid"])

    def test_a_pipe_shows_progress_and_outlives_ctrl_c(self):
        terminal, other_end = pty.openpty()
        self.addCleanup(os.close, terminal)
        self.addCleanup(os.close, other_end)
        perf = self.spawn(*RECORD, "--call-graph=dwarf", "-o", "-", split(), 600,
                          stdout=subprocess.PIPE, start_new_session=True)
        opimport = self.spawn("opimport", "-", stdin=perf.stdout, stderr=other_end,
                              env={"TERM": "xterm"})
        self.read_until(terminal, "MB read")
        opimport.send_signal(signal.SIGINT)
        os.killpg(perf.pid, signal.SIGINT)
        self.assertTrue(re.search(r"\d+ samples", self.read_until(terminal, "next: opreport")))
        self.assertEqual(opimport.wait(), 0)
        self.assertIn("leaf_sixty", self.symbols())
