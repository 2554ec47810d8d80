/* OProfile's session directory with its abi file, as fuzz_write_files() takes it. */
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *folder = fuzz_empty_folder();

	fuzz_write_files(".", data, size, NULL);
	fuzz_report(folder, NULL, fuzz_pick_report(FUZZ_COUNTS | FUZZ_ADDRESSES, data, size));
	return 0;
}
