"""What the end-to-end tests share. They run the installed commands, as a user would.

OPSCOPE_PREFIX names the installation. Run one file with
    OPSCOPE_PREFIX=build/stage python3 -m unittest discover -s tests/e2e -p test_operf.py
"""
import atexit
import collections
import functools
import json
import os
import pathlib
import shutil
import subprocess
import tempfile
import time
import unittest

SOURCE = pathlib.Path(__file__).resolve().parents[2]
WORKLOADS = SOURCE / "tests/workloads"
PROGRAMS = SOURCE / "tests/programs"
NOBODY = 65534

# Everything that an ordinary user must reach lies here, the installation included.
SCRATCH = pathlib.Path(tempfile.mkdtemp(prefix="opscope-test-")).resolve()
SCRATCH.chmod(0o755)
atexit.register(shutil.rmtree, SCRATCH, ignore_errors=True)
PREFIX = pathlib.Path(shutil.copytree(os.environ["OPSCOPE_PREFIX"], SCRATCH / "prefix"))

ENV = {name: value for name, value in os.environ.items()
       if not name.startswith(("OPSCOPE_EXT", "OPROFILE_", "DEBUGINFOD_"))}
ENV.update(PATH=f"{PREFIX}/bin:{os.environ['PATH']}", LC_ALL="C.UTF-8")
# opcontrol reads and writes in HOME, so each test has its own.
ENV.setdefault("RUSTUP_HOME", os.path.expanduser("~/.rustup"))
ENV.update(HOME=tempfile.mkdtemp(dir=SCRATCH))
ENV.pop("XDG_STATE_HOME", None)
ENV.pop("XDG_CACHE_HOME", None)

SANITIZED = any(mark in (PREFIX / "bin/oprofiled").read_bytes() for mark in (b"__asan_", b"__tsan_"))

needs_root = unittest.skipUnless(os.geteuid() == 0, "needs root")


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return unittest.skipIf(missing, f"needs {', '.join(missing)}")


@functools.lru_cache(maxsize=None)
def build(source, *flags, name=None, compiler="gcc"):
    """Compiles a file of tests/programs or tests/workloads, once for each set of flags."""
    path = next(folder / source for folder in (PROGRAMS, WORKLOADS) if (folder / source).exists())
    folder = pathlib.Path(tempfile.mkdtemp(dir=SCRATCH))
    folder.chmod(0o755)
    output = folder / (name or path.stem)
    subprocess.run([compiler, "-O2", "-g", "-pthread", path, "-o", output, *flags], check=True)
    return output


def shares(rows, key):
    """Each value of a key, with its percentage of the rows' weight."""
    total = sum(row["weight"] for row in rows)
    result = collections.Counter()
    for row in rows:
        result[row[key]] += 100 * row["weight"] / total
    return result


class Case(unittest.TestCase):
    """Runs commands in an empty folder, self.dir."""

    def setUp(self):
        self.dir = pathlib.Path(tempfile.mkdtemp(dir=SCRATCH))
        self.dir.chmod(0o777)
        self.addCleanup(shutil.rmtree, self.dir, ignore_errors=True)

    @functools.cached_property
    def home(self):
        return pathlib.Path(tempfile.mkdtemp(dir=SCRATCH))

    def _options(self, unprivileged, env):
        options = {"cwd": self.dir, "env": {**ENV, "HOME": str(self.home), **(env or {})},
                   "text": True, "errors": "surrogateescape"}
        if unprivileged and os.geteuid() == 0:
            options.update(user=NOBODY, group=NOBODY, extra_groups=[])
        return options

    def call(self, *command, status=0, unprivileged=False, env=None, **more):
        """Runs a command to its end and checks its exit status, unless that is None."""
        result = subprocess.run([str(word) for word in command], capture_output=True, timeout=120,
                                **self._options(unprivileged, env), **more)
        self.assertNotRegex(result.stderr, "Sanitizer|runtime error:")
        if status is not None:
            self.assertEqual(result.returncode, status, f"{command}\n{result.stderr}")
        return result

    def refused(self, *command, saying, **more):
        """Checks that a command fails, and that its last line matches a pattern."""
        result = self.call(*command, status=1, **more)
        self.assertRegex(result.stderr.splitlines()[-1], saying)
        return result

    def spawn(self, *command, unprivileged=False, env=None, **more):
        """Starts a command that is killed when the test ends."""
        process = subprocess.Popen([str(word) for word in command],
                                   **self._options(unprivileged, env), **more)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def report(self, *arguments, **more):
        return json.loads(self.call("opreport", "--format=json", *arguments, **more).stdout)

    def wait_for(self, condition, what):
        deadline = time.monotonic() + 60
        while not (result := condition()):
            self.assertLess(time.monotonic(), deadline, f"gave up waiting for {what}")
            time.sleep(0.02)
        return result
