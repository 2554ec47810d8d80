/*
 * opimport --abi. An input is another machine's abi file, a line "%", and one of its sample files.
 * What is written for this machine must have the same samples.
 */
#include <fcntl.h>

#include <opscope/file.h>

#include "libdb/odb.h"
#include "tests/fuzz/fuzz.h"

#define DIVIDER "\n%\n"

static uint64_t digest(const struct odb_file *file)
{
	uint64_t sum = 0;

	op_vec_each(sample, &file->samples)
		sum += (2 * sample->key + 1) * sample->count;
	return sum;
}

static void check_written(const struct odb_file *file, int dir_fd)
{
	OP_AUTO(odb_file_free) struct odb_file again = { 0 };
	struct op_error err;

	fuzz_assert(odb_file_write(file, dir_fd, "native", &err) == 0);

	OP_AUTO_FD int fd = op_open_regular(dir_fd, "native", 0);

	fuzz_assert(odb_file_read(&again, fd, NULL, &err) == 0 && digest(&again) == digest(file));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *divider = memmem(data, size, DIVIDER, strlen(DIVIDER));

	if (!divider)
		return -1;

	const size_t samples_at = (size_t)(divider - data) + strlen(DIVIDER);
	OP_AUTO_FD int dir_fd = open(fuzz_empty_folder(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO_FD int fd = fuzz_memory_file(data + samples_at, size - samples_at);
	OP_AUTO(odb_file_free) struct odb_file file = { 0 };
	struct op_error err;
	struct odb_abi abi;

	fuzz_assert(fuzz_write(ODB_ABI_FILE, data, (size_t)(divider - data)));
	if (odb_abi_read(&abi, dir_fd, ODB_ABI_FILE, &err) == 0 &&
	    odb_file_read(&file, fd, &abi, &err) == 0)
		check_written(&file, dir_fd);
	return 0;
}
