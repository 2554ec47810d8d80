"""The formats of other viewers, each opened by its consumer, and what -o promises."""
import collections
import csv
import errno
import gzip
import json
import os
import pathlib
import re
import resource
import signal
import subprocess
import unittest

import made_session
from browser import Browser, needs_browser
from collecting import CLOCK
from harness import Case, build, needs, needs_root
from made_session import WEIGHT, Commit

START = 1_700_000_000
HOSTILE = [b"(1) x", b"a\nfn=b", b"\x1b]0;t\x07\xc2\x9b\xff", b" =1+1", b'"q",\\', b"@SUM(A1)"]
EARLY = {(b"/bin/app", (b"main", b"walk", b"step", b"walk", b"step", b"walk")): 30,
         (b"/bin/app", (b"main", b"walk", b"step")): 20,
         (b"/bin/app", (b"main", b"draw")): 7,
         (b"/bin/other", (b"main", b"draw")): 3}
LATE = {(b"/bin/app", (b"main", name)): 1 for name in HOSTILE}
SELF = {"walk": 30, "step": 20, "draw": 10}
TOTAL = {"main": 60, "walk": 50, "step": 50, "draw": 10}
ONLY_EARLY = f"--until=@{START + 50}"
CONTROLS = "[\0-\x08\x0b-\x1f\x7f-\x9f\udc80-\udcff]"
SPEEDSCOPE = pathlib.Path(os.environ.get("OPSCOPE_SPEEDSCOPE", "/"), "dist/release/index.html")
WEBGL = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]

needs_speedscope = unittest.skipUnless(
    SPEEDSCOPE.exists(), "needs speedscope, which 'quickstart --check' fetches if there is npm")


def scaled(samples):
    return {name: count * WEIGHT for name, count in samples.items()}


class Consumers(Case):
    def pprof(self, *arguments):
        result = self.call("go", "tool", "pprof", *arguments, "p.pb.gz",
                           env={"HOME": str(self.dir), "PPROF_TMPDIR": str(self.dir)})
        return result.stdout

    def top(self, *arguments):
        """Each function's own and inclusive value."""
        rows = re.findall(r"(?m)^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+%  (.*)$",
                          self.pprof("-top", "-nodefraction=0", *arguments))
        return ({name: int(own) for own, _, name in rows if int(own)},
                {name: int(total) for _, total, name in rows})

    def callgrind(self, *arguments):
        """Each "file:function" with its first event's cost, and the whole listing."""
        result = self.call("callgrind_annotate", "--threshold=100", "--show-percs=no", *arguments,
                           "callgrind.out.1")
        self.assertEqual(result.stderr, "")
        table = result.stdout.split("file:function\n")[1].split("\n\n")[0]
        rows = re.findall(r"(?m)^ *([\d,]+) +[\d,]+ +(\S.*?)(?: \[.*\])?$", table)
        return {name: int(cost.replace(",", "")) for cost, name in rows if cost != "0"}, result.stdout

    def speedscope(self, *arguments):
        """For each profile, the weight of each stack of names."""
        self.call("opreport", "-o", "p.speedscope.json", *arguments)
        data = json.loads((self.dir / "p.speedscope.json").read_text())
        self.assertEqual(data["$schema"], "https://www.speedscope.app/file-format-schema.json")
        frames, profiles = data["shared"]["frames"], {}
        for profile in data["profiles"]:
            stacks = profiles[profile["name"], profile["unit"]] = collections.Counter()
            for stack, weight in zip(profile["samples"], profile["weights"], strict=True):
                stacks[";".join(frames[frame]["name"] for frame in stack)] += weight
            self.assertEqual(stacks.total(), profile["endValue"] - profile["startValue"])
        return profiles


class Made(Consumers):
    def setUp(self):
        super().setUp()
        made_session.write(self.dir / "oprofile_data", [
            Commit(0, 0, START, START + 10, collections.Counter(EARLY), lost=4),
            Commit(1, 1, START + 100, START + 110, collections.Counter(LATE))])


class Known(Made):
    @needs("go")
    def test_pprof_has_the_costs_labels_and_times(self):
        self.call("opreport", "-o", "p.pb.gz", ONLY_EARLY)
        self.assertEqual(self.top("-unit=ns"), (scaled(SELF), scaled(TOTAL)))
        self.assertEqual(self.top("-sample_index=samples", "-tagfocus=app=other")[0], {"draw": 3})
        raw = self.pprof("-raw")
        for text in ("PeriodType: cpu nanoseconds", f"Period: {WEIGHT}\n", "Time: 2023-11-1",
                     "Duration: 10s", "cpu/nanoseconds[dflt] samples/count",
                     "cgroup:[/made.slice]", "4 samples of cpu-clock were lost"):
            self.assertIn(text, raw)

    @needs("callgrind_annotate")
    def test_callgrind_counts_recursion_once(self):
        self.call("opreport", "-o", "callgrind.out.1", ONLY_EARLY)
        for arguments, samples in (((), SELF),
                                   (("--inclusive=yes",), {**TOTAL, "app": 57, "other": 3})):
            costs, listing = self.callgrind(*arguments)
            self.assertEqual(costs, {f"???:{name}": cost for name, cost in scaled(samples).items()})
            self.assertRegex(listing, r"60,000 +60 +PROGRAM TOTALS\n")

    def test_speedscope_obeys_the_spec_and_filters(self):
        draws = {"app;main;draw": 7, "other;main;draw": 3}
        for arguments, samples in ((["--focus=draw"], draws), (["-i", "draw"], draws),
                                   (["--ignore=walk", ONLY_EARLY], draws),
                                   (["image:other"], {"other;main;draw": 3}),
                                   (["-i", "draw", "--group-by=cgroup"], {"/made.slice;main;draw": 10})):
            self.assertEqual(self.speedscope(*arguments),
                             {("cpu-clock", "nanoseconds"): scaled(samples)}, arguments)

    @needs_browser
    @needs_speedscope
    def test_speedscope_itself_finds_the_same_costs_and_names(self):
        self.call("opreport", "-o", "p.speedscope.json")
        page = Browser(WEBGL)
        self.addCleanup(page.close)
        page.send("Page.navigate", url=SPEEDSCOPE.resolve().as_uri())
        self.wait_for(lambda: page.eval("!!document.querySelector('#file')"), "speedscope")
        chooser = page.send("Runtime.evaluate", expression="document.querySelector('#file')")
        page.send("DOM.setFileInputFiles", files=[str(self.dir / "p.speedscope.json")],
                  objectId=chooser["result"]["objectId"])

        def shows(text):
            return text in page.eval("document.body.innerText")

        self.wait_for(lambda: shows("Sandwich"), "the profile to load")
        page.press("3")
        self.wait_for(lambda: shows("draw"), "the table of functions")
        rows = re.findall(r"([\d.]+)µs \(\S+\)\s+([\d.]+)(?:µs|ns) \(\S+\)\s+(.*)",
                          page.eval("document.body.innerText"))
        costs = {name: (float(total), float(own)) for total, own, name in rows}
        for name, own in SELF.items():
            self.assertEqual(costs[name], (TOTAL[name], own))
        self.assertEqual(costs["main"], (TOTAL["main"] + len(LATE), 0))
        for name in "(1) x", '"q",\\', "@SUM(A1)":
            self.assertEqual(costs[name], (1, 1))

    @needs("go", "callgrind_annotate")
    def test_hostile_names_stay_names(self):
        late = f"--since=@{START + 50}"
        names = {"(1) x", r"a\x0afn=b", r"\x1b]0;t\x07\xc2\x9b\xff", '"q",\\', "@SUM(A1)"}
        self.call("opreport", "-o", "callgrind.out.1", late)
        self.assertEqual(self.callgrind()[0],
                         {f"???:{name}": WEIGHT for name in names | {r"\x20=1+1"}})
        self.call("opreport", "-o", "p.pb.gz", late)
        raw = self.pprof("-raw", "-symbolize=none")
        for name in names:
            self.assertIn(f" {name} :0", raw)

    def test_no_format_has_control_characters_or_formulas(self):
        sides = ("{", ONLY_EARLY.replace("--until=", "until:"), "}", "{", "}")
        for shape in (["-l"], ["-c"], ["--view=tree"], ["-l", *sides]):
            for form in ("text", "json", "csv"):
                text = self.call("opreport", f"--format={form}", *shape).stdout
                self.assertNotRegex(text, CONTROLS)
            cells = [cell for row in csv.reader(text.splitlines()) for cell in row]
            self.assertIn("'@SUM(A1)", cells)
            self.assertEqual([cell for cell in cells
                              if re.match(r" *([=@]|[-+](?![\d.]+$))", cell)], [])
        for form in ("folded", "speedscope", "callgrind"):
            self.assertNotRegex(self.call("opreport", f"--format={form}").stdout, CONTROLS)

    def test_what_an_export_cannot_hold_is_refused(self):
        self.refused("opreport", "-o", "p.pprof", "-t", "5", saying="does not apply to the pprof")
        self.refused("opreport", "-o", "p.pprof", "--view=tree", saying="no pprof format")
        self.refused("opreport", "-o", "p.pprof", "{", "}", "{", "}", saying="holds one profile")


class Recorded(Consumers):
    @needs("go", "callgrind_annotate", "readelf")
    def test_a_real_program_has_its_events_lines_inlines_and_build_id(self):
        program = build("nested_inlines.c")
        self.call("operf", "-g", "--separate-thread", "--separate-cpu",
                  "-e", f"{CLOCK}:0:0:1", "-e", "page-faults:1:0:0:1", program)
        events = self.report("-l")["events"]
        text = self.call("opreport", "-l", "--merge=all", "event:cpu-clock").stdout
        samples = int(re.search(r"(?m)^(\d+) .* outermost$", text)[1])
        weight = sum(row["weight"] for row in self.report("-l", "event:cpu-clock")["rows"]
                     if row["label"] == "outermost")

        self.call("opreport", "-o", "p.pb.gz")
        self.assertEqual(self.top("-noinlines", "-sample_index=samples")[0]["outermost"], samples)
        self.assertEqual(sum(self.top("-sample_index=page_faults")[0].values()), events[1]["weight"])
        raw = self.pprof("-raw")
        build_id = re.search(r"Build ID: (\w+)", self.call("readelf", "-n", program).stdout)[1]
        self.assertRegex(raw, rf"Mappings\n1: \S+ {program} {build_id} \[FN\]\[FL\]\[LN\]\[IN\]")
        self.assertRegex(raw, r"M=1 innermost \S+inlines.c:1[01] .*\n +between \S+:16 .*\n"
                              r" +outermost \S+:22 ")
        self.assertRegex(raw, r"thread:\[nested_inlines\].*\n +cpu:\[\d+ count\] pid:")

        self.call("opreport", "-o", "callgrind.out.1")
        costs, listing = self.callgrind()
        self.assertEqual(sum(costs.values()), events[0]["weight"])
        self.assertEqual([cost for name, cost in costs.items()
                          if name.endswith("nested_inlines.c:outermost")], [weight])
        self.assertRegex(listing, r"(?m)^ *[1-9][\d,]+ .*\tbetween\(\);$")

        profiles = self.speedscope("--inlines")
        self.assertEqual([stacks.total() for stacks in profiles.values()],
                         [event["weight"] for event in events])
        self.assertRegex(profiles["cpu-clock", "nanoseconds"].most_common(1)[0][0],
                         ";main;caller;outermost;between;innermost$")


class Files(Made):
    def test_the_suffix_names_the_format(self):
        for name, form in (("a.json", "json"), ("A.CSV", "csv"), ("a.folded", "folded"),
                           ("a.speedscope.json", "speedscope"), ("callgrind.out", "callgrind"),
                           ("a.txt", "text"), ("json", "text")):
            self.call("opreport", "-o", name)
            self.assertEqual((self.dir / name).read_text(),
                             self.call("opreport", f"--format={form}").stdout, name)
        self.call("opreport", "-o", "a.pprof")
        self.assertIn(b"nanoseconds", gzip.decompress((self.dir / "a.pprof").read_bytes()))
        self.call("opreport", "-o", "a.pprof", "--format=folded")
        self.assertIn("app;main;draw", (self.dir / "a.pprof").read_text())

    def test_links_survive(self):
        for name, link in (("soft", os.symlink), ("hard", os.link)):
            (self.dir / f"{name}.old").write_text("old" * 1000)
            link(self.dir / f"{name}.old", self.dir / name)
            self.call("opreport", "-o", name)
            self.assertEqual((self.dir / f"{name}.old").read_text(), self.call("opreport").stdout)

    def test_a_signal_midway_leaves_the_old_file_and_nothing_else(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        for name in ("plain", "linked", "shared"):
            (self.dir / name).write_text("old")
        os.symlink("linked", self.dir / "soft")
        os.link(self.dir / "shared", self.dir / "hard")
        before = sorted(os.listdir(self.dir))
        for name in ("plain", "soft", "hard", "new"):
            self.call("opreport", "-c", "-o", name, preexec_fn=limit, status=-signal.SIGXFSZ)
        self.assertEqual(sorted(os.listdir(self.dir)), before)
        for name in ("plain", "soft", "hard"):
            self.assertEqual((self.dir / name).read_text(), "old")

    @needs_root
    @needs("unshare")
    def test_so_does_a_full_disk(self):
        if subprocess.run(["unshare", "-m", "true"], check=False).returncode:
            raise unittest.SkipTest("needs a mount namespace")
        (self.dir / "disk").mkdir()
        result = self.call("unshare", "-m", "sh", "-c", """
            mount -t tmpfs -o size=64k none disk || exit
            echo old >disk/p.pprof
            head -c 1000000 /dev/zero >disk/ballast 2>/dev/null
            opreport -o disk/p.pprof; echo $?; ls -A disk; cat disk/p.pprof""")
        self.assertEqual(result.stdout.split(), ["1", "ballast", "p.pprof", "old"])
        self.assertIn(f"cannot write disk/p.pprof: {os.strerror(errno.ENOSPC)}", result.stderr)
