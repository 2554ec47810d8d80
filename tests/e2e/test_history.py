"""The daemon keeps its history within a budget, and nothing else does."""
import shutil
import time

from collecting import CollectorCase, split, tally_plugin
from harness import SOURCE


class History(CollectorCase):
    def files(self, pattern, session="current"):
        return sorted((self.dir / "oprofile_data/samples" / session).glob(pattern))

    def test_old_history_goes_and_saved_sessions_stay(self):
        spinner = self.spinner()
        self.call("operf", split(), 0.1)
        self.control("--save=kept")
        kept = self.files("*", "kept")
        self.daemon(f"--pid={spinner.pid}", "--max-age=1s", "--sync-interval=50ms")
        self.spin(spinner)
        self.wait_for(lambda: self.files("*.dropped"), "history to be dropped")
        self.assertEqual(self.files("*", "kept"), kept)
        self.control("--save=later")
        self.assertRegex(self.call("opreport", "session:kept,later").stderr,
                         "history up to .* was dropped")

    def test_sealed_history_is_reported_and_runs_on_after_a_kill(self):
        spinner = self.spinner()
        options = f"--pid={spinner.pid}", "--sync-interval=50ms"
        daemon = self.daemon(*options)
        self.spin(spinner, 0.2)
        self.control("--dump")
        before = self.samples()
        daemon.kill()
        daemon.wait()
        # The name that an hour's end gives it, for a time long past.
        self.files("journal")[0].rename(self.files("journal")[0].with_name(
            "20200101T000000Z-20200101T010000Z.0-999.6000000000000001.0.0s.journal"))
        self.assertEqual(self.samples(), before)
        self.daemon(*options, "--max-age=none")
        self.spin(spinner, 0.2)
        self.control("--dump")
        self.assertGreater(self.samples(), before)
        self.assertTrue(self.files("*.counts@1000"))

    def test_an_import_is_appended_to_packs(self):
        shutil.copytree(SOURCE / "tests/formats/v1/history",
                        self.dir / "oprofile_data/samples/current")
        packs = {path: path.read_bytes() for path in self.files("*.pack")}
        (self.dir / "counted").write_text("tally\nlater 7\n")
        self.call("opimport", "--append", tally_plugin(), "counted")
        self.assertEqual({event["name"]: event["samples"] for event in self.report()["events"]},
                         {"cpu-clock": sum(sync % 13 + 1 for sync in range(4, 20)), "tallies": 7})
        self.assertEqual({path: path.read_bytes() for path in self.files("*.pack")}, packs)

    def test_a_log_keeps_two_files(self):
        """Each run adds 20,000 bytes, and the limit is 32,768."""
        spinner, sizes = self.spinner(), []
        self.call("operf", split(), 0.02)
        for _ in range(5):
            daemon = self.daemon(f"--pid={spinner.pid}", "--max-size=1M", tally_plugin(),
                                 "--ext-feature=tally:log")
            self.control("--shutdown")
            daemon.wait()
            sizes.append([path.stat().st_size // 1000 for path in self.files("tally.log*")])
        self.assertEqual(sizes, [[20], [40], [20, 40], [40, 40], [20, 40]])

    def now(self):
        """Ends a stored window, and gives a time that is well within the idleness after it."""
        self.control("--dump")
        self.control("--dump")
        moment = time.time()
        time.sleep(0.01)
        self.control("--dump")
        time.sleep(0.01)
        return f"@{moment:.6f}"

    def test_a_dump_stores_idle_time_and_opannotate_takes_a_window(self):
        program = self.steered("say", "wait", "touch:30", "say", "wait", "touch:50", "say", "wait")
        self.daemon(f"--pid={program.pid}", "--event=page-faults:1")
        self.step(program)
        between = self.now()
        self.refused("opreport", f"--since={between}", saying="was running from .* no samples")
        timeline = self.call("opreport", "--view=timeline", f"--since={between}").stdout
        self.assertIn("(idle)", timeline)
        self.assertNotIn("(not recorded)", timeline)
        self.step(program)
        self.control("--dump")
        for option, faults in ("--until", 30), ("--since", 50):
            self.assertRegex(self.call("opannotate", "--assembly", "-i", "fault_slowly",
                                       f"{option}={between}").stdout,
                             rf"fault_slowly total: +{faults} ")

    def test_limits_are_the_daemons_and_are_checked(self):
        self.refused("operf", "--max-size=1G", "true", saying="--max-size")
        self.refused("opcontrol", "--session-dir=oprofile_data", "--max-age=30",
                     saying="--max-age: '30' is neither a time .* with its unit")
        self.control("--max-size=1.5g", "--max-age=14 days")
        self.assertRegex(self.control("--status", status=None).stdout,
                         r"Max size: 1536M\nMax age: 2w\n")
