"""Root collects and reports, beside an ordinary user who plants and breaks what they can.

The decoys lie in a vault that only root may enter, and the kernel tells us of any use of them.
"""
import base64
import contextlib
import ctypes
import fcntl
import mmap
import os
import pathlib
import random
import re
import resource
import shutil
import signal
import socket
import struct

from collecting import CLOCK, CollectorCase, steps, total
from harness import NOBODY, PROGRAMS, SANITIZED, needs, needs_root
from test_jit import LINE, jitter

SECRET = "of_root_alone"
CONTROL_SIZE = 64 << 10  # these are from <opscope/ring.h>
HEAD_AT = 256
STACKS = "--callgraph", "--stack-size=8k", "--cpu-buffer-size=500"  # room to fall behind
IN_ANY_USE = 0x7c7  # inotify's events for reads, changes, and names that come and go

libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def as_user():
    """What we make meanwhile is the user's, and so are the connections."""
    groups = os.getgroups()
    os.setgroups([])
    os.setegid(NOBODY)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


def proc_status(pid):
    lines = pathlib.Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.split() for key, _, value in (line.partition(":") for line in lines)}


@needs_root
class TrustCase(CollectorCase):
    """self.dir is like /tmp, and self.theirs is the user's own folder."""

    def setUp(self):
        super().setUp()
        self.dir.chmod(0o1777)
        self.vault, self.theirs = self.dir / "vault", self.dir / "theirs"
        self.vault.mkdir(0o700)
        with as_user():
            self.theirs.mkdir(0o755)
        self.decoy = self.vault / "decoy"
        self.decoy.write_text(LINE.format(SECRET))

    def guard_vault(self):
        """From now on, the test fails if anything in the vault is read or changed."""
        watcher = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.assertGreaterEqual(watcher, 0, os.strerror(ctypes.get_errno()))
        self.addCleanup(os.close, watcher)
        watched = {libc.inotify_add_watch(watcher, bytes(path), IN_ANY_USE): path
                   for path in [self.vault, *self.vault.rglob("*")]}
        self.assertNotIn(-1, watched)
        with contextlib.suppress(BlockingIOError):
            os.read(watcher, 1 << 16)

        def check():
            with contextlib.suppress(BlockingIOError):
                which, events = struct.unpack_from("iI", os.read(watcher, 1 << 16))
                self.fail(f"{watched[which]} was used: inotify events {events:#x}")
        self.addCleanup(check)

    def plant(self, path, target):
        with as_user():
            path.symlink_to(target)

    def second_name(self, path, target):
        """What the user could do where fs.protected_hardlinks is 0."""
        os.link(target, path)


class DaemonCase(TrustCase):
    """The daemon samples a shell of the user's, and all that it starts."""

    def start(self, *options, **more):
        self.shell = self.piped("sh", unprivileged=True, env={"JITDUMPDIR": str(self.theirs)})
        self.user(f"cd {self.theirs}")
        self.collector = self.daemon(f"--pid={self.shell.pid}", "-e", CLOCK, *options, **more)
        self.witnessed = 0
        self.usual_fds = self.count_fds()

    def user(self, script):
        print(f"{script}\necho over", file=self.shell.stdin, flush=True)
        return "".join(iter(self.shell.stdout.readline, "over\n"))

    def count_fds(self):
        return len(os.listdir(f"/proc/{self.collector.pid}/fd"))

    @contextlib.contextmanager
    def daemon_behind(self):
        """The daemon learns of what happens here only afterwards."""
        self.pause(self.collector)
        yield
        self.collector.send_signal(signal.SIGCONT)

    def assert_unharmed(self, more_fds=0):
        """It samples and names new work, answers, and has not grown."""
        self.user(f"{steps('witness')} spin:30")
        self.control("--dump")
        self.assertRegex(self.control("--status").stdout, "^Daemon running")
        rows = self.report("-l")["rows"]
        seen = sum(row["samples"] for row in rows
                   if row["symbol"] == "in_main" and row["image"].endswith("/witness"))
        self.assertGreater(seen, self.witnessed)
        self.witnessed = seen
        self.assertNotIn(SECRET, str(rows))
        self.assertLess(self.count_fds(), self.usual_fds + more_fds + 32)
        if not SANITIZED:  # which keeps what is freed
            self.assertLess(int(proc_status(self.collector.pid)["VmHWM"][0]), 96 << 10)

    def names_in(self, program):
        rows = [row for row in self.report("-l")["rows"] if f"/theirs/{program}" in row["image"]]
        self.assertTrue(rows, f"{program} has no samples")
        return {row["symbol"] for row in rows}

    def losses(self):
        return total(self.report()["losses"], "cause", "count")


class Binaries(DaemonCase):
    def test_a_link_or_a_fifo_in_the_place_of_one_that_has_run(self):
        shutil.copy(steps(), self.vault / "program")
        self.guard_vault()
        self.start(*STACKS)
        with self.daemon_behind():
            self.user(f"""mkdir folder
                for name in linked piped folder/program; do
                    cp {steps()} $name; ./$name spin:30
                done
                ln -s {self.vault}/program new; mkfifo fifo; rm piped
                mv new linked; mv fifo piped; mv folder gone; ln -s {self.vault} folder""")
        self.assert_unharmed()
        for name in "linked", "piped", "folder/program":
            self.assertNotIn("in_main", self.names_in(name))

    @needs("objcopy")
    def test_a_link_or_a_fifo_in_the_place_of_a_debug_file(self):
        debug = self.vault / "program.debug"
        self.call("objcopy", "--only-keep-debug", steps(), debug)
        debug.chmod(0o600)
        plants = {"linked": lambda folder: self.plant(folder / debug.name, debug),
                  "below": lambda folder: self.plant(folder / ".debug", self.vault),
                  "second": lambda folder: self.second_name(folder / debug.name, debug),
                  "piped": lambda folder: os.mkfifo(folder / debug.name, 0o666),
                  "honest": lambda folder: os.chown(shutil.copy(debug, folder), NOBODY, NOBODY)}
        for name, plant in plants.items():
            with as_user():
                (self.theirs / name).mkdir()
            self.call("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", steps(), "bare")
            with as_user(), open(shutil.copy(self.dir / "bare", self.theirs / name), "a") as copy:
                copy.write(name)  # so that each is a binary of its own
            plant(self.theirs / name)
        self.guard_vault()
        self.start(*STACKS)
        self.user("for name in */bare; do $name spin:30; done")
        self.assert_unharmed()
        self.assertEqual([name for name in plants if "in_main" in self.names_in(name)], ["honest"])

    def test_one_that_is_cut_while_it_is_mapped(self):
        """Through the loader, since the kernel lets nobody cut a program that it has started."""
        loader = re.search(rb"/[\w/-]*/ld-[\w.-]+", steps().read_bytes())[0].decode()
        self.start(*STACKS)
        self.user(f"""cp {steps()} cut; mkfifo go said
            {loader} ./cut spin:30 say wait thread:30 fork:30 <go >said &
            exec 3>go 4<said; read word <&4""")
        self.control("--dump")
        with self.daemon_behind():
            self.user("echo >&3; wait; : >cut")
        self.assert_unharmed()
        self.assertIn("in_main", self.names_in("cut"))
        self.assertRegex(self.call("opreport", "--format=folded").stdout, "witness;_start;.*;in_main")

    def test_they_are_parsed_by_children_without_privileges(self):
        self.start(*STACKS)
        self.assert_unharmed()
        tasks = pathlib.Path(f"/proc/{self.collector.pid}/task")
        children = [pid for task in tasks.iterdir() for pid in (task / "children").read_text().split()]
        self.assertEqual(len(children), 2, "one for names, and one for unwind rules")
        for pid in children:
            status = proc_status(pid)
            self.assertEqual(status["Name"], ["opscope-inspect"])
            self.assertEqual(set(status["Uid"] + status["Gid"] + status["Groups"]), {str(NOBODY)})
            self.assertEqual([int(status[key][0], 16) for key in ("CapPrm", "CapEff", "NoNewPrivs")],
                             [0, 0, 1])
            limits = pathlib.Path(f"/proc/{pid}/limits").read_text()
            self.assertRegex(limits, r"Max processes +0 +0")
            if not SANITIZED:
                self.assertRegex(limits, r"Max file size +0 +0")
                self.assertRegex(limits, rf"Max address space +{1 << 30} ")
            with as_user():
                self.assertRaises(PermissionError, os.listdir, f"/proc/{pid}/fd")
        self.assertNotIn("witness", pathlib.Path(f"/proc/{self.collector.pid}/maps").read_text())


class GeneratedCode(DaemonCase):
    def start_jit(self, *words):
        """Starts a compiler that waits, and gives the path of its map."""
        pid = self.user(f"""rm -f go said; mkfifo go said
            {jitter()} {' '.join(words)} <go >said &
            exec 3>go 4<said; read word <&4; echo $!""").strip()
        path = pathlib.Path(f"/tmp/perf-{pid}.map")
        self.addCleanup(path.unlink, missing_ok=True)
        return path

    def test_a_map_that_leads_to_a_file_of_roots(self):
        self.guard_vault()
        self.start()
        path = self.start_jit("wait", "anon", "spin")
        path.unlink(missing_ok=True)
        self.plant(path, self.decoy)
        self.user("echo >&3; wait")
        self.assert_unharmed()
        self.assertIn("not a regular file", (self.dir / "oprofile_data/samples/oprofiled.log").read_text())

    def test_a_map_and_a_dump_that_are_cut_and_replaced_while_in_use(self):
        self.guard_vault()
        self.start()
        path = self.start_jit("anon", "map=mapped", "load=dumped", "spin", "wait", "spin")
        self.control("--dump")
        self.assertIn("dumped", self.symbols())
        for each in path, *self.theirs.glob("opagent-*/jit-*.dump"):
            with as_user():
                os.truncate(each, 7)
                each.unlink()
            self.plant(each, self.decoy)
        self.user("echo >&3; wait")
        self.assert_unharmed()


class Agents(DaemonCase):
    def start(self, *options, **more):
        super().start("--ext-feature=gpu", "--ext-feature=mem:heap", *options, **more)
        name = re.search(r"OPSCOPE_COLLECTOR=\d+:(\S+)", self.control("--print-env").stdout)[1]
        self.address = "\0" + name
        # It holds the binaries of whoever connects, and that is us.
        self.usual_fds += pathlib.Path("/proc/self/maps").read_text().count(" r-xp ")

    def connect(self):
        link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.addCleanup(link.close)
        link.settimeout(60)
        link.connect(self.address)
        return link

    def memory(self, size=1 << 20, seals=fcntl.F_SEAL_SHRINK):
        fd = os.memfd_create("ring", os.MFD_ALLOW_SEALING)
        self.addCleanup(os.close, fd)
        os.ftruncate(fd, CONTROL_SIZE + size)
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
        return fd

    def greet(self, *fds, feature=b"gpu", user=as_user):
        with user():
            link = self.connect()
        socket.send_fds(link, [struct.pack("8sI32s", b"OPAGENT", 1, feature)], fds)
        return link

    def test_a_ring_must_be_memory_that_cannot_shrink(self):
        self.guard_vault()
        self.start()
        pipe, decoy = os.pipe(), os.open(self.decoy, os.O_RDONLY)
        unfit = [[], [self.memory(seals=0)], [self.memory(seals=fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE)],
                 [self.memory(32 << 10)], [self.memory(128 << 20)], [self.memory(3 << 20)],
                 [pipe[0]], [decoy] * 200]
        for fds in unfit:
            self.assertEqual(self.greet(*fds).recv(1), b"")
        for fd in *pipe, decoy:
            os.close(fd)
        for size in 64 << 10, 64 << 20:
            self.assertEqual(self.greet(self.memory(size)).recv(1), b"\0")
        self.assert_unharmed()
        self.assertEqual(self.losses()["agents refused"], len(unfit))

    def test_rings_that_are_rewritten_and_punched_while_they_are_read(self):
        """The headers are sound, so the features get the noise, and it changes under them."""
        self.start()
        chance, size = random.Random(1), 64 << 10
        rings = []
        for feature in b"gpu", b"mem":
            fd = self.memory(size)
            link = self.greet(fd, feature=feature)
            self.assertEqual(link.recv(1), b"\0")
            rings.append((link, mmap.mmap(fd, 0)))
        for lap in range(60):
            for link, ring in rings:
                for position in range(lap * size, (lap + 1) * size, 256):
                    stamp = (position // 8 + 1) * 0x9e3779b1 & 0xffffffff
                    kind = chance.choice([*range(12), 240, 241])
                    at = CONTROL_SIZE + position % size
                    ring[at:at + 256] = struct.pack("IHBB", stamp, 32, kind, ring[0]) + chance.randbytes(248)
                    if position % 4096 == 0:
                        struct.pack_into("Q", ring, HEAD_AT, position + size // 2)
                        link.send(b"\0")
                if lap % 10 == 9:
                    ring.madvise(mmap.MADV_REMOVE, CONTROL_SIZE, size)
        for link, ring in rings:
            ring[:CONTROL_SIZE] = chance.randbytes(CONTROL_SIZE)
        self.assert_unharmed()
        self.assertGreater(self.losses()["malformed"], 0)

    def test_a_flood_of_connections_gets_a_sixteenth_of_the_descriptors(self):
        self.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512)))
        with as_user():
            links = [self.connect() for _ in range(100)]
            for _ in range(1000):
                self.connect().close()
        self.assertEqual(self.greet(self.memory(), user=contextlib.nullcontext).recv(1), b"\0")
        self.assert_unharmed(more_fds=32)
        self.assertEqual(self.losses()["agents refused"], 1100 - 32)
        for link in links:
            link.close()
        self.wait_for(lambda: "Agents: 1 awake, 0 dormant" in self.control("--status").stdout,
                      "the connections to be dropped")

    def lingering(self):
        """A socket whose last close waits for a day, as its peer reads nothing."""
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            sender = socket.create_connection(server.getsockname())
            self.addCleanup(server.accept()[0].close)
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        sender.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                sender.send(bytes(1 << 16))
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 86400))
        return sender

    def test_a_descriptor_that_is_slow_to_close(self):
        self.start()
        awake = self.greet(self.memory())
        self.assertEqual(awake.recv(1), b"\0")
        with self.daemon_behind(), contextlib.ExitStack() as ours:
            def slow():
                return ours.enter_context(self.lingering()).fileno()

            self.greet(slow())
            self.greet(self.memory(), slow(), slow())
            socket.send_fds(awake, [b"\0"], [slow()])
            socket.send_fds(last := self.greet(), [b"never read"], [slow()])
        with contextlib.suppress(ConnectionResetError):
            self.assertEqual(last.recv(1), b"")
        self.assert_unharmed()


class Control(DaemonCase):
    def connect(self):
        """The path may be too long for an address."""
        link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.addCleanup(link.close)
        link.settimeout(60)
        link.connect(f"/proc/self/fd/{self.session}/control")
        return link

    def start_with_open_doors(self):
        """The modes would stop the user first."""
        self.start()
        (self.dir / "oprofile_data").chmod(0o755)
        (self.dir / "oprofile_data/control").chmod(0o666)
        self.session = os.open(self.dir / "oprofile_data", os.O_PATH)
        self.addCleanup(os.close, self.session)

    def test_no_verb_is_obeyed_and_a_flood_keeps_nobody_out(self):
        self.start_with_open_doors()
        self.assert_unharmed()
        for verb in (b"settings status start stop ext-path attach detach dump reset save reload "
                     b"shutdown").split():
            with as_user():
                link = self.connect()
            link.send(b"OPCTL\1" + bytes([len(verb)]) + verb + b"\3mem")
            self.assertIn(b"belongs to user 0", link.recv(1 << 16), verb)
        with as_user():
            for number in range(400):
                link = self.connect()
                if number % 2:
                    link.send(bytes(number * 100))
        self.assert_unharmed(more_fds=64)
        self.assertEqual(sorted(os.listdir(self.dir / "oprofile_data/samples")),
                         ["current", "oprofiled.log"])

    def test_a_request_is_not_led_to_another_daemon(self):
        self.start()
        self.plant(self.theirs / "control", self.dir / "oprofile_data/control")
        self.plant(self.dir / "link", "oprofile_data")
        self.assertIn("no daemon", self.call("opcontrol", "--session-dir=theirs", "--shutdown").stderr)
        self.refused("opcontrol", "--session-dir=link", "--shutdown", saying="link of user 65534")
        self.assert_unharmed()

    def test_a_users_daemon_cannot_steer_roots_terminal(self):
        self.session = os.open(self.theirs, os.O_PATH)
        self.addCleanup(os.close, self.session)
        with as_user(), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(f"/proc/self/fd/{self.session}/control")
            listener.listen()
            mock = listener.dup()
        self.addCleanup(mock.close)
        mock.settimeout(60)
        asking = self.piped("opcontrol", "--session-dir=theirs", "--status")
        with mock.accept()[0] as link:
            link.recv(1 << 16)
            link.send(b"OPCTL\1\0\0\0\3\33[H\5\33[2J\n")
        self.assertEqual(asking.communicate(timeout=120), ("\\x1b[2J\n", "opcontrol: \\x1b[H\n"))


class Sessions(DaemonCase):
    def stored(self):
        return [path for path in (self.dir / "oprofile_data").rglob("*") if not path.is_symlink()]

    def their_session(self, mode=0o755):
        session = self.dir / "oprofile_data"
        with as_user():
            (session / "samples").mkdir(parents=True)
            (session / "samples").chmod(mode)
        return session

    def test_they_are_private_whatever_the_umask_and_hold_no_stack_bytes(self):
        """The environment is at the top of the stack, so every copy has it. It cannot be packed."""
        noise = base64.b64encode(os.urandom(30000)).decode()
        self.start("--callgraph", "--verbose=all", umask=0)
        self.user(f"NOISE={noise} {steps()} spin:100")
        self.assert_unharmed()
        self.assertRegex(self.call("opreport", "--format=folded").stdout, "steps;_start;.*;in_main")
        for path in self.dir / "oprofile_data", *self.stored():
            self.assertEqual(path.stat().st_mode & 0o077, 0, path)
        self.refused("opreport", unprivileged=True, saying="oprofile_data")
        files = {path: path.read_bytes() for path in self.stored() if path.is_file()}
        self.assertLess(sum(len(files[path]) for path in files if path.suffix != ".log"), 20000)
        for at in range(0, len(noise), 1000):
            self.assertFalse([path for path in files if noise[at:at + 16].encode() in files[path]])

    def test_a_users_folder_does_not_choose_who_may_read(self):
        self.their_session(0o750)
        self.start()
        self.assert_unharmed()
        for path in self.stored():
            if path.stat().st_uid == 0:
                self.assertEqual(path.stat().st_mode & 0o077, 0, path)

    def test_the_directory_is_not_reached_through_a_planted_link(self):
        for name in "lock", "control", "daemonrc", "samples/current/x", "samples/previous/x":
            (self.vault / name).parent.mkdir(parents=True, exist_ok=True)
            (self.vault / name).write_text(f"{SECRET}=1\n")
        self.guard_vault()
        self.plant(self.dir / "oprofile_data", self.vault)
        self.plant(self.dir / "unmade", self.vault / "new")
        for where in "oprofile_data", "oprofile_data/new/deeper", "unmade":
            for command in (["operf", "true"], ["opimport", "/dev/null"],
                            ["oprofiled", "--foreground", f"--pid={os.getpid()}"],
                            ["opcontrol", "--reset"], ["opcontrol", "--save=kept"],
                            ["opcontrol", "--separate=cpu"], ["opcontrol", "--status"]):
                self.refused(command[0], f"--session-dir={where}", *command[1:],
                             saying="link of user 65534 to what is not theirs")

    def test_a_users_link_to_their_own_folder_is_followed(self):
        self.plant(self.dir / "oprofile_data", "theirs")
        self.call("operf", steps(), "spin:20")
        self.call("opreport", "-o", "oprofile_data/report")
        self.assertIn("steps", (self.theirs / "report").read_text())

    def test_what_is_planted_inside_is_refused(self):
        session = self.their_session()
        second = self.vault / "second"
        second.write_text(SECRET)
        self.second_name(self.theirs / "second", second)

        def own_file(path):
            with as_user():
                path.touch()

        def fifo(path):
            with as_user():
                os.mkfifo(path)

        plants = {"link": lambda path: self.plant(path, self.decoy), "fifo": fifo,
                  "folder": lambda path: self.plant(path, self.vault), "own": own_file,
                  "second": lambda path: (self.theirs / "second").rename(path)}
        daemon = ["oprofiled", "--foreground", "--session-dir=oprofile_data", f"--pid={os.getpid()}"]
        cases = [("lock", daemon, "link fifo second"),
                 ("samples/oprofiled.log", daemon, "link fifo second own"),
                 ("samples/current", ["operf", "--append", "true"], "folder fifo"),
                 ("daemonrc", ["opcontrol", "--session-dir=oprofile_data", "--separate=cpu"],
                  "link fifo")]
        self.guard_vault()
        for name, command, kinds in cases:
            for kind in kinds.split():
                with self.subTest(name=name, kind=kind):
                    path = session / name
                    path.unlink(missing_ok=True)
                    plants[kind](path)
                    self.refused(*command, saying=name)
                    path.rename(self.theirs / kind)

    def test_files_that_are_swapped_under_a_running_daemon(self):
        samples = self.their_session() / "samples"
        self.guard_vault()
        self.start()
        self.assert_unharmed()
        with as_user():
            (samples / "oprofiled.log").unlink()
            (samples / "current").rename(samples / "aside")
        self.plant(samples / "oprofiled.log", self.decoy)
        self.plant(samples / "current", self.vault)
        self.collector.send_signal(signal.SIGHUP)
        self.user(f"{steps()} spin:20")
        self.assertIn("samples/current", self.control("--dump", status=1).stderr)
        self.control("--reset")
        self.witnessed = 0
        self.assert_unharmed()

    def test_a_report_reads_no_file_through_a_planted_link(self):
        self.call("operf", steps(), "spin:20", unprivileged=True)
        journal = self.dir / "oprofile_data/samples/current/journal"
        shutil.move(journal, self.vault)
        os.chown(self.vault / "journal", 0, 0)
        self.guard_vault()
        self.plant(journal, self.vault / "journal")
        self.refused("opreport", saying="symbolic link")
        self.refused("oparchive", "-o", "kept", saying="symbolic link")

    def test_a_bottomless_session_is_not_followed_down(self):
        self.their_session()
        with as_user():
            os.makedirs(self.dir / "oprofile_data/samples/.removing" / "/".join("d" * 300))
        self.refused("opcontrol", "--session-dir=oprofile_data", "--reset", saying="cannot remove")


class Outputs(TrustCase):
    def refused_by_all(self, name, saying):
        self.refused("opreport", "-o", name, saying=saying)
        self.refused("opgprof", steps(), "-o", name, saying=saying)
        self.refused("ocount", "-f", name, "true", saying=saying)

    def test_no_command_writes_through_what_is_planted(self):
        self.call("operf", steps(), "spin:20")
        (self.vault / "empty").mkdir()
        (self.vault / "empty.tar").touch()
        self.guard_vault()
        for name, target in {"file": self.decoy, "folder": self.vault, "new": self.vault / "new",
                             "empty": self.vault / "empty", "a.tar": self.vault / "empty.tar",
                             "theirs/file": self.decoy, "twice": "file"}.items():
            self.plant(self.dir / name, target)
        link = "link of user 65534 to what is not theirs"
        for name in "file", "new", "folder/decoy", "folder/new", "theirs/file", "twice":
            self.refused_by_all(name, link)
        for name in "empty", "empty/", "new", "folder/new/deeper", "a.tar":
            self.refused("oparchive", "-o", name, saying=link)
            self.refused("opannotate", "--source", f"--output-dir={name}", saying=link)
        with as_user():
            os.mkfifo(self.dir / "fifo")
            (self.dir / "left").touch()
            (self.theirs / "given").touch()
        self.refused_by_all("fifo", "FIFO of user 65534")
        self.refused_by_all("left", "user 65534 has left it")
        self.assertEqual((self.dir / "left").read_text(), "")
        self.call("opreport", "-o", "theirs/given")
        self.assertIn("steps", (self.theirs / "given").read_text())

    @needs("unshare")
    def test_the_links_in_dev_are_followed_where_root_has_no_id(self):
        unshare = "unshare", "--map-root-user"
        if self.call(*unshare, "true", status=None, unprivileged=True).returncode:
            self.skipTest("an ordinary user may not make a user namespace")
        self.call("operf", steps(), "spin:20", unprivileged=True)
        for name in "/dev/stdout", "/dev/fd/1":
            result = self.call(*unshare, "sh", "-c", f"opreport -o {name} | cat",
                               unprivileged=True)
            self.assertIn("steps", result.stdout, result.stderr)

    def test_a_users_binary_gets_no_source_that_they_cannot_read(self):
        source = self.vault / "steps.c"
        source.write_text((PROGRAMS / "steps.c").read_text().replace("SPINNER(in_main)",
                                                                    f"SPINNER(in_main) // {SECRET}"))
        self.call("gcc", "-O1", "-g", "-pthread", source, "-o", self.theirs / "program")
        os.chown(self.theirs / "program", NOBODY, NOBODY)
        self.call("operf", self.theirs / "program", "spin:30")
        self.assertIn(SECRET, self.call("opannotate", "--source", "--search-dirs=vault").stdout)
        self.guard_vault()
        for command in ["opannotate", "--source"], ["oparchive", "--sources", "-o", "kept"]:
            result = self.call(*command, "--verbose=all", status=None)  # or only five are named
            self.assertIn("steps.c is left out: it is private", result.stderr)
            self.assertNotIn(SECRET, result.stdout)
        self.call("opreport", "-o", "page.html")  # which is packed, so the guard must tell
