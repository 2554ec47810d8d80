"""Comparisons of two builds of a program whose split moves from 3 : 1 to 3 : 9."""
import csv
import io

from harness import Case, build

SIDES = ("{", "session:previous", "}", "{", "}")


class Compare(Case):
    def test_a_regression_is_found_across_a_rebuild(self):
        old = build("shifting.c", "-DGROWING=1", name="shifting-1.0")
        new = build("shifting.c", "-DGROWING=9", "-DCLONE", "-no-pie", name="shifting-1.1")
        for program in old, new:
            self.call("operf", "-g", "--events=cpu-clock:250000", program, 1000)

        report = self.report("-l", "lib-image:shifting*", *SIDES)
        rows = {row["label"]: row for row in report["rows"]}
        grown = rows["growing.constprop.0"]
        self.assertEqual((grown["old"]["label"], grown["old"]["image"], grown["image"]),
                         ("growing", str(old), str(new)))
        self.assertAlmostEqual(grown["old"]["percent"], 25, delta=12)
        self.assertAlmostEqual(grown["new"]["percent"], 75, delta=12)
        self.assertTrue(grown["share_differs"] and grown["weight_differs"])
        self.assertEqual(rows["steady"]["status"], "both")

        # Each side adds up to its own report, in every shape.
        totals = [self.report(f"session:{name}")["events"][0]["weight"]
                  for name in ("previous", "current")]
        lines = self.call("opreport", "--format=folded", *SIDES).stdout.splitlines()
        stacks = [line.rsplit(" ", 2) for line in lines]
        self.assertEqual([sum(int(stack[i]) for stack in stacks) for i in (1, 2)], totals)
        self.assertEqual(len({stack[0] for stack in stacks}), len(stacks))
        self.assertRegex(lines[0], r"^shifting-1\.1;.*;main;growing\.constprop\.0 [1-9]\d* [1-9]")
        for shape in [], ["-l"], ["-c"], ["--view=tree"], ["--view=tree", "--bottom-up"]:
            rows = self.report(*shape, *SIDES)["rows"]
            self.assertEqual([sum(row[side]["weight"] for row in rows if row.get("parent") is None)
                              for side in ("old", "new")], totals, shape)
            text = self.call("opreport", "--format=csv", *shape, *SIDES).stdout
            self.assertEqual([(int(record["old_weight"]), int(record["new_weight"]))
                              for record in csv.DictReader(io.StringIO(text))],
                             [(row["old"]["weight"], row["new"]["weight"]) for row in rows])

        text = self.call("opreport", "--changes", "-lg", *SIDES).stdout
        self.assertRegex(text, r" SW +shifting\.c:\d+ .*growing\.constprop\.0 \(was growing\)\n")
        self.refused("opannotate", "-s", *SIDES, saying="cannot be compared")
