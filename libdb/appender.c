#include "libdb/appender.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "libop/access.h"

#define MAX_OPEN_FILES 16
#define APPEND_FLAGS (O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

static int fail_to_write(const struct opdb_appender *appender, const char *name,
			 struct op_error *err)
{
	int code = errno;

	return op_fail(err, code, "cannot write %s/samples/%s/%s: %s%s", appender->dir->path,
		       OPDB_CURRENT, name, strerror(code),
		       code == ENOSPC || code == EDQUOT
			       ? "; free some space, or choose another --session-dir"
		       : code == EFBIG ? "; raise the limit with ulimit -f"
				       : "");
}

/* Root's samples show the whole machine, and whoever owns a file can read what is added to it. */
static int check_owner(const struct opdb_appender *appender, const struct stat *st,
		       const char *name, struct op_error *err)
{
	if (st->st_uid == geteuid() || geteuid() != 0)
		return 0;
	return op_fail(err, EPERM,
		       "%s/samples/%s/%s belongs to user %u; reset the session, or choose another "
		       "--session-dir",
		       appender->dir->path, OPDB_CURRENT, name, st->st_uid);
}

static int open_session(struct opdb_appender *appender)
{
	int samples = appender->dir->samples_fd;

	if (op_make_dir_at(samples, OPDB_CURRENT) == 0)
		fsync(samples);
	else if (errno != EEXIST)
		return -1;
	appender->fd =
		openat(samples, OPDB_CURRENT, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return appender->fd;
}

int opdb_append(struct opdb_appender *appender, const char *name, const struct op_buf *block,
		uint64_t *offset, struct op_error *err)
{
	struct stat st = { 0 };

	if (appender->files.count - appender->nr_flushed >= MAX_OPEN_FILES &&
	    opdb_appender_flush(appender, err) < 0)
		return op_failure(err->code);
	if (op_vec_reserve(&appender->files, 1) < 0)
		return op_nomem(err);
	if (appender->fd < 0 && (open_session(appender) < 0 || fstat(appender->fd, &st) < 0))
		return fail_to_write(appender, "", err);
	if (!appender->files.count && check_owner(appender, &st, "", err) < 0)
		return -EPERM;

	OP_AUTO_FD int fd = op_create_at(appender->fd, name, APPEND_FLAGS);

	if (fd < 0 && errno == EMFILE) {
		if (opdb_appender_flush(appender, err) < 0)
			return op_failure(err->code);
		fd = op_create_at(appender->fd, name, APPEND_FLAGS);
	}
	if (fd < 0 || fstat(fd, &st) < 0)
		return fail_to_write(appender, name, err);
	if (!S_ISREG(st.st_mode) || op_may_be_planted(appender->fd, &st)) {
		errno = EINVAL;
		return fail_to_write(appender, name, err);
	}
	if (check_owner(appender, &st, name, err) < 0)
		return -EPERM;

	struct opdb_appended *file = &appender->files.at[appender->files.count++];

	*offset = (uint64_t)st.st_size;
	*file = (struct opdb_appended){ name, op_take_fd(&fd), *offset };
	appender->made_file |= !st.st_size;
	if (op_write_all(file->fd, block->bytes, block->size) < 0)
		return fail_to_write(appender, name, err);
	sync_file_range(file->fd, st.st_size, 0, SYNC_FILE_RANGE_WRITE);
	return 0;
}

int opdb_appender_flush(struct opdb_appender *appender, struct op_error *err)
{
	for (; appender->nr_flushed < appender->files.count; appender->nr_flushed++) {
		struct opdb_appended *file = &appender->files.at[appender->nr_flushed];

		if (fdatasync(file->fd) < 0)
			return fail_to_write(appender, file->name, err);
		op_close(&file->fd);
	}
	/* Some file systems cannot flush a folder, and say EINVAL. */
	if (appender->made_file && appender->fd >= 0 && fsync(appender->fd) < 0 && errno != EINVAL)
		return fail_to_write(appender, "", err);
	if (appender->fd >= 0)
		appender->made_file = false;
	return 0;
}

bool opdb_appender_touched(const struct opdb_appender *appender, const char *name)
{
	op_vec_each(file, &appender->files)
		if (strcmp(file->name, name) == 0)
			return true;
	return false;
}

int opdb_appender_cut(struct opdb_appender *appender, const char *name, uint64_t size,
		      struct op_error *err)
{
	OP_AUTO_FD int fd =
		open_session(appender) < 0 ? -1 : openat(appender->fd, name, APPEND_FLAGS);
	struct stat st;

	if (fd >= 0 && (fstat(fd, &st) < 0 || op_may_be_planted(appender->fd, &st))) {
		op_close(&fd);
		errno = EINVAL;
	}
	op_close(&appender->fd);
	if (fd < 0 || ftruncate(fd, (off_t)size) < 0 || fdatasync(fd) < 0)
		return fail_to_write(appender, name, err);
	return 0;
}

void opdb_appender_keep(struct opdb_appender *appender)
{
	op_vec_each(file, &appender->files)
		op_close(&file->fd);
	op_vec_free(&appender->files);
	op_close(&appender->fd);
	appender->nr_flushed = 0;
	appender->made_file = false;
}

/* Newest first, so that a commit is gone before the blocks that it points at. */
void opdb_appender_undo(struct opdb_appender *appender)
{
	for (size_t i = appender->files.count; i-- > 0;) {
		struct opdb_appended *file = &appender->files.at[i];

		if (file->fd < 0)
			file->fd = openat(appender->fd, file->name, APPEND_FLAGS);
		if (ftruncate(file->fd, (off_t)file->old_size) < 0)
			break;
		if (!file->old_size)
			unlinkat(appender->fd, file->name, 0);
		op_close(&file->fd);
	}
	opdb_appender_keep(appender);
}
