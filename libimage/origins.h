/* The source files that a symbol table gives for local functions. It needs no DWARF. */
#ifndef LIBIMAGE_ORIGINS_H
#define LIBIMAGE_ORIGINS_H

#include <opscope/pool.h>

#include "libimage/image.h"

/* A zeroed one is empty. */
struct opimg_origins {
	struct op_table functions;
	struct op_pool files;
};

/* From the image's .symtab, or its debug file's. Gives 0 or -ENOMEM. */
int opimg_origins_read(struct opimg_origins *origins, const struct opimg *image,
		       struct opimg_search *search);
void opimg_origins_free(struct opimg_origins *origins);

/* The file of the function that begins at @address, as linked, or NULL. */
const char *opimg_origin(const struct opimg_origins *origins, uint64_t address);

#endif
