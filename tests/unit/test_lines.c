/* Every address of a program's code is compared with what llvm-addr2line says. */
#include <fcntl.h>
#include <inttypes.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libimage/elf.h"
#include "libimage/lines.h"
#include "tests/unit/binaries.h"

static void write_sources(void)
{
	run("mkdir inc");
	write_text("inc/mix.h", "extern volatile long sink;\n"
				"namespace deep {\n"
				"struct Pair { long a, b, c, d; };\n"
				"inline long turn(long x) { sink = x; return x * 31 + sink; }\n"
				"template <class F> inline long twice(F f, long x) {\n"
				"	return f(turn(x)) +\n"
				"	       f(turn(x + 1));\n"
				"}\n"
				"}\n");
	write_text("one.cc", "#include \"mix.h\"\n"
			     "volatile long sink;\n"
			     "deep::Pair first;\n"
			     "long other(long);\n"
			     "long dropped(long x) { return deep::turn(x); }\n"
			     "int main(int n, char **)\n"
			     "{\n"
			     "	struct Local {\n"
			     "		__attribute__((noinline)) static long f(long x) { return "
			     "deep::turn(x); }\n"
			     "	};\n"
			     "	return deep::twice([](long x) { return deep::turn(x) ^ 5; }, n) +\n"
			     "	       other(n) + Local::f(n);\n"
			     "}\n");
	write_text("two.cc", "#include \"mix.h\"\n"
			     "deep::Pair second;\n"
			     "long other(long n) {\n"
			     "	for (long i = 0; i < n; i++)\n"
			     "		sink = deep::twice(deep::turn, i);\n"
			     "	return n;\n"
			     "}\n");
}

struct subject {
	int fd;
	struct opimg *image;
	struct opimg_lines *lines;
};

static int open_subject(struct subject *subject)
{
	char path[PATH_MAX];
	struct opimg_search search = { .path = realpath("prog", path) };

	*subject = (struct subject){ .fd = open("prog", O_RDONLY) };
	assert_ok(opimg_open(&subject->image, subject->fd, &err));
	return opimg_lines_open(&subject->lines, subject->image, &search, &err);
}

static void close_subject(struct subject *subject)
{
	opimg_lines_close(subject->lines);
	opimg_close(subject->image);
	op_close(&subject->fd);
}

/* Writes what addr2line -a -f -i -s would, but nothing for code that it has no line for. */
static int write_chains(const struct subject *subject)
{
	const struct opimg_extent text =
		opimg_extent_of(opimg_section_named(subject->image, ".text"));
	OP_AUTO_FILE FILE *ours = fopen("ours", "w");
	OP_AUTO_FILE FILE *addresses = fopen("addresses", "w");
	struct opimg_place chain[OPIMG_MAX_INLINES];
	int deepest = 0;

	ck_assert(ours && addresses);
	for (uint64_t address = text.address; address < text.address + text.size; address++) {
		const int count = opimg_inlines_at(subject->lines, address, chain);

		fprintf(addresses, "0x%" PRIx64 "\n", address);
		deepest = OP_MAX(deepest, count);
		for (int i = 0; i < count && chain[0].line; i++)
			fprintf(ours, "0x%" PRIx64 " %s %s:%u\n", address,
				i + 1 < count ? chain[i].function : "-", op_basename(chain[i].file),
				chain[i].line);
	}
	return deepest;
}

/* The outermost function is left out, since addr2line takes that from the symbol table. */
static const char *const reshape =
	"function flush(i) { if (n && at[1] !~ /:[0?]$/) for (i = 1; i <= n; i++)"
	"  print address, (i < n ? name[i] : \"-\"), at[i]; n = 0 }"
	"/^0x/ { flush(); address = $1; sub(/0x0*/, \"0x\", address); next }"
	"{ name[++n] = $0; getline; at[n] = $1 } END { flush() }";

#define SPLIT                                                                                     \
	"objcopy --only-keep-debug prog prog.debug && objcopy -S --add-gnu-debuglink=prog.debug " \
	"prog"
#define DWZ "cp prog twin && dwz -m common -M common prog twin && test -s common"

static const struct {
	const char *needs, *compiler, *afterwards;
} builds[] = {
	{ "g++", "g++ -gdwarf-4", "true" },
	{ "g++", "g++ -gdwarf-5", "true" },
	{ "g++", "g++ -g -gz", "true" },
	{ "g++", "g++ -g -no-pie -ffunction-sections -Wl,--gc-sections", "true" },
	{ "g++", "g++ -g", SPLIT },
	{ "g++", "g++ -gdwarf-4 -gsplit-dwarf", "true" },
	{ "g++", "g++ -gdwarf-5 -gsplit-dwarf", "true" },
	{ "dwz", "g++ -g", DWZ },
	{ "clang++", "clang++ -gdwarf-4", "true" },
	{ "clang++", "clang++ -gdwarf-5", "true" },
	{ "clang++", "clang++ -gdwarf-5 -ffunction-sections", "true" },
	{ "clang++", "clang++ -gdwarf-5 -gsplit-dwarf", "true" },
};

static void build(const char *compiler)
{
	write_sources();
	run("%s -O2 -Iinc -c one.cc two.cc && %s one.o two.o -o prog", compiler, compiler);
}

START_TEST(chains_are_those_of_addr2line)
{
	OP_AUTO(close_subject) struct subject subject = { .fd = -1 };
	char command[64];

	snprintf(command, sizeof(command), "%s --version", builds[_i].needs);
	require(command);
	require("llvm-addr2line --version");
	build(builds[_i].compiler);
	/* LLVM cannot read every form that gcc splits, so it gets the same code unsplit. */
	if (strstr(builds[_i].compiler, "split"))
		run("%s -gno-split-dwarf -O2 -Iinc one.cc two.cc -o plain", builds[_i].compiler);
	else
		run("cp prog plain && %s", builds[_i].afterwards);
	assert_ok(open_subject(&subject));
	ck_assert_int_ge(write_chains(&subject), 3);
	run("llvm-addr2line -a -f -i -s -e plain <addresses | awk '%s' >theirs", reshape);
	ck_assert_str_eq(output_of("diff ours theirs | head -9 | tr '\\n' ' '; echo"), "");
}
END_TEST

START_TEST(a_function_opens_at_its_brace)
{
	OP_AUTO(close_subject) struct subject subject = { .fd = -1 };
	struct opimg_place place;

	require("g++ --version");
	build("g++ -g");
	assert_ok(open_subject(&subject));
	ck_assert(opimg_line_opening(subject.lines, place_of("prog", "main").address, &place));
	ck_assert_str_eq(op_basename(place.file), "one.cc");
	ck_assert_uint_eq(place.line, 7);
}
END_TEST

START_TEST(checksums_are_those_of_md5sum)
{
	OP_AUTO(close_subject) struct subject subject = { .fd = -1 };
	uint8_t md5[OPIMG_MD5_SIZE];
	char hex[2 * OPIMG_MD5_SIZE + 1];

	require("clang++ --version");
	build(_i ? "clang++ -gdwarf-5 -gz" : "clang++ -gdwarf-5");
	assert_ok(open_subject(&subject));
	ck_assert(opimg_line_md5(subject.lines, place_of("prog", "_Z5otherl").address, md5));
	for (size_t i = 0; i < sizeof(md5); i++)
		sprintf(hex + 2 * i, "%02x", md5[i]);
	ck_assert_str_eq(hex, output_of("md5sum two.cc | cut -c-32"));
}
END_TEST

START_TEST(a_lost_dwo_file_costs_only_the_inlines)
{
	OP_AUTO(close_subject) struct subject subject = { .fd = -1 };

	require("g++ --version");
	build("g++ -g -gsplit-dwarf");
	run("rm one.dwo two.dwo && mkfifo %s", _i ? "prog.dwp" : "two.dwo");
	assert_ok(open_subject(&subject));
	ck_assert_int_eq(write_chains(&subject), 1);
	ck_assert(op_ends_with(opimg_lines_missing_part(subject.lines), ".dwo"));
}
END_TEST

START_TEST(a_wrong_dwz_file_is_refused)
{
	OP_AUTO(close_subject) struct subject subject = { .fd = -1 };

	require("dwz --version");
	build("g++ -g");
	run(DWZ " && rm common && %s common", _i ? "mkfifo" : "cp twin");
	assert_fails(open_subject(&subject), "needs common");
}
END_TEST

START_TEST(damage_is_survived)
{
	static const char *const sections[] = { ".debug_info", ".debug_abbrev", ".debug_line",
						".debug_rnglists" };
	struct opimg_place chain[OPIMG_MAX_INLINES];
	struct subject subject;
	uint8_t md5[OPIMG_MD5_SIZE], old;
	unsigned int seed = 1, answers = 0;

	require("clang++ --version");
	build("clang++ -gdwarf-5");
	assert_ok(open_subject(&subject));

	const struct opimg_extent part =
		opimg_extent_of(opimg_section_named(subject.image, sections[_i]));
	const struct place code = place_of("prog", "main");
	OP_AUTO_FD int fd = open("prog", O_RDWR);

	close_subject(&subject);
	for (uint64_t at = part.offset; at < part.offset + part.size; at++) {
		const uint8_t noise = (uint8_t)rand_r(&seed);

		ck_assert(pread(fd, &old, 1, (off_t)at) == 1 &&
			  pwrite(fd, &noise, 1, (off_t)at) == 1);
		for (uint64_t i = open_subject(&subject) < 0 ? code.size : 0; i < code.size;
		     i += 8) {
			answers += opimg_inlines_at(subject.lines, code.address + i, chain) > 0;
			opimg_line_md5(subject.lines, code.address + i, md5);
		}
		close_subject(&subject);
		ck_assert(pwrite(fd, &old, 1, (off_t)at) == 1);
	}
	ck_assert_uint_gt(answers, 0);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, chains_are_those_of_addr2line, 0, (int)OP_COUNT_OF(builds));
	tcase_add_test(tests, a_function_opens_at_its_brace);
	tcase_add_loop_test(tests, checksums_are_those_of_md5sum, 0, 2);
	tcase_add_loop_test(tests, a_lost_dwo_file_costs_only_the_inlines, 0, 2);
	tcase_add_loop_test(tests, a_wrong_dwz_file_is_refused, 0, 2);
	tcase_add_loop_test(tests, damage_is_survived, 0, 4);
}
