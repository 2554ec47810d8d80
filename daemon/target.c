#include "daemon/target.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/vfs.h>

#include <opscope/file.h>
#include <opscope/text.h>

#define MAX_CGROUP_DEPTH 64

static int open_cgroup_at(const char *root, const char *name)
{
	char path[PATH_MAX];
	struct statfs fs;

	if (op_path(path, "%s%s%s", root, *root ? "/" : "", name) < 0)
		return -1;

	OP_AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || fstatfs(fd, &fs) < 0 ||
	    (fs.f_type != CGROUP2_SUPER_MAGIC && fs.f_type != CGROUP_SUPER_MAGIC))
		return -1;
	return op_take_fd(&fd);
}

/* @name is a folder, or a path within the hierarchy as /proc/PID/cgroup gives it. */
static int open_cgroup(const char *name)
{
	OP_AUTO_FILE FILE *mounts = fopen("/proc/self/mounts", "re");
	int fd = open_cgroup_at("", name);
	char line[2 * PATH_MAX];
	struct mntent mount;

	while (fd < 0 && mounts && getmntent_r(mounts, &mount, line, sizeof(line)))
		if (strcmp(mount.mnt_type, "cgroup2") == 0 || hasmntopt(&mount, "perf_event"))
			fd = open_cgroup_at(mount.mnt_dir, name);
	return fd;
}

int opd_target_open(struct opd_target *target, const struct op_settings *settings,
		    struct op_error *err)
{
	char path[64];

	*target = (struct opd_target){ .pid = settings->pid, .proc_fd = -1, .cgroup_fd = -1 };
	snprintf(path, sizeof(path), "/proc/%d", target->pid);
	if (target->pid && (target->proc_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 &&
	    errno != ENOENT)
		return op_fail_errno(err, "cannot open %s", path);
	if (settings->pid || !settings->cgroup)
		return 0;
	target->cgroup_fd = open_cgroup(settings->cgroup);
	if (target->cgroup_fd < 0)
		return op_fail(
			err, ENOENT,
			"there is no cgroup %s; name a folder under /sys/fs/cgroup, or a path "
			"from /proc/PID/cgroup",
			settings->cgroup);
	return 0;
}

void opd_target_close(struct opd_target *target)
{
	op_close(&target->proc_fd);
	op_close(&target->cgroup_fd);
}

static int add_numbered(const char *path, struct opd_pids *pids)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, path);
	uint64_t pid;

	if (!dir)
		return errno == EMFILE || errno == ENFILE ? -errno : 0;
	for (const char *name; (name = op_next_name(dir));)
		if (op_parse_uint(name, &pid) && op_vec_push(pids, (pid_t)pid) < 0)
			return -ENOMEM;
	return 0;
}

int opd_list_threads(pid_t pid, struct opd_pids *tids)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	return add_numbered(path, tids);
}

static int add_members(int cgroup, struct opd_pids *pids)
{
	OP_AUTO_FREE char *text = NULL;
	struct op_error ignored;
	uint64_t pid;

	if (op_read_file(cgroup, "cgroup.procs", (size_t)64 << 20, &text, &ignored) < 0)
		return 0;

	struct op_lines lines = { .rest = text };

	for (const char *line; (line = op_next_line(&lines));)
		if (op_parse_uint(line, &pid) && pid && op_vec_push(pids, (pid_t)pid) < 0)
			return -ENOMEM;
	return 0;
}

static int add_cgroup(int parent, const char *name, unsigned int depth, struct opd_pids *pids)
{
	OP_AUTO_DIR DIR *dir = depth < MAX_CGROUP_DEPTH ? op_open_dir(parent, name) : NULL;
	int rc = dir ? add_members(dirfd(dir), pids) : 0;

	for (const char *child; rc == 0 && dir && (child = op_next_name(dir));)
		rc = add_cgroup(dirfd(dir), child, depth + 1, pids);
	return rc;
}

int opd_target_processes(const struct opd_target *target, struct opd_pids *pids)
{
	if (target->cgroup_fd >= 0)
		return add_cgroup(target->cgroup_fd, ".", 0, pids);
	if (!target->pid)
		return add_numbered("/proc", pids);
	if (faccessat(target->proc_fd, "task", F_OK, 0) == 0 && op_vec_push(pids, target->pid) < 0)
		return -ENOMEM;
	return target->list_children ? target->list_children(target->arg, pids) : 0;
}

int opd_target_subjects(const struct opd_target *target, struct opd_pids *subjects)
{
	OP_AUTO_FREE struct opd_pids processes = { 0 };

	if (!target->pid)
		return op_vec_push(subjects, target->cgroup_fd);

	int rc = opd_target_processes(target, &processes);

	op_vec_each(pid, &processes)
		rc = rc ?: opd_list_threads(*pid, subjects);
	return rc;
}
