"""ocount, against perf stat and a program whose page faults are known."""
import csv
import os
import re
import signal
import time
from subprocess import DEVNULL, PIPE

from harness import Case, build, needs, needs_root

FIRST, EARLY, LATE, CHILD = 500, 1000, 2000, 4000  # the faults of each task of faulters.c
ALL = FIRST + EARLY + LATE + CHILD
OVERHEAD = 400  # loading, stacks, and copies after the fork
FAULTS = ("-b", "-e", "page-faults")


def rows(text):
    return list(csv.reader(text.splitlines()))


class Counting(Case):
    def assert_faults(self, count, known):
        self.assertIn(int(count), range(known, known + OVERHEAD))

    def start_faulters(self, **more):
        process = self.spawn(build("faulters.c"), stdin=PIPE, stdout=PIPE, **more)
        return process, int(process.stdout.readline())

    def attach(self, *arguments, **more):
        ocount = self.spawn("ocount", *FAULTS, *arguments, stdout=PIPE, stderr=PIPE, **more)
        self.assertTrue(any("Ctrl-C" in line for line in ocount.stderr))
        return ocount

    def let_fault(self, process):
        print(file=process.stdin, flush=True)
        self.assertEqual(process.stdout.readline(), "done\n")

    def result(self, ocount):
        output, errors = ocount.communicate(timeout=60)
        self.assertEqual((ocount.returncode, errors), (0, ""))
        return rows(output)


class Commands(Counting):
    def perf_stat(self, event, *command, **more):
        """None if perf does not count it."""
        result = self.call("perf", "stat", "-x,", "-e", event, *command, stdin=DEVNULL,
                           status=None, env={"HOME": str(self.dir)}, **more)
        counts = [int(row[0]) for row in rows(result.stderr) if row and row[0].isdigit()]
        return sum(counts) or None

    def count(self, event, *command, **more):
        result = self.call("ocount", "-b", "-e", event, *command, stdin=DEVNULL, **more)
        name, count, share = rows(result.stdout)[-1]
        self.assertEqual(name, event)
        return int(count), share, result.stderr

    @needs("perf")
    def test_page_faults_agree_with_perf_stat(self):
        for unprivileged in False, True:
            with self.subTest(unprivileged=unprivileged):
                count, share, _ = self.count("page-faults", build("faulters.c"),
                                             unprivileged=unprivileged)
                theirs = self.perf_stat("page-faults", build("faulters.c"),
                                        unprivileged=unprivileged)
                self.assert_faults(count, ALL)
                self.assertAlmostEqual(count, theirs, delta=ALL / 200)
                self.assertEqual(share, "100.00")

    @needs("perf")
    def test_instructions_agree_with_perf_stat(self):
        if not self.perf_stat("instructions", "true"):
            self.skipTest("'perf stat -e instructions true' counts nothing here")
        # On one CPU, so that perf does not scale up each kind of core of a hybrid.
        loop = ("sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done")
        pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})}
        count, _, _ = self.count("instructions::0:1", *loop, **pinned)
        self.assertAlmostEqual(count / self.perf_stat("instructions:u", *loop, **pinned), 1,
                               delta=0.05)

    def test_an_ordinary_user_is_told_what_is_left_out(self):
        with open("/proc/sys/kernel/perf_event_paranoid") as setting:
            if int(setting.read()) != 2:
                self.skipTest("needs kernel.perf_event_paranoid 2")
        result = self.call("ocount", "true", unprivileged=True)
        self.assertIn("in the kernel are left out", result.stderr)
        self.assertIn("for true in user space", result.stdout)
        self.assertNotIn("context-switches", result.stdout)
        for arguments in ("-e", "context-switches", "true"), ("-s", "-i", "100:1"):
            self.refused("ocount", *arguments, unprivileged=True, saying="paranoid is 2")

    def test_the_default_table(self):
        result = self.call("ocount", "--session-dir=unused", build("faulters.c"), stdin=DEVNULL)
        self.assertRegex(result.stdout, r"\n +Event +Count +% time counted\n")
        counts = dict(re.findall(r"(?m)^  (\S+) +(\d{1,3}(?:,\d{3})*) +[\d.]+$", result.stdout))
        if "software events instead" in result.stderr:
            self.assertIn("task-clock", counts)
            self.assert_faults(counts["page-faults"].replace(",", ""), ALL)
        else:
            self.assertEqual(list(counts), ["cycles"])
        self.assertEqual(os.listdir(self.dir), [])

    def test_it_ends_as_its_command_did(self):
        for script, status in ("exit 7", 7), ("kill -TERM $$", -signal.SIGTERM):
            result = self.call("ocount", *FAULTS, "sh", "-c", script, status=status)
            self.assertEqual(rows(result.stdout)[0][0], "page-faults")
        self.assertEqual(self.call("ocount", "./absent", status=127).stdout, "")

    def test_an_interrupt_is_passed_on_and_the_counts_are_printed(self):
        ocount = self.spawn("ocount", *FAULTS, build("faulters.c"), stdin=PIPE, stdout=PIPE,
                            stderr=DEVNULL,
                            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        ocount.stdout.readline()
        self.let_fault(ocount)
        ocount.send_signal(signal.SIGINT)
        self.assertEqual(ocount.wait(timeout=60), -signal.SIGINT)
        self.assert_faults(rows(ocount.stdout.read())[0][1], ALL)

    def test_intervals_add_up_in_the_output_file(self):
        path = self.dir / "counts"
        ocount = self.spawn("ocount", *FAULTS, "-i", "100", "-f", path, build("faulters.c"),
                            stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL)
        self.wait_for(lambda: path.exists() and path.read_text(), "an interval")
        ocount.communicate(timeout=60)
        lines = rows(path.read_text())
        self.assertGreaterEqual(len(lines), 4)
        self.assertEqual({row[0] for row in lines[::2]}, {"timestamp"})
        self.assertAlmostEqual(int(lines[-2][1]), time.time(), delta=120)
        self.assert_faults(sum(int(row[1]) for row in lines[1::2]), ALL)

    def test_the_last_interval_ends_the_command(self):
        result = self.call("ocount", *FAULTS, "--time-interval=70:2", "sleep", "600")
        self.assertEqual([row[0] for row in rows(result.stdout)], ["timestamp", "page-faults"] * 2)
        self.assertIn("rounded to 100 ms", result.stderr)

    def test_bad_input_is_refused_before_the_command_runs(self):
        run, kept = ("touch", "ran"), self.dir / "kept"
        kept.write_text("earlier counts")
        for arguments, saying in (
                ((), "nothing to count"),
                (("-s", *run), "only one of"),
                (("-c", *run), "needs --system-wide"),
                (("-t", *run), "needs --process-list"),
                (("-e", "page-fault", *run), "did you mean 'page-faults'"),
                (("-e", ",".join(["page-faults"] * 25), *run), "at most 24"),
                (("-i", "100:0", *run), "bad interval '100:0'"),
                (("-f", "absent/counts", *run), "cannot write to absent/counts"),
                (("-p", "12x"), "'12x' is no process"),
                (("-p", ""), "is empty"),
                (("-r", 2**31 - 1), "there is no thread"),
                (("-C", "8191"), "CPU 8191 is offline or absent")):
            with self.subTest(arguments):
                self.refused("ocount", "-f", kept, *arguments, saying=saying)
        self.assertEqual((os.listdir(self.dir), kept.read_text()), (["kept"], "earlier counts"))
        self.refused("ocount", "-f", "/dev/full", "true", saying="/dev/full: No space")


class Targets(Counting):
    def test_processes_with_their_threads_and_children_until_all_have_ended(self):
        processes = [self.start_faulters(unprivileged=True)[0] for _ in range(2)]
        ocount = self.attach("-p", ",".join(str(each.pid) for each in processes * 2),
                             unprivileged=True)
        for process in processes:
            process.communicate(timeout=60)
        [[_, count, _]] = self.result(ocount)
        self.assert_faults(count, 2 * ALL)

    def test_a_row_for_each_thread_at_an_interrupt(self):
        process, tid = self.start_faulters()
        self.refused("ocount", "-p", tid, saying=f"is a thread of process {process.pid}")
        with_children = self.attach("-t", "-p", process.pid)
        alone = self.attach("-t", "-r", f"{process.pid},{tid}")
        self.let_fault(process)
        for ocount, first in (with_children, ALL - EARLY), (alone, FIRST):
            ocount.send_signal(signal.SIGINT)
            counts = {int(row[0]): row[2] for row in self.result(ocount)}
            self.assertEqual(set(counts), {process.pid, tid})
            self.assert_faults(counts[process.pid], first)
            self.assert_faults(counts[tid], EARLY)

    def test_a_thread_until_it_ends(self):
        process, tid = self.start_faulters()
        ocount = self.attach("--thread-list", tid)
        self.let_fault(process)
        [[_, count, _]] = self.result(ocount)
        self.assert_faults(count, EARLY)

    @needs_root
    def test_cpus(self):
        cpu = max(os.sched_getaffinity(0))
        process, _ = self.start_faulters(preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))
        runs = [self.attach(*target) for target in (["-s"], ["-s", "-c"], ["-c", "-C", cpu])]
        self.let_fault(process)
        for ocount in runs:
            ocount.send_signal(signal.SIGINT)
        [[_, total, _]], each, [chosen] = map(self.result, runs)
        self.assertEqual(len(each), os.sysconf("SC_NPROCESSORS_ONLN"))
        self.assertEqual(chosen[:2], [str(cpu), "page-faults"])
        for count in total, chosen[2], {int(row[0]): row[2] for row in each}[cpu]:
            self.assertGreaterEqual(int(count), ALL)
