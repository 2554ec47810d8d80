"""Made-up samples and losses go through random sequences of steps, and none may go astray.

After each step, reports must agree with a model that only adds up what was put in. A sequence is a
function of its seed. $OPSCOPE_SEEDS names others than the usual, as in "7" or "100-599".
"""
import collections
import csv
import dataclasses
import functools
import gzip
import json
import os
import random
import re
import shutil
import subprocess
import tempfile

import perfdata as pd
from harness import SANITIZED, SCRATCH, Case
from history import DAY, HISTORIAN, HOUR, SECOND, needs_historian

FIRST_SEED, _, LAST_SEED = os.environ.get("OPSCOPE_SEEDS", "4" if SANITIZED else "1-3").partition("-")
NR_STEPS = 20
NR_FUNCTIONS = 6
FUNCTION_SIZE = 256
PERIOD = 1000
APPS = "one", "two"
KEPT_EVENTS, RECORDED_EVENTS = ("ticks", "stalls"), ("cycles", "cache-misses")
SAMPLE_LOSSES = "buffer overflow", "out of memory", "write failed"
MARK = "[truncated]"
UNLIMITED = 2**62
STORE = "oprofile_data"

# A stack is of (image, function) pairs, outermost first. Only an imported one has real binaries.
Count = collections.namedtuple("Count", "event app stack samples weight")
Loss = collections.namedtuple("Loss", "event cause count")


@dataclasses.dataclass
class Sync:
    counts: list
    losses: list


def sums(pairs):
    found = collections.Counter()
    for key, value in pairs:
        found[key] += value
    return dict(+found)


def costs(entries):
    """Adds up (key, samples, weight)."""
    entries = list(entries)
    weights = sums((key, weight) for key, _, weight in entries)
    return {key: (samples, weights.get(key, 0))
            for key, samples in sums((key, samples) for key, samples, _ in entries).items()}


def counts_of(session):
    return [count for sync in session for count in sync.counts]


def losses_of(session):
    return [loss for sync in session for loss in sync.losses]


def names(stack):
    return tuple(function for _, function in stack)


def unmarked(frames):
    """A made-up chain ends in no entry point, and is rightly marked for that."""
    return tuple(frame for frame in frames if frame != MARK)


@functools.lru_cache(maxsize=None)
def binary(name):
    """A real library: its path, its build-id, and the file offset of each of its functions."""
    path, build_id = f"{tempfile.mkdtemp(dir=SCRATCH)}/{name}", name.encode().ljust(20, b".")
    functions = [f"{name}_{number}" for number in range(NR_FUNCTIONS)]
    source = "".join(f'.type {each}, %function\n{each}: .ascii "<{each}>"\n'
                     f".org {each} + {FUNCTION_SIZE}\n.size {each}, {FUNCTION_SIZE}\n"
                     for each in functions)
    subprocess.run(["gcc", "-shared", "-nostdlib", f"-Wl,--build-id=0x{build_id.hex()}", "-o", path,
                    "-x", "assembler", "-"], input=source.encode(), check=True)
    with open(path, "rb") as file:
        data = file.read()
    return path, build_id, {each: data.index(f"<{each}>".encode()) for each in functions}


def fields(message):
    """A protocol buffer's values, by field number."""
    found, rest = collections.defaultdict(list), iter(message)
    while (key := varint(rest)) is not None:
        value = varint(rest)
        found[key >> 3].append(bytes(next(rest) for _ in range(value)) if key & 7 else value)
    return found


def varint(rest):
    value = 0
    for place, byte in enumerate(rest):
        value |= (byte & 127) << 7 * place
        if byte < 128:
            return value
    return None


def packed(values):
    rest = iter(b"".join(values))
    return list(iter(lambda: varint(rest), None))


def read_pprof(data):
    """Gives (column, app, function names) and a value, for each value of each sample."""
    profile = fields(gzip.decompress(data))
    strings = [each.decode() for each in profile[6]]
    columns = [strings[fields(each)[1][0]] for each in profile[1]]
    functions = {each[1][0]: strings[each[2][0]] for each in map(fields, profile[5])}
    places = {each[1][0]: functions[fields(each[4][0])[1][0]] for each in map(fields, profile[4])}
    for sample in map(fields, profile[2]):
        app, = (strings[label[2][0]] for label in map(fields, sample[3])
                if strings[label[1][0]] == "app")
        stack = unmarked(places[each] for each in reversed(packed(sample[1])))
        for column, value in zip(columns, packed(sample[2])):
            yield (column, os.path.basename(app), stack), value


@needs_historian
class Sequences(Case):
    def begin(self, seed):
        shutil.rmtree(self.dir)
        self.dir.mkdir()
        self.rng = random.Random(seed)
        self.sessions = collections.defaultdict(list)
        self.uptime, self.wall = HOUR, 19000 * DAY + self.rng.randrange(DAY)

    @property
    def current(self):
        return self.sessions["current"]

    def amount(self):
        """Mostly small, and now and then beyond 32 bits."""
        return self.rng.randrange(1, 2**self.rng.choice((1, 2, 4, 4, 8, 8, 17, 34)) + 1)

    def stack(self, images):
        depth = self.rng.choice((1, 1, 2, 3, 4, 30))
        return tuple((image, f"{image}_{self.rng.randrange(NR_FUNCTIONS)}")
                     for image in self.rng.choices(images, k=depth))

    def pass_time(self):
        """Gives a sync's window. Before it there may be a stop, a reboot or a step of the clock."""
        rng = self.rng
        gap = rng.choices((0, rng.randrange(2 * HOUR), rng.randrange(10 * DAY)), (16, 3, 1))[0]
        self.uptime = rng.choices((self.uptime + gap, rng.randrange(HOUR)), (30, 1))[0]
        self.wall += gap + rng.choices((0, rng.randrange(-DAY, DAY)), (30, 1))[0]
        start, length = self.uptime, rng.choice((1, 5, 5, 5, 20, 60, 600)) * SECOND
        self.uptime += length
        self.wall += length
        return start, self.uptime, self.wall

    def made_sync(self, has_spans):
        """Notes one in the model, and gives historian's lines for it."""
        rng, sync, lines = self.rng, Sync([], []), []
        for _ in range(rng.choice((0, 1, 3, 12)) if self.current else 1):
            samples = self.amount()
            weight = rng.choice((samples * PERIOD, samples, samples * PERIOD + self.amount()))
            count = Count(rng.choice(KEPT_EVENTS), rng.choice(APPS), self.stack("abc"), samples,
                          weight)
            sync.counts.append(count)
            lines.append(f"count {count.event} /made/{count.app} {samples} {weight} " + " ".join(
                f"/made/{image} {function[2:]}" for image, function in count.stack))
        for _ in range(rng.choice((0, 0, 1, 3))):
            sync.losses.append(Loss(rng.choice(KEPT_EVENTS), rng.choice(SAMPLE_LOSSES),
                                    self.amount()))
            lines.append("lose {} {} {}".format(sync.losses[-1].event,
                                                sync.losses[-1].cause.replace(" ", "_"),
                                                sync.losses[-1].count))
        self.current.append(sync)
        return [*lines, *["spans 300"] * has_spans, "sync {} {} {}".format(*self.pass_time())]

    def keep_history(self, lines):
        self.call(HISTORIAN, STORE, input="".join(f"{line}\n" for line in lines))

    def made_recording(self):
        """Writes a perf.data, and gives what it holds."""
        rng, sync = self.rng, Sync([], [])
        events = [pd.Event(name, id=11 + number, config=3 * number, fields=pd.USUAL | pd.CALLCHAIN)
                  for number, name in enumerate(RECORDED_EVENTS)]
        made = pd.Recording(*events, order=rng.choice("<>"))
        bases, records, time = {}, [], 1
        for pid, app in enumerate(APPS, 100):
            records.append(made.comm(pid, app))
            for place, image in enumerate((app, "x", "y"), 1):
                bases[app, image] = place << 24 | rng.randrange(256) << 16
                path, build_id, _ = binary(image)
                records.append(made.mmap2(pid, path, bases[app, image], 1 << 16, build_id=build_id,
                                          file=(8, 1, hash(image) % 2**32)))
        for _ in range(rng.choice((1, 10, 100))):
            time += rng.choice((1, 1000, SECOND, 50 * SECOND))
            event, app = rng.choice(events), rng.choice(APPS)
            count = Count(event.name, app, self.stack((app, "x", "y")), 1, self.amount())
            chain = [bases[app, image] + binary(image)[2][function] + rng.randrange(1, FUNCTION_SIZE)
                     for image, function in reversed(count.stack)]
            sync.counts.append(count)
            records.append(made.sample(100 + APPS.index(app), chain[0], time, event, count.weight,
                                       chain=(pd.CONTEXT_USER, *chain)))
            if rng.random() < 0.1:
                sync.losses.append(Loss(event.name, "buffer overflow", self.amount()))
                records.append(pd.Recording(event, order=made.order).lost(sync.losses[-1].count,
                                                                          time))
            records += [made.round()] * (rng.random() < 0.2)
        if rng.random() < 0.3:
            records = made.compressed(records, rng.randrange(100, 5000))
        (self.dir / "perf.data").write_bytes(rng.choice((made.file, made.pipe))(records))
        self.wall += time
        os.utime(self.dir / "perf.data", ns=(self.wall, self.wall))
        return sync

    def replace_current(self, session):
        if self.current:
            self.sessions["previous"] = self.current
        self.sessions["current"] = session

    def step_sync(self):
        """One run of the daemon's writer, with compactions between its syncs."""
        lines, has_spans = [], self.rng.random() < 0.3
        for _ in range(self.rng.choice((1, 3, 10, 40))):
            lines += self.made_sync(has_spans)
            lines += [f"compact {self.wall}"] * (self.rng.random() < 0.1)
        self.keep_history(lines)

    def step_compact(self):
        self.wall += self.rng.choice((0, 3 * HOUR, 2 * DAY, 9 * DAY))
        self.keep_history([*self.made_sync(False), f"compact {self.wall}"])

    def step_import(self):
        self.replace_current([self.made_recording()])
        self.call("opimport", *self.rng.choice(([], ["-t"], ["-c"])), "perf.data")

    def step_append(self):
        self.current.append(self.made_recording())
        self.call(*self.rng.choice((("opimport", "--append", "perf.data"), (
            "oprofiled", f"--session-dir={STORE}", "--replay=perf.data"))))

    def step_save(self):
        name = f"saved{len(self.sessions)}"
        self.call("opcontrol", f"--session-dir={STORE}", f"--save={name}")
        self.sessions[name] = self.sessions.pop("current")
        self.step_sync()

    def step_archive(self):
        """History goes on from the archive's copy, which may be of one event or program."""
        some = self.rng.choice(counts_of(self.current))
        spec, wants_event, wants_app = self.rng.choice((
            *[((), None, None)] * 2, ([f"event:{some.event}"], some.event, None),
            ([f"image:{some.app}"], None, some.app)))
        copy = [Sync([count for count in sync.counts
                      if wants_event in (None, count.event) and wants_app in (None, count.app)],
                     [loss for loss in sync.losses if wants_event in (None, loss.event)])
                for sync in self.current]
        name = "archive" + self.rng.choice(("", ".tar", ".tar.gz", ".tar.zst"))
        self.call("oparchive", "-o", name, *spec)
        self.check(copy, f"archive:./{name}")
        if name == "archive":
            shutil.rmtree(self.dir / STORE / "samples/current")
            shutil.copytree(self.dir / name / "var/lib/oprofile/samples/current",
                            self.dir / STORE / "samples/current")
            self.sessions["current"] = copy

    def step_through_oprofile(self):
        """Its files keep the samples of each address, and no losses or weights."""
        wanted = sums(((count.event, count.app, count.stack[-1][0]), count.samples)
                      for count in counts_of(self.current))
        self.call("oparchive", "--format=oprofile", "-o", "old")
        self.call("opimport", "-d", "back", "old")
        for source in "archive:./old", "--session-dir=back":
            self.assert_same(sums(((row["event"], *map(os.path.basename, (row["app"], row["image"]))),
                                   row["samples"]) for row in self.report(source)["rows"]), wanted)

    def step_through_spproto(self):
        """It has a record for each sample, so this takes a recording's."""
        counts = [count for count in counts_of(self.current) if count.event == RECORDED_EVENTS[0]]
        if not counts:
            return
        notices = self.call("opreport", f"event:{RECORDED_EVENTS[0]}", "--format=spproto", "-o",
                            "stream").stderr
        images = ",".join(re.findall(r"image=[^\s,]+", notices))
        self.call("opimport", "-d", "back", "-x", f"spproto:{images}", "stream")
        self.assert_same(sums((row["symbol"], row["samples"])
                              for row in self.report("-l", "--session-dir=back")["rows"]),
                         sums((count.stack[-1][1], count.samples) for count in counts))

    def step_drop(self):
        """Over its budget, a session loses whole syncs from its start, and nothing else."""
        size = sum(path.stat().st_size for path in (self.dir / STORE).glob("samples/current/*"))
        budget = self.rng.choice(((int(size * self.rng.uniform(0.3, 1)), UNLIMITED),
                                  (UNLIMITED, self.rng.randrange(HOUR, 10 * DAY))))
        lines = ["budget {} {}".format(*budget)]
        while len(lines) == 1 or not self.current[-1].counts:
            lines += self.made_sync(False)
        self.keep_history([*lines, f"compact {self.wall}"])
        left = sum(event["samples"] + event["lost"] for event in self.report()["events"])
        while len(self.current) > 1 and left < sum(count.samples for count in counts_of(
                self.current)) + sum(loss.count for loss in losses_of(self.current)):
            del self.current[0]

    def assert_same(self, reported, modelled):
        wrong = [f"{key}: {reported.get(key)} reported, {modelled.get(key)} put in"
                 for key in {**reported, **modelled} if reported.get(key) != modelled.get(key)]
        if wrong:
            self.fail("\n".join(wrong[:10]))

    def check_totals(self, session, *source):
        counts, losses = counts_of(session), losses_of(session)
        report = self.report("-l", *source)
        self.assertEqual(report["damage"], [])
        self.assert_same(sums((each["name"], each["samples"] + each["lost"])
                              for each in report["events"]),
                         sums([*((count.event, count.samples) for count in counts),
                               *((loss.event, loss.count) for loss in losses)]))
        self.assert_same(sums(((each["event"], each["cause"]), each["count"])
                              for each in report["losses"]),
                         sums(((loss.event, loss.cause), loss.count) for loss in losses))
        self.assert_same(costs((each["name"], each["samples"], each["weight"])
                               for each in report["events"]),
                         costs((count.event, count.samples, count.weight) for count in counts))
        self.assert_same(costs(((row["event"], os.path.basename(row["app"]),
                                 os.path.basename(row["image"]), row["symbol"]),
                                row["samples"], row["weight"]) for row in report["rows"]),
                         costs(((count.event, count.app, *count.stack[-1]), count.samples,
                                count.weight) for count in counts))

    def check_pprof(self, counts, *source):
        self.call("opreport", "-o", "a.pb.gz", *source)
        self.assert_same(sums(read_pprof((self.dir / "a.pb.gz").read_bytes())), sums(
            ((count.event.replace("-", "_") + suffix, count.app, names(count.stack)), value)
            for count in counts
            for suffix, value in (("", count.weight), ("_samples", count.samples))))

    def check_speedscope(self, counts, *source):
        data = json.loads(self.call("opreport", "--format=speedscope", *source).stdout)
        frames = [frame["name"] for frame in data["shared"]["frames"]]
        self.assert_same(sums(((profile["name"], *unmarked(frames[each] for each in stack)), weight)
                              for profile in data["profiles"]
                              for stack, weight in zip(profile["samples"], profile["weights"])),
                         sums(((count.event, count.app, *names(count.stack)), count.weight)
                              for count in counts))

    def check_folded(self, counts, *source):
        event = self.rng.choice(counts).event
        lines = self.call("opreport", "--format=folded", f"event:{event}", *source).stdout
        self.assert_same(sums((unmarked(stack.split(";")), int(weight))
                              for stack, weight in map(str.split, lines.splitlines())),
                         sums(((count.app, *names(count.stack)), count.weight)
                              for count in counts if count.event == event))

    def check_calls(self, counts, *source):
        """A sample counts once in each function and call that its stack has, however often."""
        rows = list(csv.DictReader(
            self.call("opreport", "-c", "--format=csv", *source).stdout.splitlines()))
        for relation, parts in (("total", lambda stack: {(each, "") for each in stack}),
                                ("callee", lambda stack: set(zip(stack, stack[1:])))):
            self.assert_same(costs(((row["event"], row["symbol"], row["other_symbol"]),
                                    int(row["samples"]), int(row["weight"]))
                                   for row in rows
                                   if row["relation"] == relation and row["symbol"] != MARK),
                             costs(((count.event, *part), count.samples, count.weight)
                                   for count in counts for part in parts(names(count.stack))))

    def check(self, session, *source):
        self.check_totals(session, *source)
        self.rng.choice((self.check_pprof, self.check_speedscope, self.check_folded,
                         self.check_calls))(counts_of(session), *source)

    def follow(self, taken):
        odds = {self.step_sync: 6, self.step_compact: 4, self.step_import: 1, self.step_append: 3,
                self.step_save: 1, self.step_archive: 3, self.step_through_oprofile: 1,
                self.step_through_spproto: 1, self.step_drop: 1}
        for step in (self.step_sync, *self.rng.choices(list(odds), odds.values(), k=NR_STEPS)):
            taken.append(step.__name__.removeprefix("step_"))
            step()
            self.check(self.current)
        for name, session in self.sessions.items():
            self.check(session, f"session:{name}")
        self.check(sum(self.sessions.values(), []), "session:*")

    def test_samples_in_are_samples_reported_and_losses_counted(self):
        for seed in range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1):
            with self.subTest(OPSCOPE_SEEDS=seed):
                taken = []
                self.begin(seed)
                try:
                    self.follow(taken)
                except AssertionError as error:
                    raise AssertionError(f"seed {seed}, after {' '.join(taken)}") from error
