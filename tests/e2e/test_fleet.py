"""opreport --fleet against a real ClickHouse, held against the hosts' own reports."""
import collections
import csv
import fnmatch
import gzip
import http.server
import json
import os
import pathlib
import re
import socket
import struct
import subprocess
import tempfile
import threading
import time
import unittest

import clickhouse
import made_session
import page_data
from collecting import CollectorCase
from harness import ENV, SCRATCH, build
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
class Fleet(CollectorCase):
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
            # Only folded stacks have to change these; the other formats keep them.
            for written, name in ("\\x09", "\t"), ("\\x0a", "\n"), ("'): --", "'); --"):
                stack = stack.replace(written, name)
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
        page = page_data.data_of(self.call("opreport", self.option, "--format=html").stdout)
        self.assertEqual(page_data.stacks_of(page, page["events"][0], "weight"), fleet)
        self.assertRegex(self.call("opreport", self.option, "--view=tree").stdout,
                         r"(?s)Hosts: 3\nWindow: .*\(2h\).*main.*serve.*work")

    def test_exports_hold_the_same_stacks(self):
        data = json.loads(self.call("opreport", self.option, "--format=speedscope").stdout)
        names, profile = [frame["name"] for frame in data["shared"]["frames"]], data["profiles"][0]
        stacks = collections.Counter()
        for stack, weight in zip(profile["samples"], profile["weights"]):
            stacks[";".join(names[frame] for frame in stack)] += weight
        self.assertEqual(stacks, self.folded(self.option))
        self.assertIn(f"\nsummary: {stacks.total()} ",
                      self.call("opreport", self.option, "--format=callgrind").stdout)
        self.call("opreport", self.option, "--group-by=host", "-o", "p.pb.gz")
        self.assertRegex(gzip.decompress((self.dir / "p.pb.gz").read_bytes()),
                         rb"(?s)(?=.*/made.slice)(?=.*db1).*only2")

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

    def test_history_that_the_daemon_merges_and_drops_between_pushes(self):
        start = (int(time.time()) // 3600 - 4) * 3600
        past = [Commit(n, n, start + 30 * n, start + 30 * n + 30, collections.Counter(
            {(b"/bin/app", (b"main", b"f%d" % (n % 7))): n + 1})) for n in range(480)]
        data, spinner = self.dir / "oprofile_data", self.spinner()
        fleet = (self.option, "--database=merged")

        def compact(option, leaving, count):
            daemon = self.daemon(f"--pid={spinner.pid}", "--sync-interval=50ms", option)
            self.spin(spinner, 0.05)
            self.wait_for(lambda: len(list(data.glob(f"samples/current/{leaving}"))) >= count,
                          leaving)
            daemon.terminate()
            daemon.wait()

        def push(commits):
            self.call("oppush", f"--url={self.server.url}", "--database=merged")
            self.assertEqual(self.folded(*fleet, "image:app"), {
                "app;main;" + stack[-1].decode(): samples * made_session.WEIGHT
                for (_, stack), samples in made_session.merged(commits).counts.items()})

        # This ends in the middle of a minute, which the daemon will make one window.
        made_session.write(data, past[:141])
        push(past[:141])
        (data / "samples/current/journal").unlink()
        for first in range(0, len(past), 120):
            made_session.write(data, past[first:first + 120], sealed=True)
        compact("--max-age=none", "*.60s.pack", 3)
        push(past)
        self.assertEqual(self.folded(*fleet), self.folded())
        compact("--max-age=2h", "*.dropped", 1)
        push(past)
        self.assertLess(self.folded("image:app").total(), self.folded(*fleet, "image:app").total())
        self.assertEqual(self.folded(*fleet, "image:split"), self.folded("image:split"))

    def test_a_net_event_counts_each_sessions_last_run_and_the_stacks_that_grew(self):
        def level(sync, period, **changes):
            return Commit(sync, sync, HOUR + 20 * sync, HOUR + 20 * sync + 20,
                          {(b"/bin/app", (b"main", name.encode())): change
                           for name, change in changes.items()}, net_period=period)

        hosts = {"a": [level(0, 10, stale=5, kept=100), level(1, 20, kept=7, freed=9),
                       level(4, 20, kept=-2, freed=-9)],
                 "b": [level(0, 15, kept=30), level(4, 15, kept=1, shrank=-4)]}
        for host, levels in hosts.items():
            made_session.write(self.dir / host, levels)
            self.call("oppush", f"--url={self.server.url}", "--database=net", f"--host={host}",
                      f"--session-dir={host}")
        fleet = (self.option, "--database=net")
        for words, live in (([], {"kept": 36}), (["event:live", "host:a"], {"kept": 5}),
                            ([f"--since=@{HOUR + 70}"], {"kept": 1})):
            self.assertEqual(self.folded(*fleet, *words),
                             {f"app;main;{name}": size for name, size in live.items()})
        self.assertEqual(self.folded("--session-dir=a"), {"app;main;kept": 5})
        self.assertEqual({row["group"]: row["weight"] for row in
                          self.report(*fleet, "--group-by=host")["rows"]}, {"a": 5, "b": 31})

    def test_csv(self):
        rows = csv.DictReader(self.call("opreport", self.option, "--format=csv", "--group-by=host",
                                        "image:app").stdout.splitlines())
        self.assertEqual(sorted(int(row["samples"]) for row in rows), [915, 1830, 2745])

    def test_a_name_may_hold_a_url(self):
        for name in ("https://cdn/lib@2/a.js?v=1", "f http://localhost:80/@fs/a.js"):
            self.assert_adds_up("-l", "-e", name)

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
                (["label:role=none"], "no chosen host has those labels"),
                (["label:k') --=x"], "no chosen host has those labels"),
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
