/* The functions that samples fell in, each labelled and filtered once, when it is first met. */
#ifndef LIBPP_SYMBOLS_H
#define LIBPP_SYMBOLS_H

#include "libpp/selection.h"

struct pp_symbol {
	uint64_t image;
	uint64_t offset;	       /* of its start */
	const struct opdb_name *range; /* NULL if the session says nothing about this address */

	const char *label; /* its demangled name, or "image+0xOFFSET" */
	uint32_t label_id;
	bool wanted; /* by --include-symbols and --exclude-symbols */
};

struct pp_symbols {
	struct pp_selection *selection;
	struct op_table table;
	struct op_pool labels;
	struct pp_demangler demangler;
	uint32_t last; /* the symbol last found: neighbouring counts often share one */
};

/* Loads the session's names. A zeroed one can be freed. */
int pp_symbols_init(struct pp_symbols *symbols, struct pp_selection *selection,
		    struct op_error *err);
void pp_symbols_free(struct pp_symbols *symbols);

/* Gives the id of the symbol at an address, or -ENOMEM. */
int pp_symbols_find(struct pp_symbols *symbols, uint32_t image, uint64_t offset);

/* The pointer lasts until the next pp_symbols_find(). */
static inline const struct pp_symbol *pp_symbol(const struct pp_symbols *symbols, uint32_t id)
{
	return op_table_at(&symbols->table, id);
}

/* Its label if that is a real name, else NULL. */
static inline const char *pp_symbol_name(const struct pp_symbol *symbol)
{
	const struct opdb_name *range = symbol->range;

	return range && range->kind == OPDB_NAME_SYMBOL && range->text[0] ? symbol->label : NULL;
}

/* As linked, where that is known. */
static inline uint64_t pp_symbol_address(const struct pp_symbol *symbol)
{
	return symbol->range ? symbol->range->address : symbol->offset;
}

#endif
