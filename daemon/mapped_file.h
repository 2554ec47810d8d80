/*
 * Finding the very file that a process mapped, though it may be deleted, replaced or in a
 * container. Its owner may be anyone, so it is held by O_PATH: that opens no device, waits on no
 * FIFO and breaks no lease.
 */
#ifndef DAEMON_MAPPED_FILE_H
#define DAEMON_MAPPED_FILE_H

#include "daemon/record.h"

/* Changes when a file is written. All zero if it is not known. */
struct opd_stamp {
	uint64_t mtime, size;
};

struct opd_mapped_file {
	const char *path; /* as the process sees it */
	uint64_t device, inode;
	/* The latest mapping of it. */
	uint32_t tid;
	uint64_t start, end;

	int fd;	  /* O_PATH, or -1 */
	int root; /* likewise, of the root folder of a container that has it */
	struct opd_stamp stamp;
};

static inline bool opd_stamp_equal(struct opd_stamp a, struct opd_stamp b)
{
	return a.mtime == b.mtime && a.size == b.size;
}

/* Gives an O_PATH descriptor and the file's @stamp, or -1. */
int opd_file_find(const struct opd_mapped_file *file, struct opd_stamp *stamp);

/* False unless @fd is a regular file with the inode of @file. */
bool opd_file_stamp(const struct opd_mapped_file *file, int fd, struct opd_stamp *stamp);

/* The root folder of the process, by O_PATH, if it is not ours. Else -1. */
int opd_file_foreign_root(const struct opd_mapped_file *file);
/* A new descriptor of the one that is held, or of the process's if that still runs. Else -1. */
int opd_file_root(const struct opd_mapped_file *file);

/* The same, and on its device. */
bool opd_file_is(const struct opd_mapped_file *file, int fd, struct opd_stamp *stamp);
/* Makes @file stand for the open file @fd, which no process maps. */
bool opd_file_describe(struct opd_mapped_file *file, int fd);

/* Gives a descriptor to read from and the file's @stamp now, or -1 with errno. It may block. */
int opd_file_open(const struct opd_mapped_file *file, struct opd_stamp *stamp);

#endif
