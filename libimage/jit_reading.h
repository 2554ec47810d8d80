/* One call of opimg_jit_read(), as the readers of the two formats see it. */
#ifndef LIBIMAGE_JIT_READING_H
#define LIBIMAGE_JIT_READING_H

#include "libimage/jit.h"

#define OPIMG_JIT_WINDOW ((size_t)64 << 10)

struct opimg_jit_reading {
	struct opimg_jit_file *file;
	struct opimg_jit_budget *budget;
	uint64_t size;	       /* of the file */
	uint64_t now, written; /* the time, and that of the last write */
	bool is_final;

	uint64_t window_at;
	size_t window_size;
	char window[OPIMG_JIT_WINDOW];
};

/*
 * Gives the bytes at the file's position: at least @wanted unless the file ends first, and their
 * number in @size. NULL at the end of the file or of the budget.
 */
const char *opimg_jit_peek(struct opimg_jit_reading *reading, size_t wanted, size_t *size);

/* Sets the name of @code to @size bytes at @name, which lies in the window. */
void opimg_jit_set_name(const struct opimg_jit_reading *reading, struct opimg_jit_code *code,
			const char *name, size_t size);

/* Adds @code, of which start, since and the name are set. */
void opimg_jit_add(struct opimg_jit_reading *reading, struct opimg_jit_code code, uint64_t size);
void opimg_jit_retire(struct opimg_jit_reading *reading, uint64_t start, uint64_t time);
void opimg_jit_complain(struct opimg_jit_file *file, const char *fault);

void opimg_jit_read_map(struct opimg_jit_reading *reading);
void opimg_jit_read_dump(struct opimg_jit_reading *reading);

#endif
