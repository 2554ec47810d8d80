"""Text reports on a pseudo-terminal, and the same reports in a pipe."""
import collections
import contextlib
import fcntl
import os
import re
import struct
import subprocess
import termios
import tty
import unicodedata

import made_session
from collecting import CLOCK
from harness import Case, build
from made_session import Commit

START = 1_700_000_000
LONG, WIDE = "long_" + "x" * 200, "関数" * 60
COLOUR = re.compile("\x1b\\[(?:1|31|32)?m")
SIDES = ("{", f"until:@{START + 50}", "}", "{", f"since:@{START + 50}", "}")


def width(line):
    return sum(0 if unicodedata.combining(each) else 1 + (unicodedata.east_asian_width(each) in "WF")
               for each in line)


def counts(long, wide):
    return collections.Counter({(b"/bin/app", (b"main", LONG.encode())): long,
                                ("/bin/端末e\u0301".encode(), (b"main", WIDE.encode())): wide,
                                (b"/bin/app", (b"main", b"\x1b[2J\x01\x05")): 10})


class Terminal(Case):
    def setUp(self):
        super().setUp()
        made_session.write(self.dir / "oprofile_data", [
            Commit(0, 0, START, START + 10, counts(900, 90)),
            Commit(1, 1, START + 100, START + 110, counts(90, 900))])

    def shown(self, *command, columns=80, status=0, **env):
        master, slave = os.openpty()
        self.addCleanup(os.close, master)
        tty.setraw(slave)
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        process = self.spawn(*command, stdout=slave, stderr=subprocess.DEVNULL,
                             env={"TERM": "xterm", "NO_COLOR": "", "COLUMNS": "", **env})
        os.close(slave)
        data = b""
        with contextlib.suppress(OSError):  # EIO, once the command has ended
            while chunk := os.read(master, 65536):
                data += chunk
        self.assertEqual(process.wait(), status)
        return data.decode()

    def assert_fits(self, *command, columns):
        text = self.shown(*command, columns=columns)
        self.assertRegex(text, COLOUR)
        text = COLOUR.sub("", text)
        self.assertNotRegex(text, "[\0-\t\x0b-\x1f]")
        self.assertLessEqual(max(map(width, text.splitlines())), columns, text)
        return text

    def test_every_report_fits_and_keeps_its_figures(self):
        for shape in ([], ["-l"], ["-c"], ["-d"], ["--view=tree"], ["--view=timeline"],
                      ["-l", "--changes", *SIDES], ["--view=tree", *SIDES]):
            piped = self.call("opreport", *shape).stdout
            for columns in (40, 81):
                with self.subTest(shape=shape, columns=columns):
                    text = self.assert_fits("opreport", *shape, columns=columns)
                    self.assertEqual(*(re.findall(r"\d+\.\d+", each) for each in (text, piped)))

    def test_names_are_cut_and_line_up(self):
        rows = self.assert_fits("opreport", "-ln", columns=80).splitlines()
        self.assertEqual({width(re.split(r"long_|関|\\x1b", row)[0]) for row in rows}, {50})
        self.assertEqual([row.endswith("...") for row in rows], [True, True, False])
        self.assertRegex(self.assert_fits("opreport", "-c", columns=80), r"xx\.\.\. \[self\]\n")
        self.assertRegex(self.assert_fits("opreport", "-l", columns=50), r"\n {4}long_x{38}\.\.\.\n")
        self.assertIn(LONG, "".join(self.assert_fits("opreport", "-lf", columns=80).split()))
        self.assertEqual(max(map(width, self.shown("opreport", "-ln", COLUMNS="100", NO_COLOR="1")
                                 .splitlines())), 100)

    def test_a_wide_view_folds_and_stays_under_its_titles(self):
        lines = self.assert_fits("opreport", "--view=timeline:100s", columns=30).splitlines()
        title = next(line for line in lines if re.search(r"\bsamples\b", line))
        ends = {match.end() for line in lines if (match := re.search(r" 1000\b", line))
                and "count" not in line}
        self.assertIn(title.index("samples") + len("samples"), ends, lines)

    def test_colour_marks_what_matters_and_can_be_refused(self):
        text = self.shown("opreport", "-l")
        self.assertEqual(re.findall("\x1b\\[31m(\\d+)", text), ["990", "990"])
        for env in ({"NO_COLOR": "1"}, {"TERM": "dumb"}):
            self.assertEqual(self.shown("opreport", "-l", **env), COLOUR.sub("", text))
        changes = self.shown("opreport", "-l", "--changes", *SIDES, columns=120)
        self.assertRegex(changes, "\x1b\\[32m-90.* long_")
        self.assertRegex(changes, "\x1b\\[31m\\+900.* 関")

    def test_pipes_files_and_other_formats_are_left_alone(self):
        piped = self.call("opreport", "-l").stdout
        self.assertIn(f" {LONG}\n", piped)
        self.assertEqual(self.call("opreport", "-l", env={"COLUMNS": "30", "LC_ALL": "C",
                                                          "TERM": "xterm"}).stdout, piped)
        self.shown("opreport", "-l", "-o", "out")
        self.assertEqual((self.dir / "out").read_text(), piped)
        self.assertEqual(self.shown("opreport", "--format=folded"),
                         self.call("opreport", "--format=folded").stdout)
        self.assertEqual(self.shown("opreport", "--format=pprof", status=1), "")

    def test_annotations_wrap_beside_the_margin(self):
        self.call("operf", "-e", f"{CLOCK}:0:0:1", build("nested_inlines.c"))
        words = ("opannotate", "--source", "lib-image:nested_inlines")
        text = self.assert_fits(*words, columns=60)
        self.assertRegex(text, r"\n {15}:/\* Spins in .*\n {16}\w")
        self.assertEqual("".join(text.split()), "".join(self.call(*words).stdout.split()))
