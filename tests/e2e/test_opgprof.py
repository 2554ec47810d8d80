"""opgprof's files, as the real gprof reads them."""
import collections
import os
import pathlib
import re
import shutil
import struct
import tarfile
import unittest

from collecting import CLOCK
from harness import SOURCE, Case, build, needs

DEMO = pathlib.Path(os.environ.get("OPSCOPE_CORPUS", SOURCE / "../shared/corpus")).resolve() \
    / "oprofile/demo.tar.gz"
LEAVES = {"leaf_sixty": 60, "leaf_thirty": 30, "leaf_ten": 10}


@needs("gprof")
class Gprof(Case):
    def gprof(self, *arguments):
        result = self.call("gprof", "-b", *arguments)
        self.assertEqual(result.stderr, "")
        return result.stdout

    def flat(self, *files):
        text = self.gprof("-p", *files)
        self.assertIn("Each sample counts as 1 samples.", text)
        return collections.Counter({
            name: round(float(own)) for own, name in
            re.findall(r"(?m)^ *[\d.]+ +[\d.]+ +([\d.]+) .* (\S+)$", text) if float(own)})

    def graph(self, *files):
        """Each function's percentage with its callees, and each call's count."""
        totals, calls = {}, {}
        for block in self.gprof("-q", *files).split("-" * 47)[:-1]:
            own = re.search(r"(?m)^\[\d+\] +([\d.]+) .* (\S+) \[\d+\]$", block)
            totals[own[2]] = float(own[1])
            for count, callee in re.findall(r"(\d+)/\d+ +(\S+) \[", block[own.end():]):
                calls[own[2], callee] = int(count)
        return totals, calls


class Live(Gprof):
    def check(self, binary, *command):
        self.call("operf", "-g", "-e", "cpu-clock:250000:0:0:1", *command, 0.25)
        self.call("opgprof", *([] if binary == command[0] else [binary.name]))
        flat, (totals, calls) = self.flat(binary), self.graph(binary)
        sampled = {row["symbol"]: row["samples"] for row in self.report("-l")["rows"]}
        for name, share in LEAVES.items():
            self.assertEqual(flat[name], sampled[name])
            self.assertAlmostEqual(100 * flat[name] / sum(flat.values()), share, delta=10)
        self.assertAlmostEqual(totals["via_outer"], 90, delta=10)
        self.assertAlmostEqual(totals["descend"], 10, delta=10)
        for caller, callee in (("via_inner", "leaf_sixty"), ("via_outer", "leaf_thirty"),
                               ("descend", "leaf_ten")):
            self.assertAlmostEqual(calls[caller, callee], flat[callee], delta=2)

    def test_position_independent(self):
        program = build("split.c", "-fPIE", "-pie")
        self.check(program, program)
        self.call("opgprof", "-t", 22, "-o", "large", program)
        self.assertEqual(set(self.flat(program, "large")), {"leaf_sixty", "leaf_thirty"})
        self.refused("opgprof", "-t", 99, saying="lower --threshold")
        self.refused("opgprof", "absent", saying="absent")

    def test_fixed_address(self):
        program = build("split.c", "-fno-PIE", "-no-pie")
        self.check(program, program)

    def test_shared_library(self):
        library = build("split.c", "-fPIC", "-shared", name="libsplit.so")
        self.call("gcc", library, "-o", "host")
        self.check(library, "./host")

    def test_without_stacks_or_binary(self):
        program = pathlib.Path(shutil.copy(build("split.c", "-fPIE", "-pie"), self.dir))
        self.call("operf", "-e", f"{CLOCK}:0:0:1", "-e", "task-clock:1000000:0:0:1", "sh", "-c",
                  "./split 0.05; cp split twin; ./twin 0.05")
        self.refused("opgprof", saying="one binary at a time; name one of .*/split")
        self.assertRegex(self.call("opgprof", "split").stderr, "(?s)this is cpu-clock.*gprof -p")
        self.assertEqual(self.flat(program).most_common(1)[0][0][:5], "leaf_")
        program.unlink()
        self.refused("opgprof", "split", saying="--image-path")


@unittest.skipUnless(DEMO.exists(), f"no {DEMO}")
class Corpus(Gprof):
    def setUp(self):
        super().setUp()
        with tarfile.open(DEMO) as archive:
            archive.extractall(self.dir)
        self.demo = self.dir / "opt/demo"

    def convert(self, folder, name):
        return self.call("opgprof", f"--session-dir={self.demo / folder}", "-R", self.dir, name)

    def test_arcs_are_oprofiles(self):
        blocks = (self.demo / "expected/graph-cgf.txt").read_text().split("-" * 79 + "\n")[1:-1]
        for name in ("demo", "libmix.so"):
            own, arcs = collections.Counter(), {}
            for block in blocks:
                rows = [line.split() for line in re.search(r"(?ms)^\d.*", block)[0].splitlines()]
                if rows[0][-2].endswith(name):
                    own[rows[0][-1]] = int(rows[0][0])
                    arcs.update({(rows[0][-1], row[-1]): int(row[0]) for row in rows[1:]
                                 if row[-2] == rows[0][-2]})
            self.convert("graph", name)
            self.assertEqual(self.flat(self.demo / name), +own)
            self.assertEqual(self.graph(self.demo / name)[1], arcs)

    def test_full_bins_lose_nothing(self):
        path = next(self.demo.glob("flat/samples/current/**/{dep}/{root}/opt/demo/demo/CPU*"))
        data = bytearray(path.read_bytes())
        first_count = 72 + 32 + 16 + 8
        rest = 210 - struct.unpack_from("<I", data, first_count)[0]
        for count in (65535, 65536, 1000000, 4000000000):
            struct.pack_into("<I", data, first_count, count)
            path.write_bytes(data)
            scale = re.search(r"each stands for (\d+) samples", self.convert("flat", "demo").stderr)
            self.assertEqual(bool(scale), count > 10**8)
            self.assertAlmostEqual(self.flat(self.demo / "demo")["leaf"] * int(scale[1] if scale else 1),
                                   count + rest, delta=rest if scale else 0)
