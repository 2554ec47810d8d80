#!/usr/bin/env python3
"""What the tracing service costs a program, for each call: tracing.py PREFIX"""
import os
import pathlib
import subprocess
import sys
import tempfile

from bench import describe_machine

PREFIX = pathlib.Path(sys.argv[1]).resolve()
OPERF = f"{PREFIX}/bin/operf"
WAITING = f"env $({PREFIX}/bin/opcontrol --session-dir=session --print-env=gpu) ./tracing dormant"

# What is measured, how, and the most nanoseconds that it may take.
CASES = [
    ("dormant, with no tool", ["./tracing", "dormant"], 10),
    ("dormant, with the forwarder", ["sh", "-c", WAITING], 10),
    ("a record, to a callback", ["./tracing", "direct"], 100),
    ("a record, into a buffer", ["./tracing", "buffered"], 100),
    ("a record, to the collector", [OPERF, "-x", "gpu", "./tracing", "forwarded"], 100),
]


def main():
    source = pathlib.Path(__file__).resolve().with_suffix(".c")
    with tempfile.TemporaryDirectory(prefix="opscope-bench-") as scratch:
        os.chdir(scratch)
        subprocess.run(["gcc", "-O2", source, "-o", "tracing", f"-I{PREFIX}/include",
                        f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib", "-lopagent"], check=True)
        describe_machine()
        for title, command, most in CASES:
            cost = float(subprocess.check_output(command))
            print(f"{title:30} {cost:6.1f} ns, under {most:3}: {'met' if cost < most else 'MISSED'}",
                  flush=True)


if __name__ == "__main__":
    main()
