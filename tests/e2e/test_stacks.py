"""Whole call stacks, from ordinary binaries, for an ordinary user."""
import collections
import functools
import re

from collecting import CLOCK, CollectorCase, split
from harness import PROGRAMS, SCRATCH, WORKLOADS, build, needs, needs_root

POINTERS = "-fno-omit-frame-pointer"
NO_TABLES = "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"
# libc's own functions have names only where its debug file is installed.
START = r"_start;([^;]+;){1,2}main;run;"
CUT = r"\[truncated\];"


def stacks(*flags):
    return build("stacks.c", PROGRAMS / "stacks_middle.c", "-fno-builtin", *flags)


@functools.lru_cache(maxsize=None)
def with_middle(*flags):
    return build("stacks.c", build("stacks_middle.c", "-c", *flags, name="middle.o"))


class StackCase(CollectorCase):
    def profile(self, *arguments, unprivileged=True):
        """Each stack, without its program, with its weight."""
        self.call("operf", "-g", "-e", CLOCK, *arguments, unprivileged=unprivileged)
        result = collections.Counter()
        for line in self.call("opreport", "--format=folded").stdout.splitlines():
            stack, weight = line.partition(";")[2].rsplit(" ", 1)
            result[stack] += int(weight)
        return result

    def assert_most(self, found, pattern, share=0.9):
        matching = sum(weight for stack, weight in found.items() if re.fullmatch(pattern, stack))
        self.assertGreater(matching, share * sum(found.values()), found.most_common(4))


class Shapes(StackCase):
    def test_split(self):
        found = self.profile(split(), 0.3, 2)
        self.assert_most(found, r"(_start;.*;main|[^;[]+;[^;]+);worker;(via_outer;via_inner;leaf_sixty|"
                                r"via_outer;leaf_thirty|(descend;){21}leaf_ten)")

    @needs("ld.gold", "ld.lld", "ld.mold")
    def test_every_linker_agrees(self):
        for flags in (["-fuse-ld=gold"], ["-fuse-ld=lld"], ["-fuse-ld=mold"], ["-no-pie"],
                      ["-static"], ["-static-pie"], ["-Wl,--no-eh-frame-hdr"]):
            with self.subTest(flags):
                self.assert_most(self.profile(stacks(*flags), "deep", 3),
                                 START + "deep;deep;deep;leaf")

    def test_a_realigned_frame(self):
        self.assert_most(self.profile(stacks(), "realigned", 100), START + "realigned;leaf")

    def test_through_libc_and_back(self):
        self.assert_most(self.profile(stacks(), "callback"), START + "([^;]+;)+compare;leaf")

    def test_the_vdso(self):
        self.assert_most(self.profile(stacks(), "vdso"), START + "calls_out(;.*)?", 0.97)

    @needs("ld.lld")
    def test_calls_through_the_plt(self):
        for flags in [], ["-fcf-protection", "-Wl,-z,ibtplt"], ["-fuse-ld=lld"]:
            with self.subTest(flags):
                found = self.profile(stacks(*flags), "plt")
                self.assert_most(found, START + "calls_out(;.*)?", 0.97)

    @needs_root
    def test_kernel_and_user_parts_join(self):
        found = self.profile("dd", "if=/dev/zero", "of=/dev/null", "bs=64k", "count=100000",
                             unprivileged=False)
        self.assert_most(found, r"[^[].*;__libc_start_main;.*read;.*vfs_read(;.*)?", 0.3)


class Tables(StackCase):
    def test_rules_only_in_debug_frame(self):
        self.assert_most(self.profile(with_middle(*NO_TABLES), "middle"), START + "middle;leaf")

    def test_no_rules_but_a_frame_pointer(self):
        self.assert_most(self.profile(with_middle(*NO_TABLES, "-g0", POINTERS), "middle"),
                         START + "middle;leaf")

    def test_neither_is_admitted(self):
        self.assert_most(self.profile(with_middle(*NO_TABLES, "-g0"), "middle"), CUT + "middle;leaf")

    def test_a_deleted_binary(self):
        program = self.dir / "gone"
        program.write_bytes(stacks().read_bytes())
        program.chmod(0o755)
        found = self.profile("sh", "-c", "./gone deep 1 600 & sleep 0.2; rm gone; wait")
        self.assert_most(found, START + "deep;leaf")


class Signals(StackCase):
    def test_a_handler(self):
        self.assert_most(self.profile(stacks(), "signal"), START + "interrupted;[^;]+;inner_handler;leaf")

    def test_a_nested_handler(self):
        self.assert_most(self.profile(stacks(), "nested"),
                         START + "interrupted;[^;]+;outer_handler;interrupted;[^;]+;inner_handler;leaf",
                         0.8)

    def test_another_stack_is_admitted(self):
        self.assert_most(self.profile(stacks(), "other-stack"),
                         CUT + "interrupted;[^;]+;inner_handler;leaf")


class Depth(StackCase):
    def test_a_cut_stack_has_true_inner_frames_and_a_mark(self):
        self.assert_most(self.profile(stacks(), "deep", 100), CUT + "(deep;){62,66}leaf")

    def test_the_size_of_the_copy(self):
        self.assert_most(self.profile("--stack-size=4k", stacks(), "deep", 10), CUT + "(deep;){4,5}leaf")
        self.assert_most(self.profile(stacks(), "deep", 50),
                         START + "(deep;){50}leaf")
        self.refused("operf", "--stack-size=1m", "true", saying="'1m' is not a size from 64 to 64k")

    def test_the_kernels_chain_goes_on_where_the_copy_ends(self):
        self.assert_most(self.profile(stacks(POINTERS), "deep", 100),
                         r"([^;[]+;)+main;run;(deep;){100}leaf")

    def test_a_chain_that_would_skip_a_frame_is_not_believed(self):
        program = build("stacks.c", POINTERS, build("stacks_middle.c", "-c", name="middle.o"))
        self.assert_most(self.profile("--stack-size=64", program, "middle"), CUT + "middle;leaf")

    @needs_root
    def test_copies_shrink_with_the_rings(self):
        result = self.call("prlimit", "--memlock=0", "setpriv", "--reuid=64124", "--regid=64124",
                           "--clear-groups", "operf", "-g", stacks(), "deep", 3)
        self.assertRegex(result.stderr, "using buffers of .* and stack copies of 8k")
        self.assertRegex(self.call("opreport", "--format=folded").stdout, START + "deep;deep;deep;leaf")

    def test_frame_pointers_alone(self):
        self.assert_most(self.profile("--unwind=fp", stacks(POINTERS, "-O0"), "deep", 3),
                         r"([^;[]+;)+main;run;deep;deep;deep;leaf")
        self.assert_most(self.profile("--unwind=fp", stacks(), "deep", 3), CUT + ".*leaf")
        self.refused("operf", "--unwind=lbr", "true", saying="not one of dwarf.fp")

    def test_the_daemon_keeps_to_its_depth(self):
        target = self.spawn(stacks(), "deep", 10, 60000)
        self.control("--start", f"--pid={target.pid}", f"--event={CLOCK}", "--callgraph=4")
        self.addCleanup(self.control, "--shutdown")
        self.wait_for(lambda: self.control("--dump") and re.search(
            r"^stacks;\[truncated\];(deep;){4}leaf \d+$",
            self.call("opreport", "--format=folded", status=None).stdout, re.M), "a stack")


class Cost(StackCase):
    def size(self):
        return sum(path.stat().st_size for path in self.dir.glob("oprofile_data/samples/current/*"))

    def test_ten_times_as_long_is_barely_larger(self):
        """In one window each: how many a run has would depend on the machine's load."""
        self.profile("--sync-interval=1h", stacks(), "deep", 20, 200)
        short = self.size()
        self.profile("--sync-interval=1h", stacks(), "deep", 20, 2000)
        self.assertLess(self.size(), 2 * short)


class RealPrograms(StackCase):
    @needs("/usr/bin/python3")
    def test_python(self):
        script = self.dir / "interp.py"
        script.write_bytes((WORKLOADS / "interp.py").read_bytes())
        self.assert_most(self.profile("/usr/bin/python3", script, 1), ".*;Py_BytesMain;.*", 0.99)

    @needs("openssl")
    def test_openssl(self):
        """Hand-written assembly, with frames found through any register."""
        found = self.profile("openssl", "speed", "-seconds", 1, "-bytes", 1024, "-evp", "chacha20")
        self.assert_most(found, r"[^[].*", 0.97)

    @needs("go")
    def test_go_with_and_without_its_tables(self):
        """Its collector and its growing stacks run on another stack."""
        for flags in [], ["-ldflags=-s -w"]:
            with self.subTest(flags):
                self.call("go", "build", *flags, "-o", "work", WORKLOADS / "work.go",
                          env={"GOCACHE": str(SCRATCH / "go"), "GOPATH": str(SCRATCH / "gopath"),
                               "CGO_ENABLED": "0"})
                found = self.profile("./work", "1s")
                self.assert_most(found,
                                 r"runtime\.(goexit|mstart|clone|rt0_go|mcall)(\.abi0)?;.*", 0.95)

    def test_a_build(self):
        found = self.profile("sh", WORKLOADS / "churn.sh", 8, unprivileged=False)
        self.assert_most(found, r"[^[].*", 0.95)
