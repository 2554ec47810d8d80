"""The share of stacks that reach their root, on real programs, beside perf's.

Usage: make bench-whole [B="[--stack-size=BYTES] [PROGRAM...]"]

Both tools are held to one test: the outermost frame is a function that threads begin in, or lies at
the entry point of its binary.
"""
import functools
import os
import pathlib
import re
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile

WORKLOADS = pathlib.Path(__file__).resolve().parents[1] / "workloads"
PAGE = "data:text/html,<script>for (let i = 0; i < 4000; i++) { document.write(" \
       "'<p>' + 'word '.repeat(i % 90)); if (i % 4 == 0) document.body.offsetHeight }</script>"

PROGRAMS = {
    "python": f"/usr/bin/python3 {WORKLOADS}/interp.py 3",
    "gcc": f"sh {WORKLOADS}/churn.sh 40",
    "g++": "g++ -O2 -std=c++17 -include regex -x c++ -c heavy.cpp -o /dev/null",
    "openssl": "openssl speed -seconds 1 -bytes 1024 sha256 aes-128-cbc rsa2048",
    "go": "./work 3s",
    "rust": "rustc -O --crate-type=lib heavy.rs",
    "chromium": f"chromium --headless --no-sandbox --disable-gpu --user-data-dir=profile "
                f"--disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' "
                f"--dump-dom {shlex.quote(PAGE)}",
}
BUILDS = {"go": f"go build {WORKLOADS}/work.go"}
INPUTS = {
    "heavy.cpp": 'bool f(const char *s) { return std::regex_match(s, std::regex("a+b")); }\n',
    "heavy.rs": "".join(f"pub fn f{n}(v: &mut Vec<[u8; {n}]>) -> usize {{ v.sort(); "
                        "v.iter().collect::<std::collections::BTreeSet<_>>().len() }\n"
                        for n in range(1, 9)),
}

ROOT = re.compile(r"(_start|_dl_start_user|(__GI_)?_*clone3?|runtime\.(goexit|mstart|rt0_go)(\.abi0)?|"
                  r"ret_from_fork\w*|entry_SYSCALL\w*|asm_\w+)")
ENTRY_SIZE = 128


@functools.lru_cache(maxsize=None)
def entry_offset(path):
    """The file offset of a 64-bit binary's entry point."""
    try:
        with open(path, "rb") as file:
            head = file.read(4096)
        entry, table = struct.unpack_from("<QQ", head, 24)
        for i in range(struct.unpack_from("<H", head, 56)[0]):
            kind, _, offset, address, _, size = struct.unpack_from("<IIQQQQ", head, table + 56 * i)
            if kind == 1 and address <= entry < address + size:
                return entry - address + offset
    except (OSError, struct.error):
        pass
    return None


def run(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True, errors="replace",
                          check=True).stdout


def of_perf(command):
    run(f"perf record -N --call-graph dwarf -e cpu-clock -c 1000000 -o perf.data -- {command}")
    text = run("perf script -i perf.data --no-inline --max-stack=4096 -F comm,ip,sym,dso")
    whole = samples = 0
    for sample in text.strip().split("\n\n"):
        frame = re.fullmatch(r"\s*([0-9a-f]+) (.*) \((.*)\)", sample.splitlines()[-1])
        samples += 1
        if frame and ROOT.fullmatch(frame[2]):
            whole += 1
        elif frame and entry_offset(frame[3]) is not None:
            whole += 0 <= int(frame[1], 16) - entry_offset(frame[3]) < ENTRY_SIZE
    return whole / samples, samples


def of_opscope(command, options):
    run(f"operf -g {options} -e cpu-clock:1000000 -- {command}")
    paths = {os.path.basename(path): path
             for path in re.findall(r'"(?:app|image)": "(/[^"]+)"', run("opreport --format=json"))}
    whole = claimed = total = 0
    for line in run("opreport --format=folded").splitlines():
        stack, weight = line.rsplit(" ", 1)
        root = stack.split(";")[1]
        name, _, offset = root.partition("+0x")
        entry = entry_offset(paths.get(name, ""))
        total += int(weight)
        claimed += int(weight) * (root != "[truncated]")
        whole += int(weight) * bool(ROOT.fullmatch(root) or (
            offset and entry is not None and 0 <= int(offset, 16) - entry < ENTRY_SIZE))
    return whole / total, claimed / total, total // 1000000


def main(arguments):
    options = " ".join(word for word in arguments if word.startswith("-"))
    print(f"{'program':10} {'samples':>8} {'opscope':>8} {'unmarked':>9} {'perf':>8}")
    for name in [word for word in arguments if not word.startswith("-")] or PROGRAMS:
        command = PROGRAMS[name]
        needed = BUILDS.get(name, command).split()[0]
        if not shutil.which(needed):
            print(f"{name:10} skipped: needs {needed}")
            continue
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            for file, text in INPUTS.items():
                pathlib.Path(file).write_text(text)
            run(BUILDS.get(name, "true"))
            ours, unmarked, samples = of_opscope(command, options)
            theirs, _ = of_perf(command)
        print(f"{name:10} {samples:8} {ours:8.2%} {unmarked:9.2%} {theirs:8.2%}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
