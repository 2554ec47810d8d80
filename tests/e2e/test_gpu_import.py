"""The traces of rocprofv3 and rocprof through opimport: made-up ones, and real ones if present."""
import collections
import contextlib
import csv
import gzip
import io
import json
import os
import pathlib
import shutil
import sqlite3
import subprocess
import sys
import unittest

import rocprof_files as made
from harness import PREFIX, SOURCE, Case

CORPUS = pathlib.Path(os.environ.get("OPSCOPE_CORPUS", SOURCE / "../shared/corpus")).resolve() / "gpu"
KERNELS = {made.SCALE: (2, 3003), "fill": (1, 507)}
CALLS = {"hipLaunchKernel": (1, 101), "hsa_signal_wait": (1, 53)}
MARKERS = {made.RANGE: (1, 9001), "mark": (1, 0)}
PEAK_OF_CHILD = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss)
sys.exit(status != 0)"""


class ImportCase(Case):
    def write(self, name, content):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def load(self, *files, **more):
        """Imports, and gives the notices."""
        result = self.call("opimport", *files, status=None, **more)
        if "was built without" in result.stderr:
            self.skipTest(result.stderr.strip())
        self.assertEqual(result.returncode, 0, result.stderr)
        return [line for line in result.stderr.splitlines() if line.startswith("opimport: gpu:")]

    def rejects(self, *files, saying):
        last = self.call("opimport", *files, status=1).stderr.splitlines()[-1]
        if "was built without" in last:
            self.skipTest(last)
        self.assertRegex(last, saying)

    def rows(self, view, *columns):
        rows = self.report(f"--view=gpu-{view}")["rows"]
        return [tuple(row[column] for column in columns) for row in rows]

    def totals(self, view):
        return {name: (calls, ns) for name, calls, ns in self.rows(view, "name", "calls", "total_ns")}

    def says(self, notices, pattern):
        self.assertRegex("\n".join(notices), pattern)


class Formats(ImportCase):
    def check_run(self, copied):
        self.assertEqual(self.totals("kernels"), KERNELS)
        self.assertEqual(self.totals("api"), CALLS)
        self.assertEqual(self.totals("markers"), MARKERS)
        self.assertEqual(self.rows("copies", "name", "total_ns", "bytes"),
                         [("host-to-device", 203, copied)])
        self.assertIn(("scratch", "alloc", 71), self.rows("memory", "kind", "name", "total_ns"))
        self.assertEqual(set(self.rows("dispatches", "pid", "tid", "device", "queue", "grid_y")),
                         {(made.PID, made.TID, 2, 16, 8)})
        self.assertIn(f"hipLaunchKernel;{made.SCALE} 1001",
                      self.call("opreport", "--format=folded").stdout)

    def check_code(self):
        self.assertCountEqual(self.rows("code", "operation", "name"),
                              [("load", "file:///a.co"), ("symbol", made.SCALE), ("symbol", "fill")])
        self.assertEqual(self.rows("correlations", "correlation", "external"), [(2, 77)])

    def write_csvs(self, prefix):
        return [self.write(prefix + name, made.to_csv(rows)) for name, rows in made.tables().items()]

    def test_csv_files_in_any_order(self):
        self.assertEqual(self.load(*reversed(self.write_csvs("out_"))), [])
        self.check_run(None)

    def test_the_closing_line_counts_the_records(self):
        self.assertRegex(self.call("opimport", *self.write_csvs("out_")).stderr,
                         "^opimport: 9 spans, 0 lost, ")

    def test_a_trace_without_kernels_leads_to_its_views(self):
        self.load(self.write("calls.csv", made.to_csv(made.tables()["hip_api_trace.csv"])))
        self.refused("opreport", "-l", saying="no samples, only tables; --view=help")
        self.assertIn("gpu-api", self.call("opreport", "--view=help").stdout)

    def test_calls_that_launch_nothing_cost_no_memory(self):
        def peak_kb(count):
            calls = "".join(f"HIP_RUNTIME_API,f{n % 3},41,43,{n},{n},{n}\n" for n in range(1, count))
            self.write("run/hip_api_trace.csv", "Domain,Function,Process_Id,Thread_Id,"
                       f"Correlation_Id,Start_Timestamp,End_Timestamp\n{calls}")
            # A child's peak starts from its parent's, so the parent must be small.
            return int(self.call(sys.executable, "-Sc", PEAK_OF_CHILD, PREFIX / "bin/opimport",
                                 "run").stdout)

        self.write("run/kernel_trace.csv", made.to_csv(made.tables()["kernel_trace.csv"]))
        few, many = peak_kb(100_000), peak_kb(300_000)
        self.assertIn(f"f2;{made.SCALE} 1001", self.call("opreport", "--format=folded").stdout)
        # A sanitizer keeps freed memory for a while.
        if b"libasan" not in (PREFIX / "bin/opimport").read_bytes():
            self.assertLess(many - few, 8000)

    def test_a_bad_row_of_work_is_told_once(self):
        files = self.write_csvs("out_")
        with open(self.dir / "out_kernel_trace.csv", "a") as file:
            file.write("KERNEL_DISPATCH,2,16,43,late,2,9,8,1,1,1\n")
        self.assertEqual([line.split(": ", 3)[3] for line in self.load(*files)],
                         ["line 5: it ends before it starts", "left out 1 bad row of 4"])

    def test_copies_of_csv_files_count_once(self):
        self.load(*self.write_csvs("a_"), *self.write_csvs("b_"))
        self.check_run(None)

    def test_json_with_its_records_first_and_gzipped(self):
        text = json.dumps(made.document(), sort_keys=True, indent=1)
        self.assertEqual(self.load(self.write("trace", gzip.compress(text.encode()))), [])
        self.check_run(4096)
        self.check_code()
        self.assertIn(("migration", "migrate", "prefetch", 8192),
                      self.rows("memory", "kind", "name", "cause", "bytes"))
        self.assertEqual(self.rows("scheduling", "operation", "cause"), [("evicted", "svm")])

    def test_rocpd_is_left_as_it_was(self):
        made.rocpd(self.dir / "r.db", "PRAGMA journal_mode = WAL")
        before = (self.dir / "r.db").read_bytes()
        self.assertEqual(self.load("r.db"), [])
        self.check_run(4096)
        self.check_code()
        self.assertEqual((self.dir / "r.db").read_bytes(), before)
        self.assertEqual([path.name for path in self.dir.glob("r.db*")], ["r.db"])

    def test_a_database_from_a_pipe(self):
        made.rocpd(self.dir / "r.db")
        with self.spawn("cat", "r.db", stdout=subprocess.PIPE) as cat:
            self.load("-", stdin=cat.stdout)
        self.assertEqual(self.totals("kernels"), KERNELS)

    def test_a_tree_with_one_run_in_three_forms_counts_it_once(self):
        self.write_csvs("out/host/41_")
        self.write("out/host/41_results.json", json.dumps(made.document()))
        self.write("out/host/41_kernel_stats.csv", made.STATS)
        made.rocpd(self.dir / "out/host/41_results.db")
        notices = self.load("out")
        self.says(notices, "41_kernel_trace.csv: passed over 3 records .* out/host/41_results.db")
        self.says(notices, "passed over out/host/41_kernel_stats.csv")
        self.check_run(4096)
        self.check_code()

    def test_each_process_of_a_tree_gets_its_own_pid(self):
        for pid in (7, 8):
            self.write(f"out/host{pid}/{pid}/{pid}_kernel_trace.csv",
                       made.to_csv(made.tables(made.BASE + pid)["kernel_trace.csv"]))
        self.assertEqual(self.load("out"), [])
        self.assertEqual(collections.Counter(self.rows("dispatches", "pid")), {(7,): 3, (8,): 3})

    def test_rocprof_v1(self):
        self.write("r.csv", made.to_csv(made.v1_kernels()))
        self.load("r.csv")
        self.assertEqual(self.totals("kernels"), KERNELS)
        made.v1_database(self.dir / "r.db", "KERN")
        self.says(self.load("r.csv", "r.db", self.write("r.stats.csv", made.STATS)),
                  "r.csv: passed over 3 records already read from r.db")
        self.assertEqual(self.totals("kernels"), KERNELS)
        self.assertEqual(self.totals("markers"), {made.RANGE: (1, 9001)})
        self.assertEqual(self.rows("copies", "name", "bytes"), [("host-to-device", 4096)])
        made.v1_database(self.dir / "ops.db", "OPS")
        self.load("ops.db")
        self.assertEqual(self.totals("kernels"), KERNELS)

    def test_a_file_that_is_no_trace_names_the_one_to_give(self):
        chrome = '{ "traceEvents":[{}\n,{"ph":"M","pid":1,"sort_index":0}]}'
        for name, content, advice in (
                ("a_kernel_stats.csv", made.STATS, "give a_kernel_trace.csv instead"),
                ("a.hip_stats.csv", made.STATS, "give a.db instead"),
                ("a.json", chrome, "give a.db or .csv instead"),
                ("a.csv", "Index,KernelName,gpu-id\n0,k,1\n", "--timestamp on"),
                ("b.csv", "Kind,Kernel_Name,Correlation_Id,End_Timestamp\n", "no column Start_"),
                ("c.csv", "name,size\na,1\n", "no feature recognises")):
            self.rejects(self.write(name, content), saying=advice)


class Spreadsheets(ImportCase):
    def saved(self, number=str, **dialect):
        rows = [[number(cell) if isinstance(cell, int) else cell for cell in row]
                for row in made.tables()["kernel_trace.csv"]]
        return made.to_csv(rows, **dialect)

    def test_same_result(self):
        def german(number):
            return f"{number:,.3f}".translate(str.maketrans(",.", ".,"))

        header, *rows = made.tables()["kernel_trace.csv"]
        shuffled = [[title.upper().replace("_", " ") for title in header], [], *rows, [""] * 4]
        self.load(self.write("k.csv", self.saved()))
        expected = self.report("--view=gpu-dispatches")["rows"]
        self.assertEqual(sorted(row["end"] - row["start"] for row in expected), [507, 1001, 2002])
        for name, content in {
            "title": '\ufeffRun of 3" disks\r\n\r\n' + self.saved(lineterminator="\r\n"),
            "german": "sep=;\n" + self.saved(german, delimiter=";"),
            "grouped": self.saved(lambda number: f"{number:,}", lineterminator="\r"),
            "spaced": self.saved(lambda number: f"{number:,}".replace(",", "\u202f")),
            "exponent": self.saved(lambda number: f"{number:.15E}", quoting=csv.QUOTE_ALL),
            "unicode": self.saved(delimiter="\t").encode("utf-16"),
            "shuffled": made.to_csv([row[::-1] for row in shuffled]),
            "joined": made.to_csv([header, rows[0], header, *rows[1:]]),
        }.items():
            with self.subTest(name):
                self.assertEqual(self.load(self.write("k.csv", content)), [])
                self.assertEqual(self.report("--view=gpu-dispatches")["rows"], expected)

    def test_rounding_is_told(self):
        for number, notice in ((lambda n: n - n % 10 if n > 10**15 else n, "15 digits.* by 10 ns"),
                               (lambda n: f"{n:.5E}", "6 digits.* by 10000000000 ns")):
            self.says(self.load(self.write("k.csv", self.saved(number))), "rounded to " + notice)


class BadFiles(ImportCase):
    def test_bad_rows_are_named_and_counted(self):
        header, *rows = made.tables()["kernel_trace.csv"]
        start = header.index("Start_Timestamp")
        bad = [[*rows[0][:start], cell, *rows[0][start + 1:]] for cell in ("1.5", 10**18, 10**30)]
        text = made.to_csv([header, *bad, *rows, rows[0]])
        notices = self.load(self.write("k.csv", text[:text.rindex("float")]))
        self.says(notices, r"(?s)k.csv: line 2: '1.5'.*line 3: it ends before.*line 4.*"
                  r"line 8: the file ends.*4 bad rows of 7")
        self.assertEqual(self.totals("kernels"), KERNELS)
        self.assertIn("bad rows", str(self.report("--view=gpu-kernels")["losses"]))

    def test_cut_json_gives_what_came_before(self):
        text = json.dumps(made.document()).encode()
        text = text[:text.rindex(b"dispatch_info")]
        for content in (text, gzip.compress(text)[:-8]):
            self.says(self.load(self.write("r.json", content)), "cut short")
            self.assertEqual(self.totals("kernels"), {made.SCALE: (2, 3003)})

    def test_cut_database_gives_what_came_before(self):
        made.v1_database(self.dir / "r.db", "KERN", "INSERT INTO KERN SELECT * FROM KERN;" * 10 +
                         "CREATE TABLE HSA AS SELECT * FROM HIP")
        os.truncate(self.dir / "r.db", (self.dir / "r.db").stat().st_size - 9000)
        self.says(self.load("r.db"), "KERN is cut short")
        self.assertIn(self.totals("kernels")["fill"][0], range(900, 1024))

    def test_a_database_cannot_make_us_run_for_ever(self):
        endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT *, '' string FROM n"
        for number, (change, message) in enumerate((
                (f"DROP TABLE rocpd_string_x; CREATE VIEW rocpd_string_x AS {endless}", "views are not run"),
                ("ALTER TABLE rocpd_region_x ADD slow AS (zeroblob(999999))", "computed columns"),
                ("INSERT INTO rocpd_string_x SELECT * FROM rocpd_string_x;" * 9, "far more work"))):
            made.rocpd(self.dir / f"{number}.db", change)
            self.rejects(f"{number}.db", saying=message)


def read_csv(path):
    return list(csv.DictReader(io.StringIO(path.read_text())))


def plain(name):
    return name.removesuffix(" [clone .kd]").removesuffix(".kd")


def stats(*paths):
    return {plain(row["Name"]): (int(row["Calls"]), int(row["TotalDurationNs"]))
            for path in paths for row in read_csv(path)}


@unittest.skipUnless(CORPUS.is_dir(), "needs real traces in $OPSCOPE_CORPUS/gpu")
class Corpus(ImportCase):
    def load_set(self, name):
        self.assertNotRegex("\n".join(self.load(CORPUS / name)), "bad row|rounded|cut short")
        return CORPUS / name

    def test_v1_against_its_stats(self):
        folder = self.load_set("v1-aiter")
        self.assertEqual(self.totals("kernels"), stats(folder / "results.stats.csv"))
        folder = self.load_set("v1-hipcourse-wave2d")
        self.assertEqual(self.totals("kernels"), stats(folder / "wave2d_sync.stats.csv"))
        self.assertEqual(self.totals("api"), stats(*folder.glob("*.h??_stats.csv")))
        self.assertEqual(self.totals("copies"), stats(folder / "wave2d_sync.copy_stats.csv"))

    def test_csv_against_its_rows(self):
        views = {"kernels": "*kernel_trace.csv", "api": "*h[is][pa]_*trace.csv",
                 "copies": "*copy_trace.csv", "markers": "*marker_api_trace.csv",
                 "memory": "*scratch_memory_trace.csv"}
        for name, counts in {"hipcourse": (1, 48 + 681, 3, 0, 0), "llama": (144 + 1128, 925, 0, 0, 0),
                             "markers": (3, 0, 0, 5, 0), "sdk-docs": (9, 27, 4, 5, 2),
                             "stats-aorta": (5, 0, 0, 0, 0)}.items():
            folder = self.load_set("v3-csv-" + name)
            for (view, pattern), count in zip(views.items(), counts):
                if count:
                    times = [int(row["End_Timestamp"]) - int(row["Start_Timestamp"])
                             for path in folder.glob(pattern) for row in read_csv(path)]
                    self.assertEqual([*map(sum, zip(*self.rows(view, "calls", "total_ns")))],
                                     [count, sum(times)], (name, view))
        self.assertEqual(self.rows("kernels", "total_ns", "max_ns"), [(128161, 36320)])

    def test_json(self):
        self.load_set("v3-json-mi350x")
        self.assertEqual([*map(sum, zip(*self.rows("kernels", "calls", "total_ns")))],
                         [43915, 4441741378])
        self.assertEqual(self.rows("code", "operation").count(("symbol",)), 80)

    def test_rocpd_against_its_own_view(self):
        copy = shutil.copy(self.load_set("v3-rocpd-mi300x") / "28_results.db", self.dir)
        with contextlib.closing(sqlite3.connect(copy)) as database:
            top = database.execute("SELECT name, total_calls, total_duration FROM top_kernels")
            self.assertEqual(self.totals("kernels"),
                             {name: (calls, round(us * 1000)) for name, calls, us in top})
        self.assertEqual(sum(calls for calls, _ in self.totals("api").values()), 629)
        self.assertEqual(sorted(self.rows("kernels:stack", "calls")), [(1,), (150,)])
        self.assertRegex(self.call("opreport", "--format=folded").stdout,
                         r"(?s)hipLaunchKernel;.*hipMemset;|hipMemset;.*hipLaunchKernel;")
