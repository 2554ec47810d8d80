/* Symbols that were moved out of a binary. Both give a new image, or NULL if there is none. */
#ifndef LIBIMAGE_DEBUG_H
#define LIBIMAGE_DEBUG_H

#include "libimage/image.h"

/* The debug file of this very build, found by build-id or by debug link. */
struct opimg *opimg_find_debug_file(const struct opimg *image, struct opimg_search *search);

/* The ELF file that is packed in .gnu_debugdata. */
struct opimg *opimg_unpack_debug_data(const struct opimg *image);

#endif
