#!/usr/bin/env python3
"""How long the HTML report of many stacks, or of many spans, takes to open and to answer, in Chromium."""
import argparse
import collections
import csv
import itertools
import os
import pathlib
import random
import statistics
import subprocess
import sys
import tempfile
import time

sys.path.append(str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
import browser
import made_session

START = 1_700_000_000
WINDOWS = 20
# In milliseconds, by the first word of a step.
TARGETS = {"Open": 2000, "Zoom": 100}


def make_session(folder, count, functions):
    """Each stack branches off an earlier one, as a program's do. A few are much heavier."""
    chance = random.Random(1)
    names = [f"module{i % 97}::function_{i}".encode() for i in range(functions)]
    stacks = [tuple(names[:12])]
    seen = set(stacks)
    while len(stacks) < count:
        trunk = chance.choice(stacks)
        stack = (trunk[:max(1, min(60, len(trunk) - chance.randrange(4)))]
                 + tuple(chance.choices(names, k=chance.randrange(1, 8))))
        if stack not in seen:
            seen.add(stack)
            stacks.append(stack)
    made_session.write(folder, [
        made_session.Commit(i, i, START + 10 * i, START + 10 * i + 10, collections.Counter(
            {(b"/bin/app", stack): int(chance.paretovariate(1.5)) for stack in stacks[i::WINDOWS]}))
        for i in range(WINDOWS)])
    return statistics.mean(map(len, stacks))


def make_trace(folder, count):
    """As rocprofv3 writes it: calls on four threads, each of which launches a kernel."""
    chance = random.Random(1)
    calls = [("Domain", "Function", "Process_Id", "Thread_Id", "Correlation_Id", "Start_Timestamp", "End_Timestamp")]
    kernels = [("Kind", "Agent_Id", "Queue_Id", "Thread_Id", "Kernel_Name", *calls[0][-3:])]
    for i in range(1, count // 2 + 1):
        start, tid = 10 ** 12 + 20_000 * i, 100 + i % 4
        calls.append(("HIP_RUNTIME_API", "hipLaunchKernel", 100, tid, i, start, start + 3000))
        kernels.append(("KERNEL_DISPATCH", 1, i % 4, tid, f"kernel_{i % 50}", i, start + 5000,
                        start + chance.randrange(6000, 80_000)))
    folder.mkdir()
    for name, rows in ("hip_api", calls), ("kernel", kernels):
        with open(folder / f"100_{name}_trace.csv", "w", newline="") as file:
            csv.writer(file).writerows(rows)
    subprocess.run(["opimport", f"--session-dir={folder}", folder], check=True, capture_output=True)


def write_page(folder):
    path = folder / "page.html"
    subprocess.run(["opreport", f"--session-dir={folder}", "-o", path], check=True)
    return path


def timeline_steps(page, path):
    yield "Open the timeline", lambda: page.open(path, "tab=timeline")
    yield "Zoom in, timeline", lambda: page.press("+")
    assert page.eval("state.span")
    yield "Zoom out, timeline", lambda: page.press("Escape")


def steps(page, path):
    def click(depth):
        left, top, _, _ = page.box("#flame-space")
        x, width = page.eval(f"""(() => {{ const widest = flame.rows[{depth}].filter((box) => box.node)
            .sort((a, b) => b.width - a.width)[0]; return [widest.x, widest.width]; }})()""")
        point = left + x + width / 2, top + 20 * depth + 10
        # A click happens when the button comes up.
        page.hover(*point)
        page.mouse("mousePressed", *point, button="left", clickCount=1)
        return lambda: page.mouse("mouseReleased", *point, button="left", clickCount=1)

    yield "Open", lambda: page.open(path)
    yield "Zoom in", click(14)
    assert page.text("#chosen strong")
    yield "Zoom out", lambda: page.press("Escape")
    page.press("/")
    yield "Search", lambda: page.type("module7")
    page.press("Escape")
    yield "Invert", lambda: page.press("i")
    yield "Zoom in, inverted", click(1)
    yield "List the functions", lambda: page.press("]")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stacks", type=int, default=100_000)
    parser.add_argument("--functions", type=int, default=20_000)
    parser.add_argument("--spans", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    if not browser.PROGRAM:
        print("The HTML report is not measured: it needs chromium.")
        return
    times = collections.defaultdict(list)

    with tempfile.TemporaryDirectory() as folder:
        depth = make_session(folder, options.stacks, options.functions)
        make_trace(pathlib.Path(folder, "trace"), options.spans)
        path, timeline = write_page(pathlib.Path(folder)), write_page(pathlib.Path(folder, "trace"))
        print(f"{options.stacks} stacks, {depth:.0f} deep on average; {path.stat().st_size / 1e6:.1f} MB")
        print(f"{options.spans} spans; {timeline.stat().st_size / 1e6:.1f} MB")
        page = browser.Browser()
        try:
            for _ in range(options.runs + 1):
                for name, action in itertools.chain(steps(page, path), timeline_steps(page, timeline)):
                    page.settle()
                    cpu, start = page.cpu_time(), time.monotonic()
                    action()
                    page.settle()
                    times[name].append((time.monotonic() - start, page.cpu_time() - cpu))
        finally:
            page.close()

    print(f"Medians of {options.runs}, to the next frame; load {os.getloadavg()[0]:.1f}")
    for name, runs in times.items():
        elapsed, cpu = (1000 * statistics.median(each) for each in zip(*runs[1:]))  # the first warms up
        most = TARGETS.get(name.split()[0])
        verdict = f"   under {most} ms: {'met' if elapsed < most else 'MISSED'}" if most else ""
        print(f"{name:20} {elapsed:6.0f} ms elapsed {cpu:6.0f} ms of CPU{verdict}")


if __name__ == "__main__":
    main()
