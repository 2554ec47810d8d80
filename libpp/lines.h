/*
 * Source lines and inlined functions of a session's addresses. Nothing is read until it is asked
 * for, and each distinct address is resolved once. An image whose binary or debug data is missing
 * gets one notice, with the remedy.
 */
#ifndef LIBPP_LINES_H
#define LIBPP_LINES_H

#include "libpp/binaries.h"

/* The strings last as long as the lines, and equal strings are the same pointer. */
struct pp_place {
	const char *function;	  /* demangled as the options ask; NULL if unknown */
	const char *raw_function; /* likewise, as the binary spells it */
	const char *file;	  /* a tidy path; NULL if unknown */
	uint32_t line;		  /* 0 if unknown */
};

struct pp_lines {
	struct pp_binaries binaries;
	struct op_table addresses, files, functions;
	OP_VEC(struct pp_place) chains;
	struct op_pool texts;
	struct pp_demangler demangler;
};

/* @selection and @log must outlast it. A zeroed one can be freed. */
int pp_lines_init(struct pp_lines *lines, const struct pp_selection *selection,
		  const struct op_log *log, struct op_error *err);
void pp_lines_free(struct pp_lines *lines);

/*
 * The file and line of the code at @offset in @image: within the innermost function, if any were
 * inlined. This is cheap, as it leaves the function out. Gives 0 or -ENOMEM.
 */
int pp_lines_find(struct pp_lines *lines, uint32_t image, uint64_t offset, struct pp_place *place);

/* The same for the first offset of a function: the line that opens it. */
int pp_lines_opening(struct pp_lines *lines, uint32_t image, uint64_t offset,
		     struct pp_place *place);

/*
 * The functions that are running at @offset, innermost first. The first is at pp_lines_find()'s
 * line, and each other is at its call of the one before. All but the last were inlined; the last is
 * the symbol. Gives their number, 0 if nothing is known, or -ENOMEM. *chain lasts until next time.
 */
int pp_lines_inlines(struct pp_lines *lines, uint32_t image, uint64_t offset,
		     const struct pp_place **chain);

#endif
