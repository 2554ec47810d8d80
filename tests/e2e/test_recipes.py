"""The commands of the README, the first steps and the recipes, taken from those pages and run.

Each "sh" block belongs to a test that follows its section, or its lines are in NOT_RUN.
A "text" block is a sample of output, whose column titles the real output must have.
"""
import collections
import gzip
import os
import re
import shlex
import unittest
import unittest.mock

import test_ibs_live
import test_ibs_views
from collecting import CollectorCase, total
from harness import PREFIX, SOURCE, needs, shares
from test_opencl import BARE, LAYER, POCL

README, FIRST_STEPS, RECIPES = "README.md", "doc/first-steps.md", "doc/recipes.md"
IS_ROOT = os.geteuid() == 0
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)

NOT_RUN = {
    "./quickstart [COMMAND...]": "it installs packages; .ci/run runs it",
    "./quickstart --check": "it runs this test",
    "autoreconf -i && ./configure --prefix=/usr/local && make && sudo make install":
        "it changes the machine; make check-installs does it under another prefix",
}
FOLLOWED = set()


def sections(page):
    """Each heading's blocks, as pairs of a language and a text."""
    parts = re.split(r"^#+ (.*)\n", FENCE.sub(lambda block: block[0].replace("\n#", "\n #"),
                                              (SOURCE / page).read_text()), flags=re.M)
    return {heading: FENCE.findall(text) for heading, text in zip(parts[1::2], parts[2::2])}


def commands(page, heading):
    lines = (re.sub(r"(^|\s)#.*", "", line).strip() for language, text in sections(page)[heading]
             if language == "sh" for line in text.splitlines())
    return [line for line in lines if line]


def follows(page, *headings):
    """The test gets the lines of these sections, and must run them all."""
    FOLLOWED.update((page, heading) for heading in headings)

    def decorate(check):
        def test(self):
            self.lines = collections.deque(
                line for heading in headings for line in commands(page, heading))
            self.outputs = []
            check(self)
            self.assertEqual(list(self.lines), [], "not run")
            for heading in headings:
                for language, text in sections(page)[heading]:
                    if language == "text":
                        self.assert_titles(text.splitlines()[0])
        return test
    return decorate


def first_row(text):
    """The first line under the column titles."""
    return re.search(r"^(?:samples| self %|verdict|line) .*\n(.*)", text, re.M)[1]


class Reader(CollectorCase):
    def setUp(self):
        super().setUp()
        (self.dir / "doc").symlink_to(SOURCE / "doc")
        self.env, self.job = {}, None

    def type_in(self, line, before=()):
        line = line.removeprefix("sudo ")
        if line.endswith("&"):
            self.job = self.spawn(*shlex.split(line[:-1]))
            return ""
        if self.job:
            line = line.replace("$!", str(self.job.pid))
        return self.call(*before, "sh", "-c", line, env=self.env).stdout

    def through(self, words, edit=lambda line: line, **more):
        """Runs lines up to the next that has these words, and gives that one's output."""
        while True:
            line = self.lines.popleft()
            self.outputs.append(self.type_in(edit(line), **more))
            if words in line:
                return self.outputs[-1]

    def assert_titles(self, sample):
        pattern = r"(^|.*\s)" + r"\s(.*\s)?".join(map(re.escape, sample.split())) + r"(\s|$)"
        self.assertTrue(any(re.match(pattern, line) for output in self.outputs
                            for line in output.splitlines()), f"no output has: {sample}")

    def assert_served(self, text):
        """server.c spends 60% in checksum, 30% in render and 10% in log_request."""
        self.assertRegex(text, r"(?s) checksum\n.* render\n.* log_request\n")
        rows = self.report("-l", "-i", "checksum,render,log_request")["rows"]
        self.assertAlmostEqual(shares(rows, "symbol")["checksum"], 60, delta=15)

    def wait_for_samples(self, folder):
        """However busy the machine, the report has something to show."""
        def has_enough():
            self.call("opcontrol", f"--session-dir={folder}", "--dump")
            text = self.call("opreport", f"--session-dir={folder}", "-l", status=None).stdout
            return int((re.search(r"^(\d+) .* checksum$", text, re.M) or [0, 0])[1]) >= 3
        self.wait_for(has_enough, "samples")

    def end_daemon_later(self, folder):
        self.addCleanup(self.call, "opcontrol", f"--session-dir={folder}", "--shutdown", status=None)


class Readme(Reader):
    def scoped(self, line):
        """One process stands in for the whole system, and one frame for optop's screen."""
        return (line.replace("/var/lib/oprofile", "system")
                .replace("opcontrol", "opcontrol --session-dir=system")
                .replace("--start", "--start --pid=$!")
                .replace("optop", "optop --session-dir=system -n 1 -i 100ms"
                         if (PREFIX / "bin/optop").exists() else "echo no checksum without ncurses"))

    @follows(README, "Everyday use")
    def test_everyday_use(self):
        self.type_in(*commands(RECIPES, "Recipes"))
        self.assert_served(self.through("opreport -l"))
        self.assertRegex(self.through("--view=tree"), r"parse\n.* checksum\n")
        self.assertIn("/* checksum total:", self.through("opannotate"))
        self.through("cpu.pb.gz")
        self.assertIn("handle_request", (self.dir / "profile.html").read_text())
        self.assertIn(b"handle_request", gzip.decompress((self.dir / "cpu.pb.gz").read_bytes()))

        script = test_ibs_views.planted(test_ibs_views.ZEN4)
        (self.dir / "perf.data").write_bytes(script.recording.file(script.records))
        self.through("opimport")
        self.assertIn("count_own", self.symbols())
        self.assertRegex(self.through("ocount"), r"(task-clock|cycles) +[1-9]")
        # Closing each tracepoint that it tries takes the kernel a while, so the rest goes on.
        events = self.piped(*shlex.split(self.lines.popleft()))

        self.end_daemon_later("system")
        self.type_in("sh -c 'while ./server; do :; done' &")
        self.through("--start", self.scoped)
        self.wait_for_samples("system")
        self.assertIn("checksum", self.through("optop", self.scoped))
        self.assertIn(" checksum\n", self.through("--since", self.scoped))
        self.assertIn("View timeline", self.through("--view=timeline", self.scoped))
        self.through("--shutdown", self.scoped)
        self.assertIn("\ncpu-clock: ", events.communicate(timeout=120)[0])
        self.assertEqual(events.returncode, 0)


class FirstSteps(Reader):
    @follows(FIRST_STEPS, "Record and report", "Explore", "Profile a running program")
    def test_first_steps(self):
        self.assert_served(self.through("opreport -l"))
        self.through("profile.html")
        self.assertIn("handle_request", (self.dir / "profile.html").read_text())
        self.end_daemon_later("watch")
        self.through("sleep")
        self.wait_for_samples("watch")
        self.assertIn(" checksum\n", self.through("opreport"))
        self.through("kill")
        self.assertLess(self.job.wait(), 0)
        self.assertRegex(self.type_in("opcontrol --session-dir=watch --status"), "^Daemon not running")


class Recipes(Reader):
    @follows(RECIPES, "Recipes", "A hot function")
    def test_a_hot_function(self):
        self.assertRegex(self.through("--view=tree"), r"(?s)\|- parse\n.* checksum\n.* render\n")
        self.assertRegex(self.through("--bottom-up"), r" checksum .*\n(.*\n)*.* parse\n.* handle_request\n")
        self.assertRegex(self.through("opannotate"), r"(?m)^ +[1-9]\d* +[\d.]+ +:.*(6 \* length|sum \* sum)")

    @follows(RECIPES, "Recipes", "A regression")
    def test_a_regression(self):
        self.assertRegex(first_row(self.through("--changes")), r" \+[\d.]+ +S?W .*checksum$")
        self.assertRegex(self.through("opreport -c"), r"(?m)^  \d+ .* \+\+\+ +SW .*validate$")

    @follows(RECIPES, "Recipes", "A stall")
    def test_a_stall(self):
        self.assertIn(" worker ", self.through("--view=threads"))
        self.assertRegex(self.through("--view=blocking"), r"(?m)^cache_lock +futex .* worker ")
        if not IS_ROOT:
            self.skipTest("the chain of wakers needs root")
        waits = self.report("--view=blocking")["rows"]

        def wait_in(function):
            return max((row for row in waits if function in [frame["symbol"] for frame in row["stack"]]
                        and not row["queue"].startswith("futex ")), key=lambda row: row["total_ns"])

        worker, holder = wait_in("look_up"), wait_in("reload_cache")
        self.assertEqual((worker["queue"], worker["waker_tid"]), ("cache_lock", holder["tid"]))
        self.assertIn("nanosleep", holder["queue"])

    @follows(RECIPES, "Recipes", "A leak")
    def test_a_leak(self):
        text = self.through("--view=leaks")
        self.assertRegex(first_row(text), "^grew until exit .* open_session$")
        self.assertRegex(text, r"(?m)^left at exit +268\.4 MB .* accept_clients$")

    @unittest.skipUnless(LAYER and POCL.exists(), "needs opencl-c-headers and pocl-opencl-icd")
    @follows(RECIPES, "An idle GPU")
    def test_an_idle_gpu(self):
        self.env = {**BARE, "POCL_MAX_PTHREAD_COUNT": "1"}
        self.assertRegex(self.through("gpu-queues"), r"(?m)^device +\d+ +0 +- +48 +48 ")
        self.assertIn("inverse_transform", self.through("gpu-queues:gaps"))
        gaps = self.report("--view=gpu-queues:gaps")["rows"]
        self.assertEqual(total(gaps, "function").most_common(1)[0][0], "inverse_transform")


class Sharing(Reader, test_ibs_live.Mocked):
    def record_bounces(self):
        """What IBS would see of count_hits, as a recording of the real binary."""
        path = self.dir / "server"
        symbols = {name: test_ibs_views.BASE + int(address, 16) for address, _, name in map(
            str.split, self.call("nm", "--defined-only", path).stdout.splitlines())}
        build_id = re.search(r"Build ID: (\w+)", self.call("readelf", "-n", path).stdout)[1]
        with unittest.mock.patch.multiple(test_ibs_views, program=lambda: (path, symbols),
                                          BUILD_ID=bytes.fromhex(build_id)):
            script = test_ibs_views.Script()
            for thread in (0, 1) * 100:
                script.bounce("count_hits", symbols["hits"] + 8 * thread, thread=thread)
        (self.dir / "perf.data").write_bytes(script.recording.file(script.records))
        self.call("opimport", "perf.data")

    @follows(RECIPES, "Recipes", "False sharing")
    def test_false_sharing(self):
        """The stand-in for the kernel knows no addresses of data, so the report is of a made-up file."""
        self.through("cc ")
        self.through("operf", before=self.on(test_ibs_live.ZEN4))
        self.assertEqual(self.symbols(event="IBS_OP_ALL").most_common(1)[0][0], "count_hits")
        self.record_bounces()
        text = self.through("--view=ibs-sharing")
        for variable in "hits", r"hits\+0x8":
            self.assertRegex(text, rf"(?m)^ +1 +falsely .* {variable} .*count_hits")
        self.assertRegex(text, r"server\.c:\d+")


class FromPerf(Reader):
    @needs("make")
    def test_each_counterpart_runs(self):
        text = (SOURCE / "doc/migrating.md").read_text().partition("## From perf")[2]
        lines = re.findall(r"^\| `perf .* \| `(o\w+ [^`]*|opannotate)` \|$", text, re.M)
        self.assertGreater(len(lines), 10)
        (self.dir / "Makefile").write_text("all:\n")
        for line in lines:
            if line.endswith(" make"):
                self.type_in(line)
        for _ in "previous", "current":
            self.type_in("operf -g -e page-faults:10 make")
        for line in lines:
            if not line.endswith(" make") and line not in commands(README, "Everyday use"):
                self.assertTrue(self.type_in(line) or "oparchive" in line, line)


class Pages(unittest.TestCase):
    PAGES = [SOURCE / README, *sorted(SOURCE.glob("doc/*.md"))]

    def test_no_command_is_left_out(self):
        left = [line for page in (README, FIRST_STEPS, RECIPES) for heading in sections(page)
                if (page, heading) not in FOLLOWED for line in commands(page, heading)]
        self.assertEqual(left, list(NOT_RUN))
        self.assertEqual({language for page in (README, FIRST_STEPS, RECIPES)
                          for blocks in sections(page).values() for language, _ in blocks},
                         {"sh", "text"})

    def links(self, page):
        prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text()))
        return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]

    def test_every_link_and_anchor_resolves(self):
        for page in self.PAGES:
            for link in self.links(page):
                with self.subTest(f"{page.name}: {link}"):
                    name, _, anchor = link.partition("#")
                    target = page.parent / name if name else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
                                               for heading in sections(target)])

    def test_the_index_has_every_page(self):
        index = (SOURCE / README).read_text().partition("\n## Manual\n")[2]
        self.assertEqual([page.name for page in self.PAGES[1:] if f"(doc/{page.name})" not in index], [])
