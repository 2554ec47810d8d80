"""Plug-ins, built outside the tree against the installed header, on a program with known faults."""
import collections
import functools
import re
import shlex
import shutil
import subprocess
import unittest

import harness

# What one round of pages.c does: the faults of each function.
ROUND = {("heap-faults", "touch_heap"): 100, ("stack-faults", "touch_stack"): 40,
         ("anon-faults", "touch_anon"): 300, ("file-faults", "touch_file"): 200}
TUTORIAL = harness.PREFIX / "share/doc/opscope/examples/faults.c"


def pkg_config(question):
    """The staged tree is not where it was configured to be, so pkg-config is told where it is."""
    description = next(harness.PREFIX.rglob("opscope.pc"))
    return shlex.split(subprocess.check_output(
        ["pkg-config", f"--define-variable=prefix={harness.PREFIX}", question, "opscope"],
        env={**harness.ENV, "PKG_CONFIG_PATH": str(description.parent)}, text=True))


@functools.lru_cache(maxsize=None)
def plugin(source, *flags):
    name = str(source).rpartition("/")[2].replace(".c", ".so")
    return harness.build(source, "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror",
                         *pkg_config("--cflags"), *flags, name=name)


class Case(harness.Case):
    def setUp(self):
        super().setUp()
        self.pages = harness.build("pages.c", "-fno-omit-frame-pointer",
                                   "-fno-optimize-sibling-calls")
        self.path = f"--ext-path={plugin(TUTORIAL).parent}:{plugin('probe.c').parent}"

    def call(self, *command, env=None, **more):
        env = {"PROBE_TRACE": str(self.dir / "probe.trace"), **(env or {})}
        return super().call(*command, env=env, **more)

    def profile(self, *options, **more):
        return self.call("operf", self.path, *options, self.pages, **more)

    def touched(self, value="weight", **more):
        """What was counted in the functions that touch pages, the default event aside."""
        result = collections.Counter()
        for row in self.report("-l", **more)["rows"]:
            if (row["symbol"] or "").startswith("touch_") and \
                    re.search("-faults$|^probe-", row["event"]):
                result[row["event"], row["symbol"]] += row[value]
        return dict(result)

    def view(self, name, *options):
        return self.report(f"--view={name}", *options)["rows"]

    def trace(self):
        return [line.strip() for line in (self.dir / "probe.trace").read_text().splitlines()]

    def calls(self, *handlers):
        return [line.split()[0] for line in self.trace() if line.split()[0] in handlers]

    def check_lifetimes(self):
        """All that the probe began was ended once, and it was ended last."""
        alive = set()
        for handler, _, sfile in (line.partition(" ") for line in self.trace()):
            if handler in ("create", "dup"):
                self.assertNotIn(sfile, alive)
                alive.add(sfile)
            elif handler in ("get", "sync", "close"):
                self.assertIn(sfile, alive)
                alive -= {sfile} if handler == "close" else set()
        self.assertEqual(alive, set())
        self.assertRegex(" ".join(self.calls("init", "attach", "detach", "deinit")) + " ",
                         r"\A(init (attach detach )*deinit )+\Z")
        self.assertEqual(self.trace()[-1], "deinit")


class Tutorial(Case):
    def test_tutorial_counts_every_fault_under_its_kind(self):
        for unprivileged in (True, False):
            with self.subTest(unprivileged=unprivileged):
                self.profile("-x", "faults", unprivileged=unprivileged)
                self.assertEqual(self.touched(), ROUND)

    def test_every_spelling_turns_it_on(self):
        for options in (["--ext-feature=faults"], ["--feature-handler=faults"], ["-x", "FAULTS"],
                        ["--ext-opt", "faults", "--ext-val", "period=1"]):
            with self.subTest(options):
                self.profile(*options)
                self.assertEqual(self.touched(), ROUND)

    def test_every_place_is_searched(self):
        library = plugin(TUTORIAL)
        self.refused("operf", "-x", "faults", "true", saying="no feature 'faults'.*--ext-path")
        self.call("operf", f"--ext-path={library}", "-x", "faults", "true")
        self.call("operf", "-x", "faults", "true", env={"OPSCOPE_EXT_PATH": str(library.parent)})
        installed = self.dir / pkg_config("--variable=extdir")[0]
        installed.mkdir(parents=True, exist_ok=True)
        self.addCleanup((installed / library.name).unlink)
        shutil.copy(library, installed)
        self.call("operf", "-x", "faults", "true")

    def test_a_period_thins_the_samples_and_keeps_the_weight(self):
        self.profile("-x", "faults:period=10")
        samples, weights = self.touched("samples"), self.touched()
        for key, faults in ROUND.items():
            # Each CPU counts to ten by itself, and minor and major faults apart.
            self.assertAlmostEqual(weights[key], faults, delta=max(30, faults // 5))
            self.assertEqual(weights[key], 10 * samples[key])

    def test_bad_arguments_are_refused_before_the_command_runs(self):
        for arguments in ("period=0", "period=", "period=1x", "period=-1", "colour=red"):
            self.refused("operf", self.path, "-x", f"faults:{arguments}", "touch", "ran",
                         saying=f"faults.*'{arguments}'; write period=N")
        self.refused("operf", self.path, "-x", "fautls", "touch", "ran", saying="mean 'faults'")
        self.assertFalse((self.dir / "ran").exists())

    def test_it_is_listed_and_explains_itself(self):
        for option in ("--list-ext-opt", "--list-feature"):
            self.assertRegex(self.call("oprofiled", self.path, option).stdout,
                             "faults.*Page faults by the kind of mapping touched")
        for option in ("--ext-help", "--feature-help"):
            self.assertIn("period=N  take one sample",
                          self.call("oprofiled", self.path, f"{option}=faults").stdout)

    def test_ophelp_lists_its_events(self):
        listing = self.call("ophelp", self.path).stdout
        for event, _ in ROUND:
            self.assertRegex(listing, f"{event}.*ext:")
        self.assertIn("Page faults in the brk heap", listing)

    def test_naming_an_event_turns_on_that_one(self):
        self.profile("-e", "heap-faults:1")
        self.assertEqual(self.touched(), {("heap-faults", "touch_heap"): 100})
        self.assertEqual([event["name"] for event in self.report()["events"]], ["heap-faults"])
        self.refused("operf", self.path, "-e", "heap-faults:2", "-e", "file-faults:3", "true",
                     saying="one count")
        self.refused("operf", self.path, "-e", "heap-fualts", "true", saying="'heap-faults'")

    def test_reports_need_no_plugin(self):
        self.profile("-x", "faults")
        units = {event["name"]: event["unit"] for event in self.report()["events"]}
        self.assertEqual(units["heap-faults"], "faults")
        self.assertRegex(self.call("opreport", "-l", "event:file-faults").stdout,
                         r"(?m)^200 .*touch_file$")
        last = {row["kind"]: row["faults"] for row in self.view("fault-totals")}
        self.assertEqual(last["heap-faults"], 100)

    def test_its_view_needs_it(self):
        self.profile("-x", "faults")
        kinds = {row["kind"]: row["faults"] for row in self.view("fault-kinds", self.path)}
        self.assertEqual(kinds["heap-faults"], 100)
        self.assertIn(kinds["anon-faults"], range(300, 350))  # the loader has a few
        self.refused("opreport", "--view=fault-kinds", saying="fault-kinds")


class Interface(Case):
    """Of pages 0 to 299, the probe loses 0, drops 1 in get, and moves 2 to no image."""

    COUNTS = {("probe-even", "touch_anon"): 148, ("probe-odd", "touch_anon"): 149,
              ("probe-gathered", "touch_anon"): 298}

    def test_samples_take_the_way_that_handlers_give_them(self):
        result = self.profile("-x", "probe")
        self.assertEqual(self.touched("samples"), self.COUNTS)
        weights = self.touched()
        self.assertEqual(weights["probe-odd", "touch_anon"], 149 * 4096)
        self.assertEqual(weights["probe-gathered", "touch_anon"], 298 * 10)
        report = self.report()
        self.assertEqual([row["samples"] for row in report["rows"]
                          if (row["event"], row["image"]) == ("probe-even", "[unknown]")], [1])
        self.assertNotIn("probe-undeclared", [event["name"] for event in report["events"]])
        self.assertEqual(self.trace().count(f"sample {self.pages}"), 299)
        self.assertIn("mislaid by the probe", self.call("opreport").stderr)
        self.assertIn("probe: the probe has 5 events", result.stderr)
        self.check_lifetimes()

    def test_a_callers_binary_is_a_copy(self):
        self.profile("-g", "--unwind=fp", "-x", "probe")
        self.assertRegex("\n".join(self.trace()), rf"\ncreate {self.pages} .*\ndup .*libc")
        folded = self.call("opreport", "--format=folded", "event:probe-odd").stdout
        self.assertRegex(folded, rf"\Apages;.*;touch_anon {149 * 4096}\n\Z")
        self.check_lifetimes()

    def test_ordinary_samples_can_be_watched_and_dropped(self):
        self.profile("-e", "page-faults:1:0:0:1", "-x", "probe")
        rows = [row for row in self.report()["rows"] if row["event"] == "page-faults"]
        self.assertNotIn(str(self.pages), [row["image"] for row in rows])
        self.assertGreater(len(rows), 0)
        self.assertGreaterEqual(self.trace().count("observe page-faults"),
                                sum(ROUND.values()) + sum(row["samples"] for row in rows))

    def test_requests_arrive_as_written(self):
        self.profile("-e", "probe-odd:50hz:wide:0:1", "-e", "probe-even:7")
        self.assertEqual([line for line in self.trace() if line.startswith("request")],
                         ["request 1 50 1 wide 0 1", "request 0 7 0  1 1"])

    def test_spans_gauges_and_views(self):
        self.profile("-x", "probe")
        self.assertEqual(self.calls("task_start", "task_exit")[-3:],
                         ["task_start", "task_exit", "task_exit"])
        (child,) = self.view("probe-lives")
        self.assertEqual((child["tid"], child["correlation"]), (child["pid"], 77))
        self.assertLess(child["start"], child["end"])
        level = self.view("probe-levels")[-1]
        self.assertEqual([level[key] for key in ("count", "change", "label", "share")],
                         [299, -3, 'a "b", c', 0.25])
        self.assertEqual(self.view("probe-summary", self.path),
                         [{"highest": 299, "odd": 149 * 4096}])

    def test_a_foreign_file_is_imported(self):
        (self.dir / "good").write_text("PROBE\nmain draw 3\nmain think 1\nmain draw 2\n")
        (self.dir / "bad").write_text("PROBE\nmain sleep 9\nmain\n")
        (self.dir / "other").write_text("PROB")
        self.call("opimport", self.path, "good")
        self.refused("opimport", self.path, "bad", saying="bad: a line lacks a field")
        self.refused("opimport", self.path, "other", saying="no feature recognises other")
        folded = self.call("opreport", "--format=folded", "event:probe-named").stdout
        self.assertEqual(sorted(folded.splitlines()),
                         ["game;main;draw 5000", "game;main;think 1000"])
        self.assertEqual(self.calls("init", "attach", "deinit"), ["init", "attach", "deinit"] * 2)

    def test_a_large_import_is_stored_as_it_goes(self):
        (self.dir / "large").write_text("PROBE\n" + "".join(f"main f{i} 1\n" for i in range(100000)))
        log = self.call("opimport", "--verbose", self.path, "large").stderr
        self.assertGreater(log.count("storing"), 1)
        report = self.report("-l", "event:probe-named")
        self.assertEqual(len({row["symbol"] for row in report["rows"]}), 100000)

    def test_two_features_run_at_once(self):
        self.profile("-x", "probe", "-x", "faults")
        self.assertEqual(self.touched("samples"), {**ROUND, **self.COUNTS})

    def test_a_feature_that_fails_is_detached_and_the_rest_goes_on(self):
        for handler in ("decode sample observe task_start task_exit tick "
                        "create dup get sync").split():
            with self.subTest(handler):
                (self.dir / "probe.trace").write_text("")
                result = self.profile("-g", "--unwind=fp", "-e", "page-faults:1:0:0:1", "-x", f"probe:{handler}",
                                      "-x", "faults")
                self.assertEqual(len(re.findall(f"probe.*{handler} failed on purpose",
                                                result.stderr)), 1, result.stderr)
                self.assertLessEqual(ROUND.items(), self.touched().items())
                self.assertEqual(self.calls(handler), [handler])
                self.assertEqual(self.calls("attach", "detach", "deinit"),
                                 ["attach", "detach", "deinit"])

    def test_a_feature_that_cannot_start_is_released(self):
        self.refused("operf", self.path, "-x", "probe:init", "true",
                     saying="probe.*init failed on purpose")
        self.assertEqual(self.trace(), ["init", "deinit"])


class Headers(harness.Case):
    STRICT = "-Wall", "-Wextra", "-Werror"

    @harness.needs("g++")
    def test_each_compiles_alone_as_c_and_as_cxx(self):
        headers = sorted(harness.PREFIX.glob("include/opscope/*.h"))
        interface = [path for path in headers if path.name == "ext.h"]
        self.assertTrue(interface)
        for language, standard, files in (("c", "gnu11", headers), ("c++", "gnu++11", headers),
                                          ("c", "c11", interface), ("c++", "c++11", interface)):
            self.call("gcc", "-fsyntax-only", f"-std={standard}", *self.STRICT,
                      *pkg_config("--cflags"), "-x", language, *files)

    @harness.needs("g++")
    @unittest.skipIf(harness.SANITIZED, "the library would need its sanitizer's runtime")
    def test_the_helpers_serve_cxx(self):
        program = harness.build("helpers.cpp", "-std=gnu++11", *self.STRICT, *pkg_config("--cflags"),
                                *pkg_config("--libs"), compiler="g++")
        self.assertEqual(self.call(program, "/a/7", "b/30", "7").stdout, "7 2\n30 1\n3 names\n")


class Releases(Case):
    def use(self, library):
        self.path = f"--ext-path={library}"

    def test_an_older_plugin_works(self):
        self.use(plugin("vintage.c"))
        self.profile("-x", "vintage")
        self.assertEqual(self.touched(), {("vintage-faults", "touch_anon"): 300})
        units = {event["name"]: event["unit"] for event in self.report(self.path)["events"]}
        self.assertEqual(units["vintage-faults"], "events")

    def test_a_newer_plugin_works_until_it_uses_what_is_new(self):
        self.use(plugin("vintage.c", "-DNEWER=0"))
        self.profile("-x", "vintage")
        self.assertEqual(self.touched(), {("vintage-faults", "touch_anon"): 300})
        self.use(plugin("vintage.c", "-DNEWER=1"))
        self.refused("operf", self.path, "-x", "vintage", "true",
                     saying="vintage.so: .*needs an opscope newer than")

    def test_files_that_are_no_plugins_are_named_and_the_rest_is_listed(self):
        (self.dir / "text.so").write_text("not ELF")
        shutil.copy(harness.build("pages.c", "-shared", "-fPIC"), self.dir / "plain.so")
        for name in ("faults.so", "renamed.so", "open.so"):
            shutil.copy(plugin(TUTORIAL), self.dir / name)
        (self.dir / "open.so").chmod(0o777)
        result = self.call("oprofiled", "--ext-path=.", "--list-ext-opt")
        self.assertIn("faults", result.stdout)
        for words in ("text.so: ", "plain.so: .*opd_ext_feature", "renamed.so: .*'faults'",
                      "open.so: .*chmod o-w"):
            self.assertRegex(result.stderr, words)


class Live(Case):
    """The daemon follows a program whose mappings are older than it, and does rounds on demand."""

    def setUp(self):
        super().setUp()
        self.program = self.spawn(self.pages, "-", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.program.stdout.readline()
        self.addCleanup(self.control, "--shutdown", status=None)
        self.control("--start", self.path, f"--pid={self.program.pid}")

    def control(self, *options, **more):
        return self.call("opcontrol", "--session-dir=oprofile_data", *options, **more)

    def round(self):
        print(file=self.program.stdin, flush=True)
        self.assertEqual(self.program.stdout.readline(), "\n")

    def test_only_rounds_while_attached_count(self):
        for _ in range(10):
            self.control("--attach=faults")
            self.round()
            self.control("--detach=faults")
            self.round()
        self.control("--dump")
        self.assertEqual(self.touched(), {key: 10 * count for key, count in ROUND.items()})

    def test_status_shows_each_features_own_figures(self):
        self.control("--attach=faults")
        self.control("--attach=probe")
        self.round()
        self.control("--detach=faults")
        self.round()
        self.control("--dump")
        status = self.control("--status").stdout
        self.assertIn("heap-faults: 100\n", status)
        self.assertIn(f"probed: {2 * 299}\n", status)

    def test_handlers_pair_up_through_every_action(self):
        for action in ("--attach=probe --dump --stop --start --reset --detach=probe "
                       "--attach=probe --save=kept").split():
            self.control(action)
            self.round()
        self.control("--shutdown")
        self.check_lifetimes()
        self.assertEqual(self.touched("samples")["probe-odd", "touch_anon"], 149)

    def test_a_failed_attach_gives_the_features_own_words_and_harms_nothing(self):
        self.control("--attach=faults")
        for spec, words in [("probe:init", "init failed on purpose"),
                            ("probe:attach", "attach failed on purpose"),
                            ("prob", "mean 'probe'")]:
            self.refused("opcontrol", "--session-dir=oprofile_data", f"--attach={spec}",
                         saying=words)
        self.round()
        self.control("--dump")
        self.assertLessEqual(ROUND.items(), self.touched().items())

    def test_a_failure_is_logged_and_the_feature_can_come_back(self):
        self.control("--attach=probe:sample")
        self.round()
        self.control("--dump")
        self.assertRegex(self.control("--status").stdout, "Feature probe.*failed on purpose")
        self.assertIn("sample failed on purpose",
                      (self.dir / "oprofile_data/samples/oprofiled.log").read_text())
        self.control("--reset")
        self.control("--attach=probe")
        self.round()
        self.control("--shutdown")
        self.assertEqual(self.touched("samples")["probe-odd", "touch_anon"], 149)
        self.check_lifetimes()
