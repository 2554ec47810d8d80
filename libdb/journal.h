/*
 * The journal: one commit block for each sync. Nothing in a session's other files exists until a
 * commit points at it.
 *
 *	uint	epoch: a number that this commit shares with those whose ids it uses
 *	uint	sequence in the epoch, from 0
 *	uint	CLOCK_REALTIME at the end of the window
 *		additions to the catalog (see catalog.c)
 *	uint	count, uint width, and that many extents:
 *			block type, file (a string), image or table, event, offset, size, items
 *	uint	count, uint width, and that many losses:
 *			event + 1 or 0 for none, cause (a string), count
 *	uint	first sync, and uint the last less the first
 *	uint	idle time before the window
 *	uint	spans dropped
 *	uint	the session's id
 */
#ifndef LIBDB_JOURNAL_H
#define LIBDB_JOURNAL_H

#include "libdb/block.h"
#include "libdb/catalog.h"

#define OPDB_JOURNAL "journal"
#define OPDB_STACKS_FILE "stacks"
#define OPDB_NAMES_FILE "names"

/* One block that a sync added to one file. */
struct opdb_extent {
	enum opdb_block_type type;
	uint32_t commit;       /* index in a reader's commits */
	uint32_t image, event; /* for counts and arcs */
	uint32_t table;	       /* for OPDB_BLOCK_ROWS */
	uint64_t items;	       /* samples, rows, frames or names */

	uint32_t file; /* string */
	uint64_t offset, size;
};

struct opdb_extents {
	struct opdb_extent *at;
	size_t count, room;
};

struct opdb_losses {
	struct opdb_loss *at;
	size_t count, room;
};

struct opdb_commit_head {
	uint64_t epoch, sequence, wall_end;
};

/*
 * A commit's place in history. Syncs are numbered from 0 across restarts. Ranges nest: a merged
 * window is a run of whole earlier ones.
 */
struct opdb_origin {
	uint64_t session; /* random; a reset or a save begins another */
	uint64_t first_sync, last_sync;
	/* For so long before the window, the collector ran and had nothing to store. */
	uint64_t idle;
	uint64_t dropped_spans; /* that the window had, until they went to keep the budget */
};

void opdb_origin_encode(const struct opdb_origin *origin, struct op_buf *out);
/* Leaves @origin as it is if the commit has none. */
void opdb_origin_decode(struct opdb_origin *origin, struct op_cursor *in);

void opdb_head_encode(const struct opdb_commit_head *head, struct op_buf *out);
void opdb_head_decode(struct opdb_commit_head *head, struct op_cursor *in);

void opdb_extents_encode(const struct opdb_extents *extents, struct op_buf *out);
void opdb_losses_encode(const struct opdb_losses *losses, struct op_buf *out);

/*
 * These append, translating ids, and return 0, -ENOMEM or -EBADMSG. Extents of unknown types are
 * skipped. So are those whose ids were lost to damage, and their samples are added to *orphans.
 */
int opdb_extents_decode(struct opdb_extents *extents, const struct opdb_translation *ids,
			uint64_t *orphans, struct op_cursor *in);
int opdb_losses_decode(struct opdb_losses *losses, const struct opdb_translation *ids,
		       struct op_cursor *in);

#endif
