/* Instructions as text, from libopcodes. It is given bytes alone: libbfd never reads the file. */
#ifndef LIBPP_DISASSEMBLER_H
#define LIBPP_DISASSEMBLER_H

#include "libimage/image.h"

#define PP_MAX_INSTRUCTION 32

struct pp_instruction {
	uint8_t bytes[PP_MAX_INSTRUCTION];
	size_t size;
	char text[256];

	uint64_t target;   /* the address that it branches or refers to */
	size_t target_end; /* where that address ends in the text; 0 if there is none */
};

struct pp_disassembler;

/* Fails with the remedy if this build has no disassembler. */
int pp_disassembler_check(struct op_error *err);

/* @image and @syntax, which is as objdump's -M, must outlast it. */
int pp_disassembler_open(struct pp_disassembler **opened, const struct opimg *image,
			 const char *syntax, struct op_error *err);
void pp_disassembler_close(struct pp_disassembler *disassembler);

/* False if the file has nothing at @address, which is as linked. */
bool pp_disassemble(struct pp_disassembler *disassembler, uint64_t address,
		    struct pp_instruction *instruction);

#endif
