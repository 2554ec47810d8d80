/*
 * A binary's unwind rules: from .eh_frame, then .debug_frame, then its debug file's, function by
 * function; and made up for the few kinds of code that come without any.
 *
 * libdw maps the file, so one that shrinks under us raises SIGBUS. Use this only in a process that
 * may die.
 */
#ifndef LIBIMAGE_CFI_H
#define LIBIMAGE_CFI_H

#include "libimage/image.h"
#include "libimage/rule.h"

struct opimg_cfi;

/* @image must outlast it. @search, which is needed only now and then, is copied without its fds. */
int opimg_cfi_open(struct opimg_cfi **cfi, const struct opimg *image,
		   const struct opimg_search *search, struct op_error *err);
void opimg_cfi_close(struct opimg_cfi *cfi);

/* A rule, and the file offsets over which it holds. */
struct opimg_row {
	uint64_t start, size;
	union opimg_rule_room room;
};

/* There is always an answer, if only OPIMG_RULE_NONE for this one offset. */
void opimg_cfi_find(struct opimg_cfi *cfi, uint64_t offset, struct opimg_row *row);

#endif
