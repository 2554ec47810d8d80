"""The benchmarks and their targets. doc/benchmarks.md explains the metrics."""
import dataclasses
import typing

MB = 1000 * 1000

# Commands are split as a shell would. {workloads} is tests/workloads.
WORKLOADS = {
    "split": "split 3 2",
    "interp.py": "/usr/bin/python3 {workloads}/interp.py 5",
    "interp.py 10": "/usr/bin/python3 {workloads}/interp.py 10",
    "churn.sh": "sh {workloads}/churn.sh 60",
    "churn.sh 120": "sh {workloads}/churn.sh 120",
    "allocs 200": "allocs 200",
    "allocs": "allocs 10 10000",
    "allocs 64": "allocs 20",
    "clpeak": "clpeak --kernel-latency",
    "2M a s": "gpu_records 5 2000000",
    "2M ops": "/usr/bin/python3 {workloads}/../bench/ibs_data.py /usr/bin/python3 2000000",
}


@dataclasses.dataclass
class Tool:
    """Both commands run in an empty folder; all that the first leaves there counts as stored."""
    run: str  # may hold {workload}
    report: str = ""


@dataclasses.dataclass
class Target:
    metric: str
    most: typing.Optional[float] = None  # None shows the figure without judging it
    of: str = ""  # the tool that `most` is a fraction of; else it is in the metric's unit
    only: tuple = ()  # the workloads that it holds for; else all


@dataclasses.dataclass
class Benchmark:
    name: str
    title: str
    workloads: list
    tools: dict  # opscope, and those that it is held against
    targets: list
    prepare: str = ""  # run once for each workload, in the folder above the tools'


FOLDED = "perf report --stdio --no-children --no-inline -g folded,0,caller,count"
OPERF_STACKS = Tool("operf -g -e cpu-clock:1000000 -- {workload}", "opreport --format=folded")
PERF_STACKS = Tool("perf record --call-graph dwarf -e cpu-clock -c 1000000 -- {workload}", FOLDED)

BENCHMARKS = [
    Benchmark(
        "flat", "without stacks, at 1 kHz", ["split", "interp.py", "churn.sh"],
        tools={
            "opscope": Tool("operf -e cpu-clock:1000000 -- {workload}", "opreport -l"),
            "perf": Tool("perf record -e cpu-clock -c 1000000 -- {workload}",
                         "perf report --stdio"),
        },
        targets=[
            Target("samples", of="perf"),
            Target("cpu", 1 / 2, of="perf"),
            Target("stored", 1 / 10, of="perf"),
            Target("report", 1 / 10, of="perf"),
            Target("resident", 16 * MB),
        ]),
    Benchmark(
        "stacks", "with whole stacks, at 1 kHz", ["interp.py", "churn.sh"],
        tools={"opscope": OPERF_STACKS, "perf": PERF_STACKS},
        targets=[
            Target("samples", of="perf"),
            Target("cpu", 1 / 2, of="perf", only=("interp.py",)),
            Target("stored", 1 / 500, of="perf", only=("interp.py",)),
            Target("report", 1 / 20, of="perf", only=("interp.py",)),
            Target("resident", 32 * MB, only=("interp.py",)),
            Target("cpu", of="perf", only=("churn.sh",)),
            Target("stored", of="perf", only=("churn.sh",)),
            Target("report", of="perf", only=("churn.sh",)),
            Target("resident", 64 * MB, only=("churn.sh",)),
        ]),
    Benchmark(
        "interpreter", "ten seconds with whole stacks, at 1 kHz", ["interp.py 10"],
        tools={
            "opscope": OPERF_STACKS,
            "perf": PERF_STACKS,
            "perf -z": Tool(PERF_STACKS.run.replace("record", "record -z")),
            "uncached": Tool(f"env XDG_CACHE_HOME=/dev/null {OPERF_STACKS.run}"),
        },
        targets=[
            Target("samples", of="perf"),
            Target("cpu", 1 / 3, of="perf"),
            Target("cpu", of="uncached"),
            Target("stored", 1 / 1000, of="perf"),
            Target("stored", 1 / 25, of="perf -z"),
            Target("report", 1 / 30, of="perf"),
            Target("resident", of="perf -z"),
            Target("resident", 24 * MB),
        ]),
    Benchmark(
        "build", "a build with whole stacks, at 1 kHz", ["churn.sh 120"],
        tools={"opscope": OPERF_STACKS, "perf": PERF_STACKS},
        targets=[
            Target("samples", of="perf"),
            Target("cpu", of="perf"),
            Target("report_cpu", of="perf"),
            Target("total_cpu", 1 / 5, of="perf"),
            Target("resident", 24 * MB),
        ]),
    Benchmark(
        "slowdown", "a fixed amount of work with whole stacks, at 10 kHz", ["allocs 200"],
        tools={
            "opscope": Tool("operf -g -e cpu-clock:100000 -- {workload}"),
            "perf": Tool("perf record --call-graph dwarf -e cpu-clock -c 100000 -- {workload}"),
            "bare": Tool("env {workload}"),
        },
        targets=[
            Target("samples", of="perf"),
            Target("work_wall", 1, of="perf"),
            Target("work_wall", of="bare"),
        ]),
    Benchmark(
        "import", "100,000 stack copies from perf record", ["interp.py 10"],
        prepare="perf record -q -N -e cpu-clock -F 10000 -m 2048 --call-graph dwarf -- {workload}",
        tools={
            "opscope": Tool("opimport ../perf.data"),
            "samply": Tool("samply import --save-only -o profile.json ../perf.data"),
            "perf": Tool("perf report -i ../perf.data --stdio --no-children --no-inline"),
            "cat": Tool("cat ../perf.data"),
        },
        targets=[
            Target("wall", 1 / 4, of="samply"),
            Target("wall", 1 / 15, of="perf"),
            Target("wall", of="cat"),
            Target("private", 100 * MB),
        ]),
    Benchmark(
        "ibs", "2,000,000 made-up IBS op samples, into every event", ["2M ops"],
        prepare="{workload}",
        tools={
            "opscope": Tool("opimport --image-path=/usr/bin ../perf.data"),
            "perf": Tool("perf report -i ../perf.data --stdio"),
        },
        targets=[
            Target("wall", 1.0),
            Target("wall", 1 / 5, of="perf"),
            Target("cpu", of="perf"),
            Target("private"),
        ]),
    Benchmark(
        "opencl", "20,002 empty kernels on PoCL, with every call and stack", ["clpeak"],
        tools={
            "opscope": Tool("operf -x gpu -- {workload}"),
            "operf": Tool("operf -- {workload}"),
            "bare": Tool("env {workload}"),
        },
        targets=[
            Target("work_wall", 1.05, of="bare"),
            Target("work_wall", 1.05, of="operf"),
            Target("work_cpu", of="operf"),
            Target("cpu", of="operf"),
        ]),
    Benchmark(
        "gpu-records", "10,000,000 GPU records through the tracing service", ["2M a s"],
        tools={"opscope": Tool("operf -x gpu -- {workload}")},
        targets=[
            Target("rate"),
            Target("lost", 0),
            Target("record_cpu", 500e-9),
            Target("record_size", 16),
            Target("resident"),
            Target("private"),
        ]),
    Benchmark(
        "heap", "the heap, sampled by bytes", ["allocs", "allocs 64"],
        tools={
            "opscope": Tool("operf -x mem:heap -- {workload}"),
            "bare": Tool("env {workload}"),
        },
        targets=[
            Target("work_wall", 1.3, of="bare", only=("allocs", "allocs 64")),
            Target("work_cpu", of="bare"),
            Target("cpu"),
        ]),
    Benchmark(
        "heap-exact", "every call of malloc and free", ["allocs", "allocs 64"],
        tools={
            "opscope": Tool("operf -x mem:heap,exact -- {workload}"),
            "bare": Tool("env {workload}"),
        },
        targets=[
            Target("work_wall", 4, of="bare"),
            Target("work_cpu", of="bare"),
            Target("cpu"),
        ]),
    Benchmark(
        "heaptrack", "the same against heaptrack, which follows no child", ["allocs"],
        tools={
            "opscope": Tool("operf -x mem:heap,exact -- allocs 3 10000"),
            "heaptrack": Tool("heaptrack allocs 3 10000"),
        },
        targets=[Target("wall", of="heaptrack"), Target("cpu", of="heaptrack")]),
    Benchmark(
        "heap-dormant", "the heap's agent, with no collector", ["allocs", "allocs 64"],
        tools={
            "opscope": Tool("sh -c 'exec env $(opcontrol --session-dir=none --print-env=mem) "
                            "\"$@\"' sh {workload}"),
            "bare": Tool("env {workload}"),
        },
        targets=[Target("work_cpu", of="bare")]),
]
