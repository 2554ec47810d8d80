/*
 * The parts of a session's history: runs of syncs that will not change again. All that is needed to
 * choose among them is in their names:
 *
 *	FROM-TO.FIRST-LAST.SESSION.REVISION.GRAINs.KIND
 *
 * A part is superseded by one whose syncs include its own, or equal them with a higher revision.
 * So one rename replaces any number of parts, and what a crash leaves behind is never read.
 */
#ifndef LIBDB_PARTS_H
#define LIBDB_PARTS_H

#include <limits.h>

#include <opscope/vec.h>

enum opdb_part_kind {
	OPDB_SEALED,	/* a journal that has been put aside, with the files that it points into */
	OPDB_SPAN_PACK, /* a pack that has spans */
	OPDB_PACK,
	OPDB_DROPPED, /* an empty file that stands for syncs that are gone */
};

struct opdb_history_part {
	enum opdb_part_kind kind;
	uint64_t session, first_sync, last_sync;
	uint64_t from, to; /* CLOCK_REALTIME; a name rounds them outwards to seconds */
	uint64_t grain;	   /* the length that windows were merged to, or 0 */
	uint64_t revision;

	bool is_superseded;
	uint64_t bytes; /* once measured */
};

struct opdb_parts {
	struct opdb_history_part *at;
	size_t count, room;
};

const char *opdb_part_name(char name[NAME_MAX + 1], const struct opdb_history_part *part);

/* Oldest first. Returns 0 or a negative errno. A part that is replaced meanwhile may be missed. */
int opdb_parts_list(struct opdb_parts *parts, int dir_fd);
bool opdb_parts_equal(const struct opdb_parts *a, const struct opdb_parts *b);

/* As opdb_parts_list(), and misses nothing. */
int opdb_parts_list_steadily(struct opdb_parts *parts, int dir_fd);

/* The first sync that is in none of them. */
uint64_t opdb_parts_end(const struct opdb_parts *parts);

/* Files are named NAME@SYNC after the first sync of their journal, unless that is 0. */
const char *opdb_data_file_name(char name[NAME_MAX + 1], const char *stem, uint64_t first_sync);

/* Sets each part's bytes, and gives those of the unsealed syncs and of features' logs. */
void opdb_parts_measure(struct opdb_parts *parts, int dir_fd, uint64_t *unsealed, uint64_t *logs);

/* Removes the superseded ones from the disk, but for those in use. Returns as the others do. */
int opdb_parts_sweep(const struct opdb_parts *parts, int dir_fd);

#endif
