#include "libdb/session.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/access.h"
#include "libop/place.h"

/* A session is renamed to this before it is removed, so that nobody sees half of it. */
#define TRASH ".removing"
#define DRAFT ".draft"
#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

int opdb_daemon_dir(char *path, struct op_error *err)
{
	const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
	int rc;

	if (geteuid() == 0)
		rc = op_path(path, "%s", OPDB_SYSTEM_DIR);
	else if (state && *state == '/')
		rc = op_path(path, "%s/opscope", state);
	else if (home && *home == '/')
		rc = op_path(path, "%s/.local/state/opscope", home);
	else
		return op_fail(err, ENOENT, "HOME is not set; name a folder with --session-dir");
	return rc < 0 ? op_fail_errno(err, "cannot use the default session directory") : 0;
}

static int fail_to_use(const char *path, const char *name, struct op_error *err)
{
	int code = errno;

	if (code == ELOOP)
		return op_fail(err, code,
			       "%s%s is a symbolic link; remove it, or use --session-dir", path,
			       name);
	return op_fail(err, code, "cannot use %s%s: %s; choose another folder with --session-dir",
		       path, name, strerror(code));
}

int opdb_dir_open(struct opdb_session_dir *dir, const char *path, struct op_error *err)
{
	*dir = (struct opdb_session_dir){ .fd = -1, .samples_fd = -1, .lock_fd = -1 };
	dir->fd = op_open_folder(path, O_RDONLY, 0700, err);
	if (dir->fd == -EXDEV)
		return op_fail_within(err, "cannot use %s", path);
	if (dir->fd < 0)
		errno = -dir->fd;
	if (dir->fd < 0 || !realpath(path, dir->path))
		return fail_to_use(path, "", err);
	if (mkdirat(dir->fd, "samples", 0700) == 0) {
		OP_AUTO_FD int parent = openat(dir->fd, "..", DIR_FLAGS);

		fsync(dir->fd);
		fsync(parent);
	} else if (errno != EEXIST) {
		return fail_to_use(path, "/samples", err);
	}
	dir->samples_fd = openat(dir->fd, "samples", DIR_FLAGS | O_NOFOLLOW);
	return dir->samples_fd < 0 ? fail_to_use(path, "/samples", err) : 0;
}

void opdb_dir_close(struct opdb_session_dir *dir)
{
	op_close(&dir->lock_fd);
	op_close(&dir->samples_fd);
	op_close(&dir->fd);
}

static int fail_as_taken(const struct opdb_session_dir *dir, int fd, struct op_error *err)
{
	char holder[16] = "";

	op_read_at(fd, holder, sizeof(holder) - 1, 0);
	holder[strspn(holder, "0123456789")] = '\0';
	return op_fail(err, EWOULDBLOCK,
		       "%s is in use by another collector%s%s; end it (opcontrol --shutdown), or "
		       "choose another --session-dir",
		       dir->path, *holder ? ", pid " : "", holder);
}

int opdb_dir_lock(struct opdb_session_dir *dir, struct op_error *err)
{
	if (dir->lock_fd < 0) {
		OP_AUTO_FD int fd =
			openat(dir->fd, "lock",
			       O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
		struct stat st;

		if (fd < 0 || fstat(fd, &st) < 0)
			return fail_to_use(dir->path, "/lock", err);
		if (!S_ISREG(st.st_mode) || st.st_nlink > 1)
			return op_fail(err, EINVAL,
				       "%s/lock is a link or a special file; remove it", dir->path);
		if (flock(fd, LOCK_EX | LOCK_NB) < 0)
			return errno == EWOULDBLOCK ? fail_as_taken(dir, fd, err)
						    : fail_to_use(dir->path, "/lock", err);
		dir->lock_fd = op_take_fd(&fd);
	}
	/* The pid is a courtesy. A full disk must not stop the reset that would empty it. */
	if (ftruncate(dir->lock_fd, 0) == 0 && lseek(dir->lock_fd, 0, SEEK_SET) == 0)
		dprintf(dir->lock_fd, "%d\n", getpid());
	return 0;
}

static int check_removable(const struct opdb_session_dir *dir, const char *name,
			   struct op_error *err)
{
	if (faccessat(dir->samples_fd, name, R_OK | W_OK, AT_EACCESS) < 0 && errno == EACCES)
		return op_fail(
			err, EACCES,
			"cannot remove %s/samples/%s, which another user recorded; remove it "
			"as that user, or choose another --session-dir",
			dir->path, name);
	return 0;
}

/* The links to a session's logs, once it has gone. */
static void remove_dead_links(const struct opdb_session_dir *dir)
{
	OP_AUTO_DIR DIR *names = op_open_dir(dir->samples_fd, ".");
	char target[sizeof(OPDB_CURRENT)];

	for (const char *name; names && (name = op_next_name(names));)
		if (readlinkat(dir->samples_fd, name, target, sizeof(target)) == sizeof(target) &&
		    memcmp(target, OPDB_CURRENT "/", sizeof(target)) == 0 &&
		    faccessat(dir->samples_fd, name, F_OK, 0) < 0)
			unlinkat(dir->samples_fd, name, 0);
}

static int remove_session(const struct opdb_session_dir *dir, const char *name,
			  struct op_error *err)
{
	int fd = dir->samples_fd;

	if (op_remove_tree(fd, TRASH) < 0)
		return op_fail_errno(err, "cannot remove %s/samples/%s", dir->path, TRASH);
	if (check_removable(dir, name, err) < 0)
		return -EACCES;
	if (renameat(fd, name, fd, TRASH) < 0 && errno != ENOENT)
		return op_fail_errno(err, "cannot remove %s/samples/%s", dir->path, name);
	remove_dead_links(dir);
	fsync(fd);
	op_remove_tree(fd, TRASH); /* if it fails, the next removal says so */
	return 0;
}

static bool has_session(const struct opdb_session_dir *dir, const char *name)
{
	struct stat st;

	return fstatat(dir->samples_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

static int rename_current(const struct opdb_session_dir *dir, const char *name,
			  struct op_error *err)
{
	if (renameat(dir->samples_fd, OPDB_CURRENT, dir->samples_fd, name) < 0)
		return op_fail_errno(err, "cannot rename %s/samples/%s to %s", dir->path,
				     OPDB_CURRENT, name);
	remove_dead_links(dir);
	fsync(dir->samples_fd);
	return 0;
}

int opdb_dir_reset(const struct opdb_session_dir *dir, struct op_error *err)
{
	return remove_session(dir, OPDB_CURRENT, err);
}

int opdb_dir_save(const struct opdb_session_dir *dir, const char *name, struct op_error *err)
{
	/* A profile spec takes a leading dot for a path, and a comma for a list. */
	if (!*name || *name == '.' || strpbrk(name, "/,") || strcmp(name, OPDB_CURRENT) == 0)
		return op_fail(
			err, EINVAL,
			"cannot save as '%s': choose a name other than '%s', without '/', ',' "
			"or a leading '.'",
			name, OPDB_CURRENT);
	if (has_session(dir, name))
		return op_fail(err, EEXIST, "%s/samples/%s already exists; choose another name",
			       dir->path, name);
	if (!has_session(dir, OPDB_CURRENT))
		return op_fail(err, ENOENT, "%s has no samples to save; record some first",
			       dir->path);
	return rename_current(dir, name, err);
}

int opdb_dir_check_rotate(const struct opdb_session_dir *dir, struct op_error *err)
{
	return has_session(dir, OPDB_CURRENT) ? check_removable(dir, OPDB_PREVIOUS, err) : 0;
}

int opdb_dir_rotate(const struct opdb_session_dir *dir, struct op_error *err)
{
	if (!has_session(dir, OPDB_CURRENT))
		return 0;

	int rc = remove_session(dir, OPDB_PREVIOUS, err);

	return rc < 0 ? rc : rename_current(dir, OPDB_PREVIOUS, err);
}

int opdb_draft_open(struct opdb_session_dir *draft, const struct opdb_session_dir *dir,
		    struct op_error *err)
{
	*draft = *dir;
	draft->samples_fd = -1;
	if (op_remove_tree(dir->samples_fd, DRAFT) == 0 &&
	    op_make_dir_at(dir->samples_fd, DRAFT) == 0)
		draft->samples_fd = openat(dir->samples_fd, DRAFT, DIR_FLAGS | O_NOFOLLOW);
	return draft->samples_fd < 0 ? fail_to_use(dir->path, "/samples/" DRAFT, err) : 0;
}

/* A feature's logs are reached by links that lie beside the session. They follow it. */
static void finish_move(const struct opdb_session_dir *draft, const struct opdb_session_dir *dir)
{
	OP_AUTO_DIR DIR *links = op_open_dir(draft->samples_fd, ".");

	for (const char *name; links && (name = op_next_name(links));)
		if (op_ends_with(name, ".log"))
			(void)!linkat(draft->samples_fd, name, dir->samples_fd, name, 0);
	fsync(dir->samples_fd);
}

int opdb_draft_publish(const struct opdb_session_dir *draft, const struct opdb_session_dir *dir,
		       struct op_error *err)
{
	if (!has_session(draft, OPDB_CURRENT))
		return 0;

	int rc = opdb_dir_rotate(dir, err);

	if (rc < 0)
		return rc;
	if (renameat(draft->samples_fd, OPDB_CURRENT, dir->samples_fd, OPDB_CURRENT) < 0)
		return op_fail_errno(err, "cannot create %s/samples/%s", dir->path, OPDB_CURRENT);
	finish_move(draft, dir);
	return 0;
}

static int copy_file(int from_dir, int to_dir, const char *name)
{
	OP_AUTO_FD int from = op_open_regular(from_dir, name, O_NOFOLLOW);
	OP_AUTO_FD int to =
		from < 0 ? -1 : op_create_at(to_dir, name, O_WRONLY | O_EXCL | O_CLOEXEC);
	ssize_t size = to < 0 ? -1 : 1;

	if (from < 0)
		errno = -from;
	while (size > 0)
		size = sendfile(to, from, NULL, (size_t)1 << 30);
	return size < 0 ? -1 : fdatasync(to);
}

int opdb_draft_copy(const struct opdb_session_dir *draft, const struct opdb_session_dir *dir,
		    struct op_error *err)
{
	if (!has_session(dir, OPDB_CURRENT))
		return 0;

	OP_AUTO_FD int current = opdb_dir_open_current(dir);
	OP_AUTO_DIR DIR *from = current < 0 ? NULL : op_open_dir(current, ".");
	OP_AUTO_FD int to = from && op_make_dir_at(draft->samples_fd, OPDB_CURRENT) == 0
				    ? opdb_dir_open_current(draft)
				    : -1;

	if (to < 0)
		return fail_to_use(dir->path, "/samples/" OPDB_CURRENT, err);
	for (const char *name; (name = op_next_name(from));)
		if (copy_file(dirfd(from), to, name) < 0)
			return op_fail_errno(err, "cannot copy %s/samples/%s/%s, to add to it",
					     dir->path, OPDB_CURRENT, name);
	fsync(to);
	return 0;
}

int opdb_draft_exchange(const struct opdb_session_dir *draft, const struct opdb_session_dir *dir,
			struct op_error *err)
{
	if (!has_session(dir, OPDB_CURRENT))
		return opdb_draft_publish(draft, dir, err);
	if (renameat2(draft->samples_fd, OPDB_CURRENT, dir->samples_fd, OPDB_CURRENT,
		      RENAME_EXCHANGE) == 0) {
		finish_move(draft, dir);
		return 0;
	}
	/* Where the file system cannot exchange, the old session becomes the previous one. */
	return errno == EINVAL ? opdb_draft_publish(draft, dir, err)
			       : op_fail_errno(err, "cannot replace %s/samples/%s", dir->path,
					       OPDB_CURRENT);
}

void opdb_draft_remove(const struct opdb_session_dir *dir)
{
	op_remove_tree(dir->samples_fd, DRAFT);
}

void opdb_draft_close(struct opdb_session_dir *draft, const struct opdb_session_dir *dir)
{
	op_close(&draft->samples_fd);
	opdb_draft_remove(dir);
}

int opdb_dir_open_current(const struct opdb_session_dir *dir)
{
	const int fd = openat(dir->samples_fd, OPDB_CURRENT, DIR_FLAGS | O_NOFOLLOW);

	return fd < 0 ? op_failure(errno) : fd;
}

uint64_t opdb_dir_size(const struct opdb_session_dir *dir)
{
	OP_AUTO_FD int current = opdb_dir_open_current(dir);
	OP_AUTO_DIR DIR *files = current < 0 ? NULL : op_open_dir(current, ".");
	uint64_t size = 0;
	struct stat st;

	for (const char *name; files && (name = op_next_name(files));)
		if (fstatat(dirfd(files), name, &st, AT_SYMLINK_NOFOLLOW) == 0)
			size += (uint64_t)st.st_size;
	return size;
}
