"""Tracepoints as a feature gets them, live and from recordings, through the plug-in tracer.c."""
import sys

import harness
import perfdata
import test_plugin
from replaying import ReplayCase

WHOLE_MACHINE, KERNEL_STACK, BUSY = 8, 16, 32
ALSO_ORDINARY = 1 << 30
FORMAT = b"""name: point
ID: 7
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:0;\tsize:4;\tsigned:0;
\tfield:short small;\toffset:2;\tsize:2;\tsigned:1;
\tfield:const void * wide;\toffset:4;\tsize:8;\tsigned:0;
\tfield:char comm[2 * 2];\toffset:0;\tsize:4;
\tfield:long beyond;\toffset:8;\tsize:8;\tsigned:1;

print fmt: "small=%d", REC->small
"""
SEEKER = """
import os, signal
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
def seek(offsets):
    for offset in offsets:
        os.lseek(99, offset, 0)
os.dup2(os.open("/dev/null", os.O_RDONLY), 99)
"""


class Case(ReplayCase):
    def settings(self, **values):
        self.env = {name.upper(): str(value) for name, value in values.items()}
        self.env["OPSCOPE_EXT_PATH"] = str(test_plugin.plugin("tracer.c"))

    def call(self, *command, env=None, **more):
        return super().call(*command, env={**self.env, **(env or {})}, **more)

    def rows(self, table="hits"):
        return self.report(f"--view={table}")["rows"]

    def values(self):
        return [row["value"] for row in self.rows()]


class Live(Case):
    def trace(self, *command, **settings):
        self.settings(**settings)
        result = self.call("operf", "-x", "tracer", *command, status=None)
        if "tracefs" in result.stderr or "has no tracepoint" in result.stderr:
            self.skipTest(result.stderr.splitlines()[-1])
        self.assertEqual(result.returncode, 0, result.stderr)
        return result

    def seek(self, script, *options, **more):
        self.trace(*options, sys.executable, "-Sc", SEEKER + script,
                   point="syscalls:sys_enter_lseek", field="offset", **more)

    @harness.needs_root
    def test_the_filter_holds_in_children_too(self):
        self.seek("seek([5, 500]); os.wait() if os.fork() else seek([6, 600])",
                  filter="fd == 99 && offset > 100", flags=BUSY)
        self.assertEqual(self.values(), [500, 600])
        self.env["FILTER"] = "no_such_field == 1"
        self.refused("operf", "-x", "tracer", "true", saying="refuses the filter 'no_such_field")

    @harness.needs_root
    def test_a_gap_is_told_before_anything_later(self):
        self.seek("os.kill(os.getppid(), signal.SIGSTOP)\n"
                  "while 'T (stopped)' not in open(f'/proc/{os.getppid()}/status').read(): pass\n"
                  "seek(range(20000)); os.system(':'); os.kill(os.getppid(), signal.SIGCONT)",
                  filter="fd == 99")
        hits, (gap,) = self.rows(), self.rows("gaps")
        self.assertEqual([hit["value"] for hit in hits], list(range(len(hits))))
        self.assertEqual(len(hits) + sum(self.losses().values()), 20000)
        self.assertEqual((gap["time"], gap["start"]), (hits[-1]["time"],) * 2)
        self.assertGreater(gap["end"], gap["start"])

    @harness.needs_root
    def test_the_whole_machine_is_seen_without_stacks(self):
        other = self.spawn(sys.executable, "-Sc", SEEKER + "import time\n"
                           "while True: seek([1]); open('sign', 'w'); time.sleep(0.002)")
        wait = "for i in 1 2; do rm -f sign; until [ -e sign ]; do sleep 0.01; done; done"
        for flags, pids in ((0, set()), (WHOLE_MACHINE, {other.pid})):
            self.trace("-g", "sh", "-c", wait, point="syscalls:sys_enter_lseek", flags=flags,
                       filter=f"common_pid == {other.pid}")
            self.assertEqual({(row["pid"], len(row["site"])) for row in self.rows()},
                             {(pid, 1) for pid in pids})

    @harness.needs_root
    def test_a_wait_site_lies_outside_the_scheduler(self):
        self.trace("sleep", "0.02", point="sched:sched_switch", field="prev_state",
                   filter="prev_state == 1", flags=KERNEL_STACK)
        site = self.rows()[-1]["site"]
        if not site[0]["symbol"]:
            self.skipTest("the kernel hides its symbols")
        self.assertRegex(site[0]["symbol"], "^(hrtimer_nanosleep|common_nsleep)")
        self.assertEqual({frame["image"] for frame in site}, {"[kernel]"})

    def test_refusals_give_their_reason(self):
        self.settings(point="sched")
        self.refused("operf", "-x", "tracer", "true", saying="write SYSTEM:NAME")
        self.settings(point="sched:nothing")
        self.refused("operf", "-x", "tracer", "true", unprivileged=True,
                     saying="run as root|no tracepoint sched:nothing|CONFIG_TRACING")


class Traced(perfdata.Recording):
    def __init__(self, order="<", text=FORMAT):
        fields = perfdata.USUAL | perfdata.RAW | perfdata.CPU
        super().__init__(perfdata.Event("some:point", type=2, config=7, fields=fields), order=order)
        self.tracing = b"".join((
            b"\x17\x08\x44tracing0.6\0", self.pack("BBI", order == ">", 8, 4096),
            b"header_page\0", self.sized(b"page"), b"header_event\0", self.sized(b"event"),
            self.pack("I", 1), self.sized(b"name: function\n"), self.pack("I", 2),
            b"something\0", self.pack("I", 1), self.sized(b"name: point\nID: 1\n"),
            b"some\0", self.pack("I", 2), self.sized(b"name: pointer\nID: 2\n"), self.sized(text)))

    def sized(self, data):
        return self.words(len(data)) + data

    def hit(self, time):
        raw = self.pack("HhQ", 7, -2, 1 << 40)
        return self.sample(5, 0x1000, time).replace(b"twelve bytes", raw)

    def file(self, records):
        self.features = lambda: {1: self.tracing, **perfdata.Recording.features(self)}
        return super().file(records)

    def pipe(self, records):
        data = perfdata.padded(self.tracing)
        return super().pipe([self.record(66, self.pack("II", len(data), 0)) + data, *records])


class Recorded(Case):
    def test_fields_are_read_in_either_byte_order(self):
        for order, form, field, value in (
                ("<", Traced.file, "small", -2), (">", Traced.pipe, "small", -2),
                ("<", Traced.pipe, "wide", 1 << 40), (">", Traced.file, "wide", 1 << 40),
                ("<", Traced.file, "comm", 0xfffe0007), (">", Traced.file, "path", 0x7fffe),
                ("<", Traced.file, "beyond", 0)):
            with self.subTest(order=order, field=field):
                self.settings(point="some:point", field=field)
                made = Traced(order)
                result = self.load(form(made, [made.hit(10)]))
                self.assertIn('prints "small=%d", REC->small\n', result.stderr)
                self.assertEqual(self.values(), [value])

    def test_a_claimed_event_can_count_as_an_ordinary_one(self):
        self.settings(point="some:point", field="small", adopt=ALSO_ORDINARY)
        made = Traced()
        self.load(made.file([made.hit(10), made.lost(4, 20), made.hit(30)]))
        self.assertEqual(self.values(), [-2, -2])
        self.assertEqual(self.sums("event"), {"some:point": 2})
        self.assertEqual(self.losses()["buffer overflow"], 4)
        self.assertEqual([(gap["end"], gap["cpu"]) for gap in self.rows("gaps")], [(20, 0)])

    def test_damaged_formats_are_refused(self):
        self.settings(point="some:point")
        for old, new in ((b"ID: 7", b"ID: x"), (b"offset:4", b"offset:99999"), (b"size:8", b"")):
            self.assertIn("format of tracepoint some:point is damaged",
                          self.load(Traced(text=FORMAT.replace(old, new)).file([Traced().hit(1)]),
                                    status=1).stderr)
        for size in (0, 12, 40, 100, -50):
            made = Traced()
            made.tracing = made.tracing[:size]
            self.assertIn("does not describe tracepoint some:point",
                          self.load(made.pipe([made.hit(1)]), status=1).stderr)

    @harness.needs_root
    @harness.needs("perf", "unshare")
    def test_what_perf_records(self):
        self.settings(point="syscalls:sys_enter_lseek", field="offset")
        (self.dir / "seek.py").write_text(SEEKER + "seek([3, 1 << 40])")
        record = (f"perf record -N --no-bpf-event -e $POINT --filter 'fd == 99' -o - "
                  f"{sys.executable} -S seek.py >perf.data")
        if self.call("unshare", "--mount", "sh", "-c",
                     f"mount -t tracefs none /sys/kernel/tracing && {record}",
                     status=None).returncode:
            self.skipTest("perf cannot record system calls here")
        self.load("perf.data")
        self.assertEqual(self.values(), [3, 1 << 40])
