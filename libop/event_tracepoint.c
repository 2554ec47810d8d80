#include "libop/event_tracepoint.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <mntent.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <opscope/file.h>
#include <opscope/text.h>

static int open_if_tracefs(const char *path)
{
	OP_AUTO_FD int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs fs;

	return fd >= 0 && fstatfs(fd, &fs) == 0 && fs.f_type == TRACEFS_MAGIC ? op_take_fd(&fd)
									      : -1;
}

static int open_mounted(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char line[2 * PATH_MAX];
	struct mntent mount;
	int fd = -1;

	if (!mounts)
		return -1;
	while (fd < 0 && getmntent_r(mounts, &mount, line, sizeof(line)))
		if (strcmp(mount.mnt_type, "tracefs") == 0)
			fd = open_if_tracefs(mount.mnt_dir);
	endmntent(mounts);
	return fd;
}

/* The mount is attached nowhere, and ends with its descriptor. */
static int mount_privately(void)
{
	OP_AUTO_FD int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

int op_tracefs_open(struct op_error *err)
{
	int fd = open_mounted();

	if (fd >= 0 || (fd = mount_privately()) >= 0)
		return fd;
	if (errno == ENODEV)
		return op_fail(err, ENODEV, "this kernel was built without CONFIG_TRACING");
	return op_fail(err, EACCES,
		       "tracefs is not mounted where this user can read it; run as root, or mount "
		       "it on /sys/kernel/tracing with gid= and mode=750");
}

/* Puts the proper spelling of the folder @word in @path into @found; failing that, the nearest. */
static bool find_folder(int tracefs, const char *path, const char *word,
			char found[OP_EVENT_NAME_SIZE])
{
	OP_AUTO_DIR DIR *dir = op_open_dir(tracefs, path);
	struct op_nearest nearest = { .word = word };

	for (const char *name; dir && (name = op_next_name(dir));) {
		if (strcasecmp(name, word) == 0)
			return op_copy_text(found, OP_EVENT_NAME_SIZE, name);
		op_nearest_offer(&nearest, name);
	}
	op_copy_text(found, OP_EVENT_NAME_SIZE, nearest.best);
	return false;
}

static int fail_unknown(const char *system, const char *name, struct op_error *err)
{
	if (system[0] && name[0])
		return op_fail(err, ENOENT, "there is no such tracepoint; did you mean '%s:%s'?",
			       system, name);
	return op_fail(err, ENOENT,
		       "there is no such event or tracepoint; 'ophelp' lists the events, and "
		       "tracefs's available_events the tracepoints");
}

/* System calls and probes in programs are seen with the registers of user space. */
static bool fires_in_user_space(const char *system)
{
	return strcmp(system, "syscalls") == 0 || strcmp(system, "uprobes") == 0 ||
	       op_starts_with(system, "probe_") || op_starts_with(system, "sdt_");
}

int op_tracepoint_encode(struct op_event *event, const char *system, const char *name,
			 struct op_error *err)
{
	OP_AUTO_FD int tracefs = op_tracefs_open(err);
	OP_AUTO_FREE char *text = NULL;
	char group[OP_EVENT_NAME_SIZE], point[OP_EVENT_NAME_SIZE], path[PATH_MAX];

	if (tracefs < 0)
		return tracefs;
	if (faccessat(tracefs, "events", R_OK | X_OK, AT_EACCESS) < 0)
		return op_fail_errno(err, "cannot read the folder events of tracefs");

	const bool has_group = find_folder(tracefs, "events", system, group);

	op_path(path, "events/%s", group);
	if (!find_folder(tracefs, path, name, point) || !has_group)
		return fail_unknown(group, point, err);
	op_path(path, "events/%s/%s/id", group, point);
	if (op_read_file(tracefs, path, 64, &text, err) < 0)
		return op_fail_within(err, "tracefs gives no id for it");
	if (!op_parse_uint(op_trim(text), &event->code))
		return op_fail(err, EINVAL, "tracefs's %s holds no number", path);

	op_path(path, "%s:%s", group, point);
	op_copy_text(event->spec.name, sizeof(event->spec.name), path);
	event->spec.mask[0] = '\0';
	op_event_describe(event, "Hits of the tracepoint");
	event->default_count = 1;
	event->kernel_only = !fires_in_user_space(group);
	event->encodings[0].attr.type = PERF_TYPE_TRACEPOINT;
	event->encodings[0].attr.config = event->code;
	event->nr_encodings = 1;
	return 0;
}
