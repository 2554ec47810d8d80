/* A perf map and a jitdump, each read as it grows, and again after it has been written anew. */
#include <opscope/file.h>

#include "libimage/jit.h"
#include "tests/fuzz/fuzz.h"

#define NR_QUERIES 64
#define MAX_CODES 40 /* few, so that a small input can use them up */

static int by_address(const void *left, const void *right)
{
	const struct opimg_jit_query *a = left, *b = right;

	return OP_COMPARE(a->address, b->address);
}

static void ask(const struct opimg_jit_file *file, struct opimg_jit_terms terms)
{
	struct opimg_jit_query queries[NR_QUERIES];
	char name[OPIMG_JIT_MAX_NAME + 1];
	size_t count = 0;

	op_table_each(const struct opimg_jit_code, code, &file->codes)
		for (uint64_t past = 0; past < 2 && count < NR_QUERIES; past++)
			queries[count++] = (struct opimg_jit_query){
				.address = code->start + code->size - 1 + past,
				.from = code->since,
				.to = code->since,
			};
	qsort(queries, count, sizeof(*queries), by_address);
	opimg_jit_find(file, queries, count, terms);
	for (const struct opimg_jit_query *query = queries; query < queries + count; query++)
		fuzz_assert(!query->code ||
			    (query->address - query->code->start < query->code->size &&
			     opimg_jit_name(file, query->code, name) && *name));
}

static void append(struct opimg_jit_file *file, const uint8_t *bytes, size_t size, bool is_final)
{
	struct opimg_jit_budget budget = { SIZE_MAX, MAX_CODES - opimg_jit_count(file) };

	fuzz_assert(op_write_all(file->fd, bytes, size) == 0);
	opimg_jit_read(file, is_final, &budget);
	fuzz_assert(budget.codes + opimg_jit_count(file) == MAX_CODES);
	ask(file, (struct opimg_jit_terms){ 0 });
	ask(file, (struct opimg_jit_terms){ .may_be_late = true, .time = 1000 });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	for (enum opimg_jit_format format = 0; format <= OPIMG_JIT_DUMP; format++) {
		OP_AUTO(opimg_jit_free) struct opimg_jit_file file = { .fd = -1 };

		opimg_jit_init(&file, fuzz_memory_file("", 0), format);
		append(&file, data, size / 2, false);
		opimg_jit_forget(&file, 1000);
		append(&file, data + size / 2, size - size / 2, true);
		fuzz_assert(ftruncate(file.fd, 0) == 0 && lseek(file.fd, 0, SEEK_SET) == 0);
		append(&file, data, size / 3, true);
	}
	return 0;
}
