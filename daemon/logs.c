#include "daemon/logs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/access.h"

bool opd_is_log_name(const char *name)
{
	const size_t stem = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
					 "0123456789_-");

	return stem && stem < 64 && strcmp(name + stem, ".log") == 0;
}

static struct opd_log_text *get_text(struct opd_logs *logs, const char *name)
{
	struct opd_log_text fresh = { 0 };

	op_vec_each(log, &logs->texts)
		if (strcmp(log->name, name) == 0)
			return log;
	op_copy_text(fresh.name, sizeof(fresh.name), name);
	return op_vec_push(&logs->texts, fresh) < 0 ? NULL : &logs->texts.at[logs->texts.count - 1];
}

int opd_logs_add(struct opd_logs *logs, const char *name, const void *bytes, size_t size)
{
	struct opd_log_text *log = get_text(logs, name);

	if (!log)
		return -ENOMEM;
	op_put_bytes(&log->text, bytes, size);
	logs->bytes += size;
	return log->text.failed ? -ENOMEM : 0;
}

void opd_logs_free(struct opd_logs *logs)
{
	op_vec_each(log, &logs->texts)
		op_buf_free(&log->text);
	op_vec_free(&logs->texts);
	logs->bytes = 0;
}

static void rotate_if_large(int session, const char *name, uint64_t limit)
{
	char older[PATH_MAX];
	struct stat st;

	if (limit && fstatat(session, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	    (uint64_t)st.st_size >= limit && op_path(older, "%s.1", name) == 0)
		renameat(session, name, session, older);
}

static int write_log(const struct opd_log_text *log, const struct opdb_session_dir *dir,
		     uint64_t limit, struct op_error *err)
{
	OP_AUTO_FD int session = opdb_dir_open_current(dir);
	char path[PATH_MAX];

	op_path(path, OPDB_CURRENT "/%s", log->name);
	if (session < 0)
		return op_fail_errno(err, "cannot add to %s/samples/%s", dir->path, path);
	rotate_if_large(session, log->name, limit);

	OP_AUTO_FD int fd = op_open_log_at(session, log->name, err);

	if (fd < 0)
		return op_fail_within(err, "cannot add to %s/samples/%s", dir->path, path);
	if (op_write_all(fd, log->text.bytes, log->text.size) < 0 ||
	    (symlinkat(path, dir->samples_fd, log->name) < 0 && errno != EEXIST))
		return op_fail_errno(err, "cannot add to %s/samples/%s", dir->path, path);
	return 0;
}

int opd_logs_write(const struct opd_logs *logs, const struct opdb_session_dir *dir, uint64_t limit,
		   struct op_error *err)
{
	op_vec_each(log, &logs->texts)
		if (write_log(log, dir, limit, err) < 0)
			return op_failure(err->code);
	return 0;
}
