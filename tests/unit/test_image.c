/* Names in real binaries, checked against what binutils say about them. */
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <opscope/text.h>
#include <opscope/vec.h>

#include "libimage/image.h"
#include "tests/unit/binaries.h"

struct answer {
	struct opimg_name name;
	char text[OPIMG_MAX_NAME + 1];
};

static int keep_answer(void *arg, const struct opimg_name *name)
{
	struct answer *answer = arg;

	answer->name = *name;
	op_copy_text(answer->text, sizeof(answer->text), name->text);
	return 0;
}

static const struct answer *ask_image(const struct opimg *image, const char *path, uint64_t offset)
{
	static struct answer answer;
	struct opimg_search search = { .path = path, .roots = "missing::root" };

	answer.name.size = 0;
	assert_ok(opimg_lookup(image, &search, &offset, 1, keep_answer, &answer, &err));
	ck_assert(offset - answer.name.start < answer.name.size);
	return &answer;
}

static const struct answer *ask(const char *binary, uint64_t offset)
{
	OP_AUTO_FD int fd = open(binary, O_RDONLY);
	OP_AUTO(opimg_drop) struct opimg *image = NULL;
	char path[PATH_MAX];

	assert_ok(opimg_open(&image, fd, &err));
	return ask_image(image, realpath(binary, path), offset);
}

/* With "" for @text, expects a function that has no name. */
static void expect(const char *binary, struct place place, const char *text)
{
	for (uint64_t at = 0; at < place.size; at += OP_MAX(place.size - 1, 1)) {
		const struct answer *answer = ask(binary, place.offset + at);

		ck_assert_str_eq(answer->text, text);
		ck_assert_int_eq(answer->name.kind, text[0] ? OPIMG_SYMBOL : OPIMG_FUNCTION);
		ck_assert_uint_eq(answer->name.start, place.offset);
		ck_assert_uint_eq(answer->name.size, place.size);
		ck_assert_uint_eq(answer->name.address, place.address);
	}
	ck_assert_uint_gt(place.size, 0);
}

static const char *name_at(const char *binary, const char *symbol, uint64_t distance)
{
	return ask(binary, place_of(binary, symbol).offset + distance)->text;
}

static const char *const linkers[] = { "bfd", "gold", "lld", "mold" };

static void require_linker(const char *linker)
{
	char command[64];

	snprintf(command, sizeof(command), "gcc -fuse-ld=%s -Wl,--version", linker);
	require(command);
}

START_TEST(every_linker_gives_the_same_names)
{
	static const char *const modes[] = { "-pie -fPIE", "-no-pie", "-static" };

	require_linker(linkers[_i]);
	write_program();
	for (size_t i = 0; i < OP_COUNT_OF(modes); i++) {
		run("gcc -fuse-ld=%s %s prog.c -o prog && strip prog -o bare", linkers[_i],
		    modes[i]);

		struct place hidden = place_of("prog", "hidden");
		OP_AUTO_FD int fd = open("prog", O_RDONLY);
		OP_AUTO(opimg_drop) struct opimg *image = NULL;
		uint64_t address;

		expect("prog", hidden, "hidden");
		expect("prog", place_of("prog", "main"), "main");
		expect("bare", hidden, "");
		assert_ok(opimg_open(&image, fd, &err));
		ck_assert(opimg_address(image, hidden.offset, &address));
		ck_assert_uint_eq(address, hidden.address);
		ck_assert(!opimg_address(image, UINT64_C(1) << 40, &address));
	}
}
END_TEST

START_TEST(stripped_code_borrows_no_name)
{
	write_program();
	run("gcc -shared -fPIC prog.c -o lib && strip lib -o bare");
	expect("bare", place_of("lib", "first"), "first");
	expect("bare", place_of("lib", "hidden"), "");
	expect("bare", place_of("lib", "last"), "last");

	run("gcc -shared -fPIC -fno-asynchronous-unwind-tables -fno-unwind-tables prog.c -o lib && "
	    "strip lib -o bare");

	struct place first = place_of("lib", "first"), last = place_of("lib", "last");
	const struct answer *gap = ask("bare", place_of("lib", "hidden").offset);

	ck_assert_int_eq(gap->name.kind, OPIMG_GAP);
	ck_assert_uint_eq(gap->name.start, first.offset + first.size);
	ck_assert_uint_eq(gap->name.start + gap->name.size, last.offset);
}
END_TEST

static const char assembly[] = ".text\n"
			       ".globl sized, entry, __libc_get, get, choose, bare_export\n"
			       ".weak get\n"
			       ".type sized, %function\n"
			       "sized: .skip 16\n"
			       "inside: .skip 16\n"
			       ".size sized, 32\n"
			       ".skip 16\n"
			       "label: .skip 32\n"
			       "entry: .cfi_startproc\n"
			       ".skip 32\n"
			       ".cfi_endproc\n"
			       ".skip 16\n"
			       ".type a, %function; .type __libc_get, %function\n"
			       ".type get, %function\n"
			       "a: __libc_get: get: .skip 16\n"
			       ".size a, 16; .size __libc_get, 16; .size get, 16\n"
			       ".type choose, %gnu_indirect_function; .type resolver, %function\n"
			       "choose: resolver: .skip 16\n"
			       ".size choose, 16; .size resolver, 16\n"
			       ".type outer, %function; .type nested, %function\n"
			       "outer: .skip 16\n"
			       "nested: .skip 32\n"
			       ".size outer, 48; .size nested, 16\n"
			       "bare_export: .skip 32\n";

START_TEST(labels_and_aliases)
{
	write_text("code.s", assembly);
	run("gcc -shared -nostdlib code.s -o lib && strip lib -o bare");

	struct place label = place_of("lib", "label"), entry = place_of("lib", "entry");

	label.size = entry.size = 32;
	expect("lib", place_of("lib", "sized"), "sized");
	ck_assert_str_eq(name_at("lib", "sized", 32), "");
	expect("lib", label, "label");
	expect("lib", entry, "entry");
	ck_assert_str_eq(name_at("lib", "entry", 32), "");
	ck_assert_str_eq(name_at("lib", "a", 0), "get");
	ck_assert_str_eq(name_at("lib", "choose", 0), "resolver");
	ck_assert_str_eq(name_at("lib", "outer", 15), "outer");
	ck_assert_str_eq(name_at("lib", "outer", 16), "nested");
	ck_assert_str_eq(name_at("lib", "outer", 32), "outer");
	ck_assert_str_eq(name_at("lib", "bare_export", 31), "bare_export");

	expect("bare", entry, "entry");
	expect("bare", place_of("lib", "choose"), "choose");
	ck_assert_str_eq(ask("bare", place_of("lib", "bare_export").offset + 31)->text, "");
}
END_TEST

START_TEST(versions_are_cut_and_long_names_too)
{
	write_text("code.c", "void new_call(void) {}\n"
			     "__asm__(\".symver new_call, call@@V2\");\n"
			     "__asm__(\".symver new_call, old@V1\");\n");
	write_text("versions", "V1 { global: old; }; V2 { global: call; local: *; };");
	run("gcc -shared -fPIC code.c -Wl,--version-script=versions -o lib");
	ck_assert_str_eq(name_at("lib", "new_call", 0), "call");

	run("printf 'void a(void) {} void b%%020000d(void) {}' 0 >long.c && "
	    "gcc -shared -fPIC long.c -o lib");
	ck_assert_uint_eq(strlen(name_at("lib", "a", place_of("lib", "a").size)), OPIMG_MAX_NAME);
}
END_TEST

/* Where the first call out of main() goes, as objdump reads it. */
static uint64_t callee_of_main(const char *binary, const char *objdump)
{
	struct place main = place_of(binary, "main");
	const char *target =
		output_of("%s -d --no-show-raw-insn --start-address=%" PRIu64 " %s | "
			  "awk '$2 ~ /^(call[lq]?|bl)$/ && $4 !~ /^<main\\+/ { print $3; exit }'",
			  objdump, main.address, binary);

	return strtoull(target, NULL, 16) - main.address + main.offset;
}

static void expect_stub(const char *binary, const char *objdump, const char *text)
{
	uint64_t offset = callee_of_main(binary, objdump);
	const struct answer *answer = ask(binary, offset + 5);

	ck_assert_str_eq(answer->text, text);
	ck_assert_uint_eq(answer->name.start, offset);
	ck_assert_uint_le(answer->name.size, 24);
}

START_TEST(stubs_are_named_by_their_target)
{
	static const char *const flags[] = {
		"",
		"-no-pie -fno-pie -Wl,-z,now",
		"-DTAKE_ADDRESS", /* the stub then shares a slot, and is in .plt.got */
#ifdef __x86_64__
		"-fcf-protection -Wl,-z,ibtplt",
#endif
	};

	require_linker(linkers[_i]);
	write_text("prog.c", "#include <stdlib.h>\n"
			     "#include <unistd.h>\n"
			     "int main(void) { return getppid() + rand() + getuid(); }\n"
			     "#ifdef TAKE_ADDRESS\n"
			     "void *address(void) { return getppid; }\n"
			     "#endif\n");
	for (size_t i = 0; i < OP_COUNT_OF(flags); i++) {
		bool own_spelling = strstr(flags[i], "ibtplt") && strcmp(linkers[_i], "bfd") != 0;

		if (own_spelling && strcmp(linkers[_i], "lld") != 0)
			continue;
		run("gcc -fuse-ld=%s %s prog.c -o prog 2>/dev/null", linkers[_i],
		    own_spelling ? "-fcf-protection -Wl,-z,force-ibt" : flags[i]);
		expect_stub("prog", "objdump", "getppid@plt");
	}
}
END_TEST

START_TEST(stubs_of_ifuncs_are_named)
{
	require_linker(linkers[_i]);
	write_text("prog.c", "static int plain(void) { return 0; }\n"
			     "static void *pick(void) { return plain; }\n"
			     "int chosen(void) __attribute__((ifunc(\"pick\")));\n"
			     "int main(void) { return chosen(); }\n");
	run("gcc -fuse-ld=%s -static prog.c -o prog", linkers[_i]);
	expect_stub("prog", "objdump", "chosen@plt");
}
END_TEST

static const struct {
	const char *flags;
	bool has_stubs;
} targets[] = {
	{ "--target=i386-linux-gnu", true },
	{ "--target=aarch64-linux-gnu", true },
	{ "--target=aarch64-linux-gnu -mbranch-protection=bti", true },
	{ "--target=aarch64_be-linux-gnu", true },
	{ "--target=armv7-linux-gnueabihf -mthumb", false },
	{ "--target=powerpc-linux-gnu", false },
};

START_TEST(other_word_sizes_and_byte_orders)
{
	require("clang --version && ld.lld --version && llvm-objdump --version");
	write_text("prog.c", "int far(void), other(void);\n"
			     "static int hidden(void) { return far(); }\n"
			     "int main(void) { return other() + hidden(); }\n");
	write_text("code.s", ".text\nlabel: nop\n.word 1\nnop\n");
	run("clang %s -fuse-ld=lld -shared -nostdlib -fPIC -fasynchronous-unwind-tables "
	    "prog.c code.s -o lib && llvm-strip lib -o bare",
	    targets[_i].flags);

	struct place hidden = place_of("lib", "hidden");
	bool is_thumb = strstr(targets[_i].flags, "thumb");

	if (is_thumb) {
		hidden.address &= ~UINT64_C(1);
		hidden.offset &= ~UINT64_C(1);
	}
	expect("lib", hidden, "hidden");
	ck_assert_str_eq(name_at("lib", "label", 3), "label");
	if (!is_thumb) /* it has no .eh_frame */
		expect("bare", hidden, "");
	if (strstr(targets[_i].flags, "aarch64"))
		ck_assert_str_eq(name_at("lib", "label", 8), "label"); /* past "$d" and "$x" */
	if (targets[_i].has_stubs)
		expect_stub("lib", "llvm-objdump --disassemble-symbols=main 2>/dev/null",
			    "other@plt");
}
END_TEST

/* Leaves prog.full, its halves prog and prog.debug, and other.debug of a build that differs. */
static struct place split_program(const char *flags)
{
	write_program();
	run("gcc %s prog.c -o prog.full && gcc %s -DSTEP=5 -Dhidden=wrong prog.c -o other && "
	    "objcopy --only-keep-debug prog.full prog.debug && "
	    "objcopy --only-keep-debug other other.debug && "
	    "objcopy --strip-all --add-gnu-debuglink=prog.debug prog.full prog && "
	    "mv prog.debug right.debug",
	    flags, flags);
	return place_of("prog.full", "hidden");
}

static void try_place(struct place hidden, const char *path)
{
	run("mkdir -p $(dirname %s) && cp other.debug %s", path, path);
	expect("prog", hidden, "");
	run("rm %s && mkfifo %s", path, path);
	expect("prog", hidden, "");
	run("ln -sf /dev/zero %s", path);
	expect("prog", hidden, "");
	run("rm %s && cp right.debug %s", path, path);
	expect("prog", hidden, "hidden");
	run("rm %s", path);
}

START_TEST(debug_files_are_found_and_checked)
{
	struct place hidden = split_program(_i ? "-Wl,--build-id" : "-Wl,--build-id=none");

	try_place(hidden, "prog.debug");
	try_place(hidden, ".debug/prog.debug");
	try_place(hidden, "root$(pwd -P)/prog.debug");
	if (_i)
		try_place(hidden, "root/.build-id/$(readelf -n prog | "
				  "sed -n 's|.*Build ID: \\(..\\)|\\1/|p').debug");
}
END_TEST

START_TEST(a_shared_build_id_is_not_enough_for_a_debug_file)
{
	struct place hidden = split_program("-Wl,--build-id=0x0123456789abcdef");

	run("gcc -Wl,--build-id=0x0123456789abcdef -fstack-protector-all -Dhidden=wrong prog.c "
	    "-o other && objcopy --only-keep-debug other prog.debug");
	expect("prog", hidden, "");
}
END_TEST

START_TEST(packed_symbols_add_to_the_dynamic_ones)
{
	require("xz --version");

	struct place hidden = split_program("-rdynamic");

	run("objcopy -S --keep-symbol=hidden right.debug mini && xz mini && "
	    "objcopy --add-section .gnu_debugdata=mini.xz prog packed && "
	    "truncate -s -40 mini.xz && objcopy --add-section .gnu_debugdata=mini.xz prog torn");
	expect("packed", hidden, "hidden");
	expect("packed", place_of("prog.full", "last"), "last");
	expect("torn", hidden, "");
}
END_TEST

START_TEST(section_headers_are_not_needed)
{
	write_program();
	run("gcc -shared -fPIC -Wl,--hash-style=%s prog.c -o lib && cp lib bare",
	    _i ? "gnu" : "sysv");

	OP_AUTO_FD int fd = open("bare", O_RDWR);
	ElfW(Ehdr) header;

	ck_assert(read(fd, &header, sizeof(header)) == sizeof(header));
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	ck_assert(pwrite(fd, &header, sizeof(header), 0) == sizeof(header));
	expect("bare", place_of("lib", "first"), "first");
	expect("bare", place_of("lib", "hidden"), "");
	expect("bare", place_of("lib", "last"), "last");
	expect("bare", place_of("lib", "main"), "main");
}
END_TEST

START_TEST(the_vdso_agrees_with_the_dynamic_linker)
{
	void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
	OP_AUTO(opimg_drop) struct opimg *image = NULL;

	if (!vdso)
		skip_test("this process has no vdso");

	void *code = dlsym(vdso, "__vdso_clock_getres") ?: dlsym(vdso, "__kernel_clock_getres");

	assert_ok(opimg_open_vdso(&image, &err));
	ck_assert(op_ends_with(
		ask_image(image, NULL, (uintptr_t)code - getauxval(AT_SYSINFO_EHDR))->text,
		"clock_getres"));
}
END_TEST

struct ranges {
	OP_VEC(struct opimg_name) all;
	uint64_t end;
};

static int keep_range(void *arg, const struct opimg_name *name)
{
	struct ranges *ranges = arg;
	struct opimg_name copy = *name;

	/* Check's own assertions would cost a write each. */
	if (name->start < ranges->end || !name->size || !(copy.text = strdup(name->text)))
		return -EINVAL;
	ranges->end = name->start + name->size;
	return op_vec_push(&ranges->all, copy);
}

static void free_ranges(struct ranges *ranges)
{
	op_vec_each(name, &ranges->all)
		free((char *)name->text);
	op_vec_free(&ranges->all);
}

/* Asks for every @step-th offset below @size, and checks that all are covered. */
static void sweep(const struct opimg *image, uint64_t size, uint64_t step, struct ranges *ranges)
{
	OP_AUTO_FREE uint64_t *offsets = calloc(size / step + 1, sizeof(*offsets));
	struct opimg_search search = { 0 };
	size_t count = 0, covered = 0;

	for (uint64_t offset = 0; offset < size; offset += step)
		offsets[count++] = offset;
	assert_ok(opimg_lookup(image, &search, offsets, count, keep_range, ranges, &err));
	op_vec_each(name, &ranges->all)
		while (covered < count && offsets[covered] - name->start < name->size)
			covered++;
	ck_assert_uint_eq(covered, count);
}

static uint64_t size_of(int fd)
{
	struct stat st;

	ck_assert(fstat(fd, &st) == 0);
	return (uint64_t)st.st_size;
}

START_TEST(a_range_does_not_depend_on_the_question)
{
	write_program();
	write_text("code.s", assembly);
	run("gcc prog.c code.s -rdynamic -Wl,-z,noexecstack %s -o prog", _i ? "-s" : "");

	OP_AUTO_FD int fd = open("prog", O_RDONLY);
	OP_AUTO(opimg_drop) struct opimg *image = NULL;
	OP_AUTO(free_ranges) struct ranges ranges = { 0 };

	assert_ok(opimg_open(&image, fd, &err));
	sweep(image, size_of(fd), 1, &ranges);
	op_vec_each(name, &ranges.all) {
		const struct answer *alone = ask_image(image, NULL, name->start + name->size / 2);

		ck_assert_uint_eq(alone->name.start, name->start);
		ck_assert_uint_eq(alone->name.size, name->size);
		ck_assert_int_eq(alone->name.kind, name->kind);
		ck_assert_str_eq(alone->text, name->text);
	}
	ck_assert_int_eq(ask_image(image, NULL, UINT64_MAX)->name.kind, OPIMG_GAP);
}
END_TEST

START_TEST(a_file_may_shrink_while_it_is_open)
{
	write_program();
	run("gcc prog.c -o prog");

	OP_AUTO_FD int fd = open("prog", O_RDWR);
	OP_AUTO(opimg_drop) struct opimg *image = NULL;
	struct opimg_identity identity;
	uint64_t size = size_of(fd);

	assert_ok(opimg_open(&image, fd, &err));
	for (off_t left = (off_t)size - 1; left >= 0; left -= 499) {
		OP_AUTO(free_ranges) struct ranges ranges = { 0 };

		ck_assert(ftruncate(fd, left) == 0);
		sweep(image, size, 16, &ranges);
		assert_fails(opimg_identify(image, &identity, &err), "shrunk");
	}
}
END_TEST

START_TEST(damage_anywhere_still_gives_ordered_ranges)
{
	static const uint64_t values[] = { 0, 1, 0x80, UINT32_MAX, INT64_MAX, UINT64_MAX };
	unsigned int seed = 1;

	write_program();
	run("gcc -rdynamic -Wl,-z,noseparate-code,-z,max-page-size=4096,-z,norelro prog.c -o prog");

	OP_AUTO_FD int fd = open("prog", O_RDWR);
	uint64_t size = size_of(fd), saved;

	for (off_t at = 0; at + 8 <= (off_t)size; at += 4) {
		OP_AUTO(opimg_drop) struct opimg *image = NULL;
		OP_AUTO(free_ranges) struct ranges ranges = { 0 };
		size_t pick = (size_t)rand_r(&seed);

		ck_assert(pread(fd, &saved, 8, at) == 8 &&
			  pwrite(fd, &values[pick % OP_COUNT_OF(values)], pick & 64 ? 8 : 2, at) >
				  0);
		assert_ok(opimg_open(&image, fd, &err));
		sweep(image, size, 24, &ranges);
		ck_assert(pwrite(fd, &saved, 8, at) == 8);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, every_linker_gives_the_same_names, 0, OP_COUNT_OF(linkers));
	tcase_add_test(tests, stripped_code_borrows_no_name);
	tcase_add_test(tests, labels_and_aliases);
	tcase_add_test(tests, versions_are_cut_and_long_names_too);
	tcase_add_loop_test(tests, stubs_are_named_by_their_target, 0, OP_COUNT_OF(linkers));
	tcase_add_loop_test(tests, stubs_of_ifuncs_are_named, 0, OP_COUNT_OF(linkers));
	tcase_add_loop_test(tests, other_word_sizes_and_byte_orders, 0, OP_COUNT_OF(targets));
	tcase_add_loop_test(tests, debug_files_are_found_and_checked, 0, 2);
	tcase_add_test(tests, a_shared_build_id_is_not_enough_for_a_debug_file);
	tcase_add_test(tests, packed_symbols_add_to_the_dynamic_ones);
	tcase_add_loop_test(tests, section_headers_are_not_needed, 0, 2);
	tcase_add_test(tests, the_vdso_agrees_with_the_dynamic_linker);
	tcase_add_loop_test(tests, a_range_does_not_depend_on_the_question, 0, 2);
	tcase_add_test(tests, a_file_may_shrink_while_it_is_open);
	tcase_add_test(tests, damage_anywhere_still_gives_ordered_ranges);
}
