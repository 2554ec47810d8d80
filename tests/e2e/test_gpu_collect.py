"""GPU records from the tracing service to reports, with gpu_source.c in the place of a runtime."""
import os
import pathlib
import re
import signal

import harness
from collecting import CLOCK, CollectorCase, total
from harness import PREFIX

TABLES = {
    "gpu-driver-calls": {"name": "low"},
    "gpu-runtime-calls": {"name": "high"},
    "gpu-ranges": {"name": "step 1", "domain": "nvtx"},
    "gpu-transfers": {"operation": "host-to-device", "device": 1, "source": None, "queue": 7,
                      "bytes": 4096, "delay": 200},
    "gpu-dispatches": {"name": "scale(float*, int)", "device": 1, "queue": 7, "delay": 300,
                       "grid_x": 1 << 33, "grid_y": 2, "grid_z": 3, "workgroup_x": 64,
                       "workgroup_y": 2, "workgroup_z": 1, "private_bytes": 16,
                       "group_bytes": 512},
    "gpu-migrations": {"operation": "migrate", "device": 1, "source": 2, "bytes": 8192,
                       "cause": "prefetch"},
    "gpu-scratch": {"operation": "alloc", "device": 1, "queue": 7, "bytes": 65536},
    "gpu-scheduling": {"operation": "evicted", "device": 1, "queue": 7, "cause": "suspend"},
    "gpu-code": {"operation": "symbol", "name": "scale(float*, int)", "device": 1, "object": 5,
                 "bytes": 64},
    "gpu-correlations": {"external": 42},
}


def source(name="gpu_source"):
    return harness.build("gpu_source.c", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls",
                         f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib",
                         "-lopagent", "-lopscope-agent", name=name)


class Case(CollectorCase):
    def kernels(self, *spec):
        return self.symbols(*spec, event="gpu-time")

    def rows(self, table):
        return self.report(f"--view={table}")["rows"]

    def losses(self):
        return total(self.report()["losses"], "cause", "count")

    def folded(self):
        return self.call("opreport", "--format=folded", "event:gpu-time").stdout


class Commands(Case):
    def profile(self, script, *options, feature="gpu", **more):
        return self.call("operf", "-x", feature, *options, source(), input=script, **more)

    def test_each_kind_reaches_its_table(self):
        self.assertNotIn("no program", self.profile("each 1\n").stderr)
        spans = set()
        for table, wanted in TABLES.items():
            with self.subTest(table):
                [row] = self.rows(table)
                self.assertEqual({key: row[key] for key in wanted}, wanted)
                spans.add((row["pid"], row["tid"], row["correlation"], row["end"] - row["start"]))
        [(pid, tid, correlation, duration)] = spans
        self.assertEqual((tid, duration), (pid, 1000))
        self.assertTrue(correlation)
        self.assertIn(";main;obey;write_each_kind;scale(float*, int) 1000\n", self.folded())

    def test_kernel_time_counts_under_the_launching_stack_beside_cpu_samples(self):
        self.profile("plain 100\nahead 5000\nthreads 50\nfork 30\nunseen 1\nspin 50\n", "-e", CLOCK)
        self.assertEqual(self.kernels(),
                         {"plain": 100, "ahead": 5000, "threads": 200, "fork": 60, "unseen": 1})
        self.assertGreater(self.symbols(event="cpu-clock")["spin"], 0)
        folded = self.folded()
        self.assertIn(";main;obey;launch_kernels;plain 100000\n", folded)
        self.assertIn(";main;obey;launch_ahead;ahead 5000000\n", folded)
        self.assertIn(";launch_kernels;fork 60000\n", folded)
        self.assertIn("gpu_source;unseen 1000\n", folded)
        self.assertEqual(total(self.report("-l")["rows"], "image", event="gpu-time"),
                         {"[gpu]": 5361})

    def test_only_the_kinds_asked_for_are_recorded(self):
        for kinds, counts in {"Kernels, copy": [0, 1, 1], "-memory+-copy": [1, 0, 1]}.items():
            self.profile("each 1\n", feature=f"gpu:kinds={kinds},lossless")
            self.assertEqual([len(self.rows(table)) for table in
                              ("gpu-ranges", "gpu-transfers", "gpu-dispatches")], counts)

    def test_wrong_arguments_are_explained(self):
        for args, saying in {"kinds=kernal": "no kind 'kernal'; the kinds are driver",
                             "kinds=": "no kind ''", "kinds=-all": "leaves out every kind",
                             "pid=0": "no process id", "pid=12x": "no process id",
                             "pid=4294967297": "no process id", "fast": "no argument 'fast'",
                             "pid=1,kind=copy": "no argument 'kind=copy'",
                             "pid=1" + "+1" * 256: "more than 256"}.items():
            self.refused("oprofiled", "--foreground", "--session-dir=d", "--pid=1",
                         f"--ext-feature=gpu:{args}", saying=saying)

    def test_setup_saves_no_wrong_argument(self):
        self.control("--setup", "--ext-feature=gpu:kinds=copy")
        self.refused("opcontrol", "--session-dir=d", "--setup", "--ext-feature=gpu:kinds=kernal",
                     saying="no kind 'kernal'")
        self.assertFalse([path for path in self.dir.rglob("*")
                          if path.is_file() and b"kernal" in path.read_bytes()])

    def test_the_help_names_each_table(self):
        text = self.call("oprofiled", "--ext-help=gpu").stdout
        self.assertEqual([table for table in TABLES if table not in text], [])

    def test_a_command_without_an_agent_is_explained(self):
        self.assertIn("no program was traced: a program must call OpenCL",
                      self.call("operf", "-x", "gpu", "true").stderr)
        self.assertIn("none that pid= names", self.profile("plain 1\n", feature="gpu:pid=1").stderr)

    def test_records_outlive_a_crash(self):
        self.profile("crash 1000\n", status=-signal.SIGKILL)
        self.assertEqual(self.kernels(), {"crash": 1000})

    def test_lossless_holds_for_more_than_the_ring(self):
        self.profile("threads 75000\n", feature="gpu:lossless")
        self.assertEqual(self.kernels(), {"threads": 300000})


def resources(process):
    """What a leak would add to. The first is in kB."""
    folder = pathlib.Path(f"/proc/{process.pid}")
    return (int(re.search(r"RssAnon:\s*(\d+)", (folder / "status").read_text())[1]),
            len(os.listdir(folder / "fd")), len(os.listdir(folder / "task")),
            (folder / "maps").read_text().count("opscope-agent"))


class Attaching(Case):
    def start(self, name="gpu_source"):
        lines = self.control("--print-env=gpu").stdout.splitlines()
        return self.piped(source(name), env=dict(line.split("=", 1) for line in lines))

    def ask(self, program, line):
        print(line, file=program.stdin, flush=True)
        return int(program.stdout.readline())

    def watch(self, *programs):
        """Starts a daemon that samples the first, and waits for all their agents."""
        for program in programs:
            self.ask(program, "early 1")
        daemon = self.daemon(f"--pid={programs[0].pid}", f"--event={CLOCK}:0:0:1")

        def are_there():
            for program in programs:
                self.ask(program, "early 1")
            return f"0 awake, {len(programs)} dormant" in self.control("--status").stdout
        self.wait_for(are_there, "the agents")
        return daemon

    def test_only_the_process_named_is_traced_and_only_while_attached(self):
        chosen, other = self.start(), self.start()
        self.watch(chosen, other)
        self.ask(chosen, "before 10")
        self.control(f"--attach=gpu:pid={chosen.pid}")
        self.assertEqual((self.ask(chosen, "during 10"), self.ask(other, "other 10")), (10, 0))
        self.control("--dump")
        self.assertRegex(self.control("--status").stdout,
                         r"processes traced: 1\s+kernel records: 10\n")
        self.control("--detach=gpu")
        self.assertEqual(self.ask(chosen, "after 10"), 0)
        self.control(f"--attach=gpu:kinds=kernel,pid={other.pid}")
        self.assertEqual((self.ask(chosen, "after 10"), self.ask(other, "later 5")), (0, 5))
        self.control("--dump")
        self.assertEqual(self.kernels(), {"during": 10, "later": 5})

    def test_a_hundred_rounds_leak_nothing(self):
        program = self.start()
        daemon = self.watch(program)

        def after_rounds(count):
            for _ in range(count):
                self.control("--attach=gpu")
                self.assertEqual(self.ask(program, "during 200"), 200)
                self.control("--detach=gpu")
                self.assertEqual(self.ask(program, "between 1"), 0)
            self.control("--dump")
            return resources(program), resources(daemon), len(maps.read_text().splitlines())

        maps = pathlib.Path(f"/proc/{program.pid}/maps")
        before, after = after_rounds(10), after_rounds(90)
        self.assertEqual(self.kernels(), {"during": 20000})
        self.assertEqual((after[0][1:], after[2]), (before[0][1:], before[2]))
        self.assertLess(after[0][0] - before[0][0], 64)
        # The daemon closes a client's socket, and ends a sync's files, after it has answered.
        self.wait_for(lambda: all(now <= then for now, then in
                                  zip(resources(daemon)[1:], before[1][1:])), "the daemon to settle")
        # A sanitizer keeps freed memory for a while, but fails the exit if any was leaked.
        if not harness.SANITIZED:
            self.assertLess(after[1][0] - before[1][0], 4096)
        self.control("--shutdown")
        self.assertEqual(daemon.wait(), 0)

    def test_bad_programs_harm_no_other(self):
        good, bad = self.start(), [self.start("bad") for _ in range(4)]
        daemon = self.watch(good, *bad)
        self.control("--attach=gpu")
        for program, line in zip(bad, ("scribble 100000", "forge 30000", "flood 300000", "crash 9")):
            print("first 1", line, "last 1", sep="\n", file=program.stdin, flush=True)
        for _ in range(5):
            self.ask(good, "good 1000")
            self.ask(good, "spin 20")
        for program in bad:
            program.communicate(timeout=120)
        self.assertEqual([program.returncode for program in bad], [0, 0, 0, -signal.SIGKILL])
        self.control("--dump")
        self.assertIsNone(daemon.poll())
        self.assertIn(";obey;launch_kernels;good 5000000\n", self.folded())
        self.assertEqual(self.kernels()["crash"], 9)
        self.assertGreater(self.losses()["malformed"], 0)
        self.assertGreater(self.symbols(event="cpu-clock")["spin"], 0)
        self.assertEqual([loss for loss in self.report()["losses"]
                          if loss["event"] == "cpu-clock" and "overflow" in loss["cause"]], [])

    def test_a_flood_is_all_either_counted_or_admitted(self):
        program = self.start()
        daemon = self.watch(program)
        self.control("--attach=gpu")
        daemon.send_signal(signal.SIGSTOP)
        self.ask(program, "flood 300000")
        daemon.send_signal(signal.SIGCONT)
        self.control("--dump")
        kept, lost = self.kernels()["flood"], self.losses()["agent overflow"]
        self.assertGreater(kept, 200000)
        # A kernel and its launch are a record each, and the last few launches may just have fitted.
        self.assertIn(2 * (300000 - kept) - lost, range(8))

    def test_a_dead_daemon_holds_up_not_even_a_lossless_program(self):
        program = self.start()
        daemon = self.watch(program)
        self.control("--attach=gpu:lossless")
        self.assertEqual(self.ask(program, "alive 10"), 10)
        daemon.kill()
        daemon.wait()
        self.assertLess(self.ask(program, "orphaned 1000000"), 1000000)
        self.assertEqual(self.finish(program), "")
