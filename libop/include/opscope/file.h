/* Files and folders. Functions without an op_error return a negative errno and also set errno. */
#ifndef OPSCOPE_FILE_H
#define OPSCOPE_FILE_H

#include <sys/types.h>

#include <opscope/base.h>
#include <opscope/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Formats a path into @path, which has PATH_MAX bytes. Fails with ENAMETOOLONG. */
OP_PRINTF(2, 3) int op_path(char *path, const char *fmt, ...);
const char *op_basename(const char *path);

/*
 * Opens a file for reading, with @flags such as O_NOFOLLOW added. Anything but a regular file fails
 * with EINVAL and is never opened, so no FIFO blocks and no device's driver runs.
 */
int op_open_regular(int dirfd, const char *path, int flags);

/* Gives the size read, which is short only at the end of the file. */
ssize_t op_read_at(int fd, void *bytes, size_t size, uint64_t offset);
int op_write_all(int fd, const void *bytes, size_t size);

/*
 * Reads a regular file, in /proc too, of at most @limit bytes, and adds a NUL. The caller frees
 * *text. Gives its size. Never waits on a FIFO. Refuses another user's link to what is not theirs.
 */
ssize_t op_read_file(int dirfd, const char *path, size_t limit, char **text, struct op_error *err);

/* The first line of a small file such as a sysfs attribute, or the number on it. */
int op_read_line(const char *path, char *line, size_t size);
int op_read_number(const char *path, long long *number);

/*
 * Reads a file's lines, in /proc too. It allocates nothing, so a lack of memory cannot pass for the
 * end of the file. Start with { .fd = fd }; a negative one has no lines.
 */
struct op_line_reader {
	int fd;
	size_t at, end;
	char chunk[1024]; /* small, since the kernel describes only as much as is read */
	char line[20480]; /* a mapping's, whose path is all escapes */
};

/* The next line without its LF, cut to fit, or NULL. */
char *op_read_next_line(struct op_line_reader *reader);

/* Puts new content in place whole or not at all, durably. */
int op_replace_file(int dirfd, const char *name, const void *bytes, size_t size,
		    struct op_error *err);

/* As mkdir -p. The last folder gets @mode. Links are judged as by op_read_file(). */
int op_make_dirs(const char *path, mode_t mode, struct op_error *err);

/* As rm -rf, following no link. It is no error if @name does not exist. */
int op_remove_tree(int parent, const char *name);

/* A stream over a folder, leaving @dirfd as it is. NULL with errno on failure. */
DIR *op_open_dir(int dirfd, const char *path);
/* The next name other than "." and "..", or NULL. */
const char *op_next_name(DIR *dir);

#ifdef __cplusplus
}
#endif

#endif
