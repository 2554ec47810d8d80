/* What the two halves of the reader share: reader.c reads journals, extent.c all else. */
#ifndef LIBDB_READER_STATE_H
#define LIBDB_READER_STATE_H

#include "libdb/counts.h"
#include "libdb/names.h"
#include "libdb/snapshot.h"

/* A journal or a pack of one of the sessions. */
struct opdb_read_part {
	struct opdb_held held;
	char *dir;
	int dir_fd;	/* for a journal */
	bool is_chosen; /* any of its commits */
};

struct opdb_read_epoch {
	uint32_t part;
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
	uint32_t part, name;

	int fd; /* or a negative errno */
};

struct opdb_reader_state {
	OP_VEC(struct opdb_read_part) parts;
	OP_VEC(struct opdb_read_epoch) epochs;
	OP_VEC(struct opdb_shared) shared;
	uint64_t session_id, next_sync; /* of the last session added */
	struct op_table open_files;
	struct opdb_names names;
	bool has_stacks, has_names;
	bool is_held;	     /* all counts are in @counts: see held.h */
	uint32_t lost_stack; /* stands in for one that is damaged */

	struct opdb_codec codec;
	struct op_buf block;
	struct opdb_counts counts;
	struct opdb_cells cells;
};

/* Gives a descriptor or a negative errno. Only a regular file directly in the session will do. */
int opdb_open_session_file(int dir_fd, const char *name);
void opdb_reader_close_files(struct opdb_reader_state *state);

/* Adds one part of a session, or its journal if @part is NULL. Returns 0 or a negative errno. */
int opdb_reader_add_part(struct opdb_reader *reader, int dir_fd, const char *dir,
			 const struct opdb_history_part *part);

/* Likewise, taking over what is @held. */
int opdb_reader_add_held(struct opdb_reader *reader, int dir_fd, const char *dir,
			 struct opdb_held *held);

/* Forgets the stacks that are loaded, and loads those of one epoch. */
int opdb_reader_load_epoch(struct opdb_reader *reader, uint32_t epoch, struct op_error *err);

/*
 * Notes that a file ("" for the part's own) could not be read, for the reason @code. Returns 0 or
 * -ENOMEM.
 */
int opdb_reader_damaged(struct opdb_reader *reader, uint32_t part, const char *name, int code,
			uint64_t samples);

#endif
