/*
 * A batch: all that gathers in memory between two syncs. It has its own catalog, so it can be
 * handed to another thread whole. Functions that can fail give -ENOMEM.
 */
#ifndef LIBDB_BATCH_H
#define LIBDB_BATCH_H

#include "libdb/names.h"
#include "libdb/rows.h"
#include "libdb/stacks.h"

struct opdb_batch {
	struct opdb_window window;
	bool is_paused; /* sampling was off, so if it is empty that is not idleness */
	struct opdb_catalog catalog;
	struct op_table frames; /* see opdb_stack_push() */
	struct op_table counts, losses;
	struct opdb_names names;
	OP_VEC(struct opdb_rows) rows; /* by table */
	size_t row_bytes;
};

void opdb_batch_init(struct opdb_batch *batch);
/* Empties it and keeps most of its memory. */
void opdb_batch_clear(struct opdb_batch *batch);
void opdb_batch_free(struct opdb_batch *batch);

/* Roughly how much memory its data takes. */
size_t opdb_batch_bytes(const struct opdb_batch *batch);

/* Gives the string's id. */
static inline int opdb_batch_string(struct opdb_batch *batch, const char *text)
{
	return op_pool_add(&batch->catalog.strings, text);
}

static inline int opdb_batch_count(struct opdb_batch *batch, const struct opdb_count *count)
{
	struct opdb_count *sum = op_table_get(&batch->counts, count);

	if (!sum)
		return -ENOMEM;
	sum->samples += count->samples;
	sum->weight += count->weight;
	return 0;
}

int opdb_batch_lose(struct opdb_batch *batch, uint32_t event, const char *cause, uint64_t count);
int opdb_batch_fact(struct opdb_batch *batch, const char *key, const char *value);

/* @cells has one for each of the table's fields. */
int opdb_batch_row(struct opdb_batch *batch, uint32_t table, const uint64_t *cells,
		   size_t nr_cells);

#endif
