"""The stack walker of libopscope-agent.a, against libgcc's unwinder and stacks of known depth."""
import functools
import platform
import re
import subprocess
import sys
import unittest

import harness
from test_plugin import pkg_config

TOO_DEEP, NO_RULES = 1, 2
LIBRARY = ("-shared", "-fPIC")
SOURCE_FLAGS = ("-D_GNU_SOURCE", f"-I{harness.SOURCE}", f"-I{harness.SOURCE}/libop/include")
known_machine = unittest.skipUnless(platform.machine() in ("x86_64", "aarch64"),
                                    "stacks are walked on x86-64 and arm64 only")


@functools.lru_cache(maxsize=None)
def agent_flags():
    return ("-g0", *pkg_config("--cflags"), *pkg_config("--libs-only-L"), "-lopscope-agent")


def build(source, *flags):
    return harness.build(source, *flags, *agent_flags())


@known_machine
class Walks(unittest.TestCase):
    def compared(self, *command, least, flags=()):
        """Every stack must be whole, and the same as libgcc's."""
        env = {**harness.ENV, "LD_PRELOAD": str(build("walk_compare.c", *LIBRARY, *flags))}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        walks, wrong, cut = map(int, re.findall(r"walks (\d+) wrong (\d+) cut (\d+)",
                                                done.stderr)[-1])
        self.assertEqual((wrong, cut), (0, 0))
        self.assertGreaterEqual(walks, least)
        return done.stdout

    def test_threads_signals_and_realigned_frames(self):
        self.compared(build("walk_shapes.c"), least=403)

    def test_a_loader_without_dl_find_object(self):
        self.compared(sys.executable, "-c", "import decimal", least=500,
                      flags=("-DOPA_NO_FIND_OBJECT", *SOURCE_FLAGS,
                             harness.SOURCE / "libopagent/walk_object.c"))

    def test_a_real_interpreter(self):
        self.compared(sys.executable, "-c", "import decimal, json", least=500)

    def test_another_library_at_the_same_address(self):
        for build_id in ("sha1", "none"):
            libraries = [build("walk_shapes.c", *LIBRARY, f"-DFRAME={size}",
                               f"-Wl,--build-id={build_id}") for size in (200, 400)]
            places = self.compared(build("walk_shapes.c"), "reload", *libraries * 3, least=6)
            self.assertLess(len(set(places.split()[-2:])), 2, "the address was not used again")

    def test_generated_code_and_deep_foreign_and_stray_stacks(self):
        lines = subprocess.check_output([build("walk_shapes.c"), "odd"], text=True).splitlines()
        found = {name: (int(depth), int(flags)) for name, depth, flags in map(str.split, lines)}
        self.assertEqual(found["direct"][1], 0)
        self.assertEqual(found["linked"], (found["direct"][0] + 1, 0))
        self.assertEqual(found["unlinked"], (1, NO_RULES))
        self.assertEqual(found["deep"], (2045, TOO_DEEP))
        # 501 of descend(), the coroutine, and libc's trampoline.
        self.assertEqual(found["coroutine"][0], 503)


class Emulated(unittest.TestCase):
    @harness.needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
    def test_arm64_with_signed_return_addresses(self):
        def cross(source, *flags):
            return harness.build(source, "-O1", "-g0", "-mbranch-protection=standard",
                                 "-fomit-frame-pointer", "-ffunction-sections", *SOURCE_FLAGS,
                                 *flags, compiler="aarch64-linux-gnu-gcc")

        # The ring is left out: nothing here calls opa_stack(). <dwarf.h> is the same everywhere.
        library = cross("walk_compare.c", *LIBRARY, "-idirafter", "/usr/include",
                        *sorted(harness.SOURCE.glob("libopagent/walk*.c")), "-Wl,--gc-sections",
                        f"-Wl,--version-script={harness.PROGRAMS}/walk_compare.map")
        done = subprocess.run(["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L",
                               "/usr/aarch64-linux-gnu", cross("walk_shapes.c", library)],
                              capture_output=True, text=True, check=True)
        self.assertRegex(done.stderr, r"walks 4\d\d wrong 0 cut 0")
