/*
 * Adding commits that a reader has read into one batch. Only what their counts and rows refer to is
 * copied, so unused stacks, names and images are left behind.
 */
#ifndef LIBDB_MERGER_H
#define LIBDB_MERGER_H

#include "libdb/gauges.h"
#include "libdb/reader.h"

/* For a copy rather than a merge. Ids are the reader's. */
struct opdb_sieve {
	bool (*keeps_event)(void *arg, uint32_t event);
	bool (*keeps_count)(void *arg, const struct opdb_count *count);
	int (*sees_code)(void *arg, uint32_t image, uint64_t offset); /* gives 0 or -ENOMEM */
	void *arg;
};

struct opdb_merger {
	const struct opdb_sieve *sieve; /* optional; with it, every row of a gauge is kept */
	struct opdb_batch batch;
	struct opdb_origin origin;
	bool has_commits, has_spans;
	OP_VEC(struct opdb_gauge) gauges; /* by table */
	OP_VEC(uint32_t) counted;	  /* the batch's events that have counts */

	/* From the reader's ids to the batch's; OPDB_MISSING until something is first needed. */
	struct opdb_reader *reader;
	uint32_t epoch; /* whose stacks are loaded */
	struct opdb_translation ids;
	struct opdb_ids stacks, names;
	struct opdb_ids chain; /* scratch */
};

void opdb_merger_init(struct opdb_merger *merger);
void opdb_merger_free(struct opdb_merger *merger);

/* The commits that follow are @reader's, which has its names loaded. The batch goes on. */
void opdb_merger_read_from(struct opdb_merger *merger, struct opdb_reader *reader);

/* A commit of the reader's, with its extents. */
struct opdb_merge_input {
	const struct opdb_commit *commit;
	const struct opdb_extent *extents;
	size_t nr_extents;
};

/* Whether the batch and @input can be one window of @grain without hiding anything. */
bool opdb_merger_fits(const struct opdb_merger *merger, const struct opdb_merge_input *input,
		      uint64_t grain);
int opdb_merger_add(struct opdb_merger *merger, const struct opdb_merge_input *input,
		    bool drop_spans, struct op_error *err);

/* Makes the batch whole. Returns 0 or -ENOMEM. Once it is stored, clear the merger. */
int opdb_merger_finish(struct opdb_merger *merger);
void opdb_merger_clear(struct opdb_merger *merger);

#endif
