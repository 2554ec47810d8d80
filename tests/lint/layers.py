#!/usr/bin/env python3
"""Fails on an include that goes against the layers, on a feature's name outside ext/, and on a
step in the architecture page that the code lacks.

Usage: layers.py SOURCE-TREE
"""
import os
import pathlib
import re
import sys

# What each folder may include, besides its own files and the installed headers.
LAYERS = {
    "libop": [],
    "libopagent": [],
    "libdb": ["libop"],
    "libimage": ["libop"],
    "libfleet": ["libop", "libdb"],
    "daemon": ["libop", "libdb", "libimage"],
    "libpp": ["libop", "libdb", "libimage", "libfleet"],
    "utils": ["libop", "libdb", "libimage", "libfleet", "daemon", "libpp", "ext/builtin.h"],
    "ext": [],
    "doc": [],
}
# Features that fill the tables of others.
BORROWED = {"spproto": ["ext/sched/tables.h", "ext/mem/tables.h"]}
# The kernel and zlib use some of the same words, for things of their own.
HOMONYMS = {
    "daemon/kernel.c": ["__sched_text_"],
    "libop/event_spec.c": ["sched:sched_switch"],
    "libop/pmu.c": ['"ibs_op"', "come from IBS"],
    "libop/trace_format.c": ["sched_waking"],
    "libpp/event_names.c": ['"mem:"'],
    "libpp/stream.c": ["Z_MEM_ERROR"],
}
CODE = (".c", ".h", ".cpp", ".js", ".html", ".css")
INSTALLED = "libop/include"
PAGE = "doc/architecture.md"
STEP = re.compile(r"^\| [^|]+ \| `(\S+\.c)` \| `(\w+)` \|", re.M)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)', re.M)


def allowed(source):
    """The folders and files that a source may include; None if it is in no layer."""
    top = source.parts[0]
    if source.is_relative_to(INSTALLED):
        return [INSTALLED]
    if top == "ext" and len(source.parts) > 2:
        return [INSTALLED, f"ext/{source.parts[1]}", *BORROWED.get(source.parts[1], [])]
    return [INSTALLED, top, *LAYERS[top]] if top in LAYERS else None


def resolve(root, source, quote, name):
    """Looks where the compiler would. None for a file from outside the tree."""
    for folder in [source.parent] * (quote == '"') + [".", INSTALLED]:
        path = (root / folder / name).resolve()
        if path.is_file() and path.is_relative_to(root):
            return path.relative_to(root)
    return None


def sources(root):
    for top in sorted(os.listdir(root)):
        if top != "tests" and not top.startswith((".", "build", "stage", "opscope-")):
            for path in sorted((root / top).rglob("*")):
                if path.suffix in CODE:
                    yield path.relative_to(root)


def named_features(source, text, features):
    """The features are the folders of ext/. The installed headers may give them as examples."""
    if source.parts[0] in ("ext", "doc") or source.is_relative_to(INSTALLED):
        return
    name = re.compile(rf"(?<![a-z0-9])({'|'.join(features)})(?![a-z])", re.I)
    for homonym in ["<sched.h>", *HOMONYMS.get(str(source), [])]:
        text = text.replace(homonym, "")
    for number, line in enumerate(text.splitlines(), 1):
        if match := name.search(line):
            yield f"{source}:{number}: names the feature {match[1]}, which only ext/ may know"


def missing_steps(root):
    """The page gives the way of a sample as rows of a file and a function."""
    steps = STEP.findall((root / PAGE).read_text())
    if not steps:
        yield f"{PAGE}: it has no table of steps"
    for file, function in steps:
        text = (root / file).read_text() if (root / file).exists() else ""
        if not re.search(rf"^\w.*\b{function}\(", text, re.M):
            yield f"{PAGE}: {file} has no function {function}"


def faults(root):
    yield from missing_steps(root)
    features = [path.name for path in (root / "ext").iterdir() if (path / "local.mk").exists()]
    for source in sources(root):
        places = allowed(source)
        if places is None:
            yield f"{source}: its folder is in no layer; add it to tests/lint/layers.py"
            continue
        text = (root / source).read_text(errors="replace")
        yield from named_features(source, text, features)
        for match in INCLUDE.finditer(text):
            target = resolve(root, source, *match.groups())
            if target and not any(map(target.is_relative_to, places)):
                line = text.count("\n", 0, match.start()) + 1
                yield f"{source}:{line}: includes {target}, but may see only {', '.join(places)}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(pathlib.Path(sys.argv[1]).resolve())) or 0)
