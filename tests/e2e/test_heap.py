"""mem:heap, against the books that heap_user.c keeps for itself."""
import collections
import ctypes.util
import mmap
import os
import shutil
import signal
import sys
import time

import harness
from collecting import CollectorCase, total

FLAGS = ("-fno-builtin", "-fno-optimize-sibling-calls", "-w",
         "-Wl,--enable-new-dtags,-rpath,$ORIGIN/plugins")
EXACT = "mem:heap,exact"
Books = collections.namedtuple("Books", "allocated calls live")


def user(*flags):
    return harness.build("heap_user.c", *FLAGS, *flags)


def cxx(*flags, **more):
    return harness.build("heap_new.cpp", "-std=c++17", "-fno-allocation-dce", *flags,
                         compiler="g++", **more)


class Case(CollectorCase):
    def profile(self, script, feature=EXACT, program=None, **more):
        self.result = self.call("operf", "-x", feature, program or user(), input=script, **more)
        lines = self.result.stdout.splitlines()
        return lines and Books(*map(int, lines[-1].split()))

    def books(self):
        """By allocating function, from the ordinary profile."""
        rows = self.report("-l", "event:heap-allocated,heap-live")["rows"]
        columns = (total(rows, "symbol", "weight", event="heap-allocated"),
                   total(rows, "symbol", event="heap-allocated"),
                   total(rows, "symbol", "weight", event="heap-live"))
        return {name: Books(*(column[name] for column in columns)) for name in columns[0]}

    def sum_of(self, *names):
        books = self.books()
        return Books(*map(sum, zip(*(books[name] for name in names))))

    def pool(self, name):
        rows = [row for row in self.report("--view=mem-pools")["rows"] if row["pool"] == name]
        return {"peak": max(row["peak_bytes"] for row in rows),
                **{key: sum(row[key] for row in rows)
                   for key in ("allocations", "frees", "failures")}}

    def losses(self):
        return total(self.report()["losses"], "cause", "count")

    def assert_forms(self):
        books = self.books()
        self.assertEqual([books["forms"], books["handler"], books["afterwards"]],
                         [(13 * 64 + 1000, 15, 1000), (10, 2, 10), (77, 1, 77)])
        self.assertFalse([name for name in books if "operator new" in str(name)])


class Exact(Case):
    def test_the_malloc_family_equals_the_programs_books(self):
        books = self.profile("family\nlibc\nfail\n")
        self.assertEqual(self.sum_of("family", "libc_only", "fail"), books)
        self.assertEqual(self.books()["early"], (4321, 1, 4321))
        self.assertEqual(self.pool("heap"), {
            "allocations": books.calls + 1, "frees": books.calls - 3, "failures": 5,
            "peak": 4321 + 21000 + 100 + (40 << 20)})
        folded = self.call("opreport", "--format=folded", "event:heap-live").stdout
        self.assertRegex(folded, r"heap_user;_start;.*;main;(obey;)?fail 1234\n")

    def test_a_function_is_one_tag(self):
        books = self.profile("family\n")
        rows = self.report("--view=mem-tags")["rows"]
        self.assertEqual(sorted(total(rows, "id", "lifetime_bytes").values()),
                         [4321, books.allocated])

    def test_threads_free_each_others_blocks_and_nothing_is_lost(self):
        books = self.profile("threads 20000\n")
        self.assertEqual(self.books()["trade"], books)
        self.assertEqual(self.losses(), {})

    def test_a_child_frees_only_its_own_copies(self):
        self.profile("hold 50\nfork 20\ndrop 5\n")
        books = self.books()
        self.assertEqual([books["hold"], books["in_child"]], [(5000, 50, 4500), (140, 20, 140)])

    def test_an_exec_and_a_crash(self):
        self.profile("hold 3\nexec\nhold 4\ndrop 1\ncrash\n", status=-signal.SIGKILL)
        self.assertEqual(self.books()["hold"], (700, 7, 600))

    def test_mappings_and_their_parts(self):
        self.profile("map\nfamily\n")
        rows = self.report("-l", "event:mmap-allocated,mmap-live")["rows"]
        self.assertEqual(total(rows, "event", "weight"),
                         {"mmap-allocated": 34 * mmap.PAGESIZE, "mmap-live": 20 * mmap.PAGESIZE})
        self.assertEqual(self.pool("mmap"), {"allocations": 3, "frees": 1, "failures": 1,
                                             "peak": 20 * mmap.PAGESIZE})

    def test_new_and_delete(self):
        self.profile("", program=cxx())
        self.assert_forms()

    def test_a_cxx_plugin_is_found_by_the_run_path_of_a_c_program(self):
        (self.dir / "plugins").mkdir()
        shutil.copy(cxx("-shared", "-fPIC", name="plug.so"), self.dir / "plugins")
        self.profile("plugin\n", program=shutil.copy(user(), self.dir))
        self.assert_forms()

    def check_allocator(self, name):
        if not (library := ctypes.util.find_library(name)):
            self.skipTest(f"needs lib{name}")
        books = self.call("operf", "-x", EXACT, "sh", "-c",
                          f'LD_PRELOAD="$LD_PRELOAD:{library}" exec {user()}',
                          input="family\nthreads 500\n").stdout.splitlines()[-1]
        self.assertEqual(self.sum_of("family", "trade"), tuple(map(int, books.split())))
        self.assertNotIn("mmap", total(self.report("--view=mem-pools")["rows"], "pool", "frees"))
        self.profile("", program=cxx("-Wl,--no-as-needed", f"-l:{library}"))
        self.assert_forms()

    def test_jemalloc(self):
        self.check_allocator("jemalloc")

    def test_tcmalloc(self):
        self.check_allocator("tcmalloc_minimal")

    def test_a_sanitized_program_still_runs(self):
        self.call("operf", "-x", EXACT, harness.build("allocs.c", "-fsanitize=address"), 0)

    def test_python(self):
        self.call("operf", "-x", EXACT, sys.executable, "-S", "-c",
                  "import os; kept = bytearray(12345678); os._exit(0)")
        live = sorted(books.live for books in self.books().values())
        self.assertAlmostEqual(live[-1], 12345678, delta=500000)


class Sampled(Case):
    def test_a_large_block_is_itself_and_failures_are_exact(self):
        self.profile("family\nfail\n", "mem:heap")
        self.assertGreaterEqual(self.books()["family"].allocated, 40 << 20)
        self.assertLess(self.books()["family"].allocated, 44 << 20)
        self.assertEqual(self.pool("heap")["failures"], 5)


class Views(Case):
    def test_a_slow_leak_is_seen_to_grow_and_survives_an_export(self):
        """So few calls that each must be booked at the time when it was read."""
        run = self.piped("operf", "-x", EXACT, user())
        for _ in range(30):
            print("hold 1", file=run.stdin, flush=True)
            run.stdout.readline()
            time.sleep(0.05)
        self.finish(run)
        leak, = [row for row in self.report("--view=leaks")["rows"] if row["tag"] == "hold"]
        self.assertEqual((leak["bytes"], leak["count"]), (3000, 30))
        levels = {row["active_bytes"] for row in self.report("--view=mem-tags")["rows"]}
        self.assertGreaterEqual(len(levels & set(range(100, 3000, 100))), 3, levels)

        self.call("opreport", "--format=spproto", "-o", "stream")
        for step in [], ["opimport", "stream"]:
            if step:
                self.call(*step)
            row, = [row for row in self.report("--view=memory")["rows"] if row["tag"] == "hold"]
            self.assertEqual((row["active_bytes"], row["active_count"], row["largest"]),
                             (3000, 30, 100))

    def test_the_first_sample_is_not_rounded_up(self):
        """At 20 intervals, a block stands for a hair more than itself."""
        self.profile("large\n", "mem:heap,interval=50")
        row, = [row for row in self.report("--view=memory")["rows"] if row["tag"] == "large"]
        self.assertEqual((row["lifetime_count"], row["lifetime_bytes"]), (1, 1000))


class Notices(Case):
    def test_a_static_program(self):
        self.profile("", program=harness.build("allocs.c", "-static"))
        self.assertIn("it is statically linked", self.result.stderr)
        self.assertIn("no program had the heap's agent", self.result.stderr)

    def test_a_program_with_its_own_malloc(self):
        self.profile("hold 1\n", program=user("-DOWN_MALLOC"))
        self.assertIn("has a malloc of its own", self.result.stderr)

    @harness.needs_root
    def test_a_set_id_program(self):
        program = shutil.copy(user(), self.dir)
        os.chown(program, harness.NOBODY, harness.NOBODY)
        os.chmod(program, 0o4755)
        self.profile("", program=program)
        self.assertIn("it gains privileges", self.result.stderr)


class Daemon(Case):
    def start(self, feature):
        lines = self.control("--print-env=mem").stdout.splitlines()
        self.program = self.piped(user(), env=dict(line.split("=", 1) for line in lines))
        self.ask("hold 100")
        self.watch(feature)

    def watch(self, feature):
        self.collector = self.daemon(f"--pid={self.program.pid}", f"--ext-feature={feature}")
        self.wait_for(lambda: self.ask("mix 100") and "1 awake" in self.control("--status").stdout,
                      "the agent")

    def ask(self, line):
        print(line, file=self.program.stdin, flush=True)
        return self.program.stdout.readline()

    def held_after(self, *lines):
        for line in lines:
            self.ask(line)
        self.control("--dump")
        return self.books()["hold"]

    def test_live_bytes_follow_a_running_program(self):
        self.start(EXACT)
        self.assertEqual(self.held_after("drop 50", "hold 30"), (3000, 30, 3000))
        self.assertEqual(self.held_after("drop 20"), (3000, 30, 1000))
        self.control("--detach=mem")
        self.assertEqual(self.held_after("drop 5", "hold 40"), (3000, 30, 1000))
        self.control(f"--attach={EXACT}")
        self.assertEqual(self.held_after("drop 45", "hold 2"), (3200, 32, 200))
        self.finish(self.program)
        self.assertEqual(self.held_after(), (3200, 32, 0))

    def test_estimates_come_within_five_percent(self):
        """The rarest figure rests on 10,000 samples, so 5% is five standard deviations."""
        self.start("mem:heap,interval=1k")
        # Each batch fits in the ring, and a dump empties that, so a busy machine loses nothing.
        for line in ["mix 10000"] * 50 + ["hold 100000"] * 3 + ["drop 150000"]:
            self.ask(line)
            self.control("--dump")
        self.assertFalse(self.losses())
        books = self.books()
        for found, wanted in [(books["small"].allocated, 24 * 500000),
                              (books["large"].allocated, 1000 * 500000),
                              (books["hold"].live, 100 * 150000),
                              (self.pool("heap")["allocations"], 1300000)]:
            self.assertAlmostEqual(found / wanted, 1, delta=0.05)
        self.assertEqual(books["small"].live + books["large"].live, 0)

    def test_other_arguments_and_another_daemon_begin_again_from_none(self):
        self.start(EXACT)
        self.assertEqual(self.held_after("hold 30").live, 3000)
        self.control("--detach=mem")
        self.control(f"--attach={EXACT},every=2s")
        self.assertEqual(self.held_after("drop 30", "hold 5"), (3500, 35, 500))
        self.control("--shutdown")
        self.assertEqual(self.books()["hold"].live, 500)
        self.watch(EXACT)
        self.assertEqual(self.held_after("drop 5", "hold 2"), (3700, 37, 200))

    def test_after_an_overflow_blocks_are_dropped_and_counted(self):
        self.start("mem:heap,interval=1")
        self.assertEqual(self.held_after("hold 30").live, 3000)
        self.pause(self.collector)
        self.ask("mix 50000")
        self.ask("drop 30")
        self.collector.send_signal(signal.SIGCONT)
        self.control("--dump")
        self.assertEqual(self.held_after("hold 1").live, 100)
        self.assertGreaterEqual(self.losses()["heap blocks of unknown fate"], 30)
