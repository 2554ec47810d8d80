/* Files that features add to, beside a session's own. What they add waits in the parcel. */
#ifndef DAEMON_LOGS_H
#define DAEMON_LOGS_H

#include <opscope/buf.h>
#include <opscope/vec.h>

#include "libdb/session.h"

struct opd_log_text {
	char name[NAME_MAX + 1];
	struct op_buf text;
};

struct opd_logs {
	OP_VEC(struct opd_log_text) texts;
	size_t bytes;
};

/* Letters, digits, '_' and '-', then ".log": so it can be none of the session's own files. */
bool opd_is_log_name(const char *name);

/* Gives 0 or -ENOMEM. */
int opd_logs_add(struct opd_logs *logs, const char *name, const void *bytes, size_t size);
void opd_logs_free(struct opd_logs *logs);

/*
 * Appends each to its file in the current session, to which a link in the samples folder leads.
 * A log that has reached @limit, unless that is 0, first becomes NAME.1 in place of the last.
 */
int opd_logs_write(const struct opd_logs *logs, const struct opdb_session_dir *dir, uint64_t limit,
		   struct op_error *err);

#endif
