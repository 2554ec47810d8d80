#include "daemon/jit_files.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "daemon/proc.h"

#define MAX_STATUS_SIZE ((size_t)1 << 20)
/* Files are stamped by a clock that moves in ticks. */
#define CLOCK_SLACK (20 * OP_MSEC)
#define FOLDER (O_PATH | O_DIRECTORY | O_CLOEXEC)

static bool has_room(const struct opd_jit *jit)
{
	return jit->owner->nr_open < jit->owner->images->max_open;
}

/* The last number on a line of /proc/PID/status: the innermost pid, or the uid that owns files. */
static bool last_number(const char *status, const char *label, uint32_t *number)
{
	const char *line = strstr(status, label);

	if (!line)
		return false;

	const char *tab = memrchr(line, '\t', (size_t)(strchrnul(line + 1, '\n') - line));

	if (tab)
		*number = (uint32_t)strtoul(tab, NULL, 10);
	return tab;
}

void opd_jit_leave_home(struct opd_jit *jit)
{
	jit->owner->nr_open -= jit->tmp >= 0;
	op_close(&jit->tmp);
}

void opd_jit_find_home(struct opd_jit *jit)
{
	OP_AUTO_FREE char *status = NULL;
	struct op_error ignored;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%u/task/%u", jit->pid, jit->tid);

	OP_AUTO_FD int task = open(path, FOLDER);

	if (task < 0) {
		snprintf(path, sizeof(path), "/proc/%u", jit->pid);
		task = open(path, FOLDER);
	}
	if (task < 0 || opd_proc_birth(jit->pid) != jit->birth ||
	    op_read_file(task, "status", MAX_STATUS_SIZE, &status, &ignored) < 0)
		return;
	last_number(status, "\nUid:", &jit->uid);
	last_number(status, "\nNStgid:", &jit->inner_pid);

	OP_AUTO_FD int tmp = openat(task, "root/tmp", FOLDER | O_NOFOLLOW);

	if (tmp < 0)
		return;
	opd_jit_leave_home(jit);
	if (has_room(jit)) {
		jit->tmp = op_take_fd(&tmp);
		jit->owner->nr_open++;
	}
}

void opd_jit_close_file(struct opd_jit *jit, struct opd_jit_file **file)
{
	if (!*file)
		return;
	jit->owner->nr_open--;
	opimg_jit_free(&(*file)->content);
	free(op_take(file));
}

/* Some file systems keep only whole seconds, so this is the latest that it can have been. */
static uint64_t written_at(int fd)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return 0;
	return (uint64_t)st.st_mtim.tv_sec * OP_SEC + ((uint64_t)st.st_mtim.tv_nsec ?: OP_SEC);
}

static bool is_too_old(const struct opd_jit *jit, int fd)
{
	return written_at(fd) + CLOCK_SLACK < jit->began;
}

bool opd_jit_is_too_new(uint64_t ended, int fd)
{
	const uint64_t written = written_at(fd), slack = written % OP_SEC ? CLOCK_SLACK : OP_SEC;

	return ended && written > op_clock(CLOCK_REALTIME) - (op_now() - ended) + slack;
}

static void refuse(struct opd_jit *jit, const char *path, const char *reason)
{
	if (!jit->was_refused)
		op_notice(jit->owner->images->log, "%s of process %u is not used: %s", path,
			  jit->pid, reason);
	jit->was_refused = true;
}

static bool is_file(const struct opd_jit_file *file, const struct stat *st)
{
	return file && file->device == st->st_dev && file->inode == st->st_ino;
}

/* Gives the file if it is new and fit to be read, and then takes *fd over. */
static struct opd_jit_file *adopt(struct opd_jit *jit, int *fd, const char *path,
				  enum opimg_jit_format format)
{
	struct opd_jit_file *file = NULL;
	struct stat st;

	if (fstat(*fd, &st) < 0)
		return NULL;
	for (size_t i = 0; i < OPD_JIT_MAX_FILES; i++)
		if (is_file(jit->found[i], &st) || is_file(jit->shelf.files[i], &st))
			return NULL;
	/* A second name may be a user's link to a file of root's. */
	if (st.st_uid != jit->uid && (st.st_uid != 0 || st.st_nlink > 1))
		refuse(jit, path, "it belongs to another user");
	else if (!has_room(jit))
		refuse(jit, path, "too many files are open; raise ulimit -n");
	else
		file = calloc(1, sizeof(*file) + strlen(path) + 1);
	if (!file)
		return NULL;
	opimg_jit_init(&file->content, op_take_fd(fd), format);
	file->device = st.st_dev;
	file->inode = st.st_ino;
	memcpy(file->path, path, strlen(path) + 1);
	jit->owner->nr_open++;
	return file;
}

void opd_jit_find_map(struct opd_jit *jit)
{
	char path[64];

	/* A process that we never got to see most likely shared our /tmp. */
	if (jit->tmp < 0 && jit->inner_pid != jit->pid)
		return;
	snprintf(path, sizeof(path), "/tmp/perf-%u.map", jit->inner_pid);

	OP_AUTO_FD int fd = jit->tmp < 0 ? op_open_regular(AT_FDCWD, path, O_NOFOLLOW)
					 : op_open_regular(jit->tmp, op_basename(path), O_NOFOLLOW);

	if (fd < 0 && errno != ENOENT)
		refuse(jit, path, errno == EINVAL ? "it is not a regular file" : strerror(errno));

	struct opd_jit_file *file = fd < 0 ? NULL : adopt(jit, &fd, path, OPIMG_JIT_MAP);

	if (!file)
		return;
	if (is_too_old(jit, file->content.fd))
		opimg_jit_disown(&file->content);
	opd_jit_close_file(jit, &jit->found[0]);
	jit->found[0] = file;
}

bool opd_jit_is_dump(const char *path)
{
	const char *name = op_basename(path);

	return op_starts_with(name, "jit-") &&
	       (op_ends_with(name, ".dump") || op_ends_with(name, ".dump (deleted)"));
}

void opd_jit_find_dump(struct opd_jit *jit, const struct opd_mmap *mmap)
{
	const struct opd_mapped_file mapped = {
		.path = mmap->path,
		.device = mmap->file.device,
		.inode = mmap->file.inode,
		.tid = mmap->tid,
		.start = mmap->start,
		.end = mmap->end,
		.fd = -1,
	};
	const unsigned long pid = strtoul(op_basename(mmap->path) + strlen("jit-"), NULL, 10);
	struct opd_stamp stamp;
	size_t slot = 1;

	/* A child has its parent's dump mapped, but not the code that is added to it. */
	if (jit->parent && pid == jit->parent->inner_pid && pid != jit->inner_pid)
		return;
	while (slot < OPD_JIT_MAX_FILES && (jit->found[slot] || jit->shelf.files[slot]))
		slot++;

	OP_AUTO_FD int fd = slot < OPD_JIT_MAX_FILES ? opd_file_open(&mapped, &stamp) : -1;

	if (fd >= 0)
		jit->found[slot] = adopt(jit, &fd, mmap->path, OPIMG_JIT_DUMP);
}
