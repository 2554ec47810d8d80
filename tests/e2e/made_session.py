"""Writes sessions of known content at any dates, from the description in doc/format.md."""
import collections
import ctypes
import dataclasses
import pathlib
import struct
import time

SECOND = 10**9
ALL = 2**32 - 1
WEIGHT = 1000
CUT = b"[truncated]"

_hash = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
_hash.argtypes, _hash.restype = (ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64), ctypes.c_uint64


@dataclasses.dataclass
class Commit:
    """counts maps (app, stack) to samples. A stack is a tuple of names, outermost first."""
    first: int
    last: int
    start: int  # seconds of the wall clock
    end: int
    counts: collections.Counter
    lost: int = 0
    net_period: int = 0  # if set, counts are signed changes of the net event "live"
    image: tuple = (0, b"/lib/code.so")  # kind and path, then build-id and digest if it has them


def merged(commits):
    """What compaction makes of them."""
    return Commit(commits[0].first, commits[-1].last, commits[0].start, commits[-1].end,
                  sum((each.counts for each in commits), collections.Counter()),
                  sum(each.lost for each in commits))


def uints(*values):
    out = bytearray()
    for value in values:
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def steps(values):
    moves = (value - last for last, value in zip([0, *values], values))
    return uints(*(2 * move if move >= 0 else -2 * move - 1 for move in moves))


def texts(items):
    return b"".join(uints(len(item)) + item for item in items)


def records(rows):
    return uints(len(rows), len(rows[0]) if rows else 1, *(cell for row in rows for cell in row))


def summed(head, payload):
    return head + struct.pack("<Q", _hash(payload, len(payload), _hash(head, 32, 0))) + payload


def block(kind, commit, payload):
    head = b"opdb" + struct.pack("<4B2I2Q", 1, kind, 0, 0, len(payload), len(payload),
                                 commit.start * SECOND, commit.end * SECOND)
    return summed(head, payload)


def numbering(first):
    numbers = collections.defaultdict(lambda: first + len(numbers))
    return numbers


_places = numbering(0)  # a name keeps its offset, as the binary is the same in every commit


def append(files, session, commit):
    """Each commit is an epoch, with all its code in one image."""
    strings, apps, frames = numbering(1), numbering(0), numbering(1)
    symbols = {name: _places[name] for _, stack in commit.counts for name in stack}
    names = sorted(symbols, key=symbols.get)
    ends = [0, *(16 * symbols[name] + 16 for name in names)]
    rows = []
    for (app, stack), samples in commit.counts.items():
        callers = 0
        for name in stack[:-1]:
            callers = frames[(callers, 1, 5) if name == CUT else (callers, 0, 16 * symbols[name])]
        rows.append((apps[app], callers, 16 * symbols[stack[-1]], samples))
    contexts, callers, offsets, samples = zip(*rows)
    event, excess = (b"cpu-clock", b"ns", 6, WEIGHT), bytes(len(rows))
    if commit.net_period:
        event = (b"live", b"bytes", 36, commit.net_period)
        samples, excess = [0] * len(rows), b"".join(steps([change]) for change in samples)
    payloads = {
        "counts": (2, sum(samples), uints(len(rows), WEIGHT) + steps(contexts) + steps(callers)
                   + steps(offsets) + uints(*samples) + excess),
        "stacks": (3, len(frames), uints(1, len(frames), *(n - f[0] for f, n in frames.items()),
                                         *(f[1] for f in frames), *(f[2] for f in frames))),
        "names": (4, len(symbols), uints(len(names)) + b"".join(
            uints(0, 0, 2 * (16 * symbols[name] - end), 16, 0) for name, end in zip(names, ends))
            + texts(names)),
    }
    extents = []
    for name, (kind, items, payload) in payloads.items():
        data = block(kind, commit, payload)
        extents.append((kind, strings[pathlib.Path(files[name].name).name.encode()], 0, 0,
                        files[name].tell(), len(data), items))
        files[name].write(data)
        files[name].flush()
    image = (commit.image[0], *(strings[text] for text in commit.image[1:]), 0, 0, 0)[:5]
    parts = ([image, (6, strings[CUT], 0, 0, 0)],
             [(strings[event[0]], 0, strings[event[1]], 0, 0, *event[2:])],
             [(strings[app], 0, strings[b"/made.slice"], ALL, ALL, ALL) for app in apps])
    losses = [(1, strings[b"buffer overflow"], commit.lost)] if commit.lost else []
    files["journal"].write(block(1, commit, b"".join((
        uints(commit.first + 1, 0, commit.end * SECOND, 1, len(strings)), texts(strings),
        uints(len(parts)), *(uints(0) + records(part) for part in parts), records(extents),
        records(losses), uints(commit.first, commit.last - commit.first, 0, 0, session)))))


def write(session_dir, commits, session=77, name="current", mode="wb", sealed=False):
    folder = pathlib.Path(session_dir, "samples", name)
    folder.mkdir(parents=True, exist_ok=True)
    part, suffix = "journal", ""
    if sealed:
        times = "-".join(time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(each))
                         for each in (commits[0].start, commits[-1].end))
        part = f"{times}.{commits[0].first}-{commits[-1].last}.{session:016x}.0.0s.journal"
        suffix = f"@{commits[0].first}"
    with (open(folder / f"counts{suffix}", mode) as counts,
          open(folder / f"stacks{suffix}", mode) as stacks,
          open(folder / f"names{suffix}", mode) as names, open(folder / part, mode) as journal):
        for commit in commits:
            append({"counts": counts, "stacks": stacks, "names": names, "journal": journal},
                   session, commit)
