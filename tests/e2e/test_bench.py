"""The benchmarks' instruments, on a mock profiler whose costs are known. Nothing here is timed."""
import json
import shlex
import sys

import harness

BURN = """
import sys, time
megabytes, seconds = map(float, sys.argv[1:])
memory = b"x" * int(megabytes * 1e6)
while time.process_time() < seconds:
    pass
"""
MEASURE = """
import json, measure, sys
burn = sys.argv[1]
workload = measure.metered(f"{burn} 200 0.6")
print(json.dumps(measure.run(["sh", "-c", f"{burn} 40 0.3 & {workload}; true"])[0]))
"""


class Instruments(harness.Case):
    def test_a_helper_counts_and_the_workload_does_not(self):
        bench = harness.SOURCE / "tests/bench"
        meter = harness.build(bench / "meter.c", name="bench-meter")
        (self.dir / "burn.py").write_text(BURN)
        figures = json.loads(self.call(
            sys.executable, "-Bc", MEASURE, shlex.join([sys.executable, "-S", "burn.py"]),
            env={"PYTHONPATH": str(bench), "PATH": f"{meter.parent}:{harness.ENV['PATH']}"}).stdout)
        self.assertTrue(0.3 <= figures["cpu"] < 0.6, figures)
        for metric in ("resident", "private"):
            self.assertTrue(40e6 <= figures[metric] < 100e6, figures)
