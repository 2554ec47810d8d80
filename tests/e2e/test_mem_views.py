"""The ledger and the memory views, on scripted calls whose answers are worked out here."""
import json
import random

from harness import PREFIX, SOURCE, Case, build

FIGURES = ("largest", "active_bytes", "peak_bytes", "lifetime_bytes", "active_count", "peak_count")


class Scripted(Case):
    def load(self, *lines, options=()):
        archive = next(PREFIX.glob("lib*/**/libopscope.a"))
        plugin = build("ledger_plugin.c", "-O0", "-shared", "-fPIC", f"-I{PREFIX}/include",
                       SOURCE / "ext/mem/ledger.c", archive, name="ledger.so")
        (self.dir / "script").write_text("\n".join(("ledger", *lines)))
        self.call("opimport", f"--ext-path={plugin.parent}", *options, "script")

    def cells(self, view, *keys, options=()):
        rows = self.report(f"--view={view}", *options)["rows"]
        return [tuple(row[key] for key in keys) for row in rows]

    def tags(self, view, *options):
        return [tag for tag, in self.cells(view, "tag", options=options)]


class Memory(Scripted):
    def load_three_times(self):
        self.load("size 9000 7000", "allocate 1000 10 grows main", "allocate 900 3 shrinks main",
                  "allocate 64 1 still main", "snapshot 0",
                  "allocate 500 1 grows main", "release 600 2 shrinks main", "fail 2",
                  "snapshot 60000",
                  "allocate 2048 2 late main", "snapshot 90000")

    def test_figures_order_and_pools(self):
        self.load_three_times()
        self.assertEqual(self.cells("memory", "pool", "tag", *FIGURES), [
            ("heap", "late", 1024, 2048, 2048, 2048, 2, 2),
            ("heap", "grows", 500, 1500, 1500, 1500, 11, 11),
            ("heap", "shrinks", 300, 300, 900, 900, 1, 3),
            ("heap", "still", 64, 64, 64, 64, 1, 1)])
        self.assertEqual(self.tags("memory", "--sort=peak_count"),
                         ["grows", "shrinks", "late", "still"])
        self.assertEqual(
            self.cells("memory-pools", "size", "free", "active_bytes", "peak_bytes", "allocations",
                       "frees", "failures"), [(9000, 7000, 3912, 3912, 17, 2, 2)])
        self.assertIn("Pool heap (exact), 9.0 kB in all, 7.0 kB free, 3.9 kB at its peak, "
                      "17 allocations, 2 frees, 2 failures.", self.report("--view=memory")["notes"])
        # Only changes are stored, but for a repeat once a minute.
        self.assertEqual([time // 10 ** 9 - 1000 for time, in self.cells("mem-tags", "time")],
                         [0, 0, 0, 60, 60, 60, 90])

    def test_a_delta_shows_changes_and_hides_the_rest(self):
        self.load_three_times()
        self.assertEqual(self.cells("memory:delta", "tag", *FIGURES), [
            ("late", 1024, 2048, 2048, 2048, 2, 2),
            ("grows", 500, 500, 1500, 1500, 1, 11),
            ("shrinks", None, -600, None, None, -2, None)])
        self.assertEqual(self.cells("memory-pools:from=0,to=1m", "size", "active_bytes",
                                    "allocations", "frees"), [(None, -100, 1, 2)])
        self.assertEqual(self.tags("memory:delta,count=2"), ["late", "shrinks"])
        self.assertEqual(self.tags("memory:delta,min=600"), ["late", "shrinks"])
        self.assertEqual(self.tags("memory:count=3"), ["grows"])
        self.assertEqual(self.tags("memory:min=1.5 kB"), ["late", "grows"])
        self.assertEqual(self.tags("memory:min=1.5K"), ["late"])
        self.assertEqual(self.cells("memory:to=59.9", "active_bytes"), [(1000,), (900,), (64,)])

    def test_since_keeps_the_levels_that_stood_and_leaves_earlier_calls_out(self):
        self.load("clock 0 1700000000", "allocate 64 1 still main", "snapshot 0", "snapshot 1000")
        self.load("clock 100000 1700000100", "snapshot 100000", "allocate 2048 2 late main",
                  "snapshot 101000", options=["--append"])
        self.assertEqual(self.cells("memory", "tag", "peak_bytes", "lifetime_bytes",
                                    options=["--since=@1700000050"]),
                         [("late", 2048, 2048), ("still", 64, 0)])
        self.assertEqual(self.tags("memory", "--until=@1700000050"), ["still"])
        for bound, levels in ("until", {64}), ("since", {64, 2048}):
            trace = self.call("opreport", "--format=trace", f"--{bound}=@1700000050").stdout
            self.assertEqual({event["args"]["bytes"] for event in json.loads(trace)["traceEvents"]
                              if event["ph"] == "C"}, levels)

    def test_times_as_people_type_them(self):
        self.load_three_times()
        for time in ("60", "+1m", "1 MIN", "start+60000ms", "-30s", "end - 0.5m", "30s ago",
                     "1m15s"):
            self.assertEqual(self.tags(f"memory:from={time}"), ["late"], time)
        self.assertEqual(len(self.tags("memory:since=-1h,until=2h")), 3)
        for arguments, saying in (("from=soon", "no time"), ("from=1m5", "no time"),
                                  ("from=", "no time"), ("from=1h", "span only 90.000 s"),
                                  ("from=-5,to=5", "swap"), ("min=-1", "no size"),
                                  ("min=99999999T", "no size"), ("pool=slab", "no pool 'slab'"),
                                  ("top=3", "no argument 'top'")):
            self.refused("opreport", f"--view=memory:{arguments}", saying=saying)

    def test_a_peak_is_that_of_the_sum_or_says_that_it_is_a_bound(self):
        self.load("allocate 100 1 whole a", "release 100 1 whole a", "allocate 70 1 whole b",
                  "allocate 100 1 split a 1", "release 100 1 split a 1", "allocate 60 1 split b 2",
                  "snapshot 0")
        self.assertEqual(self.cells("memory", "tag", "peak_bytes", "peak_is"),
                         [("whole", 100, "exact"), ("split", 160, "at most")])

    def test_blocks_from_before_a_detach_are_not_active_after_the_next_attach(self):
        self.load("allocate 500 1 both main", "allocate 90 1 early main", "snapshot 0",
                  "attach", "allocate 200 2 both main", "snapshot 1000")
        self.assertEqual(self.cells("memory", "tag", *FIGURES, "peak_is"),
                         [("both", 500, 200, 500, 700, 2, 2, "exact"),
                          ("early", 90, 0, 90, 90, 0, 1, "exact")])
        self.assertEqual(self.cells("memory:to=0.5", "active_bytes"), [(500,), (90,)])

    def test_a_profile_without_figures_says_how_to_get_them(self):
        self.call("operf", "true")
        self.refused("opreport", "--view=leaks", saying="operf -x mem")


class Leaks(Scripted):
    def load_levels(self, levels, *ending):
        """Each function of time gives a stack's level, ten times a second for ten seconds."""
        lines, held = [], dict.fromkeys(levels, 0)
        for step in range(101):
            for name, level in levels.items():
                change = round(level(step / 10)) - held[name]
                held[name] += change
                if change:
                    verb = "allocate" if change > 0 else "release"
                    lines.append(f"{verb} {abs(change)} 1 make {name}")
            lines.append(f"snapshot {step * 100}")
        self.load(*lines, *ending)

    def leaks(self, view="leaks"):
        return {row["stack"][1]["symbol"]: row for row in self.report(f"--view={view}")["rows"]}

    def test_growth_is_told_from_caches_steps_and_noise(self):
        noise = random.Random(1)
        self.load_levels({
            "leak": lambda t: 1000 + 5000 * t,
            "late_leak": lambda t: 100 + 3000 * max(0, t - 5),
            "leak_under_churn": lambda t: 1 + 200 * t + 50000 * (round(t * 10) % 2),
            "cache": lambda t: min(1 + 10 ** 6 * t, 4 * 10 ** 6),
            "slowing_cache": lambda t: 1 + 10 ** 7 * (1 - 0.5 ** t),
            "sawtooth": lambda t: 1 + 10 ** 5 * (t % 1),
            "step": lambda t: 1000 if t < 8 else 10 ** 6,
            "freed_at_last": lambda t: 1 + 1000 * t if t < 10 else 1,
            **{f"noise{i}": lambda t: noise.randrange(10 ** 5, 10 ** 6) for i in range(30)}})
        leaks = self.leaks()
        self.assertEqual(list(leaks), ["leak", "late_leak", "leak_under_churn"])
        for row, rate in zip(leaks.values(), (5000, 3000, 200)):
            self.assertEqual(row["verdict"], "growing")
            self.assertAlmostEqual(row["growth"], rate, delta=rate / 50)
        self.assertEqual(leaks["leak"]["bytes"], 51000)
        self.assertIn("cache", self.leaks("leaks:to=3s"))
        self.assertEqual(list(self.leaks("leaks:min=20k")), ["leak"])

    def test_a_time_too_short_to_judge_gives_no_all_clear(self):
        self.load_levels({"leak": lambda t: 1000 + 5000 * min(t, 5),
                          "sawtooth": lambda t: 1 + 10 ** 5 * (t % 1)})
        short = " ".join(self.report("--view=leaks:from=1s,to=1.2s")["notes"])
        self.assertIn("Memory changed in 2 snapshots of this time", short)
        self.assertNotIn("Nothing keeps growing", short)
        self.assertIn("Nothing keeps growing", " ".join(self.report("--view=leaks:from=6s")["notes"]))

    def test_what_remains_at_exit_is_told_from_what_grows(self):
        self.load_levels({"leak": lambda t: 100 + 100 * t, "table": lambda t: 9000,
                          "tidy": lambda t: 500, "unsure": lambda t: 70},
                         "leave 1100 101 make leak", "leave 9000 1 make table",
                         "release 500 1 make tidy", "forget 70 1 make unsure", "snapshot 10050",
                         "snapshot 900000")
        self.assertEqual(
            [(name, row["verdict"], row["left_bytes"], row["count"], row["growth"])
             for name, row in self.leaks().items()],
            [("leak", "grew until exit", 1100, 101, 100), ("table", "left at exit", 9000, 1, None)])
        self.assertEqual(self.cells("memory", "active_bytes", "peak_bytes"), [(10100, 10670)])

    def test_many_short_runs_do_not_look_like_growth_or_raise_the_peak(self):
        self.load(*(line for run in range(20) for line in (
            "allocate 100 1 make main", f"snapshot {run * 100}",
            "leave 100 1 make main", f"snapshot {run * 100 + 50}")))
        self.assertEqual(self.cells("leaks", "verdict", "bytes"), [("left at exit", 2000)])
        self.assertEqual(self.cells("memory", "peak_bytes"), [(100,)])
