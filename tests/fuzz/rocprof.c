/* A folder of rocprof's CSV, JSON and database files, as fuzz_write_files() takes it. */
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *folder = fuzz_empty_folder();

	fuzz_write_files("input", data, size, NULL);
	if (fuzz_import(folder, "input"))
		fuzz_report(folder, NULL, fuzz_pick_report(FUZZ_GPU, data, size));
	return 0;
}
