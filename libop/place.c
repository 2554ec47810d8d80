#include "libop/place.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <opscope/text.h>

#define MAX_LINKS 40 /* as in the kernel */
#define HANDLE (O_PATH | O_CLOEXEC)
#define PARENT_MODE 0755

struct walk {
	struct op_place *place;
	unsigned int nr_links;
	struct op_error *err;
};

static int follow(struct walk *walk, const char *path, mode_t mode);

static int fail(struct op_error *err, int code)
{
	return op_fail(err, code, "%s", strerror(code));
}

static bool is_stranger(uid_t uid)
{
	return uid != 0 && uid != geteuid();
}

static bool is_in_proc(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) == 0 && fs.f_type == PROC_SUPER_MAGIC;
}

/* Its links, such as stdout, are root's, though in a user namespace they may seem nobody's. */
static bool is_dev(int folder)
{
	struct stat st, dev;

	return fstat(folder, &st) == 0 && stat("/dev", &dev) == 0 && st.st_dev == dev.st_dev &&
	       st.st_ino == dev.st_ino && !(st.st_mode & (S_IWGRP | S_IWOTH));
}

/* Only with O_DIRECTORY is an automount point mounted. */
static int hold(int folder, const char *name)
{
	const int fd = openat(folder, name, HANDLE | O_NOFOLLOW | O_DIRECTORY);

	return fd < 0 && errno == ENOTDIR ? openat(folder, name, HANDLE | O_NOFOLLOW) : fd;
}

/* Nobody can plant a link in /proc, and only the kernel knows where some of them lead. */
static int cross_to_open_file(struct op_place *place, struct op_error *err)
{
	op_close(&place->fd);
	place->is_descriptor = true;
	place->fd = openat(place->folder, place->name, HANDLE);
	return place->fd < 0 || fstat(place->fd, &place->st) < 0 ? fail(err, errno) : 0;
}

static int cross_link(struct walk *walk)
{
	struct op_place *place = walk->place;
	OP_AUTO_FD int link = op_take_fd(&place->fd);
	char target[PATH_MAX];

	if (++walk->nr_links > MAX_LINKS)
		return fail(walk->err, ELOOP);

	const ssize_t size = readlinkat(link, "", target, sizeof(target) - 1);

	if (size < 0)
		return fail(walk->err, errno);
	target[size] = '\0';
	place->fd = op_take_fd(&place->folder);
	return follow(walk, target, 0);
}

/* Goes from the folder that the place is at to a name in it, which is made unless @mode is 0. */
static int step(struct walk *walk, const char *name, mode_t mode)
{
	struct op_place *place = walk->place;

	if (place->fd < 0)
		return fail(walk->err, ENOENT);
	op_close(&place->folder);
	place->folder = op_take_fd(&place->fd);
	place->is_descriptor = false;
	op_copy_text(place->name, sizeof(place->name), name);
	place->fd = hold(place->folder, name);
	if (place->fd < 0 && errno == ENOENT && mode) {
		if (mkdirat(place->folder, name, mode) < 0 && errno != EEXIST)
			return fail(walk->err, errno);
		place->fd = hold(place->folder, name);
	}
	if ((place->fd < 0 && errno != ENOENT) ||
	    fstat(place->fd < 0 ? place->folder : place->fd, &place->st) < 0)
		return fail(walk->err, errno);
	if (!S_ISLNK(place->st.st_mode))
		return 0;
	if (is_in_proc(place->fd))
		return cross_to_open_file(place, walk->err);

	const uid_t owner = place->st.st_uid;
	const bool is_suspect = is_stranger(owner) && !is_dev(place->folder);
	const int rc = cross_link(walk);

	if (rc == 0 && is_suspect && place->st.st_uid != owner)
		return op_fail(walk->err, EXDEV,
			       "'%s' is a link of user %u to what is not theirs; remove it, or "
			       "name its target",
			       name, owner);
	return rc;
}

/* Walks on from the folder that the place is at. */
static int follow(struct walk *walk, const char *path, mode_t mode)
{
	struct op_place *place = walk->place;
	char name[NAME_MAX + 1];
	int rc = *path ? 0 : fail(walk->err, ENOENT);

	if (*path == '/') {
		op_close(&place->fd);
		if ((place->fd = open("/", HANDLE)) < 0)
			return fail(walk->err, errno);
		path += strspn(path, "/");
		path = *path ? path : ".";
	}
	while (rc == 0 && *path) {
		const size_t size = strcspn(path, "/");
		const bool has_slash = path[size];

		if (size > NAME_MAX)
			return fail(walk->err, ENAMETOOLONG);
		*(char *)mempcpy(name, path, size) = '\0';
		path += size + strspn(path + size, "/");
		rc = step(walk, name, mode && *path ? PARENT_MODE : mode);
		if (rc == 0 && has_slash && (place->fd < 0 || !S_ISDIR(place->st.st_mode)))
			rc = fail(walk->err, place->fd < 0 ? ENOENT : ENOTDIR);
	}
	return rc;
}

static int find(struct op_place *place, int dirfd, const char *path, mode_t mode,
		struct op_error *err)
{
	*place = OP_NO_PLACE;
	if (strlen(path) >= PATH_MAX)
		return fail(err, ENAMETOOLONG);
	if (*path != '/' && (place->fd = openat(dirfd, ".", HANDLE)) < 0)
		return fail(err, errno);
	return follow(&(struct walk){ .place = place, .err = err }, path, mode);
}

int op_place_find(struct op_place *place, int dirfd, const char *path, struct op_error *err)
{
	return find(place, dirfd, path, 0, err);
}

void op_place_close(struct op_place *place)
{
	op_close(&place->fd);
	op_close(&place->folder);
}

int op_place_open(const struct op_place *place, int flags)
{
	char own[32];

	if (place->fd < 0) {
		errno = ENOENT;
		return -1;
	}
	if (S_ISDIR(place->st.st_mode))
		return openat(place->fd, ".", flags | O_CLOEXEC);
	snprintf(own, sizeof(own), "/proc/self/fd/%d", place->fd);

	const int fd = open(own, flags | O_CLOEXEC | O_NOCTTY);

	if (fd >= 0 || errno != ENOENT)
		return fd;
	/* There is no /proc. */
	return openat(place->folder, place->name, flags | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW);
}

/*
 * Whoever owns a file can read what we put there, and whoever owns a FIFO can keep us waiting. To
 * name a user's folder is to trust that user with the output; to name /tmp is not.
 */
int op_place_find_output(struct op_place *place, const char *path, struct op_error *err)
{
	const struct stat *st = &place->st;
	struct stat folder;

	if (op_place_find(place, AT_FDCWD, path, err) < 0)
		return op_failure(err->code);
	if (place->fd < 0 || place->is_descriptor || !is_stranger(st->st_uid))
		return 0;
	if (fstat(place->folder, &folder) < 0)
		return fail(err, errno);
	if (S_ISFIFO(st->st_mode))
		return op_fail(err, EPERM, "it is a FIFO of user %u; remove it, or use '>'",
			       st->st_uid);
	if (S_ISREG(st->st_mode) && (folder.st_mode & S_IWOTH) && folder.st_uid != st->st_uid)
		return op_fail(err, EPERM,
			       "user %u has left it in a folder that anyone may write; remove it, "
			       "or choose another name",
			       st->st_uid);
	return 0;
}

int op_place_open_output(const struct op_place *place, int flags)
{
	if (place->fd >= 0)
		return op_place_open(place, O_WRONLY | flags);
	return openat(place->folder, place->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC | flags,
		      DEFFILEMODE);
}

int op_open_folder(const char *path, int flags, mode_t mode, struct op_error *err)
{
	OP_AUTO(op_place_close) struct op_place place = OP_NO_PLACE;

	if (find(&place, AT_FDCWD, path, mode, err) < 0)
		return op_failure(err->code);

	const int fd = op_place_open(&place, flags | O_DIRECTORY);

	return fd < 0 ? fail(err, errno) : fd;
}

int op_open_input(int dirfd, const char *path, struct op_error *err)
{
	OP_AUTO(op_place_close) struct op_place place = OP_NO_PLACE;
	int fd = openat(dirfd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 && errno == ELOOP) {
		if (op_place_find(&place, dirfd, path, err) < 0)
			return op_failure(err->code);
		fd = op_place_open(&place, O_RDONLY | O_NONBLOCK);
	}
	return fd < 0 ? fail(err, errno) : fd;
}
