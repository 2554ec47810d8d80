"""Every flag of OProfile's ten commands, in each spelling, has its effect or gets a notice.

A row names a flag and its value. It is run as --long=VALUE, --long VALUE and -s VALUE.
"""
import collections
import functools
import os
import pathlib
import re
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import xml.etree.ElementTree

from collecting import CLOCK, CPUS, CollectorCase, split
from harness import ENV, SCRATCH, WORKLOADS, build

Row = collections.namedtuple("Row", "flag value check")
TABLE = collections.defaultdict(list)
FAST = "cpu-clock:100000"


def row(command, flag, value=None):
    """The function gets the test and the flag's words."""
    return lambda check: TABLE[command].append(Row(flag, value, check))


def run(test, command, words, rest, status=0):
    result = test.call(command, *words, *shlex.split(test.fill(rest)), status=status)
    return result.stdout + result.stderr


def shows(command, flag, value, rest, pattern, holds=True):
    """The output matches with the flag, and does not without it."""
    @row(command, flag, value)
    def _(test, words):
        wanted = re.compile(pattern, re.M)
        with_flag, without = run(test, command, words, rest), test.without_flag(command, rest)
        test.assertRegex(with_flag if holds else without, wanted)
        test.assertNotRegex(without if holds else with_flag, wanted)


def hides(*arguments):
    shows(*arguments, holds=False)


def answers(command, flag, pattern):
    row(command, flag)(lambda test, words: test.assertRegex(test.call(command, *words).stdout, pattern))


def about(command, version="--version -v", help_="--help -?", usage="--usage"):
    answers(command, version, rf"\A{command}: opscope \d")
    answers(command, help_, r"(?s)\AUsage: .*\n +-v, --version +\w")
    answers(command, usage, r"(?s)\AUsage: .*\[-v\|--version\]")


def notice(flag):
    return f"ignoring {flag.split()[0]}: ."


def spellings(flag, value):
    long, *short = flag.split()
    if value is None:
        return [[name] for name in (long, *short)]
    return [[f"{long}={value}"], *([name, value] for name in (long, *short))]


# opcontrol

def setting(flag, value, line):
    @row("opcontrol", flag, value)
    def _(test, words):
        test.assertNotIn(line, test.status())
        test.control(*words)
        test.assertIn(line, test.status())
        shutil.rmtree(test.session)


setting("--event -e", "TIMER:200000", "\nEvent 0: TIMER:200000:0:1:1\n")
setting("--separate -p", "lib,kernel,thread", "\nSeparate options: library kernel thread\n")
setting("--callgraph -c", "12", "\nCall-graph depth: 12\n")
setting("--image -i", "/dev/null", "\nImage filter: /dev/null\n")
setting("--vmlinux", "/boot/vmlinux", "\nvmlinux file: /boot/vmlinux\n")
setting("--cpu-buffer-size", "9000", "\nCPU buffer size: 9000\n")
shows("opcontrol", "--separate -p", "none", "--session-dir=s -c 1", "always kept apart")
shows("opcontrol", "--status", None, "--session-dir=s", r"\ADaemon not running\nSession-dir: ")
for gone, its_value in [("--init", None), ("--vmlinux", "/boot/vmlinux"), ("--no-vmlinux", None),
                        ("--kernel-range", "c0100000,c0400000"), ("--buffer-size", "65536"),
                        ("--buffer-watershed", "512"), ("--xen", "/boot/xen-syms"),
                        ("--active-domains", "1,2"), ("--s390hwsampbufsize", "2")]:
    shows("opcontrol", gone, its_value, "--session-dir=s", notice(gone))
about("opcontrol")


@row("opcontrol", "--session-dir", "elsewhere")
def _(test, words):
    test.assertRegex(run(test, "opcontrol", words, "--status"), "\nSession-dir: .*elsewhere\n")


@row("opcontrol", "--list-events -l")
def _(test, words):
    """It becomes ophelp, which is stopped here before it takes seconds to try every event."""
    test.refused("env", "OPROFILE_EVENTS_DIR=absent", "opcontrol", "--session-dir=s", *words,
                 saying="^ophelp: cannot read absent")


@row("opcontrol", "--setup")
def _(test, words):
    test.refused("opcontrol", *words, saying="give --setup a setting")
    test.control(*words, "--callgraph=3")
    test.assertRegex(test.status(), "(?s)^Daemon not running\n.*depth: 3\n")


@row("opcontrol", "--start-daemon")
def _(test, words):
    test.control(*words, test.pid)
    test.assertRegex(test.status(), r"^Daemon paused: pid \d+\n")


@row("opcontrol", "--start -s")
def _(test, words):
    test.control(*words, test.pid)
    test.assertRegex(test.status(), r"^Daemon running: pid \d+\n")


@row("opcontrol", "--dump -d")
def _(test, words):
    test.control(*words, status=1)
    test.sample()
    test.control(*words)
    test.assertIn("leaf_sixty", test.symbols())


@row("opcontrol", "--stop -t")
def _(test, words):
    test.sample()
    test.control(*words)
    test.assertRegex(test.status(), "^Daemon paused")
    test.assertIn("leaf_sixty", test.symbols())


def ends_the_daemon(test, words):
    test.sample()
    test.control(*words)
    test.assertRegex(test.status(), "^Daemon not running")
    test.assertIn("leaf_sixty", test.symbols())


row("opcontrol", "--shutdown -h")(ends_the_daemon)
row("opcontrol", "--deinit")(ends_the_daemon)


@row("opcontrol", "--reset")
def _(test, words):
    test.sample()
    test.control(*words)
    test.control("--dump")
    test.assertNotIn("leaf_", test.call("opreport", "-l", status=None).stdout)


@row("opcontrol", "--save", "kept")
def _(test, words):
    test.sample()
    test.control(*words)
    test.assertIn("leaf_sixty", test.symbols("session:kept"))
    test.control(*words, status=1)


def logs_samples(test, words):
    test.sample(*words)
    test.control("--shutdown")
    test.assertRegex(test.log(), r"/split\+0x")


row("opcontrol", "--verbose -V")(logs_samples)
row("opcontrol", "--verbose -V", "sfile,samples")(logs_samples)


# oprofiled

def launches(flag, value, line):
    @row("oprofiled", flag, value)
    def _(test, words):
        errors = test.call("oprofiled", "--session-dir=oprofile_data", test.pid, *words).stderr
        status = test.status()
        test.assertIn(f"Daemon running: pid {(test.session / 'lock').read_text()}", status)
        test.assertRegex(errors + status + test.log(), line)


launches("--events -e", "TIMER:0:0:200000:0:0:1,page-faults:2:1:50:0:0:1,",
         "\nEvent 0: TIMER:200000:0:0:1\nEvent 1: page-faults:50:0:0:1\n")
launches("--events -e", "", "\nEvent 0: TIMER:")
launches("--image", "/dev/null,absent", "\nImage filter: /dev/null,/.*/absent\n")
launches("--separate-lib", "1", "\nSeparate options: library")
launches("--separate-lib", "0", "always kept apart")
launches("--separate-kernel", "0", "always kept apart")
launches("--separate-thread", "1", "\nSeparate options: library kernel thread\n")
launches("--separate-cpu", "1", "\nSeparate options: library kernel cpu\n")
launches("--separate-cpu", "0", "\nSeparate options: library kernel\n")
for gone, its_value in [("--vmlinux -k", "/boot/vmlinux"), ("--kernel-range -r", "c01,c04"),
                        ("--no-vmlinux", None), ("--xen-image", "/boot/xen"), ("--xen-range", "1,2")]:
    launches(gone, its_value, notice(gone))
about("oprofiled")


@row("oprofiled", "--session-dir", "oprofile_data")
def _(test, words):
    test.call("oprofiled", *words, test.pid)
    test.assertRegex(test.status(), "^Daemon running")


@row("oprofiled", "--verbose -V", "samples")
def _(test, words):
    test.call("oprofiled", "--session-dir=oprofile_data", test.pid, "-e", FAST, *words)
    test.spin(test.target, 0.02)
    test.control("--shutdown")
    test.assertRegex(test.log(), r"/split\+0x")


@row("oprofiled", "--ext-feature -x", "ibs:fetch:IBS_FETCH_ALL:250000:0|op:IBS_OP_NONE:250000:1")
def _(test, words):
    """The feature reads its argument to the end. test_ibs_live opens such events."""
    test.refused("oprofiled", "--session-dir=oprofile_data", test.pid, "--events=", *words,
                 saying="IBS_OP_NONE")


# operf

def records(flag, value, report, pattern):
    @row("operf", flag, value)
    def _(test, words):
        events = () if "--events" in flag else ("-e", FAST)
        test.call("operf", *words, *events, split(), 0.01)
        test.assertRegex(test.call("opreport", *report.split()).stdout, pattern)


records("--events -e", "TIMER:150000,page-faults:1", "", "(?s)count 150000\n.*page-faults")
records("--callgraph -g", None, "--format=folded", ";via_inner;leaf_sixty ")
records("--separate-thread -t", None, "--format=json", r'"tid": ?\d')
records("--separate-cpu -c", None, "--format=json", r'"cpu": ?\d')
records("--session-dir -d", "other", "--session-dir=other -l", "leaf_sixty")
shows("operf", "--vmlinux -k", "/boot/vmlinux", "true", notice("--vmlinux"))
shows("operf", "--lazy-conversion -l", None, "true", notice("--lazy-conversion"))
shows("operf", "--verbose -V", "debug,record,convert,misc,sfile,arcs", f"-e {FAST} {{split}} 0.01",
      r"storing \d+ counts")
about("operf", help_="--help -h", usage="--usage -u")


@row("operf", "--append -a")
def _(test, words):
    test.call("operf", "-e", FAST, split(), 0.01)
    test.call("operf", *words, "-e", FAST, "true")
    test.assertIn("leaf_sixty", test.symbols())
    test.assertFalse((test.session / "samples/previous").exists())


def attaches(test, words):
    operf = test.piped("operf", *words, "-e", CLOCK)
    test.read_until(operf.stderr.fileno(), "Ctrl-C")
    test.spin(test.target, 0.03)
    operf.send_signal(signal.SIGINT)
    test.finish(operf)
    test.assertIn("leaf_sixty", test.symbols(app=str(split())))


def if_root(check):
    """Anybody else is told what is missing, unless the machine lets all see everything."""
    def checked(test, words):
        paranoid = int(pathlib.Path("/proc/sys/kernel/perf_event_paranoid").read_text())
        if os.geteuid() != 0 and paranoid > 0:
            test.skipTest(f"{words[0]} needs root")
        check(test, words)
    return checked


row("operf", "--pid -p", "{pid}")(attaches)
row("operf", "--system-wide -s")(if_root(attaches))


# ocount

def counts(flag, value, rest, pattern, guard=lambda check: check):
    row("ocount", flag, value)(guard(
        lambda test, words: test.assertRegex(run(test, "ocount", words, rest), pattern)))


ONCE = "-e task-clock -i 100:1"
counts("--system-wide -s", None, ONCE, r"the whole system(.*\n)+ +task-clock +[1-9]", if_root)
counts("--cpu-list -C", str(CPUS[0]), ONCE, rf"for CPU {CPUS[0]}\b", if_root)
counts("--separate-cpu -c", None, f"-b -C {CPUS[0]} {ONCE}", rf"\n{CPUS[0]},task-clock,[1-9]", if_root)
counts("--process-list -p", "{pid}", ONCE, r"for process \d+")
counts("--thread-list -r", "{pid}", ONCE, r"for thread \d+")
counts("--separate-thread -t", None, f"-b -p {{pid}} {ONCE}", r"\n\d+,task-clock,")
counts("--time-interval -i", "90:1", "-b -e task-clock -p {pid}", r"\Atimestamp,\d+\ntask-clock,.*\n.*100 ms")
shows("ocount", "--events -e", "page-faults:0:0:1", "true", r"^ +page-faults:0:0:1 +[1-9][\d,]* +100\.00$")
shows("ocount", "--brief-format -b", None, "-e task-clock true", r"\Atask-clock,[1-9]\d*,100\.00$")
shows("ocount", "--verbose -V", None, "-e page-faults true", "type 1, config 0x2")
about("ocount", help_="--help -h", usage="--usage -u")


def writes(command, flag, rest, pattern, inside=""):
    @row(command, flag, "out")
    def _(test, words):
        test.assertNotRegex(run(test, command, words, rest), pattern)
        written = test.dir / f"out{inside}"
        test.assertRegex(written.read_text(errors="replace"), pattern)
        written.unlink()


writes("ocount", "--output-file -f", "-e task-clock true", "Event +Count +% time counted\n")


# ophelp, on a table in OProfile's grammar

EVENTS = """\
include:i386/base
event:0x14 counters:1,2 um:divider minimum:500 name:DIVIDES : Work of the <divider>
name:FIRST_ONLY event:0x15 counters:1 um:zero minimum:500 filter:3 : On one counter
"""
MASKS = """\
include:i386/base
name:divider type:exclusive default:busy
\t0x1 extra: busy Cycles in which it is busy
\t0x1 extra:edge,cmask=1 starts Divisions begun
\t0x2 Something else
"""
TABLES = {"i386/mine/events": EVENTS, "i386/mine/unit_masks": MASKS,
          "i386/base/events": "event:0x3c counters:cpuid um:zero minimum:6000 name:CPU_CLK_UNHALTED : Clock\n",
          "i386/base/unit_masks": "name:zero type:mandatory default:0x0\n\t0x0 No unit mask\n"}
MINE = "-c i386/mine"
shows("ophelp", "--cpu-type -c", "i386/mine", "CPU_CLK_UNHALTED", r"\A60$")
shows("ophelp", "--get-cpu-type -r", None, MINE, r"\Ai386/mine$")
shows("ophelp", "--get-default-event -d", None, MINE, r"\A[\w-]+:\w+:0:1:1$")
shows("ophelp", "--check-events -e", None, f"{MINE} DIVIDES:500 FIRST_ONLY:500", r"\A2 1 $")
shows("ophelp", "--ignore-count -i", None, f"{MINE} -u DIVIDES:2", r"\A2$")
shows("ophelp", "--unit-mask -u", "DIVIDES:500", MINE, r"\Abusy$")
shows("ophelp", "--extra-mask -E", "DIVIDES:500:starts", MINE, rf"\A{1 << 18 | 1 << 24}$")
about("ophelp")


@row("ophelp", "--callgraph", "4")
def _(test, words):
    test.refused("ophelp", *words, *MINE.split(), "-e", "DIVIDES:7499", saying="15 times")
    test.assertEqual(run(test, "ophelp", words, f"{MINE} -e DIVIDES:7500"), "1 \n")


@row("ophelp", "--xml -X")
def _(test, words):
    text = run(test, "ophelp", words, MINE)
    root = xml.etree.ElementTree.fromstring(text)
    test.assertTrue(text.startswith('<help_events schemaversion="2.0">'))
    test.assertEqual((root[0].tag, sorted(root[0].attrib)), ("header", ["doc", "title"]))
    event, = root.findall("event[@event_name='DIVIDES']")
    test.assertEqual([event.get(name) for name in ("desc", "counter_mask", "min_count")],
                     ["Work of the <divider>", "6", "500"])
    test.assertEqual(event[0].attrib, {"default": "1", "category": "exclusive"})
    test.assertEqual([mask.attrib for mask in event.findall("unit_masks/unit_mask")[1:]],
                     [{"name": "starts", "mask": "1", "desc": "Divisions begun"},
                      {"mask": "2", "desc": "Something else"}])


# The report tools, on a recording of split's two threads and one of a C++ program

@functools.cache
def recordings():
    """Also "moved", whose binary and source are now under root/ and elsewhere/."""
    folder = pathlib.Path(tempfile.mkdtemp(dir=SCRATCH))
    for name in "built", "elsewhere":
        (folder / name).mkdir()
    shutil.copy(WORKLOADS / "split.c", folder / "built")
    subprocess.run(["gcc", "-O2", "-g", "-pthread", folder / "built/split.c", "-o",
                    folder / "built/split"], check=True)
    for name, *words in [("flat", "-g", split(), "0.05"), ("threads", "-t", split(), "0.03", "2"),
                         ("cxx", build("mangled.cpp", compiler="g++")),
                         ("moved", "built/split", "0.03"),
                         ("faults", "-e", "page-faults:1", split(), "0.01")]:
        subprocess.run(["operf", "-d", name, "-e", FAST, *words], cwd=folder, env=ENV, check=True,
                       capture_output=True)
    shutil.copytree(folder / "built", f"{folder}/root{folder}/built")
    for name, remark in ("built/split.c", "the one under built"), (f".{folder}/built/split.c", ""):
        (folder / "two" / name).parent.mkdir(parents=True)
        (folder / "two" / name).write_text((WORKLOADS / "split.c").read_text() + f"// {remark}\n")
        shutil.copystat(folder / "built/split.c", folder / "two" / name)
    (folder / "built").rename(folder / "elsewhere")
    return folder


FLAT, THREADS, CXX, MOVED = (f"--session-dir={{data}}/{name}"
                             for name in ("flat", "threads", "cxx", "moved"))
LEAVES = "leaf_sixty,leaf_thirty,leaf_ten"
FAULTS = "--session-dir={data}/faults"  # the loader is sure to take some


def reads_sessions(command, rest, found, found_binary):
    """The options that the report tools share. The patterns show samples, and a binary's use."""
    row(command, "--session-dir", "{data}/flat")(
        lambda test, words: test.assertRegex(run(test, command, words, rest), found))
    shows(command, "--image-path -p", "{data}/elsewhere", f"{MOVED} {rest}", found_binary)
    shows(command, "--root -R", "{data}/root", f"{MOVED} {rest}", found_binary)
    shows(command, "--verbose -V", "debug,bfd,level1,sfile,stats,xml", f"{FLAT} {rest}",
          "split is read from /")
    about(command)


reads_sessions("opreport", "-lg", "leaf_sixty", r"split\.c:\d+")
shows("opreport", "--symbols -l", None, FLAT, " leaf_sixty$")
shows("opreport", "--details -d", None, FLAT, r"leaf_sixty\n  [0-9a-f]{8,} \d+ ")
shows("opreport", "--callgraph -c", None, FLAT, r"^  \d.* via_inner\n\d.* leaf_sixty$")
shows("opreport", "--debug-info -g", None, FLAT, r"split\.c:\d+ .*leaf_sixty$")
shows("opreport", "--show-address -w", None, f"{FLAT} -l", r"^[0-9a-f]{8,} \d+ .*leaf_sixty$")
shows("opreport", "--accumulated -a", None, f"{FLAT} -l -i {LEAVES}", r" 100\.000 .*leaf_ten$")
shows("opreport", "--long-filenames -f", None, FLAT, " /.*/split$")
hides("opreport", "--no-header -n", None, f"{FLAT} -l", "^Counted |^samples ")
hides("opreport", "--global-percent -%", None, f"{FLAT} -c", r"^  \d+ +100\.000 .*via_inner$")
shows("opreport", "--sort -s", "symbol", f"{FLAT} -l -i {LEAVES}", "leaf_ten\n.*leaf_thirty")
shows("opreport", "--reverse-sort -r", None, f"{FLAT} -l -i {LEAVES}", "leaf_thirty\n.*leaf_sixty")
hides("opreport", "--merge -m", "tgid,cpu,lib,unitmask", THREADS, r"tid:\d")
hides("opreport", "--exclude-dependent -x", None, FAULTS, "ld-linux")
shows("opreport", "--include-symbols -i", "leaf_ten", f"{FLAT} -l", r" 100\.000 .*leaf_ten$")
hides("opreport", "--exclude-symbols -e", "leaf_ten", f"{FLAT} -l", "leaf_ten")
hides("opreport", "--threshold -t", "25", f"{FLAT} -l", "leaf_ten")
shows("opreport", "--demangle -D", "none", f"{CXX} -l", "_ZNK3geo4gridIlE3sumEi")
shows("opreport", "--xml -X", None, FLAT, r'(?s)<profile [^>]*schemaversion="3\.1".*name="leaf_sixty"')
writes("opreport", "--output-file -o", f"{FLAT} -l", "leaf_sixty")

reads_sessions("opannotate", "-a", "<leaf_sixty>:", r"<leaf_sixty>:.*\n.*: +[0-9a-f]+:\t")
SOURCE_LINE = r"^ +\d+ +[\d.]+ +:\tBURN\(6 \* n\);"
shows("opannotate", "--source -s", None, f"{FLAT} -a", r"BURN\(6 \* n\)")
shows("opannotate", "--assembly -a", None, f"{FLAT} -s", "<leaf_sixty>:")
writes("opannotate", "--output-dir -o", f"{FLAT} -s", r"BURN\(6", inside=WORKLOADS / "split.c")
shows("opannotate", "--search-dirs -d", "{data}/root", f"{MOVED} -s -p {{data}}/elsewhere", SOURCE_LINE)
shows("opannotate", "--objdump-params", "--show-raw-insn", f"{FLAT} -a", r":\t([0-9a-f]{2} ){3}|:\t[0-9a-f]{8} ")
hides("opannotate", "--include-symbols -i", "leaf_ten", f"{FLAT} -a", "<leaf_sixty>:")
hides("opannotate", "--exclude-symbols -e", "leaf_ten", f"{FLAT} -a", "<leaf_ten>:")
hides("opannotate", "--exclude-dependent -x", None, f"{FAULTS} -a", "ld-linux")
shows("opannotate", "--demangle -D", "none", f"{CXX} -a", "_ZNK3geo4gridIlE3sumEi>:")
shows("opannotate", "--merge -m", "tid", f"{THREADS} -s", SOURCE_LINE)
hides("opannotate", "--threshold -t", "25", f"{FLAT} -a", "<leaf_ten>:")


# Only the prefix tells which of two files of one name is meant.
shows("opannotate", "--base-dirs -b", "{data}", f"{MOVED} -s -p {{data}}/elsewhere -d {{data}}/two",
      "the one under built")


def chooses_files(keeps, drops):
    def check(test, words):
        test.assertIn("BURN(6", run(test, "opannotate", words, f"{FLAT} -s"))
        other = [word.replace(keeps, drops) for word in words]
        test.assertNotIn("BURN(6", run(test, "opannotate", other, f"{FLAT} -s", status=None))
    return check


row("opannotate", "--include-file", "*/split.c")(chooses_files("split.c", "other.c"))
row("opannotate", "--exclude-file", "*/other.c")(chooses_files("other.c", "split.c"))


reads_sessions("oparchive", "-l", "/split\n", "^/.*/split$")
shows("oparchive", "--list-files -l", None, FLAT, "/split$")
hides("oparchive", "--exclude-dependent -x", None, f"{FAULTS} -l", "ld-linux")


@row("oparchive", "--output-directory -o", "packed")
def _(test, words):
    run(test, "oparchive", words, f"{FLAT} -x")
    test.assertEqual((test.dir / f"packed{split()}").read_bytes(), split().read_bytes())
    test.assertIn("leaf_sixty", test.symbols("archive:packed"))
    shutil.rmtree(test.dir / "packed")


def archives_source(flag, value, rest, text):
    @row("oparchive", flag, value)
    def _(test, words):
        kept = test.dir / test.fill("packed{data}/built/split.c")
        for given in [], words:
            run(test, "oparchive", given, f"{MOVED} -xs -p {{data}}/elsewhere -o packed {rest}")
            test.assertEqual(kept.exists() and text in kept.read_text(), bool(given))
            shutil.rmtree(test.dir / "packed")


archives_source("--search-dirs -d", "{data}/elsewhere", "", "BURN(6")
archives_source("--base-dirs -b", "{data}", "-d {data}/two", "the one under built")


def writes_gmon(flag, value, rest, name="gmon.out"):
    """Without the flag there is no such file, or another."""
    @row("opgprof", flag, value)
    def _(test, words):
        path = test.dir / name
        if flag != "--session-dir":
            run(test, "opgprof", [], rest, status=None)
        before = path.exists() and path.read_bytes()
        run(test, "opgprof", words, rest)
        test.assertEqual(path.read_bytes()[:8], b"gmon" + struct.pack("=I", 1))
        test.assertNotEqual(path.read_bytes(), before)
        for written in {path, test.dir / "gmon.out"}:
            written.unlink(missing_ok=True)


writes_gmon("--output-filename -o", "other.out", f"{FLAT} {{split}}", "other.out")
writes_gmon("--threshold -t", "25", f"{FLAT} {{split}}")
writes_gmon("--session-dir", "{data}/flat", "{split}")
writes_gmon("--image-path -p", "{data}/elsewhere", f"{MOVED} {{data}}/built/split")
writes_gmon("--root -R", "{data}/root", f"{MOVED} {{data}}/built/split")
shows("opgprof", "--verbose -V", "all", f"{FLAT} {{split}} -o verbose.out", "split is read from /")
about("opgprof")


# opimport, on a sample file made as the fact sheet lays it out

HEADER = dict(magic=0, version=4, cpu_type=8, ctr_event=12, ctr_um=16, ctr_count=20, is_kernel=24,
              cpu_speed=32, mtime=40, cg_to_is_kernel=48, anon_start=56, cg_to_anon_start=64)
SIZES = dict(double=8, u64=8, u8=1, u32=4, int=4, unsigned_int=4, odb_key_t=8, odb_index_t=4,
             odb_value_t=4, odb_node_nr_t=4, odb_descr_t=32, odb_node_t=16, struct_opd_header=72)
OFFSETS = dict(node_key=0, node_value=8, node_next=12, descr_size=0, descr_current_size=4,
               **{f"header_{name}": offset for name, offset in HEADER.items()})
NATIVE, FOREIGN = "<>" if sys.byteorder == "little" else "><"


def sample_file(order):
    """Seven samples at the offset 0x21."""
    header = struct.pack(f"{order}4s6I4xdQI4x2Q", b"DAE\n", 0x13, 4, 0, 0, 1000, 0, 2000, 0, 0, 0, 0)
    nodes = struct.pack(f"{order}2I24x16xQ2I", 128, 2, 0x21, 7, 0).ljust(32 + 16 * 128, b"\0")
    return header + nodes + struct.pack(f"{order}128I", *(i == 0x21 for i in range(128)))


def converts(flag, value, order, rest, saying=""):
    @row("opimport", flag, value)
    def _(test, words):
        (test.dir / "in").write_bytes(sample_file(order))
        (test.dir / "abi").write_text(
            "".join(f"sizeof_{name} {size}\n" for name, size in SIZES.items()) +
            "".join(f"offsetof_{name} {offset}\n" for name, offset in OFFSETS.items()) +
            f"little_endian {int(order == '<')}\n")
        without = run(test, "opimport", [], rest, status=0 if saying else 1)
        test.assertEqual(without == "", bool(saying))
        test.assertIn(saying, run(test, "opimport", words, rest))
        test.assertEqual((test.dir / "ported").read_bytes(), sample_file(NATIVE))
        (test.dir / "ported").unlink()


converts("--abi -a", "abi", FOREIGN, "-o ported in")
converts("--output -o", "ported", FOREIGN, "-a abi in")
converts("--force -f", None, NATIVE, "-a abi -o ported in")
converts("--verbose -V", None, FOREIGN, "-a abi -o ported in", "-endian")
about("opimport")


class Flags(CollectorCase):
    def setUp(self):
        super().setUp()
        self.session = self.dir / "oprofile_data"
        self.target = self.spinner()
        self.pid = f"--pid={self.target.pid}"
        self.known = {}
        for name, text in TABLES.items():
            (self.dir / "tables" / name).parent.mkdir(parents=True, exist_ok=True)
            (self.dir / "tables" / name).write_text(text)

    def call(self, *command, **more):
        """Each call has an empty HOME, where no --session-dir is remembered."""
        shutil.rmtree(self.home / ".local", ignore_errors=True)
        return super().call(*command, env={"OPROFILE_EVENTS_DIR": str(self.dir / "tables")}, **more)

    def fill(self, text):
        return text.format(pid=self.target.pid, split=split(), data=recordings())

    def without_flag(self, command, rest):
        if (command, rest) not in self.known:
            self.known[command, rest] = run(self, command, [], rest, status=None)
        return self.known[command, rest]

    def status(self):
        return self.control("--status").stdout

    def log(self):
        return (self.session / "samples/oprofiled.log").read_text()

    def sample(self, *more):
        self.control("--start", self.pid, "--event", FAST, "--sync-interval=1h", *more)
        self.spin(self.target, 0.02)

    def clear(self):
        if (self.session / "control").exists():
            self.control("--shutdown")
        shutil.rmtree(self.session, ignore_errors=True)

    def test_every_flag(self):
        self.assertEqual(len(TABLE), 10)
        for command, rows in TABLE.items():
            for flag, value, check in rows:
                for words in spellings(flag, value and self.fill(value)):
                    with self.subTest(" ".join([command, *words])):
                        try:
                            check(self, words)
                        finally:
                            self.clear()
