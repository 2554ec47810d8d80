"""optop, by its keys and its pane in tmux, on a workload whose split is known."""
import os
import pathlib
import re
import shutil
import signal
import subprocess
import unittest

from harness import PREFIX, Case, build, needs

needs_optop = unittest.skipUnless((PREFIX / "bin/optop").exists(), "optop needs ncursesw")
FAST = "-i 100ms -w 10m"
CLOCK = "cpu-clock:4000hz:0:0:1"  # user space only, where the split holds


def percent_of(name, text):
    row = re.search(rf"^[ >]\s*([\d.]+) .*  {re.escape(name)}( |$)", text, re.M)
    return row and float(row[1])


def is_running(pid):
    try:
        return pathlib.Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


class TopCase(Case):
    def setUp(self):
        super().setUp()
        self.tmp = self.dir / "tmp"
        self.tmp.mkdir()
        self.env = {"TMPDIR": str(self.tmp), "NO_COLOR": ""}
        self.split = build("split.c")

    def assert_split(self, text):
        for name, share in ("leaf_sixty", 60), ("leaf_thirty", 30), ("leaf_ten", 10):
            self.assertAlmostEqual(percent_of(name, text), share, delta=9, msg=text)


@needs_optop
@needs("tmux")
class Screen(TopCase):
    def setUp(self):
        super().setUp()
        self.tmux("new-session", "-d", "-x", 100, "-y", 30, "-e", "PS1=ready:", "-e", "HISTFILE=",
                  "bash", "--norc", "--noediting")
        self.addCleanup(self.tmux, "kill-server")
        self.see("ready:")

    def tmux(self, *words):
        return self.call("tmux", "-u", "-f", "/dev/null", "-S", self.dir / "tmux", *words,
                         env=self.env).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def pane(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def see(self, *patterns, without=None):
        """Each pattern, in a pane that is not half drawn."""
        text = None

        def matches():
            nonlocal text
            text = self.pane()
            return (all(re.search(pattern, text, re.M) for pattern in patterns) and
                    not (without and re.search(without, text)) and self.pane() == text)

        try:
            self.wait_for(matches, patterns)
        except AssertionError as error:
            self.fail(f"{error}\n{text}")
        return text

    def start(self, arguments, before=""):
        """Gives optop's pid."""
        self.press(f"stty -g >modes; {before} sh -c 'echo $$ >pid; exec \"$@\"' - "
                   f"optop {FAST} {arguments}", "Enter")
        self.see("q quit")
        return int((self.dir / "pid").read_text())

    def assert_restored(self, status):
        self.see(r"ready:\s*\Z", without="q quit")
        self.press("echo status $?; stty -g | cmp - modes && echo same modes; echo", "Enter")
        self.see(f"status {status}\nsame modes$")
        self.assertEqual(self.tmux("display", "-p", "#{alternate_on}#{cursor_flag}"), "01\n")

    def test_from_applications_to_callers_and_back(self):
        self.start(f"-g -e {CLOCK} -e page-faults:1 {self.split} 0.4")
        text = self.see(r"\[ended\]", "^Applications", r"^>100\.0 .* split ", "^Symbols of split",
                        r"^cpu-clock \(1 of 2\)  last [\d.]+ s  \d+ samples  \d+/s  \d+ lost",
                        "leaf_ten")
        self.assert_split(text)
        self.assertIn("\x1b[36m", self.pane("-e"))
        self.press("Enter", "Enter")
        self.see(r"^Callers of leaf_sixty in split, [56]\d\.\d% of all", "^>.* via_inner ")
        self.press("Enter")
        self.see("^Callers of leaf_sixty < via_inner in", "^>.* via_outer ")
        self.press("Left", "Left", "Down")
        self.see("^Symbols of split", "^>.* leaf_thirty ")
        self.press("/", "F_TEq", "BSpace", "Enter")
        filtered = self.see(r"\[filter: F_TE\]", "^>.* leaf_ten ", without="leaf_sixty")
        self.assertEqual(percent_of("leaf_ten", filtered), percent_of("leaf_ten", text))
        self.press("Enter", "Enter")
        self.see("^Callers of leaf_ten < descend in", "^>.* worker ")
        self.press("Tab")
        self.see("^All symbols", "^>.* leaf_sixty +split +split$")
        self.press("/", "none such")
        self.see("Nothing matches the filter")
        self.press("Escape")
        self.see("leaf_sixty")
        self.press("e")
        self.see(r"^page-faults \(2 of 2\)")
        self.press("E", "?")
        self.see("^cpu-clock", "any key goes back")

        self.press("x")
        for width, height in (1, 1), (2, 40), (300, 2), (7, 5), (45, 18), (60, 12):
            self.tmux("resize-window", "-x", width, "-y", height)
            self.press("End", "PPage", "Home")
        self.see(r"^>.* leaf_sixty +split +split$", r"\A(.*\n){11}q quit")
        self.press("q")
        self.assert_restored(0)
        self.assertEqual(list(self.tmp.iterdir()), [])

    def test_a_daemon_that_stops_resets_and_restarts(self):
        def control(*words):
            self.call("opcontrol", "--session-dir=daemon", *words)

        def work():
            shell.stdin.write(f"{self.split} 0.05; echo\n")
            shell.stdin.flush()
            shell.stdout.readline()

        def start_daemon():
            control("--start", f"--pid={shell.pid}", f"--event={CLOCK}")

        shell = self.spawn("sh", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.addCleanup(self.call, "opcontrol", "--session-dir=daemon", "--shutdown", status=None)
        start_daemon()
        self.start("-l --filter=leaf_sixty -d daemon", before="NO_COLOR=1")
        work()
        self.see("^>.* leaf_sixty ")
        self.assertNotRegex(self.pane("-e"), r"\x1b\[3[0-8]")
        self.press("p", "Enter")
        self.see(r"\[paused\]", "No call stacks are recorded")
        control("--reset")
        self.press("Left")
        self.see("^>.* leaf_sixty ")
        self.press("p")
        self.see("^All symbols", without=r"paused|leaf_sixty  ")
        control("--stop")
        self.see(r"\[not sampling\]")
        control("--shutdown")
        self.see(r"\[not running\]")
        start_daemon()
        work()
        self.see("^optop  daemon in daemon", "^>.* leaf_sixty ")
        self.assertNotIn("routine", (self.dir / "daemon/samples/oprofiled.log").read_text())

        # No key waits for a daemon that hangs.
        daemon = int((self.dir / "daemon/lock").read_text())
        os.kill(daemon, signal.SIGSTOP)
        self.addCleanup(os.kill, daemon, signal.SIGCONT)
        self.press("p", "p", "Tab")
        self.see("^Applications")
        self.press("q")
        self.assert_restored(0)

    def test_suspending_and_signals(self):
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGABRT:
            self.press("ulimit -c 0; clear", "Enter")
            pid = self.start("sleep 600")
            if number == signal.SIGTERM:
                self.press("C-z")
                self.see("Stopped", r"ready:\s*\Z", without="q quit")
                self.press("fg", "Enter")
                self.see("q quit")
                self.press("Tab")
                self.see("^All symbols")
            os.kill(pid, number)
            self.assert_restored(128 + number)
            self.wait_for(lambda: not any(self.tmp.iterdir()), "the session to go")

    def test_a_collector_that_cannot_start(self):
        self.press("stty -g >modes; optop -e no_such_event true", "Enter")
        self.see("^operf: .*no_such_event")
        self.assert_restored(1)

    def test_odd_names_and_dumb_terminals(self):
        shutil.copy(self.split, self.dir / ("odd\x1b[2J\n\u202e" + "漢" * 30))
        (self.dir / "job").write_text(r"printf 'said\033[?25l\r\nmore\n'; exec ./odd* 0.05")
        self.start("sh job")
        self.see(r"^>.* odd\\x1b\[2J\\x0a\\xe2\\x80.*… +/", r"\\xae漢{30}")
        self.press("q")
        self.assert_restored(0)
        self.see(r"^said\\x1b\[\?25l\nmore$")
        self.press("TERM=dumb optop true", "Enter")
        self.see("cannot move its cursor; printing plain frames", r"^optop  \[ended\]  true")


@needs_optop
class Frames(TopCase):
    def test_without_a_terminal(self):
        result = self.call("optop", "-e", CLOCK, "-i", "1h", "-w", "1h", "sh", "-c",
                           f"{self.split} 0.4; echo said; exit 3", status=3, env=self.env)
        self.assertRegex(result.stderr, "not a terminal; printing plain frames")
        self.assertIn("said\n", result.stderr)
        self.assertNotIn("\x1b", result.stdout)
        self.assertGreater(percent_of("split", result.stdout), 90)
        self.assert_split(result.stdout)
        self.assertEqual(list(self.tmp.iterdir()), [])

    def test_old_samples_leave_and_a_kill_leaves_nothing(self):
        top = self.spawn("optop", "-bl", "-i", "100ms", "-w", "200ms", "sh", "-c",
                         f"echo $$ >pid; until [ -e seen ]; do {self.split} 0.1; done; exec sleep 600",
                         stdout=subprocess.PIPE, env=self.env)
        self.wait_for(lambda: "leaf_sixty" in top.stdout.readline(), "samples")
        (self.dir / "seen").touch()
        self.wait_for(lambda: "No recent samples" in top.stdout.readline(), "them to leave")
        top.kill()
        self.wait_for(lambda: not any(self.tmp.iterdir()), "the session to go")
        self.assertFalse(is_running(int((self.dir / "pid").read_text())))

    def test_refusals(self):
        for arguments, saying in (("-d nowhere", "no daemon is running in nowhere"),
                                  ("-d . -g", "--callgraph needs a command"),
                                  ("-d . true", "has its own target"),
                                  ("-w 0 true", "not a time from 100ms"),
                                  ("-n x true", "not a whole number"),
                                  ("-b --max-size=1k true", "--max-size")):
            self.refused("optop", *arguments.split(), saying=saying, env=self.env)
        self.call("optop", "-b", "./missing", status=127, env=self.env)
        self.assertEqual(list(self.tmp.iterdir()), [])
