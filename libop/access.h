/*
 * Who may read what we store. All of it is private, unless it lies in a shared folder: one that its
 * group may read and nobody else may enter (mode 0750). What is made there takes the folder's group
 * and is readable by it, whatever the umask. The group never gets to write.
 */
#ifndef LIBOP_ACCESS_H
#define LIBOP_ACCESS_H

#include <sys/types.h>

#include <opscope/error.h>

#define OP_NO_GROUP ((gid_t)-1)

/* As openat() with O_CREAT, and as mkdirat(). Make every file and folder of a session with them. */
int op_create_at(int dirfd, const char *name, int flags);
int op_make_dir_at(int dirfd, const char *name);

/* The group that a folder is shared with, or OP_NO_GROUP. */
gid_t op_shared_with(int dirfd);

/* Gives an open file or folder to @group, or makes it private for OP_NO_GROUP. Sets errno. */
int op_share(int fd, gid_t group);
/* Likewise all that we own in a folder, following no link; and then the folder. */
int op_share_tree(int dirfd, gid_t group);

/* Finds a group by name or number, and joins it if we may, so that we can give it files. */
int op_join_group(const char *name, gid_t *group, struct op_error *err);

#endif
