#!/usr/bin/env python3
"""Fails on an include that goes against the layers. Usage: layers.py SOURCE-TREE"""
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
INSTALLED = "libop/include"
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
                if path.suffix in (".c", ".h", ".cpp"):
                    yield path.relative_to(root)


def faults(root):
    for source in sources(root):
        places = allowed(source)
        if places is None:
            yield f"{source}: its folder is in no layer; add it to tests/lint/layers.py"
            continue
        text = (root / source).read_text(errors="replace")
        for match in INCLUDE.finditer(text):
            target = resolve(root, source, *match.groups())
            if target and not any(map(target.is_relative_to, places)):
                line = text.count("\n", 0, match.start()) + 1
                yield f"{source}:{line}: includes {target}, but may see only {', '.join(places)}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(pathlib.Path(sys.argv[1]).resolve())) or 0)
