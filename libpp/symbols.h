/* The functions that samples fell in, each labelled and filtered once, when it is first met. */
#ifndef LIBPP_SYMBOLS_H
#define LIBPP_SYMBOLS_H

#include "libpp/selection.h"

#define PP_INLINED_MARK " (inlined)"

struct pp_source {
	const char *file; /* NULL if it is unknown, or was not asked for */
	uint32_t line;
};

struct pp_symbol {
	uint64_t image;
	uint64_t offset;	       /* of its start */
	const struct opdb_name *range; /* NULL if the session says nothing about this address */
	const char *inlined; /* its raw name, if it stands for the inlined copies of a function */

	const char *raw;	 /* NULL if it has no name */
	uint64_t address;	 /* as linked, where that is known; if inlined, the lowest met */
	struct pp_source source; /* its opening line; if inlined, the lowest met */
	const char *label;	 /* its demangled name, or "image+0xOFFSET" */
	uint32_t label_id;
	bool wanted; /* by --include-symbols and --exclude-symbols */
};

struct pp_symbols {
	struct pp_selection *selection;
	struct op_table table;
	struct op_pool labels;
	struct pp_demangler demangler;
	uint32_t last; /* the symbol last found: neighbouring counts often share one */
	bool with_lines;
	OP_VEC(uint32_t) chain;
};

/* Loads the session's names. A zeroed one can be freed. */
int pp_symbols_init(struct pp_symbols *symbols, struct pp_selection *selection,
		    struct op_error *err);
void pp_symbols_free(struct pp_symbols *symbols);

/* Gives the id of the symbol at an address, or -ENOMEM. */
int pp_symbols_find(struct pp_symbols *symbols, uint32_t image, uint64_t offset);

/*
 * The symbols that are running at an address, outermost first: its own and, if the options ask,
 * those inlined there. Gives their number or -ENOMEM. *ids lasts until next time.
 */
int pp_symbols_chain(struct pp_symbols *symbols, uint32_t image, uint64_t offset,
		     const uint32_t **ids);

/* Gives the last of that chain, or -ENOMEM. */
int pp_symbols_innermost(struct pp_symbols *symbols, uint32_t image, uint64_t offset);

/* The line of an address, if the options ask for lines. Gives 0 or -ENOMEM. */
int pp_symbols_source(const struct pp_symbols *symbols, uint32_t image, uint64_t offset,
		      struct pp_source *source);

/* As linked, where that is known. */
uint64_t pp_link_address(const struct pp_selection *selection, uint32_t image, uint64_t offset);

/* The pointer lasts until the next search. */
static inline const struct pp_symbol *pp_symbol(const struct pp_symbols *symbols, uint32_t id)
{
	return op_table_at(&symbols->table, id);
}

/* Its label if that is a real name, else NULL. */
static inline const char *pp_symbol_name(const struct pp_symbol *symbol)
{
	return symbol->raw ? symbol->label : NULL;
}

/* As linked, where that is known. */
static inline uint64_t pp_symbol_address(const struct pp_symbol *symbol)
{
	return symbol->address;
}

static inline const char *pp_symbol_image(const struct pp_symbols *symbols,
					  const struct pp_symbol *symbol)
{
	const struct pp_selection *selection = symbols->selection;

	return pp_text(selection, opdb_image(selection->catalog, (uint32_t)symbol->image)->path);
}

#endif
