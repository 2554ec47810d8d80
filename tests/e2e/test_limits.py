"""Input past each limit that doc/limits.md says is refused, under caps on memory and CPU time.

A test names its row of that page, and the refusal must give the figure that the row does.
"""
import gzip
import os
import pathlib
import re
import resource
import struct
import tarfile
import tempfile
import unittest

import made_session
import oprofile_files
import perfdata
import rocprof_files
from collecting import CollectorCase
from harness import SANITIZED, SOURCE

MEMORY = 256 << 20
CPU_SECONDS = 20 if SANITIZED else 5
MIB = 1 << 20
JSON_OPENING = b'{"rocprofiler-sdk-tool":[{"agents":['
IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
NO_SERVER = "--url=http://127.0.0.1:0"  # nothing can listen there


def stated_limits():
    page = (SOURCE / "doc/limits.md").read_text()
    section = page.partition("\n## Refused\n")[2].partition("\n### Rarely met\n")[0]
    rows = re.findall(r"^\| (.*?) \| [^\d\n]*(\d[\d,]*).*\|$", section, re.M)
    return {subject.replace("`", ""): figure.replace(",", "") for subject, figure in rows}


LIMITS = stated_limits()


def set_caps():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))


class LimitCase(CollectorCase):
    def past(self, subject, *command, **more):
        with self.subTest(subject):
            result = self.call(*command, status=1, preexec_fn=set_caps, **more)
            if "built without" in result.stderr:
                self.skipTest(result.stderr.strip())
            self.assertRegex(result.stderr, rf"(?<![\w.]){LIMITS[subject]}(?!\d)")
            self.assertLess(len(result.stderr), 2000)

    def write(self, name, content=b"", size=None):
        """With a size, the rest is a hole."""
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if size:
            os.truncate(path, size)
        return name


class Page(LimitCase):
    def test_every_row_has_a_test(self):
        tested = re.findall(r'self\.past\(\s*"([^"]+)"', pathlib.Path(__file__).read_text())
        self.assertEqual(sorted(set(tested)), sorted(LIMITS))

    @unittest.skipIf(SANITIZED, "a sanitizer reserves terabytes, so only CPU time is capped")
    def test_memory_is_capped(self):
        self.assertEqual(self.call("sh", "-c", "ulimit -v", preexec_fn=set_caps).stdout,
                         f"{MEMORY >> 10}\n")


class Options(LimitCase):
    def test_settings(self):
        save = "opcontrol", "--session-dir=session"
        self.past("Events at once", *save, *(f"--event=cpu-clock:{n}hz" for n in range(1, 26)))
        self.past("Events at once", "ocount", "-e", ",".join(["faults"] * 25), "true")
        self.past("An event spec", *save, "--event=" + "x" * 512)
        self.past("An event's name, or a mask", *save, "--event=" + "x" * 192)
        self.past("--callgraph", *save, "--callgraph=4097")
        self.past("--stack-size", *save, "--stack-size=65k")
        self.past("--image", *save, "--image=" + ",".join(f"/{n}" for n in range(1025)))
        self.past("--ext-feature", *save, *(f"--ext-feature=f{n}" for n in range(65)))
        self.past("--cpu-buffer-size", *save, "--cpu-buffer-size=16777217")
        self.past("--sync-interval", *save, "--sync-interval=25h")
        self.past("--max-size", *save, "--max-size=4096G")
        self.past("--cpu-budget", *save, "--cpu-budget=10001")
        self.past("--pid", *save, "--pid=4194305")
        self.assertFalse((self.dir / "session/daemonrc").exists())

    def test_features(self):
        pids = "pid=1" + "+1" * 256
        self.past("pid= of gpu and mem", "operf", "-x", f"gpu:{pids}", "true")
        self.past("pid= of gpu and mem", "operf", "-x", f"mem:{pids}", "true")
        self.past("interval= of mem", "operf", "-x", "mem:heap,interval=2G", "true")
        self.past("every= of mem", "operf", "-x", "mem:kernel,every=61m", "true")

    def test_other_commands(self):
        self.past("A CPU's number", "ocount", "--cpu-list=0-4000000000", "true")
        self.past("optop --window", "optop", "--window=61m")
        self.past("Labels of oppush", "oppush", NO_SERVER, *(f"--label=k{n}=v" for n in range(65)))
        self.past("A label's key, or its value", "oppush", NO_SERVER, "--label=k=" + "v" * 256)
        self.past("oppush --interval", "oppush", NO_SERVER, "--interval=86401")

    def test_reports(self):
        made_session.write(self.dir / "oprofile_data", [
            made_session.Commit(n, n, start, start + 1, {(b"app", (b"main",)): 1})
            for n, start in enumerate((1_700_000_000, 1_760_000_000))])
        self.past("Steps of a timeline", "opreport", "--view=timeline:1s")
        self.past("A server's URL", "oppush", NO_SERVER + "/" + "x" * 1024)
        self.call("opimport", self.write("run.csv", rocprof_files.to_csv(
            rocprof_files.tables()["kernel_trace.csv"])))
        self.past("gaps= of gpu-queues", "opreport", "--view=gpu-queues:gaps=100001")

    def test_a_request_to_the_daemon(self):
        target = self.spawn("sleep", "600")
        self.daemon(f"--pid={target.pid}", "--event=cpu-clock")
        self.past("The argument of a request to the daemon", "opcontrol",
                  "--session-dir=oprofile_data", "--attach=mem:" + "x" * 8192)


class Files(LimitCase):
    def test_settings(self):
        self.write("session/daemonrc", size=1 << 40)
        self.past("daemonrc, or opscope.conf", "opcontrol", "--session-dir=session", "--status")
        self.past("daemonrc, or opscope.conf", "oprofiled", "--foreground", "--session-dir=other",
                  f"--pid={os.getpid()}", "--config=session/daemonrc")

    def test_event_tables(self):
        def table(events, masks="", size=None):
            self.write("tables/made/cpu/events", events, size)
            self.write("tables/made/cpu/unit_masks", masks)
            return "ophelp", "--cpu-type=made/cpu"

        def event(number, masks="zero"):
            return f"name:E{number} event:{number} counters:0 um:{masks} minimum:1 : text\n"

        env = {"OPROFILE_EVENTS_DIR": "tables"}
        self.past("A file of an event table", *table("", size=1 << 40), env=env)
        self.past("Files that an event table includes", *table("include:made/cpu\n"), env=env)
        self.past("Events in all tables", *table("".join(map(event, range(4097)))), env=env)
        masks = "name:many type:exclusive default:0\n" + "".join(f"\t{n:#x} text\n" for n in range(65))
        self.past("Masks of an event", *table(event(1, "many"), masks), env=env)

    def test_perf_data(self):
        recording = perfdata.Recording()

        def with_events(count, ids_size):
            entry = recording.attr(perfdata.Event()) + recording.words(0, ids_size)
            head = recording.words(perfdata.MAGIC, 104, len(entry), 104, count * len(entry),
                                   64 * MIB, 8, 0, 0)
            return self.write("made.data", head + bytes(32) + entry * count, 65 * MIB)

        self.past("Events in a perf.data", "opimport", with_events(65537, 0))
        self.past("Their ids", "opimport", with_events(1000, 20 * MIB))

    def test_a_perf_directory(self):
        if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 5000:
            self.skipTest("needs 5000 descriptors")
        recording = perfdata.Recording()
        self.write("run/data", recording.file([recording.sample(1, 0x1000, 1)]))
        self.write("run/data.0")
        for number in range(1, 4096):
            os.link(self.dir / "run/data.0", self.dir / f"run/data.{number}")
        self.past("Files in a perf.data directory", "opimport", "run")
        (self.dir / "run/data.4095").unlink()
        self.call("opimport", "run", preexec_fn=set_caps)

    def test_rocprof_files(self):
        header = rocprof_files.to_csv(rocprof_files.tables()["kernel_trace.csv"][:1]).encode()
        bomb = gzip.compress(JSON_OPENING) + gzip.compress(b" " * MIB) * 4096
        self.past("A CSV row", "opimport", self.write("a", header + b'"' + b"x\n" * MIB))
        self.past("A JSON record", "opimport", self.write("b", JSON_OPENING + b'"', 1 << 40))
        self.past("Depth of JSON", "opimport", self.write("c", JSON_OPENING + b"[" * MIB))
        self.past("What gzip unpacks to", "opimport", self.write("d", bomb))

    def test_a_rocprof_database(self):
        rocprof_files.rocpd(self.dir / "run.db", "BEGIN;" + "".join(
            f"CREATE TABLE t{number} (a);" for number in range(4097)) + "COMMIT")
        self.past("Tables in a database", "opimport", "run.db")

    def test_a_folder_of_traces(self):
        with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder:
            for number in range(100001):
                os.mknod(f"{folder}/.{number}")
            self.past("Entries in a folder of traces", "opimport", folder)

    def test_oprofiles_files(self):
        directory = oprofile_files.Directory(self.dir / "old")
        path = directory.add("{root}/bin/app", "{root}/bin/app", [(1, 1)])
        header = path.read_bytes()[:oprofile_files.NATIVE.size]
        slots = 1 << 25
        self.write(path, header + struct.pack("<II", slots, slots), len(header) + 32 + 20 * slots)
        self.past("Slots in one of OProfile's sample files", "opreport", "--session-dir=old")
        self.write("old/abi", size=1 << 40)
        self.past("OProfile's abi file", "opreport", "--session-dir=old")

    def test_archives(self):
        def member(name, **fields):
            info = tarfile.TarInfo(name)
            for field, value in fields.items():
                setattr(info, field, value)
            return info.tobuf(tarfile.PAX_FORMAT)

        def archive(content):
            return "opreport", "archive:" + self.write("made.tar", content)

        folders = gzip.compress(member("a", type=tarfile.DIRTYPE) * 10000)
        self.past("Members of a tar archive", *archive(folders * 101))
        self.past("Its size, unpacked", *archive(member("big", size=65 << 30)))
        self.past("Depth of its folders", *archive(member("a/" * 129 + "b")))
        self.past("The long name, and other extensions, of a member",
                  *archive(member("a", pax_headers={"comment": "x" * (17 << 10)})))
        self.past("What follows its end",
                  *archive(gzip.compress(member("a")) + gzip.compress(bytes(MIB)) * 4096))

    def test_credentials(self):
        def credentials(content, size=None):
            self.write("secret", content, size)
            (self.dir / "secret").chmod(0o600)
            return "oppush", NO_SERVER, "--credentials=secret"

        made_session.write(self.dir / "oprofile_data",
                           [made_session.Commit(0, 0, 1, 2, {(b"app", (b"main",)): 1})])
        self.past("A file of credentials", *credentials("", 1 << 40))
        self.past("A user's name there", *credentials("user=" + "x" * 256))
        self.past("A password", *credentials("password=" + "x" * 1024))
