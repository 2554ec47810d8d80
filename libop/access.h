/*
 * Who may read what we store. All of it is private, unless it lies in a shared folder: one of our
 * own that its group may read and nobody else may enter (mode 0750). What is made there takes the
 * folder's group and is readable by it, whatever the umask. The group never gets to write.
 */
#ifndef LIBOP_ACCESS_H
#define LIBOP_ACCESS_H

#include <stdbool.h>
#include <sys/stat.h>

#include <opscope/error.h>

#define OP_NO_GROUP ((gid_t)-1)

/* As openat() with O_CREAT, and as mkdirat(). Make every file and folder of a session with them. */
int op_create_at(int dirfd, const char *name, int flags);
int op_make_dir_at(int dirfd, const char *name);

/* Opens or makes a log to add to. Refuses what another user may have planted there. */
int op_open_log_at(int dirfd, const char *name, struct op_error *err);

/* Whether a file with a second name lies where another user can have linked it. */
bool op_may_be_planted(int dirfd, const struct stat *file);

/* The group that a folder is shared with, or OP_NO_GROUP. */
gid_t op_shared_with(int dirfd);

/* Gives an open file or folder to @group, or makes it private for OP_NO_GROUP. Sets errno. */
int op_share(int fd, gid_t group);
/* Likewise all that we own in a folder, following no link; and then the folder. */
int op_share_tree(int dirfd, gid_t group);

/* Finds a group by name or number, and joins it if we may, so that we can give it files. */
int op_join_group(const char *name, gid_t *group, struct op_error *err);

#endif
