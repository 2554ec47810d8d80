/* One file for opimport: a perf.data in either form, a spproto capture or a rocprof database. */
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *folder = fuzz_empty_folder();

	fuzz_assert(fuzz_write("input", data, size));
	fuzz_import(folder, "input", size);
	return 0;
}
