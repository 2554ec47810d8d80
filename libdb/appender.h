/*
 * Adding blocks to the ends of a session's files, durably. Files are written first and waited for
 * together, so that the file system can fold their flushes into one.
 */
#ifndef LIBDB_APPENDER_H
#define LIBDB_APPENDER_H

#include <opscope/buf.h>
#include <opscope/vec.h>

#include "libdb/session.h"

struct opdb_appended {
	const char *name;
	int fd; /* -1 once flushed */
	uint64_t old_size;
};

/* Start with { .dir = dir, .fd = -1 }. */
struct opdb_appender {
	const struct opdb_session_dir *dir;
	int fd; /* of the current session, from the first append until kept or undone */
	OP_VEC(struct opdb_appended) files;
	size_t nr_flushed;
	bool made_file; /* so the folder is to be flushed too */
};

/* @name must last until the append is kept or undone. *offset is where @block went. */
int opdb_append(struct opdb_appender *appender, const char *name, const struct op_buf *block,
		uint64_t *offset, struct op_error *err);

/* Waits until all that was appended would survive a power cut. */
int opdb_appender_flush(struct opdb_appender *appender, struct op_error *err);

bool opdb_appender_touched(const struct opdb_appender *appender, const char *name);

/* Cuts a file back to @size, durably. */
int opdb_appender_cut(struct opdb_appender *appender, const char *name, uint64_t size,
		      struct op_error *err);

/* One of these ends each round of appends. Undoing gives the space back. */
void opdb_appender_keep(struct opdb_appender *appender);
void opdb_appender_undo(struct opdb_appender *appender);

#endif
