/*
 * Copying what a reader has read into a session of its own, with one pack. Every window, row and
 * sync number stays as it is. The reader holds its snapshot, so a collector may go on meanwhile.
 */
#ifndef LIBDB_EXCERPT_H
#define LIBDB_EXCERPT_H

#include "libdb/merger.h"

/* The folder of the session that a commit came from. Not for the counts of held.h. */
const char *opdb_session_of(const struct opdb_reader *reader, uint32_t commit);

/*
 * Copies the commits from @first up to @end, which are of one session, into the empty folder at
 * @dir_fd. If that is -1, only @sieve sees them. Load the reader's names first. Its stacks are
 * replaced.
 */
int opdb_excerpt(struct opdb_reader *reader, uint32_t first, uint32_t end,
		 const struct opdb_sieve *sieve, int dir_fd, struct op_error *err);

#endif
