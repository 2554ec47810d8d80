"""IBS recordings through opimport, against real registers, perf, and a reckoning of our own."""
import collections
import csv
import os
import pathlib
import re
import struct
import unittest

import make_ibs_perf_data as made
import perfdata
from harness import SOURCE, build, needs
from ibs_reckoning import reckon
from replaying import ReplayCase

CORPUS = pathlib.Path(os.environ.get("OPSCOPE_CORPUS", SOURCE / "../shared/corpus")).resolve() / "ibs"
NO_ADDRESS = "IBS sample without an address"
K10, ZEN2, MILAN, ZEN4 = (0x10, 4), (0x17, 0x31), (0x19, 1), (0x19, 0x11)
MODELS = [K10, (0x12, 1), (0x14, 2), (0x15, 1), (0x15, 2), (0x15, 0x10), (0x15, 0x30), (0x15, 0x60),
          (0x16, 0), ZEN2, MILAN, (0x19, 0x21), ZEN4, (0x1A, 2)]
LOGS = "ibs:op:IBS_OP_ALL:100000:7"


def cpu_of(model):
    return made.Cpu(*model, made.default_caps(*model) | made.CAP_ZEN4 * (model == ZEN4))


def arguments(*more):
    return made.argument_parser().parse_args(["-o", "", "--stale", *more])


def draw(cpu, count, low=0x401000, high=0x401010, period=100000):
    generator = made.Generator(cpu, arguments(f"--period={period}"), low, high)
    return [each() for _ in range(count) for each in (generator.fetch, generator.op)]


class Case(ReplayCase):
    def write(self, cpu, samples, *more, name="made.data", mapping=None):
        (self.dir / name).write_bytes(made.perf_data(cpu, samples, mapping, arguments(*more)))
        return name

    def totals(self, report=None):
        found = collections.defaultdict(lambda: [0, 0])
        for event in (report or self.report())["events"]:
            found[event["name"]][0] += event["samples"]
            found[event["name"]][1] += event["weight"]
        return dict(found)

    def check(self, cpu, samples):
        report, (expected, skipped) = self.report(), reckon(cpu, samples)
        self.assertEqual(self.totals(report), expected)
        self.assertEqual(self.losses(report)[NO_ADDRESS], skipped)

    def log(self, name):
        return list(csv.reader((self.dir / "oprofile_data/samples" / name).read_text().splitlines()))


class Events(Case):
    maxDiff = None

    def test_each_generation_gives_its_own_events_and_no_others(self):
        for cpu in map(cpu_of, MODELS):
            with self.subTest(family=cpu.family, model=cpu.model):
                samples = draw(cpu, 1000)
                self.call("opimport", self.write(cpu, samples))
                self.check(cpu, samples)

    def test_reserved_and_invalid_bits_count_for_nothing(self):
        for cpu in map(cpu_of, MODELS):
            with self.subTest(family=cpu.family, model=cpu.model):
                samples, noise = draw(cpu, 500), made.random.Random(2)
                for sample in samples:
                    for index in (2, 3, 4) if sample.kind == "op" else (0,):
                        sample.regs[index] = noise.getrandbits(64) | 1 << 49
                self.call("opimport", self.write(cpu, samples))
                self.check(cpu, samples)

    def test_samples_fall_on_their_symbol(self):
        program, cpu = build("split.c"), cpu_of(ZEN4)
        start, size = (int(word, 16) for word in re.search(
            r"(\w+) (\w+) T main$", self.call("nm", "-S", program).stdout, re.M).groups())
        mapping = made.elf_mapping(program, (start, start + size))
        samples = draw(cpu, 200, mapping.low, mapping.high)
        self.call("opimport", f"--image-path={program.parent}", self.write(cpu, samples, mapping=mapping))
        self.assertEqual(self.sums("symbol", "event"), {
            ("main", name): count for name, (count, _) in reckon(cpu, samples)[0].items() if count})

    def test_files_from_different_cpus_keep_their_own_rules(self):
        expected, names = collections.defaultdict(lambda: [0, 0]), []
        for number, cpu in enumerate(map(cpu_of, (ZEN4, K10, MILAN)), 1):
            samples = draw(cpu, 200, period=1600 * number)
            names.append(self.write(cpu, samples, f"--period={1600 * number}", name=f"{number}.data"))
            for name, total in reckon(cpu, samples)[0].items():
                expected[name] = [a + b for a, b in zip(expected[name], total)]
        self.call("opimport", *names)
        self.assertEqual(self.totals(), expected)

    def test_ops_lead_the_report_whichever_unit_was_sampled_first(self):
        cpu = cpu_of(ZEN4)
        for order in (1, -1):
            self.call("opimport", self.write(cpu, draw(cpu, 200)[::order]))
            self.assertEqual(re.findall(r"^Counted IBS_(\w+)", self.call("opreport").stdout, re.M),
                             ["OP_ALL", "OP_MISPREDICTED_BRANCH", "OP_LOAD", "OP_DATA_CACHE_MISS",
                              "OP_DC_LOAD_LAT", "FETCH_ALL", "FETCH_ICACHE_MISSES"])

    def test_cycles_and_ops_are_not_added_up(self):
        cpu = cpu_of(ZEN4)
        self.call("opimport", self.write(cpu, draw(cpu, 3), name="cycles.data"),
                  self.write(cpu, draw(cpu, 5), "--cnt-ctl", name="ops.data"))
        self.assertEqual([(event["mask"], event["samples"]) for event in self.report()["events"]
                          if event["name"] == "IBS_OP_ALL"], [("cycles", 3), ("ops", 5)])

    def test_a_recordings_filters_are_kept(self):
        cpu, plain = cpu_of((0x1A, 2)), made.event_attr("op", arguments())
        filtered, config, flags, config1 = bytearray(plain), 8, 40, 56
        struct.pack_into("<Q", filtered, config, 1 << 19 | 1 << 16)
        struct.pack_into("<Q", filtered, config1, 256)
        filtered[flags] |= 1 << 5  # exclude_kernel
        self.load(made.perf_data(cpu, draw(cpu, 5), None, arguments()).replace(plain, filtered))
        first = self.report()["events"][0]
        self.assertEqual([first[key] for key in ("mask", "kernel", "user")],
                         ["ops+l3miss+latency=256", False, True])

    def test_a_pipe(self):
        cpu, args, kinds = cpu_of(ZEN4), arguments(), ["fetch", "op"]
        samples = draw(cpu, 100)
        records = [made.record(64, 0, made.event_attr(kind, args) + struct.pack("<Q", made.EVENT_ID[kind]))
                   for kind in kinds]
        records += [made.record(80, 0, perfdata.padded(struct.pack("<Q", number) + data))
                    for number, data in made.header_features(cpu, kinds, args).items()]
        records += [made.sample_record(sample, index, 4) for index, sample in enumerate(samples)]
        (self.dir / "piped").write_bytes(b"PERFILE2" + struct.pack("<Q", 16) + b"".join(records))
        self.call("sh", "-c", "cat piped | opimport -")
        self.check(cpu, samples)

    def test_events_can_be_chosen_but_not_those_that_the_cpu_lacks(self):
        cpu = cpu_of(MILAN)
        samples = draw(cpu, 100)
        name = self.write(cpu, samples)
        result = self.call("opimport", "-x", "ibs:op:IBS_OP_LOAD,IBS_OP_STORE:100000:1", name)
        self.assertIn("no fetch event is selected", result.stderr)
        self.assertEqual(self.totals(), {event: reckon(cpu, samples)[0][event]
                                         for event in ("IBS_OP_LOAD", "IBS_OP_STORE")})
        for unit, event in (("op", "IBS_OP_NB_CACHE_MODIFIED"), ("fetch", "IBS_FETCH_ICACHE_MISSES")):
            result = self.refused("opimport", "-x", f"ibs:{unit}:{event}:100000:0", name,
                                  saying=f"Zen 3 .* cannot produce {event}")
            self.assertEqual(result.stderr.count("cannot produce"), 1)
        self.refused("opimport", "-x", LOGS, self.write(cpu_of(K10), draw(cpu_of(K10), 5)),
                     saying="K10 .* no branch targets")


class Flaws(Case):
    def test_payloads_are_counted_by_cause_and_skipped(self):
        cpu = cpu_of(MILAN)
        fetch, op, *sound = draw(cpu, 50)
        bad = [op._replace(regs=op.regs[:6]), op._replace(regs=[]), fetch._replace(regs=fetch.regs[:2]),
               op._replace(caps=0), op._replace(regs=op.regs + [0]), op._replace(regs=[0] * 8),
               fetch._replace(regs=[fetch.regs[0], 0, 0, 0])]
        self.call("opimport", self.write(cpu, bad + sound + [op._replace(caps=0xBFF)]))
        expected, skipped = reckon(cpu, sound)
        self.assertEqual(self.totals(), expected)
        self.assertEqual(self.losses(), {"short IBS payload": 3, "unknown IBS payload": 4,
                                         NO_ADDRESS: skipped + 1})

    def test_an_old_kernel_leaves_registers_out(self):
        cpu = cpu_of((0x15, 0x60))
        samples = [each._replace(regs=each.regs[:7 if each.kind == "op" else 3])
                   for each in draw(cpu, 100)]
        self.call("opimport", self.write(cpu, samples))
        self.check(made.Cpu(0x15, 0x60, 0x1DF), samples)

    def test_an_unknown_cpu_gives_what_all_have(self):
        cpu = cpu_of(ZEN2)
        samples = draw(cpu, 100)
        expected = reckon(cpu, samples)[0]
        whole = made.perf_data(cpu, samples, None, arguments())
        for data, notice in (
                (made.perf_data(cpu, samples, None, arguments("--omit-feature=cpuid")), "does not name"),
                (whole.replace(b"AuthenticAMD", b"GenuineIntel"), "not known to have IBS")):
            self.assertEqual(self.load(data).stderr.count(notice), 1)
            totals = self.totals()
            self.assertEqual(totals, {name: expected[name] for name in totals})
            self.assertIn("IBS_OP_DC_LOAD_LAT", totals)
            self.assertFalse([name for name in totals if "_NB_" in name])

    def test_the_events_name_stands_in_for_a_list_of_pmus(self):
        cpu = cpu_of(ZEN2)
        samples = draw(cpu, 20)
        self.call("opimport", self.write(cpu, samples, "--omit-feature=pmu_mappings"))
        self.check(cpu, samples)

    def test_without_registers_it_is_a_plain_event(self):
        recording = perfdata.Recording(perfdata.Event("ibs_op//", type=11))
        result = self.load(recording.file([recording.sample(5, 0x1000, 10)]))
        self.assertIn("perf record -R", result.stderr)
        self.assertEqual(self.totals(), {"ibs_op//": [1, 1000]})

    def test_hidden_translations_are_pointed_out(self):
        cpu = cpu_of(ZEN4)
        samples = [each for each in draw(cpu, 1000) if each.kind == "fetch"]
        self.assertNotIn("TLB hit", self.call("opimport", self.write(cpu, samples)).stderr)
        for sample in samples:
            sample.regs[0] &= ~(1 << 52)
        self.assertIn("no fetch sample has a TLB hit",
                      self.call("opimport", self.write(cpu, samples)).stderr)


@needs("perf")
class AgainstPerf(Case):
    def dump(self, name):
        """Each sample's fields, as perf prints them."""
        text = self.call("perf", "report", "-D", "-i", name, env={"HOME": str(self.dir)}).stdout
        for block in re.findall(r"^ibs_(?:op|fetch)_ctl:.*?PERF_RECORD_SAMPLE", text, re.M | re.S):
            fields = collections.Counter({key: int(value) for key, value
                                          in re.findall(r"([A-Z]\w+) +(\d+)", block)})
            fields.update({key: int(value, 16) for key, value
                           in re.findall(r"^(Ibs\w+):\s+(\w+)", block, re.M)})
            fields.update(re.findall(r"L1TlbPgSz +(\w+)", block))
            yield fields

    def test_fields(self):
        for model in (K10, (0x15, 0x60), ZEN2, MILAN, ZEN4, (0x1A, 2)):
            with self.subTest(model=model):
                cpu = cpu_of(model)
                name = self.write(cpu, draw(cpu, 300))
                dumped = list(self.dump(name))
                ops = [each for each in dumped if "TagToRetCtr" in each and not each["RipInvalid"]]
                self.call("opimport", name)
                self.check_totals(cpu, [each for each in dumped if "Lat" in each], ops)
                if model != K10:
                    self.call("opimport", "-x", LOGS, name)
                    self.check_logs(ops)

    def check_totals(self, cpu, fetches, ops):
        totals = self.totals()
        counted = {"FETCH_COMPLETED": "Comp", "FETCH_L1_ITLB_MISSES_L2_ITLB_MISSES": "L2TlbMiss",
                   "FETCH_ICACHE_MISSES": "IcMiss", "FETCH_L2_MISSES": "L2Miss",
                   "FETCH_OP_CACHE_MISSES": "FetchOcMiss", "FETCH_L3_MISSES": "FetchL3Miss",
                   "FETCH_2M_PAGE": "2MB", "FETCH_1G_PAGE": "1GB", "OP_BRANCH_RETIRED": "BrnRet",
                   "OP_RETURNS": "OpReturn", "OP_FUSED_BRANCH": "BrnFuse", "OP_MICROCODE": "Microcode",
                   "OP_DATA_CACHE_MISS": "DcMiss", "OP_L1_DTLB_MISS": "DcL1TlbMiss",
                   "OP_L1_L2_DTLB_MISS": "DcL2TlbMiss", "OP_MISALIGNED_DATA_ACC": "DcMisAcc",
                   "OP_DCUC_MEM_ACC": "DcUcMemAcc", "OP_DCWC_MEM_ACC": "DcWcMemAcc",
                   "OP_LOCKED": "DcLockedOp", "OP_MAB_HIT": "DcMissNoMabAlloc", "OP_L2_MISS": "L2Miss",
                   "OP_SW_PREFETCH": "SwPf"}
        summed = {"FETCH_ITLB_REFILL_LAT": "IbsItlbRefillLat", "OP_TAG_TO_RETIRE": "TagToRetCtr",
                  "OP_COMP_TO_RET": "CompToRetCtr", "OP_DTLB_REFILL_LAT": "TlbRefillLat"}
        self.assertEqual((totals["IBS_FETCH_ALL"][0], totals["IBS_OP_ALL"][0]), (300, len(ops)))
        for column, events in enumerate((counted, summed)):
            for event, field in events.items():
                if f"IBS_{event}" in totals:
                    theirs = sum(each[field] for each in (ops if event.startswith("OP") else fetches))
                    self.assertEqual(totals[f"IBS_{event}"][column], theirs, event)

    def check_logs(self, ops):
        self.assertEqual(
            [(*(int(row[n] or "0", 0) for n in (4, 5, 6, 8, 10)), "store" in row[7])
             for row in self.log("ibs_memaccess.log")],
            [(op["IbsOpRip"], op["IbsDCLinAd"], op["IbsDCPhysAd"], op["OpMemWidth"],
              op["DcMissLat"] * op["LdOp"] * op["DcMiss"], op["StOp"])
             for op in ops if op["LdOp"] or op["StOp"]])
        self.assertEqual([[int(word, 0) for word in row[4:]] for row in self.log("ibs_bta.log")],
                         [[op["IbsOpRip"], op["IbsBrTarget"], op["OpBrnTaken"], op["OpBrnMisp"]]
                          for op in ops if op["BrnRet"]])
        self.call("opcontrol", "--session-dir=oprofile_data", "--reset")
        self.assertEqual(list(self.dir.glob("oprofile_data/samples/ibs_*")), [])


@unittest.skipUnless(CORPUS.is_dir(), "needs real IBS registers in $OPSCOPE_CORPUS/ibs")
class RealRegisters(Case):
    GROUPS = {"pre-zen": K10, "zen": ZEN2, "zen4": ZEN4}

    def rows(self, prefix):
        cpu = cpu_of(next(model for group, model in self.GROUPS.items()
                          if prefix.startswith(group + "-")))
        return cpu, made.replayed_samples(CORPUS / "samples.tsv", prefix, cpu.caps, 100000)

    def seen(self, prefix):
        """The events that a row counts under, with cycles for latencies."""
        self.call("opimport", self.write(*self.rows(prefix)))
        return {name.split("_", 2)[2]: weight for name, (count, weight) in self.totals().items()
                if count}

    def test_every_row(self):
        count = 0
        for group in self.GROUPS:
            cpu, samples = self.rows(group + "-")
            self.call("opimport", CORPUS / f"rewrapped-{group}.perf.data")
            self.check(cpu, samples)
            count += len(samples)
        self.assertEqual(count, 26)

    def test_whole_records(self):
        for model, kind, name, row in ((ZEN2, "fetch", "zen-fetch", "zen-a-f1"),
                                       (ZEN2, "op", "zen-op", "zen-a-o1"),
                                       (ZEN4, "op", "zen4-op", "zen4-c-o1")):
            record, fields = (CORPUS / f"record-{name}.bin").read_bytes(), made.SAMPLE_TYPE
            data = made.wrap(cpu_of(model), [kind], record, arguments())
            if model == ZEN4:
                data = data.replace(struct.pack("<Q", fields), struct.pack("<Q", fields & ~perfdata.PERIOD))
            self.load(data)
            self.assertEqual({event: total[0] for event, total in self.totals().items()},
                             {event: total[0] for event, total in reckon(*self.rows(row))[0].items()})

    def test_traps(self):
        plain = {"ALL", "TAG_TO_RETIRE", "COMP_TO_RET"}
        self.assertEqual(set(self.seen("pre-zen-o1")), plain)
        for row in ("pre-zen-o4", "pre-zen-o5", "pre-zen-o6"):
            self.assertEqual(set(self.seen(row)) & {"DATA_CACHE_MISS", "DC_LOAD_LAT"}, {"DATA_CACHE_MISS"})
        self.assertEqual(set(self.seen("pre-zen-f9")), {"ALL", "KILLED"})
        self.assertEqual(set(self.seen("zen-a-f1")),
                         {"ALL", "ATTEMPTED", "COMPLETED", "ICACHE_HITS", "LATENCY"})
        self.assertEqual(set(self.seen("zen-a-o1")), plain | {"MICROCODE"})
        self.assertEqual(set(self.seen("zen-b-o1")),
                         plain | {"ALL_LOAD_STORE", "STORE", "DATA_HITS", "L1_DTLB_HITS", "L1_DTLB_4K"})
        self.assertEqual(self.seen("zen-b-f1")["ALL"], 100000)
        self.assertEqual({name: weight for name, weight in self.seen("zen4-c-o1").items() if "NB_" in name},
                         {"NB_LOCAL_ONLY": 100000, "NB_LOCAL_DRAM": 100000, "NB_LOCAL_CACHE_LAT": 476})
        self.assertLessEqual({"LOAD_NEAR_CCX", "NB_CACHE_MODIFIED"}, set(self.seen("zen4-a-o1")))

    def test_published_decodings(self):
        """Each field that an event shows, as its source printed it."""
        counted = {"Comp": "COMPLETED", "IcMiss": "ICACHE_MISSES", "FetchOcMiss": "OP_CACHE_MISSES",
                   "FetchL3Miss": "L3_MISSES", "BrnRet": "BRANCH_RETIRED", "Microcode": "MICROCODE",
                   "LdOp": "LOAD", "StOp": "STORE", "DcL1TlbMiss": "L1_DTLB_MISS",
                   "DcL1TlbHit2M": "L1_DTLB_2M", "DcL1TlbHit1G": "L1_DTLB_1G",
                   "DcMiss": "DATA_CACHE_MISS", "DcMissNoMabAlloc": "MAB_HIT",
                   "DcLockedOp": "LOCKED", "SwPf": "SW_PREFETCH"}
        timed = {"Lat": "LATENCY", "IbsItlbRefillLat": "ITLB_REFILL_LAT",
                 "CompToRetCtr": "COMP_TO_RET", "TagToRetCtr": "TAG_TO_RETIRE",
                 "DcMissLat": "DC_LOAD_LAT", "TlbRefillLat": "DTLB_REFILL_LAT"}
        sources = {"2=A peer": "LOAD_NEAR_CCX", "3=DRAM": "NB_LOCAL_DRAM"}
        published = collections.defaultdict(str)
        for row in csv.DictReader((CORPUS / "vectors.tsv").read_text().splitlines(), delimiter="\t"):
            published[row["sample"]] += " " + row["published_decoding"]
        del published["-"]  # live reads of a control register, not samples
        self.assertEqual(len(published), 6)
        for row, text in published.items():
            seen = self.seen(row)
            for field, value in re.findall(r"([A-Z]\w+) (\d+)\b", text):
                with self.subTest(row=row, field=field):
                    if field in counted:
                        self.assertEqual(counted[field] in seen, value == "1")
                    elif field in timed:
                        self.assertEqual(seen.get(timed[field], 0), int(value))
                    elif field == "L2Miss":
                        self.assertEqual(bool({"L2_MISS", "L2_MISSES"} & set(seen)), value == "1")
            for source, event in sources.items():
                self.assertEqual(event in seen, "LdOp 1" in text and f"DataSrc {source}" in text, row)

    def test_leftovers_stay_out_of_the_logs(self):
        for row, lines in (("zen-a-o1", []), ("zen4-c-o1", [
                "0xffffffff81143526,0xffff899f7c3b5784,0x11f7c3b5784,load,4,DRAM,476"])):
            self.call("opimport", "-x", LOGS, self.write(*self.rows(row)))
            logs = sorted((self.dir / "oprofile_data/samples/current").glob("ibs_*.log"))
            self.assertEqual([line.split(",", 4)[4] for log in logs
                              for line in log.read_text().splitlines()], lines)
