/* The inside of struct opimg_lines. */
#ifndef LIBIMAGE_LINES_STATE_H
#define LIBIMAGE_LINES_STATE_H

#include <elfutils/libdw.h>

#include "libimage/elf.h"
#include "libimage/lines.h"

#define OPIMG_NOBODY UINT32_MAX

/* Ranges of addresses that may nest. Once sorted, the innermost at an address is found quickly. */
struct opimg_spans {
	struct opimg_span {
		uint64_t start, end;
		uint32_t owner;	 /* of two equal spans, the higher owner's is the inner */
		uint32_t around; /* the nearest earlier span that reaches further */
	} * at;
	size_t count, room;
};

/* A function, or an inlined copy of one. */
struct opimg_scope {
	Dwarf_Die die;
	uint32_t caller; /* the scope that it is inlined in, or OPIMG_NOBODY */
};

struct opimg_unit {
	Dwarf_Die die;
	bool has_scopes; /* they have been read */
	OP_VEC(struct opimg_scope) scopes;
	struct opimg_spans spans; /* of the scopes */
};

struct opimg_lines {
	struct opimg *debug_file;  /* NULL if the binary has its own DWARF */
	struct opimg *shared_file; /* where dwz moved what several binaries have in common */
	const struct opimg *holder;
	Dwarf *dwarf, *shared;
	char folder[PATH_MAX]; /* of the holder */

	uint64_t first_code; /* code that the linker dropped is described as lying below this */
	OP_VEC(struct opimg_unit) units;
	struct opimg_spans spans; /* of the units */
	bool has_special_package; /* its .dwp is a FIFO or the like */
	const char *missing_part;
};

/* Gives the number of ranges that @die has, or -ENOMEM. */
int opimg_spans_add(struct opimg_spans *spans, Dwarf_Die *die, uint32_t owner, uint64_t first_code);
void opimg_spans_sort(struct opimg_spans *spans);
/* Gives the owner, or OPIMG_NOBODY. */
uint32_t opimg_spans_find(const struct opimg_spans *spans, uint64_t address);

struct opimg_unit *opimg_unit_at(const struct opimg_lines *lines, uint64_t address);

/* Sets the file and folder of @place. */
void opimg_place_in(struct opimg_place *place, struct opimg_unit *unit, const char *file);

static inline const char *opimg_die_text(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

/* UINT64_MAX if it has no such attribute. */
static inline uint64_t opimg_die_number(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : UINT64_MAX;
}

#endif
