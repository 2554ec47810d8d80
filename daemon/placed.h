/* The binaries that a feature has placed in an address space of its own, with place_file. */
#ifndef DAEMON_PLACED_H
#define DAEMON_PLACED_H

#include "daemon/images.h"
#include "libimage/layout.h"

struct opd_placed_file {
	struct opd_image *image; /* held */
	struct opimg_layout layout;
	uint64_t shift; /* added to the addresses that it was linked at */
};

struct opd_placed {
	OP_VEC(struct opd_placed_file) files;
};

int opd_placed_add(struct opd_placed *placed, struct opd_images *images, const char *path,
		   uint64_t address, bool is_shift, struct op_error *err);
void opd_placed_free(struct opd_placed *placed);

/* The instruction at @address, or the call before it. Outside all files, the image is NULL. */
struct opd_place opd_placed_code(const struct opd_placed *placed, uint64_t address, bool is_return);

/* As a mapping of the file's code would place it, if that reached so far. */
struct opd_place opd_placed_data(const struct opd_placed *placed, uint64_t address);

#endif
