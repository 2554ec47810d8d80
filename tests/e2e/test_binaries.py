"""Neither damaged, huge nor countless binaries bring the collector down."""
import os
import pathlib
import random
import re
import struct
import subprocess

from collecting import CollectorCase, total
from harness import build

FAST = "cpu-clock:250000"
PAYLOAD = "-DPAYLOAD", "-shared", "-fPIC", "-nostdlib", "-Wl,--build-id"


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def sections(path):
    """Each section's offset and size, as readelf has them."""
    found = re.findall(r"\] (\S+) +\S+ +[0-9a-f]+ ([0-9a-f]+) ([0-9a-f]+)",
                       output_of("readelf", "-SW", path))
    return {name: (int(offset, 16), int(size, 16)) for name, offset, size in found}


def entry_of(path):
    return re.search(r"<payload> \(File Offset: (0x\w+)",
                     output_of("objdump", "-F", "--disassemble=payload", path))[1]


def mutate(content, region, dice):
    """Overwrites a few fields with values that lie at the edges, or anywhere."""
    content, (start, size) = bytearray(content), region
    for _ in range(dice.randint(1, 6)):
        width = dice.choice([1, 1, 2, 4, 8])
        top = 1 << 8 * width
        value = dice.choice([0, 1, top - 1, top // 2, top // 2 - 1, len(content) % top,
                             dice.randrange(top), dice.randrange(64)])
        at = start + dice.randrange(size // width) * width
        content[at:at + width] = value.to_bytes(width, "little")
    return content


class Binaries(CollectorCase):
    def damage(self, library, names):
        """Runs damaged copies of a library, and then a whole one. The seeds are fixed."""
        content = library.read_bytes()
        segments_at, sections_at = struct.unpack_from("<QQ", content, 32)
        nr_segments, _, nr_sections = struct.unpack_from("<HHH", content, 56)
        regions = {"header": (0, 64), "segments": (segments_at, 56 * nr_segments),
                   "sections": (sections_at, 64 * nr_sections), **sections(library)}
        copies = []
        for name in names:
            for seed in range(int(os.environ.get("OPSCOPE_TEST_MUTANTS", 30))):
                copies.append(f"mutant-{name}-{seed}")
                dice = random.Random(copies[-1])
                (self.dir / copies[-1]).write_bytes(mutate(content, regions[name], dice))
        notices = self.call("operf", "-g", "-e", FAST, build("mapper.c"), entry_of(library),
                            *copies, *[library] * 50).stderr
        self.assertNotIn("is left without", notices)

        rows = self.report("-l")["rows"]
        sampled = {row["image"] for row in rows if "/mutant-" in row["image"]}
        self.assertGreater(len(sampled), 0.6 * len(copies))
        self.assertGreater(total(rows, "symbol", image=str(library))["inner"], 50)
        self.assertRegex(self.call("opreport", "--format=folded", f"lib-image:{library}").stdout,
                         r";main;payload;middle\S*;inner ")

    def test_damaged_headers_and_symbols(self):
        self.damage(build("mapper.c", *PAYLOAD),
                    ["header", "segments", "sections", ".symtab", ".strtab", ".dynsym", ".dynamic",
                     ".shstrtab", ".note.gnu.build-id"])

    def test_damaged_eh_frame(self):
        self.damage(build("mapper.c", *PAYLOAD), [".eh_frame", ".eh_frame_hdr"])

    def test_damaged_debug_frame(self):
        library = build("mapper.c", *PAYLOAD, "-fno-asynchronous-unwind-tables",
                        "-fno-unwind-tables")
        self.damage(library, [".debug_frame", "sections"])

    def huge_library(self):
        """Has 200,000 symbols, 60 MB of their names, and a hole that makes it 2 GiB."""
        (self.dir / "many.s").write_text(f"""
            .macro one
            .type {"x" * 300}\\@, %function
            {"x" * 300}\\@: nop
            .size {"x" * 300}\\@, 1
            .endm
            .rept 200000
            one
            .endr
            .section .note.GNU-stack, "", %progbits\n""")
        library = build("mapper.c", *PAYLOAD, self.dir / "many.s", "-g0")
        self.addCleanup(library.unlink)
        os.truncate(library, 2 << 30)
        return library

    def cost_of(self, pid):
        """The descriptors and private kilobytes of the daemon and its children, once it is idle."""
        for _ in range(2):
            self.control("--dump")
        proc = pathlib.Path(f"/proc/{pid}")
        children = [child for listed in proc.glob("task/*/children")
                    for child in listed.read_text().split()]
        memory = sum(int(size) for member in [pid, *children] for size in re.findall(
            r"RssAnon:\s*(\d+)", pathlib.Path(f"/proc/{member}/status").read_text()))
        return len(list((proc / "fd").iterdir())), memory

    def churn(self, shell, daemon, huge):
        def run(library, files):
            shell.stdin.write(f"{build('mapper.c')} {entry_of(library)} {files}; echo $?\n")
            shell.stdin.flush()
            self.assertEqual(shell.stdout.readline(), "0\n")
            return self.cost_of(daemon.pid)

        small = build("mapper.c", *PAYLOAD)
        content = small.read_bytes()
        costs = [run(small, small), run(huge, " ".join([str(huge)] * 20))]
        for turn in range(4):
            for number in range(500):
                (self.dir / f"small-{turn}-{number}").write_bytes(
                    content + f"{turn} {number}".encode())
            costs.append(run(small, f"small-{turn}-*"))
            self.call("sh", "-c", "rm small-*")
        return costs

    def test_a_huge_binary_and_then_thousands_of_small_ones(self):
        huge = self.huge_library()
        for options in ([], ["--callgraph=32"]):
            with self.subTest(options):
                shell = self.piped("sh")
                daemon = self.daemon(f"--pid={shell.pid}", f"--event={FAST}", *options)
                descriptors, memory = zip(*self.churn(shell, daemon, huge))
                is_sanitized = "libasan" in pathlib.Path(f"/proc/{daemon.pid}/maps").read_text()
                self.control("--shutdown")

                named = total(self.report("-l")["rows"], "image", symbol="inner")
                self.assertGreater(named[str(huge)], 20)
                self.assertGreater(len(named), 1200)
                self.assertLess(max(descriptors), descriptors[0] + 10, descriptors)
                if not is_sanitized:  # which keeps what is freed
                    self.assertLess(max(memory), memory[0] + 24000, memory)
                    self.assertLess(memory[-1], max(memory[:-2]) + 4000, memory)
                self.control("--reset")
