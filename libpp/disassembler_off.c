/* What is built in place of disassembler.c where libopcodes is missing. */
#include "libpp/disassembler.h"

int pp_disassembler_check(struct op_error *err)
{
	return op_fail(err, ENOSYS,
		       "this build cannot disassemble; use --source alone, or install libopcodes "
		       "(package binutils-dev) and build opscope again");
}

int pp_disassembler_open(struct pp_disassembler **opened, const struct opimg *image,
			 const char *syntax, struct op_error *err)
{
	(void)opened, (void)image, (void)syntax;
	return pp_disassembler_check(err);
}

void pp_disassembler_close(struct pp_disassembler *disassembler)
{
	(void)disassembler;
}

bool pp_disassemble(struct pp_disassembler *disassembler, uint64_t address,
		    struct pp_instruction *instruction)
{
	(void)disassembler, (void)address, (void)instruction;
	return false;
}
