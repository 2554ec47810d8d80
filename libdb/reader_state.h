/* What the two halves of the reader share: reader.c reads journals, extent.c all else. */
#ifndef LIBDB_READER_STATE_H
#define LIBDB_READER_STATE_H

#include "libdb/counts.h"
#include "libdb/names.h"
#include "libdb/reader.h"

struct opdb_read_session {
	char *path;
	int fd;
};

struct opdb_read_epoch {
	uint32_t session;
	struct opdb_translation ids;
	struct opdb_ids stacks;
	bool is_chosen; /* any of its commits */
};

/* A block of stacks or names. Any later commit of its epoch may need it, chosen or not. */
struct opdb_shared {
	struct opdb_extent extent;
	struct opdb_window window;
	uint32_t epoch;
};

struct opdb_open_file {
	uint32_t session, name;

	int fd; /* or a negative errno */
};

struct opdb_reader_state {
	OP_VEC(struct opdb_read_session) sessions;
	OP_VEC(struct opdb_read_epoch) epochs;
	OP_VEC(struct opdb_shared) shared;
	uint64_t session_id, next_sync; /* of the last session added */
	struct op_table open_files;
	struct opdb_names names;
	bool has_stacks, has_names;
	uint32_t lost_stack; /* stands in for one that is damaged */

	struct opdb_codec codec;
	struct op_buf block;
	struct opdb_counts counts;
	struct opdb_cells cells;
};

/* Gives a descriptor or a negative errno. Only a regular file directly in the session will do. */
int opdb_reader_open_file(const struct opdb_read_session *session, const char *name);
void opdb_reader_close_files(struct opdb_reader_state *state);

/* Notes that a file could not be read, for the reason @code. Returns 0 or -ENOMEM. */
int opdb_reader_damaged(struct opdb_reader *reader, uint32_t session, const char *name, int code,
			uint64_t samples);

#endif
