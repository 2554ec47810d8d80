"""The daemon as a service: its unit, configuration, group, status, budget, and a full disk."""
import json
import os
import pathlib
import re
import signal
import socket
import subprocess

from collecting import CollectorCase, needs_mounts, tally_plugin, total
from harness import NOBODY, PREFIX, build, needs, needs_root

UNIT = PREFIX / "lib/systemd/system/opscope.service"
CONFIG = PREFIX / "share/opscope/opscope.conf"
GROUP = 61234
CONTAINER = """mkdir -p root; mount -t tmpfs -o uid=4242,mode=700 none root
install -o 4242 -m 700 $0 root/app; exec chroot --userspec=4242:4242 root /app"""
PROMETHEUS = """import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
print(json.dumps({s.name + s.labels.get("cause", ""): s.value
                  for family in parse(sys.stdin.read()) for s in family.samples}))"""


def in_unit(key):
    return re.search(f"^{key}=(.*)", UNIT.read_text(), re.M)[1]


class ServiceCase(CollectorCase):
    def status(self):
        return json.loads(self.control("--status", "--format=json").stdout)

    def log(self):
        return (self.dir / "oprofile_data/samples/oprofiled.log").read_text()

    def configure(self, text):
        (self.dir / "conf").write_text(text)

    def end(self, daemon):
        self.control("--shutdown")
        self.assertEqual(daemon.wait(60), 0, self.log())

    def faulter(self, **more):
        """Takes as many page faults as it is told to, in a child that the first order makes."""
        return self.steered(program=build("faulter.c"), **more)

    def fault(self, process, count):
        process.stdin.write(f"{count}\n")
        process.stdin.flush()

    def faulted(self, process, count):
        self.fault(process, count)
        self.assertEqual(process.stdout.readline(), "done\n")
        return count

    def faults(self, *spec):
        return total(self.report("-l", *spec)["rows"], "symbol", "weight")["touch"]


class Unit(ServiceCase):
    @needs("systemd-analyze", "man")
    def test_systemd_finds_no_fault(self):
        bindir = os.path.dirname(in_unit("ExecStart").split()[0])
        (self.dir / UNIT.name).write_text(UNIT.read_text().replace(bindir, f"{PREFIX}/bin"))
        result = self.call("systemd-analyze", "verify", self.dir / UNIT.name,
                           env={"MANPATH": f"{PREFIX}/share/man"})
        self.assertNotIn("opscope", result.stdout + result.stderr)

    def test_the_manager_hears_of_each_stage(self):
        for name in (f"{self.dir}/notify", f"@{self.dir}"):
            with self.subTest(name), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                def next_but_watchdog():
                    return next(filter(b"WATCHDOG=1".__ne__, iter(lambda: manager.recv(999), b"")))

                manager.bind(name.replace("@", "\0"))
                manager.settimeout(60)
                self.configure(f"PID={self.faulter().pid}")
                daemon = self.spawn("oprofiled", "--foreground", "--session-dir=oprofile_data",
                                    "--config=conf", stderr=subprocess.DEVNULL,
                                    env={"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "150000"})
                self.assertEqual(manager.recv(999), b"READY=1\nMAINPID=%d" % daemon.pid)
                self.assertEqual([manager.recv(999) for _ in range(2)], [b"WATCHDOG=1"] * 2)
                self.configure("nonsense")
                daemon.send_signal(signal.SIGHUP)
                self.assertRegex(next_but_watchdog(), rb"^RELOADING=1\nMONOTONIC_USEC=\d+$")
                self.assertRegex(next_but_watchdog(), b"^READY=1\nSTATUS=keeping the old.*conf:1")
                daemon.terminate()
                self.assertEqual(next_but_watchdog(), b"STOPPING=1")
                self.assertEqual(daemon.wait(60), 0)

    @needs_root
    @needs_mounts
    @needs("setpriv")
    def test_its_capabilities_are_enough_for_another_users_container(self):
        cgroup = self.new_cgroup()
        program = self.steered("--mount", "sh", "-ec", CONTAINER, build("faulter.c", "-static"),
                               program="unshare")
        (cgroup / "cgroup.procs").write_text(str(program.pid))
        kept = in_unit("CapabilityBoundingSet").lower().replace("cap_", ",+").replace(" ", "")
        daemon = self.daemon(f"--cgroup={cgroup}", "--callgraph", "--event=cpu-clock:250000",
                             f"--group={GROUP}",
                             before=["setpriv", f"--bounding-set=-all{kept}", "--no-new-privs"])
        self.faulted(program, 20000)
        self.control("--dump")
        helpers = self.family(daemon.pid)[1:]
        self.assertTrue(helpers)
        for pid in helpers:
            self.assertIn(f"Uid:\t{NOBODY}\t", pathlib.Path(f"/proc/{pid}/status").read_text())
        self.end(daemon)
        self.assertRegex(self.call("opreport", "--format=folded").stdout,
                         r";main;touch;.*handle_mm_fault")
        program.stdin.close()
        program.wait(60)

    def family(self, pid):
        return [str(pid), *(child for path in pathlib.Path(f"/proc/{pid}/task").glob("*/children")
                            for child in path.read_text().split())]

    @needs("strace")
    def test_no_network_socket_is_opened(self):
        program = self.faulter()
        self.configure("CALLGRAPH=9")
        tracer = self.spawn("strace", "-f", "-o", "trace", "-e", "trace=socket,socketpair",
                            "oprofiled", "--foreground", "--session-dir=oprofile_data",
                            "--config=conf", f"--pid={program.pid}", "--event=page-faults:10",
                            env={"ASAN_OPTIONS": "detect_leaks=0"}, stderr=subprocess.DEVNULL)
        self.wait_for(lambda: self.status()["state"] == "running", "the daemon")
        self.addCleanup(self.control, "--shutdown")
        self.configure("CALLGRAPH=10")
        self.control("--reload")
        self.faulted(program, 1000)
        self.end(tracer)
        self.assertGreater(self.faults(), 0)
        self.assertEqual(set(re.findall(r"\((AF_\w+)", (self.dir / "trace").read_text())),
                         {"AF_UNIX"})
        self.assertEqual(in_unit("RestrictAddressFamilies"), "AF_UNIX")


class Configuration(ServiceCase):
    def test_every_example_in_the_shipped_file_is_understood(self):
        self.configure(re.sub(r"^#(?=[A-Z_]+=)(?!EXT_PATH|GROUP)", "", CONFIG.read_text(), flags=re.M))
        daemon = self.daemon("--config=conf", f"--pid={self.faulter().pid}", "--callgraph=7",
                             "--ext-feature=none")
        self.assertRegex(self.control("--status").stdout,
                         "(?s)cpu-clock:199hz.*Call-graph depth: 7\n.*CPU budget: 1%\n")
        self.end(daemon)

    def test_reloading_loses_no_sample(self):
        program = self.faulter()
        settings = "EVENT=page-faults:1\nCPU_BUFFER_SIZE=%d\n"
        self.configure(settings % 50000)
        daemon = self.daemon("--config=conf", f"--pid={program.pid}", "--sync-interval=1h")
        self.faulted(program, 1000)
        for turn in range(1, 4):
            self.configure(settings % (50000 + turn))
            daemon.send_signal(signal.SIGHUP)
            self.faulted(program, 10000)
            self.wait_for(lambda: self.log().count("reloaded") == turn, "the reload")
        self.assertIn("CPU buffer size: 50003\n", self.control("--status").stdout)
        self.assertGreaterEqual(self.status()["samples"], 31000)
        self.end(daemon)
        # The old events and the new overlap for a moment.
        self.assertGreaterEqual(self.faults(), 31000)

    def test_a_bad_file_changes_nothing_and_says_why(self):
        program = self.faulter()
        self.configure("EVENT=page-faults:1")
        daemon = self.daemon("--config=conf", f"--pid={program.pid}")
        for text, why in {
            "\nCALGRAPH=3": "conf:2: CALGRAPH: .*did you mean CALLGRAPH",
            "EVENT": "conf:1: EVENT: it has no value",
            "CPU_BUDGET=lots": "conf:1: CPU_BUDGET: 'lots' is not a percentage",
            "EVENT=no-such-event": "no-such-event",
            "EVENT=page-faults:1\nEVENT=page-faults:2": "given twice",
            "EVENT=page-faults:18446744073709551615": "page-faults",
        }.items():
            self.configure(text)
            self.refused("opcontrol", "--session-dir=oprofile_data", "--reload",
                         saying=f"keeping the old settings: .*{why}")
            self.assertRegex(self.log().splitlines()[-1], why)
            self.faulted(program, 100)
        self.end(daemon)
        self.assertEqual(self.faults(), 600)

    def test_opcontrols_settings_lead_to_the_file(self):
        self.configure("EVENT=page-faults:1")
        daemon = self.daemon("--config=conf", f"--pid={self.faulter().pid}")
        remedy = "change its --config file, and run 'opcontrol --reload'"
        self.refused("opcontrol", "--session-dir=oprofile_data", "--start", "--callgraph",
                     saying=f"another --callgraph; {remedy}")
        self.assertIn(remedy, self.control("--max-size=5M").stderr)
        self.end(daemon)

    @needs_root
    def test_root_takes_no_plug_ins_from_a_file_that_others_can_change(self):
        self.configure(f"EXT_PATH={self.dir}")
        self.refused("oprofiled", "--session-dir=s", "--config=conf", f"--pid={os.getpid()}",
                     saying="not only root can change")


@needs_root
@needs("setpriv")
class Group(ServiceCase):
    def as_user(self, groups, *command, **more):
        return self.call("setpriv", "--reuid=4242", "--regid=4242", f"--groups={groups}", *command,
                         "--session-dir=oprofile_data", **more)

    def test_members_read_and_control_and_no_more(self):
        program, plugin = self.faulter(), tally_plugin()
        self.configure("")
        daemon = self.daemon("--config=conf", f"--pid={program.pid}", "--event=page-faults:1",
                             plugin, umask=0o077)
        self.faulted(program, 100)
        self.control("--save=before")
        self.configure(f"GROUP={GROUP}")
        self.control("--reload")
        self.faulted(program, 200)
        member = f"5,{GROUP}"
        for action in ("--stop", "--start", "--status", "--dump"):
            self.as_user(member, "opcontrol", action)
        self.assertRegex(self.as_user(member, "opreport", "-l").stdout, r"\b200 .*touch")
        self.assertRegex(self.as_user(member, "opreport", "-l", "session:before").stdout, "touch")
        for path in (self.dir / "oprofile_data/samples").rglob("*"):
            self.assertEqual((path.stat().st_gid, path.stat().st_mode & 0o777),
                             (GROUP, 0o750 if path.is_dir() else 0o640), path)
        for words in ([plugin], []):
            self.assertIn("owner", self.as_user(member, "opcontrol", "--attach=tally", *words,
                                                status=1).stderr)
        self.assertNotIn("tally.so", pathlib.Path(f"/proc/{daemon.pid}/maps").read_text())
        self.as_user(member, "opcontrol", "--save=../out", status=1)
        self.as_user("5", "opreport", status=1)

        (self.dir / "oprofile_data").chmod(0o755)
        (self.dir / "oprofile_data/control").chmod(0o666)
        self.assertIn("belongs to user 0", self.as_user("5", "opcontrol", "--dump", status=1).stderr)
        self.configure("")
        self.control("--reload")
        self.as_user(member, "opreport", status=1)
        self.as_user(member, "opcontrol", "--dump", status=1)
        self.end(daemon)


class Status(ServiceCase):
    def test_json_and_prometheus_give_the_known_figures(self):
        self.assertEqual(self.status()["state"], "stopped")
        program = self.faulter()
        daemon = self.daemon(f"--pid={program.pid}", "--event=page-faults:1", "--image=[vdso]")
        self.faulted(program, 500)
        self.control("--stop")
        status = self.status()
        (loss,) = status["losses"]
        self.assertEqual((status["state"], status["pid"], loss["cause"]),
                         ("paused", daemon.pid, "filtered"))
        self.assertAlmostEqual(loss["count"], 550, delta=50)
        files = (self.dir / "oprofile_data/samples/current").iterdir()
        self.assertEqual(status["session_bytes"], sum(path.stat().st_size for path in files))
        self.assertGreater(status["cpu_seconds"], 0)
        self.assertGreater(status["resident_bytes"], 1 << 20)
        text = self.control("--status", "--format=prometheus").stdout
        self.end(daemon)
        if self.call("/usr/bin/python3", "-c", "import prometheus_client", status=None).returncode:
            self.skipTest("needs python3-prometheus-client")
        metrics = json.loads(self.call("/usr/bin/python3", "-c", PROMETHEUS, input=text).stdout)
        self.assertEqual([metrics[f"opscope_{name}"] for name in
                          ("up", "sampling", "losses_totalfiltered", "session_bytes")],
                         [1, 0, loss["count"], status["session_bytes"]])


class Budget(ServiceCase):
    def test_weights_stay_right_while_the_rate_falls(self):
        """The child is born after the events are opened, so it has inherited them."""
        program = self.faulter()
        daemon = self.daemon(f"--pid={program.pid}", "--event=page-faults:2", "--cpu-budget=0.001",
                             "--sync-interval=100ms", "--cpu-buffer-size=50000")
        self.faulted(program, 0)
        taken = 0
        while self.status()["slowdown"] < 16:
            taken += self.faulted(program, 5000)
            self.assertLess(taken, 1e7)
        taken += self.faulted(program, 20000)
        self.assertIn("of the rate, for the CPU budget", self.control("--status").stdout)
        self.end(daemon)
        self.assertAlmostEqual(self.faults() / taken, 1, delta=0.1)
        self.assertLess(self.samples(), 0.45 * taken)
        self.assertIn("--cpu-budget had page-faults sampled at", self.call("opreport").stderr)

    def test_a_clock_weighs_the_same_at_a_lower_rate(self):
        program = self.steered("say", "wait", "fork:400", "say", "wait")
        daemon = self.daemon(f"--pid={program.pid}", "--event=cpu-clock:20000hz",
                             "--cpu-budget=0.001", "--sync-interval=100ms")
        self.wait_for(lambda: self.status()["slowdown"] >= 16, "a lower rate")
        self.step(program)
        self.end(daemon)
        (event,) = self.report()["events"]
        self.assert_spun(event["weight"] / 1e6, 400)
        self.assertLess(event["samples"], 1000)


@needs_root
@needs_mounts
@needs("nsenter")
class FullDisk(ServiceCase):
    def test_samples_wait_for_room(self):
        program, disk = self.faulter(), self.dir / "oprofile_data"
        disk.mkdir()
        holder = self.steered("--mount", "sh", "-ec",
                              f"mount -t tmpfs -o size=1m,mode=700 none {disk}; echo done; read x",
                              program="unshare")
        self.dir = pathlib.Path(f"/proc/{holder.pid}/cwd")
        inside = ["nsenter", "--mount", "--wd", f"--target={holder.pid}"]
        self.configure("")
        daemon = self.daemon(f"--pid={program.pid}", "--event=page-faults:1", "--config=conf",
                             "--sync-interval=50ms", "--separate=thread", before=inside)
        self.faulted(program, 100)
        self.control("--dump")
        self.call("cp", "/dev/zero", "oprofile_data/filler", status=1)

        def fails():
            taken.append(self.faulted(program, 10))
            return self.control("--dump", status=None).returncode

        taken = [100]
        self.wait_for(fails, "the last pages to fill")
        taken.append(self.faulted(program, 300))
        self.assertIn("No space left", self.status()["store_error"])
        self.assertRegex(self.control("--status").stdout, "Not storing: .*No space left")
        self.assertRegex(self.log(), "No space left.*kept in memory")
        self.configure("CALLGRAPH=5")
        self.assertIn("waiting to be stored", self.control("--reload", status=1).stderr)
        (self.dir / "oprofile_data/filler").unlink()
        self.wait_for(lambda: self.status()["store_error"] is None, "the daemon to notice")
        self.assertIn("being stored again", self.log())
        self.end(daemon)
        rows = json.loads(self.call(*inside, "opreport", "-l", "--format=json").stdout)["rows"]
        self.assertEqual(total(rows, "symbol")["touch"], sum(taken))
