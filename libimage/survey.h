/*
 * Finds the names of a sorted set of addresses without sorting or keeping any table, so memory
 * depends on the question and not on the binary.
 *
 * Each source of names makes one pass, offering every range that it knows. An address, a "spot",
 * starts out with its whole segment as its range. The ends of all that is offered narrow it, and
 * a spot that got a name takes no part in later passes. So a source fills only the holes that the
 * sources before it left, and two spots' ranges are always equal or apart.
 */
#ifndef LIBIMAGE_SURVEY_H
#define LIBIMAGE_SURVEY_H

#include "libimage/elf.h"

struct opimg_symtab {
	const struct opimg *image; /* NULL if there is no such table */
	struct opimg_extent symbols;
	struct opimg_window strings;
};

struct opimg_symbol {
	struct opimg_symtab *table;
	uint64_t start, end;
	uint32_t name; /* in the table's strings */
	uint16_t section;
	uint8_t type, binding;
};

struct opimg_spot {
	uint64_t address;
	uint64_t start, end;
	struct opimg_symbol symbol; /* its table is NULL while the spot has no name */
	bool in_function;	    /* unwind data covers it */
	bool in_stub;		    /* it is in a PLT stub, and the symbol is the stub's target */
	uint64_t resolver;	    /* of the IFUNC that its stub calls, or 0 */
};

#define OPIMG_SURVEY_SLICES 4096

struct opimg_survey {
	struct opimg_spot **open; /* those without a name, by address */
	size_t count;
	bool of_resolvers; /* the names wanted are those of IFUNCs */
	bool of_variables;

	/* The open spots' addresses in equal slices, and how many lie below each slice. */
	uint64_t lowest;
	unsigned int slice_bits;
	uint32_t nr_below[OPIMG_SURVEY_SLICES + 1];
};

/* Call it whenever @open has been filled. */
void opimg_survey_begin(struct opimg_survey *survey);

/* The index of the first open spot at or above @address. */
size_t opimg_survey_find(const struct opimg_survey *survey, uint64_t address);

/* Makes @address a boundary, and gives what opimg_survey_find() would. */
size_t opimg_survey_cut(struct opimg_survey *survey, uint64_t address);

/* Cuts at both ends of a range. The spots in it are those from *first to before the result. */
size_t opimg_survey_offer(struct opimg_survey *survey, uint64_t start, uint64_t end, size_t *first);

/* Ends a pass. */
void opimg_survey_settle(struct opimg_survey *survey);

/* @type is SHT_SYMTAB or SHT_DYNSYM. A table that is missing is empty. */
void opimg_symtab_open(struct opimg_symtab *table, const struct opimg *image, uint32_t type);
bool opimg_symtab_get(struct opimg_symtab *table, uint64_t index, struct opimg_symbol *symbol);

/* The name, without a version such as "@@GLIBC_2.34". */
void opimg_symbol_text(const struct opimg_symbol *symbol, char text[OPIMG_MAX_NAME + 1]);

/* The passes, in their order. */
int opimg_survey_stubs(struct opimg_survey *survey, const struct opimg *image,
		       struct opimg_symtab *dynsym);
void opimg_survey_symbols(struct opimg_survey *survey, struct opimg_symtab *table);
/* Opens @table on the names, which the spots then point to. */
void opimg_survey_go(struct opimg_survey *survey, const struct opimg *image,
		     struct opimg_symtab *table);
void opimg_survey_frames(struct opimg_survey *survey, const struct opimg *image);
/* Symbols without a size. @complete: the table lists local functions too. */
void opimg_survey_labels(struct opimg_survey *survey, struct opimg_symtab *table, bool complete);

#endif
