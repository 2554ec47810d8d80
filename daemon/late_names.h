/*
 * Names that come from debuginfod. No sync waits for a server: the samples are stored, and we note
 * which of their offsets lack a name. When the debug file arrives, those names go in a commit of
 * their own. A reader prefers a symbol to a range without one, whichever was stored first.
 */
#ifndef DAEMON_LATE_NAMES_H
#define DAEMON_LATE_NAMES_H

#include "daemon/downloads.h"
#include "daemon/namer_question.h"
#include "libdb/writer.h"

struct opd_late_names {
	bool is_on;
	uint64_t last_wait; /* how long the end of a recording may be put off */
	const struct op_log *log;
	struct opd_namer *namer;
	struct opd_downloads downloads;
	OP_VEC(struct opd_waiter *) waiters;
};

/* @namer and @log must outlast it. */
void opd_late_names_init(struct opd_late_names *late, struct opd_namer *namer,
			 const struct op_log *log);
void opd_late_names_free(struct opd_late_names *late);

/* As opd_namer_lookup(), but leaves out the gaps that a file on its way may fill. */
int opd_late_names_lookup(struct opd_late_names *late, const struct opd_binary *binary,
			  const struct opd_identity *identity, const struct opd_question *question,
			  struct op_error *err);

/* Waits briefly for files that were just asked for; or, if @is_last, longer and for all. */
void opd_late_names_wait(struct opd_late_names *late, bool is_last);

/* Stores the names that have come. If that fails, they are offered again next time. */
void opd_late_names_commit(struct opd_late_names *late, struct opdb_writer *writer,
			   const struct opdb_window *after);

/* Call it when the session that lacks the names is no longer the one being written. */
void opd_late_names_forget(struct opd_late_names *late);

#endif
