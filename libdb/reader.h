/*
 * Reading sessions. A reader holds up no writer, and sees the syncs that were complete when each
 * session was added, however it is compacted afterwards. All sessions and epochs share its one
 * catalog, so equal things have equal ids.
 *
 * Damage is not an error: what cannot be read is left out and described in @damage. Functions fail
 * only for want of memory or a readable journal.
 */
#ifndef LIBDB_READER_H
#define LIBDB_READER_H

#include <opscope/error.h>

#include "libdb/journal.h"
#include "libdb/rows.h"

struct opdb_commit {
	struct opdb_window window;
	struct opdb_origin origin;
	uint32_t epoch;		      /* index in the reader's epochs */
	size_t first_loss, nr_losses; /* in losses */
};

struct opdb_damage {
	char *path;
	const char *problem; /* "is missing", "has a wrong checksum"... */
	int code;	     /* the same as an errno value */
	uint64_t samples;    /* left out because of it, where that is known */
};

/*
 * Which commits to read. The others are not listed, nor are their extents and losses, and files
 * that hold no chosen one stay shut. The catalog may have more than the chosen ones need. A zeroed
 * choice takes all.
 */
struct opdb_choice {
	uint64_t since,
		until; /* CLOCK_REALTIME: windows that overlap this. An until of 0 is none */
	uint64_t session, first_sync; /* of that session, only those that reach this sync */
	uint64_t end_sync;	      /* and, unless it is 0, that begin before this one */
	bool heads_only;	      /* list no extents and no losses */

	/* These list commits outside the bounds of time too, without their counts and losses. */
	bool with_idle; /* those whose idle time reaches into the bounds */
	bool with_rows; /* those with gauges before the bounds, or spans after them */
};

/* What the sessions hold, chosen or not, by CLOCK_REALTIME. Each is 0 if there is none. */
struct opdb_reach {
	uint64_t oldest, newest;
	uint64_t dropped_until; /* history up to here went to keep the budget */
};

struct opdb_reader {
	struct opdb_choice choice; /* set it before opdb_reader_add() */
	struct opdb_reach reach;

	struct opdb_catalog catalog;
	OP_VEC(struct opdb_commit) commits; /* oldest first within a session */
	struct opdb_extents extents;	    /* of counts and rows, commit after commit */
	struct opdb_losses losses;
	OP_VEC(struct opdb_damage) damage; /* one entry a file; grows as files are read */
	struct op_table frames;		   /* once stacks are loaded */

	struct opdb_reader_state *state;
};

int opdb_reader_new(struct opdb_reader **reader, struct op_error *err);
void opdb_reader_free(struct opdb_reader *reader);

/* @dir is one session, such as samples/current. Fails with ENOENT if it is none. */
int opdb_reader_add(struct opdb_reader *reader, const char *dir, struct op_error *err);

/* As that, for a batch that was made of @dir. Nothing is written to any file. */
struct opdb_batch;
int opdb_reader_add_batch(struct opdb_reader *reader, struct opdb_batch *batch, const char *dir,
			  struct op_error *err);

/* Call these after the last opdb_reader_add(), and only if stacks or names are wanted. */
int opdb_reader_load_stacks(struct opdb_reader *reader, struct op_error *err);
int opdb_reader_load_names(struct opdb_reader *reader, struct op_error *err);

static inline const struct opdb_frame *opdb_frame(const struct opdb_reader *reader, uint32_t stack)
{
	return op_table_at(&reader->frames, stack - 1);
}

/* The range that holds @offset, or NULL. It is the same pointer each time, so it can be a key. */
const struct opdb_name *opdb_reader_name(const struct opdb_reader *reader, uint32_t image,
					 uint64_t offset);

/*
 * The counts of one extent, which last until the next read. Their callers are 0 unless stacks are
 * loaded. Gives their number.
 */
ssize_t opdb_read_counts(struct opdb_reader *reader, const struct opdb_extent *extent,
			 const struct opdb_count **counts, struct op_error *err);

/*
 * The cells of one extent, row after row, which last until the next read. The stacks of their sites
 * are 0 unless stacks are loaded. Gives the rows.
 */
ssize_t opdb_read_rows(struct opdb_reader *reader, const struct opdb_extent *extent,
		       const uint64_t **cells, struct op_error *err);

#endif
