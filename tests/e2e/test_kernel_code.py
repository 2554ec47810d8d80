"""BPF programs keep the names that they had while they ran."""
import subprocess

from collecting import CLOCK, CollectorCase
from harness import build, needs_root


@needs_root
class KernelCode(CollectorCase):
    def setUp(self):
        super().setUp()
        self.filters = build("filters.c")
        if self.call(self.filters, "load:probe", status=None).returncode == 77:
            self.skipTest("no BPF program can be loaded and compiled here")

    def assert_ran(self, *names):
        """Each ran for 200 ms, most of it in its own code."""
        symbols = self.symbols(image="[kernel]")
        ours = {symbol.split("_", 3)[3]: samples for symbol, samples in symbols.items()
                if symbol and symbol.startswith("bpf_prog_") and "_opscope_" in symbol}
        self.assertCountEqual(ours, names, symbols)
        for name in names:
            self.assertGreater(ours[name], 40, symbols)
        self.assertLess(symbols[None], 20, symbols)

    def test_programs_that_come_and_go_between_two_syncs(self):
        for options in ([], ["-g"]):
            with self.subTest(options):
                self.call("operf", *options, "-e", CLOCK, self.filters, "load:opscope_one", "run",
                          "unload", "load:opscope_two", "run", "unload")
                self.assert_ran("opscope_one", "opscope_two")

    def follow(self, *steps):
        process = self.steered(*steps, "wait", program=self.filters, stderr=subprocess.DEVNULL)
        self.daemon(f"--pid={process.pid}", f"--event={CLOCK}")
        return process

    def test_a_program_older_than_the_daemon_gives_way_to_another(self):
        process = self.follow("load:opscope_old", "wait", "run", "unload", "load:opscope_new", "run")
        self.step(process)
        self.control("--dump")
        self.assert_ran("opscope_old", "opscope_new")

    def test_a_program_takes_the_place_of_one_that_has_been_named(self):
        process = self.follow("wait", "load:opscope_one", "run", "wait", "unload",
                              "load:opscope_two", "run")
        for _ in range(2):
            self.step(process)
            self.control("--dump")
        self.assert_ran("opscope_one", "opscope_two")

    def test_a_program_is_replaced_while_sampling_is_off(self):
        process = self.follow("wait", "load:opscope_one", "run", "wait", "unload",
                              "load:opscope_two", "wait", "run")
        self.step(process)
        self.control("--stop")
        self.step(process)
        self.control("--start")
        self.step(process)
        self.control("--dump")
        self.assert_ran("opscope_one", "opscope_two")
