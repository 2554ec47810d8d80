"""opimport on other people's recordings, and on made-up ones: odd, foreign and damaged."""
import collections
import csv
import ctypes
import os
import pathlib
import random
import re
import shutil
import time
import unittest

import perfdata as pd
from harness import SOURCE, build, needs
from perfdata import Event, Recording
from replaying import ReplayCase

CORPUS = pathlib.Path(os.environ.get("OPSCOPE_CORPUS", SOURCE / "../shared/corpus")) / "perf-data"
PID, APP, LIB, MODULE = 4321, "/opt/far/app", "/opt/far/libfar.so", "/lib/modules/far.ko"
IN_APP, IN_LIB = 0x10100, 0x50200


def start(made):
    return [made.comm(PID, "app"), made.mmap(PID, APP, 0x10000, 0x1000),
            made.mmap2(PID, LIB, 0x50000, 0x1000, 0x3000)]


def plain_samples(made, count):
    return [made.sample(PID, IN_APP, 100 + i) for i in range(count)]


def mixed(**machine):
    """Two events of different layouts, in a program, a library, the kernel and a module."""
    cycles = Event(fields=pd.USUAL | pd.CALLCHAIN | pd.CPU)
    misses = Event("cache-misses", id=12, config=3, fields=pd.USUAL & ~pd.PERIOD | pd.CPU, period=7)
    made = Recording(cycles, misses, **machine)
    kernel = 0xC0008000 if made.long_size == 4 else 0xFFFF800010000000
    module = kernel - 0x1000000
    return made, [
        made.kernel(kernel), made.mmap(2**32 - 1, MODULE, module, 0x1000, misc=pd.KERNEL),
        *start(made), made.fork(PID + 1, PID, 5), made.ksymbol("bpf_far", module + 0x2000, 64, 6),
        made.sample(PID, IN_APP, 10, period=300, chain=(pd.CONTEXT_USER, IN_APP)),
        made.sample(PID + 1, IN_LIB, 11, period=50, chain=(pd.CONTEXT_USER, IN_LIB, IN_APP + 1)),
        made.round(), made.lost(9, 12),
        made.sample(PID, kernel + 0x40, 13, period=4, mode=pd.KERNEL,
                    chain=(pd.CONTEXT_KERNEL, kernel + 0x40, pd.CONTEXT_USER, IN_LIB, IN_APP + 1)),
        made.sample(PID, module + 8, 14, misses, mode=pd.KERNEL),
        made.sample(PID, module + 0x2008, 15, misses, mode=pd.KERNEL),
        made.sample(PID, IN_LIB, 16, misses), made.exit(PID, 17), made.round()]


def every_field(form=31, fields=pd.EVERY_FIELD, branch_type=pd.BRANCH_HW_INDEX, **machine):
    layout = {"fields": fields, "read_format": form, "branch_type": branch_type}
    made = Recording(Event(**layout), Event("instructions", id=12, config=1, **layout), **machine)
    return made, start(made) + [
        made.sample(PID, ip, 10 + i, chain=(pd.CONTEXT_USER, ip), counts=counts)
        for i, (ip, counts) in enumerate(((IN_APP, (100, 7)), (IN_LIB, (130, 9))))]


@unittest.skipUnless(CORPUS.is_dir(), "needs other people's recordings in $OPSCOPE_CORPUS/perf-data")
class Corpus(ReplayCase):
    def test_counts_by_event_and_image(self):
        totals = dict(re.findall(r"^\| (\S+\.data) \|(?:[^|]*\|){5} (\d+) \|",
                                 (CORPUS / "SOURCES.md").read_text(), re.M))
        self.assertEqual(set(totals), {path.name for path in CORPUS.glob("*.data")})
        for name, total in totals.items():
            with self.subTest(name):
                self.assertNotRegex(self.load(CORPUS / name).stderr, "cut off|damaged|skipped")
                report = self.report()
                # Switch records give events of their own, which are not the file's samples.
                found = {key: count
                         for key, count in self.sums("event", "image", report=report).items()
                         if key[0] not in ("blocked-time", "runnable-time", "wall-time")}
                self.assertEqual(sum(found.values()), int(total))
                self.assertNotIn("malformed", self.losses(report))
                expected = (CORPUS / name).with_suffix(".expected.tsv")
                if expected.exists():
                    rows = csv.DictReader(expected.read_text().splitlines(), delimiter="\t")
                    self.assertEqual(found, {
                        (row["event"], row["image"].replace("kernel.kallsyms", "kernel")):
                        int(row["samples"]) for row in rows})


class Layouts(ReplayCase):
    MACHINES = ({"order": ">", "arch": "ppc64"}, {"order": ">", "long_size": 4, "arch": "mips"},
                {"long_size": 4, "arch": "armv7l"}, {"arch": "aarch64"})
    WEIGHTS = {("cycles", APP): 300, ("cycles", LIB): 50, ("cycles", "[kernel]"): 4,
               ("cache-misses", MODULE): 7, ("cache-misses", LIB): 7,
               ("cache-misses", "[bpf_far]"): 7}

    def check_mixed(self, data):
        self.assertNotRegex(self.load(data).stderr, "cut off|damaged|skipped")
        report = self.report()
        self.assertEqual(self.sums("event", "image", field="weight", report=report), self.WEIGHTS)
        self.assertEqual(self.sums("app", report=report), {APP: 6})
        self.assertEqual(self.losses(report), {"buffer overflow": 9})

    def test_other_machines(self):
        for machine in self.MACHINES:
            with self.subTest(**machine):
                made, records = mixed(**machine)
                self.check_mixed(made.pipe(records))
                self.check_mixed(made.file(records))
                self.assertEqual(self.folded(), {
                    "app;app+0x100": 300, "app;app+0x100;libfar.so+0x3200": 50,
                    "app;app+0x100;libfar.so+0x3200;[kernel]+0x40": 4})

    def test_a_precise_sample_is_not_called_by_the_kernel_that_its_interrupt_met(self):
        made, kernel = Recording(Event(fields=pd.USUAL | pd.CALLCHAIN, precise=True)), 0xFFFF800010000000
        chain = pd.CONTEXT_KERNEL, kernel + 0x40, kernel + 0x81, pd.CONTEXT_USER, IN_LIB + 2, IN_APP + 1
        self.load(made.file([made.kernel(kernel), *start(made),
                             made.sample(PID, IN_LIB, 10, period=5, chain=chain)]))
        self.assertEqual(self.folded(), {"app;app+0x100;libfar.so+0x3200": 5})

    @needs("perf")
    def test_perf_reads_these_files_alike(self):
        for machine in self.MACHINES:
            with self.subTest(**machine):
                made, records = mixed(**machine)
                # perf 6.1 does not turn the bytes of this one round.
                records = [record for record in records if b"bpf_far" not in record]
                (self.dir / "perf.data").write_bytes(made.file(records))
                lines = self.call("perf", "script", "-i", "perf.data", "-G", "-F", "event,period,ip,dso",
                                  env={"HOME": str(self.dir)}).stdout
                found = re.findall(r"(\d+) +(\S+): +\w+ \((.*)\)", lines)
                self.assertEqual(len(found), 6)
                self.assertLessEqual({("300", "cycles", APP), ("50", "cycles", LIB),
                                      ("4", "cycles", "[kernel.kallsyms]"),
                                      ("7", "cache-misses", LIB)}, set(found))

    def test_short_and_long_attributes(self):
        for size, order in ((64, "<"), (72, ">"), (96, "<"), (136, ">"), (512, "<")):
            with self.subTest(size=size):
                made, records = mixed(attr_size=size, order=order)
                self.check_mixed(made.file(records))
                self.check_mixed(made.pipe(records))

    def test_every_field_and_read_format(self):
        newest = {"fields": pd.EVERY_FIELD & ~pd.WEIGHT | pd.WEIGHT_STRUCT,
                  "branch_type": pd.BRANCH_HW_INDEX | pd.BRANCH_COUNTERS}
        without_identifier = {"fields": pd.EVERY_FIELD & ~pd.IDENTIFIER}
        for form, more in ((31, {}), (31, {"order": ">"}), (31, newest), (31, without_identifier),
                           (31, {"order": ">", "long_size": 4, **newest}), (12, {"arch": "aarch64"}),
                           (13, {"long_size": 4, "arch": "armv7l"}), (23, {}), (6, {"order": ">"}),
                           (4, {})):
            with self.subTest(form=form, **more):
                made, records = every_field(form, **more)
                self.load(made.file(records))
                report = self.report()
                weights = {("cycles", APP): 100, ("cycles", LIB): 30}
                self.assertEqual(self.sums("event", "image", report=report), dict.fromkeys(weights, 1))
                if form & pd.READ_GROUP:
                    weights.update({("instructions", APP): 7, ("instructions", LIB): 2})
                self.assertEqual(self.sums("event", "image", field="weight", report=report), weights)
                self.assertEqual(self.losses(report), {})

    def test_counters_read_without_ids(self):
        for form in (0, pd.READ_GROUP | pd.READ_ENABLED):
            made, records = every_field(form)
            self.load(made.file(records))
            self.assertEqual(self.sums("event", "image", field="weight"),
                             {("cycles", APP): 1000, ("cycles", LIB): 1000})

    def test_unknown_records_are_skipped_and_counted(self):
        made = Recording()
        decoy = made.sample(PID, IN_LIB, 50)
        others = [made.record(40, decoy), made.record(200), made.record(99, b"odd"),
                  made.record(71, made.words(len(decoy), 0, 0, 0, 0)) + decoy,
                  made.record(66, made.pack("I", len(decoy))) + decoy]
        self.assertIn("skipped 3 records",
                      self.load(made.pipe(start(made) + others + plain_samples(made, 5))).stderr)
        self.assertEqual(self.sums("image"), {APP: 5})
        self.assertEqual(self.losses(), {"unknown type": 3})

    def test_records_across_compressed_pieces(self):
        for kind, piece, order in ((81, 1, "<"), (81, 61, ">"), (83, 13, "<"), (83, 333, ">")):
            with self.subTest(kind=kind, piece=piece):
                made, records = mixed(order=order)
                self.check_mixed(made.file(made.compressed(records, piece, kind)))
        made = Recording()
        pieces = made.compressed(start(made) + plain_samples(made, 20000), 65001)
        self.load(made.pipe(piece + made.round() for piece in pieces))
        self.assertEqual(self.sums("image"), {APP: 20000})

    def test_a_round_may_hold_what_is_older_than_the_last(self):
        made = Recording()
        self.load(made.file(start(made) + [
            made.sample(PID, IN_APP, 10), made.round(),
            made.sample(PID, IN_APP, 40), made.sample(PID, IN_APP, 50), made.round(),
            made.mmap(PID, "/opt/far/late", 0x10000, 0x1000, time=30),
            made.sample(PID, IN_APP, 20), made.sample(PID, IN_APP, 25), made.round()]))
        self.assertEqual(self.sums("image"), {APP: 3, "/opt/far/late": 2})

    def test_a_recycled_pid_keeps_nothing(self):
        made = Recording()
        for ending in ([made.exit(PID, 20)], []):
            self.load(made.file(start(made) + [
                made.comm(7, "other"), made.mmap(7, "/opt/far/other", 0x10000, 0x1000),
                made.sample(PID, IN_APP, 10), *ending, made.fork(PID, 7, 30),
                made.sample(PID, IN_APP, 40), made.sample(PID, IN_LIB, 50)]))
            self.assertEqual(self.sums("app", "image"), {
                (APP, APP): 1, ("/opt/far/other", "/opt/far/other"): 1,
                ("/opt/far/other", "[unknown]"): 1})

    def test_losses_that_perf_repeats_count_once(self):
        made = Recording()
        self.load(made.file(start(made) + plain_samples(made, 1) +
                            [made.lost(5, 200), made.lost(6, 300), made.lost_total(13)]))
        self.assertEqual(self.losses(), {"buffer overflow": 13})


class Foreign(ReplayCase):
    """A recording from elsewhere, of paths, pids and addresses that mean something here too."""

    def setUp(self):
        super().setUp()
        address = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p).value
        for line in pathlib.Path("/proc/self/maps").read_text().splitlines():
            span, _, offset, *_, path = line.split()
            low, high = (int(edge, 16) for edge in span.split("-"))
            if low <= address < high:
                self.libc, self.address = path, address
                self.mapping = (os.getpid(), path, low, high - low, int(offset, 16))

    def names(self, made, *records):
        self.load(made.file([*records, made.sample(os.getpid(), self.address, 10)]))
        return set(self.sums("symbol"))

    @needs("readelf")
    def test_the_c_library_is_named_only_by_its_build_id(self):
        ours, other = self.build_id(self.libc), bytes(range(20))
        for order in "<>":
            made = Recording(order=order)
            self.assertIn("getpid", self.names(made, made.mmap2(*self.mapping, build_id=ours)).pop())
            self.assertEqual(self.names(made, made.mmap2(*self.mapping, build_id=other)), {None})
            made.build_ids[self.libc] = ours
            self.assertIn("getpid", self.names(made, made.mmap(*self.mapping)).pop())
            made.build_ids[self.libc] = other
            self.assertEqual(self.names(made, made.mmap(*self.mapping)), {None})
        self.check_reports_stay_away()

    def test_without_a_build_id_not_even_the_inode_is_believed(self):
        made, stat = Recording(), os.stat(self.libc)
        file = os.major(stat.st_dev), os.minor(stat.st_dev), stat.st_ino
        self.assertEqual(self.names(made, made.mmap2(*self.mapping, file=file)), {None})
        self.assertIn("without a build-id", self.call("opannotate", "-a", status=1).stderr)
        self.check_reports_stay_away()
        twin = Recording(host=os.uname().nodename, release=os.uname().release)
        self.assertEqual(self.names(twin, twin.mmap2(*self.mapping)), {None})
        self.assertEqual(self.names(twin, twin.mmap(*self.mapping)), {None})

    @unittest.skipIf(time.monotonic() < 20, "needs a machine that has been up for 20 seconds")
    def test_a_piped_recording_older_than_the_file_does_not_get_its_names(self):
        copy = shutil.copy(self.libc, self.dir / "libc.so")
        stat, now = os.stat(copy), time.monotonic_ns()
        for then, is_named in (now, True), (1000, False):
            made = Recording(host=os.uname().nodename, release=os.uname().release)
            mapping = made.mmap2(self.mapping[0], str(copy), *self.mapping[2:],
                                 file=(os.major(stat.st_dev), os.minor(stat.st_dev), stat.st_ino))
            (self.dir / "saved").write_bytes(
                made.pipe([mapping, made.sample(os.getpid(), self.address, then)]))
            self.call("sh", "-c", "cat saved | opimport -")
            self.assertEqual(set(self.sums("symbol")) != {None}, is_named)

    def test_a_root_that_leads_back_here_vouches_for_nothing(self):
        made, libc = Recording(), pathlib.Path(self.libc)
        self.names(made, made.mmap(*self.mapping))
        link = self.dir / "root" / libc.parent.relative_to("/")
        link.parent.mkdir(parents=True)
        link.symlink_to(libc.parent)
        for option in "--root=root", "--root=/.", "--image-path=/":
            self.call("opimport", option, "made.data")
            self.assertEqual(set(self.sums("symbol")), {None}, option)
        self.call("opimport", f"--image-path={libc.parent}", "made.data")
        self.assertIn("getpid", str(self.sums("symbol")))

    def check_reports_stay_away(self):
        for command in (("opreport", "-ldg", "--inlines"), ("opannotate", "--assembly")):
            self.assertNotRegex(self.call(*command, status=None).stdout, r"getpid|syscall|\bmov\b")

    def test_a_process_here_with_its_pid_is_not_consulted(self):
        made = Recording()
        self.assertEqual(self.names(made), {None})
        self.assertEqual(self.sums("image"), {"[unknown]": 1})
        self.assertNotIn("python", str(self.sums("app")))

    def test_a_jit_map_here_with_its_pid_is_not_read(self):
        made, jit_map = Recording(), pathlib.Path(f"/tmp/perf-{os.getpid()}.map")
        self.addCleanup(jit_map.unlink)
        jit_map.write_text(f"{self.address:x} 10 local_method\n")
        self.assertEqual(self.names(made, made.mmap2(os.getpid(), "//anon", *self.mapping[2:4],
                                                     file=(0, 0, 0))), {None})

    def test_the_kernel_and_the_vdso_are_not_ours(self):
        with open("/proc/kallsyms") as symbols:
            text = next(int(line.split()[0], 16) for line in symbols if " _stext" in line)
        text, vdso = text or 0xFFFFFFFF81000000, 0x7FFF00000000
        twin = Recording(host=os.uname().nodename, release=os.uname().release)
        twin.build_ids = {"[kernel.kallsyms]": bytes(range(20)), "[vdso]": bytes(range(1, 21))}
        for made in (Recording(), Recording(release=os.uname().release), twin):
            self.load(made.file(
                [made.kernel(text), made.mmap(PID, "[vdso]", vdso, 0x2000)] +
                [made.sample(PID, text + 0x10000 * i, 10, mode=pd.KERNEL) for i in range(64)] +
                [made.sample(PID, vdso + 0x80 * i, 10) for i in range(64)]))
            self.assertEqual(self.sums("image", "symbol"), {("[kernel]", None): 64, ("[vdso]", None): 64})


def seeds():
    for made, records in (mixed(), mixed(order=">", long_size=4), every_field(), every_field(order=">")):
        yield from (made.file(records), made.pipe(records), made.file(made.compressed(records, 200)))


def mutate(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 2, 4, 16))):
        width = rng.choice((1, 2, 4, 8))
        at, other = (rng.randrange(16, len(data) - 8) // width * width for _ in range(2))
        data[at:at + width] = rng.choice((bytes(width), b"\xff" * width, rng.randbytes(width),
                                          b"\xff" * (width - 1) + b"\x7f", data[other:other + width]))
    return bytes(data)


class Times(ReplayCase):
    @needs("readelf")
    def test_samples_that_wait_for_rules_stay_in_their_minute(self):
        """Each is in code that no earlier one was in, so that none finds its rule ready."""
        second, program = 10**9, str(build("split.c"))
        made = Recording(Event(fields=pd.USUAL | pd.CALLCHAIN), arch=os.uname().machine)
        made.build_ids[program] = self.build_id(program)
        records = [made.comm(PID, "split"), made.mmap(PID, program, 0x10000, 0x10000, 0)]
        for burst in range(4):
            for n in range(10 * (burst + 1)):
                place = 0x11000 + 64 * burst + n
                records.append(made.sample(PID, place, (1000 + 600 * burst) * second + n,
                                           chain=(pd.CONTEXT_USER, place)))
        self.load(made.file(records))
        steps = self.report("--view=timeline:1s")["rows"]
        self.assertEqual([row["samples"] for row in steps if row["samples"]], [10, 20, 30, 40])


class Damage(ReplayCase):
    def test_a_cut_file_gives_what_it_holds(self):
        made = Recording()
        samples = plain_samples(made, 10)
        size, records = len(samples[0]), start(made) + samples
        for data in (made.file(records), made.pipe(records), made.pipe(made.compressed(records, 9999))):
            first = data.index(samples[0])
            for cut in (size + 1, 3 * size + 8, 10 * size - 1):
                with self.subTest(cut=cut):
                    self.assertIn("is cut off", self.load(data[:first + cut]).stderr)
                    report = self.report()
                    self.assertEqual(self.sums("image", report=report), {APP: cut // size})
                    self.assertEqual(self.losses(report), {"cut off": 1})

    def test_a_file_cut_between_records_or_after_them_says_so(self):
        made = Recording()
        samples = plain_samples(made, 10)
        data = made.file(start(made) + samples)
        end = data.index(samples[-1]) + len(samples[-1])
        for cut, count in ((end - len(samples[-1]), 9), (end, 10), (end + 20, 10), (len(data) - 1, 10)):
            self.assertIn("is cut off", self.load(data[:cut]).stderr)
            self.assertEqual(self.sums("event", "image"), {("cycles", APP): count})

    def test_a_file_that_perf_never_finished(self):
        made = Recording()
        records = start(made) + plain_samples(made, 10)
        data = made.file(records)[:made.data_offset() + len(b"".join(records))]
        self.assertIn("was never finished", self.load(data[:48] + bytes(8) + data[56:]).stderr)
        self.assertEqual(self.sums("image"), {APP: 10})

    def test_zeros_in_the_middle(self):
        made = Recording()
        sound = b"".join(start(made) + plain_samples(made, 4))
        self.assertIn(f"is damaged at byte {made.data_offset() + len(sound)};",
                      self.load(made.file([sound, bytes(4096), sound])).stderr)
        self.assertEqual(self.sums("image"), {APP: 4})

    def test_a_failed_import_leaves_the_session_as_it_was(self):
        made, records = mixed()
        self.load(made.file(records))
        self.load(made.file(start(made) + plain_samples(made, 3)))

        def contents():
            return {path: path.is_file() and path.read_bytes()
                    for path in (self.dir / "oprofile_data/samples").rglob("*")}

        before = contents()
        for data in (made.file(records)[:50], made.file(records)[:200], made.pipe(records)[:40]):
            (self.dir / "bad.data").write_bytes(data)
            self.refused("opimport", "made.data", "bad.data", saying="bad.data.*record it again")
            self.assertEqual(contents(), before)

    def test_mutated_files(self):
        """OPSCOPE_MUTATIONS=N tries more."""
        rng, originals, outcomes = random.Random(1), list(seeds()), collections.Counter()
        for number in range(int(os.environ.get("OPSCOPE_MUTATIONS", 36))):
            with self.subTest(number):
                result = self.load(mutate(originals[number % len(originals)], rng), status=None)
                self.assertIn(result.returncode, (0, 1))
                outcomes[result.returncode] += 1
                if result.returncode:
                    self.assertIn("made.data", result.stderr.splitlines()[-1])
        self.assertGreater(outcomes[0], outcomes[1])
