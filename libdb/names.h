/* Lists of named ranges, and the payload of a names block: those that one sync added. */
#ifndef LIBDB_NAMES_H
#define LIBDB_NAMES_H

#include "libdb/catalog.h"
#include "libdb/data.h"

/* A zeroed one is empty. */
struct opdb_names {
	struct opdb_name *at;
	size_t count, room;
	struct op_pool texts;
};

/* Copies the text too. Returns 0 or -ENOMEM. */
int opdb_names_add(struct opdb_names *names, const struct opdb_name *name);
void opdb_names_clear(struct opdb_names *names);
void opdb_names_free(struct opdb_names *names);

/* Puts the list in the order that the next two need, and drops repeats. */
void opdb_names_sort(struct opdb_names *names);

/* Ranges of different runs can overlap; the kind that says most wins. */
const struct opdb_name *opdb_names_find(const struct opdb_names *names, uint32_t image,
					uint64_t offset);

void opdb_names_encode(const struct opdb_names *names, struct op_buf *out);

/* Adds a block's names to the list. Returns 0, -ENOMEM or -EBADMSG. */
int opdb_names_decode(struct opdb_names *names, const struct opdb_ids *images,
		      struct op_cursor *in);

#endif
