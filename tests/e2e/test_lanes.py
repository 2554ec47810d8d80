"""Spans and counters on a timeline: in the page's data, and in --format=trace."""
import collections
import decimal
import json
import re
import resource
import signal

import browser
import harness
import made_session
import test_opencl
import test_plugin
from page_data import data_of

S = 10**9
BASE = 1_700_000_000 * S
DAY = 86400 * S  # by which the wall clock of disk_plugin.c is ahead
RUNNING, RUNNABLE, BLOCKED = 1, 2, 3
Span = collections.namedtuple("Span", "start length name state count busy detail lane row")


def span(table, start, end, word, tid=2, correlation=0, size=0):
    return f"{table} {BASE - DAY + start} {BASE - DAY + end} {tid} {correlation} {size} {word}"


def depth(time, size, disk="sda"):
    return span("depths", time, 0, disk, size=size)


class Timeline:
    """The page's lanes, checked against what data.js promises. Times are since BASE."""

    def __init__(self, case, *words):
        data = data_of(case.call("opreport", "--format=html", *words).stdout)
        self.data, self.notices = data["lanes"], "\n".join(data["notices"])
        shift = data["time"]["origin"] * 10**6 - BASE
        columns, texts, self.spans = self.data["spans"], self.data["texts"], []
        cells = list(zip(*(columns[key] for key in Span._fields[:7])))
        case.assertEqual({len(column) for column in columns.values()}, {len(cells)})
        for lane in self.data["lanes"]:
            case.assertEqual(lane["rows"][0], len(self.spans))
            case.assertIn(len(lane["rows"]) - 1, range(1, 33))
            for row, bounds in enumerate(zip(lane["rows"], lane["rows"][1:])):
                last = self.data["start"]
                for start, length, name, *numbers, detail in cells[slice(*bounds)]:
                    case.assertLessEqual(last, start)
                    last = start + length
                    self.spans.append(Span(start + shift, length, texts[name], *numbers,
                                           texts[detail], lane["title"] or lane["tid"], row))
                case.assertLessEqual(last, self.data["end"])
        links = self.data["links"]
        case.assertEqual((len(self.spans), links["to"]), (len(cells), sorted(set(links["to"]))))
        self.links = [(self.spans[cause], time + shift, self.spans[effect])
                      for cause, time, effect in zip(links["from"], links["time"], links["to"])]
        self.counters = {each["name"]: [(time + shift, value)
                                        for time, value in zip(each["time"], each["value"])]
                         for each in self.data["counters"]}

    def brief(self):
        return [(s.lane, s.row, s.name, s.start, s.start + s.length) for s in self.spans]


class Case(harness.Case):
    def load(self, *lines, plugin="disk_plugin.c", magic="disks", **more):
        (self.dir / "made").write_text("\n".join((magic, *lines, "")))
        return self.call("opimport", f"--ext-path={test_plugin.plugin(plugin)}", "made", **more)

    def trace(self, *words):
        """Events by phase, with times in nanoseconds since BASE and the names of their tracks."""
        trace = json.loads(self.call("opreport", "--format=trace", *words).stdout,
                           parse_float=decimal.Decimal)
        shift, tracks = int(trace["otherData"]["origin_ns"]) - BASE, {}
        phases = collections.defaultdict(list)
        for event in trace["traceEvents"]:
            place = event["pid"], event.get("tid")
            if event["ph"] == "M" and event["name"] == "thread_name":
                tracks[place] = event["args"]["name"]
            start = int(event.get("ts", 0) * 1000) + shift
            phases[event["ph"]].append({**event, "track": tracks.get(place), "start": start,
                                        "length": round(event.get("dur", 0) * 1000)})
        return phases

    def slices(self, *words):
        return sorted((e["track"], e["name"], e["start"], e["start"] + e["length"])
                      for e in self.trace(*words)["X"])


class PlugIn(Case):
    def setUp(self):
        super().setUp()
        self.load(span("requests", 2 * S, 5 * S, "sda", correlation=7, size=512),
                  span("requests", 3 * S, 6 * S, "sda", correlation=8),
                  span("submits", 0, 2 * S, "save"), span("submits", S, S + 9, "write", 2, 7),
                  span("submits", S, S + 5, "read", 3, 8), span("notes", 4 * S, 4 * S, "</b>\"\\"),
                  depth(0, 10), depth(2 * S, 30), depth(5 * S, 20))

    def test_its_roles_place_name_and_link_its_rows(self):
        timeline = Timeline(self)
        self.assertEqual(timeline.brief(), [
            ("disk sda", 0, "transfer", 2 * S, 5 * S), ("disk sda", 1, "transfer", 3 * S, 6 * S),
            ("disk calls", 0, "save", 0, 2 * S), ("disk calls", 1, "write", S, S + 9),
            ("notes", 0, "</b>\"\\", 4 * S, 4 * S), ("disk calls", 0, "read", S, S + 5)])
        self.assertEqual([(lane["kind"], lane["tid"]) for lane in timeline.data["lanes"]],
                         [("queue", 0), ("spans", 2), ("spans", 2), ("spans", 3)])
        self.assertEqual(timeline.spans[0].detail, "size: 512 bytes")
        self.assertEqual([(cause.name, time, effect.start) for cause, time, effect in timeline.links],
                         [("write", S, 2 * S), ("read", S, 3 * S)])
        self.assertEqual(timeline.counters, {"queued on sda": [(0, 10), (2 * S, 30), (5 * S, 20)]})
        self.assertEqual([timeline.data[key] for key in ("total", "summarised", "omitted")],
                         [6, False, 0])

    def test_times_and_threads_can_be_chosen(self):
        window = f"--since=@{BASE // S + 3}", f"--until=@{BASE // S + 4}"
        timeline = Timeline(self, *window)
        self.assertEqual(timeline.brief(), [("disk sda", 0, "transfer", 3 * S, 4 * S),
                                            ("disk sda", 1, "transfer", 3 * S, 4 * S)])
        self.assertEqual((timeline.links, timeline.counters), ([], {"queued on sda": [(3 * S, 30)]}))
        self.assertEqual(self.slices(*window), [("disk sda", "transfer", 3 * S, 4 * S),
                                                ("disk sda #2", "transfer", 3 * S, 4 * S)])
        self.assertEqual([each.name for each in Timeline(self, "tid:3").spans], ["read"])

    def test_the_trace_has_the_same(self):
        trace = self.trace()
        self.assertEqual([each[1:] for each in self.slices()], [
            ("transfer", 2 * S, 5 * S), ("transfer", 3 * S, 6 * S), ("</b>\"\\", 4 * S, 4 * S),
            ("read", S, S + 5), ("save", 0, 2 * S), ("write", S, S + 9)])
        self.assertEqual([(s["id"] == f["id"], s["tid"], s["start"], f["track"], f["start"])
                          for s, f in zip(trace["s"], trace["f"])],
                         [(True, 2, S, "disk sda", 2 * S), (True, 3, S, "disk sda #2", 3 * S)])
        self.assertEqual([(e["start"], e["args"]["bytes"]) for e in trace["C"]],
                         [(0, 10), (2 * S, 30), (5 * S, 20)])

    def test_a_role_must_name_fields(self):
        for pattern, saying in ("{sise}", "'{sise}' names a field that is missing"), ("a\nb", "line"):
            self.assertIn(saying, self.load(env={"DISK_ROLE": pattern}, status=1).stderr)


class Limits(Case):
    def test_short_spans_are_joined_and_the_longest_stay(self):
        lengths = [10 + i % 7 for i in range(101_000)]
        lengths[500], lengths[77_777] = 90, 80
        self.load(*(span("requests", 100 * i, 100 * i + length, "sda", correlation=i + 1)
                    for i, length in enumerate(lengths)),
                  span("submits", 0, 1, "slow", correlation=501),
                  *(depth(i, 999 if i == 1234 else i % 5) for i in range(5003)))
        timeline = Timeline(self)
        queue = [each for each in timeline.spans if each.lane == "disk sda"]
        self.assertIn(len(queue), range(50_000, 100_000))
        self.assertEqual((sum(each.count for each in queue), sum(each.busy for each in queue)),
                         (len(lengths), sum(lengths)))
        self.assertEqual([(each.start, each.length) for each in queue
                          if each.count == 1 and each.length > 20], [(50_000, 90), (7_777_700, 80)])
        self.assertEqual([(cause.name, effect.length) for cause, _, effect in timeline.links],
                         [("slow", 90)])
        levels = timeline.counters["queued on sda"]
        self.assertEqual((len(levels), max(value for _, value in levels), levels[-1]),
                         (2000, 999, (5002, 2)))
        self.assertEqual((timeline.data["total"], timeline.data["summarised"]), (101_001, True))
        self.assertRegex(timeline.notices, "joins 101001 spans into .*\n.*2000 steps")

    def test_more_spans_than_fit_in_memory_come_out_in_order(self):
        self.load("many 131072", plugin="sched_rows.c", magic="rows")
        trace = self.call("opreport", "--format=trace", env={"TMPDIR": str(self.dir)}).stdout
        self.assertEqual([int(whole + part) for whole, part in re.findall(r'"ts":(\d+)\.(\d+)', trace)],
                         list(range(131072)))
        self.refused("opreport", "--format=trace", env={"TMPDIR": "absent"},
                     saying="cannot sort the spans in absent.*set TMPDIR")

    def test_what_is_left_out_is_said(self):
        self.load(*(span("notes", 0, tid, "x", tid) for tid in range(1, 503)),
                  *(span("notes", i, 1000 - i, "deep", 600) for i in range(40)),
                  *(depth(0, i, f"d{i}") for i in range(102)))
        timeline = Timeline(self)
        self.assertEqual([lane["tid"] for lane in timeline.data["lanes"]], [*range(4, 503), 600])
        self.assertEqual(set(timeline.counters), {f"queued on d{i}" for i in range(2, 102)})
        # d0 never leaves zero, so it is not even among those left out.
        self.assertRegex(timeline.notices, "500 busiest of 503 lanes.*\n.* 8 spans.*\n.*of 101 count")
        self.assertEqual((timeline.data["omitted"], len(self.slices())), (3, 542))


class States(Case):
    def test_runs_tell_of_the_waits_between_them(self):
        def run(start, end, tid, rest):
            return f"swaps {BASE + start} {BASE + end} 1 {tid} 0 {rest}"

        self.load(f"threads {BASE + 100} 1 2 0 worker app", f"threads {BASE + 100} 1 3 0 boss app",
                  run(60, 70, 2, "blocked futex 0x10 - 40 10 boss 3"),
                  run(0, 10, 2, "blocked futex 0x20 big_lock"), run(20, 55, 3, "exited"),
                  f"waits {BASE + 100} 1 2 futex 0x10 - - 1 30 1",
                  plugin="sched_rows.c", magic="rows")
        timeline = Timeline(self)
        zero = timeline.spans[0].start  # these rows have no date
        self.assertEqual([(s.lane, s.name, s.state, s.start - zero, s.length, s.busy)
                          for s in timeline.spans], [
            (2, "running", RUNNING, 0, 10, 10), (2, "blocked: big_lock", BLOCKED, 10, 40, 0),
            (2, "runnable", RUNNABLE, 50, 10, 0), (2, "running", RUNNING, 60, 10, 10),
            (2, "blocked: futex 0x10", BLOCKED, 70, 30, 0), (3, "running", RUNNING, 20, 35, 35)])
        self.assertEqual([(lane["process"], lane["thread"]) for lane in timeline.data["lanes"]],
                         [("app", "worker"), ("app", "boss")])
        self.assertEqual(timeline.links, [(timeline.spans[5], zero + 50, timeline.spans[3])])

    def test_code_chooses_whole_processes(self):
        self.load(*(line for pid in (1, 2, 3) for line in (
            f"threads 900 {pid} {pid} 0 main app{pid}", f"swaps 100 200 {pid} {pid} 0 preempted",
            f"swaps 300 400 {pid} {pid} 0 exited - 0 - 0 100")),
            "waits 900 1 1 futex 0x10 - main;put 1 30 0", "waits 900 2 2 futex 0x10 - get 1 30 0",
            plugin="sched_rows.c", magic="rows")
        for words, pids in ([], (1, 2, 3)), (["--focus=put"], (1,)), (["app3"], (3,)):
            self.assertEqual(sorted((e["pid"], e["name"]) for e in self.trace(*words)["X"]),
                             [(pid, state) for pid in pids
                              for state in ("runnable", "running", "running")])


class Files(Case):
    def test_a_name_chooses_the_format_and_a_failure_leaves_nothing(self):
        def limit():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

        self.load(*(span("notes", i, i + 1, "x") for i in range(1000)))
        for name in "a.trace.json", "a.pftrace":
            self.call("opreport", "-o", name)
            self.assertEqual((self.dir / name).read_text(),
                             self.call("opreport", "--format=trace").stdout)
        before = set(self.dir.iterdir())
        self.refused("opreport", "-o", "b.trace", preexec_fn=limit, saying="b.trace.*too large")
        for words, saying in ((["tid:9"], "no span matches"), (["--limit=3"], "does not apply"),
                              (["--view=notes"], "no trace format"),
                              (["{", "}", "{", "}"], "holds one profile")):
            self.refused("opreport", "-o", "b.trace", *words, saying=saying)
        self.assertEqual(set(self.dir.iterdir()), before)

    def test_counts_alone_have_no_timeline(self):
        made_session.write(self.dir / "oprofile_data", [made_session.Commit(
            0, 0, 1000, 1010, collections.Counter({(b"/bin/app", (b"main",)): 1}))])
        self.refused("opreport", "--format=trace", saying="needs spans or counters")
        self.assertIsNone(data_of(self.call("opreport", "--format=html").stdout)["lanes"])


KERNELS = "first", "second"
LAUNCHES = {("clEnqueueNDRangeKernel", "first"): 5, ("clEnqueueTask", "second"): 2}

# The trace engine of the Performance panel, which Chromium has among its own files.
DEVTOOLS = "devtools://devtools/bundled/models/trace/trace.js"
READ_TRACE = """async (url, trace) => {
    const model = (await import(url)).TraceModel.Model.createWithAllHandlers();
    await model.parse(trace.traceEvents);
    const {data} = model.parsedTrace();
    const slices = [];
    const walk = (thread, node) => {
        slices.push([thread.name, node.entry.name, Math.round(node.entry.dur * 1000)]);
        node.children.forEach((child) => walk(thread, child));
    };
    for (const process of data.Renderer.processes.values())
        for (const thread of process.threads.values())
            thread.tree?.roots.forEach((root) => walk(thread, root));
    return {slices, flows: data.Flows.flows.map((flow) => flow.map((event) => event.name))};
}"""


class Live(Case, test_opencl.Case):
    def devtools(self):
        page = browser.Browser()
        self.addCleanup(page.close)
        page.send("Page.navigate", url=DEVTOOLS)
        self.wait_for(lambda: page.eval("location.protocol == 'devtools:' && "
                                        "document.readyState == 'complete'"), "DevTools")
        trace = self.call("opreport", "--format=trace").stdout
        return page.eval(f"({READ_TRACE})({json.dumps(DEVTOOLS)}, {trace})")

    def test_one_run_has_all_on_one_clock_with_the_totals_of_the_views(self):
        def heap_is_in_use():
            result = self.call("opreport", "--format=json", "--view=mem-pools", status=None)
            return result.returncode == 0 and any(row["pool"] == "heap" and row["active_bytes"]
                                                  for row in json.loads(result.stdout)["rows"])

        operf = self.piped("operf", "-g", "-x", "gpu", "-x", "sched", "-x", "mem:heap",
                           test_opencl.known(), env=test_opencl.BARE)
        print("launch 5", "tasks 2", "copies 1", sep="\n", file=operf.stdin, flush=True)
        self.read_until(operf.stdout.fileno(), "done\n" * 3)
        # A run that fell between two snapshots would have no level but 0.
        self.wait_for(heap_is_in_use, "a snapshot of the heap")
        self.finish(operf)
        timeline, trace = Timeline(self), self.trace()
        both = ([(each.name, each.length) for each in timeline.spans],
                [(each["name"], each["length"]) for each in trace["X"]])
        self.assertEqual(sorted(both[0]), sorted(both[1]))
        for view, table in ("gpu-kernels", "gpu-dispatches"), ("gpu-api", "gpu-runtime-calls"):
            lengths = collections.defaultdict(list)
            for each in trace["X"]:
                if each.get("args", {}).get("@table") == table:
                    lengths[each["name"]].append(each["length"])
            self.assertEqual({name: (len(its), sum(its)) for name, its in lengths.items()},
                             {row["name"]: (row["calls"], row["total_ns"])
                              for row in self.report(f"--view={view}")["rows"]})
        self.assertEqual(
            collections.Counter((cause.name, effect.name) for cause, _, effect in timeline.links
                                if effect.name in KERNELS), LAUNCHES)
        self.assertEqual([lane["title"] for lane in timeline.data["lanes"] if "queue" in lane["title"]],
                         ["GPU 0 queue 1"])
        running = collections.Counter()
        for row in self.report("--view=swaps", "--limit=1000000")["rows"]:
            running[row["tid"]] += row["run_ns"] or 0
        for row in self.report("--view=threads")["rows"]:
            if row["exits"]:
                self.assertAlmostEqual(row["running_ns"], running[row["tid"]], delta=10**6)
        for each in timeline.spans:
            running[each.lane] -= each.length * (each.state == RUNNING)
        self.assertEqual(set(running.values()), {0})
        heap = [each["args"]["bytes"] for each in trace["C"] if each["name"] == "heap of cl_known"]
        self.assertEqual([value for _, value in timeline.counters["heap of cl_known"]], heap)
        self.assertGreater(max(heap), 0)
        with self.subTest("in DevTools"):
            if not browser.PROGRAM:
                self.skipTest("needs chromium")
            seen = self.devtools()
            self.assertEqual(sorted((name, length) for _, name, length in seen["slices"]),
                             sorted(both[1]))
            self.assertEqual([name for track, name, _ in seen["slices"]
                              if track.startswith("GPU") and name in KERNELS],
                             ["first"] * 5 + ["second"] * 2)
            self.assertEqual(collections.Counter(tuple(flow) for flow in seen["flows"]
                                                 if flow[-1] in KERNELS), LAUNCHES)
