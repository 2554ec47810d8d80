"""Reading and writing Minoca OS profiler streams."""
import collections
import csv
import os
import pty
import re
import struct
import subprocess
import sys

from harness import ENV, PROGRAMS, Case, needs
from spproto_files import (BLOCKED, END, EXITED, MEMORY, MS, PREEMPTED, SNAPSHOTS, STACKS, THREADS,
                           TIMES, capture, notification, packet, pieces, pool, sample, swap, thread)


def parse(data):
    """Each notification of a bare stream, as its type, CPU and data."""
    while data:
        kind, cpu, size = struct.unpack_from("<III", data)
        yield kind, cpu, data[12:12 + size]
        data = data[12 + size:]


class Streams(Case):
    def load(self, parts, *arguments, **more):
        (self.dir / "capture").write_bytes(b"".join(parts))
        return self.call("opimport", *arguments, "capture", **more)

    def rows(self, view):
        text = self.call("opreport", "--format=csv", f"--view={view}").stdout
        return list(csv.DictReader(text.splitlines()))

    def cells(self, table, *fields):
        return [tuple(row[field] for field in fields) for row in self.rows(f"table:{table}")]

    def folded(self):
        lines = self.call("opreport", "--format=folded").stdout.splitlines()
        return {line.rsplit(" ", 1)[0].split(";", 1)[1]: int(line.split()[-1]) for line in lines}

    def export(self, *arguments, form="spproto"):
        notes = self.call("opreport", f"--format={form}", "-o", "out", *arguments).stderr
        return (self.dir / "out").read_bytes(), notes

    def check_capture(self):
        self.assertEqual(self.folded(), {"[anon]+0x2000;[anon]+0x1000": 3,
                                         "[anon]+0x57a6700f;[anon]+0x1010": 1})
        self.check_tables()

    def check_tables(self):
        threads = self.cells("sched-threads", "name", "running", "runnable", "blocked", "unknown")
        self.assertEqual({name: [int(ns) / MS for ns in times] for name, *times in threads}, TIMES)
        self.assertEqual(
            self.cells("mem-tags", "pool", "tag", "largest", "active_bytes", "peak_bytes",
                       "lifetime_bytes", "active_count", "peak_count"),
            [("non-paged", "Io  ", "64", "128", "256", "512", "2", "4"),
             ("paged", "0x04030201", "8", "8", "16", "24", "1", "2"),
             ("non-paged", "Io  ", "96", "320", "320", "288", "5", "5")])


class Reading(Streams):
    def test_every_framing_gives_the_same(self):
        other = packet(b"Pool: a line of debug output", command=5)
        for parts in (capture(8), capture(4, split=1),
                      [other + packet(part) for part in capture(4, split=37)]):
            self.assertIn("opimport: 4 samples, ", self.load(parts).stderr)
            self.check_capture()

    def test_views(self):
        self.load(capture())
        self.assertEqual(self.cells("sched-waits", "tid", "address", "blocked", "open"),
                         [("7", "0xbeef0", str(40 * MS), "0"), ("7", "0x0", str(30 * MS), "1"),
                          ("8", "0xdead0", str(70 * MS), "1")])
        self.assertEqual(self.cells("mem-pools", "free", "allocations", "failures", "frees")[::2],
                         [("1024", "10", "1", "4"), ("512", "5", "0", "1")])
        self.assertEqual([row["reason"] for row in self.rows("swaps")],
                         ["blocked", "yielded", "blocked", "exited", "suspended"])
        for view, word in (("threads", "worker"), ("blocking", "0xdead0"), ("memory", "Io  "),
                           ("tree", "0x2000")):
            self.assertIn(word, self.call("opreport", f"--view={view}").stdout)

    def test_the_wall_clock_dates_the_session(self):
        self.load(capture())
        self.assertIn(struct.pack("<BQQQI", 0x82, 100 * MS, 10**9, 473299200, 500 * MS),
                      self.export()[0])

    def test_an_event_has_the_cpu_that_it_starts_on(self):
        data = swap(BLOCKED, 5, 7) + swap(BLOCKED, 6, 8)
        told = self.load([notification(THREADS, data[:9], 2), notification(END, cpu=2),
                          notification(THREADS, data[9:], 3)]).stderr
        self.assertIn("no time calibration", told)
        self.assertEqual(self.cells("sched-swaps", "tid", "cpu", "end"),
                         [("7", "2", "5"), ("8", "3", "6")])

    def test_dropped_swaps_invent_nothing(self):
        self.load([notification(THREADS, swap(PREEMPTED, 10, 0) + swap(BLOCKED, 30, 7)),
                   notification(THREADS, swap(PREEMPTED, 20, 0) + swap(EXITED, 50, 7), 1)],
                  "-x", "spproto:frequency=1000")
        self.assertEqual(self.cells("sched-threads", "running", "blocked", "unknown"),
                         [(str(20 * MS), "0", str(20 * MS))])
        self.assertEqual(self.cells("sched-status", "dropped"), [("1",)])

    def test_a_given_width_wins(self):
        self.load([notification(STACKS, sample(4, 0, 0x11, 0x21))], "-x", "spproto:width=4")
        self.assertEqual(list(self.folded())[0].count(";"), 2)

    def test_damage_is_placed(self):
        good = notification(STACKS, sample(4, 0x1000))
        for bad, offset in ((notification(0), 0), (struct.pack("<III", STACKS, 0, 1477), 0),
                            (notification(STACKS, sample(4, 1, 2)[:-4]), 12),
                            (notification(THREADS, swap(BLOCKED, 1, 7) + b"\x06"), 37),
                            (notification(THREADS, b"\x80" + struct.pack("<I", 4097)), 12),
                            (notification(THREADS, thread(7, b"a")[:-1] + b"b"), 12),
                            (notification(MEMORY, b"Pool" + b"\xff" * 48) + notification(END), 12)):
            self.assertIn(f"at offset {len(good) + offset}:", self.load([good, bad, good]).stderr)
            self.assertEqual(self.folded(), {"[anon]+0x1000": 1})
        self.assertIn("offset 1500: there is no link",
                      self.load([packet(good), b"noise" * 3]).stderr)

    def test_cut_at_every_length(self):
        event = swap(BLOCKED, 1, 7)
        parts = [notification(STACKS, sample(4, 0x1000)), *pieces(THREADS, event, 9),
                 notification(MEMORY, pool(1, 1, 1, 1, 1, 1)), notification(END)]
        whole = b"".join(parts)
        starts = [len(b"".join(parts[:count])) for count in range(len(parts) + 1)]
        expected = {}
        for size in range(starts[1], len(whole) + 1):
            (self.dir / str(size)).write_bytes(whole[:size])
            if size not in starts:
                expected[size] = max(start for start in starts if start < size)
            elif size in starts[2:4]:
                expected[size] = starts[1] + 12
        sizes = range(starts[1], len(whole) + 1)
        told = self.call("opimport", *sizes).stderr
        self.assertEqual({int(size): int(offset) for size, offset in
                          re.findall(r"(\d+) is damaged at offset (\d+)", told)}, expected)
        self.assertEqual(self.folded(), {"[anon]+0x1000": len(sizes)})
        self.assertEqual(len(self.rows("table:sched-swaps")), len(whole) + 1 - starts[4])
        for size in range(1, starts[1]):
            self.assertRegex(self.load([whole[:size]], status=1).stderr,
                             "no feature recognises|damaged at offset 0")

    def test_wrong_arguments(self):
        (self.dir / "capture").write_bytes(b"".join(capture()))
        for argument, saying in (("width=2", "4 or 8"), ("image=absent", "cannot read absent"),
                                 ("image=capture", "no linked ELF"), ("colour=1", "there are"),
                                 ("image=/bin/sh,image=/bin/sh@16", "overlaps")):
            self.refused("opimport", "-x", f"spproto:{argument}", "capture", saying=saying)
        self.refused("operf", "-x", "spproto", "true", saying="with opimport")


@needs("nm")
class Names(Streams):
    def link(self, name, *command):
        subprocess.run([*command, "-g", "-O0", "-nostdlib", "-Wl,-e,entry", "-o", self.dir / name,
                        PROGRAMS / "target_kernel.c"], check=True)
        lines = self.call("nm", "-S", "--defined-only", name).stdout.splitlines()
        return {words[3]: (int(words[0], 16) & ~1, int(words[1], 16))
                for words in map(str.split, lines) if len(words) == 4}

    def check(self, width, symbols, shift, *images, mode=0):
        """The outer return address is the first after its function, as after a call that ends it."""
        stack = [symbols["leaf"][0], symbols["middle"][0] + 4 + mode, sum(symbols["entry"]) + mode]
        waits = swap(PREEMPTED, 1, 0) + swap(BLOCKED, 2, 7, symbols["lock_queue"][0] + shift)
        self.load([notification(STACKS, sample(width, *(at + shift for at in stack)) * 2),
                   notification(THREADS, waits)], *(f"-xspproto:image={name}" for name in images))
        self.assertEqual(self.folded(), {"entry;middle;leaf": 2})
        self.assertIn("lock_queue", self.call("opreport", "--view=blocking").stdout)

    def test_several_images_and_annotation(self):
        self.link("kernel", "gcc", "-static", "-no-pie")
        symbols = self.link("driver", "gcc", "-shared", "-fPIC")
        self.check(8, symbols, 0xffff800000100000, "kernel", "driver@0xffff800000100000")
        self.assertRegex(self.call("opannotate", "--source").stdout, r"(?m)^ +2 +100.*:\{")

    @needs("clang", "ld.lld")
    def test_narrow_machines(self):
        for target, mode in (("i686-linux-gnu", 0), ("thumbv7-linux-gnueabi", 1)):
            symbols = self.link("kernel", "clang", f"--target={target}", "-fuse-ld=lld", "-static",
                                "-Wl,--image-base=0x80800000")
            self.check(4, symbols, 0, "kernel", mode=mode)
        self.check(4, symbols, 0x100000, "kernel@0x80900000", mode=1)


class Writing(Streams):
    def test_round_trip(self):
        self.load(capture())
        for width in (4, 8):
            data, _ = self.export(form=f"spproto:width={width}")
            sent = collections.defaultdict(bytes)
            for kind, _, chunk in parse(data):
                sent[kind] += chunk
            self.assertEqual(sent[MEMORY], b"".join(SNAPSHOTS))
            self.assertIn(sample(width, 0x1000, 0x2001) * 3, sent[STACKS])
            self.assertIn(sample(width, 0x1010, 0), sent[STACKS])
            self.assertIn(swap(BLOCKED, 110 * MS, 7, 0xbeef0), sent[THREADS])
        self.load([data])
        self.check_tables()

    def test_limits_are_obeyed(self):
        self.load([notification(STACKS, sample(4, *range(0x100, 0x128)) * 9)] * 3 +
                  pieces(THREADS, thread(7, b"n" * 3000), 1476))
        data, notes = self.export()
        self.assertIn("27 samples are cut to their innermost 24 frames", notes)
        self.assertIn("1 names", notes)
        self.assertIn(thread(7, b"n" * 178), data)
        self.assertEqual([len(chunk) for kind, _, chunk in parse(data) if kind == STACKS],
                         [1400, 1400, 1400, 1200])

    def test_a_live_profile_keeps_its_names(self):
        self.call("operf", "-g", sys.executable, "-c", "sum(x * x for x in range(10**6))")

        def by_symbol():
            counts = collections.Counter()
            text = self.call("opreport", "-l", "-f", "--format=csv").stdout
            for row in csv.DictReader(text.splitlines()):
                if row["image"].startswith("/"):
                    counts[row["image"], row["symbol"]] += int(row["samples"])
            return counts

        before = by_symbol()
        data, notes = self.export()
        self.load([data], *(f"-x{words}" for words in re.findall(r"-x (.*)", notes)))
        self.assertTrue(before)
        self.assertEqual(by_symbol(), before)

    def test_refusals_leave_nothing(self):
        self.load(capture())
        (self.dir / "out").write_text("precious")
        self.refused("opreport", "--format=spproto:width=5", "-o", "out", saying="4 or 8")
        self.refused("opreport", "--format=spproto", "--view=threads", saying="no spproto format")
        self.refused("opreport", "--format=spprot", saying="did you mean 'spproto'")
        self.refused("opreport", "--format=json:x", saying="takes no arguments")
        self.assertEqual((self.dir / "out").read_text(), "precious")
        self.assertEqual(sorted(os.listdir(self.dir)), ["capture", "oprofile_data", "out"])
        self.assertRegex(self.call("opreport", "--format=help").stdout, r"(?s)folded.*spproto")
        master, terminal = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, terminal)
        result = subprocess.run(["opreport", "--format=spproto"], cwd=self.dir, env=ENV, text=True,
                                stdout=terminal, stderr=subprocess.PIPE, check=False)
        self.assertEqual(result.returncode, 1)
        self.assertIn("not for a terminal", result.stderr)
