"""Writes perf.data files that no machine at hand would: other byte orders, layouts and machines."""
import dataclasses
import struct

(IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK, REGS_USER,
 STACK_USER, WEIGHT, DATA_SRC, IDENTIFIER, TRANSACTION, REGS_INTR, PHYS_ADDR, AUX, CGROUP,
 DATA_PAGE_SIZE, CODE_PAGE_SIZE, WEIGHT_STRUCT) = (1 << bit for bit in range(25))
USUAL = IP | TID | TIME | IDENTIFIER | PERIOD
EVERY_FIELD = (1 << 24) - 1  # the two kinds of weight exclude each other
READ_ENABLED, READ_RUNNING, READ_ID, READ_GROUP, READ_LOST = (1 << bit for bit in range(5))
BRANCH_HW_INDEX, BRANCH_COUNTERS = 1 << 17, 1 << 19
KERNEL, USER = 1, 2
CONTEXT_KERNEL, CONTEXT_USER = 2**64 - 128, 2**64 - 512
MAGIC = 0x32454C4946524550
FILLER = 0x0123456789ABCDEF  # in fields that are only to be stepped over


def padded(data, unit=8):
    return data + bytes(-len(data) % unit)


def text(name):
    return padded(str(name).encode() + b"\0")


def zstd_frame(data, block=1000):
    """A zstd stream of stored blocks which, like perf's, is never ended."""
    blocks = (data[at:at + block] for at in range(0, len(data), block))
    return b"\x28\xb5\x2f\xfd\x00\x58" + b"".join(
        (len(each) << 3).to_bytes(3, "little") + each for each in blocks)


@dataclasses.dataclass
class Event:
    name: str = "cycles"
    id: int = 11
    config: int = 0
    type: int = 0
    fields: int = USUAL
    read_format: int = 0
    period: int = 1000
    branch_type: int = 0
    regs: int = 0b111
    precise: bool = False


class Recording:
    """Its methods give records; file() and pipe() wrap a list of them."""

    def __init__(self, *events, order="<", long_size=8, arch="x86_64", attr_size=128,
                 host="elsewhere", release="5.4.0"):
        self.events = events or (Event(),)
        self.order, self.long_size, self.attr_size = order, long_size, attr_size
        self.texts = {3: host, 4: release, 6: arch}
        self.build_ids = {}

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def words(self, *values):
        return self.pack(f"{len(values)}Q", *values)

    def record(self, kind, body=b"", misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def attr(self, event):
        flags = sum(1 << (bit if self.order == "<" else 63 - bit)
                    for bit in (8, 9, 18, *(15, 16) * event.precise))  # mmap, comm, sample_id_all, precise_ip
        whole = self.pack("II5QII4QIiQ", event.type, self.attr_size, event.config, event.period,
                          event.fields, event.read_format, flags, 0, 0, 0, 0, event.branch_type,
                          event.regs if event.fields & REGS_USER else 0, 64, 0,
                          event.regs if event.fields & REGS_INTR else 0)
        return whole.ljust(self.attr_size, b"\0")[:self.attr_size]

    def tracking(self, kind, body, pid, time, misc=USER):
        event = self.events[0]
        trailer = ((TID, self.pack("II", pid, pid)), (TIME, self.words(time)),
                   (ID, self.words(event.id)), (STREAM_ID, self.words(event.id)),
                   (CPU, self.pack("II", 0, 0)), (IDENTIFIER, self.words(event.id)))
        return self.record(kind, body + b"".join(data for field, data in trailer
                                                 if event.fields & field), misc)

    def comm(self, pid, name, time=0):
        return self.tracking(3, self.pack("II", pid, pid) + text(name), pid, time, 1 << 13)

    def fork(self, pid, parent, time):
        return self.tracking(7, self.pack("4IQ", pid, parent, pid, parent, time), pid, time)

    def exit(self, pid, time):
        return self.tracking(4, self.pack("4IQ", pid, 1, pid, 1, time), pid, time)

    def lost(self, count, time):
        return self.tracking(2, self.words(self.events[0].id, count), 0, time)

    def lost_total(self, count):
        return self.tracking(13, self.words(count), 0, 0)

    def mmap(self, pid, path, start, size, offset=0, time=0, misc=USER):
        body = self.pack("II3Q", pid, pid, start, size, offset) + text(path)
        return self.tracking(1, body, pid, time, misc)

    def mmap2(self, pid, path, start, size, offset=0, time=0, file=(8, 1, 77), build_id=None):
        identity = (self.pack("B3x20s", len(build_id), build_id) if build_id
                    else self.pack("IIQQ", *file, 0))
        body = self.pack("II3Q", pid, pid, start, size, offset) + identity + self.pack("II", 5, 2)
        return self.tracking(10, body + text(path), pid, time, USER | (1 << 14 if build_id else 0))

    def kernel(self, start, size=16 << 20):
        return self.mmap(2**32 - 1, "[kernel.kallsyms]_text", start, size, start, misc=KERNEL)

    def ksymbol(self, name, start, size, time):
        return self.tracking(17, self.pack("QIHH", start, size, 1, 0) + text(name), 0, time, 0)

    def round(self):
        return self.record(68)

    def counters(self, event, counts):
        form = event.read_format
        times = [FILLER for field in (READ_ENABLED, READ_RUNNING) if form & field]

        def tail(member):
            return [member.id] * bool(form & READ_ID) + [0] * bool(form & READ_LOST)

        if not form & READ_GROUP:
            return self.words(counts[0], *times, *tail(event))
        return self.words(len(counts), *times, *(word for count, member in zip(counts, self.events)
                                                 for word in (count, *tail(member))))

    def sample(self, pid, ip, time, event=None, period=1000, mode=USER, chain=(), counts=(0,)):
        event = event or self.events[0]
        regs = self.words(1 if self.long_size == 4 else 2, *[ip] * bin(event.regs).count("1"))
        branches = ([2] + [0] * bool(event.branch_type & BRANCH_HW_INDEX) + [ip, ip, 0] * 2 +
                    [FILLER] * 2 * bool(event.branch_type & BRANCH_COUNTERS))
        filler = self.words(FILLER)
        parts = (
            (IDENTIFIER, self.words(event.id)), (IP, self.words(ip)),
            (TID, self.pack("II", pid, pid)), (TIME, self.words(time)), (ADDR, filler),
            (ID, self.words(event.id)), (STREAM_ID, filler), (CPU, self.pack("II", 1, 0)),
            (PERIOD, self.words(period)), (READ, self.counters(event, counts)),
            (CALLCHAIN, self.words(len(chain), *chain)), (RAW, self.pack("I", 12) + b"twelve bytes"),
            (BRANCH_STACK, self.words(*branches)), (REGS_USER, regs),
            (STACK_USER, self.words(64, *[0] * 8, 16)), (WEIGHT | WEIGHT_STRUCT, filler),
            (DATA_SRC, filler), (TRANSACTION, filler), (REGS_INTR, regs), (PHYS_ADDR, filler),
            (CGROUP, filler), (DATA_PAGE_SIZE, filler), (CODE_PAGE_SIZE, filler),
            (AUX, self.words(8, FILLER)))
        return self.record(9, b"".join(data for field, data in parts if event.fields & field), mode)

    def compressed(self, records, piece, kind=81):
        stream = zstd_frame(b"".join(records))
        pieces = (stream[at:at + piece] for at in range(0, len(stream), piece))
        return [self.record(kind, each if kind == 81 else self.words(len(each)) + padded(each))
                for each in pieces]

    def string(self, value):
        data = padded(value.encode() + b"\0", 64)
        return self.pack("I", len(data)) + data

    def features(self):
        found = {number: self.string(value) for number, value in self.texts.items()}
        if self.build_ids:
            found[2] = b"".join(
                self.record(0, self.pack("i20sB3x", -1, build_id, len(build_id)) + text(path),
                            1 << 15 | (KERNEL if str(path).startswith("[kernel") else USER))
                for path, build_id in self.build_ids.items())
        found[12] = self.pack("II", len(self.events), self.attr_size) + b"".join(
            self.attr(event) + self.pack("I", 1) + self.string(event.name) + self.words(event.id)
            for event in self.events)
        return dict(sorted(found.items()))

    def data_offset(self):
        return 104 + len(self.events) * (8 + self.attr_size + 16)

    def file(self, records):
        data, features = b"".join(records), self.features()
        ids = self.words(*(event.id for event in self.events))
        attrs = b"".join(self.attr(event) + self.words(104 + 8 * index, 8)
                         for index, event in enumerate(self.events))
        bits = self.pack("Q" if self.long_size == 8 else "I", sum(1 << bit for bit in features))
        header = self.words(MAGIC, 104, self.attr_size + 16, 104 + len(ids), len(attrs),
                            self.data_offset(), len(data), 0, 0) + bits.ljust(32, b"\0")
        table, at = b"", self.data_offset() + len(data) + 16 * len(features)
        for feature in features.values():
            table += self.words(at, len(feature))
            at += len(feature)
        return header + ids + attrs + data + table + b"".join(features.values())

    def pipe(self, records):
        attrs = [self.record(64, self.attr(event) + self.words(event.id)) for event in self.events]
        features = [self.record(80, self.words(number) + data)
                    for number, data in self.features().items()]
        return self.words(MAGIC, 16) + b"".join(attrs + features + list(records))
