#include "libpp/oprofile_symbols.h"

#include <fcntl.h>

#include <opscope/text.h>

#include "libimage/elf.h"

#define MAX_KALLSYMS_SIZE ((size_t)256 << 20)

void pp_old_symbols_free(struct pp_old_symbols *symbols)
{
	op_vec_free(symbols);
	op_pool_free(&symbols->texts);
}

static int add(struct pp_old_symbols *symbols, struct pp_old_symbol symbol, const char *name,
	       struct op_error *err)
{
	const int text = op_pool_add(&symbols->texts, name);

	symbol.text = (uint32_t)text;
	return text < 0 || op_vec_push(symbols, symbol) < 0 ? op_nomem(err) : 0;
}

/* False unless the entry of a symbol table is of code. */
static bool place_symbol(struct pp_old_symbol *symbol, const struct opimg *file,
			 const uint8_t *entry, bool is_relative, bool is_module)
{
	const uint64_t info = opimg_member(file, entry, Sym, st_info);
	const uint64_t size = opimg_member(file, entry, Sym, st_size);
	const struct opimg_section *section =
		opimg_section_at(file, opimg_member(file, entry, Sym, st_shndx));

	if (!section || GELF_ST_TYPE(info) > STT_FUNC ||
	    (is_module && strcmp(section->name, ".text") != 0))
		return false;
	symbol->start = opimg_member(file, entry, Sym, st_value) +
			(is_relative ? section->header.sh_addr : 0);
	symbol->end =
		size ? symbol->start + size : section->header.sh_addr + section->header.sh_size;
	symbol->is_local = GELF_ST_BIND(info) == STB_LOCAL;
	return symbol->start < symbol->end;
}

int pp_old_symbols_of_object(struct pp_old_symbols *symbols, const struct opimg *file,
			     bool is_module, struct op_error *err)
{
	const struct opimg_section *table = opimg_section_typed(file, SHT_SYMTAB);
	struct opimg_window entries, texts;
	char name[OPIMG_MAX_NAME + 1];
	const uint8_t *entry;
	GElf_Ehdr header;

	if (!table || !gelf_getehdr(file->elf, &header))
		return op_fail(err, ENOEXEC, "it has no symbol table");
	opimg_window_open(&entries, file, opimg_extent_of(table), OPIMG_IN_ORDER);
	opimg_window_open(&texts, file,
			  opimg_extent_of(opimg_section_at(file, table->header.sh_link)),
			  OPIMG_IN_ORDER);
	for (uint64_t i = 1; (entry = opimg_entry(&entries, i, opimg_sizeof(file, Sym))); i++) {
		struct pp_old_symbol symbol;

		if (!place_symbol(&symbol, file, entry, header.e_type == ET_REL, is_module))
			continue;
		opimg_text(&texts, opimg_member(file, entry, Sym, st_name), name);
		/* ARM marks its instruction sets with symbols such as $x. */
		if (*name && *name != '$' && add(symbols, symbol, name, err) < 0)
			return -ENOMEM;
	}
	return 0;
}

int pp_old_symbols_of_kernel(struct pp_old_symbols *symbols, const char *path, struct op_error *err)
{
	OP_AUTO_FREE char *text = NULL;
	uint64_t start = 0, end = UINT64_MAX;
	size_t kept = 0;

	if (op_read_text_file(AT_FDCWD, path, MAX_KALLSYMS_SIZE, &text, err) < 0)
		return op_failure(err->code);

	struct op_lines lines = { .rest = text };

	for (char *line, *rest; (line = op_next_line(&lines));) {
		const uint64_t address = strtoull(line, &line, 16);
		const char *type = strtok_r(line, " \t", &rest);
		const char *name = type ? strtok_r(NULL, " \t", &rest) : NULL;

		/* A fourth word is a module's name. */
		if (!name || strtok_r(NULL, " \t", &rest))
			continue;
		if (strcmp(name, "_stext") == 0)
			start = address;
		if (strcmp(name, "_etext") == 0)
			end = address;
		if (strchr("tTwW", *type) &&
		    add(symbols, (struct pp_old_symbol){ address, .is_local = *name == '_' }, name,
			err) < 0)
			return -ENOMEM;
	}
	if (!start)
		return op_fail(err, EINVAL,
			       "it gives no address for _stext; only root sees them all");
	op_vec_each(symbol, symbols)
		if (symbol->start >= start && symbol->start < end)
			symbols->at[kept++] =
				(struct pp_old_symbol){ symbol->start - start, end - start,
							symbol->text, symbol->is_local };
	symbols->count = kept;
	return 0;
}

/* Of those at one address, the best comes last. */
static int compare_symbols(const void *left, const void *right)
{
	const struct pp_old_symbol *a = left, *b = right;

	return OP_COMPARE(a->start, b->start) ?: OP_COMPARE(b->is_local, a->is_local)
		       ?: OP_COMPARE(b->text, a->text);
}

int pp_old_symbols_find(struct pp_old_symbols *symbols, const uint64_t *offsets, size_t count,
			opimg_found_fn *found, void *arg)
{
	size_t next = 0;
	int rc = 0;

	op_vec_sort(symbols, compare_symbols);
	for (size_t i = 0; rc == 0 && i < symbols->count; i++) {
		const struct pp_old_symbol *symbol = &symbols->at[i];
		const uint64_t end =
			i + 1 < symbols->count ? OP_MIN(symbol->end, symbol[1].start) : symbol->end;

		while (next < count && offsets[next] < symbol->start)
			next++;
		if (next < count && offsets[next] < end)
			rc = found(arg, &(struct opimg_name){
						OPIMG_SYMBOL, symbol->start, end - symbol->start,
						symbol->start,
						op_pool_text(&symbols->texts, symbol->text) });
	}
	return rc;
}
