"""oparchive, and reports on what it makes. GNU tar and a reader of OProfile's files check those."""
import collections
import io
import os
import re
import resource
import shutil
import struct
import subprocess
import tarfile
import unittest

import made_session
from collecting import CollectorCase, total
from harness import PREFIX, SOURCE, needs, needs_root
from test_oprofile_data import DEMO, supply_libc

SAMPLES = "var/lib/oprofile/samples"
CLOCK = "cpu-clock:200000:0:0:1"
SOURCES = {
    "spin.h": """\
struct common { long a, b, c, d; struct common *next; const char *name; };
static inline __attribute__((always_inline)) void spin(struct common *c)
{
\tfor (volatile long i = 0; i < c->a; i++) {} /* hot in the header */
}
""",
    "lib.c": '#include "spin.h"\nvoid in_library(struct common *c) { spin(c); }\n',
    "app.c": """\
#include <stdlib.h>
#include <time.h>
#include "spin.h"
void in_library(struct common *c);
__attribute__((noinline)) static void own(struct common *c) { spin(c); }
int main(void)
{
\tstruct common *c = calloc(1, 12345);
\tfor (c->a = 200000; clock() < CLOCKS_PER_SEC / 40;) {
\t\town(c);
\t\tin_library(c);
\t}
}
""",
}
CAN_DISASSEMBLE = b"this build cannot disassemble" not in (PREFIX / "bin/opannotate").read_bytes()
LINES = ["opreport", "-gdf"], ["opreport", "-l", "--inlines"], ["opannotate", "-s"]


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*") if path.is_file()}


class ArchiveCase(CollectorCase):
    def shell(self, script):
        self.call("sh", "-ec", f"cd src; {script}")

    def build(self, flags=""):
        self.src = self.dir / "src"
        self.src.mkdir(exist_ok=True)
        for name, text in SOURCES.items():
            (self.src / name).write_text(text)
            os.utime(self.src / name, (1500000000, 1500000000))
        self.shell(f"gcc -O1 -g {flags} -shared -fPIC lib.c -o libhot.so; "
                   f"gcc -O1 -g {flags} app.c -o app -L. -lhot -Wl,-rpath,$PWD")

    def record(self, *options):
        self.call("operf", "-e", CLOCK, *options, "src/app")

    def history(self):
        shutil.copytree(SOURCE / "tests/formats/v1/history",
                        self.dir / "oprofile_data/samples/current")

    def shown(self, command, *spec, **more):
        """Less the command line, which annotations repeat."""
        return re.sub(r".*Command line:.*", "", self.call(*command, *spec, **more).stdout)

    def check_portable(self, commands, *archives, own=("lib-image:app,libhot.so",)):
        before = [self.shown(command, *own) for command in commands]
        for archive in archives:
            self.call("oparchive", "--sources", "-o", archive, *own)
        shutil.rmtree(self.src)
        shutil.rmtree(self.dir / "oprofile_data")
        for archive in archives:
            for command, expected in zip(commands, before):
                with self.subTest(archive=archive, command=command):
                    self.assertEqual(self.shown(command, *own, f"archive:{archive}"), expected)
        return before


class Portable(ArchiveCase):
    @needs("objcopy", "dwz")
    def test_reports_are_the_same_once_the_originals_are_gone(self):
        self.build()
        self.shell("mkdir .debug; for f in app libhot.so; do "
                   "objcopy --only-keep-debug $f .debug/$f.debug; strip $f; done; "
                   "dwz -m $PWD/common.debug .debug/*; for f in app libhot.so; do "
                   "objcopy --add-gnu-debuglink=.debug/$f.debug $f; done; test -s common.debug")
        self.record("-g")
        commands = [*LINES, ["opreport", "-c"], *[["opannotate", "-as"]] * CAN_DISASSEMBLE]
        before = self.check_portable(commands, "at 03:10", "one.tar.zst")
        self.assertRegex(before[0], rf"{self.src}/spin.h:4\n")
        self.assertRegex(before[2], r"\d+ +[\d.]+ :.*hot in the header")

    def test_debug_files_by_build_id_and_dwo_files(self):
        self.build("-gsplit-dwarf")
        self.shell("id=$(readelf -n app | sed -n 's/.*Build ID: \\(..\\)/\\1\\//p'); "
                   "mkdir -p d/.build-id/${id%/*}; "
                   "objcopy --only-keep-debug app d/.build-id/$id.debug; strip -g app")
        self.record()
        before = self.check_portable(LINES, "kept", own=("-p", "src/d", "lib-image:app,libhot.so"))
        self.assertRegex(before[1], "spin")
        self.assertEqual(len(list((self.dir / "kept").rglob("*.dwo"))), 2)

    def test_features_views(self):
        self.build()
        self.record("-g", "-x", "sched", "-x", "mem:heap,exact")
        views = [["opreport", f"--view={view}", "--format=json"] for view in ("threads", "memory")]
        before = self.check_portable(
            [*views, ["opreport", "--format=trace"], ["opreport", "-l", "event:heap-live"]],
            "one.tar", own=())
        self.assertIn("12345", before[3])

    def test_only_the_sampled_build_is_copied_and_two_builds_of_a_path_both_are(self):
        self.build()
        self.record()
        self.shell("mkdir old; cp app old")
        self.build("-O0")
        said = self.call("oparchive", "-o", "first.tar", "lib-image:app").stderr
        self.assertRegex(said, "src/app has changed since it was profiled(.*\n)+.*1 binary is left")
        self.assertNotIn("src/app", self.call("tar", "tf", "first.tar").stdout)
        self.assertIn("own", self.symbols("archive:first.tar"))

        self.record()
        self.call("oparchive", "-o", "second.tgz", "lib-image:app")
        self.assertEqual(self.call("opreport", "-l", "{", "archive:first.tar", "}",
                                   "{", "archive:second.tgz", "}").stdout.count(" own\n"), 1)
        both = "-p", "src/old", "session:current,previous", "lib-image:app"
        self.check_portable(LINES[:1], "both", own=both)
        self.assertNotIn("src/app", self.call(*LINES[0], *both, "archive:both").stderr)
        self.assertEqual(len(list((self.dir / "both").rglob("app"))), 2)

    def test_a_spec_narrows_samples_and_files(self):
        self.build()
        self.record()
        listed = self.call("oparchive", "-l", "-x", "-s", "-o", "none").stdout.split()
        self.assertEqual(sorted(os.path.relpath(path, self.dir) for path in listed),
                         ["oprofile_data/samples/current", "src/app", "src/app.c", "src/spin.h"])
        self.assertFalse((self.dir / "none").exists())
        self.call("oparchive", "-o", "part", "lib-image:libhot.so")
        self.assertEqual(self.report("-l", "archive:part")["rows"],
                         self.report("-l", "lib-image:libhot.so")["rows"])
        self.assertEqual([path.name for path in (self.dir / f"part{self.src}").iterdir()],
                         ["libhot.so"])
        self.refused("oparchive", "-o", "none", "image:absent", saying="absent")
        self.assertEqual(sorted(os.listdir(self.dir)), ["oprofile_data", "part", "src"])

    def test_the_kernel_and_a_module_are_known_by_build_id_and_copied_once(self):
        self.build()
        kernel, module = b"11" * 20, b"22" * 20
        self.shell("mkdir -p boot/wrong boot/right; "
                   "link='gcc -g -nostdlib -shared -fPIC lib.c -Wl,--build-id'; "
                   f"$link=0x{kernel.decode()} -o boot/vmlinux-; $link -o boot/wrong/far-off.ko; "
                   f"$link=0x{module.decode()} -o boot/right/far-off.ko")
        images = [(kind, name, build_id, boot) for boot in (b"01", b"02")
                  for kind, name, build_id in ((1, b"[kernel]", kernel), (2, b"[far_off]", module))]
        made_session.write(self.dir / "oprofile_data", [
            made_session.Commit(sync, sync, 100 + sync, 101 + sync, {(b"/app", (b"f",)): 3}, image=image)
            for sync, image in enumerate(images)])
        self.assertIn("[far_off]: no uncompressed file",
                      self.call("oparchive", "-l", "-p", "src/boot/wrong").stderr)
        right = (self.src / "boot/right/far-off.ko").read_bytes()
        before = self.check_portable(LINES[:1], "kept", own=("-p", "src/boot"))
        self.assertIn("src/lib.c:2", before[0])
        self.assertEqual([path.read_bytes() for path in self.dir.rglob("*.ko")], [right])
        self.assertFalse((self.dir / "kept/var/lib/oprofile/builds").exists())

    @needs_root
    def test_another_users_binary_cannot_name_a_private_source(self):
        self.build()
        self.record()
        os.chown(self.src / "libhot.so", 12345, 12345)
        (self.src / "spin.h").chmod(0o600)
        said = self.call("oparchive", "-s", "-o", "kept", "lib-image:libhot.so").stderr
        self.assertIn("spin.h is left out: it is private", said)
        self.assertFalse(list((self.dir / "kept").rglob("spin.h")))


class History(ArchiveCase):
    def test_every_kind_of_part_and_a_window(self):
        self.history()
        self.call("oparchive", "-o", "all")
        for options in ["-l"], ["--view=timeline"], ["--format=folded"]:
            original, copy = (self.call("opreport", *options, *spec)
                              for spec in ([], ["archive:all"]))
            self.assertEqual((copy.stdout, copy.stderr), (original.stdout, original.stderr))
        self.call("oparchive", "-o", "late", "--since=2024-10-04T03:00Z")
        self.assertEqual(self.samples("archive:late"), sum(sync % 13 + 1 for sync in range(12, 20)))

    def test_beside_a_daemon_that_seals_and_drops(self):
        spinner = self.spawn("sh", "-c", "while :; do :; done")
        self.daemon(f"--pid={spinner.pid}", "--max-age=1s", "--sync-interval=50ms")
        self.wait_for(lambda: self.call("opreport", status=None).returncode == 0, "samples")
        current = self.dir / "oprofile_data/samples/current"

        def archived_after_a_drop():
            has_dropped = list(current.glob("*.dropped"))
            said = self.call("oparchive", "-x", "-o", "live", status=None)
            if said.returncode:
                # A starved spinner's samples have all aged, or those that -x keeps.
                self.assertRegex(said.stderr, "no samples|no sample matches")
                return False
            self.assertNotIn("could be read", said.stderr)
            self.assertIn(f"samples: {self.samples('archive:live')},", said.stderr)
            return has_dropped

        self.wait_for(archived_after_a_drop, "history to be dropped")


class Output(ArchiveCase):
    def setUp(self):
        super().setUp()
        self.history()

    @needs("tar", "zstd", "gzip")
    def test_gnu_tar_reads_each_form_and_all_is_private(self):
        name = "n" * 120
        (self.dir / "oprofile_data/samples/current").rename(self.dir / "oprofile_data/samples" / name)
        self.call("oparchive", "-o", "new/folder", f"session:{name}", umask=0)
        folder = self.dir / "new/folder"
        for archive, magic in ("a.tar", b".oparchive"), ("a.tar.gz", b"\x1f\x8b"), ("a.tzst", b"(\xb5"):
            self.call("oparchive", "-o", archive, f"session:{name}", umask=0)
            self.assertTrue((self.dir / archive).read_bytes().startswith(magic))
            unpacked = self.dir / f"{archive}.d"
            unpacked.mkdir()
            self.assertEqual(self.call("tar", "xf", archive, "-C", unpacked).stderr, "")
            self.assertEqual(files_in(unpacked).keys(), files_in(folder).keys())
            self.assertEqual(self.samples(f"archive:{unpacked}", f"session:{name}"),
                             self.samples(f"session:{name}"))
            for path in self.dir / archive, folder, *folder.rglob("*"), *unpacked.rglob("*"):
                self.assertEqual(path.stat().st_mode & 0o077, 0, path)
        for form in "gnu", "pax":
            self.call("tar", "czf", "theirs", f"--format={form}", "-C", "new", "folder")
            self.assertEqual(self.samples("archive:theirs", f"session:{name}"),
                             self.samples(f"session:{name}"))

    def test_only_an_archive_is_replaced(self):
        (self.dir / "empty").mkdir()
        for target in ["a", "a.tgz", "empty"] * 2:
            self.call("oparchive", "-o", target)
            self.assertEqual(self.samples(f"archive:{target}"), self.samples())
        listed = self.dir / "a/.oparchive"
        listed.write_bytes(b"\xef\xbb\xbf\r\n" + listed.read_bytes().replace(b"\n", b"\r\n"))
        self.call("oparchive", "-o", "a")
        (self.dir / "a/var/notes").write_text("mine")
        (self.dir / "notes").write_text("mine")
        self.call("tar", "czf", "backup.tgz", "notes")
        before = files_in(self.dir)
        for target, saying in {"a": "holds var/notes", "oprofile_data": "holds samples/",
                               "backup.tgz": "did not make it", "notes": "not a folder",
                               "a.tar.xz": "end the name in", "-": "standard output",
                               "/": "cannot be /", "/tmp/..": "cannot be /"}.items():
            self.refused("oparchive", "-o", target, saying=saying)
        self.refused("oparchive", saying="-o FOLDER")
        self.assertEqual(files_in(self.dir), before)

    def test_a_failure_leaves_the_old_archive_and_nothing_else(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

        for target, size in ("a", 100), ("a.tar", 4096):
            self.call("oparchive", "-o", target)
            before = files_in(self.dir), os.listdir(self.dir)
            self.refused("oparchive", "-o", target, preexec_fn=limit, saying="File too large")
            self.assertEqual((files_in(self.dir), os.listdir(self.dir)), before)


class Unpacking(ArchiveCase):
    def setUp(self):
        super().setUp()
        self.temporary = self.dir / "tmp"
        self.temporary.mkdir()
        self.env = {"TMPDIR": str(self.temporary)}

    def check_refused(self, content, saying):
        (self.dir / "bad").write_bytes(content)
        self.refused("opreport", "archive:bad", env=self.env, saying=saying)
        self.assertEqual(os.listdir(self.temporary), [])

    def test_members_that_could_lead_out(self):
        def member(name, **fields):
            info = tarfile.TarInfo(name)
            for field, value in fields.items():
                setattr(info, field, value)
            return info.tobuf(tarfile.PAX_FORMAT) + bytes(1024)

        for name in "../../out", f"{self.temporary}/out", "a/" * 60 + "../" * 62 + "out", "a/" * 200:
            self.check_refused(member(name), "is absolute, has '..' or lies more than 128 deep")
        for kind in tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE:
            self.check_refused(member("var", type=kind, linkname=str(self.dir)), "is a link or")
        self.check_refused(member("big", size=65 << 30), "limit of 64 GiB")
        self.check_refused(member("other"), "has no var/lib/oprofile/samples")
        self.check_refused(b"", "not a tar file")
        self.check_refused(b"text\n" * 200, "not a tar file")
        self.refused("opreport", "archive:absent", saying="cannot open archive absent")

    def test_damage_is_refused(self):
        self.history()
        for name in "a.tar", "a.tgz", "a.tzst":
            self.call("oparchive", "-o", name)
            content = bytearray((self.dir / name).read_bytes())
            self.check_refused(content[:len(content) // 2], "cut short")
            if name != "a.tar":
                self.check_refused(content[:-2], "cut short")
                content[-1] ^= 1
                self.check_refused(content, "damaged")

    def test_nothing_is_left_after_a_report_or_a_kill(self):
        self.history()
        self.call("oparchive", "-o", "a.tgz")
        self.call("opreport", "-l", "archive:a.tgz", "{", "}", "{", "tid:all", "}", env=self.env)
        self.assertEqual(os.listdir(self.temporary), [])
        os.mkfifo(self.dir / "unread")
        report = self.spawn("opreport", "archive:a.tgz", "-o", "unread", env=self.env,
                            stderr=subprocess.DEVNULL)
        self.wait_for(lambda: list(self.temporary.rglob("journal")), "the archive to be unpacked")
        report.kill()
        self.wait_for(lambda: not os.listdir(self.temporary), "the folder to go")


Header = collections.namedtuple(
    "Header", "magic version cpu event mask period kernel mhz mtime cg_kernel anon cg_anon")


class OProfile(ArchiveCase):
    def read(self, path):
        """Gives a sample file's header and counts, finding each key as OProfile's hash would."""
        data = io.BytesIO(path.read_bytes())
        header = Header(*struct.unpack("<4s6I4xdQI4xQQ", data.read(72)))
        size, used = struct.unpack("<II24x", data.read(32))
        nodes = list(struct.iter_unpack("<QII", data.read(16 * size)))
        buckets = struct.unpack(f"<{size}I", data.read())
        self.assertEqual(header[:2], (b"DAE\n", 0x13))
        self.assertTrue(size >= 128 and size & size - 1 == 0 and used <= size)
        counts, reached = collections.Counter(), []
        for bucket, index in enumerate(buckets):
            while index:
                key, count, following = nodes[index]
                mixed = key >> 32 ^ key & 0xffffffff
                self.assertEqual((mixed ^ mixed >> 8) % size, bucket)
                self.assertLess(following, index)
                counts[key] += count
                reached.append(index)
                index = following
        self.assertEqual(sorted(reached), list(range(1, used)))
        return header, counts

    def read_all(self, session):
        return {str(path.relative_to(session)): self.read(path)
                for path in session.rglob("*") if path.is_file()}

    def test_samples_arcs_and_binaries(self):
        self.build()
        self.shell("objcopy --only-keep-debug libhot.so lib.dbg; strip libhot.so; "
                   "objcopy --add-gnu-debuglink=lib.dbg libhot.so; touch -d @1600000000 libhot.so")
        self.record("-g")
        own = "lib-image:app,libhot.so"
        said = self.call("oparchive", "--format=oprofile", "-o", "old", own).stderr
        self.assertIn("stacks become arcs", said)
        files = self.read_all(self.dir / "old" / SAMPLES / "current")
        app, library = f"{{root}}{self.src}/app", f"{{root}}{self.src}/libhot.so"
        name = "cpu-clock.200000.0.all.all.all"
        expected = total(self.report()["rows"], "image")[f"{self.src}/libhot.so"]

        header, counts = files[f"{app}/{{dep}}/{library}/{name}"]
        self.assertEqual((header.period, header.kernel, header.mtime), (200000, 0, 1600000000))
        self.assertEqual(sum(counts.values()), expected)
        self.assertEqual((self.dir / f"old{self.src}/libhot.so").stat().st_mtime, 1600000000)
        self.assertTrue((self.dir / f"old{self.src}/.debug/lib.dbg").is_file())
        self.assertIn("sizeof_struct_opd_header 72\n",
                      (self.dir / "old/var/lib/oprofile/abi").read_text())

        # In a position-independent program, code's addresses are its file offsets.
        after_call = int(re.search(r"<in_library@plt>\n +(\w+):",
                                   self.call("objdump", "-d", "src/app").stdout)[1], 16)
        arcs = files[f"{app}/{{dep}}/{app}/{{cg}}/{library}/{name}"][1]
        from_main = {key & 0xffffffff: count for key, count in arcs.items() if key >> 32 == after_call}
        self.assertGreater(sum(from_main.values()), expected / 2)
        self.assertLessEqual(from_main.items(), counts.items())

        symbols = self.symbols(own)
        shutil.rmtree(self.src)
        for symbol in "own", "in_library":
            self.assertEqual(self.symbols("archive:old")[symbol], symbols[symbol])

    def test_a_missing_binary_gets_a_date_that_no_build_has(self):
        self.build()
        self.record()
        (self.src / "libhot.so").unlink()
        self.call("oparchive", "--format=oprofile", "-o", "old", "lib-image:libhot.so")
        files = self.read_all(self.dir / "old" / SAMPLES / "current")
        self.assertEqual({header.mtime for header, _ in files.values()}, {1})

    @unittest.skipUnless(DEMO.is_file(), "needs OProfile's recordings in $OPSCOPE_CORPUS/oprofile")
    @needs("as", "ld")
    def test_the_corpus_comes_back_as_it_was(self):
        self.call("tar", "xzf", DEMO)
        supply_libc(self.dir)
        for name in "flat", "graph", "threads":
            given = self.dir / "opt/demo" / name
            self.call("oparchive", "--root=.", f"--session-dir={given}", "-o", "ours.tzst")
            self.call("oparchive", "archive:ours.tzst", "--format=oprofile", "-o", name)
            original = self.read_all(given / "samples/current")
            copy = self.read_all(self.dir / name / SAMPLES / "current")
            self.assertEqual(copy.keys(), original.keys())
            for path, (header, counts) in original.items():
                # A session keeps six digits of the speed.
                self.assertEqual(copy[path], (header._replace(mhz=round(header.mhz, 2)), counts))
            self.assertEqual((self.dir / name / "var/lib/oprofile/abi").read_text(),
                             (given / "abi").read_text())
