"""How often a comparison marks a row when both sides are runs of one unchanged job.

Usage: false_alarms.py PREFIX [RUNS]. Every pair of runs is compared by symbol.
"""
import itertools
import json
import pathlib
import subprocess
import sys
import tempfile

SOURCE = pathlib.Path(__file__).resolve().parent.parent / "programs" / "shifting.c"
SCRIPT = "for i in range(40000): sorted(str(i * j) for j in range(8))"


def measure(tools, folder, event, command, runs):
    for run in range(runs):
        (folder / str(run)).mkdir(exist_ok=True)
        subprocess.run([tools / "operf", f"--session-dir={folder / str(run)}", f"--events={event}",
                        *command], check=True, capture_output=True)
    reports = []
    for pair in itertools.combinations(range(runs), 2):
        sides = [word for run in pair
                 for word in ("{", f"session:{folder}/{run}/samples/current", "}")]
        reports.append(json.loads(subprocess.run(
            [tools / "opreport", "-l", "--format=json", *sides], check=True,
            capture_output=True).stdout))
    alarms = [sum(any(row[key] for row in report["rows"]) for report in reports)
              for key in ("share_differs", "weight_differs")]
    totals = [report[side]["event"]["weight"] for report in reports for side in ("old", "new")]
    print(f"{pathlib.Path(command[0]).name} {event}: {len(reports)} pairs of about "
          f"{reports[0]['new']['event']['samples']} samples and {len(reports[0]['rows'])} rows; "
          f"{alarms[0]} mark a share, {alarms[1]} a row's weight and "
          f"{sum(report['weight_differs'] for report in reports)} the total; the heaviest run is "
          f"{max(totals) / min(totals):.2f} of the lightest", flush=True)


def main():
    tools = pathlib.Path(sys.argv[1]).resolve() / "bin"
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 15
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        subprocess.run(["gcc", "-O2", "-DGROWING=1", SOURCE, "-o", folder / "shifting"], check=True)
        python = [sys.executable, "-c", SCRIPT]
        measure(tools, folder, "cpu-clock:250000", [folder / "shifting", "600"], runs)
        measure(tools, folder, "cpu-clock:250000", python, runs)
        measure(tools, folder, "page-faults:5000hz", python, runs)


main()
