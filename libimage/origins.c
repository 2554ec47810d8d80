#include "libimage/origins.h"

#include "libimage/debug.h"
#include "libimage/elf.h"

struct function {
	uint64_t address;

	uint32_t file;
};

/* A file's local symbols follow its STT_FILE symbol, and all of them come before the others. */
static int read_table(struct opimg_origins *origins, const struct opimg *home,
		      const struct opimg_section *table)
{
	struct opimg_window entries, texts;
	char name[OPIMG_MAX_NAME + 1];
	const uint8_t *entry;
	int file = 0;

	opimg_window_open(&entries, home, opimg_extent_of(table), OPIMG_IN_ORDER);
	opimg_window_open(&texts, home,
			  opimg_extent_of(opimg_section_at(home, table->header.sh_link)),
			  OPIMG_RANDOM);
	for (uint64_t i = 1; (entry = opimg_entry(&entries, i, opimg_sizeof(home, Sym))); i++) {
		const uint64_t info = opimg_member(home, entry, Sym, st_info);
		const uint64_t address = opimg_member(home, entry, Sym, st_value);

		if (GELF_ST_BIND(info) != STB_LOCAL)
			break;
		if (GELF_ST_TYPE(info) == STT_FILE) {
			opimg_text(&texts, opimg_member(home, entry, Sym, st_name), name);
			if ((file = op_pool_add(&origins->files, name)) < 0)
				return file;
		} else if (GELF_ST_TYPE(info) == STT_FUNC && file) {
			struct function *function = op_table_get(&origins->functions, &address);

			if (!function)
				return -ENOMEM;
			function->file = (uint32_t)file;
		}
	}
	return 0;
}

int opimg_origins_read(struct opimg_origins *origins, const struct opimg *image,
		       struct opimg_search *search)
{
	OP_AUTO(opimg_drop)
	struct opimg *debug = opimg_section_typed(image, SHT_SYMTAB)
				      ? NULL
				      : opimg_find_debug_file(image, search);
	const struct opimg *home = debug ?: image;
	const struct opimg_section *table = opimg_section_typed(home, SHT_SYMTAB);

	origins->functions = OP_MAP(struct function, file);
	return table ? read_table(origins, home, table) : 0;
}

void opimg_origins_free(struct opimg_origins *origins)
{
	op_table_free(&origins->functions);
	op_pool_free(&origins->files);
}

const char *opimg_origin(const struct opimg_origins *origins, uint64_t address)
{
	const struct function *function =
		origins->functions.count ? op_table_find(&origins->functions, &address) : NULL;

	return function ? op_pool_text(&origins->files, function->file) : NULL;
}
