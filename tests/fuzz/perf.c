/* A perf.data, or a folder as fuzz_write_files() takes it, imported and reported on. */
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *folder = fuzz_empty_folder();
	const unsigned int contents = FUZZ_COUNTS | FUZZ_ADDRESSES | fuzz_features_in(data, size);

	if (size && data[0] == '\n')
		fuzz_write_files("input", data, size, NULL);
	else
		fuzz_assert(fuzz_write("input", data, size));
	if (fuzz_import(folder, "input"))
		fuzz_report(folder, NULL, fuzz_pick_report(contents, data, size));
	return 0;
}
