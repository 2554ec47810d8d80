/*
 * Walks the outer levels of a JSON text of any size, and cuts out small values for json-c to parse.
 * After a fault every call does nothing, so loops end by themselves.
 */
#ifndef EXT_GPU_IMPORT_WALK_H
#define EXT_GPU_IMPORT_WALK_H

#include <opscope/buf.h>

#include "import_input.h"

#define IMPORT_MAX_NESTING 64

struct import_walk {
	struct import_input input;
	struct op_buf value; /* the last one taken, with a NUL */
	char key[64];	     /* of the member last entered; "" if it is longer */
	bool is_broken;	     /* the text ended early, or is not JSON */
};

void import_walk_close(struct import_walk *walk);

/* Enters the next value if it opens with @bracket, and else skips it. */
bool import_walk_enter(struct import_walk *walk, char bracket);
/* These go to the next value of what was entered, or leave it. Enter, take or skip each value. */
bool import_walk_member(struct import_walk *walk);
bool import_walk_element(struct import_walk *walk);
bool import_walk_take(struct import_walk *walk);
void import_walk_skip(struct import_walk *walk);

#endif
