"""OProfile's own sample directories and archives, read directly and through opimport."""
import collections
import functools
import os
import pathlib
import random
import re
import shutil
import struct
import subprocess
import tempfile
import unittest

import oprofile_files as odb
from harness import SCRATCH, SOURCE, Case, needs
from oprofile_files import Directory, arc

DEMO = (pathlib.Path(os.environ.get("OPSCOPE_CORPUS", SOURCE / "../shared/corpus")) /
        "oprofile/demo.tar.gz")
APP = "{root}/bin/app"
MTIME = 1500000000
# The file offsets at which assemble() puts them.
MAIN, WORK, LEAF = 0x1000, 0x1100, 0x1200


@functools.lru_cache(maxsize=None)
def assemble(names=("main", "work", "leaf"), address=0x401000, unit="unit.c"):
    """A binary with functions of 256 bytes from @address on, or an object if that is None."""
    folder = pathlib.Path(tempfile.mkdtemp(dir=SCRATCH))
    (folder / "a.s").write_text(f'.file "{unit}"\n.text\n' + "".join(
        f".type {name}, %function\n{name}: .skip 256\n.size {name}, 256\n" for name in names))
    subprocess.run(["as", "a.s", "-o", "a.o"], cwd=folder, check=True)
    if address is None:
        return folder / "a.o"
    subprocess.run(["ld", "-z", "max-page-size=4096", "-z", "separate-code", "-e", "0",
                    f"-Ttext={address:#x}", "a.o", "-o", "a"], cwd=folder, check=True)
    return folder / "a"


def install(source, path, mtime=MTIME):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, path)
    os.utime(path, (mtime, mtime))


def supply_libc(root):
    """The corpus lacks the libc that called the threads, and this machine may or may not have that
    build. This one has the function's symbol, and is found first."""
    install(assemble((*(f"f{i}" for i in range(0x881)), "start_thread"), unit="pthread_create.c"),
            root / "usr/lib/x86_64-linux-gnu/libc.so.6", 1777320873)


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@unittest.skipUnless(DEMO.is_file(), "needs OProfile's recordings in $OPSCOPE_CORPUS/oprofile")
@needs("as", "ld")
class Corpus(Case):
    COMMANDS = {
        "flat.txt": ["opreport"], "flat-l.txt": ["opreport", "-l"],
        "flat-la.txt": ["opreport", "-la"], "flat-gdf.txt": ["opreport", "-gdf"],
        "flat-annotate-s.txt": ["opannotate", "-s"], "graph-cgf.txt": ["opreport", "-cgf"],
        "threads.txt": ["opreport"], "threads-l-merged.txt": ["opreport", "-l", "--merge=all"],
    }

    def setUp(self):
        super().setUp()
        self.call("tar", "xzf", DEMO)
        self.demo = self.dir / "opt/demo"

    def check(self, folder):
        expected = self.demo / "expected"
        self.assertEqual(set(self.COMMANDS), {path.name for path in expected.glob("*.txt")})
        for name, command in self.COMMANDS.items():
            with self.subTest(name):
                session = folder / re.match("[a-z]+", name)[0]
                result = self.call(*command, f"--session-dir={session}", "--root", self.dir)
                head, ours = result.stdout.split("\nCounted " if "opreport" in command
                                                 else " * Counted ")
                theirs = (expected / name).read_text().split("Counted ")[1]
                self.assertIn("CPU: AMD64 generic, speed 2445.41 MHz (estimated)", head)
                self.assertEqual(ours.replace("Recorded by OProfile", "CPU Clocks not Halted"),
                                 theirs)
                self.assertNotRegex(result.stderr, "warning|not found|without call")

    def test_direct_reports_equal_oprofiles(self):
        supply_libc(self.dir)
        before = listing(self.dir)
        self.check(self.demo)
        self.assertEqual(listing(self.dir), before)

    def test_without_that_libc_only_its_function_differs(self):
        result = self.call("opreport", "-cgf", f"--session-dir={self.demo}/graph", "-R", self.dir)
        theirs = (self.demo / "expected/graph-cgf.txt").read_text()
        self.assertEqual(*(re.sub(r"(?m)^(.{18}).*libc\.so\.6 .*", r"\1", text).splitlines()[2:]
                           for text in (result.stdout, theirs)))

    def test_imported_reports_equal_oprofiles(self):
        supply_libc(self.dir)
        for name in ("flat", "graph", "threads"):
            self.call("opimport", "--root", self.dir, "-d", name, self.demo / name)
        self.check(self.dir)

    def test_a_forced_conversion_gives_oprofiles_bytes(self):
        for path in (self.demo / "graph").rglob("CPU_CLK*"):
            self.call("opimport", "-f", "-a", self.demo / "graph/abi", "-o", "out", path)
            self.assertEqual((self.dir / "out").read_bytes(), path.read_bytes())


@needs("as", "ld")
class Made(Case):
    def setUp(self):
        super().setUp()
        install(assemble(), self.dir / "root/bin/app")

    def directory(self, name="old", machine=odb.NATIVE, **more):
        old = Directory(self.dir / name, machine, **more)
        self.file = old.add(APP, APP, [(LEAF, 5), (WORK + 1, 3), (LEAF + 9, 1), (LEAF, 1)],
                            mtime=MTIME)
        return old

    def graph(self):
        old = self.directory()
        old.add(APP, APP, [(arc(MAIN + 4, WORK + 8), 7), (arc(MAIN + 4, WORK + 1), 3),
                           (arc(WORK + 8, LEAF), 7)], callee=APP, mtime=MTIME)
        return old

    def opreport(self, *words, **more):
        return self.call("opreport", "--session-dir=old", "-R", "root", *words, **more)

    def counts(self, *words, keys=("label",), where=("--session-dir=old", "-R", "root")):
        sums = collections.Counter()
        for row in self.report("-l", *where, *words)["rows"]:
            sums[" ".join(str(row[key]) for key in keys)] += row["samples"]
        return dict(sums)

    def both_ways(self, *words, **more):
        direct = self.counts(*words, **more)
        self.call("opimport", "-R", "root", "-d", "new", "old")
        self.assertEqual(self.counts(*words, where=["--session-dir=new"], **more), direct)
        return direct


class Layouts(Made):
    def test_every_version_and_machine(self):
        for machine in (odb.NATIVE, odb.LEGACY, odb.BIG, odb.BIG_LEGACY, odb.I386):
            with self.subTest(machine):
                shutil.rmtree(self.dir / "old", ignore_errors=True)
                self.directory(machine=machine)
                self.assertEqual(self.both_ways(), {"leaf": 7, "work": 3})
                result = self.opreport()
                self.assertIn("CPU: Core 2, speed 1234.5 MHz", result.stdout)
                self.assertEqual(result.stderr, "")

    def test_versions_mix_and_the_abi_may_be_absent_or_stale(self):
        old = self.directory()
        old.machine = odb.LEGACY
        old.add(APP, APP, [(MAIN, 2)], ids="1.1.all")
        for text in (odb.abi(odb.BIG), None):
            (old.path / "abi").write_text(text) if text else (old.path / "abi").unlink()
            self.assertEqual(self.counts(), {"leaf": 7, "work": 3, "main": 2})

    def test_an_abi_as_people_save_it(self):
        old = self.directory(machine=odb.BIG)
        (old.path / "abi").write_bytes(
            ("\ufeff" + odb.abi(odb.BIG).upper().replace(" ", " \t").replace("\n", " \r\n\r\n") +
             "sizeof_time_t 4").encode())
        self.assertEqual(self.counts(), {"leaf": 7, "work": 3})

    def test_splits_and_events(self):
        old = Directory(self.dir / "old")
        for ids, count in (("7.7.0", 1), ("7.8.1", 20), ("9.9.1", 300)):
            old.add(APP, APP, [(LEAF, count)], ids=ids)
        old.add(APP, APP, [(LEAF, 0xffffffff)] * 2, event="L2.MISS.50.65", ids="7.7.0")
        self.assertEqual(self.both_ways(keys=("event", "tgid", "tid", "cpu", "weight")),
                         {"CYCLES 7 7 0 1000": 1, "CYCLES 7 8 1 20000": 20,
                          "CYCLES 9 9 1 300000": 300,
                          f"L2.MISS 7 7 0 {100 * 0xffffffff}": 2 * 0xffffffff})
        for word, count in (("tid:8", 20), ("cpu:1", 320), ("tgid:9", 300),
                            ("unit-mask:65", 2 * 0xffffffff), ("count:1000", 321)):
            self.assertEqual(self.counts(word), {"leaf": count})

    def test_kernel_code(self):
        install(assemble(("boot", "schedule"), 0x81000000), self.dir / "root/boot/vmlinux")
        install(assemble(("probe", "poll"), None), self.dir / "mods/net/fast-nic.ko")
        (self.dir / "root/proc").mkdir()
        (self.dir / "root/proc/kallsyms").write_text(
            "ffffffff81000000 T _stext\nffffffff81000000 T startup\nffffffff81000200 t idle\n"
            "ffffffff81000300 T _etext\nffffffffc0000000 t poll\t[fast_nic]\n")
        old = Directory(self.dir / "old")
        for image, nodes in (("{root}/boot/vmlinux", [(0x104, 1)]), ("{kern}/fast_nic", [(0x180, 2)]),
                             ("{root}/proc/kallsyms", [(0x10, 3), (0x210, 4)]),
                             ("{kern}/no-vmlinux", [(5, 2), (6, 3)])):
            old.add(APP, image, nodes, is_kernel=1)
        expected = {"/boot/vmlinux schedule": 1, "fast_nic poll": 2, "/proc/kallsyms startup": 3,
                    "/proc/kallsyms idle": 4, "no-vmlinux no-vmlinux": 5}
        self.assertEqual(self.counts("-p", "mods", keys=("image", "label")), expected)
        self.assertIn("\n81000100 1 ", self.opreport("-lw").stdout)
        self.assertIn("fast_nic was not found", self.opreport().stderr)
        self.call("opimport", "-R", "root", "-p", "mods", "old")
        self.assertEqual(self.counts(keys=("image", "label"), where=[]), expected)

    def test_anonymous_and_generated_code(self):
        old = self.directory()
        vdso, region = "7.0x7fff00000000.0x7fff00001fff", "{anon:anon}/8.0x7f0000000000.0x7f000000ffff"
        old.add(APP, "{anon:[vdso]}/" + vdso, [(0x10, 1), (0x900, 1)])
        old.add(APP, APP, [(arc(WORK, 0x10), 2)], callee="{anon:anon}/" + vdso)
        old.add(APP, region, [(0x1010, 4), (0x1110, 5)])
        old.put(APP + "/{dep}/{anon:anon}/8.jo", assemble(("hot", "hotter"), 0x7f0000001000).read_bytes())
        name = "[vdso] (tgid:7 range:0x7fff00000000-0x7fff00001fff)"
        self.assertEqual(self.both_ways(keys=("image", "label")),
                         {"/bin/app leaf": 7, "/bin/app work": 3, f"{name} {name}": 2,
                          "8.jo hot": 4, "8.jo hotter": 5})
        work, = (row for row in self.report("-c", "--session-dir=new")["rows"]
                 if row["label"] == "work")
        self.assertEqual([callee["label"] for callee in work["callees"]], [name])


class Places(Made):
    def test_an_archive_that_cannot_be_written(self):
        self.directory("root/var/lib/oprofile")
        self.directory("root/var/lib/oprofile", session="monday").add(APP, APP, [(MAIN, 2)])
        before = listing(self.dir)
        self.call("chmod", "-R", "a=rX", "root")
        result = self.call("opreport", "-ln", "archive:root", unprivileged=True,
                           env={"TMPDIR": "/absent", "HOME": "/absent"})
        self.assertEqual((result.stdout.split()[::3], result.stderr), (["7", "3"], ""))
        self.assertEqual(self.counts("session:monday,current", where=["archive:root"]),
                         {"leaf": 7, "work": 3, "main": 2})
        self.assertEqual(listing(self.dir), before)
        self.call("opimport", "root")
        self.call("chmod", "-R", "u+w", "root")
        os.rename(self.dir / "root", self.dir / "gone")
        self.assertEqual(self.counts(where=[]), {"leaf": 7, "work": 3})

    def test_a_changed_binary_warns_and_the_recorded_one_wins(self):
        self.directory()
        install(assemble(("a", "b", "c")), self.dir / "root/bin/app", MTIME + 1)
        self.assertIn("last modified time of root/bin/app", self.opreport().stderr)
        self.call("opimport", "-R", "root", "old")
        self.assertIn("last modified time of root/bin/app", self.call("opreport").stderr)
        install(assemble(), self.dir / "kept/app")
        self.assertEqual(self.opreport("-p", "kept").stderr, "")
        self.assertEqual(self.counts("-p", "kept"), {"leaf": 7, "work": 3})

    def test_this_machines_binary_does_not_stand_in_for_anothers(self):
        program = f"{{root}}{assemble()}"
        Directory(self.dir / "old").add(program, program, [(LEAF, 1)], mtime=MTIME)
        self.assertRegex(self.opreport("-lg").stderr,
                         r"\A.* was not found, and this machine's has another .*\n\Z")
        self.assertEqual(self.counts(), {"a+0x1200": 1})
        self.assertEqual(self.counts(where=["--session-dir=old"]), {"leaf": 1})

    def test_imports_add_up_and_spare_their_source(self):
        self.directory("oprofile_data")
        self.refused("opimport", "oprofile_data", saying="name another folder with --session-dir")
        self.refused("opimport", "-d", "new", self.file, saying="name its session directory")
        self.refused("oppush", "--url=http://127.0.0.1:1", saying="convert them with opimport")
        self.call("opimport", "-R", "root", "-d", "new", "oprofile_data", "oprofile_data")
        self.assertIn("10 samples", self.call("opimport", "-R", "root", "-d", "new", "--append",
                                              "oprofile_data/samples/current").stderr)
        self.assertEqual(self.counts(where=["--session-dir=new"]), {"leaf": 21, "work": 9})

    def test_losses(self):
        old = self.directory()
        for name, text in (("cpu0/sample_lost_overflow", b"4\n"), ("cpu1/sample_lost_overflow", b"6"),
                           ("bt_lost_no_mapping", b"99\n"), ("cpu0/sample_received", b"99\n"),
                           ("throttled/CYCLES", b"")):
            old.put("stats/" + name, text)
        said = self.opreport().stderr
        self.assertIn("lost 10 of 20 samples (50%) of CYCLES: OProfile's sample_lost_overflow", said)
        self.assertIn("throttled CYCLES", said)
        self.assertEqual(len(said.splitlines()), 2)
        old.add(APP, APP, [(LEAF, 200000)])
        self.assertNotIn("lost", self.opreport().stderr)


class Arcs(Made):
    def test_they_are_shown_as_arcs(self):
        self.graph()
        self.assertEqual(self.both_ways(), {"leaf": 7, "work": 3})
        for where in (["--session-dir=old", "-R", "root"], ["--session-dir=new"]):
            rows = self.report("-c", *where)["rows"]
            self.assertEqual({(row["label"], callee["label"], callee["samples"])
                              for row in rows for callee in row["callees"]},
                             {("main", "work", 10), ("work", "leaf", 7)})
            self.assertEqual({row["label"]: row["total_samples"] for row in rows},
                             {"main": 10, "work": 10, "leaf": 7})
        self.assertEqual(self.opreport("-c").stderr, "")

    def test_totals_are_left_out_where_recursion_would_inflate_them(self):
        """Three samples are main > work > leaf > work, and seven are main > main > work > leaf."""
        self.directory().add(APP, APP, [(arc(MAIN, MAIN), 7), (arc(MAIN, WORK), 10),
                                        (arc(WORK, LEAF), 10), (arc(LEAF, WORK), 3)],
                             callee=APP, mtime=MTIME)
        rows = self.report("-c", "--session-dir=old", "-R", "root")["rows"]
        self.assertEqual({row["label"]: row.get("total_samples") for row in rows},
                         {"main": 10, "work": None, "leaf": None})
        self.assertEqual(re.findall(r"(\w+),(\d+),\d+,cycles,.*,total,",
                                    self.opreport("-c", "--format=csv").stdout), [("main", "10")])

    def test_they_are_never_stacks(self):
        self.graph()
        self.assertEqual(sorted(self.opreport("--format=folded").stdout.split("\n")),
                         ["", "app;leaf 7000", "app;work 3000"])
        for word in ("--view=tree", "--format=folded", "--format=pprof", "--format=speedscope",
                     "--format=svg", "--format=html"):
            result = self.opreport(word, "-o", "out")
            self.assertIn(b"OProfile kept only pairs",
                          result.stderr.encode() + (self.dir / "out").read_bytes(), word)
        for words in (["-c", "--focus=work"], ["-c", "{", "}", "{", "tid:all", "}"]):
            self.assertIn("whole stacks", self.opreport(*words, status=1).stderr)

    @needs("callgrind_annotate")
    def test_callgrind_adds_them_up(self):
        self.graph()
        self.opreport("--format=callgrind", "-o", "out")
        table = self.call("callgrind_annotate", "--inclusive=yes", "--threshold=100", "out").stdout
        self.assertEqual({name: weight for weight, name in
                          re.findall(r"(?m)^ *([\d,]+) .*\?:(\w+) ", table)},
                         {"main": "10,000", "work": "10,000", "leaf": "7,000"})


class Damage(Made):
    def test_each_fault_is_named(self):
        old = self.directory()
        good = self.file.read_bytes()

        def changed(at, value):
            return good[:at] + struct.pack("<I", value) + good[at + 4:]

        for content, saying in ((b"", "cut short"), (good[:-1], "2663 bytes, not 2664"),
                                (changed(0, 0), "does not begin"), (changed(4, 0x11), "0x11"),
                                (changed(72, 127), "127 slots"), (changed(72, 1 << 31), "bytes, not"),
                                (changed(76, 129), "129 nodes"),
                                (odb.sample_file([], odb.BIG), "another byte order")):
            self.file.write_bytes(content)
            self.refused("opreport", "--session-dir=old", saying="CYCLES.1000.*" + saying)
        self.refused("opimport", "old", saying="byte order")
        self.assertFalse((self.dir / "oprofile_data/samples/current").exists())
        old.add(APP, APP, [(MAIN, 2)], ids="1.1.all")
        old.put(APP + "/{dep}/{root}/bin/app/notes.txt", b"")
        os.mkfifo(self.file.with_name("CYCLES.1.0.all.all.all"))
        os.symlink("..", self.file.with_name("loop"))
        self.assertEqual(self.both_ways(), {"main": 2})
        self.assertIn("4 of OProfile's files could not be read", self.opreport().stderr)

    def test_a_bad_abi_is_named(self):
        old = self.directory(machine=odb.BIG)
        for before, after, saying in (("mtime 40", "mtime 70", "mtime lies outside"),
                                      ("node_t 16", "node_t 0", "lies outside"),
                                      ("header 72", "header 99999999999", "abi:13: .* 0 to 1024"),
                                      ("key_t 8", "key_t 4", "only 8 can be read"),
                                      ("little_endian 0", "", "no line for little_endian")):
            (old.path / "abi").write_text(odb.abi(odb.BIG).replace(before, after))
            self.refused("opreport", "--session-dir=old", saying=saying)

    def test_mutated_files_do_no_harm(self):
        old, chance = self.graph(), random.Random(1)
        old.add(APP, "{anon:anon}/1.0xfffffffffffff000.0x0", [(5, 1), (0xfff, 1), (0x2000, 1)])
        files = {path: path.read_bytes() for path in old.session.rglob("CYCLES*")}
        for _ in range(int(os.environ.get("OPSCOPE_MUTATIONS", 12))):
            for path, good in files.items():
                content = bytearray(good)
                for _ in range(4):
                    content[chance.randrange(8, 170)] = chance.choice((0, 0x80, 0xff))
                path.write_bytes(content)
            self.assertIn(self.opreport("-cg", status=None).returncode, (0, 1))


class OneFile(Case):
    def test_it_is_rewritten_for_this_machine(self):
        nodes = [(key * 0x100000007, key) for key in range(1, 300)]
        fields = {"cpu_type": 7, "ctr_event": 0x76, "ctr_um": 2, "ctr_count": 9, "is_kernel": 1,
                  "mtime": MTIME, "cg_to_is_kernel": 1, "anon_start": 0x7f1200003000,
                  "cg_to_anon_start": 0x7f4500006000}
        for machine, native in ((odb.BIG, odb.NATIVE), (odb.I386, odb.NATIVE),
                                (odb.BIG_LEGACY, odb.LEGACY)):
            (self.dir / "abi").write_text(odb.abi(machine))
            (self.dir / "in").write_bytes(odb.sample_file(nodes, machine, **fields))
            self.assertIn("299 keys", self.call("opimport", "--abi", "abi", "--output", "out",
                                                "--verbose", "in").stderr)
            self.assertEqual((self.dir / "out").read_bytes(),
                             odb.sample_file(nodes, native, **fields))

    def test_refusals(self):
        (self.dir / "abi").write_text(odb.abi(odb.NATIVE))
        (self.dir / "in").write_bytes(b"DAE\n")
        self.call("opimport", "-a", "abi", "-o", "out", "12.jo")
        for words, saying in ((["-o", "out", "in"], "--force"), (["in"], "--output FILE"),
                              (["-o", "out", "in", "in"], "give just"),
                              (["-fo", "out", "in"], "cut short"), (["-fo", ".", "in"], "regular"),
                              (["-fo", "out", "absent"], "No such file")):
            self.refused("opimport", "-a", "abi", *words, saying=saying)
        self.assertEqual(sorted(os.listdir(self.dir)), ["abi", "in"])
