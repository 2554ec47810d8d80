/* An ELF file: its layout, its names from every source, and its unwind rules. */
#include "libimage/cfi.h"
#include "libimage/layout.h"
#include "libimage/origins.h"
#include "libpp/oprofile_symbols.h"
#include "tests/fuzz/fuzz.h"

#define NR_OFFSETS 96

/* Ranges come in rising order and apart. */
static int check_name(void *arg, const struct opimg_name *name)
{
	uint64_t *end = arg;

	fuzz_assert(name->size && name->start >= *end && strlen(name->text) <= OPIMG_MAX_NAME);
	*end = name->start + name->size;
	return 0;
}

static void check_rule(struct opimg_cfi *cfi, uint64_t offset)
{
	union opimg_rule_room room;
	struct opimg_row row;

	opimg_cfi_find(cfi, offset, &row);
	fuzz_assert(offset - row.start < row.size);
	fuzz_assert(opimg_rule_load(&room, &row.room, opimg_rule_size(&row.room.rule)));
}

static void read_layout(int fd, uint64_t address)
{
	struct opimg_layout layout;

	if (opimg_layout_read(&layout, fd))
		opimg_layout_offset(&layout, address, &address);
}

static void read_origins(const struct opimg *image, struct opimg_search *search)
{
	OP_AUTO(opimg_origins_free) struct opimg_origins origins = { 0 };

	fuzz_assert(opimg_origins_read(&origins, image, search) == 0);
}

static void read_for_oprofile(const struct opimg *image, bool is_module, const uint64_t *offsets)
{
	OP_AUTO(pp_old_symbols_free) struct pp_old_symbols symbols = { 0 };
	struct op_error err;

	if (pp_old_symbols_of_object(&symbols, image, is_module, &err) == 0)
		pp_old_symbols_find(&symbols, offsets, NR_OFFSETS, check_name, &(uint64_t){ 0 });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OP_AUTO_FD int fd = fuzz_memory_file(data, size);
	OP_AUTO(opimg_drop) struct opimg *image = NULL;
	struct opimg_search search = { .roots = fuzz_empty_folder() };
	uint64_t offsets[NR_OFFSETS], end = 0;
	struct opimg_identity identity;
	struct opimg_cfi *cfi;
	struct op_error err;

	for (size_t i = 0; i < NR_OFFSETS; i++)
		offsets[i] = i * (size / NR_OFFSETS + 1);
	fuzz_assert(opimg_open(&image, fd, &err) == 0 &&
		    opimg_identify(image, &identity, &err) == 0);
	fuzz_assert(opimg_lookup(image, &search, offsets, NR_OFFSETS, check_name, &end, &err) ==
			    0 &&
		    end > offsets[NR_OFFSETS - 1]);
	end = 0;
	fuzz_assert(opimg_lookup_variables(image, &search, 0, UINT32_MAX, offsets, NR_OFFSETS,
					   check_name, &end, &err) == 0);
	fuzz_assert(opimg_cfi_open(&cfi, image, &search, &err) == 0);
	for (size_t i = 0; i < NR_OFFSETS; i++)
		check_rule(cfi, offsets[i]);
	opimg_cfi_close(cfi);
	read_layout(fd, size / 2);
	read_origins(image, &search);
	read_for_oprofile(image, size % 2, offsets);
	return 0;
}
