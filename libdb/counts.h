/* The payload of a counts block: what one sync counted in one image, for one event. */
#ifndef LIBDB_COUNTS_H
#define LIBDB_COUNTS_H

#include "libdb/catalog.h"
#include "libdb/data.h"

struct opdb_counts {
	struct opdb_count *at;
	size_t count, room;
};

/* Orders by image, event, context, callers and offset, and adds up those that are equal. */
void opdb_counts_sort(struct opdb_counts *counts);

/* @counts are sorted, and there is at least one. */
void opdb_counts_encode(const struct opdb_count *counts, size_t nr_counts, struct op_buf *out);

/* Leaves ids as they are stored, and image and event 0. Returns 0, -ENOMEM or -EBADMSG. */
int opdb_counts_decode(struct opdb_counts *counts, struct op_cursor *in);

#endif
