"""Call graphs, trees, filters, lines and inlined frames, on real recordings."""
import collections
import csv
import os
import re
import shutil
import subprocess

from collecting import CLOCK
from harness import PROGRAMS, Case, build, needs


class Recorded(Case):
    def record(self, *command):
        self.call("operf", "-g", "-e", f"{CLOCK}:0:0:1", *command)

    def lines(self, *arguments):
        return self.call("opreport", *arguments).stdout.splitlines()

    def stacks(self, *arguments):
        """Each stack's frames, the program first, with its weight."""
        return [(line.rsplit(" ", 1)[0].split(";"), int(line.rsplit(" ", 1)[1]))
                for line in self.lines("--format=folded", *arguments)]


class Graphs(Recorded):
    def setUp(self):
        super().setUp()
        self.record(build("split.c"), 0.4)
        self.folded = self.stacks()
        self.whole = sum(weight for _, weight in self.folded)

    def under(self, *names):
        return sum(weight for frames, weight in self.folded if set(names) <= set(frames[1:]))

    def test_every_report_has_the_same_totals(self):
        self.assertAlmostEqual(100 * self.under("via_outer") / self.whole, 90, delta=10)
        graph = {row["label"]: row for row in self.report("-c")["rows"]}
        table = {row["symbol"]: int(row["weight"])
                 for row in csv.DictReader(self.lines("-c", "--format=csv"))
                 if row["relation"] == "total"}
        for name in ("worker", "via_outer", "descend", "leaf_ten"):
            self.assertEqual((graph[name]["total_weight"], table[name]), (self.under(name),) * 2)
        self.assertEqual({arc["label"]: arc["weight"] for arc in graph["descend"]["callers"]}["worker"],
                         self.under("descend"))

        rows = self.report("--view=tree")["rows"]
        below = collections.Counter()
        for row in rows:
            below[row["parent"]] += row["total_weight"]
        self.assertEqual(below[None], self.whole)
        for row in rows:
            self.assertEqual(row["total_weight"], row["self_weight"] + below[row["id"]])

        roots = list(csv.DictReader(self.lines("--view=tree", "--bottom-up", "--depth=0",
                                               "--format=csv")))
        self.assertEqual(roots[0]["symbol"], "leaf_sixty")
        self.assertEqual(sum(int(row["self_weight"]) for row in roots), self.whole)

    def test_filters_work_in_every_report(self):
        kept = self.under("via_outer") - self.under("via_outer", "via_inner")
        words = ["--focus=via_outer", "--ignore=*_inner"]
        for report in ([], ["-l"], ["-c"], ["-d"], ["--view=tree"]):
            data = self.report(*report, *words)
            self.assertEqual((data["events"][0]["weight"], data["filter"][0]["weight"]),
                             (kept, self.whole))
            for form in ("text", "csv"):
                result = self.call("opreport", *report, *words, f"--format={form}")
                self.assertNotIn("leaf_sixty", result.stdout)
                self.assertIn("--focus and --ignore kept", result.stderr)
        self.refused("opreport", "--focus=via_outr", saying="did you mean 'via_outer'")

    @needs("gprof2dot")
    def test_gprof2dot_finds_the_same_totals(self):
        for flags in ("-c", "-cgf"):
            result = self.call("gprof2dot", "-f", "oprofile",
                               input=self.call("opreport", flags).stdout)
            self.assertEqual(result.stderr, "")
            totals = dict(re.findall(r'label="split\\n(\w+)\\n([\d.]+)%', result.stdout))
            for name in ("worker", "via_outer", "via_inner", "descend"):
                self.assertAlmostEqual(float(totals[name]), 100 * self.under(name) / self.whole,
                                       delta=0.01)


class Cuts(Recorded):
    def test_the_notice_names_the_remedy(self):
        self.record("--stack-size=1k", build("split.c"), 0.3)
        self.assertRegex(self.call("opreport", "--view=tree").stderr,
                         r"outran the copy of the stack, in split .*--stack-size")
        cut = sum(weight for frames, weight in self.stacks() if frames[1] == "[truncated]")
        data = self.report("-c")
        self.assertEqual(data["stacks"][0]["truncated_weight"], cut)
        self.assertEqual(sum(place["weight"] for place in data["truncated"]), cut)


class Lines(Recorded):
    def setUp(self):
        super().setUp()
        self.program = shutil.copy(build("nested_inlines.c"), self.dir)
        self.record(self.program)

    @needs("addr2line")
    def test_addresses_have_addr2lines_places(self):
        rows = [row for row in csv.DictReader(self.lines("-dgx", "--inlines", "--format=csv"))
                if row["symbol"] in ("innermost", "between", "outermost")]
        self.assertTrue(rows)
        for row in rows:
            function, place = subprocess.check_output(
                ["addr2line", "-fe", self.program, row["vma"]], text=True).splitlines()
            self.assertEqual((row["symbol"], f"{row['file']}:{row['line']}"),
                             (function, place.split(" (")[0]))

    def test_layout(self):
        source = (PROGRAMS / "nested_inlines.c").read_text().splitlines()
        opening = next(i for i, line in enumerate(source, 1) if "void outermost" in line)
        titles, symbol, address = self.lines("-dgx", "-i", "outermost")[2:5]
        self.assertEqual(titles, "vma      samples  %        linenr info                 symbol name")
        self.assertRegex(symbol, rf"^[0-9a-f]{{8}} \d+ +100.000  nested_inlines.c:({opening}|"
                                 rf"{opening + 1}) +outermost$")
        self.assertRegex(address, r"^  [0-9a-f]{8} \d+ +[\d.]+  nested_inlines.c:\d+$")
        row, = self.report("-d", "-i", "outermost")["rows"]
        self.assertEqual(sum(detail["samples"] for detail in row["details"]), row["samples"])
        lines = [row["line"] for row in self.report("-cgx", "-s", "debug")["rows"]
                 if row["file"] == str(PROGRAMS / "nested_inlines.c")]
        self.assertEqual((len(lines), lines), (2, sorted(lines)))

    def test_inlined_functions_are_frames(self):
        self.assertEqual(self.stacks()[0][0][-2:], ["main", "outermost"])
        self.assertEqual(self.stacks("--inlines", "--focus=between")[0][0][-5:],
                         ["main", "caller", "outermost", "between", "innermost"])
        self.assertRegex(self.lines("-ln", "--inlines")[0], r" innermost \(inlined\)$")
        self.assertIn("between (inlined)", "\n".join(self.lines("--view=tree", "--inlines")))
        hottest = self.report("-c", "--inlines")["rows"][0]
        self.assertEqual((hottest["inlined"], [arc["label"] for arc in hottest["callers"]]),
                         (True, ["between"]))
        self.refused("opreport", "--focus=between", saying="--inlines")

    def test_a_missing_binary_costs_only_its_lines(self):
        (self.dir / "kept").mkdir()
        os.rename(self.program, self.dir / "kept/nested_inlines")
        self.assertNotIn("missing", self.call("opreport", "-d").stderr)
        result = self.call("opreport", "-lgnx", "--inlines")
        self.assertEqual(result.stderr.count("nested_inlines is missing"), 1)
        self.assertRegex(result.stdout, r"\(no location information\) +outermost")
        self.assertIn("nested_inlines.c:", self.lines("-lgnx", "-p", "kept")[0])
