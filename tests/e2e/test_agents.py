"""Agents and their rings, through a feature made for the purpose: pings.c and pinger.c."""
import os
import pathlib
import re
import signal

import harness
from collecting import CollectorCase, total
from test_plugin import pkg_config, plugin


def pinger():
    return harness.build("pinger.c", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls",
                         *pkg_config("--cflags"), *pkg_config("--libs-only-L"), "-lopscope-agent")


class Case(CollectorCase):
    def setUp(self):
        super().setUp()
        self.path = f"--ext-path={plugin('pings.c')}"

    def pings(self, *spec):
        return total(self.report("-l", *spec)["rows"], "symbol", event="pings")

    def losses(self):
        return total(self.report()["losses"], "cause", "count")


class Commands(Case):
    def profile(self, script, *options, feature="pings", **more):
        return self.call("operf", self.path, "-x", feature, *options, pinger(), input=script,
                         **more)

    def test_every_record_arrives_with_its_text_and_stack(self):
        self.profile("plain 1000\nthreads 500\nfork 300\n")
        self.assertEqual(self.pings(), {"plain": 1000, "threads": 2000, "fork": 600})
        folded = self.call("opreport", "--format=folded", "event:pings").stdout
        self.assertIn("pinger;ping_often;plain 1000\n", folded)

    def test_a_whole_stack_arrives(self):
        self.profile("whole 100\n")
        folded = self.call("opreport", "--format=folded", "event:pings").stdout
        self.assertRegex(folded, r"pinger;(.*;)?main;ping_often;whole 100\n")

    def test_threads_can_be_separated(self):
        self.profile("fork 300\n", "--separate-thread")
        folded = self.call("opreport", "--format=folded", "--merge=all", "event:pings").stdout
        self.assertIn(";ping_often;fork 600\n", folded)

    def test_records_outlive_a_crash_in_the_middle_of_one(self):
        for verb in "unfinished", "headless":
            self.profile(f"plain 10\n{verb} 20\ncrash 0\n", status=-signal.SIGKILL)
            self.assertEqual(self.pings(), {"plain": 10, verb: 20})
            self.assertEqual(self.losses(), {"unfinished": 1})

    def test_a_flood_is_all_either_counted_or_admitted(self):
        self.profile("threads 300000\n")
        self.assertEqual(sum(self.pings().values()) + self.losses()["agent overflow"], 1200000)

    def test_a_lossless_ring_loses_nothing(self):
        self.profile("threads 100000\n", feature="pings:lossless")
        self.assertEqual(self.pings(), {"threads": 400000})

    def test_texts_that_were_forgotten_are_sent_again(self):
        self.profile("varied 20000\n", feature="pings:lossless")
        found = self.pings()
        self.assertNotIn("?", found)
        self.assertEqual(sum(found.values()), 20000)

    def test_the_command_gets_the_variables_of_attached_features_only(self):
        script = ("sh", "-c", "echo $PINGS $PINGS_LIST ${OPSCOPE_COLLECTOR+led}")
        env = {"PINGS_LIST": "theirs"}
        self.assertEqual(self.call("operf", self.path, "-x", "pings", *script, env=env).stdout,
                         "awake ours:theirs led\n")
        self.assertEqual(self.call("operf", self.path, *script, env=env).stdout, "theirs\n")


class Dormant(Case):
    def start(self, **more):
        lines = self.control("--print-env=pings", self.path).stdout.splitlines()
        program = self.piped(pinger(), env=dict(line.split("=", 1) for line in lines), **more)
        self.ask(program, "early 1")
        return program

    def ask(self, program, line):
        print(line, file=program.stdin, flush=True)
        return int(program.stdout.readline())

    def watch(self, program, *options):
        return self.daemon(f"--pid={program.pid}", self.path, *options)

    def await_agents(self, count, *programs):
        def is_there():
            for program in programs:
                self.ask(program, "early 1")
            found = re.search(r"Agents: (\d+) awake, (\d+)", self.control("--status").stdout)
            return found and int(found[1]) + int(found[2]) == count
        self.wait_for(is_there, "the agents")

    def test_only_what_is_done_while_attached_counts(self):
        program = self.start()
        daemon = self.watch(program)
        self.await_agents(1, program)
        for _ in range(5):
            self.assertEqual(self.ask(program, "before 10"), 0)
            self.control("--attach=pings")
            self.assertEqual(self.ask(program, "during 10"), 10)
            self.control("--detach=pings")
        self.control("--dump")
        self.assertEqual(self.pings(), {"during": 50})
        self.assertIn("started 5, detached 5, ended 0, gaps 0", self.control("--status").stdout)
        for process in (program, daemon):
            maps = pathlib.Path(f"/proc/{process.pid}/maps").read_text()
            self.assertEqual(maps.count("opscope-agent"), 2 if process is program else 1)

    def test_a_record_that_a_detach_cuts_short_is_not_called_malformed(self):
        program = self.start()
        self.watch(program)
        self.await_agents(1, program)
        for line in "unfinished 0", "headless 0", "unfinished 5", "headless 5":
            self.control("--attach=pings")
            self.ask(program, line)
            self.control("--detach=pings")
        self.control("--dump")
        self.assertEqual(self.pings(), {"unfinished": 5, "headless": 5})
        self.assertEqual((self.losses()["unfinished"], self.losses()["malformed"]), (4, 0))

    def test_a_program_outlives_one_daemon_and_finds_the_next(self):
        program = self.start()
        daemon = self.watch(program, "--ext-feature=pings:lossless")
        self.await_agents(1, program)
        daemon.kill()
        daemon.wait()
        self.assertLess(self.ask(program, "orphaned 1000000"), 1000000)
        self.watch(program, "--ext-feature=pings")
        self.await_agents(1, program)
        self.ask(program, "again 100")
        self.control("--dump")
        self.assertEqual(self.pings()["again"], 100)

    def test_a_stopped_daemon_holds_nobody_up(self):
        program = self.start()
        daemon = self.watch(program, "--ext-feature=pings")
        self.await_agents(1, program)
        daemon.send_signal(signal.SIGSTOP)
        self.ask(program, "unheard 100000")
        daemon.send_signal(signal.SIGCONT)
        self.control("--dump")
        self.assertEqual(self.pings()["unheard"] + self.losses()["agent overflow"], 100000)
        self.assertIn("gaps 1", self.control("--status").stdout)

    def test_a_file_put_in_the_sockets_place_is_left_alone(self):
        program = self.start()
        self.watch(program, "--ext-feature=pings")
        self.await_agents(1, program)
        self.ask(program, "replace 100000")
        self.await_agents(1, program)
        self.assertEqual(self.ask(program, "after 10"), 10)
        self.assertEqual((self.dir / "victim").read_bytes(), b"")
        links = [os.readlink(fd) for fd in pathlib.Path(f"/proc/{program.pid}/fd").iterdir()]
        self.assertIn(str(self.dir / "victim"), links)

    def test_scribbling_on_one_ring_spoils_no_other(self):
        good, bad = self.start(), self.start(unprivileged=True)
        self.watch(good, "--ext-feature=pings")
        self.await_agents(2, good, bad)
        print("scribble 200000", file=bad.stdin, flush=True)
        self.ask(good, "good 10000")
        bad.stdout.readline()
        self.control("--dump")
        self.assertEqual(self.pings()["good"], 10000)
        self.assertGreater(self.losses()["malformed"], 0)
        self.control("--detach=pings")
        self.control("--attach=pings")
        self.ask(bad, "reformed 10")
        self.control("--dump")
        self.assertEqual(self.pings()["reformed"], 10)

    def test_the_variables_do_not_depend_on_how_the_folder_is_spelt(self):
        def address(folder):
            return self.call("opcontrol", f"--session-dir={folder}", "--print-env").stdout
        before = address("new/folder/")
        (self.dir / "new/folder").mkdir(parents=True)
        (self.dir / "link").symlink_to("new")
        self.assertEqual(address("./link/folder"), before)
        self.assertNotEqual(address("new"), before)
