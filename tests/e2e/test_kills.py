"""The daemon is killed at random while it syncs, seals and compacts. For long: make check-kills."""
import os
import random
import time

from collecting import CollectorCase, total
from harness import ENV, build

ACKNOWLEDGED, AT_RISK = 100, 400


class Kills(CollectorCase):
    def faults(self):
        """Those taken before a dump, and those taken after one."""
        report = self.report("-l")
        self.assertEqual((report["damage"], report["events"][0]["lost"]), ([], 0), report["losses"])
        found = total(report["rows"], "symbol")
        return found["fault_slowly"], found["fault_in_bursts"]

    def test_what_a_dump_acknowledged_is_there_once(self):
        kills = int(os.environ.get("KILLS", 4))
        chance = random.Random(os.environ.get("SEED", "1"))
        session = self.dir / "oprofile_data/samples/current"
        env = {"LD_PRELOAD": str(build("hasty_clock.c", "-shared", "-fPIC")),
               "HASTY_SINCE": str(time.monotonic_ns()),
               "ASAN_OPTIONS": ENV.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}
        # With copies this small, the kernel's buffer holds all the faults however late we are.
        options = ("--event=page-faults:1", "--callgraph", "--stack-size=256",
                   "--sync-interval=10ms", "--max-age=none")
        stored = at_risk = half_written = 0
        for kill in range(kills):
            program = self.steered("say", "wait", f"touch:{ACKNOWLEDGED}", "say", "wait", "say",
                                   f"poke:{AT_RISK}", "wait")
            daemon = self.daemon(f"--pid={program.pid}", *options, env=env)
            self.step(program)
            self.control("--dump")
            self.step(program)
            # Every other kill waits for a pack to be under way, if one comes soon.
            until = time.monotonic() + chance.uniform(0, 0.1)
            while time.monotonic() < until and not (kill % 2 and (session / ".packing").exists()):
                time.sleep(0.0002)
            daemon.kill()
            daemon.wait()
            half_written += (session / ".packing").exists()
            before, (stored, at_risk) = at_risk, self.faults()
            self.assertEqual(stored, ACKNOWLEDGED * (kill + 1))
            self.assertIn(at_risk - before, range(AT_RISK + 1))
            program.kill()
            program.communicate()

        # With nothing more to count, recovery and compaction must leave the total as it is.
        program = self.steered("say", "wait")
        daemon = self.daemon(f"--pid={program.pid}", *options, env=env)
        self.control("--shutdown")
        daemon.wait()
        self.assertEqual(self.faults(), (stored, at_risk))
        if kills >= 100:
            print(f"{kills} kills, {half_written} with a pack half written; {stored} faults stored")
            self.assertGreater(half_written, 0)
