/* The files of a session, as fuzz_write_session() takes them. */
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const char *folder = fuzz_empty_folder();
	const unsigned int contents = FUZZ_COUNTS | FUZZ_ADDRESSES | fuzz_features_in(data, size);

	fuzz_write_session(data, size);
	fuzz_report(folder, NULL, fuzz_pick_report(contents, data, size));
	return 0;
}
