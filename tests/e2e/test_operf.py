"""operf and opimport."""
import fcntl
import os
import pty
import re
import resource
import signal
import sys
import termios

from collecting import CLOCK, CollectorCase, split, tally_plugin
from harness import needs_root

SUMMARY = r"operf: (\d+) samples?, 0 lost, [\d.]+ k?B in (.+); next: (opreport .*)"

# Prints the name of each signal that it gets, until SIGUSR1.
LISTENER = """
import signal
wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR1:
    print(signal.Signals(number).name, flush=True)
print("done", flush=True)
"""


class Profile(CollectorCase):
    def check_split(self, **user):
        result = self.call("operf", "-e", CLOCK, split(), 3, 2, **user)
        summary = re.fullmatch(SUMMARY, result.stderr.splitlines()[-1])
        self.assertEqual(summary.groups()[1:], ("oprofile_data", "opreport -l"))
        self.assertEqual(int(summary[1]), self.samples(**user))
        self.assertGreater(int(summary[1]), 4500)
        self.assert_split(**user)

    @needs_root
    def test_split_as_root(self):
        self.check_split()

    def test_split_as_an_ordinary_user(self):
        self.check_split(unprivileged=True)

    def test_the_default_rate_is_997_hz(self):
        operf = self.piped("operf", "sh", "-c", "echo ready; read line; exit 0")
        self.read_until(operf.stdout.fileno(), "ready")
        status = self.call("opcontrol", "--session-dir=oprofile_data", "--status").stdout
        self.assertRegex(status, r"Event 0: (cpu-clock|cycles):997hz:")
        self.finish(operf)

    def test_perfs_options_get_advice_that_works(self):
        for option in ("-F99", "--count=5"):
            advice = self.refused("operf", option, "true", saying="part of the event").stderr
            self.call("operf", *advice.split()[-2:], "true")
        self.refused("operf", "-o", "perf.data", "true", saying="--session-dir")

    def test_running_out_of_descriptors_anywhere_names_the_limit(self):
        for limit in range(7, 16, 2):
            self.refused("prlimit", f"--nofile={limit}", "operf", "true",
                         saying=f"RLIMIT_NOFILE is {limit}.*ulimit -n")

    def test_separate_is_spelt_as_for_the_daemon(self):
        self.call("operf", "--separate=thread,cpu", split(), 0.1)
        self.assertLessEqual({"tid", "cpu"}, self.report()["rows"][0].keys())

    def test_the_next_command_can_be_pasted(self):
        result = self.call("operf", "-d", "it's $here", split(), 0.1)
        command = re.fullmatch(SUMMARY, result.stderr.splitlines()[-1])[3]
        self.assertIn("leaf_sixty", self.call("sh", "-c", command).stdout)

    def test_a_run_makes_the_last_one_previous_unless_it_appends(self):
        def run(*options):
            errors = self.call("operf", *options, split(), 0.1).stderr
            return int(re.search(SUMMARY, errors)[1])

        run()
        second, third, fourth = run(), run(), run("--append")
        self.assertEqual(self.samples("session:previous"), second)
        self.assertEqual(self.samples(), third + fourth)

    def test_a_process_is_followed_until_it_ends(self):
        target = self.spinner(unprivileged=True)
        operf = self.piped("operf", "--pid", target.pid, unprivileged=True)
        self.read_until(operf.stderr.fileno(), "profiling")
        self.spin(target, 0.25)  # of 100 samples, leaf_thirty now and then gets the most
        target.kill()
        self.assertRegex(self.finish(operf), SUMMARY)
        self.assertEqual(self.report("-l")["rows"][0]["symbol"], "leaf_sixty")

    def test_sigint_ends_the_profile_and_spares_the_process(self):
        target = self.spinner()
        operf = self.piped("operf", "-p", target.pid,
                           preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
        self.read_until(operf.stderr.fileno(), f"kill -INT {operf.pid}")
        self.spin(target)
        operf.send_signal(signal.SIGINT)
        self.assertRegex(self.finish(operf), SUMMARY)
        self.assertIsNone(target.poll())
        self.assertGreater(self.samples(), 50)

    @needs_root
    def test_the_whole_system_is_profiled_while_a_command_runs(self):
        other = self.spinner()
        operf = self.piped("operf", "--system-wide", "sh", "-c", "echo ready; read line; exit 3")
        self.read_until(operf.stdout.fileno(), "ready")
        self.spin(other)
        self.finish(operf, status=3)
        self.assertGreater(self.samples(f"image:{split()}"), 50)

    def test_opcontrol_works_on_a_run(self):
        def control(action):
            return self.call("opcontrol", "--session-dir=oprofile_data", action).stdout

        operf = self.piped("operf", "--sync-interval=1h", tally_plugin(), "sh", "-c",
                           f"{split()} 0.1; echo ready; read line; exit 4")
        self.read_until(operf.stdout.fileno(), "ready")
        control("--dump")
        self.assertGreater(self.samples(), 50)
        control("--attach=tally")
        self.assertRegex(control("--status"),
                         f"(?s)^Daemon running: pid {operf.pid}\n.*Feature tally: attached")
        self.refused("operf", "true", saying=f"in use by another collector, pid {operf.pid}")
        control("--shutdown")
        self.assertIsNone(operf.poll())
        self.assertRegex(self.finish(operf, status=4), SUMMARY)

    def test_obsolete_options_get_a_notice(self):
        errors = self.call("operf", "-l", "-k", "/boot/vmlinux", "-t", "-c", "-g", "true").stderr
        self.assertIn("ignoring --lazy-conversion", errors)
        self.assertIn("ignoring --vmlinux", errors)

    def test_mistakes_are_named_before_anything_runs(self):
        command = ("--", "touch", "ran")
        for arguments, saying in [
                ((), "nothing to profile"),
                (("--calgraph", *command), "did you mean --callgraph"),
                (("-e", "cpu-clok", *command), "cpu-clock"),
                (("-x", "taly", tally_plugin(), *command), "did you mean 'tally'"),
                (("-x", "tally:refuse", tally_plugin(), *command), "refusing, as asked"),
                (("--pid=", *command), "names no target"),
                (("--pid=abc", *command), "--pid: 'abc' is not a whole number"),
                (("--pid=4194304", *command), "there is no process 4194304"),
                (("--pid", os.getpid(), "-s", *command), "only one of"),
                (("--cgroup=/no/such", *command), "there is no cgroup /no/such"),
                (("--image=nowhere", *command), "cannot find the image nowhere")]:
            with self.subTest(arguments):
                self.refused("operf", *arguments, saying=saying)
                self.assertEqual(os.listdir(self.dir), [])


class Command(CollectorCase):
    def test_exit_status_and_death_are_passed_on(self):
        self.call("operf", "sh", "-c", "exit 42", status=42)
        for number in signal.SIGKILL, signal.SIGTERM, signal.SIGPIPE:
            result = self.call("operf", "sh", "-c", f"kill -{number} $$", status=-number)
            self.assertRegex(result.stderr, SUMMARY)

    def test_exit_status_survives_an_ignored_sigchld(self):
        self.call("operf", "false", status=1,
                  preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))

    def test_options_after_the_command_are_its_own(self):
        self.assertEqual(self.call("operf", "-t", "echo", "-g", "--", "--help", "").stdout,
                         "-g -- --help \n")

    def test_features_say_nothing_of_a_command_that_never_ran(self):
        result = self.call("operf", "-x", "gpu", "-x", "mem:heap", "no-such-command", status=127)
        self.assertNotIn("no program", result.stderr)

    def test_a_command_that_cannot_run_leaves_the_sessions_alone(self):
        for _ in range(2):
            self.call("operf", split(), 0.02)
        before = self.sessions("oprofile_data")
        (self.dir / "plain").write_text("#!/bin/sh\n")
        (self.dir / "dos").write_text("#!/bin/sh\r\n")
        (self.dir / "dos").chmod(0o755)
        for command, status, saying in [("no-such-command", 127, "not in PATH"),
                                        ("dos", 127, "did you mean ./dos"),
                                        ("./dos", 127, "interpreter is missing"),
                                        ("./plain", 126, "Permission denied")]:
            with self.subTest(command):
                errors = self.call("operf", command, status=status).stderr
                self.assertIn(saying, errors.splitlines()[-1])
                self.assertEqual(self.sessions("oprofile_data"), before)

    @needs_root
    def test_a_session_that_cannot_be_rotated_stops_the_run_before_it_begins(self):
        self.call("operf", "true", unprivileged=True)
        self.call("operf", "true")
        self.call("operf", "true", unprivileged=True)
        self.refused("operf", "touch", "ran", unprivileged=True, saying="another user recorded")
        self.assertFalse((self.dir / "ran").exists())

    def test_the_command_inherits_what_it_would_without_operf(self):
        def unusual():
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_NOFILE,
                               (200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
            os.dup2(1, 9)
            os.close(0)

        for command in (("grep", "-E", "^(SigBlk|SigIgn|Umask|Cpus_allowed)", "/proc/self/status"),
                        ("cat", "/proc/self/limits"), ("ls", "/proc/self/fd"), ("env",)):
            with self.subTest(command):
                plain, profiled = (self.call(*prefix, *command, preexec_fn=unusual,
                                             close_fds=False).stdout for prefix in ((), ("operf",)))
                self.assertEqual(profiled, plain)

    def test_signals_are_passed_on(self):
        operf = self.piped("operf", sys.executable, "-c", LISTENER)
        self.read_until(operf.stdout.fileno(), "ready")
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT:
            operf.send_signal(number)
            self.read_until(operf.stdout.fileno(), number.name)
        operf.send_signal(signal.SIGUSR1)
        self.assertRegex(self.finish(operf), SUMMARY)

    def test_a_file_size_limit_is_an_error(self):
        self.refused("operf", split(), 0.05, saying="File too large",
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16)))


class Terminal(CollectorCase):
    def on_terminal(self, *command):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        return ours, self.spawn(*command, stdin=theirs, stdout=theirs, stderr=theirs,
                                env={"TERM": "xterm"}, start_new_session=True,
                                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))

    def test_progress_is_shown_beside_the_commands_prompt(self):
        terminal, operf = self.on_terminal("operf", "sh", "-c", "printf 'name? '; read name")
        shown = self.read_until(terminal, "lost]\x1b8")
        self.assertRegex(shown, r"\x1b7\x1b\[\d+G +\[operf: [\d.]+ s, \d+ samples?, 0 lost\]\x1b8")
        os.write(terminal, b"me\n")
        shown += self.read_until(terminal, "opreport -l")
        self.assertNotIn("\r\x1b[K", shown)
        self.assertRegex(shown, r"\x1b\[K" + SUMMARY)
        self.assertEqual(operf.wait(), 0)

    def test_a_pipe_gets_no_progress(self):
        self.assertNotIn("\x1b", self.call("operf", "sleep", 0.4, env={"TERM": "xterm"}).stderr)

    def test_ctrl_c_reaches_the_command_once(self):
        terminal, operf = self.on_terminal("operf", sys.executable, "-c", LISTENER)
        self.read_until(terminal, "ready")
        # With operf held, a second SIGINT could not merge into the first.
        self.pause(operf)
        os.write(terminal, b"\x03")
        self.read_until(terminal, "SIGINT")
        operf.send_signal(signal.SIGCONT)
        operf.send_signal(signal.SIGUSR1)
        self.assertNotIn("SIGINT", self.read_until(terminal, "done"))
        self.assertEqual(operf.wait(), 0)


class Features(CollectorCase):
    def test_every_spelling_works_in_every_command(self):
        for command in "operf", "oprofiled", "opcontrol", "opimport":
            with self.subTest(command):
                for option in "--list-ext-opt", "--list-feature":
                    self.assertRegex(self.call(command, option, tally_plugin()).stdout,
                                     r"(?m)^tally +Imports lists of counts$")
                for option in "--ext-help=tally", "--feature-help=tally":
                    self.assertIn("but 'refuse'", self.call(command, option, tally_plugin()).stdout)
                self.assertIn("--session-dir", self.call(command, "--help").stdout)
                self.assertRegex(self.call(command, "--version").stdout, f"^{command}: opscope ")
        for spelling in (("-x", "tally:a,b"), ("--ext-feature=tally:a,b",),
                         ("--feature-handler", "tally:a,b"),
                         ("--ext-opt", "tally", "--ext-val", "a,b")):
            with self.subTest(spelling):
                self.assertIn("started with <a,b>",
                              self.call("operf", tally_plugin(), *spelling, "true").stderr)
        self.refused("operf", "--ext-val", "a", "true", saying="must follow its own --ext-opt")


class Import(CollectorCase):
    def setUp(self):
        super().setUp()
        (self.dir / "one").write_text("tally\nalpha 3\nbeta 1\n")
        (self.dir / "two").write_text("tally\nalpha 10\n")

    def counts(self, *arguments):
        return {row["symbol"]: row["samples"] for row in self.report("-l", *arguments)["rows"]}

    def test_files_add_up_to_a_new_session(self):
        errors = self.call("opimport", tally_plugin(), "one", "two").stderr
        self.assertRegex(errors, "14 samples, 0 lost, .* next: opreport -l\n$")
        self.call("opimport", tally_plugin(), "one")
        self.call("opimport", tally_plugin(), "--append", "one")
        self.assertEqual(self.counts("session:previous"), {"alpha": 13, "beta": 1})
        self.assertEqual(self.counts(), {"alpha": 6, "beta": 2})

    def test_a_failed_import_leaves_the_sessions_as_they_were(self):
        (self.dir / "damaged").write_text("tally\nalpha 1\nbeta\n")
        (self.dir / "prose").write_text("Not a profile.\n")
        self.refused("opimport", "prose", saying="no feature recognises prose")
        self.assertFalse((self.dir / "oprofile_data").exists())
        for _ in range(2):
            self.call("opimport", tally_plugin(), "one")
        before = self.sessions("oprofile_data")
        for file, saying in [("damaged", "cannot import damaged: a line has no count"),
                             ("prose", "no feature recognises prose"),
                             ("absent", "cannot read absent")]:
            with self.subTest(file):
                self.refused("opimport", tally_plugin(), "two", file, saying=saying)
                self.assertEqual(self.sessions("oprofile_data"), before)
        self.refused("opimport", tally_plugin(), "two", saying="File too large",
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16)))
        self.assertEqual(self.sessions("oprofile_data"), before)
