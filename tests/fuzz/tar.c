/* A tar file, plain or compressed. A header whose checksum field starts with NUL is given one. */
#include "libpp/tar.h"

#include <fcntl.h>

#include <opscope/file.h>

#include "tests/fuzz/fuzz.h"

static void mend_checksums(char *bytes, size_t size)
{
	static const struct pp_tar_header end;

	for (; size >= PP_TAR_BLOCK; bytes += PP_TAR_BLOCK, size -= PP_TAR_BLOCK) {
		struct pp_tar_header *header = (struct pp_tar_header *)bytes;

		if (!header->checksum[0] && memcmp(header, &end, sizeof(end)) != 0)
			snprintf(header->checksum, sizeof(header->checksum), "%06o",
				 (unsigned int)pp_tar_checksum(header) & 0777777);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OP_AUTO_FREE char *bytes = fuzz_text(data, size);
	const char *folder = fuzz_empty_folder();
	struct op_error err = { 0 };
	char inner[PATH_MAX];

	mend_checksums(bytes, size);
	fuzz_assert(op_path(inner, "%s/inner", folder) >= 0 && mkdir(inner, 0700) == 0);

	OP_AUTO_FD int fd = fuzz_memory_file(bytes, size);
	OP_AUTO_FD int dir_fd = open(inner, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	fuzz_assert(pp_tar_unpack(fd, dir_fd, &err) == 0 || err.text[0]);

	DIR *outer = op_open_dir(AT_FDCWD, folder);

	/* Nothing was put beside the folder that was named. */
	fuzz_assert(outer && op_next_name(outer) && !op_next_name(outer));
	closedir(outer);
	return 0;
}
