"""The HTML report in Chromium, by clicks and keys, on sessions whose content is known."""
import collections
import os
import shutil
import urllib.parse

import browser
import harness
import made_session
import test_gpu_views as gpu
from test_opencl import BARE, LAYER, POCL

START = 1_700_000_000
US = 1000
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

    def pixel(self, canvas, x, y):
        return self.page.eval(f"""(() => {{
            const pixel = new OffscreenCanvas(1, 1).getContext("2d");
            pixel.drawImage({canvas}, -Math.round({x}), -Math.round({y}));
            return [...pixel.getImageData(0, 0, 1, 1).data.slice(0, 3)]; }})()""")

    def colour(self, depth, fraction):
        return self.pixel("flameCanvas", f"flameCanvas.width * {fraction}", 20 * depth + 2)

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
        self.assertRegex(self.tooltip(), r"^20.0 s to 30.0 s Total 300 µs \(30.0%\) Rate 30.0 µs per second")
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


class Timeline(Case):
    def load(self, *records):
        gpu.Imported.load(self, *records)
        self.show(fragment="tab=timeline")

    def two_launches(self):
        """1000 us in all, so a time is also a place in thousandths of the width."""
        self.load(gpu.call("hipLaunchKernel", 0, 100 * US, 1), gpu.kernel("scale", 200 * US, 400 * US, correlation=1),
                  gpu.call("hipGraphLaunch", 500 * US, 550 * US, 2),
                  gpu.kernel(MARKUP, 600 * US, 1000 * US, queue=2, correlation=2))

    def spot(self, lane, fraction):
        left, _, width, _ = self.page.box("#lanes-space")
        return left + width * fraction, self.page.box("#lane-labels li", lane)[1] + 12

    def name_at(self, lane, fraction):
        self.page.hover(*self.spot(lane, fraction))
        return self.page.text("#tooltip strong")

    def lane_colour(self, x, y):
        left, top, _, _ = self.page.box("#lanes-canvas")
        return self.pixel("lanesCanvas", x - left, y - top)

    def test_a_click_leads_from_a_kernel_to_its_launch_and_back(self):
        self.two_launches()
        self.assertEqual(self.page.text("#lanes-notice"), "")
        self.assertEqual([self.name_at("queue 1", at) for at in (0.1, 0.3, 0.7)], ["", "scale", ""])
        self.assertEqual(self.name_at("queue 2", 0.7), MARKUP)
        # The line ends in an arrow, under the kernel's start.
        x, y = self.spot("queue 1", 0.2)
        self.assertNotEqual(self.lane_colour(x, y + 12), self.lane_colour(x + 30, y + 12))

        self.page.click_at(*self.spot("queue 2", 0.7))
        self.assertEqual(self.page.text("#picked strong"), MARKUP)
        self.assertIn("Length 400 µs", self.page.text("#picked"))
        self.page.click("#picked a", "Launched by hipGraphLaunch, 100 µs earlier")
        self.assertEqual(self.page.texts("#picked a"), [f"Launched {MARKUP}, 100 µs later"])
        self.page.back()
        self.assertEqual(self.page.text("#picked strong"), MARKUP)
        self.assertEqual(self.page.eval("document.images.length"), 0)

    def test_zooming_and_a_link_to_the_place(self):
        self.two_launches()
        self.page.drag(self.spot("queue 1", 0.5), self.spot("queue 1", 0.25))
        self.assertEqual([self.name_at("queue 1", at) for at in (0.01, 0.55, 0.65)], ["scale", "scale", ""])
        self.page.click_at(*self.spot("queue 1", 0.1))
        self.page.open(self.dir / "page.html", urllib.parse.urlencode(self.fragment()))
        self.assertEqual((self.page.text("#picked strong"), self.name_at("queue 1", 0.01)), ("scale", "scale"))
        self.page.click("#lanes-later")
        self.assertEqual([self.name_at("queue 1", at) for at in (0.05, 0.15)], ["scale", ""])
        self.page.click("#lanes-reset")
        self.page.mouse("mouseWheel", *self.spot("queue 1", 0.001), deltaX=0, deltaY=-100,
                        modifiers=browser.MODIFIERS["Control"])
        self.page.wait("state.span")
        self.assertEqual([self.name_at("queue 1", at) for at in (0.3, 0.7)], ["", "scale"])

        self.page.open(self.dir / "page.html", "tab=timeline&span=-1e308_1e308&picked=4&range=1e30_1e31")
        self.assertEqual((self.page.text("#picked"), self.name_at("queue 1", 0.3)), ("", "scale"))

    def test_keys_and_themes(self):
        self.two_launches()
        light = self.lane_colour(*self.spot("queue 2", 0.99))
        self.page.press("t")
        self.assertLess(sum(self.lane_colour(*self.spot("queue 2", 0.99))), sum(light) - 150)
        for key, name in [("ArrowDown", "scale"), ("l", "hipLaunchKernel"), ("ArrowRight", "hipGraphLaunch"),
                          ("ArrowUp", MARKUP), ("Escape", "")]:
            self.page.press(key)
            self.assertEqual(self.page.text("#picked strong"), name)
        self.page.press("/", *"launch")
        self.assertRegex(self.page.text("#lanes-matched"), "^2 spans")
        self.page.press("Enter")
        self.assertEqual(self.page.text("#picked strong"), "hipLaunchKernel")
        self.assertEqual(self.name_at("queue 1", 0.6), "scale")
        self.page.press("+", "+")
        self.assertEqual(self.name_at("queue 1", 0.6), "")
        self.page.press(*["Shift+ArrowRight"] * 4)
        self.assertEqual(self.name_at("queue 1", 0.6), "scale")

    def test_a_large_timeline_says_that_it_is_summarised(self):
        self.load(*(gpu.kernel("tiny", i * US, i * US + 250) for i in range(110_000)))
        self.assertIn("summarised: it had 110,000 spans", self.page.text("#lanes-notice"))
        self.name_at("queue 1", 0.5)
        self.assertRegex(self.tooltip(), r"^tiny .*Summary of \d+ spans")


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

        self.assertEqual(self.page.texts("#findings strong")[:3], ["inverse_transform", "blur", "cache_frame"])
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

        # Which of the program's own waits is longest depends on the machine's load, so ask the text report.
        longest = max((row for row in self.report("--view=blocking")["rows"]
                       if any(frame["image"] == frame["app"] for frame in row["stack"] or [])),
                      key=lambda row: row["total_ns"])
        self.page.click("#findings a", "Longest")
        self.assertIn(longest["queue"], self.page.text("#view .marked"))
        self.page.press("/")
        self.page.type("wait_for_frame")
        self.assertEqual(self.rows("#view", "Thread")[0], ("<img src=x>",))
        self.page.click("#view summary", "wait_for_frame")
        self.assertIn("wait_for_frame\nmain", self.page.text("#view ol"))
        self.page.click("#view ol a", "wait_for_frame")
        self.assertEqual(self.rows("#callers", "Function"), [("main",)])

        self.page.click("#tabs a", "Timeline")
        self.assertIn("<img src=x>", self.page.text("#lane-labels .states"))
        self.page.press("/", *"blur")
        self.assertRegex(self.page.text("#lanes-matched"), "^24 spans")
        self.page.press("Enter")
        self.page.click("#picked a", "Launched by clEnqueueNDRangeKernel")
        self.assertIn("On <img src=x>", self.page.text("#picked"))
        self.page.click("#lanes-hint a", "Flame graph")
        self.assertIn("range", self.fragment())

        for _ in self.page.texts("#tabs a"):
            self.page.press("]")
        self.assertEqual(self.page.eval("document.images.length"), 0)
