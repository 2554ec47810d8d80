"""What the tests of operf, opimport and opcontrol share."""
import os
import pathlib
import select
import signal
import subprocess

from harness import PREFIX, Case, build, shares

TIMER = "cpu-clock:1000000"


def split():
    return build("split.c")


def tally_plugin():
    library = build("tally_plugin.c", "-shared", "-fPIC", f"-I{PREFIX}/include", name="tally.so")
    return f"--ext-path={library.parent}"


def cpu_ticks(pid):
    """The user time of a process, in hundredths of a second."""
    return int(pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])


class CommandCase(Case):
    def samples(self, *arguments, **more):
        return sum(event["samples"] for event in self.report(*arguments, **more)["events"])

    def assert_split(self, *arguments, **more):
        rows = self.report("-l", *arguments, **more)["rows"]
        leaves = [row for row in rows if (row["symbol"] or "").startswith("leaf_")]
        self.assertGreater(sum(row["samples"] for row in leaves),
                           0.8 * sum(row["samples"] for row in rows))
        found = shares(leaves, "symbol")
        for symbol, share in {"leaf_sixty": 60, "leaf_thirty": 30, "leaf_ten": 10}.items():
            self.assertAlmostEqual(found[symbol], share, delta=3, msg=found)

    def spinner(self, **more):
        """A stopped split, which uses the CPU only within spin()."""
        process = self.spawn(split(), 3600, **more)
        self.pause(process)
        return process

    def pause(self, process):
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)

    def spin(self, process, seconds=0.1):
        until = cpu_ticks(process.pid) + 100 * seconds
        process.send_signal(signal.SIGCONT)
        self.wait_for(lambda: cpu_ticks(process.pid) >= until, "the workload to run")
        self.pause(process)

    def read_until(self, fd, wanted):
        """Reads a pipe or a terminal until some text has come, and gives all of it."""
        text = b""
        while wanted.encode() not in text:
            self.assertTrue(select.select([fd], [], [], 60)[0], f"no {wanted!r} in {text!r}")
            more = os.read(fd, 4096)
            self.assertTrue(more, f"no {wanted!r} in {text!r}")
            text += more
        return text.decode()

    def piped(self, *command, **more):
        return self.spawn(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, **more)

    def finish(self, process, status=0):
        """Waits for a piped command, and gives the rest of its standard error."""
        errors = process.communicate(timeout=120)[1]
        self.assertNotRegex(errors, "Sanitizer|runtime error:")
        self.assertEqual(process.returncode, status, errors)
        return errors

    def sessions(self, folder):
        """Every file of every session, with its content."""
        return {path: path.read_bytes() for path in (self.dir / folder).glob("samples/*/*")}
