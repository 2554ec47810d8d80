"""Names from a real debuginfod, and from servers that are slow, dead or wrong. All on loopback."""
import http.server
import os
import pathlib
import socket
import threading
import unittest

from collecting import CLOCK, CollectorCase
from harness import NOBODY, PREFIX, build, needs, needs_root

BUILD_ID = "ab" * 20
WITH_ID = f"-Wl,--build-id=0x{BUILD_ID}"
IS_BUILT_IN = b"libdebuginfod.so" in (PREFIX / "libexec/opscope/opscope-download").read_bytes()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if BUILD_ID not in self.path:
            return self.send_error(404)
        self.server.requests.append(self.path)
        if self.server.content is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(self.server.content))
        self.end_headers()
        try:
            self.wfile.write(self.server.content[:100])
            self.server.gate.wait()
            self.wfile.write(self.server.content[100:])
        except ConnectionError:
            pass

    def log_message(self, *_):
        pass


@unittest.skipUnless(IS_BUILT_IN, "built without debuginfod")
class Debuginfod(CollectorCase):
    def setUp(self):
        super().setUp()
        self.full = build("steps.c", WITH_ID)
        self.program = self.dir / "stripped"
        self.call("strip", self.full, "-o", self.program)
        self.env = {"DEBUGINFOD_CACHE_PATH": str(self.dir / "cache"), "no_proxy": "*",
                    "OPSCOPE_DEBUGINFOD_WAIT": "100"}

    def use_port(self, port):
        self.env["DEBUGINFOD_URLS"] = f"http://127.0.0.1:{port}"

    def serve(self, content, held=False):
        """Serves one file. If held, it stops partway until its gate is set."""
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.content, server.requests, server.gate = content, [], threading.Event()
        if not held:
            server.gate.set()
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        for cleanup in (server.server_close, server.shutdown, server.gate.set):
            self.addCleanup(cleanup)
        self.use_port(server.server_port)
        return server

    def profile(self, program=None, **more):
        return self.call("operf", "-e", CLOCK, program or self.program, "spin:100", env=self.env,
                         **more).stderr

    def hottest(self):
        return self.symbols(image=str(self.program)).most_common(1)[0][0]

    def follow(self, *steps):
        process = self.steered("say", "wait", *steps, program=self.program)
        return process, self.daemon(f"--pid={process.pid}", f"--event={CLOCK}", env=self.env)

    @needs("debuginfod", "unshare", "ip")
    def test_a_real_server(self):
        """It listens on every address, so it gets a network that has nothing but loopback."""
        isolated = ["unshare", "--net"]
        if os.geteuid() or self.call(*isolated, "true", status=None).returncode:
            self.skipTest("needs a private network namespace")
        self.use_port(8002)
        (self.dir / "ready.py").write_text(f"""
import time, urllib.request
for _ in range(3000):
    try:
        urllib.request.urlopen("http://127.0.0.1:8002/buildid/{BUILD_ID}/debuginfo")
        break
    except OSError:
        time.sleep(0.02)""")
        self.call(*isolated, "sh", "-ec", f"""
            ip link set lo up
            DEBUGINFOD_URLS= debuginfod -p 8002 -d :memory: -F {self.full.parent} >log 2>&1 &
            trap "kill -9 $!" EXIT
            python3 ready.py
            operf -e {CLOCK} {self.program} spin:100""", env=self.env)
        self.assertEqual(self.hottest(), "in_main")

    def test_an_ordinary_user_has_the_usual_cache(self):
        server = self.serve(self.full.read_bytes())
        for _ in range(2):
            self.profile(unprivileged=True)
            self.assertEqual(self.hottest(), "in_main")
        self.assertEqual(len(server.requests), 1)
        self.assertTrue((self.dir / "cache" / BUILD_ID / "debuginfo").exists())

    @needs_root
    def test_root_has_a_cache_that_nobody_else_can_reach(self):
        server = self.serve(self.full.read_bytes())
        for _ in range(2):
            self.profile()
            self.assertEqual(self.hottest(), "in_main")
        self.assertEqual(len(server.requests), 1)
        vault, = (self.dir / "cache").iterdir()
        self.assertEqual((vault.stat().st_uid, vault.stat().st_mode & 0o777), (0, 0o700))
        self.assertEqual((vault / "files" / BUILD_ID / "debuginfo").stat().st_uid, NOBODY)

    @needs_root
    def test_root_refuses_a_cache_that_somebody_else_made(self):
        self.serve(self.full.read_bytes())
        vault = self.dir / "cache/opscope-debuginfod"
        vault.mkdir(0o700, parents=True)
        os.chown(vault, 1, 1)
        self.assertIn("not a folder of root's alone", self.profile())
        self.assertEqual(list(vault.iterdir()), [])

    def test_a_binary_that_has_symbols_is_not_asked_about(self):
        server = self.serve(None)
        self.profile(self.full)
        self.assertEqual(server.requests, [])

    def test_late_names_reach_earlier_samples_of_a_deleted_binary(self):
        server = self.serve(self.full.read_bytes(), held=True)
        process, daemon = self.follow("spin:100", "say", "wait")
        self.step(process)
        self.control("--dump")
        before = self.symbols(image=str(self.program))
        self.assertEqual(list(before), [None])
        self.program.unlink()
        self.wait_for(lambda: server.requests, "the request")

        proc = pathlib.Path(f"/proc/{daemon.pid}")
        self.assertNotRegex((proc / "maps").read_text(), "libcurl|libdebuginfod")
        sockets = {f"socket:[{line.split()[9]}]"
                   for line in (proc / "net/tcp").read_text().splitlines()[1:]}
        self.assertFalse(sockets & {os.path.basename(os.path.realpath(fd))
                                    for fd in (proc / "fd").iterdir()})
        server.gate.set()
        self.wait_for(lambda: self.control("--dump") and self.hottest(), "the names")
        self.assertGreater(self.symbols(image=str(self.program))["in_main"], 0.8 * before[None])

    def test_a_miss_is_asked_once(self):
        server = self.serve(None)
        process, _ = self.follow(*["spin:30", "say", "wait"] * 4)
        for _ in range(4):
            self.step(process)
            self.control("--dump")
            self.wait_for(lambda: server.requests, "the request")
            self.control("--reset")
            self.call("find", "cache", "-name", "debuginfo", "-delete", status=None)
        self.assertEqual(len(server.requests), 1)

    def test_a_server_that_stalls_is_left_behind(self):
        server = self.serve(self.full.read_bytes(), held=True)
        self.env["OPSCOPE_DEBUGINFOD_WAIT"] = "2"
        self.assertRegex(self.profile(), r"(?s)waiting up to 2 s.*raise OPSCOPE_DEBUGINFOD_WAIT")
        self.assertIsNone(self.hottest())
        self.assertEqual(list(self.dir.glob("cache/**/debuginfo*")), [])
        server.gate.set()
        self.env["OPSCOPE_DEBUGINFOD_WAIT"] = "100"
        self.profile()
        self.assertEqual(self.hottest(), "in_main")

    def test_a_dead_server_gives_one_notice(self):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            self.use_port(closed.getsockname()[1])
            self.assertEqual(self.profile().count("without names from debuginfod"), 1)
        self.assertIsNone(self.hottest())

    def test_a_wrong_file_gives_no_names(self):
        lies = {"text": b"<html>" * 100, "cut": self.full.read_bytes()[:5000],
                "another id": build("steps.c").read_bytes(),
                "another program": build("split.c", WITH_ID).read_bytes()}
        for name, content in lies.items():
            with self.subTest(name):
                self.serve(content)
                self.env["DEBUGINFOD_CACHE_PATH"] = str(self.dir / name)
                self.assertIn("is not its debug file", self.profile())
                self.assertIsNone(self.hottest())
