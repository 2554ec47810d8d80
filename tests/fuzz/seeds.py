"""Writes the seeds that are not text, as FOLDER/TARGET/NAME: seeds.py OPIMPORT FOLDER.

The formats come from the end-to-end tests' writers. FOLDER/sessions is what options.c reports on.
"""
import ctypes
import gzip
import io
import lzma
import pathlib
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile

TESTS = pathlib.Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS / "e2e"))

import make_ibs_perf_data as ibs
import made_session
import oprofile_files
import perfdata
import rocprof_files
import spproto_files as sp
from made_session import uints

ZSTD = ctypes.CDLL("libzstd.so.1")
KERNEL_TEXT = 0xffffffff81000000
SLACK = 24  # after a payload, so that a number in it can grow and the block keep its size


def words(*values, code="Q", order="<"):
    return struct.pack(f"{order}{len(values)}{code}", *values)


def sized(data):
    return uints(len(data)) + data


def files(named):
    """As fuzz_write_files() takes them."""
    return b"".join(b"\n--file %s\n%s" % (str(name).encode(), data) for name, data in named.items())


def contents(folder):
    return {path.relative_to(folder): path.read_bytes()
            for path in sorted(folder.rglob("*")) if path.is_file()}


# Recordings


def plain_records(made):
    chain = (perfdata.CONTEXT_KERNEL, KERNEL_TEXT + 16, perfdata.CONTEXT_USER, 0x1010, 0x5020)
    return [made.comm(5, "app"), made.mmap2(5, "/no/app", 0x1000, 0x2000, build_id=b"abcd" * 5),
            made.mmap(5, "//anon", 0x5000, 0x1000, time=5), made.ksymbol("bpf_a", 1 << 63, 64, 6),
            made.tracking(19, made.words(perfdata.FILLER) + perfdata.text("/a.slice/b.service"), 5, 7),
            made.sample(5, 0x1010, 10, chain=chain[2:], counts=(7, 9)), made.fork(6, 5, 20),
            made.sample(6, KERNEL_TEXT + 16, 40, mode=perfdata.KERNEL, chain=chain, counts=(9, 20)),
            made.round(), made.sample(6, 0x5020, 30, made.events[-1]), made.lost(3, 50),
            made.exit(6, 90 * 10**9), made.lost_total(3)]


class Scheduled(perfdata.Recording):
    """Every tracepoint has the same fields."""
    POINTS = ("sched:sched_switch", "sched:sched_waking", "syscalls:sys_enter_futex",
              "syscalls:sys_exit_futex")
    FIELDS = (("u8 common_flags", 0, 1), ("int common_pid", 1, 1), ("int prev_pid", 2, 1),
              ("int pid", 2, 1), ("long prev_state", 3, 1), ("int op", 3, 1),
              ("int next_pid", 4, 4), ("u32 * uaddr", 4, 4), ("char prev_comm[4]", 8, 4))

    def __init__(self, switch_records):
        fields = perfdata.USUAL | perfdata.RAW | perfdata.CPU | perfdata.CALLCHAIN
        super().__init__(*(perfdata.Event(name, id, id, 2, fields, period=1)
                           for id, name in enumerate(self.POINTS, 1)),
                         perfdata.Event("cpu-clock", 9, 0, 1, fields), attr_size=64)
        self.switch_records = switch_records

    def attr(self, event):
        attr = bytearray(super().attr(event))
        attr[43] |= self.switch_records << 2  # context_switch
        return bytes(attr)

    def features(self):
        def file(text):
            return self.words(len(text)) + text.encode()

        layout = "".join(f"\tfield:{name};\toffset:{at};\tsize:{size};\n"
                         for name, at, size in self.FIELDS)
        systems = (system.encode() + b"\0" + self.pack("I", 1) +
                   file(f'name: {name}\nID: {id}\n{layout}print fmt: {{ 1, "S" }}, {{ 16, "X" }}')
                   for id, (system, name) in enumerate((each.split(":") for each in self.POINTS), 1))
        return {1: b"\x17\x08\x44tracing0.6\0" + self.pack("BBI", 0, 8, 4096) +
                (b"header\0" + file("")) * 2 + self.pack("II", 0, len(self.POINTS)) + b"".join(systems),
                **super().features()}

    def run(self, as_pipe=False):
        records = [self.comm(5, "five"), self.comm(6, "six")]
        steps = ((0, 0, 0, 0, 5), (4, 5, 0, 0, 0), (2, 5, 0, 0, 64), (0, 5, 5, 1, 6),
                 (1, 6, 5, 0, 0), (0, 6, 6, 0, 5), (3, 5, 0, 0, 0), (0, 5, 5, 16, 6))
        for step, (event, pid, subject, detail, following) in enumerate(steps, 1):
            time, raw = step * 10**6, self.pack("4BI4s", 0, pid, subject, detail, following, b"app")
            records.append(self.sample(pid, 0x1010, time, self.events[event], chain=(0x1010, 0x2020))
                           .replace(b"twelve bytes", raw))
            if self.switch_records and not event:
                records += [self.tracking(14, b"", pid, time + 1, 1 << 13),
                            self.tracking(14, b"", following, time + 2, 0)]
        records.append(self.lost(2, 10**7))
        if not as_pipe:
            return self.file(records)
        tracing = perfdata.padded(self.features()[1])
        return self.pipe([self.record(66, self.pack("II", len(tracing), 0)) + tracing, *records])


def ibs_recording(family, model, count):
    arguments = ibs.argument_parser().parse_args(["-o", ""])
    cpu = ibs.Cpu(family, model, ibs.default_caps(family, model))
    generator = ibs.Generator(cpu, arguments, 0x401000, 0x401040)
    samples = [generator.fetch(), generator.fetch(), *(generator.op() for _ in range(count))]
    return ibs.perf_data(cpu, samples, ibs.Mapping("/no/app", 0x401000, 4096, 0, 0, 0), arguments)


def perf_seeds():
    stacks = perfdata.USUAL | perfdata.CALLCHAIN
    usual = perfdata.Recording(perfdata.Event(fields=stacks))
    big = perfdata.Recording(perfdata.Event(fields=stacks), order=">", long_size=4, arch="ppc")
    every = dict(fields=perfdata.EVERY_FIELD, read_format=31, regs=0xff0fff,
                 branch_type=perfdata.BRANCH_HW_INDEX)
    group = perfdata.Recording(perfdata.Event(**every), perfdata.Event("instructions", 12, 1, **every))
    big.build_ids = {"/no/app": b"abcd" * 5}
    updates = [usual.record(78, usual.words(2, 11) + perfdata.text("renamed")),
               usual.record(67, usual.pack("i24s", -1, b"abcd" * 5) + perfdata.text("/no/lib"), 2),
               usual.record(71, usual.words(8, 0, 0, 0, 0)) + bytes(8)]
    return {
        "big-endian": big.file(plain_records(big)),
        "pipe": usual.pipe(updates + plain_records(usual)),
        "kernel": usual.file([usual.kernel(KERNEL_TEXT), *plain_records(usual)]),
        "compressed": usual.pipe(usual.compressed(plain_records(usual), 200, 83)),
        "every-field": group.file(plain_records(group)),
        "tracepoints": Scheduled(False).run(),
        "switches": Scheduled(True).run(as_pipe=True),
        "ibs-zen2": ibs_recording(0x17, 0x31, 6),
        "ibs-zen5": ibs_recording(0x1a, 0x02, 12),
    }


def perf_folder():
    made = perfdata.Recording(perfdata.Event(fields=perfdata.USUAL | perfdata.CALLCHAIN))
    records = plain_records(made)
    return files({"data": made.file(records[:2]), "data.0": b"".join(records[2::2]),
                  "data.1": b"".join(records[3::2])})


def spproto_seeds():
    nameless = sp.CALIBRATION + sp.process(b"") + sp.thread(7, b"") + sp.CPU0
    return {"bare": b"".join(sp.capture()),
            "packets": b"".join(map(sp.packet, [sp.capture(4)[0], sp.notification(sp.END)])),
            "narrow-pieces": b"".join(sp.capture(4, 50)),
            "empty-name-in-a-lane": sp.notification(sp.THREADS, nameless) + sp.notification(sp.END)}


def rocprof_seeds(scratch):
    small = "PRAGMA page_size = 512; VACUUM;"
    rocprof_files.rocpd(scratch / "1_results.db", small)
    rocprof_files.v1_database(scratch / "results.db", "OPS", small)
    kernels = rocprof_files.to_csv(rocprof_files.tables()["kernel_trace.csv"])
    return {"database": files({"1_results.db": (scratch / "1_results.db").read_bytes()}),
            "v1-database": files({"results.db": (scratch / "results.db").read_bytes()}),
            "gzip": files({"1_kernel_trace.csv.gz": gzip.compress(kernels.encode(), mtime=0)}),
            "utf-16": files({"1_kernel_trace.csv": kernels.encode("utf-16")})}


def oprofile_file(machine, **fields):
    """With four slots, which is the most of its size."""
    whole = oprofile_files.sample_file([(0x1010, 3), (0x20 << 32 | 0x30, 2**32 - 1)], machine, **fields)
    nodes = machine.size + 32
    return (whole[:machine.size] + words(4, code="I", order=machine.order) +
            whole[machine.size + 4:nodes + 4 * 16] + bytes(4 * 4))


def oprofile_seeds():
    app, event = "samples/current/{root}/no/app/{dep}", "CYCLES.1000.0.all.all.all"
    return {name: files({
        "abi": oprofile_files.abi(machine).encode(),
        "samples/current/stats/event_lost_overflow": b"3\n",
        f"{app}/{{anon:anon}}/7.0x1000.0x2000/{event}": oprofile_file(machine, anon_start=0x1000),
        f"{app}/{{anon:anon}}/7.jo": binary_seeds()["symbols"],
        f"{app}/{{kern}}/no-vmlinux/CYCLES.1000.0.7.8.0": oprofile_file(machine, is_kernel=1),
        f"{app}/{{root}}/no/app/{event}": oprofile_file(machine),
        f"{app}/{{root}}/no/app/{{cg}}/{{root}}/no/app/{event}": oprofile_file(machine),
    }) for name, machine in (("native", oprofile_files.NATIVE), ("big", oprofile_files.BIG_LEGACY))}


def abi_seeds():
    return {name: oprofile_files.abi(machine).encode() + b"\n%\n" + oprofile_file(machine)
            for name, machine in (("big", oprofile_files.BIG_LEGACY), ("i386", oprofile_files.I386))}


# Sessions


def get_uints(stream, count):
    values = []
    for _ in range(count):
        value = shift = 0
        while (byte := stream.read(1)[0]) > 127:
            value, shift = value | (byte & 127) << shift, shift + 7
        values.append(value | byte << shift)
    return values


def blocks(data):
    """Each one's offset, header and payload, marked as stored and unpacked."""
    at = 0
    while at < len(data):
        stored, size = struct.unpack_from("<II", data, at + 8)
        payload = data[at + 40:at + 40 + stored]
        if data[at + 6]:
            room = ctypes.create_string_buffer(size)
            ZSTD.ZSTD_decompress(room, ctypes.c_size_t(size), payload, ctypes.c_size_t(stored))
            payload = room.raw
        yield at, data[at:at + 6] + b"\0" + data[at + 7:at + 40], payload
        at += 40 + stored


def move_extents(commit, strings, place):
    """Gives the commit with each extent where place(file, offset) says."""
    stream = io.BytesIO(commit)
    first, count = get_uints(stream, 5)[3:]
    for id in range(first, first + count):
        strings[id] = stream.read(*get_uints(stream, 1)).decode()
    for _ in range(*get_uints(stream, 1)):
        _, count, width = get_uints(stream, 3)
        get_uints(stream, count * width)
    count, width = get_uints(stream, 2)
    head, extents = commit[:stream.tell()], [get_uints(stream, width) for _ in range(count)]
    for extent in extents:
        extent[4:6] = place(strings[extent[1]], extent[4])
    return head + b"".join(uints(*extent) for extent in extents) + stream.read()


def unpacked(folder, forge=bytes):
    """Its files without compression, which no mutation survives. The target mends the checksums."""
    before = {str(name): data for name, data in contents(folder).items()}
    after, places = dict.fromkeys(before, b""), {}
    for name in sorted(before, key=lambda name: name.endswith("journal")):
        strings = {0: ""}
        for at, header, payload in blocks(before[name]):
            if header[5] == 1:
                payload = forge(move_extents(payload, strings,
                                             lambda file, at: places[file or name, at]))
            elif header[5] == 6:
                payload = words(places[name, int.from_bytes(payload, "little")][0])
            else:
                payload += bytes(SLACK)
            places[name, at] = len(after[name]), 40 + len(payload)
            after[name] += header[:8] + words(len(payload), len(payload), code="I") + header[16:] + payload
    return after


def write_forged(folder, copy):
    """A copy of the session in which every field of text claims to be a number."""
    copy.mkdir()
    for name, data in unpacked(folder, lambda commit: commit.replace(b"\t3\t", b"\t1\t")).items():
        (copy / name).write_bytes(b"".join(
            made_session.summed(header[:32], payload) for _, header, payload in blocks(data)))


def tar(named, form, **more):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=form, **more) as archive:
        for name, data in named.items():
            member = tarfile.TarInfo(str(name))
            member.type, member.size = (tarfile.REGTYPE, len(data)) if data else (tarfile.DIRTYPE, 0)
            archive.addfile(member, io.BytesIO(data))
        size = stream.tell()
    return stream.getvalue()[:size + 1024]


def import_sessions(opimport, scratch, folder, recordings):
    """Gives the folder of each session. They are also saved, and archived, for options.c."""
    samples = folder / "oprofile_data" / "samples"
    samples.mkdir(parents=True)
    for name, data in recordings.items():
        (scratch / name).write_bytes(data)
        subprocess.run([opimport, "--session-dir", scratch / "imported", scratch / name], check=True,
                       env={"ASAN_OPTIONS": "detect_leaks=0"}, capture_output=True)
        shutil.move(scratch / "imported" / "samples" / "current", samples / name)
        write_forged(samples / name, samples / f"forged-{name}")
    inside = "var/lib/oprofile/samples/current"
    shutil.copytree(samples / "current", folder / "folder" / inside)
    (folder / "one.tar").write_bytes(tar(contents(folder / "folder"), tarfile.GNU_FORMAT))
    return {name: samples / name for name in recordings}


def tar_seeds():
    def unsummed(data):
        """The target supplies a checksum that begins with NUL."""
        return b"".join(block[:148] + b"\0" + block[149:] if block[257:262] == b"ustar" else block
                        for block in (data[at:at + 512] for at in range(0, len(data), 512)))

    named = {"a": b"", "a/" + "long/" * 30 + "name": b"content"}
    short = tar({"a/b": b"content"}, tarfile.USTAR_FORMAT)
    return {"ustar": unsummed(tar(named, tarfile.USTAR_FORMAT)),
            "gnu": unsummed(tar(named, tarfile.GNU_FORMAT)),
            "pax": unsummed(tar(named, tarfile.PAX_FORMAT, pax_headers={"size": "7"})),
            "gzip": gzip.compress(short, mtime=0), "zstd": perfdata.zstd_frame(short)}


# What other processes send


def agent_seeds():
    scribble, spoil, claim, drain, sync, reattach, hang_up, flood = (uints(n) for n in range(1, 9))

    def write(kind, body):
        return uints(0, kind) + sized(body)

    def block(kind, address, size):
        return write(kind, words(address, size, 2, 5))

    def span(kind, *rest, operation=1):
        return write(kind, struct.pack("<4QIHH", 1000, 2000, 7, 1, 5, operation, 0) + words(*rest))

    keys = (write(0xf0, words(1) + b"saxpy\0") + write(0xf1, words(2, 0, 0x1000, 0x2000)) +
            write(0xf1, words(3, 2, 0x3000)))
    blocks_ = (keys + write(6, words(2, 3, 5)) + block(0, 0x1000, 100) + block(0, 0x2000, 1 << 28) +
               write(1, words(0x1000)) + write(5, words(0)) + write(7, b""))
    flooded = (blocks_ + flood + block(0, 0x3000, 8) + sync + flood + block(0, 0x4000, 8) + drain +
               sync)
    return {
        "blocks": uints(2, 0) + blocks_ + drain + sync + reattach + block(0, 0x1000, 8) + hang_up,
        "forgotten-keys": uints(4, -(4 + sum(flooded)) % 64) + flooded,  # see floods_allowed()
        "mappings": uints(5, 0) + keys + block(2, 0x10000, 0x8000) +
        write(3, words(0x12000, 0x1000, 5)) + block(4, 0x40000, 0x2000) + drain + spoil + uints(384) +
        sized(words(3)) + block(0, 0x1000, 8) + drain + sync,
        "torn": uints(4, 0) + keys + claim + uints(48) + block(0, 0x1000, 8) + scribble + uints(79) +
        sized(b"junk") + block(0, 0x2000, 8) + drain + hang_up,
        "launch": uints(0, 0xffc0) + keys + write(64, words(7, 2)) + span(1) + span(2) +
        span(4, 900, 1, 64, 1, 1, 1 << 32 | 8, 1, 0) + drain + sync + hang_up,
        "other-kinds": uints(1, 0) + keys + b"".join(
            span(kind, 900, 1, 0x7000, 4096, 1, 0xffffffff << 32) for kind in (3, 5, 6, 7, 8, 9)) +
        reattach + keys,
    }


def unwind_seeds():
    at_cfa, is_register, is_expression = 1, 4, 6

    def rule(start, flags, cfa=(0, 0, 0, 0), pc=(0, 0, 0, 0), saved=(), ops=()):
        """A recovery is how, base, number of operations and operand. A saved one has its register."""
        recoveries = [(0, *cfa), (0, *pc), *saved]
        return uints(start, 0x100) + sized(
            struct.pack("<4BiQ", flags, len(saved), len(saved), len(ops), -16, 0) +
            b"".join(struct.pack("<4Bi", *each) for each in recoveries) +
            b"".join(struct.pack("<IIQ", *op) for op in ops))

    def walk(machine, word, fp, sp, pc, rules=None):
        registers = [0] * (pc + 1)
        registers[fp], registers[sp], registers[pc] = 0x8000 + 4 * word, 0x8000, 0x110
        stack = words(0x40, 0x210, 0, 0x310, 0x8000 + 6 * word, 0x410, 0x8000 + 8 * word, 0x410,
                      code="Q" if word == 8 else "I")
        returns = (at_cfa, 0, 0, -word)
        rules = rules or (
            rule(0x100, 0, (is_register, sp, 0, 2 * word), returns, [(3, at_cfa, 0, 0, -2 * word)]) +
            rule(0x200, 0, (is_expression, 0, 3, 0), returns,
                 ops=[(0x92, sp, word), (0x11, 0, word), (0x22, 0, 0)]) + rule(0x300, 1) +
            rule(0x400, 32, (is_register, fp, 0, 2 * word), returns, [(fp, at_cfa, 0, 0, -2 * word)]) +
            rule(0x500, 4))
        return (uints(machine, 2**(pc + 1) - 1, *registers) +
                sized(words(0x110, 0x410, 0x410, 0x510)) + sized(stack) + rules)

    ops = [(0x9c, 0, 0), (0x92, 7, 8), (6, 0, 0), (0x92, 7, 0), (0x94, 0, 4), (0x17, 0, 0),
           (0x16, 0, 0), (0x14, 0, 0), (0x15, 0, 1), (0x13, 0, 0), (0x19, 0, 0), (0x1f, 0, 0),
           (0x20, 0, 0), (0x23, 0, 1), (0x12, 0, 0), (0x28, 0, 17), (0x2f, 0, 17)]
    for atom in (*range(0x1a, 0x1f), 0x21, *range(0x24, 0x28), *range(0x29, 0x2f)):
        ops += [(0x11, 0, 3), (atom, 0, 0)]
    return {"x86-64": walk(0, 8, 6, 7, 16), "i386": walk(1, 4, 5, 4, 8), "arm64": walk(2, 8, 29, 31, 32),
            "expression": walk(0, 8, 6, 7, 16, rule(0x100, 16, (is_register, 7, 0, 16), (at_cfa, 0, 0, -8),
                                                    [(3, is_expression, 0, len(ops), 0)], ops))}


def agent_cfi_seeds():
    prologue = bytes.fromhex("0c07089001")  # the CFA is rsp + 8, with the return address below it
    return {"frame-pointer": sized(b"\1zR\0\1\x78\x10\1\x1b" + prologue) + words(0, 16, code="I") +
            bytes.fromhex("00 410e108602 430d06 0a 440c0708c6 410b"),
            "realigned": sized(b"\3zPLR\0\1\x78\x10\7\x9b\0\0\0\0\x1b\3" + prologue) +
            words(0, 16, code="I") + bytes.fromhex("0400000000 41 1006027600 0201 0f03767806")}


def jit_dump(order):
    def record(kind, time, body):
        return struct.pack(order + "IIQ", kind, 16 + len(body), time) + body

    def load(time, size, name):
        return record(0, time, struct.pack(order + "II4Q", 1, 1, 0x1000, 0x1000, size, 0) + name + b"\0")

    return (struct.pack(order + "6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 0, 0) + load(10, 32, b"first") +
            load(2000, 16, b"second") +
            record(1, 3000, struct.pack(order + "II5Q", 1, 1, 0, 0x1000, 0x2000, 16, 0)) +
            record(2, 0, b"") + record(0x6f700001, 4000, words(0x2000, order=order)))


def inspect_seeds():
    def message(kind, body):
        return words(kind, len(body), code="I", order="=") + body

    return {"identity": b"\0" + message(2, sized(b"ab12") + sized(b"cd34") + uints(4096)),
            "symtab": b"\1" + message(5, sized(b"app.debug") + uints(1)),
            "failure": b"\2" + message(0, sized(b"it is no ELF file")),
            "names": b"\2" + message(3, sized(b"") + uints(0, 0, 17, 0) + sized(b"main")) +
            message(3, sized(b"") + uints(1, 17, 3, 17, 0, 2, 20, 2**64 - 20, 20, 0))}


def fleet_seeds():
    def texts(*items):
        return b"".join(sized(item) for item in items)

    def total(event, cause, count):
        return (words(1, event) + texts(cause) + words(count, 10**18, 10**18 + 10**10) +
                texts(b"host") + words(0) + texts(b"", b"a CPU"))

    def count(symbol, stack):
        return (words(7, 0) + texts(b"/no/app", b"", b"/a.service") + b"\xff" * 12 +
                words(symbol, stack, 3, 3000))

    def symbol(id, name):
        return (words(id) + texts(b"/no/app") + b"\0" + texts(b"ab12", b"") + words(4096) +
                texts(name) + b"\0" + words(16 * id, 16, 16 * id))

    stacks = texts(total(0, b"", 10**7) + total(7, b"", 6) + total(7, b"buffer overflow", 1),
                   words(7) + texts(b"cpu-clock", b"", b"ns", b"", b"") + words(6, code="I") + words(1000),
                   count(1, 0) + count(2, 9), words(9) + uints(2) + words(1, 3) + sized(b"\0\1"),
                   symbol(1, b"main") + symbol(2, b"_Z4workv"))
    return {"stacks": stacks,
            **{f"first-push-after-{n}-answers": texts(b"") * n + stacks for n in (1, 2, 3)}}


def kernel_seed():
    note = words(4, 4, 3, code="I", order="=") + b"GNU\0abcd"
    symbols = ((0, "T _stext"), (0x10, "t local"), (0x10, "T alias"), (0x100, "T __sched_text_start"),
               (0x200, "T __sched_text_end"), (0x1800, "T _etext"), (0x2000, "D variable"),
               (0x2010, "B _end"), (0x3f000000, "t work\t[one]"), (0x3f000008, "d data\t[one]"),
               (0x3f100000, "t ftrace_trampoline\t[__builtin__ftrace]"))
    return files({
        "proc/kallsyms": "".join(f"{KERNEL_TEXT + at:x} {rest}\n" for at, rest in symbols).encode(),
        "proc/modules": b"one 4096 0 - Live 0xffffffffc0000000 (O)\n",
        "proc/iomem": b"  01000000-010017ff : Kernel code\n",
        "proc/sys/kernel/random/boot_id": b"0123abcd-0000\n", "sys/kernel/notes": note,
        "sys/module/one/notes/.note.gnu.build-id": note})


# Binaries that this machine's compiler does not make


def elf(machine, word, sections):
    """A section is its name, type, flags, link, entry size and content. Addresses are offsets."""
    code = "Q" if word == 8 else "I"
    header, program, entry = (64, 56, 64) if word == 8 else (52, 32, 40)
    names = b"\0" + b"".join(each[0] + b"\0" for each in sections) + b".shstrtab\0"
    body, table = bytes(128 - header - program), bytes(entry)
    for name, kind, flags, link, size, data in (*sections, (b".shstrtab", 3, 0, 0, 0, names)):
        at = header + program + len(body)
        table += struct.pack(f"<II4{code}II2{code}", names.index(b"\0" + name + b"\0") + 1, kind, flags,
                             at, at, len(data), link, 0, 8, size)
        body += perfdata.padded(data, 64)
    end = header + program + len(body)
    load = (struct.pack("<II6Q", 1, 5, 0, 0, 0, end, end, 8) if word == 8
            else words(1, 0, 0, 0, end, end, 5, 8, code="I"))
    return (b"\x7fELF" + bytes((word // 4, 1, 1)).ljust(12, b"\0") +
            struct.pack(f"<HHI3{code}I6H", 3, machine, 1, 0, header, end, 0, header, program, 1, entry,
                        len(sections) + 2, len(sections) + 1) + load + body + table)


def binary_seeds():
    text = (b".text", 1, 6, 0, 0, bytes(64))
    symbols = bytes(24) + struct.pack("<IBBHQQ", 1, 0x12, 0, 1, 128, 32)
    go = (words(0xfffffff1, 0, code="I") + words(1, 0, 128, 92, 0, 0, 0, 72) +
          words(0, 12, 48, 0, 0, code="I") + b"main.main\0")
    inner = elf(62, 8, [text, (b".symtab", 2, 0, 3, 24, symbols), (b".strtab", 3, 0, 0, 0, b"\0f\0")])
    # A stub that jumps through the slot at 8, a signal's return, and a prologue.
    arm64 = words(0x90000010, 0xf9400611, 0x91002210, 0xd61f0220, code="I")
    arm64_text = words(0xd2801168, 0xd4000001, 0xd503233f, 0xa9bf7bfd, 0x910003fd, 0xd65f03c0, code="I")
    strings = (b".dynstr", 3, 2, 0, 0, b"\0f\0")
    return {
        "go": elf(62, 8, [text, (b".gopclntab", 1, 2, 0, 0, go)]),
        "debug-data": elf(62, 8, [text, (b".gnu_debuglink", 1, 0, 0, 0, b"app.dbg\0abcd"),
                                  (b".gnu_debugdata", 1, 0, 0, 0, lzma.compress(inner, preset=0))]),
        "symbols": inner,
        "arm64": elf(183, 8, [(b".text", 1, 6, 0, 0, arm64_text), (b".plt", 1, 6, 0, 16, arm64 * 4),
                              (b".dynsym", 11, 2, 4, 24, symbols), strings,
                              (b".rela.plt", 4, 2, 3, 24, words(8, 1 << 32 | 1026, 0))]),
        "i386": elf(3, 4, [(b".text", 1, 6, 0, 0, bytes.fromhex("58b877000000cd80 b8ad000000cd80")),
                           (b".plt", 1, 6, 0, 16, bytes.fromhex("ff2508000000 6800000000 e900000000") * 4),
                           (b".dynsym", 11, 2, 4, 16,
                            bytes(16) + struct.pack("<3IBBH", 1, 128, 8, 0x12, 0, 1)),
                           strings, (b".rel.plt", 9, 2, 3, 8, words(8, 1 << 8 | 7, code="I"))]),
    }


def all_seeds(opimport, scratch, folder):
    perf, spproto, rocprof = perf_seeds(), spproto_seeds(), rocprof_seeds(scratch)
    sessions = import_sessions(opimport, scratch, folder / "sessions", {
        "current": perf["every-field"], "sched": perf["tracepoints"], "ibs": perf["ibs-zen5"],
        "memory": spproto["bare"], "gpu": (scratch / "1_results.db").read_bytes()})
    history = TESTS / "formats" / "v1" / "history"
    shutil.copytree(history, sessions["current"].parent / "history", copy_function=shutil.copyfile)
    (sessions["current"].parent / "history").chmod(0o755)
    return {
        "abi": abi_seeds(), "agent_cfi": agent_cfi_seeds(), "agents": agent_seeds(),
        "binary": binary_seeds(),
        "compaction": {f"history-{choice}": bytes([choice]) + files(unpacked(history))
                       for choice in (0, 2, 3, 4)},
        "control": {"request": b"OPCTL\1" + sized(b"attach") + sized(b"mem:heap"),
                    "refusal": b"OPCTL\1" + uints(0, 1) + sized(b"no") + uints(0, 0),
                    "reply": b"OPCTL\1" + uints(3, 0, 0) + sized(b"a notice\n") + sized(b"output\n")},
        "fleet": fleet_seeds(), "inspect": inspect_seeds(),
        "jit": {"dump": jit_dump("<"), "swapped-dump": jit_dump(">")},
        "kernel": {"modules": kernel_seed()}, "oprofile": oprofile_seeds(),
        "perf": {**perf, "folder": perf_folder()},
        "records": perf, "rocprof": rocprof,
        "session": {"packed": files(contents(history)), "history": files(unpacked(history)),
                    **{name: files(unpacked(path)) for name, path in sessions.items()}},
        "settings": {"mark-after-mark": b"\xef\xbb\xbf\xfe\xff[daemon]\n"},
        "spproto": spproto, "tar": tar_seeds(), "unwind": unwind_seeds(),
    }


def main(opimport, folder):
    shutil.rmtree(folder / "sessions", ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        for target, seeds in all_seeds(opimport, pathlib.Path(scratch), folder).items():
            (folder / target).mkdir(exist_ok=True)
            for name, data in seeds.items():
                (folder / target / name).write_bytes(data)


if __name__ == "__main__":
    main(sys.argv[1], pathlib.Path(sys.argv[2]))
