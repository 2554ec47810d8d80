/*
 * What fuzz targets share. A target is tests/fuzz/NAME.c, which includes this and defines
 * LLVMFuzzerTestOneInput(). It keeps nothing from one input to the next.
 */
#ifndef TESTS_FUZZ_H
#define TESTS_FUZZ_H

#include <opscope/base.h>

struct fuzz_target {
	const char *source;
	int (*run)(const uint8_t *data, size_t size);
	struct fuzz_target *next;
};

extern struct fuzz_target *fuzz_targets;

#if defined(FUZZ_ALONE)
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
#elif !defined(FUZZ_NO_TARGET)
/* test_fuzz holds all targets, so there the function is private and signs up for the replay. */
static int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((constructor)) static void fuzz_sign_up(void)
{
	static struct fuzz_target target = { __BASE_FILE__, LLVMFuzzerTestOneInput, NULL };

	target.next = fuzz_targets;
	fuzz_targets = &target;
}
#endif

/* What must hold whatever the input. */
#define fuzz_assert(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* A copy with a NUL after it, for the caller to free. */
char *fuzz_text(const uint8_t *data, size_t size);

/* A file in memory with this content, open at its start, for the caller to close. */
int fuzz_memory_file(const void *data, size_t size);

/* Empties the process's private folder and gives its absolute path. */
const char *fuzz_empty_folder(void);
/* Writes a new file in that folder, and the folders that lead to it. False if @name will not do. */
bool fuzz_write(const char *name, const void *data, size_t size);

/* Changes the current folder, until the second is given what the first gave. */
int fuzz_go_to(const char *path);
void fuzz_go_back(int before);

#endif
