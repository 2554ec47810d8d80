"""The daemon keeps its history within a budget, and nothing else does."""
from collecting import CollectorCase, split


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

    def test_limits_are_the_daemons_and_are_checked(self):
        self.refused("operf", "--max-size=1G", "true", saying="--max-size")
        self.refused("opcontrol", "--session-dir=oprofile_data", "--max-age=30",
                     saying="--max-age: '30' is neither a time .* with its unit")
        self.control("--max-size=1.5g", "--max-age=14 days")
        self.assertRegex(self.control("--status", status=None).stdout,
                         r"Max size: 1536M\nMax age: 2w\n")
