/* Names from symbol tables. */
#include <opscope/text.h>

#include "libimage/survey.h"

void opimg_symtab_open(struct opimg_symtab *table, const struct opimg *image, uint32_t type)
{
	const struct opimg_section *section = opimg_section_typed(image, type);
	struct opimg_extent strings = { 0 };

	table->symbols = opimg_extent_of(section);
	if (section)
		strings = opimg_extent_of(opimg_section_at(image, section->header.sh_link));
	else if (type == SHT_DYNSYM)
		opimg_find_dynamic_symbols(image, &table->symbols, &strings);
	table->image = table->symbols.size ? image : NULL;
	opimg_window_open(&table->strings, image, strings, OPIMG_RANDOM);
}

static struct opimg_symbol decode(struct opimg_symtab *table, const uint8_t *entry)
{
	const struct opimg *image = table->image;
	uint64_t info = opimg_member(image, entry, Sym, st_info);
	struct opimg_symbol symbol = {
		.table = table,
		.start = opimg_member(image, entry, Sym, st_value),
		.name = (uint32_t)opimg_member(image, entry, Sym, st_name),
		.section = (uint16_t)opimg_member(image, entry, Sym, st_shndx),
		.type = ELF64_ST_TYPE(info),
		.binding = ELF64_ST_BIND(info),
	};

	if (image->machine == EM_ARM && symbol.type != STT_NOTYPE)
		symbol.start &= ~UINT64_C(1); /* this bit marks Thumb code */
	symbol.end = symbol.start + opimg_member(image, entry, Sym, st_size);
	return symbol;
}

bool opimg_symtab_get(struct opimg_symtab *table, uint64_t index, struct opimg_symbol *symbol)
{
	uint8_t entry[sizeof(Elf64_Sym)];

	if (!table->image)
		return false;

	size_t size = opimg_sizeof(table->image, Sym);

	if (index >= table->symbols.size / size ||
	    opimg_read(table->image, entry, size, table->symbols.offset + index * size) != size)
		return false;
	*symbol = decode(table, entry);
	return true;
}

/* Cuts off a symbol version. True for an old one, which has one '@' where the default has two. */
static bool cut_version(char *text)
{
	static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
				      "0123456789_.";
	char *at = strchr(text, '@');

	if (!at || at == text)
		return false;

	bool old = at[1] != '@';
	const char *version = at + (old ? 1 : 2);

	if (version[strspn(version, letters)] || strcmp(version, "plt") == 0)
		return false;
	*at = '\0';
	return old;
}

void opimg_symbol_text(const struct opimg_symbol *symbol, char text[OPIMG_MAX_NAME + 1])
{
	opimg_text(&symbol->table->strings, symbol->name, text);
	cut_version(text);
}

/* An IFUNC's symbol stands on its resolver, which is best called by a name of its own. */
static int type_rank(const struct opimg_survey *survey, const struct opimg_symbol *symbol)
{
	if (symbol->type == STT_GNU_IFUNC)
		return survey->of_resolvers ? 0 : 2;
	return symbol->type == STT_FUNC ? 1 : 3;
}

/* Negative if @a is the name that a programmer would more likely have written. */
static int compare_aliases(const struct opimg_survey *survey, const struct opimg_symbol *a,
			   const struct opimg_symbol *b)
{
	char text_a[OPIMG_MAX_NAME + 1], text_b[OPIMG_MAX_NAME + 1];
	int order = OP_COMPARE(type_rank(survey, a), type_rank(survey, b))
			    ?: OP_COMPARE(a->binding == STB_LOCAL, b->binding == STB_LOCAL);

	if (order)
		return order;
	opimg_text(&a->table->strings, a->name, text_a);
	opimg_text(&b->table->strings, b->name, text_b);

	bool old_a = cut_version(text_a), old_b = cut_version(text_b);

	order = OP_COMPARE(old_a, old_b) ?: OP_COMPARE(strspn(text_a, "_"), strspn(text_b, "_"));
	return order ?: OP_COMPARE(strlen(text_a), strlen(text_b)) ?: strcmp(text_a, text_b);
}

/* Of symbols that cover one address, the innermost wins. */
static bool is_better(const struct opimg_survey *survey, const struct opimg_symbol *offered,
		      const struct opimg_symbol *held)
{
	if (!held->table)
		return true;
	if (offered->start != held->start)
		return offered->start > held->start;
	if (offered->end != held->end)
		return offered->end < held->end;
	return compare_aliases(survey, offered, held) < 0;
}

static bool same_symbol(const struct opimg_symbol *a, const struct opimg_symbol *b)
{
	return a->table == b->table && a->name == b->name && a->start == b->start &&
	       a->end == b->end && a->type == b->type && a->binding == b->binding;
}

static void claim(struct opimg_survey *survey, const struct opimg_symbol *symbol, size_t first,
		  size_t last)
{
	struct opimg_symbol rival = { 0 };
	bool wins = true;

	/* Neighbours mostly hold the same symbol, and comparing aliases costs reads. */
	for (size_t i = first; i < last; i++) {
		struct opimg_symbol *held = &survey->open[i]->symbol;

		if (!same_symbol(held, &rival)) {
			rival = *held;
			wins = is_better(survey, symbol, held);
		}
		if (wins)
			*held = *symbol;
	}
}

static bool is_sought(const struct opimg_survey *survey, const struct opimg_symbol *symbol)
{
	const bool may_be_code = symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC ||
				 symbol->type == STT_NOTYPE;

	return (survey->of_variables ? symbol->type == STT_OBJECT : may_be_code) && symbol->name &&
	       symbol->section != SHN_UNDEF &&
	       (symbol->section < SHN_LORESERVE || symbol->section == SHN_XINDEX);
}

typedef void offer_fn(struct opimg_survey *survey, const struct opimg_symbol *symbol);

static void walk(struct opimg_survey *survey, struct opimg_symtab *table, offer_fn *offer)
{
	struct opimg_window window;
	const uint8_t *entry;

	if (!table->image || !survey->count)
		return;
	opimg_window_open(&window, table->image, table->symbols, OPIMG_IN_ORDER);
	for (uint64_t i = 1; (entry = opimg_entry(&window, i, opimg_sizeof(table->image, Sym)));
	     i++) {
		struct opimg_symbol symbol = decode(table, entry);

		if (is_sought(survey, &symbol))
			offer(survey, &symbol);
	}
}

static void offer_sized(struct opimg_survey *survey, const struct opimg_symbol *symbol)
{
	size_t first, last = opimg_survey_offer(survey, symbol->start, symbol->end, &first);

	claim(survey, symbol, first, last);
}

void opimg_survey_symbols(struct opimg_survey *survey, struct opimg_symtab *table)
{
	walk(survey, table, offer_sized);
	opimg_survey_settle(survey);
}

/*
 * Not every symbol without a size starts code. Linkers put "etext" and the like at the end of a
 * section, ARM and RISC-V mark each stretch of code or data with "$x" or "$d", and an assembler
 * may keep its ".L" labels.
 */
static bool is_label(const struct opimg_symbol *symbol)
{
	const struct opimg *image = symbol->table->image;
	char text[OPIMG_MAX_NAME + 1];

	if (symbol->section < image->sections.count) {
		const GElf_Shdr *home = &image->sections.at[symbol->section].header;

		if (!(home->sh_flags & SHF_EXECINSTR) ||
		    symbol->start - home->sh_addr >= home->sh_size)
			return false;
	}
	opimg_text(&symbol->table->strings, symbol->name, text);
	return text[0] && text[0] != '$' && !op_starts_with(text, ".L");
}

/* A label names the code up to the next boundary of any kind. */
static void offer_label(struct opimg_survey *survey, const struct opimg_symbol *symbol)
{
	if (symbol->end != symbol->start)
		return;

	size_t next = opimg_survey_find(survey, symbol->start);
	bool names = next < survey->count && symbol->start >= survey->open[next]->start;
	bool bounds = next > 0 && symbol->start < survey->open[next - 1]->end;

	if ((!names && !bounds) || !is_label(symbol))
		return;
	opimg_survey_cut(survey, symbol->start);
	if (names)
		claim(survey, symbol, next, next + 1);
}

/* Where local functions are not listed, only unwind data can say how far a label reaches. */
static void offer_entry_label(struct opimg_survey *survey, const struct opimg_symbol *symbol)
{
	if (symbol->end != symbol->start)
		return;

	size_t next = opimg_survey_find(survey, symbol->start);

	if (next < survey->count && survey->open[next]->in_function &&
	    survey->open[next]->start == symbol->start && is_label(symbol))
		claim(survey, symbol, next, next + 1);
}

void opimg_survey_labels(struct opimg_survey *survey, struct opimg_symtab *table, bool complete)
{
	walk(survey, table, complete ? offer_label : offer_entry_label);
	/* Each label was given to the first spot after it alone. */
	for (size_t i = 1; i < survey->count; i++) {
		struct opimg_spot *spot = survey->open[i];
		const struct opimg_symbol *before = &survey->open[i - 1]->symbol;

		if (!spot->symbol.table && before->table && before->start >= spot->start)
			spot->symbol = *before;
	}
	opimg_survey_settle(survey);
}
