/* A folder of rocprof's CSV and JSON files, in the form that fuzz_write_files() takes. */
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *folder = fuzz_empty_folder();

	fuzz_write_files("input", data, size, NULL);
	fuzz_import(folder, "input", size);
	return 0;
}
