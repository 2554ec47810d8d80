/* For tests of the unwinder: one address space, and walks through it. */
#ifndef TESTS_UNWINDING_H
#define TESTS_UNWINDING_H

#include "libimage/cfi.h"
#include "libimage/walk.h"
#include "tests/unit/binaries.h"

#define MAX_FRAMES 512

/* For inner loops: Check writes to a file for each assertion that holds. */
#define insist(condition, ...) ((condition) ? (void)0 : ck_abort_msg(__VA_ARGS__))

struct mapping {
	uint64_t start, end, offset;
	char path[256]; /* "" for generated code */
	struct opimg *image;
	struct opimg_cfi *cfi;
};

/* @path may be "[vdso]". Debug files are looked for in the folder "debug". */
const struct mapping *map_code(const char *path, uint64_t start, uint64_t size, uint64_t offset);

/* From now on mappings are this process's. An emulator does not map its guest's as executable. */
void follow_process(pid_t pid, bool is_emulated);

const struct mapping *find_mapping(uint64_t address);

/* "libc.so.6+0x2724a", a file offset, which lasts until the next call. */
const char *describe(uint64_t address);

struct trace {
	enum opimg_end end;
	size_t depth;
	uint64_t pc[MAX_FRAMES]; /* return addresses are as they lay on the stack */
	bool is_guess[MAX_FRAMES];
};

/* @walk needs no visitor. Without registers, its chain alone is walked. */
void unwind(struct opimg_walk walk, struct trace *trace);

void print_trace(const char *title, const struct trace *trace);

void require_x86_64(void);

#endif
