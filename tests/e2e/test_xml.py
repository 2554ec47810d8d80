"""OProfile's XML report, and the flags that OProfile refused to take together."""
import collections
import csv
import os
import pathlib
import re
import shutil
import tarfile
import unittest
from xml.etree import ElementTree

import made_session
import oprofile_files
from collecting import CLOCK, CPUS
from harness import SOURCE, Case, build, needs

DEMO = pathlib.Path(os.environ.get("OPSCOPE_CORPUS", SOURCE / "../shared/corpus")).resolve() \
    / "oprofile/demo.tar.gz"

# Each element's children in order, its attributes, and those that it may leave out.
OUTLINE = {
    "profile": ("options setup (classes )?((binary )+|(process )+)symboltable "
                "(detailtable bytestable )?",
                "schemaversion cputype processor mhz title", "separatedcpus"),
    "options": ("", "", "session debuginfo details excludedependent excludesymbols includesymbols "
                "imagepath merge"),
    "setup": ("(timersetup |(eventsetup )+)", "", ""),
    "timersetup": ("", "rtcinterrupts", ""),
    "eventsetup": ("", "id eventname unitmask setupcount", ""),
    "classes": ("(class )+", "", ""),
    "class": ("", "name", "cpu event mask"),
    "binary": ("(count )*(symbol )*(module )*", "name", ""),
    "module": ("(count )*(symbol )*", "name", ""),
    "process": ("(count )*(thread )+", "pid name", ""),
    "thread": ("(count )*(module )+", "tid", ""),
    "symbol": ("(callers callees )?(count )*", "idref", "detaillo detailhi self"),
    "callers": ("(symbol )*(module )*", "", ""),
    "callees": ("(symbol )*(module )*", "", ""),
    "count": ("", "", "class"),
    "symboltable": ("(symboldata )*", "", ""),
    "symboldata": ("", "id name startingaddr", "file line"),
    "detailtable": ("(symboldetails )*", "", ""),
    "symboldetails": ("(detaildata )+", "id", ""),
    "detaildata": ("(count )+", "id vmaoffset", "file line"),
    "bytestable": ("(bytes )*", "", ""),
    "bytes": ("", "id", ""),
}


def counts(*elements):
    sums = collections.Counter()
    for element in elements:
        for count in element.findall("count"):
            sums[count.get("class") or "c0"] += int(count.text)
    return sums


def names(root):
    return {each.get("id"): each.get("name") for each in root.iter("symboldata")}


class Xml(Case):
    def xml(self, *arguments):
        root = ElementTree.fromstring(self.call("opreport", "-X", *arguments).stdout.encode())
        for element in root.iter():
            children, needed, optional = OUTLINE[element.tag]
            self.assertRegex("".join(f"{child.tag} " for child in element), f"^{children}$")
            self.assertEqual(set(element.keys()) - set(optional.split()), set(needed.split()))
        self.assertEqual({each.get("idref") for each in root.iter("symbol")}, set(names(root)))
        return root

    def text(self, *arguments):
        return self.call("opreport", *arguments).stdout


class Made(Xml):
    def make(self, stacks):
        made_session.write(self.dir / "oprofile_data",
                           [made_session.Commit(0, 0, 1000, 1001, collections.Counter(stacks))])

    def test_calls(self):
        self.make({(b"/bin/a", (b"main", b"draw")): 5, (b"/bin/a", (b"main", b"draw", b"sin")): 7,
                   (b"/bin/b", (b"main", b"sin")): 2})
        root = self.xml("-c")
        module = root.find("binary[@name='/bin/a']/module")
        self.assertEqual(counts(module), {"c0": 12})
        draw = next(each for each in module.findall("symbol")
                    if names(root)[each.get("idref")] == "draw")
        self.assertEqual(counts(draw), {"c0": 5})
        self.assertEqual([[(names(root)[each.get("idref")], each.get("self"), counts(each)["c0"])
                           for each in draw.find(tag)] for tag in ("callers", "callees")],
                         [[("main", None, 12)], [("sin", None, 7), ("draw", "true", 5)]])

        root = self.xml("-t", 40, "-m", "lib,cpu", "-e", "main,<x>", "-a", "-%", "session:current")
        self.assertEqual(list(names(root).values()), ["sin"])
        self.assertEqual(counts(root.find("binary")), {"c0": 14})
        self.assertEqual(root.find("options").attrib,
                         {"session": "current", "excludesymbols": "main,<x>", "merge": "cpu,lib"})

    def test_any_name_stays_text(self):
        shown = {b"a<b>&\"c'": "a<b>&\"c'", b"]]><!--": "]]><!--", "größe".encode(): "größe",
                 b"\x01\t\n\x1b": r"\x01\x09\x0a\x1b", b"\xff\xc3(": r"\xff\xc3(",
                 b"\xef\xbf\xbf": r"\xef\xbf\xbf", b"\xed\xa0\x80": r"\xed\xa0\x80"}
        self.make({(b"/bin/" + name, (name,)): 1 for name in shown})
        root = self.xml("-cd", "-e", "\x02<")
        self.assertCountEqual(names(root).values(), shown.values())
        self.assertCountEqual([each.get("name") for each in root.iter("binary")],
                              [f"/bin/{name}" for name in shown.values()])

    def test_timer_mode_has_no_event(self):
        oprofile_files.Directory(self.dir / "oprofile_data").add(
            "{root}/absent", "{root}/absent", [(1, 3)], event="TIMER.0.0", cpu_type=4)
        root = self.xml()
        self.assertEqual([each.tag for each in root.find("setup")], ["timersetup"])
        self.assertEqual(counts(root.find("binary")), {"c0": 3})

    def test_three_ways_to_ask(self):
        self.make({(b"/bin/a", (b"main",)): 1})
        self.call("opreport", "-o", "a.xml")
        texts = [self.text("--xml"), self.text("--format=xml"), (self.dir / "a.xml").read_text()]
        self.assertEqual(len({re.sub('title="[^"]*"', "", text) for text in texts}), 1)
        self.assertIn('title="opreport --xml "', texts[0])

    def test_options_about_symbols_imply_them(self):
        self.make({(b"/bin/a", (b"main",)): 1, (b"/bin/a", (b"main", b"sin")): 3})
        for flag in ("-g", "-w", "-a", "-isin", "-esin", "-svma", "-sdebug", "--limit=1"):
            with self.subTest(flag):
                self.assertEqual(self.text(flag), self.text("-l", flag))
        self.assertEqual([line.split()[1:3] for line in self.text("-cdn", "-isin").splitlines()
                          if re.match("    [0-9a-f]", line)], [["3", "100.000"]])
        self.assertCountEqual(
            [(row["relation"], row["samples"], bool(row["vma"])) for row in
             csv.DictReader(self.text("-cd", "-isin", "--format=csv").splitlines())],
            [("self", "3", True), ("total", "3", False), ("caller", "3", False)])


class Live(Xml):
    @needs("objdump")
    def test_events_cpus_threads_and_details(self):
        program = build("split.c")
        self.call("operf", "-tc", "-e", f"{CLOCK}:0:0:1", "-e", "task-clock:2000000:0:0:1",
                  program, 0.1, 2)
        root = self.xml("-dg")
        events = {each.get("id"): each.get("eventname") for each in root.iter("eventsetup")}
        self.assertEqual([each.get("setupcount") for each in root.iter("eventsetup")],
                         ["1000000", "2000000"])
        classes = {each.get("name"): (events[each.get("event")], int(each.get("cpu")))
                   for each in root.iter("class")}
        self.assertLessEqual({cpu for _, cpu in classes.values()}, set(CPUS))
        found, expected = collections.Counter(), collections.Counter()
        for row in self.report("-l")["rows"]:
            expected[row["tid"], os.path.basename(row["label"]), row["event"], row["cpu"]] += \
                row["samples"]
        process, = root.findall("process")
        self.assertEqual((process.get("name"), len(process.findall("thread"))), (str(program), 2))
        self.assertEqual(counts(process), counts(*process.findall("thread")))
        for thread in process.findall("thread"):
            self.assertEqual(counts(thread), counts(*thread.findall("module")))
            for symbol in thread.iter("symbol"):
                details = root.find(f"*/symboldetails[@id='{symbol.get('idref')}']")
                self.assertEqual(counts(symbol), counts(*(
                    details.find(f"*[@id='{n}']")
                    for n in range(int(symbol.get("detaillo")), int(symbol.get("detailhi")) + 1))))
                for name, samples in counts(symbol).items():
                    found[(int(thread.get("tid")), os.path.basename(names(root)[symbol.get("idref")]),
                           *classes[name])] += samples
        self.assertEqual(found, expected)

        leaf = root.find("*/symboldata[@name='leaf_sixty']")
        code = re.findall(r"(?m)^ +(\w+):\t([0-9a-f ]+)",
                          self.call("objdump", "--disassemble=leaf_sixty", program).stdout)
        self.assertEqual(int(leaf.get("startingaddr"), 16), int(code[0][0], 16))
        self.assertIn("leaf_sixty", "".join(pathlib.Path(leaf.get("file")).read_text().splitlines()
                                            [int(leaf.get("line")) - 2:int(leaf.get("line"))]))
        self.assertEqual(root.find(f"*/bytes[@id='{leaf.get('id')}']").text,
                         "".join(bytes.fromhex(word)[::-1].hex() for _, words in code
                                 for word in words.split()).upper())
        self.assertLessEqual(
            {int(each.get("vmaoffset"), 16)
             for each in root.find(f"*/symboldetails[@id='{leaf.get('id')}']")},
            {int(address, 16) for address, _ in code})

        root = self.xml("-d", "-m", "all", "event:cpu-clock")
        self.assertEqual({each.get("class") for each in root.find("binary").iter("count")}, {None})
        self.assertEqual({each.get("class") for each in root.find("detailtable").iter("count")}, {""})

        # What KCachegrind's op2calltree demands of each line.
        head, rows = re.split(r"(?m)^vma .*\n", self.text("-gdf", "-m", "all"))
        figures = r"[0-9a-f]+" + r" +\d+ +[\d.e-]+" * head.count("\nCounted ")
        place = r" +(\(no location information\)|\S+:\d+)"
        for line in rows.splitlines():
            self.assertRegex(line, rf"^(  {figures}{place}|{figures}{place} +\S.*)$")


@unittest.skipUnless(DEMO.exists(), f"no {DEMO}")
class Corpus(Xml):
    def test_equals_oprofiles(self):
        with tarfile.open(DEMO) as archive:
            archive.extractall(self.dir)
        shutil.copytree(self.dir / "opt/demo/flat", self.dir / "flat")
        ours = self.xml("--session-dir=flat", f"--root={self.dir}")
        theirs = ElementTree.parse(self.dir / "opt/demo/expected/flat-X.xml").getroot()
        ours.set("title", theirs.get("title"))
        self.assertEqual(*([(each.tag, each.attrib, len(each), (each.text or "").strip(" "))
                            for each in root.iter()]
                           for root in (ours, theirs)))
