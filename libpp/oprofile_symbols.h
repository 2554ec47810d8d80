/* Names for the code that no segment of a binary holds: modules, PID.jo files and kallsyms. */
#ifndef LIBPP_OPROFILE_SYMBOLS_H
#define LIBPP_OPROFILE_SYMBOLS_H

#include <opscope/pool.h>

#include "libimage/image.h"

struct pp_old_symbol {
	uint64_t start, end; /* the next symbol may end it sooner */
	uint32_t text;
	bool is_local;
};

/* A zeroed one is empty. */
struct pp_old_symbols {
	struct pp_old_symbol *at;
	size_t count, room;
	struct op_pool texts;
};

void pp_old_symbols_free(struct pp_old_symbols *symbols);

/* A module's offsets are from its .text. Any other object's are addresses. */
int pp_old_symbols_of_object(struct pp_old_symbols *symbols, const struct opimg *file,
			     bool is_module, struct op_error *err);

/* From a copy of /proc/kallsyms. Offsets are from _stext. */
int pp_old_symbols_of_kernel(struct pp_old_symbols *symbols, const char *path,
			     struct op_error *err);

/* As opimg_lookup(), but it says nothing of offsets that no symbol holds. */
int pp_old_symbols_find(struct pp_old_symbols *symbols, const uint64_t *offsets, size_t count,
			opimg_found_fn *found, void *arg);

#endif
