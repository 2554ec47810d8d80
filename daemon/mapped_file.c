#include "daemon/mapped_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <opscope/file.h>

#define BCACHEFS_MAGIC 0xca451a4e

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

/* File systems with layers or subvolumes give stat() another device than they give mmap. */
static bool is_on_device(int fd, uint64_t device)
{
	struct statfs fs;
	struct statx st;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &st) == 0 &&
	    makedev(st.stx_dev_major, st.stx_dev_minor) == device)
		return true;
	return fstatfs(fd, &fs) == 0 &&
	       (fs.f_type == OVERLAYFS_SUPER_MAGIC || (uint32_t)fs.f_type == BTRFS_SUPER_MAGIC ||
		(uint32_t)fs.f_type == BCACHEFS_MAGIC);
}

bool opd_file_is(const struct opd_mapped_file *file, int fd, struct opd_stamp *stamp)
{
	return opd_file_stamp(file, fd, stamp) && is_on_device(fd, file->device);
}

bool opd_file_describe(struct opd_mapped_file *file, int fd)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return false;
	file->device = st.st_dev;
	file->inode = st.st_ino;
	file->tid = 0;
	return opd_file_stamp(file, fd, &file->stamp);
}

/* Gives @fd if it is the file; else closes it. */
static int keep_if_right(const struct opd_mapped_file *file, int fd, struct opd_stamp *stamp)
{
	if (fd >= 0 && !opd_file_is(file, fd, stamp))
		op_close(&fd);
	return fd;
}

/* The kernel's path for a file has no symbolic link in it, so one that is there now was planted. */
static int try_path(const struct opd_mapped_file *file, const char *root_path,
		    struct opd_stamp *stamp)
{
	const struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				      .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS };
	OP_AUTO_FD int root = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int fd = root < 0 ? -1 : (int)syscall(SYS_openat2, root, file->path, &how, sizeof(how));

	if (fd < 0 && root >= 0 && (errno == ENOSYS || errno == EPERM))
		fd = openat(root, file->path + strspn(file->path, "/"),
			    O_PATH | O_NOFOLLOW | O_CLOEXEC);
	return keep_if_right(file, fd, stamp);
}

int opd_file_find(const struct opd_mapped_file *file, struct opd_stamp *stamp)
{
	char path[PATH_MAX];
	int fd;

	/* The surest way needs CAP_SYS_ADMIN, and all but the last need the process to be alive. */
	op_path(path, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, file->tid, file->start, file->end);
	fd = keep_if_right(file, open(path, O_PATH | O_CLOEXEC), stamp);
	if (fd < 0 && op_path(path, "/proc/%u/root", file->tid) == 0)
		fd = try_path(file, path, stamp);
	if (fd < 0 && op_path(path, "/proc/%u/exe", file->tid) == 0)
		fd = keep_if_right(file, open(path, O_PATH | O_CLOEXEC), stamp);
	return fd < 0 ? try_path(file, "/", stamp) : fd;
}

static int open_root(const struct opd_mapped_file *file)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/root", file->tid);
	return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int opd_file_foreign_root(const struct opd_mapped_file *file)
{
	OP_AUTO_FD int root = open_root(file);
	struct statx theirs, ours;

	if (root < 0 ||
	    statx(root, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &theirs) < 0 ||
	    statx(AT_FDCWD, "/", AT_STATX_DONT_SYNC, STATX_INO, &ours) < 0 ||
	    (theirs.stx_ino == ours.stx_ino && theirs.stx_dev_major == ours.stx_dev_major &&
	     theirs.stx_dev_minor == ours.stx_dev_minor))
		return -1;
	return op_take_fd(&root);
}

int opd_file_root(const struct opd_mapped_file *file)
{
	return file->root < 0 ? open_root(file) : fcntl(file->root, F_DUPFD_CLOEXEC, 0);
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
