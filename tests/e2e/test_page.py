"""The HTML report in Chromium, by clicks and keys, on sessions whose content is known."""
import collections
import os
import shutil
import urllib.parse

import browser
import harness
import made_session
from test_opencl import BARE, LAYER, POCL

START = 1_700_000_000
MARKUP = "</script><img src=x onerror=alert(1)><!--"

# 1000 samples of 1 us each: 600 in the first ten seconds, and 400 in the next.
EARLY = {"main parse lex": 400, "main parse": 100, "main walk visit walk visit lex": 100}
LATE = {"main draw fill": 250, ("main", "draw", MARKUP): 100, "[truncated] fill": 50}


def commit(number, counts, lost=0):
    stacks = {(b"/bin/app", tuple(name.encode() for name in
                                  (stack.split() if isinstance(stack, str) else stack))): samples
              for stack, samples in counts.items()}
    return made_session.Commit(number, number, START + 10 * number, START + 10 * number + 10,
                               collections.Counter(stacks), lost)


class Case(browser.InBrowser, harness.Case):
    def show(self, *arguments, fragment=""):
        self.call("opreport", "--format=html", "-o", "page.html", *arguments)
        self.page.open(self.dir / "page.html", fragment)

    def rows(self, where, *headings):
        """Some columns of the table that is shown there."""
        labels = self.page.texts(f"{where} th")
        cells = [text.strip() for text in self.page.texts(f"{where} td")]
        return list(zip(*(cells[labels.index(name)::len(labels)] for name in headings)))

    def point(self, depth, fraction):
        """In the flame graph, whose rows are 20 pixels high."""
        left, top, width, _ = self.page.box("#flame-space")
        return left + width * fraction, top + 20 * depth + 10

    def tooltip(self, *place):
        if place:
            self.page.hover(*self.point(*place))
        return " ".join(self.page.text("#tooltip").split())

    def colour(self, depth, fraction):
        return self.page.eval(f"""(() => {{
            const pixel = new OffscreenCanvas(1, 1).getContext("2d");
            pixel.drawImage(flameCanvas, -Math.round(flameCanvas.width * {fraction}), -{20 * depth + 2});
            return [...pixel.getImageData(0, 0, 1, 1).data.slice(0, 3)]; }})()""")

    def fragment(self):
        return dict(urllib.parse.parse_qsl(self.page.eval("location.hash")[1:]))


class Made(Case):
    def setUp(self):
        super().setUp()
        made_session.write(self.dir / "oprofile_data", [commit(0, EARLY), commit(1, LATE, lost=250)])

    def test_the_flame_graph_zooms_by_click_and_goes_back(self):
        self.show()
        # all, app, main; then draw, parse and walk, by name.
        self.assertRegex(self.tooltip(3, 0.6), r"^parse Total 500 µs \(50.0%\) Self 100 µs \(10.0%\)")
        self.page.click_at(*self.point(3, 0.6))
        self.assertRegex(self.tooltip(4, 0.05), r"^lex Total 400 µs .* Of the zoom 80.0%")
        self.assertEqual(self.tooltip(4, 0.9), "")

        zoomed = urllib.parse.urlencode(self.fragment())
        self.page.back()
        self.assertRegex(self.tooltip(3, 0.2), "^draw ")
        self.page.open(self.dir / "page.html", zoomed)
        self.assertRegex(self.tooltip(3, 0.2), "^parse ")
        self.page.click("#chosen a")
        self.assertEqual(self.page.text("h2"), "parse")

    def test_search_and_inversion(self):
        self.show()
        plain = self.colour(4, 0.6)
        self.page.press("/", *"LEX|visit")
        self.assertEqual(self.page.text("#matched"), "50.0% matched")
        self.assertNotEqual(self.colour(4, 0.6), plain)
        self.assertEqual(self.page.texts("#legend li"), ["Library", "Truncated", "Program", "Match"])
        self.page.press("Escape")
        self.assertEqual(self.colour(4, 0.6), plain)

        self.page.click("#invert")
        self.assertRegex(self.tooltip(1, 0.6), r"^lex Total 500 µs")
        self.assertRegex(self.tooltip(2, 0.6), r"^parse Total 400 µs")
        self.assertRegex(self.tooltip(2, 0.85), r"^visit Total 100 µs")

    def test_functions_sort_filter_and_count_recursion_once(self):
        self.show(fragment="tab=functions")
        self.assertEqual(self.rows("#functions", "Function", "Self %")[:2],
                         [("lex", "50.0%"), ("fill", "30.0%")])
        self.page.click("th button", "Total %")
        self.assertEqual(self.rows("#functions", "Function", "Total %")[0], ("main", "95.0%"))
        self.page.click("#functions input")
        self.page.type("wal")
        self.assertEqual(self.rows("#functions", "Function", "Total"), [("walk", "100 µs")])
        self.page.click("td a", "walk")
        self.assertCountEqual(self.rows("#callers", "Function", "Total"),
                              [("main", "100 µs"), ("visit", "100 µs")])
        self.assertEqual(self.rows("#callees", "Function", "Total"), [("visit", "100 µs")])

    def test_a_range_of_time_narrows_the_graph_and_the_table(self):
        self.show(fragment="range=11000000000_19000000000")
        self.assertRegex(self.tooltip(3, 0.6), r"^draw Total 350 µs \(87.5%\)")
        self.assertIn("covers 10.0 s to 20.0 s", self.page.text("#event-facts"))
        self.page.click("#tabs a", "Functions")
        self.assertEqual(self.rows("#functions", "Function", "Self %")[0], ("fill", "75.0%"))
        self.page.click("#whole-time")
        self.assertEqual(self.rows("#functions", "Function", "Self %")[0], ("lex", "50.0%"))

    def test_the_strip_selects_whole_windows_by_mouse_and_keys(self):
        made_session.write(self.dir / "oprofile_data", name="four", commits=[
            commit(i, {f"main f{i}": 100 * (i + 1)}) for i in range(4)])
        self.show("session:four")
        left, top, width, _ = self.page.box("#strip-canvas")
        self.page.hover(left + 0.6 * width, top + 20)
        self.assertRegex(self.tooltip(), r"^20.0 s to 30.0 s Total 300 µs \(30.0%\) Rate 30.0 µs/s")
        self.page.drag((left + 0.6 * width, top + 20), (left + 0.3 * width, top + 20))
        self.assertEqual(self.fragment(), {"range": "10000000000_30000000000"})
        self.assertRegex(self.tooltip(3, 0.2), r"^f1 Total 200 µs \(40.0%\)")

        self.page.press("]", "r", "Shift+ArrowLeft")
        self.assertEqual(self.rows("#functions", "Function")[:4], [("f2",), ("f1",), ("f0",), ("main",)])
        self.page.press("End", "ArrowRight")
        self.assertEqual(self.rows("#functions", "Function"), [("f3",), ("main",)])
        self.page.press("Escape")
        self.assertNotIn("range", self.fragment())
        for expected in "0_10000000000", None:
            self.page.click_at(left + 5, top + 20)
            self.assertEqual(self.fragment().get("range"), expected)

    def test_keys_alone_reach_everything(self):
        self.show()
        self.page.press("ArrowDown", "ArrowDown", "ArrowDown", "ArrowLeft")
        self.assertRegex(self.page.text("#spoken"), "^draw. Total 350 µs")
        self.page.press("Enter")
        self.assertEqual(self.page.text("#chosen strong"), "draw")
        self.page.press("Backspace")
        self.assertEqual(self.page.text("#chosen strong"), "main")
        self.page.press("Escape", "f")
        self.assertEqual(self.page.text("h2"), "main")
        self.page.press("Escape", "/", "Enter", "ArrowDown", "Enter")
        self.assertEqual(self.page.text("h2"), "fill")
        self.page.press("1")
        self.assertEqual(self.page.text("h2"), "lex")
        self.page.press("[")
        self.assertEqual(self.page.text("[aria-current]"), "Flame graph")
        self.page.press("?")
        self.assertIn("Zoom out", self.page.text("dialog"))
        self.page.press("Escape")
        self.assertEqual(self.page.text("dialog"), "")

    def test_losses_and_truncation_are_shown(self):
        self.show()
        self.assertEqual(self.page.texts("#event-facts .warning"), ["20.0% lost", "5.0% truncated"])
        self.page.click(".warning", "lost")
        self.assertIn("buffer overflow", self.page.text("#about"))

    def test_markup_stays_text(self):
        self.show()
        self.assertTrue(self.tooltip(4, 0.1).startswith(MARKUP))
        self.page.click_at(*self.point(4, 0.1))
        self.page.click("#chosen a")
        self.assertEqual(self.page.text("h2"), MARKUP)
        self.page.click("#function a", "flame graph")
        self.assertEqual(self.page.text("#matched"), "10.0% matched")
        self.assertEqual(self.page.eval("document.images.length"), 0)

    def test_a_mangled_fragment_does_no_harm(self):
        self.show(fragment="%E0%&tab=__proto__&event=x&zoom=99999_1&range=9_NaN&fn=-1&theme=%3C&=")
        self.assertRegex(self.tooltip(0, 0.5), r"^all Total 1.00 ms")
        self.page.open(self.dir / "page.html", "tab=functions&fn=99999&sort=constructor&row=1e9")
        self.assertEqual(self.rows("#functions", "Function")[0], ("lex",))
        self.page.open(self.dir / "page.html", "range=1e30_1e31&span=-1e300_1e300&invert=1")
        self.assertIn("Nothing was counted", self.page.text("#chosen"))

    def test_themes_and_narrow_windows(self):
        self.page.prefer("dark")
        self.page.resize(360, 640)
        self.show()
        dark = self.colour(2, 0.9)
        self.page.press("t")
        self.assertGreater(sum(self.colour(2, 0.9)), sum(dark) + 200)
        for _ in self.page.texts("#tabs a"):
            self.assertLessEqual(self.page.eval("document.documentElement.scrollWidth"), 360)
            self.page.press("]")

    def test_a_comparison_colours_what_changed(self):
        for name, counts in (("old", {"main a": 1000, "main b": 3000, "main c": 2000, "main d": 2000}),
                             ("new", {"main a": 4000, "main b": 1000, "main c": 2010})):
            made_session.write(self.dir / "oprofile_data", [commit(0, counts)], name=name)
        self.show("{", "session:old", "}", "{", "session:new", "}")
        self.assertRegex(self.tooltip(3, 0.3), r"^a Old 1.00 ms New 4.00 ms Change \+3.00 ms, beyond")
        more, less, same = (red - blue for red, _, blue in (self.colour(3, at) for at in (0.3, 0.65, 0.9)))
        self.assertTrue(more > 50 and less < -50 and abs(same) < 15, (more, less, same))
        self.page.click("#old-widths")
        self.assertRegex(self.tooltip(3, 0.9), r"^d Old 2.00 ms New 0 ns")
        self.page.click("#tabs a", "Functions")
        self.assertEqual(self.rows("#functions", "Function", "Change")[0], ("a", "+3.00 ms"))


class Real(Case):
    def test_a_newcomer_finds_the_four_costs_of_an_opencl_program(self):
        if not (LAYER and POCL.exists() and os.geteuid() == 0):
            self.skipTest("needs opencl-c-headers, pocl-opencl-icd, and root for the stacks of waits")
        # The name, which its threads have too, must stay text.
        program = shutil.copy(harness.build(harness.SOURCE / "doc/examples/frames.c", "-O1", "-lOpenCL"),
                              self.dir / "<img src=x>")
        env = {**BARE, "POCL_MAX_PTHREAD_COUNT": "1"}
        self.call(program, "--once", env=env)  # or else the profile is of PoCL's compiler
        self.call("operf", "-g", "-x", "gpu", "-x", "sched", "-x", "mem:heap", program, env=env)
        self.show()

        self.page.press("e")
        self.assertRegex(self.tooltip(0, 0.5), "^all ")
        self.assertNotIn(self.fragment()["event"], ("cpu-clock", "cycles"))
        self.page.click("#findings a", "Hottest function")
        self.assertEqual(self.page.text("h2"), "inverse_transform")
        self.assertEqual(self.rows("#callers", "Function"), [("decode_frame",)])
        self.assertRegex(self.page.text(".source .marked"), r"sum \* 0.75f|k <= 32")

        self.page.click("#findings a", "Slowest")
        self.assertEqual(self.rows("#view", "Name", "Calls"), [("blur", "24"), ("brighten", "24")])
        self.page.click("th button", "Total")
        self.page.click("th button", "Total")
        self.assertEqual(self.rows("#view", "Name"), [("brighten",), ("blur",)])

        self.page.click("#findings a", "Largest")
        self.assertRegex(self.page.text("#view .marked"), r"(?s)^(?=.*cache_frame).*50.3 MB")

        # Which thread waits longest depends on the machine's load, so ask the text report.
        longest = self.report("--view=blocking")["rows"][0]
        self.page.click("#findings a", "Longest")
        self.assertIn(longest["queue"], self.page.text("#view .marked"))
        self.page.press("/")
        self.page.type("wait_for_frame")
        self.assertEqual(self.rows("#view", "Thread")[0], ("<img src=x>",))
        self.page.click("#view summary", "wait_for_frame")
        self.assertIn("wait_for_frame\nmain", self.page.text("#view ol"))
        self.page.click("#view ol a", "wait_for_frame")
        self.assertEqual(self.rows("#callers", "Function"), [("main",)])

        for _ in self.page.texts("#tabs a"):
            self.page.press("]")
        self.assertEqual(self.page.eval("document.images.length"), 0)
