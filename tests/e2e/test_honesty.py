"""Losses are admitted, weights are right, and a crash or a full disk costs little."""
import os
import random
import signal
import time
import unittest

from collecting import CLOCK, MS, CollectorCase, needs_mounts, steps, total
from harness import SOURCE, needs_root, shares


def losses(report):
    return total(report["losses"], "cause", "count")


class Losses(CollectorCase):
    @unittest.skipIf(int(os.uname().release.split(".")[0]) < 6,
                     "before Linux 6.0, only a later sample tells of a loss")
    def test_a_full_ring_is_counted(self):
        target = self.steered("say", "wait", "spin:600", "say", "wait")
        daemon = self.daemon(f"--pid={target.pid}", "-e", CLOCK, "--cpu-buffer-size=1")
        daemon.send_signal(signal.SIGSTOP)
        self.step(target)
        daemon.send_signal(signal.SIGCONT)
        self.control("--shutdown")
        event = self.report()["events"][0]
        self.assertGreater(event["lost"], 100)
        self.assert_spun(event["samples"] + event["lost"], 600)
        self.assertRegex(self.call("opreport").stderr, f"lost {event['lost']} of")

    def test_processes_are_read_again_after_their_records_are_lost(self):
        second = steps("second")
        target = self.steered("cpu:0", "say", "wait", "brief:600", f"exec:{second}", "say", "wait",
                              "thread:200", "say", "wait")
        daemon = self.daemon(f"--pid={target.pid}", "-e", CLOCK)
        daemon.send_signal(signal.SIGSTOP)
        self.step(target)
        daemon.send_signal(signal.SIGCONT)
        self.control("--dump")
        self.step(target)
        self.control("--shutdown")
        self.assertGreater(losses(self.report())["process records"], 0)
        self.assert_spun(self.symbols(app=str(second))["in_thread"], 200)

    @needs_root
    def test_the_fastest_timer_admits_what_it_misses(self):
        self.refused("operf", "-e", "cpu-clock:9999", "true", saying="minimum of 10000")
        self.call("operf", "-e", "cpu-clock:10000", steps(), "spin:200")
        report = self.report()
        event = report["events"][0]
        self.assertEqual(event["weight"], event["samples"] * 10000)
        if not losses(report)["throttled"]:
            self.assertGreater(event["samples"] + event["lost"], 0.9 * 200 * 100)
        self.assertEqual("warning" in self.call("opreport").stderr, bool(report["losses"]))
        self.assertIn("can miss ticks", self.call("operf", "-e", "cpu-clock:10000::0:1", "true").stderr)

    def test_too_high_a_rate_is_clamped(self):
        result = self.call("operf", "-e", "page-faults:900000000hz", "true")
        self.assertRegex(result.stderr, r"at \d+ Hz, not 900000000.*perf_event_max_sample_rate")

    def test_shares_go_by_period_and_events_stay_apart(self):
        self.call("operf", "-e", "page-faults:1000hz", "-e", CLOCK, steps(), "faults")
        report = self.report("-l")
        events = {event["name"]: event for event in report["events"]}
        self.assertEqual(events["cpu-clock"]["weight"], events["cpu-clock"]["samples"] * MS)
        self.assertAlmostEqual(events["page-faults"]["weight"], 300000, delta=15000)
        faults = [row for row in report["rows"] if row["event"] == "page-faults"]
        self.assertAlmostEqual(shares(faults, "symbol")["fault_in_bursts"], 90, delta=7)
        samples = total(faults, "symbol")
        self.assertLess(samples["fault_in_bursts"] / sum(samples.values()), 0.83)


class Crashes(CollectorCase):
    def samples(self):
        report = self.report("-l")
        self.assertEqual(report["damage"], [])
        self.assertEqual(sum(row["samples"] for row in report["rows"]),
                         report["events"][0]["samples"])
        return report["events"][0]["samples"]

    def test_kills_at_random_moments_and_reports_meanwhile(self):
        target = self.steered("say", "spin:600000")
        seen = 0
        for _ in range(12):
            daemon = self.daemon(f"--pid={target.pid}", "-e", CLOCK, "--sync-interval=10ms")
            self.wait_for(lambda: self.control("--dump") and self.call(
                "opreport", status=None).returncode == 0 and self.samples() > seen, "more samples")
            seen = self.samples()
            time.sleep(random.uniform(0, 0.03))
            daemon.kill()
            daemon.wait()
            self.assertGreaterEqual(self.samples(), seen)

    @needs_mounts
    def test_a_full_disk_is_an_error_and_loses_nothing(self):
        (self.dir / "small").mkdir()
        result = self.call("unshare", "--mount", "sh", "-ec", f"""
            mount -t tmpfs -o size=256k none small
            mkfifo go said
            {steps()} wait spin:200 say wait thread:200 say wait <go >said &
            exec 3>go 4<said
            control() {{ opcontrol --session-dir=small/data "$@"; }}
            trap 'control --shutdown' EXIT
            control --start --pid=$! --event={CLOCK} 3>&- 4<&-
            cat /dev/zero >small/filler || true
            echo >&3; read -r _ <&4
            control --dump && exit 9
            echo >&3; read -r _ <&4
            rm small/filler
            control --dump
            cp -r small/data/samples kept""")
        self.assertRegex(result.stderr, "opcontrol: .*No space left.*free some space")
        symbols = self.symbols("session:./kept/current")
        self.assert_spun(symbols["in_main"], 200)
        self.assert_spun(symbols["in_thread"], 200)

    @needs_mounts
    def test_a_full_disk_is_not_kept_full_by_a_deleted_binary(self):
        (self.dir / "small").mkdir()
        self.call("unshare", "--mount", "sh", "-ec", f"""
            mount -t tmpfs -o size=1m none small
            control() {{ opcontrol --session-dir=small/data "$@"; }}
            trap 'control --shutdown' EXIT
            control --start --pid=$$ --event={CLOCK} --sync-interval=50ms
            cat {steps()} /dev/zero >small/app || true
            chmod +x small/app; small/app spin:200
            control --dump && exit 9
            rm small/app
            until control --dump; do sleep 0.05; done""")


class Formats(CollectorCase):
    def test_version_1_opens_whole(self):
        """Three syncs in two epochs, each of the batch in tests/unit/test_store.c; then sites."""
        session = f"session:{SOURCE}/tests/formats/v1"
        report = self.report("-l", session)
        self.assertEqual(total(report["rows"], "symbol"), {"f200": 300, "f300": 30, "f400": 3})
        self.assertEqual((report["events"][0]["lost"], report["damage"]), (21, []))
        self.assertIn("app;f100;f200 300000\n", self.call("opreport", "--format=folded", session).stdout)
        self.assertEqual([(row["key"], row["level"]) for row in
                          self.report("--view=levels", session)["rows"]], [("tank", -5)] * 3)
