/* For tests that build programs, and ask binutils what is in them. */
#ifndef TESTS_BINARIES_H
#define TESTS_BINARIES_H

#include <opscope/base.h>

#include "tests/unit/unit.h"

/* Runs a shell command, which must succeed. */
OP_PRINTF(1, 2) void run(const char *fmt, ...);
/* Likewise, and gives the first line of its output, which lasts until the next call. */
OP_PRINTF(1, 2) const char *output_of(const char *fmt, ...);
/* Skips the test unless a shell command succeeds. */
void require(const char *command);

void write_text(const char *path, const char *text);

/* Writes prog.c, with main(), the exported first() and last(), and the static hidden() between. */
void write_program(void);

struct place {
	uint64_t address, size, offset;
};

/* Where nm and objdump say that a symbol is. */
struct place place_of(const char *binary, const char *symbol);

#endif
