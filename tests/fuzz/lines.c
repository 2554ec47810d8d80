/* An ELF file with DWARF: its source lines, their files' checksums, and its inlined functions. */
#include "libimage/lines.h"

#include "tests/fuzz/fuzz.h"

#define STEP 29

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OP_AUTO_FD int fd = fuzz_memory_file(data, size);
	OP_AUTO(opimg_drop) struct opimg *image = NULL;
	struct opimg_search search = { .roots = fuzz_empty_folder() };
	struct opimg_place chain[OPIMG_MAX_INLINES];
	uint8_t md5[OPIMG_MD5_SIZE];
	struct opimg_lines *lines;
	struct op_error err;
	uint64_t address;

	fuzz_assert(opimg_open(&image, fd, &err) == 0);
	if (opimg_lines_open(&lines, image, &search, &err) < 0)
		return 0;
	for (uint64_t offset = 0; offset < size; offset += STEP) {
		if (!opimg_address(image, offset, &address))
			continue;
		opimg_line_at(lines, address, chain);
		opimg_line_opening(lines, address, chain);
		opimg_line_md5(lines, address, md5);
		fuzz_assert(opimg_inlines_at(lines, address, chain) <= OPIMG_MAX_INLINES);
	}
	opimg_lines_close(lines);
	return 0;
}
