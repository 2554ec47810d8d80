/* The files of /proc and /sys that name the kernel's code, as fuzz_write_files() takes them. */
#include "daemon/kernel.h"

#include <opscope/file.h>

#include "daemon/namer.h"
#include "libpp/oprofile_symbols.h"
#include "tests/fuzz/commands.h"
#include "tests/fuzz/fuzz.h"

#define MAX_MODULES 4

static int check_name(void *arg, const struct opdb_name *name)
{
	uint64_t *floor = arg;

	fuzz_assert(name->size && name->start >= *floor);
	*floor = name->start + name->size;
	return 0;
}

static void look_up(struct opd_namer *namer, enum opdb_image_kind kind, const char *path,
		    uint64_t base)
{
	static const uint64_t offsets[] = { 0, 0x10, 0x105, 0x1000, 0x3f000010, 0x3f100020 };
	const struct opd_binary binary = { .kind = kind, .path = path, .fd = -1, .base = base };
	struct opd_identity identity;
	struct op_error err;

	opd_namer_identify(namer, &binary, &identity, &err);
	for (size_t count = 2; count <= OP_COUNT_OF(offsets); count += 2)
		opd_namer_lookup(namer, &binary, offsets, count, check_name, &(uint64_t){ 0 },
				 &err);

	const uint64_t variable = OPDB_DATA + 0x2000;

	opd_namer_lookup(namer, &binary, &variable, 1, check_name, &(uint64_t){ 0 }, &err);
}

static void read_for_oprofile(const char *root)
{
	OP_AUTO(pp_old_symbols_free) struct pp_old_symbols symbols = { 0 };
	struct op_error err;
	char path[PATH_MAX];

	op_path(path, "%s/proc/kallsyms", root);
	pp_old_symbols_of_kernel(&symbols, path, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct op_log quiet;
	OP_AUTO(opd_kernel_free) struct opd_kernel kernel = { .root = fuzz_empty_folder() };
	struct opd_namer *namer;
	struct op_error err;

	fuzz_write_files(".", data, size, NULL);
	opd_kernel_read(&kernel, &quiet);
	opd_kernel_find_scheduler(&kernel);
	fuzz_assert(opd_namer_new(&namer, &quiet, &err) == 0);
	opd_namer_set_up(namer, &(struct opd_namer_setup){ "", .kernel_root = kernel.root });
	look_up(namer, OPDB_IMAGE_KERNEL, "[kernel]", kernel.stext);
	for (size_t i = 0; i < OP_MIN(kernel.modules.count, MAX_MODULES); i++)
		look_up(namer, OPDB_IMAGE_MODULE, kernel.modules.at[i].name,
			kernel.modules.at[i].start);
	opd_namer_free(namer);
	read_for_oprofile(kernel.root);
	return 0;
}
