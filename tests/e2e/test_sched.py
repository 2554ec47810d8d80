"""Collecting with the sched feature. The tests read its tables, not the views."""
import os
import re
import signal

from collecting import CPUS, MS, CollectorCase, needs_mounts, total
from harness import build, needs, needs_root

STATES = "running", "runnable", "blocked"
TRACEFS = ("unshare", "--mount", "sh", "-c",
           'mount -t tracefs none /sys/kernel/tracing; exec "$@"', "sh")


def waits():
    return build("waits.c")


def told(text):
    """What each thread said: its id and a time, by its name."""
    return {name: (int(tid), int(ns)) for name, tid, ns in re.findall(r"(\w+) (\d+) (\d+)", text)}


def symbols(site):
    return [frame["symbol"] for frame in site]


class Sched(CollectorCase):
    def rows(self, table, *spec, **wanted):
        return [row for row in self.report(f"--view=sched-{table}", *spec)["rows"]
                if all(row[key] == value for key, value in wanted.items())]

    def thread(self, tid, *spec):
        rows = self.rows("threads", *spec, tid=tid)
        sums = {key: sum(row[key] for row in rows) for key, value in rows[0].items()
                if isinstance(value, int)}
        return {**sums, "name": rows[-1]["name"], "life": rows[-1]["ended"] - rows[-1]["born"]}

    def folded(self, event, *spec):
        lines = self.call("opreport", "--format=folded", f"event:{event}", *spec).stdout.splitlines()
        return {stack: int(ns) for stack, _, ns in (line.rpartition(" ") for line in lines)}

    def assert_lives_add_up(self, threads, *spec):
        """A thread cannot time its own wait for a first CPU, or for one after it has spoken."""
        for name in "waiter", "rover":
            tid, own = threads[name]
            thread = self.thread(tid, *spec)
            life = sum(thread[state] for state in STATES)
            self.assertEqual(thread["name"], name)
            self.assertAlmostEqual(life, thread["life"], delta=life / 100)
            self.assertGreaterEqual(life, own * 0.99)
            self.assertLessEqual(thread["blocked"], own * 1.01)
            self.assertGreaterEqual(thread["blocked"], {"waiter": 1490, "rover": 990}[name] * MS)
        self.assertGreater(thread["running"] + thread["runnable"], 195 * MS)
        self.assertGreaterEqual(thread["migrations"], 19 * (len(CPUS) > 1))

    @needs_root
    @needs_mounts
    @needs("perf")
    def test_a_mutex_and_whole_lives(self):
        """The four runs mostly sleep, so they go side by side."""
        runs = {
            "root": self.piped("operf", "-d", "root", "-g", "--sync-interval=1s", "-x", "sched",
                               waits(), "mutex"),
            "user": self.piped("operf", "-d", "user", "-g", "-x", "sched", waits(), "mutex",
                               unprivileged=True),
            "nested": self.piped("unshare", "--pid", "--fork", "--mount-proc", "operf", "-d",
                                 "nested", "-x", "sched:sites", waits(), "mutex"),
            "perf": self.piped("perf", "record", "-o", "perf.data", "-BN", "--no-bpf-event", "--switch-events",
                               "--sample-cpu", "-e",
                               "cpu-clock", waits(), "mutex"),
        }
        outputs = {name: run.communicate(timeout=120) for name, run in runs.items()}
        self.assertEqual([run.returncode for run in runs.values()], [0] * 4, outputs)
        self.call("opimport", "-d", "perf", "perf.data")
        threads = {name: told(output[0]) for name, output in outputs.items()}
        for name in runs:
            with self.subTest(name):
                spec = f"--session-dir={name}"
                self.assert_lives_add_up(threads[name], spec)
                rows = self.rows("threads", spec)
                for event, states in ("wall-time", STATES), ("blocked-time", ["blocked"]):
                    self.assertEqual(sum(self.folded(event, spec).values()),
                                     sum(row[state] for row in rows for state in states))
        text = self.call("opreport", "--session-dir=root", "-l", "event:blocked-time").stdout
        self.assertRegex(text, r"\nns +% .*\n\d{10} ")
        self.assertIn("using switch records alone", outputs["user"][1])
        self.assertIn("and tracepoints", outputs["root"][1])

        waited = self.rows("waits", "--session-dir=user", tid=threads["user"]["waiter"][0])
        longest = max(waited, key=lambda row: row["blocked"])
        self.assertEqual((longest["kind"], symbols(longest["queue"])), ("futex", ["the_mutex"]))

        for name in "root", "nested":
            tid, own = threads[name]["waiter"]
            woken, = self.rows("wakers", f"--session-dir={name}", tid=tid, kind="futex")
            self.assertEqual((symbols(woken["queue"]), woken["waker"]), (["the_mutex"], "waits"))
            self.assertTrue(1499 * MS <= woken["blocked"] <= own, woken)
        parts = self.rows("waits", "--session-dir=root", tid=threads["root"]["waiter"][0],
                          kind="futex")
        self.assertEqual((sum(row["waits"] for row in parts), parts[-1]["open"]), (1, 0))
        wall = self.folded("wall-time", "--session-dir=root")
        self.assertGreater(sum(ns for stack, ns in wall.items() if "waiter;take_the_mutex;" in stack),
                           1499 * MS)
        self.assertTrue(any("rover;spin" in stack for stack in wall), wall)
        sleeps = self.rows("waits", "--session-dir=nested", tid=threads["nested"]["rover"][0])
        self.assertRegex(symbols(max(sleeps, key=lambda row: row["blocked"])["queue"])[0], "sleep")

    @needs_root
    def test_each_reason(self):
        threads = told(self.call("operf", "-x", "sched:tracepoints", waits(), "reasons").stdout)
        swaps = self.rows("swaps")
        reasons = {name: [row["reason"] for row in swaps if row["tid"] == tid]
                   for name, (tid, _) in threads.items()}
        self.assertGreaterEqual(reasons["hog"].count("preempted"), 2)
        self.assertIn("yielded", reasons["yielder"])
        self.assertNotIn("yielded", reasons["hog"])
        self.assertEqual([reasons[name].count("suspended") for name in ("stopper", "pauser", "hog")],
                         [1, 1, 0])
        self.assertEqual([each.count("exited") for each in reasons.values()], [1] * 4)
        self.assertIn("blocked", [row["reason"] for row in swaps])

    def assert_open_wait(self, program, target, **more):
        tid = told(program.stdout.readline())["asleep"][0]
        self.daemon(target, **more)
        self.control("--attach=sched", **more)
        for _ in range(2):
            self.control("--dump", **more)
        parts = self.rows("waits", tid=tid)
        self.assertEqual([(row["kind"], symbols(row["queue"]), row["open"]) for row in parts],
                         [("futex", ["the_mutex"], 1)] * max(len(parts), 2))
        self.assertEqual(sum(row["waits"] for row in parts), 1)
        self.assertAlmostEqual(parts[1]["blocked"], parts[1]["time"] - parts[0]["time"], delta=1)
        self.control("--shutdown", **more)

    def test_a_wait_from_before_an_ordinary_user_attached(self):
        program = self.piped(waits(), "stuck", unprivileged=True)
        self.assert_open_wait(program, f"--pid={program.pid}", unprivileged=True)

    @needs_root
    def test_a_wait_in_a_cgroup(self):
        cgroup = self.new_cgroup()
        program = self.piped("sh", "-c", f"echo $$ >{cgroup}/cgroup.procs; exec {waits()} stuck")
        self.assert_open_wait(program, f"--cgroup={cgroup}")
        self.assertEqual({row["pid"] for row in self.rows("threads")}, {program.pid})

    @needs_root
    def test_a_wait_system_wide(self):
        self.assert_open_wait(self.piped(waits(), "stuck"), "--separate=none")

    def test_waits_across_lost_records_are_dropped(self):
        program = self.piped(waits(), "storm")
        program.stdout.readline()
        daemon = self.daemon(f"--pid={program.pid}", "--cpu-buffer-size=16", "-x", "sched:switches")
        self.pause(daemon)
        self.step(program)
        daemon.send_signal(signal.SIGCONT)
        self.control("--shutdown")
        self.assertGreater(sum(row["dropped"] for row in self.rows("status")), 0)
        self.assertGreater(self.thread(program.pid)["unknown"], 0)
        self.assertLess(len(self.rows("swaps")), 1000)
        self.assertEqual(sum(row["blocked"] for row in self.rows("waits")),
                         sum(row["blocked"] for row in self.rows("threads")))

    @needs_root
    @needs_mounts
    @needs("perf")
    def test_perf_sched_record(self):
        """perf counts a run whose start it missed, so only those that it saw whole are compared."""
        self.call(*TRACEFS, "perf", "sched", "record", "-o", "perf.data", "-BN", "--no-bpf-event", waits(), "storm",
                  input="\n")
        self.call("opimport", "perf.data")
        tid, = {row["tid"] for row in self.rows("threads", name="echo", process="waits")}
        history = self.call("perf", "sched", "timehist", "-t", tid).stdout
        theirs = {int(seconds + micro): float(run) for seconds, micro, run in re.findall(
            rf"(\d+)\.(\d{{6}}) \[\d+\] +\S+\[{tid}/\d+\] +\S+ +\S+ +(\S+)", history)}
        swaps = [row for row in self.rows("swaps", tid=tid) if row["reason"] != "exited"]
        self.assertGreaterEqual(len(theirs), 900)
        self.assertLessEqual(set(theirs) - {row["end"] // 1000 for row in swaps}, {max(theirs)})
        for row in swaps:
            if row["start"] < row["end"] and row["end"] // 1000 in theirs:
                self.assertAlmostEqual((row["end"] - row["start"]) / MS, theirs[row["end"] // 1000],
                                       delta=0.002)
        self.assertIn("waits", total(self.rows("wakers", tid=tid), "waker", "wakeups"))
        self.assertGreater(self.samples("event:sched:sched_switch"), len(swaps))

    @needs_root
    def test_stacks_fit_the_usual_allowance_without_a_notice(self):
        if os.cpu_count() > 2:
            self.skipTest("the usual 8 MiB are enough for two CPUs only")
        result = self.call("prlimit", "--memlock=8388608", "setpriv", "--reuid=64125",
                           "--regid=64125", "--clear-groups", "operf", "-g", "-x", "sched", "true")
        self.assertNotIn("using buffers of", result.stderr)

    def test_bad_arguments(self):
        self.refused("operf", "-x", "sched:fast", "true", saying="no argument 'fast'; write sched")
        self.refused("operf", "-e", "blocked-time:100", "true", saying="measured, not sampled")
        self.refused("operf", "-x", "sched:tracepoints", "true", saying="tracepoint|tracefs",
                     unprivileged=True)
