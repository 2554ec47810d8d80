#include "daemon/kallsyms.h"

#include <ctype.h>

#include <opscope/text.h>

#define MAX_NAMES ((size_t)256 << 20)

static bool parse_line(struct opd_kallsyms_line *line)
{
	char *at = line->text;

	/* strtoull() took a tenth of the time of reading the list. */
	for (line->address = 0; isxdigit((unsigned char)*at); at++)
		line->address = line->address << 4 | (uint64_t)((*at & 0xf) + (*at > '9' ? 9 : 0));
	if (at == line->text || at[0] != ' ' || !at[1] || at[2] != ' ')
		return false;
	line->is_code = strchr("tTwW", at[1]);
	line->is_data = strchr("dDbBrR", at[1]);
	line->is_global = at[1] == 'T';
	line->name = at += 3;
	at += strcspn(at, " \t\r\n");
	line->owner = *at == '\t' ? op_trim(at + 1) : "";
	*at = '\0';
	return line->name[0];
}

bool opd_kallsyms_next(FILE *list, struct opd_kallsyms_line *line)
{
	while (fgets_unlocked(line->text, sizeof(line->text), list))
		if (parse_line(line))
			return true;
	return false;
}

/* The linker's marks for the ends of text look like code, but what follows them is not. */
static bool ends_code(const char *name)
{
	return name[0] == '_' && (strcmp(name, "_etext") == 0 || strcmp(name, "_einittext") == 0 ||
				  op_ends_with(name, "text_end"));
}

static bool starts_region(const char *name)
{
	return name[0] == '_' &&
	       (strcmp(name, "_text") == 0 || strcmp(name, "_stext") == 0 ||
		strcmp(name, "_sinittext") == 0 || op_ends_with(name, "text_start"));
}

/* Of aliases the highest wins, and of equals the first. 0 is for what is no code. */
static unsigned int rank_of(const struct opd_kallsyms_line *line)
{
	if (!line->is_code || ends_code(line->name))
		return 0;
	if (starts_region(line->name))
		return 1;

	size_t underscores = strspn(line->name, "_");

	return (line->is_global ? 20 : 10) - (unsigned int)OP_MIN(underscores, 8);
}

/* Half of the list may be "__pfx_name" or "__cfi_name" just before "name", so tails are shared. */
static int keep_name(struct opd_ksyms *table, const char *name, uint32_t *position)
{
	struct op_buf *names = &table->names;
	size_t size = strlen(name) + 1;

	if (names->size < size || memcmp(names->bytes + names->size - size, name, size) != 0)
		op_put_bytes(names, name, size);
	*position = (uint32_t)(names->size - size);
	return names->failed || names->size > MAX_NAMES ? -ENOMEM : 0;
}

int opd_ksyms_add(struct opd_ksyms *table, const struct opd_kallsyms_line *line, uint32_t size)
{
	size_t count = table->entries.count;
	struct opd_ksym *last = count ? &table->entries.at[count - 1] : NULL;
	unsigned int rank = rank_of(line);
	struct opd_ksym entry = { .address = line->address, .size = rank ? size : 0 };
	bool is_alias = last && last->address == line->address;

	/* Data matters only where it ends code, and ARM's "$x" and "$d" not at all. */
	if (line->name[0] == '$' || (is_alias && rank <= table->last_rank) ||
	    (!rank && (!last || !last->size)))
		return 0;
	if (rank && keep_name(table, line->name, &entry.name) < 0)
		return -ENOMEM;
	table->last_rank = rank;
	if (!is_alias)
		return op_vec_push(&table->entries, entry);
	*last = entry;
	return 0;
}

/* The linker's marks for the bounds of sections are listed even where variables are not. */
static bool is_mark(const char *name)
{
	static const char *const starts[] = { "__start", "__stop", "__end",
					      "_sdata",	 "_edata", "_end" };
	static const char *const ends[] = { "_start", "_begin", "_stop", "_end" };

	for (size_t i = 0; i < OP_COUNT_OF(starts); i++)
		if (op_starts_with(name, starts[i]))
			return true;
	for (size_t i = 0; i < OP_COUNT_OF(ends); i++)
		if (name[0] == '_' && op_ends_with(name, ends[i]))
			return true;
	return false;
}

int opd_ksyms_read_variables(struct opd_ksyms *table, FILE *list)
{
	struct opd_kallsyms_line line;

	while (opd_kallsyms_next(list, &line) && !line.owner[0]) {
		line.is_code = line.is_data && !is_mark(line.name);
		if (line.address && opd_ksyms_add(table, &line, OPD_KSYM_TO_NEXT) < 0)
			return -ENOMEM;
	}
	return 0;
}

int opd_ksyms_copy(struct opd_ksyms *table, const struct opd_ksyms *from, uint64_t start,
		   uint64_t end)
{
	op_vec_each(entry, &from->entries) {
		struct opd_ksym copy = *entry;

		if (copy.address < start || copy.address >= end)
			continue;
		if ((copy.size && keep_name(table, opd_ksyms_name(from, entry), &copy.name) < 0) ||
		    op_vec_push(&table->entries, copy) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Of entries at one address the last is used: code, and then the one listed first. */
static int compare_entries(const void *a, const void *b)
{
	const struct opd_ksym *left = a, *right = b;
	int order = OP_COMPARE(left->address, right->address);

	return order ?: OP_COMPARE(left->size, right->size) ?: OP_COMPARE(right->name, left->name);
}

void opd_ksyms_sort(struct opd_ksyms *table)
{
	op_vec_sort(&table->entries, compare_entries);
}

void opd_ksyms_free(struct opd_ksyms *table)
{
	op_vec_free(&table->entries);
	op_buf_free(&table->names);
}

struct opd_ksym *opd_ksyms_below(const struct opd_ksyms *table, uint64_t address)
{
	size_t low = 0, high = table->entries.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (table->entries.at[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? &table->entries.at[low - 1] : NULL;
}

bool opd_ksyms_find(const struct opd_ksyms *table, uint64_t address, struct opd_ksym *found)
{
	const struct opd_ksym *entry = opd_ksyms_below(table, address);

	if (!entry)
		return false;
	*found = *entry;
	if (entry + 1 < table->entries.at + table->entries.count)
		found->size = (uint32_t)OP_MIN(entry->size, entry[1].address - entry->address);
	else if (entry->size == OPD_KSYM_TO_NEXT)
		return false;
	return address - found->address < found->size;
}
