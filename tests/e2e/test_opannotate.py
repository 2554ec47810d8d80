"""opannotate on real recordings, beside opreport, objdump and addr2line."""
import functools
import http.server
import os
import re
import shutil
import threading
import unittest

from harness import PREFIX, Case, needs

HEADER = """\
static inline __attribute__((always_inline)) void inlined(long n)
{
\tfor (volatile long i = 0; i < n; i++) {} /* hot in the header */
}
"""
PROGRAM = """\
#include <time.h>
#include "spin.h"
__attribute__((noinline)) static void own(long n)
{
\tfor (volatile long i = 0; i < n; i++) {} /* hot in own */
}
__attribute__((noinline)) void outer(long n)
{
\tinlined(n);
\town(n);
\tclock();
}
int main(void)
{
\twhile (clock() < CLOCKS_PER_SEC / 10)
\t\touter(200000);
}
"""
USER_CLOCK = "cpu-clock:200000:0:0:1"
FIGURES = r" *(\d+) +[\d.e-]+ "

needs_disassembler = unittest.skipIf(
    b"this build cannot disassemble" in (PREFIX / "bin/opannotate").read_bytes(),
    "built without libopcodes")


def counted(output):
    """The (samples, text) of each line that has a margin of one class."""
    return [(int(count or 0), text)
            for count, text in re.findall(rf"^(?:{FIGURES}| {{15}}):(.*)$", output, re.M)]


def samples_on(output, words):
    return sum(count for count, text in counted(output) if words in text)


def instructions(lines):
    found = (re.fullmatch(r" *([0-9a-f]+):\t(.*)", line) for line in lines)
    return {int(match[1], 16): match[2].rstrip() for match in found if match}


class AnnotateCase(Case):
    def compile(self, *flags, compiler="gcc", text=PROGRAM):
        (self.dir / "src").mkdir(exist_ok=True)
        self.source = self.dir / "src/prog.c"
        self.source.write_bytes(text.encode(errors="surrogateescape"))
        (self.dir / "src/spin.h").write_text(HEADER)
        self.call(compiler, "-O1", "-Wl,--build-id", *flags, "src/prog.c", "-o", "prog")

    def record(self, *options):
        self.call("operf", "-e", USER_CLOCK, *options, "./prog")

    def profile(self, *flags, **more):
        self.compile("-g", *flags, **more)
        self.record()

    def annotate(self, *arguments, **more):
        return self.call("opannotate", "lib-image:prog", *arguments, **more)

    def quietly(self, *arguments, **more):
        result = self.annotate(*arguments, **more)
        self.assertNotRegex(result.stderr, "source|missing|changed")
        return result.stdout

    def totals(self):
        return {row["label"]: row["samples"] for row in self.report("-l", "lib-image:prog")["rows"]}


class Source(AnnotateCase):
    def test_samples_are_on_the_lines_that_spin(self):
        self.profile()
        output, totals = self.quietly("-s"), self.totals()
        self.assertGreater(samples_on(output, "hot in own"), 0.8 * totals["own"])
        self.assertGreater(samples_on(output, "hot in the header"), 0.8 * totals["outer"])
        self.assertRegex(output, rf"(?m)^ {{15}}:\{{ /\* own total: +{totals['own']} +[\d.]+ \*/$")
        self.assertIn(f' * Total samples for file : "{self.source}"\n', output)
        self.assertIn(" * Counted cpu-clock events", output)
        unshown = re.findall(rf"(?m)^ \* {FIGURES}/.*prog$", output)
        self.assertEqual(samples_on(output, "") + sum(map(int, unshown)), sum(totals.values()))

    def test_filters(self):
        self.profile()
        for options, files in [(["--include-file=*.h"], ["spin.h"]), (["-i", "own"], ["prog.c"]),
                               (["--exclude-file=src/spin.h"], ["prog.c"]),
                               (["-e", "outer", "-t", "50"], ["prog.c"])]:
            with self.subTest(options):
                self.assertEqual(re.findall(r'file : ".*/(.*)"', self.quietly("-s", *options)), files)
        self.refused("opannotate", "-s", "-t", "100", saying="no source file is left")
        for option in "--include-file=prog.c", "--exclude-file=other.c":
            self.assertIn("<own>:", self.quietly("-a", option))
        self.refused("opannotate", "-ax", "--include-file=other.c", saying="no sampled function")

    def test_each_class_has_its_columns(self):
        self.compile("-g")
        self.record("-e", "task-clock:300000:0:0:1")
        rows = self.report("-l", "-i", "own")["rows"]
        total = re.search(rf"own total: {FIGURES}{FIGURES}\*/", self.quietly("-s"))
        self.assertEqual(list(map(int, total.groups())), [row["samples"] for row in rows])
        self.assertIn("\n" + " " * 30 + ":#include <time.h>\n", self.quietly("-s"))

    def test_files_in_a_folder_keep_their_line_numbers(self):
        self.profile()
        self.assertEqual(self.annotate("-o", "out").stdout, "")
        lines = (self.dir / f"out{self.source}").read_text().splitlines()
        self.assertRegex(lines[4], rf"^{FIGURES}:\tfor .*hot in own")
        self.assertIn("Total samples for file", lines[len(PROGRAM.splitlines()) + 1])
        self.refused("opannotate", "-o", "/", "prog", "-x", saying="would overwrite the source")
        self.assertEqual(self.source.read_text(), PROGRAM)

    def test_moved_sources(self):
        self.profile()
        expected = counted(self.quietly("-s"))
        (self.dir / "src").rename(self.dir / "moved")
        result = self.annotate("-s")
        self.assertRegex(result.stderr, "prog.c is missing; .*--search-dirs")
        self.assertGreater(samples_on(result.stdout, "/* line 5 */"), 0)
        self.refused("opannotate", "-o", "out", "-x", saying="nothing was written")
        for options in ["-d", "moved"], ["-d", "nowhere,moved", "-b", f"{self.dir}/src/"]:
            self.assertEqual(counted(self.quietly("-s", *options)), expected)
        shutil.copytree(self.dir / "moved", self.dir, dirs_exist_ok=True)
        self.assertEqual(counted(self.quietly("-s", "-b", self.dir / "src")), expected)

    def test_changed_sources(self):
        self.profile()
        later = (self.dir / "prog").stat().st_mtime + 10
        os.utime(self.source, (later, later))
        self.assertRegex(self.annotate("-s").stderr, "prog.c is newer than the binary")
        self.source.write_text("one line\n")
        os.utime(self.source, (0, 0))
        result = self.annotate("-s")
        self.assertRegex(result.stderr, "prog.c has changed since the build: it ends before")
        self.assertGreater(samples_on(result.stdout, "/* line 5 */"), 0)

    @needs("clang")
    def test_a_checksum_outranks_the_date(self):
        self.profile("-gdwarf-5", compiler="clang")
        later = (self.dir / "prog").stat().st_mtime + 10
        os.utime(self.source, (later, later))
        self.quietly("-s")
        shutil.copytree(self.dir / "src", self.dir / "old")
        self.source.write_text("\n" + PROGRAM)
        os.utime(self.source, (0, 0))
        result = self.annotate("-s")
        self.assertRegex(result.stderr, "prog.c has changed since the build: its checksum")
        self.assertIn(" * This file has changed", result.stdout)
        self.quietly("-s", "-d", "old")

    def test_sources_as_people_save_them(self):
        self.profile()
        expected = counted(self.quietly("-s"))
        for text in ("\ufeff" + PROGRAM.replace("\n", "\r\n"), PROGRAM.replace("\n", "\r"),
                     PROGRAM.rstrip(), "\f" + PROGRAM):
            self.source.write_bytes(text.encode())
            os.utime(self.source, (0, 0))
            self.assertEqual(counted(self.quietly("-s")), expected)
        self.source.write_bytes(b"\x1b[2J\0\xe9" + PROGRAM.encode())
        self.assertIn(r":\x1b[2J\x00\xe9#include", self.annotate("-s").stdout)
        self.source.write_text(PROGRAM, encoding="utf-16")
        self.assertIn("is in UTF-16", self.annotate("-s").stderr)

    def test_a_path_cannot_leave_the_folder(self):
        (self.dir / "a/b").mkdir(parents=True)
        (self.dir / "victim.c").write_text(PROGRAM)
        self.profile(f"-fdebug-prefix-map={self.dir}=.", text='#line 1 "../../victim.c"\n' + PROGRAM)
        self.annotate("-o", "a/b", "-d", "a/b", "--include-file=victim.c")
        self.assertEqual((self.dir / "victim.c").read_text(), PROGRAM)
        self.assertIn("hot in own", (self.dir / "a/b/__/__/victim.c").read_text())
        shutil.rmtree(self.dir / "a/b/__")
        (self.dir / "a/b/__").symlink_to(self.dir / "src")
        self.refused("opannotate", "-x", "-o", "a/b", "-d", "a/b", saying="cannot write")
        self.assertFalse((self.dir / "src/__").exists())

    def test_a_fifo_is_not_read(self):
        self.profile()
        self.source.unlink()
        os.mkfifo(self.source)
        self.assertIn("prog.c is not a regular file", self.annotate("-s").stderr)

    def test_names_cannot_close_their_comments(self):
        self.compile("-g", text='#line 1 "a*/b/*\\033.c"\n' + PROGRAM)
        self.call("objcopy", "--redefine-sym", "own=x*/y", "prog")
        self.record()
        output = self.annotate("-s", "--include-file=*/*.c").stdout
        self.assertIn(r"a*\/b/\*\x1b.c", output)
        self.assertIn(r"/* x*\/y total:", output)
        self.assertRegex(re.sub(r"(?s)/\*.*?\*/", "", output), r"\A[\s\d.e:-]*\Z")


class Binaries(AnnotateCase):
    def test_only_the_profiled_build_is_used(self):
        self.profile("-Wl,--build-id=0x12345678")
        expected = counted(self.quietly("-s"))
        for folder in "kept", f"root{self.dir}", f"archive{self.dir}":
            (self.dir / folder).mkdir(parents=True)
            shutil.copy2(self.dir / "prog", self.dir / folder)
        shutil.copytree(self.dir / "oprofile_data", self.dir / "archive/var/lib/oprofile")
        self.call("gcc", "-g", "-Wl,--build-id=0x12345678", "src/prog.c", "-o", "prog")
        self.assertEqual(self.annotate("-s", status=1).stderr.count("prog has changed since"), 1)
        (self.dir / "prog").unlink()
        self.assertRegex(self.annotate("-s", status=1).stderr, "prog is missing; .*--image-path")
        for options in ["-p", "kept"], ["-R", "root"], ["archive:archive"]:
            self.assertEqual(counted(self.quietly("-s", *options)), expected)

    def strip_and_record(self):
        self.compile("-g")
        (self.dir / "full").mkdir()
        shutil.copy2(self.dir / "prog", self.dir / "full")
        self.call("strip", "prog")
        self.record()

    def test_debug_data_kept_elsewhere(self):
        self.strip_and_record()
        self.assertRegex(self.annotate("-s", status=1).stderr, "no debug data; build it with -g")
        self.assertGreater(samples_on(self.quietly("-s", "-p", "full"), "hot in own"), 0)

    def test_everything_from_debuginfod(self):
        self.strip_and_record()
        build_id = re.search(r"Build ID: (\w+)", self.call("readelf", "-n", "prog").stdout)[1]
        served = self.dir / "www/buildid" / build_id
        (served / f"source{self.dir}").mkdir(parents=True)
        (self.dir / "src").rename(served / f"source{self.dir}/src")
        (self.dir / "prog").rename(served / "executable")
        (self.dir / "full/prog").rename(served / "debuginfo")

        class Handler(http.server.SimpleHTTPRequestHandler):
            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(
            ("127.0.0.1", 0), functools.partial(Handler, directory=self.dir / "www"))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        if b"libdebuginfod.so" not in (PREFIX / "bin/opannotate").read_bytes():
            self.skipTest("built without debuginfod")
        output = self.quietly("-s", env={
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1",
            "DEBUGINFOD_CACHE_PATH": str(self.dir / "cache")})
        self.assertGreater(samples_on(output, "hot in own"), 0)


@needs_disassembler
class Assembly(AnnotateCase):
    def listed(self, *options):
        return instructions(text for _, text in counted(self.quietly("-a", *options)))

    def objdump(self, *options):
        output = self.call("objdump", "-d", "--no-show-raw-insn", *options, "prog").stdout
        return instructions(output.splitlines())

    def test_the_text_is_that_of_objdump(self):
        self.profile()
        self.annotate("-s", "--objdump-params=-l", "-o", "out", "-i", "own")
        written, = (self.dir / "out").rglob("*.objdump")
        self.assertEqual(written, self.dir / f"out{self.dir}/prog.objdump")
        self.assertEqual(instructions(text for _, text in counted(written.read_text())),
                         self.objdump("--disassemble=own"))
        for syntax in "att", "intel":
            ours = self.listed("-i", "own,outer", f"--objdump-params=-M {syntax}")
            self.assertEqual(ours, self.objdump("-M", syntax, "--disassemble=own")
                             | self.objdump("-M", syntax, "--disassemble=outer"))
            self.assertRegex("\n".join(ours.values()), "(?s)<own>.*<clock@plt>|<clock@plt>.*<own>")

    def test_every_sample_is_shown_even_when_stripped(self):
        for flags in [], ["-s"], ["-s", "-fno-asynchronous-unwind-tables"]:
            with self.subTest(flags):
                self.compile(*flags)
                self.record()
                output = self.quietly("-a")
                self.assertEqual(samples_on(output, ""), sum(self.totals().values()))
                theirs = self.objdump()
                for address, text in instructions(t for n, t in counted(output) if n).items():
                    self.assertEqual(text.split()[0], theirs[address].split()[0])

    def test_functions_without_names_are_branch_targets(self):
        self.compile("-s")
        self.record()
        self.assertRegex(self.quietly("-a"), r"(?s)\A(?=.*\t(?:call|bl)\s+\w+ <(prog\+0x\w+)>).*<\1>: /\*")

    def test_the_default_puts_each_instruction_under_its_line(self):
        self.profile()
        text, checked = None, {}
        for _, line in counted(self.quietly("-i", "own,outer")):
            if not (found := instructions([line])):
                text = line
            checked.update(dict.fromkeys(found, text))
        places = self.call("addr2line", "-s", "-e", "prog", *map(hex, checked)).stdout.splitlines()
        self.assertGreater(len(places), 10)
        for text, place in zip(checked.values(), places):
            name, line = re.match(r"(.*):(\d+)", place).groups()
            self.assertEqual(text, (self.dir / "src" / name).read_text().splitlines()[int(line) - 1])

    def test_the_default_needs_no_debug_data(self):
        self.compile()
        self.record()
        result = self.annotate("-t", "10")
        self.assertEqual(result.stderr.count("has no debug data"), 1)
        self.assertIn("<own>: /* own total:", result.stdout)
        self.assertNotIn("<main>:", result.stdout)


class Options(Case):
    def test_mistakes(self):
        for options, saying in [(["--objdump-params=--reloc"], "--reloc has no meaning"),
                                (["--objdump-params=-M"], "needs a value"),
                                (["-M", "intel"], "--objdump-params"),
                                (["--asembly"], "did you mean --assembly")]:
            with self.subTest(options):
                self.refused("opannotate", *options, saying=saying)
