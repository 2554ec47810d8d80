"""The project's own tools: quickstart, the layer checker and the test runner."""
import os
import re
import shutil
import sys

import harness


class Tree(harness.Case):
    def write(self, name, text=""):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path


class Quickstart(Tree):
    """A copy of the script, on a PATH where the package tools are mocks and nothing builds."""

    def setUp(self):
        super().setUp()
        shutil.copy(harness.SOURCE / "quickstart", self.dir)
        self.mock("id", "echo 0")
        self.mock("apt-get", 'echo "apt-get $*" >&2')
        self.mock("dpkg-query", 'shift 3; printf "%s installed\\n" "$@" | '
                                "sed -e /^check/d -e '/^libdw-dev/s/installed/not-installed/'")
        self.mock("autoreconf", "echo no autotools here; exit 1")
        for name in "bash cat dirname env grep mkdir readlink sed tail".split():
            (self.dir / "mocks" / name).symlink_to(shutil.which(name))

    def mock(self, name, script):
        self.write(f"mocks/{name}", f"#!/bin/sh\n{script}\n")

    def output(self, *arguments):
        return self.call("./quickstart", *arguments, status=1,
                         env={"PATH": str(self.dir / "mocks")}).stderr

    def test_names_what_is_missing_and_then_installs_only_that(self):
        self.assertRegex(self.output(), r"\Aquickstart: installing libdw-dev\napt-get .* update\n"
                                        r"apt-get .* install -y \S+ libdw-dev\n")

    def test_check_wants_the_test_packages_too(self):
        self.assertIn("installing libdw-dev check\n", self.output("--check"))

    def test_check_goes_on_without_the_viewers(self):
        self.mock("clickhouse-server", "")
        self.assertIn("there is no npm to fetch speedscope with", self.output("--check"))
        for name in "rm", "timeout":
            (self.dir / "mocks" / name).symlink_to(shutil.which(name))
        self.mock("npm", "exit 1")
        errors = self.output("--check")
        self.assertIn("npm could not fetch speedscope", errors)
        self.assertIn("no autotools here", errors)

    def test_leaves_apt_alone_when_nothing_is_missing(self):
        self.mock("dpkg-query", 'shift 3; printf "%s installed\\n" "$@"')
        self.assertNotIn("apt-get", self.output())

    def test_an_ordinary_user_goes_through_sudo(self):
        self.mock("id", "echo 1000")
        self.assertIn("as root, run: apt-get install libdw-dev\n", self.output())
        self.mock("sudo", 'echo "sudo $*" >&2')
        self.assertRegex(self.output(), r"(?m)^sudo .* install .* libdw-dev$")

    def test_stops_when_apt_fails(self):
        self.mock("apt-get", "exit 100")
        self.assertRegex(self.output(), r"apt-get failed.*: libdw-dev\n\Z")

    def test_elsewhere_it_lists_all_that_configure_asks_for(self):
        (self.dir / "mocks/apt-get").unlink()
        listed = re.search("equivalents of: (.*)", self.output())[1].split()
        required = re.findall(r"(?m)^OP_REQUIRE.*\[(.*)\]\)$",
                              (harness.SOURCE / "configure.ac").read_text())
        self.assertIn("libpopt-dev", required)
        self.assertEqual(set(required) - set(listed), set())

    def test_a_failed_build_shows_its_cause(self):
        self.assertRegex(self.output(), r"no autotools here\nquickstart: 'autoreconf.* failed")

    def test_a_build_folder_that_is_not_writable_installs_nothing(self):
        (self.dir / "build-quickstart").mkdir(0o555)
        errors = self.call("./quickstart", status=1, unprivileged=True,
                           env={"PATH": str(self.dir / "mocks")}).stderr
        self.assertRegex(errors, r"\Aquickstart: cannot write to .*build-quickstart; .*\n\Z")

    def test_a_mistyped_option_installs_nothing(self):
        self.assertRegex(self.output("--chek"), r"\Aquickstart: unknown option --chek.*\n\Z")


class Layers(Tree):
    def setUp(self):
        super().setUp()
        for name in ("libop/log.h libop/include/opscope/ext.h libdb/db.h libimage/image.h "
                     "daemon/loop.h libpp/pp.h utils/cli.h ext/builtin.h ext/one/one.h "
                     "ext/gpu/local.mk").split():
            self.write(name)
        self.write("daemon/ring.c", "void drain(void)\n")
        self.write("doc/architecture.md", "| Drain | `daemon/ring.c` | `drain` | |\n")

    def check(self, status):
        return self.call(sys.executable, harness.SOURCE / "tests/lint/layers.py", ".",
                         status=status).stderr

    def test_includes_that_point_down_pass(self):
        self.write("utils/a.c", '#include "daemon/loop.h"\n#include "ext/builtin.h"\n')
        self.write("daemon/a.c", '#include <stdio.h>\n#include "libdb/db.h"\n')
        self.write("ext/one/a.c", '#include <opscope/ext.h>\n#include "one.h"\n')
        self.write("ext/builtin.c", '#include "ext/one/one.h"\n')
        self.assertEqual(self.check(0), "")

    def test_a_planted_include_fails(self):
        for source, include in [
            ("libop/a.c", '"libdb/db.h"'),
            ("libdb/a.h", '"libimage/image.h"'),
            ("daemon/a.c", '"libpp/pp.h"'),
            ("libpp/a.c", "<daemon/loop.h>"),
            ("libpp/deep/a.c", '"../../utils/cli.h"'),
            ("daemon/a.c", '"ext/builtin.h"'),
            ("utils/a.c", '"ext/one/one.h"'),
            ("ext/one/a.c", '"libop/log.h"'),
            ("ext/one/a.c", "<opscope/../../log.h>"),
            ("ext/two/a.c", '"../one/one.h"'),
            ("libopagent/a.c", '"libop/log.h"'),
            ("libop/include/opscope/a.h", '"libop/log.h"'),
            ("doc/examples/a.c", '"libop/log.h"'),
        ]:
            with self.subTest(source=source, include=include):
                planted = self.write(source, f"\n #  include {include}\n")
                self.addCleanup(planted.unlink, missing_ok=True)
                self.assertRegex(self.check(1), rf"\A{source}:2: includes .*\n\Z")
                planted.unlink()

    def test_a_features_name_outside_its_folder_fails(self):
        self.write("ext/gpu/a.c", "int gpu_time;\n")
        self.write("libpp/a.c", "\nint gpu_time;\n")
        self.assertRegex(self.check(1), r"\Alibpp/a.c:2: names the feature gpu.*\n\Z")

    def test_a_step_that_the_code_lacks_fails(self):
        self.write("daemon/ring.c", "void renamed(void)\n")
        self.assertIn("daemon/ring.c has no function drain", self.check(1))

    def test_a_new_folder_must_be_given_a_place(self):
        self.write("libnew/a.c")
        self.assertIn("libnew/a.c: its folder is in no layer", self.check(1))


class Runner(Tree):
    MIXED = """
import unittest
class Mixed(unittest.TestCase):
    def test_good(self): pass
    def test_bad(self):
        for i in range(3):
            with self.subTest(i): self.fail("as planned")
    @unittest.skip("needs a moon")
    def test_skipped(self): pass
"""

    def run_tests(self, *arguments, status):
        shutil.copy(harness.SOURCE / "tests/run.py", self.dir)
        return self.call(sys.executable, "run.py", "--prefix", os.devnull, *arguments,
                         status=status).stdout

    def unit_program(self, tap, status):
        self.write("unit/test_c.c")
        return self.write("test_c", f"#!/bin/sh\necho '{tap}' >$CK_TAP_LOG_FILE_NAME\n"
                                    f"exit {status}\n")

    def test_counts_cases_of_both_kinds_and_gives_reasons(self):
        self.write("e2e/test_mixed.py", self.MIXED)
        program = self.unit_program("ok 1 - c.c:all:one: Passed\nnot ok 2 - c.c:all:two: no\n"
                                    "not ok 3 - c.c:all:three: skipped: needs a sun", 1)
        output = self.run_tests("--programs", program, status=1)
        self.assertEqual(output.splitlines()[-1], "2 passed, 2 failed, 2 skipped")
        for words in ("as planned", "test_skipped: needs a moon", "test_c.three: needs a sun"):
            self.assertIn(words, output)

    def test_runs_one_test(self):
        self.write("e2e/test_mixed.py", self.MIXED)
        self.assertIn("\n1 passed, 0 failed, 0 skipped\n",
                      self.run_tests("--only", "mixed:good", status=0))
        self.assertIn("it ran no test", self.run_tests("--only", "mixed:nothing", status=1))

    def test_a_file_that_does_not_run_to_its_end_fails(self):
        self.write("e2e/test_broken.py", "import no_such_module")
        self.write("e2e/test_gone.py", "import os; os._exit(0)")
        self.write("unit/test_unlisted.c")
        program = self.unit_program("ok 1 - c.c:all:one: Passed", 23)
        self.assertIn("\n1 passed, 4 failed, 0 skipped\n",
                      self.run_tests("--programs", program, status=1))
