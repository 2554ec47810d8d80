/*
 * The files behind a session's images. Each is looked for once, when it is first needed, and is
 * used only if it is the very file that was profiled. If none is, one notice says so.
 */
#ifndef LIBPP_BINARIES_H
#define LIBPP_BINARIES_H

#include "libimage/lines.h"
#include "libimage/origins.h"
#include "libop/log.h"
#include "libpp/selection.h"

struct pp_binary {
	struct opimg *file;
	const char *name; /* the image's path in the session */
	char *path;	  /* where it was found; NULL if it came from no folder */
	bool is_kernel;

	struct opimg_lines *lines;
	struct opimg_origins origins;
	bool sought, lines_sought, origins_sought;
};

struct pp_binaries {
	const struct pp_selection *selection;
	const struct op_log *log;
	struct pp_binary *at; /* by image */
	size_t count;
};

/* A zeroed one can be freed. */
int pp_binaries_init(struct pp_binaries *binaries, const struct pp_selection *selection,
		     const struct op_log *log, struct op_error *err);
void pp_binaries_free(struct pp_binaries *binaries);

/* NULL if the file is missing or has changed, and for code that never had one. */
struct pp_binary *pp_binary_of(struct pp_binaries *binaries, uint32_t image);

/* NULL also if it has no debug data. */
struct opimg_lines *pp_binary_lines(struct pp_binaries *binaries, uint32_t image);

/*
 * For want of lines: *file is the source of the function at @offset, or NULL.
 * Gives 0 or -ENOMEM.
 */
int pp_binary_origin(struct pp_binaries *binaries, uint32_t image, uint64_t offset,
		     const char **file);

/* Opens its debug file, even if that has only symbols. -1 if there is none. */
int pp_binary_symbol_file(const struct pp_binaries *binaries, const struct pp_binary *binary);

/* From an offset in the session to the address as linked. False if there is none. */
bool pp_binary_address(const struct pp_binary *binary, uint64_t offset, uint64_t *address);

/* As opimg_lookup(), with its debug file. */
int pp_binary_name(const struct pp_spec *spec, const struct pp_binary *binary,
		   const uint64_t *offsets, size_t count, opimg_found_fn *found, void *arg,
		   struct op_error *err);

/* Likewise, for sorted addresses as linked. */
int pp_binary_lookup(const struct pp_binaries *binaries, const struct pp_binary *binary,
		     const uint64_t *addresses, size_t count, opimg_found_fn *found, void *arg,
		     struct op_error *err);

#endif
