/* A writer's memory of its epoch, and the step from a batch's ids to the epoch's. */
#ifndef LIBDB_EPOCH_H
#define LIBDB_EPOCH_H

#include "libdb/counts.h"
#include "libdb/journal.h"
#include "libdb/writer.h"

struct opdb_epoch {
	struct opdb_commit_head head;
	uint64_t began; /* CLOCK_MONOTONIC */
	struct opdb_catalog catalog;
	struct opdb_mark stored;
	struct op_table frames;
	struct opdb_names named; /* sorted, and without texts */
};

/* What a batch adds to an epoch, in the epoch's ids. A zeroed one is empty. */
struct opdb_addition {
	struct opdb_translation ids;
	struct opdb_ids stacks;
	uint32_t first_frame;	   /* the epoch's frames from here on are new */
	struct opdb_counts counts; /* sorted */
	struct opdb_names names;   /* sorted */
	struct opdb_losses losses;
};

void opdb_epoch_init(struct opdb_epoch *epoch);
void opdb_epoch_free(struct opdb_epoch *epoch);

/* Whether it is time for a new one, as of @now. */
bool opdb_epoch_is_spent(const struct opdb_epoch *epoch, uint64_t now);

/* Returns 0 or -ENOMEM. The epoch is useless unless @addition is then stored. */
int opdb_epoch_add(struct opdb_epoch *epoch, struct opdb_batch *batch,
		   const struct opdb_name_source *source, struct opdb_addition *addition);
void opdb_addition_free(struct opdb_addition *addition);

#endif
