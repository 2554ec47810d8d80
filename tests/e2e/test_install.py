"""What is installed beside the commands: libraries, pkg-config files and shell completion.
tests/installs.py tests the ways of installing."""
import os
import pty
import re
import select
import shlex

from harness import PREFIX, PROGRAMS, SOURCE, Case, needs

COMMANDS = sorted(path.name for path in (PREFIX / "bin").iterdir())


@needs("readelf", "pkg-config")
class Libraries(Case):
    def link(self, source, *modules, flags=()):
        found = self.call("pkg-config", f"--define-variable=prefix={PREFIX}", "--cflags", "--libs",
                          *modules, env={"PKG_CONFIG_LIBDIR": f"{PREFIX}/lib/pkgconfig"}).stdout
        self.call("gcc", "-pthread", *flags, source, "-o", "out", *shlex.split(found),
                  f"-Wl,-rpath,{PREFIX}/lib")
        return self.call("readelf", "-W", "--dyn-syms", "out").stdout

    def test_a_compiler_binds_to_oprofiles_version(self):
        self.assertRegex(self.link(PROGRAMS / "jitter.c", "opagent"),
                         r"UND op_open_agent@OPAGENT_1\.0")

    def test_a_back_end_binds_to_the_services_version(self):
        self.assertRegex(self.link(PROGRAMS / "trace_source.c", "opscope-trace"),
                         r"UND optrace_write@OPTRACE_1\.0")
        self.call("./out")

    def test_the_static_libraries_export_nothing(self):
        sanitized = b"__asan_" in (PREFIX / "lib/libopscope.a").read_bytes()
        symbols = self.link(PROGRAMS / "gpu_source.c", "opscope-trace", "opscope-agent", "opscope",
                            flags=("-D_GNU_SOURCE", "-shared", "-fPIC", "-Wl,-z,defs",
                                   "-Wl,-u,op_table_free", "-fvisibility=hidden",
                                   *["-fsanitize=address,undefined"] * sanitized))
        self.assertIn("op_table_free", self.call("readelf", "-Ws", "out").stdout)
        self.assertEqual(re.findall(r"(?:GLOBAL|WEAK) +\w+ +\d+ (op\w+)", symbols), [])

    def test_every_exported_symbol_has_a_version(self):
        symbols = self.call("readelf", "-W", "--dyn-syms", PREFIX / "lib/libopagent.so").stdout
        exported = re.findall(r"(?:GLOBAL|WEAK) +\w+ +\d+ \w+(\S*)", symbols)
        self.assertEqual(set(exported), {"@@OPAGENT_1.0", "@@OPTRACE_1.0"})

    def test_only_the_programs_that_the_readme_names_link_libbfd(self):
        claim = re.search(r"^Only (.*?) links? libbfd", (SOURCE / "README.md").read_text(), re.M)
        binaries = [path for folder in ("bin", "lib", "libexec")
                    for path in (PREFIX / folder).rglob("*")
                    if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
        # Symbols too, as some systems link it statically.
        linked = {path.name for path in binaries if re.search(
            r"\[lib(bfd|opcodes)| bfd_[a-z]", self.call("readelf", "-Wds", path).stdout)}
        self.assertGreater(len(binaries), len(COMMANDS))
        if not linked:
            self.skipTest("built without libbfd")
        self.assertEqual(linked, set(re.findall(r"`(\w+)`", claim[1])))


class Completion:
    """Types into a real shell on a terminal. Ctrl-T prints the line as it stands, and clears it."""

    def start(self, *command, setup):
        self.terminal, other = pty.openpty()
        self.addCleanup(os.close, self.terminal)
        self.spawn("setsid", "--ctty", *command, stdin=other, stdout=other, stderr=other,
                   env={"TERM": "dumb", "HOME": str(self.dir), "INPUTRC": "/dev/null"})
        os.close(other)
        (self.dir / "folder").mkdir()
        (self.dir / "folio.data").touch()
        (self.dir / "setup").write_text(setup)
        self.type(". ./setup; echo '<''<ready>''>'\n")

    def type(self, keys):
        os.write(self.terminal, keys.encode())
        self.screen = ""
        while not (line := re.search("<<(.*)>>", self.screen)):
            self.assertTrue(select.select([self.terminal], [], [], 60)[0], self.screen)
            self.screen += os.read(self.terminal, 65536).decode()
        return line[1]

    def completes(self, lines):
        """Each line has a | where Tab is pressed, and then what that must add."""
        for line in lines:
            with self.subTest(line):
                self.assertEqual(self.type(line.split("|")[0] + "\t\x14"), line.replace("|", ""),
                                 self.screen)

    def test_options_names_and_paths(self):
        self.completes([f"{command} --vers|ion " for command in COMMANDS])
        self.completes([
            "operf --session-d|ir=", "operf --session-dir=fol|der/", "opimport foli|o.data ",
            "opreport -o foli|o.data ", "operf -e major-f|aults ", "ophelp major-f|aults ",
            "opcontrol --event=major-f|aults ", "ocount -e cpu-clock:0,major-f|aults ",
            "opreport event:major-f|aults ", "operf -gx sc|hed ", "opcontrol --attach=gp|u ",
            "opreport --view=gpu-k|ernels ", "opreport --format spe|edscope ",
            "opcontrol --format=prom|etheus ", "operf --unwind=dw|arf ",
            "opreport --sort=image,app|-name ", "operf -e cpu-clock -g opimpo|rt ",
            "operf -- true --vers|", "opreport --view=nothing|",
            f"{PREFIX}/bin/operf -x sc|hed "])


@needs("bash", "setsid")
class Bash(Completion, Case):
    def setUp(self):
        super().setUp()
        self.start("bash", "--norc", "--noprofile", "-i", setup=f"""
            . {PREFIX}/share/bash-completion/completions/opreport
            show() {{ echo "<<$READLINE_LINE>>"; READLINE_LINE=; }}
            bind -x '"\\C-t": show'""")

    def test_each_command_has_a_file_to_be_loaded_by(self):
        for command in COMMANDS:
            self.assertTrue((PREFIX / "share/bash-completion/completions" / command).is_file())


@needs("zsh", "setsid")
class Zsh(Completion, Case):
    def setUp(self):
        super().setUp()
        # Reading all of zsh's own completions would take longer than the test.
        self.start("zsh", "-f", "-i", setup=f"""
            all=($fpath)
            fpath=({PREFIX}/share/zsh/site-functions ${{(M)all:#*/Completion(|/Base|/Zsh)}})
            autoload -U compinit
            ((${{#fpath}} > 1)) || fpath+=($all)
            compinit -u -D
            fpath+=($all)
            autoload -U _files _path_files _list_files _have_glob_qual _path_commands
            show() {{ print -r -- "<<$BUFFER>>"; BUFFER=; }}
            zle -N show
            bindkey '^T' show""")
