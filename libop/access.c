#include "libop/access.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#define MAX_DEPTH 8
#define MAX_GROUP_ENTRY (1 << 20)
#define PEEK_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

gid_t op_shared_with(int dirfd)
{
	struct stat st;

	if (fstat(dirfd, &st) < 0 || st.st_uid != geteuid() || (st.st_mode & 077) != 050)
		return OP_NO_GROUP;
	return st.st_gid;
}

int op_share(int fd, gid_t group)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return op_failure(errno);

	const mode_t mode =
		(S_ISDIR(st.st_mode) ? 0750 : 0640) & (group == OP_NO_GROUP ? 0700 : 0777);

	if (st.st_uid != geteuid() || !(S_ISDIR(st.st_mode) || S_ISREG(st.st_mode)))
		return 0;
	if ((group != OP_NO_GROUP && group != st.st_gid && fchown(fd, (uid_t)-1, group) < 0) ||
	    (mode != (st.st_mode & 0777) && fchmod(fd, mode) < 0))
		return op_failure(errno);
	return 0;
}

/* Somebody who is not in the group can still record here, privately. */
int op_create_at(int dirfd, const char *name, int flags)
{
	const int fd = openat(dirfd, name, flags | O_CREAT, 0600);
	const gid_t group = fd < 0 ? OP_NO_GROUP : op_shared_with(dirfd);

	if (group != OP_NO_GROUP)
		op_share(fd, group);
	return fd;
}

bool op_may_be_planted(int dirfd, const struct stat *file)
{
	struct stat folder;

	return file->st_nlink > 1 && (fstat(dirfd, &folder) < 0 || folder.st_uid != geteuid() ||
				      (folder.st_mode & S_IWOTH));
}

int op_open_log_at(int dirfd, const char *name, struct op_error *err)
{
	OP_AUTO_FD int fd = op_create_at(
		dirfd, name, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat st;

	if ((fd < 0 && errno != ELOOP && errno != ENXIO) || (fd >= 0 && fstat(fd, &st) < 0))
		return op_fail(err, errno, "%s", strerror(errno));
	if (fd < 0 || !S_ISREG(st.st_mode) || op_may_be_planted(dirfd, &st))
		return op_fail(err, EINVAL, "it is a link or a special file; remove it");
	if (geteuid() == 0 && st.st_uid != 0)
		return op_fail(err, EPERM,
			       "it belongs to user %u; remove it, or choose another --session-dir",
			       st.st_uid);
	return op_take_fd(&fd);
}

int op_make_dir_at(int dirfd, const char *name)
{
	if (mkdirat(dirfd, name, 0700) < 0)
		return -1;

	const gid_t group = op_shared_with(dirfd);
	OP_AUTO_FD int fd = group == OP_NO_GROUP ? -1 : openat(dirfd, name, PEEK_FLAGS);

	if (fd >= 0)
		op_share(fd, group);
	return 0;
}

static int share_below(int top, gid_t group, unsigned int depth)
{
	OP_AUTO_DIR DIR *dir = depth < MAX_DEPTH ? op_open_dir(top, ".") : NULL;

	for (const char *name; dir && (name = op_next_name(dir));) {
		OP_AUTO_FD int fd = openat(top, name, PEEK_FLAGS);
		const int rc = fd < 0 ? 0 : share_below(fd, group, depth + 1);

		if (rc < 0)
			return rc;
	}
	return op_share(top, group);
}

int op_share_tree(int dirfd, gid_t group)
{
	return share_below(dirfd, group, 0);
}

static int find_group(const char *name, gid_t *group, struct op_error *err)
{
	struct group entry, *found = NULL;
	uint64_t number;

	if (op_parse_uint(name, &number) && number < OP_NO_GROUP) {
		*group = (gid_t)number;
		return 0;
	}

	OP_AUTO_FREE char *room = malloc(MAX_GROUP_ENTRY);

	if (!room)
		return op_nomem(err);
	if (getgrnam_r(name, &entry, room, MAX_GROUP_ENTRY, &found) != 0 || !found)
		return op_fail(err, ENOENT, "there is no group '%s'; make it with groupadd", name);
	*group = found->gr_gid;
	return 0;
}

/* A member may give its files to the group, which spares a service CAP_CHOWN. */
int op_join_group(const char *name, gid_t *group, struct op_error *err)
{
	if (find_group(name, group, err) < 0)
		return op_failure(err->code);
	if (*group == getegid() || group_member(*group))
		return 0;

	int count = getgroups(0, NULL);
	OP_AUTO_FREE gid_t *groups = calloc((size_t)count + 1, sizeof(*groups));

	if (!groups || (count = getgroups(count, groups)) < 0)
		return op_nomem(err);
	groups[count] = *group;
	if (setgroups((size_t)count + 1, groups) < 0)
		return op_fail(err, EPERM, "you are not in the group '%s'; name one of your own",
			       name);
	return 0;
}
