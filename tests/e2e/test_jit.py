"""Generated code gets the name that its compiler gave it when it ran, or none."""
import collections
import os
import pathlib
import re
import shutil
import subprocess
import time
import unittest

from collecting import CLOCK, CollectorCase, total
from harness import NOBODY, PREFIX, PROGRAMS, build, needs, needs_root

LIB = PREFIX / "lib"
REGION = "[anon]+0x200000000"
LINE = "200000000 20 {}\n"
# The usual buffer holds 60 ms of stacks. This holds every spin of a run, however late it is read.
ROOMY = "--stack-size=2k", "--cpu-buffer-size=800"
# A pid namespace with a /tmp of its own, which is gone when its last process is.
CONTAINER = ["unshare", "--pid", "--kill-child", "--mount", "sh", "-c",
             f'exec 3<"$0" 4<{LIB} && mount -t tmpfs none /tmp && '
             'LD_LIBRARY_PATH=/proc/self/fd/4 exec /proc/self/fd/3 "$@"']

needs_containers = unittest.skipUnless(
    subprocess.run([*CONTAINER, shutil.which("true")], capture_output=True).returncode == 0,
    "needs pid and mount namespaces")


def jitter():
    return build("jitter.c", f"-I{PREFIX}/include", f"-L{LIB}", "-lopagent", f"-Wl,-rpath,{LIB}")


class JitCase(CollectorCase):
    def remove_map(self, pid):
        path = pathlib.Path(f"/tmp/perf-{pid}.map")
        self.addCleanup(path.unlink, missing_ok=True)
        return path

    def profile(self, *command, options=ROOMY, **more):
        """Runs a command under operf, and removes the maps that it leaves."""
        result = self.call("operf", "-g", "-e", CLOCK, "--separate-thread", *options, "--", *command,
                           env={"JITDUMPDIR": str(self.dir)}, input="", **more)
        for pid in set(re.findall(r'"tgid": ?(\d+)', self.call("opreport", "--format=json").stdout)):
            self.remove_map(pid)
        return result.stderr

    def stacks(self):
        lines = self.call("opreport", "--format=folded").stdout.splitlines()
        return [(stack.split(";"), int(count))
                for stack, _, count in (line.rpartition(" ") for line in lines)]

    def assert_whole(self, leaf, through, root):
        """Most samples are in a function, and nearly all of those have these callers."""
        stacks = self.stacks()
        own = [(stack, count) for stack, count in stacks if re.search(leaf, stack[-1])]
        whole = [count for stack, count in own if "[truncated]" not in stack
                 and re.search(f"{root}.*{through}", ";".join(stack))]
        self.assertGreater(sum(count for _, count in own), 0.3 * sum(n for _, n in stacks), stacks)
        self.assertGreater(sum(whole), 0.95 * sum(count for _, count in own), own)

    def assert_spins(self, *names):
        """The generated code ran once under each of these names, and under no other."""
        rows = [row for row in self.report("-l")["rows"] if row["image"] == "[anon]"]
        found = total(rows, "symbol")
        self.assertEqual(set(found), set(names))
        for name, spins in collections.Counter(names).items():
            self.assert_spun(found[name], 200 * spins)

    def watched(self, *words, before=(), **more):
        """Starts the jitter under a daemon. It has run up to its first "wait"."""
        process = self.steered(*before[1:], *[jitter()] * bool(before), "wait", *words,
                               program=before[0] if before else jitter(), **more)
        self.map = self.remove_map(process.pid)
        children = pathlib.Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
        self.daemon(f"--pid={children.strip() or process.pid}", f"--event={CLOCK}")
        self.step(process)
        return process


class Maps(JitCase):
    def test_stacks_pass_through_named_code(self):
        self.profile(jitter(), "anon", "map=a name, with spaces", "spin", unprivileged=True)
        self.assert_whole("^a name, with spaces$", "main;outer", "_start")

    def test_unnamed_code_is_one_region(self):
        self.profile(jitter(), "anon", "spin")
        self.assert_spins(None)
        self.assert_whole(re.escape(REGION) + "$", "outer", "_start")

    def test_brief_processes_without_names_share_an_image(self):
        self.call("operf", "--sync-interval=3600s", "sh", "-c", '"$0" anon spin; "$0" anon spin',
                  jitter())
        rows = self.report("-l", "--merge=all")["rows"]
        self.assertEqual(len([row for row in rows if row["image"] == "[anon]"]), 1)

    def named_late(self, **more):
        process = self.watched("anon", "spin", "wait", "map=late", "wait", **more)
        self.control("--dump")
        self.assert_spins(None)
        self.step(process)
        self.control("--dump")
        self.assert_spins("late")

    def test_a_late_entry_names_what_is_stored(self):
        self.named_late()

    @needs_containers
    def test_a_late_entry_in_a_container(self):
        self.named_late(before=CONTAINER)

    @needs_containers
    def test_a_map_written_as_a_container_ends(self):
        self.profile(*CONTAINER, jitter(), "anon", "spin", "map=last")
        self.assert_spins("last")

    @needs_containers
    def test_two_processes_with_one_pid_and_one_address(self):
        self.profile("sh", "-c", '"$@" map=one; "$@" map=two', "sh", *CONTAINER, jitter(), "anon",
                     "spin")
        self.assert_spins("one", "two")

    def test_half_a_line_is_waited_for(self):
        self.watched("anon", "half=wh", "spin", "wait")
        self.control("--dump")
        self.assert_spins(None)
        with self.map.open("a") as file:
            file.write("ole\r\n")
        self.control("--dump")
        self.assert_spins("whole")

    def test_an_address_is_used_again(self):
        self.profile(jitter(), "anon", "map=old", "spin", "map=new", "spin")
        self.assert_spins("old", "new")

    def test_an_address_is_used_again_after_a_sync(self):
        process = self.watched("anon", "map=old", "spin", "wait", "map=new", "spin", "wait")
        self.control("--dump")
        self.step(process)
        self.control("--dump")
        self.assert_spins("old", "new")

    def test_a_child_inherits_names_and_keeps_its_own(self):
        self.profile(jitter(), "anon", "map=shared", "fork", "spin", "map=child", "spin", "parent",
                     "spin")
        self.assert_spins("shared", "shared", "child")

    def test_a_new_program_inherits_none(self):
        self.profile(jitter(), "anon", "map=before", "spin", "exec", "anon", "spin")
        self.assert_spins("before", None)

    def test_code_in_a_memfd(self):
        errors = self.profile(jitter(), "memfd", "map=twice mapped", "spin")
        self.assert_spins("twice mapped")
        self.assertNotIn("memfd", errors)
        # A stray sample in _init or _fini has a guessed caller, since they have no unwind rules.
        self.assertNotIn("guessed",
                         self.call("opreport", "--format=folded", "--focus=twice mapped").stderr)

    def test_code_in_the_program_itself(self):
        self.profile(jitter(), "anon", "own=builtin", "map=loop", "spin")
        self.assert_whole("^loop$", "main;builtin", "_start")

    def planted(self, plant):
        """Profiles a process whose map is made by somebody else, and gives the daemon's log."""
        process = self.watched("wait", "anon", "spin", "wait")
        self.map.unlink(missing_ok=True)
        plant(self.map)
        self.step(process)
        self.control("--dump")
        self.assert_spins(None)
        return "".join(path.read_text() for path in self.dir.rglob("*.log"))

    def test_a_stale_map(self):
        def plant(path):
            path.write_text(LINE.format("stale"))
            os.utime(path, (time.time() - 3600,) * 2)

        self.planted(plant)

    def test_a_fifo(self):
        self.assertIn("not a regular file", self.planted(os.mkfifo))

    def test_a_link(self):
        (self.dir / "target").write_text(LINE.format("linked"))
        self.assertIn("not a regular file",
                      self.planted(lambda path: path.symlink_to(self.dir / "target")))

    @needs_root
    def test_another_users_map(self):
        def plant(path):
            path.write_text(LINE.format("foreign"))
            os.chown(path, NOBODY, NOBODY)

        self.assertIn("belongs to another user", self.planted(plant))

    def test_a_vast_map(self):
        def plant(path):
            path.touch()
            os.truncate(path, 1 << 40)

        self.assertIn("at byte 0: a line is not", self.planted(plant))


class Agent(JitCase):
    def test_loads_and_unloads(self):
        self.profile(jitter(), "anon", "load=first", "spin", "load=second", "spin", "unload", "spin",
                     unprivileged=True)
        self.assert_spins("first", "second", None)

    def test_a_child_writes_its_own_file(self):
        self.profile(jitter(), "anon", "load=shared", "fork", "spin", "load=child", "spin", "parent",
                     "spin")
        self.assert_spins("shared", "shared", "child")

    def test_a_profiler_that_starts_later(self):
        process = self.steered("anon", "load=early", "wait", "spin", "wait", program=jitter(),
                               env={"JITDUMPDIR": str(self.dir)})
        self.daemon(f"--pid={process.pid}", f"--event={CLOCK}")
        self.step(process)
        self.control("--dump")
        self.assert_spins("early")

    def test_a_rough_host(self):
        self.profile(jitter(), "abuse", "anon", "load=after", "spin")
        self.assert_spins("after")

    @needs("perf")
    def test_perf_reads_the_dump(self):
        env = {"JITDUMPDIR": str(self.dir), "HOME": str(self.dir)}
        self.call("perf", "record", "-k1", "-N", "-o", "perf.data", "-e", "cpu-clock:u", jitter(), "anon",
                  "load=for_perf", "spin", env=env)
        self.call("perf", "inject", "--jit", "-i", "perf.data", "-o", "jit.data", env=env)
        self.assertIn("for_perf", self.call("perf", "report", "-i", "jit.data", env=env).stdout)

    def test_the_library_needs_only_libc_and_has_versions(self):
        text = self.call("readelf", "-dW", "--dyn-syms", LIB / "libopagent.so").stdout
        self.assertIn("soname: [libopagent.so.1]", text)
        self.assertLessEqual(set(re.findall(r"Shared library: \[(lib\w+)", text)),
                             {"libc", "libpthread"})
        self.assertEqual(len(re.findall(r" op_\w+@@OPAGENT_1\.0", text)), 7)


@needs("node")
class Node(JitCase):
    def run_with(self, flag):
        self.profile("node", flag, PROGRAMS / "hot.js", options=())
        self.assert_whole("hotLoop", "ArrayMap", "_start")

    def test_map(self):
        self.run_with("--perf-basic-prof")

    def test_dump(self):
        self.run_with("--perf-prof")


@needs("java", "javac", "jcmd")
class Java(JitCase):
    def java(self, *flags):
        self.call("javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", PROGRAMS / "Hot.java")
        return ["java", "-XX:+PreserveFramePointer", "-XX:-Inline", *flags, "-cp", ".", "Hot"]

    def run_with(self, *flags):
        self.profile(*self.java(*flags), options=())
        self.assert_whole(r"Hot\.hotLoop", "JavaCalls::call.*Interpreter", "clone")

    def test_map_at_exit(self):
        self.run_with("-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit")

    def test_map_on_request(self):
        process = self.piped(*self.java())
        self.remove_map(process.pid)
        self.assertEqual(process.stdout.readline(), "ready\n")
        self.daemon(f"--pid={process.pid}", f"--event={CLOCK}")
        self.step(process)
        self.control("--dump")
        self.call("jcmd", process.pid, "Compiler.perfmap")
        self.control("--dump")
        self.assertRegex(self.symbols().most_common(1)[0][0], r"Hot\.hotLoop")
        self.finish(process)

    @unittest.skipUnless((LIB / "libjvmti_oprofile.so").exists(), "needs the JVMTI agent")
    def test_agent(self):
        self.run_with(f"-agentpath:{LIB}/libjvmti_oprofile.so")
