"""What --format=html and --format=svg hold. test_page.py has the page in a browser."""
import base64
import collections
import hashlib
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import harness
import made_session
from page_data import data_of, path_of, stacks_of

START = 1_700_000_000
SVG = "{http://www.w3.org/2000/svg}"
EARLY = {"main parse lex": 400, "main parse": 100, "main walk visit walk": 100}
LATE = {"main draw fill": 250, "main parse lex": 100, "[truncated] fill": 50}

# Each name, and the text that stands for it.
HOSTILE = {b"</script><script>alert(1)</script>": None, b"<!--<script>": None, b"]]>&amp;": None,
           b"\"'\\": None, b"@DATA@ %s": None, "a\u2028b\u2029c\u2026".encode(): None,
           b"\xff\xe2\x80": r"\xff\xe2\x80"}


def commit(number, counts, lost=0):
    stacks = {(b"/bin/app", tuple(stack.encode().split())): n for stack, n in counts.items()}
    return made_session.Commit(number, number, START + 10 * number, START + 10 * number + 10,
                               collections.Counter(stacks), lost)


def folded(*parts):
    return sum((collections.Counter({"app;" + stack.replace(" ", ";"): samples
                                     for stack, samples in part.items()}) for part in parts),
               collections.Counter())


class Case(harness.Case):
    def write(self, *commits, name="current"):
        made_session.write(self.dir / "oprofile_data", commits, name=name)

    def page(self, *words):
        return self.call("opreport", "--format=html", *words).stdout

    def data(self, *words):
        return data_of(self.page(*words))

    def boxes(self, *words):
        """Each frame of the flame graph as its name, rectangle and whole title."""
        root = ElementTree.fromstring(self.call("opreport", "--format=svg", *words).stdout.encode())
        self.assertEqual({element.tag.removeprefix(SVG) for element in root.iter()},
                         {"svg", "g", "rect", "text", "title"})
        return [(title.text.split("\n")[0], group.find(SVG + "rect").attrib, title.text)
                for group in root for title in group.findall(SVG + "title")]


class Made(Case):
    def setUp(self):
        super().setUp()
        self.write(commit(0, EARLY), commit(1, LATE, lost=7))

    def test_stacks_and_their_times(self):
        data = self.data()
        [event] = data["events"]
        self.assertEqual(stacks_of(data, event), folded(EARLY, LATE))
        self.assertEqual([stacks_of(data, event, bucket=i) for i in (0, 1)],
                         [folded(EARLY), folded(LATE)])
        self.assertEqual([event[key] for key in ("samples", "weight", "lost", "truncated", "load")],
                         [1000, 1_000_000, 7, 50_000, [600_000, 400_000]])
        self.assertEqual(data["time"], {"origin": START * 1000, "start": [0, 10**10],
                                        "end": [10**10, 2 * 10**10], "summarised": False})
        self.assertEqual([(each["subject"], each["share"]) for each in data["findings"]],
                         [("lex", 50)])
        self.assertRegex("\n".join(data["notices"]), "(?s)7 .*5% of cpu-clock.*truncated")
        self.assertRegex(data["notices"][-1], r"has truncated stacks.*:\t +5% ")

    def test_the_spec_and_filters_apply(self):
        for words, samples in ((["--focus=parse"], 600), (["--ignore=parse"], 400),
                               (["-e", "lex"], 500), ([f"--since=@{START + 11}"], 400),
                               (["--group-by=cgroup"], 1000)):
            with self.subTest(words):
                self.assertEqual(self.data(*words)["events"][0]["samples"], samples)
        self.assertIn(["Only stacks with", "parse"], self.data("--focus=parse")["about"])
        for form in ("--format=html", "--format=svg"):
            self.refused("opreport", form, "image:nothing", saying="nothing")
            self.refused("opreport", form, "--limit=3", saying="--limit does not apply")
        self.refused("opreport", "--no-source", saying="add --format=html")

    def test_long_times_are_summarised(self):
        self.write(*(commit(i, {f"main f{i % 7}": i + 1}) for i in range(1025)))
        data = self.data()
        weights = [1000 * (i + 1) for i in range(1025)]
        self.assertEqual(data["events"][0]["load"],
                         [sum(weights[i:i + 2]) for i in range(0, 1025, 2)])
        self.assertEqual(data["time"]["end"][-2:], [1024 * 10**10, 1025 * 10**10])
        self.assertTrue(data["time"]["summarised"])
        self.assertIn("summarised in 513 steps", data["notices"][-1])

    def test_the_policy_names_the_one_script_and_style(self):
        page = self.page()
        policy = re.search(r'Content-Security-Policy"\s+content="([^"]*)"', page)[1]
        self.assertIn("default-src 'none'", policy)
        self.assertNotIn("unsafe", policy)
        for tag in ("script", "style"):
            [text] = re.findall(f"(?s)<{tag}>(.*?)</{tag}>", page)
            digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
            self.assertIn(f"{tag}-src 'sha256-{digest}';", policy)

    def test_hostile_names_stay_text(self):
        counts = collections.Counter({(b"/bin/app", (name,)): 1 for name in HOSTILE})
        expected = {"app", *(text or name.decode() for name, text in HOSTILE.items())}
        self.write(made_session.Commit(0, 0, START, START + 1, counts))
        page = self.page()
        self.assertEqual(set(data_of(page)["functions"]["name"]), expected)
        self.assertNotRegex(re.search(r'(?s)id="data"[^>]*>(.*?)</script', page)[1], "[<\u2028]")
        self.assertEqual({name for name, _, _ in self.boxes()}, expected)

        counts = collections.Counter({(b"/<b>\x01", ("\x1b\uffff".encode(),)): 1})
        self.write(made_session.Commit(0, 0, START, START + 1, counts))
        self.assertEqual([name for name, _, _ in self.boxes()], [r"<b>\x01", r"\x1b\xef\xbf\xbf"])

    def test_the_flame_graph_is_to_scale(self):
        boxes = self.boxes()
        left, whole = float(boxes[0][1]["x"]), float(boxes[0][1]["width"]) + 1
        rows = sorted({int(box["y"]) for _, box, _ in boxes})
        self.assertCountEqual(
            [(rows.index(int(box["y"])), name, round(1000 * (float(box["x"]) - left) / whole),
              round(1000 * (float(box["width"]) + 1) / whole)) for name, box, _ in boxes],
            [(0, "app", 0, 1000), (1, "[truncated]", 0, 50), (2, "fill", 0, 50),
             (1, "main", 50, 950), (2, "draw", 50, 250), (3, "fill", 50, 250),
             (2, "parse", 300, 600), (3, "lex", 300, 500), (2, "walk", 900, 100),
             (3, "visit", 900, 100), (4, "walk", 900, 100)])
        self.assertIn("lex\n/lib/code.so\n50.00%: 500 us in 500 samples",
                      [title for _, _, title in boxes])

    def test_comparisons(self):
        old = {"main same": 1000, "main grows": 1000, "main goes": 500}
        new = {"main same": 1010, "main grows": 2000}
        self.write(commit(0, old), name="before")
        self.write(commit(0, new))
        sides = ("{", "session:before", "}", "{", "}")
        data = self.data(*sides)
        comparison, names = data["comparison"], data["functions"]["name"]
        self.assertEqual(stacks_of(data, comparison["old"]), folded(old))
        self.assertEqual(stacks_of(data, data["events"][0]), folded(new))
        self.assertEqual(comparison["names"], ["session:before", "new"])

        def heavier_or_lighter(marks):
            return [id for id, mark in zip(marks["id"], marks["mark"]) if mark & 2]

        self.assertCountEqual([names[id] for id in heavier_or_lighter(comparison["functions"])],
                              ["grows", "goes"])
        self.assertCountEqual([path_of(data, id) for id in heavier_or_lighter(comparison["frames"])],
                              ["app", "app;main", "app;main;grows", "app;main;goes"])
        self.assertEqual([(each["subject"], each["value"]) for each in data["findings"]],
                         [("grows", 1_000_000), ("goes", 500_000)])
        boxes = {name: (bytes.fromhex(box["fill"][1:]), title)
                 for name, box, title in self.boxes(*sides)}
        self.assertEqual(len(set(boxes["same"][0])), 1, "grey")
        self.assertGreater(boxes["grows"][0][0], boxes["grows"][0][2], "red")
        self.assertIn("was 1.00 ms (+100.0%)", boxes["grows"][1])


class Recorded(Case):
    def test_totals_and_source(self):
        self.call("operf", "-g", "-x", "mem:heap", harness.build("odd_names.c"))
        data = self.data()
        for event in data["events"]:
            rows = self.report("-l", "event:" + event["name"])["rows"]
            own = collections.Counter()
            for frame, weight in zip(event["stacks"]["frame"], event["stacks"]["weight"]):
                own[data["functions"]["name"][data["frames"]["fn"][frame]]] += weight
            self.assertEqual(own.total(), sum(row["weight"] for row in rows))
            for row in rows:
                self.assertGreaterEqual(own[row["symbol"]], row["weight"] * bool(row["symbol"]))

        formula = data["functions"]["name"].index("formula")
        [source] = [each for each in data["sources"] if each["fn"] == formula]
        self.assertEqual([text for text, weight in zip(source["text"], source["weights"][0]["weight"])
                          if weight], ['SPIN(in_formula, "formula")'])
        self.assertNotIn("in_formula", self.page("--no-source"))

    def test_a_plug_in_with_and_without_its_library(self):
        library = harness.build("headline_plugin.c", "-shared", "-fPIC",
                                f"-I{harness.PREFIX}/include", name="parcels.so")
        (self.dir / "list").write_text("parcels\n")
        self.call("opimport", f"--ext-path={library.parent}", "list")

        data = self.data(f"--ext-path={library.parent}")
        [view], [finding] = data["views"], data["findings"]
        self.assertEqual((view["name"], view["feature"], view["total"], len(view["rows"])),
                         ("heavy", "parcels", 1500, 1000))
        self.assertEqual([finding[key] for key in ("title", "subject", "value", "unit", "row")],
                         ["Heaviest parcel", "<parcel 1500>", 1500, "kg", None])

        [table] = self.data()["views"]
        self.assertEqual((table["name"], table["description"]), ("table:parcels", "What was sent"))
        self.assertEqual([column["unit"] for column in table["columns"]], ["timestamp", "", "kg"])
        self.assertEqual(table["rows"][1][1:], ["<parcel 2>", 2])
        self.assertAlmostEqual(table["rows"][1][0] - table["rows"][0][0], 10**9, delta=10**6)

    def test_samples_that_wait_for_their_stacks_stay_in_their_window(self):
        """One thread cannot run for longer than a window lasts."""
        self.call("operf", "-g", "--sync-interval=100ms", "sh", "-c",
                  "i=0; while [ $i -lt 300000 ]; do i=$((i + 1)); done")
        data = self.data("--no-source")
        load = data["events"][0]["load"]
        self.assertGreater(sum(load), 0)
        for weight, start, end in zip(load, data["time"]["start"], data["time"]["end"]):
            self.assertLess(weight, end - start + 50e6, load)

    def test_a_wait_is_named_without_a_stack_and_without_symbols(self):
        def longest_wait(*words):
            self.call("operf", "-x", "sched", *words)
            return next(each["subject"] for each in self.data("--no-source")["findings"]
                        if each["title"].startswith("Longest wait"))

        # The one sync is after the wait, so no census can give it a kernel function.
        self.assertRegex(longest_wait("--sync-interval=10m", sys.executable, "-c",
                                      "import threading; threading.Event().wait(0.2)"), "^thread python")
        if os.geteuid() != 0 or "main" in subprocess.getoutput("nm $(command -v sleep)"):
            self.skipTest("needs root for the stacks of waits, and a stripped sleep")
        self.assertRegex(longest_wait("-g", "sleep", "0.2"), "^_*nanosleep$")

    def test_our_own_stacks_are_whole(self):
        made_session.write(self.dir / "made", [commit(number, {f"main f{i}": 1 for i in range(2000)})
                                               for number in range(5)])
        self.call("operf", "-g", "-e", "cpu-clock:200000", "opreport", "--session-dir=made", "-o", "made.html")
        stacks = self.call("opreport", "--format=folded").stdout
        whole, cut = (sum(map(int, re.findall(rf"{root};pp_report;.* (\d+)$", stacks, re.M)))
                      for root in (";main", r"\[truncated\]"))
        # With a sanitizer's padding, the deepest calls need more than the kernel copies.
        self.assertGreater(whole, 3 * cut)

    def test_the_first_windows_of_operf_are_short(self):
        """The command ends when the third is stored. With 5 s for each, that would be 15 s."""
        operf = self.spawn("operf", "-g", "sh", "-c", "until [ -e done ]; do :; done",
                           stderr=subprocess.DEVNULL)

        def windows():
            result = self.call("opreport", "--format=html", "--no-source", status=None)
            time = data_of(result.stdout)["time"] if result.returncode == 0 else {"start": []}
            return len(time["start"]) >= 3 and time

        try:
            time = self.wait_for(windows, "three windows")
        finally:
            (self.dir / "done").touch()
        self.assertEqual(operf.wait(), 0)
        self.assertLess(min(end - start for start, end in zip(time["start"], time["end"])), 4e9)
