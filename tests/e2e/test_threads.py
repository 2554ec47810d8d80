"""Many threads use the libraries that programs load, while a collector attaches and detaches.

The installed ones never have a sanitizer, so these are compiled here with ThreadSanitizer.
"""
import functools
import pathlib
import subprocess
import tempfile
import unittest

import test_heap
import test_opencl
from collecting import CollectorCase
from harness import ENV, PREFIX, SCRATCH, SOURCE, build

FLAGS = ("-fsanitize=thread", "-O1", "-D_GNU_SOURCE=", "-fno-optimize-sibling-calls", f"-I{SOURCE}",
         f"-I{PREFIX}/include", '-DPACKAGE_VERSION="0"')
HOOKS = ("malloc", "calloc", "realloc", "reallocarray", "free", "posix_memalign", "aligned_alloc",
         "memalign", "valloc", "pvalloc", "mmap", "mmap64", "munmap", "mremap")
NR_ROUNDS = 10


def sources(*patterns):
    return [path for pattern in patterns for path in sorted(SOURCE.glob(pattern))]


def with_option(option):
    return {"TSAN_OPTIONS": f"{option} {ENV.get('TSAN_OPTIONS', '')}"}


LINK = sources("libopagent/link.c", "libopagent/produce.c", "libopagent/walk*.c")
SERVICE = sources("libopagent/trace_*.c")


@functools.lru_cache(maxsize=None)
def library(name, *words):
    path = pathlib.Path(tempfile.mkdtemp(dir=SCRATCH)) / name
    subprocess.run(["gcc", "-g", "-shared", "-fPIC", *FLAGS, *words, "-o", path], check=True)
    return path


def opagent():
    return library("libopagent.so", SOURCE / "libopagent/jit.c", *SERVICE)


def forwarder():
    return library("gpu.so", SOURCE / "ext/gpu/agents/forward.c", *LINK, opagent())


@unittest.skipUnless(b"__tsan_init" in (PREFIX / "bin/oprofiled").read_bytes(),
                     "needs --enable-sanitizers=thread")
class Races(CollectorCase):
    def among_rounds(self, feature, program, line, **env):
        """The program takes a line whenever the feature is about to come or go."""
        lines = self.control(f"--print-env={feature.partition(':')[0]}").stdout.splitlines()
        address = dict(each.split("=", 1) for each in lines)["OPSCOPE_COLLECTOR"]
        process = self.piped(program, env={"OPSCOPE_COLLECTOR": address, **env})
        daemon = self.daemon(f"--pid={process.pid}", "--event=page-faults:1000:0:0:1", "--callgraph=16",
                             "--sync-interval=50ms")
        for _ in range(NR_ROUNDS):
            for request in f"--attach={feature}", "--dump", f"--detach={feature.partition(':')[0]}":
                print(line, file=process.stdin, flush=True)
                self.control(request)
                self.assertTrue(process.stdout.readline())
        self.finish(process)
        daemon.terminate()
        self.assertEqual(daemon.wait(), 0)

    def test_the_tracing_service_and_a_small_ring(self):
        program = build("trace_stress.c", *FLAGS, SOURCE / "ext/gpu/agents/forward.c",
                        SOURCE / "daemon/agent_ring.c", *SERVICE, *LINK)
        self.among_rounds("gpu:kinds=kernel", program, "")
        self.assertTrue(self.symbols(event="gpu-time")["stress"])

    def test_the_forwarder(self):
        self.among_rounds("gpu:kinds=all", build("gpu_source.c", *FLAGS, *LINK, opagent()),
                          "threads 100", OPSCOPE_TRACE_TOOLS=str(forwarder()))
        self.assertTrue(self.symbols(event="gpu-time"))

    @unittest.skipUnless(test_opencl.LAYER and test_opencl.POCL.exists(), "needs OpenCL and PoCL")
    def test_the_opencl_layer(self):
        layer = library("opencl.so", *sources("ext/gpu/agents/opencl_*.c"), opagent())
        self.among_rounds("gpu:kinds=all", build("cl_known.c", *FLAGS, "-lOpenCL"), "threads 20",
                          **test_opencl.BARE, OPENCL_LAYERS=str(layer),
                          OPSCOPE_TRACE_TOOLS=str(forwarder()),
                          **with_option("ignore_noninstrumented_modules=1"))
        self.assertTrue(self.symbols(event="gpu-time")["first"])

    def test_the_heap_agent(self):
        """The sanitizer allocates before it can run our code, so the hooks get other names."""
        renamed = (f"-D{name}=hooked_{name}" for name in HOOKS)
        program = test_heap.user(*FLAGS, *renamed, *sources("ext/mem/agents/heap_*.c"), *LINK)
        self.among_rounds("mem:heap,exact", program, "threads 200")
        self.assertTrue(self.symbols(event="heap-allocated")["trade"])

    def test_names_of_generated_code(self):
        self.call("operf", build("jitter.c", *FLAGS, opagent()), "abuse",
                  env=with_option("report_thread_leaks=0"))  # a forked child joins none
