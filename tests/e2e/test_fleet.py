"""opreport --fleet against a real ClickHouse, held against the hosts' own reports."""
import collections
import fnmatch
import gzip
import http.server
import os
import pathlib
import socket
import struct
import subprocess
import tempfile
import threading
import unittest

import clickhouse
import made_session
from harness import ENV, SCRATCH, Case, build
from made_session import CUT, Commit

HOUR = 1_767_225_600
ODD = (b"it's", b'"q"', b"tab\there", b"back\\slash", b"\xff\xfe", b"new\nline", b"'); --")
EVIL = os.fsdecode(b"w'eb\\2\xff') OR (1")
LABELS = {"web1": ("role=web", "zone=a"), EVIL: ("role=web", "odd=\\' OR 1"),
          "db1": ("role=db", "zone=a")}


def history(scale, own):
    """Two hours, in commits of twenty minutes."""
    return [Commit(n, n, HOUR + 1200 * n, HOUR + 1200 * (n + 1), collections.Counter({
        (b"/bin/app", (b"main", b"serve", b"work")): scale * (100 + n),
        (b"/bin/app", (b"main", b"serve", b"serve", own)): 50 * scale,
        (b"/bin/other", (CUT, b"deep", b"work")): 3 + n,
        (b"/bin/" + ODD[n], (ODD[n + 1], ODD[n])): 7}), lost=scale) for n in range(6)]


def sums(reports):
    """Samples and weights, by all that names a row or a part of it."""
    total = collections.Counter()
    for report in reports:
        for row in report["rows"]:
            key = tuple(row.get(name) for name in ("event", "app", "group", "image", "label"))
            for part in ("callers", "callees"):
                for each in row.get(part, ()):
                    total[key, part, each["label"]] += each["weight"]
            for name in ("samples", "weight", "total_weight"):
                total[key, name] += row.get(name, 0)
        for loss in report["losses"]:
            total[loss["event"], loss["cause"]] += loss["count"]
    return total


class Relay(http.server.HTTPServer):
    """Notes the statements that it passes on, and lets change(sql, answer) alter each answer."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            sql = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.statements.append(sql.decode())
            answer = self.server.change(sql.decode(), self.server.target.query(sql))
            self.send_response(200)
            self.send_header("Content-Length", len(answer))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    def __init__(self, case, change=lambda sql, answer: answer):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.target, self.change, self.statements = case.server, change, []
        self.option = f"--fleet=http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        case.addCleanup(self.server_close)
        case.addCleanup(self.shutdown)


@clickhouse.needs_clickhouse
class Fleet(Case):
    @classmethod
    def setUpClass(cls):
        cls.server = clickhouse.Server()
        cls.addClassCleanup(cls.server.close)
        cls.option = f"--fleet={cls.server.url}"
        cls.sessions = {}
        for scale, (host, labels) in enumerate(LABELS.items(), 1):
            folder = pathlib.Path(tempfile.mkdtemp(dir=SCRATCH))
            made_session.write(folder, history(scale, b"only%d" % scale))
            cls.sessions[host] = f"--session-dir={folder}"
            result = subprocess.run(
                ["oppush", f"--url={cls.server.url}", f"--host={host}", cls.sessions[host],
                 *(f"--label={label}" for label in labels)], env=ENV, capture_output=True)
            if b"without libcurl" in result.stderr:
                raise unittest.SkipTest("built without libcurl")
            assert result.returncode == 0, result.stderr

    def assert_adds_up(self, *words, hosts=LABELS, choice=()):
        fleet = self.report(self.option, *choice, *words)
        self.assertTrue(fleet["rows"])
        self.assertEqual(fleet["hosts"], len(hosts))
        self.assertEqual(sums([fleet]), sums(self.report(self.sessions[host], *words)
                                             for host in hosts))
        return fleet

    def folded(self, *words):
        total = collections.Counter()
        for line in self.call("opreport", "--format=folded", *words).stdout.splitlines():
            stack, count = line.rsplit(" ", 1)
            total[stack] += int(count)
        return total

    def test_reports_are_the_sums_of_the_hosts_own(self):
        for words in ([], ["-l"], ["-c"], ["-l", "image:app"], ["oth*"], ["-l", "image:it's"],
                      ["lib-image:/lib/c?de.so", "image-exclude:app"], ["--focus=deep"],
                      ["-l", "--ignore=serve", "-e", "work"], ["-l", "event:cpu-clock"],
                      ["--group-by=cgroup,app", "cgroup:made.slice"]):
            with self.subTest(words):
                self.assert_adds_up(*words)

    def test_stacks_are_too(self):
        fleet = self.folded(self.option)
        self.assertEqual(fleet, sum(map(self.folded, self.sessions.values()),
                                    collections.Counter()))
        self.assertIn("app;main;serve;serve;only2", fleet)
        self.assertRegex(self.call("opreport", self.option, "--view=tree").stdout,
                         r"(?s)Hosts: 3\nWindow: .*\(2h\).*main.*serve.*work")

    def test_time_is_chosen_as_on_a_host(self):
        fleet = self.assert_adds_up("-l", f"--since=@{HOUR + 1300}")
        self.assertEqual(fleet["window"]["recorded_ns"], 3 * 6000 * 10**9)
        own = self.report(self.sessions["db1"], f"--since=@{HOUR + 1300}")["window"]
        self.assertEqual([fleet["window"][key] for key in ("start", "end")],
                         [own["start"], own["end"]])
        self.assert_adds_up("-l", f"--until=@{HOUR + 1200}")

    def test_hosts_and_labels_are_chosen_by_name_or_glob(self):
        for choice, hosts in (([f"host:{EVIL}"], [EVIL]), (["host:web1,db1"], ["web1", "db1"]),
                              (["label:role=w*"], ["web1", EVIL]),
                              (["label:role=web", "label:zone=*"], ["web1"]),
                              (["label:role=web,role=db", "host:*b1"], ["web1", "db1"]),
                              (["label:odd=\\' OR 1"], [EVIL])):
            with self.subTest(choice):
                self.assert_adds_up(choice=choice, hosts=hosts)
        for glob in ("w*", "[!w]?1", "[a-e]b[0-9]", "w'eb?2?')*", "*[']*"):
            self.assertEqual(self.report(self.option, f"host:{glob}")["hosts"],
                             len(fnmatch.filter(LABELS, glob)), glob)

    def test_grouping_by_host_or_label(self):
        def groups(key):
            total = collections.Counter()
            for row in self.report(self.option, f"--group-by={key}")["rows"]:
                total[row["group"]] += row["samples"]
            return total

        web1, evil, db1 = (self.report(each)["events"][0]["samples"]
                           for each in self.sessions.values())
        self.assertEqual(groups("host"), {"web1": web1, "w'eb\\2\\xff') OR (1": evil, "db1": db1})
        self.assertEqual(groups("label:zone"), {"a": web1 + db1, "[none]": evil})

    def test_comparing_hosts_and_labels(self):
        words = (self.option, "-l", "{", "host:db1", "}", "{", "label:role=web", "}")
        comparison = self.report(*words)
        self.assertEqual([(comparison[side]["hosts"], comparison[side]["seconds"])
                          for side in ("old", "new")], [(1, 7200), (2, 14400)])
        self.assertEqual((comparison["per"], comparison["scale"]), ("second", 2))
        self.assertEqual({row["label"]: (row["old"]["samples"], row["new"]["samples"])
                          for row in comparison["rows"] if row["label"].startswith("only")},
                         {"only1": (0, 300), "only2": (0, 600), "only3": (900, 0)})
        self.assertRegex(self.call("opreport", *words).stdout, r"New: .* of 2 hosts, ")

    def test_a_real_recording(self):
        self.call("operf", "-g", "--separate-thread", build("split.c"), "0.2", "2")
        self.call("oppush", f"--url={self.server.url}", "--database=real")
        fleet = (self.option, "--database=real")
        self.assertEqual(self.folded(*fleet), self.folded())
        self.assertEqual(sums([self.report(*fleet, "-l")]), sums([self.report("-l")]))
        self.assertEqual(*(sorted((row["tid"], row["image"], row["samples"]) for row in
                                  self.report(*words, "tid:all")["rows"]) for words in (fleet, ())))

    def test_functions_of_two_hosts_at_one_address_stay_apart(self):
        def rename(sql, answer):
            return answer.replace(b"\x05only2\x00" + places[b"only2"], b"\x05only2\x00" +
                                  places[b"only1"]) if "FROM symbols WHERE" in sql else answer

        places = {name.encode(): struct.pack("<Q", int(start)) for name, start in
                  self.server.rows("SELECT name, start FROM symbols WHERE name LIKE 'only%'")}
        moved = self.report(Relay(self, rename).option, "-l")
        self.assertEqual(len({row["offset"] for row in moved["rows"]
                              if row["label"] in ("only1", "only2")}), 1)
        self.assertEqual(sums([moved]), sums([self.report(self.option, "-l")]))

    def test_a_net_event_leaves_out_the_stacks_that_shrank(self):
        self.call("oppush", f"--url={self.server.url}", "--database=net", self.sessions["web1"])
        for sql in ("INSERT INTO events SELECT toUInt64(1), 'live', mask, unit, description, feature, "
                    "toUInt32(32), period FROM events",
                    "INSERT INTO counts SELECT day, summary, window_id + 1, toUInt64(1), context, symbol, "
                    "stack, samples, toUInt64(if(samples = 7, -9, 5)) FROM counts WHERE samples < 22",
                    "INSERT INTO windows SELECT day, summary, id + 1, 'twin', session, first_sync, "
                    "last_sync, start_ns, end_ns, label_keys, label_values, fact_keys, fact_values, "
                    "[toUInt64(1)], [toUInt64(0)], loss_events, loss_causes, loss_counts FROM windows"):
            self.server.query(sql, "net")
        rows = self.report(self.option, "--database=net", "host:twin", "event:live")["rows"]
        self.assertEqual([row["app"] for row in rows], ["/bin/other"])

    def test_a_flat_report_fetches_no_stacks(self):
        relay = Relay(self)
        self.report(relay.option, "-l")
        self.assertNotIn("stack", " ".join(relay.statements))

    def test_a_bad_answer_is_refused_and_a_missing_name_loses_nothing(self):
        for table in ("FROM windows ARRAY", "FROM events", "FROM counts", "FROM stacks",
                      "FROM symbols"):
            relay = Relay(self, lambda sql, answer: answer[:-1] if table in sql else answer)
            self.refused("opreport", relay.option, "-c", saying="is not the rows asked for")
        relay = Relay(self, lambda sql, answer: b"<html>" + b"\xff" * 100)
        self.refused("opreport", relay.option, saying="is not the rows asked for")
        relay = Relay(self, lambda sql, answer: b"" if sql.startswith("SELECT id") else answer)
        nameless = self.folded(relay.option)
        self.assertIn("app;[truncated];[unknown]", nameless)
        self.assertEqual(nameless.total(), self.folded(self.option).total())

    def test_errors_say_what_to_do(self):
        for words, saying in (
                (["host:' OR 1 --"], "no host matches .*; the fleet has .*db1"),
                (["label:role=none"], "no chosen host has those labels"), (["label:k') --=x"], "no chosen host has those labels"),
                (["label:role"], "write label:KEY=VALUE"),
                (["--since=1m"], "nothing was pushed for that time; the chosen hosts cover 202"),
                (["image:apq"], "did you mean 'app'"), (["event:cycles"], "cpu-clock"),
                (["--database=empty"], "has no profiles .*oppush"),
                (["-d"], "--details needs addresses"), (["--view=timeline"], "one view is the tree"),
                (["session:old"], "a fleet has no sessions"),
                (["--group-by=host,label:role"], "either host or one label")):
            self.refused("opreport", self.option, *words, saying=saying)
        self.refused("opreport", self.sessions["db1"], "host:db1", saying="only a fleet has hosts")

    def test_credentials_are_used_and_never_shown(self):
        login = self.dir / "login"
        login.write_text(f"user = {clickhouse.READER}\npassword = {clickhouse.PASSWORD}\n", "utf-8")
        self.assertEqual(self.report(self.option, f"--credentials={login}", "-c")["hosts"], 3)
        wrong = {"OPSCOPE_FLEET_USER": clickhouse.READER, "OPSCOPE_FLEET_PASSWORD": "hunter2"}
        for option, saying in ((self.option, "refused the user or password"),
                               (self.option.replace("//", "//me:hunter2@"), "no password")):
            errors = self.refused("opreport", option, env=wrong, saying=saying).stderr
            self.assertNotIn("hunter2", errors)
            self.assertEqual(errors.count("\n"), 1)

    def test_a_server_that_is_away(self):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            self.refused("opreport", f"--fleet=http://127.0.0.1:{deaf.getsockname()[1]}",
                         saying="cannot reach .*check that ClickHouse")

    def test_libcurl_is_not_loaded_at_the_start(self):
        self.assertNotIn("curl", self.call("sh", "-c", 'ldd "$(command -v opreport)"').stdout)
