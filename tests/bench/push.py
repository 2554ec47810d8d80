#!/usr/bin/env python3
"""What one busy host costs in bytes, and how fast 1,000 host-hours add up. See doc/fleet.md."""
import argparse
import collections
import itertools
import os
import pathlib
import random
import statistics
import subprocess
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
import clickhouse
import made_session

START = 1_767_225_600
SAMPLES_A_MINUTE = 2 * 99 * 60
NR_STACKS, NR_SYMBOLS, NR_APPS = 20000, 5000, 20
REPORTS = ("", "-l", "--format=folded", "--group-by=host")
TARGET_SECONDS = 2


def hour():
    """Stacks of 5 to 30 frames that share their roots, the nth drawn 1/n as often as the first."""
    draw = random.Random(1)
    names = [b"_ZN6server9subsystem%dEv" % n for n in range(NR_SYMBOLS)]
    stacks = [(b"/usr/bin/app%d" % n, tuple(draw.choices(names, k=5))) for n in range(NR_APPS)]
    while len(stacks) < NR_STACKS:
        app, stack = draw.choice(stacks)
        stacks.append((app, (*stack[:27], *draw.choices(names, k=draw.randint(1, 3)))))
    odds = list(itertools.accumulate(1 / n for n in range(1, NR_STACKS + 1)))
    return [made_session.Commit(n, n, START + 60 * n, START + 60 * n + 60, collections.Counter(
        draw.choices(stacks, cum_weights=odds, k=SAMPLES_A_MINUTE))) for n in range(60)]


def multiply(server, copies, minutes):
    """Copies the hour to other hosts. Minutes' counts take long to copy, and are never read."""
    each = f"ARRAY JOIN arrayMap(n -> n + 1, range({copies})) AS copy"
    server.query("CREATE TABLE one ENGINE = Log AS SELECT * FROM counts "
                 f"WHERE summary >= {not minutes:d}")
    server.query("INSERT INTO counts SELECT day, summary, bitXor(window_id, {0}), event, context, "
                 "symbol, stack, samples, weight FROM one {1}".format(
                     "bitShiftRight(intHash64(copy), 1)", each) + " SETTINGS max_block_size = 1024")
    columns = [row[0] for row in server.rows("DESCRIBE windows")]
    changed = {"id": "bitXor(id, bitShiftRight(intHash64(copy), 1))", "host": "toString(copy)"}
    server.query(f"INSERT INTO windows SELECT {', '.join(changed.get(c, c) for c in columns)} "
                 f"FROM windows {each}")
    server.query("DROP TABLE one")


def cpu_seconds(process):
    fields = pathlib.Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def ask(server, report):
    """The elapsed time of a report, and the server's CPU time."""
    start, used = time.monotonic(), cpu_seconds(server.process)
    subprocess.run(["opreport", f"--fleet={server.url}", *report.split()], check=True,
                   capture_output=True)
    return time.monotonic() - start, cpu_seconds(server.process) - used


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1000)
    parser.add_argument("--minutes", action="store_true", help="copy the minutes' counts too")
    arguments = parser.parse_args()
    server = clickhouse.Server()
    try:
        with tempfile.TemporaryDirectory() as folder:
            made_session.write(folder, hour())
            subprocess.run(["oppush", f"--url={server.url}", f"--session-dir={folder}"], check=True)
        for table in ("counts", "windows", "stacks", "symbols"):
            server.query(f"OPTIMIZE TABLE {table} FINAL")
        for row in server.rows(
                "SELECT table, partition, sum(rows), sum(bytes_on_disk) FROM system.parts WHERE "
                "active AND database = 'opscope' GROUP BY table, partition ORDER BY table"):
            print("{:9} {:20} {:>8} rows {:>9} bytes".format(*row), flush=True)
        multiply(server, arguments.hosts - 1, arguments.minutes)
        for report in REPORTS:
            wall, cpu = map(statistics.median, zip(*(ask(server, report) for _ in range(5))))
            print(f"opreport {report:16} {wall:.2f} s, server's CPU {cpu:.2f} s: "
                  f"{'met' if wall < TARGET_SECONDS else 'MISSED'}", flush=True)
    finally:
        server.close()


if __name__ == "__main__":
    main()
