/* Merging the rows of a gauge: one is left for each key, with deltas added and the last levels. */
#ifndef LIBDB_GAUGES_H
#define LIBDB_GAUGES_H

#include "libdb/batch.h"

/* A zeroed one is empty. Its functions return 0 or -ENOMEM. */
struct opdb_gauge {
	struct op_table rows; /* the row with all but its keys zeroed, the row, and its turn */
	uint64_t turns;
};

int opdb_gauge_add(struct opdb_gauge *gauge, const struct opdb_fields *fields, const uint64_t *row);

/* Moves the rows to a table of @batch, in the order in which each was last added to. */
int opdb_gauge_flush(struct opdb_gauge *gauge, struct opdb_batch *batch, uint32_t table);

#endif
