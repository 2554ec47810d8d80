"""Writes Minoca OS profiler streams. No real capture is public, so the bytes are laid out here."""
import struct

STACKS, MEMORY, THREADS, END = 1, 2, 3, 4
PREEMPTED, BLOCKED, YIELDED, SUSPENDED, EXITED = range(1, 6)
MS = 10**6
WORD = {4: "I", 8: "Q"}


def notification(kind, data=b"", cpu=0):
    return struct.pack("<III", kind, cpu, len(data)) + data


def packet(payload, command=26):
    if command == 26 and len(payload) > 12:
        payload = payload.ljust(1488, b"\xcc")
    return b"EG" + struct.pack("<5H", command, 0, len(payload), len(payload) ^ 0xffff, 0) + payload


def pieces(kind, data, size, cpu=0):
    return [notification(kind, data[at:at + size], cpu) for at in range(0, len(data), size)]


def sample(width, *addresses):
    words = (0x57A67000 | width * (1 + len(addresses)), *addresses)
    return struct.pack(f"<{len(words)}{WORD[width]}", *words)


def pool(kind, size, free, calls, failures, frees, *tags):
    return b"Pool" + struct.pack("<II5Q", len(tags), kind, size, free, calls, failures, frees) + \
        b"".join(struct.pack("<4sIQQQII", *tag) for tag in tags)


def swap(reason, ticks, tid, queue=0):
    return struct.pack("<BQQII", reason, ticks, queue, tid, 1)


def thread(tid, name, ticks=0):
    return struct.pack("<BIIIQ", 0x80, 22 + len(name), 1, tid, ticks) + name + b"\0"


def process(name):
    return struct.pack("<BIIQ", 0x81, 18 + len(name), 1, 0) + name + b"\0"


# A tick is a millisecond, and tick 100 was 2016-01-01 00:00:00.5 GMT.
CALIBRATION = struct.pack("<BQQQI", 0x82, 100, 1000, 473299200, 500 * MS)
NAMES = process(b"system") + thread(7, b"worker") + thread(8, b"stuck") + thread(9, b"brief", 105)
CPU0 = (swap(PREEMPTED, 100, 0) + swap(BLOCKED, 110, 7, 0xbeef0) + swap(YIELDED, 115, 9) +
        swap(BLOCKED, 130, 8, 0xdead0) + swap(EXITED, 134, 9))
CPU1 = swap(PREEMPTED, 150, 0) + swap(SUSPENDED, 170, 7) + swap(PREEMPTED, 200, 0)
# Running, runnable, blocked and unknown.
TIMES = {"worker": [30, 0, 70, 0], "stuck": [15, 0, 70, 15], "brief": [9, 20, 0, 0]}
SNAPSHOTS = [pool(0, 4096, 1024, 10, 1, 4, (b"Io  ", 64, 128, 256, 512, 2, 4)) +
             pool(1, 8192, 8000, 3, 0, 2, (b"\1\2\3\4", 8, 8, 16, 24, 1, 2)),
             pool(0, 4096, 512, 15, 1, 5, (b"Io  ", 96, 320, 320, 800, 5, 5)) +
             pool(1, 8192, 8000, 3, 0, 2, (b"\1\2\3\4", 8, 8, 16, 24, 1, 2))]


def capture(width=8, split=1476):
    """CPU 1's swaps come before the calibration."""
    stacks = sample(width, 0x1000, 0x2001) * 3 + sample(width, 0x1010, 0x57A67010)
    return [notification(STACKS, stacks, 1), *pieces(THREADS, CPU1, split, 1),
            notification(END, cpu=1), *pieces(MEMORY, SNAPSHOTS[0], split),
            *pieces(THREADS, CALIBRATION + NAMES + CPU0, split), notification(END),
            *pieces(MEMORY, SNAPSHOTS[1], split), notification(END)]
