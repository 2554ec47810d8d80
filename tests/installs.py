#!/usr/bin/env python3
"""Installs opscope outside the checkout, removes the tree that it was built from, and has the
installed copy profile a program with stacks, gpu and mem.

  tarball  from the tarball; then uninstalled
  deb      from the Debian packages of the tarball, which must pass lintian; then purged
  clone    from a clone of the checkout's last commit; then uninstalled
  bare     the same with clang, DESTDIR, renamed commands, and every optional part off

All build with -Werror. $CC and $CFLAGS apply; CFLAGS=-O0 is the cheapest.
"""
import argparse
import contextlib
import json
import os
import pathlib
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile

SOURCE = pathlib.Path(__file__).resolve().parents[1]
JOBS = str(min(len(os.sched_getaffinity(0)), 8))
# A make that runs us must not steer the builds, and nothing may show an installation the way.
ENV = {name: value for name, value in os.environ.items()
       if not name.startswith(("MAKE", "MFLAGS", "OPSCOPE_", "OPROFILE_", "DEBUGINFOD_", "LD_"))}
ENV.update(LC_ALL="C.UTF-8", OCL_ICD_VENDORS="/etc/OpenCL/vendors/pocl.icd")

OPROFILE_NAMES = re.compile(
    r"(_?(op(annotate|archive|control|erf|gprof|help|import|jitconv|report|rofile|rofiled)|ocount)"
    r"|opagent|libopagent|libjvm[tp]i_oprofile)(\.(1|h|a|so).*)?")

# What dpkg writes lands in memory, and /run hides the machine's systemd.
OVERLAY = """set -e
mount -t tmpfs tmpfs "$0"
for top in etc usr var $(find /lib -maxdepth 0 -type d -printf %f); do
    mkdir "$0/$top" "$0/$top.work"
    mount -t overlay overlay -o "lowerdir=/$top,upperdir=$0/$top,workdir=$0/$top.work" "/$top"
done
mount -t tmpfs tmpfs /run
echo ready
exec cat"""


class Failure(Exception):
    pass


def expect(what, got, wanted):
    if got != wanted:
        raise Failure(f"{what}: got {got!r}, wanted {wanted!r}")


def processor_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(*command, cwd=None, **env):
    command = [str(word) for word in command]
    start = processor_time()
    try:
        result = subprocess.run(command, cwd=cwd, env={**ENV, **env}, stdin=subprocess.DEVNULL,
                                capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise Failure(f"there is no {command[0]}; ./quickstart --check-installs installs it")
    if result.returncode:
        output = result.stdout.splitlines()[-40:] + result.stderr.splitlines()[-40:]
        raise Failure("\n".join([f"{shlex.join(command)} failed:", *output]))
    if (spent := processor_time() - start) >= 2:
        print(f"{spent:5.0f} s  {shlex.join(command)[:60]}", flush=True)
    return result.stdout


def files_in(folder):
    return sorted(path.relative_to(folder) for path in folder.rglob("*")
                  if path.is_symlink() or not path.is_dir())


class Installation:
    """`enter` is put before each command, and `pattern` makes a command's installed name."""

    def __init__(self, prefix, work, pattern="{}", enter=()):
        self.prefix, self.work, self.pattern, self.enter = prefix, work, pattern, enter

    def command(self, name, *arguments):
        return run(*self.enter, self.prefix / "bin" / self.pattern.format(name), *arguments,
                   cwd=self.work)

    def compile(self, source, *flags):
        program = self.work / pathlib.Path(source).stem
        run(*self.enter, "cc", "-O1", "-g", "-pthread", SOURCE / "tests/programs" / source,
            "-o", program, *flags)
        return program

    def flags_of(self, module):
        folder = next(self.prefix.glob(f"lib/**/pkgconfig/{module}.pc")).parent
        return [*shlex.split(run("pkg-config", f"--define-variable=prefix={self.prefix}",
                                 "--cflags", "--libs", module, PKG_CONFIG_PATH=str(folder))),
                f"-Wl,-rpath,{folder.parent}"]

    def profile(self, flags=("-DOPENCL", "-lOpenCL")):
        def rows(view):
            return json.loads(self.command("opreport", "--format=json", f"--view={view}"))["rows"]

        self.command("operf", "-g", "-e", "cpu-clock:1000000", "-x", "gpu", "-x", "mem",
                     self.compile("three_jobs.c", *flags))
        stacks = self.command("opreport", "--format=folded", "event:cpu-clock")
        expect("the whole stack of spin",
               bool(re.search(r"^three_jobs;_start;.*;main;outer;spin \d+$", stacks, re.M)), True)
        expect("kernels", [(row["name"], row["calls"]) for row in rows("gpu-kernels")],
               [("bump", 5)])
        expect("bytes held", [row["peak_bytes"] for row in rows("memory") if row["tag"] == "hold"],
               [64 << 20])
        self.check_daemon()

    def check_daemon(self):
        """opcontrol finds oprofiled and ophelp, and they find the tables and plug-ins."""
        session = f"--session-dir={self.work}/daemon"
        self.command("opcontrol", session, "--start", "-e", "cpu-clock", f"--pid={os.getpid()}")
        self.command("opcontrol", session, "--shutdown")
        listed = self.command("opcontrol", session, "--list-events")
        expect("an event of the tables is listed", "CPU_CLK_UNHALTED" in listed, True)


def unpack(tarball, work):
    run("tar", "-xf", tarball, "-C", work)
    tree = work / tarball.name.removesuffix(".tar.gz")
    expect("products of a build in the tarball",
           [path for path in files_in(tree)
            if path.suffix in (".o", ".a", ".Po") or path.name == ".dirstamp"], [])
    return tree


def clone(work):
    tree = work / "opscope"
    run("git", "clone", "-q", SOURCE.as_uri(), tree)
    run("autoreconf", "-i", cwd=tree)
    return tree


@contextlib.contextmanager
def installed(tree, work, *flags, staged=False):
    """Gives the prefix, with the tree out of reach. Afterwards, the tree uninstalls it."""
    root = work / "root"
    prefix = root / "opt/ops"
    variables = [f"DESTDIR={root}"] if staged else []
    run("./configure", "-q", "--enable-werror", "--disable-dependency-tracking",
        f"--prefix={'/opt/ops' if staged else prefix}", *flags, cwd=tree)
    run("make", "-s", "-j", JOBS, "install", *variables, cwd=tree)
    run("make", "-s", "clean", cwd=tree)
    run("tar", "-cf", work / "tree.tar", "--format=posix", "-C", work, tree.name)
    shutil.rmtree(tree)

    yield prefix

    run("tar", "-xf", work / "tree.tar", "-C", work)
    configuration = prefix / "etc/opscope.conf"
    shipped = configuration.read_text()
    configuration.write_text(shipped + "MAX_AGE=7d\n")
    run("make", "-s", "uninstall", *variables, cwd=tree)
    expect("left with an edited configuration", files_in(root), [configuration.relative_to(root)])
    configuration.write_text(shipped)
    run("make", "-s", "uninstall", *variables, cwd=tree)
    expect("left by uninstall", files_in(root) + list(root.rglob("*opscope*")), [])


def way_tarball(work, tarball):
    with installed(unpack(tarball, work), work) as prefix:
        Installation(prefix, work).profile()


def way_clone(work, _):
    with installed(clone(work), work) as prefix:
        Installation(prefix, work).profile()


def way_bare(work, _):
    tree = clone(work)
    parts = set(re.findall(r"^  --with(?:out)?-([a-z-]+)", run("./configure", "--help", cwd=tree),
                           re.M)) - {"pkgconfigdir"}
    compiler = re.sub(r"\S+$", "clang", ENV.get("CC", "cc"))
    with installed(tree, work, f"CC={compiler}", "--program-prefix=os-", "--program-suffix=-2",
                   *(f"--without-{part}" for part in sorted(parts)), staged=True) as prefix:
        expect("names that OProfile has too",
               [path for path in files_in(prefix) if OPROFILE_NAMES.fullmatch(path.name)
                and "opscope" not in path.parts[:-1]], [])
        commands = {path.name for path in (prefix / "bin").iterdir()}
        expect("man pages that are missing",
               {name for name in commands if not (prefix / f"share/man/man1/{name}.1").exists()},
               set())
        completed = (prefix / "share/zsh/site-functions/_opscope").read_text().split("\n")[0]
        expect("commands that zsh completes", set(completed.split()[1:]), commands)
        expect("features that bash completes", run(
            "bash", "-c", '. "$0"; _opscope_offer "$1" -x sch | cut -f1',
            prefix / "share/bash-completion/completions/os-operf-2", prefix / "bin/os-operf-2"),
            "sched\n")
        units = "".join(path.read_text() for path in prefix.glob("lib/systemd/system/*"))
        expect("programs of the units", set(re.findall(r"(?:=/opt/ops/bin/|man:)([^ (]+)", units)),
               {"os-oprofiled-2", "os-opcontrol-2", "os-oppush-2"})
        expect("programs that link libbfd",
               [name for name in commands if "libbfd" in run("readelf", "-d", prefix / "bin" / name)],
               [])

        copy = Installation(prefix, work, "os-{}-2")
        jitter = copy.compile("jitter.c", *copy.flags_of("opagent"))
        expect("the soname", "[libos-opagent-2.so.1]" in run("readelf", "-d", jitter), True)
        copy.profile(copy.flags_of("opscope-trace"))


@contextlib.contextmanager
def private_machine(work):
    """Gives the words that run a command where changes to the system do not last, or None."""
    (work / "overlay").mkdir()
    with subprocess.Popen(["unshare", "--mount", "--propagation=private", "sh", "-c", OVERLAY,
                           work / "overlay"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, text=True) as holder:
        answer = holder.stdout.readline().strip()
        if answer == "ready":
            yield "nsenter", f"--target={holder.pid}", "--mount", "env", "-C", work
        else:
            print(f"deb: only unpacked, so the maintainer scripts are not run: {answer}")
            yield None


def way_deb(work, tarball):
    tree = unpack(tarball, work)
    expect("the version in debian/changelog",
           "opscope-" + run("dpkg-parsechangelog", "-SVersion", cwd=tree).strip(), tree.name)
    # CFLAGS would displace Debian's hardening flags, so -O0 is asked for in Debian's way.
    cheap = {"DEB_BUILD_OPTIONS": "noopt noautodbgsym", "DEB_CFLAGS_STRIP": "-g",
             "DPKG_DEB_COMPRESSOR_LEVEL": "1"}
    run("env", "-u", "CFLAGS", "dpkg-buildpackage", "--no-sign", f"--jobs={JOBS}", cwd=tree,
        CONFIGURE_FLAGS="-q --enable-werror --enable-silent-rules",
        **cheap if "-O0" in ENV.get("CFLAGS", "").split() else {})
    shutil.rmtree(tree)
    run("lintian", "--fail-on=error,warning", *work.glob("*.changes"))
    packages = sorted(work.glob("*.deb"))

    with private_machine(work) as enter:
        if not enter:
            for package in packages:
                run("dpkg", "-x", package, work / "root")
            Installation(work / "root/usr", work).profile()
            return
        run(*enter, "dpkg", "-i", *packages)
        run(*enter, "getent", "group", "opscope")
        run(*enter, "grep", "-x", "GROUP=opscope", "/etc/opscope.conf")
        run(*enter, "systemd-analyze", "verify", "opscope.service", "oppush.service")
        expect("enabled units", run(*enter, "find", "/etc/systemd", "-name", "op*.service"), "")
        run(*enter, "pkg-config", "--exists", "opscope", "opscope-trace", "opagent")
        Installation(pathlib.Path("/usr"), work, enter=enter).profile()
        run(*enter, "dpkg", "--purge", *(package.name.split("_")[0] for package in packages))
        expect("left by a purge", run(*enter, "find", *(work / "overlay" / top for top in
                                                        ("etc", "usr")), "-name", "*opscope*"), "")


WAYS = {"tarball": way_tarball, "deb": way_deb, "clone": way_clone, "bare": way_bare}


def main():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tarball", type=pathlib.Path, required=True, help="from 'make dist'")
    parser.add_argument("--keep", action="store_true", help="keep the folder that it works in")
    parser.add_argument("ways", nargs="*", metavar="WAY", help="the default is all")
    arguments = parser.parse_args()
    for way in set(arguments.ways) - set(WAYS):
        parser.error(f"there is no way '{way}'; choose from {', '.join(WAYS)}")

    scratch = pathlib.Path(tempfile.mkdtemp(prefix="opscope-installs-")).resolve()
    scratch.chmod(0o755)
    ENV.update(POCL_CACHE_DIR=str(scratch / "pocl"), POCL_WORK_GROUP_SPECIALIZATION="0")
    failed = False
    try:
        for way in dict.fromkeys(arguments.ways or WAYS):
            start, outcome = processor_time(), "passed"
            (scratch / way).mkdir()
            try:
                WAYS[way](scratch / way, arguments.tarball.resolve())
            except Failure as failure:
                print(failure)
                failed, outcome = True, "FAILED"
            print(f"{way}: {outcome}, in {processor_time() - start:.0f} s of processor time",
                  flush=True)
    finally:
        if arguments.keep:
            print(f"kept {scratch}")
        else:
            shutil.rmtree(scratch)
    return failed


if __name__ == "__main__":
    sys.exit(main())
