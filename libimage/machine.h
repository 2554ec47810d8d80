/* What unwinding needs to know about a kind of CPU. Registers go by their DWARF numbers. */
#ifndef LIBIMAGE_MACHINE_H
#define LIBIMAGE_MACHINE_H

#include <opscope/base.h>

#define OPIMG_MAX_REGS 33

struct opimg_machine {
	unsigned int elf_machine;
	uint8_t word; /* bytes */
	uint8_t sp, fp;
	uint8_t pc;	    /* the last register */
	uint8_t link;	    /* where a call leaves its return address; pc if it is on the stack */
	uint64_t code_mask; /* the bits of a return address that are not a signature */
	uint8_t perf_regs[OPIMG_MAX_REGS]; /* each one's bit in perf's sample_regs_user */
};

/* NULL for one that we cannot unwind. */
const struct opimg_machine *opimg_machine(unsigned int elf_machine);

/* That of a process on a kernel for @elf_machine, which may be a 32-bit one. */
const struct opimg_machine *opimg_process_machine(unsigned int elf_machine, bool is_32);

/* What we were built for, or EM_NONE. */
unsigned int opimg_native_machine(void);

uint64_t opimg_perf_mask(const struct opimg_machine *machine);

struct opimg_regs {
	uint64_t known; /* a bit for each */
	uint64_t value[OPIMG_MAX_REGS];
};

/* @values has one for each bit of @mask, as a perf sample does. */
void opimg_regs_from_perf(struct opimg_regs *regs, const struct opimg_machine *machine,
			  uint64_t mask, const uint64_t *values);

#endif
