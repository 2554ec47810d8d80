"""The sched views, on rows that sched_rows.c stores and whose answers are worked out here."""
import collections
import math
import random

import harness
import test_plugin

FULL = "status 100 tracepoints 0"


def thread(time, tid, name, *numbers, pid=1, born=0):
    return f"threads {time} {pid} {tid} {born} {name} app 0 " + " ".join(map(str, numbers))


def bucket(ns):
    spare = max(ns.bit_length() - 4, 0)
    return ns >> spare << spare


class Views(harness.Case):
    def load(self, *lines):
        (self.dir / "made").write_text("\n".join(("rows", *lines, "")))
        self.call("opimport", f"--ext-path={test_plugin.plugin('sched_rows.c')}", "made")

    def cells(self, view, *keys, options=()):
        rows = self.report(f"--view={view}", *options)["rows"]
        return [tuple(row[key] for key in keys) for row in rows]

    def notes(self, view):
        return " ".join(self.report(f"--view={view}")["notes"])

    def test_threads_add_up_and_a_recycled_id_is_another_thread(self):
        self.load(FULL, thread(100, 2, "old", 10, 20, 30, 0, 1, 2, 3, 4, 0),
                  thread(200, 2, "renamed", 1, 2, 3, 4, 1, 1, 1, 1, 1),
                  thread(200, 2, "new", 50, born=150))
        self.assertEqual(
            self.cells("threads", "pid", "tid", "name", "running_ns", "runnable_ns", "blocked_ns",
                       "unknown_ns", "preemptions", "blocks", "yields", "suspensions", "exits",
                       "born"),
            [(1, 2, "new", 50, 0, 0, 0, 0, 0, 0, 0, 0, 150),
             (1, 2, "renamed", 11, 22, 33, 4, 2, 3, 4, 5, 1, None)])

    def test_each_view_tells_its_level_and_what_it_lacks(self):
        self.load("status 100 switches 3", "status 200 switches 4", thread(100, 2, "a", 10))
        self.assertEqual(self.cells("threads", "blocks", "yields"), [(0, None)])
        self.assertRegex(self.notes("threads"), "^Level switches: .* as root.* 7 waits and runs")
        for view in ("swaps", "blocking", "runqueue"):
            self.assertRegex(self.notes(view), "^Level switches: .* No .* in this selection")
        self.refused("opreport", "--view=blocking:all", saying="give 'queues' or 'wakers'")
        for word in ("delay=5", "delay=ms", "run=-1s", "blocked,exited"):
            self.refused("opreport", f"--view=swaps:{word}", saying="a time such as 5ms")
        self.call("operf", "true")
        for view in ("threads", "swaps", "blocking", "runqueue"):
            self.refused("opreport", f"--view={view}", saying="operf -x sched COMMAND")

    def test_blocking_counts_each_wait_once(self):
        lock = "futex 0x10 big_lock"
        self.load(FULL, thread(200, 2, "a"), thread(200, 3, "b"), thread(200, 9, "c", pid=9),
                  f"waits 100 1 2 {lock} main;put 2 30 1", f"waits 200 1 2 {lock} main;put 0 20 0",
                  f"waits 200 1 3 {lock} main;get 1 40 1",
                  "waits 200 1 2 kernel 0 pipe_read main;read 1 70 0",
                  "waits 200 9 9 futex 0x10 - - 1 9 0", "waits 200 1 3 lock 0xf0 - - 1 8 0",
                  "waits 100 1 3 - 0 - - 1 7 1", "waits 200 0 0 [overflow] 0 - - 5 6 0",
                  f"wakers 100 1 2 {lock} main;put b 3 1 5",
                  f"wakers 200 1 2 {lock} main;put [interrupt] 0 1 45")
        self.assertEqual(
            self.cells("blocking", "queue", "thread", "waits", "total_ns", "open", "waker"),
            [("big_lock", "a", 2, 50, 0, "[interrupt]"), ("big_lock", "b", 1, 40, 1, ""),
             ("pipe_read", "a", 1, 70, 0, ""), ("futex 0x10", "c", 1, 9, 0, ""),
             ("lock 0xf0", "b", 1, 8, 0, ""), ("[unknown]", "b", 1, 7, 0, ""),
             ("[overflow]", "", 5, 6, 0, "")])
        self.assertEqual(
            self.cells("blocking:queues", "queue", "waits", "total_ns", "mean_ns", "wakers")[:2],
            [("big_lock", 3, 90, 30, 2), ("pipe_read", 1, 70, 70, 0)])
        self.assertEqual(self.cells("blocking:wakers", "waker", "waker_tid", "total_ns"),
                         [("[interrupt]", None, 45), ("b", 3, 5)])
        self.assertEqual(self.cells("blocking", "total_ns", options=["--focus=get"]), [(40,)])
        self.assertRegex(self.call("opreport", "--view=blocking").stdout,
                         r"'open' waits(.*\n)+big_lock +futex +2 +50 ns .* put\n +< main")

    def test_percentiles_are_within_a_bucket(self):
        draw = random.Random(1)
        delays = {2: sorted(int(draw.lognormvariate(10, 2)) for _ in range(3000)), 3: [10**10]}
        lines = []
        for tid, its in delays.items():
            buckets = collections.defaultdict(list)
            for ns in its:
                buckets[bucket(ns)].append(ns)
            lines += [f"delays 100 1 {tid} {least} {len(each)} {sum(each)}"
                      for least, each in buckets.items()]
        draw.shuffle(lines)
        self.load(FULL, thread(100, 2, "many"), thread(100, 3, "starved"), *lines)
        rows = self.report("--view=runqueue")["rows"]
        self.assertEqual([row["name"] for row in rows], ["[all]", "starved", "many"])
        for row, its in zip(rows, (delays[2] + delays[3], delays[3], delays[2])):
            self.assertEqual((row["delays"], row["total_ns"]), (len(its), sum(its)))
            for key, permille in (("p50", 500), ("p90", 900), ("p99", 990), ("p999", 999),
                                  ("max", 1000)):
                true = its[math.ceil(len(its) * permille / 1000) - 1]
                self.assertEqual(bucket(row[f"{key}_ns"]), bucket(true), key)

    def test_swaps_come_in_time_order(self):
        self.load(FULL, thread(100, 2, "old"), thread(100, 2, "new", born=50),
                  "swaps 55 60 1 2 1 blocked futex 0x10 big_lock 0 2000 boss 7",
                  "swaps 30 30 1 2 1 preempted", "swaps 35 40 1 2 0 exited")
        self.assertEqual(
            self.cells("swaps", "time", "cpu", "process", "thread", "run_ns", "reason", "queue"),
            [(30, 1, "app", "old", None, "preempted", ""), (40, 0, "app", "old", 5, "exited", ""),
             (60, 1, "app", "new", 5, "blocked", "big_lock")])
        for view, options, times in (("swaps:delay=2us", (), [60]), ("swaps:delay=2.1us", (), []),
                                     ("swaps:exited,run=5ns", (), [40]),
                                     ("swaps", ("cpu:1",), [30, 60]),
                                     ("swaps", ("--limit=2",), [30, 40]),
                                     ("swaps", ("--reverse-sort",), [60, 40, 30])):
            self.assertEqual(self.cells(view, "time", options=options), [(at,) for at in times])
        self.assertRegex(self.call("opreport", "--view=swaps").stdout,
                         r"new +- +boss +7 +2.00 us +5 ns +blocked +big_lock\n$")

    def test_choosing_a_thread_or_cpu_keeps_the_names_and_the_warnings(self):
        self.load("status 100 tracepoints 3", thread(100, 2, "busy"), "swaps 30 40 1 2 1 preempted")
        for term in "cpu:1", "tid:2", "tgid:1":
            report = self.report("--view=swaps", term)
            self.assertEqual([(row["process"], row["thread"]) for row in report["rows"]], [("app", "busy")])
            self.assertRegex(" ".join(report["notes"]), "Level tracepoints.* 3 waits and runs are left out")

    def test_many_swaps_are_put_in_order(self):
        self.load(FULL, "many 32768")
        lines = self.call("opreport", "--view=swaps", "--format=csv").stdout.splitlines()[1:]
        self.assertEqual([int(line.partition(",")[0]) for line in lines],
                         list(range(1001, 1001 + 32768)))
