"""oppush against a real ClickHouse. What counts there is worked out here, apart from our SQL."""
import collections
import gzip
import http.client
import http.server
import itertools
import re
import ssl
import subprocess
import threading
import time
import unittest

import clickhouse
import made_session
import oprofile_files
from harness import PREFIX, Case, build, needs
from made_session import CUT, Commit, merged

HOUR = 1_767_225_600
ODD = (b"it's", b'"q"', b"tab\there", b"back\\slash\\", b"\xff\xfe", b"new\nline", b"'); --")


def commits(count, start=HOUR, first=0, length=20):
    return [Commit(first + n, first + n, start + n * length, start + (n + 1) * length,
                   collections.Counter({
                       (b"/bin/app", (b"main", b"work")): 100 + n,
                       (b"/bin/app", (CUT, b"deep", b"sync%d" % (first + n))): 1,
                       (b"/bin/" + ODD[n % len(ODD)], (ODD[(n + 1) % len(ODD)],)): 7}), lost=n)
            for n in range(count)]


class Proxy(http.server.HTTPServer):
    """Passes requests to the server. If hook(body) gives False, the request is dropped."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.server.hook(gzip.decompress(body)) is False:
                return
            connection = http.client.HTTPConnection("127.0.0.1", self.server.target)
            try:
                connection.request("POST", self.path, body, dict(self.headers))
                response = connection.getresponse()
                status, answer = response.status, response.read()
            except OSError:
                status, answer = 502, b""
            connection.close()
            self.send_response(status)
            self.send_header("Content-Length", len(answer))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    def __init__(self, case, hook=lambda body: True, tls=None):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.target, self.hook = case.server.port, hook
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        case.addCleanup(self.server_close)
        case.addCleanup(self.shutdown)


class Unit(Case):
    @needs("systemd-analyze")
    def test_systemd_accepts_it(self):
        unit = (PREFIX / "lib/systemd/system/oppush.service").read_text()
        (self.dir / "oppush.service").write_text(
            re.sub(r"ExecStart=\S*", f"ExecStart={PREFIX}/bin/oppush", unit))
        self.assertNotIn("oppush",
                         self.call("systemd-analyze", "verify", "./oppush.service").stderr)


@clickhouse.needs_clickhouse
class Push(Case):
    serial = itertools.count()

    @classmethod
    def setUpClass(cls):
        cls.server = clickhouse.Server()
        cls.addClassCleanup(cls.server.close)

    def setUp(self):
        super().setUp()
        self.database = f"test{next(self.serial)}"
        if "without libcurl" in self.push(status=1):
            raise unittest.SkipTest("built without libcurl")

    def command(self, *more, url=None):
        return ("oppush", f"--url={url or self.server.url}", f"--database={self.database}",
                "--session-dir=data", "--host=a", *more)

    def push(self, *more, url=None, **options):
        return self.call(*self.command(*more, url=url), **options).stderr

    def store(self, history, **options):
        made_session.write(self.dir / "data", history, **options)

    def rows(self, sql):
        return self.server.rows(sql, self.database)

    def counted(self, host="a", summaries=True):
        """The ids of the windows that no other holds. They must not overlap."""
        ids, reach = [], {}
        for session, first, last, window in self.rows(
                "SELECT session, first_sync, last_sync, id FROM windows "
                f"WHERE host = unhex('{host.encode(errors='surrogateescape').hex()}') "
                f"AND summary <= {summaries:d} ORDER BY first_sync, last_sync DESC"):
            if int(last) > reach.get(session, -1):
                self.assertGreater(int(first), reach.get(session, -1))
                reach[session] = int(last)
                ids.append(window)
        return f"({', '.join(ids or '0')})"

    def held(self, host="a", **options):
        """Samples by app and stack."""
        rows = self.rows("SELECT context, stack, symbol, samples FROM counts "
                         f"WHERE window_id IN {self.counted(host, **options)}")
        apps = dict(self.rows("SELECT id, hex(app) FROM contexts"))
        names = dict(self.rows("SELECT id, hex(if(image_kind = 6, image, name)) FROM symbols"))
        stacks = {key: ids[1:-1].split(",") for key, ids in
                  self.rows("SELECT id, callers FROM stacks")} | {"0": []}
        result = collections.Counter()
        for context, stack, symbol, samples in rows:
            result[bytes.fromhex(apps[context]), tuple(
                bytes.fromhex(names[each]) for each in [*stacks[stack], symbol])] += int(samples)
        return result

    def ranges(self):
        return [tuple(map(int, row)) for row in self.rows(
            "SELECT first_sync, last_sync, summary FROM windows ORDER BY last_sync, summary")]

    def test_arcs_are_said_to_stay_behind(self):
        old, app = oprofile_files.Directory(self.dir / "old"), "{root}/absent"
        old.add(app, app, [(1, 3)])
        old.add(app, app, [(oprofile_files.arc(9, 1), 3)], callee=app)
        self.call("opimport", "-d", "data", "old")
        self.assertEqual(self.push().count("arcs are not sent"), 1)
        self.assertEqual(sum(self.held().values()), 3)

    def test_two_hosts_add_up_though_the_server_is_killed_and_one_is_pushed_twice(self):
        for host, work in (("a", [build("split.c"), "0.2"]), ("b", [build("odd_names.c")])):
            self.call("operf", "-g", "-e", "cpu-clock:500000", f"--session-dir={host}", *work)
        kills, is_back = [], threading.Event()

        def kill_once(body):
            if kills:
                is_back.wait(60)  # or the pusher's pauses would grow long meanwhile
            elif body.startswith(b"INSERT INTO windows"):
                kills.append(self.server.kill())

        pusher = self.spawn(*self.command("--session-dir=a", "--retries=20",
                                          url=Proxy(self, kill_once).url), stderr=subprocess.PIPE)
        self.assertRegex(pusher.stderr.readline(), "502.*trying again")
        self.server.start()
        is_back.set()
        self.assertRegex(pusher.stderr.read(), r"is back.*\n.*sent \d+ samples")
        self.assertEqual(pusher.wait(), 0)
        self.push("--session-dir=b", "--host=b")
        self.assertIn("nothing new", self.push("--session-dir=a"))
        for host in "ab":
            local = collections.Counter()
            for row in self.report(f"--session-dir={host}", "-l", "--demangle=none",
                                   "--threshold=0")["rows"]:
                local[row["app"], row["image"], row["symbol"] or "", "samples"] += row["samples"]
                local[row["app"], row["image"], row["symbol"] or "", "weight"] += row["weight"]
            apps = dict(self.rows("SELECT id, app FROM contexts"))
            symbols = {key: rest for key, *rest in self.rows("SELECT id, image, name FROM symbols")}
            remote = collections.Counter()
            for context, symbol, samples, weight in self.rows(
                    "SELECT context, symbol, samples, weight FROM counts "
                    f"WHERE window_id IN {self.counted(host)}"):
                remote[(apps[context], *symbols[symbol], "samples")] += int(samples)
                remote[(apps[context], *symbols[symbol], "weight")] += int(weight)
            self.assertTrue(local)
            self.assertEqual(remote, local)

    def test_names_hosts_and_labels_are_data(self):
        history, host = commits(8), "o'dd\\\t\udcff"
        self.store(history)
        for name in ("a", host):
            self.assertIn("in 3 windows", self.push(f"--host={name}", "--label=z=') --\\",
                                                    "--label=k="))
            self.assertEqual(self.held(name), merged(history).counts)
        self.assertIn("nothing new", self.push(f"--host={host}", "--label=z=') --\\"))
        self.assertEqual(self.rows("SELECT DISTINCT label_keys, hex(label_values[2]) FROM windows"),
                         [["['k','z']", b"') --\\".hex().upper()]])
        self.assertEqual(
            self.rows("SELECT start_ns, end_ns, loss_causes, loss_counts FROM windows "
                      f"WHERE id IN {self.counted()}"),
            [[f"{HOUR}000000000", f"{HOUR + 160}000000000", "['buffer overflow']", "[28]"]])
        self.assertEqual(self.rows("SELECT DISTINCT name, unit, period FROM events"),
                         [["cpu-clock", "ns", "1000"]])
        self.assertEqual(self.rows("SELECT DISTINCT cgroup FROM contexts"), [["/made.slice"]])

    def test_a_push_may_die_before_any_insert(self):
        history = commits(4)
        self.store(history)
        for table in (b"symbols", b"stacks", b"counts", b"windows"):
            proxy = Proxy(self, lambda body, t=table: not body.startswith(b"INSERT INTO " + t))
            self.assertIn("cannot reach", self.push("--retries=0", url=proxy.url, status=1))
            self.assertEqual(self.ranges(), [])
        self.push()
        self.assertEqual(self.held(), merged(history).counts)
        self.assertEqual(self.held(summaries=False), merged(history).counts)

    def test_compaction_merges_sent_with_unsent(self):
        history = commits(14)
        self.store(history[:4])
        self.push()
        self.assertEqual(self.ranges(), [(0, 2, 0), (3, 3, 0), (0, 3, 1)])
        self.store([merged(history[:9]), *history[9:11]])
        self.push()
        self.assertEqual(self.held(), merged(history[:11]).counts)
        self.assertEqual(self.held(summaries=False), merged(history[:11]).counts)
        # This time the cut falls within a window that was sent.
        self.store([merged(history[:10]), merged(history[10:])])
        self.push()
        self.assertEqual(self.held(), merged(history).counts)
        self.store([merged(history)])
        self.assertIn("nothing new", self.push())

    def test_what_cannot_be_told_apart_is_left_out_and_said(self):
        history = commits(6)
        self.store(history[:3])
        self.push()
        self.store([merged(history[2:5]), history[5]])
        self.assertIn("are left out", self.push())
        self.assertEqual(self.held(), merged([*history[:3], history[5]]).counts)

    def test_months_of_saved_sessions(self):
        old, new = commits(110, length=86400), commits(2)
        self.store(old, name="old", session=1)
        self.store(new, session=2)
        self.push("session:*")
        self.assertEqual(self.held(), merged(old + new).counts)

    def test_follow_waits_for_a_session_and_notices_that_the_server_lost_data(self):
        history = commits(4, start=int(time.time()) - 10, length=1)
        self.store(history[:1], name="other", session=5)
        self.push("session:other", "--host=b")
        pusher = self.spawn(*self.command("--follow", "--interval=1"), stderr=subprocess.PIPE)
        self.assertIn("waiting: no samples", pusher.stderr.readline())
        self.store(history[:2])
        self.wait_for(lambda: self.held() == merged(history[:2]).counts, "the first windows")
        self.server.query("TRUNCATE TABLE windows", self.database)
        self.store(history[2:], mode="ab")
        self.wait_for(lambda: self.held() == merged(history).counts, "all windows")
        pusher.terminate()
        self.assertEqual(pusher.wait(), 0)

    @needs("openssl")
    def test_https(self):
        self.call("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                  "-nodes", "-keyout", "key", "-out", "cert", "-subj", "/CN=test",
                  "-addext", "subjectAltName=IP:127.0.0.1")
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.dir / "cert", self.dir / "key")
        url = Proxy(self, tls=tls).url
        self.store(commits(1))
        self.assertRegex(self.push(url=url, status=1), "cannot trust .*--ca-file")
        self.push("--ca-file=cert", url=url)
        self.assertEqual(self.held(), commits(1)[0].counts)
        fleet = (f"--fleet={url}", f"--database={self.database}")
        self.refused("opreport", *fleet, saying="cannot trust .*--ca-file")
        self.assertEqual(self.report(*fleet, "--ca-file=cert")["events"][0]["samples"], 108)

    def test_credentials_and_proxies(self):
        self.store(commits(1))
        login = {"OPSCOPE_FLEET_USER": clickhouse.USER, "OPSCOPE_FLEET_PASSWORD": "hunter2"}
        said = self.push("--follow", env=login, status=1)
        self.assertIn("refused the user or password", said)
        self.assertNotIn("hunter2", said)
        (self.dir / "login").write_text(
            f"\ufeff# ours\r\n\r\nUser={clickhouse.USER}\r\npassword = {clickhouse.PASSWORD}\r\n",
            encoding="utf-8")
        trap = Proxy(self, lambda body: False).url
        self.push("--credentials=login", "--retries=0",
                  env={**login, "http_proxy": trap, "ALL_PROXY": trap, "no_proxy": "",
                       "NO_PROXY": ""})
        self.assertEqual(self.held(), commits(1)[0].counts)
        self.assertIn("does not allow this user", self.push(
            "--host=b", status=1, env={"OPSCOPE_FLEET_USER": clickhouse.READER,
                                       "OPSCOPE_FLEET_PASSWORD": clickhouse.PASSWORD}))

    def test_bad_arguments_are_refused_without_quoting_secrets(self):
        place = f"127.0.0.1:{self.server.port}"
        (self.dir / "login").write_text("hunter2\n")
        for word, saying in ((f"--url=http://me:hunter2@{place}", "no password"),
                             (f"--ulr=http://me:hunter2@{place}", "no password"),
                             (f"--ulr=http://me:a/hunter2@{place}", "no password"),
                             (f"--url=http://{place}/?key=hunter2", "no user, password"),
                             (f"--url=http://{place}/?password=hunter2", "no password"),
                             (f"--url=me:hunter2@{place}", "no user, password"),
                             ("--password=hunter2", "no password"),
                             ("--credentials=login", "login:1: expected"),
                             (f"--url={place}", "as in http://"), ("--host=", "give --host"),
                             ("--label=x", "KEY=VALUE"), ("--database=a`b", "letters"),
                             ("--interval=0", "from 1"), ("image:x", "sent whole"),
                             ("--ca-file=none", "cannot read"), ("session:none", "no samples")):
            said = self.push(word, status=1)
            self.assertIn(saying, said)
            self.assertNotIn("hunter2", said)
