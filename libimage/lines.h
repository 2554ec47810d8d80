/*
 * A binary's source lines and inlined functions, from its DWARF or its debug file's.
 *
 * Opening reads only where each compilation unit lies. A unit's lines, and its tree of scopes, are
 * read when an address first needs them. libdw maps the files, so this is not for the collector.
 */
#ifndef LIBIMAGE_LINES_H
#define LIBIMAGE_LINES_H

#include "libimage/image.h"

#define OPIMG_MAX_INLINES 256 /* functions in one chain; beyond it, inlined ones are left out */
#define OPIMG_MD5_SIZE 16

struct opimg_lines;

/* Fails with a clause that says why, if there is no DWARF to be had. @image must outlast it. */
int opimg_lines_open(struct opimg_lines **opened, const struct opimg *image,
		     struct opimg_search *search, struct op_error *err);
void opimg_lines_close(struct opimg_lines *lines);

/* The strings last until the lines are closed. */
struct opimg_place {
	const char *function; /* as the linker would spell it; NULL if unknown */
	const char *folder;   /* what a relative file is relative to; else NULL */
	const char *file;     /* NULL if unknown */
	uint32_t line;	      /* 0 if the compiler put this code on no line */
};

/* Addresses are as linked. These two leave the function out, and give false if nothing is known. */
bool opimg_line_at(struct opimg_lines *lines, uint64_t address, struct opimg_place *place);
/* For a function's first address, which many lines may share: the line that opens it. */
bool opimg_line_opening(struct opimg_lines *lines, uint64_t address, struct opimg_place *place);

/* The checksum that the compiler took of opimg_line_at()'s file, if it recorded one. */
bool opimg_line_md5(struct opimg_lines *lines, uint64_t address, uint8_t md5[OPIMG_MD5_SIZE]);

/*
 * The functions that are running at @address, innermost first. Each but the first is at its call
 * of the one before. Gives their number, 0 if nothing is known, or -ENOMEM.
 */
int opimg_inlines_at(struct opimg_lines *lines, uint64_t address,
		     struct opimg_place chain[OPIMG_MAX_INLINES]);

/* The name of a .dwo file that was needed and not found, or NULL. */
const char *opimg_lines_missing_part(const struct opimg_lines *lines);

/* The files that are read besides the binary: its debug file, and dwz's. NULL if there is none. */
const struct opimg *opimg_lines_debug_file(const struct opimg_lines *lines);
const struct opimg *opimg_lines_shared_file(const struct opimg_lines *lines);

/* Visits each .dwo file by its recorded name; @fd is -1 if it is missing. Stops at non-zero. */
int opimg_lines_each_dwo(const struct opimg_lines *lines,
			 int (*visit)(void *arg, const char *name, int fd), void *arg);

#endif
