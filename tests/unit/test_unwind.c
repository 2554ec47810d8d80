/* The unwinder on hand-made x86-64 stacks, over binaries that an assembler has made. */
#include <dwarf.h>
#include <elf.h>
#include <fcntl.h>

#include <opscope/file.h>

#include "libimage/elf.h"
#include "tests/unit/unwinding.h"

#define BASE UINT64_C(0x400000)
#define JIT UINT64_C(0x900000)
#define STACK UINT64_C(0x7ff000000000)
#define SLOT(n) (STACK + UINT64_C(8) * (n))

enum {
	RAX,
	RDX,
	RCX,
	RBX,
	RSI,
	RDI,
	RBP,
	RSP,
	R12 = 12,
	R13,
	RIP = 16
};

/* Each rule holds at its function's label and at the two bytes after. */
static const char functions[] =
	".macro function name, a, b, c\n"
	".globl \\name; \\name: .cfi_startproc; \\a; \\b; \\c; nop; nop; nop; .cfi_endproc\n"
	".endm\n"
	"function plain\n"
	"function root, \".cfi_undefined rip\"\n"
	"function framed, \".cfi_def_cfa rbp, 16\", \".cfi_offset rbp, -16\"\n"
	"function saves_rbp, \".cfi_def_cfa_offset 16\", \".cfi_offset rbp, -16\"\n"
	"function saves_rbx, \".cfi_def_cfa_offset 16\", \".cfi_offset rbx, -16\"\n"
	"function popped_rbp, \".cfi_offset rbp, -16\"\n"
	"function by_rbx, \".cfi_def_cfa rbx, 8\"\n"
	"function moves_rbx, \".cfi_register rbx, r12\"\n"
	"function derives_rbx, \".cfi_val_offset rbx, 16\"\n"
	"function pc_in_rdi, \".cfi_def_cfa_offset 0\", \".cfi_register rip, rdi\"\n"
	"function switches, \".cfi_def_cfa rdi, 0\", \".cfi_offset rsp, 0\","
	" \".cfi_offset rip, 8\"\n"
	"function sinks, \".cfi_def_cfa rbx, 0\", \".cfi_offset rip, 0\"\n"
	"function huge, \".cfi_def_cfa_offset 0x100000008\"\n"
	/* The CFA is in memory at rbp - 8, and rbp in memory at rbp. */
	"function realigned, \".cfi_escape 0x0f, 3, 0x76, 0x78, 6\","
	" \".cfi_escape 0x10, 6, 2, 0x76, 0\"\n"
	"function signal, .cfi_signal_frame, \".cfi_offset rsp, 0\"\n"
	"bare: nop; nop; nop\n";

static uint64_t words[64];
static struct opimg_regs regs;
static struct trace trace;

static void assemble(const char *text, const char *flags)
{
	require_x86_64();
	write_text("code.s", text);
	run("gcc -shared -nostdlib -Wl,--build-id,-z,noexecstack -o code.so %s code.s", flags);
}

static const struct mapping *map_all(void)
{
	regs = (struct opimg_regs){ .known = (1 << (RIP + 1)) - 1, .value[RSP] = STACK };
	map_code("", JIT, 4096, 0);
	return map_code("code.so", BASE, 1 << 16, 0);
}

static void set_up(void)
{
	assemble(functions, "");
	map_all();
}

/* An address that serves both as an instruction's and as a return address. */
static uint64_t in(const char *function)
{
	return BASE + place_of("code.so", function).offset + 1;
}

static struct opimg_stack copy_of(size_t nr_words)
{
	return (struct opimg_stack){ opimg_machine(EM_X86_64), (const uint8_t *)words, STACK,
				     8 * nr_words };
}

#define LIST(...) (const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ }) / 8

static void walk_with_chain(uint64_t pc, const uint64_t *stack, size_t size, const uint64_t *chain,
			    size_t chain_size)
{
	memcpy(words, stack, 8 * size);
	regs.value[RIP] = pc;
	unwind((struct opimg_walk){ .chain = chain,
				    .chain_size = chain_size,
				    .regs = &regs,
				    .stack = copy_of(size) },
	       &trace);
}

static void check_callers(enum opimg_end end, const uint64_t *callers, size_t count)
{
	if (trace.end == end && trace.depth == count + 1 &&
	    memcmp(trace.pc + 1, callers, 8 * count) == 0)
		return;
	print_trace("ours", &trace);
	ck_abort_msg("wanted %zu callers and end %d", count, end);
}

#define walk_from(pc, ...) walk_with_chain(pc, LIST(__VA_ARGS__), NULL, 0)
#define assert_callers(end, ...) check_callers(end, LIST(__VA_ARGS__))
#define assert_no_callers(how) ck_assert(trace.depth == 1 && trace.end == (how))

START_TEST(frames_are_found_through_any_register)
{
	set_up();

	const uint64_t root = in("root"), by_rbx = in("by_rbx"), framed = in("framed");

	walk_from(in("saves_rbp"), SLOT(3), framed, 0, 0, root);
	assert_callers(OPIMG_WHOLE, framed, root);
	walk_from(in("saves_rbx"), SLOT(4), in("plain"), by_rbx, 0, root);
	assert_callers(OPIMG_WHOLE, in("plain"), by_rbx, root);
	walk_from(in("derives_rbx"), by_rbx, 0, 0, root);
	assert_callers(OPIMG_WHOLE, by_rbx, root);
	regs.value[R12] = SLOT(2);
	walk_from(in("moves_rbx"), by_rbx, 0, root);
	assert_callers(OPIMG_WHOLE, by_rbx, root);
	regs.value[RDI] = in("plain");
	walk_from(in("pc_in_rdi"), root);
	assert_callers(OPIMG_WHOLE, in("plain"), root);
	regs.value[RDI] = SLOT(0);
	walk_from(in("switches"), SLOT(3), in("plain"), 0, root);
	assert_callers(OPIMG_WHOLE, in("plain"), root);
	regs.value[RBP] = SLOT(1);
	walk_from(in("realigned"), SLOT(4), SLOT(4), 0, framed, 0, root);
	assert_callers(OPIMG_WHOLE, framed, root);
	walk_from(in("popped_rbp"), framed, 0, root);
	assert_callers(OPIMG_WHOLE, framed, root);
	regs.known &= ~(UINT64_C(1) << RBX);
	walk_from(by_rbx, root);
	assert_no_callers(OPIMG_NO_WAY_UP);
}

START_TEST(frame_pointers_lead_through_code_without_rules)
{
	set_up();

	const uint64_t root = in("root"), plain = in("plain"), bare = in("bare");

	regs.value[RBP] = SLOT(1);
	walk_from(plain, JIT + 1, SLOT(3), bare, 7, plain, root);
	assert_callers(OPIMG_WHOLE, JIT + 1, bare, plain, root);
	ck_assert(!trace.is_guess[2] && trace.is_guess[3] && !trace.is_guess[4]);
	walk_from(JIT, 0, 0, bare);
	assert_callers(OPIMG_WHOLE, bare);

	/* What such code did to the other registers, nobody knows. */
	regs.value[RBX] = SLOT(3);
	walk_from(JIT, 0, 7, in("by_rbx"), root);
	assert_callers(OPIMG_NO_WAY_UP, in("by_rbx"));

	regs.value[RBP] = 12345;
	walk_from(bare, plain, root);
	assert_callers(OPIMG_WHOLE, plain, root);
	walk_from(plain, bare, root);
	assert_callers(OPIMG_NO_WAY_UP, bare);
}

START_TEST(the_chain_goes_on_only_if_it_agrees)
{
	set_up();

	const uint64_t root = in("root"), plain = in("plain"), framed = in("framed");

	regs.value[RBP] = SLOT(1);
	walk_with_chain(plain, LIST(framed, SLOT(9), framed),
			LIST(plain, framed, framed + 1, root));
	assert_callers(OPIMG_WHOLE, framed, framed, framed + 1, root);
	/* The copy says otherwise. */
	walk_with_chain(plain, LIST(framed, SLOT(9), framed), LIST(plain, plain, framed + 1, root));
	assert_callers(OPIMG_COPY_ENDED, framed, framed);
	/* It would skip the caller of a function that makes no record. */
	walk_with_chain(plain, LIST(framed, SLOT(9), framed), LIST(plain, framed, plain, root));
	assert_callers(OPIMG_COPY_ENDED, framed, framed, plain);
	walk_with_chain(plain, LIST(framed, SLOT(9), in("saves_rbp")),
			LIST(plain, in("saves_rbp"), root));
	assert_callers(OPIMG_COPY_ENDED, framed, in("saves_rbp"));
	walk_with_chain(plain, LIST(framed, SLOT(9), framed), LIST(plain, framed, 5, root));
	assert_callers(OPIMG_COPY_ENDED, framed, framed);
}

START_TEST(a_chain_alone_is_whole_if_it_ends_at_a_root)
{
	set_up();

	const uint64_t chain[] = { JIT, in("framed"), in("root") };

	unwind((struct opimg_walk){ .chain = chain, .chain_size = 3 }, &trace);
	assert_callers(OPIMG_WHOLE, chain[1], chain[2]);
	unwind((struct opimg_walk){ .chain = chain, .chain_size = 2 }, &trace);
	assert_callers(OPIMG_CHAIN_ENDED, chain[1]);
}

START_TEST(a_signal_interrupts_at_an_exact_address)
{
	set_up();

	/* The byte before it belongs to root(). */
	const uint64_t first = in("framed") - 1, signal = in("signal");

	regs.value[RBP] = SLOT(3);
	walk_from(in("plain"), signal, first, SLOT(3), 0, in("root"));
	assert_callers(OPIMG_WHOLE, signal, first, in("root"));
	walk_from(signal, in("plain"), STACK - (64 << 20));
	assert_callers(OPIMG_OTHER_STACK, in("plain"));
}

START_TEST(loops_and_overflow_end_a_walk)
{
	set_up();

	const uint64_t framed = in("framed"), sinks = in("sinks"), signal = in("signal");

	regs.value[RBP] = SLOT(0);
	walk_from(framed, SLOT(0), framed);
	assert_callers(OPIMG_NO_WAY_UP, framed);
	walk_from(JIT, SLOT(0), JIT + 1);
	assert_callers(OPIMG_NO_WAY_UP, JIT + 1);
	regs.value[RBX] = SLOT(0);
	walk_from(in("plain"), sinks);
	assert_callers(OPIMG_NO_WAY_UP, sinks);
	walk_from(signal, signal, SLOT(0));
	ck_assert_int_eq(trace.end, OPIMG_TOO_DEEP);
	walk_from(in("huge"), in("root"));
	assert_no_callers(OPIMG_COPY_ENDED);
	for (uint64_t below = 1; below < 24; below++) {
		regs.value[RBP] = -below;
		walk_from(framed, 0, 0);
		assert_no_callers(OPIMG_COPY_ENDED);
	}
	walk_from(in("plain"), 5);
	assert_no_callers(OPIMG_NOT_CODE);
}

static const struct packaging {
	const char *sections, *flags, *then;
} packagings[] = {
	{ ".eh_frame", "-Wl,--no-eh-frame-hdr", "true" },
	/* No section headers. */
	{ ".eh_frame", "",
	  "for at in 40 60; do "
	  "dd if=/dev/zero of=code.so bs=1 seek=$at count=4 conv=notrunc status=none; done" },
	{ ".debug_frame", "-g", "true" },
	{ ".debug_frame", "", "true" },
	{ ".debug_frame", "-g", "objcopy --compress-debug-sections=zlib-gabi code.so" },
	{ ".debug_frame", "-g", "objcopy --compress-debug-sections=zlib-gnu code.so" },
	{ ".debug_frame", "-g",
	  "id=$(readelf -n code.so | sed -n 's|.*ID: \\(..\\)|\\1/|p');"
	  "mkdir -p debug/.build-id/${id%/*};"
	  "objcopy --only-keep-debug --compress-debug-sections code.so debug/.build-id/$id.debug;"
	  "strip code.so" },
	{ ".debug_frame", "-g",
	  "objcopy --only-keep-debug code.so code.debug;"
	  "objcopy -S --add-gnu-debuglink=code.debug code.so" },
};

START_TEST(rules_are_found_wherever_they_are_kept)
{
	char text[sizeof(functions) + 64], path[PATH_MAX];

	snprintf(text, sizeof(text), ".cfi_sections %s\n%s", packagings[_i].sections, functions);
	assemble(text, packagings[_i].flags);

	const uint64_t first = in("saves_rbx"), by_rbx = in("by_rbx"), root = in("root");

	run("set -e; %s", packagings[_i].then);
	map_code(realpath("code.so", path), BASE, 1 << 16, 0);
	map_all();
	walk_from(first, SLOT(3), by_rbx, 0, root);
	assert_callers(OPIMG_WHOLE, by_rbx, root);
}

/* Linux gives it rules that skip the interrupted function, or else none. */
START_TEST(the_arm64_vdso_returns_from_signals)
{
	const struct opimg_search search = { 0 };
	const struct opimg_stack stack = { opimg_machine(EM_AARCH64), calloc(1, 1024), STACK,
					   1024 };
	/* siginfo, ucontext up to its sigcontext, and the fault address. */
	uint64_t *saved = (uint64_t *)(stack.bytes + 128 + 176 + 8);
	struct opimg_cfi *cfi;
	struct opimg_row row;
	struct opimg *image;
	char *bytes;

	require("command -v aarch64-linux-gnu-gcc");
	write_text("code.s", ".cfi_startproc; .cfi_signal_frame; .cfi_def_cfa x29, 0\n"
			     ".cfi_offset x29, 0; .cfi_offset x30, 8\n"
			     "nop; back: mov x8, 139; svc 0; .cfi_endproc\n");
	run("aarch64-linux-gnu-gcc -shared -nostdlib -o code.so code.s");

	const ssize_t size = op_read_file(AT_FDCWD, "code.so", 1 << 20, &bytes, &err);
	const uint64_t back = strtoull(output_of("nm code.so | grep back"), NULL, 16);

	assert_ok(opimg_open_memory(&image, (uint8_t *)bytes, (size_t)size, &err));
	assert_ok(opimg_cfi_open(&cfi, image, &search, &err));
	for (size_t i = 0; i < OPIMG_MAX_REGS; i++)
		saved[i] = 100 + i;
	for (size_t i = 0; i < 3; i++) {
		regs = (struct opimg_regs){ .known = UINT64_C(1) << 31, .value[31] = STACK };
		opimg_cfi_find(cfi, (uint64_t[]){ back - 1, back, back + 4 }[i], &row);
		ck_assert(row.room.rule.flags & OPIMG_RULE_SIGNAL);
		ck_assert(opimg_step_by_rule(&regs, &stack, &row.room.rule, false) ==
			  OPIMG_STEPPED);
		ck_assert_mem_eq(regs.value, saved, sizeof(regs.value));
	}
	opimg_cfi_close(cfi);
	opimg_close(image);
	free((void *)stack.bytes);
}

#define OP(name) DW_OP_##name
#define N(number) (DW_OP_lit0 + (number))
#define MINUS(number) DW_OP_const1s, 256 - (number)
#define BYTES(...) { __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ })
#define FAILS INT64_MAX

/* Each starts with the CFA as its one operand, 1000 in r12, and 0x1122334455667788 at rsp + 8. */
static const struct {
	int64_t value;
	uint8_t bytes[16];
	size_t size;
} expressions[] = {
	{ SLOT(1), BYTES(OP(nop)) },
	{ 31, BYTES(N(31)) },
	{ 200, BYTES(OP(const1u), 200) },
	{ -3, BYTES(MINUS(3)) },
	{ 0xfffe, BYTES(OP(const2u), 254, 255) },
	{ -2, BYTES(OP(const2s), 254, 255) },
	{ 0xfffffffe, BYTES(OP(const4u), 254, 255, 255, 255) },
	{ -2, BYTES(OP(const4s), 254, 255, 255, 255) },
	{ 0x0807060504030201, BYTES(OP(const8u), 1, 2, 3, 4, 5, 6, 7, 8) },
	{ INT64_MIN, BYTES(OP(const8s), 0, 0, 0, 0, 0, 0, 0, 128) },
	{ 129, BYTES(OP(constu), 129, 1) },
	{ -128, BYTES(OP(consts), 128, 127) },
	{ 999, BYTES(OP(breg12), 127) },
	{ 1005, BYTES(OP(bregx), R12, 5) },
	{ 1000 + (INT64_C(1) << 35), BYTES(OP(breg12), 128, 128, 128, 128, 128, 1) },
	{ SLOT(1) + 5, BYTES(OP(plus_uconst), 5) },
	{ 0x1122334455667788, BYTES(OP(deref)) },
	{ 0x7788, BYTES(OP(deref_size), 2) },
	{ 0x1122, BYTES(OP(breg7), 14, OP(deref_size), 2) },
	{ 6, BYTES(N(3), OP(dup), OP(plus)) },
	{ 1, BYTES(N(1), N(2), OP(drop)) },
	{ 1, BYTES(N(1), N(2), OP(over)) },
	{ 1, BYTES(N(1), N(2), N(3), OP(pick), 2) },
	{ 4, BYTES(N(1), N(5), OP(swap), OP(minus)) },
	{ 2, BYTES(N(1), N(2), N(3), OP(rot)) },
	{ 1, BYTES(N(1), N(2), N(3), OP(rot), OP(drop)) },
	{ 3, BYTES(N(1), N(2), N(3), OP(rot), OP(drop), OP(drop)) },
	{ 7, BYTES(MINUS(7), OP(abs)) },
	{ -7, BYTES(N(7), OP(neg)) },
	{ -8, BYTES(N(7), OP(not )) },
	{ 8, BYTES(N(12), N(10), OP(and)) },
	{ 14, BYTES(N(12), N(10), OP(or)) },
	{ 6, BYTES(N(12), N(10), OP(xor)) },
	{ -21, BYTES(MINUS(7), N(3), OP(mul)) },
	{ -2, BYTES(MINUS(7), N(3), OP(div)) },
	{ INT64_MIN, BYTES(OP(const8s), 0, 0, 0, 0, 0, 0, 0, 128, MINUS(1), OP(div)) },
	{ 1, BYTES(N(7), N(3), OP(mod)) },
	{ 56, BYTES(N(7), N(3), OP(shl)) },
	{ 0, BYTES(N(7), OP(const1u), 64, OP(shl)) },
	{ INT64_MAX >> 1, BYTES(MINUS(1), N(2), OP(shr)) },
	{ -2, BYTES(MINUS(8), N(2), OP(shra)) },
	{ 1, BYTES(N(2), N(2), OP(eq)) },
	{ 0, BYTES(N(2), N(2), OP(ne)) },
	{ 1, BYTES(MINUS(1), N(2), OP(lt)) },
	{ 0, BYTES(N(2), N(2), OP(lt)) },
	{ 1, BYTES(N(2), N(2), OP(le)) },
	{ 0, BYTES(N(2), MINUS(1), OP(le)) },
	{ 1, BYTES(N(2), MINUS(1), OP(gt)) },
	{ 0, BYTES(N(2), N(2), OP(gt)) },
	{ 1, BYTES(N(2), N(2), OP(ge)) },
	{ 0, BYTES(MINUS(1), N(2), OP(ge)) },
	{ 1, BYTES(N(1), OP(skip), 1, 0, N(2)) },
	{ 4, BYTES(N(1), OP(skip), 1, 0, N(2), N(3), OP(plus)) },
	{ 2, BYTES(N(1), N(0), OP(bra), 1, 0, N(2)) },
	{ 1, BYTES(N(1), N(9), OP(bra), 1, 0, N(2)) },
	/* Doubles 1 five times. */
	{ 32, BYTES(N(1), N(5), OP(swap), OP(dup), OP(plus), OP(swap), N(1), OP(minus), OP(dup),
		    OP(bra), 256 - 10, 255, OP(drop)) },
	/* Goes back to its first byte until the CFA, 8 at first in these bits, has lost them. */
	{ STACK, BYTES(N(1), OP(minus), OP(dup), N(15), OP(and), OP(bra), 256 - 8, 255) },
	{ FAILS, BYTES(N(1), N(0), OP(div)) },
	{ FAILS, BYTES(N(1), N(0), OP(mod)) },
	{ FAILS, BYTES(OP(drop)) },
	{ FAILS, BYTES(OP(plus)) },
	{ FAILS, BYTES(N(1), OP(rot)) },
	{ FAILS, BYTES(OP(pick), 1) },
	{ FAILS, BYTES(OP(skip), 253, 255) },
	{ FAILS, BYTES(OP(dup), OP(skip), 252, 255) },
	{ FAILS, BYTES(N(0), OP(deref)) },
	{ FAILS, BYTES(OP(deref_size), 9) },
	{ FAILS, BYTES(OP(bregx), 99, 0) },
	{ FAILS, BYTES(OP(push_object_address)) },
};

/* One byte of code for each expression, which gives the value of rbx there. */
static void assemble_expressions(void)
{
	OP_AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fputs("first: .cfi_startproc\n", out);
	for (size_t i = 0; i < OP_COUNT_OF(expressions); i++) {
		fprintf(out, ".cfi_escape %d, %d, %zu", DW_CFA_val_expression, RBX,
			expressions[i].size);
		for (size_t j = 0; j < expressions[i].size; j++)
			fprintf(out, ", %d", expressions[i].bytes[j]);
		fputs("; nop\n", out);
	}
	fputs(".cfi_endproc\n", out);
	fclose(out);
	assemble(text, "");
}

START_TEST(every_operation_is_evaluated)
{
	const struct opimg_stack stack = copy_of(2);
	struct opimg_row row;

	assemble_expressions();

	const struct mapping *mapping = map_all();
	const uint64_t first = place_of("code.so", "first").offset;

	regs.value[R12] = 1000;
	words[1] = 0x1122334455667788;
	for (size_t i = 0; i < OP_COUNT_OF(expressions); i++) {
		struct opimg_regs after = regs;

		opimg_cfi_find(mapping->cfi, first + i, &row);
		ck_assert(opimg_step_by_rule(&after, &stack, &row.room.rule, true) ==
			  OPIMG_STEPPED);

		const int64_t value =
			opimg_has_reg(&after, RBX) ? (int64_t)after.value[RBX] : FAILS;

		ck_assert_msg(value == expressions[i].value, "expression %zu gives %jd", i,
			      (intmax_t)value);
	}
}

static uint64_t random_word(void)
{
	const uint64_t any = (uint64_t)random() << 33 ^ (uint64_t)random();
	const uint64_t kinds[] = { any,		any % 40,
				   -(any % 40), SLOT(any % 70),
				   JIT + 1,	BASE + 0x1000 + any % 50 };

	return kinds[(size_t)random() % OP_COUNT_OF(kinds)];
}

static void randomise_state(void)
{
	for (size_t i = 0; i < OP_COUNT_OF(words); i++)
		words[i] = random_word();
	for (size_t i = 0; i < OPIMG_MAX_REGS; i++)
		regs.value[i] = random_word();
	regs.value[RSP] = STACK;
}

START_TEST(damaged_rules_are_refused_or_harmless)
{
	static const unsigned int machines[] = { EM_X86_64, EM_386, EM_AARCH64 };
	struct opimg_stack stack = copy_of(OP_COUNT_OF(words));
	size_t loaded = 0, stepped = 0, rounds = 100000;
	union opimg_rule_room room;
	struct opimg_row row;

	assemble_expressions();

	const struct mapping *mapping = map_all();
	const uint64_t first = place_of("code.so", "first").offset;

	for (size_t i = 0; i < rounds; i++) {
		opimg_cfi_find(mapping->cfi, first + i % OP_COUNT_OF(expressions), &row);

		const size_t size = opimg_rule_size(&row.room.rule);

		for (size_t j = 0; j <= i % 7; j++)
			row.room.bytes[(size_t)random() % size] = (char)random_word();
		if (!opimg_rule_load(&room, &row.room, size))
			continue;
		loaded++;
		if (i % 16 == 0)
			randomise_state();

		struct opimg_regs after = regs;

		stack.machine = opimg_machine(machines[i % OP_COUNT_OF(machines)]);
		if (opimg_step_by_rule(&after, &stack, &room.rule, i & 1) == OPIMG_STEPPED)
			stepped++;
		else
			insist(memcmp(&after, &regs, sizeof(regs)) == 0, "a failure changed them");
	}
	ck_assert(stepped > rounds / 50 && loaded > stepped && loaded < rounds);
}

START_TEST(random_stacks_end)
{
	size_t callers = 0;

	set_up();

	const uint64_t first = in("plain");

	for (size_t i = 0; i < 30000; i++) {
		randomise_state();
		regs.value[RIP] = first + i % 50;

		/* The copy ends where its allocation does, for ASan to watch. */
		const size_t size = 1 + i % sizeof(words);
		OP_AUTO_FREE uint8_t *bytes = memcpy(malloc(size), words, size);
		const struct opimg_stack stack = { opimg_machine(EM_X86_64), bytes, STACK, size };

		unwind((struct opimg_walk){ .chain = words,
					    .chain_size = i % 8,
					    .regs = &regs,
					    .stack = stack },
		       &trace);
		insist(trace.depth > 0 && trace.end != OPIMG_GO_ON, "walk %zu has no end", i);
		callers += trace.depth - 1;
	}
	ck_assert_uint_gt(callers, 3000);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, frames_are_found_through_any_register);
	tcase_add_test(tests, frame_pointers_lead_through_code_without_rules);
	tcase_add_test(tests, the_chain_goes_on_only_if_it_agrees);
	tcase_add_test(tests, a_chain_alone_is_whole_if_it_ends_at_a_root);
	tcase_add_test(tests, a_signal_interrupts_at_an_exact_address);
	tcase_add_test(tests, loops_and_overflow_end_a_walk);
	tcase_add_loop_test(tests, rules_are_found_wherever_they_are_kept, 0,
			    OP_COUNT_OF(packagings));
	tcase_add_test(tests, the_arm64_vdso_returns_from_signals);
	tcase_add_test(tests, every_operation_is_evaluated);
	tcase_add_test(tests, damaged_rules_are_refused_or_harmless);
	tcase_add_test(tests, random_stacks_end);
}
