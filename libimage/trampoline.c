/* Rules for code that often comes without any: signal returns, PLT stubs, prologues. */
#include "libimage/draft.h"
#include "libimage/elf.h"

#define X86_PLT_HEADER 16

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

/* How many words an x86 stub has pushed for the lazy binder by the time it reaches @address. */
static int words_pushed(const struct opimg *image, const struct opimg_section *plt,
			uint64_t address)
{
	const uint64_t at = address - plt->header.sh_addr;

	/* The header of a lazy table begins by pushing a word from the GOT. */
	if (at < X86_PLT_HEADER && (has_code(image, plt->header.sh_addr, "\xff\x35", 2) ||
				    has_code(image, plt->header.sh_addr, "\xff\xb3", 2)))
		return at ? 2 : 1;
	return has_code(image, address, "\xe9", 1) || has_code(image, address, "\xf2\xe9", 2);
}

/* The state just after a call, but for @pushed words that say nothing. */
static void as_called(struct opimg_draft *draft, int pushed)
{
	const struct opimg_machine *machine = draft->machine;

	draft->cfa = (struct opimg_recovery){ .how = OPIMG_IS_REGISTER, .base = machine->sp };
	if (machine->link != machine->pc) {
		draft->pc = (struct opimg_recovery){ machine->pc, OPIMG_IS_REGISTER, machine->link,
						     0, 0 };
		return;
	}
	draft->cfa.operand = (1 + pushed) * machine->word;
	draft->pc = (struct opimg_recovery){ machine->pc, OPIMG_AT_CFA, 0, 0, -machine->word };
}

bool opimg_draft_stub(struct opimg_draft *draft, const struct opimg *image, uint64_t address)
{
	const struct opimg_section *plt = find_plt(image, address);

	if (plt)
		as_called(draft, words_pushed(image, plt, address));
	return plt;
}

static bool starts_section(const struct opimg *image, const char *name, uint64_t address)
{
	const struct opimg_section *section = opimg_section_named(image, name);

	return section && section->header.sh_addr == address;
}

/*
 * Where a function has not yet set its frame pointer up, following it would skip the caller. Page
 * faults make first instructions far more often sampled than their share.
 */
bool opimg_draft_edge(struct opimg_draft *draft, const struct opimg *image, uint64_t address)
{
	static const char prologue[] = "\x55\x48\x89\xe5"; /* push %rbp; mov %rsp, %rbp */
	static const char landing[] = "\xf3\x0f\x1e\xfa";  /* endbr64 */
	const bool is_x86_64 = image->machine == EM_X86_64;

	if (is_x86_64 && has_code(image, address - 1, prologue, 4))
		as_called(draft, 1);
	else if (starts_section(image, ".init", address) ||
		 starts_section(image, ".fini", address) ||
		 (is_x86_64 &&
		  (has_code(image, address, prologue, 4) || has_code(image, address, landing, 4))))
		as_called(draft, 0);
	else
		return false;
	return true;
}
