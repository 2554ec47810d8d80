#include <opscope/file.h>

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include <opscope/buf.h>

#include "libop/access.h"
#include "libop/place.h"

#define MAX_TREE_DEPTH 256 /* each level costs a descriptor and a buffer */

static int fail(int code)
{
	errno = code;
	return -code;
}

int op_path(char *path, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	int size = vsnprintf(path, PATH_MAX, fmt, args);

	va_end(args);
	return size >= 0 && size < PATH_MAX ? 0 : fail(ENAMETOOLONG);
}

const char *op_basename(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}

int op_open_regular(int dirfd, const char *path, int flags)
{
	OP_AUTO_FD int handle = openat(dirfd, path, O_PATH | O_CLOEXEC | flags);
	char link[32];
	struct stat st;

	if (handle < 0 || fstat(handle, &st) < 0)
		return op_failure(errno);
	if (!S_ISREG(st.st_mode))
		return fail(EINVAL);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);

	/* Without O_NONBLOCK, whoever holds a lease on the file could make us wait. */
	int fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? op_failure(errno) : fd;
}

ssize_t op_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	size_t done = 0;

	while (done < size) {
		ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));

		if (got == 0)
			break;
		if (got > 0)
			done += (size_t)got;
		else if (errno != EINTR)
			return op_failure(errno);
	}
	return (ssize_t)done;
}

int op_write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = write(fd, (const char *)bytes + done, size - done);

		if (put >= 0)
			done += (size_t)put;
		else if (errno != EINTR)
			return op_failure(errno);
	}
	return 0;
}

ssize_t op_read_file(int dirfd, const char *path, size_t limit, char **text, struct op_error *err)
{
	OP_AUTO_FD int fd = op_open_input(dirfd, path, err);
	OP_AUTO(op_buf_free) struct op_buf buf = { 0 };
	struct stat st;
	ssize_t got;

	if (fd < 0)
		return op_fail_within(err, "cannot read %s", path);
	if (fstat(fd, &st) < 0)
		return op_fail_errno(err, "cannot read %s", path);
	if (!S_ISREG(st.st_mode))
		return op_fail(err, EINVAL, "cannot read %s: it is not a regular file", path);
	do {
		size_t step = OP_MAX(buf.size, (size_t)16 << 10);
		void *to = op_buf_extend(&buf, step);

		if (!to)
			return op_nomem(err);
		got = TEMP_FAILURE_RETRY(read(fd, to, step));
		if (got < 0)
			return op_fail_errno(err, "cannot read %s", path);
		buf.size -= step - (size_t)got;
		if (buf.size > limit)
			return op_fail(err, EFBIG, "%s is larger than the limit of %zu bytes", path,
				       limit);
	} while (got > 0);
	buf.bytes[buf.size] = '\0';
	*text = (char *)op_take(&buf.bytes);
	return (ssize_t)buf.size;
}

int op_read_line(const char *path, char *line, size_t size)
{
	OP_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t got = fd < 0 ? -1 : read(fd, line, size - 1);

	if (got < 0)
		return op_failure(errno);
	line[got] = '\0';
	line[strcspn(line, "\r\n")] = '\0';
	return 0;
}

static bool refill(struct op_line_reader *reader)
{
	const ssize_t size =
		TEMP_FAILURE_RETRY(read(reader->fd, reader->chunk, sizeof(reader->chunk)));

	reader->at = 0;
	reader->end = size > 0 ? (size_t)size : 0;
	return size > 0;
}

char *op_read_next_line(struct op_line_reader *reader)
{
	size_t used = 0;
	const char *stop = NULL;

	while (!stop && (reader->at < reader->end || refill(reader))) {
		const char *from = reader->chunk + reader->at;

		stop = memchr(from, '\n', reader->end - reader->at);

		const size_t size = stop ? (size_t)(stop - from) : reader->end - reader->at;
		const size_t kept = OP_MIN(size, sizeof(reader->line) - 1 - used);

		memcpy(reader->line + used, from, kept);
		used += kept;
		reader->at += size + !!stop;
	}
	reader->line[used] = '\0';
	return stop || used ? reader->line : NULL;
}

int op_read_number(const char *path, long long *number)
{
	char line[32], *end;
	int rc = op_read_line(path, line, sizeof(line));

	if (rc < 0)
		return rc;

	long long value = strtoll(line, &end, 10);

	if (end == line)
		return fail(EINVAL);
	*number = value;
	return 0;
}

int op_replace_file(int dirfd, const char *name, const void *bytes, size_t size,
		    struct op_error *err)
{
	char draft[PATH_MAX];

	if (op_path(draft, "%s.%d.new", name, getpid()) < 0)
		return op_fail_errno(err, "cannot write %s", name);
	unlinkat(dirfd, draft, 0);

	OP_AUTO_FD int fd = op_create_at(dirfd, draft, O_WRONLY | O_EXCL | O_CLOEXEC);

	if (fd >= 0 && op_write_all(fd, bytes, size) == 0 && fdatasync(fd) == 0 &&
	    renameat(dirfd, draft, dirfd, name) == 0) {
		if (dirfd != AT_FDCWD)
			fsync(dirfd);
		return 0;
	}

	int rc = op_fail_errno(err, "cannot write %s", name);

	unlinkat(dirfd, draft, 0);
	return rc;
}

int op_make_dirs(const char *path, mode_t mode, struct op_error *err)
{
	OP_AUTO_FD int fd = op_open_folder(path, O_PATH, mode, err);

	return fd < 0 ? op_fail_within(err, "cannot create %s", path) : 0;
}

static DIR *open_dir(int dirfd, const char *path, int flags)
{
	OP_AUTO_FD int fd = openat(dirfd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (dir)
		op_take_fd(&fd);
	return dir;
}

DIR *op_open_dir(int dirfd, const char *path)
{
	return open_dir(dirfd, path, 0);
}

const char *op_next_name(DIR *dir)
{
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			return entry->d_name;
	return NULL;
}

static int remove_tree(int parent, const char *name, unsigned int depth)
{
	if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return op_failure(errno);
	if (depth == MAX_TREE_DEPTH)
		return fail(ENOTEMPTY);

	OP_AUTO_DIR DIR *dir = open_dir(parent, name, O_NOFOLLOW);

	if (!dir)
		return op_failure(errno);
	for (const char *child; (child = op_next_name(dir));) {
		int rc = remove_tree(dirfd(dir), child, depth + 1);

		if (rc < 0)
			return rc;
	}
	return unlinkat(parent, name, AT_REMOVEDIR) < 0 ? op_failure(errno) : 0;
}

int op_remove_tree(int parent, const char *name)
{
	return remove_tree(parent, name, 0);
}
