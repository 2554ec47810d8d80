"""opimport on what perf records here, checked against perf script."""
import bisect
import collections
import functools
import re
import shutil
import subprocess
import unittest

from collecting import MS, needs_mounts, split
from harness import WORKLOADS, build, needs, needs_root
from replaying import ReplayCase

CLOCK = "-e", "cpu-clock", "-c", MS
LEAVES = {"leaf_sixty", "leaf_thirty"}


@functools.lru_cache(maxsize=None)
def kernel_text():
    with open("/proc/kallsyms") as symbols:
        return next(int(line.split()[0], 16) for line in symbols if " _stext" in line)


@functools.lru_cache(maxsize=None)
def unwind_ranges(path):
    dump = subprocess.run(["readelf", "--debug-dump=frames,no-follow-links", path],
                          capture_output=True, text=True, check=True).stdout
    return [(int(low, 16), int(high, 16)) for low, high in re.findall(r"pc=(\w+)\.\.(\w+)", dump)]


def ends_with(stack, inner):
    return stack[len(stack) - len(inner):] == inner


def rises_to(stack, root):
    """To be in it is not enough: clone is the root of a new thread, and a leaf of the old one."""
    return stack[:1] == root and any(image != "[kernel]" for image, _ in stack[1:])


@unittest.skipUnless(shutil.which("perf") and subprocess.run(
    ["perf", "stat", "-e", "cpu-clock:u", "true"], capture_output=True).returncode == 0,
    "needs a perf that works with this kernel")
class PerfCase(ReplayCase):
    def perf(self, *arguments, before=(), **more):
        return self.call(*before, "perf", *arguments, env={"HOME": str(self.dir)}, **more)

    def record(self, *arguments, output="perf.data", cache=False, **more):
        return self.perf("record", "--no-bpf-event", "-o", output, *["-N"] * (not cache), *arguments,
                         **more)

    def script(self, fields, *more):
        return self.perf("script", "-i", "perf.data", "--no-inline", "-F", fields, *more).stdout

    def perf_samples(self):
        """(event, image, symbol, period) of each line."""
        return [(event, image.replace("kernel.kallsyms", "kernel"), symbol, int(period))
                for period, event, symbol, image in re.findall(
                    r"(\d+) +(\S+): +\w+ (.*) \((.*)\)", self.script("period,event,ip,sym,dso", "-G"))]

    def check_counts(self):
        """Returns the number of samples."""
        expected, rows = self.perf_samples(), self.report("-l")["rows"]
        ours = collections.Counter()
        for row in rows:
            ours[row["image"], row["symbol"] in LEAVES and row["symbol"]] += row["samples"]
        self.assertEqual(ours, collections.Counter((image, symbol in LEAVES and symbol)
                                                   for _, image, symbol, _ in expected))
        self.assertLessEqual(LEAVES, {symbol for _, symbol in ours})
        return len(expected)


@needs("readelf", "/usr/bin/python3")
class Stacks(PerfCase):
    """A frame is an image and the offset of a function, so that aliases do not matter."""

    def our_stacks(self):
        paths, stacks, self.bases = {}, collections.Counter(), {}
        for row in self.report("--view=tree")["rows"]:
            path = paths.get(row["parent"], ())
            if row["kind"] == "function" and row["image"] not in ("[truncated]", "[unknown]"):
                path += ((row["image"], row.get("offset") or 0),)
                if row["image"].startswith("/") and row.get("vma"):
                    self.bases[row["image"]] = int(row["vma"], 16) - row["offset"]
            paths[row["id"]] = path
            stacks[path] += row["self_samples"]
        return +stacks

    def lacks_rules(self, image, offset):
        return image in self.bases and not any(low <= self.bases[image] + offset < high
                                               for low, high in unwind_ranges(image))

    def perf_stacks(self, ours, by_frame_pointers):
        starts = collections.defaultdict(list)
        for image, offset in sorted({frame for stack in ours for frame in stack}):
            starts[image].append(offset)
        stacks = collections.Counter()
        for sample in self.script("tid,ip,dso").strip().split("\n\n"):
            stack, was_in_kernel = [], None
            for address, image in re.findall(r"(\w+) \((.*)\)", sample):
                if image == "[unknown]":  # no code, and so no way to its caller
                    break
                in_kernel, offset = image == "[kernel.kallsyms]", int(address, 16)
                offset -= was_in_kernel == in_kernel and (in_kernel or by_frame_pointers)
                if in_kernel:
                    image, offset = "[kernel]", offset - kernel_text()
                index = bisect.bisect_right(starts[image], offset)
                stack.insert(0, (image, starts[image][index - 1] if index else offset))
                was_in_kernel = in_kernel
                if not by_frame_pointers and self.lacks_rules(image, offset):
                    break
            stacks[tuple(stack)] += 1
        return stacks

    def check(self, *arguments, by_frame_pointers=False, event=CLOCK):
        """The stacks are the same, as far as perf knows them.

        It gives up in the vdso, at an empty copy and before a copy's last word. And past code
        without unwind rules, such as _fini or clone's system call, it follows whatever the frame
        pointer holds, so it skips a caller or makes one up.
        """
        self.record(*event, *arguments)
        self.load("perf.data")
        ours = self.our_stacks()
        theirs = self.perf_stacks(ours, by_frame_pointers)
        self.assertEqual(ours.total(), theirs.total())
        self.assertGreater((ours & theirs).total(), ours.total() / 2)
        root = ours.most_common(1)[0][0][:1]
        left = sorted((ours - theirs).elements(), key=len)
        for stack in sorted((theirs - ours).elements(), key=len, reverse=True):
            matches = [each for each in left if not rises_to(stack, root) and ends_with(each, stack)]
            self.assertTrue(matches, f"perf's {stack} is none of {left}")
            left.remove(matches[0])

    def test_copies_of_the_stack(self):
        self.check("--call-graph", "dwarf", split(), 0.1, 2)

    def test_the_start_of_a_thread(self):
        self.check("--call-graph", "dwarf", build("brief_threads.c"), 200, 1000000,
                   event=("-e", "cpu-clock", "-c", MS // 2))

    def test_a_stripped_interpreter(self):
        self.check("--call-graph", "dwarf", "/usr/bin/python3", WORKLOADS / "interp.py", 0.15)

    def test_page_faults_from_exec_to_exit(self):
        self.check("--call-graph", "dwarf", "/usr/bin/python3", "-S", "-c", "import zlib",
                   event=("-e", "page-faults", "-c", 1))

    def test_frame_pointers(self):
        self.check("-g", build("split.c", "-O0", "-fno-omit-frame-pointer"), 0.1,
                   by_frame_pointers=True)


class Modes(PerfCase):
    def test_compressed(self):
        self.record(*CLOCK, "-z", "--call-graph", "dwarf", split(), 0.1)
        self.load("perf.data")
        self.check_counts()
        self.assertRegex("\n".join(self.folded()), "main;worker;via_outer;via_inner;leaf_sixty")

    def test_pipe(self):
        self.record(*CLOCK, split(), 0.1, output="-",
                    before=("sh", "-c", '"$@" | tee perf.data | opimport -', "sh"))
        self.check_counts()

    def test_directory(self):
        for more in ((), ("-z",)):
            self.record(*CLOCK, "--threads", *more, split(), 0.05, 2, output=f"made{len(more)}")
            (self.dir / "perf.data").unlink(missing_ok=True)
            (self.dir / "perf.data").symlink_to(f"made{len(more)}")
            self.load("perf.data")
            self.check_counts()
        self.refused("opimport", "perf.data/data", saying="name the folder")

    def test_leader_sampling(self):
        self.record("-e", "{cpu-clock,page-faults,task-clock}:S", "-c", MS, split(), 0.1)
        self.load("perf.data")
        lines, weights = self.perf_samples(), collections.Counter()
        for event, image, _, period in lines:
            weights[event, image] += period
        self.assertEqual(self.sums("event", "image", field="weight"), weights)
        self.assertEqual(len({event for event, _ in weights}), 3)
        records = re.search(r"SAMPLE events: +(\d+)", self.perf("report", "-i", "perf.data", "--stats").stdout)[1]
        self.assertEqual(self.sums("event"), {lines[0][0]: int(records)})

    @needs_root
    @needs_mounts
    def test_tracepoints(self):
        private = ("unshare", "--mount", "sh", "-c",
                   'mount -t tracefs none /sys/kernel/tracing; exec "$@"', "sh")
        events = "sched:sched_process_exec", "sched:sched_process_fork"
        if self.call(*private, "test", "-d", "/sys/kernel/tracing/events/sched", status=None).returncode:
            self.skipTest("needs tracefs")
        work = "-e", ",".join(events), "sh", "-c", "/bin/true; /bin/true; /bin/true; :"
        for output, redirection in (("perf.data", ""), ("-", ">perf.data")):
            self.record(*work, output=output,
                        before=(*private, "sh", "-c", f'"$@" {redirection}', "sh"))
            self.assertNotRegex(self.load("perf.data").stderr, "cut off|damaged|skipped")
            self.assertEqual(self.sums("event"), dict(zip(events, (4, 3))))

    def test_lost_samples_count_once(self):
        """The program stops perf for a while, so that the buffer is sure to overflow."""
        self.record("-e", "cpu-clock", "-c", MS // 10, "-m", 1, "sh", "-c",
                    f"kill -STOP $PPID; {split()} 0.05; kill -CONT $PPID; {split()} 0.05")
        self.load("perf.data")
        dump = self.perf("script", "-D", "-i", "perf.data").stdout
        told = sum(map(int, re.findall(r"PERF_RECORD_LOST: id:\d+: lost:(\d+)", dump)))
        repeated = sum(map(int, re.findall(r"lost samples :(\d+)", dump)))
        losses = self.losses()
        self.assertGreater(max(told, repeated), 100)
        self.assertEqual(losses["buffer overflow"] + losses["process records"], max(told, repeated))


class Binaries(PerfCase):
    def check_after_changes(self, *more):
        program = shutil.copy(split(), self.dir / "program")
        self.record(*CLOCK, "--call-graph", "dwarf", *more, program, 0.05, cache=not more)
        if more:
            self.load("perf.data")
            self.check_counts()
            self.perf("buildid-cache", "--add", program)
        program.unlink()  # the cache has a hard link to it
        for is_rebuilt in (False, True):
            if is_rebuilt:
                shutil.copy(build("split.c", "-Dleaf_sixty=impostor", "-O1"), program)
            self.load("perf.data")
            self.assertRegex("\n".join(self.folded()), "main;worker;via_outer;via_inner;leaf_sixty")
        shutil.rmtree(self.dir / ".debug")
        self.assertIn("of another build, and stay without names", self.load("perf.data").stderr)
        self.assertEqual({symbol for image, symbol in self.sums("image", "symbol")
                          if image == str(program)}, {None})

    def test_the_cache_stands_in_for_a_deleted_or_rebuilt_program(self):
        self.check_after_changes()

    def test_build_ids_in_the_mappings(self):
        self.check_after_changes("--buildid-mmap")

    @needs_root
    def test_kernel_names_need_this_very_kernel(self):
        self.record(*CLOCK, "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=2000")

        def names():
            return {symbol for image, symbol in self.sums("image", "symbol") if image == "[kernel]"}

        self.load("perf.data")
        busiest = collections.Counter(symbol for _, image, symbol, _ in self.perf_samples()
                                      if image == "[kernel]").most_common(1)[0][0]
        self.assertIn(busiest, names())
        build_id = bytes.fromhex(self.perf("buildid-list", "--kernel").stdout)
        data = (self.dir / "perf.data").read_bytes()
        self.assertIn(build_id, data)
        self.assertIn("kernel code stays without names",
                      self.load(data.replace(build_id, build_id[::-1])).stderr)
        self.assertEqual(names(), {None})
