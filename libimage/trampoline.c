/* Rules for code that often comes without any: signal returns, PLT stubs, prologues. */
#include "libimage/draft.h"
#include "libimage/elf.h"

#define X86_STUB_SIZE 16
#define ARM64_PLT_HEADER 32

#define ARM64_RET 0xd65f03c0
#define ARM64_BTI_C 0xd503245f
#define ARM64_PACIASP 0xd503233f
#define ARM64_AUTIASP 0xd50323bf
#define ARM64_B_KEY 0x40U	      /* in those two */
#define ARM64_SET_FP 0x910003fd	      /* mov x29, sp */
#define ARM64_PLT_PUSH 0xa9bf7bf0     /* stp x16, x30, [sp, #-16]! */
#define ARM64_PUSH_RECORD 0xa9a07bfd  /* stp x29, x30, [sp, #-512]! */
#define ARM64_PUSH_OFFSET 0x001f8000U /* added to that, in words */

/* What the kernel leaves on the stack for rt_sigreturn. */
static const struct signal_frame {
	unsigned int machine;
	uint8_t code[9], code_size, first_size;
	int32_t regs_at;	       /* from the stack pointer */
	uint8_t slots[OPIMG_MAX_REGS]; /* each register's place among them, if not its number */
} signal_frames[] = {
	/* mov $15, %rax; syscall */
	{ EM_X86_64,
	  { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 },
	  9,
	  7,
	  40,
	  { 13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16 } },
	/* mov $173, %eax; int $0x80 */
	{ EM_386,
	  { 0xb8, 0xad, 0, 0, 0, 0xcd, 0x80 },
	  7,
	  5,
	  160,
	  { 11, 10, 9, 8, 7, 6, 5, 4, 14 } },
	/* mov x8, #139; svc #0 */
	{ EM_AARCH64, { 0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4 }, 8, 4, 312, { 0 } },
};

static bool has_code(const struct opimg *image, uint64_t address, const void *code, size_t size)
{
	const struct opimg_extent rest = opimg_extent_from(image, address);
	uint8_t bytes[16];

	return rest.size >= size && opimg_read(image, bytes, size, rest.offset) == size &&
	       memcmp(bytes, code, size) == 0;
}

/* 0 where there is none, as within a call, which is where a caller's rule is asked for. */
static uint32_t arm64_instruction(const struct opimg *image, uint64_t address)
{
	const struct opimg_extent rest = opimg_extent_from(image, address);
	uint8_t bytes[4];

	if (address % sizeof(bytes) || rest.size < sizeof(bytes) ||
	    opimg_read(image, bytes, sizeof(bytes), rest.offset) != sizeof(bytes))
		return 0;
	return (uint32_t)opimg_load(image, bytes, sizeof(bytes));
}

static void restore_all(struct opimg_draft *draft, const struct signal_frame *frame)
{
	const struct opimg_machine *machine = draft->machine;

	draft->flags = OPIMG_RULE_SIGNAL;
	draft->cfa = (struct opimg_recovery){ .how = OPIMG_IS_REGISTER, .base = machine->sp };
	for (uint8_t reg = 0; reg <= machine->pc; reg++) {
		const int slot = frame->slots[machine->pc] ? frame->slots[reg] : reg;
		const struct opimg_recovery saved = { reg, OPIMG_AT_CFA, 0, 0,
						      frame->regs_at + slot * machine->word };

		if (reg == machine->pc)
			draft->pc = saved;
		else
			draft->saved[draft->nr_saved++] = saved;
	}
}

bool opimg_draft_signal_return(struct opimg_draft *draft, const struct opimg *image,
			       uint64_t address)
{
	for (size_t i = 0; i < OP_COUNT_OF(signal_frames); i++) {
		const struct signal_frame *frame = &signal_frames[i];
		/* As a handler's caller, or at either instruction, or within the system call. */
		const uint64_t starts[] = { address + 1, address, address - frame->first_size,
					    address - frame->code_size };

		for (size_t j = 0; frame->machine == image->machine && j < OP_COUNT_OF(starts);
		     j++) {
			if (!has_code(image, starts[j], frame->code, frame->code_size))
				continue;
			restore_all(draft, frame);
			return true;
		}
	}
	return false;
}

static const struct opimg_section *find_plt(const struct opimg *image, uint64_t address)
{
	static const char *const names[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };

	for (size_t i = 0; i < OP_COUNT_OF(names); i++) {
		const struct opimg_section *section = opimg_section_named(image, names[i]);

		if (section && address - section->header.sh_addr < section->header.sh_size)
			return section;
	}
	return NULL;
}

/* What linkers put in an x86 stub before its last jump. */
static const struct stub_instruction {
	const char *opcode;
	uint8_t size, pushes;
	bool follows_push; /* at the very start of a table: entries push before they jump here */
} stub_instructions[] = {
	{ "\xf3\x0f\x1e", 4, 0, false }, /* endbr */
	{ "\xff\x25", 6, 0, false },	 /* jmp *slot, which at first leads to what follows */
	{ "\xff\xa3", 6, 0, false },	 /* jmp *slot(%ebx) */
	{ "\x68", 5, 1, false },	 /* push $index */
	{ "\x41\x53", 2, 1, false },	 /* push %r11 */
	{ "\xff\x35", 6, 1, true },	 /* push slot */
	{ "\xff\xb3", 6, 1, true },	 /* push slot(%ebx) */
};

static const struct stub_instruction *decode_stub(const struct opimg *image, uint64_t address)
{
	for (size_t i = 0; i < OP_COUNT_OF(stub_instructions); i++)
		if (has_code(image, address, stub_instructions[i].opcode,
			     strlen(stub_instructions[i].opcode)))
			return &stub_instructions[i];
	return NULL;
}

/* How many words a stub has pushed for the lazy binder by the time it reaches @address. */
static int x86_words_pushed(const struct opimg *image, uint64_t table, uint64_t address)
{
	uint64_t at = address - (address - table) % X86_STUB_SIZE;
	const struct stub_instruction *next = decode_stub(image, at);
	int pushed = next && next->follows_push && at == table;

	for (; next && at + next->size <= address; next = decode_stub(image, at)) {
		pushed += next->pushes;
		at += next->size;
	}
	return pushed;
}

static int arm64_words_pushed(const struct opimg *image, uint64_t table, uint64_t address)
{
	for (uint64_t at = table; at < address && address - table < ARM64_PLT_HEADER; at += 4)
		if (arm64_instruction(image, at) == ARM64_PLT_PUSH)
			return 2;
	return 0;
}

/* The state just after a call, but for @pushed words that say nothing. */
static void as_called(struct opimg_draft *draft, int pushed)
{
	const struct opimg_machine *machine = draft->machine;

	draft->cfa = (struct opimg_recovery){ .how = OPIMG_IS_REGISTER, .base = machine->sp };
	draft->cfa.operand = pushed * machine->word;
	if (machine->link != machine->pc) {
		draft->pc = (struct opimg_recovery){ machine->pc, OPIMG_IS_REGISTER, machine->link,
						     0, 0 };
		return;
	}
	draft->cfa.operand += machine->word;
	draft->pc = (struct opimg_recovery){ machine->pc, OPIMG_AT_CFA, 0, 0, -machine->word };
}

bool opimg_draft_stub(struct opimg_draft *draft, const struct opimg *image, uint64_t address)
{
	const struct opimg_section *plt = find_plt(image, address);

	if (plt && image->machine == EM_AARCH64)
		as_called(draft, arm64_words_pushed(image, plt->header.sh_addr, address));
	else if (plt)
		as_called(draft, x86_words_pushed(image, plt->header.sh_addr, address));
	return plt;
}

static bool starts_section(const struct opimg *image, const char *name, uint64_t address)
{
	const struct opimg_section *section = opimg_section_named(image, name);

	return section && section->header.sh_addr == address;
}

/* These give the words pushed so far, or -1 if @address is at no edge. */
static int x86_edge(const struct opimg *image, uint64_t address)
{
	const bool is_64 = image->machine == EM_X86_64;
	/* push %rbp; mov %rsp, %rbp */
	const char *prologue = is_64 ? "\x55\x48\x89\xe5" : "\x55\x89\xe5";
	const char *landing = is_64 ? "\xf3\x0f\x1e\xfa" : "\xf3\x0f\x1e\xfb"; /* endbr */

	if (has_code(image, address - 1, prologue, strlen(prologue)))
		return 1;
	if (has_code(image, address, prologue, strlen(prologue)) ||
	    has_code(image, address, landing, strlen(landing)))
		return 0;
	/* A ret counts only after leave or pop %rbp: a call can end in the same byte. */
	if (has_code(image, address - 1, "\xc9\xc3", 2) ||
	    has_code(image, address - 1, "\x5d\xc3", 2))
		return 0;
	return -1;
}

static int arm64_edge(const struct opimg *image, uint64_t address)
{
	const uint32_t next = arm64_instruction(image, address);
	const uint32_t last = arm64_instruction(image, address - 4);

	if (next == ARM64_SET_FP && (last & ~ARM64_PUSH_OFFSET) == ARM64_PUSH_RECORD)
		return (int)((~last & ARM64_PUSH_OFFSET) >> __builtin_ctz(ARM64_PUSH_OFFSET)) + 1;
	if (next == ARM64_RET || next == ARM64_BTI_C ||
	    (next & ~ARM64_PUSH_OFFSET) == ARM64_PUSH_RECORD ||
	    (next & ~ARM64_B_KEY) == ARM64_PACIASP || (next & ~ARM64_B_KEY) == ARM64_AUTIASP)
		return 0;
	return -1;
}

/*
 * Where a function has not yet set its frame pointer up, or has given it back, following it would
 * skip the caller. Page faults make first instructions far more often sampled than their share.
 */
bool opimg_draft_edge(struct opimg_draft *draft, const struct opimg *image, uint64_t address)
{
	int pushed = (image->machine == EM_AARCH64 ? arm64_edge : x86_edge)(image, address);

	if (starts_section(image, ".init", address) || starts_section(image, ".fini", address))
		pushed = 0;
	if (pushed >= 0)
		as_called(draft, pushed);
	return pushed >= 0;
}
