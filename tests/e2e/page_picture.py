#!/usr/bin/env python3
"""Profiles doc/examples/frames.c, and photographs its page for the manual. Run it as root."""
import ctypes
import os
import pathlib
import socket
import subprocess
import sys
import tempfile

import browser

DOC = pathlib.Path(__file__).resolve().parents[2] / "doc"
CLONE_NEWUTS = 0x04000000


def run(*command):
    subprocess.run(command, check=True)


def photograph(page, name):
    page.hover(0, 0)
    page.screenshot("shot.png")
    run("pngquant", "--force", "--strip", "--nofs", "--speed=1", "--output", DOC / name, "128", "shot.png")


def main():
    run("cc", "-O1", "-g", "-pthread", DOC / "examples/frames.c", "-o", "frames", "-lOpenCL")
    run("./frames", "--once")
    run("operf", "-g", "-x", "gpu", "-x", "sched", "-x", "mem:heap", "./frames")
    run("opreport", "-o", "frames.html")
    page = browser.Browser()
    try:
        page.resize(1280, 720)
        page.open("frames.html")
        page.click("#brand")  # takes the focus from the graph
        photograph(page, "page.png")
        page.click("#tabs a", "Timeline")
        page.press("t", "/", *"blur", "Enter")
        page.press("/", "Escape")
        page.click("#brand")
        photograph(page, "page-timeline.png")
    finally:
        page.close()


if __name__ == "__main__":
    # The page names its host, so the recording is made in a namespace with a name of its own.
    if ctypes.CDLL(None).unshare(CLONE_NEWUTS):
        sys.exit("cannot make a namespace for the host's name; run this as root")
    socket.sethostname("example")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(POCL_CACHE_DIR=folder, POCL_MAX_PTHREAD_COUNT="1")
        main()
