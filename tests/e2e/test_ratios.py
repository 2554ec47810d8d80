"""Ratios in recordings that perf made, against perf's own periods."""
import collections
import os
import pathlib
import unittest

from harness import SOURCE, Case, needs

CORPUS = pathlib.Path(os.environ.get("OPSCOPE_CORPUS", SOURCE / "../shared/corpus")).resolve()
RECORDINGS = CORPUS / "perf-data"
needs_corpus = unittest.skipUnless(RECORDINGS.is_dir(), f"no recordings in {RECORDINGS}")


class Ratios(Case):
    def periods(self, recording):
        sums = collections.Counter()
        script = self.call("perf", "script", "-f", "-i", recording, "-F", "period,event")
        for period, event in map(str.split, script.stdout.splitlines()):
            sums[event[:-1]] += int(period)
        return sums

    @needs("perf")
    @needs_corpus
    def test_hardware_ratios_agree_with_perf(self):
        recording = RECORDINGS / "i686-six-events-3.4.data"
        self.call("opimport", recording)
        sums = self.periods(recording)
        ratios = {ratio["name"]: ratio["value"] for ratio in self.report()["ratios"]}
        expected = {
            "IPC": sums["instructions"] / sums["cycles"],
            "br-miss%": 100 * sums["branch-misses"] / sums["branches"],
            "cache-miss%": 100 * sums["cache-misses"] / sums["cache-references"],
            "br-MPKI": 1000 * sums["branch-misses"] / sums["instructions"],
            "cache-MPKI": 1000 * sums["cache-misses"] / sums["instructions"],
        }
        self.assertEqual(ratios.keys(), expected.keys())
        for name, value in expected.items():
            self.assertAlmostEqual(ratios[name] / value, 1, places=4, msg=name)

    @needs_corpus
    def test_remedies_name_perfs_options(self):
        self.call("opimport", RECORDINGS / "lost-samples-4.4.data")
        result = self.call("opreport", "-c", "event:cycles")
        self.assertIn("Counted cycles:pp events", result.stdout)
        self.assertNotIn("MHz (estimated)", result.stdout)
        self.assertIn("'perf record -g'", result.stderr)
        self.assertNotRegex(result.stderr, "operf|--cpu-buffer-size")
