"""opreport on real recordings, read back by real parsers."""
import csv
import io
import os
import re
import shutil
import subprocess

from collecting import CLOCK
from harness import Case, build, needs


class Reports(Case):
    def record(self, *command):
        self.call("operf", "-e", CLOCK, *command)

    def lines(self, *arguments):
        return self.call("opreport", *arguments).stdout.splitlines()

    def test_formats_agree(self):
        self.record(build("split.c"), 0.3)
        data = self.report("-l")
        event, = data["events"]
        self.assertEqual((event["name"], event["unit"]), ("cpu-clock", "ns"))
        self.assertEqual(event["weight"], event["samples"] * 1000000)
        self.assertEqual(sum(row["samples"] for row in data["rows"]), event["samples"])

        table = csv.DictReader(io.StringIO(self.call("opreport", "-l", "--format=csv").stdout))
        self.assertEqual([(row["symbol"], int(row["weight"])) for row in table],
                         [(row["label"], row["weight"]) for row in data["rows"]])
        folded = dict(line.rsplit(" ", 1) for line in self.lines("--format=folded"))
        self.assertEqual(sum(map(int, folded.values())), event["weight"])
        self.assertIn("split;leaf_sixty", folded)

        summary = self.lines()
        self.assertRegex(summary[0], r"^CPU: \S")
        self.assertRegex(summary[1], r"^Counted cpu-clock events \(.+\) .* count 1000000$")
        self.assertEqual(summary[2:6], ["cpu-clock:1000000|", "  samples|      %|", "-" * 18,
                                        f"{event['samples']:9} 100.000 split"])

    @needs("nm")
    def test_addresses_are_the_linkers(self):
        program = build("split.c", "-no-pie")
        self.record(program, 0.3)
        listed = subprocess.check_output(["nm", program], text=True)
        linked = {name: int(address, 16)
                  for address, name in re.findall(r"^(\w+) T (leaf_sixty|leaf_thirty)$", listed, re.M)}
        rows = [line.split() for line in self.lines(
            "-lwnx", "-s", "vma", "-r", "-i", "leaf_sixty,leaf_thirty,main", "-e", "main",
            os.path.relpath(program, self.dir))]
        self.assertEqual([(row[-1], int(row[0], 16)) for row in rows],
                         sorted(linked.items(), key=lambda item: -item[1]))

    def test_threads_are_columns(self):
        self.record("--separate-thread", build("split.c"), 0.2, 2)
        rows = [row for row in self.report("-l")["rows"] if row["symbol"] == "leaf_sixty"]
        self.assertEqual(len({row["tid"] for row in rows}), 2)
        self.assertIn(f"Processes with a thread ID of {rows[0]['tid']}", self.lines("-l"))
        merged, = self.report("-l", "-m", "tid", "-i", "leaf_sixty")["rows"]
        self.assertEqual(merged["samples"], sum(row["samples"] for row in rows))
        self.refused("opreport", "cpu:0", saying="not separated by CPU")

    @needs("objcopy")
    def test_awkward_names(self):
        program = self.dir / os.fsdecode(b'a "b";\x1b[2J\xff')
        subprocess.run(["objcopy", "--redefine-sym", b'formula=@SUM(1,2);"\n\xfe',
                        build("odd_names.c"), program], check=True)
        self.record(program)
        decoded = {"geo::area(int, double)", "demo::old", "demo::new"}

        rows = self.report("-lx")["rows"]
        self.assertLessEqual(decoded | {'@SUM(1,2);"\n\\xfe'}, {row["symbol"] for row in rows})
        self.assertEqual(rows[0]["app"], f'{self.dir}/a "b";\x1b[2J\\xff')
        self.assertIn("_ZN3geo4areaEid", {row["symbol"] for row in self.report("-lDnone")["rows"]})
        self.assertEqual(len(self.report("-l", "-i", "geo::area(int, double)")["rows"]), 1)

        table = csv.DictReader(self.lines("-l", "--format=csv"), strict=True)
        self.assertIn('\'@SUM(1,2);"\\x0a\\xfe', {row["symbol"] for row in table})
        for line in self.lines("--format=folded"):
            self.assertRegex(line, r'^[^;]+;[^;]+ \d+$')
        for form in ("text", "json", "csv", "folded"):
            self.assertRegex(self.call("opreport", "-lf", f"--format={form}").stdout, r"\A[ -~\n]+\Z")

    @needs("strip")
    def test_stripped_code_has_no_name(self):
        program = shutil.copy(build("split.c"), self.dir)
        subprocess.run(["strip", program], check=True)
        self.record(program, 0.2)
        hottest = self.report("-lx")["rows"][0]
        self.assertIsNone(hottest["symbol"])
        self.assertRegex(self.lines("-lnx")[0], r" split\+0x[0-9a-f]+$")

    def test_output_file_and_session_dir(self):
        self.record(build("split.c"), 0.1)
        expected = self.call("opreport", "-la").stdout
        (self.dir / "oprofile_data").rename(self.dir / "moved")
        result = self.call("opreport", "-la", "--session-dir=moved", "-o", "out", "-V", "sfile")
        self.assertEqual((result.stdout, (self.dir / "out").read_text()), ("", expected))
        self.assertIn("moved/samples/current", result.stderr)
        self.refused("opreport", "--session-dir=moved", "-o", "no/out", saying="cannot write no/out")
        self.refused("opreport", "--session-dir=moved", "--view=none", saying="no view 'none'")

    def test_a_session_given_as_the_directory(self):
        self.record(build("split.c"), 0.1)
        result = self.refused("opreport", "--session-dir=oprofile_data/samples/current",
                              saying="is one session")
        self.assertEqual(self.lines(result.stderr.split()[-1]), self.lines())

    def test_a_local_run_does_not_hide_the_daemons_samples_silently(self):
        user = {"unprivileged": True, "env": {"XDG_STATE_HOME": str(self.dir)}}
        for folder in ("opscope", "oprofile_data"):
            self.call("operf", "-d", folder, "-e", CLOCK, build("split.c"), 0.1, **user)
        self.assertNotIn("daemon", self.call("opreport", **user).stderr)
        os.utime(self.dir / "oprofile_data/samples/current/journal", (1, 1))
        self.assertIn(f"give --session-dir={self.dir}/opscope\n",
                      self.call("opreport", **user).stderr)
        self.assertNotIn("daemon",
                         self.call("opreport", "--session-dir=oprofile_data", **user).stderr)


class Mistakes(Case):
    def test_each_gets_one_line(self):
        (self.dir / "old/samples/current/{root}").mkdir(parents=True)
        for words, saying in [
            (["--session-dir=absent"], "no samples in absent/samples/current; record"),
            (["--session-dir=old"], "OProfile's sample files"),
            (["--session-dir="], "empty"),
            (["--symbls"], "did you mean --symbols"),
            (["--limit=0"], "number of rows"),
            (["--sort=colour"], "--sort key"),
            (["--view=tree", "--sort=symbol"], "does not apply to the call tree"),
            (["--bottom-up"], "add --view=tree"),
            (["--view=tree", "--depth=-1"], "number of levels"),
            (["--view=tree", "-c"], "does not apply to the call tree"),
            (["--format=folded", "-d"], "does not apply to the folded format"),
            (["--focus=,"], "empty"),
            (["-X", "--format=json"], "choose one"),
            (["-X", "{", "a", "}", "{", "b", "}"], "holds one profile"),
            (["-label"], "unknown option"),
            (["-d", "{", "a", "}", "{", "b", "}"], "cannot be compared"),
            (["--format=jsno"], "did you mean 'json'"),
            (["-m", "thread-id"], "unknown --merge"),
            (["-D", "x"], "choose from normal, none, smart"),
            (["-t", "101"], "0 to 100"),
            (["--view=x", "-a"], "does not apply to a view"),
            (["evnt:x"], "did you mean 'event:'"),
        ]:
            with self.subTest(words):
                result = self.refused("opreport", *words, saying=saying)
                self.assertEqual((result.stdout, result.stderr.count("\n")), ("", 1))

    def test_version(self):
        self.assertRegex(self.call("opreport", "--version").stdout, r"^opreport: opscope \d")
