#include "daemon/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include "libop/file.h"

/* Devices are not compared: overlayfs and btrfs give stat() other ones than they give mmap. */
bool opd_file_stamp(const struct opd_mapped_file *file, int fd, struct opd_stamp *stamp)
{
	const unsigned int wanted = STATX_TYPE | STATX_INO | STATX_MTIME | STATX_SIZE;
	struct statx st;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, &st) < 0 ||
	    !S_ISREG(st.stx_mode) || st.stx_ino != file->inode)
		return false;
	stamp->mtime = (uint64_t)st.stx_mtime.tv_sec * OP_SEC + st.stx_mtime.tv_nsec;
	stamp->size = st.stx_size;
	return true;
}

static int try_path(const struct opd_mapped_file *file, const char *path, struct opd_stamp *stamp)
{
	OP_AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);

	return fd >= 0 && opd_file_stamp(file, fd, stamp) ? op_take_fd(&fd) : -1;
}

int opd_file_find(const struct opd_mapped_file *file, struct opd_stamp *stamp)
{
	char path[PATH_MAX];
	int fd;

	/* The surest way needs CAP_SYS_ADMIN, and all but the last need the process to be alive. */
	op_path(path, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, file->tid, file->start, file->end);
	fd = try_path(file, path, stamp);
	if (fd < 0 && op_path(path, "/proc/%u/root%s", file->tid, file->path) == 0)
		fd = try_path(file, path, stamp);
	if (fd < 0 && op_path(path, "/proc/%u/exe", file->tid) == 0)
		fd = try_path(file, path, stamp);
	return fd < 0 ? try_path(file, file->path, stamp) : fd;
}

int opd_file_open(const struct opd_mapped_file *file, struct opd_stamp *stamp)
{
	OP_AUTO_FD int found = file->fd < 0 ? opd_file_find(file, stamp) : -1;
	const int held = file->fd < 0 ? found : file->fd;
	char path[64];

	if (held < 0 || !opd_file_stamp(file, held, stamp)) {
		errno = ENOENT;
		return -1;
	}
	snprintf(path, sizeof(path), "/proc/self/fd/%d", held);
	return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}
