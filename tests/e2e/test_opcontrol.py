"""opcontrol and oprofiled."""
import contextlib
import fcntl
import os
import pathlib
import re
import select
import signal
import socket
import threading

from collecting import CLOCK, CollectorCase, split, tally_plugin
from harness import needs_root


class DaemonCase(CollectorCase):
    unprivileged = False

    def setUp(self):
        super().setUp()
        self.session = self.dir / "session"
        self.user = {"unprivileged": self.unprivileged}
        self.target = self.spinner(**self.user)
        self.pid = f"--pid={self.target.pid}"
        self.addCleanup(self.kill_daemon)

    @property
    def where(self):
        return f"--session-dir={self.session}"

    def kill_daemon(self):
        """Kills whoever holds this test's lock, and waits until it is gone."""
        with contextlib.suppress(FileNotFoundError), open(self.session / "lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                process = os.pidfd_open(int(lock.read()))
                signal.pidfd_send_signal(process, signal.SIGKILL)
                select.select([process], [], [])
                os.close(process)
        for log in self.session.glob("samples/oprofiled.log*"):
            self.assertNotRegex(log.read_text(), "Sanitizer|runtime error:")

    def control(self, *arguments, **more):
        return self.call("opcontrol", self.where, *arguments, **self.user, **more)

    def control_refused(self, *arguments, saying):
        return self.refused("opcontrol", self.where, *arguments, saying=saying, **self.user)

    def start(self, *arguments):
        return self.control("--start", self.pid, f"--event={CLOCK}", *arguments)

    def status(self):
        return self.control("--status").stdout

    def daemon_pid(self):
        return int(re.match(r"Daemon \w+: pid (\d+)\n", self.status())[1])

    def stored(self, *arguments):
        return self.samples(self.where, *arguments, **self.user)

    def daemonrc(self):
        return (self.session / "daemonrc").read_text()


class LifeAsAnOrdinaryUser(DaemonCase):
    unprivileged = True

    def test_split(self):
        self.control("--start", self.pid, "--event=cpu-clock:250000")
        self.spin(self.target, 2)
        self.control("--shutdown")
        self.assert_split(self.where, **self.user)

    def test_what_was_dumped_survives_sigkill_and_a_restart_adds_to_it(self):
        self.start("--sync-interval=1h")
        self.spin(self.target)
        self.control("--dump")
        dumped = self.stored()
        self.assertGreater(dumped, 50)
        self.assertIn(f"\nSamples: {dumped}\n", self.status())
        self.spin(self.target)
        self.kill_daemon()
        self.assertEqual(self.stored(), dumped)
        self.assertTrue((self.session / "control").is_socket())
        self.assertRegex(self.status(), "^Daemon not running\n")
        self.control("--start")
        self.spin(self.target)
        self.control("-h")
        self.assertGreater(self.stored(), dumped + 50)


@needs_root
class LifeAsRoot(LifeAsAnOrdinaryUser):
    unprivileged = False


class Actions(DaemonCase):
    def test_sampling_is_turned_on_and_off(self):
        self.control("--start-daemon", self.pid, "-e", CLOCK)
        pid = self.daemon_pid()
        self.spin(self.target)
        self.assertRegex(self.status(), f"(?s)^Daemon paused: pid {pid}\n.*\nSamples: 0\n")
        self.control("-s")
        self.assertRegex(self.status(), f"^Daemon running: pid {pid}\n")
        self.spin(self.target)
        self.control("-t")
        stopped = self.stored()
        self.assertGreater(stopped, 50)
        self.spin(self.target)
        self.control("--shutdown")
        self.assertEqual(self.stored(), stopped)
        self.assertFalse((self.session / "control").exists())

    def test_status_has_oprofiles_layout(self):
        self.control(self.pid, "-e", f"{CLOCK},page-faults:7:0:0:1", "-p", "kernel,thread", "-c", 8,
                     "-i", split(), "--cpu-buffer-size", 2000, "--sync-interval=1.5")
        settings = (f"Session-dir: {self.session}\n"
                    "Event 0: cpu-clock:1000000:0:1:1\n"
                    "Event 1: page-faults:7:0:0:1\n"
                    "Separate options: library kernel thread\n"
                    "vmlinux file: none\n"
                    f"Image filter: {split()}\n"
                    "Call-graph depth: 8\n"
                    "CPU buffer size: 2000\n"
                    "Sync interval: 1500ms\n"
                    f"Target: process {self.target.pid}\n")
        self.assertEqual(self.status(), "Daemon not running\n" + settings)
        self.control("--start")
        running = self.status().partition("\n")[2]
        if "Kernel samples: no" in running:
            settings = settings.replace("1000000:0:1:1", "1000000:0:0:1")
        self.assertEqual(running[:len(settings)], settings)

    def test_the_default_rate_is_99_hz(self):
        self.control("--start", self.pid)
        self.assertRegex(self.status(), r"Event 0: (cpu-clock|cycles):99hz:")

    def test_save_and_reset_with_and_without_a_daemon(self):
        self.start()
        self.spin(self.target)
        self.control("--save=first")
        first = self.stored("session:first")
        self.assertGreater(first, 50)
        self.control_refused("--save", "first", saying="first already exists")
        self.control_refused("--save=../out", saying="cannot save as")
        self.spin(self.target)
        self.control("--reset")
        self.assertFalse((self.session / "samples/current").exists())
        self.spin(self.target)
        total = int(re.search(r"\nSamples: (\d+)", self.status())[1])
        self.control("--shutdown")
        self.assertLess(self.stored(), total - first - 50)
        last = self.stored()
        self.control("--save=second")
        self.assertEqual(self.stored("session:second"), last)
        self.control("--start")
        self.spin(self.target)
        self.control("--shutdown")
        self.control("--reset")
        self.assertEqual(sorted(os.listdir(self.session / "samples")),
                         ["first", "oprofiled.log", "second"])

    def test_without_a_daemon_nothing_is_created(self):
        for action in "--dump", "--attach=tally", "--detach=tally":
            self.control_refused(action, saying="no daemon is running .* 'opcontrol --start'")
        self.control_refused("--save=x", saying="no samples to save")
        for action in "--stop", "--shutdown", "--deinit":
            self.assertIn("no daemon is running", self.control(action).stderr)
        self.control("--reset")
        self.assertRegex(self.status(), "(?s)^Daemon not running\n.*Target: whole system\n")
        self.assertEqual(os.listdir(self.dir), [])

    def test_starting_a_running_daemon(self):
        self.start()
        pid, saved = self.daemon_pid(), self.daemonrc()
        self.assertIn("already sampling", self.start().stderr)
        self.assertIn("already sampling", self.control("--start").stderr)
        self.control_refused("--start", "--callgraph=4",
                             saying="another --callgraph; run 'opcontrol --stop'")
        self.assertEqual((self.daemon_pid(), self.daemonrc()), (pid, saved))
        self.assertIn("applies after", self.control("--callgraph=4").stderr)
        self.assertIn("Call-graph depth: 0\n", self.status())
        self.control("--stop")
        self.assertIn("restarting", self.control("--start").stderr)
        self.assertNotEqual(self.daemon_pid(), pid)
        self.assertRegex(self.status(), "(?s)^Daemon running.*Call-graph depth: 4\n")

    def test_features_come_and_go_and_their_words_reach_the_client(self):
        self.assertIn("started with <early>", self.start(tally_plugin(), "-x", "tally:early").stderr)
        self.control("--detach=tally")
        self.assertIn("Feature tally:early: detached\n", self.status())
        self.control_refused("--attach=tally:refuse", saying="refusing, as asked")
        self.control_refused("--attach=taly", saying="did you mean 'tally'")
        self.assertRegex(self.control("--attach=tally:late").stderr,
                         "^opcontrol: .*started with <late>\n$")
        self.assertIn("Feature tally:late: attached\n", self.status())
        self.assertIn("tallies", self.control("--list-events").stdout)

    def test_a_plugin_can_be_attached_from_a_new_folder(self):
        self.start()
        self.control_refused("--attach=tally", saying="no feature 'tally'")
        self.control("--attach=tally", tally_plugin())
        self.assertIn("Feature tally: attached\n", self.status())
        self.assertNotIn("EXT_", self.daemonrc())

    def test_the_daemon_outlives_its_target(self):
        self.start()
        self.spin(self.target)
        self.target.kill()
        self.target.wait()
        self.control("--dump")
        self.assertIn(f"Target: process {self.target.pid} (ended)\n", self.status())
        self.assertGreater(self.stored(), 50)

    def test_a_long_path_works(self):
        self.session = self.dir.joinpath(*["a folder with a long name" * 8] * 4)
        self.start()
        self.spin(self.target)
        self.control("--shutdown")
        self.assertGreater(self.stored(), 50)

    def test_silent_and_many_clients_do_not_hold_the_daemon_up(self):
        self.start()
        for _ in range(100):
            silent = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            self.addCleanup(silent.close)
            silent.connect(str(self.session / "control"))
        for client in [self.piped("opcontrol", self.where, "--dump") for _ in range(8)]:
            self.finish(client)

    @needs_root
    def test_a_daemon_obeys_its_owner_and_root_alone(self):
        self.start()
        self.refused("opcontrol", self.where, "--stop", unprivileged=True, saying="another user's")
        self.session.chmod(0o755)
        (self.session / "control").chmod(0o666)
        self.refused("opcontrol", self.where, "--stop", unprivileged=True,
                     saying="belongs to user 0")
        self.assertRegex(self.status(), "^Daemon running")

        self.control("--shutdown")
        self.session = self.dir / "theirs"
        theirs = self.spinner(unprivileged=True)
        self.call("opcontrol", self.where, "--start", f"--pid={theirs.pid}", unprivileged=True)
        self.control("--stop")
        self.assertRegex(self.status(), "^Daemon paused")

    @needs_root
    def test_an_ordinary_user_is_told_of_pid(self):
        if int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 1:
            self.skipTest("anyone may profile this whole system")
        self.refused("opcontrol", self.where, "--start", unprivileged=True,
                     saying="perf_event_paranoid.*--pid")

    @needs_root
    def test_the_whole_system(self):
        self.control(self.pid)
        self.control("--start", "--system-wide", "-e", CLOCK, f"--image={split()}")
        self.spin(self.target)
        self.assertIn("Target: whole system\n", self.status())
        self.control("--shutdown")
        self.assertGreater(self.stored(), 50)
        self.assertIn("PID=0\nPID_STARTED=\n", self.daemonrc())


class Settings(DaemonCase):
    def test_each_setting_stays_until_it_is_given_again(self):
        self.control("--setup", "-e", "page-faults:3", "-e", CLOCK, "--separate=all", "--callgraph",
                     "-x", "tally", tally_plugin(), "--image", split())
        self.control("--event=task-clock:2000000", "--separate=cpu")
        self.assertRegex(self.status(), "(?s)Event 0: task-clock:2000000:0:1:1\n"
                         "Separate options: library kernel cpu\n.*depth: 4096\n.*Feature tally")
        self.control("--event=default", "--image=all", "-x", "none", "--ext-path=", "-c", 0,
                     "-p", "none")
        changed = self.status()
        (self.session / "daemonrc").unlink()
        self.assertEqual(changed, self.status())

    def test_only_settings_that_work_are_saved(self):
        self.control(self.pid, tally_plugin())
        saved = self.daemonrc()
        for arguments, saying in [
                (("--event=cpu-clok",), "cpu-clock"),
                (("--separate=threads",), "'threads' is none of"),
                (("--callgraph=5000",), "--callgraph: .* from 0 to 4096"),
                (("--sync-interval=soon",), "--sync-interval: 'soon' is not a time"),
                (("--cgroup=/no/such",), "there is no cgroup"),
                (("--ext-path=absent",), "cannot use absent"),
                (("--start", "-x", "tally:refuse"), "^oprofiled: .*refusing, as asked"),
                (("--dump", "--callgraph=3"), "--callgraph is a setting"),
                (("--dump", "--stop"), "cannot be combined"),
                (("start",), "'start' is not an option; write --start"),
                (("begin",), "'begin' is not an option; see"),
                (("--setup", "--dump"), "cannot be combined")]:
            with self.subTest(arguments):
                self.control_refused(*arguments, saying=saying)
                self.assertEqual(self.daemonrc(), saved)
        self.assertRegex(self.status(), "^Daemon not running")

    def test_a_recycled_pid_is_refused(self):
        self.control(self.pid)
        successor = self.spinner()
        (self.session / "daemonrc").write_text(
            re.sub(r"(?m)^PID=.*\nPID_STARTED=\d+", f"PID={successor.pid}\nPID_STARTED=1",
                   self.daemonrc()))
        self.control_refused("--start", saying=f"process {successor.pid}, .* has ended; choose")
        self.control("--start", f"--pid={successor.pid}")

    def test_a_thread_is_not_taken_for_a_process(self):
        done = threading.Event()
        thread = threading.Thread(target=done.wait)
        thread.start()
        self.addCleanup(done.set)
        self.control_refused(f"--pid={thread.native_id}", saying=f"give --pid={os.getpid()}")

    def test_a_damaged_daemonrc_does_not_keep_a_daemon_from_being_ended(self):
        self.start()
        (self.session / "daemonrc").write_text("\nCALLGRAPH=deep\n")
        self.assertIn("daemonrc:2: CALLGRAPH: 'deep'", self.control("--status").stderr)
        self.control("--shutdown")
        self.control_refused("--start", saying="daemonrc:2: CALLGRAPH: 'deep'")

    @needs_root
    def test_root_does_not_run_another_users_plugins(self):
        self.call("opcontrol", self.where, tally_plugin(), "-x", "tally", unprivileged=True)
        self.control_refused("--start", self.pid, saying="another user can change it")

    @needs_root
    def test_settings_that_root_saved_are_not_a_dead_end(self):
        self.call("opcontrol", self.where, "-e", CLOCK, unprivileged=True)
        self.control("--separate=cpu")
        self.refused("opcontrol", self.where, "--status", unprivileged=True,
                     saying="daemonrc.*another user saved it.*remove it")

    def test_a_report_before_the_first_dump_asks_for_one(self):
        self.start("--sync-interval=1h")
        self.refused("opreport", self.where, saying="'opcontrol --dump'")

    def test_obsolete_options_get_a_notice(self):
        self.assertIn("ignoring --init", self.control("--init").stderr)
        for option in ("--vmlinux=/boot/vmlinux", "--no-vmlinux", "--kernel-range=1,2",
                       "--buffer-size=9", "--buffer-watershed=9", "--xen=x", "--active-domains=1",
                       "--s390hwsampbufsize=1"):
            self.assertIn(f"ignoring {option.partition('=')[0]}: ", self.control(option).stderr)


class Oprofiled(DaemonCase):
    def foreground(self, *arguments):
        daemon = self.piped("oprofiled", "--foreground", self.where, self.pid, "-e", CLOCK,
                            *arguments)
        self.read_until(daemon.stderr.fileno(), f"started, pid {daemon.pid}")
        return daemon

    def test_a_clean_signal_stores_everything_and_exits_with_0(self):
        before = 0
        for number in signal.SIGTERM, signal.SIGINT:
            daemon = self.foreground("--sync-interval=1h")
            self.spin(self.target)
            daemon.send_signal(number)
            taken = int(re.search(r"ended after (\d+) samples, 0 lost", self.finish(daemon))[1])
            self.assertGreater(taken, 50)
            self.assertEqual(self.stored(), before + taken)
            before += taken

    def test_samples_are_stored_unasked(self):
        self.foreground("--sync-interval=50ms")
        self.spin(self.target)
        self.wait_for(lambda: "leaf_sixty" in self.call("opreport", self.where, "-l",
                                                        status=None).stdout, "a sync")

    def test_sighup_reopens_the_log(self):
        self.start()
        log = self.session / "samples/oprofiled.log"
        self.control("--dump")
        log.rename(f"{log}.1")
        os.kill(self.daemon_pid(), signal.SIGHUP)
        self.wait_for(log.exists, "a new log")
        self.control("--shutdown")
        self.assertRegex(log.read_text(), "^.* request: shutdown\n.* ended after 0 samples")

    def test_a_long_log_is_set_aside(self):
        log = self.session / "samples/oprofiled.log"
        self.call("oprofiled", self.where, self.pid, "--paused")
        self.control("--shutdown")
        os.truncate(log, 9 << 20)
        self.call("oprofiled", self.where, self.pid, "--paused")
        self.wait_for(log.with_suffix(".log.old").exists, "the old log")
        self.control("--shutdown")
        self.assertGreater(log.with_suffix(".log.old").stat().st_size, 9 << 20)
        self.assertRegex(log.read_text(), "^.* request: shutdown\n.* ended after 0 samples")

    def test_oprofiles_command_line(self):
        self.call("oprofiled", self.where, self.pid, "--separate-lib=1", "--separate-kernel=1",
                  "--separate-thread=1", "--separate-cpu=0", "--no-vmlinux", "--verbose=misc",
                  "--events=cpu-clock:60:0:250000:0:0:1,page-faults:0x2:1:9:0:0:1,")
        self.assertIn("Event 0: cpu-clock:250000:0:0:1\nEvent 1: page-faults:9:0:0:1\n"
                      "Separate options: library kernel thread\n", self.status())

    def test_it_detaches_from_all_that_it_inherited(self):
        ours, theirs = os.pipe()
        self.addCleanup(os.close, ours)
        self.call("oprofiled", "--session-dir=session", self.pid, pass_fds=[theirs])
        os.close(theirs)
        self.assertTrue(select.select([ours], [], [], 60)[0])
        pid = self.daemon_pid()
        self.assertEqual((os.getsid(pid), os.readlink(f"/proc/{pid}/cwd")), (pid, "/"))
        self.assertEqual((self.session / "lock").read_text(), f"{pid}\n")

    def test_a_second_daemon_is_refused(self):
        self.start()
        pid = self.daemon_pid()
        self.refused("oprofiled", self.where, self.pid, saying=f"another collector, pid {pid}")
        self.assertEqual(self.daemon_pid(), pid)

    def test_opcontrol_keeps_the_settings_of_a_daemon_that_it_did_not_launch(self):
        daemon = self.foreground("--paused")
        self.control_refused("--start", "--callgraph=2", saying="'opcontrol --shutdown' first")
        self.control("--start", self.pid)
        self.assertRegex(self.status(), f"^Daemon running: pid {daemon.pid}\n")
        self.assertFalse((self.session / "daemonrc").exists())
        self.control("--shutdown")
        self.assertEqual(daemon.poll(), 0)
