#include "libimage/machine.h"

#include <elf.h>

static const struct opimg_machine machines[] = {
	{ EM_X86_64, .word = 8, .sp = 7, .fp = 6, .pc = 16, .link = 16, .code_mask = UINT64_MAX,
	  .perf_regs = { 0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8 } },
	{ EM_386, .word = 4, .sp = 4, .fp = 5, .pc = 8, .link = 8, .code_mask = UINT32_MAX,
	  .perf_regs = { 0, 2, 3, 1, 7, 6, 4, 5, 8 } },
	{ EM_AARCH64, .word = 8, .sp = 31, .fp = 29, .pc = 32, .link = 30,
	  .code_mask = (UINT64_C(1) << 48) - 1,
	  .perf_regs = { 0,  1,	 2,  3,	 4,  5,	 6,  7,	 8,  9,	 10, 11, 12, 13, 14, 15, 16,
			 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32 } },
};

const struct opimg_machine *opimg_machine(unsigned int elf_machine)
{
	for (size_t i = 0; i < OP_COUNT_OF(machines); i++)
		if (machines[i].elf_machine == elf_machine)
			return &machines[i];
	return NULL;
}

const struct opimg_machine *opimg_process_machine(unsigned int elf_machine, bool is_32)
{
	if (!is_32 || elf_machine == EM_386)
		return opimg_machine(elf_machine);
	return elf_machine == EM_X86_64 ? opimg_machine(EM_386) : NULL;
}

unsigned int opimg_native_machine(void)
{
#if defined(__x86_64__)
	return EM_X86_64;
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
	return EM_AARCH64;
#else
	return EM_NONE;
#endif
}

uint64_t opimg_perf_mask(const struct opimg_machine *machine)
{
	uint64_t mask = 0;

	for (unsigned int reg = 0; reg <= machine->pc; reg++)
		mask |= UINT64_C(1) << machine->perf_regs[reg];
	return mask;
}

void opimg_regs_from_perf(struct opimg_regs *regs, const struct opimg_machine *machine,
			  uint64_t mask, const uint64_t *values)
{
	uint64_t by_bit[64];

	for (uint64_t left = mask; left; left &= left - 1)
		by_bit[__builtin_ctzll(left)] = *values++;
	regs->known = 0;
	for (unsigned int reg = 0; reg <= machine->pc; reg++) {
		const unsigned int bit = machine->perf_regs[reg];
		const uint64_t is_given = mask >> bit & 1;

		regs->value[reg] = is_given ? by_bit[bit] : 0;
		if (machine->word == sizeof(uint32_t))
			regs->value[reg] &= UINT32_MAX;
		regs->known |= is_given << reg;
	}
}
