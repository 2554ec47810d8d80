"""Writes OProfile's sample files, in the layouts of several machines.

It shares nothing with libdb, so each checks the other.
"""
import collections
import pathlib
import struct

FIELDS = {"magic": "4s", "version": "I", "cpu_type": "I", "ctr_event": "I", "ctr_um": "I",
          "ctr_count": "I", "is_kernel": "I", "cpu_speed": "d", "mtime": "Q",
          "cg_to_is_kernel": "I", "anon_start": "Q", "cg_to_anon_start": "Q"}
WORDS = (0, 4, 8, 12, 16, 20, 24)

Machine = collections.namedtuple("Machine", "order version size offsets")
NATIVE = Machine("<", 0x13, 72, WORDS + (32, 40, 48, 56, 64))
LEGACY = Machine("<", 0x12, 88, WORDS + (32, 40, 48, 64, 72))
BIG = NATIVE._replace(order=">")
BIG_LEGACY = LEGACY._replace(order=">")
I386 = Machine("<", 0x13, 64, WORDS + (28, 36, 44, 48, 56))


def abi(machine):
    sizes = {"double": 8, "u64": 8, "u8": 1, "u32": 4, "int": 4, "unsigned_int": 4, "odb_key_t": 8,
             "odb_index_t": 4, "odb_value_t": 4, "odb_node_nr_t": 4, "odb_descr_t": 32,
             "odb_node_t": 16, "struct_opd_header": machine.size}
    offsets = {"node_key": 0, "node_value": 8, "node_next": 12, "descr_size": 0,
               "descr_current_size": 4,
               **{f"header_{name}": at for name, at in zip(FIELDS, machine.offsets)}}
    return "".join([*(f"sizeof_{name} {size}\n" for name, size in sizes.items()),
                    *(f"offsetof_{name} {at}\n" for name, at in offsets.items()),
                    f"little_endian {int(machine.order == '<')}\n"])


def sample_file(nodes, machine=NATIVE, **fields):
    """The bytes of a file with these pairs of key and count."""
    values = {"magic": b"DAE\n", "version": machine.version, "cpu_speed": 1234.5,
              "cpu_type": 40 if machine.version == 0x12 else 32, **fields}
    header = bytearray(machine.size)
    for (name, code), at in zip(FIELDS.items(), machine.offsets):
        struct.pack_into(machine.order + code, header, at, values.get(name, 0))
    slots = max(128, 1 << len(nodes).bit_length())
    buckets, table = [0] * slots, bytearray(16 * slots)
    for index, (key, count) in enumerate(nodes, 1):
        halves = (key ^ key >> 32) & 0xffffffff
        bucket = (halves ^ halves >> 8) % slots
        struct.pack_into(machine.order + "QII", table, 16 * index, key, count, buckets[bucket])
        buckets[bucket] = index
    return bytes(header + struct.pack(machine.order + "II24x", slots, len(nodes) + 1) + table +
                 struct.pack(f"{machine.order}{slots}I", *buckets))


def arc(caller, callee):
    return caller << 32 | callee


class Directory:
    """A session directory with one session."""

    def __init__(self, path, machine=NATIVE, session="current"):
        self.path, self.machine = pathlib.Path(path), machine
        self.session = self.path / "samples" / session
        self.session.mkdir(parents=True)
        (self.path / "abi").write_text(abi(machine))

    def put(self, name, content):
        path = self.session / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def add(self, app, image, nodes, callee=None, event="CYCLES.1000.0", ids="all.all.all",
            **fields):
        call = f"/{{cg}}/{callee}" if callee else ""
        return self.put(f"{app}/{{dep}}/{image}{call}/{event}.{ids}",
                        sample_file(nodes, self.machine, **fields))
