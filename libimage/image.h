/*
 * One binary: who it is, and what its code is called.
 *
 * Files are read, never mapped, so one that shrinks under us gives fewer names and no signal.
 * Whatever is damaged or missing in a file is passed over; so is a file that is not ELF.
 */
#ifndef LIBIMAGE_IMAGE_H
#define LIBIMAGE_IMAGE_H

#include <opscope/base.h>
#include <opscope/error.h>

#define OPIMG_MAX_BUILD_ID 64 /* bytes; a longer one counts as none */
#define OPIMG_MAX_NAME 16000  /* a longer name is cut */

struct opimg;

/* @fd is a regular file. It stays the caller's, and must outlast the image. */
int opimg_open(struct opimg **image, int fd, struct op_error *err);
/* The vdso of this process, which all processes of its word size share. */
int opimg_open_vdso(struct opimg **image, struct op_error *err);
void opimg_close(struct opimg *image);

static inline void opimg_drop(struct opimg **image)
{
	opimg_close(*image);
}

struct opimg_identity {
	char build_id[2 * OPIMG_MAX_BUILD_ID + 1]; /* in hex; "" if it has none */
	char digest[33];			   /* of the content, in hex */
	uint64_t size;
};

int opimg_identify(const struct opimg *image, struct opimg_identity *identity,
		   struct op_error *err);

/* The address that a file offset was linked at. False if no segment holds it. */
bool opimg_address(const struct opimg *image, uint64_t offset, uint64_t *address);

/* The file name in its debug link, without a slash, or "". */
const char *opimg_debug_link(const struct opimg *image);

/* Where to look for a debug file. A zeroed one looks in /usr/lib/debug by build-id. */
struct opimg_search {
	const char *path;  /* of the binary, for its debug link */
	const char *roots; /* folders laid out as /usr/lib/debug, separated by ':' */
	const int *fds;	   /* open candidates, and the root folders of containers to look in */
	size_t nr_fds;

	bool denied; /* set if none was found, and a place beside the binary was closed to us */
};

/* Whether it, or a debug file that can be found, has a .symtab. */
bool opimg_has_symtab(const struct opimg *image, struct opimg_search *search);

enum opimg_name_kind {
	OPIMG_SYMBOL,
	OPIMG_FUNCTION, /* its bounds are known, but not its name */
	OPIMG_GAP,
};

/* A range of file offsets. */
struct opimg_name {
	enum opimg_name_kind kind;
	uint64_t start, size;
	uint64_t address; /* of start, as linked */
	const char *text; /* "" unless it is a symbol; lasts for the call */
};

typedef int opimg_found_fn(void *arg, const struct opimg_name *name);

/*
 * Calls @found, in rising order, with the ranges that hold @offsets, which are sorted. An offset's
 * range does not depend on what else is asked for, so ranges from separate calls are equal or
 * apart. Stops at a non-zero result of @found and returns it.
 */
int opimg_lookup(const struct opimg *image, struct opimg_search *search, const uint64_t *offsets,
		 size_t nr_offsets, opimg_found_fn *found, void *arg, struct op_error *err);

/*
 * The same for variables. Since .bss has no file offsets, what is asked and answered in their place
 * is @origin plus a distance in memory below @reach, from where the mapping of the code would have
 * offset 0.
 */
int opimg_lookup_variables(const struct opimg *image, struct opimg_search *search, uint64_t origin,
			   uint64_t reach, const uint64_t *offsets, size_t nr_offsets,
			   opimg_found_fn *found, void *arg, struct op_error *err);

#endif
