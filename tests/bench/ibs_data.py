#!/usr/bin/env python3
"""Writes perf.data with made-up Zen 4 op samples, in rounds of one block for each CPU as perf does.

Their addresses are 20,000 places in a real binary, the Nth of which is hit in proportion to 1/N.
As with real instructions, a place keeps to one kind of op: a branch, a load, a store or another.
"""
import collections
import os
import pathlib
import random
import struct
import sys

sys.dont_write_bytecode = True
sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[1] / "e2e"))
import make_ibs_perf_data as made

PLACES, DISTINCT, CPUS, BLOCK = 20000, 200000, 4, 1000
FINISHED_ROUND = 68


def place(samples):
    kinds = [(sample.regs[2] >> 37 & 1, sample.regs[4] & 3) for sample in samples]
    addresses, weights = collections.defaultdict(list), collections.defaultdict(list)
    for rank, (kind, sample) in enumerate(zip(kinds[:PLACES], samples), 1):
        addresses[kind].append(sample.ip)
        weights[kind].append(1 / rank)
    drawn = {kind: random.Random(1).choices(addresses[kind], weights[kind], k=kinds.count(kind))
             for kind in addresses}
    for kind, sample in zip(kinds, samples):
        sample.regs[1] = drawn[kind].pop()
    return [sample._replace(ip=sample.regs[1]) for sample in samples]


def main(binary, count):
    args = made.argument_parser().parse_args(["-o", "perf.data", "--stale"])
    cpu, mapping = made.Cpu(0x19, 0x11, 0xBFF), made.elf_mapping(os.path.realpath(binary), None)
    generator = made.Generator(cpu, args, mapping.low, mapping.high)
    samples = place([generator.op() for _ in range(DISTINCT)])
    encoded = [made.sample_record(sample, index, CPUS) for index, sample in enumerate(samples)]
    records = [made.process_records(mapping, made.EVENT_ID["op"])]
    for start in range(0, count, CPUS * BLOCK):
        for number in range(CPUS):
            for index in range(start + number, start + CPUS * BLOCK, CPUS):
                record = encoded[index % DISTINCT]
                records.append(record[:24] + struct.pack("<Q", 10**9 + 5000 * index) + record[32:])
        records.append(made.record(FINISHED_ROUND, 0, b""))
    pathlib.Path(args.output).write_bytes(made.wrap(cpu, ["op"], b"".join(records), args))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
