/*
 * Writing the current session, one batch a commit.
 *
 * The writer numbers strings, images and stacks itself, so that each is stored once. Those numbers
 * hold for an epoch: a run of commits that needs nothing before it. An epoch ends with the writer,
 * at a failure, and when it is old or large, which bounds both our memory and the reach of damage.
 */
#ifndef LIBDB_WRITER_H
#define LIBDB_WRITER_H

#include "libdb/batch.h"
#include "libdb/budget.h"
#include "libdb/session.h"

/*
 * Asked about the sorted @offsets of one of the batch's images that the epoch has no names for.
 * It adds what it knows to the batch's names; what it leaves out is asked about again when it is
 * next sampled.
 */
struct opdb_name_source {
	void (*find)(void *arg, struct opdb_batch *batch, uint32_t image, const uint64_t *offsets,
		     size_t nr_offsets);
	void *arg;
};

struct opdb_writer;

/* Touches no file. @dir is locked, and must outlast the writer. */
int opdb_writer_new(struct opdb_writer **writer, const struct opdb_session_dir *dir,
		    struct op_error *err);
void opdb_writer_free(struct opdb_writer *writer);

/*
 * Stores all of @batch durably, or none of it; after a failure it can be offered again. @names may
 * be NULL.
 */
int opdb_writer_commit(struct opdb_writer *writer, struct opdb_batch *batch,
		       const struct opdb_name_source *names, struct op_error *err);

/*
 * A batch with nothing in it is not written; the next commit tells of it as idle time. Call this if
 * there will be none.
 */
int opdb_writer_commit_idle(struct opdb_writer *writer, struct op_error *err);

/* Whether the session held anything when a batch was last offered. */
bool opdb_writer_has_history(const struct opdb_writer *writer);

/*
 * Makes the journal a part of history if it is time: on the hour, after a long gap or clock step,
 * or when it is large or old for @budget. Call it before committing a window that ends at @now, by
 * CLOCK_REALTIME. @can_wait puts off the hourly one a little. Gives 1 if it sealed.
 */
int opdb_writer_seal(struct opdb_writer *writer, const struct opdb_budget *budget, uint64_t now,
		     bool can_wait, struct op_error *err);
struct opdb_present opdb_writer_present(const struct opdb_writer *writer, uint64_t now);

/* Call it when the current session has been moved or removed. */
void opdb_writer_end_epoch(struct opdb_writer *writer);

#endif
