"""mem:kernel, against the real /proc and tracepoints, and against mocks in a mount namespace."""
import os
import sys

from collecting import CollectorCase, needs_mounts
from harness import needs_root

PAGE = os.sysconf("SC_PAGESIZE")
FILES = 15000

# Opens files when it is told to.
HOLDER = f"""
import os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, ({FILES} + 100,) * 2)
input("done\\n")
files = [os.open("/dev/null", 0) for _ in range({FILES})]
input("done\\n")
"""

SLABINFO = """slabinfo - version: 2.1
# name <active_objs> <num_objs> <objsize> <objperslab> <pagesperslab> : tunables <limit>
dentry           1000   1100    192   21    1 : tunables 0 0 0 : slabdata 53 53 0
twice              10     10     64   64    1 : tunables 0 0 0 : slabdata  1  1 0
twice               5     32    128   32    1 : tunables 0 0 0 : slabdata  1  1 0
with blank          2     10     50   64    1 : tunables 0 0 0 : slabdata  1  1 0
empty               0      0     64   64    1 : tunables 0 0 0 : slabdata  0  0 0
cut                12
"""
VMALLOCINFO = """\
0x1000-0x6000   20480 copy_process+0x359/0x1570 pages=4 vmalloc N0=4
0x7000-0xa000   12288 copy_process+0x400/0x1570 pages=2 vmalloc N0=2
0xb000-0xd000    8192 make_table+0x12/0x40 [netmod] pages=1 vmalloc N0=1
0xe000-0x10000   8192 pages=1 vmalloc
0x20000-0x22000  8192 acpi_os_map_iomem+0x112/0x1b0 phys=0x00000000000a0000 ioremap
0x30000-0x35000 20480 unpurged vm_area
"""
ALLOCINFO = """allocinfo - version: 2.0
#     <size>  <calls> <tag info>
   127926272    31168 mm/page_ext.c:270 func:alloc_page_ext
        4096        1 drivers/net/x.c:12 [netmod] func:x_probe accurate:no
           0        0 init/main.c:1310 func:do_initcalls
         -64 18446744073709551615 fs/file.c:7 func:racing
"""
MEMINFO = "MemTotal: 9000 kB\nSlab: 400 kB\nSReclaimable: 300 kB\nSUnreclaim: 100 kB\nVmallocUsed: 64 kB\n"
MOCKS = {"slabinfo": SLABINFO, "vmallocinfo": VMALLOCINFO, "allocinfo": ALLOCINFO,
         "meminfo": MEMINFO}
MOCKED = {
    ("slab", "dentry"): (192000, 1000, 192),
    ("slab", "twice"): (1280, 15, 128),
    ("slab", "with blank"): (100, 2, 50),
    ("vmalloc", "copy_process"): (6 * PAGE, 2, 4 * PAGE),
    ("vmalloc", "make_table [netmod]"): (PAGE, 1, PAGE),
    ("vmalloc", "[unknown]"): (PAGE, 1, PAGE),
    ("allocinfo", "alloc_page_ext mm/page_ext.c:270"): (127926272, 31168, None),
    ("allocinfo", "x_probe drivers/net/x.c:12 [netmod]"): (4096, 1, None),
}


class Case(CollectorCase):
    def tags(self, view="memory"):
        return {(row["pool"], row["tag"]): row for row in self.report(f"--view={view}")["rows"]}

    def dumped(self):
        self.control("--dump")
        return self.tags()


class Arguments(Case):
    def test_wrong_ones_are_refused_before_they_are_saved(self):
        for arguments, saying in (("haep", "no argument 'haep'"), ("interval=0", "no size"),
                                  ("exact,interval=4k", "only one"), ("pid=x", "no process id"),
                                  ("kernel,exact", "about the heap"), ("every=1ns", "no time")):
            self.refused("opcontrol", "--session-dir=oprofile_data", "--setup",
                         f"--ext-feature=mem:{arguments}", saying=saying)
        self.control("--setup", "--ext-feature=mem:Heap,interval=64 KiB,pid=1+2,kernel,every=2s")


class Real(Case):
    def test_an_ordinary_user_gets_totals_and_a_notice(self):
        result = self.call("operf", "-x", "mem:kernel", "true", unprivileged=True)
        self.assertRegex(result.stderr, r"/proc/slabinfo \(it needs root\), so only the totals")
        row = self.tags()["slab", "[unreclaimable caches]"]
        self.assertGreater(row["active_bytes"], 10 ** 6)
        self.assertIsNone(row["active_count"])
        self.refused("operf", "-x", "mem:sites", "true", unprivileged=True, saying="tracepoint")

    def holder(self, feature):
        process = self.steered("-c", HOLDER, program=sys.executable)
        self.daemon(f"--pid={process.pid}", f"--ext-feature={feature}")
        return process

    @needs_root
    def test_open_files_show_in_their_cache(self):
        with open("/proc/slabinfo") as slabinfo:
            size = next((int(line.split()[3]) for line in slabinfo if line.startswith("filp ")), 0)
        if not size:
            self.skipTest("needs a kernel that keeps the cache filp apart")
        self.step(self.holder("mem:kernel"))
        self.wait_for(lambda: self.dumped().get(("slab", "filp"), {}).get("active_count", 0) >= FILES,
                      "the files")
        row = self.tags()["slab", "filp"]
        self.assertEqual((row["active_bytes"], row["largest"]), (row["active_count"] * size, size))
        self.assertEqual((row["peak_is"], row["lifetime_bytes"]), ("at least", None))

    @needs_root
    def test_open_files_show_at_their_call_site(self):
        self.step(self.holder("mem:kernel,sites"))
        self.control("--stop")
        report = self.report("--view=memory:pool=kmem")
        rows = [row for row in report["rows"] if row["tag"] in ("alloc_empty_file", "__alloc_file")]
        self.assertTrue(rows, report["rows"][:5])
        self.assertEqual(rows[0]["app"], "[kernel]")
        # Other programs can flood the buffers. Then what is missing must have been counted.
        lost = sum(loss["count"] for loss in report["losses"])
        self.assertGreaterEqual(sum(row["active_count"] for row in rows) + lost, FILES)
        self.assertGreaterEqual(rows[0]["lifetime_bytes"], rows[0]["lifetime_count"] * 128)


@needs_mounts
class Mocked(Case):
    def start(self, mocks):
        """A daemon whose /proc is links into the real one, but for the files in self.dir/proc."""
        process = self.steered("-c", 'input("done\\n")', program=sys.executable)
        (self.dir / "real").mkdir()
        (self.dir / "proc").mkdir()
        for name in {*os.listdir("/proc")} - {*MOCKS}:
            (self.dir / "proc" / name).symlink_to(self.dir / "real" / name)
        self.write(mocks)
        script = 'mount --bind /proc real && mount --bind proc /proc && exec "$@"'
        self.daemon(f"--pid={process.pid}", before=("unshare", "--mount", "sh", "-c", script, "-"))
        self.control("--attach=mem:kernel")

    def write(self, mocks):
        for name, text in mocks.items():
            (self.dir / "next").write_bytes(text.encode())
            (self.dir / "next").rename(self.dir / "proc" / name)

    def expect(self, wanted):
        def figures():
            return {key: (row["active_bytes"], row["active_count"], row["largest"])
                    for key, row in self.dumped().items() if row["active_bytes"]}

        self.wait_for(lambda: figures() == wanted, wanted)

    def test_each_file_and_changes_across_a_detach(self):
        self.start(MOCKS)
        self.expect(MOCKED)
        pools = {row["pool"]: row for row in self.report("--view=memory-pools")["rows"]}
        self.assertEqual((pools["slab"]["size"], pools["slab"]["free"], pools["vmalloc"]["size"]),
                         (409600, 409600 - 193380, 65536))
        self.assertRegex(self.control("--status").stdout, r"kernel: 3 pools, 8 tags")

        self.write({"slabinfo": "dentry 1500 1500 192 21 1 : tunables\n"})
        rest = {key: value for key, value in MOCKED.items() if key[0] != "slab"}
        self.expect({**rest, ("slab", "dentry"): (288000, 1500, 192)})
        self.assertEqual({tag: row["active_count"] for (_, tag), row in
                          self.tags("memory:delta").items()},
                         {"dentry": 500, "with blank": -2, "twice": -15})

        self.control("--detach=mem")
        self.write({"slabinfo": "twice 1 10 64 64 1 : tunables\n"})
        self.control("--attach=mem:kernel")
        self.expect({**rest, ("slab", "twice"): (64, 1, 128)})
        self.assertEqual(self.tags()["slab", "dentry"]["peak_count"], 1500)

    def test_other_line_ends_and_blanks_change_nothing(self):
        self.start({name: "\ufeff" + text.replace("\n", "\r\n\r\n").replace("  ", "\t")
                    for name, text in MOCKS.items()})
        self.expect(MOCKED)

    def test_files_that_are_missing_or_senseless_leave_the_totals(self):
        self.start({"meminfo": MEMINFO, "slabinfo": "a 9 9 9223372036854775806 1 1 :\n: : :\n"})
        self.expect({("slab", "[reclaimable caches]"): (307200, None, None),
                     ("slab", "[unreclaimable caches]"): (102400, None, None),
                     ("vmalloc", "[all callers]"): (65536, None, None)})
