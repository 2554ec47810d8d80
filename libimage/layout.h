/* Where an ELF file's parts are loaded. It needs no libelf, which collectors do not link. */
#ifndef LIBIMAGE_LAYOUT_H
#define LIBIMAGE_LAYOUT_H

#include <opscope/base.h>

#define OPIMG_MAX_LOADS 32 /* later segments are passed over */

/* Addresses are as linked. */
struct opimg_layout {
	uint64_t start, end;  /* of all that is loaded, from the start of a page */
	uint64_t code_origin; /* where the mapping of its code would have offset 0 */
	uint64_t mode_bits;   /* those of a return address that choose an instruction set */
	size_t nr_loads;
	struct {
		uint64_t offset, address, size;
	} loads[OPIMG_MAX_LOADS];
};

/* False if it is not ELF, or has no code to load. */
bool opimg_layout_read(struct opimg_layout *layout, int fd);

/* False if the file has no content for @address. */
bool opimg_layout_offset(const struct opimg_layout *layout, uint64_t address, uint64_t *offset);

#endif
