"""One made-up run, in each of the forms that rocprofv3 and rocprof write."""
import contextlib
import csv
import io
import json
import sqlite3

BASE = 1234567890123457
PID, TID = 41, 43
SCALE = "void scale<float, 2>(float*, int)"
RANGE = 'step "1"; größe'
STATS = '"Name","Calls","TotalDurationNs","AverageNs","Percentage"\n"fill",1,507,507,100\n'

# Each has a name, a correlation, a start and a duration.
KERNELS = [(SCALE, 2, 1000, 1001), (SCALE, 1, 3000, 2002), ("fill", 1, 6000, 507)]
CALLS = {"HIP_RUNTIME_API_EXT": [("hipLaunchKernel", 2, 100, 101)],
         "HSA_CORE_API": [("hsa_signal_wait", 3, 300, 53)],
         "MARKER_CORE_RANGE_API": [(RANGE, 1, 0, 9001), ("mark", 4, 400, 0)]}
COPY = ("MEMORY_COPY_HOST_TO_DEVICE", 5, 500, 203)
SCRATCH = ("SCRATCH_MEMORY_ALLOC", 6, 800, 71)


def span(event, base=BASE):
    return [base + event[2], base + event[2] + event[3]]


def to_csv(rows, lineterminator="\n", **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator=lineterminator, **dialect).writerows(rows)
    return text.getvalue()


def tables(base=BASE):
    times = ["Start_Timestamp", "End_Timestamp"]
    files = {
        "kernel_trace.csv": [
            ["Kind", "Agent_Id", "Queue_Id", "Thread_Id", "Kernel_Name", "Correlation_Id", *times,
             "Grid_Size_X", "Grid_Size_Y", "Grid_Size_Z"],
            *(["KERNEL_DISPATCH", "Agent 2", 16, TID, *kernel[:2], *span(kernel, base), 1024, 8, 1]
              for kernel in KERNELS)],
        "memory_copy_trace.csv": [
            ["Kind", "Direction", "Correlation_Id", "Source_Agent_Id", "Destination_Agent_Id", *times],
            ["MEMORY_COPY", *COPY[:2], 0, 2, *span(COPY, base)]],
        "scratch_memory_trace.csv": [
            ["Kind", "Operation", "Agent_Id", "Queue_Id", "Thread_Id", *times],
            ["SCRATCH_MEMORY", SCRATCH[0], "Agent 2", 16, TID, *span(SCRATCH, base)]],
    }
    for domain, calls in CALLS.items():
        files[domain.split("_")[0].lower() + "_api_trace.csv"] = [
            ["Domain", "Function", "Correlation_Id", "Process_Id", "Thread_Id", *times],
            *([domain, *call[:2], PID, TID, *span(call, base)] for call in calls)]
    return files


def external(domain):
    return 77 if domain.startswith("HIP") else 0


def document():
    kinds = []
    cpu, gpu = {"handle": 900}, {"handle": 902}

    def record(domain, event, operation=None, **more):
        kinds.append({"kind": domain, "operations": ["NONE", operation or event[0]]})
        return {"kind": len(kinds) - 1, "operation": 1, "thread_id": TID,
                "correlation_id": {"internal": event[1], "external": external(domain)},
                **dict(zip(("start_timestamp", "end_timestamp"), span(event))), **more}

    records = {domain.split("_")[0].lower() + "_api":
               [record(domain, call, "roctxMarkA" if "MARKER" in domain else None) for call in calls]
               for domain, calls in CALLS.items()}
    records["memory_copy"] = [
        record("MEMORY_COPY", COPY, src_agent_id=cpu, dst_agent_id=gpu, bytes=4096)]
    records["scratch_memory"] = [record("SCRATCH_MEMORY", SCRATCH, agent_id=gpu)]
    records["kfd"] = [
        record("KFD_PAGE_MIGRATE", ("ROCPROFILER_KFD_PAGE_MIGRATE_PREFETCH", 0, 900, 9),
               start_address=4096, end_address=12288, src_agent=cpu, dst_agent=gpu),
        record("KFD_QUEUE", ("ROCPROFILER_KFD_QUEUE_EVICT_SVM", 0, 950, 7), agent_id=gpu)]
    records["kernel_dispatch"] = [
        record("KERNEL_DISPATCH", kernel, "KERNEL_DISPATCH_COMPLETE", dispatch_info={
            "agent_id": gpu, "queue_id": {"handle": 16}, "kernel_id": 1 + (kernel[0] == "fill"),
            "grid_size": {"x": 1024, "y": 8, "z": 1}}) for kernel in KERNELS]
    return {"rocprofiler-sdk-tool": [{
        "metadata": {"pid": PID, "command": ["./train", "--fast"]},
        "agents": [{"id": cpu, "node_id": 0}, {"id": gpu, "node_id": 2}],
        "strings": {"buffer_records": kinds, "marker_api": [
            {"key": call[1], "value": call[0]} for call in CALLS["MARKER_CORE_RANGE_API"]]},
        "code_objects": [
            {"code_object_id": 1, "agent_id": gpu, "uri": "file:///a.co", "load_base": 4096}],
        "kernel_symbols": [
            {"kernel_id": id, "code_object_id": 1, "kernel_object": 4096 + id,
             "formatted_kernel_name": name} for id, name in enumerate((SCALE, "fill", "idle"), 1)],
        "buffer_records": records}]}


def write_database(path, content, script):
    """Each table is a list of dictionaries with the same keys."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA synchronous = OFF")
        for name, rows in content.items():
            database.execute(f"CREATE TABLE {name} ({', '.join(f'`{key}`' for key in rows[0])})")
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})",
                                 [list(row.values()) for row in rows])
        database.executescript(script)
        database.commit()


def rocpd(path, script=""):
    content = {}

    def add(table, **row):
        rows = content.setdefault(f"rocpd_{table}_x", [])
        rows.append({"id": len(rows) + 1, **row})
        return len(rows)

    def text(string):
        return add("string", string=string)

    def add_event(domain, event):
        extdata = {"message": event[0]} if "MARKER" in domain else {}
        return add("event", category_id=text(domain), stack_id=event[1],
                   correlation_id=external(domain), extdata=json.dumps(extdata))

    def add_span(table, domain, event, **more):
        add(table, pid=1, tid=1, event_id=add_event(domain, event),
            **dict(zip(("start", "end"), span(event))), **more)

    add("info_process", pid=PID, command="./train --fast")
    add("info_thread", tid=TID)
    add("info_code_object", pid=1, agent_id=2, uri="file:///a.co", load_base=4096, load_size=99)
    for id, name in enumerate((SCALE, "fill", "idle"), 1):
        add("info_kernel_symbol", pid=1, code_object_id=1, kernel_name="_Z.kd", display_name=name,
            kernel_object=4096 + id)
    for domain, calls in CALLS.items():
        for call in calls:
            if call[3]:
                add_span("region", domain, call,
                         name_id=text("roctxThreadRangeA" if "MARKER" in domain else call[0]))
            else:
                add("sample", track_id=add("track", pid=1, tid=1, name_id=text(domain)),
                    timestamp=span(call)[0], event_id=add_event(domain, call))
    for kernel in KERNELS:
        add_span("kernel_dispatch", "KERNEL_DISPATCH", kernel, agent_id=2, queue_id=16,
                 kernel_id=1 + (kernel[0] == "fill"), private_segment_size=0, group_segment_size=0,
                 grid_size_x=1024, grid_size_y=8, grid_size_z=1,
                 workgroup_size_x=64, workgroup_size_y=1, workgroup_size_z=1)
    add_span("memory_copy", "MEMORY_COPY", COPY, name_id=text(COPY[0]), size=4096, queue_id=None,
             src_agent_id=0, dst_agent_id=2)
    add_span("memory_allocate", "SCRATCH_MEMORY", SCRATCH, level="SCRATCH", type="ALLOC", size=64,
             agent_id=2, queue_id=16)
    write_database(path, content, script)


def v1_kernels(quote=""):
    return [["Index", "KernelName", "gpu-id", "queue-id", "pid", "tid", "BeginNs", "EndNs"],
            *([index, quote + kernel[0] + (" [clone .kd]" if "(" in kernel[0] else ".kd") + quote,
               2, 0, PID, TID, *span(kernel)] for index, kernel in enumerate(KERNELS))]


def v1_database(path, kernel_table, script=""):
    def row(event, **more):
        return {"Name": event[0], "Index": event[1], "pid": PID, "tid": TID,
                **dict(zip(("BeginNs", "EndNs"), span(event))), **more}

    header, *kernels = v1_kernels('"')
    operations = [*KERNELS, ('"<barrier packet>"', 9, 7000, 5)]
    write_database(path, {
        "HIP": [row(("hipMemcpy", 5, 450, 300), args="( dst(0x1) src(0x2) sizeBytes(4096) kind(1))")],
        "COPY": [row(("CopyHostToDevice", *COPY[1:]))],
        "rocTX": [row(CALLS["MARKER_CORE_RANGE_API"][0])],
        kernel_table: [dict(zip(header, kernel)) for kernel in kernels] if kernel_table == "KERN"
        else [row(operation, **{"dev-id": 2}) for operation in operations],
    }, script)
