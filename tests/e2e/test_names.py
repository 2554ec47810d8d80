"""Samples get the name of the code that ran, or none, however the binary was made or treated."""
import shutil
import subprocess

from harness import PROGRAMS, Case, build, needs, needs_root, shares

IN_ORDER = "-fno-toplevel-reorder"


class Names(Case):
    def profile(self, *command, **more):
        self.call("operf", "-e", "cpu-clock:250000", "--", *command, **more)
        return self.report("-l", **more)["rows"]

    def symbols_in(self, image, rows):
        """The shares of an image's own samples, by symbol."""
        own = [row for row in rows if row["image"].startswith(str(image))]
        self.assertGreater(sum(row["samples"] for row in own), 20, rows)
        return shares(own, "symbol")

    def assert_hot(self, symbol, image, rows):
        found = self.symbols_in(image, rows)
        self.assertGreater(found[symbol], 90, found)

    def copy(self, *flags, name="hotspot"):
        return shutil.copy(build("hotspot.c", *flags), self.dir / name)

    def linked_by(self, linker):
        if subprocess.run(["gcc", f"-fuse-ld={linker}", "-Wl,--version"],
                          capture_output=True).returncode:
            self.skipTest(f"gcc cannot link with {linker}")
        for mode in ("-pie", "-no-pie"):
            with self.subTest(mode):
                program = build("hotspot.c", "-DWHOLE", f"-fuse-ld={linker}", mode)
                self.assert_hot("spin", program, self.profile(program, "spin"))

    def test_linked_by_bfd(self):
        self.linked_by("bfd")

    def test_linked_by_gold(self):
        self.linked_by("gold")

    def test_linked_by_lld(self):
        self.linked_by("lld")

    def test_linked_by_mold(self):
        self.linked_by("mold")

    def test_an_ordinary_user_gets_names(self):
        program = build("hotspot.c", "-DWHOLE", "-static")
        self.assert_hot("spin", program, self.profile(program, "spin", unprivileged=True))

    def test_stripped_code_is_not_charged_to_its_neighbours(self):
        library = build("hotspot.c", "-DLIBRARY", "-shared", "-fPIC", "-s", IN_ORDER)
        self.assert_hot(None, library, self.profile(build("hotspot.c", library), "spin"))

    def test_a_debug_file_is_used_only_if_it_matches(self):
        program = self.copy("-DWHOLE")
        self.call("objcopy", "--only-keep-debug", program, "hotspot.debug")
        self.call("objcopy", "--strip-all", "--add-gnu-debuglink=hotspot.debug", program)
        self.assert_hot("spin", program, self.profile(program, "spin"))
        self.copy("-DWHOLE", "-DSPIN=other", name="hotspot.debug")
        self.assert_hot(None, program, self.profile(program, "spin"))

    def test_a_debug_file_is_found_by_build_id(self):
        flags = "-DWHOLE", "-Wl,--build-id=0xab12345678"
        (self.dir / "debug/.build-id/ab").mkdir(parents=True)
        self.copy(*flags, name="debug/.build-id/ab/12345678.debug")
        self.call("chmod", "-R", "a+rX", "debug")
        program = build("hotspot.c", *flags, "-s")
        rows = self.profile(program, "spin", env={"OPSCOPE_DEBUG_PATH": str(self.dir / "debug")})
        self.assert_hot("spin", program, rows)

    def test_plt_stubs_have_names(self):
        library = build("hotspot.c", "-DLIBRARY", "-shared", "-fPIC")
        program = build("hotspot.c", library)
        found = self.symbols_in(program, self.profile(program, "call"))
        self.assertIn("before@plt", found)

    def test_the_vdso_has_names(self):
        rows = self.profile(build("hotspot.c", "-DWHOLE"), "clock")
        # Some kernels export a jump to code without a symbol, which must borrow no other name.
        for symbol in self.symbols_in("[vdso]", rows):
            self.assertRegex(symbol or "clock_gettime", "clock_gettime$")

    def assert_shown_as(self, pattern, program, mangling):
        self.assertRegex(self.call("nm", program).stdout, mangling)
        (symbol, _), = self.symbols_in(program, self.profile(program)).most_common(1)
        self.assertRegex(symbol, pattern)

    @needs("g++")
    def test_cxx_names_are_demangled(self):
        self.assert_shown_as(r"^geo::grid<long>::sum\(int\) const$",
                             build("mangled.cpp", compiler="g++"), "_ZNK3geo4gridIlE3sumEi")

    @needs("rustc")
    def test_rust_names_are_demangled(self):
        manglings = {"_(ZN|R).*area": [], "_R.*area": ["-Csymbol-mangling-version=v0"]}
        for mangling, flags in manglings.items():
            with self.subTest(flags):
                self.call("rustc", "-O", *flags, PROGRAMS / "mangled.rs")
                self.assert_shown_as("^<mangled::Square as mangled::Shape>::area$",
                                     self.dir / "mangled", mangling)

    def test_a_whole_report_outlasts_programs_libraries_and_debug_files(self):
        library = self.copy("-DLIBRARY", "-shared", "-fPIC", name="libhot.so")
        self.call("objcopy", "--only-keep-debug", library, "libhot.debug")
        self.call("objcopy", "--strip-all", "--add-gnu-debuglink=libhot.debug", library)
        program = self.copy(library)
        self.call("operf", "-g", program, "spin")
        self.call("rm", program, library, "libhot.debug")
        self.assert_hot("spin", library, self.report("-l")["rows"])
        self.assertIn(";main;after;spin ", self.call("opreport", "--format=folded").stdout)

    def test_names_outlast_the_binary(self):
        program = self.copy("-DWHOLE")
        self.profile(program, "spin")
        self.call("rm", program)
        self.assert_hot("spin", program, self.report("-l")["rows"])

    def test_a_running_binary_is_deleted(self):
        program = self.copy("-DWHOLE")
        self.assert_hot("spin", program, self.profile(program, "spin", "rm hotspot"))

    def test_a_running_binary_is_replaced(self):
        program = self.copy("-DWHOLE")
        self.copy("-DWHOLE", "-DSPIN=other", name="next")
        self.assert_hot("spin", program, self.profile(program, "spin", "mv next hotspot"))

    def test_programs_that_share_a_build_id_or_have_none(self):
        ids = {"one": "0xab12345678", "two": "0xab12345678", "six": "none"}
        for name, build_id in ids.items():
            self.copy("-DWHOLE", f"-DSPIN={name}", f"-Wl,--build-id={build_id}", name=name)
        rows = self.profile("sh", "-c", "./one spin; ./two spin; ./six spin")
        for name in ids:
            self.assert_hot(name, self.dir / name, rows)

    @needs_root
    @needs("dd")
    def test_kernel_code_has_names(self):
        with open("/proc/kallsyms") as symbols:
            listed = {words[2] for words in map(str.split, symbols) if int(words[0], 16)}
        if not listed:
            self.skipTest("the kernel withholds its addresses")
        rows = self.profile("dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100")
        found = self.symbols_in("[kernel]", rows)
        self.assertGreater(sum(found[name] for name in found if name in listed), 90, found)
        self.assertRegex(str(found.most_common(3)), "chacha|random")
