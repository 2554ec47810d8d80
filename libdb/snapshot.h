/*
 * Taking hold of a session as it stands at one moment, while its writer seals, merges and drops.
 *
 * An open pack survives its removal. A journal's data files are too many to open at once, so a
 * shared lock on the journal keeps them. The writer only ever tries that lock, and never waits.
 */
#ifndef LIBDB_SNAPSHOT_H
#define LIBDB_SNAPSHOT_H

#include <opscope/buf.h>

#include "libdb/parts.h"
#include "libdb/reader.h"

/* A journal or a pack. */
struct opdb_held {
	char name[NAME_MAX + 1];
	bool is_pack;
	int error; /* a negative errno if it could not be opened */
	int fd;	   /* -1 if it is mapped instead */
	void *map;
	uint64_t size;
};

struct opdb_snapshot {
	struct opdb_parts parts;
	OP_VEC(struct opdb_held) held; /* the chosen parts, oldest first, and then the journal */
};

bool opdb_is_chosen(const struct opdb_choice *choice, const struct opdb_history_part *stretch);

/* Returns 0 or a negative errno, which is -ENOENT if this is no session. Free it either way. */
int opdb_snapshot_take(struct opdb_snapshot *snapshot, int dir_fd,
		       const struct opdb_choice *choice);
void opdb_snapshot_free(struct opdb_snapshot *snapshot);

/* Holds one part, or the journal if @part is NULL. */
void opdb_hold(struct opdb_held *held, int dir_fd, const struct opdb_history_part *part);
/* Leaves it holding nothing. */
void opdb_let_go(struct opdb_held *held);

/* As op_read_at(). */
ssize_t opdb_held_read(const struct opdb_held *held, void *bytes, size_t size, uint64_t offset);

#endif
