"""The tracing service as it is installed: its headers, its library and the sample client."""
import re
import shutil

from harness import PREFIX, Case, build, needs

FLAGS = (f"-I{PREFIX}/include", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib",
         "-Wl,--no-as-needed", "-lopagent")
LIBRARY = ("-shared", "-fPIC", *FLAGS)
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
SAMPLE = str(PREFIX / "share/doc/opscope/examples/trace_client.c")
PRINTED = ['kernel-dispatch complete "saxpy": 250 ns, 512 work-items',
           'memory-copy device-to-host "": 70 ns, 4096 bytes',
           'marker instant "held": 0 ns',
           "3 records, 0 dropped"]


def client():
    return build(SAMPLE, "-std=c99", "-fvisibility=hidden", *STRICT, *LIBRARY, name="client.so")


class Tracing(Case):
    def trace(self, *arguments, tools="", program=None):
        return self.call(program or build("trace_source.c", *FLAGS), *arguments,
                         env={"OPSCOPE_TRACE_TOOLS": str(tools)}).stderr.splitlines()

    def test_the_sample_client_has_everything_by_exit(self):
        self.assertEqual(self.trace(tools=client()), PRINTED)
        self.assertEqual(self.trace(), [])

    def test_several_tools_and_bad_entries(self):
        copy = shutil.copy(client(), self.dir / "copy.so")
        lines = self.trace(tools=f"{client()}::/missing.so:libm.so.6:{copy}:{client()}")
        self.assertRegex(lines[0], "cannot load .*/missing.so")
        self.assertRegex(lines[1], "libm.so.6.* does not export optrace_configure")
        self.assertEqual([line for line in lines if "records" in line], PRINTED[-1:] * 2)

    def test_tools_that_are_linked_in(self):
        program = build("trace_source.c", SAMPLE, *FLAGS, str(client()))
        lines = self.trace(program=program)
        self.assertEqual([line for line in lines if "records" in line], PRINTED[-1:] * 2)

    def test_a_child_has_its_own_records(self):
        lines = self.trace("fork", tools=client())
        for line in PRINTED[:3] + ['marker instant "child": 0 ns']:
            self.assertEqual(lines.count(line), 1, lines)

    def test_closed_libraries_stay(self):
        loader = build("trace_source.c", "-DLOADER", FLAGS[0])
        source = build("trace_source.c", *LIBRARY)
        self.assertEqual(self.trace(client(), source, program=loader), PRINTED)

    def test_our_threads_do_not_keep_a_program_alive(self):
        self.assertEqual(self.trace("orphan", tools=client()), PRINTED)

    @needs("g++")
    def test_the_sample_is_also_cxx(self):
        self.call("g++", "-std=c++20", *STRICT, "-include", "opscope/trace_source.h", SAMPLE,
                  *LIBRARY, "-o", "cxx.so")
        self.assertEqual(self.trace(tools=self.dir / "cxx.so"), PRINTED)

    @needs("nm")
    def test_the_library_exports_what_the_headers_declare(self):
        headers = "".join(path.read_text() for path in PREFIX.glob("include/opscope/trace*.h"))
        declared = set(re.findall(r"\b(optrace_\w+)\(", headers))
        symbols = self.call("nm", "-D", PREFIX / "lib/libopagent.so.1").stdout
        self.assertEqual(set(re.findall(r" T (\w+)@@OPTRACE_1\.0", symbols)),
                         {name for name in declared if not name.endswith("_fn")})
